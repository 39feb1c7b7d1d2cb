"""The results of a user's own neighbour search."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lapmcm._inputs import materialize
from lapmcm._utils import Floats, Indices, Sparse
from lapmcm.graph._neighbors import Links
from lapmcm.graph._weights import Scales

#: faiss computes in single precision, which leaves a zero distance this far below 0.
_ROUNDING = 1e-3


def neighbor_weights(indices: Any, distances: Any) -> Sparse:
    """Return the heat weights of the links from each row to its neighbours."""
    counts, targets = _flattened(indices, "indices")
    size, lengths = len(counts), np.zeros(len(targets))
    if distances is not None:
        their_counts, lengths = _flattened(distances, "distances")
        if not np.array_equal(counts, their_counts):
            raise ValueError("indices and distances must have the same shape.")
    is_swapped = targets.dtype.kind == "f" and lengths.dtype.kind in "iu"
    if is_swapped or (targets != targets.round()).any():
        raise ValueError(
            "indices must hold row numbers. A search returns the distances first, and "
            "from_neighbors takes (indices, distances)."
        )
    # faiss pads short lists with −1, and SciPy's KDTree with infinite distances.
    is_found = (targets != -1) & (lengths != np.inf)
    sources = np.repeat(np.arange(size), counts)[is_found]
    targets, lengths = targets[is_found].astype(np.int64), lengths[is_found].astype(float)
    if (outside := targets[(targets < 0) | (targets >= size)]).size:
        raise ValueError(
            f"indices has the neighbour {outside[0]}, and its {size} rows are numbered from 0. "
            "Search for the neighbours of every row, among those same rows."
        )
    lengths = _as_distances(lengths, sources)
    others = np.flatnonzero(sources != targets)
    kept = others[np.unique((sources * size + targets)[others], return_index=True)[1]]
    links = Links(sources[kept], targets[kept], lengths[kept])
    weights = np.exp(-((links.distances / Scales.of(links, size).mean) ** 2) / 2)
    return sparse.csr_array((weights, (links.sources, links.targets)), shape=(size, size))


def _flattened(lists: Any, name: str) -> tuple[Indices, NDArray[Any]]:
    """Return the length of each list, and all their entries. A radius search's lengths differ."""
    lists = materialize(lists)
    table = np.asarray(lists) if hasattr(lists, "__array__") else np.fromiter(lists, object)
    if table.ndim == 2:
        values = np.array(table.ravel().tolist()) if table.dtype.kind == "O" else table.ravel()
        return np.full(len(table), table.shape[1]), values
    if table.ndim != 1 or any(np.ndim(row) != 1 for row in table):
        raise ValueError(f"{name} must have a row or a list for each node, as in shape (n, k).")
    filled = [row for row in table if len(row)]
    return np.array([len(row) for row in table], int), np.concatenate(filled or [[]])


def _as_distances(values: Floats, sources: Indices) -> Floats:
    """A search lists the nearest first, so values that only fall are similarities."""
    if not np.isfinite(values).all():
        raise ValueError("distances holds NaN. Mark a missing neighbour by −1 in indices.")
    steps = np.diff(values)[np.diff(sources) == 0]
    if (steps < 0).any() and (steps <= 0).all():
        return np.sqrt(values.max() - values)  # For unit rows, in proportion to their distance.
    if values.min(initial=0) < -_ROUNDING * values.max(initial=0):
        raise ValueError("distances holds a negative value. Leave them out to get weights of 1.")
    return values.clip(min=0)
