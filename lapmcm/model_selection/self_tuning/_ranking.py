"""From the held-out decisions of each candidate to the table and the winner."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import NotFittedError

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._utils import Floats
from lapmcm.fitting import FitInputs, Fold
from lapmcm.model_selection._results import (
    Parameters,
    best_candidate,
    results_table,
    search_attributes,
)
from lapmcm.model_selection._scoring import Scorers, mean_loss
from lapmcm.postprocessing import (
    Decoder,
    class_scores,
    fit_inverse_temperature,
    prior_inverse_temperature,
    probabilities,
)


class Trial(NamedTuple):
    """A candidate's parameters, and its decision at each label while that label was held out."""

    parameters: Parameters
    decisions: Floats
    #: Whether its loss is taken at the scale that fits the labels best.
    is_scale_free: bool = False


def ranked(
    trials: list[Trial],
    inputs: FitInputs,
    folds: list[Fold],
    loss: Callable[[Floats, Floats], Floats],
    scorers: Scorers | None,
) -> dict[str, Any]:
    """Return the fitted attributes of the search. The score is the negative loss, or a scorer's."""
    labels, candidates = inputs.labels, [trial.parameters for trial in trials]
    scaled = [_at_best_scale(each, labels) if is_free else each for _, each, is_free in trials]
    losses = loss(np.array(scaled), labels.values)
    overall = -mean_loss(losses, labels)
    if scorers is None:
        parts = [labels.positions(fold.tested) for fold in folds]
        by_fold = [-mean_loss(losses[:, part], labels.at(part)) for part in parts]
        means = {"score": overall}
        table = results_table(
            candidates, means, {"score": np.reshape(by_fold, (-1, len(trials))).T}
        )
    else:
        scores = [_scores(scorers, inputs, trial.decisions) for trial in trials]
        names = max(scores, key=len) or scorers.by_name
        means = {name: np.array([each.get(name, np.nan) for each in scores]) for name in names}
        table = results_table(candidates, means)
    if labels.codes is not None and "accuracy" not in means:
        accuracies = [_accuracy(trial.decisions, labels) for trial in trials]
        table["mean_test_accuracy"] = np.where(np.isnan(overall), np.nan, accuracies)
    metric = next(iter(means))
    return search_attributes(table, best_candidate(candidates, means[metric], overall), metric)


def _at_best_scale(decisions: Floats, labels: Labels) -> Floats:
    """Return held-out decisions, shifted and stretched to fit the labels by least squares.

    Few labels among many rows give tiny decision values, which may still rank the classes well.
    """
    is_known = ~np.isnan(labels.values)
    mean = labels.weights @ np.nan_to_num(labels.values) / (labels.weights @ is_known)
    varying = decisions - decisions.mean(axis=0)
    slope = np.nansum(varying * (labels.values - mean)) / ((varying[is_known] ** 2).sum() or 1.0)
    return mean + max(slope, 0.0) * varying


def _accuracy(held_out: Floats, labels: Labels) -> float:
    is_right = class_scores(held_out).argmax(axis=1) == labels.codes
    return float(np.average(is_right, weights=labels.drop_class_weights().weights))


def _scores(scorers: Scorers, inputs: FitInputs, held_out: Floats) -> dict[str, float]:
    """Score all held-out decisions together, unless some are missing."""
    labels, X = inputs.labels, inputs.dataset.X
    if not np.isfinite(held_out[~np.isnan(labels.values)]).all():
        return {}
    decisions, is_multilabel = squeeze_columns(np.nan_to_num(held_out)), labels.codes is None

    def calibrated() -> Floats:
        prior = prior_inverse_temperature(decisions, np.ones(len(decisions), bool), is_multilabel)
        scale = fit_inverse_temperature(held_out, labels, prior)
        return probabilities(decisions, scale, is_multilabel)

    rows = labels.rows if X is None else X[labels.rows]
    predictions = Decoder(None, labels.classes, labels.answers)(decisions)
    try:
        return scorers(inputs.estimator, rows, labels, decisions, predictions, calibrated)
    except NotFittedError as error:
        raise ValueError(
            "This search has no fitted model for each candidate, so a scorer can ask only of the "
            "rows that it is given. Use LabeledSearchCV for a scorer that needs more."
        ) from error
