"""The deformed kernel K̃ = K (aI + MK)⁻¹, which absorbs every quadratic regularizer."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lapmcm._linalg import band_work, matmul, shifted_cholesky
from lapmcm._utils import Floats, Indices, Sparse, require_memory
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._pencil import Pencil, Reduction

#: A sparse factorisation with this fraction of a dense one's operations takes as long.
MAX_SPARSE_WORK_FRACTION = 0.2
#: A pencil costs about as much as this many LU factorisations of its order.
PENCIL_COST = 4


class DeformedKernel:
    """One factorisation, which serves any labels and any loss. Each row is solved for once."""

    def __init__(self, gram: Gram, weight: float, quadratic: Sparse) -> None:
        self._gram = gram
        #: Multiplies by (aI + MK)⁻¹.
        self.solve = gram.deformed_solver(weight, quadratic)
        self._solved: dict[int, Floats] = {}
        self._latest: Reduction | None = None

    def on(self, rows: Indices) -> Reduction:
        """Return K̃ on these rows."""
        if (latest := self._latest) is not None and np.array_equal(rows, latest.rows):
            return latest
        size, solved = len(self._gram), self._solved
        new = [row for row in rows.tolist() if row not in solved]
        what = f"Reducing {size} rows to their {len(rows)} labels"
        require_memory(3 * size * len(rows), what, "Use solver='cg', on a low-rank kernel or none.")
        if new:
            selection = np.zeros((size, len(new)), order="F")
            selection[new, np.arange(len(new))] = 1.0
            expansion = self.solve(selection)
            solved.update(zip(new, expansion.T, strict=True))
        if len(new) < len(rows):
            expansion = np.array([solved[row] for row in rows.tolist()]).T
        matrix = self._gram.rows_times(rows, expansion)
        matrix += matrix.T
        matrix /= 2
        latest = self._latest = Reduction(rows, partial(matmul, expansion), matrix)
        return latest


def deformed_path(
    gram: Gram, quadratic: Sparse, rows: Indices, ratios: Iterable[float]
) -> Iterator[Floats]:
    """Yield J K (I + ρMK)⁻¹ Jᵀ for each ratio ρ, from one :class:`Pencil` if that is quicker."""
    ratios = list(ratios)
    size = len(gram)
    pencil = None
    if not gram.is_sparse:
        if gram.split:  # Its factor has more columns than rows.
            gram = DenseGram(gram.whole())
        lu_work = np.count_nonzero(ratios) * float(size) ** 3
        if lu_work >= PENCIL_COST * gram.factor().rank ** 3:
            pencil = Pencil(gram.factor(), quadratic)
    elif gram.split and band_work(quadratic) >= MAX_SPARSE_WORK_FRACTION * size**3 / 3:
        # K⁻¹ is diagonal, so a Cholesky factor for each ratio is quicker than a pencil.
        inverse_kernel = sparse.diags_array(1 / gram.split.diagonal, format="csr")
        yield from (_invert_on_rows(inverse_kernel + ratio * quadratic, rows) for ratio in ratios)
        return
    for ratio in ratios:
        reduction = pencil and pencil.reduce_to_rows(rows, 1.0, ratio)
        yield (reduction or DeformedKernel(gram, 1.0, ratio * quadratic).on(rows)).matrix


def _invert_on_rows(matrix: Sparse, rows: Indices) -> Floats:
    """Return J matrix⁻¹ Jᵀ for a positive definite matrix, by a dense Cholesky factorisation."""
    if matrix.count_nonzero() == matrix.shape[0]:
        return np.diag(1 / matrix.diagonal()[rows])
    selection = np.zeros((matrix.shape[0], len(rows)), order="F")
    selection[rows, np.arange(len(rows))] = 1.0
    root = blas.dtrsm(1.0, shifted_cholesky(matrix.toarray), selection, lower=True)
    return matmul(root.T, root)
