"""A few strange rows, or many copies of one, leave the model of the others as it was."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits, make_blobs, make_moons
from sklearn.preprocessing import normalize

from lapmcm import LaplacianEigenmapClassifier, LapRLS, LapRLSRegressor
from lapmcm.graph import KNNGraph, RadiusGraph
from lapmcm.model_selection import hide_labels

DIGITS, MOONS = load_digits().data[:300], make_moons(300, noise=0.07, random_state=0)[0]


def assert_same_among_the_first(X, padded, tolerance, learner=LapRLS):
    """The width, and the weights of the edges that both graphs have, are nearly the same."""
    size = X.shape[0]
    y = np.where(np.arange(padded.shape[0]) < 20, np.arange(padded.shape[0]) % 2, np.nan)
    clean, found = learner().fit(X, y[:size]), learner().fit(padded, y)
    assert found.gamma_ == pytest.approx(clean.gamma_, rel=tolerance)
    expected, weights = clean.graph_.adjacency, found.graph_.adjacency[:size, :size]
    assert abs(weights - expected).sum() <= tolerance * expected.sum()


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_empty_documents(count, form):
    X = normalize(np.random.default_rng(0).poisson(0.02, (200, 1000)).astype(float))
    padded = form(np.r_[X, np.zeros((count, 1000))])
    assert_same_among_the_first(form(X), padded, 0.1)
    assert KNNGraph().build(padded).components().max() == 0
    assert RadiusGraph(1.2).build(padded).degrees.max() < 2 + count


def test_the_origin_is_an_ordinary_row_among_others():
    X = np.r_[np.zeros((1, 2)), MOONS]
    found, moved = (KNNGraph().build(each).adjacency.toarray() for each in (X, X + 5))
    assert_allclose(found, moved, atol=1e-9)


@pytest.mark.parametrize(("count", "originals"), [(350, 1), (1500, 1), (150, 4)])
@pytest.mark.parametrize(("X", "noise"), [(DIGITS, 0.01), (DIGITS, 1e-7), (MOONS, 1e-3)])
def test_many_near_copies(X, noise, count, originals):
    copies = X[:originals].repeat(count, axis=0)
    copies += np.random.default_rng(0).normal(0, noise, copies.shape)
    assert_same_among_the_first(X, np.r_[X, copies], 0.3)


@pytest.mark.parametrize("share", [0.06, 0.2])
def test_a_dense_region_among_scattered_rows_is_no_crowd_of_copies(share):
    scattered = np.random.default_rng(0).uniform(-10, 10, (int(300 * share), 2))
    y = hide_labels(np.arange(300 + len(scattered)) % 2, per_class=3, random_state=0)
    found = LapRLS().fit(np.r_[MOONS, scattered], y).gamma_
    assert found > LapRLS().fit(MOONS, np.arange(300) % 2).gamma_ / 2


@pytest.mark.parametrize("learner", [LapRLS, LapRLSRegressor])
@pytest.mark.parametrize("value", [-99999.0, 9.96921e36])
def test_a_fill_value(value, learner):
    filled = DIGITS[:5].copy()
    filled[range(5), [3, 3, 9, 20, 21]] = value
    assert_same_among_the_first(DIGITS, np.r_[DIGITS, filled], 0.05, learner)


@pytest.mark.parametrize("count", [1, 200, 700])
def test_the_approximate_index_withstands_fill_values(count):
    X = make_blobs(1200, 20, centers=8, cluster_std=3, random_state=0)[0]
    exact = KNNGraph(weights="binary").build(X[count:]).adjacency
    X[:count, 3] = 9.96921e36
    found = KNNGraph(weights="binary", approximate=True).build(X).adjacency[count:, count:]
    assert found.multiply(exact).nnz > 0.95 * exact.nnz


def wide_indices(X):
    X = sparse.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


@pytest.mark.parametrize(
    "model",
    [
        *(LapRLS(kernel=name) for name in ("rbf", "laplacian", "linear", "poly", "cosine", "chi2")),
        LapRLS(kernel="laplacian", rank=20),
        *(
            learner(graph=KNNGraph(metric=name))
            for name in ("manhattan", "cosine", "chebyshev", "correlation", "canberra")
            for learner in (LapRLS, LaplacianEigenmapClassifier)
        ),
    ],
    ids=repr,
)
def test_sparse_rows_with_64_bit_indices(model):
    X = DIGITS[:100] * np.random.default_rng(0).uniform(0.05, 0.06, (100, 64))
    y = hide_labels(np.arange(100) % 2, per_class=30, random_state=0)
    expected = model.fit(X, y).decision_function(X[:9] * 1.01)
    found = model.fit(wide_indices(X), y).decision_function(wide_indices(X[:9] * 1.01))
    assert_allclose(found, expected, atol=1e-5)
