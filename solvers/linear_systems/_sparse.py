"""The solution by a sparse factorisation, for nodes without features."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from lapmcm._linalg import Solve, sparse_solver, updated_solver
from lapmcm._utils import Floats, Sparse
from lapmcm.solvers.linear_systems._column_system import ColumnFactorization, ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature

#: The fraction by which the diagonal of a semidefinite sparse matrix is raised.
DIAGONAL_SHIFT = 1e-14
#: A pivot leaves the diagonal only if it is this much smaller than another entry of its column.
PIVOT_THRESHOLD = 1e-3
#: The border's columns are scaled to this norm, since they fill the factor if they pivot early.
BORDER_NORM = 1e-3


class SparseSystem(ColumnSystem):
    """For K = I and B = I, where the matrix is as sparse as the graph."""

    def factorize(
        self, row_weights: Curvature, kernel_weight: float, *, allow_single_precision: bool = False
    ) -> ColumnFactorization:
        matrix = row_weights.sparse_part + sparse.diags_array(self._build_diagonal(kernel_weight))
        low_rank = row_weights.low_rank
        signs = row_weights.signs
        # Without a kernel norm, the sparse part can be singular in the direction that raises b and
        # lowers f, which only a long row such as Σf = 0 fixes.
        if kernel_weight == 0 and len(signs):
            return ColumnFactorization(_factorize_bordered(matrix, low_rank, signs))
        solve = sparse_solver(matrix, shift=DIAGONAL_SHIFT)
        return ColumnFactorization(updated_solver(solve, low_rank, signs))

    def build_sparse_approximation(self, kernel_weight: float) -> tuple[Sparse, Floats]:
        return sparse.eye_array(self.basis.size), self._build_diagonal(kernel_weight)

    def _build_diagonal(self, kernel_weight: float) -> Floats:
        """Return the diagonal of kernel_weight · N."""
        return float(kernel_weight) * (np.arange(self.basis.size) < self.basis.rank)


def _factorize_bordered(matrix: Sparse, columns: Floats, signs: Floats) -> Solve:
    """Return a solver for a semidefinite matrix plus U diag(signs) Uᵀ, with U as a border.

    Woodbury's identity would need the inverse of the matrix alone.
    """
    diagonal = matrix.diagonal()
    scales = np.where(diagonal > 0, diagonal, 1.0) ** -0.5
    scaling = sparse.diags_array(scales)
    scaled_matrix = scaling @ matrix @ scaling + DIAGONAL_SHIFT * sparse.eye_array(len(scales))
    scaled_columns = scales[:, None] * columns
    border_scales = BORDER_NORM / np.linalg.norm(scaled_columns, axis=0).clip(min=DIAGONAL_SHIFT)
    # The shift keeps linearly dependent columns from making the corner singular.
    corner = sparse.diags_array(-signs * border_scales**2 - DIAGONAL_SHIFT * BORDER_NORM**2)
    border = sparse.csc_array(scaled_columns * border_scales)
    bordered = sparse.block_array([[scaled_matrix, border], [border.T, corner]], format="csc")
    settings = {"diag_pivot_thresh": PIVOT_THRESHOLD, "options": {"SymmetricMode": True}}
    solve = splu(bordered, permc_spec="MMD_AT_PLUS_A", **settings).solve
    return lambda rhs: scales * solve(np.r_[scales * rhs, 0 * signs])[: len(rhs)]
