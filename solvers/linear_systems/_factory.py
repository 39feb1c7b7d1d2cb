"""The choice of a basis and a method of solution for a form's column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lapmcm._linalg import long_rows
from lapmcm._utils import Floats, Sparse, require_memory
from lapmcm.problems import Column, Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems._column_system import ColumnSystem
from lapmcm.solvers.linear_systems._dense import DenseSystem
from lapmcm.solvers.linear_systems._joint import JointSystem
from lapmcm.solvers.linear_systems._low_rank import LowRankSystem
from lapmcm.solvers.linear_systems._sparse import SparseSystem
from lapmcm.solvers.linear_systems.bases import (
    DenseBasis,
    JointBasis,
    ValueBasis,
    build_coefficient_basis,
    build_factor_basis,
    build_feature_basis,
    build_range_basis,
)
from lapmcm.solvers.linear_systems.elimination import (
    DenseRowEliminator,
    EliminationSystem,
    SparseEliminator,
    find_dense_rows,
)

#: Up to this many entries in B, a joint problem's dense matrix is quicker than conjugate gradients.
MAX_DENSE_JOINT_ENTRIES = 1200**2


class SystemFactory:
    """Builds the systems of a form's columns, which share what depends only on the kernel.

    Parameters
    ----------
    form : Form
    run : Run
        It supplies ``tol``, the limits on iterations and time, and the cache of K⁻¹.
    is_iterative : bool, default=False
        Use conjugate gradients and no n × n matrix. The kernel must have a ``split``.
    features : ndarray of shape (n, k), optional
        Use the linear model f = features @ w instead of the kernel. The values are then f and w.
    """

    def __init__(
        self, form: Form, run: Run, *, is_iterative: bool = False, features: Floats | None = None
    ) -> None:
        self._form = form
        self._run = run
        self._is_iterative = is_iterative
        self._features = features
        self._kernel_system: ColumnSystem | None = None
        # Without conic terms the border is known, so the kernel's part counts as set-up.
        if not form.conics:
            self._get_kernel_system(len(form.scalars))

    def build_system(self, rows: Column, cone_patterns: Sequence[Sparse] = ()) -> ColumnSystem:
        """Return the system of a column, for curvatures whose operator is ``rows.operator``.

        With ``cone_patterns``, one for each of ``rows.cones``, the operator has further rows: for
        each group of cones, a matrix with that pattern times the group's rows.
        """
        if rows.cones and not cone_patterns:
            rows = replace(rows, cones=())
        if self._form.width > 1:
            eliminator = SparseEliminator(rows, cone_patterns, self._form.width)
            inner = self._build_joint_system(eliminator.retained_count - rows.n_shared)
            return EliminationSystem(inner, eliminator, rows.n_values)
        dense_row_mask = find_dense_rows(rows)
        if dense_row_mask is not None and self._is_iterative:
            # Any elimination would fill the matrix that conjugate gradients multiply by.
            return self._get_kernel_system(rows.n_scalars + rows.n_own)
        if dense_row_mask is not None and not self._form.column_kernel.is_sparse:
            inner = self._get_kernel_system(rows.n_scalars)
            return EliminationSystem(inner, DenseRowEliminator(rows, dense_row_mask), rows.n_values)
        if not _needs_elimination(rows):
            return self._get_kernel_system(rows.n_scalars)
        eliminator = SparseEliminator(rows, cone_patterns, width=1)
        inner = self._get_kernel_system(eliminator.retained_count - rows.n_values)
        return EliminationSystem(inner, eliminator, rows.n_values)

    def _build_joint_system(self, auxiliary_count: int) -> ColumnSystem:
        form = self._form
        column_system = self._get_kernel_system(len(form.scalars))
        basis = JointBasis(form, column_system.basis, auxiliary_count)
        size = basis.size + form.width * len(form.scalars)
        entry_count = max(len(form.kernel), size) * size
        if entry_count <= MAX_DENSE_JOINT_ENTRIES and not self._is_iterative:
            return DenseSystem(basis)
        return JointSystem(basis, form, self._run, column_system)

    def _get_kernel_system(self, border_size: int) -> ColumnSystem:
        """Return the system of one column of f with this border. The latest one is cached."""
        system = self._kernel_system
        if system is None or system.basis.size - system.basis.rank != border_size:
            system = self._build_kernel_system(border_size)
            self._kernel_system = system
        elif isinstance(system, LowRankSystem):
            system.reset()
        return system

    def _build_kernel_system(self, border_size: int) -> ColumnSystem:
        if self._features is not None:
            return DenseSystem(build_feature_basis(self._features, border_size))
        if self._is_iterative:
            return LowRankSystem(self._form, self._run, border_size)
        if self._form.column_kernel.is_sparse:
            return SparseSystem(ValueBasis(self._form, self._run, border_size))
        return DenseSystem(self._build_dense_basis(border_size))

    def _build_dense_basis(self, border_size: int) -> DenseBasis:
        """Return the cheapest basis that the kernel and the terms allow."""
        form = self._form
        matrix_count = 10 if form.readers_of_coefficients else 4
        float_count = matrix_count * (form.n_rows + border_size) ** 2
        require_memory(float_count, "The interior-point solver", form.kernel.remedy)
        if form.readers_of_coefficients:
            return build_coefficient_basis(form.column_kernel.whole(), border_size)
        if form.factor().is_invertible:
            includes_intercept = form.kernel_weight > 0 and "b" in form.scalars
            return ValueBasis(form, self._run, border_size, includes_intercept=includes_intercept)
        if form.kernel_weight > 0:
            return build_factor_basis(form.factor(), border_size)
        return build_range_basis(form, border_size)


def _needs_elimination(rows: Column) -> bool:
    """Return True for auxiliary variables, cones, a quadratic, or a few nearly full rows."""
    is_full = np.diff(rows.operator.indptr) > rows.n_values / 4
    has_few_full_rows = is_full[long_rows(rows.operator)].any() and is_full.mean() < 1 / 10
    return bool(rows.n_own or rows.cones or rows.quadratic.nnz or has_few_full_rows)
