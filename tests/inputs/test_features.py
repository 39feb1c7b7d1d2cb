"""Features as people have them give every model what the clean form gives."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from cases import clean_outputs, every_model, in_rotation, outputs, targets_for
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.utils.fixes import parse_version

from lapmcm import LapRLSRegressor

COLUMNS = ["a", "b", "c"]


@pytest.fixture
def pixels(model):
    """Whole numbers up to 255, which every type holds exactly, and whose squares overflow uint8."""
    X, truth = make_blobs(60, centers=120 * np.eye(3) + 60, cluster_std=18, random_state=0)
    return X.round().clip(0, 255), targets_for(model, np.where(np.arange(60) % 3, -1, truth))


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def unsorted_with_repeats(X):
    indices, indptr = np.tile([2, 0, 1, 0], len(X)), 4 * np.arange(len(X) + 1)
    return sparse.csr_array(((X[:, [2, 0, 1, 0]] * [1, 0.5, 1, 0.5]).ravel(), indices, indptr))


FORMS = {
    "pandas": lambda X: pd.DataFrame(X, columns=COLUMNS, index=np.arange(len(X))[::-1]),
    "nullable": lambda X: pd.DataFrame(X, columns=COLUMNS).convert_dtypes(),
    "polars": lambda X: pl.DataFrame(X, schema=COLUMNS),
    "list": np.ndarray.tolist,
    "uint8": lambda X: X.astype(np.uint8),
    "float32": lambda X: X.astype(np.float32),
    "read-only": read_only,
    "Fortran": np.asfortranarray,
    "sparse uint8": lambda X: sparse.csr_matrix(X.astype(np.uint8)),
    "unsorted": unsorted_with_repeats,
    **{
        name: getattr(sparse, f"{name}_array")
        for name in ("bsr", "coo", "csc", "csr", "dia", "dok", "lil")
    },
}


def snapshot(X):
    return pickle.dumps((X.data, X.indices) if getattr(X, "format", "") == "csr" else np.array(X))


@pytest.mark.parametrize(
    ("model", "form"),
    [
        *in_rotation(FORMS, every_model()),
        *in_rotation(["csr", "pandas"], every_model(), len(every_model())),
    ],
)
def test_the_form_of_x_changes_nothing_and_is_not_changed(model, pixels, form):
    X, y = pixels
    expected, given = clean_outputs(model, X, y), FORMS[form](X)
    before = snapshot(given)
    assert_allclose(outputs(model.fit(given, read_only(y)), given), expected, atol=1e-4)
    assert snapshot(given) == before


def test_a_model_does_not_follow_later_changes_to_its_input(model, pixels):
    X, y = pixels
    new = X.copy()
    expected = outputs(model.fit(X, y), new)
    X[:], y[:] = 0, 0
    assert_allclose(outputs(model, new), expected)


@pytest.mark.parametrize("form", ["pandas", "polars"])
def test_feature_names_are_checked(model, pixels, form):
    if form == "polars" and parse_version(sklearn.__version__) < parse_version("1.9"):
        pytest.skip("this scikit-learn does not read the names of a polars 2 frame")
    frame = FORMS[form](pixels[0])
    assert model.fit(frame, pixels[1]).feature_names_in_.tolist() == COLUMNS
    matches_names = sklearn.utils.get_tags(model).input_tags.string
    if matches_names:
        assert_allclose(outputs(model, frame[COLUMNS[::-1]]), outputs(model, frame))
    with pytest.raises(ValueError, match="feature names should match"):
        outputs(model, frame[COLUMNS[1:] if matches_names else COLUMNS[::-1]])


CHANGES = {
    "tiny": lambda X: X * 1e-8,
    "huge": lambda X: X * 1e8,
    "offset": lambda X: X + 1e8,
    "one offset": lambda X: X + np.array([1e8, 0, 0]),
    "constant column": lambda X: np.c_[X, np.full(len(X), 7e3)],
    "sparse offset": lambda X: sparse.csr_array(X + 1e8),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_unit_and_origin_of_x_change_nothing(model, pixels, change):
    X, y = pixels[0] + np.random.default_rng(0).random((60, 3)), pixels[1]  # No ties in distance.
    expected, moved = clean_outputs(model, X, y), CHANGES[change](X)
    assert_allclose(outputs(model.fit(moved, y), moved), expected, atol=1e-3)


@pytest.mark.parametrize("change", ["tiny", "huge", "offset"])
def test_a_kernel_either_ignores_the_unit_of_x_or_names_it(change, blobs):
    X, y, moved = blobs[0], np.where(blobs[2] < 0, np.nan, blobs[2]), CHANGES[change](blobs[0])
    model = LapRLSRegressor(kernel="laplacian")
    assert_allclose(model.fit(X, y).transduction_, model.fit(moved, y).transduction_, atol=1e-6)
    with pytest.raises(ValueError, match="follows the scale and the offset of X"):
        model.set_params(kernel="linear").fit(moved, y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_widths_are_those_of_their_formulas(form, blobs):
    X, y = blobs[0] + [0, 50], blobs[1]
    for gamma, spread in [("scale", 2 * X.var()), ("spread", X.var(axis=0).sum())]:
        assert LapRLSRegressor(gamma=gamma).fit(form(X), y).gamma_ == pytest.approx(1 / spread)
