import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from lapmcm.graph import KNNGraph, RadiusGraph

WEIGHTS = ["binary", "heat", "local", "cosine"]
X = np.random.default_rng(0).normal(size=(40, 20)) + 0.3
DISTANCES = cdist(X, X) + np.diag(np.full(40, np.inf))


def built(builder, X):
    return builder.build(X).adjacency.toarray()


@pytest.mark.parametrize("container", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("symmetry", ["union", "mutual"])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_knn_graph_follows_its_definition(weights, symmetry, container):
    reach = np.sort(DISTANCES, axis=1)[:, [3]]
    chosen = reach >= DISTANCES
    linked = chosen | chosen.T if symmetry == "union" else chosen & chosen.T
    values = {
        "binary": 1,
        "heat": np.exp(-(DISTANCES**2) / (2 * DISTANCES[chosen].mean() ** 2)),
        "local": np.exp(-(DISTANCES**2) / (reach * reach.T)),
        "cosine": (1 - cdist(X, X, "cosine")).clip(0),
    }[weights]
    builder = KNNGraph(4, weights=weights, symmetry=symmetry)
    assert_allclose(built(builder, container(X)), linked * values, atol=1e-12)


def test_radius_graph_follows_its_definition():
    expected = (DISTANCES <= 5) * np.exp(-(DISTANCES**2) / 8)
    assert expected.any()
    assert_allclose(built(RadiusGraph(5, bandwidth=2), X), expected, atol=1e-12)


@pytest.mark.parametrize("weights", WEIGHTS)
def test_a_radius_that_links_nothing_gives_an_empty_graph(weights):
    assert RadiusGraph(0.01, weights=weights).build(X).n_edges == 0


@pytest.mark.parametrize("n_features", [2, 20])
@pytest.mark.parametrize("weights", WEIGHTS)
def test_more_duplicates_than_neighbours_stay_linked(weights, n_features):
    adjacency = built(KNNGraph(10, weights=weights), np.tile(X[0, :n_features], (13, 1)))
    assert not adjacency.diagonal().any()
    assert (np.isclose(adjacency, 1).sum(axis=1) >= 10).all()


def test_fewer_rows_than_neighbours_are_all_linked():
    assert KNNGraph(10).build(X[:4]).n_edges == 6


def test_a_large_offset_changes_nothing():
    assert_allclose(built(KNNGraph(), X + 1e8), built(KNNGraph(), X), atol=1e-6)


def test_ties_do_not_depend_on_the_order_of_the_rows():
    grid = np.indices((6, 6)).reshape(2, -1).T
    order = np.random.default_rng(0).permutation(36)
    builder = KNNGraph(3, weights="binary")
    assert_array_equal(built(builder, grid[order]), built(builder, grid)[order][:, order])


@pytest.mark.parametrize(
    "bad", [{"n_neighbors": 0}, {"weights": "hot"}, {"symmetry": "both"}, {"bandwidth": 0}]
)
def test_a_bad_parameter_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        KNNGraph(**bad).build(X)
