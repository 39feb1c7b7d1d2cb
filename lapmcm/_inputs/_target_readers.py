"""From y and its weights to the labels of a fit."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.multiclass import check_classification_targets

from lapmcm._inputs._label_checks import check_labels
from lapmcm._inputs._labels import (
    are_classes,
    as_array,
    has_label_sets,
    read_label_sets,
    read_labels,
)
from lapmcm._inputs._names import preview
from lapmcm._inputs._targets import Labels, read_weights
from lapmcm._inputs._times import check_no_times
from lapmcm._inputs.tables import parse_target_strings
from lapmcm._utils import Floats, Mask, check_number


def read_regression_targets(
    y: object, n_rows: int, sample_weight: ArrayLike | None, unlabeled: object
) -> Labels:
    """Return the targets of a regression."""
    if has_label_sets(y := as_array(y)):
        raise ValueError(
            "The rows of y are sets, text or of unequal lengths, as lists of labels are. Use a "
            "classifier, or give every row one number for each target, with NaN for unknown."
        )
    known, values = _read_known_entries(y, n_rows, sample_weight, unlabeled, classes=False)
    check_no_times(values, "y")
    values = parse_target_strings(values)
    values = check_array(values, ensure_2d=False, dtype=np.float64, input_name="y")
    return _create_labels(known, values, sample_weight)


def read_multilabel_targets(
    y: object, n_rows: int, sample_weight: ArrayLike | None, unlabeled: object
) -> Labels:
    """Return ±1 targets, from a matrix that says which labels each row has."""
    known, entries = _read_known_entries(y, n_rows, sample_weight, unlabeled, classes=True)
    distinct_entries = set(entries.tolist())
    if not (distinct_entries <= {0, 1} or distinct_entries <= {-1, 1}):
        raise ValueError(
            f"Unknown label type: y has {known.shape[1]} columns, so it must say with 0 and 1 "
            f"which labels each row has; it holds {preview(np.unique(entries))}. Mark unknown "
            "entries with NaN. For several classes in each column, fit a model for each."
        )
    labels = _create_labels(known, np.where(entries == 1, 1.0, -1.0), sample_weight)
    return replace(
        labels, answers=np.array([-1 if -1 in distinct_entries else 0, 1], entries.dtype)
    )


def read_class_targets(
    y: object, n_rows: int, sample_weight: ArrayLike | None, unlabeled: object, class_weight: object
) -> Labels:
    """Return ±1 targets: one column for two classes, and else one against the rest."""
    if (y := as_array(y)).ndim == 2 or has_label_sets(y):
        if class_weight is not None:
            raise ValueError(
                "class_weight needs one class for each row, and y has several labels. Give their "
                "shares as class_prior=, or weigh the rows with sample_weight."
            )
        labels = read_multilabel_targets(y, n_rows, sample_weight, unlabeled)
        check_labels(y, unlabeled, classes=True, counted=labels.mask)
        if y.ndim == 2:
            return labels.checked()
        names = read_label_sets(y, unlabeled)[2]
        if len(names) < 2:
            raise ValueError(
                f"The lists in y name only the label {names.tolist()}. For one label, give each "
                "row True or False, or None if it is unlabelled."
            )
        return replace(labels, classes=names)
    known, names = _read_known_entries(y, n_rows, sample_weight, unlabeled, classes=True)
    check_labels(y, unlabeled, classes=True, counted=known)
    assert_all_finite(names, input_name="y")
    if not are_classes(names):
        check_classification_targets(names)
    labels = _create_labels(known, np.zeros(len(names)), sample_weight)
    weights = labels.weights * _compute_class_weights(class_weight, names, labels.weights)
    keep_mask = weights > 0
    classes, codes = np.unique(names[keep_mask], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"The labelled rows hold only one class or none ({classes.tolist()}), and a classifier "
            "needs two. NaN, None, a weight of zero and -1 mark a row as unlabelled; pass "
            "unlabeled=None if -1 is a class."
        )
    positives = np.arange(len(classes)) if len(classes) > 2 else [1]
    return replace(
        labels,
        rows=labels.rows[keep_mask],
        values=np.where(codes[:, None] == positives, 1.0, -1.0),
        weights=weights[keep_mask],
        codes=codes,
        classes=classes,
        is_balanced=isinstance(class_weight, str),
    )


def check_labeled(labeled: Mask, n_rows: int) -> None:
    """Check that y has an entry for each row, and at least one label."""
    if len(labeled) != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_rows} and {len(labeled)}. Give y an "
            "entry for each row, with NaN for the unlabelled ones."
        )
    if not labeled.any():
        raise ValueError(
            "y has no labelled rows: each is NaN, None, or the marker of unlabelled rows (-1 in a "
            "classifier, unless unlabeled= says otherwise). Label some rows."
        )


def _read_known_entries(
    y: object, n_rows: int, sample_weight: ArrayLike | None, unlabeled: object, *, classes: bool
) -> tuple[Mask, NDArray[Any]]:
    """Return the mask of the entries that are known and have a weight, and their values."""
    known, values = read_labels(y, unlabeled, classes=classes)
    check_labeled(known, n_rows)
    keep_mask = (known.T & (read_weights(sample_weight, n_rows) > 0)).T
    if not keep_mask.any():
        raise ValueError("Every label has a sample_weight of zero. Make some weights positive.")
    return keep_mask, values[keep_mask[known]]


def _create_labels(known: Mask, entries: Floats, sample_weight: ArrayLike | None) -> Labels:
    known = known.reshape(len(known), -1)
    weights = read_weights(sample_weight, len(known))
    rows = np.flatnonzero(known.any(axis=1))
    values = np.full((len(rows), known.shape[1]), np.nan)
    values[known[rows]] = entries
    user_weights = None if sample_weight is None else weights.copy()
    return Labels(len(known), rows, values, weights[rows], sample_weight=user_weights)


def _compute_class_weights(class_weight: object, labels: NDArray[Any], weights: Floats) -> Floats:
    classes, codes = np.unique(labels, return_inverse=True)
    if class_weight is None:
        return np.ones(len(labels))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return 1 / np.bincount(codes, weights)[codes]
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    names = classes.tolist()
    # A fold may lack a class, so an unknown key is an error only if some class also has no key.
    if set(class_weight) - set(names) and set(names) - set(class_weight):
        raise ValueError(f"class_weight has the keys {list(class_weight)}, but y has {names}.")
    factors = [check_number(f"class_weight[{name!r}]", class_weight.get(name, 1)) for name in names]
    return np.array(factors)[codes]
