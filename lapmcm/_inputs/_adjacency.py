"""The forms in which users bring a graph: matrices, frames, edge lists, NetworkX and igraph."""

from typing import Any

import numpy as np
from scipy import sparse

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._edge_attributes import Attributes, collect_attributes, select_weights
from lapmcm._inputs._edge_lists import (
    NO_HEADING,
    Edges,
    as_table,
    check_weights,
    has_named_ends,
    has_weights_apart,
    is_edge_list,
    matrix_of,
    merge_parallel_edges,
    read_edge_list,
)
from lapmcm._inputs._frames import Frame
from lapmcm._inputs._names import Names, are_row_numbers, index_of, name_array, preview
from lapmcm._inputs._nodes import (
    CROSS_VALIDATION,
    Adjacency,
    are_consecutive,
    are_sorted,
    as_numbers,
    for_rows,
    refuse_numbers,
)
from lapmcm._utils import Indices, Sparse, check_count


def read_adjacency(given: Any, n_rows: int | None = None, names: Any = None) -> Adjacency:
    """Read any form that ``Graph`` takes, and match its nodes to the rows if those are known."""
    return for_rows(_read(materialize(given), n_rows), n_rows, names)


def read_edges(edges: Any, weights: Any, n_nodes: int | None) -> Adjacency:
    """Read an edge list, in which whole numbers are row numbers and anything else is a name."""
    edges = materialize(edges)
    ends, weights = read_edge_list(edges, as_table(edges), weights)
    if n_nodes is not None:
        check_count("n_nodes", n_nodes)
    if ends.dtype.kind == "i":
        size = n_nodes or int(ends.max(initial=-1)) + 1
        if (outside := ends[(ends < 0) | (ends >= size)]).size:
            refuse_numbers(outside, size)
        return Adjacency(matrix_of(ends, weights, (size, size)), np.arange(size))
    read = _listed(Edges(ends, weights))
    if n_nodes in (None, read.weights.shape[0]):
        return read
    if read.nodes is None or as_numbers(read.nodes) is None:
        raise ValueError(
            f"n_nodes={n_nodes}, but the edges name {read.weights.shape[0]} nodes. Give a node "
            "without edges a loop to itself, which is then dropped."
        )
    return for_rows(read, n_nodes, None)


def _read(given: Any, n_rows: int | None) -> Adjacency:
    if isinstance(given, Adjacency):
        return given
    if sparse.issparse(given):
        return Adjacency(_checked_matrix(given))
    if hasattr(given, "get_edgelist"):
        return _read_igraph(given)
    if hasattr(given, "is_multigraph"):
        return _read_networkx(given)
    if has_weights_apart(given):
        return _listed(read_edge_list(given[0], as_table(given[0]), given[1]))
    table = as_table(given)
    if not isinstance(table, np.ndarray) and (rows := _names_in_first_column(table)) is not None:
        return _by_headings(table[:, 1:], rows)
    # A matrix may have nodes called "source" and "target". Its index then names them too.
    is_indexed_by_headings = hasattr(given, "iloc") and set(given.index[:1]) <= set(given.keys())
    if is_edge_list(table, n_rows) and not (is_indexed_by_headings and has_named_ends(table)):
        return _listed(read_edge_list(given, table))
    if isinstance(table, np.ndarray):
        return Adjacency(_checked_matrix(table))
    return _by_headings(table, index_of(given))


def _read_networkx(graph: Any) -> Adjacency:
    is_numbered = set(graph) == set(range(len(graph)))
    nodes = list(range(len(graph)) if is_numbered else graph)
    indices = {node: index for index, node in enumerate(nodes)}
    edges = [edge for edge in graph.edges(data=True) if edge[0] != edge[1]]
    pairs = [(indices[source], indices[target]) for source, target, _ in edges]
    attributes = collect_attributes([record for *_, record in edges])
    return _in_own_order(_build_matrix(pairs, attributes, len(nodes)), nodes)


def _read_igraph(graph: Any) -> Adjacency:
    keep_mask = ~np.array(graph.is_loop(), dtype=bool)
    pairs = np.reshape(graph.get_edgelist(), (-1, 2))[keep_mask]
    attributes = {
        name: np.fromiter(graph.es[name], object)[keep_mask] for name in graph.edge_attributes()
    }
    matrix = _build_matrix(pairs, attributes, graph.vcount())
    return _in_own_order(matrix, graph.vs["name"] if graph.is_named() else range(graph.vcount()))


def _build_matrix(pairs: Any, attributes: Attributes, node_count: int) -> Sparse:
    """Return the matrix of a library's edges. The caller drops loops, which need no weight."""
    ends = np.array(pairs, dtype=np.int64).reshape(-1, 2)
    weights = select_weights(attributes)
    weights = np.ones(len(ends)) if weights is None else weights
    check_weights(weights)
    return matrix_of(ends, weights, (node_count, node_count))


def _in_own_order(weights: Sparse, names: Any) -> Adjacency:
    """Keep a library's order of the nodes, which is taken for that of the rows only if sorted.

    NetworkX and igraph hold nodes in the order of insertion, which often follows the edges.
    """
    nodes = name_array(name.item() if isinstance(name, np.generic) else name for name in names)
    return Adjacency(weights, nodes, are_sorted(nodes))


def _listed(edges: Edges) -> Adjacency:
    """Return an edge list's graph, with sorted nodes. Only consecutive numbers imply row order."""
    ends = edges.ends.ravel()
    nodes, places = _distinct_numbers(ends) if ends.dtype.kind == "i" else _distinct_names(ends)
    weights = matrix_of(places.reshape(-1, 2), edges.weights, (len(nodes), len(nodes)))
    return Adjacency(weights, nodes, are_consecutive(as_numbers(nodes)), is_edge_list=True)


def _distinct_numbers(ends: Indices) -> tuple[Names, Indices]:
    """Return the sorted nodes, and the place of each end among them."""
    if ends.min(initial=0) < 0 or ends.max(initial=0) > len(ends):
        return np.unique(ends, return_inverse=True)
    is_node = np.bincount(ends) > 0  # Counting is several times faster than sorting.
    return np.flatnonzero(is_node), (np.cumsum(is_node) - 1)[ends]


def _distinct_names(ends: Names) -> tuple[Names, Indices]:
    """Return the same for names. Numbers as text are compared by value, so "1.0" is "1"."""
    seen: dict[Any, int] = {}
    codes = np.array([seen.setdefault(end, len(seen)) for end in ends.tolist()])
    names = name_array(seen)
    if (numbers := as_numbers(names)) is not None:
        _, firsts, ranks = np.unique(numbers, return_index=True, return_inverse=True)
        return names[firsts], ranks[codes]
    try:
        order = sorted(range(len(names)), key=names.tolist().__getitem__)
    except TypeError as error:
        raise ValueError(
            f"The edge list has a missing node, or names of several kinds ({error}). Use one."
        ) from error
    return names[order], np.argsort(order)[codes]


def _names_in_first_column(frame: Frame) -> Names | None:
    """Return the first column if it names the rows, as in a matrix read from a CSV file."""
    if frame.shape[1] != frame.shape[0] + 1:
        return None
    names = name_array(frame[:, 0].to_list())
    return names if set(map(str, names)) == set(map(str, frame.columns[1:])) else None


def _by_headings(frame: Frame, index: Names | None) -> Adjacency:
    """Put a frame's columns in the order of its rows. A CSV file turns headings into text."""
    weights, columns = _checked_matrix(np.asarray(frame.to_native())), name_array(frame.columns)
    nodes = np.arange(len(columns)) if index is None else index
    rows, headings = ([str(name) for name in each.tolist()] for each in (nodes, columns))
    if len(set(rows)) == len(rows) and set(rows) == set(headings):
        positions = {heading: position for position, heading in enumerate(headings)}
        weights = weights[:, [positions[name] for name in rows]]
    elif index is None and all(NO_HEADING.fullmatch(heading) for heading in headings):
        return Adjacency(weights)
    elif are_row_numbers(nodes):
        nodes = columns
    elif rows != headings and not are_row_numbers(columns) and not _is_symmetric(weights):
        raise ValueError(
            f"The adjacency's index ({preview(nodes)}) and its columns ({preview(columns)}) do not "
            "name the same nodes. Reindex both to all nodes, with fill_value=0; or pass "
            "adjacency.to_numpy() if they are in the same order."
        )
    # Rows pair by position, as those of X do, unless their names give them other positions.
    numbers = as_numbers(nodes)
    is_shuffled = are_consecutive(numbers) and not are_sorted(nodes)
    return Adjacency(weights, nodes, not is_shuffled)


def _is_symmetric(weights: Sparse) -> bool:
    return abs(weights - weights.T).max() <= 1e-6 * weights.max()


def _checked_matrix(matrix: Any) -> Sparse:
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            "The adjacency must be square, with a row and a column for each row of X, or list "
            f"edges; got shape {matrix.shape}. Give each row's neighbours to Graph.from_neighbors, "
            "and call the nodes in a wide frame of edges source and target. Scikit-learn's "
            "cross-validation also causes this, by slicing only the rows of a fit argument: "
            f"{CROSS_VALIDATION}"
        )
    if sparse.issparse(matrix):
        weights = merge_parallel_edges(matrix)
    else:
        weights = sparse.csr_array(np.asarray(matrix, dtype=float))
    check_weights(weights.data)
    return weights
