"""The one predictor: a model's decision values on rows that were not in its fit."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils import gen_batches

from lapmcm._linalg import by_rows, ratio
from lapmcm._utils import Cache, Floats, HasCache, Indices, Matrix, Sparse, fingerprint, frozen_copy
from lapmcm.graph import Graph, NeighborSearch, takes_distances
from lapmcm.kernels._functions import Kernel

#: A new row takes after this many of the nearest training rows, if no graph builder says how many.
NEIGHBORS = 10
_ROWS_PER_BATCH = 2048


@dataclass(frozen=True)
class NewRows:
    """Rows to predict, with their nearest training rows in order, and any given edges to those."""

    X: Matrix | None
    X_fit: Matrix | None
    nearest: Indices
    distances: Floats
    links: Sparse | None


class OutOfSample(ABC):
    """A summand of f that can be evaluated on new rows."""

    #: How many of a new row's nearest training rows it needs.
    n_neighbors = 0

    @abstractmethod
    def __call__(self, new: NewRows) -> Floats: ...


@dataclass(frozen=True)
class KernelExpansion(OutOfSample):
    """Σⱼ coefⱼ k(x, xⱼ), over these training rows or else over all."""

    kernel: Kernel
    rows: Indices | None
    coef: Floats

    def __call__(self, new: NewRows) -> Floats:
        X_fit: Matrix = new.X_fit
        return self.kernel.expand(
            new.X, X_fit if self.rows is None else X_fit[self.rows], self.coef
        )


@dataclass(frozen=True)
class NeighborMean(OutOfSample):
    """Values on the training rows, of which a new row takes a weighted mean over its neighbours."""

    values: Floats
    n_neighbors: int = NEIGHBORS
    #: Whether the values come from the user's graph, so that ``links`` say who the neighbours are.
    follows_links: bool = False
    #: As KNNGraph's "sharp" weights, or by inverse distance, which gives a training row its value.
    weights: Literal["sharp", "distance"] = "sharp"

    @staticmethod
    def settings(recipe: object, learners_recipe: object) -> dict[str, Any]:
        """Return ``n_neighbors`` and ``follows_links`` for values that come from this graph."""
        is_given = isinstance(recipe, Graph) and fingerprint(recipe) == fingerprint(learners_recipe)
        count = getattr(recipe, "n_neighbors", None) or NEIGHBORS
        return {"n_neighbors": count, "follows_links": is_given}

    def __call__(self, new: NewRows) -> Floats:
        nearest, distances = (each[:, : self.n_neighbors] for each in (new.nearest, new.distances))
        means = neighbor_weights(nearest, distances, len(self.values), self.weights)
        if new.links is not None and self.follows_links:
            means = normalize(new.links, "l1") + by_rows(new.links.sum(axis=1) == 0, means)
        return means @ self.values


def neighbor_weights(nearest: Indices, distances: Floats, n_columns: int, kind: str) -> Sparse:
    """Return the matrix that takes a weighted mean over each row's nearest."""
    if kind == "sharp":
        distances = distances.clip(max=1e300)
        weights = np.exp(-4 * ratio(distances, distances[:, -1:]) ** 2)
    else:
        weights = 1 / distances.clip(1e-100, 1e100)
    weights /= weights.sum(axis=1, keepdims=True)
    entries = weights.ravel(), nearest.ravel(), nearest.shape[1] * np.arange(len(nearest) + 1)
    return sparse.csr_array(entries, (len(nearest), n_columns))


@dataclass(frozen=True, eq=False)
class Predictor(HasCache):
    """The decision function: a sum of out-of-sample parts, and an intercept."""

    parts: Sequence[OutOfSample]
    #: The decision values of the training rows.
    decisions: Floats
    #: The rows that the parts refer to, or None without features.
    X_fit: Matrix | None
    intercept: Floats = 0.0
    #: The settings of the search for a new row's neighbours.
    metric: Any = "euclidean"
    metric_params: dict[str, Any] | None = None
    approximate: bool | str = "auto"
    #: Whether a row that equals training rows gets their values, which its parts only come near.
    matches_copies: bool = False
    #: A node with links gets a weighted mean of its neighbours' decisions and of its own value,
    #: which has this weight. At infinity, the links are left to the parts.
    own_weight: float = np.inf
    cache: Cache = field(default_factory=Cache)

    def __call__(self, X: Matrix | None, links: Sparse | None = None) -> Floats:
        """Return the decision values of new rows, or with neither argument of the training rows."""
        if X is None and links is None:
            return self.decisions.copy()
        if X is None or self._n_neighbors == 0:
            own = self._evaluate(X, links)
        else:
            batches = gen_batches(X.shape[0], _ROWS_PER_BATCH)
            found = [self._evaluate(X[b], None if links is None else links[b]) for b in batches]
            own = np.concatenate(found)
        if links is None:
            return own
        degrees = links.sum(axis=1)
        totals = np.where(degrees > 0, degrees + self.own_weight, np.inf)
        return own + (((links @ self.decisions).T - degrees * own.T) / totals).T

    def shifted(self, offset: Floats) -> "Predictor":
        """Return the predictor with this added to every decision value."""
        return replace(self, decisions=self.decisions + offset, intercept=self.intercept + offset)

    def adopt_metric(self, recipes: Sequence[object]) -> "Predictor":
        """Return the predictor with the metric of the first builder that has one on features."""
        for recipe in recipes:
            has_metric = hasattr(recipe, "metric_params") and not takes_distances(recipe)
            if has_metric and (metric := getattr(recipe, "metric", None)) is not None:
                metric_params = frozen_copy(getattr(recipe, "metric_params", None))
                return replace(self, metric=metric, metric_params=metric_params)
        return self

    def adopt_search(self, search: Callable[[], NeighborSearch]) -> None:
        """Keep the fit's Euclidean search among the training rows, if predictions will need it."""
        if self.X_fit is not None and self._n_neighbors and self._is_euclidean:
            self.cache.lookup("neighbors", None, search)

    def euclidean_search(self) -> NeighborSearch:
        """Return a search among the training rows, which is made once."""
        kind = "neighbors" if self._is_euclidean else "Euclidean neighbors"
        make = partial(NeighborSearch, self.X_fit, approximate=self.approximate)
        return self.cache.lookup(kind, None, make)

    @property
    def _is_euclidean(self) -> bool:
        return self.metric == "euclidean" and self.metric_params is None

    @property
    def _n_neighbors(self) -> int:
        return max([int(self.matches_copies), *(part.n_neighbors for part in self.parts)])

    def _evaluate(self, X: Matrix | None, links: Sparse | None) -> Floats:
        n_new = (X if links is None else links).shape[0]  # type: ignore[union-attr]
        nearest, distances = np.empty((n_new, 0), np.intp), np.empty((n_new, 0))
        if X is not None and self._n_neighbors:
            settings = self.metric, self.approximate, self.metric_params
            search = self.cache.lookup(
                "neighbors", None, lambda: NeighborSearch(self.X_fit, *settings)
            )
            found = search.from_new_rows(X, count=self._n_neighbors)
            nearest, distances = (each.reshape(n_new, -1) for each in found[1:])

        new = NewRows(X, self.X_fit, nearest, distances, links)
        values = np.zeros((n_new, *self.decisions.shape[1:]))
        for part in self.parts:
            values += part(new).reshape(values.shape)
        values += self.intercept

        if self.matches_copies and links is None:
            rows, ranks = np.nonzero(search.are_copies(nearest, distances))
            entries = np.ones(len(rows)), (rows, nearest[rows, ranks])
            copies = sparse.csr_array(entries, (n_new, len(self.decisions)))
            if len(rows):
                values[rows] = normalize(copies[rows], "l1") @ self.decisions
        return values
