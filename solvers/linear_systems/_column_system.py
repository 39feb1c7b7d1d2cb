"""The linear system of one column, with what the interior-point method and ADMM need of it."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from lapmcm._linalg import Solve
from lapmcm._utils import Floats, Sparse
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems._system import LinearSystem
from lapmcm.solvers.linear_systems.bases import Basis


@dataclass
class SolveControl:
    """The accuracy that the next solves need, and statistics of the latest ones.

    A direct method ignores the accuracy, and counts as one iteration.
    """

    #: The error of a solve may cost the dual bound this much. It is about the current duality gap.
    gap_budget: float = np.inf
    #: If this is set, each solve starts from 0 and reduces the residual by this factor instead.
    residual_reduction: float | None = None
    #: The iterations since the latest ``factorize``. A caller may reset it between solves.
    iteration_count: int = 1
    hit_iteration_limit: bool = False


@dataclass(frozen=True)
class ColumnFactorization:
    """The solvers of a system at fixed weights. They stay valid after later factorisations."""

    solve: Solve
    #: For an iterative method: a solver that also bounds the residual's cost by ``gap_budget``.
    solve_accurately: Solve | None = None
    #: Solves for the eliminated variables, with all others fixed at 0.
    solve_eliminated: Solve = np.zeros_like
    is_single_precision: bool = False


class ColumnSystem(LinearSystem[Curvature]):
    """(kernel_weight · N + BᵀSB) x = rhs, with B and N from ``basis`` and S from a curvature."""

    def __init__(self, basis: Basis) -> None:
        self.basis = basis
        self.control = SolveControl()

    @abstractmethod
    def factorize(
        self, row_weights: Curvature, kernel_weight: float, *, allow_single_precision: bool = False
    ) -> ColumnFactorization:
        """Factorise the matrix, with a small diagonal shift in case it is singular.

        With ``allow_single_precision``, a solve may have only a few correct digits.
        """

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        """Return λ, and the scalars followed by the terms' auxiliary variables."""
        return self.basis.compute_model(x)

    def build_preconditioner(self, curvature: Curvature, kernel_weight: float) -> Solve:
        """Return an approximate solver that is linear in the right-hand side."""
        return self.factorize(curvature, kernel_weight).solve

    def multiply_norm_approximately(self, x: Floats, kernel_weight: float) -> Floats:
        """Return kernel_weight · Nx to as many digits as conjugate gradients need."""
        return self.basis.multiply_norm(x, kernel_weight)

    def build_sparse_approximation(self, kernel_weight: float) -> tuple[Sparse, Floats] | None:
        """Return B and a diagonal that approximates kernel_weight · N, or None if B is dense."""
        return None
