"""Which row each label, weight and node belongs to."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass
from typing import Any, Protocol

from lapmcm._inputs._names import Names, are_row_numbers, in_row_order, index_of, positions_in
from lapmcm._inputs._nodes import check_nodes_have_rows


class NodeSet(Protocol):
    """The nodes of a graph, which is all of it that the order of the rows depends on."""

    nodes: Names | None

    @property
    def n_nodes(self) -> int: ...


def has_node_names(graph: NodeSet) -> bool:
    """Whether the nodes have names other than their numbers."""
    return graph.nodes is not None and not are_row_numbers(graph.nodes)


def find_node_order(graph: NodeSet, rows: Names | None) -> list[int] | None:
    """Return the index of each row's node, if the rows are named as the nodes are."""
    if graph.nodes is None or rows is None or len(rows) != graph.n_nodes:
        return None
    order = positions_in(graph.nodes, rows)
    if order is None and has_node_names(graph) and not are_row_numbers(rows):
        check_nodes_have_rows(graph.nodes, rows)
    return order


@dataclass(frozen=True, eq=False)
class RowOrder:
    """The rows of a call. They come in the order of X, or else of y, or else of the graph.

    ``names`` are those that the input gave the rows, and that graphs are matched to. ``nodes``
    are the rows' nodes in a graph that has names, to which y is then matched by name.
    """

    size: int
    names: Names | None = None
    nodes: Names | None = None

    @classmethod
    def of(
        cls, index: Names | None, size: int | None, y: object, graph: NodeSet | None
    ) -> "RowOrder":
        """Return the rows, from the index and the length of X, if it is given, and from y."""
        keys = index_of(y)
        if graph is not None and has_node_names(graph):
            for names in (index, keys):
                if find_node_order(graph, names) is not None:
                    return cls(size or graph.n_nodes, names, names)
            # Without X, labels by name leave nothing that depends on the order.
            is_by_name = size is None and _is_partial(y, graph.n_nodes)
            return cls(size or graph.n_nodes, graph.nodes if is_by_name else None, graph.nodes)
        if size is None:
            assert graph is not None
            size = graph.n_nodes
        if index is None and _is_partial(y, size):
            return cls(size, None, None if graph is None else graph.nodes)
        return cls(size, keys if index is None else index)

    def ordered(self, values: Any, argument_name: str, missing: object = None) -> Any:
        """Return y, or its weights, with an entry for each row."""
        if argument_name == "y" and isinstance(values, Mapping):
            # Lists of label names would be stacked as columns if they had one length.
            sets = {key: frozenset(row) for key, row in values.items() if _is_list_of_text(row)}
            values = {**values, **sets} if sets else values
        by_name = self.nodes is not None and len(self.nodes) == self.size
        rows = self.nodes if by_name else self.names
        return in_row_order(
            values, argument_name, rows, self.size, by_name=by_name, missing=missing
        )

    def align_views(self, views: object) -> object:
        """Return each view with a row for each of ours, which is NaN if its index lacks that."""
        if not isinstance(views, list | tuple):
            return views
        return [self.ordered(view, f"views[{k}]", float("nan")) for k, view in enumerate(views)]


def infer_nodes(
    index: Names | None, size: int | None, y: object
) -> tuple[int | None, Names | None]:
    """Return the count and the names of the nodes that X implies, or else y."""
    keys = index_of(y)
    if keys is not None and are_row_numbers(keys) and not isinstance(y, Mapping):
        keys = None
    if size is None and keys is None and isinstance(y, Sized):
        size = len(y)
    return size, keys if index is None or are_row_numbers(index) else index


def _is_list_of_text(row: object) -> bool:
    return isinstance(row, list | tuple) and all(isinstance(entry, str) for entry in row)


def _is_partial(y: object, size: int) -> bool:
    """Whether y names its rows, and may leave some out."""
    keys = index_of(y)
    return isinstance(y, Mapping) or (keys is not None and len(keys) < size)
