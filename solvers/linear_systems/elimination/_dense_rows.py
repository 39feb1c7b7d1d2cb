"""Elimination where rows each link many auxiliary variables, as in total generalised variation.

Eliminating the variables one by one would fill the matrix. If nothing else links them, Woodbury's
identity needs only a dense matrix with a row for each of those rows.
"""

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lapmcm._linalg import Solve, by_rows, cholesky_solve, shifted_cholesky, squared
from lapmcm._utils import Floats, Mask
from lapmcm.problems import Conic
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems.elimination._system import PartialFactor

#: Woodbury's identity is the cheaper method from MIN_DENSE_ROW_COUNT dense rows, up to this many
#: for each variable that they link.
MAX_ROWS_PER_VARIABLE = 0.5
MIN_DENSE_ROW_COUNT = 20
#: Rows cause fill-in only if a variable is in more than this many of them on average.
MIN_OVERLAP = 1.5
#: This relative shift keeps rounding from making the Schur complement indefinite.
DIAGONAL_SHIFT = 1e-12


def find_dense_rows(rows: Conic) -> Mask | None:
    """Return a mask of the rows with several auxiliary variables, if Woodbury's identity suits."""
    if rows.cones or not rows.n_own:
        return None
    auxiliary_operator = rows.operator[:, rows.n_shared :]
    entry_counts = np.diff(auxiliary_operator.indptr)
    is_dense = entry_counts > 1
    quadratic = rows.quadratic[rows.n_shared :]
    has_pivot = quadratic.diagonal(rows.n_shared) > 0
    is_diagonal = quadratic.nnz == has_pivot.sum()
    has_pivot[auxiliary_operator[entry_counts == 1].indices] = True
    linked_count = len(np.unique(auxiliary_operator[is_dense].indices))
    are_few = MIN_DENSE_ROW_COUNT <= is_dense.sum() <= MAX_ROWS_PER_VARIABLE * linked_count
    do_overlap = entry_counts[is_dense].sum() > MIN_OVERLAP * linked_count
    return is_dense if are_few and do_overlap and is_diagonal and has_pivot.all() else None


class DenseRowEliminator:
    """Eliminates all auxiliary variables u at once.

    Without the dense rows [B C] of weights W, the matrix is a diagonal D on u, and E between u and
    the shared variables. Eliminating u then adds FᵀZ⁻¹F − EᵀD⁻¹E to the latter's block, where
    F = B − CD⁻¹E and Z = W⁻¹ + CD⁻¹Cᵀ.
    """

    def __init__(self, rows: Conic, dense_row_mask: Mask) -> None:
        self.order = np.arange(len(rows.linear))
        self.retained_count = rows.n_shared
        self._dense_row_mask = dense_row_mask

    def eliminate(self, curvature: Curvature) -> PartialFactor:
        size = self.retained_count
        dense_rows, other_rows = curvature.split_rows(self._dense_row_mask)
        weights = dense_rows.row_weights
        shared_operator = dense_rows.operator[:, :size]
        auxiliary_operator = dense_rows.operator[:, size:]
        matrix = sparse.csr_array(other_rows.sparse_part)
        diagonal = matrix.diagonal() + weights @ squared(dense_rows.operator)
        matrix += sparse.diags_array(DIAGONAL_SHIFT * diagonal)

        pivots = matrix.diagonal()[size:]
        lower = by_rows(1 / pivots, matrix[size:, :size])
        reduced_operator = shared_operator - auxiliary_operator @ lower
        capacitance = auxiliary_operator @ sparse.diags_array(1 / pivots) @ auxiliary_operator.T
        factor = shifted_cholesky((capacitance + sparse.diags_array(1 / weights)).toarray)
        low_rank = blas.dtrsm(
            1.0, factor, reduced_operator.toarray(order="F"), lower=True, overwrite_b=True
        ).T
        sparse_part = matrix[:size, :size] - matrix[:size, size:] @ lower

        def substitute(rhs: Floats) -> tuple[Floats, Solve]:
            row_values = auxiliary_operator @ (rhs / pivots)

            def back_substitute(values: Floats) -> Floats:
                multipliers = cholesky_solve(factor, row_values + reduced_operator @ values)
                u = (rhs - multipliers @ auxiliary_operator) / pivots - lower @ values
                # A row with a large weight magnifies the cancellation in u, so u is refined once.
                error = auxiliary_operator @ u + shared_operator @ values - multipliers / weights
                return u - cholesky_solve(factor, error) @ auxiliary_operator / pivots

            contribution = rhs @ lower + cholesky_solve(factor, row_values) @ reduced_operator
            return -contribution, back_substitute

        signs = np.ones(low_rank.shape[1])
        return PartialFactor(Curvature.from_matrix(sparse_part, low_rank, signs), substitute)
