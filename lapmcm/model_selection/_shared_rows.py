"""Many fits on the same rows, by our estimators or by pipelines that end in one."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby, tee
from typing import Any, NamedTuple

from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import has_fit_parameter

from lapmcm._inputs import materialize
from lapmcm._utils import Cache, Indices
from lapmcm.data import Dataset, build_dataset, get_dataset_key
from lapmcm.estimators import GraphEstimator
from lapmcm.fitting import (
    Fit,
    FitInputs,
    fit_many,
    frozen_parameters,
    public_model,
    with_parameters,
)

Steps = list[tuple[str, Any]]
#: Enough for a pipeline's rows in each of ten folds, and on all labels.
_MOST_DATASETS = 12


def last_step(estimator: Any) -> Any:
    """Return the end of a pipeline, or any other estimator itself."""
    return estimator[-1] if isinstance(estimator, Pipeline) else estimator


def earlier_steps(estimator: Any) -> Steps:
    """Return the steps of a pipeline before its last, of which any other estimator has none."""
    return estimator.steps[:-1] if isinstance(estimator, Pipeline) else []


def has_our_fit(estimator: Any) -> bool:
    """Whether ``fit_model`` does all that the estimator's own ``fit`` would."""
    model = last_step(estimator)
    return isinstance(model, GraphEstimator) and type(model).fit.__module__.startswith("lapmcm.")


def check_is_ours(estimator: Any, remedy: str = "") -> None:
    if not isinstance(last_step(estimator), GraphEstimator):
        raise TypeError(
            "estimator must be one of lapmcm's learners, or a Pipeline that ends in one; got "
            f"{estimator!r}.{remedy}"
        )


def create_candidate_model(estimator: Any, parameters: dict[str, Any]) -> Any:
    """Return an unfitted copy of an estimator or a pipeline, with copies of these parameters."""
    if isinstance(estimator, GraphEstimator):  # This takes a fifth of the time of ``clone``.
        model = with_parameters(estimator, **frozen_parameters(estimator))
    else:
        model = clone(estimator)
    return model.set_params(**clone(parameters, safe=False))


def assembled(estimator: Any, steps: Steps, model: Any) -> Any:
    """Return a copy of a pipeline with these steps before the model, or else the model."""
    if not isinstance(estimator, Pipeline):
        return model
    whole = copy.copy(estimator)
    whole.steps = [*steps, (whole.steps[-1][0], model)]
    return whole


class Staged(NamedTuple):
    """An estimator whose earlier steps are fitted, with the inputs of its last."""

    estimator: Any
    steps: Steps
    inputs: FitInputs

    def model(self, fit: Fit) -> Any:
        """Return the whole estimator with this fit, and issue the fit's warnings."""
        last = public_model(self.inputs.estimator, fit)
        return assembled(self.estimator, self.steps, last)


class SharedRows:
    """The rows of many fits, which share the checked X, the graphs and the latest kernel."""

    def __init__(self, X: Any, n_fits: int = 2, **fit_params: Any) -> None:
        self._X = materialize(X)
        self._n_fits = n_fits
        self._fit_params = fit_params
        self._cache, self._caches_of_rows = Cache(), list[Cache]()

    def read(self, estimator: Any, y: Any, seen: Any = None) -> tuple[Steps, Dataset]:
        """Return the earlier steps, fitted on the labels ``seen`` or else y, and their rows."""
        if isinstance(self._X, Dataset):
            return [], self._X
        seen, steps = y if seen is None else seen, earlier_steps(estimator)
        # Any step may read the labels, so it is fitted anew for each y.
        key = [self._reading_key(estimator), steps, seen if steps else None]
        make = partial(self._read, estimator, y, seen)
        steps, dataset = self._cache.lookup("steps", key, make, capacity=_MOST_DATASETS)
        for other in self._caches_of_rows:
            if other is not dataset.cache:
                other.drop_large()
        return steps, dataset

    def inputs(self, estimator: Any, dataset: Dataset, y: Any, sample_weight: Any) -> FitInputs:
        """Return the inputs of the estimator's last step, on rows from :meth:`read`."""
        weights = self._routed(estimator)[0].get("sample_weight", sample_weight)
        return FitInputs.on(with_parameters(last_step(estimator)), dataset, y, weights)

    def staged(self, estimator: Any, y: Any, sample_weight: Any = None) -> Staged:
        """Return a fit up to its last step."""
        steps, dataset = self.read(estimator, y)
        return Staged(estimator, steps, self.inputs(estimator, dataset, y, sample_weight))

    def fitted(self, estimator: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return a clone after its own ``fit``, which shares nothing."""
        model, own = clone(last_step(estimator)), self._routed(estimator)[0]
        if not has_fit_parameter(model, "groups"):
            own.pop("groups", None)
        steps, X = self._transformed(estimator, y)
        model.fit(X, y, *() if sample_weight is None else (sample_weight,), **own)
        return assembled(estimator, steps, model)

    def fitted_each(
        self, jobs: Iterable[tuple[Any, Any]], sample_weight: Any = None
    ) -> Iterator[tuple[Any, Fit | None]]:
        """Yield a model for each estimator and y, with its fit if that went through a batch."""
        for is_ours, group in groupby(jobs, lambda job: has_our_fit(job[0])):
            if not is_ours:
                yield from ((self.fitted(*job, sample_weight), None) for job in group)
                continue
            staged, ahead = tee(self.staged(*job, sample_weight) for job in group)
            for fit, each in zip(fit_many(each.inputs for each in ahead), staged, strict=True):
                yield each.model(fit), fit

    def at(self, rows: Indices) -> Any:
        """Return these rows of X, or their numbers if there is no X."""
        X = self._X.X if isinstance(self._X, Dataset) else self._X
        return rows if X is None else _safe_indexing(indexable(X)[0], rows)

    def close(self) -> None:
        """Free what the fits have shared, so that the models do not hold it."""
        for cache in self._caches_of_rows:
            cache.end_call()

    def _read(self, estimator: Any, y: Any, seen: Any) -> tuple[Steps, Dataset]:
        (steps, X), own = self._transformed(estimator, seen), self._routed(estimator)[0]
        own.pop("sample_weight", None)

        def make() -> Dataset:
            dataset = build_dataset(with_parameters(last_step(estimator)), X, y, **own)
            self._caches_of_rows.append(dataset.cache)
            return replace(dataset, n_fits=self._n_fits)

        # Steps that ignore the labels give the same rows in each fold.
        key = [self._reading_key(estimator), None if X is self._X else X]
        return steps, self._cache.lookup("dataset", key, make, capacity=_MOST_DATASETS)

    def _transformed(self, estimator: Any, y: Any) -> tuple[Steps, Any]:
        if not earlier_steps(estimator):
            return [], self._X
        front = clone(estimator[:-1])
        X = front.fit_transform(self._X, y, **self._routed(estimator)[1])
        return front.steps, X

    def _reading_key(self, estimator: Any) -> list[Any]:
        return [get_dataset_key(last_step(estimator)), sorted(self._routed(estimator)[0])]

    def _routed(self, estimator: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the last step's arguments, which need no prefix, and those of the other steps."""
        prefix = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
        named = {name.removeprefix(prefix): value for name, value in self._fit_params.items()}
        earlier = {name: value for name, value in named.items() if prefix and "__" in name}
        return {name: value for name, value in named.items() if name not in earlier}, earlier
