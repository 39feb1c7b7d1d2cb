"""Neighbour searches that withstand duplicates, ties, empty rows and large offsets."""

import copy
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.neighbors import VALID_METRICS_SPARSE, NearestNeighbors
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import canonical_order, made_dense, offset, shifted
from lapmcm._linalg import dense, matmul, scale_columns
from lapmcm._utils import (
    FitClock,
    Floats,
    Indices,
    Mask,
    Matrix,
    has_room,
    parallel_map,
    require_memory,
    worker_batches,
)
from lapmcm.graph._approximate import CellIndex

#: Distances come from |x|² + |y|² − 2xᵀy, so below this share of |x| they are rounding noise.
RESOLUTION = 3e-7
#: Scikit-learn's brute force runs on OpenMP threads, which compete with the BLAS threads of a
#: fit. Up to this many rows, a search by plain matrix products is quicker.
_FEW_ROWS = 5000
#: Up to this many features, scikit-learn searches a tree instead.
_FEW_FEATURES = 15
_ROWS_PER_BLOCK = 256
#: Up to this many neighbours, repeated argmin is faster than argpartition.
_FEW_NEIGHBORS = 16
#: Between two looks at the clock, a search without an index computes this many distances.
_DISTANCES_PER_BATCH = 2 * 10**8
#: Above this many dense rows, and too many features for a tree, "auto" searches approximately.
EXACT_SEARCH_ROWS = 20_000
#: How many rows are sampled to estimate typical distances.
_PROBES = 256
#: The smaller sample for radius searches, which may each return most rows.
_COSTLY_PROBES = 32
#: A row is a hub if more rows than this, and this share of all, have it among this many nearest.
_HUB_ROWS, _HUB_SHARE, _HUB_RANK = 40, 0.03, 5
#: Near-copies are this many times closer than other rows, and matter from this share of the rows.
_COPY_RATIO, _COPY_SHARE = 10, 0.1
#: The peak memory for each link, which is reached while the links become a symmetric matrix.
_FLOATS_PER_LINK = 12
RADIUS_REMEDY = "Lower the radius, or use KNNGraph."


class Links(NamedTuple):
    """Directed links from each row to its neighbours."""

    sources: Indices
    targets: Indices
    distances: Floats


def require_links(count: float, remedy: str) -> None:
    """Refuse a graph of this many links, unless it fits in memory."""
    require_memory(_FLOATS_PER_LINK * count, f"A graph of {count:.2g} links", remedy)


class NeighborSearch:
    """A search among the rows of X, whose ties do not depend on the order of the rows."""

    def __init__(
        self,
        X: Matrix,
        metric: str = "euclidean",
        approximate: bool | str = "auto",
        metric_params: dict[str, Any] | None = None,
    ) -> None:
        self.X = X
        # Both lists are filled at their first use. A list lets copies share the cell index.
        self._cell_index: list[CellIndex] = []
        self._prefetched: list[Any] = []
        self._n_prefetched = 0
        #: By the rows, the count and the method: the answers that ``keep_results`` keeps.
        self._results: dict[tuple[bytes, int, bool], tuple[Floats, Indices]] | None = None
        self._column_scales: Floats | None = None
        if metric == "minkowski" and metric_params and metric_params.keys() == {"w"}:
            # A weighted Euclidean distance is the plain one between scaled rows.
            self._column_scales = np.sqrt(np.asarray(metric_params["w"], float))
            X = scale_columns(X, self._column_scales)
            metric_params = None
        is_euclidean = metric in ("euclidean", "l2", "minkowski") and not metric_params
        if not (is_euclidean or callable(metric) or metric in VALID_METRICS_SPARSE["brute"]):
            X = made_dense(X, f"The metric {metric!r}")
        is_plain = is_euclidean and not sparse.issparse(X)
        self._origin = offset(X) if is_euclidean else np.zeros(X.shape[1])
        X = shifted(X, self._origin)
        self._by_products = is_plain and X.shape[0] <= _FEW_ROWS and X.shape[1] > _FEW_FEATURES
        if approximate == "auto":
            approximate = is_plain and X.shape[0] > EXACT_SEARCH_ROWS and X.shape[1] > _FEW_FEATURES
        elif approximate and not is_plain:
            raise ValueError("approximate=True needs dense X and the Euclidean metric.")
        self._is_approximate = bool(approximate)
        self._by_products &= not approximate
        lengths = row_norms(X)
        self._noise = RESOLUTION * lengths if is_euclidean else np.full(X.shape[0], 1e-14)
        options = dict(metric_params or {})
        power = options.pop("p", 2)
        settings = {"metric": metric, "p": power, "metric_params": options or None}
        self._index = NearestNeighbors(**settings, n_jobs=1)
        self._take(X, canonical_order(X), is_empty=lengths == 0)

    def prefetching(self, count: int) -> "NeighborSearch":
        """Return the same search, in which one query for ``count`` neighbours serves any fewer."""
        search = copy.copy(self)
        vars(search).update(_prefetched=[], _n_prefetched=min(count, len(self._order) - 1))
        return search

    def keep_results(self) -> None:
        """Answer a repeated query among the rows from memory, as a derivative will ask again."""
        if self._results is None:
            self._results = {}

    def nearest(self, count: int) -> Links:
        """Link each row to its ``count`` nearest other rows, or to all if there are fewer."""
        n_rows = len(self._order)
        count = min(count, n_rows - 1)
        if count == 0:
            return Links(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        require_links(n_rows * count, "Lower n_neighbors.")
        rows, distances, targets = self._nearest_of_all(count)
        probes, floor = self._probes(), 0.0
        if len(rows) == n_rows:
            floor = self._copy_distance(probes, distances[probes], targets[probes])
        else:
            FitClock.current().is_cut_short = True
        return self._links(rows.repeat(count), targets.ravel(), distances.ravel(), floor)

    def within(self, radius: float) -> Links:
        """Link each row to the other rows that are at most ``radius`` away."""
        self._require_room(self._rows, radius)
        probes, count = self._probes(), min(_HUB_RANK, len(self._order) - 1)
        floor = self._copy_distance(probes, *self._query(probes, count)) if count else 0.0
        links = self._links(*_flattened(*self._index.radius_neighbors(radius=radius)), floor)
        is_long = np.isin(links.sources, self._set_aside) & (links.distances > radius)
        return Links(*(part[~is_long] for part in links))

    def from_new_rows(self, new: Matrix, *, count: int = 0, radius: float = 0.0) -> Links:
        """Link rows that are not among X to their ``count`` nearest, or else within ``radius``."""
        if self._column_scales is not None:
            new = scale_columns(new, self._column_scales)
        new = shifted(new if sparse.issparse(self._rows) else dense(new), self._origin)
        if count:
            distances, targets = self._find(new, min(count, len(self._order)), self._is_approximate)
        else:
            self._require_room(new, radius)
            distances, targets = self._index.radius_neighbors(new, radius)
        sources, targets, distances = _flattened(distances, targets)
        return Links(sources, self._order[targets], distances)

    def are_copies(self, targets: Indices, distances: Floats) -> Mask:
        """Return which links from new rows have no length but rounding."""
        return distances <= self._noise[targets]

    def from_some_rows(self, count: int) -> Links:
        """Link a few hundred of the rows to their ``count`` nearest others."""
        probes, count = self._probes(), min(count, len(self._order) - 1)
        distances, targets = self._query(probes, count)
        sources, targets = self._order[probes].repeat(count), self._order[targets.ravel()]
        return Links(sources, targets, distances.ravel())

    def compute_neighbor_distance(
        self, min_rank: int, max_rank: int = 0, share: float = 0.0
    ) -> float:
        """Return the median distance to a neighbour, or 0 if all rows are duplicates.

        The rank of that neighbour is ``share`` of the rows that are no copies, within the bounds.
        """
        distances = self.find_median_links(min_rank, max_rank, share).distances
        return float(distances.mean()) if len(distances) else 0.0

    def find_median_links(self, min_rank: int, max_rank: int = 0, share: float = 0.0) -> Links:
        """Return the two links, or none, whose mean length is :meth:`compute_neighbor_distance`."""
        if len(self._order) == 1:
            return Links(np.empty(0, np.intp), np.empty(0, np.intp), np.empty(0))
        probes = self._probes()
        rank = max(min_rank, min(round(share * len(self._order)), max_rank))
        distances, targets = self._query(probes, min(rank, len(self._order) - 1))
        floor = self._copy_distance(probes, distances[:, :min_rank], targets[:, :min_rank])
        floors = self._noise[self._order[probes]].clip(min=floor)
        is_distinct = distances[:, :min_rank].max(axis=1) > floors
        rank = max(min_rank, round(share * len(self._order) * is_distinct.mean()))
        farthest = distances[:, :rank].argmax(axis=1)
        indices = np.flatnonzero(is_distinct)
        if count := len(indices):
            order = distances[indices, farthest[indices]].argsort()
            indices = indices[order[[(count - 1) // 2, count // 2]]]
        entries = indices, farthest[indices]
        return Links(
            self._order[probes[indices]], self._order[targets[entries]], distances[entries]
        )

    def _take(self, X: Matrix, order: Indices, is_empty: Mask) -> None:
        """Index the rows, less the empty ones if they would be a hub.

        Among documents, an empty one is nearer to each than any other is.
        """
        self._set_aside = np.flatnonzero(is_empty)
        if is_empty.any() and (~is_empty).sum() > _HUB_ROWS:
            self._fit(X, order[~is_empty[order]])
            probes, self._empty_row = self._probes(), X[self._set_aside[:1]]
            to_empty = clone(self._index).fit(self._empty_row).kneighbors(self._rows[probes], 1)[0]
            drawn = np.mean(to_empty[:, 0] < self._query(probes, _HUB_RANK)[0].max(axis=1))
            if drawn > max(_HUB_ROWS / len(self._order), _HUB_SHARE):
                return
        self._set_aside = self._set_aside[:0]
        self._fit(X, order)

    def _fit(self, X: Matrix, order: Indices) -> None:
        self._order, self._rows = order, X[order]
        self._index.fit(self._rows)

    def _probes(self) -> Indices:
        return _evenly(len(self._order), _PROBES)

    def _copy_distance(self, probes: Indices, distances: Floats, targets: Indices) -> float:
        """Return the distance below which rows are near-copies, if there are many; else 0.

        Such distances count as zero, so that they do not shrink a bandwidth. Near-copies differ
        from a dense region in having empty space around them.
        """
        reach = distances.max(axis=1)
        wide = np.quantile(reach, 0.95, method="lower")
        floor = wide / _COPY_RATIO
        crowded = probes[(reach < floor) & (reach > self._noise[self._order[probes]])]
        if len(crowded) < _COPY_SHARE * len(probes):
            return 0.0
        # Outliers would make all else look crowded, but their neighbours are among the crowd.
        outer = targets[np.arange(len(probes)), distances.argmax(axis=1)][reach >= wide]
        if np.mean(self._query(outer, distances.shape[1])[0].max(axis=1) < floor) > 0.2:
            return 0.0
        centres = self._rows[crowded[_evenly(len(crowded), _COSTLY_PROBES)]]
        around = self._index.radius_neighbors(centres, wide)[0]
        is_point = [len(each) > _HUB_ROWS / 2 and np.mean(each < wide / 4) > 0.8 for each in around]
        return float(floor) if np.mean(is_point) > 0.5 else 0.0

    def _require_room(self, queries: Matrix, radius: float) -> None:
        size = queries.shape[0]
        if not has_room(_FLOATS_PER_LINK * size * len(self._order)):
            some = queries[_evenly(size, _COSTLY_PROBES)]
            found = self._index.radius_neighbors(some, radius, return_distance=False)
            require_links(size * np.mean([len(each) for each in found]), RADIUS_REMEDY)

    @property
    def _cells(self) -> CellIndex:
        self._cell_index[:] = self._cell_index or [CellIndex(self._rows)]
        return self._cell_index[0]

    def _nearest_of_all(self, count: int) -> tuple[Indices, Floats, Indices]:
        if count > self._n_prefetched:
            return self._query_all(count)
        self._prefetched[:] = self._prefetched or self._query_all(self._n_prefetched)
        rows, distances, targets = self._prefetched
        return rows, distances[:, :count], targets[:, :count]

    def _query_all(self, count: int) -> tuple[Indices, Floats, Indices]:
        """Return the rows that there was time for, in order, with what :meth:`_query` finds."""
        clock, (n_rows, n_features) = FitClock.current(), self._rows.shape
        if n_rows > _FEW_ROWS and clock.seconds_left <= 0:
            return self._probes(), *self._query(self._probes(), count)
        rows, size = self._cells.order if self._is_approximate else np.arange(n_rows), _FEW_ROWS
        if not self._is_approximate and n_features > _FEW_FEATURES:
            size = int(np.clip(_DISTANCES_PER_BATCH // n_rows, _ROWS_PER_BLOCK, size))
        if len(parts := worker_batches(n_rows) if n_rows > size else []) > 1:
            query = partial(self._in_batches, count=count, size=size, limits=clock.limits())
            found = list(chain.from_iterable(parallel_map(query, [rows[p] for p in parts])))
        else:
            found = self._in_batches(rows, count, size)
        rows, distances, targets = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(rows)
        return rows[order], distances[order], targets[order]

    def _in_batches(self, rows: Indices, count: int, size: int, limits: Any = None) -> list[Any]:
        clock, found = FitClock(*limits) if limits else FitClock.current(), []
        for batch in clock.batches("neighbours", len(rows), size):
            found.append((rows[batch], *self._query(rows[batch], count, self._is_approximate)))
            if clock.seconds_left <= 0:
                break
        return found

    def _find(self, queries: Matrix, count: int, approximate: bool) -> tuple[Floats, Indices]:
        if not approximate:
            return self._find_exactly(queries, count)
        distances, found = self._cells.search(queries, count)
        if (short := (found < 0).any(axis=1)).any():
            distances[short], found[short] = self._find_exactly(queries[short], count)
        return distances, found

    def _find_exactly(self, queries: Matrix, count: int) -> tuple[Floats, Indices]:
        # While it queries a tree, kneighbors resets the warning filters, which threads share.
        tree = getattr(self._index, "_tree", None)
        return (self._index.kneighbors if tree is None else tree.query)(queries, count)

    def _query(
        self, probes: Indices, count: int, approximate: bool = False
    ) -> tuple[Floats, Indices]:
        """Return the distances to, and the numbers of, each probe's nearest other rows."""
        if self._results is None:
            return self._search_rows(probes, count, approximate)
        key = probes.tobytes(), count, approximate
        if key not in self._results:
            self._results[key] = self._search_rows(probes, count, approximate)
        return self._results[key]

    def _search_rows(
        self, probes: Indices, count: int, approximate: bool
    ) -> tuple[Floats, Indices]:
        if self._by_products:
            return _search_by_products(self._rows, probes, count)
        distances, found = self._find(self._rows[probes], count + 1, approximate)
        # Among duplicates a row need not find itself, and then its farthest neighbour is dropped.
        spare = found == probes[:, None]
        spare[~spare.any(axis=1), -1] = True
        return distances[~spare].reshape(-1, count), found[~spare].reshape(-1, count)

    def _links(self, sources: Indices, targets: Indices, distances: Floats, floor: float) -> Links:
        sources, targets = self._order[sources], self._order[targets]
        distances = np.where(distances > self._noise[sources].clip(min=floor), distances, 0.0)
        if len(self._set_aside) == 0:
            return Links(sources, targets, distances)
        # A single edge keeps an empty row within reach of the labels, and joins nothing else.
        found, aside = self._index.kneighbors(self._empty_row, 1), self._set_aside
        length, target = (each.repeat(len(aside)) for each in found)
        targets = np.r_[targets, self._order[target]]
        return Links(np.r_[sources, aside], targets, np.r_[distances, length])


def _evenly(size: int, most: int) -> Indices:
    return np.linspace(0, size - 1, min(most, size)).astype(np.intp)


def _flattened(distances: Any, targets: Any) -> Links:
    sources = np.arange(len(targets)).repeat([len(found) for found in targets])
    return Links(sources, np.concatenate(targets), np.concatenate(distances))


def _search_by_products(rows: Floats, probes: Indices, count: int) -> tuple[Floats, Indices]:
    squares = row_norms(rows, squared=True)
    distances, found = np.empty((len(probes), count)), np.empty((len(probes), count), np.intp)
    for block in gen_batches(len(probes), _ROWS_PER_BLOCK):
        own = probes[block]
        scores = matmul(-2 * rows[own], rows.T)
        scores += squares
        scores[np.arange(len(own)), own] = np.inf
        least, found[block] = _least_in_rows(scores, count)
        distances[block] = least + squares[own, None]
    return np.sqrt(distances.clip(min=0)), found


def _least_in_rows(scores: Floats, count: int) -> tuple[Floats, Indices]:
    """Return each row's least scores in order, and their columns. Of equals, the first wins."""
    each = np.arange(len(scores))[:, None]
    if count > _FEW_NEIGHBORS:
        columns = np.argpartition(scores, count, axis=1)[:, : count + 1]
        columns.sort(axis=1)
        columns = columns[each, scores[each, columns].argsort(axis=1, kind="stable")]
        least = scores[each, columns]
        if (least[:, -2] < least[:, -1]).all():
            return least[:, :-1], columns[:, :-1]
    least, columns = np.empty((len(scores), count)), np.empty((len(scores), count), np.intp)
    for rank in range(count):
        columns[:, [rank]] = nearest = scores.argmin(axis=1, keepdims=True)
        least[:, [rank]], scores[each, nearest] = scores[each, nearest], np.inf
    return least, columns
