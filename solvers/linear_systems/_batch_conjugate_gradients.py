"""The systems of a batch, solved by conjugate gradients on a kernel of low rank plus a diagonal."""

from functools import partial
from itertools import islice
from typing import Self

import numpy as np
from scipy import sparse

from lapmcm._linalg import (
    Multigrid,
    compact,
    conjugate_gradients,
    has_soft_features,
    matmul,
    on_modes,
    sparse_solver,
    symmetric_inverse,
)
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.solvers.linear_systems._batch_system import (
    BatchRhs,
    BatchSystem,
    LabelWeights,
    SharedMatrix,
    flatten_indices,
)

#: A solve stops once rᵀP⁻¹r is this share of its first value in every column.
RESIDUAL_REDUCTION = 0.03
MAX_ITERATIONS = 50
#: An own variable may be free to move at no cost, so its diagonal entry is raised by this share.
DIAGONAL_SHIFT = 1e-10
#: The multigrid would replace a zero on the diagonal by 1.
MIN_DIAGONAL = 1e-30


class SharedPreconditioner:
    """The parts of the preconditioner that all columns share: a multigrid on GᵀWG, and modes.

    The modes are the directions that the multigrid gets wrong, on which the system is solved
    exactly. They are a constant f, the scalars, and the kernel's features, in that order.
    """

    def __init__(self, matrix: SharedMatrix) -> None:
        kernel, normal, _, class_size, width = matrix
        assert kernel.split is not None
        self.kernel = kernel
        self.split = kernel.split
        # In a joint problem GᵀWG has one block for all classes, and one for the own variables.
        self.size = size = class_size * width if width > 1 else normal.shape[0]
        self.solve_joint_auxiliary = sparse_solver(normal[size:, size:], DIAGONAL_SHIFT)
        normal = normal[:size:width, :size:width]
        row_count = len(kernel)
        diagonal = normal.diagonal()
        shifts = DIAGONAL_SHIFT * diagonal * (np.arange(len(diagonal)) >= class_size)
        self.normal = compact(normal + sparse.diags_array(shifts + MIN_DIAGONAL))
        self.multigrid = Multigrid(self.normal)

        self._first_feature = first_feature = class_size - row_count + 1
        modes = np.zeros((len(diagonal), first_feature + self.split.features.shape[1]))
        modes[:row_count, 0] = 1.0
        modes[row_count:class_size, 1:first_feature] = np.eye(first_feature - 1)
        modes[:row_count, first_feature:] = self.split.features
        # In each mode, every own variable of a term takes the value that minimises its energy.
        auxiliary_diagonal = diagonal[class_size:, None].clip(min=MIN_DIAGONAL)
        modes[class_size:] = -(normal[class_size:] @ modes) / auxiliary_diagonal
        self._modes = modes
        #: K⁻¹ and GᵀWG on the modes.
        self.coarse_norm = on_modes(self.split.inverse_times, modes[:row_count])
        self.coarse_normal = on_modes(self.normal.dot, modes)

    def select_modes(self, max_kernel_weight: float) -> Floats:
        """Return the modes that are worth their cost. A strong graph term needs no features."""
        row_count = len(self.kernel)
        diagonal = max_kernel_weight / self.split.diagonal
        if has_soft_features(self.split.features, diagonal, self.normal[:row_count, :row_count]):
            return self._modes
        return self._modes[:, : self._first_feature].copy()


class BatchConjugateGradientSystem(BatchSystem):
    """A few iterations are enough, since each solve starts from the last x.

    The preconditioner is a multigrid cycle plus an exact solve on the modes.
    """

    def __init__(
        self, matrix: SharedMatrix, subvector_indices: Indices, shared: SharedPreconditioner
    ) -> None:
        super().__init__(matrix, subvector_indices)
        self._shared = shared
        _, width, column_count = subvector_indices.shape
        self._x = np.zeros((shared.size // width, width * column_count))
        #: The matrix times x, which the residual gives for the next solve without a product.
        self._product: Floats | None = None

    def estimate_label_variances(self, kernel_weight: Floats) -> Floats:
        nodes = self._indices[: len(self._indices) - self._scalar_count, 0]
        curvatures = self._shared.normal.diagonal()[nodes].sum(axis=0) / max(len(nodes), 1)
        return 1 / (curvatures + kernel_weight / (self._shared.kernel.mean_diagonal() or 1.0))

    def factorize(self, row_weights: LabelWeights, kernel_weight: Floats) -> Self:
        shared = self._shared
        _, width, column_count = self._indices.shape
        self._weights = row_weights
        self._kernel_weights = np.tile(kernel_weight, width)
        self._entries = flatten_indices(self._indices)
        diagonal = np.zeros_like(self._x)
        diagonal[: self._row_count] = self._kernel_weights / shared.split.diagonal[:, None]
        scalar_diagonal = np.einsum("kk...->k...", row_weights.corner)
        self._add_subvectors(diagonal, np.concatenate([row_weights.diagonal, scalar_diagonal]))
        self._cycle = shared.multigrid.solver(diagonal)
        self._modes = shared.select_modes(kernel_weight.max())
        indices = np.ndindex(width, column_count)
        self._coarse_inverses = np.array([self._invert_on_modes(*index) for index in indices])
        self.reset_rounding()
        return self

    def solve(self, rhs: BatchRhs, /) -> Floats:
        shared_part, auxiliary_part = np.split(rhs.shared, [self._shared.size])
        total = shared_part.astype(float).reshape(self._x.shape)
        self._add_subvectors(total, rhs.labels)
        residual = total - (self._multiply(self._x) if self._product is None else self._product)
        norms = conjugate_gradients(self._multiply, self._precondition, self._x, residual)
        target = RESIDUAL_REDUCTION * next(norms)
        for norm in islice(norms, MAX_ITERATIONS):
            if (norm <= target).all():
                break
        self._product = np.subtract(total, residual, out=total)
        shared_part[:] = self._x.reshape(shared_part.shape)
        auxiliary_part[:] = self._shared.solve_joint_auxiliary(auxiliary_part.astype(float))
        return rhs.shared

    def get_coordinates(self, columns: Indices) -> Floats:
        return self._x.reshape(len(self._x), *self._indices.shape[1:]).take(columns, axis=2)

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        f, others = np.split(x, [self._row_count])
        coef = self._shared.kernel.factor().interpolate(f.reshape(len(f), -1))
        return coef.reshape(f.shape), others[: self._scalar_count]

    def reset_rounding(self) -> None:
        self._product = None

    def select_columns(self, keep_mask: Mask) -> None:
        self._x = self.get_coordinates(np.flatnonzero(keep_mask)).reshape(len(self._x), -1)
        super().select_columns(keep_mask)

    def _invert_on_modes(self, class_index: int, column: int) -> Floats:
        """Return the inverse of the system on the modes, for one class of one column."""
        shared = self._shared
        rows = self._modes[self._indices[:, class_index, column]]
        mode_count = rows.shape[1]
        coarse = self._kernel_weights[column] * shared.coarse_norm + shared.coarse_normal
        label_part = matmul(rows.T, self._weights.multiply_matrix(class_index, column, rows))
        return symmetric_inverse(partial(np.add, coarse[:mode_count, :mode_count], label_part))

    def _add_subvectors(self, out: Floats, subvectors: Floats) -> None:
        np.add.at(out.reshape(-1), self._entries.ravel(), subvectors.ravel())

    def _multiply(self, x: Floats) -> Floats:
        product = self._shared.normal @ x
        norm_gradient = self._shared.split.inverse_times(x[: self._row_count])
        product[: self._row_count] += self._kernel_weights * norm_gradient
        self._add_subvectors(product, self._weights.multiply(x.take(self._entries)))
        return product

    def _precondition(self, residual: Floats) -> Floats:
        coarse = (self._coarse_inverses @ matmul(residual.T, self._modes)[..., None])[..., 0]
        return self._cycle(residual) + matmul(self._modes, coarse.T)
