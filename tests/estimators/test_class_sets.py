"""Conformal sets whose level holds within each class."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lapmcm import AutoClassifier, LapRLS, LapRLSCV
from lapmcm._inputs import read_class_targets
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.postprocessing import compute_class_thresholds

X, TRUTH = make_blobs([270, 30], centers=[[0, 0], [1.5, 0]], random_state=0)


def test_threshold_is_the_conformal_quantile_of_the_class():
    labels = read_class_targets([0] * 19 + [1] * 9 + [2] * 8, 36, None, "auto", None)
    held_out = np.repeat(np.arange(36)[:, None] / 100, 3, axis=1)
    assert_array_equal(compute_class_thresholds(held_out, labels, 0.9), [0.01, 0.19, -np.inf])


def test_threshold_of_a_label_uses_the_rows_that_have_it():
    y = np.array([[1, 0], [1, 1], [0, np.nan], [1, 0], [np.nan, 0]])
    held_out = np.repeat([[0.6], [0.4], [0.1], [0.8], [0.2]], 2, axis=1)
    thresholds = compute_class_thresholds(
        held_out, read_class_targets(y, 5, None, "auto", None), 0.75
    )
    assert_array_equal(thresholds, [0.4, -np.inf])


def test_rare_class_is_covered_only_per_class():
    coverages = []
    for seed in range(8):
        y = hide_labels(TRUTH, share=0.5, random_state=seed)
        model = LapRLS().fit(X, y)
        rare_rows = X[(y < 0) & (TRUTH == 1)]
        sets = [model.predict_set(rare_rows, 0.8, per_class=flag) for flag in (False, True)]
        coverages.append(np.mean(sets, axis=1)[:, 1])
    marginal, conditional = np.mean(coverages, axis=0)
    assert marginal < 0.4
    assert 0.75 < conditional < 0.95


@pytest.mark.parametrize(
    "model",
    [
        AutoClassifier(n_kernels=4),
        LapRLSCV(),
        LabeledSearchCV(make_pipeline(StandardScaler(), LapRLS()), {}, cv=3),
    ],
    ids=["auto", "self-tuning", "search"],
)
def test_class_with_too_few_labels_is_in_every_set(model):
    y = hide_labels(TRUTH[:150], share=0.3, random_state=0)
    sets = model.fit(X[:150], y).predict_set(X[150:], per_class=True)
    assert sets[:, 1].all()
    assert 0.6 < sets[:, 0].mean() < 1
