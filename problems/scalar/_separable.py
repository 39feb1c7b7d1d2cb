"""A weighted sum of one convex function over the entries of a vector."""

from dataclasses import dataclass, field
from functools import partial
from typing import ClassVar, NamedTuple, Self

import numpy as np

from lapmcm._utils import Floats, Indices
from lapmcm.problems._functions import ProximalFunction
from lapmcm.problems.scalar._formula import Formula
from lapmcm.problems.scalar._slope_table import ROUNDING, SlopeTable, interpolate_prox

#: The tolerances of the table. The error of its slopes is about 10 times their square, and the
#: duality gap that it leaves is the square of that error.
ROUGH_TOLERANCE = 0.02
FINE_TOLERANCE = 1e-3
MAX_NEWTON_STEPS = 100
NEGLIGIBLE_DECREASE = 1e-18


class ProxPoint(NamedTuple):
    """The prox x, a subgradient at x, and the second derivative there."""

    x: Floats
    slope: Floats
    curvature: Floats


@dataclass(frozen=True, eq=False)
class SeparableFunction(ProximalFunction):
    """Σ weightⱼ φ(zⱼ), for a convex φ that is finite everywhere."""

    has_cones: ClassVar[bool] = True

    formula: Formula
    row_weights: Floats
    _tables: dict[float, SlopeTable] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def from_formula(cls, formula: Formula, row_weights: Floats) -> Self:
        """Return the function, for positive weights."""
        evaluate = partial(_sum_values, formula, row_weights)
        return cls("A scalar function", row_weights.shape, evaluate, formula, row_weights)

    def get_table(self, is_rough: bool = True) -> SlopeTable:
        """Return φ's table."""
        tolerance = ROUGH_TOLERANCE if is_rough else FINE_TOLERANCE
        if tolerance not in self._tables:
            self._tables[tolerance] = SlopeTable.from_formula(self.formula, tolerance)
        return self._tables[tolerance]

    def get_slope_range(self) -> tuple[Floats, Floats]:
        slopes = self.get_table().slopes
        return self.row_weights * slopes[0], self.row_weights * slopes[-1]

    def prox(self, z: Floats, step: float, start: Floats) -> Floats:
        return self.solve_prox(z, step).x

    def subgradient(self, z: Floats, guess: Floats, step: float) -> tuple[Floats, Floats]:
        return self.solve_prox(z + step * guess, step)[:2]

    def solve_prox(self, z: Floats, step: float) -> ProxPoint:
        """Solve x + step · weight · φ′(x) = z by Newton's method, inside a segment of the table."""
        steps = step * self.row_weights
        table = self.get_table()
        indices, shifts = _search_table(table, z, steps)
        low, high = table.knots[indices], table.knots[indices + 1]
        low_slopes, high_slopes = table.slopes[indices], table.slopes[indices + 1]
        curvatures = (high_slopes - low_slopes) / (high - low)
        # Beyond the table, the slope at its end bounds the prox on the other side.
        is_below = z < low + steps * low_slopes
        is_above = z > high + steps * high_slopes
        low = np.where(is_below, z - steps * low_slopes, low)
        high = np.where(is_above, z - steps * high_slopes, high)
        x = (z + shifts).clip(low, high)
        slopes = -shifts / steps
        active = np.flatnonzero(~table.is_kink[indices] | is_below | is_above)
        low, high = low[active], high[active]
        for _ in range(MAX_NEWTON_STEPS):
            if not len(active):
                break
            point = x[active]
            factors = steps[active]
            jet = self.formula.evaluate(point)
            curvatures[active] = curvature = np.maximum(jet.curvature, 0.0)
            residuals = point + factors * jet.slope - z[active]
            changes = residuals / (1 + factors * curvature)
            low = np.where(residuals < 0, point, low)
            high = np.where(residuals > 0, point, high)
            # A change that rounding hides from the value leaves only its square as an error.
            is_done = changes * residuals <= NEGLIGIBLE_DECREASE * factors * jet.value_size
            is_done |= np.abs(changes) <= ROUNDING * np.abs(point)
            point -= changes
            is_taken = is_done | ((low < point) & (point < high))
            x[active] = point = np.where(is_taken, point, (low + high) / 2)
            # A bracket without a root closes on a kink, where the equation gives the subgradient.
            kink_slopes = (z[active] - point) / factors
            slopes[active] = np.where(is_done, jet.slope - curvature * changes, kink_slopes)
            is_done |= high - low <= ROUNDING * np.abs(point)
            active, low, high = active[~is_done], low[~is_done], high[~is_done]
        else:
            slopes[active] = self.formula.evaluate(x[active]).slope
        return ProxPoint(x, self.row_weights * slopes, self.row_weights * curvatures)


def _search_table(table: SlopeTable, z: Floats, steps: Floats) -> tuple[Indices, Floats]:
    """Return each entry's segment, and the table's prox less z."""
    segments = np.zeros((len(z), 1), np.int32)
    shifts = np.empty((len(z), 1))
    zeros = np.zeros(len(z), np.intp)
    tables = table.knots, table.slopes, np.array([0, len(table.knots)]), zeros[:1]
    points = np.zeros((1, 1)), zeros, np.array(z, float)[:, None]
    interpolate_prox(*tables, steps[:, None], np.ones(1), *points, segments, shifts)
    return segments[:, 0].astype(np.intp), shifts[:, 0]


def _sum_values(formula: Formula, row_weights: Floats, z: Floats) -> float:
    return float((row_weights * formula.evaluate(z).value).sum())
