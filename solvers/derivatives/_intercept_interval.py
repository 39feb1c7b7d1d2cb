"""An intercept that is optimal on a whole interval, as when no label is on a hinge's margin.

The middle of the interval is chosen, since that is a differentiable function of the problem.
"""

from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats, Indices
from lapmcm.problems import Scalar
from lapmcm.solvers.derivatives._newton_system import NewtonSystem, Step

#: A multiplier is at its bound within this fraction of the largest, and an interval is a single
#: point up to this fraction of the size of f.
TOLERANCE = 1e-9


class InterceptInterval(NamedTuple):
    """The two rows whose kinks end the interval, and their entries for b."""

    rows: Indices
    entries: Floats
    #: The step in b to its middle.
    shift: float

    def move_point(self, point: Step, value_count: int) -> Step:
        """Return the point with b in the middle. ``value_count`` is b's index in x."""
        x = point.x.copy()
        border = point.border.copy()
        x[value_count] += self.shift
        border[0] += self.shift
        return Step(x, point.coef, border)

    def compute_row_forces(self, intercept_force: float, row_count: int) -> Floats:
        """Return the dz with which the two rows carry a force on b, half each."""
        return np.bincount(self.rows, -intercept_force / (2 * self.entries), row_count)


def find_intercept_interval(system: NewtonSystem, x: Floats, z: Floats) -> InterceptInterval | None:
    """Return the interval of optimal intercepts at an optimum, or None if b is not free in one."""
    form = system.form
    rows = system.rows
    if form.width > 1 or form.scalars.get("b") != Scalar() or rows.quadratic[[rows.n_values]].nnz:
        return None
    has_intercept = rows.on_held_scalars[:, 0] != 0
    indices = rows.with_scalars[has_intercept]
    entries = rows.on_held_scalars[has_intercept, 0]
    multipliers = z[indices]
    lower = rows.lower[indices]
    upper = rows.upper[indices]
    margin = TOLERANCE * np.abs(multipliers).max(initial=0.0)
    is_at_upper = multipliers >= upper - margin
    if not ((is_at_upper | (multipliers <= lower + margin)) & (lower < upper)).all():
        return None
    # Each row stays on its side of the kink until b has moved by its distance.
    distances = (system.compute_rows(x)[indices] - rows.ridge[indices] * multipliers) / entries
    limits_above = is_at_upper == (entries > 0)
    if limits_above.all() or not limits_above.any():
        return None
    ends = [
        np.where(limits_above, -np.inf, distances).argmax(),
        np.where(limits_above, distances, np.inf).argmin(),
    ]
    low, high = distances[ends]
    if high - low <= TOLERANCE * form.value_size:
        return None
    return InterceptInterval(indices[ends], entries[ends], (low + high) / 2)
