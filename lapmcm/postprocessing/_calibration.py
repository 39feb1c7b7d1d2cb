"""Probabilities from decision values, by a softmax with temperature scaling."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import log_softmax, softmax

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Mask
from lapmcm.postprocessing._decoder import class_scores

#: Under the prior, the scaled scores have a standard deviation of this times log(classes).
_PRIOR_DEVIATION = 0.7
#: The fitted inverse temperature has a log-normal prior round that, of this deviation and range.
_LOG_DEVIATION, _LOG_RANGE = 1.0, 7


def probabilities(
    decisions: Floats, inverse_temperature: float, multilabel: bool = False
) -> Floats:
    """Return a column for each class, or for each of several labels."""
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.nan_to_num(decisions).clip(-1e100, 1e100)
        found = softmax(inverse_temperature * _scores(values, multilabel), axis=1)
    return found[:, 1].reshape(decisions.shape) if multilabel else found


def toward_shares(probabilities: Floats, shares: Floats, remoteness: Floats) -> Floats:
    """Mix in the classes' shares, as far as a row's remoteness from the labels exceeds 1.

    A trace of the model always stays, so that among equal shares the predicted class leads.
    """
    trust = np.exp(-((remoteness.clip(1, 4) - 1) ** 2))[:, None]
    return trust * probabilities + (1 - trust) * shares


def prior_inverse_temperature(decisions: Floats, labeled: Mask, multilabel: bool = False) -> float:
    """Return the inverse temperature that suits the spread of the unlabelled rows' decisions."""
    scores = _scores(decisions if labeled.all() else decisions[~labeled], multilabel)
    deviation = np.sqrt(scores.var(axis=1).mean())
    return float(_PRIOR_DEVIATION * np.log(scores.shape[1]) / deviation) if deviation > 0 else 1.0


def fit_inverse_temperature(held_out: Floats, labels: Labels, prior: float) -> float:
    """Return the likeliest inverse temperature, from held-out decisions that may be NaN.

    As in Platt's method the targets stay short of 1, so that separable values give a finite one.
    """
    weights, codes = labels.weights / labels.weights.mean(), labels.codes
    if codes is None:  # Each known entry is a case of two classes.
        entries = np.nonzero(~np.isnan(labels.values))
        held_out, weights = held_out[entries], weights[entries[0]]
        codes = (labels.values[entries] > 0).astype(np.intp)
    scores = prior * class_scores(held_out)
    is_there = np.isfinite(scores).all(axis=1)
    scores, weights, codes = scores[is_there], weights[is_there], codes[is_there]
    n_labels, n_classes = scores.shape
    smoothing, is_own = 1 / (n_labels + 2), codes[:, None] == np.arange(n_classes)
    targets = np.where(is_own, 1 - smoothing, smoothing / (n_classes - 1))

    def loss(exponent: float) -> float:
        logs = log_softmax(np.exp(exponent) * scores, axis=1)
        return (exponent / _LOG_DEVIATION) ** 2 / 2 - weights @ (targets * logs).sum(axis=1)

    best = minimize_scalar(loss, bounds=(-_LOG_RANGE, _LOG_RANGE), method="bounded")
    return prior * float(np.exp(best.x))


def matching_inverse_temperature(decisions: Floats, labeled: Mask, others: Floats) -> float:
    """Return the inverse temperature that gives the mean confidence of other probabilities."""
    prior, wanted = prior_inverse_temperature(decisions, labeled), others.max(axis=1).mean()

    def excess(exponent: float) -> float:
        return probabilities(decisions, prior * np.exp(exponent)).max(axis=1).mean() - wanted

    if excess(-_LOG_RANGE) * excess(_LOG_RANGE) >= 0:
        return prior
    return prior * float(np.exp(brentq(excess, -_LOG_RANGE, _LOG_RANGE, xtol=1e-8)))


def _scores(decisions: Floats, multilabel: bool) -> Floats:
    return class_scores(decisions.ravel() if multilabel else decisions)
