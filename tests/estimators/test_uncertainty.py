import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_expit
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, make_blobs
from sklearn.metrics import log_loss, r2_score
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import (
    AutoClassifier,
    LapMCM,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    TFMCMRegressor,
    load,
    save,
)
from lapmcm.exceptions import InputWarning
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import TrendFilter

X, TRUTH = make_blobs(400, 4, centers=[[0] * 4, [1] * 4], random_state=0)
Y = hide_labels(TRUTH, per_class=50, random_state=0)


def test_every_classifier_has_probabilities_that_survive_a_file(model, blobs, tmp_path, two_refits):
    if not is_classifier(model):
        pytest.skip("it has no classes")
    X, truth, y = blobs
    save(model.fit(X, np.array(["a", "b", "c", None])[y]), tmp_path / "model")
    found = model.predict_proba(X)
    assert_array_equal(model.classes_[found.argmax(axis=1)], model.predict(X))
    assert log_loss(truth, found) < 0.15
    assert_allclose(load(tmp_path / "model").predict_proba(X), found, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "rows"),
    [
        (LapRLS(), X),
        (LapMCM(gamma_a=100), X),
        (LapRLSCV(graph=KNNGraph(), gamma="spread", self_training=1), X),
        (AutoClassifier(), X),
        (LabeledSearchCV(LapRLS(kernel="precomputed"), {"gamma_a": [1e-3]}), rbf_kernel(X)),
    ],
)
def test_probabilities_are_nearly_as_good_as_at_the_best_scale(model, rows):
    found = model.fit(rows, Y).predict_proba(rows)[Y == -1]
    decisions, truth = model.decision_function(rows)[Y == -1], TRUTH[Y == -1]
    margins = np.outer(np.geomspace(0.1, 1e3, 60), (2 * truth - 1) * decisions)
    best = -log_expit(margins).mean(axis=1).max()
    assert log_loss(truth, found) < best + 0.06


def test_a_compressed_model_keeps_the_calibration():
    small = LapRLS().fit(X, Y).compress(tol=1e-2)
    assert_allclose(small.predict_proba(X), LapRLS().fit(X, Y).predict_proba(X), atol=0.05)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("has_features", [True, False])
def test_the_deviation_is_that_of_the_gaussian_process(fit_intercept, has_features):
    rows, y, graph = (
        X[:40],
        np.where(np.arange(40) < 15, X[:40, 0], np.nan),
        KNNGraph().build(X[:40]),
    )
    model = LapRLSRegressor(gamma=0.3, gamma_a=0.01, gamma_i=20, fit_intercept=fit_intercept)
    model.fit(rows if has_features else None, y, adjacency=graph)
    means, deviations = model.predict(X[:50] if has_features else None, return_std=True)

    K, L = (
        rbf_kernel(X[:50], gamma=0.3) if has_features else np.eye(40),
        graph.laplacian().toarray(),
    )
    precision = 0.01 * np.linalg.inv(K) + np.pad(20 / 40**2 * L, (0, len(K) - 40))
    prior = np.linalg.inv(15 * precision) + 1e6 * fit_intercept
    inverse = np.linalg.inv(prior[:15, :15] + np.eye(15))
    noise = y[:15] @ inverse @ y[:15] / (15 - fit_intercept)
    assert_allclose(means, prior[:, :15] @ inverse @ y[:15], atol=1e-4)
    posterior = prior - prior[:, :15] @ inverse @ prior[:15]
    assert_allclose(deviations, np.sqrt(noise * posterior.diagonal()), rtol=5e-3)


def test_each_target_has_its_deviation_and_other_models_have_none():
    y = np.where(np.random.default_rng(0).random((60, 2)) < 0.5, X[:60, :2] * [1, 50], np.nan)
    model = LapRLSRegressor(gamma_a=0.01)
    alone = [clone(model).fit(X[:60], each).predict(X[:5], True)[1] for each in y.T]
    assert_allclose(model.fit(X[:60], y).predict(X[:5], return_std=True)[1].T, alone)
    with pytest.raises(ValueError, match="only quadratic regularizers"):
        model.set_params(regularizer=TrendFilter()).fit(X[:60], y).predict(X, return_std=True)
    with pytest.raises(ValueError, match="precomputed"):
        K = rbf_kernel(X[:60])
        LapRLSRegressor(kernel="precomputed").fit(K, y).predict(K, return_std=True)


@pytest.mark.parametrize(("learner", "least"), [(LapRLSRegressor, 3e-4), (TFMCMRegressor, 2e-3)])
def test_a_regressor_follows_the_noise(learner, least):
    rows, truth = load_diabetes(return_X_y=True)
    is_known = np.arange(len(rows)) % 6 == 0
    noisy = learner().fit(rows, np.where(is_known, truth, np.nan))
    assert r2_score(truth[~is_known], noisy.transduction_[~is_known]) > 0.3
    clean = np.where(is_known, rows[:, 0], np.nan)[:200]
    fits = [
        each.fit(rows[:200], clean).transduction_ for each in (learner(), learner(gamma_a=least))
    ]
    assert_array_equal(*fits)


def test_class_weight_that_cannot_act_points_to_class_prior(blobs, recwarn):
    with pytest.warns(InputWarning, match="class_prior"):
        LapRLS(class_weight={0: 10}).fit(blobs[0], blobs[2])
    sizes = [LapRLS(gamma_a=0.1, class_weight={1: w}).fit(X, Y).transduction_.sum() for w in (1, 3)]
    assert sizes[1] > sizes[0] + 50 and not any(
        "class_weight" in str(each.message) for each in recwarn
    )
