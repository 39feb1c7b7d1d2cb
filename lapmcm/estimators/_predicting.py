"""What classifiers and regressors both tell of their predictions and of their labels."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from lapmcm._inputs import blocks_of, index_of, read_links, read_new_rows
from lapmcm._utils import Floats, Indices, Matrix, Sparse, check_count, require_memory
from lapmcm.estimators._base import GraphEstimator
from lapmcm.fitting import Fit, fit_many, fit_of
from lapmcm.graph import thinned_links
from lapmcm.postprocessing import novelty, suggest_labels


@dataclass(kw_only=True, repr=False, eq=False)
class PredictingEstimator(GraphEstimator):
    """An estimator with decision values on any rows."""

    def label_quality(self) -> Floats:
        """Return a number from 0 to 1 for each training row, low if its label is suspect.

        It comes from a fit without that label. For a class it is the probability of the label, and
        for a real target the chance of so large an error. A row without a label gets NaN.
        """
        fit = fit_of(self)
        labels = fit.labels
        quality = np.full(labels.n_rows, np.nan)
        quality[labels.rows] = self._label_quality(fit)
        return quality

    def novelty(self, X: Any, *, links: Any = None) -> Floats:
        """Return a score for each row, which is high where it is like no labelled class.

        That is a row far from the training rows, or among rows that the graph does not lead to from
        any label. The score ranks rows, and has no threshold of its own. X and ``links`` are as in
        :meth:`predict`. A compressed model, or one with a precomputed kernel, lacks the rows that
        it needs.
        """
        fit = fit_of(self)
        if fit.graph is None or (fit.format.n_features and fit.training_rows is None):
            raise ValueError(
                "novelty needs the training rows, which a model lacks if it is compressed or its "
                "kernel is precomputed. Ask the original model, or fit one on the features."
            )
        assert fit.predictor is not None
        score = novelty(fit.predictor, fit.graph, fit.labels)
        return self._on_rows(score, X, links)

    def influence(self, X: Any, *, links: Any = None) -> Floats:
        """Return how much each label moves each row's decision values, or a regressor's prediction.

        That is the value less what it would be without the label. It is exact, since the model is
        fitted again without each label. A self-tuning learner keeps its parameters for that. An
        automatic one keeps its kernels' weights, and answers for the average before self-training.

        Returns
        -------
        ndarray of shape (n_rows, n_labels) or (n_rows, n_labels, n_columns)
            The labels are in the order of ``np.flatnonzero(labeled_)``. The only label of a class
            or of a target cannot be left out, and gets NaN.
        """
        fit = fit_of(self)
        if fit.inputs is None:
            raise ValueError(
                "influence refits the model, and this one has not kept its input, as one that is "
                "compressed, or has views, a precomputed X or edits from from_cvxpy, does not. "
                "Compare fits of your own."
            )

        def on_rows(rows: Matrix | None, links: Sparse | None) -> Floats:
            shape = list(fit.values(rows, links).shape)
            shape.insert(1, len(fit.labels.rows))
            what = f"The influence of {shape[1]} labels on {shape[0]} rows"
            require_memory(2 * np.prod(shape, dtype=float), what, "Ask for fewer rows.")
            self._influence(fit, rows, links, found := np.full(shape, np.nan))
            return found

        return self._on_rows(on_rows, X, links)

    def suggest_labels(self, k: int = 1) -> Indices:
        """Return the numbers of the k unlabelled training rows that are best labelled next.

        Each most lowers the variance that the labels and the earlier picks leave on the other
        rows. In a classifier, the rows count by how unsure it is of them.
        """
        fit, is_labeled = fit_of(self), self.labeled_
        if check_count("k", k) > (available := (~is_labeled).sum()):
            raise ValueError(f"k={k}, but only {available} training rows are unlabelled.")
        if fit.graph is None:
            raise ValueError("A compressed model has lost the training rows. Ask the original.")
        graph = fit.graph if fit.has_given_graph or fit.training_rows is None else None
        return suggest_labels(fit.training_rows, graph, is_labeled, self._importance(fit), k)

    @abstractmethod
    def _label_quality(self, fit: Fit) -> Floats:
        """Return the quality of each label, for the labelled rows alone."""

    def _importance(self, fit: Fit) -> Floats:
        """Return how much it matters to know more of each training row."""
        return np.ones(len(fit.decisions))

    def _influence(
        self, fit: Fit, rows: Matrix | None, links: Sparse | None, found: Floats
    ) -> None:
        """Fill in the influence of each label that can be left out."""
        assert fit.inputs is not None
        inputs, values = fit.inputs.for_later_work(), fit.values(rows, links)
        labels, spare = inputs.labels, np.flatnonzero(inputs.labels.can_be_left_out)
        refits = fit_many(replace(inputs, labels=labels.hide(labels.rows[[k]])) for k in spare)
        for position, refit in zip(spare, refits, strict=True):
            found[:, position] = values - refit.values(rows, links)

    def _decisions(self, X: Any, links: Any = None) -> Floats:
        predictor = fit_of(self).predictor
        assert predictor is not None
        return self._on_rows(predictor, X, links)

    def _on_rows(
        self, function: Callable[[Matrix | None, Sparse | None], Floats], X: Any, links: Any
    ) -> Floats:
        """Read the arguments of ``predict``, and give them to the function."""
        fit = fit_of(self)
        read = partial(read_new_rows, self, fit.format)
        if links is None:
            return np.concatenate([function(read(block), None) for block in blocks_of(X) or [X]])
        rows = read(X)
        if not fit.has_given_graph:
            raise ValueError(
                "links continue a given graph, and this model built its own from X. Leave them "
                "out, or fit with adjacency=."
            )
        graph, n_new = getattr(self, "graph_", None), None if rows is None else rows.shape[0]
        weights = read_links(links, n_new, len(fit.decisions), graph and graph.nodes, index_of(X))
        return function(rows, thinned_links(weights, graph))
