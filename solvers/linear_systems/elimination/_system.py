"""Block elimination: the wrapped system solves the Schur complement."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from lapmcm._linalg import Solve
from lapmcm._utils import Floats, Indices
from lapmcm.solvers.linear_systems._column_system import ColumnFactorization, ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems.bases import Basis


class PartialFactor(NamedTuple):
    """A curvature after the elimination of some variables."""

    schur_complement: Curvature
    #: Takes the eliminated variables' right-hand side. Returns its contribution to that of the
    #: retained variables, and the back substitution, from their values to the eliminated ones.
    substitute: Callable[[Floats], tuple[Floats, Solve]]


class Eliminator(Protocol):
    """A method to eliminate some of a column's auxiliary variables."""

    #: The indices of the retained variables in ascending order, and then of the eliminated ones.
    order: Indices
    retained_count: int

    def eliminate(self, curvature: Curvature) -> PartialFactor:
        """Return the partial factor of a curvature on all variables."""


class ExtendedBasis(Basis):
    """The coordinates of ``inner``, followed by the eliminated variables."""

    def __init__(self, inner: Basis, eliminator: Eliminator, value_count: int) -> None:
        eliminated_count = len(eliminator.order) - eliminator.retained_count
        super().__init__(inner.rank, inner.size - inner.rank + eliminated_count)
        self._inner = inner
        self._order = eliminator.order
        self._inverse_order = np.argsort(eliminator.order)
        self._retained_count = eliminator.retained_count
        self._value_count = value_count

    def compute_values(self, x: Floats) -> Floats:
        size = self._inner.size
        return np.concatenate([self._inner.compute_values(x[:size]), x[size:]])[self._inverse_order]

    def apply_adjoint(self, gradient: Floats) -> Floats:
        ordered = gradient[self._order]
        count = self._retained_count
        return np.concatenate([self._inner.apply_adjoint(ordered[:count]), ordered[count:]])

    def multiply_norm(self, x: Floats, kernel_weight: float) -> Floats:
        size = self._inner.size
        return np.concatenate([self._inner.multiply_norm(x[:size], kernel_weight), 0 * x[size:]])

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        coef, inner_border = self._inner.compute_model(x[: self._inner.size])
        border = np.concatenate([inner_border, x[self._inner.size :]])
        return coef, border[self._inverse_order[self._value_count :] - self._value_count]


class EliminationSystem(ColumnSystem):
    """Eliminates auxiliary variables, which keeps the matrix of ``inner`` small.

    ``value_count`` is the number of the column's variables before its scalars.
    """

    def __init__(self, inner: ColumnSystem, eliminator: Eliminator, value_count: int) -> None:
        super().__init__(ExtendedBasis(inner.basis, eliminator, value_count))
        self.control = inner.control
        self.inner = inner
        self.eliminator = eliminator

    def factorize(
        self, row_weights: Curvature, kernel_weight: float, *, allow_single_precision: bool = False
    ) -> ColumnFactorization:
        schur_complement, substitute = self.eliminator.eliminate(row_weights)
        inner = self.inner.factorize(
            schur_complement, kernel_weight, allow_single_precision=allow_single_precision
        )
        basis = self.inner.basis

        def solve(solve_inner: Solve, rhs: Floats) -> Floats:
            contribution, back_substitute = substitute(rhs[basis.size :])
            x = solve_inner(rhs[: basis.size] + basis.apply_adjoint(contribution))
            return np.concatenate([x, back_substitute(basis.compute_values(x))])

        return ColumnFactorization(
            solve=partial(solve, inner.solve),
            solve_accurately=inner.solve_accurately and partial(solve, inner.solve_accurately),
            solve_eliminated=partial(solve, np.zeros_like),
            is_single_precision=inner.is_single_precision,
        )
