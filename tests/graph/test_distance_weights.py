"""Without X, a sparse graph's triangles tell any power of a distance from a similarity."""

import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_digits, make_circles
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from lapmcm.graph import Graph, KNNGraph, check_not_distances

CIRCLES = make_circles(300, noise=0.08, factor=0.5, random_state=0)[0]


@pytest.mark.parametrize("exponent", [0.5, 1, 2, 6])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_power_of_a_distance_raises(metric, exponent):
    distances = kneighbors_graph(CIRCLES, 8, mode="distance", metric=metric)
    with pytest.raises(ValueError, match="look like distances"):
        check_not_distances(Graph(distances.power(exponent)), None)


def test_squared_distances_in_many_dimensions_raise():
    distances = kneighbors_graph(load_digits().data[:600], 15, mode="distance")
    with pytest.raises(ValueError, match="look like distances"):
        check_not_distances(Graph(distances.power(2)), None)


def generate_similarities():
    yield KNNGraph(8).build(CIRCLES).adjacency
    yield nx.to_scipy_sparse_array(nx.les_miserables_graph(), dtype=float)
    links = nx.to_scipy_sparse_array(nx.powerlaw_cluster_graph(300, 5, 0.7, seed=0), dtype=float)
    degrees = links.sum(axis=1)
    yield links * degrees * degrees[:, None]
    yield links * degrees + links * degrees[:, None]
    counts = sparse.triu(links, format="csr")
    counts.data += np.random.default_rng(0).poisson(2, counts.nnz)
    for weights in (links, counts + counts.T):
        transitions = normalize(weights, "l1")
        yield transitions
        yield transitions + transitions.T


def test_similarities_are_accepted():
    for weights in generate_similarities():
        check_not_distances(Graph(weights), None)
