"""Novelty: how little of any class's labels a random walk brings to a row's surroundings."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.graph import Graph
from lapmcm.kernels import Predictor

_STEPS, _RESTART = 20, 0.1
#: This share of the mean mass is added everywhere, so that distance still counts without any.
_FLOOR = 1e-3
#: The density takes this many training rows. Its kernel is exp(−8 d²), in units of the typical
#: distance to the tenth neighbour.
_NEIGHBORS, _SHARPNESS, _WIDTH_NEIGHBOR = 20, 8.0, 10
_ROWS_PER_BATCH = 1024


def novelty(
    predictor: Predictor, graph: Graph, labels: Labels
) -> Callable[[Matrix | None, Sparse | None], Floats]:
    """Return the function that gives −log of the greatest class density at any rows.

    Each class's labels are spread along the graph, and its density is a kernel estimate with those
    masses. So a row is novel if it is far from the training rows, or only near unreached ones.
    """
    masses = _spread(graph, labels)
    logs, on_nodes = np.log(masses), -np.log(masses.max(axis=1))

    def by_features(X: Matrix) -> Floats:
        search, found = predictor.euclidean_search(), np.empty(X.shape[0])
        width = search.compute_neighbor_distance(_WIDTH_NEIGHBOR) or 1.0
        for batch in gen_batches(len(found), _ROWS_PER_BATCH):
            links = search.from_new_rows(X[batch], count=_NEIGHBORS)
            nearest, distances = (each.reshape(len(found[batch]), -1) for each in links[1:])
            # A training row would find itself, and so never look lonely.
            distances = np.maximum(distances, distances[:, :2].max(axis=1, keepdims=True) / 2)
            exponents = _SHARPNESS * (distances / width).clip(max=1e100) ** 2
            found[batch] = -logsumexp(logs[nearest] - exponents[:, :, None], axis=1).max(axis=1)
        return found

    def score(X: Matrix | None, links: Sparse | None) -> Floats:
        if links is None:
            return on_nodes if X is None else by_features(X)
        means = (normalize(links, "l1") @ masses).max(axis=1)
        return -np.log(means.clip(min=masses.min()))

    return score


def _spread(graph: Graph, labels: Labels) -> Floats:
    """Return each class's personalised PageRank. Other labels than classes count as one."""
    codes = np.zeros(len(labels.rows), np.intp) if labels.codes is None else labels.codes
    sources = np.zeros((labels.n_rows, codes.max() + 1))
    sources[labels.rows, codes] = 1.0
    walk, masses = normalize(graph.adjacency, "l1"), sources
    for _ in range(_STEPS):
        masses = _RESTART * sources + (1 - _RESTART) * (walk @ masses)
    return masses + _FLOOR * masses.max(axis=1).mean()
