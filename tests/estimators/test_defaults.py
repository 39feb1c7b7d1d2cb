"""Default results on the kinds of input where a fixed rule fails."""

import cvxpy as cp
import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.metrics import r2_score
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import (
    MCM,
    TFMCM,
    TSVM,
    GraphClassifier,
    GraphRegressor,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    PoissonClassifier,
    TFMCMRegressor,
)
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Laplacian, Regularizer, TrendFilter

pytestmark = pytest.mark.filterwarnings("error::lapmcm.exceptions.CollapseWarning")

COMMUNITIES = np.repeat([0, 1], 70)
ADJACENCY = nx.to_scipy_sparse_array(nx.planted_partition_graph(2, 70, 0.2, 0.012, seed=0))
USELESS_FEATURES = {
    "none": None,
    "noise": np.random.default_rng(0).normal(size=(140, 2)),
    "a flag": np.random.default_rng(0).integers(2, size=(140, 1)),
}


@pytest.mark.parametrize("features", USELESS_FEATURES)
@pytest.mark.parametrize(
    "learner", [LapRLS, LapMCM, TFMCM, GraphClassifier, LapRLSCV, LapRLSRegressor, TFMCMRegressor]
)
def test_given_graph_is_followed_without_useful_features(learner, features):
    y = hide_labels(COMMUNITIES, per_class=6, random_state=0)
    y = np.where(y == -1, np.nan, y)
    model = learner().fit(USELESS_FEATURES[features], y, adjacency=ADJACENCY)
    assert np.mean((model.transduction_ > 0.5) == COMMUNITIES) > 0.9
    assert not is_regressor(model) or r2_score(COMMUNITIES, model.transduction_) > 0.4


@pytest.mark.parametrize("learner", [LapRLS, LapRLSRegressor])
def test_node_kernel_predicts_training_rows_and_linked_rows(learner, reloaded):
    X = USELESS_FEATURES["noise"]
    y = np.where(np.arange(140) % 7 == 0, COMMUNITIES, np.nan)
    model = reloaded(learner().fit(X, y, adjacency=ADJACENCY))
    assert_allclose(model.predict(X), model.transduction_, atol=1e-6)
    predicted = model.predict(X[::-1] + 0.3, links=ADJACENCY)
    assert np.mean((predicted > 0.5) == COMMUNITIES) > 0.9


@pytest.mark.parametrize("features", ["none", "noise"])
def test_standard_deviation_includes_node_kernel(features):
    X = USELESS_FEATURES[features]
    y = np.where(np.arange(140) % 7 == 0, COMMUNITIES, np.nan)
    model = LapRLSRegressor().fit(X, y, adjacency=ADJACENCY)
    kernel = model.to_problem(X, y, adjacency=ADJACENCY).data.gram.whole()
    weights = {"gamma_a": model.gamma_a_, "gamma_i": model.gamma_i_}
    # With b as a last variable, the precision of (f, b) is the objective's Hessian.
    design = np.c_[np.eye(140), np.ones(140)]
    precision = design[model.labeled_].T @ design[model.labeled_] / model.labeled_.sum()
    precision[:-1, :-1] += weights["gamma_a"] * np.linalg.inv(kernel + 1e-9 * np.eye(140))
    precision[:-1, :-1] += weights["gamma_i"] / 140**2 * Graph(ADJACENCY).laplacian().toarray()
    expected = np.sqrt(np.diag(design @ np.linalg.solve(precision, design.T)))
    actual = model.predict(X, return_std=True)[1]
    assert_allclose(actual / actual.mean(), expected / expected.mean(), rtol=1e-3)


def test_numeric_width_and_neighbor_graph_keep_rbf_kernel():
    X, truth = make_moons(140, noise=0.1, random_state=0)
    y = hide_labels(truth, per_class=5, random_state=0)
    for model, adjacency in (LapRLS(gamma=2.0), ADJACENCY), (LapRLS(), KNNGraph(9).build(X)):
        kernel = model.to_problem(X, y, adjacency=adjacency).data.gram.whole()
        gamma = model.fit(X, y, adjacency=adjacency).gamma_
        assert_allclose(kernel, rbf_kernel(X, gamma=gamma), atol=1e-12)


def test_labelled_hub_does_not_take_both_classes():
    y = hide_labels(COMMUNITIES, per_class=2, random_state=0)
    adjacency = sparse.lil_array(ADJACENCY, dtype=float)
    adjacency[np.flatnonzero(y == 0)[0], :70] = 3
    model = LapRLS().fit(None, y, adjacency=adjacency.tocsr())
    assert np.mean((model.decision_function(None) > model.offset_) == COMMUNITIES) < 0.6
    assert model.score(None, COMMUNITIES) > 0.95


@pytest.mark.parametrize("nearest_class", [0, 1])
@pytest.mark.parametrize("learner", [LapRLS, PoissonClassifier, LaplacianEigenmapClassifier])
def test_unlabelled_component_takes_class_of_nearest_cluster(learner, nearest_class):
    centers = [[0, 0], [30, 0], [-12 + 54 * nearest_class, 0]]
    X, cluster = make_blobs([50, 50, 20], centers=centers, cluster_std=0.5, random_state=0)
    y = np.where((np.arange(120) % 8 == 0) & (cluster < 2), cluster, -1)
    model = learner().fit(X, y)
    expected = np.where(cluster == 2, nearest_class, cluster)
    assert_array_equal(model.unreached_, cluster == 2)
    assert_array_equal(model.transduction_, expected)
    assert_array_equal(model.predict(X + 0.05), expected)


@pytest.mark.parametrize("class_count", [2, 3])
def test_poisson_confines_wrong_label_in_component(class_count):
    centers = 30 * np.eye(class_count)
    X, truth = make_blobs(100 * class_count, centers=centers, random_state=0)
    y = hide_labels(truth, per_class=15, random_state=0)
    y[np.flatnonzero(y == 0)[0]] = 1
    assert np.mean(PoissonClassifier().fit(X, y).transduction_ == truth) > 0.93


def test_tsvm_finds_unequal_clusters_and_obeys_class_prior():
    X, truth = make_blobs([68, 12], centers=[[0, 0], [9, 0]], random_state=0)
    y = hide_labels(truth, per_class=4, random_state=0)
    assert TSVM().fit(X, y).score(X, truth) == 1
    model = TSVM(class_prior=[0.3, 0.7]).fit(X, y)
    assert np.mean(model.decision_function(X[y == -1]) - model.offset_) == pytest.approx(0.4)


def test_mcm_intercept_has_least_kernel_norm():
    truth = np.arange(300) % 2
    X = np.random.default_rng(0).normal(size=(300, 50)) + 3.3 * np.outer(truth, np.eye(50)[0])
    for seed in range(3):
        model = MCM().fit(X, hide_labels(truth, per_class=5, random_state=seed))
        assert model.dual_coef_.sum() == pytest.approx(0, abs=1e-8)
        assert model.score(X, truth) > 0.7


def test_eigenmap_is_calibrated_with_about_as_many_labels_as_eigenvectors():
    X, truth = (array[:700] for array in load_digits(return_X_y=True))
    y = hide_labels(truth, per_class=5, random_state=0)
    model = LaplacianEigenmapClassifier().fit(X, y)
    accuracy = model.score(X[y == -1], truth[y == -1])
    assert accuracy > 0.9
    assert model.predict_proba(X[y == -1]).max(axis=1).mean() == pytest.approx(accuracy, abs=0.2)


class ElasticNet(Regularizer):
    ratio: float = 1.0

    def expression(self, f, graph):
        differences = graph.difference() @ f
        return cp.sum_squares(differences) + self.ratio * cp.norm1(differences)


@pytest.mark.parametrize("learner", [LapRLS, LapRLSRegressor])
@pytest.mark.parametrize(
    "make_term", [ElasticNet, lambda ratio: Laplacian() + ratio * TrendFilter()], ids=["own", "sum"]
)
def test_default_gamma_i_cancels_no_inner_weight(learner, make_term, blobs):
    X, y = blobs[0], np.where(blobs[2] == -1, np.nan, blobs[2] > 0)
    problems = [learner(regularizer=make_term(ratio)).to_problem(X, y) for ratio in (0, 0.03, 1, 8)]
    assert len({problem.terms["graph"].weight for problem in problems}) == 1


@pytest.mark.parametrize("learner", [LapRLS, LapMCM, TFMCM, LapRLSRegressor, TFMCMRegressor])
def test_resolved_weights_reproduce_model(learner, blobs):
    X, y = blobs[0], np.where(blobs[2] == -1, np.nan, blobs[2])
    model = learner().fit(X, y)
    explicit = clone(model).set_params(gamma_a=model.gamma_a_, gamma_i=model.gamma_i_).fit(X, y)
    assert explicit.result_.objective == model.result_.objective


def test_default_graph_regressor_is_laprls_regressor():
    y = np.where(np.arange(140) % 7 == 0, COMMUNITIES, np.nan)
    expected = LapRLSRegressor().fit(None, y, adjacency=3 * ADJACENCY).transduction_
    assert_allclose(GraphRegressor().fit(None, y, adjacency=3 * ADJACENCY).transduction_, expected)


def test_default_width_does_not_shrink_with_row_count():
    X, truth = make_moons(4000, noise=0.1, random_state=0)
    y = np.where(np.arange(4000) < 10, truth, -1)
    gammas = [LapRLS(rank=20).fit(X[:count], y[:count]).gamma_ for count in (1000, 4000)]
    assert gammas[1] == pytest.approx(gammas[0], rel=0.25)


@pytest.mark.parametrize(
    ("gamma", "gamma_i", "is_exact"), [(300, 1, True), (1, 1, False), (300, 0, False)]
)
def test_kernel_stays_exact_where_landmarks_lose_it(gamma, gamma_i, is_exact, monkeypatch):
    monkeypatch.setattr("lapmcm.estimators._kernel_learner.EXACT_ROWS", 1000)
    monkeypatch.setattr("lapmcm.kernels._low_rank.EXACT_ROWS", 1000)
    monkeypatch.setattr("lapmcm.kernels._low_rank.SMALL_ROWS", 400)
    X, truth = make_moons(1001, noise=0.15, random_state=0)
    y = hide_labels(truth, per_class=5, random_state=0)
    problem = LapRLS(gamma=gamma, gamma_i=gamma_i).to_problem(X, y)
    assert (problem.data.gram.split is None) == is_exact
