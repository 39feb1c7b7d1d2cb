"""Derivatives of a graph's operators by its edge weights, and of built weights by the features."""

from itertools import accumulate

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import are_ordinary, offset, shifted
from lapmcm._linalg import compact, dense, ratio, sparse_product
from lapmcm._utils import Floats, Indices, Matrix, Sparse
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph._builders import (
    MIN_SHARP_WEIGHT,
    GraphBuilder,
    KNNGraph,
    RadiusGraph,
    find_links,
)
from lapmcm.graph._graph import Graph
from lapmcm.graph._neighbors import Links
from lapmcm.graph._weights import Scales


def build_difference_pattern(graph: Graph, order: int) -> Sparse:
    """Return the entries of ``graph.difference(order)``, with those that cancel, as magnitudes."""
    return compact(_multiply_factors(_list_factors(abs(graph.difference()), order))[-1])


def differentiate_difference(
    graph: Graph, order: int, normalized: bool, cotangent: Sparse
) -> Floats:
    """Return the gradient of ⟨cotangent, graph.difference(order)⟩ by each edge's log weight."""
    first_order = graph.difference(normalized=normalized)
    factors = _list_factors(first_order, order)
    products = [sparse.eye_array(graph.n_nodes, format="csr"), *_multiply_factors(factors[:-1])]
    # The gradient by the logarithm of each entry of Δ.
    by_entry = sparse.csr_array(first_order.shape)
    for index in reversed(range(len(factors))):
        part = sparse_product(cotangent, products[index].T).multiply(factors[index])
        by_entry += part.T if index % 2 else part
        if index:
            cotangent = sparse_product(factors[index].T, cotangent)
    gradient = by_entry.sum(axis=1) / 2
    if normalized:
        lower, higher, weights = graph.edges()
        by_degree = -ratio(by_entry.sum(axis=0), 2 * graph.degrees)
        gradient += weights * (by_degree[lower] + by_degree[higher])
    return gradient


def _list_factors(difference: Sparse, order: int) -> list[Sparse]:
    """Return Δ, Δᵀ, Δ, …, in the order in which they act on f."""
    return [compact(difference.T) if index % 2 else difference for index in range(order + 1)]


def _multiply_factors(factors: list[Sparse]) -> list[Sparse]:
    return list(accumulate(factors, lambda product, factor: sparse_product(factor, product)))


def differentiate_weight_unit(graph: Graph) -> Floats:
    """Return the gradient of log ``weight_scale(graph)`` by each edge's log weight.

    The unit is a median. An edge that ties with another there cannot move it alone.
    """
    weights = graph.edges()[2]
    gradient = np.zeros(len(weights))
    if graph.weight_unit is not None or len(weights) == 0:
        return gradient
    strongest = np.sort(graph.adjacency.max(axis=1).data)
    middle = strongest[[(len(strongest) - 1) // 2, len(strongest) // 2]]
    for weight in middle:
        if np.count_nonzero(weights == weight) == 1:
            gradient[weights == weight] += weight / middle.sum()
    return gradient


def differentiate_builder(
    builder: GraphBuilder, graph: Graph, scaled_rows: Matrix, X: Matrix, by_log_weight: Floats
) -> tuple[Matrix, Floats]:
    """Return the gradients by X and by the metric weights m, given those by the log edge weights.

    ``builder`` has made ``graph`` from ``scaled_rows``, which is X √m. The first result has yet to
    be multiplied by m. Which rows are linked does not change under a small change of X.
    """
    if not isinstance(builder, KNNGraph | RadiusGraph) or type(builder).build not in (
        KNNGraph.build,
        RadiusGraph.build,
    ):
        raise NotDifferentiable(
            f"the edge weights of {builder!r} have no derivative by the features. Use KNNGraph or "
            "RadiusGraph, or pass a fixed graph."
        )
    lower, higher, weights = graph.edges()
    if builder.weights == "binary":
        return 0.0, np.zeros(X.shape[1])
    if builder.weights == "cosine":
        inverse_norms = ratio(np.ones(graph.n_nodes), row_norms(scaled_rows))
        entries = by_log_weight / weights * inverse_norms[lower] * inverse_norms[higher]
        totals = _sum_at_nodes(lower, higher, by_log_weight, graph.n_nodes)
        matrix = _build_symmetric(lower, higher, entries, -totals * inverse_norms**2)
    else:
        if builder.metric not in ("euclidean", "l2", "minkowski") or builder.metric_params:
            raise NotDifferentiable(
                f"the edge weights of {builder!r} have a derivative only in the Euclidean metric. "
                "Use that or weights='binary', or pass a fixed graph."
            )
        links = find_links(builder, scaled_rows)
        first, second, by_square = _differentiate_lengths(builder, graph, links, by_log_weight)
        totals = _sum_at_nodes(first, second, by_square, graph.n_nodes)
        matrix = _build_symmetric(first, second, -2 * by_square, 2 * totals)
        X = shifted(X, offset(X))
    gradient = matrix @ X
    return gradient, dense((gradient * X).sum(axis=0)) / 2


def _differentiate_lengths(
    builder: KNNGraph | RadiusGraph, graph: Graph, links: Links, by_log_weight: Floats
) -> tuple[Indices, Indices, Floats]:
    """Return pairs of rows, and the gradient by their squared distances."""
    lower, higher, weights = graph.edges()
    scales = Scales.of(links, graph.n_nodes)
    # A weight of 1 is that of rows that count as duplicates, whatever their distance.
    by_log_weight = by_log_weight * (weights < 1)
    by_length = np.zeros(len(links.distances))
    if builder.weights == "heat":
        by_square = -by_log_weight / (2 * (builder.bandwidth or scales.mean) ** 2)
        by_log_mean = 0.0 if builder.bandwidth else -2 * by_log_weight @ np.log(weights)
    else:
        exponent = 1 if builder.weights == "local" else 4
        if builder.weights == "sharp":
            by_log_weight = by_log_weight * (weights > MIN_SHARP_WEIGHT)
        by_square = -exponent * by_log_weight / (scales.reach[lower] * scales.reach[higher])
        by_log_reach = -_sum_at_nodes(lower, higher, by_log_weight * np.log(weights), graph.n_nodes)
        is_longest = links.distances == scales.reach[links.sources]
        counts = np.bincount(links.sources, is_longest, graph.n_nodes)
        by_length += is_longest * ratio(by_log_reach, counts * scales.reach)[links.sources]
        by_log_mean = by_log_reach[counts == 0].sum()
    if len(indices := np.flatnonzero(links.distances > 0)):
        indices = indices[are_ordinary(links.distances[indices], power=1)]
        by_length[indices] += by_log_mean / scales.mean / len(indices)
    by_link_square = ratio(by_length, 2 * links.distances)
    return (
        np.r_[lower, links.sources],
        np.r_[higher, links.targets],
        np.r_[by_square, by_link_square],
    )


def _sum_at_nodes(first: Indices, second: Indices, values: Floats, node_count: int) -> Floats:
    return np.bincount(first, values, node_count) + np.bincount(second, values, node_count)


def _build_symmetric(first: Indices, second: Indices, entries: Floats, diagonal: Floats) -> Sparse:
    nodes = np.arange(len(diagonal))
    indices = np.r_[first, second, nodes], np.r_[second, first, nodes]
    return sparse.csr_array((np.r_[entries, entries, diagonal], indices))
