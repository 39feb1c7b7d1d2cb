"""Which rows to label next: those that most lower the variance of a Gaussian process."""

import numpy as np
from scipy import linalg
from scipy.linalg import blas
from scipy.stats import rankdata

from lapmcm._inputs import Labels, RowOrder
from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Indices, Mask, Matrix
from lapmcm.data import Dataset, KernelParameters, kernel_sum
from lapmcm.graph import Graph
from lapmcm.kernels import AveragedKernel
from lapmcm.postprocessing._decoder import class_scores

#: The variance of a label's noise, for a kernel of variance 1.
_NOISE = 0.3
#: A round of picks comes from this many unlabelled rows, and knows of this many labels.
_POOL, _MOST_LABELS, _PICKS_PER_ROUND = 1500, 1000, 500


def uncertainty(decisions: Floats) -> Floats:
    """Return a weight up to 1 for each row, by the rank of its best class's lead."""
    margins = np.diff(np.sort(class_scores(decisions), axis=1)[:, -2:], axis=1)[:, 0]
    return (rankdata(-margins) / len(margins)) ** 2


def suggest_labels(
    X: Matrix | None, graph: Graph | None, is_labeled: Mask, importance: Floats, count: int
) -> Indices:
    """Pick rows one by one, each to lower the weighted sum of the rows' variances most.

    The kernel is ``AveragedKernel()``, on the features and any given graph. A row in the middle of
    many others lowers the variance most, so an outlier is worth little.
    """
    graph = graph and Graph(graph.adjacency, as_given=True)  # The rows here have no names.
    dataset = Dataset(X, RowOrder(len(is_labeled)), adjacency=graph)
    order, picks = np.random.default_rng(0).permutation(dataset.canonical_order()), list[int]()
    is_labeled = is_labeled.copy()
    while len(picks) < count:
        known = order[is_labeled[order]][:_MOST_LABELS]
        pool = order[~is_labeled[order]][:_POOL]
        covariance = _conditioned(_prior(dataset, np.r_[known, pool]), len(known))
        wanted = min(count - len(picks), _PICKS_PER_ROUND)
        picks += pool[_greedy(covariance, importance[pool], wanted)].tolist()
        is_labeled[picks] = True
    return np.array(picks)


def _prior(dataset: Dataset, rows: Indices) -> Floats:
    """Return the covariance of these rows, with a variance of 1 for the intercept."""
    if dataset.adjacency is None and dataset.X is not None:  # The others can then be left out.
        dataset, rows = Dataset(dataset.X[rows], RowOrder(len(rows))), np.arange(len(rows))
    no_labels = Labels(dataset.n_rows, rows[:0], np.empty((0, 1)), np.empty(0))
    parameters = KernelParameters(AveragedKernel(), "auto", graph=dataset.adjacency)
    matrix = kernel_sum(dataset, no_labels, parameters).on(rows).whole()
    matrix -= matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True) + 1.0


def _conditioned(covariance: Floats, n_known: int) -> Floats:
    """Return the covariance of the later rows, given the labels of the first."""
    if n_known == 0:
        return covariance
    lower = linalg.cholesky(covariance[:n_known, :n_known] + _NOISE * np.eye(n_known), lower=True)
    explained = linalg.solve_triangular(lower, covariance[:n_known, n_known:], lower=True)
    return covariance[n_known:, n_known:] - matmul(explained.T, explained)


def _greedy(covariance: Floats, importance: Floats, count: int) -> list[int]:
    picks: list[int] = []
    for _ in range(count):
        variances = covariance.diagonal() + _NOISE
        gains = np.einsum("ij,ij,j->i", covariance, covariance, importance) / variances
        gains[picks] = -np.inf
        picks.append(pick := int(gains.argmax()))
        row = covariance[pick].copy()
        covariance = blas.dger(-1 / variances[pick], row, row, a=covariance.T, overwrite_a=True).T
    return picks
