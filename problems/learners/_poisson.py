"""Poisson learning."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._linalg import ratio
from lapmcm._utils import Expression, Floats, Indices, Sparse
from lapmcm.graph import Graph
from lapmcm.problems._data import Data
from lapmcm.problems._problem import Problem, Terms
from lapmcm.problems.learners._common import graph_term, statement
from lapmcm.problems.terms import Constraint, Laplacian, Model, Regularizer, Term


@statement
def poisson_primal(data: Data, *, regularizer: Regularizer | None = None) -> Problem:
    """Return Poisson learning, where y is 1 in the class and 0 outside, and d holds the degrees::

        minimise  ½ fᵀLf − Σ (yᵢ − ȳ) fᵢ    subject to  dᵀf = 0

    The kernel of ``data`` is the identity. Each component of the graph has its own ȳ and its own
    constraint, since the objective would otherwise be unbounded on a graph that is not connected.
    A component whose labels all agree has no source, and takes their value of ±1.

    Its terms are "graph", "sources" and "mean".
    """
    components = data.graph.components()
    terms: Terms = {
        "graph": 1 / 2 * graph_term(regularizer, Laplacian()),
        "sources": _Sources(components),
        "mean": _Means(components),
    }
    return Problem(data, terms, fit_intercept=False)


class PoissonData(NamedTuple):
    """The sources s and the constraints Af = means, with a column for each class."""

    sources: Floats
    mean_operator: Sparse
    means: Floats
    #: The component of each node, which is the row of A that constrains it.
    components: Indices


def extract_poisson_data(problem: Problem) -> PoissonData:
    """Return the arrays of a problem from :func:`poisson_primal`."""
    data = problem.data
    source_term = problem.terms["sources"]
    mean_term = problem.terms["mean"]
    assert isinstance(source_term, _Sources) and isinstance(mean_term, _Means)
    sources = np.zeros((data.n_rows, data.n_columns))
    means = []
    for column in range(data.n_columns):
        column_data = data.of_columns([column])
        sources[column_data.labeled, column] = source_term.compute_strengths(column_data)
        means.append(mean_term.compute_means(column_data))
    mean_operator = mean_term.build_operator(data.graph)
    return PoissonData(sources, mean_operator, np.column_stack(means), mean_term.components)


class _Sources(Term, built_in=True):
    """−Σ (yᵢ − ȳ) fᵢ over the labelled rows."""

    components: Indices

    def expression(self, model: Model) -> Expression:
        return -(self.compute_strengths(model) @ model.f[model.labeled])

    def compute_strengths(self, model: Model | Data) -> Floats:
        """Return yᵢ − ȳ on the labelled rows, times their weights."""
        signs = _get_signs(model)
        components = self.components[model.labeled]
        sums = np.bincount(components, model.weights * signs)
        means = ratio(sums, np.bincount(components, model.weights))
        return len(components) * model.weights * (signs - means[components]) / 2


class _Means(Constraint, built_in=True):
    """Fixes the mean of f on each component."""

    components: Indices

    def constraints(self, model: Model) -> list[Expression]:
        return [self.build_operator(model.graph) @ model.f == self.compute_means(model)]

    def build_operator(self, graph: Graph) -> Sparse:
        """Return the matrix that takes each component's mean, weighted by the degrees."""
        degrees = np.where(graph.degrees > 0, graph.degrees, 1.0)
        shares = degrees / np.bincount(self.components, degrees)[self.components]
        return sparse.csr_array((shares, (self.components, np.arange(graph.n_nodes))))

    def compute_means(self, model: Model | Data) -> Floats:
        """Return for each component the sign that all its labels have, or else 0."""
        signs = _get_signs(model)
        components = self.components[model.labeled]
        component_count = self.components.max() + 1
        has_positive = np.bincount(components, signs == 1, component_count) > 0
        has_negative = np.bincount(components, signs == -1, component_count) > 0
        return 1.0 * has_positive - has_negative


def _get_signs(model: Model | Data) -> Floats:
    return model.targets[:, 0] if isinstance(model, Data) else model.y
