"""The label-guided graph of Symons and Arel (2011)."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.utils import check_random_state, gen_batches

from lapmcm._inputs import canonical_order, checked_rows, present_rows, read_labels, read_views
from lapmcm._utils import Floats, Indices, Mask, Matrix, Sparse, check_count, compiled, warn
from lapmcm.graph._builders import GraphBuilder
from lapmcm.graph._graph import Graph, with_decimal_unit
from lapmcm.graph.multiview._subspaces import Standardized, random_halves, subspace_votes

_COSINES_PER_BLOCK = 2**21


@dataclass(repr=False, eq=False)
class MultiViewGraph(GraphBuilder):
    """Link rows that are similar in X, and that many weak classifiers put in the same class.

    Each view, X included, is standardised and split at random into halves of its features, and a
    linear SVM on each half classifies every row. An edge's weight is the cosine of its rows in X,
    times the share of classifiers that agree on them, among the views that both rows have.
    Further views thus shape the graph, and are not needed for prediction.

    A view may be dense, sparse, a frame or a single column. A row that is NaN throughout is missing
    from that view, and one that is partly NaN is an error. A view whose labelled rows hold fewer
    than two classes is left out, with a warning. New rows are linked by the cosine alone.

    Parameters
    ----------
    n_neighbors : int, default=8
        The strongest edges that each row keeps.
    n_splits : int, default=100
        Splits of each view, which give two classifiers each.
    random_state : int or RandomState, optional
        The seed of the splits.
    n_jobs : int, optional
        How many views joblib works on at once.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.graph import MultiViewGraph
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> sensor = truth + X[:, 0] / 10  # It is known only in training.
    >>> model = LapRLS(graph=MultiViewGraph(random_state=0)).fit(X, y, views=[sensor])
    >>> model.score(X, truth) > 0.9
    True
    """

    uses_labels: ClassVar[bool] = True
    uses_views: ClassVar[bool] = True

    n_neighbors: int = 8
    n_splits: int = 100
    _: KW_ONLY
    random_state: Any = None
    n_jobs: int | None = None

    def build(self, X: Matrix, y: Any = None, views: Any = None) -> Graph:
        """Return the graph, given classes for some rows and any further views of them all."""
        count = check_count("n_neighbors", self.n_neighbors)
        X = checked_rows(X)
        votes, present = self._votes([X, *read_views(views, X.shape[0])], y)
        blocks = [
            strongest_links(cosines, block.start, votes, present, count)
            for block, cosines in _cosine_blocks(X, X)
        ]
        return with_decimal_unit(Graph(_as_matrix(blocks, X.shape[0])))

    def _link(self, X: Matrix, scales: Any, new: Matrix) -> Sparse:
        """Link new rows by the cosine alone, since they lack the further views."""
        count, blocks = min(self.n_neighbors, X.shape[0]), []
        for _, cosines in _cosine_blocks(X, new):
            targets = (-cosines).argpartition(count - 1, axis=1)[:, :count]
            blocks.append((targets, np.take_along_axis(cosines, targets, axis=1).clip(min=0)))
        return _as_matrix(blocks, X.shape[0])

    def _votes(self, views: list[Matrix], y: Any) -> tuple[Indices, Mask]:
        """Return rows × views × classifiers, and which rows have which view."""
        n_splits = check_count("n_splits", self.n_splits)
        is_labeled, labels = read_labels(y, classes=True)
        if len(is_labeled) != views[0].shape[0] or len(np.unique(labels)) < 2:
            raise ValueError("y needs an entry for each row of X, and labels of two classes.")
        codes = np.full(len(is_labeled), -1)
        codes[is_labeled] = np.unique(labels, return_inverse=True)[1]
        order, random = canonical_order(views[0]), check_random_state(self.random_state)
        jobs, presence = [], []
        for number, view in enumerate(views):
            present = present_rows(view)
            labeled = order[(is_labeled & present)[order]]
            halves = random_halves(view.shape[1], n_splits, random)
            if len(np.unique(codes[labeled])) < 2:
                message = f"views[{number - 1}] is left out: its labelled rows lack a second class."
                warn(message)
                continue
            jobs.append(delayed(subspace_votes)(view, labeled, codes[labeled], halves))
            presence.append(present)
        return np.stack(Parallel(self.n_jobs)(jobs), axis=1), np.column_stack(presence)


def _cosine_blocks(X: Matrix, queries: Matrix) -> Iterator[tuple[slice, Floats]]:
    """Yield the cosines between blocks of queries and all rows of X, standardised as X is."""
    standardized, size = Standardized(X), max(1, _COSINES_PER_BLOCK // max(X.shape))
    blocks = gen_batches(X.shape[0], size)
    lengths = np.concatenate([_lengths(standardized.rows(block)) for block in blocks])
    for block in gen_batches(queries.shape[0], size):
        rows = standardized.transform(queries[block])
        products = standardized.times(rows.T / _lengths(rows))
        yield block, np.divide(products.T, lengths, order="C")


def _lengths(rows: Floats) -> Floats:
    lengths = np.linalg.norm(rows, axis=1)
    return np.where(lengths > 0, lengths, 1.0)


def _as_matrix(blocks: list[tuple[Indices, Floats]], n_columns: int) -> Sparse:
    targets, weights = map(np.concatenate, zip(*blocks, strict=True))
    sources = np.indices(targets.shape)[0]
    entries = (weights.ravel(), (sources.ravel(), targets.ravel()))
    return sparse.csr_array(entries, shape=(len(targets), n_columns))


@compiled
def strongest_links(
    cosines: Floats, first: int, votes: Indices, present: Mask, count: int
) -> tuple[Indices, Floats]:
    """Return the ``count`` greatest cosine × agreement for a block of rows from ``first`` on.

    ``votes`` is rows × views × classifiers. Agreement is at most 1, so it is not even counted for
    a pair whose cosine alone is too small.
    """
    n_rows, n_views, n_votes = votes.shape
    targets, weights = np.zeros((len(cosines), count), np.intp), np.zeros((len(cosines), count))
    for row in range(len(cosines)):
        i, weakest = first + row, 0
        for j in range(n_rows):
            if cosines[row, j] <= weights[row, weakest] or i == j:
                continue
            same, shared = 0, 0
            for view in range(n_views):
                if present[i, view] and present[j, view]:
                    own, other, matches = votes[i, view], votes[j, view], np.int32(0)
                    for vote in range(n_votes):
                        matches = np.int32(matches + (own[vote] == other[vote]))
                    same, shared = same + int(matches), shared + n_votes
            weight = cosines[row, j] * same / shared
            if weight > weights[row, weakest]:
                targets[row, weakest], weights[row, weakest] = j, weight
                weakest = int(weights[row].argmin())
    return targets, weights
