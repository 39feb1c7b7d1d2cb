"""The pencil aK⁻¹ + ρM, reduced once for all weights a and ρ."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from lapmcm._linalg import dense, densified, matmul
from lapmcm._utils import Floats, Indices, Matrix
from lapmcm.kernels._factor import Factor

#: The block size that LAPACK's workspace allows for.
BLOCK_SIZE = 64
#: The rounding error of ρT may be this fraction of a.
MAX_RELATIVE_ERROR = 1e-6


class Reduction(NamedTuple):
    """The deformed kernel K̃ = K (aI + MK)⁻¹ on the rows that J selects."""

    rows: Indices
    #: Multiplies by (aI + MK)⁻¹ Jᵀ, which maps the rows' signed multipliers to λ.
    expanded: Callable[[Floats], Floats]
    #: J K̃ Jᵀ.
    matrix: Floats


class Pencil:
    """ΦᵀMΦ = QTQᵀ, with K = ΦΦᵀ, Q orthogonal and T tridiagonal. K may be singular.

    In the basis ΦQ, the matrix aK⁻¹ + ρM is aI + ρT.

    Parameters
    ----------
    factor : Factor
        Φ.
    quadratic : matrix of shape (n + k, n + k)
        M, which is symmetric and semidefinite. Its last k rows are for scalars, on which K and Φ
        are extended by the identity.
    """

    def __init__(self, factor: Factor, quadratic: Matrix) -> None:
        self._factor = factor
        matrix = _project_quadratic(factor, densified(quadratic))
        self._size = len(matrix)
        reflectors, self._diagonal, self._subdiagonal, self._scales, _ = lapack.dsytrd(
            matrix.T, lower=True, lwork=BLOCK_SIZE * self._size, overwrite_a=True
        )
        self._rows = np.empty(0, np.intp)
        self._basis_rows = np.empty((self._size, 0))
        #: Q is the product of these Householder reflectors, which leave the first row unchanged.
        self._reflectors = np.asfortranarray(reflectors[1:, :-1])

    def diagonalize(self) -> tuple[Floats, Floats]:
        """Return the eigenvalues of ΦᵀMΦ, ascending and non-negative, and its eigenvectors."""
        eigenvalues, vectors = linalg.eigh_tridiagonal(
            self._diagonal, self._subdiagonal, check_finite=False
        )
        return eigenvalues.clip(min=0), self._apply_reflectors(vectors, "N")

    def reduce_to_rows(self, rows: Indices, kernel_weight: float, ratio: float) -> Reduction | None:
        """Return ΦQ (kernel_weight · I + ratio · T)⁻¹ QᵀΦᵀ on ``rows``, if there are no scalars.

        Return None if the rounding error of ratio · T is too large beside ``kernel_weight``.
        """
        if ratio * self._rounding_error > MAX_RELATIVE_ERROR * kernel_weight:
            return None
        if not np.array_equal(rows, self._rows):
            self._basis_rows = self._apply_reflectors(dense(self._factor.features[rows]).T, "T")
            self._rows = rows
        diagonal = kernel_weight + ratio * self._diagonal
        if self._size == 1:
            solution = self._basis_rows / diagonal
        else:
            solution = lapack.dptsv(diagonal, ratio * self._subdiagonal, self._basis_rows)[2]

        def compute_coefficients(multipliers: Floats) -> Floats:
            coordinates = matmul(solution, multipliers.reshape(len(rows), -1))
            weights = np.r_[coordinates[:1], matmul(self._rotation, coordinates[1:])]
            coef = self._factor.coefficients(np.asfortranarray(weights))
            return coef.reshape(-1, *multipliers.shape[1:])

        matrix = matmul(self._basis_rows.T, solution)
        return Reduction(rows, compute_coefficients, (matrix + matrix.T) / 2)

    @cached_property
    def _rounding_error(self) -> float:
        norm_bound = self._diagonal.max() + 2 * np.abs(self._subdiagonal).max(initial=0.0)
        return np.finfo(float).eps * norm_bound

    @cached_property
    def _rotation(self) -> Floats:
        """Q without its first row and column, which is quicker than reflectors on few vectors."""
        if self._size == 1:
            return self._reflectors
        return lapack.dorgqr(self._reflectors, self._scales, BLOCK_SIZE * self._size)[0]

    def _apply_reflectors(self, columns: Floats, operation: str) -> Floats:
        """Overwrite ``columns`` with their product with Q, for ``operation="N"``, or Qᵀ for "T"."""
        if self._size > 1:
            workspace_size = BLOCK_SIZE * (columns.shape[1] + BLOCK_SIZE + 1)
            columns[1:] = lapack.dormqr(
                "L", operation, self._reflectors, self._scales, columns[1:], workspace_size
            )[0]
        return columns


def _project_quadratic(factor: Factor, quadratic: Matrix) -> Floats:
    """Return ΦᵀMΦ, where Φ is extended by the identity on any scalars."""
    size = factor.n_rows
    if quadratic.shape[0] == size:
        return factor.project_quadratic(quadratic)
    coupling = matmul(quadratic[size:, :size], factor.features)
    return np.block(
        [
            [factor.project_quadratic(quadratic[:size, :size]), coupling.T],
            [coupling, dense(quadratic[size:, size:])],
        ]
    )
