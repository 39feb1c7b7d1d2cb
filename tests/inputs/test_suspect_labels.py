"""Labels that can be read, but that mean something else."""

import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from cases import outputs, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_blobs
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lapmcm import LaplacianEigenmapClassifier, LapMCM, LapRLS, LapRLSCV, LapRLSRegressor
from lapmcm.graph import MultiViewGraph
from lapmcm.model_selection import LabeledKFold

pytestmark = pytest.mark.filterwarnings("error::lapmcm.exceptions.InputWarning")


def named(y, *names):
    return np.array(names)[y]


@pytest.mark.parametrize(
    "marker", ["?", "NA", " n/a", "Unknown", "unlabelled", "NULL", "-999", "None", "-"]
)
def test_a_likely_marker_among_names_is_refused(marker, blobs):
    X, _, y = blobs
    y = named(y, "a", "b", "c", marker)
    for call in (LapRLS().fit, lambda X, y: list(LabeledKFold().split(X, y))):
        with pytest.raises(ValueError, match=re.escape(f"unlabeled={marker!r}")):
            call(X, y)
    assert len(LapRLS(unlabeled=marker).fit(X, y).classes_) == 3
    assert len(LapRLS(unlabeled=None).fit(X, y).classes_) == 4


def test_several_markers(blobs):
    X, _, y = blobs
    y = np.where(np.arange(90) % 3 == 1, "?", named(y, "a", "b", "c", "unknown"))
    with pytest.raises(ValueError, match=r"unlabeled=\['\?', 'unknown'\]"):
        LapRLS().fit(X, y)
    assert LapRLS(unlabeled=["?", "unknown"]).fit(X, y).labeled_.sum() == 30


def test_score_takes_no_marker_for_a_wrong_class(blobs):
    X, _, y = blobs
    with pytest.raises(ValueError, match="'Unknown'"):
        LapRLS().fit(X, named(y, "a", "b", "c", None)).score(X, named(y, "a", "b", "c", "Unknown"))


def test_classes_that_are_signs_hide_no_marker(blobs):
    with pytest.raises(ValueError, match=r"y holds '\?'"):
        LapRLS().fit(blobs[0], named(blobs[2], "+", "-", "0", "?"))


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.uint32, np.uint64])
def test_a_minus_one_that_wrapped_round_is_refused(kind, blobs):
    X, _, y = blobs
    with pytest.raises(ValueError, match="-1 in an unsigned type"):
        LapRLS().fit(X, y.astype(kind))


@pytest.mark.parametrize("marker", [-1, -9999, 9.96921e36])
def test_a_marker_among_real_targets_is_refused(marker, blobs):
    X, _, y = blobs
    with pytest.raises(ValueError, match="marks unlabelled rows"):
        LapRLSRegressor().fit(X, np.where(y < 0, marker, 5 + X[:, 0]))


@pytest.mark.parametrize("fill", [9.96921e36, -999])
def test_a_single_fill_value_among_real_targets_is_refused(fill, blobs):
    with pytest.raises(ValueError, match=re.escape(f"unlabeled={float(fill)}")):
        LapRLSRegressor().fit(blobs[0], np.r_[fill, np.nan, blobs[0][2:, 0]])


def test_a_target_that_is_often_at_its_bound_is_not(blobs):
    X, _, y = blobs
    targets = np.where(y < 0, np.nan, X[:, 0].round().clip(min=0) - 1)
    assert_array_equal(LapRLSRegressor().fit(X, targets).labeled_, y >= 0)


@pytest.mark.parametrize(
    "names",
    [
        *((253, 254, 255), (-4, -3, -2), (0, 10, 100), (1, 2, 99), (0, 255, 255)),
        *(("+", "-", "0"), ("1", "10", "x"), ("none", "mild", "severe"), ("known", "unknown") * 2),
    ],
)
def test_ordinary_classes_are_not(names, blobs):
    X, truth, y = blobs
    assert LapRLS().fit(X, named(truth, *names), y >= 0).classes_.tolist() == sorted(set(names))


@pytest.mark.parametrize(
    ("unlabeled", "names"),
    [("-1", (0, 1, 2, -1)), (-1, ("a", "b", "c", "-1")), ("unknown", ("a", "b", "c", "Unknown "))],
)
def test_a_marker_matches_in_another_spelling(unlabeled, names, blobs):
    X, _, y = blobs
    assert_array_equal(LapRLS(unlabeled=unlabeled).fit(X, named(y, *names)).labeled_, y >= 0)


@pytest.mark.parametrize(
    ("unlabeled", "names", "hint"),
    [
        (-1, ("a", "b", "c", "?"), r"y holds '\?'"),
        (9, (0, 1, 2, -999), "y holds -999"),
        (9, (0, 1, 2, -1), "y holds -1"),
        ("later", ("a", "b", "c", "to do"), "every row counts"),
    ],
)
def test_a_marker_that_matches_nothing_is_refused(unlabeled, names, hint, blobs):
    with pytest.raises(ValueError, match=f"matches nothing, and {hint}"):
        LapRLS(unlabeled=unlabeled).fit(blobs[0], named(blobs[2], *names))
    assert (
        LapRLS(unlabeled=unlabeled).fit(blobs[0], named(blobs[2], 0, 1, 2, np.nan)).labeled_.any()
    )


@pytest.mark.parametrize(
    "pair", [("cat", "Cat "), ("B cell", "B  cell"), ("caf\u00e9", "cafe\u0301")]
)
def test_one_class_in_two_spellings_is_one(pair, blobs):
    X, truth, y = blobs
    clean = named(y, pair[0], "dog", "eel", None)
    typed = np.where(np.arange(90) == np.flatnonzero(y == 0)[0], pair[1], clean)
    model = LapRLS().fit(X, typed)
    assert_array_equal(model.transduction_, LapRLS().fit(X, clean).transduction_)
    assert model.score(X, named(truth, pair[1], "DOG", " eel")) == 1


@pytest.mark.parametrize("pair", [("a", "A"), ("1.1", "1.10"), ("AaBb", "AABB")])
def test_what_may_be_one_class_or_two_is_refused(pair, blobs):
    X, y = blobs[0], named(blobs[2], *pair, "dog", None)
    with pytest.raises(ValueError, match="one class or two"):
        LapRLS().fit(X, y)
    model = LapRLS(unlabeled=None).fit(X, y)
    assert (len(model.classes_), model.score(X, y)) == (3, 1)


def test_one_hot_rows_of_zeros_are_refused(blobs):
    X, _, y = blobs
    one_hot = pd.get_dummies(named(y, "a", "b", "c", None))
    with pytest.raises(ValueError, match="60 rows of y have no 1"):
        LapRLS().fit(X, one_hot)
    assert LapRLS(unlabeled=None).fit(X, one_hot).labeled_.all()
    assert_array_equal(LapRLS().fit(X, one_hot, y >= 0).labeled_, y >= 0)


def test_a_missing_date_is_unlabelled(blobs):
    X, truth, y = blobs
    days = np.array(["2020-01-01", "2021-01-01", "2022-01-01", "NaT"], "datetime64[s]")
    for form in (np.array, pd.Series, lambda values: pl.Series(values.astype("datetime64[ms]"))):
        assert_array_equal(LapRLS().fit(X, form(days[y])).transduction_, days[truth])
    zoned = pd.Series(days).dt.tz_localize("UTC").to_numpy()
    assert_array_equal(LapRLS().fit(X, zoned[y]).transduction_, zoned[truth])


@pytest.mark.parametrize(
    "form",
    [
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.array(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="Int64").astype("category"),
        lambda y: pd.Series(y, dtype="int64[pyarrow]"),
        pl.Series,
        lambda y: pl.DataFrame({"y": y}),
        lambda y: pd.DataFrame({0: pd.array(y, dtype="Int64")}),
        pa.array,
        lambda y: pa.chunked_array([y]),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_nullable_integers_stay_integers(form, blobs):
    X, truth, y = blobs
    model = LapRLS().fit(X, form([None if each < 0 else 2**53 + int(each) for each in y]))
    assert_array_equal(model.transduction_, 2**53 + truth, strict=True)


def test_row_numbers_in_another_order_are_refused_by_every_model(model, blobs):
    X, y = blobs[0], targets_for(model, blobs[2])
    with pytest.raises(ValueError, match=r"index of y.*y.reindex\(X.index\).*y.to_numpy"):
        model.fit(pd.DataFrame(X), pd.Series(y).sort_values())


def test_every_indexed_argument_is_matched_by_name(blobs):
    X, y, weights = pd.DataFrame(blobs[0], range(90, 0, -1)), blobs[2], np.linspace(1, 9, 90)

    def fitted(form):
        model = LapRLS(gamma_a=0.1, graph=MultiViewGraph(4, 2, random_state=0))
        model.fit(X, form(y), form(weights), views=[form(blobs[0][:, 0])], node_data={"y": form(y)})
        return np.r_[outputs(model, X).ravel(), model.score(X, form(y.clip(max=1)), form(weights))]

    assert_allclose(fitted(lambda each: pd.Series(each, X.index).sort_values()), fitted(np.array))


def test_an_index_that_only_partly_agrees_is_refused(blobs):
    X, y = pd.DataFrame(blobs[0], range(100, 190)), blobs[2]
    with pytest.raises(ValueError, match="index of y"):
        LapRLS().fit(X, pd.Series(y, range(101, 191)))


@pytest.mark.parametrize("index", [range(0, 180, 2), [f"row {k}" for k in range(90)]])
def test_a_frame_that_has_lost_its_index_is_paired_by_position(index, blobs):
    X, truth, y = blobs
    assert_array_equal(LapRLS().fit(pd.DataFrame(X), pd.Series(y, index)).transduction_, truth)
    assert_array_equal(LapRLS().fit(pd.DataFrame(X, index), pd.Series(y)).transduction_, truth)


def test_the_labelled_rows_alone_may_be_given_by_index(blobs):
    X, y = pd.DataFrame(blobs[0], index=range(90, 0, -1)), blobs[2]
    few, expected = pd.Series(y, X.index)[y >= 0], LapRLS().fit(X, y).dual_coef_
    for form in (few.sort_index(), few.to_dict()):
        assert_allclose(LapRLS().fit(X, form).dual_coef_, expected)


@pytest.mark.parametrize(
    "wrapper",
    [
        VotingClassifier([("a", LapRLS()), ("b", make_pipeline(StandardScaler(), LapMCM()))]),
        BaggingClassifier(LapRLS(), 2, random_state=0),
        CalibratedClassifierCV(LapRLS(), cv=2),
        CalibratedClassifierCV(LapRLS(), cv=2, ensemble=False),
        OneVsRestClassifier(LapRLS()),
    ],
    ids=lambda wrapper: type(wrapper).__name__,
)
def test_a_wrapper_that_takes_the_marker_for_a_class_is_named(wrapper, blobs):
    X, truth, y = blobs
    with pytest.raises(ValueError, match=f"{type(wrapper).__name__} takes -1 for a class"):
        wrapper.fit(X, y)
    assert wrapper.fit(X, LapRLS().fit(X, y).transduction_).score(X, truth) > 0.95


def test_a_marker_that_was_recoded_elsewhere_is_noticed():
    X, truth = make_blobs(400, random_state=0)
    with pytest.raises(ValueError, match=r"90% of them as 0.*unlabeled=0"):
        LapRLS().fit(X, np.where(np.arange(400) % 10 == 0, truth + 1, 0))
    LapRLS().fit(np.r_[X, X[:9] + 30], np.r_[np.zeros(400), np.ones(9)])


def test_the_wrappers_that_keep_the_marker_are_quiet(blobs):
    X, truth, y = blobs
    pipeline = make_pipeline(StandardScaler(), LapRLS())
    search = GridSearchCV(pipeline, {"laprls__gamma_i": [1, 9]}, cv=LabeledKFold(2))
    frozen = FrozenEstimator(search.fit(X, y).best_estimator_)
    calibrated = CalibratedClassifierCV(frozen, cv=2).fit(X[y < 0], truth[y < 0])
    assert calibrated.score(X, truth) == 1


@pytest.mark.parametrize(
    "classifier",
    [LapRLS(gamma_a=0.1), LapRLSCV(gamma_a=0.1), LaplacianEigenmapClassifier(n_components=2)],
    ids=repr,
)
def test_the_labels_that_were_overruled_are_exposed(classifier, blobs):
    X, truth, y = blobs
    assert not classifier.fit(X, y).overruled_.any()
    y[6] = (y[6] + 1) % 3
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        classifier.fit(X, y)
    assert_array_equal(classifier.overruled_, np.arange(90) == 6)
    assert classifier.transduction_[6] == truth[6]


@pytest.mark.parametrize("index", [[np.nan, 1.0] * 45, pd.array([None, "a"] * 45, "string")])
def test_equal_indexes_may_repeat_and_have_gaps(index, blobs):
    X, truth, y = blobs
    assert_array_equal(
        LapRLS().fit(pd.DataFrame(X, index), pd.Series(y, index)).transduction_, truth
    )
