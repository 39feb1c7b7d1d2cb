"""What the graphs of one fit are built from."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from sklearn.base import clone

from lapmcm._inputs import Names
from lapmcm._utils import Cache, Floats, Indices, Matrix, frozen_copy
from lapmcm.graph._builders import GraphBuilder, takes_distances, uses_default_search, with_search
from lapmcm.graph._graph import Graph, with_decimal_unit
from lapmcm.graph._matching import matched
from lapmcm.graph._neighbors import NeighborSearch
from lapmcm.graph._thinning import thinned

#: Enough for a graph that uses labels, in each fold of a repeated search.
_GRAPHS_KEPT = 50


@dataclass(frozen=True)
class GraphSource:
    """The rows, with their classes and further views, and the cache of their graphs."""

    #: The features, or a function that returns those that a precomputed kernel implies.
    rows: Matrix | Callable[[], Matrix] | None = None
    #: The number of each row's class, with −1 for the unlabelled; or None in a regression.
    codes: Indices | None = None
    views: tuple[Matrix, ...] = ()
    #: The rows' names, which a graph's own are matched to.
    names: Names | None = None
    #: The precomputed distances, if the rows are an embedding of them.
    distances: Matrix | None = None
    cache: Cache = field(default_factory=Cache)
    #: Returns the Euclidean search among the rows, for builders to share.
    search: Callable[[], NeighborSearch] | None = None
    #: The factors in a squared distance that the rows were scaled for, if they were.
    metric_weights: Floats | None = None

    def build(self, recipe: object) -> Graph:
        """Return the graph that a builder makes, or a given graph in the order of the rows."""
        if isinstance(recipe, Graph):
            return self._cached(recipe, lambda: matched(thinned(frozen_copy(recipe)), self.names))
        if not isinstance(recipe, GraphBuilder):
            raise TypeError(
                f"graph must be a builder, such as KNNGraph(), or a Graph; got {recipe!r}. "
                "Pass a matrix as Graph(W), or as fit(X, y, adjacency=W)."
            )
        if self.rows is None:
            raise ValueError(f"{recipe!r} needs features, and X is None. Give a Graph instead.")
        if recipe.uses_labels and recipe.needs_classes and self.codes is None:
            raise ValueError(f"{recipe!r} needs classes. Use KNNGraph() for a regression.")
        codes = self.codes if recipe.uses_labels else None
        key = recipe, codes, callable(self.rows), self.metric_weights
        return self._cached(key, partial(self._run, recipe))

    def share_search(self, builder: GraphBuilder) -> GraphBuilder:
        """Return a builder that uses the search among these rows, if it would make the same."""
        if self.search is None or not uses_default_search(builder):
            return builder
        return with_search(builder, self.search())

    def _cached(self, key: object, make: Callable[[], Graph]) -> Graph:
        return self.cache.lookup("graph", key, make, capacity=_GRAPHS_KEPT)

    def _run(self, builder: GraphBuilder) -> Graph:
        X = self.rows
        if takes_distances(builder) and self.distances is not None:
            X = self.distances
        elif callable(X):
            X = X()
            if takes_distances(builder):
                builder = clone(builder).set_params(metric="euclidean")
        else:
            builder = self.share_search(builder)
        extras: dict[str, object] = {"y": self.codes} if builder.uses_labels else {}
        extras |= {"views": self.views} if builder.uses_views else {}
        return with_decimal_unit(builder.build(X, **extras))  # A user's builder sets no unit.
