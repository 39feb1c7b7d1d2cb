"""The gradient by a learner's parameters and by its labels, from restating its problem."""

import copy
from dataclasses import replace
from numbers import Real

import numpy as np

from lapmcm._utils import Floats, Matrix, fingerprint
from lapmcm.derivatives._fit import DifferentiableFit
from lapmcm.derivatives._statement import DATA_PARAMETERS, Statement
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import weight_scale
from lapmcm.solvers import LinearFunction, ProblemGradient


def is_weight(name: str) -> bool:
    """Return True if a parameter is the factor of a whole term."""
    return name.rpartition("__")[2] in ("gamma_a", "gamma_i", "C", "weight")


def read_numbers(statement: Statement, name: str) -> Floats:
    """Return a parameter's value in a fit, as an array of floats of any shape."""
    value = statement.get_parameter(name)
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    is_array = isinstance(value, list | tuple | np.ndarray) or hasattr(value, "__array__")
    if not (is_number or (is_array and np.asarray(value).dtype.kind in "fiu")):
        raise NotDifferentiable(f"its value is {value!r}. Set it to a number or an array.")
    return np.array(value, float)


def differentiate_parameter(statement: Statement, gradient: ProblemGradient, name: str) -> Floats:
    """Return the gradient by a parameter, in its shape."""
    value = read_numbers(statement, name)
    units = np.where(value == 0, np.abs(value).max() or 1.0, np.abs(value))
    function = gradient.function
    right = None
    if name.partition("__")[0] in DATA_PARAMETERS:
        left, right = gradient.compute_kernel_factors()
        products = (statement.data.gram @ right).ravel()
        function = LinearFunction(
            [*function.arrays, products], [*function.cotangents, left.ravel()]
        )

    def evaluate(steps: Floats) -> list[Matrix]:
        moved = value + units * np.reshape(steps, value.shape)
        problem = statement.state_with_parameter(name, moved if value.ndim else float(moved))
        arrays = gradient.list_arrays(problem)
        return arrays if right is None else [*arrays, (problem.data.gram @ right).ravel()]

    slopes = None
    if value.ndim:
        slopes = function.differentiate_array(evaluate, value.size)
    elif is_weight(name):
        slopes = function.differentiate_powers(evaluate, 1)
    if slopes is not None and slopes.any():
        return slopes.reshape(value.shape) / units
    uniform_slope = function.differentiate_number(lambda step: evaluate(step + 0 * value))
    if uniform_slope is None and statement.graph.n_edges == 0:
        return np.zeros(value.shape)  # A graph term is then empty, whatever its parameters.
    if uniform_slope is None:
        raise NotDifferentiable(
            f"the problem does not change with it near {value.tolist()}. It is unused, or it is "
            "rounded, as the exponent of cvxpy.pnorm is."
        )
    return np.zeros(value.shape) if value.ndim else uniform_slope / units


def differentiate_graph_unit(statement: Statement, gradient: ProblemGradient) -> float:
    """Return the derivative by the log unit of a given graph's weights, which "auto" follows."""

    def compute_arguments(step: float) -> dict[str, object]:
        data = copy.copy(statement.data)
        data.graph = copy.copy(data.graph)
        data.graph.weight_unit = (1 + step) * weight_scale(data.graph)
        return statement.compute_arguments(data)

    def evaluate(step: float) -> list[Matrix]:
        problem = statement.state_on_data(statement.data, compute_arguments(step))
        return gradient.list_arrays(problem)

    if fingerprint(compute_arguments(1.0)) == fingerprint(statement.arguments):
        return 0.0
    return gradient.function.differentiate_number(evaluate) or 0.0


def differentiate_targets(
    fit: DifferentiableFit, gradient: ProblemGradient, by_decoding: Floats
) -> Floats:
    """Return the gradient by each entry of a regressor's targets, which is 0 for unknown ones."""
    statement = fit.statement
    targets = statement.labels.values
    is_known = ~np.isnan(targets)
    deviations = np.nanstd(targets, axis=0)
    units = np.broadcast_to(np.where(deviations > 0, deviations, 1.0), targets.shape)[is_known]

    def evaluate(steps: Floats) -> list[Matrix]:
        moved = targets.copy()
        moved[is_known] += units * steps
        data = statement.data.with_targets(moved)
        problem = statement.state_on_data(data, statement.compute_arguments(data))
        decoding = statement.compute_decoding(
            replace(statement.labels, values=moved), fit.result.eta
        )
        return [*gradient.list_arrays(problem), decoding.ravel()]

    by_target = np.zeros(targets.shape)
    function = _add_decoding(fit, gradient, by_decoding)
    by_target[is_known] = function.differentiate_array(evaluate, len(units)) / units
    return by_target


def differentiate_label_weights(
    fit: DifferentiableFit, gradient: ProblemGradient, by_decoding: Floats
) -> Floats:
    """Return the gradient by the logarithm of each label's weight, before they are normalised."""
    statement = fit.statement

    def evaluate(steps: Floats) -> list[Matrix]:
        # The weights are not normalised again here, so that each changes only its own rows.
        data = copy.copy(statement.data)
        data.weights = data.weights * (1 + steps)
        problem = statement.state_on_data(data, statement.arguments)
        labels = replace(statement.labels, weights=data.weights)
        decoding = statement.compute_decoding(labels, fit.result.eta)
        return [*gradient.list_arrays(problem), decoding.ravel()]

    shares = statement.data.weights
    slopes = _add_decoding(fit, gradient, by_decoding).differentiate_array(evaluate, len(shares))
    return slopes - shares * slopes.sum()


def _add_decoding(
    fit: DifferentiableFit, gradient: ProblemGradient, by_decoding: Floats
) -> LinearFunction:
    arrays, cotangents = gradient.function
    decoding = fit.statement.compute_decoding(fit.statement.labels, fit.result.eta)
    return LinearFunction([*arrays, decoding.ravel()], [*cotangents, by_decoding.ravel()])
