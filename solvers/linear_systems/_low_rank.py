"""Conjugate gradients for one column, on a kernel of low rank plus a diagonal."""

import numpy as np
from scipy import linalg, sparse

from lapmcm._linalg import (
    Multigrid,
    Preconditioner,
    Solve,
    band_work,
    compact,
    has_soft_features,
    on_modes,
    sparse_solver,
)
from lapmcm._utils import Floats, Sparse
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems._conjugate_gradients import (
    ConjugateGradientSystem,
    PreconditionedOperator,
)
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems._lifted_norm import LiftedKernelNorm, add_norm_gradient
from lapmcm.solvers.linear_systems._sparse import DIAGONAL_SHIFT
from lapmcm.solvers.linear_systems.bases import ValueBasis

#: About how many times less work a minimum-degree order takes than a band.
ORDERING_GAIN = 4
#: A sparse factorisation is used only if the median diagonal entry is at least this many times the
#: kernel norm's part of it.
MIN_COUPLING = 10
#: A larger border is too large for the dense coarse solve, so it joins the sparse part.
MAX_COARSE_BORDER_SIZE = 200
#: An iteration's multiplications for each entry of the rows, of the features, and of a vector.
WORK_PER_ENTRY = np.array([15, 3, 40])


class LowRankSystem(ConjugateGradientSystem):
    """x = (f, border). Conjugate gradients also have the unknowns w of the lifted kernel norm.

    The preconditioner adds an exact solve on a few modes to multigrid on the sparse part. Once
    solves cost more than a sparse factorisation, that replaces multigrid.
    """

    def __init__(self, form: Form, run: Run, border_size: int) -> None:
        super().__init__(ValueBasis(form, run, border_size), form, run)
        assert form.column_kernel.split is not None
        self._kernel = form.column_kernel.split
        self._kernel_scale = form.column_kernel.mean_diagonal()
        self._scalar_count = len(form.scalars)
        self._has_conic_terms = bool(form.conics)
        self._norm = LiftedKernelNorm(self._kernel, form.kernel_weight, run.tol, border_size)
        #: The cost of a sparse factorisation, in iterations.
        self._factorization_cost: float | None = None
        self.reset()

    @staticmethod
    def warm_up() -> None:
        """Load the compiled loops."""
        Multigrid.warm_up()
        add_norm_gradient(np.zeros((1, 1), np.float32), *np.zeros((5, 1)))

    def reset(self) -> None:
        """Return to the cheapest preconditioner, for another column."""
        self._uses_sparse_factor = False
        self._uses_feature_modes = False
        self.control.iteration_count = 0

    def multiply_norm_approximately(self, x: Floats, kernel_weight: float) -> Floats:
        f, border = np.split(x, [self.basis.rank])
        return kernel_weight * np.r_[self._kernel.inverse_times(f), 0 * border]

    def build_sparse_approximation(self, kernel_weight: float) -> tuple[Sparse, Floats]:
        return sparse.eye_array(self.basis.size), self._get_norm(kernel_weight).compute_diagonal()

    def _get_norm(self, kernel_weight: float) -> LiftedKernelNorm:
        if kernel_weight != self._norm.kernel_weight:
            border_size = self.basis.size - self.basis.rank
            self._norm = LiftedKernelNorm(self._kernel, kernel_weight, self._run.tol, border_size)
            self._uses_feature_modes = False
        return self._norm

    def _build_operator(self, curvature: Curvature, kernel_weight: float) -> PreconditionedOperator:
        norm = self._get_norm(kernel_weight)
        rank = self.basis.rank
        size = self.basis.size

        def multiply(vector: Floats) -> Floats:
            return norm.add_product(curvature.multiply(vector[:size]), vector)

        def is_residual_acceptable(residual: Floats, gap_budget: float) -> bool:
            border_cost = np.abs(residual[rank:size]).sum() * self._scalar_range
            if self._has_conic_terms and border_cost > gap_budget:
                return False
            return norm.is_residual_acceptable(residual, gap_budget, self._kernel_scale)

        precondition = self._build_two_level_preconditioner(curvature, norm)
        return PreconditionedOperator(norm.size, multiply, precondition, is_residual_acceptable)

    def _build_two_level_preconditioner(
        self, curvature: Curvature, norm: LiftedKernelNorm
    ) -> Solve:
        is_border_large = self.basis.size - self.basis.rank > MAX_COARSE_BORDER_SIZE
        node_count = self.basis.size if is_border_large else self.basis.rank
        has_one_node = np.diff(curvature.operator[:, :node_count].indptr) <= 1
        node_rows, other_rows = curvature.split_rows(has_one_node & (curvature.row_weights >= 0))
        matrix = compact(other_rows.sparse_part + sparse.diags_array(norm.compute_diagonal()))
        node_block = matrix[:node_count, :node_count]
        modes, coarse_matrix = self._build_coarse_level(matrix, node_block, norm)
        preconditioner = Preconditioner(
            node_block.diagonal(), modes, coarse_matrix, [node_rows.operator]
        )
        diagonal = preconditioner.diagonal(node_rows.row_weights)
        self._update_node_solver_choice(curvature, node_block.diagonal() + diagonal, norm)
        if self._uses_sparse_factor:
            solve_nodes = sparse_solver(node_block + sparse.diags_array(diagonal), DIAGONAL_SHIFT)
        else:
            solve_nodes = Multigrid(node_block).solver(diagonal)
        return preconditioner.inverse(node_rows.row_weights, solve_nodes)

    def _build_coarse_level(
        self, matrix: Sparse, node_block: Sparse, norm: LiftedKernelNorm
    ) -> tuple[Floats, Floats]:
        """Return the modes, and the system's matrix on the modes, the border and w."""
        rank = self.basis.rank
        node_count = node_block.shape[0]
        if norm.kernel_weight and not self._uses_feature_modes:
            self._uses_feature_modes = has_soft_features(
                self._kernel.features, norm.scales**2, matrix[:rank, :rank]
            )
        modes, coarse_matrix = norm.get_coarse_basis(self._uses_feature_modes)
        f_mode_count = modes.shape[1]
        if node_count > rank:
            is_auxiliary = np.arange(node_count - rank) >= self._scalar_count
            border_modes = np.c_[np.eye(len(is_auxiliary), self._scalar_count), is_auxiliary]
            modes = linalg.block_diag(modes, border_modes)
        size = modes.shape[1] + self.basis.size - node_count
        insertion_indices = np.full(size - f_mode_count, f_mode_count)
        for axis in (0, 1):
            coarse_matrix = np.insert(coarse_matrix, insertion_indices, 0.0, axis=axis)
        coupling = matrix[node_count:, :node_count] @ modes
        border_block = matrix[node_count:, node_count:].toarray()
        coarse_matrix[:size, :size] += np.block(
            [[on_modes(node_block.dot, modes), coupling.T], [coupling, border_block]]
        )
        return modes, coarse_matrix

    def _update_node_solver_choice(
        self, curvature: Curvature, diagonal: Floats, norm: LiftedKernelNorm
    ) -> None:
        rank = self.basis.rank
        if self._factorization_cost is None:
            # It is estimated once, since the columns' rows differ only in sign and so share GᵀWG.
            rows = sparse.vstack([curvature.operator, curvature.quadratic[:rank]], "csr")
            row_entries = curvature.operator.nnz or rows.nnz / 2
            iteration_work = WORK_PER_ENTRY @ (row_entries, norm.features.size, self.basis.size)
            self._factorization_cost = band_work(rows[:, :rank]) / ORDERING_GAIN / iteration_work
        # The condition number only grows along the central path, so the switch is permanent.
        if self.control.iteration_count > self._factorization_cost:
            coupling = diagonal[:rank] / norm.scales**2
            self._uses_sparse_factor |= bool(np.median(coupling) >= MIN_COUPLING)
