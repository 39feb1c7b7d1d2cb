"""Solvers for (aK⁻¹ + S) x = force, which take and return a column's variables in any basis.

A solution is one vector: the column's x, then λ, and then the scalars and auxiliary variables as a
``Solution`` has them. Without a kernel norm, a basis may move a constant between x's f and b.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from lapmcm._linalg import Solve, lu_solver, matmul
from lapmcm._utils import Floats, Sparse
from lapmcm.kernels import DeformedKernel
from lapmcm.problems import Column, Form
from lapmcm.solvers._costs import is_large
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems import ColumnSystem, Curvature, SystemFactory

Factorize = Callable[[Curvature], Solve]
#: Conjugate gradients reduce the preconditioned norm of the residual by this factor in a solve.
RESIDUAL_REDUCTION = 1e-5
#: A dense factorisation takes about as long as one solve for this many of its rows.
ROWS_PER_SOLVE = 50


class LinearSolvers:
    """Chooses the linear system for the columns of a form, and reuses what its solver has made."""

    def __init__(self, form: Form, run: Run, solver_name: str) -> None:
        self._form = form
        key = DeformedKernel, form.kernel, form.kernel_weight, form.quadratic
        has_only_label_rows = not form.conics and all(
            block.kind != "operator" for block in form.blocks.values()
        )
        #: Up to this many further rows cost less as updates than as a new factorisation.
        self.max_update_count = 0
        self._deformed_kernel: DeformedKernel | None = None
        if has_only_label_rows and run.state is not None and run.state.holds(*key):
            self._deformed_kernel = run.shared(*key)
            return
        is_iterative = is_large(form) or (
            form.column_kernel.split is not None and solver_name in ("cg", "interior-cg")
        )
        self._factory = SystemFactory(form, run, is_iterative=is_iterative)
        if not (is_iterative or form.column_kernel.is_sparse or form.width > 1):
            self.max_update_count = form.factor().rank // ROWS_PER_SOLVE

    def build(self, rows: Column, cone_patterns: Sequence[Sparse]) -> Factorize:
        """Return the function that factorises the system of a column at a curvature."""
        if self._deformed_kernel is not None:
            return partial(_factorize_on_labels, self._form, self._deformed_kernel)
        system = self._factory.build_system(rows, cone_patterns)
        system.control.residual_reduction = RESIDUAL_REDUCTION
        return partial(_factorize_in_basis, system, self._form.kernel_weight)


def _factorize_in_basis(system: ColumnSystem, kernel_weight: float, curvature: Curvature) -> Solve:
    factorization = system.factorize(curvature, kernel_weight)

    def solve(force: Floats) -> Floats:
        system.control.iteration_count = 0
        coordinates = factorization.solve(system.basis.apply_adjoint(force))
        values = system.basis.compute_values(coordinates)
        return np.concatenate([values, *system.compute_model(coordinates)])

    return solve


def _factorize_on_labels(form: Form, deformed: DeformedKernel, curvature: Curvature) -> Solve:
    """Add the labels' rows to the factor of aK⁻¹ + M, by Woodbury's identity."""
    row_count = form.n_rows
    label_count = len(form.labeled)
    reduction = deformed.on(form.labeled)
    indices = np.r_[form.labeled, row_count : curvature.size]
    operator = curvature.operator[:, indices]
    block = (operator.T @ operator.multiply(curvature.row_weights[:, None])).tocsr()
    matrix = block.toarray()
    matrix[:label_count] = (block[:, :label_count] @ reduction.matrix).T
    diagonal = np.r_[np.ones(label_count), curvature.quadratic.diagonal()[row_count:]]
    matrix[np.diag_indices_from(matrix)] += diagonal
    solve_reduced = lu_solver(matrix)

    def solve(force: Floats) -> Floats:
        coef = deformed.solve(force[:row_count])
        values = solve_reduced(np.r_[form.kernel.rows_times(form.labeled, coef), force[row_count:]])
        coef -= reduction.expanded(matmul(block[:label_count], values))
        scalars = values[label_count:]
        return np.concatenate([form.kernel @ coef, scalars, coef, scalars])

    return solve
