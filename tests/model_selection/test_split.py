import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lapmcm import LapMCM, LapRLS, LapRLSRegressor
from lapmcm.model_selection import LabeledKFold


def folds(splitter, y):
    return [test.tolist() for _, test in splitter.split(np.zeros(len(y)), y)]


@pytest.mark.parametrize("stratify", [True, False])
def test_each_label_is_tested_once_and_the_rest_always_trains(blobs, stratify):
    X, _, y = blobs
    splits = list(LabeledKFold(4, stratify=stratify, random_state=0).split(X, y))
    assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), np.arange(0, 90, 3))
    for train, test in splits:
        assert_array_equal(np.sort(np.r_[train, test]), np.arange(90))


def test_classes_are_spread_evenly():
    y = np.repeat([0, 1, -1], [15, 5, 30])
    for test in folds(LabeledKFold(5, shuffle=True), y):
        assert np.bincount(y[test]).tolist() == [3, 1]


def test_repeats_differ_and_a_seed_reproduces_them(blobs):
    splitter = LabeledKFold(3, n_repeats=2, random_state=0)
    first = folds(splitter, blobs[2])
    assert len(first) == splitter.get_n_splits() == 6
    assert first[:3] != first[3:]
    assert first == folds(splitter, blobs[2])


def test_minus_one_is_tested_where_it_is_a_value():
    assert folds(LabeledKFold(2), [-1, 0.5, np.nan, 2.5]) == [[0, 3], [1]]
    assert folds(LabeledKFold(2), [-1, -1, 1, 1]) == [[0, 2], [1, 3]]


@pytest.mark.parametrize("scoring", [None, "accuracy", "f1_macro", "matthews_corrcoef"])
@pytest.mark.parametrize("names", [[0, 1, 2, -1], [0, 1, 2, np.nan], ["a", "b", "c", None]])
def test_a_perfect_model_scores_one(blobs, scoring, names):
    X, _, y = blobs
    scores = cross_val_score(LapMCM(), X, np.array(names)[y], cv=LabeledKFold(), scoring=scoring)
    assert_array_equal(scores, 1)


def test_grid_search_over_a_pipeline_with_a_ranking_scorer(blobs):
    X, _, y = blobs
    pipeline = make_pipeline(StandardScaler(), LapRLS())
    search = GridSearchCV(
        pipeline, {"laprls__gamma_i": [1, 9]}, cv=LabeledKFold(), scoring="roc_auc"
    )
    assert search.fit(X, y.clip(max=1)).best_score_ == 1


def test_regression_is_scored_on_known_targets(blobs):
    X, _, y = blobs
    target = np.where(y == -1, np.nan, X[:, 0])
    scores = cross_val_score(LapRLSRegressor(), X, target, cv=LabeledKFold(3), scoring="r2")
    assert scores.min() > 0.9


@pytest.mark.parametrize(
    ("y", "cause"), [([0, 1, -1, -1], "y has 2"), ([0, 1, 1, 1, -1], "unlabeled=-1")]
)
def test_folds_that_cannot_work_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        folds(LabeledKFold(3), y)
