from functools import partial

import numpy as np
import pytest
from cases import cancer, diabetes
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification, make_moons
from sklearn.metrics import log_loss

from lapmcm import LapMCM, LapMCMCV, LapRLS, LapRLSCV, LapRLSRegressor, LapRLSRegressorCV
from lapmcm._inputs import canonical_order, draw_column_direction
from lapmcm.graph import KNNGraph, MultiViewGraph
from lapmcm.model_selection import LabeledKFold, hide_labels
from lapmcm.problems import Laplacian, QuadraticRegularizer, TrendFilter

TUNERS = [LapRLSCV, LapMCMCV]
X, TRUTH = make_classification(120, 8, n_informative=5, n_classes=3, class_sep=2, random_state=0)
Y = hide_labels(TRUTH, per_class=8, random_state=0)
ORDER = canonical_order(X, draw_column_direction(X[Y != -1]))  # The order of the tuners' folds.
X, TRUTH, Y = X[ORDER], TRUTH[ORDER], Y[ORDER]


class Biharmonic(QuadraticRegularizer):
    def operator(self, graph):
        return graph.laplacian()


@pytest.mark.parametrize("graph", [KNNGraph(), MultiViewGraph(5, 3, random_state=0)])
def test_lapmcm_fold_scores_equal_plain_refits(graph):
    grid = {"C": [1, 300], "gamma_a": [1e-3, 0.1], "gamma_i": [0, 0.5], "gamma": 0.1}
    weights, common = np.linspace(1, 2, 120), {"intercept_penalty": 0.1, "tol": 1e-10}
    common["balance"] = False  # The search scores the optimum itself.
    search = LapMCMCV(**grid, graph=graph, regularizer=Laplacian(), n_folds=3, **common)
    results = search.fit(X, Y, weights).cv_results_
    assert len(results["params"]) == 8
    for fold, (_, tested) in enumerate(LabeledKFold(3).split(X, Y)):
        hidden, signs = (
            np.where(np.isin(np.arange(120), tested), -1, Y),
            2 * np.eye(3)[Y[tested]] - 1,
        )
        for parameters, score in zip(
            results["params"], results[f"split{fold}_test_score"], strict=True
        ):
            decisions = (
                LapMCM(**parameters, **common).fit(X, hidden, weights).decision_function(X[tested])
            )
            losses = (np.maximum(1 - signs * decisions, 0) ** 2).mean(axis=1)
            assert -score == pytest.approx(np.average(losses, weights=weights[tested]), rel=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_equals_refits_in_which_the_other_labels_keep_their_weights(fit_intercept):
    X, y, settings = diabetes()
    X, y, settings = X[:60], y[:60], settings | {"fit_intercept": fit_intercept}
    settings["regularizer"] = Laplacian(power=3, normalized=True)
    search = LapRLSRegressorCV(gamma_a=0.01, gamma_i=30, **settings).fit(X, y)
    refit, errors = LapRLSRegressor(gamma_a=0.01 * 15 / 14, gamma_i=30 * 15 / 14, **settings), []
    for row in range(0, 60, 4):
        errors.append(refit.fit(X, y, np.arange(60) != row).transduction_[row] - y[row])
    assert -search.best_score_ == pytest.approx(np.mean(np.square(errors)))


def test_a_graph_that_uses_labels_is_not_scored_on_them():
    random = np.random.default_rng(0)
    noise, view = random.normal(size=(120, 10)), random.normal(size=(120, 200))
    search = LapRLSCV(graph=MultiViewGraph(8, 5, random_state=0), gamma="scale")
    search.fit(noise, hide_labels(TRUTH % 2, per_class=30, random_state=0), views=[view])
    assert search.cv_results_["mean_test_accuracy"].max() < 0.7
    assert search.predict_proba(noise).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("tuner", TUNERS)
def test_the_best_parameters_reproduce_the_model(tuner):
    search = tuner().fit(X, Y)
    learner = {LapRLSCV: LapRLS, LapMCMCV: LapMCM}[tuner]
    assert search.best_score_ == np.nanmax(search.cv_results_["mean_test_score"])
    assert_allclose(
        learner(**search.best_params_).fit(X, Y).decision_function(X), search.decision_function(X)
    )
    assert search.score(X, TRUTH) > 0.8


@pytest.mark.parametrize("tuner", TUNERS)
@pytest.mark.parametrize("per_class", [1, 2, 5])
def test_two_moons_down_to_one_label_a_class(tuner, per_class):
    X, truth = make_moons(300, noise=0.06, random_state=0)
    model = tuner().fit(X, hide_labels(truth, per_class=per_class, random_state=0))
    assert model.score(X, truth) > 0.98
    assert (model.predict_proba(X).argmax(axis=1) == model.predict(X)).all()


@pytest.mark.parametrize("tuner", [LapRLSCV, partial(LapMCMCV, C=10)], ids=["LapRLSCV", "LapMCMCV"])
def test_other_forms_of_input(tuner, capsys):
    tuner = partial(tuner, n_folds=2)
    W, expected = KNNGraph().build(X).adjacency, tuner().fit(X, Y).decision_function(X)
    assert_allclose(tuner().fit(sparse.csr_array(X), Y).decision_function(X), expected, atol=1e-5)
    assert (tuner().fit(X, Y, adjacency=W).graph_.adjacency != W).nnz == 0
    assert tuner().fit(None, Y, adjacency=W).score(None, TRUTH) > 0.7
    assert tuner(kernel="precomputed").fit(X @ X.T, Y).score(X @ X.T, TRUTH) > 0.6
    own = tuner(regularizer=Biharmonic(), gamma_i=[0, 1], verbose=1).fit(X, Y)
    assert set(own.cv_results_["param_gamma_i"]) == {0, 1}
    assert "Biharmonic" in capsys.readouterr().out
    mixed = tuner(regularizer=[Biharmonic(), TrendFilter()], gamma="scale", gamma_a=0.01, gamma_i=1)
    assert np.isfinite(mixed.fit(X, Y).cv_results_["mean_test_score"]).sum() == 2


@pytest.mark.parametrize("tuner", TUNERS)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_probabilities_are_calibrated_and_finite(tuner, kernel):
    X, truth = make_classification(500, 6, class_sep=0.8, flip_y=0.1, random_state=1)
    y = hide_labels(truth, per_class=60, random_state=0)
    model = tuner(kernel=kernel).fit(X, y)
    chances, truth = model.predict_proba(X[y == -1]), truth[y == -1]
    assert chances.max(axis=1).mean() == pytest.approx(model.score(X[y == -1], truth), abs=0.08)
    assert log_loss(truth, chances) < np.log(2)
    assert_allclose(model.predict_proba(np.full((2, 6), [[1e300], [-1e20]])).sum(axis=1), 1)


def test_suggestions_are_new_rows_that_reach_the_unlabelled_cluster(blobs):
    X, truth, y = blobs
    model = LapRLS().fit(X, np.where(truth == 2, -1, y))
    picks = model.suggest_labels(5)
    assert truth[picks[0]] == 2
    assert len(set(picks)) == 5
    assert not model.labeled_[picks].any()
    with pytest.raises(ValueError, match="unlabelled"):
        model.suggest_labels(90)


def test_suggestions_beat_random_picks():
    X, truth = make_classification(
        400,
        4,
        n_informative=4,
        n_redundant=0,
        n_classes=3,
        n_clusters_per_class=4,
        class_sep=3,
        random_state=0,
    )
    gains = []
    for seed in range(5):
        y = hide_labels(truth, per_class=1, random_state=seed)
        scores = []
        for picks in (
            LapRLS().fit(X, y).suggest_labels(12),
            np.random.default_rng(seed).choice(400, 12),
        ):
            scores.append(
                LapRLS().fit(X, np.where(np.isin(np.arange(400), picks), truth, y)).score(X, truth)
            )
        gains.append(scores[0] - scores[1])
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize("scoring", ["accuracy", "f1", "roc_auc", "neg_log_loss"])
@pytest.mark.parametrize("learner", [LapRLSCV, LapMCMCV])
def test_a_scorer_chooses_among_the_candidates(learner, scoring):
    X, y, settings = cancer()
    model = learner(gamma_a=[1e-6, 1e-2, 1e3], gamma_i=1, regularizer=Laplacian(), **settings)
    table = model.set_params(scoring=scoring).fit(X, y).cv_results_
    assert model.best_score_ == table["mean_test_score"].max() > table["mean_test_score"].min()
    if scoring == "accuracy":
        assert table["mean_test_score"] == pytest.approx(table["mean_test_accuracy"])


def test_a_regressor_takes_a_scorer_and_a_wrong_one_is_named():
    X, y, settings = diabetes()
    model = LapRLSRegressorCV(gamma_i=1, regularizer=Laplacian(), **settings)
    loss = model.fit(X, y).best_score_
    assert model.set_params(scoring="r2").fit(X, y).best_score_ == pytest.approx(
        1 + loss / np.nanvar(y)
    )
    with pytest.raises(ValueError, match="scoring"):
        model.set_params(scoring="best").fit(X, y)
