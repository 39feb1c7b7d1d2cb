"""Categories, text, ``column_types``, and the matching of columns between fit and predict."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from lapmcm import AutoClassifier, AutoRegressor, LapRLSRegressor
from lapmcm._inputs import TableEncoder
from lapmcm.comparison import compare_learners
from lapmcm.model_selection import LabeledSearchCV, suggest_first_labels

RANDOM = np.random.default_rng(0)
MATRIX = RANDOM.normal(size=(30, 3))
CODES = np.arange(30) % 3
LEVELS = ["low", "medium", "high"]
GRADES = pd.Categorical.from_codes(CODES[::-1], LEVELS, ordered=True)
COLUMN_NAMES = {
    "strings": ["a", "b", "c"],
    "integers": [2021, 2022, 2023],
    "default": [0, 1, 2],
    "tuples": pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)]),
}


def encode(X, **options):
    return TableEncoder.fit(X, **options)[1]


def draw_tokens(vocabularies):
    """Return three tokens for each of 30 rows, from the vocabulary of the row's parity."""
    return [RANDOM.permutation(vocabularies[row % 2].split())[:3].tolist() for row in range(30)]


TAGS = draw_tokens(["python pandas numpy flask scipy", "css html react jquery webpack"])
CHINESE = draw_tokens(["足球 比赛 球队 冠军 教练 联赛", "股票 银行 利率 投资 基金 市场"])


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"grade": GRADES}),
        pl.DataFrame({"grade": list(GRADES)}, schema={"grade": pl.Enum(LEVELS)}),
        pa.table({"grade": GRADES}),
        pa.table({"grade": GRADES}).to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_ordered_categorical_is_encoded_as_its_ranks(frame):
    encoder, features = TableEncoder.fit(frame)
    assert_allclose(features, encode(GRADES.codes[:, None]))
    assert_allclose(encoder(pd.DataFrame({"grade": list(GRADES[:2])})), features[:2])
    assert encode(frame, column_types={"grade": "category"}).shape == (30, 3)


@pytest.mark.parametrize(
    "cells",
    [
        ["True", "False", "unknown"],
        ["yes", "no", "maybe"],
        ["Y", "N", "?"],
        ["TRUE", "false", "1", "no"],
        [True, False, None],
        [1, 0, 1],
    ],
)
@pytest.mark.parametrize("new_cells", [[True, False], ["true", "FALSE"], [1, 0], ["Yes", "No"]])
def test_booleans_match_in_any_spelling(cells, new_cells):
    encoder, features = TableEncoder.fit(pd.DataFrame({"flag": cells * 4}))
    assert_allclose(encoder(pd.DataFrame({"flag": new_cells})), features[:2])
    assert_allclose(encoder(pl.DataFrame({"flag": new_cells})), features[:2])


def test_boolean_for_unknown_words_is_refused():
    encoder = TableEncoder.fit(pd.DataFrame({"flag": ["WAHR", "FALSCH"]}))[0]
    with pytest.raises(ValueError, match=r"'flag' of X has the categories \['falsch', 'wahr'\]"):
        encoder(pd.DataFrame({"flag": [True]}))


@pytest.mark.parametrize("cells", [[1, 2, 3], ["01", "2", "x"]])
@pytest.mark.parametrize("new_cells", [[1, 2], [1.0, 2.0], ["1", "2.0"]])
def test_integer_codes_match_in_any_dtype(cells, new_cells):
    frame = pd.DataFrame({"code": cells})
    encoder, features = TableEncoder.fit(frame, column_types={"code": "category"})
    assert features.shape == (3, 3)
    assert_allclose(encoder(pd.DataFrame({"code": new_cells})), features[:2])


@pytest.mark.parametrize("join", [list, set, str, "|".join, ",".join, "; ".join])
def test_tags_are_encoded_as_words(join):
    expected = encode(
        pd.DataFrame({"tags": list(map(" ".join, TAGS * 2))}), column_types={"tags": "text"}
    )
    features = encode(pd.DataFrame({"tags": list(map(join, TAGS * 2))}))
    assert_allclose(features @ features.T, expected @ expected.T, atol=1e-8)


@pytest.mark.parametrize("tokens", [TAGS, CHINESE])
def test_text_without_spaces_separates_its_topics(tokens):
    features = encode(["".join(row) for row in tokens])
    scores = np.linalg.svd(features, full_matrices=False)[0][:, 0]
    assert_array_equal(scores * scores[0] > 0, np.arange(30) % 2 == 0)


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series, pl.Series, pa.array])
def test_strings_as_x_are_one_column(container):
    texts = [" ".join(["about", *row]) for row in TAGS]
    expected = encode(pd.DataFrame({"text": texts}))
    encoder, features = TableEncoder.fit(container(texts))
    assert_allclose(features, expected)
    assert_allclose(encoder(texts[:1]), expected[:1])


def test_search_takes_strings_and_reads_them_for_each_column_types():
    texts = [f"{' '.join(row)} number {index}" for index, row in enumerate(TAGS)]
    grid = {"column_types": [{0: "category"}, {0: "text"}]}
    model = AutoClassifier(n_kernels=1, self_training=0)
    search = LabeledSearchCV(model, grid, cv=2).fit(texts, np.arange(30) % 2)
    assert search.best_params_ == {"column_types": {0: "text"}}
    assert search.predict(["pandas numpy", "html css"]).tolist() == [0, 1]


def test_comparison_takes_strings_and_reads_them_for_each_learner():
    texts = [f"{' '.join(row)} number {index}" for index, row in enumerate(TAGS)]
    learners = {
        name: AutoClassifier(n_kernels=1, self_training=0, column_types={0: name})
        for name in ("category", "text")
    }
    options = {"per_class": 4, "n_draws": 1, "test_size": 10}
    scores = compare_learners(learners, texts, np.arange(30) % 2, **options)
    assert scores.to_frame()["mean"].tolist() == [0.5, 1.0]


def test_first_labels_follow_column_types():
    frame = pd.DataFrame({"code": CODES, "day": [f"01/0{1 + row % 2}/2024" for row in range(30)]})
    rows = suggest_first_labels(frame, 3, column_types={"code": "category", "day": "drop"})
    assert sorted(CODES[rows]) == [0, 1, 2]


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_column_types_takes_indices_of_an_array(container):
    X = container(np.c_[MATRIX[:, :2], CODES])
    encoder, features = TableEncoder.fit(X, column_types={1: "drop", 2: "category"})
    assert encoder.sources.tolist() == [0, 2, 2, 2]
    assert_allclose(encoder(X), features)


def test_column_types_keeps_an_identifier_and_makes_a_dropped_column_optional():
    frame = pd.DataFrame({"leak": CODES, "id": np.arange(30)})
    encoder, features = TableEncoder.fit(frame, column_types={"id": "number", "leak": "drop"})
    assert_allclose(features, encode(np.arange(30)[:, None]))
    assert_allclose(encoder(frame[["id"]]), features)


@pytest.mark.parametrize(
    ("column_types", "message"),
    [
        ({"zap": "text"}, r"keys \['zap'\].*columns are \['zip', 'city'\]"),
        ({"zip": "integer"}, "'integer'.*'number', 'category', 'datetime', 'text', 'drop'"),
        ({"zip": "datetime:%Q"}, "strptime pattern"),
        (["zip"], "must be None or a dict"),
        ({"city": "number"}, "'city' of X has the type 'number'.*'Oslo'"),
        ({"city": "datetime"}, "'city' of X has the type 'datetime'.*'Oslo'"),
    ],
)
def test_invalid_column_types_is_refused(column_types, message):
    frame = pd.DataFrame({"zip": CODES, "city": ["Oslo", "Bern"] * 15})
    with pytest.raises(ValueError, match=message):
        AutoClassifier(column_types=column_types).fit(frame, CODES)


def test_column_types_without_a_table_is_refused():
    with pytest.raises(ValueError, match="X is None"):
        AutoClassifier(column_types={0: "text"}).fit(None, [0, 1], adjacency=1 - np.eye(2))


@pytest.mark.parametrize("kind", COLUMN_NAMES)
def test_automatic_learner_matches_columns_by_name(kind):
    frame = pd.DataFrame(MATRIX, columns=COLUMN_NAMES[kind])
    model = AutoRegressor(n_kernels=1).fit(frame, MATRIX[:, 0])
    expected = model.predict(frame)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), expected)
    assert_array_equal(
        model.predict(pd.concat([pd.Series(CODES, name="extra"), frame], axis=1)), expected
    )
    with pytest.raises(ValueError, match="X lacks the columns") as error:
        model.predict(frame.iloc[:, 1:])
    assert f"columns {[str(frame.columns.tolist()[0])]}." in str(error.value)


def test_repeated_names_match_only_in_the_fitted_order():
    frame = pd.DataFrame(MATRIX, columns=["a", "a", "b"])
    encoder, features = TableEncoder.fit(frame)
    assert_array_equal(encoder(frame), features)
    with pytest.raises(ValueError, match=r"names \['a'\] repeat"):
        encoder(frame.iloc[:, ::-1])


@pytest.mark.parametrize("kind", ["integers", "default", "tuples"])
def test_plain_learner_refuses_reordered_names(kind, reloaded):
    frame = pd.DataFrame(MATRIX, columns=COLUMN_NAMES[kind])
    model = reloaded(LapRLSRegressor().fit(frame, MATRIX[:, 0]))
    assert_array_equal(model.predict(pd.DataFrame(MATRIX)), model.predict(frame))
    with pytest.raises(ValueError, match="in the same order"):
        model.predict(frame.iloc[:, ::-1])


def test_formats_are_saved(reloaded):
    frame = pd.DataFrame(
        {
            "mass": [f"{index},5 kg" for index in range(29)] + ["lost"],
            "day": [f"{index + 1}/01/24" for index in range(30)],
            "time": [f"{index}:30:00" for index in range(30)],
            "grade": GRADES,
            "code": CODES,
        }
    )
    model = AutoRegressor(n_kernels=1, column_types={"code": "category"}).fit(frame, MATRIX[:, 0])
    loaded = reloaded(model)
    assert_array_equal(loaded.predict(frame[:2]), model.predict(frame[:2]))
    assert loaded.summary() == model.summary()
    assert loaded.column_types == {"code": "category"}
