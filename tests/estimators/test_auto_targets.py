"""Skewed targets, skewed features and wrong targets in AutoRegressor."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from lapmcm import AutoRegressor, load, save
from lapmcm.postprocessing import TargetTransform

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 3))
LINEAR = X @ [3, 2, -1] + RANDOM.normal(0, 0.1, 200)
LOGNORMAL = np.exp(0.4 * LINEAR)


def fit_regressor(truth, features=X, label_count=40):
    y = np.array(truth, dtype=float)
    y[label_count:] = np.nan
    return AutoRegressor(n_kernels=96).fit(features, y)


@pytest.fixture(scope="module")
def lognormal_model():
    return fit_regressor(LOGNORMAL)


@pytest.mark.parametrize("curvature", [-4.0, 0.0, 0.5, 9.0])
def test_transform_is_increasing_and_invertible_and_keeps_the_range(curvature):
    transform = TargetTransform(np.array([2.0]), np.array([10.0]), np.array([curvature]))
    targets = np.linspace(-6, 30, 73)
    values = transform.apply(targets)
    assert (np.diff(values) > 0).all()
    assert_allclose(transform.invert(values), targets, atol=1e-9)
    assert_allclose(transform.apply(np.array([2.0, 10.0])), [2, 10])
    assert_allclose(transform.extrapolate(values, 1e-9), targets, atol=1e-6)
    damped = transform.extrapolate(values, 1.0)
    is_in_tail = (targets > 10) if curvature > 0 else (targets < 2) & (curvature < 0)
    assert_allclose(damped[~is_in_tail], targets[~is_in_tail], atol=1e-9)
    assert (abs(damped - 6) < abs(targets - 6))[is_in_tail].all()
    inside = np.linspace(2.5, 9.5, 5)
    slopes = (transform.apply(inside + 1e-6) - transform.apply(inside - 1e-6)) / 2e-6
    assert_allclose(np.exp(transform.compute_log_slopes(inside)), slopes, rtol=1e-5)


def test_lognormal_target_is_fitted_on_a_logarithmic_scale(lognormal_model):
    assert lognormal_model.curvature_ > 3 and "logarithmic" in lognormal_model.summary()
    assert not lognormal_model.outliers_.any()
    assert r2_score(np.log(LOGNORMAL), np.log(lognormal_model.transduction_)) > 0.97


def test_positive_skewed_target_gets_positive_predictions_and_intervals(lognormal_model):
    rows = np.r_[X[40:], -50 * X[:20]]
    intervals = lognormal_model.predict_interval(rows)
    assert lognormal_model.predict(rows).min() > 0 and intervals.min() > 0
    lower, upper = intervals[:160].T
    assert np.mean((lower <= LOGNORMAL[40:]) & (upper >= LOGNORMAL[40:])) > 0.8
    assert np.corrcoef(np.log(upper - lower), np.log(LOGNORMAL[40:]))[0, 1] > 0.9


def test_left_skewed_target_gets_the_mirrored_transform(lognormal_model):
    model = fit_regressor(5 - 2 * LOGNORMAL)
    assert_allclose(model.curvature_, -lognormal_model.curvature_, rtol=1e-6)
    is_above_floor = lognormal_model.transduction_ > LOGNORMAL[:40].min()
    expected = 5 - 2 * lognormal_model.transduction_
    assert_allclose(model.transduction_[is_above_floor], expected[is_above_floor], atol=1e-5)


def test_transformed_model_is_saved(lognormal_model, tmp_path):
    save(lognormal_model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    for method in ("predict", "predict_interval", "influence"):
        assert_array_equal(getattr(loaded, method)(X[:3]), getattr(lognormal_model, method)(X[:3]))


def test_symmetric_positive_labels_do_not_bound_the_predictions():
    features = np.linspace(1, 2, 30)[:, None]
    model = fit_regressor(features[:, 0], features)
    assert model.predict([[-1.0]]) == pytest.approx(-1, abs=0.05)


@pytest.mark.parametrize("deviation", [2.0, 3.5])
def test_linear_target_of_a_skewed_feature_is_exact(deviation):
    features = np.c_[np.exp(deviation * X[:, 0]), X[:, 1:]]
    truth = 2 * features[:, 0] + features[:, 1]
    model = fit_regressor(truth, features)
    assert model.score(features, truth) > 0.999
    assert {result.status for result in model.results_} == {"optimal"}


@pytest.mark.parametrize("errors", [{3: 60}, {3: -640}, {3: 1e9}, {3: 80, 17: -300}])
def test_wrong_targets_are_left_out(errors):
    y = LINEAR.copy()
    y[list(errors)] = list(errors.values())
    model = fit_regressor(y)
    assert np.flatnonzero(model.outliers_).tolist() == list(errors)
    assert model.score(X, LINEAR) > 0.99
    assert np.nanargmin(model.label_quality()) in errors and "Outliers" in model.summary()
    assert not model.influence(X[:2])[:, list(errors)].any()


def test_wrong_target_does_not_hide_the_skew():
    y = LOGNORMAL.copy()
    y[3] = 30 * y.max()
    model = fit_regressor(y)
    assert np.flatnonzero(model.outliers_).tolist() == [3] and model.curvature_ > 3


def test_wrong_target_is_found_beyond_the_labels_that_the_chain_sees(monkeypatch):
    monkeypatch.setattr("lapmcm.estimators.auto._sampling.FIRST_LABEL_COUNT", 20)
    monkeypatch.setattr("lapmcm.estimators.auto._sampling.MAX_LABEL_COUNT", 40)
    y = LINEAR.copy()
    y[[5, 70, 150]] = 500, -400, 900
    assert np.flatnonzero(fit_regressor(y, label_count=200).outliers_).tolist() == [5, 70, 150]


def test_long_tail_that_no_feature_explains_is_kept():
    y = np.random.default_rng(1).lognormal(0, 2, 200)
    model = fit_regressor(y)
    assert not model.outliers_.any()
    assert model.transduction_[40:].mean() == pytest.approx(y[:40].mean(), rel=0.3)


def test_rare_events_are_no_outliers():
    assert not fit_regressor(np.arange(200) % 25 == 0).outliers_.any()


def test_each_target_has_its_own_transform_and_outliers():
    y = np.c_[LINEAR, LOGNORMAL]
    y[7, 0] = 500
    model = fit_regressor(y)
    assert np.argwhere(model.outliers_).tolist() == [[7, 0]]
    assert abs(model.curvature_[0]) < 0.3 and model.curvature_[1] > 3
    assert r2_score(LINEAR, model.transduction_[:, 0]) > 0.99
