"""The solution by preconditioned conjugate gradients, to the accuracy that the gap needs."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from lapmcm._linalg import Solve, conjugate_gradients, updated_solver
from lapmcm._utils import Floats
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems._column_system import ColumnFactorization, ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems.bases import Basis

MAX_ITERATIONS = 2000
#: Conjugate gradients stop once rᵀP⁻¹r is below this fraction of the gap budget.
RELATIVE_TOLERANCE = 3e-5
#: A scalar is assumed to be within this many times the largest target of its optimum.
SCALAR_RANGE = 30


class PreconditionedOperator(NamedTuple):
    """A system's matrix at fixed weights, on vectors that begin with x and may be longer."""

    size: int
    multiply: Solve
    #: An approximate inverse, which ignores the curvature's low-rank part.
    precondition: Solve
    #: Whether a residual in the gradient lowers the dual bound by at most a gap budget.
    is_residual_acceptable: Callable[[Floats, float], bool]


class ConjugateGradientSystem(ColumnSystem):
    """Uses the matrix only in products. Solves get more accurate as ``control.gap_budget`` falls.

    They also stop at the limits of ``run`` on iterations and time.
    """

    def __init__(self, basis: Basis, form: Form, run: Run) -> None:
        super().__init__(basis)
        self._run = run
        #: A residual r in a scalar lowers the dual bound by about this times |r|.
        self._scalar_range = SCALAR_RANGE * np.abs(form.targets).max()

    @abstractmethod
    def _build_operator(self, curvature: Curvature, kernel_weight: float) -> PreconditionedOperator:
        """Return the operator. ``control`` still has the previous factorisation's statistics."""

    def factorize(
        self, row_weights: Curvature, kernel_weight: float, *, allow_single_precision: bool = False
    ) -> ColumnFactorization:
        operator = self._build_operator(row_weights, kernel_weight)
        precondition = self._add_low_rank_part(operator, row_weights)
        control = self.control
        control.iteration_count = 0
        run = self._run
        size = self.basis.size
        # Each solve starts from the previous solution, since right-hand sides tend to be similar.
        solution = np.zeros(operator.size)
        product = np.zeros(operator.size)

        def solve(rhs: Floats, check_residual: bool = False) -> Floats:
            rhs = np.r_[rhs, np.zeros(operator.size - size)]
            if control.residual_reduction is not None:
                solution[:] = product[:] = 0.0
            residual = rhs - product
            max_norm = RELATIVE_TOLERANCE * control.gap_budget
            first_count = control.iteration_count
            norms = conjugate_gradients(operator.multiply, precondition, solution, residual)
            for count, norm in enumerate(norms, first_count):
                if count == first_count and control.residual_reduction is not None:
                    max_norm = control.residual_reduction**2 * norm
                control.iteration_count = count
                control.hit_iteration_limit = count >= MAX_ITERATIONS
                is_converged = count > 0 and norm <= max_norm
                if is_converged and check_residual:
                    is_converged = operator.is_residual_acceptable(residual, control.gap_budget)
                hit_run_limit = count >= run.iterations_left or run.seconds_left <= 0
                if is_converged or hit_run_limit or control.hit_iteration_limit or not norm > 0:
                    break
            np.subtract(rhs, residual, out=product)
            return solution[:size].copy()

        return ColumnFactorization(solve, lambda rhs: solve(rhs, check_residual=True))

    def build_preconditioner(self, curvature: Curvature, kernel_weight: float) -> Solve:
        operator = self._build_operator(curvature, kernel_weight)
        precondition = self._add_low_rank_part(operator, curvature)
        size = self.basis.size
        padding = (0, operator.size - size)
        return lambda rhs: precondition(np.pad(rhs, padding))[:size]

    def _add_low_rank_part(self, operator: PreconditionedOperator, curvature: Curvature) -> Solve:
        """Return the preconditioner with the positive part of U diag(signs) Uᵀ added."""
        is_positive = np.greater(curvature.signs, 0)
        if not is_positive.any():
            return operator.precondition
        columns = self.basis.apply_adjoint(curvature.low_rank[:, is_positive])
        columns = np.pad(columns, [(0, operator.size - self.basis.size), (0, 0)])
        return updated_solver(operator.precondition, columns, np.ones(columns.shape[1]))
