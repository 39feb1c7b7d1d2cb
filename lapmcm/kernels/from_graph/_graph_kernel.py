"""What a kernel of the graph is, and what it is built from."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from sklearn.base import BaseEstimator

from lapmcm._utils import Indices, Matrix
from lapmcm.graph import Graph, GraphBuilder, GraphSource, KNNGraph, check_size
from lapmcm.kernels._functions import Kernel, KernelFunction
from lapmcm.kernels._gram import Gram
from lapmcm.kernels.from_graph._kernel_sum import KernelSum


@dataclass(frozen=True)
class TrainingRows:
    """The rows of a fit, as a kernel sees them."""

    X: Matrix | None
    n_rows: int
    source: GraphSource
    #: An order of the rows that does not depend on their position, if they have features.
    order: Indices
    #: The learner's graph or builder, or None if the user left that open.
    graph: Graph | GraphBuilder | None
    #: How many eigenvectors stand for a graph, or None for all.
    n_modes: int | None
    #: Returns a kernel function, given by name or as a callable, with its matrix.
    build_gram: Callable[[str | KernelFunction], tuple[Kernel, Gram]]

    def resolve_graph(
        self, kernel_graph: Graph | GraphBuilder | None
    ) -> tuple[Graph | GraphBuilder, Graph]:
        """Return the recipe that a kernel's ``graph`` stands for, and the graph that it gives."""
        recipes = (kernel_graph, self.graph, KNNGraph())
        recipe = next(recipe for recipe in recipes if recipe is not None)
        graph = self.source.build(recipe)
        check_size(graph, self.n_rows)
        return recipe, graph


class GraphKernel(BaseEstimator, ABC):
    """A recipe for a kernel, which is cloned, and searched as ``kernel__<name>``."""

    @abstractmethod
    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        """Return the kernel on these rows."""


def build_kernel_sum(kernel: GraphKernel, rows: TrainingRows) -> KernelSum:
    """Return a kernel of the graph on these rows."""
    return kernel._build_sum(rows)  # noqa: SLF001 (the subclasses are public, and this is not)
