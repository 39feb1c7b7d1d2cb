"""From decision values to predictions in the terms of y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lapmcm._utils import Floats


def class_scores(decisions: Floats) -> Floats:
    """Return a column for each class, also where two classes share one decision value."""
    columns = decisions[:, None] if decisions.ndim == 1 else decisions
    return np.concatenate([-columns, columns], axis=-1) if columns.shape[-1] == 1 else columns


def as_batch(decisions: Floats) -> Floats:
    """Return one fit's decision values in the shape (1, n_rows, column_count)."""
    return decisions.reshape(1, len(decisions), -1)


def to_decision_offsets(class_offsets: Floats, column_count: int) -> Floats:
    """Return offsets of the decision values that act as these do on ``class_scores``."""
    return (class_offsets - class_offsets.mean(axis=1, keepdims=True))[:, -column_count:]


@dataclass(frozen=True, eq=False)
class Decoder:
    """Gives classes, or several labels a row, or real values."""

    #: The estimator's parameter, which says how any later y is read.
    unlabeled: Any = "auto"
    classes: NDArray[Any] | None = None
    #: How y says no and yes, if a row may have several labels.
    answers: NDArray[Any] | None = None
    #: A regressor predicts scale · decision + shift.
    scale: Floats = 1.0
    shift: Floats = 0.0

    def __call__(self, decisions: Floats) -> NDArray[Any]:
        if self.answers is not None:
            return self.answers[(decisions > 0).astype(np.intp)]
        if self.classes is None:
            return self.scale * decisions + self.shift
        codes = (decisions > 0).astype(np.intp) if decisions.ndim == 1 else decisions.argmax(axis=1)
        return self.classes[codes]

    def transform_targets(self, targets: Floats) -> Floats:
        """Return a regressor's targets on the scale on which its errors are alike."""
        return targets

    def restore_targets(self, values: Floats) -> Floats:
        """Invert ``transform_targets``, within the values that a target can take."""
        return values
