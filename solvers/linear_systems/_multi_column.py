"""Conjugate gradients for all columns of a form at once, where only the labels have rows."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from lapmcm._linalg import Preconditioner, Solve, conjugate_gradients
from lapmcm._utils import Floats
from lapmcm.kernels import Gram
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems._kernel_hessian import KernelHessian, build_kernel_hessian
from lapmcm.solvers.linear_systems._label_operator import LabelOperator
from lapmcm.solvers.linear_systems._system import LinearSystem

MAX_ITERATIONS = 500
DEFAULT_RELATIVE_TOLERANCE = 1e-10


@dataclass
class MultiColumnFactorization:
    """The product with the matrix at fixed weights, and its preconditioner."""

    kernel: Gram
    run: Run
    multiply: Solve
    precondition: Solve
    #: The iterations of the latest solve.
    iteration_count: int = 0

    def solve(
        self, rhs: Floats, relative_tolerance: Floats | float = DEFAULT_RELATIVE_TOLERANCE
    ) -> Floats:
        """Return x, once each column's √(rᵀP⁻¹r) has fallen by its ``relative_tolerance``."""
        split = self.kernel.split
        row_count = len(self.kernel)
        # With a dense kernel, the search directions already end with their λ.
        x = np.zeros((len(rhs) + (row_count if split is None else 0), rhs.shape[1]))
        norms = conjugate_gradients(self.multiply, self.precondition, x, rhs.copy())
        thresholds = relative_tolerance**2 * next(norms)
        max_iterations = min(MAX_ITERATIONS, self.run.iterations_left)
        self.iteration_count = 1
        for count, norm in enumerate(norms, 1):
            self.iteration_count = count
            # Freeze converged columns, so that each is independent of the others.
            norm[~(norm > thresholds)] = 0.0
            if not norm.any() or count >= max_iterations or self.run.seconds_left <= 0:
                break
        return x if split is None else np.r_[x, split.inverse_times(x[:row_count])]


class MultiColumnSystem(LinearSystem[Floats]):
    """The systems of all columns, for a :class:`LabelOperator` G and a positive kernel weight.

    ``row_weights`` and ``rhs`` have a column for each of the form's. A right-hand side has f and
    the scalars, and a solution x has f, the scalars and λ.

    With ``has_equal_weights``, all columns get the same row weights. If their rows are equal too,
    they share one preconditioner.
    """

    def __init__(self, form: Form, run: Run, *, has_equal_weights: bool = False) -> None:
        self._form = form
        self._run = run
        self.operator = LabelOperator(form)
        self._splits = [len(form.kernel), len(form.kernel) + len(form.scalars)]
        self._operators = [rows.operator for rows in form.columns]
        first = self._operators[0]
        if has_equal_weights and not any((other != first).nnz for other in self._operators):
            self._operators = [first]
        self._set_kernel_weight(form.kernel_weight)

    @property
    def hessian_diagonal(self) -> Floats:
        """About the diagonal of aK⁻¹ + M, at the latest kernel weight a."""
        return self._hessian.diagonal

    def factorize(self, row_weights: Floats, kernel_weight: float) -> MultiColumnFactorization:
        if kernel_weight != self._kernel_weight:
            self._set_kernel_weight(kernel_weight)
        hessian = self._hessian
        kernel = self._form.kernel
        curvatures = self._form.curvatures[:, None]
        distinct_weights = row_weights[:, : len(self._operators)]
        solve_nodes = hessian.build_solver(self._preconditioner.diagonal(distinct_weights))
        solve_approximately = self._preconditioner.inverse(distinct_weights, solve_nodes)

        def multiply(direction: Floats) -> Floats:
            f, scalars, coef = np.split(direction, self._splits)
            product = np.concatenate([hessian.multiply(f, coef), curvatures * scalars])
            multipliers = -row_weights * self.operator.multiply(direction)
            return self.operator.subtract_adjoint(product, multipliers)

        def precondition(residual: Floats) -> Floats:
            step = solve_approximately(residual)
            if kernel.split is not None:
                return step
            coef, scalars = np.split(step, [len(kernel)])
            return np.concatenate([kernel @ coef, scalars, coef])

        return MultiColumnFactorization(kernel, self._run, multiply, precondition)

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        f, scalars, coef = np.split(x, self._splits)
        kernel = self._form.kernel
        if kernel.split is not None:  # This is a step of iterative refinement on Kλ = f.
            coef = coef + kernel.split.inverse_times(f - kernel @ coef)
        return coef, scalars

    def _set_kernel_weight(self, kernel_weight: float) -> None:
        form = self._form
        hessian: KernelHessian = self._run.shared(
            build_kernel_hessian, form.kernel, kernel_weight, form.quadratic
        )
        coarse_matrix = linalg.block_diag(hessian.coarse_matrix, np.diag(form.curvatures))
        self._kernel_weight = kernel_weight
        self._hessian = hessian
        self._preconditioner = Preconditioner(
            hessian.diagonal, hessian.modes, coarse_matrix, self._operators
        )
