"""The graph of a convex function's derivative as a polyline, whose prox takes no iteration."""

from typing import NamedTuple, Self

import numpy as np

from lapmcm._utils import Floats, Indices, Mask, compiled
from lapmcm.problems.scalar._formula import Formula

#: The knots start at 0 and at these magnitudes. No segment is divided below the least of them.
INITIAL_KNOTS = np.logspace(-15, 15, 61)
#: Segments are divided only where the slopes' magnitudes reach this range.
SLOPE_RANGE = 1e-40, 1e40
MAX_SLOPE = 1e160
MAX_DIVISION_COUNT = 16
MAX_ROUND_COUNT = 40
ROUNDING = 4 * float(np.finfo(float).eps)


class SlopeTable(NamedTuple):
    """Ascending knots with their slopes."""

    knots: Floats
    slopes: Floats
    #: Which segments are exact to rounding without being smooth, as at a kink.
    is_kink: Mask

    @classmethod
    def from_formula(cls, formula: Formula, tolerance: float) -> Self:
        """Divide each segment until its slopes are linear, within a fraction of their range."""
        knots = np.r_[-INITIAL_KNOTS[::-1], 0.0, INITIAL_KNOTS]
        starts, ends = knots[:-1], knots[1:]
        all_knots = [knots]
        with np.errstate(all="ignore"):
            for _ in range(MAX_ROUND_COUNT):
                counts, is_kink = _inspect_segments(formula, starts, ends, tolerance)
                counts[is_kink] = 0
                if not counts.any():
                    break
                indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
                steps = ((ends - starts) / counts).repeat(counts)
                last_ends = ends[counts > 0]
                starts = starts.repeat(counts) + indices * steps
                ends = np.roll(starts, -1)
                ends[np.roll(indices, -1) == 0] = last_ends
                all_knots.append(starts[indices > 0])
            knots = np.unique(np.concatenate(all_knots))
            slopes = formula.evaluate(knots).slope
            is_finite = np.abs(slopes) < MAX_SLOPE
            knots = knots[is_finite]
            is_kink = _inspect_segments(formula, knots[:-1], knots[1:], tolerance)[1]
        return cls(knots, np.maximum.accumulate(slopes[is_finite]), is_kink)


def _inspect_segments(
    formula: Formula, starts: Floats, ends: Floats, tolerance: float
) -> tuple[Indices, Mask]:
    """Return into how many parts each segment must be divided, or 0; and which are kinks."""
    jet = formula.evaluate(np.array([starts, ends]))
    widths = ends - starts
    rises = np.abs(jet.slope[1] - jet.slope[0])
    # The ends' tangents miss each other by four times the error of the chord, or by a whole kink.
    excess = np.abs(rises - widths * jet.curvature).max(axis=0) / (4 * tolerance * rises)
    sizes = np.abs(jet.slope)
    is_in_range = (sizes.max(axis=0) > SLOPE_RANGE[0]) & (sizes.min(axis=0) < SLOPE_RANGE[1])
    is_coarse = (excess > 1) & is_in_range
    is_exact = widths * rises <= ROUNDING * jet.value_size.min(axis=0)
    is_exact |= widths <= ROUNDING * np.abs(starts) + INITIAL_KNOTS[0]
    counts = np.where(is_coarse, np.ceil(excess).clip(2, MAX_DIVISION_COUNT), 0)
    return counts.astype(np.intp), is_coarse & is_exact


@compiled
def interpolate_prox(
    knots: Floats,
    slopes: Floats,
    table_starts: Indices,
    tables: Indices,
    row_steps: Floats,
    column_steps: Floats,
    offsets: Floats,
    row_groups: Indices,
    points: Floats,
    segments: Indices,
    shifts: Floats,
) -> None:
    """Write prox(v) − v into ``shifts``, for v = points − offsets[row_groups], as rows × columns.

    Several tables may stand end to end. ``tables`` has the index of each column's, and the step is
    ``row_steps[row, table] · column_steps[column]``. ``segments`` holds the index of each entry's
    last segment, where its search starts.
    """
    for row in range(points.shape[0]):
        group = row_groups[row]
        for column in range(points.shape[1]):
            table = tables[column]
            step = row_steps[row, table] * column_steps[column]
            value = points[row, column] - offsets[group, column]
            index = np.uint32(segments[row, column])
            start = knots[index] + step * slopes[index]
            end = knots[index + np.uint32(1)] + step * slopes[index + np.uint32(1)]
            if not start <= value <= end:
                first = table_starts[table]
                last = table_starts[table + 1] - 2
                low = max(first, index - 4)
                high = min(last, index + 4)
                if value < knots[low] + step * slopes[low]:
                    low = first
                if value > knots[high + 1] + step * slopes[high + 1]:
                    high = last
                count = high - low + 1
                while count > 1:
                    half = count >> 1
                    middle = np.uint32(low + half)
                    low += half * (knots[middle] + step * slopes[middle] <= value)
                    count -= half
                index = np.uint32(low)
                segments[row, column] = index
                start = knots[index] + step * slopes[index]
                end = knots[index + np.uint32(1)] + step * slopes[index + np.uint32(1)]
            fraction = (value - start) / (end - start) if end > start else 0.0
            rise = slopes[index + np.uint32(1)] - slopes[index]
            shifts[row, column] = -step * (slopes[index] + fraction * rise)
