"""A block Jacobi preconditioner for a joint system, with one block for each column."""

from functools import partial

import numpy as np
from scipy import linalg, sparse

from lapmcm._linalg import Solve, matmul, squared
from lapmcm._utils import Floats, Indices, Mask, Sparse, require_memory
from lapmcm.problems import Form
from lapmcm.solvers.linear_systems._column_system import ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems._dense import DenseSystem
from lapmcm.solvers.linear_systems.bases import JointBasis

#: The largest Woodbury system that couples the labelled rows of all columns.
MAX_CAPACITANCE_SIZE = 2000
#: Two blocks of the losses are equal if they differ by this fraction of the largest entry.
EQUALITY_TOLERANCE = 1e-10
_lu_solve = partial(linalg.lu_solve, check_finite=False)


class BlockJacobi:
    """Ignores the coupling between columns, and lets similar columns share one factor.

    With a dense kernel the losses are left out of the factors, since they differ most between
    columns. They involve only the labelled rows and the scalars, so Woodbury's identity adds them
    back exactly.
    """

    def __init__(self, form: Form, basis: JointBasis, column_system: ColumnSystem) -> None:
        self._column_system = column_system
        self._is_dense = isinstance(column_system, DenseSystem)
        self._value_indices = basis.value_indices
        self._width = basis.width
        self._memory_advice = form.kernel.remedy
        scalar_indices = len(basis.value_indices) - 1 - np.arange(len(form.scalars))
        #: The values of one column that the losses depend on.
        self._loss_indices = np.r_[np.unique(form.labeled % form.n_rows), scalar_indices]
        self._is_loss_term = _find_loss_terms(form) & self._is_dense
        #: The column of each variable, or −1 for an auxiliary variable.
        self._column_indices = np.full(len(form.columns[0].linear), -1)
        self._column_indices[basis.value_indices] = np.arange(basis.width)
        self._base_loss: Sparse = None

    def factorize(self, curvature: Curvature, kernel_weight: float) -> Solve:
        """Return a solver for a matrix with a right-hand side in each column."""

        def factorize_block(block: Sparse) -> Solve:
            block_curvature = Curvature.from_matrix(block)
            return self._column_system.build_preconditioner(block_curvature, kernel_weight)

        columns = self._value_indices.T
        losses, other_terms = curvature.split_rows(self._is_loss_term[curvature.term_indices])
        blocks = [other_terms.compute_submatrix(column) for column in columns]
        if not self._is_dense:
            return partial(_solve_columns, [factorize_block(block) for block in blocks])
        # Without a loss the blocks are singular in the scalars, so they include the mean of the
        # losses at the first factorisation.
        if self._base_loss is None:
            self._base_loss = sum(map(losses.compute_submatrix, columns)) / self._width
        if self._is_coupled(other_terms) or _has_similar_diagonals(other_terms, columns.T):
            blocks = [sum(blocks) / len(blocks)]
        float_count = (len(blocks) + 3) * self._column_system.basis.size**2
        require_memory(float_count, "A factor for each class", self._memory_advice)
        solvers = [factorize_block(block + self._base_loss) for block in blocks]
        solve = solvers[0] if len(solvers) == 1 else partial(_solve_columns, solvers)

        loss = losses.compute_submatrix(self._value_indices[self._loss_indices].T.ravel())
        base_block = self._base_loss[self._loss_indices][:, self._loss_indices]
        base_loss = sparse.block_diag([base_block] * self._width)
        if abs(loss - base_loss).max() <= EQUALITY_TOLERANCE * abs(base_loss).max():
            return solve
        # A small multiple of the base loss remains, to fix directions that no term depends on, such
        # as a constant added to all of a softmax's inputs.
        loss_change = sparse.csr_array(loss - (1 - EQUALITY_TOLERANCE) * base_loss)
        return self._add_loss_change(solve, solvers, loss_change, self._is_coupled(losses))

    def _add_loss_change(
        self, solve: Solve, solvers: list[Solve], loss_change: Sparse, is_coupled: bool
    ) -> Solve:
        """Return the solver after a change to the losses' block, by Woodbury's identity."""
        basis = self._column_system.basis
        loss_indices = self._loss_indices
        loss_count = len(loss_indices)
        selector = np.zeros((len(self._value_indices), loss_count))
        selector[loss_indices, np.arange(loss_count)] = 1.0
        responses = [solver(basis.apply_adjoint(selector)) for solver in solvers]
        inverse_blocks = [basis.compute_values(response)[loss_indices] for response in responses]
        inverse_blocks *= self._width // len(solvers)

        is_one_group = is_coupled and loss_change.shape[0] <= MAX_CAPACITANCE_SIZE
        group_size = self._width if is_one_group else 1
        group_changes = []
        factors = []
        for start in range(0, self._width, group_size):
            span = slice(start * loss_count, (start + group_size) * loss_count)
            group_change = loss_change[span, span]
            inverse = linalg.block_diag(*inverse_blocks[start : start + group_size])
            capacitance = np.eye(len(inverse)) + group_change @ inverse
            factors.append(linalg.lu_factor(capacitance, overwrite_a=True, check_finite=False))
            group_changes.append(group_change)
        change = sparse.block_diag(group_changes, "csr")

        def solve_with_change(rhs: Floats) -> Floats:
            x = solve(rhs)
            correction = np.zeros(change.shape[0])
            # A loss with large curvature magnifies rounding, so the correction is refined once.
            for _ in range(2):
                residual = change @ basis.compute_values(x)[loss_indices].T.ravel() - correction
                group_residuals = np.split(residual, len(factors))
                update = np.concatenate(list(map(_lu_solve, factors, group_residuals)))
                correction += update
                column_updates = update.reshape(-1, loss_count)
                if len(responses) == 1:
                    x = x - matmul(responses[0], column_updates.T)
                else:
                    x = x - np.column_stack(list(map(matmul, responses, column_updates)))
            return x

        return solve_with_change

    def _is_coupled(self, curvature: Curvature) -> bool:
        """Return True if any row has entries in two columns."""
        rows = sparse.vstack([curvature.operator, curvature.quadratic], "csr")
        column_indices = self._column_indices[rows.indices]
        is_in_column = column_indices >= 0
        row_indices = np.arange(rows.shape[0]).repeat(np.diff(rows.indptr))
        is_same_row = np.diff(row_indices[is_in_column]) == 0
        return bool((is_same_row & (np.diff(column_indices[is_in_column]) != 0)).any())


def _solve_columns(solvers: list[Solve], rhs: Floats) -> Floats:
    return np.column_stack([solve(column) for solve, column in zip(solvers, rhs.T, strict=True)])


def _has_similar_diagonals(curvature: Curvature, value_indices: Indices) -> bool:
    diagonals = (curvature.row_weights @ squared(curvature.operator))[value_indices]
    return np.allclose(diagonals, diagonals[:, :1], rtol=0.5, atol=0)


def _find_loss_terms(form: Form) -> Mask:
    """Return a mask of the terms whose rows each depend on one labelled node and no other value."""
    rows = form.columns[0]
    nodes = np.arange(rows.n_values) % form.n_rows
    is_f = np.arange(len(nodes)) < len(form.kernel)
    is_labeled = np.isin(nodes, form.labeled % form.n_rows) & is_f
    is_loss_term = []
    for name, span in rows.spans.items():
        entries = rows.on_values[span].tocoo()
        links_nodes = ((np.diff(entries.row) == 0) & (np.diff(nodes[entries.col]) != 0)).any()
        has_quadratic = name in form.conics and form.conics[name][0].quadratic.nnz
        is_loss_term.append(not links_nodes and is_labeled[entries.col].all() and not has_quadratic)
    return np.array(is_loss_term)
