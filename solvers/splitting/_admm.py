"""Over-relaxed ADMM, in the form of Douglas and Rachford.

Each row of the form has a point T. The prox of its cost takes that to the value T + d, where ρd is
the row's multiplier. An iteration finds the x whose rows Gx are nearest to the reflections T + 2d,
and moves T toward Gx − d. Between two checks that are far enough apart, T is also extrapolated.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable

from lapmcm._utils import Clock, Floats, Indices, Mask
from lapmcm.solvers._solver import Solution
from lapmcm.solvers.splitting._anderson import HISTORY_LENGTH, AndersonAccelerator

#: 1 is the plain method, and 2 is Peaceman and Rachford's, which need not converge.
RELAXATION = 1.7
#: Anderson's acceleration takes this many iterations as one step, which makes its cost small.
ACCELERATION_STRIDE = 4
MAX_HISTORY_FLOATS = 2**24


class ADMM(ABC):
    """The iteration on a batch, whose columns drop out as they finish.

    The methods' ``positions`` index ``active_columns``.
    """

    #: The indices in the batch of the columns that are still iterated.
    active_columns: Indices

    def iterate(self, max_count: int, clock: Clock) -> int:
        """Take ``max_count`` iterations, or as many as there is time for, and return how many."""
        accelerator = None
        if max_count > 2 * ACCELERATION_STRIDE + 1:
            points = self._get_points()
            if 2 * HISTORY_LENGTH * points.size <= MAX_HISTORY_FLOATS:
                accelerator = AndersonAccelerator(points, self._get_row_scales())
        for count in range(1, max_count + 1):
            self._solve_linear_step()
            if count == max_count or clock.seconds_left <= 0:
                break
            # The last update before a check is not over-relaxed, which damps oscillations.
            self._update_rows(RELAXATION if count < max_count - 1 else 1.0)
            if accelerator and count % ACCELERATION_STRIDE == 0 and count < max_count - 1:
                self._set_points(accelerator.extrapolate(self._get_points()))
        return count

    @abstractmethod
    def resume(self, keep_mask: Mask) -> None:
        """Finish the last iteration, drop the other columns, and balance the penalties."""

    @abstractmethod
    def get_values(self) -> Floats:
        """Return f and then the scalars, as an array of entries × classes × active columns."""

    @abstractmethod
    def estimate_gaps(self, positions: Indices) -> tuple[Floats, Floats]:
        """Return some columns' objectives and relative gaps. A gap is low, or NaN if unknown."""

    @abstractmethod
    def get_solutions(self, positions: Indices) -> list[Solution]:
        """Return the models and the multipliers of some columns."""

    @abstractmethod
    def defer_solutions(self, positions: Indices) -> Callable[[], list[Solution]]:
        """Return a function that gives the current models later. They may lack multipliers."""

    @abstractmethod
    def _get_points(self) -> Floats:
        """Return a copy of T, as rows × active columns."""

    @abstractmethod
    def _set_points(self, points: Floats) -> None:
        """Replace T, and find its d."""

    @abstractmethod
    def _get_row_scales(self) -> Floats:
        """Return the roots of the rows' penalties, up to a factor on each column."""

    @abstractmethod
    def _solve_linear_step(self) -> None:
        """Find x."""

    @abstractmethod
    def _update_rows(self, relaxation: float) -> None:
        """Move T, and find its d."""
