"""Sparse graphs over the training rows, and the operators that regularizers use."""

from lapmcm.graph._builders import (
    GraphBuilder,
    KNNGraph,
    RadiusGraph,
    link_scales,
    links_from,
    takes_distances,
    uses_labels,
    with_search,
)
from lapmcm.graph._derivatives import (
    build_difference_pattern,
    differentiate_builder,
    differentiate_difference,
    differentiate_weight_unit,
)
from lapmcm.graph._distances import Embedding
from lapmcm.graph._filtering import low_modes, null_vectors
from lapmcm.graph._graph import Graph, weight_scale, with_decimal_unit
from lapmcm.graph._matching import check_size, matched
from lapmcm.graph._neighbors import NeighborSearch
from lapmcm.graph._source import GraphSource
from lapmcm.graph._spectrum import smoothest_eigenvectors
from lapmcm.graph._thinning import thinned, thinned_links
from lapmcm.graph._weight_checks import check_not_distances
from lapmcm.graph.learned import (
    AdaptiveGraph,
    AdaptiveNeighborsGraph,
    GraphResult,
    LogDegreeGraph,
    StructuredGraph,
)
from lapmcm.graph.multiview import MultiViewGraph

__all__ = [
    "AdaptiveGraph",
    "AdaptiveNeighborsGraph",
    "Graph",
    "GraphBuilder",
    "GraphResult",
    "KNNGraph",
    "LogDegreeGraph",
    "MultiViewGraph",
    "RadiusGraph",
    "StructuredGraph",
]
