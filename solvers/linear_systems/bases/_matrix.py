"""Bases that are stored as dense matrices, for kernels without an accurate inverse."""

from collections.abc import Callable
from itertools import chain

import numpy as np
from scipy import linalg

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Sparse
from lapmcm.kernels import Factor
from lapmcm.problems import Form, Scalar
from lapmcm.solvers.linear_systems.bases._basis import DenseBasis

#: If the constant vector is this close to the kernel's range, the intercept is redundant.
CONSTANT_TOLERANCE = 1e-9
#: A product below this fraction of the product of the absolute values counts as zero.
CANCELLATION_TOLERANCE = 1e-13


class MatrixBasis(DenseBasis):
    """B is the block diagonal of ``columns`` and an identity on the border.

    Parameters
    ----------
    columns : ndarray of shape (value_count, rank)
    border_size : int
    norm_matrix : ndarray of shape (rank, rank), optional
        N without the border. The default is the identity.
    to_model : callable, optional
        Maps x before the border, and the border, to λ and the border's values. The default
        changes neither.
    to_coordinates : callable, optional
        Maps λ to x before the border.
    supports_kernel_norm : bool, default=True
        If False, N is not known, and ``kernel_weight`` must be 0.
    """

    def __init__(
        self,
        columns: Floats,
        border_size: int,
        *,
        norm_matrix: Floats | None = None,
        to_model: Callable[[Floats, Floats], tuple[Floats, Floats]] | None = None,
        to_coordinates: Callable[[Floats], Floats] | None = None,
        supports_kernel_norm: bool = True,
    ) -> None:
        super().__init__(columns.shape[1], border_size)
        self.matrix = linalg.block_diag(columns, np.eye(border_size))
        self._norm_matrix = norm_matrix
        self._to_model = to_model
        self._to_coordinates = to_coordinates
        self._supports_kernel_norm = supports_kernel_norm

    def compute_values(self, x: Floats) -> Floats:
        return matmul(self.matrix, x)

    def apply_adjoint(self, gradient: Floats) -> Floats:
        return matmul(self.matrix.T, gradient)

    def multiply_norm(self, x: Floats, kernel_weight: float) -> Floats:
        self._check_kernel_weight(kernel_weight)
        weights = x[: self.rank]
        if self._norm_matrix is not None:
            weights = matmul(self._norm_matrix, weights)
        product = np.zeros_like(x)
        product[: self.rank] = kernel_weight * weights
        return product

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        weights = x[: self.rank]
        border = x[self.rank :]
        return (weights, border) if self._to_model is None else self._to_model(weights, border)

    def find_coordinates(self, values: Floats, coef: Floats) -> Floats | None:
        if self._to_coordinates is None:
            return None
        return np.r_[self._to_coordinates(coef), values[len(coef) :]]

    def assemble_matrix(self, curvature: Sparse, kernel_weight: float, out: Floats) -> None:
        self._check_kernel_weight(kernel_weight)
        out[:] = matmul(self.matrix.T, curvature @ self.matrix)
        if self._norm_matrix is None:
            out[np.diag_indices(self.rank)] += kernel_weight
        else:
            out[: self.rank, : self.rank] += kernel_weight * self._norm_matrix

    def _check_kernel_weight(self, kernel_weight: float) -> None:
        if kernel_weight and not self._supports_kernel_norm:
            raise ValueError(
                "The system was built for a form without a kernel norm, so kernel_weight must be "
                f"0; got {kernel_weight}."
            )


def build_feature_basis(features: Floats, border_size: int) -> MatrixBasis:
    """Return the basis of a linear model, with x = w and the values (Xw, w)."""
    return MatrixBasis(np.r_[features, np.eye(features.shape[1])], border_size)


def build_coefficient_basis(kernel_matrix: Floats, border_size: int) -> MatrixBasis:
    """Return the basis for terms that depend on λ, with x = λ and the values (Kλ, λ)."""
    columns = np.r_[kernel_matrix, np.eye(len(kernel_matrix))]
    return MatrixBasis(columns, border_size, norm_matrix=kernel_matrix)


def build_factor_basis(factor: Factor, border_size: int) -> MatrixBasis:
    """Return the basis with f = Φx, which suits any kernel, and is cheap where the rank is low."""
    return MatrixBasis(
        factor.features,
        border_size,
        to_model=lambda weights, border: (factor.coefficients(weights), border),
        to_coordinates=lambda coef: matmul(factor.features.T, coef),
    )


def build_range_basis(form: Form, border_size: int) -> MatrixBasis:
    """Return an orthonormal basis of Φ's range, which is all that matters without a kernel norm.

    A smooth kernel's range nearly contains the constants, which makes b nearly redundant. If the
    terms depend only on f + b, b's basis vector is therefore the constant's part outside the range.
    """
    factor = form.factor()
    orthonormal, triangle = factor.orthonormal
    is_shift_invariant = _is_shift_invariant(form)
    constant_in_range = orthonormal.sum(axis=0)
    constant_outside_range = 1 - matmul(orthonormal, constant_in_range)
    length = linalg.norm(constant_outside_range)
    intercept_scale = 1 / length if length > CONSTANT_TOLERANCE else 0.0

    def to_model(weights: Floats, border: Floats) -> tuple[Floats, Floats]:
        if is_shift_invariant:
            border = np.r_[border[0] * intercept_scale, border[1:]]
            weights = weights - border[0] * constant_in_range
        return factor.coefficients(linalg.solve_triangular(triangle, weights)), border

    basis = MatrixBasis(orthonormal, border_size, to_model=to_model, supports_kernel_norm=False)
    if is_shift_invariant:
        basis.matrix[:, factor.rank] = 0.0
        basis.matrix[: factor.n_rows, factor.rank] = constant_outside_range * intercept_scale
    return basis


def _is_shift_invariant(form: Form) -> bool:
    """Return True if moving a constant from f to a free intercept changes no term."""
    operators = [block.operator for block in form.blocks.values() if block.kind == "operator"]
    ones = np.eye(form.width).repeat(form.n_rows, axis=0)
    shifts = [(matrix, ones) for matrix in [form.quadratic, *operators]]
    for conic in chain.from_iterable(form.conics.values()):
        shift = np.pad(ones, [(0, len(conic.linear) - len(ones)), (0, 0)])
        shift[len(ones) + form.kernel.n_coefficients :][: form.width] = -np.eye(form.width)
        shifts += [(matrix, shift) for matrix in (conic.operator, conic.quadratic, conic.linear)]
    return form.scalars.get("b") == Scalar() and all(
        np.all(np.abs(matrix @ shift) <= CANCELLATION_TOLERANCE * (abs(matrix) @ abs(shift)))
        for matrix, shift in shifts
    )
