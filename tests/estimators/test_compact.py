import numpy as np
import pytest
from cases import cancer, diabetes
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import MCM, TFMCM, LapMCM, LapRLS, LapRLSCV, LapRLSRegressor, LapSVM, TFMCMRegressor


@pytest.mark.parametrize("learner", [LapMCM, LapSVM])
def test_support_is_the_rows_with_a_multiplier(learner):
    X, y, settings = cancer()
    model = learner(gamma_a={LapMCM: 0.3, LapSVM: 0.001}[learner], gamma_i=0.01, **settings).fit(
        X, y
    )
    multipliers = sum(model.result_.multipliers.values())[:, 0]
    assert 0 < len(model.support_) < 50
    assert model.support_.tolist() == (4 * np.flatnonzero(multipliers)).tolist()


def test_h_is_the_greatest_margin():
    X, y, settings = cancer()
    model = LapMCM(**settings).fit(X, y)
    assert model.h_ == pytest.approx(np.nanmax((2 * y - 1) * model.decision_function(X)))


@pytest.mark.parametrize("learner", [LapMCM, LapRLS, LapSVM, TFMCM, MCM, LapRLSCV])
def test_a_compressed_classifier_reports_its_true_error(learner, blobs):
    X, truth, y = blobs
    model = learner().fit(X, y)
    before, small = model.decision_function(X), model.compress(n_points=9)
    errors = np.abs(small.decision_function(X) - model.decision_function(X))
    assert_allclose(model.decision_function(X), before)
    assert_allclose(small.X_fit_, X[small.compression_.rows])
    assert len(small.X_fit_) == 9
    assert small.compression_.max_error == pytest.approx(errors.max())
    assert small.compression_.agreement == np.mean(small.predict(X) == model.predict(X))
    assert small.score(X, truth) > 0.95


@pytest.mark.parametrize("learner", [LapRLSRegressor, TFMCMRegressor])
def test_tol_bounds_a_regressors_predictions(learner):
    X, y, _ = diabetes()
    model = learner().fit(X, y)
    small = model.compress(tol=5)
    assert 1 < np.abs(small.predict(X) - model.predict(X)).max() <= 5
    assert len(small.X_fit_) < 150


def test_a_linear_model_needs_no_more_points_than_features():
    X, y, _ = cancer()
    small = LapMCM(kernel="linear").fit(X[:, :4], y).compress(n_points=50)
    assert len(small.X_fit_) == 4
    assert small.compression_.max_error < 1e-6


def test_a_precomputed_kernel_must_be_given_again(blobs):
    X, truth, y = blobs
    K = rbf_kernel(X, gamma=0.1)
    model = LapRLS(kernel="precomputed").fit(K, y)
    with pytest.raises(ValueError, match="training kernel"):
        model.compress(9)
    small = model.compress(9, X=K)
    assert small.dual_coef_.any(axis=1).sum() == 9
    assert small.score(K, truth) == 1
