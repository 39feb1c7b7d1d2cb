"""Tables as they come: what each kind of column becomes, and what the plain learners say."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits, load_wine

from lapmcm import AutoClassifier, AutoRegressor, LapRLS, load, save
from lapmcm._inputs import TableEncoder
from lapmcm.graph import KNNGraph, RadiusGraph

N, RANDOM = 80, np.random.default_rng(0)
START = dt.datetime(2024, 1, 1)
COLUMNS = {
    "order_id": list(range(500, 500 + N)),
    "code": [f"A{k:04x}" for k in range(N)],
    "weight": [None if k % 9 == 0 else v for k, v in enumerate(RANDOM.normal(900, 50, N).tolist())],
    "price": ["unknown" if k == 3 else f"${1000 + 7 * k:,}" for k in range(N)],
    "colour": [("red", "green", "blue", None)[k % 4] for k in range(N)],
    "paid": [(True, False, None)[k % 3] for k in range(N)],
    "sent": [START + dt.timedelta(days=int(k)) for k in RANDOM.integers(100, size=N)],
    "due": [f"2024-03-{1 + k % 5:02}" for k in range(N)],
    "note": [" ".join(RANDOM.choice(["late", "big", "wet", "lost", "new"], 6)) for _ in range(N)],
    "vector": RANDOM.normal(size=(N, 3)).tolist(),
    "shop": ["north"] * N,
}
READINGS = {
    "order_id": "left out, since it holds identifiers",
    "code": "left out, since it holds identifiers",
    "weight": "numbers, standardised, with empty cells",
    "price": "numbers, standardised, with empty cells",
    "colour": "3 categories, with empty cells",
    "paid": "numbers, standardised, with empty cells",
    "sent": "dates, with their phase in the week",
    "due": "dates",
    "note": "text, by 17 terms",
    "vector": "vectors of 3 numbers",
    "shop": "left out, since it does not vary",
}
FRAME = pd.DataFrame(COLUMNS)
IS_RED = np.arange(N) % 4 == 0
WINE, DIGITS = load_wine().data, load_digits().data[:200]


def features(X):
    found = TableEncoder.fit(X)[1]
    return found.toarray() if sparse.issparse(found) else found


@pytest.mark.parametrize("frame", [FRAME, FRAME.convert_dtypes(), pl.DataFrame(COLUMNS)])
def test_each_kind_of_column_is_read_alike_from_any_frame(frame):
    encoder, found = TableEncoder.fit(frame)
    assert dict(encoder.readings()) == READINGS
    assert_allclose(found, features(FRAME), atol=1e-12)
    assert_allclose(encoder(frame[5:6]), found[5:6], atol=1e-12)


@pytest.mark.parametrize("learner", [AutoClassifier, AutoRegressor])
def test_a_table_is_learnt_summarised_and_saved(learner, tmp_path):
    y = np.where(np.arange(N) < 50, IS_RED, np.nan)
    model = learner(n_kernels=64).fit(FRAME, y)
    assert model.score(FRAME[50:], IS_RED[50:] * 1.0) > 0.9
    assert FRAME.columns[model.column_shares_.argmax()] == "colour"
    assert model.column_shares_.sum() == pytest.approx(1) and not model.column_shares_[:2].any()
    assert all(f"{name}: {reading}\n" in model.summary() for name, reading in READINGS.items())

    new = FRAME[:4].assign(order_id=None, due=np.nan, vector=None, note="never seen", price="n/a")
    new = new.assign(colour=["RED ", "mauve", None, "blue"])
    found = model.predict(new)
    assert found[0] > 0.5 > found[2:].max() and np.isfinite(found[1])
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert_array_equal(loaded.predict(new), found)
    assert loaded.summary() == model.summary()
    assert_allclose(loaded.relabel(y).transduction_, model.transduction_)


def test_a_lazy_frame_and_periods_are_read():
    frame = pl.DataFrame(COLUMNS).select("colour", "weight").lazy()
    assert AutoClassifier(n_kernels=1).fit(frame, IS_RED).score(frame, IS_RED) == 1
    months = pd.DataFrame({"month": pd.period_range("2020-01", periods=30, freq="M")})
    assert_array_equal(features(months), features(months["month"].dt.to_timestamp().to_frame()))


def test_no_unit_of_a_narrow_array_matters():
    assert_allclose(features(WINE * np.logspace(-6, 6, 13) + 5), features(WINE), atol=1e-6)
    wide = np.c_[WINE, WINE**2]
    assert_allclose(features(wide * np.logspace(-3, 3, 26)), features(wide), atol=1e-9)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, pd.DataFrame])
def test_pixels_stay_as_they_are_and_one_odd_column_joins_their_unit(form):
    assert_array_equal(features(form(DIGITS)), DIGITS)
    for factor in (1e4, 1e-4):
        found = features(form(np.c_[DIGITS, factor * np.arange(200)]))
        assert_array_equal(found[:, :-1], DIGITS)
        assert 1 < found[:, -1].std() <= DIGITS.std(axis=0).max()


def test_a_lone_column_of_vectors_is_their_array():
    assert_array_equal(features(pd.DataFrame({"embedding": list(DIGITS)})), DIGITS)


def test_a_masked_cell_is_empty_and_a_fill_value_moves_no_other_row():
    hidden = RANDOM.random(WINE.shape) < 0.1
    masked = np.ma.array(np.where(hidden, -9999, WINE), mask=hidden)
    assert_array_equal(features(masked), features(np.where(hidden, np.nan, WINE)))
    found = features(np.r_[WINE, np.full((1, 13), 1e37)])
    assert found[:-1].std(axis=0).min() > 0.5 and found.max() == 100


def test_a_category_keeps_its_meaning_when_its_type_changes():
    encoder, found = TableEncoder.fit(pd.DataFrame({"grade": pd.Categorical([1, 2, 3] * 4)}))
    assert_array_equal(encoder(pd.DataFrame({"grade": [2.0, np.nan]})), [found[1], [0, 0, 0]])


def test_a_count_of_the_rows_is_no_identifier_unless_its_name_says_so():
    frame = pd.DataFrame({name: np.arange(30) for name in ("day", "paid", "PassengerId")})
    assert TableEncoder.fit(frame)[0].sources.tolist() == [0, 1]


@pytest.mark.parametrize("graph", [RadiusGraph(50), KNNGraph(metric="cosine")])
def test_a_graph_that_depends_on_the_units_gets_them(graph):
    model = AutoRegressor(graph=graph, n_kernels=1).fit(WINE[:30], WINE[:30, 0])
    assert_array_equal(model.X_fit_, WINE[:30])


@pytest.mark.parametrize(
    ("name", "cell", "cause"),
    [
        ("weight", "heavy", "'weight' of X is read as numbers, but holds 'heavy'"),
        ("weight", np.inf, "holds 'infinity'"),
        ("sent", "soon", "'sent' of X is read as dates, but holds 'soon'"),
        ("vector", [1.0], "'vector' of X holds vectors of 3 numbers"),
    ],
)
def test_a_new_cell_that_cannot_be_read_is_named(name, cell, cause):
    with pytest.raises(ValueError, match=cause):
        TableEncoder.fit(FRAME)[0](FRAME[:1].assign(**{name: [cell]}))


def test_a_table_of_identifiers_is_refused():
    with pytest.raises(ValueError, match="no column to learn from: 'code' is left out"):
        AutoClassifier().fit(FRAME[["code"]], IS_RED)


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("name", "content"),
    [("colour", "text"), ("sent", "dates"), ("weight", "empty"), ("vector", "vectors")],
)
def test_a_plain_learner_names_the_column_and_the_remedy(kind, name, content):
    frame = kind({"order_id": COLUMNS["order_id"], name: COLUMNS[name]})
    with pytest.raises(ValueError, match=f"'{name}' of X holds {content}.*AutoRegressor"):
        LapRLS().fit(frame, IS_RED)


def test_a_plain_learner_does_not_read_beneath_a_mask():
    with pytest.raises(ValueError, match="column 12 of X holds empty or masked cells"):
        LapRLS().fit(np.ma.masked_greater(WINE[:N], 1500), IS_RED)
