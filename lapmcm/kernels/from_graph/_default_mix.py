"""The kernels and weights that are averaged if the user names none."""

from typing import TypeAlias

import numpy as np

from lapmcm._inputs import extremes
from lapmcm.graph import Graph, KNNGraph
from lapmcm.kernels._functions import KernelFunction
from lapmcm.kernels._low_rank import EXACT_ROWS
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows
from lapmcm.kernels.from_graph._neighborhood import NeighborhoodKernel
from lapmcm.kernels.from_graph._smoothed import SmoothedKernel, are_counts
from lapmcm.kernels.from_graph._spectral import SpectralKernel

#: Kernels, each with a positive weight.
Mix: TypeAlias = list[tuple[str | KernelFunction | GraphKernel, float]]

CLOSE_GRAPH = KNNGraph(10, weights="sharp")
#: The power of each spectral kernel and its graph, from thin manifolds to broad clusters.
SPECTRAL_GRAPHS = {1: KNNGraph(5, weights="sharp"), 2: CLOSE_GRAPH, 5: KNNGraph(50)}
#: Above this many rows, the last of those graphs takes too long to build.
MAX_BROAD_GRAPH_ROW_COUNT = 20_000


def select_default_mix(rows: TrainingRows, *, is_prior: bool) -> Mix:
    """Return the default kernels for these rows, with their weights.

    With ``is_prior``, the labels will reweight the kernels. A given graph then also gets a
    :class:`NeighborhoodKernel`, so that the labels can show that its edges join unlike nodes.
    """
    if rows.X is None:
        return [(SpectralKernel(power), 1) for power in SPECTRAL_GRAPHS]
    linear = SmoothedKernel(1.0)
    if not isinstance(rows.graph, Graph):
        if is_prior and np.array_equal(*extremes(rows.X)):
            return [("rbf", 1)]  # Among equal rows, a graph's edges are arbitrary.
        return [("rbf", 0.9), (linear, 0.1), *_select_spectral_mix(rows)]
    if are_counts(rows.X):
        # Smoothed words hold nearly all that the graph does. The evidence would favour a spectral
        # kernel, which fits the labels' signs more closely and gets fewer rows right.
        minor = (NeighborhoodKernel(), 0.2) if is_prior else (SpectralKernel(), 0.01)
        return [("rbf", 0.5), (linear, 1), (SmoothedKernel(), 8), minor]
    mix: Mix = [("rbf", 2), (linear, 0.5), (SmoothedKernel(), 4), (SpectralKernel(), 4)]
    if is_prior:  # It gets a tenth of the total.
        mix.append((NeighborhoodKernel(), sum(weight for _, weight in mix) / 9))
    return mix


def _select_spectral_mix(rows: TrainingRows) -> Mix:
    """Return spectral kernels on the learner's graph, or else on graphs of several scales."""
    kernels = [
        SpectralKernel(power, graph=graph if rows.graph is None else None)
        for power, graph in SPECTRAL_GRAPHS.items()
    ]
    if rows.graph is None and rows.n_rows > MAX_BROAD_GRAPH_ROW_COUNT:
        kernels.pop()
    # The more rows a graph has, the better it follows the data, so its weight grows with them.
    weight = np.sqrt(max(rows.n_rows / EXACT_ROWS, 1)) / len(kernels)
    return [(kernel, weight) for kernel in kernels]
