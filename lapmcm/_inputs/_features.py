"""Checks and statistics for rows of features, dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, gen_batches
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import mean_variance_axis

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._times import check_no_times
from lapmcm._linalg import compact, dense, matmul
from lapmcm._utils import Floats, Indices, Mask, Matrix, require_memory

#: Beyond this size, or below its inverse, sums of squares leave the range of a float.
_SQUARABLE = 1e100
#: A length is an outlier if its power is this many times that of the 95th percentile.
_SWAMPING = 1e3
_ROWS_FOR_A_MEDIAN = 5000
_ENTRIES_PER_BLOCK = 2**21


def checked_rows(X: Any) -> Matrix:
    """Return anything that holds rows of finite numbers as floats, dense or by sparse rows."""
    X = materialize(X)
    check_no_times(X, "X")
    return tidied(check_array(X, accept_sparse="csr", dtype=np.float64, input_name="X"))


def blocks_of(X: Any) -> Iterator[Any] | None:
    """Return a large array's rows in blocks, since one on disk or in Dask may not fit whole."""
    if getattr(X, "ndim", 0) != 2 or 0 in X.shape:
        return None
    if hasattr(X, "numblocks"):
        blocks = (np.asarray(X.blocks[number]) for number in range(X.numblocks[0]))
        return (block for block in blocks if len(block))
    if isinstance(X, np.ndarray) and X.size > _ENTRIES_PER_BLOCK:
        return (X[rows] for rows in gen_batches(len(X), max(1, _ENTRIES_PER_BLOCK // X.shape[1])))
    return None


def tidied(X: Matrix) -> Matrix:
    """Return a sparse X without repeated entries, which norms misread, and with 32-bit indices.

    Much of scikit-learn's compiled code takes no others.
    """
    if not sparse.issparse(X):
        return X
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X if X.indices.dtype == np.int32 else type(X)(compact(X))


def made_dense(X: Matrix, what: str) -> Floats:
    """Return X as an array, for a kernel or a metric that takes no sparse rows."""
    if sparse.issparse(X):
        require_memory(X.shape[0] * X.shape[1], f"{what}, which makes X dense,", "Use another.")
    return dense(X)


def check_magnitude(X: Matrix) -> None:
    """Refuse rows whose largest value is so large or small that distances cannot be computed."""
    values = X.data if sparse.issparse(X) else X
    size = max(np.nanmax(values, initial=0.0), -np.nanmin(values, initial=0.0))
    if size > _SQUARABLE or 0 < size < 1 / _SQUARABLE:
        raise ValueError(
            f"The largest value in X is {size:.1e}, whose square is beyond the range that "
            "distances can be computed in. Scale X, as with MaxAbsScaler."
        )


def extremes(X: Matrix) -> tuple[Floats, Floats]:
    """Return the least and the greatest value of each column."""
    return dense(X.min(axis=0)).ravel(), dense(X.max(axis=0)).ravel()


def offset(X: Matrix) -> Floats:
    """Return the point of the rows' bounding box that is nearest to the origin.

    Subtracting it keeps a large offset from cancelling the digits of the distances. Unlike
    centring, it keeps integers exact, and sparse rows as sparse as they were.
    """
    return np.clip(0.0, *extremes(X))


def shifted(X: Matrix, origin: Floats) -> Matrix:
    """Return X − origin, in the form that X has. It is X itself if the origin is zero."""
    if not origin.any():
        return X
    if not sparse.issparse(X):
        return X - origin
    return compact(X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array([origin]))


def variances(X: Matrix) -> Floats:
    """Return the variance of each column."""
    return mean_variance_axis(X, axis=0)[1] if sparse.issparse(X) else X.var(axis=0)


def lengths_from_centre(X: Matrix) -> tuple[Floats, Floats]:
    """Return a centre that is robust to outliers, and each row's distance from it."""
    if sparse.issparse(X):
        centre = offset(X)
    else:
        centre = np.median(X[:: 1 + len(X) // _ROWS_FOR_A_MEDIAN], axis=0)
    return centre, row_norms(shifted(X, centre))


def are_ordinary(lengths: Floats, power: int) -> Mask:
    """Return which lengths are not outliers that would dominate the mean of this power of them."""
    most = np.quantile(lengths, 0.95, method="lower")
    return (lengths <= _SWAMPING ** (1 / power) * most) | (most == 0)


def draw_direction(column_count: int) -> Floats:
    """Return a fixed random number for each column index."""
    return np.random.default_rng(0).standard_normal(column_count)


def draw_column_direction(X: Matrix) -> Floats:
    """Return a fixed random number for each column, assigned by its content and not its index."""
    direction = np.empty(X.shape[1])
    direction[np.lexsort((np.ravel(X.sum(axis=0)), *extremes(X)))] = draw_direction(X.shape[1])
    return direction


def canonical_order(X: Matrix, direction: Floats | None = None) -> Indices:
    """Return the order of the rows along ``direction``, which does not depend on their position.

    By default it does not depend on the position of the columns either.
    """
    direction = draw_column_direction(X) if direction is None else direction
    return np.argsort(matmul(X, direction), kind="stable")
