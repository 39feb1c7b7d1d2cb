"""Graphs whose weights are the optimum of a model."""

from lapmcm.graph.learned._adaptive import AdaptiveGraph
from lapmcm.graph.learned._adaptive_neighbors import AdaptiveNeighborsGraph
from lapmcm.graph.learned._log_degree import LogDegreeGraph
from lapmcm.graph.learned._model import GraphResult
from lapmcm.graph.learned._structured import StructuredGraph
