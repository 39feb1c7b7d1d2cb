"""Dense products on SciPy's BLAS.

NumPy and SciPy each bring a thread pool whose idle threads spin. The factorisations are SciPy's,
so large products go there too, and the two pools do not fight over the cores.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lapmcm._utils import Floats, Indices, Matrix, Sparse, has_room, require_memory

#: Above this share of non-zeros, a dense product is faster than a sparse one.
_DENSE_SHARE = 0.04
#: An entry and its index, in the three copies that a solver makes of a graph's operator.
_FLOATS_PER_ENTRY = 6
#: Beside the largest entry, this share is far below the rounding of single precision.
_NEGLIGIBLE = 1e-14
_SAME_DIRECTION = 1e-13
_PROBED_ROWS, _ROWS_PER_TILE = 50, 128
_SHORT_ROW, _MOST_LONG_ROWS = 50, 200
_TOO_FULL = (
    "This power of the graph's operator",
    "It links all nodes that are a few edges apart, which round a hub are most. Lower the power "
    "or the order, or drop edges.",
)


def matmul(left: Matrix, right: Matrix) -> Floats:
    """Return ``left @ right`` as a dense array, without copying transposed operands."""
    if sparse.issparse(left) or sparse.issparse(right) or 0 in (left.size, right.size):
        return dense(left @ right)
    is_single = left.dtype == right.dtype == np.float32
    if right.ndim == 1 or right.shape[1] == 1:
        matrix, transposed = _column_major(left)
        vector = (blas.sgemv if is_single else blas.dgemv)(
            1.0, matrix, right.ravel(), trans=transposed
        )
        return vector.reshape(-1, *right.shape[1:])
    # BLAS writes column-major, so asking for the transposed product gives a row-major result.
    first, trans_a = _column_major(right.T)
    second, trans_b = _column_major(left.T)
    multiply = blas.sgemm if is_single else blas.dgemm
    return multiply(1.0, first, second, trans_a=trans_a, trans_b=trans_b).T


def mirrored(lower: Floats) -> Floats:
    """Copy a column-major matrix's lower triangle over its upper, and return it row-major."""
    for start in range(0, len(lower), _ROWS_PER_TILE):
        tile, end = slice(start, start + _ROWS_PER_TILE), start + _ROWS_PER_TILE
        lower[tile, tile] = np.tril(lower[tile, tile]) + np.tril(lower[tile, tile], -1).T
        lower[tile, end:] = lower[end:, tile].T
    return lower.T


def symmetric_power(matrix: Floats, power: int) -> Floats:
    """Return a power of a symmetric matrix, whose squares cost half a product each."""
    if power == 1:
        return matrix
    if power % 2:
        return matmul(symmetric_power(matrix, power - 1), matrix)
    return mirrored(blas.dsyrk(1.0, symmetric_power(matrix, power // 2).T, lower=True))


def product(left: Matrix, right: Matrix) -> Matrix:
    """Return ``left @ right``, sparse only as long as that is the faster form."""
    left, right = densified(left), densified(right)
    if sparse.issparse(left) and sparse.issparse(right):
        return sparse_product(left, right)
    require_memory(_FLOATS_PER_ENTRY * left.shape[0] * right.shape[1], *_TOO_FULL)
    return matmul(left, right)


def sparse_product(left: Sparse, right: Sparse) -> Sparse:
    """Return a product of graph operators, unless it is too full for the memory."""
    left, right = sparse.csr_array(left), sparse.csr_array(right)
    pattern = sparse.csr_array((np.ones(left.nnz), left.indices, left.indptr), left.shape)
    most = np.minimum(pattern @ np.diff(right.indptr), right.shape[1])
    if not has_room(_FLOATS_PER_ENTRY * most.sum()):
        # That bound counts an entry once for each path to it, so try it on some of the rows.
        rows = np.random.default_rng(0).choice(len(most), _PROBED_ROWS, p=most / most.sum())
        shares = [(left[[row]] @ right).nnz / most[row] for row in rows]
        require_memory(_FLOATS_PER_ENTRY * most.sum() * np.mean(shares), *_TOO_FULL)
    return left @ right


def by_rows(factors: Floats, matrix: Sparse) -> Sparse:
    """Return the matrix with each row multiplied by its factor."""
    entries = matrix.data * factors.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((entries, matrix.indices.copy(), matrix.indptr.copy()), matrix.shape)


def scale_columns(matrix: Matrix, factors: Floats) -> Matrix:
    """Return a dense or sparse matrix with each column multiplied by its factor."""
    if sparse.issparse(matrix):
        return compact(matrix @ sparse.diags_array(factors))
    return matrix * factors


def squared(matrix: Sparse) -> Sparse:
    """Return the squares of the entries, without the sorting that ``power`` begins with."""
    return sparse.csr_array((matrix.data**2, matrix.indices, matrix.indptr), matrix.shape)


def multiple_of(matrix: Sparse, other: Sparse) -> float | None:
    """Return the factor between two matrices that are stored alike, if there is one."""
    parts = ((each.shape, each.indptr, each.indices) for each in (matrix, other))
    if not all(map(np.array_equal, *parts)):
        return None
    if not other.data.any():
        return None if matrix.data.any() else 1.0
    largest = np.abs(other.data).argmax()
    ratio = matrix.data[largest] / other.data[largest]
    errors = np.abs(matrix.data - ratio * other.data)
    return ratio if (errors <= _SAME_DIRECTION * np.abs(matrix.data)).all() else None


def long_rows(operator: Sparse) -> Indices:
    """Return the few rows that are cheaper to keep apart than to multiply by themselves."""
    lengths = np.diff(operator.indptr)
    found = np.flatnonzero(lengths > max(2 * np.sqrt(operator.shape[1]), _SHORT_ROW))
    return np.sort(found[np.argsort(-lengths[found], kind="stable")[:_MOST_LONG_ROWS]])


def densified(matrix: Matrix) -> Matrix:
    """Return a matrix in the form, sparse or dense, in which it multiplies faster."""
    if not sparse.issparse(matrix):
        return matrix
    is_full = matrix.nnz > _DENSE_SHARE * matrix.shape[0] * matrix.shape[1]
    if is_full:
        require_memory(matrix.shape[0] * matrix.shape[1], *_TOO_FULL)
    return matrix.toarray() if is_full else matrix.tocsr()


def compact(matrix: Sparse) -> Sparse:
    """Return the matrix by rows, with 32-bit indices if they fit, which multiply faster."""
    matrix = sparse.csr_array(matrix)
    kind = np.int32 if max(matrix.nnz, *matrix.shape) < 2**31 else np.int64
    parts = (matrix.data, matrix.indices.astype(kind), matrix.indptr.astype(kind))
    return sparse.csr_array(parts, matrix.shape)


def dense(matrix: Matrix) -> Floats:
    """Return the matrix as a NumPy array."""
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def in_single_precision(matrix: Floats) -> Floats:
    """Return a copy without negligible entries: subnormal ones can slow a product tenfold."""
    single = matrix.astype(np.float32)
    sizes = np.abs(single)
    single[sizes < _NEGLIGIBLE * sizes.max(initial=0.0)] = 0.0
    return single


def _column_major(matrix: Floats) -> tuple[Floats, bool]:
    return (matrix, False) if matrix.flags.f_contiguous else (matrix.T, True)
