"""How heavy a regularizer is beside the Laplacian, from its cost at a random f."""

import copy
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lapmcm._utils import Expression, Floats, check_count, collecting
from lapmcm.graph import Graph, check_size, weight_scale
from lapmcm.kernels import IdentityGram
from lapmcm.problems import (
    Data,
    Laplacian,
    Model,
    Point,
    Problem,
    QuadraticRegularizer,
    Regularizer,
    RegularizerSum,
    SquaredLoss,
    Term,
    TrendFilter,
    expression_at,
    is_joint,
    is_plain,
    own_graphs,
    reused,
    unweighted,
)
from lapmcm.solvers import solve

_PATCH_NODES, _TOL = 100, 1e-4
#: The difference along an edge at which other terms are made to cost what the Laplacian does: for
#: classes, which are ±1, and in standard deviations of real targets.
CLASS_DIFFERENCE = 0.01
TARGET_DIFFERENCE = 0.3
#: A cost is affine in a hyperparameter if its slope varies by less than this share.
AFFINE_TOLERANCE = 1e-6


class _Measurement(NamedTuple):
    """A term's cost at a random f whose differences along the edges have a given size."""

    #: The cost grows with this power of f.
    degree: float = 2.0
    #: The Laplacian's cost over the term's, on unit edges.
    laplacian_ratio: float = 1.0
    #: The factor that takes a weight for the term on unit edges to the given edges.
    edge_factor: float = 1.0


def compute_class_scale(regularizer: Regularizer, data: Data) -> float:
    """Return the factor that takes a classifier's weight for the Laplacian to this term.

    A term of degree 1, such as a sum of absolute values, is far steeper than squares at 0.
    """
    degree, ratio, edge_factor = _measure(regularizer, data, CLASS_DIFFERENCE)
    min_ratio = CLASS_DIFFERENCE ** (2 - np.clip(degree, 1, 2))
    return round_to_half_decade(np.clip(ratio, min_ratio, 1)) * edge_factor


def compute_target_scale(regularizer: Regularizer, data: Data) -> float:
    """Return the factor that takes a regressor's weight for the Laplacian to this term.

    With it, a term of any one degree gives the same model in every unit of the targets.
    """
    deviations = np.nanstd(data.targets, axis=0)
    unit = float(np.exp(np.log(deviations[deviations > 0]).mean())) if deviations.any() else 1.0
    degree, ratio, edge_factor = _measure(regularizer, data, TARGET_DIFFERENCE * unit)
    unit_factor = unit ** (2 - round(degree, 2))
    return unit_factor * round_to_half_decade(ratio / unit_factor) * edge_factor


def compute_edge_scale(regularizer: Regularizer, data: Data) -> float:
    """Return the factor that takes a weight for this term on unit edges to the given edges."""
    term = _on_its_graph(regularizer, data)
    if (scale := weight_scale(term.graph)) == 1:
        return 1.0
    if type(term) is TrendFilter and not term.normalized:
        return scale ** -((check_count("order", term.order, minimum=0) + 1) / 2)
    return _measure(regularizer, data, CLASS_DIFFERENCE).edge_factor


def round_to_half_decade(factor: float) -> float:
    """Round away the noise of an estimate, and its dependence on the order of the rows."""
    return 10 ** (round(2 * np.log10(factor)) / 2)


def _on_its_graph(regularizer: Regularizer, data: Data) -> Regularizer:
    term = copy.copy(unweighted(regularizer))
    graph = data.graph if term.graph is None else data.build_graph(term.graph)
    check_size(graph, data.n_rows)
    term.graph = graph.with_data(data.graph.features, data.graph.node_data)
    return term


def _measure(regularizer: Regularizer, data: Data, difference: float) -> _Measurement:
    term = _on_its_graph(regularizer, data)
    if type(term) is Laplacian and not term.normalized:
        return _Measurement(
            edge_factor=weight_scale(term.graph) ** -check_count("power", term.power)
        )
    run_probe = partial(_run_probe, term, data, difference)
    return reused(data, ("scale", data.n_columns, difference), term, run_probe)


def _run_probe(term: Regularizer, data: Data, difference: float) -> _Measurement:
    scale = weight_scale(term.graph)
    is_quadratic = isinstance(term, QuadraticRegularizer) and is_plain(term)
    if scale == 1 and is_quadratic:
        return _Measurement()
    probe = _Probe(_reset_member_weights(term), term.graph, data)
    graph = probe.graph
    f = np.random.default_rng(0).normal(0, difference / np.sqrt(2), (graph.n_nodes, probe.width))
    unit_graph = graph if scale == 1 else Graph(graph.adjacency / scale)
    unit_graph = unit_graph.with_data(graph.features, graph.node_data)
    probe.reset_affine_parameters(unit_graph, f)
    cost, doubled_cost = probe.curved_parts(unit_graph, [f, 2 * f])
    weighted_cost = cost if scale == 1 else probe.curved_parts(graph, [f])[0]
    if not (0 < cost < np.inf and 0 < weighted_cost < np.inf):
        return _Measurement(edge_factor=1 / scale)
    # The cost grows with a power of the weights, which is rounded to hide the probe's noise.
    edge_degree = 0.0 if scale == 1 else np.log(weighted_cost / cost) / np.log(scale)
    edge_factor = scale ** -(round(4 * edge_degree) / 4)
    if is_quadratic:
        return _Measurement(edge_factor=edge_factor)
    degree = np.log2(doubled_cost / cost) if 0 < doubled_cost < np.inf else 2.0
    return _Measurement(degree, np.vdot(f, unit_graph.laplacian() @ f) / cost, edge_factor)


def _reset_member_weights(term: Regularizer) -> Regularizer:
    """Return the term with a weight of 1 on each summand, so that the scale cancels no weight."""
    if not isinstance(term, RegularizerSum):
        return term

    def reset_weight(member: Regularizer) -> Regularizer:
        member = copy.copy(_reset_member_weights(member))
        member.weight = 1.0
        return member

    return term.changed(reset_weight)


class _Probe:
    """A regularizer of weight 1, on graphs that differ from one only in their weights.

    If it has variables of its own, each value takes a solve, so a small patch of the graph is used.
    """

    def __init__(self, term: Regularizer, graph: Graph, data: Data) -> None:
        self._term, self._build, self.graph = copy.copy(term), data.build_graph, graph
        self.width = data.n_columns if is_joint(term) else 1
        self._term.weight, self._term.graph = 1.0, None
        self._takes_solves = self._problem(graph).has_own_variables
        is_whole = own_graphs(self._term) or graph.node_data or graph.n_nodes <= _PATCH_NODES
        if self._takes_solves and not is_whole:
            with suppress(ValueError):  # A term may hold a number for each node.
                self._problem(patch := _patch(graph)).has_own_variables  # noqa: B018
                self.graph = patch

    def reset_affine_parameters(self, graph: Graph, f: Floats) -> None:
        """Give its default to each hyperparameter that is a weight inside the expression.

        Such a weight shows in a cost that is affine in it. The scale would otherwise cancel it.
        """
        self._term = copy.deepcopy(self._term, {id(kept): kept for kept in own_graphs(self._term)})
        for term, name, default in _list_changed_parameters(self._term):
            value = getattr(term, name)
            costs = []
            with suppress(ValueError, TypeError, ArithmeticError):  # It may need whole numbers.
                for trial_value in (default, default / 2, default / 4):
                    setattr(term, name, trial_value)
                    costs.append(self.curved_parts(graph, [f])[0])
            is_affine = len(costs) == 3 and _are_collinear(costs)
            setattr(term, name, default if is_affine else value)

    def curved_parts(self, graph: Graph, points: list[Floats]) -> Floats:
        """Return the cost at each n × width point, less its constant and linear parts."""
        problem, points = self._problem(graph), [0 * points[0], *points, *(-f for f in points)]
        if not self._takes_solves:
            costs = [problem.evaluate(0, Point(f.T.ravel())).without_constants for f in points]
        elif graph.n_nodes <= _PATCH_NODES:
            costs = _least_costs(problem.active_terms["graph"], points)
        else:
            costs = [_least_costs(problem.active_terms["graph"], [f])[0] for f in points]
        with np.errstate(invalid="ignore"):
            return np.reshape(costs[1:], (2, -1)).mean(axis=0) - costs[0]

    def _problem(self, graph: Graph) -> Problem:
        targets = np.ones((1, self.width))
        data = Data(IdentityGram(graph.n_nodes), graph, [0], targets, build_graph=self._build)
        return Problem(data, {"graph": self._term})


def _list_changed_parameters(term: Regularizer) -> Iterator[tuple[Regularizer, str, float]]:
    """Yield the term or summand, the name and the default of each number that is not its default.

    A default of 0, or none, counts as 1.
    """
    for name, parameter in inspect.signature(type(term)).parameters.items():
        value = getattr(term, name, None)
        default = parameter.default if isinstance(parameter.default, Real) else 0.0
        if isinstance(value, Regularizer):
            yield from _list_changed_parameters(value)
        elif isinstance(value, Real) and not isinstance(value, bool) and value != (default or 1.0):
            yield term, name, float(default or 1.0)


def _are_collinear(costs: list[float]) -> bool:
    """Return True if the costs at v, v/2 and v/4 lie on a line that is not level."""
    if not np.isfinite(costs).all():
        return False
    upper_step, lower_step = -np.diff(costs)
    return bool(abs(upper_step - 2 * lower_step) < AFFINE_TOLERANCE * abs(upper_step))


class _At(Term):
    """A regularizer at a fixed f, as a function of its own variables."""

    term: Any
    f: Floats

    def expression(self, model: Model) -> Expression:
        return expression_at(self.term, self.f if is_joint(self.term) else self.f[:, 0])


def _least_costs(term: Any, points: list[Floats]) -> list[float]:
    terms: dict[str, Any] = {str(k): _At(term, f) for k, f in enumerate(points)}
    data = Data(np.ones((1, 1)), Graph(sparse.csr_array((1, 1))), [0], [1.0])
    with suppress(ValueError), collecting():  # Constraints may rule a point out.
        result = solve(
            Problem(data, terms | {"loss": SquaredLoss()}, fit_intercept=False), tol=_TOL
        )
        return [result.terms[name] for name in terms]
    return [np.inf] * len(points)


def _patch(graph: Graph) -> Graph:
    """Return the nodes nearest to one of middling degree."""
    linked = np.flatnonzero(graph.degrees > 0) if graph.n_edges else np.zeros(1, np.intp)
    centre = linked[np.argsort(graph.degrees[linked])[len(linked) // 2]]
    hops = csgraph.dijkstra(graph.adjacency != 0, indices=centre, unweighted=True)
    nodes = np.argsort(hops, kind="stable")[:_PATCH_NODES]
    features = None if graph.features is None else graph.features[nodes]
    return Graph(graph.adjacency[nodes][:, nodes]).with_data(features)
