"""Scores and losses on training rows whose labels a fit did not see."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import is_regressor
from sklearn.metrics import accuracy_score, check_scoring, r2_score
from sklearn.utils import get_tags

from lapmcm._inputs import Labels, read_labels, squeeze_columns
from lapmcm._utils import Floats, Mask, fingerprint, warn
from lapmcm.exceptions import InputWarning

#: Takes the name of a method, such as "predict", and returns its answer on the scored rows.
Answers = Callable[[str], Any]
_METHODS = "predict", "predict_proba", "predict_log_proba", "decision_function"


class LazyModel:
    """Stands in for a fitted estimator, and builds it only if a scorer reads or calls it."""

    def __init__(self, estimator: Any, classes: Any, get_fitted: Callable[[], Any]) -> None:
        self._estimator = estimator
        self._get_fitted = get_fitted
        self.classes_ = classes

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS:
            return getattr(self._get_fitted(), name)
        getattr(self._estimator, name)  # It raises if the estimator lacks the method.
        return lambda *arguments, **options: getattr(self._get_fitted(), name)(
            *arguments, **options
        )

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._estimator)


class Transductive:
    """Stands in for a model before a scorer, and has the answers for the scored rows ready.

    Those are training rows, which a model with a given graph could not predict from X.
    """

    def __init__(self, model: Any, X: Any, answers: Answers, classes: Any = None) -> None:
        self._model, self._X, self._answers = model, X, answers
        if classes is not None:
            self.classes_ = classes

    def __getattr__(self, name: str) -> Any:
        if name != "predict":  # Another package's model may have transduction_ and no predict.
            found = getattr(self._model, name)
        if name not in _METHODS:
            return found

        def method(X: Any, **options: Any) -> Any:
            is_scored = X is self._X or fingerprint(X) == fingerprint(self._X)
            if is_scored and not options:
                return self._answers(name)
            return getattr(self._model, name)(X, **options)

        method.__name__ = name  # Scorers tell probabilities from decisions by it.
        return method

    def __sklearn_tags__(self) -> Any:
        return get_tags(self._model)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        found = self.predict(X)
        if is_regressor(self._model):
            return r2_score(y, found, sample_weight=sample_weight)
        if np.ndim(y) > 1:
            return accuracy_score(y, found, sample_weight=sample_weight)
        return float(np.average(found == y, weights=sample_weight))


@dataclass(frozen=True)
class Scorers:
    """The scorers of a search, by the names that they have in ``cv_results_``."""

    by_name: dict[str, Callable[..., Any]]

    @classmethod
    def read(cls, estimator: Any, scoring: Any, labels: Labels) -> "Scorers":
        """Take whatever ``GridSearchCV`` takes as ``scoring``."""
        check_scoring(estimator, scoring)
        if isinstance(scoring, list | tuple | set):
            names = sorted(scoring) if isinstance(scoring, set) else scoring
            scoring = {name: name for name in names}
        named = scoring if isinstance(scoring, Mapping) else {"score": scoring}
        by_name = {name: check_scoring(estimator, each) for name, each in named.items()}
        for scorer in by_name.values():
            if labels.sample_weight is not None and not _takes_weights(scorer):
                warn(
                    f"The scorer {scorer!r} takes no sample_weight, so it counts all held-out "
                    "labels alike. Give it that argument if it is to weigh them.",
                    InputWarning,
                )
        return cls(by_name)

    def __call__(
        self,
        model: Any,
        X: Any,
        labels: Labels,
        decisions: Floats,
        predictions: NDArray[Any],
        probabilities: Callable[[], Floats],
    ) -> dict[str, float]:
        """Score what a model says of the rows X, which have these labels."""
        truth, is_known = _truth(labels)
        answers = {
            "predict": lambda: np.where(is_known, predictions, truth),
            "decision_function": lambda: np.where(is_known, decisions, decisions.min() - 1),
            "predict_proba": lambda: probabilities() * is_known,
        }
        classes = getattr(model, "classes_", labels.names)
        shown = Transductive(model, X, lambda name: answers[name](), classes)
        weights = {"sample_weight": labels.drop_class_weights().weights}
        scores: dict[str, float] = {}
        for name, scorer in self.by_name.items():
            is_weighted = labels.sample_weight is not None and _takes_weights(scorer)
            # The search itself hands the weights to the scorer, which need not request them.
            with config_context(enable_metadata_routing=False):
                found = scorer(shown, X, truth, **weights if is_weighted else {})
            scores |= found if isinstance(found, Mapping) else {name: found}
        return scores


def compute_default_scores(predictions: NDArray[Any], labels: Labels) -> Floats:
    """Return the accuracy or the negative squared error, for each index of the first axis."""
    truth, is_known = _truth(labels)
    if labels.are_signs:
        by_entry = (predictions == truth) | ~np.asarray(is_known)
        by_row = by_entry.reshape(len(predictions), len(truth), -1).all(axis=2)
    else:
        by_entry = -((predictions - truth) ** 2) * is_known
        by_row = by_entry.reshape(len(predictions), len(truth), -1).mean(axis=2)
    return np.average(by_row, axis=1, weights=labels.weights)


def mean_loss(losses: Floats, labels: Labels) -> Floats:
    """Return the weighted mean over the labels. The last two axes are those of their values."""
    by_row = losses.mean(axis=-1, where=~np.isnan(labels.values))
    return np.average(by_row, axis=-1, weights=labels.weights)


def _takes_weights(scorer: Callable[..., Any]) -> bool:
    metric = getattr(scorer, "_score_func", scorer)  # What make_scorer has wrapped.
    parameters = inspect.signature(metric).parameters.values()
    return any(each.name == "sample_weight" or each.kind is each.VAR_KEYWORD for each in parameters)


def _truth(labels: Labels) -> tuple[NDArray[Any], Mask | bool]:
    """Return the labels in the terms of y, and which entries are known.

    The others are "no", or the column's mean. If the fit says the same there, they add nothing to
    an error, to an F-score or to R².
    """
    if labels.codes is not None:
        assert labels.classes is not None
        return read_labels(labels.classes[labels.codes], None, classes=False)[1], True
    values, is_known = labels.values, ~np.isnan(labels.values)
    if labels.answers is not None:
        return labels.answers[(values > 0).astype(np.intp)], is_known
    means = labels.weights @ np.nan_to_num(values) / (labels.weights @ is_known).clip(min=1e-300)
    return squeeze_columns(np.where(is_known, values, means)), squeeze_columns(is_known)
