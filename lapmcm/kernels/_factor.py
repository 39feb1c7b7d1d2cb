"""The pivoted Cholesky factor of a kernel matrix."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from lapmcm._linalg import cholesky_solve, matmul
from lapmcm._utils import Floats, Indices, Matrix

#: Pivots below this share of the largest are rounding noise.
EXACT_TOLERANCE = 1e-14
#: Without a kernel norm, even the optimum moves with the rank, so all solvers cut it here.
#: Any lower, and λ grows so large that Kλ loses the digits that the gap needs.
TRUNCATED_TOLERANCE = 1e-6
_SAME_ROW = 1e-12
_INVERTIBLE = 1e-9


class Factor:
    """K ≈ ΦΦᵀ, stopped at pivots below a share ``tolerance`` of the largest.

    Attributes
    ----------
    features : ndarray of shape (n, rank)
        Φ.
    pivots : ndarray of shape (rank,)
        The rows that were chosen, in order.
    triangle : ndarray of shape (rank, rank)
        Φ on those rows, which is lower triangular.
    """

    def __init__(self, matrix: Floats, tolerance: float) -> None:
        self._matrix, self.n_rows = matrix, len(matrix)
        cutoff = tolerance * matrix.diagonal().max()
        lower, order, self.rank, _ = lapack.dpstrf(matrix.T, tol=cutoff, lower=True)
        if self.rank == 0:
            raise ValueError("The kernel matrix is zero. Check that X has a non-zero feature.")
        self._order = order.astype(np.intp) - 1
        for column in range(1, self.rank):  # In place, this is far quicker than np.tril.
            lower[:column, column] = 0.0
        self._trapezoid = lower if self.rank == self.n_rows else lower[:, : self.rank].copy("F")
        self.pivots: Indices = self._order[: self.rank]
        self.triangle = np.asfortranarray(self._trapezoid[: self.rank])

    @cached_property
    def features(self) -> Floats:
        return self._trapezoid[np.argsort(self._order)]

    @cached_property
    def twins(self) -> Indices | None:
        """The position of the pivot that each row equals, or None if some row equals none.

        With twins, f can take any values on the pivots, and all other rows follow.
        """
        matrix, pivots, others = self._matrix, self.pivots, self._order[self.rank :]
        diagonal = matrix.diagonal()
        twins = np.argsort(self._order)
        twins[others] = (diagonal[pivots] - 2 * matrix[np.ix_(others, pivots)]).argmin(axis=1)
        differences = matrix[others] - matrix[pivots[twins[others]]]
        return twins if (np.abs(differences) <= _SAME_ROW * diagonal.max()).all() else None

    @cached_property
    def orthonormal(self) -> tuple[Floats, Floats]:
        """Q and R, where Φ = QR."""
        return linalg.qr(self.features, mode="economic", check_finite=False)

    @property
    def scales(self) -> Floats:
        """The size of each column of Φ."""
        return self.triangle.diagonal()

    @property
    def is_invertible(self) -> bool:
        """Whether K⁻¹ exists on the distinct rows, accurately enough for a Newton matrix."""
        return self.scales[-1] ** 2 >= _INVERTIBLE * self.scales[0] ** 2 and self.twins is not None

    def inverse(self, dtype: type = float) -> Floats:
        """Return K⁻¹ on the pivots, with at least its upper triangle right."""
        triangle: Floats = self.triangle.astype(dtype)
        return lapack.get_lapack_funcs("potri", (triangle,))(triangle, True, True)[0].T

    def times(self, weights: Floats) -> Floats:
        """Return ΦW, in half the work of a full product."""
        values = np.empty((self.n_rows, weights.shape[1]))
        values[self.pivots] = blas.dtrmm(1.0, self.triangle, weights, lower=True)
        values[self._order[self.rank :]] = matmul(self._trapezoid[self.rank :], weights)
        return values

    def project_quadratic(self, matrix: Matrix) -> Floats:
        """Return ΦᵀMΦ for a symmetric M."""
        product = matmul(matrix, self.features)
        other_rows = self._order[self.rank :]
        # The transpose is column-major, and Φ is triangular on the pivots.
        pivot_columns = product[self.pivots].T
        projection = blas.dtrmm(
            1.0, self.triangle, pivot_columns, side=1, lower=True, overwrite_b=True
        ).T
        if len(other_rows):
            projection += matmul(self.features[other_rows].T, product[other_rows])
        return projection

    def length_within_range(self, vector: Floats) -> float:
        """Return the length of the vector's projection on the values that f can take."""
        if self.twins is None:
            return linalg.norm(matmul(self.orthonormal[0].T, vector))
        return linalg.norm(np.bincount(self.twins, vector) / np.sqrt(np.bincount(self.twins)))

    def coefficients(self, weights: Floats) -> Floats:
        """Return the λ, zero off the pivots, for which Kλ = Φw and λᵀKλ = ‖w‖²."""
        if weights.ndim == 2:
            return self._spread(blas.dtrsm(1.0, self.triangle, weights, lower=True, trans_a=True))
        return self._spread(blas.dtrsv(self.triangle, weights, lower=True, trans=True))

    def interpolate(self, values: Floats) -> Floats:
        """Return the λ, zero off the pivots, for which Kλ has these values on the pivots."""
        return self._spread(cholesky_solve(self.triangle, values))

    def _spread(self, on_pivots: Floats) -> Floats:
        coef = np.zeros((self.n_rows, *on_pivots.shape[1:]))
        coef[self.pivots] = on_pivots
        return coef


class FullRankFactor(Factor):
    """The factor of a kernel that leaves every row free. It is that of K = I unless overridden."""

    def __init__(self, size: int) -> None:
        self.n_rows = self.rank = size
        self.pivots = self.twins = np.arange(size)

    @cached_property
    def features(self) -> Floats:
        return sparse.eye_array(self.rank, format="csr")

    @property
    def scales(self) -> Floats:
        return np.ones(self.features.shape[1])

    @property
    def is_invertible(self) -> bool:
        return True

    def times(self, weights: Floats) -> Floats:
        return self.features @ weights

    def project_quadratic(self, matrix: Matrix) -> Floats:
        return matmul(self.features.T, matmul(matrix, self.features))

    def coefficients(self, weights: Floats) -> Floats:
        return self.interpolate(self.features @ weights)

    def interpolate(self, values: Floats) -> Floats:
        return values.copy()
