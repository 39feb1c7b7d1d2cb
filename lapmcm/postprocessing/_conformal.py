"""Conformal sets and intervals, and the quality of each label, all from held-out values.

A new row's score is taken to be exchangeable with the held-out labels' scores. That holds, but for
the refits' own noise, if the labels are a random sample of the rows.
"""

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._linalg import ratio
from lapmcm._utils import Floats


def conformal_quantile(scores: Floats, level: float) -> float:
    """Return what a new score stays within with this probability. NaN is left out."""
    if not (isinstance(level, int | float | np.number) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, as 0.9 does; got {level!r}.")
    ordered = np.sort(np.r_[scores[~np.isnan(scores)], np.inf])
    return float(ordered[max(int(np.ceil(round(len(ordered) * level, 9))), 1) - 1])


def least_probability(held_out: Floats, labels: Labels, level: float) -> float:
    """Return the probability from which a class joins a set, given the held-out probabilities."""
    if labels.codes is None:  # The set must hold all of a row's labels.
        found = np.where(labels.values > 0, held_out, 1.0).min(axis=1)
    else:
        # A fit without the only label of a class would miss it, as this one misses unseen classes.
        found = np.where(labels.can_be_left_out, _of_own_class(held_out, labels), -np.inf)
    return -conformal_quantile(-found, level)


def compute_class_thresholds(held_out: Floats, labels: Labels, level: float) -> Floats:
    """Return for each class the probability from which it joins a set, from its own labels alone.

    That is −∞ for a class with too few labels for the level.
    """
    if labels.codes is None:
        is_member = labels.values > 0
    else:
        is_member = labels.codes[:, None] == np.arange(held_out.shape[1])
        is_member &= labels.can_be_left_out[:, None]
    scores = np.where(is_member, -held_out, np.nan)
    return -np.array([conformal_quantile(column, level) for column in scores.T])


def half_widths(held_out: Floats, labels: Labels, level: float) -> Floats:
    """Return half of the intervals' width for each target, given the held-out predictions."""
    errors = np.abs(held_out - labels.values)
    return np.array([conformal_quantile(column, level) for column in errors.T])


def class_label_quality(held_out: Floats, labels: Labels) -> Floats:
    """Return the held-out probability of each label, or of a row's least likely one.

    A label that could not be held out gets that of a guess.
    """
    if labels.codes is not None:
        return np.nan_to_num(_of_own_class(held_out, labels), nan=1 / held_out.shape[1])
    own = np.nan_to_num(np.where(labels.values > 0, held_out, 1 - held_out), nan=0.5)
    return own.min(axis=1, where=~np.isnan(labels.values), initial=1.0)


def target_quality(held_out: Floats, labels: Labels) -> Floats:
    """Return the chance of so large a held-out error, if errors have Laplace's distribution."""
    errors = np.abs(held_out - labels.values)
    is_there = ~np.isnan(errors)
    means = ratio(errors.sum(axis=0, where=is_there), is_there.sum(axis=0))
    chances = np.where(is_there, np.exp(-ratio(errors, means)), 0.5)
    return chances.min(axis=1, where=~np.isnan(labels.values), initial=1.0)


def _of_own_class(probabilities: Floats, labels: Labels) -> Floats:
    """Return the probability of each label's class, or NaN for the only label of a class."""
    assert labels.codes is not None
    own = probabilities[np.arange(len(labels.codes)), labels.codes]
    return np.where(labels.can_be_left_out, own, np.nan)
