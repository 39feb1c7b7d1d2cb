from urllib.error import URLError

import numpy as np
import pytest
from scipy import sparse

from lapmcm import datasets

X, Y = np.ones((270, 13), np.uint8), np.repeat(np.int8([0, 1]), [150, 120])


@pytest.fixture(autouse=True)
def offline(tmp_path, monkeypatch):
    def unreachable(**options):
        raise URLError("no network")

    monkeypatch.setenv("LAPMCM_DATA", str(tmp_path))
    monkeypatch.setattr("sklearn.datasets.fetch_openml", unreachable)


def test_a_local_file_is_read_as_floats(tmp_path):
    np.savez(tmp_path / "heart.npz", X=X, y=Y, labeled_10=np.uint8([[1, 2]]))
    data = datasets.load("heart")
    assert (data.X.dtype, data.y.tolist(), data.labeled_10.tolist()) == (
        float,
        Y.tolist(),
        [[1, 2]],
    )


def test_a_sparse_file_stays_sparse(tmp_path):
    matrix = sparse.eye_array(1500, 11960, format="csr")
    parts = {key: getattr(matrix, key) for key in ("data", "indices", "indptr", "shape")}
    np.savez(tmp_path / "sslbook_text.npz", **parts, y=np.arange(1500) % 2)
    assert (matrix != datasets.load("sslbook_text").X).nnz == 0


def test_several_labels_are_a_matrix(tmp_path):
    labels = 1 * (np.arange(593)[:, None] < [173, 166, 264, 148, 168, 189])
    np.savez(tmp_path / "emotions.npz", X=np.ones((593, 72)), Y=labels)
    assert datasets.load("emotions").y.tolist() == labels.tolist()


def test_openml_stands_in_for_a_missing_file(monkeypatch):
    labels = np.array(["absent", "present"], dtype=object)[Y]
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **options: (X, labels))
    assert datasets.load("heart").y.tolist() == Y.tolist()


@pytest.mark.parametrize("arrays", [{"X": X[:, 1:], "y": Y}, {"X": X, "y": 1 - Y}, {"y": Y}])
def test_another_set_under_the_name_is_refused(arrays, tmp_path):
    np.savez(tmp_path / "heart.npz", **arrays)
    with pytest.raises(ValueError, match=r"where 'heart' has \(270, 13\) and \(150, 120\)"):
        datasets.load("heart")


@pytest.mark.parametrize(("name", "origin"), [("heart", "uci.edu"), ("golub", "datamicroarray")])
def test_a_missing_set_says_where_from_and_where_to(name, origin, tmp_path):
    with pytest.raises(FileNotFoundError, match=f"{origin}.*{tmp_path.name}.{name}.npz"):
        datasets.load(name)


@pytest.mark.parametrize("names", [(1, 2), (-1, 1), ("absent", "present"), ("2", "10")])
def test_classes_are_numbered_from_zero(names, tmp_path):
    np.savez(tmp_path / "heart.npz", X=X, y=np.array(names)[Y])
    assert datasets.load("heart").y.tolist() == Y.tolist()


@pytest.mark.parametrize("index", [-1, 10**9])
def test_a_bad_sparse_index_is_refused(index, tmp_path):
    parts = {"data": np.ones(270), "indices": np.full(270, index), "indptr": np.arange(271)}
    np.savez(tmp_path / "heart.npz", **parts, shape=(270, 13), y=Y)
    with pytest.raises(ValueError, match="cannot be read"):
        datasets.load("heart")


def test_a_changed_byte_is_reported_or_harmless(tmp_path):
    np.savez_compressed(path := tmp_path / "heart.npz", X=X, y=Y)
    whole = path.read_bytes()
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x15]) + whole[position + 1 :])
        try:
            assert (datasets.load("heart").X == X).all()
        except ValueError as error:
            assert "It comes from" in str(error)


def test_a_copy_on_openml_that_differs_is_told(monkeypatch):
    copy = np.ones((690, 14)), np.repeat(["0", "1"], [383, 307])
    monkeypatch.setattr("sklearn.datasets.fetch_openml", lambda **options: copy)
    with pytest.warns(UserWarning, match="differs from the original: it holds the ranks"):
        datasets.load("australian")
