"""The update of the multipliers, and its Jacobian, on rows that have a prox or a gradient."""

from typing import NamedTuple

import numpy as np

from lapmcm._linalg import Solve
from lapmcm._utils import Floats
from lapmcm.exceptions import NotDifferentiable
from lapmcm.problems import FunctionRows, MaximumNorm, SeparableFunction

#: The steps of the differences of a gradient and of a prox, as fractions of the size of t.
GRADIENT_STEP = 1e-7
PROX_STEP = 1e-9
#: Rounding moves the differences by less than this fraction.
TOLERANCE = 2e-6


class ApproximatedBlock(NamedTuple):
    """The product with a Jacobian, and a diagonal that differs from it by a low rank."""

    multiply: Solve
    diagonal: Floats


def update_function(
    rows: FunctionRows, z: Floats, t: Floats, penalty: float
) -> tuple[Floats, Floats]:
    """Return the t and the z of one step of the method of multipliers, which are an exact pair."""
    point, slope = rows.function.subgradient(-t, -z / rows.weight, rows.weight / penalty)
    return -point, -rows.weight * slope


def differentiate_function_update(
    rows: FunctionRows, z: Floats, t: Floats, penalty: float, base_penalty: float, row_size: float
) -> Floats | Solve | ApproximatedBlock:
    """Return the Jacobian of the new z by z + ρt: its diagonal if that is all, or its product."""
    function = rows.function
    if isinstance(function, SeparableFunction):
        step = rows.weight / penalty
        stiffness = step * function.solve_prox(-t - z / penalty, step).curvature
        return stiffness / (1 + stiffness)
    if isinstance(function, MaximumNorm):
        return _differentiate_clipping(function, -t - z / penalty, rows.weight / penalty)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], len(t))
    if function.differentiate_prox is not None:
        argument = (-t - z / penalty).reshape(function.shape, order="F")
        multiply_prox = function.differentiate_prox(argument, rows.weight / penalty)
        return lambda vector: (
            vector - multiply_prox(vector.reshape(function.shape, order="F")).ravel("F")
        )

    if function.is_smooth:

        def multiply(vector: Floats) -> Floats:
            step = GRADIENT_STEP * row_size / (np.abs(vector).max() or 1.0)
            above = update_function(rows, z, t + step * vector, penalty)[1]
            below = update_function(rows, z, t - step * vector, penalty)[1]
            return (above - below) / (2 * step * penalty)

        diagonal = multiply(np.ones(len(t)))
        error = np.linalg.norm(signs * multiply(signs) - diagonal)
        return diagonal.clip(min=0) if error <= TOLERANCE * np.linalg.norm(diagonal) else multiply

    # A large penalty would magnify rounding, so the prox is differenced at the base penalty.
    t, z = update_function(rows, z, t, penalty)
    step = PROX_STEP * row_size

    def compute_slopes(direction: Floats) -> Floats:
        """Return the larger one-sided slope, so that a row at its kink counts as an equality."""
        above = update_function(rows, z, t + step * direction, base_penalty)[1] - z
        below = z - update_function(rows, z, t - step * direction, base_penalty)[1]
        return np.maximum(above * direction, below * direction) / (step * base_penalty)

    z = update_function(rows, z, t, base_penalty)[1]
    slopes = compute_slopes(np.ones(len(t)))
    if np.abs(compute_slopes(signs) - slopes).max() > np.sqrt(TOLERANCE):
        raise NotDifferentiable(
            f"the prox of {function.name} couples its entries, so differences do not give its "
            "Jacobian accurately. Write the term as a Regularizer with a CVXPY expression."
        )
    slopes = np.where(np.abs(slopes - slopes.round()) < TOLERANCE, slopes.round(), slopes).clip(
        0, 1
    )
    return slopes / (slopes + penalty / base_penalty * (1 - slopes))


def _differentiate_clipping(
    function: MaximumNorm, argument: Floats, step: float
) -> Floats | ApproximatedBlock:
    """The clipped entries are tied to each other, and at the level 0 each is fixed."""
    clipped = function.prox(argument, step, argument)
    if not clipped.any():
        return np.ones(len(argument))
    signs = np.sign(argument) * (np.abs(clipped) == np.abs(clipped).max())
    is_tied = np.abs(signs)
    return ApproximatedBlock(
        lambda vector: is_tied * vector - signs * (signs @ vector) / is_tied.sum(), is_tied
    )
