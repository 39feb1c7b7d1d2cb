import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification, make_moons
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import MCM, TFMCM, TFMCMRegressor
from lapmcm.exceptions import CollapseWarning
from lapmcm.model_selection import hide_labels


def sine(seed):
    random = np.random.default_rng(seed)
    x = random.uniform(0, 2 * np.pi, (200, 1))
    noisy = np.sin(x[:, 0]) + random.normal(0, 0.05, 200)
    return x, hide_labels(noisy, share=0.1, random_state=seed)


def test_defaults_separate_two_moons():
    scores = []
    for seed in range(10):
        X, truth = make_moons(400, noise=0.07, random_state=seed)
        model = TFMCM().fit(X, hide_labels(truth, per_class=2, random_state=seed))
        scores.append(model.score(X, truth))
    assert np.median(scores) >= 0.99


def test_defaults_follow_a_sine():
    draws = map(sine, range(10))
    errors = [TFMCMRegressor().fit(x, y).transduction_ - np.sin(x[:, 0]) for x, y in draws]
    assert np.median(np.sqrt(np.mean(np.square(errors), axis=1))) < 0.06


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e6, 0), (1, 1e6), (-3, 5)])
def test_the_regressor_ignores_the_unit_and_offset_of_y(unit, offset):
    x, y = sine(0)
    moved = TFMCMRegressor().fit(x, unit * y + offset).predict(x)
    assert_allclose((moved - offset) / unit, TFMCMRegressor().fit(x, y).predict(x), atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_constant_target_is_predicted_without_a_warning():
    x, y = sine(0)
    assert_allclose(TFMCMRegressor().fit(x, 0 * y + 0.3).predict(x), 0.3)


def test_a_tube_without_width_warns_and_stays_finite():
    x, y = sine(0)
    with pytest.warns(CollapseWarning, match="η is near 0.*Raise epsilon"):
        model = TFMCMRegressor(epsilon=0).fit(x, y)
    assert_allclose(model.predict(x), np.nanmean(y))


def test_a_collapsed_classifier_says_what_to_move():
    X, y = make_moons(100, noise=0.3, random_state=0)
    with pytest.warns(CollapseWarning, match="Lower gamma_i, or raise C"):
        TFMCM(C=0.1, gamma_i=100).fit(X, y)


def test_a_cut_that_only_isolates_the_labels_warns():
    X, truth = make_classification(200, random_state=0)
    y = hide_labels(truth, per_class=2, random_state=0)
    with pytest.warns(CollapseWarning, match="only isolates.*gamma_a above 0"):
        TFMCM(gamma_a=0).fit(X, y)


@pytest.mark.parametrize("precomputed", [False, True])
def test_mcm_learns_from_the_labelled_rows_alone(blobs, precomputed):
    X, truth, y = blobs
    known = y != -1
    expected = MCM(gamma=0.5).fit(X[known], y[known]).decision_function(X)
    if precomputed:
        X = rbf_kernel(X, gamma=0.5)
    model = MCM(kernel="precomputed" if precomputed else "rbf", gamma=0.5).fit(X, y)
    assert not model.dual_coef_[~known].any()
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
    assert (model.transduction_ == model.predict(X)).all()
    assert model.score(X, truth) > 0.9
