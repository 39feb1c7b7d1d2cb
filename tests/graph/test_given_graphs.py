"""Graphs in the forms, orders and scales in which users bring them."""

import io

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import normalize

from lapmcm import (
    TFMCM,
    GraphRegressor,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
    compare_learners,
    trend_filter,
)
from lapmcm.data import build_given_graph
from lapmcm.exceptions import InputWarning, UnreachedWarning
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian, TrendFilter

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, TRUTH = make_moons(120, noise=0.06, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
GRAPH = Graph(KNNGraph(8).build(X).adjacency)  # Like the other forms, it has no builder's unit.
LOWER, HIGHER, WEIGHTS = GRAPH.edges()
NAMES = np.array([f"n{number}" for number in range(120)], dtype=object)
TEXT = np.arange(120).astype(str).astype(object)
ORDER = np.random.default_rng(0).permutation(120)


def decisions(y=Y, X=None, **fit_params):
    return LapRLS().fit(X, y, **fit_params).decision_function(X)


EXPECTED, WITH_X = decisions(adjacency=GRAPH), decisions(X=X, adjacency=GRAPH)


def networkx_graph(names):
    graph = nx.Graph()
    graph.add_nodes_from(names[ORDER])
    graph.add_weighted_edges_from(zip(names[LOWER], names[HIGHER], WEIGHTS, strict=True))
    return graph


def igraph_graph(names):
    return igraph.Graph.TupleList(networkx_graph(names).edges(data="weight"), weights=True)


def edge_frame(names):
    return pd.DataFrame({"Weight": WEIGHTS, "Source": names[LOWER], "Target": names[HIGHER]})


def adjacency_frame(names):
    return pd.DataFrame(GRAPH.adjacency.toarray(), names, names).iloc[ORDER, ::-1]


@pytest.mark.parametrize(
    "edges",
    [
        np.c_[LOWER, HIGHER, WEIGHTS],
        np.r_[np.c_[LOWER, HIGHER, WEIGHTS], np.c_[HIGHER, LOWER, WEIGHTS]].repeat(2, axis=0),
        np.c_[LOWER + 1, HIGHER + 1, WEIGHTS],
        list(zip(LOWER, HIGHER, WEIGHTS, strict=True)),
        nx.Graph(GRAPH.adjacency).edges(data=True),
        edge_frame(np.arange(120)),
        edge_frame(np.arange(120)).assign(kind="cites"),
        pl.DataFrame({"a": LOWER, "b": HIGHER, "c": WEIGHTS}),
        Graph.from_edges(np.c_[LOWER, HIGHER], WEIGHTS),
        Graph.from_edges(np.stack([LOWER, HIGHER]), WEIGHTS[:, None]),
        (np.stack([LOWER, HIGHER]), WEIGHTS),
        sparse.find(GRAPH.adjacency),
        dict(zip(zip(LOWER, HIGHER, strict=True), WEIGHTS, strict=True)),
        np.c_[LOWER, HIGHER, WEIGHTS].astype(str),
        [(f"{i}", f" {j}", w) for i, j, w in zip(LOWER, HIGHER, WEIGHTS, strict=True)],
        Graph.from_edges(edge_frame(TEXT)),
        edge_frame(np.arange(1, 121).astype(str)),
        edge_frame(np.arange(120)).rename(columns={"Weight": "edge_weight"}).convert_dtypes(),
        pa.table({"year": 2000 + LOWER, "dst": HIGHER, "src": LOWER, "weight": WEIGHTS}),
        pl.LazyFrame({"from": TEXT[LOWER].tolist(), "to": HIGHER, "w": WEIGHTS}),
        igraph.Graph(np.c_[HIGHER, LOWER], directed=True, edge_attrs={"weight": WEIGHTS}),
        pl.DataFrame(GRAPH.adjacency.toarray()),
        pa.table(
            {"id": NAMES} | dict(zip(NAMES[ORDER], GRAPH.adjacency[ORDER].toarray(), strict=True))
        ),
    ],
)
def test_every_form_of_an_edge_list_gives_the_same_model(edges):
    assert_allclose(decisions(adjacency=edges), EXPECTED)
    assert_allclose(decisions(X=X, adjacency=edges), WITH_X)


def test_an_edge_list_gets_the_nodes_that_it_lacks():
    assert Graph.from_edges([(0, 2), (2, 1)]).degrees.tolist() == [1, 1, 2]
    assert Graph.from_edges([(0, 1)], [3], n_nodes=3).degrees.tolist() == [3, 3, 0]
    assert Graph.from_edges([], n_nodes=2).n_nodes == 2
    assert Graph.from_edges([("b", "a"), ("b", "c")]).nodes.tolist() == ["a", "b", "c"]
    for y, edges in [
        ([0, -1, -1, 1, 1], [(0, 1), (2, 3)]),
        (dict(zip("abcde", [0, -1, -1, 1, 1], strict=True)), [("a", "b"), ("c", "d")]),
    ]:
        assert LapRLS().fit(None, y, adjacency=edges).transduction_.tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([(0, 1.5)],), "fraction"),
        (([(0, np.nan)],), "missing"),
        (([("a", None)],), "missing"),
        (([(0, -1)],), "numbered from 0"),
        (([(0, 5)], None, 3), "numbered from 0"),
        (([(0, 1)], [1, 2]), "weight of each edge"),
        (([(0, 1)], [-1]), "negative"),
        (([(0, 1, 2)], [1]), "third column"),
        ((np.zeros((4, 9)),), "two nodes for each edge"),
        ((np.array([[0, 1, 2], [1, 2, 3]]),), "edge_index of three"),
        (([(0, 1), (1, 2, 3)],), "Some edges have a weight"),
        (({"a": ["b"]},), "lists of neighbours"),
        ((nx.MultiGraph(nx.path_graph(5)).edges,), "third column may hold"),
    ],
)
def test_a_bad_edge_list_names_the_cause(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Graph.from_edges(*arguments)


@pytest.mark.parametrize("names", [NAMES, 7 * np.arange(120)[::-1] + 1], ids=["text", "numbers"])
@pytest.mark.parametrize("form", [networkx_graph, igraph_graph, edge_frame, adjacency_frame])
def test_named_nodes_are_matched_by_name(form, names):
    graph, y = form(names), pd.Series(Y, names)
    assert_allclose(decisions(y, adjacency=graph), EXPECTED)
    assert_allclose(decisions(y.to_dict(), adjacency=graph), EXPECTED)
    assert_allclose(decisions(y, X, adjacency=graph), WITH_X)
    frame = pd.DataFrame(X, names)
    assert_allclose(decisions(y.iloc[ORDER], frame, adjacency=graph), WITH_X)
    for few in (y[y >= 0], y[y >= 0].to_dict()):
        model = LapRLS().fit(None, few, adjacency=graph)
        found = pd.Series(model.decision_function(None), model.graph_.nodes)
        assert_allclose(found[names], EXPECTED)
        assert model.score(None, pd.Series(TRUTH, names)) == np.mean((EXPECTED > 0) == TRUTH)


def test_names_are_matched_wherever_a_graph_is_given():
    graph, y = Graph(networkx_graph(NAMES)), pd.Series(Y, NAMES)
    assert_allclose(LapRLS(graph=graph).fit(None, y).decision_function(None), EXPECTED)
    own = LapRLS(regularizer=Laplacian(graph=graph)).fit(X, y)
    assert_allclose(own.decision_function(X), WITH_X)
    weights = pd.Series(np.linspace(1, 2, 120), NAMES)
    search = LabeledSearchCV(LapRLS(), {"gamma_a": ["auto"]}, cv=2)
    search.fit(None, y.to_dict(), weights.iloc[ORDER], adjacency=graph)
    expected = decisions(sample_weight=weights.to_numpy(), adjacency=GRAPH)
    assert_allclose(search.decision_function(None), expected)
    smooth = trend_filter(pd.Series(X[:, 0], NAMES), graph, 0.1)
    assert_allclose(smooth, trend_filter(X[:, 0], GRAPH, 0.1), atol=1e-6)


@pytest.mark.parametrize(
    "graph",
    [
        networkx_graph(NAMES),
        networkx_graph(TEXT),
        igraph_graph(NAMES),
        edge_frame(NAMES),
        edge_frame(7 * np.arange(120)),
        adjacency_frame(np.arange(120)),
        np.c_[LOWER + (LOWER > 50), HIGHER + (HIGHER > 50)],
    ],
)
def test_plain_labels_are_refused_where_the_order_is_unknown(graph):
    with pytest.raises(ValueError, match="order is unknown"):
        decisions(adjacency=graph)


def test_plain_labels_follow_a_matrix_and_sorted_nodes():
    assert_allclose(decisions(Y[ORDER], adjacency=adjacency_frame(NAMES)), EXPECTED[ORDER])
    for names in (range(1, 121), NAMES, TEXT):
        in_order = nx.relabel_nodes(nx.Graph(GRAPH.adjacency), dict(enumerate(names)))
        assert_allclose(decisions(adjacency=in_order), EXPECTED)


def test_numbers_match_their_text():
    assert_allclose(decisions(dict(enumerate(Y)), adjacency=networkx_graph(TEXT)), EXPECTED)
    few = {row: Y[row] for row in np.flatnonzero(Y >= 0)}
    for names in (TEXT, np.arange(120)):
        assert_allclose(decisions(few, adjacency=edge_frame(names)), EXPECTED)
    y = pd.Series(Y, TEXT).iloc[ORDER]
    assert_allclose(decisions(y, adjacency=edge_frame(np.arange(120))), EXPECTED[ORDER])
    assert_allclose(decisions(y[y >= 0], X, adjacency=edge_frame(TEXT)), WITH_X)


def test_names_that_do_not_match_are_refused():
    graph = nx.relabel_nodes(nx.Graph(GRAPH.adjacency), lambda node: f"{node:03}")
    with pytest.raises(ValueError, match="'zero', which is no row's name"):
        decisions({"zero": 0, "001": 1}, adjacency=graph)
    with pytest.raises((InputWarning, ValueError), match="index of y"):
        decisions(pd.Series(Y, NAMES), adjacency=graph)
    with pytest.raises(ValueError, match="sort_index"):
        decisions(pd.Series(Y, ORDER), adjacency=nx.Graph(GRAPH.adjacency))


@pytest.mark.parametrize("names", [NAMES, 70 * np.arange(120)], ids=["text", "numbers"])
@pytest.mark.parametrize("form", [networkx_graph, edge_frame])
def test_nodes_that_have_no_row_are_refused(form, names):
    frame = pd.DataFrame(X, names)
    with pytest.raises(ValueError, match=r"2 of the graph's 120 nodes .* not in the index"):
        decisions(Y[2:], frame[2:], adjacency=form(names))
    frame = frame.rename({names[5]: names[5] * 1000})
    for model, given in [(LapRLS(), form(names)), (LapRLS(graph=Graph(form(names))), None)]:
        with pytest.raises(ValueError, match="1 of the graph's 120 nodes"):
            model.fit(frame, Y, adjacency=given)
    with pytest.raises(ValueError, match="118 rows"):
        decisions(Y[2:], X[2:], adjacency=form(names))


@pytest.mark.parametrize("names", [NAMES, TEXT, np.arange(120)], ids=["names", "text", "numbers"])
def test_rows_that_have_no_node_have_no_edges(names):
    graph = networkx_graph(names)
    graph.remove_node(names[5])
    rows = pd.DataFrame(X, names) if names is NAMES else X
    expected = GRAPH.adjacency.toarray()
    expected[5] = expected[:, 5] = 0
    for form in (graph, Graph(graph), graph.edges(data=True)):
        with pytest.warns(UnreachedWarning):
            model = LapRLS().fit(rows, Y, adjacency=form)
        assert_array_equal(model.graph_.adjacency.toarray(), expected)


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        ({"relation_id": LOWER % 3}, "'relation_id' may hold weights"),
        ({"p": WEIGHTS}, "'p' may hold weights"),
        ({"distance_km": WEIGHTS}, "hold distances"),
        ({2: LOWER % 3}, "third column may hold weights"),
        ({2: 1990 + LOWER % 30}, "third column may hold weights"),
    ],
)
def test_a_third_column_that_may_be_no_weight_is_refused(third, cause):
    with pytest.raises(ValueError, match=cause):
        Graph(pd.DataFrame({"source": LOWER, "target": HIGHER} | third))


def test_a_third_column_is_read_where_it_is_clear():
    pairs = pd.DataFrame({"source": LOWER, "target": HIGHER})
    for frame in (
        pairs.assign(kind="cites"),
        pairs.assign(day=pd.Timestamp("2020-01-01")),
        pd.read_csv(io.StringIO(pairs.to_csv())),
    ):
        assert_array_equal(Graph(frame).edges(), [LOWER, HIGHER, 1 + 0 * LOWER])
    assert_array_equal(Graph(np.c_[LOWER, HIGHER, 1 + LOWER]).edges()[2], 1 + LOWER)
    assert_array_equal(Graph.from_edges(pairs.assign(p=WEIGHTS), WEIGHTS).edges()[2], WEIGHTS)
    assert Graph.from_edges([[0, 1, 2], [1, 2, 3]], [1, 1, 2]).degrees.tolist() == [1, 2, 3, 2]


def test_a_frame_read_from_csv_has_its_columns_matched():
    frame = pd.DataFrame(GRAPH.adjacency.toarray(), columns=[str(n) for n in range(120)])
    assert_allclose(decisions(adjacency=frame[sorted(frame.columns)]), EXPECTED)
    only_headings = pd.DataFrame(frame.to_numpy()[ORDER][:, ORDER], columns=NAMES[ORDER])
    assert_allclose(decisions(pd.Series(Y, NAMES), adjacency=only_headings), EXPECTED)
    assert_allclose(decisions(pd.Series(Y, NAMES), adjacency=frame.set_axis(NAMES)), EXPECTED)
    with pytest.raises(ValueError, match="do not name the same nodes"):
        decisions(adjacency=pd.DataFrame(frame.to_numpy()[:-1, 1:], NAMES[:-1], NAMES[1:]))


@pytest.mark.parametrize("features", [X, None], ids=["X", "no X"])
@pytest.mark.parametrize(
    "distances",
    [
        pairwise_distances(X),
        1e-6 * pairwise_distances(X) ** 2,
        kneighbors_graph(X, 8, mode="distance"),
    ],
)
def test_distances_as_weights_are_noticed(distances, features):
    with pytest.raises(ValueError, match="look like distances"):
        LapRLS().fit(features, Y, adjacency=distances)


def test_a_graph_as_given_is_not_judged_in_a_fit_or_a_comparison():
    graph = Graph(kneighbors_graph(X, 8, mode="distance"), as_given=True)
    assert_allclose(LapRLS().fit(X, Y, adjacency=graph).graph_.edges(), graph.edges())
    compare_learners(LapRLS(), X, TRUTH, adjacency=graph, per_class=9, n_draws=1, test_size=10)


def test_distances_in_many_dimensions_are_noticed_without_features():
    distances = pairwise_distances(np.random.default_rng(0).normal(size=(120, 300)))
    with pytest.raises(ValueError, match="look like distances"):
        LapRLS().fit(None, Y, adjacency=distances)


@pytest.mark.parametrize("features", [X, None], ids=["X", "no X"])
@pytest.mark.parametrize(
    "weights",
    [
        rbf_kernel(X, gamma=20),
        kneighbors_graph(X, 8),
        kneighbors_graph(X, 8).multiply(np.random.default_rng(0).integers(1, 5, (120, 120))),
        KNNGraph(8, weights="local").build(X).adjacency,
        normalize(GRAPH.adjacency.sign(), "l1"),
    ],
)
def test_similarities_are_not(weights, features):
    assert LapRLS().fit(features, Y, adjacency=weights).score(features, TRUTH) > 0.9


def test_of_all_similarities_the_strongest_are_kept():
    W = 1 / (1 + pairwise_distances(X))
    near = kneighbors_graph(X, 10)
    expected = near.maximum(near.T).multiply(W).toarray()
    pairs = np.triu_indices(120, 1)
    for model in (
        LapRLS().fit(None, Y, adjacency=W),
        LapRLS().fit(None, Y, adjacency=Graph.from_edges(pairs, W[pairs])),
        LapRLS(graph=Graph(W)).fit(None, Y),
    ):
        assert_allclose(model.graph_.adjacency.toarray(), expected)
    for whole in (
        Graph(W, as_given=True),
        Graph(1 / W, as_given=True),
        np.ones((120, 120)),
        rbf_kernel(X, gamma=20),
    ):
        assert build_given_graph(whole, None, 120, Y).n_edges == 7140


@pytest.mark.parametrize("scale", [1e-9, 1e6])
@pytest.mark.parametrize(
    "model",
    [
        LapMCM(),
        LapSVM(),
        *(LapRLS(regularizer=each) for each in (None, Laplacian(2), TrendFilter())),
        LapRLS(regularizer=Laplacian(normalized=True)),
    ],
    ids=repr,
)
def test_auto_follows_the_scale_of_the_weights(model, scale):
    expected = model.fit(X, Y, adjacency=GRAPH).result_.objective
    found = model.fit(X, Y, adjacency=scale * GRAPH.adjacency).result_.objective
    assert found == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("factor", [1e-12, 1e6])
@pytest.mark.parametrize(
    "model",
    [TFMCM(), LapRLSRegressor(), TFMCMRegressor(), GraphRegressor(), LapMCMSelector()],
    ids=repr,
)
def test_every_default_follows_the_scale_of_the_weights(model, factor):
    y = np.where(Y < 0, np.nan, Y)
    found, expected = (
        model.fit(X, y, adjacency=each * GRAPH.adjacency).result_.terms for each in (factor, 1)
    )
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-7)


def test_a_fixed_weight_that_switches_the_graph_off_is_told():
    model, y = LapRLS(gamma_i=100), np.where(Y < 0, np.nan, Y)
    with pytest.warns(InputWarning, match=r"weights are about 9e-13.*raise gamma_i"):
        model.fit(X, y, adjacency=1e-12 * GRAPH.adjacency)
    LapRLS(gamma_i=1e14).fit(X, y, adjacency=1e-12 * GRAPH.adjacency)


@pytest.fixture(scope="module")
def grid():
    path = sparse.eye_array(72, k=1)
    truth = np.arange(72**2) * 2 // 72**2
    return sparse.kronsum(path, path), truth, hide_labels(truth, per_class=20, random_state=0)


@pytest.mark.parametrize("learner", [LapRLS, LapMCM, LapRLSCV])
def test_a_large_graph_without_features_goes_to_cg(learner, grid):
    adjacency, truth, y = grid
    model = learner().fit(None, y, adjacency=adjacency)
    assert (model.result_.solver, model.result_.status) == ("cg", "optimal")
    assert model.score(None, truth) > 0.9


def test_a_factorisation_remains_for_a_chain_and_by_name(grid):
    adjacency, _, y = grid
    assert LapRLS().explain(None, y, adjacency=sparse.eye_array(72**2, k=1)).solver == "direct"
    by_name = LapRLS(solver="direct").fit(None, y, adjacency=adjacency).transduction_
    assert_array_equal(by_name, LapRLS().fit(None, y, adjacency=adjacency).transduction_)


@pytest.mark.parametrize("n_edges", [4, 5], ids=["square", "tall"])
@pytest.mark.parametrize("further", ["Unnamed: 0", "year"])
def test_a_further_column_leaves_the_weights_of_an_edge_list(further, n_edges):
    starts, strengths = np.arange(n_edges), np.linspace(1, 2, n_edges)
    edges = {further: starts, "source": starts, "target": starts + 1, "strength": strengths}
    for frame in pd.DataFrame(edges), pl.DataFrame(edges):
        assert_allclose(Graph(frame).edges()[2], strengths)
    with pytest.raises(ValueError, match="may each hold the weights"):
        Graph(pd.DataFrame(edges).assign(score=1.0))


def test_a_matrix_may_have_nodes_called_source_and_target():
    nodes = ["source", "a", "b", "target"]
    graph = Graph(pd.DataFrame(np.eye(4, k=1) + np.eye(4, k=-1), nodes, nodes))
    assert (list(graph.nodes), graph.n_edges) == (nodes, 3)
