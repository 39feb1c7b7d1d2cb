"""The automatic learners' sampler, and the columns that it finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_blobs, make_friedman1, make_regression
from sklearn.linear_model import RidgeCV

from lapmcm import AutoClassifier, AutoRegressor
from lapmcm.data import KernelParameters, kernel_sum
from lapmcm.estimators.auto._evidence import get_temperature, log_evidence
from lapmcm.estimators.auto._langevin import LangevinChain
from lapmcm.estimators.auto._members import Kernels
from lapmcm.estimators.auto._prior import Prior
from lapmcm.estimators.auto._sampling import Stage
from lapmcm.fitting import read_inputs
from lapmcm.kernels import AveragedKernel


def keep_labels(truth, count):
    return np.where(np.arange(len(truth)) < count, truth, np.nan)


def test_chain_samples_a_gaussian_posterior_with_unequal_scales():
    precisions = np.array([0.0, 3.0, 400.0])
    centres = np.array([0.0, -1.0, 2.0])

    def evaluate(position):
        return -precisions @ (centres - position) ** 2 / 2, precisions * (centres - position)

    draws = LangevinChain(np.zeros(3)).run(evaluate, 4000)[200:]
    deviations = (1 + precisions) ** -0.5
    expected_means = precisions * centres / (1 + precisions)
    assert_allclose((np.mean(draws, axis=0) - expected_means) / deviations, 0, atol=0.15)
    assert_allclose(np.std(draws, axis=0), deviations, rtol=0.1)


@pytest.mark.parametrize("weighs_columns", [True, False])
@pytest.mark.parametrize("target_kind", ["classes", "partly known targets"])
def test_gradient_equals_central_differences_of_the_evidence(target_kind, weighs_columns):
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(24, 2)), columns=["a", "b"])
    X["colour"] = random.choice(["red", "green", "blue"], 24)
    X.iloc[1] = X.iloc[0]
    estimator = AutoClassifier()
    y = keep_labels(np.arange(24) % 3, 15)
    if target_kind != "classes":
        estimator = AutoRegressor()
        y = np.c_[keep_labels(np.sin(X["a"]), 15), keep_labels(random.normal(size=24), 11)]
    inputs = read_inputs(estimator, X, y, random.uniform(0.5, 2, 24))
    labels = inputs.labels
    common = kernel_sum(inputs.dataset, labels, KernelParameters(AveragedKernel(), "auto"))
    kernels = Kernels.of(inputs.dataset, common, weighs_columns)
    prior = Prior(kernels, labels)

    def compute_evidence(position):
        member = prior.create_member(position, 1.0)
        return log_evidence(kernels, [member], labels, np.array([member.ridge]))[0].item()

    position = 0.5 * random.normal(size=len(prior.start))
    expected = [
        (compute_evidence(position + step) - compute_evidence(position - step)) / 2e-5
        for step in 1e-5 * np.eye(len(prior.start))
    ]
    gradient = Stage(prior, labels, np.arange(15)).evaluate(position)[1]
    assert np.abs(expected).max() > 0.1
    assert_allclose(get_temperature(labels) * gradient, expected, atol=1e-5)


def test_regressor_finds_five_of_thirty_columns():
    X, truth = make_friedman1(250, 30, noise=1, random_state=3)
    model = AutoRegressor(n_kernels=128).fit(X, keep_labels(truth, 100))
    assert model.score(X[100:], truth[100:]) > 0.85
    assert set(np.argsort(model.column_shares_)[-5:]) == set(range(5))


def test_regressor_finds_an_interaction_without_main_effects():
    X = np.random.default_rng(0).uniform(-1, 1, (250, 20))
    truth = X[:, 3] * X[:, 11]
    model = AutoRegressor().fit(X, keep_labels(truth, 80))
    assert model.score(X[80:], truth[80:]) > 0.9


def test_regressor_stays_near_ridge_regression_on_a_dense_linear_target():
    X, truth = make_regression(150, 12, n_informative=12, noise=5, random_state=1)
    model = AutoRegressor(n_kernels=128).fit(X, keep_labels(truth, 16))
    reference = RidgeCV().fit(X[:16], truth[:16])
    assert model.score(X[16:], truth[16:]) > reference.score(X[16:], truth[16:]) - 0.05


def test_classifier_learns_a_rule_on_two_columns_without_self_training():
    X = np.random.default_rng(0).uniform(-1, 1, (250, 12))
    truth = (X[:, 2] * X[:, 7] > 0).astype(int)
    model = AutoClassifier().fit(X, keep_labels(truth, 80))
    assert model.score(X[80:], truth[80:]) > 0.85
    assert not model.guessed_.any()


def test_classifier_trains_itself_if_columns_outnumber_the_labels_of_a_class():
    X, truth = make_blobs(200, 16, centers=2, cluster_std=12, random_state=0)
    assert AutoClassifier(n_kernels=32).fit(X, keep_labels(truth, 12)).guessed_.any()


@pytest.mark.parametrize("learner", [AutoClassifier, AutoRegressor])
def test_whole_chain_is_invariant_to_column_order_and_units(learner):
    """The columns have one distribution, as in a Latin hypercube."""
    X = np.random.default_rng(0).permuted(
        np.tile(np.linspace(0, 1.5, 80)[:, None] ** 1.7, 4), axis=0
    )
    truth = X[:, 0] * X[:, 1] + 2 * X[:, 2]
    y = keep_labels(truth if learner is AutoRegressor else truth > 2, 24)
    changed = (X * [3.3, 1e-4, 7, 1e5] + 0.1)[:, [2, 0, 3, 1]]
    expected, actual = (learner().fit(table, y).column_shares_ for table in (X, changed))
    assert_allclose(actual, expected[[2, 0, 3, 1]], atol=1e-6)


def test_class_sets_are_calibrated_by_refits_of_the_sampler(monkeypatch):
    """Leave-one-out within fixed members is optimistic for a rare class."""
    X, truth = make_blobs([50, 20], 3, cluster_std=6, random_state=0)
    model = AutoClassifier(n_kernels=4).fit(X, keep_labels(truth, 50))
    calls = []

    def refit(inputs):
        calls.append(inputs)
        return -50 * inputs.labels.values

    assert not model.predict_set(X, 0.8).all()
    monkeypatch.setattr("lapmcm.estimators._base.compute_refit_decisions", refit)
    assert model.predict_set(X, 0.8, per_class=True).all()
    assert model.predict_set(X, 0.7, per_class=True).all() and len(calls) == 1
