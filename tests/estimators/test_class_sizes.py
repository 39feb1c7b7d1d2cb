"""The level of the scores: balance, class proportions, and fits that put all rows in one class."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases import every_model, short_name
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_breast_cancer, load_digits, make_blobs, make_moons
from sklearn.preprocessing import scale

from lapmcm import (
    TFMCM,
    AutoClassifier,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapMCMCV,
    LapRLS,
    LapRLSCV,
    LapSVM,
)
from lapmcm._inputs import read_class_targets
from lapmcm.exceptions import CollapseWarning
from lapmcm.fitting import fit_of
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.postprocessing import as_batch, find_cut_offsets
from lapmcm.problems import HuberEdges, Laplacian, Regularizer, TrendFilter

pytestmark = pytest.mark.filterwarnings("error::lapmcm.exceptions.CollapseWarning")


def gaussians(seed=0, sizes=(275, 275), distance=3.3):
    """Two classes in 50 dimensions, on whose graph five labels a class are mere spikes."""
    truth = np.repeat([0, 1], sizes)
    X = np.random.default_rng(0).normal(size=(len(truth), 50))
    X[:, 0] += distance * truth
    return X, truth, hide_labels(truth, per_class=5, random_state=seed)


@pytest.mark.parametrize("n_dropped", [0, 2])
@pytest.mark.parametrize("learner", [LapRLS, LapMCM])
def test_a_good_ranking_with_a_wrong_threshold_is_repaired(learner, n_dropped):
    scores = []
    for X, truth, y in map(gaussians, range(4)):
        y[np.flatnonzero(y == 0)[:n_dropped]] = -1
        model = learner().fit(X, y)
        unshifted = model.decision_function(X) > model.offset_
        scores.append([model.score(X, truth), np.mean(unshifted == truth)])
    repaired, plain = np.mean(scores, axis=0)
    assert repaired > 0.8 > 0.7 > plain


def test_a_trend_filter_that_fuses_the_unlabelled_rows_still_parts_the_classes():
    for X, truth, y in map(gaussians, range(3)):
        model = TFMCM().fit(X, y)
        unshifted = np.mean(model.decision_function(X) > model.offset_)
        assert max(unshifted, 1 - unshifted) > 0.9
        assert 0.15 < model.transduction_.mean() < 0.85
        assert model.score(X, truth) > 0.7


@pytest.mark.parametrize("spread", [1e-2, 1e-8])
def test_offset_splits_scores_of_any_spread_along_the_graph(spread):
    X, truth = make_blobs(100, centers=[[0, 0], [9, 0]], random_state=0)
    y = hide_labels(truth, per_class=2, random_state=0)
    fit = fit_of(LapRLS().fit(X, y))
    decisions = np.where(y >= 0, 2.0 * y - 1, 0.1 + spread * X[:, 0])
    offset = find_cut_offsets(as_batch(decisions), fit.labels, fit.graph)[0]
    assert np.array_equal(decisions + offset > 0, truth)


@pytest.mark.parametrize("learner", [LapRLS, TFMCM, LaplacianEigenmapClassifier])
@pytest.mark.parametrize(("n_features", "distance"), [(5, 5), (50, 6)])
def test_a_rare_class_is_no_collapse(learner, n_features, distance):
    centers = np.outer([0, distance], np.eye(n_features)[0])
    X, truth = make_blobs([285, 15], centers=centers, random_state=7)
    assert learner().fit(X, hide_labels(truth, per_class=3, random_state=7)).score(X, truth) > 0.95


@pytest.mark.parametrize("seed", range(4))
def test_offset_keeps_flat_scores_with_large_class_of_higher_degree(seed):
    """As on text: the scores are fused, every cut is poor, and the small class has few edges."""
    random = np.random.default_rng(seed)
    truth = np.repeat([0, 1], [260, 40])
    positions = random.random(300)  # They shape the graph, and say nothing of the classes.
    densities = np.where(truth == 0, 1.0, 0.6)
    probabilities = np.where(np.abs(positions[:, None] - positions) < 0.25, 0.6, 0.15)
    is_edge = np.triu(random.random((300, 300)) < probabilities * np.outer(densities, densities), 1)
    graph = Graph(1.0 * (is_edge + is_edge.T))
    labels = read_class_targets(
        hide_labels(truth, per_class=8, random_state=seed), 300, None, -1, None
    )
    level = np.average(labels.values[:, 0], weights=graph.degrees[labels.rows])
    decisions = level + 1e-8 * positions
    decisions[labels.rows] = labels.values[:, 0]
    offset = find_cut_offsets(as_batch(decisions), labels, graph)[0]
    assert np.mean((decisions + offset > 0) == truth) > 0.85


def test_auto_classifier_shifts_threshold_between_separable_classes():
    X, truth = make_blobs([285, 15], centers=np.outer([0, 5], np.eye(5)[0]), random_state=4)
    model = AutoClassifier().fit(X, hide_labels(truth, per_class=3, random_state=4))
    unshifted = model.decision_function(X) > model.offset_
    assert not model.guessed_.any()
    assert model.score(X, truth) > 0.9 > np.mean(unshifted == truth)
    assert_array_equal(model.predict(X), model.transduction_)


def test_offsets_repair_many_classes_on_a_graph_with_hubs():
    random, truth = np.random.default_rng(0), np.arange(2400) % 4
    hubs = random.pareto(2, 2400) + 1
    ends = random.choice(2400, (40_000, 2), p=hubs / hubs.sum())
    edges = ends[(truth[ends[:, 0]] == truth[ends[:, 1]]) | (random.random(40_000) < 0.05)]
    model = LapRLS().fit(None, hide_labels(truth, per_class=5, random_state=0), adjacency=edges)
    unshifted = (model.decision_function(None) - model.offset_).argmax(axis=1)
    assert model.score(None, truth) > 0.9 > 0.6 > np.mean(unshifted == truth)


@pytest.mark.parametrize(
    "data",
    [
        make_moons(300, noise=0.1, random_state=0),
        tuple(array[:600] for array in load_digits(return_X_y=True)),
        (load_digits().data[:800], load_digits().target[:800] == 0),
        (scale(load_breast_cancer().data), load_breast_cancer().target),
        make_blobs([5300, 200], 4, cluster_std=2, random_state=0),
    ],
    ids=["moons", "digits", "a rare digit", "a table", "a rare class among many rows"],
)
@pytest.mark.parametrize("class_weight", [None, {0: 3}])
def test_a_healthy_fit_is_neither_shifted_nor_warned_of(data, class_weight):
    y = hide_labels(data[1], per_class=10, random_state=0)
    model = LapRLS(class_weight=class_weight).fit(data[0], y)
    assert not np.any(model.offset_)
    assert model.score(*data) > 0.9


def test_nearly_all_rows_in_one_class_is_told_unless_there_is_ground():
    X, truth, y = gaussians(1)
    with pytest.warns(CollapseWarning, match="fall in one class.*class_prior.*gamma_i"):
        assert LapRLS(balance=False).fit(X, y).offset_ == 0
    LapRLS(class_prior=[0.02, 0.98]).fit(X, y)
    X, truth = make_blobs([200, 10], shuffle=False, random_state=0, cluster_std=0.2)
    LapRLS().fit(X, np.where(np.arange(210) < 190, -1, truth))


@pytest.mark.parametrize("model", [*filter(is_classifier, every_model())], ids=short_name)
def test_every_classifier_takes_the_class_proportions(model):
    X, truth = make_blobs([30, 40, 30], centers=[[0, 0], [2, 0], [0, 2]], random_state=0)
    getattr(model := clone(model), "estimator", model).set_params(class_prior=[2, 5, 3])
    model.fit(X, hide_labels(truth, per_class=4, random_state=0))
    assert_allclose(np.bincount(model.transduction_), [20, 50, 30], atol=1)
    assert np.mean(model.predict(X) == model.transduction_) > 0.85


@pytest.mark.parametrize(
    ("prior", "size"),
    [
        ("uniform", 275),
        ("labels", 330),
        ({"b": 0.2, "a": 0.8}, 110),
        (pd.Series({"b": 20, "a": 80}), 110),
        (np.array([0.9, 0.1]), 55),
    ],
)
def test_every_form_of_the_proportions(prior, size):
    X, _, y = gaussians()
    y[np.flatnonzero(y == 0)[:3]], y[np.flatnonzero(y == 1)[:2]] = -1, -1
    y = np.array(["a", "b", None])[y]
    model, plain = LapRLS(class_prior=prior).fit(X, y), LapRLS().fit(X, y)
    assert (model.transduction_ == "b").sum() == size
    assert_array_equal(model.dual_coef_, plain.dual_coef_)


@pytest.mark.parametrize(
    "prior", ["equal", {0: 1, 1: 1}, [1, 1], [1, -1, 1], [0, 0, 0], 0.5, [1, np.nan, 1]]
)
def test_wrong_proportions_are_refused(prior, blobs):
    with pytest.raises(ValueError, match="class_prior"):
        LapRLS(class_prior=prior).fit(blobs[0], blobs[2])


@pytest.mark.parametrize("tuner", [LapRLSCV, LapMCMCV])
def test_the_self_tuning_learners_take_balance(tuner, blobs):
    X, _, y = blobs
    y[:30] = -1
    plain, shifted = (tuner(gamma_i=1, balance=each).fit(X, y) for each in (False, True))
    assert shifted.offset_.all()
    assert_allclose(shifted.decision_function(X), plain.decision_function(X) + shifted.offset_)
    assert_array_equal(shifted.predict_proba(X).argmax(axis=1), shifted.predict(X))


class Powered(Regularizer):
    p: float = 1.0
    factor: float = 1.0

    def expression(self, f, graph):
        return self.factor * cp.sum(cp.abs(graph.difference() @ f) ** self.p)


@pytest.mark.parametrize(
    ("regularizer", "gamma_i"),
    [
        *((each, 100) for each in (Laplacian(2), HuberEdges(), Powered(2), Powered(2, factor=9))),
        *(
            (each, 1)
            for each in (
                TrendFilter(),
                5 * TrendFilter(1),
                Powered(),
                Powered(1, 9),
                Powered(1, 0.1),
            )
        ),
        (Powered(1.5), 10),
    ],
    ids=repr,
)
def test_auto_suits_the_kind_of_term_and_not_its_factor(regularizer, gamma_i, blobs):
    X, y = blobs[0][:45], blobs[2][:45].clip(max=1)
    model = LapSVM(regularizer=regularizer, graph=KNNGraph(weights="binary")).fit(X, y)
    assert model.gamma_i_ == pytest.approx(gamma_i)


@pytest.mark.parametrize("learner", [LapRLS, LapMCM])
def test_a_trend_filter_does_not_flatten_a_laplacian_learner(learner):
    X, truth, _ = gaussians()
    y = hide_labels(truth, per_class=20, random_state=0)
    assert learner(regularizer=TrendFilter()).fit(X, y).score(X, truth) > 0.8
