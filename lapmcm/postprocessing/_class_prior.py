"""Class proportions that the user knows, and the shift of the scores that gives them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs import Labels, index_of
from lapmcm._utils import Floats, Indices, check_choice, check_number
from lapmcm.postprocessing._decoder import class_scores, to_decision_offsets
from lapmcm.postprocessing._offset_trace import OffsetTrace

MAX_ROUND_COUNT = 100
#: Each class may miss its size by this share of the rows, or by one row.
SIZE_TOLERANCE = 2e-4


def prior_shares(prior: Any, labels: Labels) -> Floats | None:
    """Return the shares that ``class_prior`` stands for: of each class, or of each label's rows."""
    if prior is None:
        return None
    if labels.codes is None or labels.classes is None:
        return _label_shares(prior, labels)
    return _class_shares(prior, labels.classes, labels.codes)


def _class_shares(prior: Any, classes: NDArray[Any], codes: Indices) -> Floats:
    names = classes.tolist()
    if isinstance(prior, str):
        is_uniform = check_choice("class_prior", prior, ("uniform", "labels")) == "uniform"
        prior = np.ones(len(names)) if is_uniform else np.bincount(codes, minlength=len(names))
    elif (keys := index_of(prior)) is not None:
        # A fold may lack a class, so spare keys pass.
        if absent := [name for name in names if name not in keys.tolist()]:
            raise ValueError(
                f"class_prior lacks the classes {absent}; its keys are {keys.tolist()}."
            )
        by_name = dict(prior.items())
        prior = [by_name[name] for name in names]
    if np.shape(prior) != (len(names),):
        raise ValueError(
            f"class_prior must be 'uniform', 'labels', a dict, or a share for each of the "
            f"classes {names}; got {prior!r}."
        )
    shares = np.array([check_number("Each share in class_prior", share) for share in prior])
    return shares / check_number("The sum of class_prior", shares.sum(), positive=True)


def _label_shares(prior: Any, labels: Labels) -> Floats:
    signs = labels.values
    count = signs.shape[1]
    names = list(range(count)) if labels.classes is None else labels.classes.tolist()
    if isinstance(prior, str):
        is_uniform = check_choice("class_prior", prior, ("uniform", "labels")) == "uniform"
        prior = np.full(count, 0.5) if is_uniform else np.nanmean(signs + 1, axis=0) / 2
    elif isinstance(prior, dict) and prior.keys() == set(names):
        prior = [prior[name] for name in names]
    shares = [check_number("Each share in class_prior", each) for each in np.ravel(prior)]
    if len(shares) != count or max(shares) > 1:
        raise ValueError(
            f"class_prior must be 'uniform', 'labels', or for each of the {count} columns of y "
            f"the share of the rows that have that label; got {prior!r}."
        )
    return np.array(shares)


def find_share_offsets(
    decisions: Floats, shares: Floats, trace: OffsetTrace | None = None
) -> Floats:
    """Return the offsets that give the classes these shares of the rows, as far as ties allow.

    ``decisions`` has the shape (fit_count, n_rows, column_count), and the result lacks the rows.
    Each class in turn gets the offset that gives it its size, with the others as they are.
    """
    fit_count, row_count, column_count = decisions.shape
    sizes = np.diff(np.round(np.r_[0, shares.cumsum()] * row_count)).astype(np.intp)
    tolerance = max(1, SIZE_TOLERANCE * row_count)
    scores = class_scores(decisions).transpose(2, 0, 1).copy()
    offsets = np.zeros((fit_count, len(shares)))
    active_fits = np.arange(fit_count)
    for _ in range(MAX_ROUND_COUNT):
        previous_offsets = offsets[active_fits]
        for code, size in enumerate(sizes):
            margins = scores[code] - np.delete(scores, code, axis=0).max(axis=0)
            thresholds = _find_thresholds(margins, size)
            scores[code] -= thresholds[:, None]
            offsets[active_fits, code] -= thresholds
            if trace is not None:
                trace.record_threshold(scores[:, 0].T, code)
        bins = scores.argmax(axis=0) + len(sizes) * np.arange(len(active_fits))[:, None]
        counts = np.bincount(bins.ravel(), minlength=previous_offsets.size).reshape(-1, len(sizes))
        has_moved = (offsets[active_fits] != previous_offsets).any(axis=1)
        is_active = has_moved & (np.abs(counts - sizes).max(axis=1) > tolerance)
        if not is_active.any():
            break
        active_fits = active_fits[is_active]
        scores = scores.compress(is_active, axis=1)
    return to_decision_offsets(offsets, column_count)


def _find_thresholds(margins: Floats, size: int) -> Floats:
    """Return for each fit a value between margins that as nearly as possible ``size`` exceed."""
    fit_count, row_count = margins.shape
    values = np.empty((fit_count, row_count + 2))
    values[:, 1:-1] = np.sort(margins, axis=1)
    is_gap = np.ones((fit_count, row_count + 1), dtype=bool)
    is_gap[:, 1:-1] = values[:, 1:-2] < values[:, 2:-1]
    spacings = (values[:, -2] - values[:, 1]) / (is_gap.sum(axis=1) - 1)
    spacings[spacings == 0] = 1.0
    values[:, 0] = values[:, 1] - spacings
    values[:, -1] = values[:, -2] + spacings
    size_errors = np.abs(row_count - np.arange(row_count + 1) - size)
    gap_indices = np.where(is_gap, size_errors, row_count + 1).argmin(axis=1)
    fit_indices = np.arange(fit_count)
    return (values[fit_indices, gap_indices] + values[fit_indices, gap_indices + 1]) / 2
