"""The interface of every linear system."""

from abc import ABC, abstractmethod
from typing import Generic, Protocol, TypeVar

from lapmcm._utils import Floats

RowWeights = TypeVar("RowWeights")


class Factorization(Protocol):
    """A linear system at fixed weights."""

    def solve(self, rhs: Floats, /) -> Floats:
        """Return x for this right-hand side."""


class LinearSystem(ABC, Generic[RowWeights]):
    """(kernel_weight · N + Q + Gᵀ diag(row_weights) G) x = rhs, where xᵀNx = λᵀKλ.

    Q is the Hessian of the quadratic terms, and G is the operator of the other terms' rows.
    """

    @abstractmethod
    def factorize(self, row_weights: RowWeights, kernel_weight: float | Floats) -> Factorization:
        """Do the work that does not depend on the right-hand side."""

    @abstractmethod
    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        """Return λ and the scalars of a solution x."""
