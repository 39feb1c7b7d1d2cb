"""Lists of label names give the model of their indicator matrix."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lapmcm import AutoClassifier, LapRLS, LapRLSRegressor, compare_learners, load, save
from lapmcm._inputs import read_labels
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels

X = np.random.default_rng(0).normal(size=(60, 3))
NAMES = np.array(["action", "comedy", "drama"])
TRUTH = (X > 0).astype(int)
ALL_LISTS = [NAMES[row == 1].tolist()[::-1] for row in TRUTH]
LISTS = ALL_LISTS[:30] + [None] * 30
MATRIX = np.where(np.arange(60)[:, None] < 30, TRUTH, np.nan)
EXPECTED = LapRLS().fit(X, MATRIX)


def convert_rows(convert, marker=None):
    return [marker if row is None else convert(row) for row in LISTS]


@pytest.mark.parametrize(
    "y",
    [
        LISTS,
        convert_rows(set),
        convert_rows(tuple, np.nan),
        convert_rows(np.array, -1),
        convert_rows(lambda row: row[0] if len(row) == 1 else row),
        pd.Series(LISTS),
        pd.Series(convert_rows(frozenset, pd.NA)),
        pl.Series(LISTS),
        pa.array(LISTS),
        dict(enumerate(ALL_LISTS[:30])),
    ],
)
def test_label_lists_equal_the_indicator_matrix(y):
    model = LapRLS().fit(X, y)
    assert model.classes_.tolist() == NAMES.tolist()
    assert_allclose(model.decision_function(X), EXPECTED.decision_function(X))
    assert_array_equal(model.predict(X), EXPECTED.predict(X))
    assert_array_equal(model.overruled_, EXPECTED.overruled_)
    assert model.score(X, y) == EXPECTED.score(X, MATRIX)
    assert model.score(X, ALL_LISTS) == model.score(X, TRUTH) == EXPECTED.score(X, TRUTH)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        ([["a", "b"], ["c", "a"]], [[1, 1, 0], [1, 0, 1]]),
        ([["a"], None, ["b"]], [[1, 0], [0, 1]]),
        ([[7], [3, 7], []], [[0, 1], [1, 1], [0, 0]]),
        ([{0, 1}, {1, 2}], [[1, 1, 0], [0, 1, 1]]),
        ([["Drama "], ["drama", "war"]], [[1, 0], [1, 1]]),
        ([[0, 1], None, [1, 0]], [[0, 1], [1, 0]]),
        (pl.Series([[0, 1], None, [1, 1]]), [[0, 1], [1, 1]]),
    ],
)
def test_only_numbers_of_one_length_are_a_matrix(y, expected):
    known, values = read_labels(y, classes=True)
    assert values.reshape(-1, known.shape[1]).tolist() == expected


def test_dict_of_equally_long_lists_names_labels():
    model = LapRLS().fit(X, {0: ["a", "b"], 1: ["b", "c"], 2: ["a", "c"]})
    assert model.classes_.tolist() == ["a", "b", "c"]


def test_score_matches_labels_by_name():
    model = LapRLS().fit(X, LISTS)
    rows = X[(model.predict(X) == [0, 0, 1]).all(axis=1)][:4]
    assert model.score(rows, [{"drama"}, ["Drama"], ["drama", "western"], []]) == 0.5
    assert model.score(rows, [["drama"], None, ["action"], None], [3, 1, 1, 1]) == 0.75


def test_label_names_survive_saving_and_key_the_prior(tmp_path):
    shares = {"drama": 0.2, "action": 0.5, "comedy": 0.7}
    save(LapRLS(class_prior=shares).fit(X, LISTS), tmp_path / "model")
    model = load(tmp_path / "model")
    assert_allclose(model.predict(X).mean(axis=0), [0.5, 0.7, 0.2], atol=0.02)
    assert model.relabel(ALL_LISTS[:40] + [None] * 20).classes_.tolist() == NAMES.tolist()


@pytest.mark.parametrize(
    "model",
    [
        AutoClassifier(n_kernels=4),
        LabeledSearchCV(make_pipeline(StandardScaler(), LapRLS()), {}, cv=2, scoring="f1_micro"),
        LabeledSearchCV(LapRLS(), {}, cv=LabeledKFold(2), scoring="average_precision"),
    ],
    ids=["auto", "pipeline", "search"],
)
def test_automatic_learner_and_searches_take_label_lists(model):
    expected = model.fit(X, MATRIX).predict_proba(X)
    assert_allclose(model.fit(X, LISTS).predict_proba(X), expected)
    assert model.classes_.tolist() == NAMES.tolist()


def test_experiments_take_label_lists():
    hidden = hide_labels(ALL_LISTS, share=0.5, random_state=0)
    matrix = hide_labels(TRUTH, share=0.5, random_state=0)
    assert hidden.tolist() == [None if np.isnan(row[0]) else set(NAMES[row == 1]) for row in matrix]
    actual, expected = (
        compare_learners(LapRLS(), X, y, share=0.5, n_draws=1, random_state=0).trials
        for y in (ALL_LISTS, TRUTH)
    )
    assert actual == expected


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LapRLS(), convert_rows(list, []), "rows of y are empty"),
        (LapRLS(), convert_rows(list, "?"), r"unlabeled='\?'"),
        (LapRLS(), [["a"], [], None] * 20, "only the label"),
        (LapRLS(), [[0.5], [1, 2], None] * 20, "fractions"),
        (LapRLSRegressor(), LISTS, "Use a classifier"),
    ],
)
def test_ambiguous_label_lists_raise(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


def test_marker_among_label_lists_can_be_named():
    model = LapRLS(unlabeled="?").fit(X, convert_rows(list, ["?"]))
    assert_allclose(model.decision_function(X), EXPECTED.decision_function(X))
