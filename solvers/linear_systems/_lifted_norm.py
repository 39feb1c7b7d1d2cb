"""The kernel norm of a low-rank kernel, as a least-squares problem with further unknowns."""

import numpy as np
from scipy import linalg

from lapmcm._linalg import LowRankPlusDiagonal, in_single_precision, matmul
from lapmcm._utils import Floats, compiled

#: Without a kernel norm the matrix is singular, so it gets the ridge DAMPING · tol / n.
DAMPING = 10
#: A factorisation costs n k² for k coarse modes. More cost more than the iterations they save.
MAX_MODE_COUNT = 128


class LiftedKernelNorm:
    """aλᵀKλ, as the minimum of ‖scales · f − features w‖² + ‖w‖² over further unknowns w.

    With K = ΦΦᵀ + diag(d), scales is √(a/d) and features is Φ/√d. This form stays positive definite
    with the features in single precision, and its product reads them once, where Woodbury's
    identity reads them twice. Vectors have f, then the border, then w.
    """

    def __init__(
        self, kernel: LowRankPlusDiagonal, kernel_weight: float, tol: float, border_size: int
    ) -> None:
        row_count = len(kernel.diagonal)
        self.kernel_weight = kernel_weight
        self.scales = np.full(row_count, np.sqrt(kernel_weight or DAMPING * tol / row_count))
        self.features = np.empty((row_count, 0), np.float32)
        if kernel_weight > 0:
            sqrt_diagonal = np.sqrt(kernel.diagonal)
            self.scales /= sqrt_diagonal
            self.features = in_single_precision(kernel.features / sqrt_diagonal[:, None])
        self._w_start = row_count + border_size
        self.size = self._w_start + self.features.shape[1]
        self._coarse_bases: dict[bool, tuple[Floats, Floats]] = {}

    def compute_diagonal(self) -> Floats:
        """Return the diagonal of the norm's matrix on f and the border."""
        return np.pad(self.scales**2, (0, self._w_start - len(self.scales)))

    def add_product(self, addend: Floats, vector: Floats) -> Floats:
        """Return the norm's matrix times ``vector``, plus an addend without entries for w."""
        w = vector[self._w_start :]
        product = np.concatenate([addend, w])
        add_norm_gradient(self.features, self.scales, vector, w, product, product[self._w_start :])
        return product

    def get_coarse_basis(self, include_features: bool) -> tuple[Floats, Floats]:
        """Return the modes, and the norm's matrix less diag(scales²) on the modes and w.

        The modes are a constant and, with ``include_features``, Φ's leading singular vectors, on
        which K⁻¹ is smallest.
        """
        if include_features not in self._coarse_bases:
            self._coarse_bases[include_features] = self._build_coarse_basis(include_features)
        return self._coarse_bases[include_features]

    def is_residual_acceptable(
        self, residual: Floats, gap_budget: float, kernel_scale: float
    ) -> bool:
        """Return True if a residual r in the gradient lowers the dual bound by at most the budget.

        The residual in f costs rᵀKr/2a. For that in the border, K is replaced by ``kernel_scale``.
        """
        if self.kernel_weight == 0:
            return linalg.norm(residual) * np.sqrt(self.size) <= gap_budget
        f_residual, border_residual, w_residual = np.split(
            residual, [len(self.scales), self._w_start]
        )
        scaled = f_residual / self.scales
        border_cost = border_residual @ border_residual * kernel_scale / self.kernel_weight
        diagonal_cost = scaled @ scaled + border_cost
        if diagonal_cost > 2 * gap_budget:  # Most calls return here, without reading the features.
            return False
        low_rank_part = w_residual + scaled.astype(np.float32) @ self.features
        return diagonal_cost + low_rank_part @ low_rank_part <= 2 * gap_budget

    def _build_coarse_basis(self, include_features: bool) -> tuple[Floats, Floats]:
        features = self.features.astype(float)
        modes = np.ones((len(self.scales), 1))
        w_block = matmul(features.T, features)
        coupling = (self.scales @ features)[None]
        if include_features:
            axes = linalg.eigh(w_block)[1][:, -MAX_MODE_COUNT:]
            modes = np.c_[modes, matmul(features, axes) / self.scales[:, None]]
            coupling = np.r_[coupling, matmul(axes.T, w_block)]
        w_block[np.diag_indices_from(w_block)] += 1.0
        mode_block = np.zeros((len(coupling), len(coupling)))
        return modes, np.block([[mode_block, -coupling], [-coupling.T, w_block]])


@compiled
def add_norm_gradient(
    features: Floats, scales: Floats, f: Floats, w: Floats, f_gradient: Floats, w_gradient: Floats
) -> None:
    """Add the gradient of ½ ‖scales · f − features w‖², reading the features only once."""
    for row in range(len(features)):
        residual = scales[row] * f[row]
        for column in range(len(w)):
            residual -= features[row, column] * w[column]
        f_gradient[row] += scales[row] * residual
        for column in range(len(w)):
            w_gradient[column] -= features[row, column] * residual
