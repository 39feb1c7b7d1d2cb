"""Candidates that a neighbour search misses, found among the squared distances of all pairs."""

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import KernelCenterer, normalize

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Indices, Sparse
from lapmcm.graph.learned._candidates import Candidates

#: An eigenvalue of the covariance counts as zero, as each component gives one, if it is below this
#: share of the median. Noise raises those, so it also does below a gap of this ratio among the
#: lowest quarter.
_NULL, _GAP = 0.03, 1.5


def partial_correlations(squares: Floats, count: int, n_signals: int) -> tuple[Candidates, Floats]:
    """Return each row's greatest partial correlations, and costs whose ``shares`` follow them.

    For signals on a graph, the nearest rows tend to be those of least variance rather than the
    true neighbours, which the partial correlations find.
    """
    centerer = KernelCenterer().set_output(transform="default")
    values, vectors = linalg.eigh(centerer.fit_transform(-squares / 2), driver="evd")
    is_kept = values >= max(_NULL * np.median(values), 1e-10 * values[-1])
    lowest = values[: len(values) // 4 + 1]
    is_kept[: np.flatnonzero(lowest[1:] > _GAP * lowest[:-1]).max(initial=-1) + 1] = False
    factor = normalize(vectors[:, is_kept] / np.sqrt(values[is_kept].clip(min=1e-300)))
    partial = -matmul(factor, factor.T)
    np.fill_diagonal(partial, -np.inf)
    targets = np.argpartition(-partial, count - 1, axis=1)[:, :count]
    found = np.take_along_axis(partial, targets, axis=1).clip(min=1e-9)
    noise = np.minimum(np.sqrt(2 * np.log(len(squares)) / n_signals), found.max(axis=1))[:, None]
    costs = np.where(found >= noise, found, found - noise)
    costs *= -2 / costs.clip(min=0).sum(axis=1, keepdims=True)
    return Candidates(targets, np.take_along_axis(squares, targets, axis=1), 1.0), costs


def bridges(squares: Floats, labels: Indices) -> Sparse:
    """Return the shortest pairs that join the components into a tree, by Prim's method."""
    is_joined, ends = labels == 0, []
    nearest, lengths, new = np.zeros_like(labels), np.full(len(labels), np.inf), labels == 0
    for _ in range(labels.max()):
        block = squares[new]
        is_nearer = block.min(axis=0) < lengths
        nearest[is_nearer] = np.flatnonzero(new)[block.argmin(axis=0)[is_nearer]]
        lengths = np.minimum(lengths, block.min(axis=0))
        node = np.flatnonzero(~is_joined)[lengths[~is_joined].argmin()]
        ends += [(nearest[node], node)] if np.isfinite(lengths[node]) else []
        is_joined |= (new := labels == labels[node])
    rows, columns = np.array(ends, np.intp).reshape(-1, 2).T
    return sparse.csr_array((np.ones(len(ends)), (rows, columns)), squares.shape)
