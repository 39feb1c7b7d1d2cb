"""One learner on one data set: what it is shown, and how it is asked for its answers."""

from collections.abc import Iterator
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils import get_tags

from lapmcm._utils import Indices
from lapmcm.comparison._draws import Benchmark
from lapmcm.estimators import MCM, GraphEstimator
from lapmcm.fitting import Fit
from lapmcm.model_selection import (
    BaseSearch,
    LabeledSearchCV,
    SharedRows,
    Transductive,
    fit_searches,
    has_our_fit,
    last_step,
)

#: What a scorer takes: the model, rows and their truth.
Scored = tuple[Transductive, Any, NDArray[Any]]


class TrainingSet:
    """A data set's training rows, with what all fits on them share."""

    def __init__(self, data: Benchmark, rows: Indices, scored: Indices) -> None:
        self.data, self.rows, self.scored = data, rows, scored
        self.is_whole = len(rows) == len(data.truth)
        self._fit_params = data.fit_params if self.is_whole else data.fit_params_on(rows)
        self._shared: dict[tuple[bool, tuple[str, ...]], SharedRows] = {}

    def shared(self, is_pairwise: bool, argument_names: tuple[str, ...]) -> SharedRows:
        """Return the training rows, with those of the fit arguments that a learner takes."""
        if (key := (is_pairwise, argument_names)) not in self._shared:
            X = self.data.X
            if not self.is_whole:
                X = self.data.on(self.rows, self.rows if is_pairwise else None)
            names = self._fit_params.keys() & argument_names
            self._shared[key] = SharedRows(X, **{name: self._fit_params[name] for name in names})
        return self._shared[key]


class Learner:
    """A learner that is fitted on each draw."""

    def __init__(self, learner: Any, training: TrainingSet, is_semi_supervised: bool) -> None:
        self._learner, self._training, self._data = learner, training, training.data
        self._core = _core(learner)
        self._is_ours = isinstance(self._core, GraphEstimator)
        in_sklearn = any("sklearn.semi_sup" in cls.__module__ for cls in type(self._core).__mro__)
        self._sees_all = is_semi_supervised or in_sklearn or self._is_ours
        self._is_pairwise = get_tags(learner).input_tags.pairwise
        #: Whether it is our search, whose draws are tuned together.
        self.is_search = type(learner) is LabeledSearchCV and has_our_fit(learner.estimator)
        self._has_graph = self._is_ours and not isinstance(self._core, MCM)

    def fits(self, draws: list[Indices], needs_rows: bool) -> Iterator[Scored]:
        """Fit with the labels of each draw. Our learners take them as a batch, where they can."""
        for labeled, found in zip(draws, self._models(draws), strict=True):
            yield self._scored(labeled, *found, needs_rows)

    def _models(self, draws: list[Indices]) -> Iterator[tuple[Any, Fit | None]]:
        data, learner = self._data, self._learner
        if not self._sees_all:
            shown = (data.on(rows, rows if self._is_pairwise else None) for rows in draws)
            pairs = zip(shown, draws, strict=True)
            return ((clone(learner).fit(X, data.truth[rows]), None) for X, rows in pairs)
        argument_names = ("adjacency", "views") * self._has_graph + ("node_data",) * self._is_ours
        shared = self._training.shared(self._is_pairwise, argument_names)
        label_sets = map(self._marked, draws)
        if self.is_search:
            return ((search, None) for search in fit_searches(self._prepared, shared, label_sets))
        return shared.fitted_each((self._prepared, y) for y in label_sets)

    def _scored(self, labeled: Indices, model: Any, fit: Fit | None, needs_rows: bool) -> Scored:
        training, data = self._training, self._data
        rows = np.setdiff1d(training.scored, labeled, assume_unique=True)
        seen, names = training.rows if self._sees_all else labeled, self._names
        X = cache(partial(data.on, rows, seen if self._is_pairwise else None))

        def answer(method: str) -> Any:
            found = self._transduced(model, fit, method, rows)
            if found is None:
                found = self._predicted(model, method, X(), rows)
            return names[found] if names is not None and method == "predict" else found

        shown, classes = (
            X() if needs_rows else None,
            None if names is None else names[model.classes_],
        )
        return Transductive(model, shown, answer, classes), shown, data.truth[rows]

    @cached_property
    def _prepared(self) -> Any:
        """A clone of the learner, whose ``unlabeled`` is the marker that its y will hold."""
        learner, marker = clone(self._learner), -1 if self._takes_minus_one else None
        names = [name for name in learner.get_params() if name.rpartition("__")[2] == "unlabeled"]
        return learner.set_params(**dict.fromkeys(names, marker))

    @cached_property
    def _takes_minus_one(self) -> bool:
        truth = self._data.truth
        return self._data.is_classes and truth.dtype.kind in "iub" and truth.min() >= 0

    @cached_property
    def _names(self) -> NDArray[Any] | None:
        """The classes, if the learner gets their numbers instead."""
        needs_numbers = self._sees_all and not (self._is_ours or self._takes_minus_one)
        return np.unique(self._data.truth) if self._data.is_classes and needs_numbers else None

    def _marked(self, labeled: Indices) -> NDArray[Any]:
        """Return the training rows' y."""
        truth, names = self._data.truth, self._names
        y: NDArray[Any]
        if names is not None:
            truth = names.searchsorted(truth)
        if self._takes_minus_one or names is not None:
            y = np.full(truth.shape, -1)
        else:
            y = np.full(truth.shape, np.nan if truth.dtype.kind in "iuf" else None)
        y[labeled] = truth[labeled]
        return y[self._training.rows]

    def _transduced(self, model: Any, fit: Fit | None, method: str, rows: Indices) -> Any:
        """Return what the fit itself says of its unlabelled rows, if it says anything."""
        last = last_step(model)
        if not (self._training.is_whole and self._sees_all):
            return None
        spread = getattr(last, "label_distributions_", None)
        # Self-training's transduction_ leaves out the rows that it was unsure of.
        if method == "predict" and not hasattr(last, "labeled_iter_"):
            return np.asarray(last.transduction_)[rows] if hasattr(last, "transduction_") else None
        if method == "predict_proba" and (fit or spread is not None):
            return fit.training_probabilities(rows) if fit else np.asarray(spread)[rows]
        return fit.decisions[rows] if fit and method == "decision_function" else None

    def _predicted(self, model: Any, method: str, X: Any, rows: Indices) -> Any:
        ask, graph = getattr(model, method), self._data.fit_params.get("adjacency")
        if self._has_graph and graph is not None and not self._training.is_whole:
            return ask(X, links=graph.adjacency[rows][:, self._training.rows])
        return ask(None)[rows] if X is None else ask(X)


def _core(learner: Any) -> Any:
    """Return the estimator inside any pipelines and searches."""
    while True:
        is_search = hasattr(learner, "refit") or isinstance(learner, BaseSearch)
        inner = getattr(learner, "estimator", learner) if is_search else last_step(learner)
        if inner is learner:
            return learner
        learner = inner
