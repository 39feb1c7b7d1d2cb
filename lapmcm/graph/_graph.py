"""An undirected, weighted graph and its operators."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lapmcm._inputs import Adjacency, Names, NodeData, read_adjacency, read_edges
from lapmcm._linalg import sparse_product
from lapmcm._utils import Floats, Identity, Indices, Mask, Matrix, Sparse, check_count
from lapmcm.graph._neighbor_lists import neighbor_weights


class Graph:
    """An undirected graph with non-negative weights.

    Parameters
    ----------
    adjacency : array-like, frame, sparse matrix, edge list, or graph of NetworkX or igraph
        Edge weights, which are copied, in one of the forms that the notes list. The ``adjacency``
        argument of an estimator's ``fit`` takes the same forms, and a ``Graph``.
    as_given : bool, default=False
        Fit on exactly these weights. By default a fit refuses weights that look like distances, and
        thins a matrix of all similarities, as the notes describe.

    Attributes
    ----------
    adjacency : scipy.sparse.csr_array of shape (n, n)
        W: symmetric, with an empty diagonal.
    nodes : ndarray of shape (n,) or None
        The name of each node, unless the graph came as a plain matrix.
    has_order : bool
        False if the order of named nodes is no guide to that of the rows, as in an edge list.
    features : array or sparse matrix with n rows, or None
        X, on the graph that a term is given.
    node_data : dict of str to ndarray
        The ``node_data`` of the fit, on the graph that a term is given.

    Notes
    -----
    **Forms.** A frame may be from pandas, polars or Arrow.

    - An n × n array or sparse matrix has a node for each row.
    - An n × n frame names its nodes in its index or in an extra first column. Its columns are
      matched to those names.
    - The nodes of a NetworkX graph are row numbers if they are 0, …, n − 1, and otherwise names.
    - The nodes of an igraph graph are the rows, or are named by the attribute ``name``.
    - An edge list is an m × 2 or m × 3 array, a frame, a list of tuples, a dict from pairs to
      weights, a 2 × m ``edge_index``, a pair ``(edge_index, weights)``, or the result of
      ``scipy.sparse.find``. Its nodes are row numbers if they can be, even as text, and otherwise
      names. Two or three edges can look like a matrix, so pass those to :meth:`from_edges`.

    A frame of edges has the columns ``source`` and ``target``, or similar headings such as ``from``
    and ``to``. Without headings, a third column holds the weights, unless it has integers that
    start at 0 or look like dates, which are an error.

    **Edge attributes.** These are a frame's further columns, or the attributes in NetworkX and
    igraph. The weights are the attribute ``weight``, in any letter case; or else the one with a
    name such as ``similarity`` or ``score``; or else the one with a name such as ``value`` or
    ``count``. It must be a number, or the text of one, on every edge. Without such an attribute,
    any numeric one but an edge's ``id`` or ``key`` is an error, and otherwise each weight is 1.

    **Names.** A fit matches named nodes to the index of X, or to a Series or a dict of labels,
    which may leave out the unlabelled nodes. A number matches its text. A row that the graph does
    not name has no edges, and a node that has no row in X is an error. Results come in the order of
    X. Without X they come in the order of y if it names every node, and otherwise in that of the
    graph. The fitted ``graph_.nodes`` has the names in that order.

    Rows without names are paired by position with a matrix, with nodes that count up from 0 or 1,
    and with a NetworkX or igraph graph whose nodes are sorted. Any other order is unknown, and an
    error. So are the nodes 0, …, n − 1 if the index has those numbers in another order.

    **Weights.** Weights are similarities, and must be finite and non-negative. Self-loops are
    dropped. Of parallel edges the largest weight counts: of the two directions, of repeats in a
    list or a multigraph, and of entries that a sparse matrix stores more than once.
    Unless ``as_given=True``, a fit applies two more rules:

    - It refuses weights that grow with the distance in X, or that behave like distances among
      themselves. Pass distances to :meth:`from_neighbors`, or to a builder with
      ``metric="precomputed"``.
    - It thins a matrix of all similarities, which would average the scores over the classes. Each
      node keeps its ten strongest edges, and any that tie with them. This happens if most nodes
      link to over a third of all nodes, and have over 50 effective neighbours, (Σw)² / Σw². The
      fitted ``graph_`` is the thinned graph.

    **Unit.** The automatic ``gamma_i`` divides the weights by their unit, which is the median of
    the nodes' strongest edges, so a constant factor changes no prediction. A graph from one of this
    package's builders or from :meth:`from_neighbors` keeps the unit that it has under ``graph=``.

    Examples
    --------
    >>> from lapmcm.graph import Graph
    >>> Graph.from_edges([(0, 1), (1, 2)]).laplacian().toarray()
    array([[ 1., -1.,  0.],
           [-1.,  2., -1.],
           [ 0., -1.,  1.]])
    """

    nodes: Names | None = None
    has_order = True
    as_given = False
    #: Fixed for a built graph, whose weights have no arbitrary factor. None means it is measured.
    weight_unit: float | None = None
    features: Matrix | None = None
    node_data: Mapping[str, Any] = NodeData()

    def __init__(self, adjacency: Any, *, as_given: bool = False) -> None:
        if as_given:
            self.as_given = True
        if isinstance(adjacency, Graph):
            self._copy_settings(adjacency)
            adjacency = Adjacency(adjacency.adjacency, adjacency.nodes, adjacency.has_order)
        given = adjacency if isinstance(adjacency, Adjacency) else read_adjacency(adjacency)
        upper = sparse.triu(given.weights.maximum(given.weights.T), k=1, format="csr")
        self.adjacency: Sparse = sparse.csr_array(upper + upper.T)
        self.adjacency.eliminate_zeros()
        self.adjacency.sort_indices()
        if given.nodes is not None:
            self.nodes, self.has_order = given.nodes, given.has_order

    @classmethod
    def from_edges(cls, edges: Any, weights: Any = None, n_nodes: int | None = None) -> "Graph":
        """Return the graph of an edge list. An edge that is listed again keeps its largest weight.

        Parameters
        ----------
        edges : array-like or frame of shape (m, 2), or (m, 3) with the weights
            An array may also have a column for each edge, as an ``edge_index`` has.
            Whole numbers are row numbers. Anything else is a name, and the nodes are then sorted.
        weights : array-like of shape (m,), optional
            By default 1.
        n_nodes : int, optional
            By default one more than the greatest number.
        """
        return cls(read_edges(edges, weights, n_nodes))

    @classmethod
    def from_neighbors(cls, indices: Any, distances: Any = None) -> "Graph":
        """Return the graph of a neighbour search, such as scikit-learn's, faiss's or UMAP's.

        Parameters
        ----------
        indices : array-like of shape (n, k), or n lists
            The row numbers of each row's neighbours. The row itself is skipped, and so is the
            padding of short lists: an index of −1, or an infinite distance.
        distances : array-like of the same shape, optional
            They give the heat weights of :class:`KNNGraph`. Without them each weight is 1. Values
            that fall along every row are similarities, as from a search by inner product.

        Examples
        --------
        >>> from lapmcm.graph import Graph
        >>> Graph.from_neighbors([[0, 1], [1, 0], [2, -1]])
        Graph(3 nodes, 1 edges)
        """
        return with_decimal_unit(cls(neighbor_weights(indices, distances), as_given=True))

    def with_adjacency(self, adjacency: Any) -> "Graph":
        """Return the graph of a subset or a permutation of these weights, in the same unit.

        It keeps ``as_given`` too.
        """
        graph = Graph(adjacency)
        graph._copy_settings(self)
        return graph

    def with_data(self, features: Any = None, node_data: Mapping[str, Any] | None = None) -> Self:
        """Return the same graph with these ``features`` and ``node_data``, for terms to read."""
        described = copy.copy(self)
        described.features, described.node_data = features, NodeData.read(node_data, self.n_nodes)
        return described

    def __fingerprint__(self) -> list[Any]:
        # The features and the node data are a fit's own copies, which never change.
        rows = {name: Identity(each) for name, each in self.node_data.items()}
        reading = self.nodes, self.has_order, self.as_given, self.weight_unit
        return [self.adjacency, *reading, Identity(self.features), rows]

    def __repr__(self) -> str:
        return f"Graph({self.n_nodes} nodes, {self.n_edges} edges)"

    @property
    def n_nodes(self) -> int:
        """The number of nodes."""
        return self.adjacency.shape[0]

    @property
    def n_edges(self) -> int:
        """The number of undirected edges."""
        return self.adjacency.nnz // 2

    @property
    def degrees(self) -> Floats:
        """The summed edge weight at each node."""
        return self.adjacency.sum(axis=1)

    def edges(self) -> tuple[Indices, Indices, Floats]:
        """Return the lower node, the higher node and the weight of each undirected edge."""
        entries = self.adjacency.tocoo(copy=False)
        is_upper = entries.row < entries.col
        return entries.row[is_upper], entries.col[is_upper], entries.data[is_upper]

    def components(self) -> Indices:
        """Return the number of each node's connected component, counted from 0."""
        return csgraph.connected_components(self.adjacency, directed=False)[1]

    def unreached(self, nodes: Any) -> Mask:
        """Return the mask of the nodes that no path joins to any of the given ones."""
        # In a symmetric matrix the strong components are the same, and need no transpose.
        count, components = csgraph.connected_components(self.adjacency, connection="strong")
        return (np.bincount(components[nodes], minlength=count) == 0)[components]

    def laplacian(self, *, normalized: bool = False, power: int = 1) -> Sparse:
        """Return a power of the Laplacian L = D − W, where D holds the degrees.

        Parameters
        ----------
        normalized : bool, default=False
            Use D^-½ L D^-½. An isolated node has a zero row either way.
        power : int, default=1
            The exponent.
        """
        laplacian = sparse.diags_array(self.degrees) - self.adjacency
        if normalized:
            scaling = self._degree_scaling()
            laplacian = scaling @ laplacian @ scaling
        result = laplacian = sparse.csr_array(laplacian)
        for _ in range(check_count("power", power) - 1):
            result = sparse_product(laplacian, result)
        return result

    def difference(self, order: int = 0, *, normalized: bool = False) -> Sparse:
        """Return the weighted difference operator A of an order, for which AᵀA = L^(order + 1).

        Parameters
        ----------
        order : int, default=0
            Orders 0, 1, 2, 3, … give Δ, L, ΔL, L², … Δ has one row for each of :meth:`edges`,
            holding +√w at the lower node and −√w at the higher.
        normalized : bool, default=False
            Use ΔD^-½ and the normalised Laplacian.
        """
        power, is_odd = divmod(check_count("order", order, minimum=0), 2)
        if is_odd:
            return self.laplacian(normalized=normalized, power=power + 1)
        lower, higher, weights = self.edges()
        roots, starts = np.sqrt(weights), np.arange(0, 2 * len(weights) + 1, 2)
        entries = np.c_[roots, -roots].ravel(), np.c_[lower, higher].ravel(), starts
        operator = sparse.csr_array(entries, shape=(self.n_edges, self.n_nodes))
        if normalized:
            operator = operator @ self._degree_scaling()
        if power:
            operator = sparse_product(operator, self.laplacian(normalized=normalized, power=power))
        return sparse.csr_array(operator)

    def _copy_settings(self, source: "Graph") -> None:
        if source.as_given:
            self.as_given = True
        if source.weight_unit is not None:
            self.weight_unit = source.weight_unit

    def _degree_scaling(self) -> Sparse:
        degrees = self.degrees
        return sparse.diags_array(np.where(degrees > 0, degrees, np.inf) ** -0.5, format="csr")


def weight_scale(graph: Graph) -> float:
    """Return the unit of the edge weights: the graph's own, or else its median strongest edge."""
    if graph.weight_unit is not None:
        return graph.weight_unit
    adjacency = graph.adjacency
    starts = adjacency.indptr[:-1][np.diff(adjacency.indptr) > 0]
    if len(starts) == 0:
        return 1.0
    return float(np.median(np.maximum.reduceat(adjacency.data, starts)))


def with_decimal_unit(graph: Graph) -> Graph:
    """Return the graph with its unit rounded to a power of ten.

    That is 1 for binary, heat and most cosine weights, which the defaults were chosen on.
    """
    rounded = copy.copy(graph)
    rounded.weight_unit = 10.0 ** round(np.log10(weight_scale(graph)))
    return rounded
