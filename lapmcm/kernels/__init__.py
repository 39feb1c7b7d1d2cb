"""Kernels that are made from the graph, and one interface for every form of a kernel matrix."""

from lapmcm.kernels._column_kernel import (
    ColumnExpansion,
    ColumnKernel,
    ValuesAndRanks,
    compute_decay_variance,
    compute_squared_distances,
    evaluate_decay,
)
from lapmcm.kernels._deformed import DeformedKernel, deformed_path
from lapmcm.kernels._derivatives import differentiate_kernel, differentiate_width_rule
from lapmcm.kernels._factor import EXACT_TOLERANCE, TRUNCATED_TOLERANCE, Factor
from lapmcm.kernels._family import DeformedFamily
from lapmcm.kernels._functions import Kernel, KernelFunction
from lapmcm.kernels._gram import DenseGram, FeatureMap, Gram, IdentityGram
from lapmcm.kernels._low_rank import (
    DEFAULT_RANK,
    EXACT_ROWS,
    SMALL_ROWS,
    LowRankGram,
    automatic_rank,
)
from lapmcm.kernels._node_kernel import NodeKernel, add_node_kernel, is_neighbor_graph
from lapmcm.kernels._pencil import Pencil, Reduction
from lapmcm.kernels._predictor import KernelExpansion, NeighborMean, NewRows, OutOfSample, Predictor
from lapmcm.kernels._stacked import StackedGram
from lapmcm.kernels._widths import compute_metric_weights, has_feature_widths, read_feature_widths
from lapmcm.kernels.from_graph import (
    CLOSE_GRAPH,
    AveragedKernel,
    GraphKernel,
    KernelSum,
    NeighborhoodKernel,
    NeighborhoodLinear,
    Preprocessor,
    PriorKernel,
    SmoothedKernel,
    SmoothedLinear,
    SpectralGram,
    SpectralKernel,
    TrainingRows,
    build_kernel_sum,
    summed,
)

__all__ = ["AveragedKernel", "Gram", "NeighborhoodKernel", "SmoothedKernel", "SpectralKernel"]
