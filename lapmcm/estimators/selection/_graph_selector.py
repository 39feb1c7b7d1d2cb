"""Feature selection by labels that are propagated along the graph."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from scipy.special import expit, softmax

from lapmcm._inputs import Labels, read_class_targets, read_labels, variances
from lapmcm._linalg import ratio
from lapmcm._utils import Floats, Indices, Mask, Matrix, check_count, require_memory, warn_of
from lapmcm.data import Dataset, get_graph_recipe, has_given_graph
from lapmcm.estimators._base import GraphEstimator
from lapmcm.estimators._docs import documented
from lapmcm.estimators.auto import AutoClassifier
from lapmcm.estimators.selection._forward import order_features
from lapmcm.estimators.selection._mixin import FeatureSelectorMixin
from lapmcm.estimators.selection._relevance import (
    Relevance,
    compute_correlations,
    compute_squared_norms,
    estimate_class_relevance,
    get_row_weights,
)
from lapmcm.estimators.selection._reliability import (
    Reliability,
    compute_rows_per_dimension,
    estimate_reliability,
)
from lapmcm.estimators.selection._scaling import normalise_rows, standardise_columns
from lapmcm.exceptions import UnreachedWarning
from lapmcm.fitting import Fit, FitInputs, fit_model, fit_of
from lapmcm.graph import Graph, KNNGraph, low_modes, null_vectors, takes_distances
from lapmcm.kernels import CLOSE_GRAPH, AveragedKernel, SpectralKernel
from lapmcm.postprocessing import class_scores
from lapmcm.solvers import Result

#: AutoClassifier's default has a linear part, whose SVD is slow among many features.
PROPAGATION_KERNEL = AveragedKernel(
    ["rbf", SpectralKernel(graph=CLOSE_GRAPH), SpectralKernel(5, graph=KNNGraph(50))], [2, 1, 1]
)
KERNEL_COUNT = 16
MAX_DEFAULT_FEATURE_COUNT = 50
#: Converts standardised scores to the logits of a pseudo-label.
INVERSE_TEMPERATURE = 0.7
#: The number of Laplacian eigenvectors that are the targets of a fit without labels.
MODE_COUNT = 10


@documented
class GraphSelector(FeatureSelectorMixin, GraphEstimator):
    """Select features from few labels or none, with the help of the unlabelled rows.

    :class:`AutoClassifier` gives the unlabelled rows pseudo-labels. Each feature's correlation with
    the classes is estimated from the labels and, as far as they are reliable, the pseudo-labels.
    Features are then selected in turn, each for what it adds to a ridge regression. Without labels,
    the graph's smoothest modes replace the classes. The units of the features do not matter, and
    constant ones come last.

    Attributes
    ----------
    ranking_ : ndarray of shape (X.shape[1],)
        1 for the first feature selected. The unselected ones follow by what they would add.
    scores_ : ndarray of shape (X.shape[1],)
        The estimated share of the classes' or modes' variance that each feature explains alone.
    trust_ : float
        The weight of a pseudo-label relative to that of a label, or NaN without labels.
    classes_ : ndarray

    Notes
    -----
    ``n_features`` is by default half of the features, and at most 50. Labels of a single class are
    an error.

    Features are measured in standard deviations from their median, and clipped at 3. Unless the
    graph is given, it is built a second time, with the features weighted by their relevance.
    Near-duplicates of a selected feature come late.

    ``trust_`` rises with the accuracy on held-out labels. Unless the graph is given, it falls when
    a row has more non-zero features than X has rows, as in a microarray. As it nears 0, ``scores_``
    order the features as an ANOVA on the labels does. If held-out labels are predicted no better
    than by chance, a feature that the labels alone show to be relevant keeps a high score, even if
    the clusters do not follow it.
    """

    n_features: int | None = None
    view_sizes: ClassVar[None] = None  # type: ignore[misc]

    _DEFAULT_GRAPH = CLOSE_GRAPH

    def fit(  # type: ignore[override]
        self, X: Any, y: Any = None, sample_weight: Any = None, *, adjacency: Any = None
    ) -> Self:
        """Rank the features. The arguments are as in :meth:`LapRLS.fit`, and y may be None."""
        if X is None or takes_distances(self.graph):
            raise ValueError("X must hold the features to select. Give a graph as adjacency=.")
        return super().fit(X, y, sample_weight, adjacency=adjacency)

    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels:
        is_labeled = (
            np.zeros(n_rows) if y is None else read_labels(y, self.unlabeled, classes=True)[0]
        )
        if len(is_labeled) == n_rows and not is_labeled.any():
            return Labels(n_rows, np.empty(0, np.intp), np.empty((0, 0)), np.empty(0))
        return read_class_targets(y, n_rows, sample_weight, self.unlabeled, None)

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        assert dataset.X is not None
        count = self._get_selection_count(dataset.X.shape[1])
        features = standardise_columns(dataset.X)
        scaled_dataset = dataset.with_rows(normalise_rows(features))
        relevance, reliability = self._estimate_relevance(scaled_dataset, labels, features)

        # The second graph depends on the labels, so the reliability remains that of the first.
        f_ratios = compute_squared_norms(relevance.correlations) / relevance.unexplained_shares
        if f_ratios.any() and not has_given_graph(self, dataset):
            column_weights = sparse.diags_array(np.sqrt(f_ratios / f_ratios[f_ratios > 0].mean()))
            scaled_dataset = dataset.with_rows(normalise_rows(features @ column_weights))
            relevance, _ = self._estimate_relevance(scaled_dataset, labels, features, reliability)

        order = order_features(features, get_row_weights(labels), relevance, count)
        ranking = np.argsort(order) + 1
        attributes = {
            "ranking_": ranking,
            "scores_": compute_squared_norms(relevance.correlations),
            "trust_": np.nan if reliability is None else reliability.skill * reliability.row_weight,
            "classes_": np.empty(0),  # _make_fit replaces this if there are labels.
        }
        graph = self._graph(scaled_dataset, labels, scaled_dataset.graph_source(labels))
        return replace(self._make_fit(dataset, labels, graph, attributes), support=ranking <= count)

    def _get_selection_count(self, feature_count: int) -> int:
        """Return ``n_features`` or its default, or raise if that many cannot be selected."""
        count = min((feature_count + 1) // 2, MAX_DEFAULT_FEATURE_COUNT)
        if self.n_features is not None:
            count = check_count("n_features", self.n_features)
        if count > feature_count:
            raise ValueError(f"n_features={count}, but X has {feature_count} feature(s).")
        require_memory(
            count * feature_count,
            f"Selecting {count} of {feature_count} features",
            "Lower n_features.",
        )
        return count

    def _estimate_relevance(
        self,
        dataset: Dataset,
        labels: Labels,
        features: Matrix,
        reliability: Reliability | None = None,
    ) -> tuple[Relevance, Reliability | None]:
        """Return the relevance on the graph of ``dataset``, and the pseudo-labels' reliability.

        The reliability is estimated unless it is passed, and is None without labels.
        """
        if not len(labels.rows):
            graph = self._graph(dataset, labels, dataset.graph_source(labels))
            return _estimate_mode_relevance(features, graph, dataset.canonical_order()), None
        probabilities, held_out = self._propagate_labels(dataset, labels)
        if reliability is None:
            # A given graph is not estimated from the rows, so their number does not limit it.
            rows_per_dimension = (
                np.inf if has_given_graph(self, dataset) else compute_rows_per_dimension(features)
            )
            reliability = estimate_reliability(held_out, labels, rows_per_dimension)
        return estimate_class_relevance(features, labels, probabilities, reliability), reliability

    def _propagate_labels(self, dataset: Dataset, labels: Labels) -> tuple[Floats, Floats]:
        """Return each row's class probabilities, 0 or 1 at a label, and the held-out values."""
        learner = AutoClassifier(
            kernel=PROPAGATION_KERNEL if get_graph_recipe(self, dataset) is None else None,
            n_kernels=KERNEL_COUNT,
            self_training=0,
            graph=self.graph,
            unlabeled=self.unlabeled,
        )
        fit = fit_model(FitInputs(learner, dataset, labels))
        warn_of(fit.diagnostics, ignored=(UnreachedWarning,))
        is_multilabel = labels.codes is None
        scores = fit.decisions if is_multilabel else class_scores(fit.decisions)
        # With few labels the scores are small, and biased toward one class.
        if len(unlabelled_scores := scores[~labels.mask]):
            deviation = unlabelled_scores.std(axis=0).mean() or 1
            scores = INVERSE_TEMPERATURE * (scores - unlabelled_scores.mean(axis=0)) / deviation
        probabilities = expit(scores) if is_multilabel else softmax(scores, axis=1)
        signs = labels.values if is_multilabel else class_scores(labels.values)
        probabilities[labels.rows] = np.where(
            np.isnan(signs), probabilities[labels.rows], signs > 0
        )
        return probabilities, fit.attributes["held_out_"]

    def _get_support_mask(self) -> Mask | None:
        return fit_of(self).support


def _estimate_mode_relevance(features: Matrix, graph: Graph, order: Indices) -> Relevance:
    """Return each feature's relevance to the smoothest modes of ``graph``."""
    modes = _compute_modes(graph, order)
    correlations = compute_correlations(features, modes, np.ones(graph.n_nodes))
    # Clipping leaves a rare word a small deviation, which discounts its fit to a local mode.
    correlations *= np.sqrt(variances(features))[:, None]
    return Relevance(correlations, 1 - compute_squared_norms(correlations), graph.n_nodes)


def _compute_modes(graph: Graph, order: Indices) -> Floats:
    """Return the component indicators and smoothest eigenvectors, of total variance at most 1.

    An eigenvector is weighted by the gap between its eigenvalue and the largest one computed.
    """
    values, vectors = low_modes(graph, 2 * MODE_COUNT, order)
    smallest_values = values[:MODE_COUNT]
    gaps = 1 - ratio(smallest_values, np.full_like(smallest_values, values.max(initial=0.0)))
    modes = np.c_[null_vectors(graph)[:, :MODE_COUNT].toarray(), gaps * vectors[:, :MODE_COUNT]]
    modes *= np.sqrt(ratio(np.full(graph.n_nodes, graph.degrees.sum()), graph.degrees))[:, None]
    return modes / np.sqrt(max(modes.var(axis=0).sum(), 1.0))
