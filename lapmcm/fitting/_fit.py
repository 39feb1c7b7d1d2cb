"""The immutable fit, and the inputs that it depends on."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from lapmcm._inputs import InputFormat, Labels, squeeze_columns
from lapmcm._utils import (
    Diagnostic,
    Floats,
    Indices,
    Mask,
    Matrix,
    Sparse,
    fingerprint,
    frozen_copy,
)
from lapmcm.data import Dataset, get_dataset_key
from lapmcm.graph import Graph
from lapmcm.kernels import Kernel, Predictor
from lapmcm.postprocessing import (
    Decoder,
    PathsToLabels,
    fit_inverse_temperature,
    prior_inverse_temperature,
    prior_shares,
    probabilities,
    toward_shares,
)
from lapmcm.solvers import Result


class Learner(Protocol):
    """An estimator, as the holder of parameters and of the steps that depend on them."""

    graph: Any
    view_sizes: Any

    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels: ...

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> "Fit": ...

    def _held_out_decisions(self, inputs: "FitInputs") -> Floats: ...


AnyLearner = TypeVar("AnyLearner", bound=Learner)


@dataclass(frozen=True, eq=False)
class FitInputs:
    """All that a fit depends on."""

    estimator: Learner
    dataset: Dataset
    labels: Labels

    @classmethod
    def on(cls, estimator: Learner, dataset: Dataset, y: Any, sample_weight: Any = None) -> Self:
        """Read labels for rows that have been read."""
        weights = dataset.order.ordered(sample_weight, "sample_weight", 1.0)
        labels = estimator._read_labels(dataset.order.ordered(y, "y"), dataset.n_rows, weights)
        return cls(estimator, dataset, labels)

    def with_parameters(self, **changes: Any) -> "FitInputs":
        return replace(self, estimator=with_parameters(self.estimator, **changes))

    def held_out_decisions(self) -> Floats:
        """Return each label's decision values in a rough fit without it, or else NaN."""
        return self.estimator._held_out_decisions(self)

    def for_later_work(self) -> "FitInputs":
        """Return a copy with its own cache, so that refits after ``fit`` do not grow the model."""
        scratch = replace(self.dataset.for_many_fits(), cache=self.dataset.cache.copy())
        return replace(self, dataset=scratch).with_parameters(**frozen_parameters(self.estimator))


@dataclass(frozen=True, eq=False)
class Fit:
    """The outcome of a fit, which holds all that the model's answers depend on."""

    #: What the estimator shows, such as ``transduction_`` and ``result_``.
    attributes: Mapping[str, Any]
    labels: Labels
    format: InputFormat
    decoder: Decoder
    #: A selector has a ``support`` in its place.
    predictor: Predictor | None = None
    support: Mask | None = None
    #: The kernel function that ``compress`` uses.
    kernel: Kernel | None = None
    has_given_graph: bool = False
    #: What it was made from, unless that is too large to keep or lacks edits from CVXPY.
    inputs: FitInputs | None = None
    diagnostics: tuple[Diagnostic, ...] = ()
    _: KW_ONLY
    #: Over all training rows, unless the model is compressed.
    graph: Graph | None = None
    #: Computes ``held_out`` in place of ``inputs``, if the parameters were fitted to the labels.
    compute_held_out: Callable[[], Floats] | None = None
    # Most fits never need the next three, so each is None until its first use. They are computed
    # from frozen inputs, so their values do not depend on when that is.
    #: Each label's decision values, or a regressor's prediction, in a fit without it; or NaN.
    held_out: Floats | None = None
    inverse_temperature: float | None = None
    paths: PathsToLabels | None = None

    @property
    def decisions(self) -> Floats:
        """The decision values of the training rows."""
        assert self.predictor is not None
        return self.predictor.decisions

    @property
    def training_rows(self) -> Matrix | None:
        """The rows that the predictor refers to, if they are features."""
        assert self.predictor is not None
        return self.predictor.X_fit

    def rows_for(self, estimator: Learner) -> tuple[Dataset, Floats | None]:
        """Return the training rows and their weights, for a new fit by this estimator."""
        if self.inputs is None or self.format.embedding is not None:
            raise ValueError(
                "This model has not kept all its input: it is compressed, has views or a "
                "precomputed X, or has edits from from_cvxpy. Call fit with the new labels, or "
                "edit and solve their to_cvxpy problem."
            )
        if fingerprint(get_dataset_key(estimator)) != fingerprint(
            get_dataset_key(self.inputs.estimator)
        ):
            raise ValueError(
                "Since the fit, view_sizes or the graph has changed how X is read. Call fit."
            )
        dataset = self.inputs.dataset.for_many_fits()
        return replace(
            dataset, cache=dataset.cache.for_next_call()
        ), self.inputs.labels.sample_weight

    def without_refits(self) -> "Fit":
        """Return the fit without its inputs and held-out values, if those do not reproduce it."""
        return replace(self, inputs=None, held_out=None, inverse_temperature=None)

    def values(self, rows: Matrix | None, links: Sparse | None) -> Floats:
        """Return a classifier's decision values, or a regressor's predictions."""
        assert self.predictor is not None
        decisions = self.predictor(rows, links)
        return decisions if self.labels.are_signs else self.decoder(decisions)

    def remoteness(self, rows: Matrix | None, links: Sparse | None) -> Floats:
        """Return the rows' path lengths to the nearest label, in units of ``paths.unit``."""
        assert self.predictor is not None
        paths = self._paths()
        if rows is None:
            return paths.lengths if links is None else paths.of_linked_rows(links)
        if np.isinf(paths.unit):
            return np.zeros(rows.shape[0])
        nearest = self.predictor.euclidean_search().from_new_rows(rows, count=1)
        lengths = paths.of_new_rows(nearest.targets, nearest.distances)
        return lengths if links is None else np.minimum(lengths, paths.of_linked_rows(links))

    def probabilities(self, rows: Matrix | None, links: Sparse | None) -> Floats:
        assert self.predictor is not None
        return self._probabilities(self.predictor(rows, links), self.remoteness(rows, links))

    def training_probabilities(self, rows: Indices) -> Floats:
        """Return the probabilities of some of the training rows."""
        return self._probabilities(self.decisions[rows], self._paths().lengths[rows])

    def held_out_probabilities(self) -> Floats:
        held_out = self.held_out_values()
        decisions = held_out if self._is_multilabel else squeeze_columns(held_out)
        found = probabilities(decisions, self.calibrate(), self._is_multilabel)
        return np.where(np.isnan(held_out), np.nan, found)

    def held_out_values(self) -> Floats:
        """Return ``held_out``, for which the first call refits without some labels."""
        if self.held_out is None and self.inputs is None:
            raise ValueError(
                "This needs fits without some of the labels, and the model has not kept its input, "
                "as one with views, a precomputed X or edits from from_cvxpy does not. Fit it in "
                "LabeledSearchCV, which keeps its held-out values, with any edits as extra_terms."
            )
        if self.held_out is None and self.inputs is not None:
            compute_values = self.compute_held_out or self.inputs.held_out_decisions
            object.__setattr__(self, "held_out", compute_values())
            object.__setattr__(self, "compute_held_out", None)
        return self.held_out

    def calibrate(self) -> float:
        """Return the inverse temperature, from the held-out values if there can be any."""
        if self.inverse_temperature is None:
            labels = self.labels
            found = prior_inverse_temperature(self.decisions, labels.mask, self._is_multilabel)
            if self.inputs or self.held_out is not None:
                found = fit_inverse_temperature(self.held_out_values(), labels, found)
            object.__setattr__(self, "inverse_temperature", found)
        assert self.inverse_temperature is not None
        return self.inverse_temperature

    def finish_refits(self) -> None:
        """Find the held-out values and calibrate now, while the inputs and user code exist."""
        if self.inputs is not None:
            self.held_out_values()
        if self.labels.are_signs:
            self.calibrate()

    @property
    def _is_multilabel(self) -> bool:
        return self.decoder.answers is not None

    def _paths(self) -> PathsToLabels:
        if self.paths is None:
            X, paths = self.training_rows, PathsToLabels.unknown(len(self.decisions))
            if self.graph is not None and (X is not None or not self.format.n_features):
                paths = PathsToLabels.of(X, self.graph, self.has_given_graph, self.labels.rows)
            object.__setattr__(self, "paths", paths)
        assert self.paths is not None
        return self.paths

    def _probabilities(self, decisions: Floats, remoteness: Floats) -> Floats:
        found = probabilities(decisions, self.calibrate(), self._is_multilabel)
        if not (remoteness > 1).any():
            return found
        prior = getattr(self.inputs and self.inputs.estimator, "class_prior", None)
        shares = prior_shares("labels" if prior is None else prior, self.labels)
        return toward_shares(found, shares, remoteness)


def with_parameters(estimator: AnyLearner, **changes: Any) -> AnyLearner:
    """Return an unfitted copy, which shares the parameters that are not changed."""
    other = copy.copy(estimator)
    other.__dict__ = {k: v for k, v in vars(estimator).items() if k[-1] != "_" and k != "_fit"}
    vars(other).update(changes)
    return other


def frozen_parameters(estimator: Learner) -> dict[str, Any]:
    """Return copies of an estimator's parameters."""
    parameters = vars(with_parameters(estimator))
    return {name: frozen_copy(value) for name, value in parameters.items() if name[0] != "_"}
