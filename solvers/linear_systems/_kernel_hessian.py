"""The Hessian aK⁻¹ + M of the kernel norm and the graph's quadratic, which has no labels."""

from abc import ABC, abstractmethod
from itertools import cycle
from operator import call

import numpy as np
from scipy import sparse

from lapmcm._linalg import (
    LowRankPlusDiagonal,
    Multigrid,
    Solve,
    compact,
    densified,
    has_soft_features,
    lu_solver,
    matmul,
    on_modes,
)
from lapmcm._utils import Floats, Sparse
from lapmcm.kernels import Gram

#: Single precision is used if it gives the quadratic form of a constant to this relative error.
SINGLE_PRECISION_TOLERANCE = 0.01


class KernelHessian(ABC):
    """Products with aK⁻¹ + M, and the parts of its preconditioner."""

    #: Its diagonal, a coarse basis V of directions with little curvature, and the Hessian on V.
    diagonal: Floats
    modes: Floats
    coarse_matrix: Floats

    @abstractmethod
    def multiply(self, f: Floats, coef: Floats) -> Floats:
        """Return an approximate product with f. Only a dense kernel reads λ = ``coef``."""

    @abstractmethod
    def build_solver(self, diagonal: Floats) -> Solve:
        """Return an approximate solver, with a diagonal added for each column or for all.

        It returns λ for a dense kernel, and f for a low-rank one.
        """


def build_kernel_hessian(kernel: Gram, kernel_weight: float, quadratic: Sparse) -> KernelHessian:
    """Return the Hessian for a = ``kernel_weight`` > 0 and M = ``quadratic``."""
    if kernel.split is None:
        return _DenseHessian(kernel, kernel_weight, quadratic)
    return _LowRankHessian(kernel.split, kernel_weight, quadratic)


class _DenseHessian(KernelHessian):
    """For a dense K, which may be singular. It works with λ, so K⁻¹ is never needed."""

    def __init__(self, kernel: Gram, kernel_weight: float, quadratic: Sparse) -> None:
        self._kernel = kernel
        self._kernel_weight = kernel_weight
        self._quadratic = quadratic
        self.diagonal = quadratic.diagonal() + kernel_weight / kernel.mean_diagonal()
        self.modes = np.empty((len(kernel), 0))
        self.coarse_matrix = np.empty((0, 0))
        self._deformation = matmul(densified(quadratic), kernel.whole())
        self._deformation[np.diag_indices(len(kernel))] += kernel_weight

    def multiply(self, f: Floats, coef: Floats) -> Floats:
        return self._kernel_weight * coef + self._quadratic @ f

    def build_solver(self, diagonal: Floats) -> Solve:
        solvers = [lu_solver(self._assemble_matrix(column)) for column in diagonal.T]
        return lambda rhs: np.column_stack(list(map(call, cycle(solvers), rhs.T)))

    def _assemble_matrix(self, diagonal: Floats) -> Floats:
        """Return aI + (M + diag)K. With only M's diagonal, a stiff term would converge slowly."""
        matrix = self._kernel.whole()
        matrix *= diagonal[:, None]
        matrix += self._deformation
        return matrix


class _LowRankHessian(KernelHessian):
    """For K = ΦΦᵀ + diag(d). The Hessian is a sparse matrix minus a matrix of low rank."""

    def __init__(
        self, kernel: LowRankPlusDiagonal, kernel_weight: float, quadratic: Sparse
    ) -> None:
        self._kernel_weight = kernel_weight
        self._has_features = kernel.features.size > 0
        norm_diagonal = kernel_weight / kernel.diagonal
        self._sparse_part = compact(quadratic + sparse.diags_array(norm_diagonal))
        self._multigrid = Multigrid(self._sparse_part)
        self._multiply_low_rank = kernel.correction()
        self.diagonal = self._sparse_part.diagonal()
        constant = np.ones((len(norm_diagonal), 1))
        uses_feature_modes = has_soft_features(kernel.features, norm_diagonal, self._sparse_part)
        # A constant f nearly cancels against b, so it is always in the coarse basis.
        self.modes = np.c_[constant, kernel.features] if uses_feature_modes else constant
        self.coarse_matrix = on_modes(lambda modes: self.multiply(modes, modes), self.modes)
        if not uses_feature_modes:
            multiply_in_single_precision = kernel.correction(is_rough=True)
            errors = multiply_in_single_precision(constant) - self._multiply_low_rank(constant)
            max_error = SINGLE_PRECISION_TOLERANCE * self.coarse_matrix[0, 0]
            if abs(kernel_weight * errors.sum()) < max_error:
                self._multiply_low_rank = multiply_in_single_precision

    def multiply(self, f: Floats, coef: Floats) -> Floats:
        product = self._sparse_part @ f
        if self._has_features:
            product -= np.float64(self._kernel_weight) * self._multiply_low_rank(f)
        return product

    def build_solver(self, diagonal: Floats) -> Solve:
        return self._multigrid.solver(diagonal)
