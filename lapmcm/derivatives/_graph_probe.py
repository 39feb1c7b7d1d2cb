"""The gradient by a graph's edge weights and features, through whatever the terms do with them."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from lapmcm._linalg import dense
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.graph import Graph, build_difference_pattern, differentiate_difference
from lapmcm.problems import Problem
from lapmcm.solvers import ProblemGradient

#: The order of a difference operator, and whether it is normalised.
OperatorKey = tuple[int, bool]
FIRST_ORDER = (0, False)


class ProbedGraph(Graph):
    """A graph with slightly changed weights, which records what the terms read.

    An entry of a higher or normalised difference operator depends on many edges. With
    ``operators``, each of those is the original graph's, or the one that is given there.
    """

    def __init__(
        self,
        graph: Graph,
        factors: Floats | None = None,
        operators: Mapping[OperatorKey, Sparse] | None = None,
    ) -> None:
        vars(self).update(vars(graph))
        self._original = graph
        self._operators = operators
        #: The operators that were read, and "features". Copies share this set.
        self.accessed: set[OperatorKey | str] = set()
        if factors is not None:
            self.adjacency = scale_edges(graph, factors)

    def __getattribute__(self, name: str) -> Any:
        if name == "features":
            self.accessed.add(name)
        return super().__getattribute__(name)

    def difference(self, order: int = 0, *, normalized: bool = False) -> Sparse:
        key = order, bool(normalized)
        if self._operators is None or key == FIRST_ORDER:
            return super().difference(order, normalized=normalized)
        self.accessed.add(key)
        if key in self._operators:
            return self._operators[key].copy()
        return self._original.difference(order, normalized=normalized)


class GraphProbe:
    """Differentiates a problem by one of the graphs that its terms read."""

    def __init__(self, problem: Problem, gradient: ProblemGradient, graph: Graph) -> None:
        self._problem = problem
        self._gradient = gradient
        self._graph = graph
        self._accessed: set[OperatorKey | str] | None = None

    def differentiate_edges(self) -> Floats:
        """Return the gradient by each edge's log weight."""
        graph = self._graph
        function = self._gradient.function
        evaluate = partial(self._evaluate_weights, {})
        total = function.differentiate_separable(evaluate, graph.n_edges)
        for key in self._accessed or ():
            if total is None or isinstance(key, str):
                continue
            pattern = build_difference_pattern(graph, key[0])
            operator = graph.difference(key[0], normalized=key[1])
            if key[1]:
                pattern.data[:] = abs(operator).mean() * np.prod(operator.shape) / operator.nnz
            evaluate = partial(self._evaluate_operator, key, operator, pattern)
            by_entry = function.differentiate_separable(evaluate, pattern.nnz)
            if by_entry is None:
                total = None
            else:
                pattern.data = by_entry / pattern.data
                total += differentiate_difference(graph, *key, pattern)
        if total is None:
            return function.differentiate_entries(
                partial(self._evaluate_weights, None), graph.n_edges
            )
        return total

    def differentiate_features(self) -> Floats:
        """Return the gradient by ``graph.features``, or 0 if no term reads them."""
        if self._accessed is None:
            self._evaluate(ProbedGraph(self._graph))
        if "features" not in (self._accessed or ()):
            return 0.0
        features = dense(self._problem.data.graph.features)
        unit = features.std() or 1.0

        def evaluate(steps: Floats) -> list[Matrix]:
            data = copy.copy(self._problem.data)
            data.memory = None
            moved = features + unit * steps.reshape(features.shape)
            data.graph = data.graph.with_data(moved, data.graph.node_data)
            return self._gradient.list_arrays(self._problem.replace(data=data))

        gradient = self._gradient.function.differentiate_array(evaluate, features.size)
        return gradient.reshape(features.shape) / unit

    def _evaluate_weights(
        self, operators: Mapping[OperatorKey, Sparse] | None, steps: Floats
    ) -> list[Matrix]:
        return self._evaluate(ProbedGraph(self._graph, 1 + steps, operators))

    def _evaluate_operator(
        self, key: OperatorKey, operator: Sparse, pattern: Sparse, steps: Floats
    ) -> list[Matrix]:
        change = pattern.copy()
        change.data *= steps
        return self._evaluate(ProbedGraph(self._graph, operators={key: operator + change}))

    def _evaluate(self, probed: ProbedGraph) -> list[Matrix]:
        """Return the problem's numbers with this graph in place of the original."""
        original = self._problem.data
        data = copy.copy(original)
        data.memory = None
        if original.graph.adjacency is self._graph.adjacency:
            data.graph = probed.with_data(original.graph.features, original.graph.node_data)

        def build_graph(recipe: object) -> Graph:
            graph = original.build_graph(recipe)
            return probed if graph.adjacency is self._graph.adjacency else graph

        data.build_graph = build_graph
        self._accessed = self._accessed or probed.accessed
        return self._gradient.list_arrays(self._problem.replace(data=data))


def scale_edges(graph: Graph, factors: Floats) -> Sparse:
    """Return the adjacency with each weight multiplied by its factor, in the order of ``edges``."""
    adjacency = graph.adjacency.copy()
    rows = np.arange(graph.n_nodes).repeat(np.diff(adjacency.indptr))
    is_upper = rows < adjacency.indices
    adjacency.data[is_upper] *= factors
    # By columns, the lower triangle is in the order of the upper one.
    lower_entries = np.flatnonzero(~is_upper)
    adjacency.data[lower_entries[adjacency.indices[lower_entries].argsort(kind="stable")]] *= (
        factors
    )
    return adjacency
