"""Kernels that are made from all the training rows and their graph."""

from lapmcm.kernels.from_graph._averaged import AveragedKernel, PriorKernel
from lapmcm.kernels.from_graph._default_mix import CLOSE_GRAPH
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows, build_kernel_sum
from lapmcm.kernels.from_graph._kernel_sum import KernelSum, summed
from lapmcm.kernels.from_graph._neighborhood import NeighborhoodKernel, NeighborhoodLinear
from lapmcm.kernels.from_graph._smoothed import Preprocessor, SmoothedKernel, SmoothedLinear
from lapmcm.kernels.from_graph._spectral import SpectralGram, SpectralKernel
