"""Turn a fully labelled data set into a semi-supervised experiment."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from lapmcm._inputs import (
    as_array,
    can_stratify,
    has_label_sets,
    is_measurement,
    parse_target_strings,
    read_labels,
)
from lapmcm._utils import Indices, check_count, check_number


def hide_labels(
    y: Any, *, share: float | None = None, per_class: int | None = None, random_state: Any = None
) -> NDArray[Any]:
    """Return a copy of y in which all but a random few labels are marked as unknown.

    Parameters
    ----------
    y : array-like of shape (n,) or (n, c)
        Classes or a regression target. Every value but NaN and None counts as a label, −1 too.
        Of several labels or targets, whole rows are kept. Lists of label names come back as sets.
    share : float, optional
        The share of the labels to keep. Classes keep their proportions, and at least one label.
    per_class : int, optional
        The number of labels to keep in each class. Give either this or ``share``.
    random_state : int or RandomState, optional

    Returns
    -------
    ndarray of y's shape
        The marker is −1 among classes that are non-negative integers, None among strings, and
        otherwise NaN. Pass a regression target as floats, so that it gets NaN.

    Examples
    --------
    >>> from lapmcm.model_selection import hide_labels
    >>> hide_labels([0, 0, 0, 1, 1, 1], per_class=1, random_state=0).tolist()
    [-1, -1, 0, -1, -1, 1]
    """
    if (share is None) == (per_class is None):
        raise ValueError("Give exactly one of share= and per_class=.")
    labeled, values = read_labels(y := as_array(y), None, classes=False)
    if labeled.ndim == 2:
        if per_class is not None:
            raise ValueError("per_class needs one class for each row. Use share=.")
        rows = np.where(labeled.any(axis=1), 0.5, np.nan)
        is_hidden = np.isnan(hide_labels(rows, share=share, random_state=random_state))
        if has_label_sets(y):
            return np.where(is_hidden, np.array(None), y)
        entries = np.full(labeled.shape, np.nan)
        entries[labeled] = parse_target_strings(values)
        entries[is_hidden] = np.nan
        return entries
    is_stratified = per_class is not None or (can_stratify(values) and not is_measurement(values))
    strata = np.unique(values, return_inverse=True)[1] * is_stratified
    sizes = np.bincount(strata)
    if per_class is None:
        quotas = _compute_share_quotas(sizes, share)
    else:
        quotas = _compute_equal_quotas(sizes, per_class)

    random = check_random_state(random_state)
    members = (np.flatnonzero(strata == stratum) for stratum in range(len(quotas)))
    kept_indices = np.concatenate(list(map(partial(random.choice, replace=False), members, quotas)))
    hidden: NDArray[Any]
    if values.dtype.kind in "iub" and is_stratified and values.min() >= 0:
        hidden = np.full(len(labeled), -1)
    else:
        hidden = np.full(len(labeled), np.nan if values.dtype.kind in "iubf" else None)
    hidden[np.flatnonzero(labeled)[kept_indices]] = values[kept_indices]
    return hidden


def _compute_share_quotas(sizes: Indices, share: float | None) -> Indices:
    """Round each class's share so that the total is right too."""
    fraction = check_number("share", share, positive=True)
    if fraction > 1:
        raise ValueError(f"share must be at most 1; got {share!r}. For a count, use per_class=.")
    return np.diff(np.round(fraction * np.r_[0, sizes.cumsum()])).astype(np.intp).clip(1, sizes)


def _compute_equal_quotas(sizes: Indices, per_class: int) -> Indices:
    if check_count("per_class", per_class) > sizes.min():
        raise ValueError(
            f"per_class={per_class}, but the smallest class has {sizes.min()} rows. Lower it, or "
            "use share=."
        )
    return np.full(len(sizes), per_class)
