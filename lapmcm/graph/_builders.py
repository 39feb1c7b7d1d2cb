"""Recipes that turn rows of features into a graph."""

import copy
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from lapmcm._inputs import checked_rows
from lapmcm._utils import Matrix, ProcessStateMixin, Sparse, check_choice, check_count, check_number
from lapmcm.graph._distances import GivenDistances
from lapmcm.graph._graph import Graph, with_decimal_unit
from lapmcm.graph._neighbors import Links, NeighborSearch
from lapmcm.graph._weights import Scales, cosines

Builder = TypeVar("Builder", bound="GraphBuilder")
_Search = NeighborSearch | GivenDistances
#: Sharp weights stay above this, so that an outlier keeps its links.
MIN_SHARP_WEIGHT = 1e-8


class GraphBuilder(ProcessStateMixin, BaseEstimator, ABC):
    """A recipe for a graph. Its parameters are cloned, and searched as ``graph__<name>``.

    To write your own, subclass it and return a :class:`Graph` from :meth:`build`.

    Attributes
    ----------
    uses_labels : bool
        If True, ``build`` also gets ``y=``: the classes numbered from 0, and −1 for the unlabelled
        rows. Searches then build the graph anew in each fold, without the held-out labels.
    uses_views : bool
        If True, ``build`` also gets ``views=``: the further views of the rows.
    needs_classes : bool
        If False, a builder that uses labels gets ``y=None`` where there are no classes, as in a
        regression. By default that is an error.
    """

    uses_labels: ClassVar[bool] = False
    uses_views: ClassVar[bool] = False
    needs_classes: ClassVar[bool] = True

    @abstractmethod
    def build(self, X: Matrix) -> Graph:
        """Return the graph whose nodes are the rows of X, which may be dense or sparse."""


def link_scales(recipe: object, X: Matrix) -> Scales | None:
    """Return what :func:`links_from` needs to know of the training rows."""
    if not isinstance(recipe, _NeighborGraph):
        return None
    return Scales.of(find_links(recipe, X), X.shape[0])


def find_links(builder: "_NeighborGraph", X: Matrix) -> Links:
    """Return the directed links that one of our builders finds among the rows of X."""
    return builder._find(builder._search(X))  # noqa: SLF001


def links_from(recipe: Any, X: Matrix, scales: Any, new: Matrix) -> Sparse:
    """Return the weights from new rows to the rows of X, by one of our builders."""
    return recipe._link(X, scales, new)  # noqa: SLF001


def uses_labels(*recipes: object) -> bool:
    """Whether any of these is a builder that uses labels, or has one among its parameters."""
    for recipe in recipes:
        if isinstance(recipe, GraphBuilder) and recipe.uses_labels:
            return True
        inner = vars(recipe).values() if isinstance(recipe, BaseEstimator) else ()
        if uses_labels(*(recipe if isinstance(recipe, list | tuple) else inner)):
            return True
    return False


def takes_distances(recipe: object) -> bool:
    """Whether a builder reads X as distances."""
    return isinstance(recipe, SearchingBuilder) and recipe.metric == "precomputed"


class SearchingBuilder(GraphBuilder):
    """A builder that starts from a neighbour search in a metric."""

    metric: str
    metric_params: dict[str, Any] | None
    _shared_search: NeighborSearch | None = None

    def _search(self, X: Matrix) -> _Search:
        if self._shared_search is not None and self._shared_search.X is X:
            return self._shared_search
        if takes_distances(self):
            return GivenDistances(X)
        if not isinstance(self.metric_params, dict | None):
            raise TypeError(f"metric_params must be a dict or None; got {self.metric_params!r}.")
        if (approximate := getattr(self, "approximate", False)) not in (True, False):
            check_choice("approximate", approximate, ("auto",))
        return NeighborSearch(X, self.metric, approximate, self.metric_params)


def uses_default_search(builder: GraphBuilder) -> bool:
    """Whether a builder finds neighbours as ``NeighborSearch(X)`` does."""
    if not isinstance(builder, SearchingBuilder):
        return False
    is_plain = builder.metric == "euclidean" and builder.metric_params is None
    return is_plain and getattr(builder, "approximate", False) == "auto"


def with_search(builder: Builder, search: NeighborSearch) -> Builder:
    """Return a copy of a builder that uses this search, since an index is costly to build."""
    builder = copy.copy(builder)
    builder.__dict__["_shared_search"] = search
    return builder


class _NeighborGraph(SearchingBuilder):
    weights: str
    bandwidth: float | None

    def _link_rows(self, X: Matrix) -> Sparse:
        """Return the weights of the directed links."""
        check_choice("weights", self.weights, ("binary", "heat", "local", "sharp", "cosine"))
        if self.bandwidth is not None:
            check_number("bandwidth", self.bandwidth, positive=True)
        if self.weights == "cosine" and takes_distances(self):
            raise ValueError("Cosine weights need features. With distances, use weights='heat'.")
        X = checked_rows(X)
        links = self._find(self._search(X))
        return self._weigh(links, X, X, Scales.of(links, X.shape[0]))

    def _link(self, X: Matrix, scales: Any, new: Matrix) -> Sparse:
        return self._weigh(self._find(self._search(X), new), new, X, Scales(*scales))

    def _weigh(self, links: Links, sources: Matrix, X: Matrix, scales: Scales) -> Sparse:
        shape, squares = (sources.shape[0], X.shape[0]), links.distances**2
        match self.weights:
            case "heat":
                weights = np.exp(-squares / (2 * (self.bandwidth or scales.mean) ** 2))
            case "local" | "sharp":
                own = Scales.of(links, shape[0]).reach
                weights = np.exp(-squares / (own[links.sources] * scales.reach[links.targets]))
                if self.weights == "sharp":
                    weights = (weights**4).clip(min=MIN_SHARP_WEIGHT)
            case "cosine":
                weights = cosines(links, sources, X)
            case _:
                weights = np.ones(len(squares))
        return sparse.csr_array((weights, (links.sources, links.targets)), shape=shape)

    @abstractmethod
    def _find(self, search: _Search, new: Matrix | None = None) -> Links: ...


@dataclass(repr=False, eq=False)
class KNNGraph(_NeighborGraph):
    """Link each row to its nearest neighbours.

    Parameters
    ----------
    n_neighbors : int, default=6
        Neighbours of each row, itself not counted. With fewer rows, all are linked.
    weights : {"binary", "heat", "local", "sharp", "cosine"}, default="heat"
        The weight of an edge of length d:

        - "binary": 1.
        - "heat": exp(−d² / 2σ²), where σ is the ``bandwidth``.
        - "local": exp(−d² / σᵢσⱼ), where σᵢ is the distance from row i to its farthest neighbour.
        - "sharp": the fourth power of "local", which separates touching clusters better.
        - "cosine": the cosine between the rows, clipped at 0.
    symmetry : {"union", "mutual"}, default="union"
        Keep an edge that either of its rows chose, or only one that both chose.
    bandwidth : float, optional
        σ of the heat weights. By default the mean distance to a neighbour.
    metric : str, default="euclidean"
        Any metric of :class:`sklearn.neighbors.NearestNeighbors`. With "precomputed", X holds the
        distances: between all training rows in ``fit``, and from the new rows to those in
        ``predict``. A sparse X leaves out the far pairs.
    metric_params : dict, optional
        The metric's own parameters, such as ``{"p": 3}`` for "minkowski".
    approximate : bool or "auto", default="auto"
        Find the neighbours with an inverted-file index of faiss, which is quicker and misses a few.
        It needs dense rows and the Euclidean metric. "auto" uses it above 20,000 such rows of more
        than 15 features.

    Notes
    -----
    Duplicate rows stay linked. Ties between neighbours are broken by the rows' content, so the
    order of the rows matters only among rows that are exactly equal.

    A few unusual rows do not change the default bandwidth. It ignores duplicates, near-duplicates
    once a tenth of the rows are such, and rows that a fill value puts far from all others. Rows of
    zeros that would be neighbours of many rows, as empty documents are, get a single edge each.

    With ``metric="precomputed"``, the graph is built from the distances as they are. An estimator's
    kernel gets coordinates from classical scaling on up to 1000 landmark rows, or 128 if X is
    sparse. That reproduces Euclidean distances and approximates others, and shortest paths fill the
    gaps in sparse ones. A kernel function of your own gets the rows of X instead.

    Examples
    --------
    >>> from lapmcm.graph import KNNGraph
    >>> KNNGraph(1).build([[0.0], [1.0], [5.0], [6.0]])
    Graph(4 nodes, 2 edges)
    """

    n_neighbors: int = 6
    _: KW_ONLY
    weights: str = "heat"
    symmetry: str = "union"
    bandwidth: float | None = None
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    approximate: bool | str = "auto"

    def build(self, X: Matrix) -> Graph:
        check_choice("symmetry", self.symmetry, ("union", "mutual"))
        directed = self._link_rows(X)
        weights = directed if self.symmetry == "union" else directed.minimum(directed.T)
        return with_decimal_unit(Graph(weights, as_given=True))

    def _find(self, search: _Search, new: Matrix | None = None) -> Links:
        count = check_count("n_neighbors", self.n_neighbors)
        return search.nearest(count) if new is None else search.from_new_rows(new, count=count)


@dataclass(repr=False, eq=False)
class RadiusGraph(_NeighborGraph):
    """Link all pairs of rows that are at most a radius apart.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest length of an edge.
    weights, bandwidth, metric, metric_params
        As in :class:`KNNGraph`.

    Examples
    --------
    >>> from lapmcm.graph import RadiusGraph
    >>> RadiusGraph(1.5).build([[0.0], [1.0], [2.0], [6.0]])
    Graph(4 nodes, 2 edges)
    """

    radius: float = 1.0
    _: KW_ONLY
    weights: str = "heat"
    bandwidth: float | None = None
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None

    def build(self, X: Matrix) -> Graph:
        return with_decimal_unit(Graph(self._link_rows(X), as_given=True))

    def _find(self, search: _Search, new: Matrix | None = None) -> Links:
        radius = check_number("radius", self.radius)
        return search.within(radius) if new is None else search.from_new_rows(new, radius=radius)
