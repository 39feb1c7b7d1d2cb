"""Durations, 64-bit integers, structured arrays and scikit-learn's output configuration."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from cases import outputs, targets_for
from numpy.lib.recfunctions import unstructured_to_structured
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_moons

from lapmcm import AutoClassifier, GraphSelector, LapRLS, LapRLSRegressor, save
from lapmcm._inputs import TableEncoder
from lapmcm.graph import KNNGraph, StructuredGraph
from lapmcm.model_selection import hide_labels

X, TRUTH = make_moons(40, noise=0.1, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
MILLISECONDS = np.round(1000 * (X + 2)).astype(np.int64)
DURATIONS = MILLISECONDS.astype("m8[ms]")
RECORDS = unstructured_to_structured(X, names=["u", "v"])
TIME_CONTAINERS = {
    "array": np.asarray,
    "rows": list,
    "scalars": lambda times: [list(row) for row in times],
    "objects": lambda times: np.array([list(row) for row in times], dtype=object),
    "structured": lambda times: np.rec.fromarrays(times.T, names="u,v"),
    "pandas": pd.DataFrame,
    "pandas-arrow": lambda times: pd.DataFrame(times).convert_dtypes(dtype_backend="pyarrow"),
    "polars": lambda times: pl.DataFrame({"u": times[:, 0].copy(), "v": times[:, 1].copy()}),
    "arrow": lambda times: pa.table({"u": times[:, 0].copy(), "v": times[:, 1].copy()}),
}


@pytest.mark.parametrize("kind", ["m", "M"])
@pytest.mark.parametrize("container", TIME_CONTAINERS)
def test_times_raise_where_only_numbers_are_read(container, kind):
    times = MILLISECONDS.astype(f"{kind}8[ms]")
    times[5, 0] = "NaT"
    rows = TIME_CONTAINERS[container](times)
    calls = [
        lambda: LapRLS().fit(rows, Y),
        lambda: LapRLS().fit(X, Y).predict(rows),
        lambda: KNNGraph().build(rows),
        lambda: LapRLS().fit(X, Y, views=[rows]),
    ]
    for call in calls:
        with pytest.raises(ValueError, match=r"holds (dates|durations)"):
            call()


def test_duration_target_raises():
    with pytest.raises(ValueError, match="y holds dates or durations"):
        LapRLSRegressor().fit(X, pd.Series(DURATIONS[:, 0]).where(Y >= 0))


@pytest.mark.parametrize("container", TIME_CONTAINERS)
def test_encoder_reads_durations_in_any_unit(container):
    durations = DURATIONS.copy()
    durations[5, 0] = "NaT"
    expected = TableEncoder.fit(np.where(np.isnat(durations), np.nan, MILLISECONDS))[1]
    encoder, features = TableEncoder.fit(TIME_CONTAINERS[container](durations))
    assert_allclose(features, expected, atol=1e-9)
    assert_allclose(encoder(TIME_CONTAINERS[container](durations.astype("m8[ns]"))), features)


@pytest.mark.parametrize(
    "container",
    [
        pd.DataFrame,
        pl.DataFrame,
        pa.table,
        lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    ],
)
@pytest.mark.parametrize("first_id", [np.int64(2**60), np.uint64(2**63)])
def test_consecutive_64_bit_ids_are_left_out(container, first_id):
    ids = first_id + np.arange(40, dtype=first_id.dtype)
    columns = {"id": ids, "u": X[:, 0].copy(), "size": MILLISECONDS[:, 1] * 2**50}
    encoder, features = TableEncoder.fit(container(columns))
    assert "identifiers" in dict(encoder.readings())["id"]
    assert_allclose(features, TableEncoder.fit(np.c_[X[:, 0], MILLISECONDS[:, 1]])[1])


@pytest.mark.parametrize("estimator", [LapRLS(), AutoClassifier(n_kernels=2)], ids=repr)
def test_structured_array_is_read_like_a_frame(estimator):
    frame = pd.DataFrame(RECORDS)
    frame_model = clone(estimator).fit(frame, Y)
    model = clone(estimator).fit(RECORDS, Y)
    expected = frame_model.decision_function(frame[:9])
    assert_allclose(model.decision_function(RECORDS[:9]), expected)
    assert_allclose(model.decision_function(frame[:9]), expected)
    assert_allclose(frame_model.decision_function(RECORDS[:9]), expected)
    matches_names = isinstance(model, AutoClassifier)
    if matches_names:
        assert_allclose(model.decision_function(RECORDS[["v", "u"]][:9]), expected)
    for names in [["u"]] if matches_names else [["v", "u"], ["u"]]:
        with pytest.raises(ValueError, match=r"but the fit had \['u', 'v'\]"):
            model.predict(RECORDS[names])


def test_selector_transforms_a_structured_array():
    selector = GraphSelector(n_features=1).fit(RECORDS, Y)
    assert_allclose(selector.transform(RECORDS), X[:, selector.get_support()])


def test_selector_refuses_reordered_integer_names():
    frame = pd.DataFrame(X, columns=[2021, 2022])
    with pytest.raises(ValueError, match="in the same order"):
        GraphSelector(n_features=1).fit(frame, Y).transform(frame[[2022, 2021]])


def test_currency_target_is_parsed():
    prices = np.where(Y >= 0, MILLISECONDS[:, 0], np.nan)
    texts = [None if np.isnan(price) else f"${price:,.0f}" for price in prices]
    expected = LapRLSRegressor().fit(X, prices).transduction_
    assert_allclose(LapRLSRegressor().fit(X, texts).transduction_, expected)


def test_structured_array_may_have_a_field_of_vectors():
    records = np.zeros(40, [("position", float, 2)])
    records["position"] = X
    assert_allclose(TableEncoder.fit(records)[1], TableEncoder.fit(X)[1])


def test_transform_output_does_not_change_a_model(model):
    y = targets_for(model, Y)
    expected = outputs(clone(model).fit(X, y), X)
    with sklearn.config_context(transform_output="pandas"):
        assert_allclose(outputs(model.fit(X, y), X), expected)


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_transform_output_does_not_change_encoders_or_builders(output):
    def compute_results():
        return [
            TableEncoder.fit(pd.DataFrame({"u": X[:, 0], "color": ["red", "blue"] * 20}))[1],
            StructuredGraph(2).build(X).degrees,
        ]

    expected_results = compute_results()
    with sklearn.config_context(transform_output=output):
        for actual, expected in zip(compute_results(), expected_results, strict=True):
            assert_allclose(actual, expected)


@pytest.mark.filterwarnings("error:Stored array")
@pytest.mark.parametrize(("field_count", "prefix"), [(600, "f"), (4000, "field_"), (600, "列")])
def test_wide_structured_array_is_saved(field_count, prefix, reloaded):
    records = np.ones(40, [(f"{prefix}{index}", "i1") for index in range(field_count)])
    model = reloaded(LapRLS().fit(X, Y, node_data={"records": records}))
    loaded_records = model._fit.inputs.dataset.node_data["records"]
    assert loaded_records.dtype == records.dtype
    assert loaded_records.tobytes() == records.tobytes()


def test_save_refuses_a_header_that_load_would_refuse(tmp_path):
    records = np.zeros(40, [("a" * 2**18, float), ("b", float)])
    with pytest.raises(TypeError, match=r"structured array of 2 fields in .*records"):
        save(LapRLS().fit(X, Y, node_data={"records": records}), tmp_path / "model")
    assert not list(tmp_path.iterdir())
