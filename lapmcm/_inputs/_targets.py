"""The labels of a fit, as a matrix of targets with a weight for each row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lapmcm._inputs._containers import materialize
from lapmcm._utils import Floats, Indices, Mask

#: With fewer labels than this, held-out errors say less than the defaults do.
MIN_HOLD_OUT_LABEL_COUNT = 6


@dataclass(frozen=True, eq=False)
class Labels:
    """The labelled rows among n, in ascending order, with a column of targets for each problem."""

    n_rows: int
    rows: Indices
    #: ±1 for classes. NaN where one of several columns is unknown.
    values: Floats
    #: Positive, and with any class weights in them.
    weights: Floats
    #: The number of each labelled row's class, if it has just one.
    codes: Indices | None = None
    #: The classes, or the names of several labels if y listed them.
    classes: NDArray[Any] | None = None
    #: The values by which a multilabel y says no and yes: 0 and 1, or −1 and 1.
    answers: NDArray[Any] | None = None
    #: The weights of all rows as they were given, if any were.
    sample_weight: Floats | None = None
    #: Whether all classes have the same total weight, whichever labels are hidden.
    is_balanced: bool = False
    #: The rows that were labelled before any label was hidden or added, if that has happened.
    landmarks: Indices | None = None

    @property
    def mask(self) -> Mask:
        """Which of all rows are labelled."""
        return np.bincount(self.rows, minlength=self.n_rows) > 0

    @property
    def landmark_rows(self) -> Indices:
        """The rows that a low-rank kernel is built on, which are the same in every fold."""
        return self.rows if self.landmarks is None else self.landmarks

    @property
    def are_signs(self) -> bool:
        """Whether the values are ±1 for classes or labels, and no real targets."""
        return self.codes is not None or self.answers is not None

    @property
    def names(self) -> NDArray[Any] | None:
        """The classes, or the names or numbers of several labels; or None in a regression."""
        is_numbered = self.answers is not None and self.classes is None
        return np.arange(self.values.shape[1]) if is_numbered else self.classes

    @property
    def ranges(self) -> Floats:
        """The greatest less the least value of each column."""
        return np.nanmax(self.values, axis=0) - np.nanmin(self.values, axis=0)

    @property
    def can_hold_out(self) -> bool:
        """Whether some labels can be held out, and enough be left."""
        if np.isfinite(self.values).sum(axis=0).min() < MIN_HOLD_OUT_LABEL_COUNT:
            return False
        return self.codes is None or bool(np.median(np.bincount(self.codes)) >= 2)

    @property
    def can_be_left_out(self) -> Mask:
        """Which labels are not the only one of a class or of a column."""
        if self.codes is not None:
            return np.bincount(self.codes)[self.codes] > 1
        is_known = ~np.isnan(self.values)
        return ~is_known[:, is_known.sum(axis=0) == 1].any(axis=1)

    def positions(self, rows: Indices) -> Indices:
        """Return where these labelled rows stand among the labels."""
        return np.searchsorted(self.rows, rows)

    def at(self, positions: Indices) -> "Labels":
        """Return the labels at these positions. The classes stay, even if one has no label left."""
        return replace(
            self,
            rows=self.rows[positions],
            values=self.values[positions],
            weights=self.weights[positions],
            codes=None if self.codes is None else self.codes[positions],
            landmarks=self.landmark_rows,
        )

    def hide(self, rows: Indices) -> "Labels":
        """Return the labels without those of these rows."""
        remaining = self.at(np.flatnonzero(~np.isin(self.rows, rows))).checked()
        if remaining.codes is None or not remaining.is_balanced:
            return remaining
        class_totals = np.bincount(remaining.codes, remaining.weights)
        return replace(remaining, weights=remaining.weights / class_totals[remaining.codes])

    def drop_class_weights(self) -> "Labels":
        """Return the labels with their sample weights alone, as a scorer is to see them."""
        weights = read_weights(self.sample_weight, self.n_rows)[self.rows]
        return replace(self, weights=weights, is_balanced=False)

    def group_columns(self) -> Iterator[tuple[Indices, Indices, "Labels"]]:
        """Yield each group of columns known on the same rows, those positions, and their labels."""
        if not np.isnan(self.values).any():
            yield np.arange(self.values.shape[1]), np.arange(len(self.rows)), self
            return
        patterns, pattern_indices = np.unique(~np.isnan(self.values), axis=1, return_inverse=True)
        for index, is_known in enumerate(patterns.T):
            columns = np.flatnonzero(pattern_indices == index)
            positions = np.flatnonzero(is_known)
            known_labels = self.at(positions)
            yield columns, positions, replace(known_labels, values=known_labels.values[:, columns])

    def to_binary_labels(self, column: int) -> "Labels":
        """Return one of several labels, as the classes without it and with it."""
        known = self.at(np.flatnonzero(~np.isnan(self.values[:, column])))
        signs = known.values[:, [column]]
        codes = (signs[:, 0] > 0).astype(np.intp)
        return replace(known, values=signs, codes=codes, classes=None, answers=None)

    def checked(self) -> "Labels":
        """Return these labels, or raise if a column has no known entry."""
        if empty := np.flatnonzero(np.isnan(self.values).all(axis=0)).tolist():
            raise ValueError(
                f"The columns {empty} of y are all unknown. Drop them, or fill some in."
            )
        return self


def squeeze_columns(values: Floats) -> Floats:
    """Drop the last axis if it stands for a single problem."""
    return values.T[0] if values.shape[-1] == 1 else values


def read_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    """Return one non-negative weight for each row."""
    weights = np.asarray(1.0 if sample_weight is None else materialize(sample_weight), dtype=float)
    if weights.shape not in ((), (n_rows,)):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Give one weight for each of the {n_rows} "
            "rows, labelled or not."
        )
    if (is_invalid := ~np.isfinite(weights) | (weights < 0)).any():
        raise ValueError(
            f"sample_weight holds a negative weight, NaN or infinity: {weights[is_invalid][0]}. "
            "Use 0 to ignore a label."
        )
    return np.broadcast_to(weights, n_rows)
