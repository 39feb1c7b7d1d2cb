"""The levels of the decision values on a graph's components, which its edges leave open."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.graph import Graph, NeighborSearch
from lapmcm.kernels import Kernel, NeighborMean, Predictor
from lapmcm.postprocessing._class_prior import find_share_offsets
from lapmcm.postprocessing._decoder import as_batch, class_scores

NEIGHBOR_COUNT = 5
#: A kernel reaches a component if its mean value there, from the nearest reached rows, is this.
MIN_KERNEL_VALUE = np.exp(-1)
KERNEL_BATCH_SIZE = 256


def shift_unreached_components(
    predictor: Predictor, graph: Graph, labels: Labels, kernel: Kernel | None = None
) -> Predictor:
    """Return the predictor plus :func:`compute_unreached_shifts`, if it has features."""
    X = predictor.X_fit
    if X is None or graph.n_edges == 0:
        return predictor
    shifts = compute_unreached_shifts(X, predictor.decisions, graph, labels, kernel)
    if not shifts.any():
        return predictor
    part = NeighborMean(shifts, NEIGHBOR_COUNT, follows_links=True, weights="distance")
    decisions = predictor.decisions + shifts
    return replace(predictor, parts=[*predictor.parts, part], decisions=decisions)


def compute_unreached_shifts(
    X: Matrix, decisions: Floats, graph: Graph, labels: Labels, kernel: Kernel | None = None
) -> Floats:
    """Return what gives each component without a label the mean decisions of the nearest rows.

    Its values would otherwise be the intercept, which favours an arbitrary class. The shift is 0 on
    the rows that a label reaches, and on a component that ``kernel`` reaches. The first axis of
    ``decisions`` is the rows; it may have any others, such as the fits of a batch and the columns.
    """
    distribute, average = build_unreached_shifts(X, graph, labels, kernel)
    columns = decisions.reshape(len(decisions), -1)
    return (distribute @ (average @ columns)).reshape(decisions.shape)


def build_unreached_shifts(
    X: Matrix, graph: Graph, labels: Labels, kernel: Kernel | None = None
) -> tuple[Sparse, Sparse]:
    """Return :func:`compute_unreached_shifts` as a product of two matrices.

    The second gives each component's shift, and the first copies that to its rows.
    """
    row_count = graph.n_nodes
    if not (is_unreached := graph.unreached(labels.rows)).any():
        return sparse.csr_array((row_count, 0)), sparse.csr_array((0, row_count))
    reached = np.flatnonzero(~is_unreached)
    unreached = np.flatnonzero(is_unreached)
    links = NeighborSearch(X[reached]).from_new_rows(X[unreached], count=NEIGHBOR_COUNT)
    nearest = reached[links.targets].reshape(len(unreached), -1)
    components = np.unique(graph.components()[unreached], return_inverse=True)[1]
    sizes = np.bincount(components)
    is_shifted = np.ones(len(sizes))
    if kernel is not None:
        batches = gen_batches(len(unreached), KERNEL_BATCH_SIZE)
        values = [kernel(X[unreached[rows]], X[nearest[rows, 0]]).diagonal() for rows in batches]
        is_shifted[np.bincount(components, np.concatenate(values)) >= MIN_KERNEL_VALUE * sizes] = 0
    rows = np.c_[nearest, unreached]
    factors = np.r_[np.full(nearest.shape[1], 1 / nearest.shape[1]), -1.0] / sizes[components, None]
    entries = factors.ravel(), (components.repeat(rows.shape[1]), rows.ravel())
    average = sparse.csr_array(entries, (len(sizes), row_count))
    entries = is_shifted[components], (unreached, components)
    return sparse.csr_array(entries, (row_count, len(sizes))), average


def level_poisson_components(f: Floats, graph: Graph, labels: Labels) -> Floats:
    """Return Poisson learning's f, with each component's level set by the labels of all of them.

    A mean of zero divides a component about evenly among the classes that have a label in it,
    though a class with most of its labels elsewhere may have only a stray one there. So a class's
    part is scaled by the share of its labels that the component holds. On a connected graph those
    shares are 1, and f is unchanged. A component without a label gets the mean class of the others.
    """
    if labels.codes is None:
        columns = range(f.shape[1])
        return np.column_stack(
            [level_poisson_components(f[:, k], graph, labels.to_binary_labels(k)) for k in columns]
        )
    components = graph.components()
    class_counts = np.bincount(labels.codes, minlength=max(2, f[0].size))
    labeled_components = components[labels.rows]
    leveled = f.copy()
    for component in np.unique(labeled_components):
        counts = np.bincount(labels.codes, labeled_components == component, len(class_counts))
        codes = np.flatnonzero(counts)
        shares = (counts[codes] + 1) / (class_counts[codes] + 1)
        if np.ptp(shares) > 0:
            rows = np.flatnonzero(components == component)
            entries = rows if f.ndim == 1 else np.ix_(rows, codes)
            sizes = np.bincount(class_scores(f[entries]).argmax(axis=1), minlength=len(codes))
            row_shares = sizes * shares / (sizes @ shares)
            leveled[entries] += find_share_offsets(as_batch(f[entries]), row_shares)[0]
    is_reached = np.isin(components, labeled_components)
    scores = leveled[is_reached]
    signs = np.sign(scores) if f.ndim == 1 else scores == scores.max(axis=1, keepdims=True)
    leveled[~is_reached] = signs.mean(axis=0)
    return leveled
