"""The kernel matrix of a data set: exact, of low rank, or made from its graph."""

from functools import partial
from typing import NamedTuple

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._linalg import dense
from lapmcm._utils import Floats, check_choice, check_count, require_memory
from lapmcm.data._dataset import Dataset
from lapmcm.graph import Graph, GraphBuilder, uses_labels
from lapmcm.kernels import (
    DEFAULT_RANK,
    EXACT_ROWS,
    DenseGram,
    Gram,
    GraphKernel,
    IdentityGram,
    Kernel,
    KernelFunction,
    KernelSum,
    LowRankGram,
    NodeKernel,
    SpectralKernel,
    TrainingRows,
    add_node_kernel,
    automatic_rank,
    build_kernel_sum,
    compute_metric_weights,
)

_LOW_RANK_REMEDY = f"Pass rank={DEFAULT_RANK}, whose memory is linear in the rows."
_HIGH_RANK_REMEDY = "Lower the rank, or use fewer rows."
#: On many rows a graph gets as many eigenvectors as hold this many entries, within these bounds.
_MODE_ENTRIES, _FEWEST_MODES, _MOST_MODES = 2**22, 48, 256
_MODES_PER_CLASS = 3
MIN_NODE_MODE_COUNT = 32
LABELS_PER_NODE_MODE = 4
#: How many n × n matrices, or n × modes ones, a kernel of the graph holds at its peak.
_DENSE_COPIES, _MODE_COPIES = 9, 16


class KernelParameters(NamedTuple):
    """The parameters of an estimator that say what its kernel matrix is."""

    kernel: str | KernelFunction | GraphKernel
    #: None in a learner that has no low-rank form.
    rank: int | str | None
    gamma: float | str | Floats = "spread"
    degree: float = 3
    coef0: float = 1.0
    #: The learner's graph or builder, which a kernel of the graph uses; None for the default.
    graph: Graph | GraphBuilder | None = None
    #: Whether the graph term so outweighs the kernel norm that a lower rank will do.
    graph_dominates: bool = False
    #: The most rows on which rank="auto" is the exact kernel.
    exact_rows: int = EXACT_ROWS
    #: Whether f is in effect an expansion on the labelled rows, which are the first landmarks.
    is_supervised: bool = True
    #: What is added to the kernel on a given graph, or without features replaces the identity.
    node_kernel: NodeKernel | None = None


def kernel_matrix(
    dataset: Dataset, labels: Labels, parameters: KernelParameters
) -> tuple[Kernel, Gram]:
    """Return the kernel function, and the kernel matrix of the training rows."""
    make = partial(_function_matrix, dataset, labels, parameters)
    if isinstance(parameters.kernel, GraphKernel):
        make = partial(_graph_matrix, dataset, labels, parameters)
    elif parameters.node_kernel is not None:
        make = partial(_build_matrix_with_node_kernel, dataset, labels, parameters)
    return dataset.cache.lookup("kernel", ("matrix", _key(dataset, labels, parameters)), make)


def kernel_sum(dataset: Dataset, labels: Labels, parameters: KernelParameters) -> KernelSum:
    """Return a kernel of the graph, with its summands still apart."""
    make = partial(_kernel_sum, dataset, labels, parameters)
    return dataset.cache.lookup("kernel", ("sum", _key(dataset, labels, parameters)), make)


def is_low_rank(
    dataset: Dataset, kernel: object, rank: int | str | None, exact_rows: int = EXACT_ROWS
) -> bool:
    """Whether a kernel of these rows is held as low rank plus a diagonal."""
    has_features = dataset.X is not None and kernel != "precomputed"
    if isinstance(rank, str):
        is_automatic = check_choice("rank", rank, ("auto", "exact")) == "auto"
        return is_automatic and has_features and dataset.n_rows > exact_rows
    if rank is not None and not has_features:
        raise ValueError("A low rank needs features and a kernel function. Use rank='exact'.")
    return rank is not None


def _key(dataset: Dataset, labels: Labels, parameters: KernelParameters) -> list[object]:
    """Return all that the matrix depends on, beside the rows."""
    kernel, rank, graph = parameters.kernel, parameters.rank, parameters.graph
    if isinstance(kernel, GraphKernel):
        key: list[object] = [kernel, rank, graph, labels.values.shape[1]]
        key += [labels.rows, labels.values] if uses_labels(kernel, graph) else []
    else:
        shape = parameters.gamma, parameters.degree, parameters.coef0
        low_rank = _rank(dataset, labels, parameters)
        is_checked = low_rank is not None and _needs_local_detail(parameters)
        key = [kernel, rank, *shape, low_rank, is_checked]
        if parameters.node_kernel is not None:
            key += [
                parameters.node_kernel.name,
                graph,
                _get_node_kernel_rank(dataset, labels, parameters),
            ]
    has_landmarks = (
        dataset.X is not None and rank == "auto" and dataset.n_rows > parameters.exact_rows
    )
    return [*key, labels.landmark_rows] if has_landmarks else key


def _rank(dataset: Dataset, labels: Labels, parameters: KernelParameters) -> int | None:
    if not is_low_rank(dataset, parameters.kernel, parameters.rank, parameters.exact_rows):
        return None
    if isinstance(parameters.rank, str):
        return automatic_rank(dataset.n_rows, len(labels.landmark_rows), parameters.graph_dominates)
    return check_count("rank", parameters.rank)


def _function_matrix(
    dataset: Dataset, labels: Labels, parameters: KernelParameters
) -> tuple[Kernel, Gram]:
    X, n, rank = dataset.X, dataset.n_rows, _rank(dataset, labels, parameters)
    if X is None:
        return Kernel("identity"), IdentityGram(n)
    is_given = parameters.kernel == "precomputed"
    remedy = Gram.remedy if is_given or parameters.rank is None else _LOW_RANK_REMEDY
    if rank is None:
        needed = 2.5 * n**2 + 3 * n * len(labels.rows)
        require_memory(needed, f"A fit on {n} rows with the exact kernel", remedy)
    else:
        copies = 2 if min(rank, n) <= DEFAULT_RANK else 4  # At a high rank, solvers copy Φ too.
        needed = n * (copies * min(rank, n) + 20 * labels.values.shape[1] + 100)
        is_lower = parameters.rank == "auto" and rank > DEFAULT_RANK
        advice = _LOW_RANK_REMEDY if is_lower else _HIGH_RANK_REMEDY
        require_memory(needed, f"A fit on {n} rows at rank={rank}", advice)

    shape = parameters.gamma, parameters.degree, parameters.coef0
    kernel = Kernel.for_rows(X, parameters.kernel, *shape, search=dataset.neighbor_search)
    if rank is not None and parameters.rank == "auto":
        search = dataset.neighbor_search(compute_metric_weights(kernel.gamma))
        low_rank = LowRankGram(kernel, X, rank, labels.landmark_rows, search)
        if not _needs_local_detail(parameters) or low_rank.is_accurate_nearby(search):
            return kernel, low_rank
        return _function_matrix(dataset, labels, parameters._replace(rank="exact"))
    if rank is not None:
        return kernel, LowRankGram(kernel, X, rank)
    gram = DenseGram.checked(dense(X)) if is_given else kernel.gram(X)
    gram.remedy = remedy
    return kernel, gram


def _needs_local_detail(parameters: KernelParameters) -> bool:
    """Return True if the labels spread through the user's own kernel, as well as the graph."""
    is_named_width = isinstance(parameters.gamma, str) and not callable(parameters.kernel)
    return not (is_named_width or parameters.graph_dominates or parameters.is_supervised)


def _get_node_kernel_rank(
    dataset: Dataset, labels: Labels, parameters: KernelParameters
) -> int | str | None:
    """Return the rank of a spectral node kernel, which on many rows follows the labels.

    Eigenvectors beyond those that the labels can determine add noise, and slow every ℓ1 solve.
    """
    if parameters.rank != "auto" or dataset.n_rows <= parameters.exact_rows:
        return parameters.rank
    mode_count = min(len(labels.landmark_rows) // LABELS_PER_NODE_MODE, _MOST_MODES)
    return max(mode_count, MIN_NODE_MODE_COUNT, _MODES_PER_CLASS * labels.values.shape[1])


def _build_matrix_with_node_kernel(
    dataset: Dataset, labels: Labels, parameters: KernelParameters
) -> tuple[Kernel, Gram]:
    assert parameters.node_kernel is not None
    kernel, gram = _function_matrix(dataset, labels, parameters)
    node_gram: Gram = IdentityGram(dataset.n_rows)
    if parameters.node_kernel is NodeKernel.SPECTRAL:
        rank = _get_node_kernel_rank(dataset, labels, parameters)
        spectral_parameters = parameters._replace(kernel=SpectralKernel(), rank=rank)
        node_gram = _kernel_sum(dataset, labels, spectral_parameters).gram()
    if dataset.X is None:
        return kernel, node_gram
    factor = parameters.node_kernel.value
    return kernel, add_node_kernel(kernel, dataset.X, gram, node_gram, factor)


def _graph_matrix(
    dataset: Dataset, labels: Labels, parameters: KernelParameters
) -> tuple[Kernel, Gram]:
    """A kernel of the graph is no function of two rows, so ``compress`` gets the RBF kernel."""
    gram = _kernel_sum(dataset, labels, parameters).gram()
    return Kernel("identity") if dataset.X is None else Kernel.for_rows(dataset.X, "rbf"), gram


def _kernel_sum(dataset: Dataset, labels: Labels, parameters: KernelParameters) -> KernelSum:
    assert isinstance(parameters.kernel, GraphKernel)
    n, rank, n_modes = dataset.n_rows, parameters.rank, None
    if not isinstance(rank, str | None):
        n_modes = check_count("rank", rank)
    elif rank and check_choice("rank", rank, ("auto", "exact")) == "auto" and n > EXACT_ROWS:
        n_modes = int(np.clip(_MODE_ENTRIES // n, _FEWEST_MODES, _MOST_MODES))
        n_modes = max(n_modes, _MODES_PER_CLASS * labels.values.shape[1])
    needed = _DENSE_COPIES * n**2 if n_modes is None else _MODE_COPIES * n * min(n_modes, n)
    remedy = _LOW_RANK_REMEDY if n_modes is None else _HIGH_RANK_REMEDY
    require_memory(needed, f"A kernel of the graph on {n} rows", remedy)

    def build_gram(function: str | KernelFunction) -> tuple[Kernel, Gram]:
        return _function_matrix(dataset, labels, KernelParameters(function, rank))

    source, order = dataset.graph_source(labels), dataset.canonical_order()
    rows = TrainingRows(dataset.X, n, source, order, parameters.graph, n_modes, build_gram)
    return build_kernel_sum(parameters.kernel, rows)
