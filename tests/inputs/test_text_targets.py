"""A regression target as text gives the results of its numbers at every entry point."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lapmcm import LapRLSRegressor
from lapmcm.comparison import compare_learners
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels

X = np.random.default_rng(0).normal(size=(40, 2))
PRICES = (3000 + 900 * X[:, 0]).round()
TEXTS = np.array([f"${price:,.0f}" for price in PRICES])


def test_hide_labels_keeps_the_same_rows():
    is_hidden = np.isnan(hide_labels(PRICES, share=0.25, random_state=0))
    expected = np.where(is_hidden, None, TEXTS)
    assert_array_equal(hide_labels(TEXTS, share=0.25, random_state=0), expected)


def test_hide_labels_parses_several_targets():
    expected = hide_labels(np.c_[PRICES, PRICES], share=0.25, random_state=0)
    assert_array_equal(hide_labels(np.c_[TEXTS, TEXTS], share=0.25, random_state=0), expected)


def test_hide_labels_stratifies_repeated_numbers_as_text():
    hidden = hide_labels(["0.5"] * 38 + ["1.5"] * 2, share=0.05, random_state=0)
    assert set(hidden) == {"0.5", "1.5", None}


def test_folds_are_the_same():
    splitter = LabeledKFold(3)
    folds = [[test.tolist() for _, test in splitter.split(X, y)] for y in (TEXTS, PRICES)]
    assert folds[0] == folds[1]


def test_search_and_score_are_the_same():
    search = LabeledSearchCV(LapRLSRegressor(), {"gamma_i": [0.1, 1]}, cv=3)
    expected_scores = search.fit(X, PRICES).cv_results_["mean_test_score"]
    expected_score = search.score(X, PRICES)
    assert_allclose(search.fit(X, TEXTS).cv_results_["mean_test_score"], expected_scores)
    assert search.score(X, TEXTS) == pytest.approx(expected_score)


def test_comparison_is_the_same():
    learners = {"ridge": LapRLSRegressor()}
    options = {"share": 0.5, "n_draws": 2, "random_state": 0}
    results = [compare_learners(learners, X, y, **options) for y in (TEXTS, PRICES)]
    assert results[0].trials == results[1].trials
    assert all(trial.scores for trial in results[0].trials)
