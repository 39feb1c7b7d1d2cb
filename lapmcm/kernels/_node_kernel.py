"""A kernel on the nodes of a given graph, which lets f follow that graph whatever X says."""

from dataclasses import replace
from enum import Enum

import numpy as np

from lapmcm._utils import Floats, Matrix
from lapmcm.graph import Graph, NeighborSearch
from lapmcm.kernels._functions import Kernel
from lapmcm.kernels._gram import Gram
from lapmcm.kernels._predictor import KernelExpansion, NeighborMean, Predictor
from lapmcm.kernels.from_graph import summed


class NodeKernel(Enum):
    """The kinds of kernel on the nodes. Each value is its factor beside an RBF kernel on X."""

    #: Leaves each node free, for a graph term that spreads the labels by itself.
    IDENTITY = 0.1
    #: Spreads the labels itself, for a graph term that is weak or that would isolate them.
    SPECTRAL = 3.0


def is_neighbor_graph(graph: Graph, search: NeighborSearch) -> bool:
    """Return True if most rows are linked to their nearest row, as in a graph built from X."""
    links = search.from_some_rows(1)
    return bool(np.mean(graph.adjacency[links.sources, links.targets] > 0) > 0.5)


def add_node_kernel(kernel: Kernel, X: Matrix, gram: Gram, node_gram: Gram, factor: float) -> Gram:
    """Return ``gram + factor * node_gram``, where ``gram`` is the matrix of ``kernel`` on X.

    A new row takes the nodes' part from its links, or else from its nearest training rows.
    """

    def make_predictor(coef: Floats) -> Predictor:
        predictor = gram.expansion(coef)
        if predictor is None:
            predictor = Predictor([KernelExpansion(kernel, None, coef)], gram @ coef, X)
        node_values = factor * (node_gram @ coef)
        node_part = NeighborMean(node_values, follows_links=True, weights="distance")
        return replace(
            predictor,
            parts=[*predictor.parts, node_part],
            decisions=predictor.decisions + node_values,
        )

    total = summed([gram, node_gram], np.array([1.0, factor]))
    total.predictor = make_predictor
    return total
