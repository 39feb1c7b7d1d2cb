import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import clean_outputs, every_model, in_rotation, outputs, short_name, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.exceptions import DataConversionWarning

from lapmcm import GraphSelector, LapMCM, LapRLS, LapRLSRegressor, LapSVM, TFMCMRegressor


@pytest.fixture
def pair(blobs):
    X, truth, y = blobs
    return X[truth < 2], y[truth < 2]


CLASSIFIERS = [each for each in every_model() if not is_regressor(each)]


@pytest.fixture(params=CLASSIFIERS, ids=short_name)
def classifier(request):
    return clone(request.param)


def recoded(y, first, second, marker):
    return [{0: first, 1: second, -1: marker}[label] for label in y]


#: Two classes, the marker, what holds them, and the parameter unlabeled.
FORMS = [
    (1, 2, -1, np.array, "auto"),
    (-1, 1, np.nan, np.array, "auto"),
    (0.0, 1.0, np.nan, np.array, "auto"),
    (False, True, None, list, "auto"),
    ("cat", "dog", None, list, "auto"),
    ("cat", "dog", np.nan, list, "auto"),
    ("cat", "dog", -1, list, "auto"),
    ("cat", "dog", pd.NA, lambda y: pd.Series(y, dtype="string"), "auto"),
    ("cat", "dog", None, lambda y: pd.Series(y, dtype="category"), "auto"),
    (3, 4, pd.NA, lambda y: pd.Series(y, dtype="Int64"), "auto"),
    (False, True, pd.NA, lambda y: pd.Series(y, dtype="boolean"), "auto"),
    ("cat", "dog", -1, lambda y: np.array(y, dtype=object), "auto"),
    ("cat", "dog", None, pl.Series, "auto"),
    ("cat", "dog", None, lambda y: pl.Series(y, dtype=pl.Categorical), "auto"),
    (False, True, None, pl.Series, "auto"),
    (3, 4, None, pl.Series, "auto"),
    (3, 4, 0, lambda y: np.ma.masked_equal(y, 0), "auto"),
    ("cat", "dog", pd.NA, list, pd.NA),
    ("cat", "dog", "", np.array, ""),
    (1, 2, 255, lambda y: np.array(y, dtype=np.uint8), 255),
    (-1, 1, 0, np.array, 0),
    (-1, 0, np.nan, np.array, None),
]


@pytest.mark.parametrize(("classifier", "form"), in_rotation(FORMS, CLASSIFIERS))
def test_every_form_of_the_labels_gives_the_same_model(classifier, form, pair):
    first, second, marker, container, unlabeled = form
    X, y = pair
    expected, given = clean_outputs(classifier, X, y), container(recoded(y, first, second, marker))
    getattr(classifier, "estimator", classifier).set_params(unlabeled=unlabeled)
    assert classifier.fit(X, given).classes_.tolist() == [first, second]
    assert_array_equal(classifier.labeled_, y != -1)
    assert_allclose(outputs(classifier, X), expected)
    if hasattr(classifier, "score"):
        wrong = np.flatnonzero(y == 0)[:3]
        y = np.where(np.isin(np.arange(len(y)), wrong), 1, y)
        found = classifier.score(X, container(recoded(y, first, second, marker)))
        assert found == pytest.approx(1 - 3 / np.sum(y != -1))


@pytest.mark.parametrize("container", [lambda y: y[:, None], lambda y: pd.DataFrame({"y": y})])
def test_a_column_of_labels_is_read_as_a_vector(model, container, pair):
    X, y = pair[0], targets_for(model, pair[1])
    expected = clean_outputs(model, X, y)
    with pytest.warns(DataConversionWarning):
        assert_allclose(outputs(model.fit(X, container(y)), X), expected)


@pytest.mark.parametrize(
    ("marker", "container"),
    [(None, list), (pd.NA, lambda y: pd.Series(y, dtype="Float64")), (None, pl.Series)],
)
@pytest.mark.parametrize("learner", [LapRLSRegressor, TFMCMRegressor])
def test_every_form_of_real_targets_gives_the_same_model(learner, marker, container, pair):
    X, y = pair
    expected = learner().fit(X, recoded(y, 0.5, -1.0, np.nan)).transduction_
    found = learner().fit(X, container(recoded(y, 0.5, -1.0, marker))).transduction_
    assert_allclose(found, expected)


def test_minus_one_beside_plus_one_is_a_class(blobs):
    X, truth, _ = blobs
    model = LapRLS().fit(X, np.where(truth == 1, 1, -1))
    assert model.labeled_.all()
    assert model.classes_.tolist() == [-1, 1]


def test_score_keeps_the_meaning_that_minus_one_had_in_fit(blobs):
    X, truth, y = blobs
    signs = np.where(truth == 1, 1, -1)
    assert LapMCM().fit(X, y).score(X, np.where(truth == 2, -1, 1)) == 0.5
    assert LapMCM().fit(X, signs).score(X, np.full(90, -1)) == pytest.approx(2 / 3)


def test_minus_one_is_a_value_in_regression(pair):
    X, y = pair
    assert LapRLSRegressor().fit(X, y).labeled_.all()


@pytest.mark.parametrize(
    ("codes", "cause"),
    [
        ((0, 0, -1), "one class"),
        ((1, 1, np.nan), "one class"),
        ((-1, -1, -1), "no labelled rows"),
        ((np.nan, np.nan, np.nan), "no labelled rows"),
        ((0.5, 1.5, np.nan), "continuous"),
        (("cat", "dog", "-1"), "unlabeled='-1'"),
        (("cat", "dog", ""), "unlabeled=''"),
        (("cat", 3, None), "int and str"),
    ],
)
@pytest.mark.parametrize("container", [list, np.array])
def test_unusable_labels_name_the_cause(classifier, pair, codes, cause, container):
    X, y = pair
    if isinstance(classifier, GraphSelector) and cause == "no labelled rows":
        pytest.skip("it needs none")
    with pytest.raises(ValueError, match=cause):
        classifier.fit(X, container(recoded(y, *codes)))


@pytest.mark.parametrize("learner", [LapMCM, LapRLS, LapSVM])
def test_a_weight_of_zero_is_an_unlabelled_row(learner, blobs):
    X, truth, y = blobs
    weighted = learner().fit(X, truth, sample_weight=7.0 * (y != -1))
    assert_allclose(weighted.decision_function(X), learner().fit(X, y).decision_function(X))


def test_weights_enter_the_loss_as_a_weighted_mean(pair):
    X, y = pair
    weights = np.linspace(0.1, 3, len(y))
    model = LapRLS(gamma_a=0.01).fit(X, y, sample_weight=weights)
    squares = (model.decision_function(X) - (2 * y - 1)) ** 2
    expected = np.average(squares[y != -1], weights=weights[y != -1])
    assert model.result_.terms["loss"] == pytest.approx(expected)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.5}])
def test_class_weights_multiply_the_sample_weights(class_weight, blobs):
    X, weights = blobs[0], np.linspace(0.1, 3, 90)
    y = np.where(np.arange(90) % 2, -1, np.arange(90) % 5 % 3)  # Labels that conflict.
    totals = np.bincount(y[y != -1], weights[y != -1])
    factors = 1 / totals if class_weight == "balanced" else np.array([5, 1, 0.5])
    by_class = LapRLS(gamma_a=0.01, class_weight=class_weight).fit(X, y, weights)
    by_row, without = (LapRLS(gamma_a=0.01).fit(X, y, w) for w in (weights * factors[y], weights))
    assert_allclose(by_class.dual_coef_, by_row.dual_coef_, atol=1e-9)
    assert not np.allclose(by_class.dual_coef_, without.dual_coef_, atol=0.01)
