"""How a problem binds a term to its data, routes it, and gets its cost."""

import copy
from collections.abc import Callable
from functools import cache, partial

from lapmcm._utils import Expression, Sparse
from lapmcm.graph import Graph, GraphBuilder, check_size
from lapmcm.problems._data import Data
from lapmcm.problems._parts import Parts
from lapmcm.problems.terms._by_function import ByFunction, FunctionRegularizer, with_own_expressions
from lapmcm.problems.terms._model import JointModel, Model
from lapmcm.problems.terms._regularizers import (
    JointRegularizer,
    OperatorRegularizer,
    Regularizer,
    is_joint,
    members_of,
)
from lapmcm.problems.terms._term import BaseTerm, HasMembers, JointTerm, Route, summed


def in_problem(term: BaseTerm, data: Data, graph: Graph | None = None) -> BaseTerm:
    """Return a copy of the term that has its graph built, and that caches its operators."""
    term = copy.copy(term.unwrapped() if isinstance(term, ByFunction) else term)
    if isinstance(term, Regularizer):
        if term.graph is None:
            term.graph = graph or data.graph
        else:
            check_size(own := data.build_graph(term.graph), data.n_rows)
            term.graph = own.with_data(data.graph.features, data.graph.node_data)
        graph = term.graph
    if isinstance(term, HasMembers):
        term = term.changed(partial(in_problem, data=data, graph=graph))
    if isinstance(term, OperatorRegularizer):
        vars(term).update(data.remembered("operators", term, partial(_operators, term)))
    if isinstance(term, FunctionRegularizer) and term.SOLVER_ROUTE is not Route.LITERAL:
        weight, term.weight = term.weight, 1.0
        return ByFunction(term, weight=weight, graph=term.graph)
    return term


def _operators(term: OperatorRegularizer) -> dict[str, object]:
    """Return methods that keep their results, and the graph that they will be called on."""
    # The methods are bound to a copy, since a reference cycle would delay freeing the operators.
    plain = copy.copy(term)
    names = [name for name in ("checked_operator", "_factors") if hasattr(term, name)]
    return {name: _Memoized(getattr(plain, name)) for name in names} | {"graph": term.graph}


class _Memoized:
    """A term's method that keeps its results. It adds nothing to the term's fingerprint."""

    def __init__(self, method: Callable[[Graph], Sparse | list[Sparse]]) -> None:
        self._method = cache(method)

    def __call__(self, graph: Graph) -> Sparse | list[Sparse]:
        return self._method(graph)

    def __fingerprint__(self) -> list[object]:
        return []


def cost_of(term: BaseTerm, model: Model | JointModel) -> Expression:
    """Return a term's unweighted cost. One that is not joint is summed over the columns."""
    if isinstance(model, JointModel) and not is_joint(term):
        costs = [cost_of(term, each) for each in model.columns]
        return summed((1.0, each) for each in costs) if costs[1:] else costs[0]
    if isinstance(term, Regularizer):
        return term.expression(model.f, term.graph)
    return term.expression(model)


def parts_of(term: BaseTerm) -> Parts:
    """Return the parts of a term that has them."""
    arguments = [term.graph] if isinstance(term, Regularizer) else []
    return term.form_parts(*arguments)


def route_of(term: BaseTerm) -> Route:
    """Return how a term reaches the fast solvers, given its class and its members."""
    # An expression that was assigned to the instance is not the one that the parts describe.
    route = Route.LITERAL if "expression" in vars(term) else term.SOLVER_ROUTE
    if route in (Route.COMPILED, Route.CONIC, Route.LITERAL):
        return route
    routes = [route, *map(route_of, members_of(term))]
    is_own_joint = isinstance(term, JointTerm | JointRegularizer)
    if is_own_joint or Route.COMPILED in routes or Route.LITERAL in routes:
        return Route.COMPILED
    return Route.USER_PARTS if Route.USER_PARTS in routes else Route.BUILT_IN


def has_parts(term: BaseTerm) -> bool:
    """Whether ``form_parts`` describes the term, so that it need not be compiled."""
    return route_of(term) in (Route.BUILT_IN, Route.USER_PARTS)


def is_plain(term: BaseTerm) -> bool:
    """Whether the term is solved and evaluated without CVXPY."""
    return route_of(term) is Route.BUILT_IN


def as_literal(term: BaseTerm) -> BaseTerm:
    """Return a copy whose expression is compiled as it is written, whatever parts it has."""
    term = copy.copy(with_own_expressions(term))
    term.SOLVER_ROUTE = Route.LITERAL
    return term


def as_conic(term: BaseTerm) -> BaseTerm:
    """Return a copy whose scalar functions are compiled into cones."""
    term = copy.copy(term)
    term.SOLVER_ROUTE = Route.CONIC
    return term


def own_graphs(term: BaseTerm | None) -> list[Graph | GraphBuilder]:
    """Return the graphs and builders that a regularizer and its members have for themselves."""
    if not isinstance(term, Regularizer):
        return []
    own = [] if term.graph is None else [term.graph]
    return own + [graph for member in members_of(term) for graph in own_graphs(member)]
