"""Concave penalties, and their convex majorizers."""

from collections.abc import Callable
from typing import Any, TypeGuard

import numpy as np
from scipy import sparse

from lapmcm._utils import Expression, Floats, check_choice, check_number
from lapmcm.graph import Graph
from lapmcm.problems._parts import Block, Parts
from lapmcm.problems.terms._atoms import norm1
from lapmcm.problems.terms._error_notes import with_error_note
from lapmcm.problems.terms._regularizers import (
    Compound,
    JointRegularizer,
    L1Regularizer,
    Regularizer,
    is_joint,
    members_of,
)
from lapmcm.problems.terms._term import BaseTerm, Difference, summed
from lapmcm.problems.terms._use import is_plain

#: The parameter a of SCAD, at the value that Fan and Li recommend.
_SCAD = 3.7
#: Each penalty and its slope, in units of the scale. All have slope 1 at t = 0.
_PENALTIES: dict[str, tuple[Callable[[Floats], Floats], ...]] = {
    "log": (np.log1p, lambda t: 1 / (1 + t)),
    "mcp": (lambda t: _ramp(t), lambda t: (1 - t).clip(min=0)),
    "scad": (
        lambda t: t.clip(max=1) + (_SCAD - 1) * _ramp((t - 1).clip(min=0) / (_SCAD - 1)),
        lambda t: ((_SCAD - t) / (_SCAD - 1)).clip(0, 1),
    ),
}
#: Slopes stay above zero, so that no row drops out of the problem between rounds.
_LEAST_SLOPE = 1e-9
#: The step of the difference quotient of a user's penalty, as a share of the largest t.
_STEP = 1e-6


class Reweighted(Compound, built_in=True):
    """Σ ρ(tⱼ) for a concave ρ, in place of a regularizer Σ tⱼ, so that large jumps cost less.

    It is not convex. The fit begins with the regularizer itself, and goes on with the weights
    ρ′(tⱼ) for as long as the objective falls. Its status is then "stationary", and it has no gap:
    another start may end lower. The objective never rises, and ``result_.history`` has it for each
    round.

    Parameters
    ----------
    regularizer : Regularizer
        An ℓ1 norm, a sum of squares, or the ``cp.sum`` of non-negative convex entries.
    penalty : {"log", "mcp", "scad"} or callable, default="log"
        With the scale s, "log" is s log(1 + t/s). The slope of "mcp" falls from 1 to 0 between 0
        and s, and that of "scad" between s and 3.7 s. A function is ρ itself, on an array of t ≥ 0,
        and must be concave and never fall.
    scale : float, default=0.3
        s, in the units of the tⱼ. Set it between the noise and the jumps. If many tⱼ are near s,
        as where f is smooth, "mcp" takes many rounds.
    tol : float, default=1e-3
        Stop once a round lowers the objective by less than this share of the term's value.
    """

    regularizer: Regularizer
    penalty: str | Callable[[Floats], Floats] = "log"
    scale: float = 0.3
    tol: float = 1e-3

    MEMBERS = ("regularizer",)

    def expression(self, f: Expression, graph: Graph) -> Expression:
        values = f if isinstance(f, np.ndarray) else None if f.variables() else f.value
        if values is None:
            raise ValueError("it is not convex. Fit it, or state its regularizer instead.")
        return self.regularizer.weight * self._cost(self._sizes(values, graph)).sum()

    def touching(self, f: Floats | None) -> Regularizer:
        """Return the convex term that equals this one at f and is nowhere less.

        Without f, all weights are 1, as in the first round.
        """
        inner, graph = self.regularizer, self.regularizer.graph or self.graph
        if not self.members or any(map(is_nonconvex, self.members)):
            raise ValueError(f"Reweighted needs a convex regularizer with a weight; got {inner!r}.")
        if f is not None and f.ndim == 2 and not is_joint(inner):
            return _ByColumn([self.touching(each) for each in f.T], graph=graph)
        sizes = self._sizes(f, graph) if f is not None else None
        if sizes is None:
            self._cost(np.zeros(1))  # This reports an invalid penalty before the first solve.
            slopes, constant = 1.0, 0.0
        else:
            slopes = self._slopes(sizes).clip(min=_LEAST_SLOPE)
            constant = (self._cost(sizes) - slopes * sizes).sum()
        kind = _WeightedL1 if _is_l1(inner) else _Weighted
        return kind(inner, slopes, constant, weight=self.weight * inner.weight, graph=graph)

    def _sizes(self, f: Floats, graph: Graph) -> Floats:
        inner = self.regularizer
        if _is_l1(inner):
            return np.abs(inner.checked_operator(inner.graph or graph) @ f)
        import cvxpy as cp

        (variable := cp.Variable(f.shape)).value = f
        return np.asarray(_entries(inner, variable, inner.graph or graph).value).clip(min=0)

    @with_error_note
    def _cost(self, t: Floats) -> Floats:
        if callable(self.penalty):
            cost = np.asarray(self.penalty(t), float)
            if cost.shape != t.shape or not np.isfinite(cost).all():
                raise ValueError("penalty must return a finite number for each t >= 0 in an array.")
            return cost
        scale = check_number("scale", self.scale, positive=True)
        name = self.penalty.lower() if isinstance(self.penalty, str) else self.penalty
        return scale * _PENALTIES[check_choice("penalty", name, _PENALTIES)][0](t / scale)

    def _slopes(self, t: Floats) -> Floats:
        if not callable(self.penalty):
            return _PENALTIES[self.penalty.lower()][1](t / self.scale)
        # A forward difference is no steeper than the tangent, and is finite even for √t at 0.
        step = _STEP * (t.max(initial=0.0) or 1.0)
        slopes = (self._cost(t + step) - self._cost(t)) / step
        ordered, noise = slopes[np.argsort(t)], 1e-4 * np.abs(slopes).max(initial=0.0)
        if (ordered < -noise).any() or (ordered > np.minimum.accumulate(ordered) + noise).any():
            raise ValueError("penalty must be concave and never fall, as np.log1p and np.sqrt do.")
        return slopes


class _Weighted(Compound, built_in=True):
    """Σ slopeⱼ tⱼ + constant, for the entries tⱼ that a regularizer sums."""

    regularizer: Any
    slopes: Floats
    constant: float

    MEMBERS = ("regularizer",)

    def expression(self, f: Expression, graph: Graph) -> Expression:
        import cvxpy as cp

        entries = _entries(self.regularizer, f, graph)
        return cp.sum(cp.multiply(self.slopes, entries)) + self.constant


class _WeightedL1(_Weighted, built_in=True):
    """The same for an ℓ1 norm, whose rows make a block."""

    def expression(self, f: Expression, graph: Graph) -> Expression:
        operator = self.regularizer.checked_operator(graph)
        slopes = sparse.diags_array(np.broadcast_to(self.slopes, operator.shape[0]))
        return self.constant + (norm1(slopes @ (operator @ f)) if operator.nnz else 0.0)

    def form_parts(self, graph: Graph) -> Parts:
        operator = self.regularizer.checked_operator(graph)
        block = Block("operator", -self.slopes, self.slopes, operator=operator)
        return Parts([block] if operator.nnz else [], constant=self.constant)


class _ByColumn(JointRegularizer, built_in=True):
    """A regularizer for each column, in a problem that another term makes joint."""

    regularizers: list[Regularizer]

    def expression(self, F: Expression, graph: Graph) -> Expression:
        terms = enumerate(self.regularizers)
        return summed((each.weight, each.expression(F[:, k], graph)) for k, each in terms)


#: The terms that are solved as a sequence of convex ones.
NON_CONVEX = (Reweighted, Difference)


def is_nonconvex(term: BaseTerm) -> bool:
    """Whether a term, or a member of it, is not convex."""
    return isinstance(term, NON_CONVEX) or any(map(is_nonconvex, members_of(term)))


def unweighted(term: Regularizer) -> Regularizer:
    """Return the convex term that a fit begins with: what is reweighted, or subtracted from."""
    if isinstance(term, NON_CONVEX) and term.members:
        inner = term.weight * getattr(term, term.MEMBERS[0])
        inner.graph = inner.graph or term.graph
        return unweighted(inner)
    return term.changed(unweighted) if isinstance(term, Compound) and is_nonconvex(term) else term


def least_tol(term: BaseTerm) -> float:
    """Return the least ``tol`` of the parts of a term that are not convex."""
    own = check_number("tol", term.tol, positive=True) if isinstance(term, NON_CONVEX) else np.inf
    return min([own, *map(least_tol, members_of(term))])


def _is_l1(term: Regularizer) -> TypeGuard[L1Regularizer]:
    return isinstance(term, L1Regularizer) and is_plain(term)


def _ramp(t: Floats) -> Floats:
    return (1 - (1 - t).clip(min=0) ** 2) / 2


def _entries(term: Regularizer, f: Expression, graph: Graph) -> Expression:
    """Return the vector of which a regularizer's expression is the sum."""
    import cvxpy as cp
    from cvxpy.atoms.affine.sum import Sum

    cost = term.expression(f, graph)
    if np.isscalar(cost):  # The graph has no edges.
        return cp.Constant(np.zeros(1))
    if isinstance(cost, cp.norm1):
        return cp.abs(cp.vec(cost.args[0], order="F"))
    if isinstance(cost, cp.quad_over_lin) and cost.args[1].is_constant():
        return cp.square(cp.vec(cost.args[0], order="F")) / cost.args[1]
    if isinstance(cost, Sum) and cost.args[0].is_nonneg():
        return cp.vec(cost.args[0], order="F")
    raise ValueError(
        f"Reweighted finds no entries to weigh in {term!r}. Its expression must be a cp.norm1, a "
        "cp.sum_squares, or the cp.sum of non-negative entries, with any factor in its weight."
    )
