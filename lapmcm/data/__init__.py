"""The Dataset of a fit, which joins the checked rows with their graph, and its kernel matrix."""

from lapmcm.data._assembly import (
    align_fit_arguments,
    build_dataset,
    build_given_graph,
    get_dataset_key,
    get_graph_recipe,
    has_given_graph,
    reads_distances,
)
from lapmcm.data._dataset import Dataset
from lapmcm.data._kernels import KernelParameters, is_low_rank, kernel_matrix, kernel_sum
