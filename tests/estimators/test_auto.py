from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from cases import agreeing, clarabel_optimum, peak_bytes, planted_documents
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.datasets import load_digits, make_blobs, make_circles, make_friedman1, make_moons
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lapmcm import MCM, AutoClassifier, AutoRegressor, LapRLS, load, save
from lapmcm.data import KernelParameters, kernel_sum
from lapmcm.estimators.auto import _average
from lapmcm.estimators.auto._average import Average
from lapmcm.estimators.auto._evidence import REGRESSION_TEMPERATURE, log_evidence
from lapmcm.estimators.auto._members import Kernels
from lapmcm.estimators.auto._prior import Prior
from lapmcm.fitting import fit_of, read_inputs
from lapmcm.graph import KNNGraph
from lapmcm.kernels import AveragedKernel, NeighborhoodKernel, SpectralKernel
from lapmcm.model_selection import hide_labels

DIGITS = tuple(each[:500] for each in load_digits(return_X_y=True))


def accuracy(model, truth):
    return np.mean((model.transduction_ == truth)[~model.labeled_])


def supervised(X, y, truth):
    return LogisticRegression(max_iter=1000).fit(X[y != -1], y[y != -1]).score(X, truth)


@pytest.mark.parametrize("rank", ["exact", 60])
def test_one_label_a_class_beats_the_supervised_model_on_old_rows_and_new(rank):
    (X, new), (truth, new_truth) = (np.split(each, [400]) for each in DIGITS)
    gains = []
    for draw in range(3):  # One unlucky label costs a whole class.
        y = hide_labels(truth, per_class=1, random_state=draw)
        model = AutoClassifier(rank=rank, n_kernels=16).fit(X, y)
        peer = LogisticRegression(max_iter=1000).fit(X[y != -1], y[y != -1])
        gains.append(
            [model.score(*rows) - peer.score(*rows) for rows in ((X, truth), (new, new_truth))]
        )
    assert np.mean(gains, axis=0).min() > 0.1
    assert_array_equal(model.predict(X), model.transduction_)
    assert np.isnan(model.held_out_accuracy_) and "averaged" in model.summary()


def test_every_step_is_the_optimum_of_its_problem(monkeypatch):
    problems, solve = [], _average.solve
    monkeypatch.setattr(_average, "solve", lambda p, tol: problems.append(p) or solve(p, tol=tol))
    X, truth = make_moons(60, noise=0.1, random_state=0)
    model = AutoClassifier(kernel=AveragedKernel(), n_kernels=8, self_training=2)
    model.fit(X, hide_labels(truth, per_class=3, random_state=0))
    assert len(problems) == len(model.results_) > 2 and model.result_ in model.results_
    for problem, result in zip(problems, model.results_, strict=True):
        assert result.status == "optimal"
        assert result.objective == agreeing(clarabel_optimum(problem.to_cvxpy(None)))


def test_a_single_kernel_is_laprls_in_the_averaged_kernel():
    X, truth = make_moons(120, noise=0.1, random_state=0)
    y, new = hide_labels(truth, per_class=1, random_state=0), X[:9] + 0.05
    model = AutoClassifier(kernel=AveragedKernel(), n_kernels=1, self_training=0).fit(X, y)
    same = LapRLS(kernel=AveragedKernel(), gamma_a=model.ridge_ / 2, gamma_i=0, balance=False)
    assert_allclose(model.decision_function(new), same.fit(X, y).decision_function(new), atol=1e-9)


def small_average():
    """Return kernels, members and weighted labels, with each member's matrix on all rows."""
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(30, 3)), random.uniform(0.5, 2, 30)
    y = np.where(np.arange(30) < 12, np.sin(X[:, 0]) + 0.3 * random.normal(size=30), np.nan)
    inputs = read_inputs(AutoRegressor(), X, y, weights)
    common = kernel_sum(inputs.dataset, inputs.labels, KernelParameters(AveragedKernel(), "auto"))
    kernels = Kernels.of(inputs.dataset, common, weighs_columns=True)
    prior = Prior(kernels, inputs.labels)
    positions = random.normal(size=(8, len(prior.start)))
    members = [replace(prior.create_member(position, 1 / 8), ridge=0.2) for position in positions]
    matrices = [kernels.on(np.arange(30))(each)[0].whole() for each in members]
    return kernels, members, inputs.labels, matrices


def gaussian_process(K, labels, ridge, kept):
    """Return the log evidence of some labels, and the mean on all rows, by the textbook."""
    y, noise = labels.values[kept, 0], ridge * labels.weights.mean() / labels.weights[kept]
    K = K + 1e6  # A constant this large is a free intercept.
    coef = np.linalg.solve(system := K[np.ix_(kept, kept)] + np.diag(noise), y)
    return -((len(y) - 1) * np.log(y @ coef) + np.linalg.slogdet(system)[1]) / 2, K[:, kept] @ coef


def test_the_evidence_is_the_marginal_likelihood():
    (kernels, members, labels, matrices), ridges = small_average(), np.array([0.01, 1])
    found = log_evidence(kernels, members, labels, ridges)[0]
    exact = [[gaussian_process(K, labels, r, np.arange(12))[0] for r in ridges] for K in matrices]
    assert np.ptp(found) > 1 and np.ptp(found - exact) < 1e-3


def test_it_predicts_the_members_mean_and_holds_labels_out_as_refits_do():
    kernels, members, labels, matrices = small_average()
    average = Average.fit(kernels, members, labels, 1e-9)

    def fits(kept):
        return map(
            np.array, zip(*(gaussian_process(K, labels, 0.2, kept) for K in matrices), strict=True)
        )

    whole, means = fits(np.arange(12))
    assert_allclose(average.predictor().decisions, means.mean(axis=0), atol=1e-4)
    for row, found in enumerate(average.held_out()[:, 0]):
        evidence, means = fits(np.delete(np.arange(12), row))
        weights = softmax((evidence - whole) / REGRESSION_TEMPERATURE)
        assert found == pytest.approx(weights @ means[:, row], abs=1e-4)


def test_the_regressor_finds_the_few_useful_columns():
    X, truth = make_friedman1(300, 8, noise=0.5, random_state=0)
    X = X * np.logspace(-3, 3, 8)
    model = AutoRegressor().fit(X[:200], np.where(np.arange(200) < 60, truth[:200], np.nan))
    peer = make_pipeline(StandardScaler(), RidgeCV()).fit(X[:60], truth[:60])
    score = model.score(X[200:], truth[200:])
    assert score > peer.score(X[200:], truth[200:]) + 0.05
    assert model.held_out_score_ == pytest.approx(score, abs=0.15)
    assert model.column_shares_[5:].sum() < 0.15


def test_many_labels_need_no_square_matrix_and_give_nearly_the_same(monkeypatch):
    X, truth = make_friedman1(300, 5, noise=1, random_state=0)
    monkeypatch.setattr("lapmcm.estimators.auto._sampling.MAX_LABEL_COUNT", 128)
    exact = AutoRegressor(n_kernels=8, rank=40).fit(X, truth)
    for module in ("_column_kernel", "_low_rank"):
        monkeypatch.setattr(f"lapmcm.kernels.{module}.EXACT_ROWS", 200)
    monkeypatch.setattr("lapmcm.kernels._column_kernel.automatic_rank", lambda *_: 150)
    model = AutoRegressor(n_kernels=8, rank=40).fit(X, truth)
    assert len(fit_of(model).predictor.parts[-1].rows[0]) <= 150
    assert model.held_out_score_ == pytest.approx(exact.held_out_score_, abs=0.05)
    assert model.score(X + 1e-3, exact.transduction_) > 0.97


@pytest.mark.parametrize("per_class", [1, 3])
def test_two_columns_may_hold_two_rings(per_class):
    X, truth = make_circles(300, noise=0.04, factor=0.5, random_state=0)
    y = hide_labels(truth, per_class=per_class, random_state=1)
    assert accuracy(AutoClassifier().fit(X, y), truth) > 0.98


def test_a_rare_class_is_not_given_half_of_the_rows():
    X, truth = make_blobs([190, 10], centers=[[0] * 5, [5, 0, 0, 0, 0]], random_state=0)
    y = hide_labels(truth, per_class=3, random_state=0)
    assert accuracy(AutoClassifier(n_kernels=48).fit(X, y), truth) > 0.9


def test_edges_between_unlike_nodes_still_tell_old_nodes_and_new():
    random, truth = np.random.default_rng(0), np.arange(220) % 2
    X = random.normal(size=(220, 4)) + 0.5 * truth[:, None]
    W = np.triu((random.random((220, 220)) < 0.15) & (truth[:, None] != truth), 1)
    W, y = sparse.csr_array(1.0 * (W | W.T)), hide_labels(truth[:200], per_class=10, random_state=0)
    model = AutoClassifier(n_kernels=48).fit(X[:200], y, adjacency=W[:200, :200])
    assert accuracy(model, truth[:200]) > 0.9 > supervised(X[:200], y, truth[:200]) + 0.1
    alone = LogisticRegression().fit(X[:200], truth[:200]).score(X[200:], truth[200:])
    assert model.score(X[200:], truth[200:], links=W[200:, :200]) > alone + 0.1
    plain = LapRLS(kernel=NeighborhoodKernel(), gamma_a=0.1, gamma_i=0)
    plain.fit(X[:200], y, adjacency=W[:200, :200])
    linked = plain.decision_function(X[:200], links=W[:200, :200])
    assert_allclose(linked[y < 0], plain.decision_function(X[:200])[y < 0], atol=1e-6)


def test_it_leans_on_the_features_where_the_graph_is_random():
    X, truth = make_blobs(300, 5, centers=2, cluster_std=3, random_state=0)
    edges = np.random.default_rng(0).integers(300, size=(1500, 2))
    y = hide_labels(truth, per_class=20, random_state=0)
    model = AutoClassifier().fit(X, y, adjacency=edges)
    assert not model.graph_helps_ and not model.guessed_.any()
    assert accuracy(model, truth) > supervised(X, y, truth) - 0.03
    assert "do not follow the graph" in model.summary()


def test_a_graph_with_features_beats_either_alone():
    X, truth, W = planted_documents(homophily=0.6)
    y = hide_labels(truth, per_class=5, random_state=0)
    both = accuracy(AutoClassifier().fit(X, y, adjacency=W), truth)
    assert both > accuracy(AutoClassifier().fit(X, y), truth) + 0.03
    assert both > accuracy(AutoClassifier().fit(None, y, adjacency=W), truth) + 0.03
    assert both == accuracy(AutoClassifier().fit(X.toarray(), y, adjacency=1e3 * W), truth)


def test_unequal_classes_follow_the_evidence_or_else_the_prior():
    X, truth = make_blobs([350, 50], 10, cluster_std=4, random_state=0)
    y = hide_labels(truth, per_class=2, random_state=0)
    model = AutoClassifier().fit(X, y)
    assert model.level_ == "scores"
    assert_allclose(model.class_shares_, [0.875, 0.125], atol=0.06)  # The labels' are even.
    assert not (model.transduction_ < truth).any()
    told = AutoClassifier(class_prior={0: 0.7, 1: 0.3}).fit(X, y)
    assert told.level_ == "class_prior"
    assert_allclose(told.class_shares_, [0.7, 0.3])


def test_many_rows_find_a_gap_without_a_square_matrix():
    X, truth = make_moons(9000, noise=0.08, random_state=0)
    model, y = AutoClassifier(), hide_labels(truth, per_class=1, random_state=1)
    assert peak_bytes(model.fit, X, y) < 8 * len(X) ** 2 / 2
    assert accuracy(model, truth) > 0.99


def test_a_graph_that_saw_the_labels_is_not_judged_by_them(blobs):
    X, truth, y = blobs
    model = AutoClassifier(n_kernels=8).fit(X, y, views=[X**2])
    assert np.isnan(model.held_out_accuracy_) and accuracy(model, truth) > 0.9


@pytest.mark.parametrize("rank", ["auto", 40])
def test_a_saved_model_places_new_nodes_alike(rank, tmp_path):
    X, truth, W = planted_documents(150)
    y, links = hide_labels(truth[:140], per_class=5, random_state=0), W[140:, :140]
    model = AutoClassifier(rank=rank, n_kernels=16).fit(X[:140], y, adjacency=W[:140, :140])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(*(each.predict_proba(X[140:], links=links) for each in (model, loaded)))
    assert loaded.summary() == model.summary()


@pytest.mark.parametrize(
    "kernel",
    [lambda a, b: a @ b.T, SpectralKernel(graph=KNNGraph(metric=lambda a, b: abs(a - b).sum()))],
)
def test_a_function_that_prediction_needs_is_not_saved(kernel, blobs, tmp_path):
    model = AutoClassifier(kernel=AveragedKernel([kernel])).fit(blobs[0], blobs[2])
    with pytest.raises(TypeError, match="a file holds no code"):
        save(model, tmp_path / "model")


@pytest.mark.parametrize(
    "learner", [LapRLS(), LapRLS(rank=40, class_prior="uniform"), MCM(class_prior="uniform")]
)
def test_any_classifier_can_train_itself(learner):
    X, truth = make_blobs(300, 30, centers=2, cluster_std=14, random_state=0)
    y = hide_labels(truth, per_class=3, random_state=0)
    model = clone(learner).set_params(self_training=3).fit(sparse.csr_array(X), y)
    assert accuracy(model, truth) > accuracy(clone(learner).fit(X, y), truth)
    assert_array_equal(model.labeled_, y != -1)
    assert model.guessed_.sum() > 200 and not model.guessed_[y != -1].any()
    assert model.result_.status == "optimal"


def test_a_column_of_vectors_alone_gives_the_model_of_its_array():
    X, truth = make_blobs(60, n_features=5, cluster_std=4, random_state=0)
    y, frame = hide_labels(truth, per_class=5, random_state=0), pd.DataFrame({"vectors": list(X)})
    found, expected = (
        AutoClassifier(n_kernels=16).fit(k, y).decision_function(k) for k in (frame, X)
    )
    assert_allclose(found, expected, atol=1e-9)
