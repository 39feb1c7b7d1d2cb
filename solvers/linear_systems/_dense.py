"""The solution by a dense Cholesky factorisation."""

import weakref
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from lapmcm._linalg import THREADED_ORDER, cholesky_solve, shifted_cholesky
from lapmcm._utils import Floats, Sparse
from lapmcm.solvers.linear_systems._column_system import ColumnFactorization, ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems.bases import DenseBasis, ValueBasis

#: Single precision is accurate enough while each pivot is at least this fraction of its diagonal
#: entry, and that product is below MAX_SINGLE_PRECISION_PIVOT.
MIN_RELATIVE_PIVOT = 1e-6
MAX_SINGLE_PRECISION_PIVOT = 1e30


class DenseSystem(ColumnSystem):
    """Forms the matrix as a dense array, and factorises it in place."""

    basis: DenseBasis

    def __init__(self, basis: DenseBasis) -> None:
        super().__init__(basis)
        self._workspace: Floats | None = None
        #: A weak reference to the factor that occupies the workspace.
        self._get_latest_factor: Callable[[], Floats | None] = lambda: None

    def factorize(
        self, row_weights: Curvature, kernel_weight: float, *, allow_single_precision: bool = False
    ) -> ColumnFactorization:
        # The workspace is reused only if no caller still has the factorisation in it.
        if self._workspace is None or self._get_latest_factor() is not None:
            self._workspace = np.empty(self.basis.size**2)
        assemble = partial(self._assemble_matrix, self._workspace, row_weights, kernel_weight)
        factor = None
        is_large = self.basis.size >= THREADED_ORDER
        if (
            allow_single_precision
            and is_large
            and self.basis.supports_single_precision(kernel_weight)
        ):
            with np.errstate(over="ignore"):
                matrix = assemble(np.float32)
            factor = _factorize_if_accurate(matrix)
        if factor is None:
            factor = shifted_cholesky(partial(assemble, np.float64))
        self._get_latest_factor = weakref.ref(factor)
        return ColumnFactorization(
            partial(cholesky_solve, factor), is_single_precision=factor.dtype == np.float32
        )

    def build_sparse_approximation(self, kernel_weight: float) -> tuple[Sparse, Floats] | None:
        if not isinstance(self.basis, ValueBasis):
            return None
        return self.basis.matrix, self.basis.compute_norm_diagonal(kernel_weight)

    def _assemble_matrix(
        self, workspace: Floats, curvature: Curvature, kernel_weight: float, dtype: type
    ) -> Floats:
        size = self.basis.size
        matrix = workspace.view(dtype)[: size**2].reshape(size, size)
        self.basis.assemble_matrix(curvature.sparse_part, kernel_weight, matrix)
        add_outer_products = blas.get_blas_funcs("syrk", (matrix,))
        for sign in np.unique(curvature.signs):
            columns = self.basis.apply_adjoint(curvature.low_rank[:, curvature.signs == sign])
            add_outer_products(sign, columns, beta=1.0, c=matrix.T, lower=True, overwrite_c=True)
        return matrix


def _factorize_if_accurate(matrix: Floats) -> Floats | None:
    """Overwrite a float32 matrix with its Cholesky factor. Return None if a pivot is too small."""
    min_pivots = MIN_RELATIVE_PIVOT * matrix.diagonal()
    factor, error_code = lapack.spotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if error_code:
        return None
    is_accurate = (factor.diagonal() ** 2 >= min_pivots) & (min_pivots < MAX_SINGLE_PRECISION_PIVOT)
    return factor if is_accurate.all() else None
