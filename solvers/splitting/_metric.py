"""The metric in which a batch's shared rows are split off."""

from functools import cached_property

import numpy as np
from scipy import sparse

from lapmcm._linalg import by_rows, compact, multiple_of
from lapmcm._utils import Floats, Sparse
from lapmcm.problems import ProblemBatch, Rows
from lapmcm.solvers.linear_systems import SharedMatrix, find_dense_rows
from lapmcm.solvers.splitting._penalties import estimate_penalties
from lapmcm.solvers.splitting._row_stacks import RowStacks


class Metric:
    """The rows y = Gx of the splitting, on which the penalty is (ρ/2) (y − Gx)ᵀW(y − Gx).

    W is the same for all columns, and each has its own ρ. For most terms, W is a multiple of the
    identity. Two have copies of x as their rows, and a matrix of their own in W: the quadratic
    part, and a proximal term without cost, which lets the linear step take each class of a joint
    problem alone.
    """

    def __init__(self, batch: ProblemBatch) -> None:
        self._structure = structure = batch.structure
        self._data = data = batch.data
        spans = [span for span in structure.shared_rows.spans.values() if span.start < span.stop]
        self.stacks = stacks = RowStacks(structure.shared_rows, data.shared_rows, data.row_groups)
        first_rows = np.split(stacks.first_rows, stacks.indices[[span.start for span in spans]])
        operators = [structure.operator[rows] for rows in first_rows[1:]]
        blocks = [sparse.eye_array(operator.shape[0], format="csr") for operator in operators]
        penalties = estimate_penalties(
            structure.shared_rows,
            data.shared_rows,
            data.row_groups,
            data.linear_costs,
            data.functions,
            data.value_sizes,
        )
        if structure.quadratic.nnz:  # At a penalty of its own weight, it is solved exactly.
            operators.append(_select_variables(structure.quadratic))
            blocks.append(operators[-1] @ structure.quadratic @ operators[-1].T)
            penalties = np.vstack([penalties, data.quadratic_weights])

        # Rounded, the scales are the same for similar batches, which then share the eigenbasis.
        logs = np.log2(penalties)
        self._scales = scales = 4.0 ** np.round((logs - logs[:1]).mean(axis=1) / 2)
        #: The first ρ of each column.
        self.initial_penalties = data.kernel_weights
        if len(scales):
            self.initial_penalties = 2 ** (logs - np.log2(scales)[:, None]).mean(axis=0)
        #: W on the stacks of the structure's shared rows, which come first.
        self.row_scales = scales[: len(spans)].repeat(list(map(len, first_rows[1:])))
        #: The number of rows that have a cost. Those of the proximal term follow them.
        self.cost_row_count = sum(operator.shape[0] for operator in operators)

        blocks = [scale * block for scale, block in zip(scales, blocks, strict=True)]
        proximal = self._compute_proximal_term(operators, blocks)
        if proximal.nnz or not operators:
            operators.append(_select_variables(proximal))
            blocks.append(operators[-1] @ proximal @ operators[-1].T)
        #: W, G and WG.
        self.matrix = sparse.csr_array(sparse.block_diag(blocks, "csr"))
        self.operator = compact(sparse.vstack(operators, "csr"))
        self.weighted_operator = compact(self.matrix @ self.operator)

    @cached_property
    def shared_matrix(self) -> SharedMatrix:
        """The part of the linear step that all columns share."""
        structure = self._structure
        is_dense = find_dense_rows(structure.shared_rows) if structure.width == 1 else None
        indices = np.flatnonzero(() if is_dense is None else is_dense[self.stacks.first_rows])
        return SharedMatrix(
            structure.kernel,
            sparse.csr_array(self.operator.T @ self.weighted_operator),
            by_rows(self.row_scales[indices] ** 0.5, self.operator[indices]),
            structure.class_size,
            structure.width,
        )

    def create_scaled_rows(self) -> tuple[Rows, Floats]:
        """Return the costs for the multipliers z/W, as groups × layers × columns; and each row's
        group.
        """
        data = self._data
        group_count = len(self.stacks.layer_groups)
        # Two further groups hold the rows of the quadratic part and of the proximal term.
        costs = np.pad(self.stacks.stack_costs(data.shared_rows), [(0, 0), (0, 2), (0, 0), (0, 0)])
        offset, lower, upper, ridge = costs
        group_scales = np.ones((group_count + 2, 1, 1))
        group_scales[self.stacks.groups, 0, 0] = self.row_scales
        lower /= group_scales
        upper /= group_scales
        ridge *= group_scales
        if self._structure.quadratic.nnz:
            lower[group_count, 0] = -np.inf
            upper[group_count, 0] = np.inf
            ridge[group_count, 0] = self._scales[-1] / data.quadratic_weights
        row_groups = np.full(self.operator.shape[0], group_count + 1)
        row_groups[: self.cost_row_count] = group_count
        row_groups[: len(self.row_scales)] = self.stacks.groups
        return Rows(self.operator, offset, lower, upper, ridge), row_groups

    def _compute_proximal_term(self, operators: list[Sparse], blocks: list[Sparse]) -> Sparse:
        """Return what raises GᵀWG to a matrix with one block for each class, the same for all.

        By Cauchy and Schwarz, the square of a sum of q parts is at most q times the sum of theirs.
        """
        width = self._structure.width
        size = self._structure.layout.shared_count
        variable_count = self._structure.layout.size
        total = sparse.csr_array((variable_count, variable_count))
        if width == 1:
            return total
        # The own variables count as one further class.
        classes = np.r_[np.arange(size) % width, np.full(variable_count - size, width)]
        class_indicators = sparse.eye_array(width + 1, format="csr")[classes]
        for operator, block in zip(operators, blocks, strict=True):
            normal = sparse.coo_array(operator.T @ block @ operator)
            is_within = classes[normal.row] == classes[normal.col]
            within = sparse.csr_array((normal.data * is_within, normal.coords), normal.shape)
            within.eliminate_zeros()
            row_classes = abs(operator) @ class_indicators
            if block.nnz == block.shape[0]:
                part_count = np.diff(row_classes.indptr).max()
            else:
                part_count = len(set(row_classes.indices))
            class_blocks = [within[k:size:width, k:size:width] for k in range(width)]
            are_equal = all(multiple_of(other, class_blocks[0]) == 1 for other in class_blocks)
            common = class_blocks[0] if are_equal else sum(class_blocks)
            diagonal = [sparse.kron(common, sparse.eye_array(width)), within[size:, size:]]
            factor = 1 if is_within.all() else part_count
            total += factor * sparse.block_diag(diagonal, "csr") - normal
        return total


def _select_variables(matrix: Sparse) -> Sparse:
    """Return the rows of the identity for the variables that a symmetric matrix acts on."""
    return sparse.eye_array(matrix.shape[0], format="csr")[np.diff(matrix.indptr) > 0]
