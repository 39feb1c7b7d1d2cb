"""Convex functions that are known by a prox or a gradient, and not by cones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy import linalg

from lapmcm._linalg import Solve, ratio
from lapmcm._utils import Floats

#: A prox by gradient steps ends once its residual has fallen to this share of the first.
_PROX_REDUCTION, _MAX_PROX_STEPS = 0.03, 100
#: The share of the values by which rounding may break an inequality between them.
_ROUNDING = 1e-9
#: The step of a prox that only makes a subgradient exact, in units of ‖z‖ / ‖subgradient‖.
_LONG_STEP = 10
#: A prox with this step only projects onto the domain of φ.
_NEGLIGIBLE_STEP = 1e-12
#: The steps of the proximal iteration that finds the point of a subgradient, in the units of
#: _LONG_STEP. Each shorter one removes the rounding error of the previous one.
_INVERSION_STEPS = (1e12, 1e8, 1e4, _LONG_STEP)
#: The number of inexact proxes that invert a gradient, each gaining the factor _PROX_REDUCTION.
_INVERSION_PROX_COUNT = 12


@dataclass(frozen=True, eq=False)
class ConvexFunction(ABC):
    """φ on arrays of some shape. Its methods take and return them flattened by columns."""

    #: Its name in error messages.
    name: str
    shape: tuple[int, ...]
    evaluate: Callable[[Floats], float]
    #: If it is known: takes the arguments of the prox, and returns the product with its Jacobian.
    differentiate_prox: Callable[[Floats, float], Solve] | None = field(default=None, kw_only=True)

    #: Whether it is known to have a gradient everywhere.
    is_smooth: ClassVar[bool] = False
    #: Whether the compiler has made it from atoms that it can also state as cones.
    has_cones: ClassVar[bool] = False

    def value(self, z: Floats) -> float:
        """Return φ(z)."""
        return float(self._checked(self.evaluate(self._shaped(z)), "value", ())[0])

    @abstractmethod
    def prox(self, z: Floats, step: float, start: Floats) -> Floats:
        """Return the x that minimises φ(x) + ‖x − z‖² / (2 step).

        An iterative prox begins at ``start``, and only has to come much closer than that.
        """

    @abstractmethod
    def subgradient(self, z: Floats, guess: Floats, step: float) -> tuple[Floats, Floats]:
        """Return a point near z, and an exact subgradient at that point.

        If ``guess`` is nearly a subgradient at z, the result is near it.
        """

    @abstractmethod
    def invert_subgradient(self, slope: Floats, unit_step: float) -> tuple[Floats, Floats]:
        """Return a point and an exact subgradient there, which is ``slope`` if that is one.

        ``unit_step`` is the norm of a typical point, divided by that of ``slope``.
        """

    def get_slope_range(self) -> tuple[Floats, Floats]:
        """Return bounds on each entry of a subgradient."""
        return -np.inf, np.inf

    def check(self, sizes: Iterable[float]) -> None:
        """Raise ValueError if a tangent is not below the value, at random points of these sizes."""
        random, count = np.random.default_rng(0), int(np.prod(self.shape))
        for size in sizes:
            z, other = size * random.normal(size=(2, count))
            x, slope = self.subgradient(z, 0 * z, self.typical_step(z) * random.uniform(0.1, 3))
            value, single = self.value(x), size * np.eye(1, count, int(random.integers(count)))[0]
            for direction in x, z - x, other, single, other * (x != 0), x * (abs(x) > size):
                for move in np.outer([1, -1, 1e-3, -1e-3], direction):
                    tangent, found = value + slope @ move, self.value(x + move)
                    scale = abs(value) + abs(slope) @ (abs(x) + abs(move))
                    if not np.isfinite(value) or found < tangent - _ROUNDING * scale:
                        raise ValueError(f"{self._contradiction()}.")

    @abstractmethod
    def _contradiction(self) -> str: ...

    def typical_step(self, z: Floats) -> float:
        """Return a step at which the prox moves z by some part of its length."""
        curved = self.value(z) + self.value(-z) - 2 * self.value(0 * z)
        return float(z @ z / curved) if 0 < curved < np.inf else 1.0

    def _shaped(self, z: Floats) -> Floats:
        """Return a copy, which a user's code may overwrite."""
        return np.array(z, float).reshape(self.shape, order="F")

    def _checked(self, found: object, what: str, shape: tuple[int, ...]) -> Floats:
        array = np.asarray(found, float)
        if array.shape != shape or np.isnan(array).any():
            raise ValueError(
                f"The {what} of {self.name} must be {f'of shape {shape}' if shape else 'a number'}"
                f", without NaN; got {np.array2string(array, threshold=4)} of shape {array.shape}."
            )
        return array.ravel("F")


@dataclass(frozen=True, eq=False)
class ProximalFunction(ConvexFunction):
    """A function whose prox is exact."""

    def subgradient(self, z: Floats, guess: Floats, step: float) -> tuple[Floats, Floats]:
        point = self.prox(moved := z + step * guess, step, z)
        return point, (moved - point) / step

    def invert_subgradient(self, slope: Floats, unit_step: float) -> tuple[Floats, Floats]:
        point = np.zeros(len(slope))
        for step in _INVERSION_STEPS:
            point, subgradient = self.subgradient(point, slope, step * unit_step)
        return point, subgradient

    def _contradiction(self) -> str:
        return (
            f"{self.name} has a prox that does not minimise value(x) + ‖x − z‖² / (2 step), or a "
            "value that is not convex"
        )


@dataclass(frozen=True, eq=False)
class ByProx(ProximalFunction):
    """A function that is given by its prox."""

    exact_prox: Callable[[Floats, float], Floats]

    def prox(self, z: Floats, step: float, start: Floats) -> Floats:
        return self._checked(self.exact_prox(self._shaped(z), float(step)), "prox", self.shape)


@dataclass(frozen=True, eq=False)
class ByGradient(ConvexFunction):
    """A smooth function."""

    gradient: Callable[[Floats], Floats]

    is_smooth: ClassVar[bool] = True

    def prox(self, z: Floats, step: float, start: Floats) -> Floats:
        """Take the steps of Barzilai and Borwein. One that goes far wrong is halved."""
        x, length = start, 0.5
        residual = x - z + step * self._slope(x)
        least = linalg.norm(residual)
        enough = _PROX_REDUCTION * least + 10 * np.finfo(float).eps * linalg.norm(z)
        for _ in range(_MAX_PROX_STEPS):
            if least <= enough:
                break
            moved = x - length * residual
            found = moved - z + step * self._slope(moved)
            if not (size := linalg.norm(found)) < 2 * least:
                length /= 2
                continue
            change = residual - found
            length = min(length * (residual @ change) / (change @ change or 1.0), 1.0)
            x, residual, least, length = moved, found, min(least, size), length if length > 0 else 1
        return x

    def subgradient(self, z: Floats, guess: Floats, step: float) -> tuple[Floats, Floats]:
        return z, self._slope(z)

    def invert_subgradient(self, slope: Floats, unit_step: float) -> tuple[Floats, Floats]:
        point = np.zeros(len(slope))
        step = _INVERSION_STEPS[0] * unit_step
        for _ in range(_INVERSION_PROX_COUNT):
            point = self.prox(point + step * slope, step, point)
        return point, self._slope(point)

    def _slope(self, z: Floats) -> Floats:
        return self._checked(self.gradient(self._shaped(z)), "gradient", self.shape)

    def _contradiction(self) -> str:
        return f"{self.name} has a gradient that is not that of its value, or is not convex"


@dataclass(frozen=True, eq=False)
class MaximumNorm(ByProx):
    """The largest absolute value. Its prox clips the entries to a level."""

    has_cones: ClassVar[bool] = True

    @classmethod
    def from_shape(cls, shape: tuple[int, ...]) -> "MaximumNorm":
        """Return the norm on arrays of this shape."""
        return cls("The maximum norm", shape, _compute_maximum_norm, _clip_largest_entries)


def _compute_maximum_norm(z: Floats) -> float:
    return float(np.abs(z).max())


def _clip_largest_entries(z: Floats, step: float) -> Floats:
    """Clip z to the level at which it loses ``step`` in all."""
    sizes = np.abs(z).ravel()
    sizes = np.sort(sizes[sizes >= sizes.max() - step])[::-1]
    level = ((sizes.cumsum() - step) / np.arange(1, len(sizes) + 1)).max(initial=0.0)
    return z.clip(-level, level)


def nuclear_norm(shape: tuple[int, ...]) -> ByProx:
    """Return the sum of the singular values, whose prox shrinks each."""
    return ByProx(
        "The nuclear norm",
        shape,
        _sum_of_singular_values,
        _shrink_singular_values,
        differentiate_prox=_differentiate_shrinkage,
    )


def _sum_of_singular_values(matrix: Floats) -> float:
    return float(np.linalg.norm(matrix, "nuc"))


def _shrink_singular_values(matrix: Floats, step: float) -> Floats:
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left * (values - step).clip(min=0) @ right


def _differentiate_shrinkage(matrix: Floats, step: float) -> Solve:
    """Return the product with the Jacobian of the nuclear norm's prox, on matrices."""
    if matrix.shape[0] < matrix.shape[1]:
        multiply_transposed = _differentiate_shrinkage(matrix.T, step)
        return lambda direction: multiply_transposed(direction.T).T
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    shrunk = (values - step).clip(min=0)
    excess = values - step
    # These divided differences act on the symmetric and the skew part, in the singular vectors.
    symmetric = ratio(shrunk + shrunk[:, None], abs(excess) + abs(excess[:, None]))
    skew = ratio(shrunk + shrunk[:, None], values + values[:, None])

    def multiply(direction: Floats) -> Floats:
        rotated = direction @ right.T
        core = left.T @ rotated
        inside = (symmetric * (core + core.T) + skew * (core - core.T)) / 2
        return (left @ inside + (rotated - left @ core) * skew.diagonal()) @ right

    return multiply


@dataclass(frozen=True, eq=False)
class FunctionRows:
    """Consecutive rows of a Conic that together cost weight · φ(−t).

    Attributes
    ----------
    function : object
        φ, with ``value(z)`` and ``prox(z, step, start)``.
    start : int
        The first row.
    weight : float
    """

    function: ConvexFunction
    start: int
    weight: float

    @property
    def rows(self) -> slice:
        """Its rows."""
        return slice(self.start, self.start + int(np.prod(self.function.shape)))

    def get_bounds(self) -> tuple[Floats, Floats]:
        """Return the least and the greatest multiplier of each row."""
        least, greatest = self.function.get_slope_range()
        return -self.weight * greatest, -self.weight * least

    def moved(self, n_rows: int) -> "FunctionRows":
        """Return the same function, this many rows further down."""
        return replace(self, start=self.start + n_rows)

    def cost(self, t: Floats) -> tuple[float, Floats]:
        """Return the cost at the nearest t at which it is finite, and that t."""
        if not np.isfinite(value := self.function.value(-t)):
            t = -self.function.prox(-t, _NEGLIGIBLE_STEP, -t)
            value = self.function.value(-t)
        return self.weight * value, t

    def conjugate(self, t: Floats, z: Floats, size: float) -> tuple[Floats, float]:
        """Return multipliers near z, and their cost in the dual. ``size`` is a typical entry of t.

        For a subgradient p at a point x, the conjugate φ*(p) is exactly pᵀx − φ(x).
        """
        guess = -z / self.weight
        length = max(linalg.norm(t), size * len(t) ** 0.5 / _LONG_STEP)
        step = _LONG_STEP * length / (linalg.norm(guess) or length)
        x, slope = self.function.subgradient(-t, guess, step)
        return -self.weight * slope, self.weight * (slope @ x - self.function.value(x))

    def compute_conjugate_at(self, z: Floats, size: float) -> tuple[Floats, float]:
        """Do as :meth:`conjugate` without a t, so that the multipliers are z if they can be."""
        slope = -z / self.weight
        unit_step = size * len(z) ** 0.5 / (linalg.norm(slope) or size)
        x, slope = self.function.invert_subgradient(slope, unit_step)
        return -self.weight * slope, self.weight * (slope @ x - self.function.value(x))
