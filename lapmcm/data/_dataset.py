"""The training rows, with all that is known of them but their labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy import sparse

from lapmcm._inputs import (
    InputFormat,
    Labels,
    NodeData,
    RowOrder,
    canonical_order,
    select_node_data,
)
from lapmcm._linalg import dense, scale_columns
from lapmcm._utils import Cache, Floats, HasCache, Indices, Matrix
from lapmcm.graph import Graph, GraphSource, NeighborSearch
from lapmcm.kernels import Gram
from lapmcm.problems import Data
from lapmcm.solvers import State


@dataclass(frozen=True, eq=False)
class Dataset(HasCache):
    """Checked rows. Fits on the same Dataset share its cache of graphs, kernels and factors."""

    X: Matrix | None
    order: RowOrder
    format: InputFormat = field(default_factory=InputFormat)
    adjacency: Graph | None = None
    views: tuple[Matrix, ...] = ()
    node_data: Mapping[str, Matrix] = field(default_factory=dict)
    #: A number for each row. Rows with the same one are held out together.
    groups: Indices | None = None
    #: The precomputed distances, if X is an embedding of them.
    distances: Matrix | None = None
    #: How many fits are expected. With several, solvers keep factorisations for other labels.
    n_fits: int = 1
    #: The direction along which labels are dealt into folds, if a saved model has fixed it.
    fold_direction: Floats | None = None
    cache: Cache = field(default_factory=Cache)

    @property
    def n_rows(self) -> int:
        return self.order.size

    @property
    def state(self) -> State | None:
        """What the solves of these rows share, if there are several."""
        return State(self.n_fits, cache=self.cache) if self.n_fits > 1 else None

    def for_many_fits(self) -> "Dataset":
        """Return the same rows, on which solvers keep what other labels can use."""
        return replace(self, n_fits=max(self.n_fits, 2))

    def with_rows(self, X: Matrix) -> "Dataset":
        """Return it with other features, and so with a cache of its own."""
        return replace(self, X=X, cache=Cache())

    def labeled_only(self, labels: Labels, is_kernel: bool = False) -> tuple["Dataset", Labels]:
        """Return the labelled rows without the others, and with a graph of no edges."""
        assert self.X is not None
        rows, size = labels.rows, len(labels.rows)
        dataset = Dataset(
            self.X[rows][:, rows] if is_kernel else self.X[rows],
            RowOrder(size),
            adjacency=Graph(sparse.csr_array((size, size))),
            node_data=select_node_data(self.node_data, rows, omit_indices=True),
            groups=None if self.groups is None else self.groups[rows],
        )
        return dataset, replace(labels, n_rows=size, rows=np.arange(size), landmarks=None)

    def canonical_order(self) -> Indices:
        """Return an order of the rows that does not depend on their position, given features."""
        return np.arange(self.n_rows) if self.X is None else canonical_order(self.X)

    def label_order(self, labels: Labels, is_kernel: bool = False) -> Indices:
        """Return the positions among the labels, sorted by what their rows hold.

        Folds that are assigned in this order do not depend on the order of X.
        """
        if self.X is None:
            return np.arange(len(labels.rows))
        rows = self.X[labels.rows]
        # Reordering the rows of a kernel matrix reorders its columns, which leaves their sum alone.
        if is_kernel:
            return canonical_order(dense(rows).sum(axis=1)[:, None])
        return canonical_order(rows, self.fold_direction)

    def neighbor_search(self, metric_weights: Floats | None = None) -> NeighborSearch:
        """Return the search among the rows that the kernel, the graph and the predictor share.

        With ``metric_weights``, the factors of the squared differences, its rows are scaled.
        """
        if metric_weights is None:
            return self.cache.lookup("neighbors", None, partial(NeighborSearch, self.X))

        def create_search() -> NeighborSearch:
            return NeighborSearch(scale_columns(self.X, np.sqrt(metric_weights)))

        return self.cache.lookup("scaled neighbors", metric_weights, create_search)

    def graph_source(
        self, labels: Labels, precomputed: Gram | None = None, metric_weights: Floats | None = None
    ) -> GraphSource:
        """Return what graphs are built from: the features, or else their precomputed kernel."""
        codes = None
        if labels.codes is not None:
            codes = np.full(self.n_rows, -1)
            codes[labels.rows] = labels.codes
        source = GraphSource(None, codes, self.views, self.order.names, self.distances, self.cache)
        if self.X is None:
            return source
        if precomputed is not None:
            return replace(source, rows=partial(_implied_features, precomputed))
        search = partial(self.neighbor_search, metric_weights)
        rows = self.X if metric_weights is None else search().X
        return replace(source, rows=rows, search=search, metric_weights=metric_weights)

    def problem_data(self, labels: Labels, gram: Gram, graph: Graph, source: GraphSource) -> Data:
        """Return what a problem is stated over."""
        features = self.X if self.distances is None else self.distances
        data = Data(
            gram,
            graph.with_data(features, NodeData(self.node_data)),
            labels.rows,
            labels.values,
            labels.weights,
            build_graph=source.build,
            classes=None if labels.codes is None else labels.classes,
        )
        data.memory = self.cache
        return data


def _implied_features(gram: Gram) -> Matrix:
    """The rows of a kernel's factor lie as far apart as the kernel says."""
    return gram.factor().features
