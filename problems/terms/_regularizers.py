"""Regularizers: what the graph asks of f."""

import copy
from abc import abstractmethod
from dataclasses import field
from typing import Any, Self, overload

import numpy as np
from scipy import sparse

from lapmcm._linalg import product, sparse_product
from lapmcm._utils import Expression, Matrix, Sparse, check_count, check_number
from lapmcm.graph import Graph
from lapmcm.problems._parts import Block, Parts
from lapmcm.problems.terms._atoms import huber, norm1, sum_squares
from lapmcm.problems.terms._term import BaseTerm, Difference, HasMembers, JointTerm, summed


class Regularizer(BaseTerm, built_in=True):
    """Any convex function of f on the graph, given as one CVXPY expression.

    Class attributes are hyperparameters, searched as ``regularizer__<name>``. Regularizers add
    up, as in ``Laplacian() + 0.1 * TrendFilter()``, and ``a - b`` is a
    :class:`RegularizerDifference`. One that also has ``form_parts(self, graph)``, which returns the
    same cost as :class:`Parts`, need not be compiled.

    Parameters
    ----------
    weight : float, default=1.0
        A factor on top of the weight that a learner gives its graph term.
    graph : GraphBuilder or Graph, optional
        A graph for this term alone, in place of the estimator's.

    Notes
    -----
    The notes of :class:`Term` say which attributes are hyperparameters, what an expression may
    hold, and which solvers take it.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from lapmcm import LapMCM
    >>> from lapmcm.problems import Regularizer
    >>> class Cubes(Regularizer):
    ...     def expression(self, f, graph):
    ...         return cp.sum(cp.abs(graph.difference() @ f) ** 3)
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapMCM(regularizer=Cubes()).fit(X, y).result_.status
    'optimal'
    """

    graph: Any = field(default=None, kw_only=True)

    @abstractmethod
    def expression(self, f: Expression, graph: Graph) -> Expression:
        """Return the cost of the values f on the nodes, a convex scalar.

        The rows of X are ``graph.features``, and what ``fit`` got as ``node_data`` is
        ``graph.node_data``.

        To use variables of your own, return the cost and a list of CVXPY constraints. They add
        little work if each shares constraints with few others, as one for each edge does. One for
        each node, linked along the edges, doubles the order of the matrix that is factorised.
        """

    def __add__(self, other: "Regularizer") -> "RegularizerSum":
        if not isinstance(other, Regularizer):
            return NotImplemented
        return RegularizerSum(copy.copy(self), copy.copy(other))

    def __radd__(self, other: int) -> Self:
        return self if other == 0 else NotImplemented  # sum() starts from 0.

    @overload
    def __sub__(self, other: "Regularizer") -> "RegularizerDifference": ...

    @overload
    def __sub__(self, other: BaseTerm) -> BaseTerm: ...

    def __sub__(self, other: BaseTerm) -> BaseTerm:
        if not isinstance(other, Regularizer):
            return super().__sub__(other)
        return RegularizerDifference(copy.copy(self), copy.copy(other))


class JointRegularizer(Regularizer, built_in=True):
    """A :class:`Regularizer` that sees all classes or targets at once, and makes one problem.

    It has the learner's graph weight once, while the other terms are summed over the columns. See
    also :class:`JointTerm`.
    """

    @abstractmethod
    def expression(self, F: Expression, graph: Graph) -> Expression:
        """Return the cost of the n × c values F, where two classes make one column."""


class Compound(Regularizer, HasMembers, built_in=True):
    """A regularizer that is made of others."""

    def _member_type(self) -> type[BaseTerm]:
        return Regularizer


class RegularizerSum(Compound, built_in=True):
    """What ``first + second`` makes. Search it as ``regularizer__second__weight``, and so on.

    Parameters
    ----------
    first, second : Regularizer
        Each keeps its weight, and any graph of its own.
    """

    first: Regularizer
    second: Regularizer

    MEMBERS = ("first", "second")

    def expression(self, f: Expression, graph: Graph) -> Expression:
        return summed(
            (each.weight, each.expression(values, each.graph or graph))
            for each in self.members
            for values in ([f] if f.ndim == 1 or is_joint(each) else f.T)
        )

    def form_parts(self, graph: Graph) -> Parts:
        return Parts.sum(
            (each.weight, each.form_parts(each.graph or graph)) for each in self.members
        )


class RegularizerDifference(Difference, Compound, built_in=True):
    """What ``first - second`` makes. Search it as ``regularizer__second__weight``, and so on.

    It is not convex. The fit begins with the first alone, and then puts the second's tangent at the
    last solution in its place, for as long as the objective falls (the concave-convex procedure of
    Yuille and Rangarajan, 2003). Its status is then "stationary", and it has no gap. The objective
    never rises, and ``result_.history`` has it for each round.

    The second must be finite everywhere, so it may constrain only variables of its own. If it has
    any, each tangent takes a solve in CVXPY. If it outgrows the other terms, so that the objective
    falls without bound, the fit raises a ``ValueError``. ``to_cvxpy`` cannot state a difference,
    but can state the round that :meth:`Problem.convex_at` returns.

    Parameters
    ----------
    first, second : Regularizer
        Each keeps its weight, and any graph of its own. The second must be convex and finite.
    tol : float, default=1e-3
        Stop once a round lowers the objective by less than this share of the term's value.
    """

    first: Regularizer
    second: Regularizer


def members_of(term: BaseTerm) -> list[Any]:
    """Return the terms of positive weight that a term is made of."""
    return term.members if isinstance(term, HasMembers) else []


def is_joint(term: BaseTerm) -> bool:
    """Whether a term sees all columns at once."""
    return isinstance(term, JointTerm | JointRegularizer) or any(map(is_joint, members_of(term)))


class OperatorRegularizer(Regularizer, built_in=True):
    """A function of Af, for a matrix A that depends on the graph alone."""

    @abstractmethod
    def operator(self, graph: Graph) -> Matrix:
        """Return the matrix A, preferably sparse, with a column for each node."""

    def checked_operator(self, graph: Graph) -> Sparse:
        """Return the operator as a sparse array, or say what is wrong with it."""
        operator: Any = self.operator(graph)
        shape = np.shape(operator)
        if len(shape) != 2 or shape[1] != graph.n_nodes:
            raise ValueError(
                f"The operator of {self!r} has shape {shape}. It must be a matrix with a column "
                f"for each of the {graph.n_nodes} nodes."
            )
        operator = sparse.csr_array(operator, dtype=float)
        if not np.isfinite(operator.data).all():
            raise ValueError(f"The operator of {self!r} holds NaN or infinity.")
        return operator


class QuadraticRegularizer(OperatorRegularizer, built_in=True):
    """‖Af‖², for the A that a subclass returns from ``operator``. It is not compiled."""

    def expression(self, f: Expression, graph: Graph) -> Expression:
        factors = self._factors(graph)
        if any(factor.nnz == 0 for factor in factors):
            return 0.0
        for factor in reversed(factors):
            f = factor @ f
        return sum_squares(f)

    def _factors(self, graph: Graph) -> list[Sparse]:
        """Return matrices whose product is the operator."""
        return [self.checked_operator(graph)]

    def form_parts(self, graph: Graph) -> Parts:
        outer, *inner = self._factors(graph)
        square = sparse_product(outer.T, outer)
        for factor in inner:
            square = product(factor.T, product(square, factor))
        return Parts(quadratic=2 * sparse.csr_array(square))


class L1Regularizer(OperatorRegularizer, built_in=True):
    """‖Af‖₁, for the A that a subclass returns from ``operator``. It is not compiled."""

    def expression(self, f: Expression, graph: Graph) -> Expression:
        operator = self.checked_operator(graph)
        return norm1(operator @ f) if operator.nnz else 0.0

    def form_parts(self, graph: Graph) -> Parts:
        operator = self.checked_operator(graph)
        return Parts([Block("operator", -1.0, 1.0, operator=operator)] if operator.nnz else [])


class Laplacian(QuadraticRegularizer, built_in=True):
    """fᵀLf, the weighted sum of squared differences along the edges.

    Parameters
    ----------
    power : int, default=1
        Use this power of L.
    normalized : bool, default=False
        Use the normalised Laplacian D^-½ L D^-½.
    """

    power: int = 1
    normalized: bool = False

    def operator(self, graph: Graph) -> Sparse:
        return graph.difference(check_count("power", self.power) - 1, normalized=self.normalized)

    def _factors(self, graph: Graph) -> list[Sparse]:
        """Keep a high power in factors, since their product is nearly dense."""
        if type(self).operator is not Laplacian.operator or check_count("power", self.power) < 3:
            return super()._factors(graph)
        n_laplacians, has_difference = divmod(self.power, 2)
        first = [graph.difference(normalized=self.normalized)] if has_difference else []
        return first + [graph.laplacian(normalized=self.normalized)] * n_laplacians


class TrendFilter(L1Regularizer, built_in=True):
    """The ℓ1 norm of the differences of f along the edges, which lets f jump across a few.

    Parameters
    ----------
    order : int, default=0
        Orders 0, 1, 2, 3, … take the norm of Δf, Lf, ΔLf, L²f, …, and favour an f that is
        piecewise constant, linear, quadratic, cubic, …
    normalized : bool, default=False
        Use ΔD^-½ and the normalised Laplacian.
    """

    order: int = 0
    normalized: bool = False

    def operator(self, graph: Graph) -> Sparse:
        return graph.difference(self.order, normalized=self.normalized)


class HuberEdges(Regularizer, built_in=True):
    """The Huber function of Δf, summed: the Laplacian on small differences, and ℓ1 on jumps.

    Parameters
    ----------
    delta : float, default=0.1
        A difference d costs d² up to this size, and 2δ|d| − δ² beyond.
    """

    delta: float = 0.1

    def expression(self, f: Expression, graph: Graph) -> Expression:
        return huber(graph.difference() @ f, self.delta).sum() if graph.n_edges else 0.0

    def form_parts(self, graph: Graph) -> Parts:
        limit = 2 * check_number("delta", self.delta, positive=True)
        block = Block("operator", -limit, limit, ridge=1 / 2, operator=graph.difference())
        return Parts([block] if graph.n_edges else [])


class PLaplacian(Regularizer, built_in=True):
    """``Σ wᵢⱼ |fᵢ − fⱼ|ᵖ`` over the edges.

    Parameters
    ----------
    p : float, default=1.5
        At least 1. Below 2 it favours jumps, and above 2 it spreads few labels further.
    """

    p: float = 1.5

    def expression(self, f: Expression, graph: Graph) -> Expression:
        import cvxpy as cp

        if check_number("p", self.p) < 1:
            raise ValueError(f"p must be at least 1 to be convex; got {self.p!r}.")
        lower, higher, weights = graph.edges()
        return weights @ cp.power(cp.abs(f[lower] - f[higher]), self.p) if graph.n_edges else 0.0
