"""A check that a graph's weights are not distances."""

import numpy as np
from scipy.stats import rankdata
from sklearn.utils.extmath import row_norms

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.graph._graph import Graph
from lapmcm.graph._triangles import Triangles

_FEWEST_EDGES = 30
_PROBED_EDGES = 600
_PROBED_NODES = 200
#: Weights are taken for distances if they correlate by more than this with the distances in X, or
#: with those that the graph itself implies. For similarities both correlations are negative.
_LIKE_THE_FEATURES = 0.7
_LIKE_THE_GRAPH = 0.35
#: A correlation counts if it lies this many standard errors above 0.
_STANDARD_ERRORS = 4
#: The triangle inequality is tight if its lower bound on most edges is this share of the length.
_MIN_TIGHTNESS = 0.5
#: Below this ``compute_mixed_share``, the weights depend on single nodes and not on pairs.
_MIN_MIXED_SHARE = 0.25


def check_not_distances(graph: Graph, X: Matrix | None) -> None:
    """Refuse a graph whose heavy edges are those between nodes that lie far apart."""
    if not graph.as_given and graph.n_edges >= _FEWEST_EDGES and _are_distances(graph.adjacency, X):
        raise ValueError(
            "The graph's weights look like distances: they grow as the nodes lie further apart. "
            "Weights are similarities, so far nodes would be tied most. Pass "
            "KNNGraph(metric='precomputed').build(distances) in their place, or "
            "Graph(W, as_given=True) if they are similarities."
        )


def _are_distances(adjacency: Sparse, X: Matrix | None) -> bool:
    if np.ptp(adjacency.data) <= 1e-9 * adjacency.data.max():
        return False
    random, size = np.random.default_rng(0), adjacency.shape[0]
    picks = random.choice(adjacency.nnz, min(adjacency.nnz, 2 * _PROBED_EDGES), replace=False)
    first = np.searchsorted(adjacency.indptr, picks, side="right") - 1
    is_upper = first < adjacency.indices[picks]  # No edge counts twice.
    first, picks = first[is_upper], picks[is_upper]
    second, weights = adjacency.indices[picks], adjacency.data[picks]
    lengths = 0 * weights if X is None else row_norms(X[first] - X[second])
    if _agree(rankdata([weights, lengths], axis=1), _LIKE_THE_FEATURES):
        return True
    if adjacency.nnz <= 0.9 * size * (size - 1):
        triangles = Triangles.find(adjacency[first], adjacency[second], weights)
        return _has_metric_triangles(triangles, weights)
    nodes = random.permutation(size)[:_PROBED_NODES]
    return _ties_unlike_nodes(adjacency[nodes][:, nodes].toarray() / adjacency.data.max())


def _has_metric_triangles(triangles: Triangles, weights: Floats) -> bool:
    """Return True if the weights of the sampled edges behave like any power of a distance.

    The longer an edge, the more the distances from its two ends to a third node can differ. That
    shows in a nearly tight triangle inequality, if the rows have few dimensions. Otherwise it shows
    in the ranks, and the ends of a long edge also share fewer neighbours.
    """
    if len(triangles.starts) < _FEWEST_EDGES or triangles.compute_mixed_share() < _MIN_MIXED_SHARE:
        return False
    lengths, bounds = triangles.compute_metric_bounds()
    is_tight = np.mean(bounds > _MIN_TIGHTNESS * lengths) > 0.5
    if is_tight and _agree(rankdata([lengths, bounds], axis=1), _LIKE_THE_GRAPH):
        return True
    deviation_ranks = rankdata(triangles.compute_leg_deviations(), axis=1)
    overlap_ranks = rankdata([weights, -triangles.overlaps], axis=1)
    return _agree(deviation_ranks, _LIKE_THE_GRAPH) and _agree(overlap_ranks, 0.0)


def _ties_unlike_nodes(weights: Floats) -> bool:
    """Whether, among all pairs, those weigh most whose weights to the other nodes agree least."""
    size = len(weights)
    # What a node adds to all its edges alike says nothing of any pair. The diagonal is unknown.
    levels = (weights.sum(axis=1) - weights.sum() / (2 * size - 2)) / (size - 2)
    centred = weights - levels - levels[:, None]
    np.fill_diagonal(centred, 0)
    pairs = np.triu_indices(size, 1)
    return _agree(np.stack([centred[pairs], -matmul(centred, centred)[pairs]]), _LIKE_THE_GRAPH)


def _agree(rows: Floats, least: float) -> bool:
    """Whether two rows correlate by more than this, and more than chance could explain."""
    if rows.size == 0 or np.ptp(rows, axis=1).min() < 1e-12:
        return False
    return bool(np.corrcoef(rows)[0, 1] > max(least, _STANDARD_ERRORS / np.sqrt(rows.shape[1])))
