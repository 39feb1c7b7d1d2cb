"""Regularizers that are written in NumPy, by a prox or a gradient."""

from abc import abstractmethod

import numpy as np

from lapmcm._utils import Expression, Floats
from lapmcm.graph import Graph
from lapmcm.problems._functions import ByGradient, ByProx, ConvexFunction
from lapmcm.problems._parts import Unsupported
from lapmcm.problems.terms._error_notes import describe_term
from lapmcm.problems.terms._regularizers import Compound, OperatorRegularizer, members_of
from lapmcm.problems.terms._term import BaseTerm, HasMembers


class FunctionRegularizer(OperatorRegularizer, built_in=True):
    """φ(Af), for a convex φ that NumPy evaluates."""

    @abstractmethod
    def value(self, z: Floats) -> float:
        """Return φ(z), where z = Af for one column."""

    @abstractmethod
    def function(self, shape: tuple[int, ...]) -> ConvexFunction:
        """Return φ as the solver takes it."""

    def expression(self, f: Expression, graph: Graph) -> Expression:
        """Override this if the term also has a CVXPY statement, which only CVXPY will use."""
        raise Unsupported(
            f"{type(self).__name__} has no CVXPY statement, since it is given by its prox or its "
            "gradient. Give it an expression too, or use solver='auto'"
        )


class ProxRegularizer(FunctionRegularizer, built_in=True):
    """φ(Af), for a convex φ that is given by its value and its prox.

    The solver "splitting" takes it, with a duality gap. If it is a :class:`JointRegularizer` too,
    z has a column for each class. φ may be a constraint, whose value is ``np.inf`` outside it.

    The gap is true only if the prox and the value agree. So each fit tests at a few points that the
    tangents lie below the value, and :func:`~lapmcm.check_regularizer` tests many more.

    It may be part of a sum or a difference of terms. ``to_cvxpy`` and CVXPY's back ends take it
    only if it has an ``expression`` too. So does :class:`~lapmcm.LapMCMSelector`, since "splitting"
    needs a kernel.

    Examples
    --------
    >>> import numpy as np
    >>> from lapmcm.problems import ProxRegularizer
    >>> from lapmcm.testing import check_regularizer
    >>> class Length(ProxRegularizer):
    ...     def operator(self, graph):
    ...         return graph.difference()
    ...     def value(self, z):
    ...         return np.linalg.norm(z)
    ...     def prox(self, z, step):
    ...         return z * (1 - step / max(np.linalg.norm(z), step))
    >>> check_regularizer(Length())
    """

    @abstractmethod
    def prox(self, z: Floats, step: float) -> Floats:
        """Return the x that minimises φ(x) + ‖x − z‖² / (2 step)."""

    def function(self, shape: tuple[int, ...]) -> ConvexFunction:
        """Return φ as the solver takes it."""
        return ByProx(describe_term(self), shape, self.value, self.prox)


class SmoothRegularizer(FunctionRegularizer, built_in=True):
    """φ(Af), for a smooth, convex φ that is given by its value and its gradient.

    It is solved and tested as a :class:`ProxRegularizer` is, and has the same limits.
    """

    @abstractmethod
    def gradient(self, z: Floats) -> Floats:
        """Return ∇φ(z)."""

    def function(self, shape: tuple[int, ...]) -> ConvexFunction:
        """Return φ as the solver takes it."""
        return ByGradient(describe_term(self), shape, self.value, self.gradient)


class ByFunction(Compound, built_in=True):
    """Wraps a FunctionRegularizer in a problem, so that solvers get φ and not its expression."""

    regularizer: FunctionRegularizer

    MEMBERS = ("regularizer",)

    def unwrapped(self) -> FunctionRegularizer:
        """Return the regularizer, with the weight that it has in the problem."""
        return self.weight * self.regularizer

    def expression(self, f: Expression, graph: Graph) -> Expression:
        from lapmcm.problems._function_atom import function_atom

        if (operator := self.regularizer.checked_operator(graph)).shape[0] == 0:
            return 0.0
        z = operator @ f
        return function_atom(self.regularizer.function(np.shape(z)), z)


def with_own_expressions(term: BaseTerm) -> BaseTerm:
    """Return the term with each ByFunction unwrapped, so that CVXPY can state it."""
    if isinstance(term, ByFunction):
        return term.unwrapped()
    if isinstance(term, HasMembers) and has_functions(term):
        return term.changed(with_own_expressions)
    return term


def has_functions(term: BaseTerm) -> bool:
    """Whether a term of a problem, or a member of it, is given by its prox or its gradient."""
    return isinstance(term, ByFunction) or any(map(has_functions, members_of(term)))
