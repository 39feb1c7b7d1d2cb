import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, clarabel_optimum
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score, f1_score, pairwise_distances
from sklearn.neighbors import kneighbors_graph

from lapmcm import (
    AutoClassifier,
    LaplacianEigenmapClassifier,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    load,
    save,
)
from lapmcm.graph import AdaptiveGraph, AdaptiveNeighborsGraph, LogDegreeGraph, StructuredGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import adaptive_neighbors_problem, log_degree_problem

BUILDERS = [LogDegreeGraph(8), AdaptiveNeighborsGraph(), StructuredGraph(), AdaptiveGraph()]
each_builder = pytest.mark.parametrize("builder", BUILDERS, ids=lambda each: type(each).__name__)
X, TRUTH = make_blobs(60, 4, centers=2, cluster_std=1.5, random_state=1)
Y = hide_labels(TRUTH, per_class=4, random_state=0)


def weights(builder, X):
    return builder.build(X).adjacency.toarray()


def awkward(seed):
    """Rows of unequal density, with duplicates and a far pair."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(50, [2, 20][seed % 2])) * np.where(np.arange(50) < 15, 4, 1)[:, None]
    X[20:24], X[:2] = X[20], X[:2] + 20 * seed
    return X


def planted(n, k, density, n_signals):
    random, groups = np.random.default_rng(0), np.arange(n) % k
    is_edge = np.triu((random.random((n, n)) < density) & (groups[:, None] == groups), 1)
    W = is_edge * random.uniform(0.3, 1, (n, n))
    values, vectors = linalg.eigh(np.diag((W + W.T).sum(axis=1)) - W - W.T)
    signals = vectors[:, k:] / np.sqrt(values[k:]) @ random.normal(size=(n - k, n_signals))
    return is_edge, groups, signals


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("builder", "statement"),
    [
        (LogDegreeGraph(3), log_degree_problem),
        (LogDegreeGraph(10, n_candidates=49), log_degree_problem),
        (AdaptiveNeighborsGraph(5, n_candidates=12), adaptive_neighbors_problem),
    ],
)
def test_the_fast_solvers_agree_with_cvxpy(builder, statement, seed):
    result = builder.learn(awkward(seed))
    program = statement(result.edges, result.costs)
    assert (result.status, result.objective) == ("optimal", agreeing(clarabel_optimum(program)))
    assert_allclose(result.weights, program.var_dict["w"].value, atol=1e-4)
    assert 0 <= result.gap < 1e-7


@pytest.mark.parametrize("degree", [4, 12])
def test_the_mean_degree_is_the_one_asked_for(degree):
    graph = LogDegreeGraph(degree).build(np.random.default_rng(0).normal(size=(300, 10)))
    assert 2 * graph.n_edges / 300 == pytest.approx(degree, rel=0.05)
    assert graph.degrees.min() > 0


def test_adaptive_neighbours_are_their_closed_form():
    squares = pairwise_distances(X, squared=True) + np.diag(np.full(60, np.inf))
    shares = (np.sort(squares, axis=1)[:, [5]] - squares).clip(min=0)
    shares /= shares.sum(axis=1, keepdims=True)
    assert_allclose(weights(AdaptiveNeighborsGraph(5), X), (shares + shares.T) / 2, atol=1e-9)


@pytest.mark.parametrize("kind", [AdaptiveNeighborsGraph, StructuredGraph])
def test_touching_moons_are_parted(kind):
    X, truth = make_moons(200, noise=0.1, random_state=0)
    assert AdaptiveNeighborsGraph().build(X).components().max() == 0
    assert adjusted_rand_score(truth, kind(n_components=2).build(X).components()) > 0.9


def test_clusters_beyond_the_candidates_are_joined_or_named():
    X = make_blobs(90, centers=[[0, 0], [30, 0], [200, 0]], random_state=0)[0]
    graph = StructuredGraph(2, n_candidates=8).build(X)
    assert adjusted_rand_score(X[:, 0] > 100, graph.components()) == 1
    with pytest.warns(UserWarning, match="3 components, not 2"):
        AdaptiveNeighborsGraph(n_components=2).build(X)


@pytest.mark.parametrize(("n_components", "noise"), [(4, 0), ("auto", 0), (4, 0.1)])
def test_a_planted_graph_is_recovered(n_components, noise):
    is_edge, groups, signals = planted(64, 4, 0.4, 6400)
    signals += np.random.default_rng(1).normal(0, noise, signals.shape)
    graph = StructuredGraph(n_components).build(signals)
    assert adjusted_rand_score(groups, graph.components()) == 1
    assert f1_score(is_edge.ravel(), np.triu(graph.adjacency.toarray() > 0).ravel()) > 0.97


@pytest.mark.parametrize(("n", "beta"), [(40, 1.0), (40, 1e3), (150, 1e7), (150, "auto")])
def test_the_objective_is_that_of_the_dense_cycles_and_never_rises(n, beta):
    X = np.random.default_rng(0).normal(size=(n, 3))
    result = StructuredGraph(3, beta=beta, alpha=0.05).learn(X)
    spent, beta = result.costs * result.weights, 1e12 if beta == "auto" else beta
    d = linalg.eigvalsh(result.graph.laplacian().toarray())
    fitted = np.r_[0, 0, 0, (d[3:] + np.sqrt(d[3:] ** 2 + 4 / beta)) / 2]
    expected = spent.sum() - np.log(fitted[3:]).sum() + beta / 2 * np.sum((d - fitted) ** 2)
    assert result.objective == agreeing(expected + 0.05**2 * np.sum(spent / (spent + 0.05)))
    assert result.status == "converged"
    assert len(result.history) > 5
    assert (np.diff(result.history) < 0).all()


def test_one_component_reaches_the_convex_optimum():
    result = StructuredGraph(1, alpha=0, tol=1e-10, max_iter=999).learn(X[:14])
    w, incidence = cp.Variable(91, nonneg=True), np.subtract(*np.eye(14)[result.edges.T])
    cost = result.costs @ w - cp.log_det(incidence.T @ cp.diag(w) @ incidence + 1 / 14)
    assert result.objective == agreeing(clarabel_optimum(cp.Problem(cp.Minimize(cost))))
    with pytest.warns(ConvergenceWarning):
        StructuredGraph(max_iter=2).build(X)


def test_labels_fade_the_edges_across_classes():
    X, truth = (each[:600] for each in load_digits(return_X_y=True))
    y = hide_labels(truth, per_class=4, random_state=0)

    def across(graph):
        lower, higher, weights = graph.edges()
        return np.average(truth[lower] != truth[higher], weights=weights)

    faded, plain = (AdaptiveGraph(10, n_rounds=each).build(X, y) for each in (2, 0))
    assert across(faded) < 0.7 * across(plain)


def test_a_search_hides_the_labels_from_the_graph():
    """On random labels, a graph that had seen them would score far above chance."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(120, 5)), np.where(np.arange(120) < 80, np.arange(120) % 2, -1)
    seen = []

    class Watched(AdaptiveGraph):
        def build(self, X, y=None):
            seen.append(np.sum(y >= 0))
            return super().build(X, y)

    search = LabeledSearchCV(LapRLS(graph=Watched(penalty=30)), {}, cv=2).fit(X, y)
    assert sorted(seen) == [40, 40, 80]
    assert search.best_score_ < 0.65


@each_builder
def test_they_fit_where_neighbours_do(builder, tmp_path):
    tuned = LapRLSCV(graph=[builder], gamma=0.1, n_folds=2)
    automatic = AutoClassifier(n_kernels=8)
    for model in (LapRLS(), LaplacianEigenmapClassifier(n_components=2), automatic, tuned):
        model = model if model is tuned else model.set_params(graph=builder)
        save(model.fit(X, Y), tmp_path / "model")
        assert load(tmp_path / "model").score(X + 0.01, TRUTH) > 0.95
    assert LapRLSRegressor(graph=builder).fit(X, np.where(Y < 0, np.nan, Y)).score(X, TRUTH) > 0.7
    given, distances = clone(builder).set_params(metric="precomputed"), pairwise_distances(X)
    for model in (LapRLS(graph=given), LaplacianEigenmapClassifier(n_components=2, graph=given)):
        assert model.fit(distances, Y).score(distances, TRUTH) > 0.95


@each_builder
def test_units_order_and_format_do_not_matter(builder):
    expected, order = weights(builder, X), np.random.default_rng(0).permutation(60)
    moved = weights(builder, np.c_[1e3 * X + 1e6, np.ones(60)][order])
    assert_allclose(moved, expected[order][:, order], atol=1e-5)
    assert_allclose(weights(builder, sparse.csr_array(X)), expected, atol=1e-5)


@each_builder
@pytest.mark.parametrize(
    "rows",
    [X[:2], X[:3], np.ones((40, 3)), np.ones((3, 9)), X[:3].repeat(40, 0), np.r_[X, [[1e30] * 4]]],
    ids=["two", "three", "alike", "alike and wide", "copies", "fill value"],
)
def test_degenerate_rows_get_finite_edges(builder, rows):
    degrees = builder.build(rows).degrees
    assert np.isfinite(degrees).all()
    assert degrees.min() > 0


@each_builder
@pytest.mark.filterwarnings("ignore:The distances that are given")
def test_rows_without_candidates_stay_alone(builder):
    assert builder.build(X[:1]).n_edges == 0
    near = sparse.block_diag([kneighbors_graph(X, 4, mode="distance"), [[0]]], "csr")
    degrees = clone(builder).set_params(metric="precomputed").build(near).degrees
    assert np.flatnonzero(degrees == 0).tolist() == [60]


@pytest.mark.parametrize(
    ("builder", "cause"),
    [
        (StructuredGraph(61), "X has 60 row"),
        (StructuredGraph("two"), "n_components must be an integer"),
        (StructuredGraph(beta=0), "beta must be"),
        (AdaptiveNeighborsGraph(n_components=61), "X has 60 row"),
        (AdaptiveNeighborsGraph(8, n_candidates=8), "at least 9"),
        (LogDegreeGraph(0), "n_neighbors must be"),
        (AdaptiveGraph(penalty=-1), "penalty must be"),
    ],
)
def test_bad_parameters_are_named(builder, cause):
    with pytest.raises(ValueError, match=cause):
        builder.build(X)


def test_too_many_rows_are_refused():
    with pytest.raises(ValueError, match="at most 10000 rows"):
        StructuredGraph().build(np.zeros((10_001, 1)))


@pytest.mark.parametrize("k", [25, 60])
def test_as_many_components_as_asked_for(k):
    assert StructuredGraph(k).build(X).components().max() + 1 == k
