"""Which node of a graph each row is."""

from lapmcm._inputs import Adjacency, Names, as_numbers, find_node_order, has_node_names, preview
from lapmcm.graph._graph import Graph


def matched(graph: Graph, rows: Names | None) -> Graph:
    """Return the graph with its nodes in the order of the rows. If that is in doubt, refuse."""
    if graph.nodes is None:
        return graph
    order = find_node_order(graph, rows)
    if order is None and not graph.has_order:
        numbers = as_numbers(graph.nodes) is not None
        raise ValueError(
            f"The nodes ({preview(graph.nodes)}) have names, and the rows do not have these, so "
            "their order is unknown. Pass y as a Series or a dict that names every row's node, as "
            "in dict(zip(nodes, y)), or pass a matrix that is in the order of the rows."
            + numbers
            * " If they are row numbers, make them the integers from 0 (nodetype=int)."
        )
    if order is None or order == sorted(order):
        return graph
    if not has_node_names(graph):
        raise ValueError(
            "The nodes are 0, 1, ..., and the index of the rows has those numbers in another "
            "order. If the nodes stand for the index, call sort_index() on X and y; if they stand "
            "for positions, call reset_index(drop=True)."
        )
    return graph.with_adjacency(Adjacency(graph.adjacency[order][:, order], rows))


def check_size(graph: Graph, n_rows: int) -> None:
    """Check that there is a node for each row."""
    if graph.n_nodes != n_rows:
        raise ValueError(
            f"The adjacency has shape {graph.adjacency.shape}, but there are {n_rows} rows. It "
            "needs a row and a column for each of them, labelled or not."
        )
