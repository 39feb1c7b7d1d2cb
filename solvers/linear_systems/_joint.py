"""Conjugate gradients for a joint problem, as a wrapper of the system of one column."""

from functools import partial

import numpy as np
from scipy import sparse

from lapmcm._linalg import Solve, sparse_solver
from lapmcm._utils import Floats
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems._block_jacobi import BlockJacobi
from lapmcm.solvers.linear_systems._column_system import ColumnSystem
from lapmcm.solvers.linear_systems._conjugate_gradients import (
    ConjugateGradientSystem,
    PreconditionedOperator,
)
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems._sparse import DIAGONAL_SHIFT
from lapmcm.solvers.linear_systems.bases import JointBasis

#: More iterations for one factorisation show that the coupling is too strong for block Jacobi.
MAX_BLOCK_JACOBI_ITERATIONS = 300


class JointSystem(ConjugateGradientSystem):
    """Conjugate gradients on all columns, preconditioned by ``column_system`` on each."""

    basis: JointBasis

    def __init__(
        self, basis: JointBasis, form: Form, run: Run, column_system: ColumnSystem
    ) -> None:
        super().__init__(basis, form, run)
        # The column's preconditioner adapts to the iteration counts of the joint solves.
        column_system.control = self.control
        self._column_system = column_system
        self._block_jacobi = BlockJacobi(form, basis, column_system)
        self._scalar_count = len(form.scalars)
        self._kernel_scale = max(form.kernel.mean_diagonal(), 1.0) if form.kernel.is_kernel else 1.0
        self._is_strongly_coupled = False

    def _build_operator(self, curvature: Curvature, kernel_weight: float) -> PreconditionedOperator:
        basis = self.basis
        self._is_strongly_coupled |= self.control.iteration_count > MAX_BLOCK_JACOBI_ITERATIONS
        solve_columns = self._block_jacobi.factorize(curvature, kernel_weight)
        border_indices = np.arange(basis.value_indices.size, curvature.size)
        solve_border = sparse_solver(curvature.compute_submatrix(border_indices), DIAGONAL_SHIFT)
        solve_coupled = None
        if self._is_strongly_coupled:
            solve_coupled = self._factorize_sparse_approximation(curvature, kernel_weight)

        def multiply(vector: Floats) -> Floats:
            product = basis.apply_adjoint(curvature.multiply(basis.compute_values(vector)))
            product[: basis.rank] += self._column_system.multiply_norm_approximately(
                basis.get_columns(vector), kernel_weight
            ).ravel()
            return product

        def precondition(rhs: Floats) -> Floats:
            columns = solve_columns(basis.get_columns(rhs))
            step = np.r_[columns.ravel(), solve_border(rhs[basis.rank :])]
            return step if solve_coupled is None else step + solve_coupled(rhs)

        is_residual_acceptable = partial(self._is_residual_acceptable, kernel_weight)
        return PreconditionedOperator(basis.size, multiply, precondition, is_residual_acceptable)

    def _factorize_sparse_approximation(
        self, curvature: Curvature, kernel_weight: float
    ) -> Solve | None:
        """Return a solver for the matrix of all columns, with a diagonal in place of N."""
        approximation = self._column_system.build_sparse_approximation(kernel_weight)
        if approximation is None:
            return None
        column_matrix, column_diagonal = approximation
        basis = self.basis
        matrix = basis.expand_matrix(column_matrix)
        diagonal = np.pad(column_diagonal.repeat(basis.width), (0, basis.size - basis.rank))
        sparse_part = matrix.T @ curvature.sparse_part @ matrix
        return sparse_solver(sparse_part + sparse.diags_array(diagonal), DIAGONAL_SHIFT)

    def _is_residual_acceptable(
        self, kernel_weight: float, residual: Floats, gap_budget: float
    ) -> bool:
        basis = self.basis
        scalar_start = basis.rank - basis.width * self._scalar_count
        f_residual, border_residual = np.split(residual, [scalar_start])
        # Where the coordinates are the values of f + b, their residuals also add up to one in b.
        intercept_residual = f_residual.reshape(-1, basis.width).sum(axis=0)
        border_norm = np.abs(np.r_[border_residual, intercept_residual]).sum()
        if border_norm * self._scalar_range > gap_budget:
            return False
        if kernel_weight == 0:
            return np.linalg.norm(f_residual) * np.sqrt(basis.size) <= gap_budget
        return self._kernel_scale * (f_residual @ f_residual) <= 2 * kernel_weight * gap_budget
