import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph

from lapmcm.graph import Graph, KNNGraph


@pytest.fixture
def graph():
    """A weighted graph with an isolated node."""
    linked = KNNGraph(3).build(np.random.default_rng(0).normal(size=(25, 3)))
    return Graph(sparse.block_diag([linked.adjacency, [[0]]]))


@pytest.mark.parametrize("normalized", [False, True])
def test_laplacian_equals_scipys(graph, normalized):
    expected = csgraph.laplacian(graph.adjacency.toarray(), normed=normalized)
    assert_allclose(graph.laplacian(normalized=normalized).toarray(), expected, atol=1e-14)


@pytest.mark.parametrize("normalized", [False, True])
@pytest.mark.parametrize("order", range(5))
def test_difference_squares_to_a_power_of_the_laplacian(graph, order, normalized):
    operator = graph.difference(order, normalized=normalized)
    power = graph.laplacian(normalized=normalized, power=order + 1)
    expected = np.linalg.matrix_power(graph.laplacian(normalized=normalized).toarray(), order + 1)
    assert operator.shape[0] == (graph.n_nodes if order % 2 else graph.n_edges)
    assert_allclose((operator.T @ operator).toarray(), expected, atol=1e-10)
    assert_allclose(power.toarray(), expected, atol=1e-10)


def test_difference_holds_the_roots_of_the_weights():
    graph = Graph([[0, 4, 0], [4, 0, 9], [0, 9, 0]])
    assert_array_equal(graph.difference().toarray(), [[2, -2, 0], [0, 3, -3]])


def test_directed_edges_take_the_larger_weight_and_loops_are_dropped():
    given = sparse.csr_array([[5.0, 1, 0], [3, 0, 0], [0, 2, 0]])
    assert_array_equal(Graph(given).adjacency.toarray(), [[0, 3, 0], [3, 0, 2], [0, 2, 0]])
    assert given[0, 0] == 5


def test_networkx_nodes_are_row_numbers():
    graph = Graph(nx.Graph([(2, 0, {"weight": 3}), (1, 2, {"weight": 1})]))
    assert_array_equal(graph.adjacency.toarray(), [[0, 0, 3], [0, 0, 1], [3, 1, 0]])


def test_a_stored_zero_does_not_join_components():
    adjacency = sparse.coo_array(([1.0, 0.0, 1.0], ([0, 1, 2], [1, 2, 3])), shape=(5, 5))
    assert_array_equal(Graph(adjacency).components(), [0, 0, 1, 1, 2])


@pytest.mark.parametrize(
    ("adjacency", "cause"),
    [([[0, -1], [-1, 0]], "negative"), ([[0, np.nan], [1, 0]], "NaN"), (np.ones((2, 3)), "square")],
)
def test_a_bad_adjacency_is_refused(adjacency, cause):
    with pytest.raises(ValueError, match=cause):
        Graph(adjacency)
