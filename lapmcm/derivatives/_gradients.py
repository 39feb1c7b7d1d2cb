"""The gradient of a loss of one or several fits, by named parameters and inputs."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
from scipy import sparse

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices, Matrix
from lapmcm.derivatives._features import (
    check_features,
    differentiate_features,
    is_feature_kernel,
    list_built_graphs,
    list_kernel_summands,
)
from lapmcm.derivatives._fit import DifferentiableFit
from lapmcm.derivatives._graph_probe import GraphProbe
from lapmcm.derivatives._parameters import (
    differentiate_graph_unit,
    differentiate_label_weights,
    differentiate_parameter,
    differentiate_targets,
    read_numbers,
)
from lapmcm.derivatives._statement import Statement
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import Graph, GraphBuilder, differentiate_weight_unit, uses_labels
from lapmcm.kernels import SpectralGram, has_feature_widths
from lapmcm.problems import Regularizer, is_plain
from lapmcm.solvers import ProblemGradient

#: The names that stand for inputs of ``fit``, and not for parameters.
INPUT_NAMES = ("X", "y", "sample_weight", "edge_weight")


class GradientSum:
    """Adds up the gradients of fits that differ only in their labels.

    What goes through the kernel and the graph is differentiated once, for all fits together.
    """

    def __init__(self, statement: Statement, names: Collection[str]) -> None:
        self._statement = statement
        self._names = names
        X = statement.inputs.dataset.X
        has_widths = has_feature_widths(statement.kernel.gamma)
        is_rbf = statement.kernel.function == "rbf" == statement.learner.kernel
        #: Whether gamma goes with X. On sparse rows, building the kernel again takes less memory.
        self._includes_width = (
            "gamma" in names and is_rbf and (has_widths or not sparse.issparse(X))
        )
        #: Whether the weights of the built graphs change with something in ``names``.
        self._includes_graphs = "X" in names or ("gamma" in names and has_widths)
        self._totals: dict[str, Floats] = {}
        for name in names:
            with _name_errors(statement, name):
                self._totals[name] = np.zeros(self._check_name(name))
        self._kernel_factors: list[tuple[Floats, Floats]] = []
        #: By the identity of a built graph: its builder, itself, and the gradient by log weights.
        self._edge_gradients: dict[int, tuple[GraphBuilder, Graph, Floats]] = {}

    def add_fit(self, fit: DifferentiableFit, cotangent: Floats) -> None:
        """Add the gradient of a loss, given its gradient by the fit's outputs."""
        statement = fit.statement
        with _name_errors(statement, *self._names):
            gradient, by_decoding = fit.compute_vjp(cotangent)
        self._add_graphs_and_kernel(statement, gradient)
        rows = statement.labels.rows
        for name in self._names:
            with _name_errors(statement, name):
                if name == "y":
                    self._totals[name][rows] += differentiate_targets(fit, gradient, by_decoding)
                elif name == "sample_weight":
                    slopes = differentiate_label_weights(fit, gradient, by_decoding)
                    self.add_label_weights(statement.labels, slopes)
                elif name not in INPUT_NAMES and not (name == "gamma" and self._includes_width):
                    self._totals[name] += differentiate_parameter(statement, gradient, name)

    def add_targets(self, rows: Indices, by_target: Floats) -> None:
        """Add a loss's direct dependence on the targets of some rows."""
        if "y" in self._names:
            self._totals["y"][rows] += by_target

    def add_label_weights(self, labels: Labels, slopes: Floats) -> None:
        """Add a gradient by the logarithm of each of these labels' weights."""
        if "sample_weight" not in self._names:
            return
        if labels.is_balanced and labels.codes is not None:
            shares = labels.weights / np.bincount(labels.codes, labels.weights)[labels.codes]
            slopes = slopes - shares * np.bincount(labels.codes, slopes)[labels.codes]
        self._totals["sample_weight"][labels.rows] += slopes / labels.drop_class_weights().weights

    def compute_totals(self) -> dict[str, Floats]:
        """Return the gradient for each name. That by ``y`` has a column for each target."""
        totals = dict(self._totals)
        if "X" in self._names or self._includes_width:
            left, right = map(np.hstack, zip(*self._kernel_factors, strict=True))
            names = [name for name in ("X", "gamma") if name in self._names]
            with _name_errors(self._statement, *names):
                by_feature, by_width = differentiate_features(
                    self._statement, (left, right), [*self._edge_gradients.values()], "X" in totals
                )
            if "X" in totals:
                totals["X"] = totals["X"] + by_feature
            if self._includes_width:
                totals["gamma"] = by_width if totals["gamma"].ndim else by_width.sum()
        return totals

    def _check_name(self, name: str) -> tuple[int, ...]:
        """Return the shape of a gradient, or raise if it is known not to exist."""
        statement = self._statement
        labels = statement.labels
        if name == "X":
            check_features(statement)
            X: Matrix = statement.inputs.dataset.X
            return X.shape
        if name == "y":
            if labels.are_signs:
                raise NotDifferentiable("classes are not numbers. Use a regressor on soft labels.")
            return labels.n_rows, labels.values.shape[1]
        if name == "sample_weight":
            return (labels.n_rows,)
        if name != "edge_weight":
            return read_numbers(statement, name).shape
        if uses_labels(statement.get_graph_recipe()):
            raise NotDifferentiable("the graph changes with the labels. Pass a fixed graph.")
        for _, gram in list_kernel_summands(statement.data.gram):
            if not (is_feature_kernel(statement, gram) or isinstance(gram, SpectralGram)):
                raise NotDifferentiable(
                    "the kernel is built from the graph, and has a derivative only as an exact "
                    "SpectralKernel. Set rank='exact', or set gamma and gamma_a to numbers."
                )
        return (statement.graph.n_edges,)

    def _add_graphs_and_kernel(self, statement: Statement, gradient: ProblemGradient) -> None:
        names = [name for name in ("X", "gamma", "edge_weight") if name in self._names]
        if "X" in names or self._includes_width:
            with _name_errors(statement, *names):
                self._kernel_factors.append(gradient.compute_kernel_factors())
        probes = {id(statement.graph): GraphProbe(statement.problem, gradient, statement.graph)}
        by_log_weight: dict[int, Floats] = {}

        def differentiate_edges(graph: Graph) -> Floats:
            if id(graph) not in by_log_weight:
                probe = probes.setdefault(id(graph), GraphProbe(statement.problem, gradient, graph))
                slopes = probe.differentiate_edges()
                for factor, gram in list_kernel_summands(statement.data.gram):
                    if isinstance(gram, SpectralGram) and graph is statement.get_kernel_graph():
                        slopes += factor * gram.differentiate_edges(
                            *gradient.compute_kernel_factors()
                        )
                by_log_weight[id(graph)] = slopes
            return by_log_weight[id(graph)]

        with _name_errors(statement, *names):
            for builder, graph in list_built_graphs(statement) if self._includes_graphs else ():
                if getattr(builder, "weights", None) != "binary":
                    total = self._edge_gradients.get(id(graph), (0.0,))[-1]
                    self._edge_gradients[id(graph)] = (
                        builder,
                        graph,
                        total + differentiate_edges(graph),
                    )
            if "edge_weight" in names:
                slopes = differentiate_edges(statement.graph)
                if (by_unit := differentiate_weight_unit(statement.graph)).any():
                    slopes = slopes + by_unit * differentiate_graph_unit(statement, gradient)
                self._totals["edge_weight"] += slopes / statement.graph.edges()[2]
            if "X" in names:
                self._totals["X"] += probes[id(statement.graph)].differentiate_features()


@contextmanager
def _name_errors(statement: Statement, *names: str) -> Iterator[None]:
    """Complete the message of a :class:`NotDifferentiable` with the parameters and the terms."""
    try:
        yield
    except NotDifferentiable as error:
        terms = [
            f"{name!r} ({type(term).__name__})"
            for name, term in statement.problem.terms.items()
            if isinstance(term, Regularizer) or not is_plain(term)
        ]
        learner = type(statement.learner).__name__
        owner = f"{learner} with the term {' and '.join(terms)}" if terms else learner
        raise NotDifferentiable(
            f"Cannot differentiate {owner} by {' and '.join(map(repr, names))}: {error}"
        ) from error.__cause__
