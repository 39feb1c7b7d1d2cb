"""The linear system of one step of the dual projection."""

from itertools import islice

import numpy as np
from scipy import sparse

from lapmcm._linalg import (
    Multigrid,
    Solve,
    cholesky_solve,
    compact,
    conjugate_gradients,
    shifted_cholesky,
    sparse_solver,
    squared,
)
from lapmcm._utils import Floats, Sparse, require_memory
from lapmcm.kernels import EXACT_ROWS
from lapmcm.solvers._dual_equalities import DualEqualities
from lapmcm.solvers._dual_metric import DualMetric

#: Conjugate gradients stop once they have multiplied the residual's norm by this.
_RESIDUAL_REDUCTION = 1e-8
#: The limits on their iterations before a new preconditioner is built, and after that.
_MAX_TRIAL_STEPS = 40
_MAX_STEPS = 500
#: The relative shift of the diagonal, since the constraints may be linearly dependent.
_DIAGONAL_SHIFT = 1e-13
#: A row with more free variables than this is not multiplied out, since that would cause fill-in.
_MAX_ROW_LENGTH = 4
#: The Schur complement is built from this many columns at a time, which bounds the memory.
_CHUNK_SIZE = 128


class StepSystem:
    """Bᵀ(GᵀWG + Q)B y = violations, whose y moves z by −WGBy and the tangent point by By.

    Parameters
    ----------
    equalities : DualEqualities
    metric : DualMetric
        W.
    slacks : ndarray
        Is added to the diagonal. An infinite entry removes its constraint.
    kernel_weight : float
        The a of the kernel norm, which is part of Q if λ is free.
    """

    def __init__(
        self, equalities: DualEqualities, metric: DualMetric, slacks: Floats, kernel_weight: float
    ) -> None:
        self._equalities = equalities
        self._metric = metric
        self._kernel_weight = kernel_weight
        self._is_active = np.isfinite(slacks)
        self._diagonal = self._compute_diagonal()
        self._shifts = np.where(self._is_active, slacks, 0.0) + _DIAGONAL_SHIFT * self._diagonal
        self._diagonal += self._shifts
        form = equalities.form
        self._has_dense_basis = equalities.model_size > 0 and bool(
            form.readers_of_coefficients
            or not form.kernel.is_kernel
            or not sparse.issparse(equalities.model_basis)
        )
        self._preconditioner: Solve | None = None

    def reuse_preconditioner(self, previous: "StepSystem") -> None:
        """Start from the factorisation of an earlier step, if that has the same constraints."""
        if np.array_equal(self._is_active, previous._is_active):  # noqa: SLF001
            self._preconditioner = previous._preconditioner  # noqa: SLF001

    def solve(self, violations: Floats, tolerances: Floats) -> Floats:
        """Return y, with each residual within its tolerance if the iteration limits allow.

        An earlier factorisation or the diagonal is tried first, since either is often sufficient.
        """
        if self._preconditioner or not self._equalities.model_size:
            diagonal = np.where(self._diagonal > 0, self._diagonal, np.inf)
            precondition = self._preconditioner or (lambda residual: residual / diagonal)
            step, has_converged = self._iterate(
                violations, tolerances, precondition, _MAX_TRIAL_STEPS
            )
            if has_converged:
                return step
        self._preconditioner = self._build_preconditioner()
        return self._iterate(violations, tolerances, self._preconditioner, _MAX_STEPS)[0]

    def _iterate(
        self, rhs: Floats, tolerances: Floats, precondition: Solve, max_steps: int
    ) -> tuple[Floats, bool]:
        """Return the last iterate of conjugate gradients, and whether it has converged."""
        step = np.zeros(len(rhs))
        residual = rhs.copy()
        iterations = conjugate_gradients(self._multiply, precondition, step, residual)
        target_norm = _RESIDUAL_REDUCTION**2 * next(iterations)
        for norm in islice(iterations, max_steps):
            if not norm > target_norm or (np.abs(residual) <= tolerances).all():
                return step, True
        return step, False

    def _multiply(self, steps: Floats) -> Floats:
        equalities = self._equalities
        rows = equalities.rows
        x = equalities.expand(steps)
        gradient = rows.transposed @ self._metric.multiply(rows.operator @ x)
        if rows.quadratic.nnz:
            gradient += rows.quadratic @ x
        if equalities.model_size:
            value_count = len(equalities.form.kernel)
            gradient[:value_count] += equalities.form.quadratic @ x[:value_count]
            equalities.add_norm_gradient(gradient, x, self._kernel_weight)
        return (self._is_active * equalities.restrict(gradient).T + self._shifts * steps.T).T

    def _compute_diagonal(self) -> Floats:
        """Return the diagonal that the system would have if W and GᵀWG + Q were diagonal."""
        equalities = self._equalities
        rows = equalities.rows
        diagonal = self._metric.diagonal @ squared(rows.operator) + rows.quadratic.diagonal()
        if not equalities.model_size:
            return equalities.restrict(diagonal)
        diagonal[: len(equalities.form.kernel)] += equalities.form.quadratic.diagonal()
        return equalities.restrict(diagonal, equalities.model_basis**2)

    def _build_preconditioner(self) -> Solve:
        """Factorise the sparse part of the system, and then the dense part's Schur complement."""
        equalities = self._equalities
        if not self._has_dense_basis:
            return self._build_sparse_solver(equalities.model_size)
        model_size = equalities.model_size
        solve_sparse = self._build_sparse_solver(0)
        active_indices = np.flatnonzero(self._is_active[:model_size])

        def eliminate(steps: Floats) -> Floats:
            """Set the sparse variables so that their rows of the product are zero."""
            if equalities.size > model_size:
                steps[model_size:] = -solve_sparse(self._multiply(steps)[model_size:])
            return steps

        count = len(active_indices)
        require_memory(3 * count**2, "The dual projection", equalities.form.kernel.remedy)
        schur = np.empty((count, count))
        for start in range(0, count, _CHUNK_SIZE):
            indices = active_indices[start : start + _CHUNK_SIZE]
            unit_steps = np.zeros((equalities.size, len(indices)))
            unit_steps[indices, np.arange(len(indices))] = 1.0
            products = self._multiply(eliminate(unit_steps))
            schur[start : start + _CHUNK_SIZE] = products[active_indices].T
        factor = shifted_cholesky(schur.copy) if count else schur

        def precondition(residual: Floats) -> Floats:
            sparse_step = np.r_[np.zeros(model_size), solve_sparse(residual[model_size:])]
            reduced = (residual - self._multiply(sparse_step))[active_indices]
            dense_step = np.zeros(equalities.size)
            dense_step[active_indices] = cholesky_solve(factor, reduced)
            return sparse_step + eliminate(dense_step)

        return precondition

    def _build_sparse_solver(self, model_size: int) -> Solve:
        """Return an approximate inverse, without the model's coordinates if ``model_size`` is 0."""
        equalities = self._equalities
        form = equalities.form
        rows = equalities.rows
        basis = sparse.eye_array(len(rows.linear), format="csr")[:, equalities.free_indices]
        if model_size:
            model_basis = equalities.model_basis.copy()
            model_basis.resize(len(rows.linear), model_size)
            basis = sparse.hstack([model_basis, basis], format="csr")
        size = basis.shape[1]
        if size == 0:
            return np.copy
        operator = sparse.csr_array(rows.operator @ basis)
        weights = self._metric.to_sparse()
        lengths = rows.largest_in_cone(np.diff(operator.indptr))
        is_long = (lengths > _MAX_ROW_LENGTH) & (self._metric.diagonal > 0)
        short_rows = operator[~is_long]
        matrix = short_rows.T @ weights[~is_long][:, ~is_long] @ short_rows
        matrix += basis.T @ form.smooth_part(rows)[0] @ basis
        shifts = np.where(self._diagonal > 0, self._shifts, 1.0)
        matrix += sparse.diags_array(shifts[equalities.model_size - model_size :])
        if form.n_rows > EXACT_ROWS and size > EXACT_ROWS:  # A factor could be dense.
            long_diagonal = (self._metric.diagonal * is_long) @ squared(operator)
            return _build_multigrid_solver(matrix + sparse.diags_array(long_diagonal))
        long_weights = weights[is_long][:, is_long]
        long_weights += sparse.diags_array(_DIAGONAL_SHIFT * long_weights.diagonal())
        border = long_weights @ operator[is_long]
        solve_bordered = sparse_solver(
            sparse.block_array([[matrix, border.T], [border, -long_weights]])
        )

        def solve(rhs: Floats) -> Floats:
            padding = np.zeros((border.shape[0], *rhs.shape[1:]))
            return solve_bordered(np.concatenate([rhs, padding]))[:size]

        return solve


def _build_multigrid_solver(matrix: Sparse) -> Solve:
    solve = Multigrid(compact(sparse.csr_array(matrix))).solver(np.zeros(matrix.shape[0]))
    return lambda rhs: solve(rhs.reshape(len(rhs), -1)).reshape(rhs.shape)
