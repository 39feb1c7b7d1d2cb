"""The base of every term in an objective."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from numbers import Number
from typing import TYPE_CHECKING, Any, ClassVar, Self, dataclass_transform

from sklearn.base import BaseEstimator

from lapmcm._utils import Expression, ParameterMixin, check_number
from lapmcm.problems._parts import Parts
from lapmcm.problems.terms._error_notes import add_error_notes
from lapmcm.problems.terms._model import JointModel, Model

if TYPE_CHECKING:
    _Estimator = object  # An untyped base would make `2.0 * term` a float to type checkers.
else:
    _Estimator = BaseEstimator


def _is_hyperparameter(value: object) -> bool:
    """Whether a class attribute is a hyperparameter. Code and empty containers are not."""
    is_empty_container = isinstance(value, list | dict | set) and not value
    return not (callable(value) or hasattr(value, "__get__") or is_empty_container)


def _default(value: object) -> object:
    """Return a keyword field. Dataclasses take a list or an array only from a factory."""
    if isinstance(value, Hashable):
        return field(default=value, kw_only=True)
    return field(default_factory=lambda: value, kw_only=True)


@dataclass_transform(field_specifiers=(field,))
class _Hyperparameters(ParameterMixin, _Estimator):
    """Turns the class attributes of each subclass into constructor parameters."""

    _has_own_constructor = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        annotations, values = dict(inspect.get_annotations(cls)), dict(vars(cls))
        names = [name for name in values if name[0] != "_" and not name.isupper()]
        # Without this, an unannotated `delta = 0.1` would silently be no parameter.
        for name in names:
            if isinstance(values[name], Number | str):
                annotations.setdefault(name, type(values[name]))
        cls._has_own_constructor |= "__init__" in values
        others = [
            name for name in names if name not in annotations and _is_hyperparameter(values[name])
        ]
        for name in [] if cls._has_own_constructor else others:
            # These are keyword-only, so that the annotated parameters keep their positions.
            annotations[name] = type(values[name])
            setattr(cls, name, _default(values[name]))
        if annotations:
            cls.__annotations__ = annotations
            dataclass(cls, repr=False, eq=False)
        for name in others:
            setattr(cls, name, values[name])

    if TYPE_CHECKING:

        def get_params(self, deep: bool = True) -> dict[str, Any]: ...

    def __sklearn_clone__(self) -> Self:
        return copy.deepcopy(self)


class Route(Enum):
    """How a term reaches the fast solvers."""

    #: By this package's ``form_parts``. Its expression also takes arrays, so CVXPY is not needed.
    BUILT_IN = auto()
    #: By a user's ``form_parts``. CVXPY evaluates the expression.
    USER_PARTS = auto()
    #: By compiling its expression.
    COMPILED = auto()
    #: The same, but with cones in place of each function that has any.
    CONIC = auto()
    #: By compiling its expression as it is written, without the compiler's own rewriting.
    LITERAL = auto()


class BaseTerm(_Hyperparameters, ABC):
    """A weighted, convex part of an objective, which holds hyperparameters and nothing else.

    The classes of this package are declared with ``built_in=True``, which promises that one with
    ``form_parts`` has an expression that also takes NumPy arrays.
    """

    weight: float = field(default=1.0, kw_only=True)

    SOLVER_ROUTE = Route.COMPILED

    if TYPE_CHECKING:
        # A Regularizer's methods take f and the graph, and those of other terms take the model.
        def expression(self, *arguments: Any, **keywords: Any) -> Expression: ...

        def form_parts(self, *arguments: Any, **keywords: Any) -> Parts: ...

    def __init_subclass__(cls, built_in: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.SOLVER_ROUTE = _class_route(cls, built_in)
        if built_in:
            _document_shared_parameters(cls)
        else:
            add_error_notes(cls)

    def __mul__(self, factor: float) -> Self:
        scaled = copy.copy(self)
        scaled.weight = factor * self.weight
        return scaled

    def __rmul__(self, factor: float) -> Self:
        return self * factor

    def __sub__(self, other: "BaseTerm") -> "BaseTerm":
        if not isinstance(other, BaseTerm):
            return NotImplemented
        return TermDifference(copy.copy(self), copy.copy(other))


def _class_route(cls: type, built_in: bool) -> Route:
    """Use ``form_parts`` unless a subclass has replaced the expression that it was written for."""
    if "form_parts" in vars(cls):
        return Route.BUILT_IN if built_in else Route.USER_PARTS
    for base in cls.__mro__:
        if "form_parts" in vars(base):
            return vars(base).get("SOLVER_ROUTE", Route.USER_PARTS)  # A mixin has no route.
        if "expression" in vars(base):
            break
    return Route.COMPILED


def _document_shared_parameters(cls: type) -> None:
    """Append ``weight`` and ``graph`` to the docstring, whose parameters must then come last."""
    text = inspect.cleandoc(cls.__doc__ or "")
    if "\nweight : " not in text:
        text += "" if "\nParameters\n" in text else "\n\nParameters\n----------"
        text += "\nweight : float, default=1.0\n    The factor of the term in the objective."
        if hasattr(cls, "graph"):
            text += "\ngraph : GraphBuilder or Graph, optional\n    A graph for this term alone."
        cls.__doc__ = text
        if method := vars(cls).get("form_parts"):
            method.__doc__ = "Return the cost of the expression as :class:`Parts`."


class Term(BaseTerm, built_in=True):
    """A loss, a penalty or a constraint, given as one CVXPY expression of the model.

    ``c * term`` multiplies the weight, and ``a - b`` is a :class:`TermDifference`. A term that also
    has ``form_parts(self)``, which returns the same cost as :class:`Parts`, need not be compiled.

    Parameters
    ----------
    weight : float, default=1.0
        The factor of the expression in the objective. A term of weight 0 is left out.

    Notes
    -----
    Class attributes are hyperparameters, which become parameters of the constructor and are cloned,
    pickled and searched. An annotated attribute always is one, and so is a number or a string.
    Other values without an annotation can be set only by keyword. Without an annotation, functions,
    empty containers, names in capitals and names with a leading underscore are not parameters.

    CVXPY compiles the term alone, and the compiled form decides which solvers take it, however it
    was written. ``explain`` gives each solver's reason.

    - A quadratic in f goes to the same solvers as :class:`Laplacian`.
    - A sum of piecewise linear or quadratic functions of single rows, such as ``norm1`` or
      ``huber``, goes to the same solvers as :class:`TrendFilter`.
    - Constraints, and second-order, exponential and power cones, go to the interior-point solvers.
    - Semidefinite cones go to "splitting". A summand ``normNuc`` of the model is solved by its
      prox, and needs no cone.
    - A nonlinear function of ``kernel_norm`` goes to CVXPY. So do integer and complex variables,
      with which there is no duality gap. Integer ones need a mixed-integer back end that takes the
      rest of the problem.

    The expression may use ``perspective``, ``indicator`` and ``partial_optimize``. A CVXPY
    ``Parameter`` counts as the value that it has at the fit, so it needs no declared sign.
    Constraints may be written in any units. Vectorise the expression, since the time to compile it
    grows with the number of atoms. A term that is not a convex scalar, or that makes the problem
    infeasible or unbounded, is named in a ``ValueError``.

    The values of the term's own variables are in ``result_.variables``, with a last axis for the
    classes or targets unless the term is joint.

    The objective is always computed from the expression, so ``form_parts`` that give another cost
    leave a duality gap and a warning. A subclass that overrides ``expression`` does not use the
    ``form_parts`` that it inherits.

    Examples
    --------
    >>> import cvxpy as cp
    >>> from lapmcm import LapRLS
    >>> from lapmcm.problems import Term
    >>> class Centred(Term):
    ...     def expression(self, model):
    ...         return cp.square(cp.mean(model.f) + model.b)
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> list(LapRLS(extra_terms={"centre": Centred()}).fit(X, y).result_.terms)
    ['loss', 'kernel', 'graph', 'centre']
    """

    @abstractmethod
    def expression(self, model: Model) -> Expression:
        """Return the cost, a convex scalar; or the cost and a list of CVXPY constraints."""


class JointTerm(BaseTerm, built_in=True):
    """A :class:`Term` that sees all classes or targets at once, and makes one problem of them.

    That problem has one duality gap. The joint term counts once in it, and the other terms are
    summed over the columns. If one of them uses ``kernel_norm`` other than as :class:`KernelNorm`
    does, only CVXPY solves the problem, without a gap.
    """

    @abstractmethod
    def expression(self, model: JointModel) -> Expression:
        """Return the cost, a convex scalar; or the cost and a list of CVXPY constraints."""


class HasMembers(BaseTerm, built_in=True):
    """A term that is made of others."""

    #: The names of the parameters that hold the members.
    MEMBERS: ClassVar[tuple[str, ...]]

    @property
    def members(self) -> list[Any]:
        """The members whose weight is positive."""
        every, kind = [getattr(self, name) for name in self.MEMBERS], self._member_type()
        for each in every:
            if not isinstance(each, kind):
                raise TypeError(
                    f"{type(self).__name__} takes instances of {kind.__name__}; got {each!r}."
                )
            check_number(f"The weight of {type(each).__name__}", each.weight)  # repr is slow.
        return [each for each in every if each.weight > 0]

    def changed(self, change: Callable[[Any], BaseTerm]) -> Self:
        """Return a copy with a function applied to each member."""
        other = copy.copy(self)
        vars(other).update({name: change(getattr(self, name)) for name in self.MEMBERS})
        return other

    def _member_type(self) -> type[BaseTerm]:
        return BaseTerm


class Difference(HasMembers, built_in=True):
    """``first - second``, for convex terms. Each round replaces the second by its tangent."""

    first: BaseTerm
    second: BaseTerm
    tol: float = 1e-3

    MEMBERS = ("first", "second")

    def expression(self, *arguments: object, **keywords: object) -> Expression:
        """Raise a ``ValueError``, since CVXPY cannot state a difference of convex terms."""
        raise ValueError("it is not convex. Fit it, or state one round with Problem.convex_at.")


class TermDifference(Difference, Term, built_in=True):
    """What ``first - second`` makes of convex terms, unless both are regularizers.

    It is solved as a :class:`RegularizerDifference` is, and has the same limits.

    Parameters
    ----------
    first, second : Term, JointTerm or Regularizer
    tol : float, default=1e-3
        Stop once a round lowers the objective by less than this share of the term's value.
    """


def cost_and_constraints(returned: Expression) -> tuple[Expression, list[Expression]]:
    """Split what an ``expression`` returned: a cost, constraints or lists of them, or both."""
    cost, *constraints = returned if isinstance(returned, tuple | list) else (returned,)
    if cost is None:
        raise ValueError("its expression returned None")
    if hasattr(cost, "dual_variables"):  # A CVXPY constraint comes first, so there is no cost.
        return 0.0, _flatten_constraints([cost, *constraints])
    return cost, _flatten_constraints(constraints)


def _flatten_constraints(constraints: object) -> list[Expression]:
    if isinstance(constraints, list | tuple | Iterator):
        return [leaf for nested in constraints for leaf in _flatten_constraints(nested)]
    return [] if constraints is None else [constraints]


def summed(weighted: Iterable[tuple[float, Expression]]) -> Expression:
    """Return the weighted sum of what expressions returned, with all their constraints."""
    total, constraints = 0.0, list[Expression]()
    for weight, returned in weighted:
        cost, own = cost_and_constraints(returned)
        total, constraints = total + weight * cost, [*constraints, *own]
    return (total, constraints) if constraints else total
