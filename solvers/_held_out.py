"""When a fit that only predicts held-out rows is accurate enough."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats, Indices, Mask

#: Takes values of shape rows × outputs × fits, and returns how far each may move before the
#: caller's answer for its row changes.
MarginFunction = Callable[[Floats], Floats]

#: Held-out values have settled if they change by this share of their deviation,
SETTLED_CHANGE = 2e-3
#: over at least this many iterations. A change over fewer is extrapolated linearly. A slow
#: iterate, whose checks are further apart, may pause and move on, so it must settle twice.
HORIZON = 10
#: The answers have settled if the margins are this many times that change.
MARGIN_FACTOR = 5
#: Values are constant if their deviation and their change are below this share of the largest one.
#: Single precision resolves no smaller change.
RESOLUTION = 2e-6


class HeldOutValues:
    """The latest values of several fits on their held-out rows. A fit may span several columns."""

    def __init__(
        self, rows: Sequence[Indices], output_count: int, compute_margins: MarginFunction | None
    ) -> None:
        counts = np.array([len(fit_rows) for fit_rows in rows])
        self._is_row = np.arange(counts.max())[:, None] < counts
        self._rows = np.zeros(self._is_row.shape, np.intp)
        self._rows.T[self._is_row.T] = np.concatenate(rows)
        self._values = np.full((counts.max(), output_count, len(rows)), np.inf)
        self._was_settled = np.zeros((output_count, len(rows)), dtype=bool)
        self._compute_margins = compute_margins

    def update(
        self, columns: "HeldOutColumns", decisions: Floats, step_count: int, sizes: Floats
    ) -> "Progress":
        """Store the columns' values, and compare them with those of the last call.

        ``decisions`` is rows × classes × columns, after ``step_count`` more iterations. ``sizes``
        has each column's largest value.
        """
        _, width, column_count = decisions.shape
        fits = columns.fit_indices
        outputs = columns.first_outputs + np.arange(width)[:, None]
        is_row = self._is_row[:, None, fits]
        values = np.take_along_axis(decisions, self._rows[:, None, fits], axis=0)
        changes = np.abs(values - self._values[:, outputs, fits])
        self._values[:, outputs, fits] = values

        typical_changes = np.sqrt(np.mean(changes**2, axis=(0, 1), where=is_row))
        resolutions = RESOLUTION * sizes
        is_stationary = typical_changes <= resolutions
        extrapolation = max(1.0, HORIZON / step_count)
        changes *= extrapolation
        typical_changes *= extrapolation
        deviations = values.std(axis=(0, 1), where=is_row)
        # A single row has no deviation.
        deviations = np.where(is_row.sum(axis=(0, 1)) * width > 1, deviations, sizes)
        is_settled = typical_changes <= SETTLED_CHANGE * deviations
        was_settled = self._was_settled[columns.first_outputs, fits]
        self._was_settled[columns.first_outputs, fits] = is_settled
        is_settled &= was_settled | (step_count <= HORIZON)
        is_fine = (resolutions < deviations) & (SETTLED_CHANGE * deviations < resolutions)
        # Where the values are that close, a stationary iterate may still have the wrong order.
        is_stationary &= ~is_fine | (typical_changes <= RESOLUTION * deviations)
        if self._compute_margins is not None and is_settled.any():
            with np.errstate(invalid="ignore"):  # The columns that are not begun are infinite.
                margins = self._compute_margins(self._values[:, :, fits])
            margins = margins[:, outputs, np.arange(column_count)]
            is_safe = margins > MARGIN_FACTOR * np.maximum(changes, typical_changes)
            is_settled &= is_safe.all(axis=(0, 1), where=is_row)
        return Progress(is_settled | is_stationary, is_fine & (typical_changes <= deviations))


class Progress(NamedTuple):
    """The state of each column."""

    is_settled: Mask
    #: Whether its values differ too little for single precision, without being constant.
    needs_double_precision: Mask


class HeldOutColumns(NamedTuple):
    """For each column of a batch, the index of its fit and of its first output in that."""

    values: HeldOutValues
    fit_indices: Indices
    first_outputs: Indices

    def select_columns(self, indices: Indices) -> "HeldOutColumns":
        """Return the entries of some columns."""
        return HeldOutColumns(self.values, self.fit_indices[indices], self.first_outputs[indices])
