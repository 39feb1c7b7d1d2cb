"""Lists of edges: which of their columns hold the nodes, and which the weights."""

import re
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._edge_attributes import (
    collect_attributes,
    is_distance_name,
    parse_floats,
    select_weights,
)
from lapmcm._inputs._frames import Frame, as_frame
from lapmcm._linalg import compact
from lapmcm._utils import Floats, Indices, Sparse

#: The headings by which a frame's columns are recognised, in any letter case.
_HEADINGS = {
    "source": ("source", "src", "from", "head", "u", "i", "row"),
    "target": ("target", "dst", "to", "tail", "v", "j", "col"),
    "weight": ("weight", "weights", "w", "similarity", "value", "count"),
}
#: The headings that pandas, polars and Arrow give to columns that have none.
NO_HEADING = re.compile(r"(column_|f)?[0-9]+")
#: Whole numbers that all lie above this are more likely years or time stamps than counts.
_LEAST_DATE = 1000


class Edges(NamedTuple):
    """The two ends of each edge, as integers if all are whole numbers, and its weight."""

    ends: NDArray[Any]
    weights: Floats


def as_table(given: Any) -> Any:
    """Return a frame or an array, without turning the numbers beside names into text."""
    if (frame := as_frame(given)) is not None:
        return frame
    if isinstance(given, dict):
        if not all(isinstance(key, tuple) and len(key) == 2 for key in given):
            raise ValueError(
                "A dict of edges maps pairs of nodes to weights. Pass lists of neighbours as "
                "networkx.Graph(neighbors), and columns as a frame."
            )
        given = [(*pair, weight) for pair, weight in given.items()]
    if hasattr(given, "__array__") or not isinstance(given, Iterable):
        return np.asarray(given)
    rows = list(given)
    if all(isinstance(row, tuple | list) and len(row) in (2, 3) for row in rows):
        if len({len(row) for row in rows}) > 1:
            raise ValueError("Some edges have a weight and some have none. Give each one.")
        return np.array([np.fromiter(row, object) for row in rows])
    return np.asarray(rows)


def has_weights_apart(given: Any) -> bool:
    """Whether this is a pair such as ``(edge_index, edge_weight)``."""
    return isinstance(given, tuple) and len(given) == 2 and getattr(given[0], "ndim", 0) == 2


def is_edge_list(table: Any, n_rows: int | None) -> bool:
    """Whether what :func:`as_table` returned lists edges, and is no matrix."""
    if len(table.shape) != 2:
        return False
    height, width = table.shape
    # The headings of a square frame may be nodes, if they are single letters such as i and j.
    if has_named_ends(table) and (
        height != width or width <= 3 or len(str(table.columns[_roles(table)["source"]])) > 1
    ):
        return True
    if width not in (2, 3):
        is_wide = height in (2, 3) and width > 3 and height != n_rows
        return is_wide and isinstance(table, np.ndarray) and bool((table[0] != table[1]).any())
    first, second = _columns(table)[:2]
    if height == width and n_rows in (None, height):  # Two or three edges look like a matrix.
        return any(isinstance(end, str) for end in (*first, *second))
    return first.tolist() != second.tolist() if first.dtype.kind == "O" else (first != second).any()


def has_named_ends(table: Any) -> bool:
    """Whether a frame's headings say where its edges start and end."""
    return {"source", "target"} <= _roles(table).keys()


def read_edge_list(given: Any, table: Any, weights: Any = None) -> Edges:
    """Return the edges of a table that has a row for each edge, or a column for each."""
    if isinstance(table, np.ndarray):
        table = _upright(given, table, weights) if table.size else np.empty((0, 2), int)
    roles, columns = _roles(table), _columns(table) if len(table.shape) == 2 else []
    if len(columns) not in (2, 3) and not has_named_ends(table):
        raise ValueError(
            "An edge list has two nodes for each edge, and perhaps its weight; got shape "
            f"{table.shape}. In a wider frame, call those columns source, target and weight."
        )
    spare = [place for place in range(len(columns)) if place not in roles.values()]
    first, second = (roles[end] if end in roles else spare.pop(0) for end in ("source", "target"))
    if weights is not None:
        if "weight" in roles or (spare and _heading(table, spare[0]) is None):
            raise ValueError("The edges have a third column of weights. Leave weights= out.")
    else:
        indices = [index for index in range(len(columns)) if index not in (first, second)]
        headings = [_heading(table, index) for index in indices]
        attributes = [columns[index] for index in indices]
        weights = _read_weights(attributes, headings, has_named_ends(table))
    return Edges(_ends(columns[first], columns[second]), _weights(weights, table.shape[0]))


def matrix_of(ends: Indices, weights: Floats, shape: tuple[int, int]) -> Sparse:
    """Return the matrix of the edges. An edge that is listed again keeps its largest weight."""
    keys = ends[:, 0] * shape[1] + ends[:, 1]
    order = np.argsort(keys)
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    largest = np.maximum.reduceat(weights[order], starts)
    return sparse.csr_array((largest, np.divmod(keys[starts], shape[1])), shape=shape)


def merge_parallel_edges(matrix: Any) -> Sparse:
    """Return a copy of a sparse matrix, in which a repeated entry keeps its largest weight."""
    if getattr(matrix, "has_canonical_format", True):
        return sparse.csr_array(matrix, dtype=float, copy=True)
    entries = matrix.tocoo()
    check_weights(entries.data)
    ends = np.column_stack([entries.row, entries.col]).astype(np.int64)
    return compact(matrix_of(ends, entries.data.astype(float), matrix.shape))


def check_weights(weights: Floats) -> None:
    """Refuse what cannot be the weight of an edge."""
    if not np.isfinite(weights).all():
        raise ValueError("The graph's weights hold NaN or infinity. Use 0 where there is no edge.")
    if (weights < 0).any():
        raise ValueError(
            f"The graph holds a negative weight ({weights.min():g}). Weights are "
            "similarities: clip them at 0, and pass W itself rather than its Laplacian."
        )


def _upright(given: Any, table: NDArray[Any], weights: Any) -> NDArray[Any]:
    """Return the table with a row for each edge."""
    if table.shape != (2, 3):
        return table.T if table.ndim == 2 and len(table) in (2, 3) and table.shape[1] > 3 else table
    if weights is not None:
        return table.T if np.size(weights) == 3 else table
    are_triples = not isinstance(given, list | tuple) or isinstance(given[0], tuple)
    is_whole = all(isinstance(each, int) for each in table.ravel().tolist())
    if is_whole and (hasattr(given, "__array__") or not are_triples):
        raise ValueError(
            "A 2 × 3 table of integers may be two edges with weights, or an edge_index of three "
            "edges. Pass a list with a tuple for each edge."
        )
    return table


def _columns(table: Frame | NDArray[Any]) -> list[NDArray[Any]]:
    if isinstance(table, np.ndarray):
        return list(table.T)
    return [column.to_numpy() for column in table.iter_columns()]


def _roles(table: Any) -> dict[str, int]:
    headings = [str(name).strip().casefold() for name in getattr(table, "columns", ())]
    found = {role: [w for w in words if w in headings] for role, words in _HEADINGS.items()}
    return {role: headings.index(words[0]) for role, words in found.items() if words}


def _heading(table: Any, place: int) -> str | None:
    heading = None if isinstance(table, np.ndarray) else str(table.columns[place])
    return None if heading is None or NO_HEADING.fullmatch(heading) else heading


def _read_weights(
    columns: list[NDArray[Any]], headings: list[str | None], has_named_ends: bool
) -> Floats | None:
    """Return the weights among the columns that hold no nodes, or None if there are none."""
    if len(columns) == 1 and len(columns[0]):
        column = columns[0]
        heading = headings[0]
        if isinstance(column[0], Mapping):  # NetworkX lists each edge's attributes.
            return select_weights(collect_attributes(column.tolist()))
        values = parse_floats(column)
        if heading is None and (values is not None or not has_named_ends):
            return _check_unnamed_weights(values)
        # Where no heading is known, the columns go by position, and fractions are weights.
        is_fraction = values is not None and values.max() <= 1 and (values % 1).any()
        if is_fraction and not (has_named_ends or is_distance_name(heading or "")):
            return values
    names = [heading or f"column {index + 3}" for index, heading in enumerate(headings)]
    return select_weights(dict(zip(names, columns, strict=True)))


def _check_unnamed_weights(values: Floats | None) -> Floats:
    """Return a third column that has no heading, unless it looks like edge types or dates."""
    if values is not None:
        is_whole = bool((values == values.round()).all())
        is_date = _LEAST_DATE < values.min() < values.max()
        if not (is_whole and (is_date or values.min() == 0)):
            return values
    raise ValueError(
        "The edges' third column may hold weights, or something else, such as kinds or dates. If "
        "they are weights, call it 'weight' in a frame, or pass Graph.from_edges(pairs, weights); "
        "if not, pass only the two columns of nodes."
    )


def _weights(given: Any, n_edges: int) -> Floats:
    try:
        weights = np.asarray(1 if given is None else materialize(given), float)
        weights = np.broadcast_to(weights[:, 0] if weights.shape[1:] == (1,) else weights, n_edges)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Give one number as the weight of each edge ({error}).") from error
    check_weights(weights)
    return weights


def _ends(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    ends = np.stack([first, second], axis=1, dtype=None if first.dtype == second.dtype else object)
    if ends.dtype.kind == "O" and all(isinstance(end, Real) for end in ends.flat):
        ends = np.array(ends.tolist()).reshape(-1, 2)
    if ends.dtype.kind == "f" and not (np.isfinite(ends) & (ends == ends.round())).all():
        raise ValueError(
            "A node in the edge list is missing or a fraction. The first two columns hold the "
            "nodes, and a third the weight. An adjacency matrix must be square."
        )
    return ends.astype(np.int64) if ends.dtype.kind in "fiu" else ends
