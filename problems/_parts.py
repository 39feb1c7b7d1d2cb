"""How a term describes itself to the fast solvers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Matrix, Sparse, check_choice

_KINDS = ("residual", "shortfall", "excess", "floor", "operator")


class Unsupported(ValueError):
    """A problem lies outside what a method models; the message gives the reason."""


@dataclass(frozen=True, eq=False)
class Block:
    """Rows that each cost the greatest zt − ridge z²/2 over lower ≤ z ≤ upper.

    That is a hinge for z in [0, 1], an absolute value for z in [−1, 1], and with a ridge, a square
    for a free z, a squared hinge for z ≥ 0, or Huber's function for z in [−δ, δ].

    Parameters
    ----------
    kind : {"residual", "shortfall", "operator", "excess", "floor"}
        t is y − f − b or 1 − m on the labelled rows, or else −operator f. The last two are the
        constraints m ≤ h and 1 ≤ h, whose t is m − h and 1 − h.
    lower, upper, ridge : float or ndarray, default=0, inf and 0
        The bounds enclose 0. An infinite one needs a ridge, except in those constraints.
    operator : matrix with a column for each node, optional
    offset : float or ndarray, default=0
        Is added to t.
    """

    kind: Literal["residual", "shortfall", "excess", "floor", "operator"]
    lower: Floats | float = 0.0
    upper: Floats | float = np.inf
    ridge: Floats | float = 0.0
    operator: Matrix = None
    offset: Floats | float = 0.0

    def __post_init__(self) -> None:
        lower, upper, ridge = np.broadcast_arrays(self.lower, self.upper, self.ridge)
        if check_choice("kind", self.kind, _KINDS) in ("excess", "floor"):
            is_proper = (lower == 0) & (upper == np.inf) & (ridge == 0)
        else:
            is_finite = np.isfinite(upper - lower) | (ridge > 0)
            is_proper = (lower <= 0) & (upper >= 0) & (lower < upper) & (ridge >= 0) & is_finite
        if not is_proper.all() or (self.operator is None) == (self.kind == "operator"):
            raise ValueError(
                "A Block needs lower <= 0 <= upper, a ridge where either is infinite, and an "
                "operator if and only if that is its kind."
            )
        if self.operator is not None:
            object.__setattr__(self, "operator", sparse.csr_array(self.operator, dtype=float))

    def times(self, weight: Floats | float) -> "Block":
        """Return rows that cost this positive multiple."""
        scaled = object.__new__(Block)  # A positive multiple needs no new validation.
        bounds = {"lower": weight * self.lower, "upper": weight * self.upper}
        vars(scaled).update(vars(self), **bounds, ridge=self.ridge / weight)
        return scaled


@dataclass(frozen=True)
class Scalar:
    """The cost of a scalar variable s.

    Parameters
    ----------
    cost, curvature : float, default=0
        It costs cost · s + curvature · s²/2.
    """

    cost: float = 0.0
    curvature: float = 0.0


@dataclass(frozen=True, eq=False)
class Parts:
    """What a term of weight 1 adds to a :class:`Form`.

    Parameters
    ----------
    blocks : list of Block, optional
        A "residual" or "shortfall" block counts as its weighted mean, as losses do.
    quadratic : matrix of shape (n, n), optional
        The symmetric, positive semidefinite M of ½ fᵀMf.
    kernel_weight, coefficient_l1 : float, default=0
        The factors of ½ λᵀKλ and of ‖λ‖₁.
    scalars : dict of str to Scalar, optional
        The costs of "b", "eta" or "h".
    constant : float, default=0
    """

    blocks: Sequence[Block] = ()
    quadratic: Matrix = None
    kernel_weight: float = 0.0
    coefficient_l1: float = 0.0
    scalars: Mapping[str, Scalar] = field(default_factory=dict)
    constant: float = 0.0

    @classmethod
    def sum(cls, weighted: Iterable[tuple[float, "Parts"]]) -> "Parts":
        """Return the parts of a sum of terms, each given by its positive weight and its parts."""
        blocks: list[Block] = []
        quadratic = None
        kernel_weight = coefficient_l1 = constant = 0.0
        scalars: dict[str, Scalar] = {}
        for weight, parts in weighted:
            blocks += [block.times(weight) for block in parts.blocks]
            if parts.quadratic is not None and (matrix := _as_csr(parts.quadratic)).nnz:
                quadratic = weight * matrix if quadratic is None else quadratic + weight * matrix
            kernel_weight += weight * parts.kernel_weight
            coefficient_l1 += weight * parts.coefficient_l1
            constant += weight * parts.constant
            for name, scalar in parts.scalars.items():
                total = scalars.get(name, Scalar())
                cost = total.cost + weight * scalar.cost
                scalars[name] = Scalar(cost, total.curvature + weight * scalar.curvature)
        return cls(blocks, quadratic, kernel_weight, coefficient_l1, scalars, constant)


def _as_csr(matrix: Matrix) -> Sparse:
    return matrix if type(matrix) is sparse.csr_array else sparse.csr_array(matrix)
