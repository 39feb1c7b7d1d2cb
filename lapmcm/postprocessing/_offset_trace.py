"""The derivative of the classes' offsets, which are piecewise linear in the decision values."""

from typing import NamedTuple

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices


class ThresholdStep(NamedTuple):
    """A class's offset, which makes a weighted sum of its margins on two rows zero."""

    code: int
    rows: Indices
    #: The best other class of each of the two rows.
    runner_ups: Indices
    weights: Floats


class OffsetTrace:
    """Records how the offsets of a single fit were found."""

    def __init__(self) -> None:
        self._steps: list[ThresholdStep] = []
        #: The rows of the recorded scores, if they are not all rows and were centred first.
        self.centred_rows: Indices | None = None
        #: The labels whose mean score all rows were given, if that is what the offsets do.
        self.centring_labels: Labels | None = None

    def record_threshold(self, scores: Floats, code: int) -> None:
        """Record that a class's offset has been set, given the scores with all offsets added."""
        other_scores = scores.copy()
        other_scores[:, code] = -np.inf
        margins = scores[:, code] - other_scores.max(axis=1)
        order = margins.argsort()
        index = margins[order].searchsorted(0.0)
        # A threshold beyond all rows is extrapolated from the two extreme ones.
        rows = order[[index - 1, index] if 0 < index < len(order) else [0, -1]]
        low, high = margins[rows]
        weights = np.array([high, -low]) / (high - low) if high > low else np.full(2, 0.5)
        self._steps.append(ThresholdStep(code, rows, other_scores[rows].argmax(axis=1), weights))

    def compute_vjp(self, decisions: Floats, cotangent: Floats) -> tuple[Floats, Floats]:
        """Return the gradients with respect to ``decisions`` and to each row's log weight.

        ``decisions`` is n × c, and ``cotangent`` is the gradient with respect to the c offsets.
        """
        row_count, column_count = decisions.shape
        by_log_weight = np.zeros(row_count)
        if (labels := self.centring_labels) is not None:
            shares = labels.weights / labels.weights.sum()
            values = decisions[labels.rows] @ cotangent
            by_log_weight[labels.rows] = shares * (values - shares @ values)
            factors = np.bincount(labels.rows, shares, row_count) - 1 / row_count
            return np.outer(factors, cotangent), by_log_weight

        by_offset = np.r_[0.0, cotangent] if column_count == 1 else cotangent.copy()
        by_offset -= by_offset.mean()
        rows = np.arange(row_count) if self.centred_rows is None else self.centred_rows
        by_score = np.zeros((row_count, len(by_offset)))
        for step in reversed(self._steps):
            parts = by_offset[step.code] * step.weights
            by_offset[step.code] = 0.0
            np.add.at(by_offset, step.runner_ups, parts)
            by_score[rows[step.rows], step.runner_ups] += parts
            by_score[rows[step.rows], step.code] -= parts
        if self.centred_rows is not None:
            by_score[rows] -= by_offset / len(rows)
        return np.diff(by_score) if column_count == 1 else by_score, by_log_weight
