"""A matrix of all similarities, cut down to a graph of neighbours."""

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import Adjacency
from lapmcm._utils import Mask, Sparse
from lapmcm.graph._graph import Graph
from lapmcm.graph._weight_checks import check_not_distances

_NEIGHBORS = 10
#: Weight that is spread over more neighbours than this averages f over the classes.
_MOST_NEIGHBORS = 50
_ENTRIES_PER_BATCH = 2**22


def thinned(graph: Graph) -> Graph:
    """Return a given graph, or only each node's strongest edges if most nodes are diffuse."""
    if graph.as_given or not np.median(_are_diffuse(graph.adjacency)) > 0.5:
        return graph
    check_not_distances(graph, None)  # Thinning distances would keep the longest edges.
    strongest = Adjacency(_strongest(graph.adjacency), graph.nodes, graph.has_order)
    return graph.with_adjacency(strongest)


def thinned_links(links: Sparse, graph: Graph | None) -> Sparse:
    """Return the links of new nodes, of which a diffuse row keeps only its strongest.

    Each row is judged alone, so that a prediction does not depend on the others in its batch.
    """
    if (graph and graph.as_given) or not (is_cut := _are_diffuse(links)).any():
        return links
    order = np.argsort(np.argsort(is_cut, kind="stable"))
    return sparse.vstack([links[~is_cut], _strongest(links[is_cut])], format="csr")[order]


def _are_diffuse(weights: Sparse) -> Mask:
    """Return which rows link a third of all nodes, with a large effective number (Σw)² / Σw²."""
    is_full = 3 * np.diff(weights.indptr) > weights.shape[1]
    if not is_full.any():
        return is_full
    squares = row_norms(weights, squared=True)
    return is_full & (weights.sum(axis=1) ** 2 > _MOST_NEIGHBORS * squares)


def _strongest(weights: Sparse) -> Sparse:
    """Keep each row's strongest edges, and all ties, so that the nodes' order plays no part."""
    blocks = []
    for rows in gen_batches(weights.shape[0], max(1, _ENTRIES_PER_BATCH // weights.shape[1])):
        block = weights[rows].toarray()
        least = np.partition(block, -_NEIGHBORS, axis=1)[:, [-_NEIGHBORS]]
        blocks.append(sparse.csr_array(block * (block >= least)))
    return sparse.vstack(blocks, format="csr")
