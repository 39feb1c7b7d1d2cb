"""The one eigendecomposition that serves every weight, penalty and set of labels."""

from functools import cached_property

import numpy as np
from scipy import sparse

from lapmcm._linalg import (
    compact,
    in_single_precision,
    matmul,
    sparse_solver,
    squared,
    symmetric_inverse,
)
from lapmcm._utils import Floats, require_memory
from lapmcm.kernels import Pencil
from lapmcm.solvers.linear_systems._batch_system import SharedMatrix

#: An own variable may be free to move at no cost, so its diagonal entry is raised by this share.
DIAGONAL_SHIFT = 1e-13
#: The peak memory of the decomposition, in n × n matrices.
PEAK_MATRIX_COUNT = 7


class Eigenbasis:
    """A basis V of f and the scalars s, in which λᵀKλ + sᵀs is the identity and GᵀWG is diagonal.

    The terms' own variables are eliminated first. It works on the kernel's factor, so K may be
    singular.
    """

    def __init__(self, matrix: SharedMatrix) -> None:
        kernel, normal, dense_rows, class_size, width = matrix
        size = class_size * width
        self.coupling = compact(normal[size:, :size])
        auxiliary_block = normal[size:, size:]
        self._dense_rows = dense_rows = compact(dense_rows[:, size:])
        diagonal = auxiliary_block.diagonal() - squared(dense_rows).sum(axis=0)
        self._inverse_diagonal = 1 / np.where(diagonal > 0, diagonal, np.inf)
        is_diagonal = auxiliary_block.nnz <= np.count_nonzero(self._inverse_diagonal)
        dense_row_count = (
            0 if is_diagonal or not self.coupling.nnz else 3 * auxiliary_block.shape[0]
        )
        entry_count = (PEAK_MATRIX_COUNT * class_size + dense_row_count) * class_size
        require_memory(entry_count, "Splitting", kernel.remedy)
        needs_factor = not (is_diagonal or dense_rows.nnz)
        self._solve_sparse = (
            sparse_solver(auxiliary_block, DIAGONAL_SHIFT) if needs_factor else None
        )
        inverse = sparse.diags_array(self._inverse_diagonal)
        capacitance = dense_rows @ inverse @ dense_rows.T + sparse.eye_array(dense_rows.shape[0])
        self._capacitance = symmetric_inverse(capacitance.toarray) if dense_rows.nnz else None

        schur = normal[:size:width, :size:width]
        if self.coupling.nnz and is_diagonal:
            schur = schur - self.coupling.T @ inverse @ self.coupling
        elif self.coupling.nnz:
            schur = schur - self.coupling.T @ self.solve_auxiliary(self.coupling.toarray())
        self._factor = factor = kernel.factor()
        self.spectrum, self._rotation = Pencil(factor, schur).diagonalize()
        self._rank = len(self.spectrum) - (class_size - len(kernel))
        weights, scalars = np.split(self._rotation, [self._rank])
        self.vectors = np.concatenate([factor.times(weights), scalars])

    @cached_property
    def single_vectors(self) -> Floats:
        """V in single precision."""
        return in_single_precision(self.vectors)

    @cached_property
    def _single_capacitance(self) -> Floats:
        return in_single_precision(self._capacitance)

    def solve_auxiliary(self, rhs: Floats) -> Floats:
        """Solve with the block of GᵀWG on the terms' own variables."""
        if self._solve_sparse is not None:
            return np.ascontiguousarray(self._solve_sparse(rhs.astype(float)), rhs.dtype)
        inverse_diagonal = self._inverse_diagonal.astype(rhs.dtype)[:, None]
        if self._capacitance is not None:  # This is Woodbury's identity.
            capacitance = self._single_capacitance if rhs.dtype == np.float32 else self._capacitance
            correction = matmul(
                capacitance, (self._dense_rows @ (inverse_diagonal * rhs)).astype(rhs.dtype)
            )
            rhs = rhs - (self._dense_rows.T @ correction).astype(rhs.dtype, copy=False)
        return inverse_diagonal * rhs

    def compute_model(self, coordinates: Floats) -> tuple[Floats, Floats]:
        """Return λ and the scalars, for each column of coordinates in V."""
        weights, scalars = np.split(matmul(self._rotation, coordinates), [self._rank])
        return self._factor.coefficients(weights), scalars
