"""The interface of a change of variables."""

from abc import ABC, abstractmethod

from lapmcm._utils import Floats, Sparse


class Basis(ABC):
    """Coordinates x, with the values (f, border) = Bx and λᵀKλ = xᵀNx.

    The border is the last part of x: the scalars, and those auxiliary variables of the terms that
    are not eliminated. ``rank`` is the number of coordinates before it.
    """

    def __init__(self, rank: int, border_size: int) -> None:
        self.rank = rank
        self.size = rank + border_size

    @abstractmethod
    def compute_values(self, x: Floats) -> Floats:
        """Return Bx."""

    @abstractmethod
    def apply_adjoint(self, gradient: Floats) -> Floats:
        """Return Bᵀ gradient."""

    @abstractmethod
    def multiply_norm(self, x: Floats, kernel_weight: float) -> Floats:
        """Return kernel_weight · Nx."""

    @abstractmethod
    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        """Return λ and the border's values."""

    def find_coordinates(self, values: Floats, coef: Floats) -> Floats | None:
        """Return the x with these values and λ = ``coef``, or None if that needs a solve."""
        return None


class DenseBasis(Basis):
    """A basis in which the system's matrix can be formed as a dense array."""

    @abstractmethod
    def assemble_matrix(self, curvature: Sparse, kernel_weight: float, out: Floats) -> None:
        """Write at least the upper triangle of kernel_weight · N + Bᵀ curvature B into ``out``."""

    def supports_single_precision(self, kernel_weight: float) -> bool:
        """Return True if the matrix can be assembled in float32 without overflow."""
        return False
