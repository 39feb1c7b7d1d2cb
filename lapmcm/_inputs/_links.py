"""Reading ``links``: the edges from m new nodes to the n training nodes.

They are an m × n matrix of weights, or a list of edges that each lead from a new node to a training
node. A frame's columns are matched by name to the training nodes, and may leave some out; its index
is matched to that of X. In a list, new nodes are numbered from 0 or named by the index of X.
"""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._edge_lists import (
    Edges,
    as_table,
    has_named_ends,
    has_weights_apart,
    is_edge_list,
    matrix_of,
    merge_parallel_edges,
    read_edge_list,
)
from lapmcm._inputs._names import (
    Names,
    are_row_numbers,
    index_of,
    name_array,
    positions_in,
    preview,
)
from lapmcm._inputs._nodes import are_shuffled_rows, as_numbers, spelled_like
from lapmcm._linalg import compact
from lapmcm._utils import Indices, Sparse


def read_links(
    links: Any, n_new: int | None, n_nodes: int, nodes: Names | None, rows: Names | None = None
) -> Sparse:
    """Return the weights, with a row for each new node. ``rows`` are the new nodes' names."""
    links = materialize(links)
    if sparse.issparse(links):
        weights = _checked(links)
    elif has_weights_apart(links):
        edges = read_edge_list(links[0], as_table(links[0]), links[1])
        weights = _from_edges(edges, n_new, n_nodes, nodes, rows)
    elif _lists_edges(table := as_table(links), n_new, n_nodes, nodes):
        weights = _from_edges(read_edge_list(links, table), n_new, n_nodes, nodes, rows)
    elif hasattr(table, "columns"):
        weights = _by_headings(_checked(table.to_native()), table.columns, n_nodes, nodes)
        weights = _by_index(weights, index_of(links), rows)
    else:
        weights = _checked(table)
    if weights.shape != (wanted := (weights.shape[0] if n_new is None else n_new, n_nodes)):
        raise ValueError(
            f"links has shape {weights.shape}, and needs {wanted}: a row for each new node, and a "
            "column for each training node, as in W[new][:, training]."
        )
    if (weights.data < 0).any():
        raise ValueError("links holds a negative weight. Give edge weights, with 0 for no edge.")
    return compact(weights)


def _checked(links: Any) -> Sparse:
    if not sparse.issparse(links):
        links = np.asarray(links)
    elif links.ndim == 2:
        links = merge_parallel_edges(links)
    options = {"accept_sparse": "csr", "dtype": np.float64, "input_name": "links"}
    return sparse.csr_array(check_array(links, **options))


def _lists_edges(table: Any, n_new: int | None, n_nodes: int, nodes: Names | None) -> bool:
    """Whether a table lists edges. If it could also be a matrix of links, it does not."""
    if hasattr(table, "columns"):
        return has_named_ends(table) and (nodes is None or not set(table.columns) <= set(nodes))
    if table.shape[1:] == (n_nodes,):
        return False
    # A few rows of 0 and 1 are a matrix of the wrong width.
    return is_edge_list(table, n_new or 0) and not set(table.ravel().tolist()) <= {0, 1}


def _by_headings(weights: Sparse, headings: Any, n_nodes: int, nodes: Names | None) -> Sparse:
    """Put a frame's columns in the order of the training nodes."""
    names = name_array(headings)
    numbers = as_numbers(names)
    if are_row_numbers(names) or headings == [f"column_{n}" for n in range(len(names))]:
        return weights
    if nodes is None or are_row_numbers(nodes):
        # The headings may be the names that X gave its rows, of which this graph knows nothing.
        if numbers is None or are_row_numbers(numbers) or not are_shuffled_rows(numbers):
            return weights
        if nodes is None:
            raise ValueError(
                f"The columns of links are numbered {preview(names)}, which is not their order. "
                "Sort them if they are row numbers, or else pass links.to_numpy()."
            )
    if (places := positions_in(nodes, spelled_like(names, nodes))) is None:
        raise ValueError(
            f"The columns of links, {preview(names)}, must each be one of the training nodes, "
            f"{preview(nodes)}. Drop the others, or pass an array in the order of the rows."
        )
    return weights @ sparse.eye_array(n_nodes, format="csr")[places]


def _by_index(weights: Sparse, index: Names | None, rows: Names | None) -> Sparse:
    """Put a frame's rows in the order of those of X, if both are named."""
    if index is None or rows is None or len(index) != len(rows) or np.array_equal(index, rows):
        return weights
    if (order := positions_in(index, rows)) is not None:
        return weights[order]
    if are_row_numbers(index) or are_row_numbers(rows) or set(index).isdisjoint(rows):
        return weights
    raise ValueError(
        f"The index of links ({preview(index)}) names only some of the rows of X "
        f"({preview(rows)}). Reindex it, or pass links.to_numpy() to pair them by position."
    )


def _from_edges(
    edges: Edges, n_new: int | None, n_nodes: int, nodes: Names | None, rows: Names | None
) -> Sparse:
    new, old = (name_array(column.tolist()) for column in edges.ends.T)
    n_new = len(set(new.tolist())) if n_new is None else n_new
    ends = _places(new, n_new, rows, "a new"), _places(old, n_nodes, nodes, "a training")
    return matrix_of(np.column_stack(ends), edges.weights, (n_new, n_nodes))


def _places(ends: Names, size: int, names: Names | None, which: str) -> Indices:
    """Return the row of each end: by name, or else by its number if the names are no numbers."""
    known: dict[Any, int] = {}
    if names is not None and len(set(names.tolist())) == size:
        known = {name: place for place, name in enumerate(names.tolist())}
    listed = spelled_like(ends, names).tolist()
    if known.keys().isdisjoint(listed) and (numbers := as_numbers(ends)) is not None:
        known, listed = {place: place for place in range(size)}, numbers.tolist()
    if unknown := [end for end in listed if end not in known]:
        raise ValueError(
            f"links lists edges, and has {unknown[0]!r} in the place of {which} node. Each edge "
            "leads from a new node, numbered from 0 or named in the index of X, to a training "
            "node. Or pass a matrix with a row for each new node and a column for each training "
            "node."
        )
    return np.array([known[end] for end in listed], dtype=np.int64)
