"""A kernel of low rank plus a diagonal, whose memory is linear in the rows."""

from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import canonical_order, draw_column_direction, draw_direction
from lapmcm._linalg import LowRankPlusDiagonal, matmul, ratio
from lapmcm._utils import FitClock, Floats, Indices, Matrix, Sparse
from lapmcm.graph import NeighborSearch
from lapmcm.kernels._factor import EXACT_TOLERANCE, Factor, FullRankFactor
from lapmcm.kernels._functions import Kernel
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._predictor import KernelExpansion, NeighborMean, Predictor, neighbor_weights

#: Up to this many rows, rank="auto" is the exact kernel, and the dense solvers take any kernel.
EXACT_ROWS = 5000
#: Up to this many, no default follows the number of rows.
SMALL_ROWS = 2000
DEFAULT_RANK = 128
#: An automatic rank grows with the labels up to this, and to this many entries in Φ: fewer where
#: the graph term leads, since the kernel's detail then counts ever less as the rows grow.
_MOST_RANK, _ENTRIES, _ENTRIES_BESIDE_A_GRAPH = 1024, 2**26, 5 * 2**20
#: Where the graph term leads, the rank may fall below the default to keep Φ within these entries.
_ENTRIES_AT_LEAST, _LEAST_RANK = 2**24, 16
#: The diagonal would be zero at the landmarks, so it stays above this share of K's mean diagonal.
_LEAST_DIAGONAL = 1e-3
#: A landmark is dropped if the others leave less than this share of its diagonal entry: where the
#: rank is given, and where it is chosen.
_ROUNDING, _NEGLIGIBLE = 1e-10, 1e-7
#: The share of the diagonal that an automatic rank may lose between nearest neighbours.
MAX_NEIGHBOR_ERROR = 0.25
_NEIGHBORS = 5
#: A row's scaled random projection, times this, has a fractional part that serves as a random key.
_WINDINGS = 10_007.618
_ROWS_PER_BATCH = 2048


def automatic_rank(n_rows: int, n_labeled: int, graph_leads: bool) -> int:
    """Return room for the labelled rows and for some others, as far as the rows allow."""
    most = min((_ENTRIES_BESIDE_A_GRAPH if graph_leads else _ENTRIES) // n_rows, _MOST_RANK)
    wanted = n_labeled + (n_labeled // 4 if graph_leads else DEFAULT_RANK)
    least = np.clip(_ENTRIES_AT_LEAST // n_rows, _LEAST_RANK, DEFAULT_RANK)
    rank = max(least if graph_leads else DEFAULT_RANK, min(wanted, most))
    # Between the two sizes it falls from n, so that no further row changes the model much.
    way = np.clip(np.log(n_rows / SMALL_ROWS) / np.log(EXACT_ROWS / SMALL_ROWS), 0, 1)
    return round(n_rows ** (1 - way) * rank**way)


class FactoredGram(Gram):
    """K = ΦΦᵀ + diag(d), with Φ as ``features``, and d as ``diagonal``, which is kept positive."""

    remedy = "Lower the rank, or use solver='auto' and terms that a fast solver takes."

    def __init__(
        self, features: Floats, diagonal: Floats | float = 0.0, min_share: float = _LEAST_DIAGONAL
    ) -> None:
        self._mean_diagonal = float(np.mean(row_norms(features, squared=True) + diagonal))
        least = np.full(len(features), min_share * (self._mean_diagonal or 1.0))
        self.features, self.diagonal = features, np.maximum(diagonal, least)
        self.split: LowRankPlusDiagonal = LowRankPlusDiagonal(self.features, self.diagonal)

    def __len__(self) -> int:
        return len(self.features)

    def __matmul__(self, coef: Floats) -> Floats:
        return matmul(self.features, matmul(self.features.T, coef)) + (coef.T * self.diagonal).T

    def on(self, rows: Indices) -> Gram:
        features = self.features[rows]
        if len(rows) > EXACT_ROWS:
            return FactoredGram(features, self.diagonal[rows])
        matrix = matmul(features, features.T)
        matrix[np.diag_indices_from(matrix)] += self.diagonal[rows]
        return DenseGram(matrix)

    def square(self, vector: Floats, accuracy: float) -> float:
        return float(np.square(matmul(self.features.T, vector)).sum() + self.diagonal @ vector**2)

    def factor(self, tolerance: float = EXACT_TOLERANCE) -> Factor:
        return _LowRankFactor(self)

    def mean_diagonal(self) -> float:
        return self._mean_diagonal

    def fresh(self) -> Gram:
        return FactoredGram(self.features, self.diagonal) if self.predictor else self


class LowRankGram(FactoredGram):
    """Φ is Nyström's factor of a kernel function, and d is what that leaves of the diagonal.

    Without d, f would be tied to a few landmarks and lose what the graph knows. With it, every
    row has a free part of its own. The landmarks are random rows, unless it is given the
    ``labeled`` rows and the ``search`` among X, as it is where the rank is automatic.
    """

    def __init__(
        self,
        kernel: Kernel,
        X: Matrix,
        rank: int,
        labeled: Indices | None = None,
        search: NeighborSearch | None = None,
    ) -> None:
        n_rows = X.shape[0]
        random = np.random.default_rng(0)
        # A given rank keeps its landmarks across releases, since a saved model refits on them.
        order = canonical_order(X, draw_direction(X.shape[1]) if labeled is None else None)
        # Without a graph, the optimum is an expansion on the labelled rows, so they come first.
        # If only a small share of them had room, those would outweigh all the other labels.
        if labeled is not None and 2 * rank >= len(labeled):
            shuffled = _shuffled(X, labeled, order)
            candidates = shuffled[np.argsort(~np.isin(shuffled, labeled), kind="stable")[:rank]]
        else:
            candidates = order[random.choice(n_rows, min(rank, n_rows), replace=False)]
        tolerance = _ROUNDING if labeled is None else _NEGLIGIBLE
        factor = kernel.gram(X[candidates]).factor(tolerance)
        self.landmarks: Indices = candidates[factor.pivots]
        self._triangle = factor.triangle
        features = np.empty((n_rows, factor.rank))
        for batch in FitClock.current().batches("kernel", n_rows, _ROWS_PER_BATCH):
            across = kernel(X[batch], X[self.landmarks])
            features[batch] = blas.dtrsm(1.0, factor.triangle, across.T, lower=True).T
        # An automatic rank near n stands in for the exact kernel, which has no floor.
        floor_factor = 1.0 if labeled is None else np.clip(2 * (1 - rank / n_rows), 0.01, 1.0)
        diagonal = kernel.diagonal(X) - row_norms(features, squared=True)
        super().__init__(features, diagonal, floor_factor * _LEAST_DIAGONAL)
        self._kernel, self._X = kernel, X
        self._is_floored = self.diagonal > diagonal
        self._differences = (
            None if search is None else _minus_neighbor_means(search, self.landmarks)
        )

    def is_accurate_nearby(self, search: NeighborSearch) -> bool:
        """Return True if it has most of the kernel's value between a row and its nearest row.

        A kernel that is narrow beside the spacing of the landmarks loses that to the diagonal.
        """
        links = search.from_some_rows(1)
        exact = self._kernel(self._X[links.sources], self._X[links.targets]).diagonal()
        approximate = (self.features[links.sources] * self.features[links.targets]).sum(axis=1)
        return bool(np.median(exact - approximate) <= MAX_NEIGHBOR_ERROR * self._mean_diagonal)

    def differentiate_entries(self, left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the kernel between the rows and the landmarks, and the gradients by it and by the
        kernel's diagonal, given the symmetric gradient ``left @ right.T`` by this matrix.
        """
        features = self.features
        by_entry = np.einsum("ij,ij->i", left, right)
        by_diagonal = np.where(self._is_floored, 0.0, by_entry)
        by_features = matmul(left, matmul(right.T, features)) - by_diagonal[:, None] * features
        # K = Φ Φᵀ is the kernel on the landmarks, times the inverse of their own, times the first.
        by_triangle = matmul(features.T, by_features)
        by_features *= 2
        by_features[self.landmarks] -= blas.dtrsm(
            1.0, self._triangle, by_triangle, lower=True, trans_a=True
        )
        cotangent = blas.dtrsm(1.0, self._triangle, by_features.T, lower=True, trans_a=True).T
        floors = self.diagonal[self._is_floored] / self._mean_diagonal
        by_diagonal += by_entry[self._is_floored] @ floors / len(self)
        return matmul(features, self._triangle.T), cotangent, by_diagonal

    def expansion(self, coef: Floats) -> Predictor:
        """Return the predictor of Kλ. A new row gets the diagonal's part from its neighbours."""
        on_landmarks, on_diagonal = self.out_of_sample(coef)
        means = NeighborMean(on_diagonal, _NEIGHBORS, weights="distance")
        return Predictor([on_landmarks, means], self @ coef, self._X)

    def out_of_sample(self, coef: Floats) -> tuple[KernelExpansion, Floats]:
        """Split Kλ into an expansion on the landmarks, and the rest on the training rows."""
        weights, rest = matmul(self.features.T, coef), (coef.T * self.diagonal).T
        if self._differences is not None:
            # A strong graph term makes f smooth, so the diagonal's part cancels the fine detail of
            # the landmarks' part. A new row has no diagonal part, and would get that detail as
            # noise. So the share that is cancelled moves to the rest, which new rows average.
            low_rank = matmul(self.features, weights)
            detail, opposed = self._differences @ low_rank, -self._differences @ rest
            cancelled = ratio((detail * opposed).sum(axis=0), (detail**2).sum(axis=0)).clip(0, 1)
            weights, rest = (1 - cancelled) * weights, rest + cancelled * low_rank
        on_landmarks = linalg.solve_triangular(self._triangle, weights, lower=True, trans="T")
        return KernelExpansion(self._kernel, self.landmarks, on_landmarks), rest


class _LowRankFactor(FullRankFactor):
    def __init__(self, gram: FactoredGram) -> None:
        super().__init__(len(gram))
        self._gram = gram

    @cached_property
    def features(self) -> Sparse:
        own = sparse.diags_array(np.sqrt(self._gram.diagonal))
        return sparse.hstack([sparse.csr_array(self._gram.features), own], format="csr")

    def interpolate(self, values: Floats) -> Floats:
        coef = self._gram.split.inverse_times(values)
        # Woodbury's identity cancels digits, which one round of refinement restores.
        return coef + self._gram.split.inverse_times(values - self._gram @ coef)

    def inverse(self, dtype: type = float) -> Floats:
        return self._gram.split.inverse_times(np.eye(self.rank)).astype(dtype, copy=False)


def _shuffled(X: Matrix, labeled: Indices, order: Indices) -> Indices:
    """Return the rows in a random order that a further unlabelled row leaves as it is."""
    projections = matmul(X, draw_column_direction(X[labeled]))
    least = projections[labeled].min()
    spread = np.ptp(projections[labeled]) or np.ptp(projections) or 1.0
    draws = ((projections[order] - least) / spread * _WINDINGS + 0.5) % 1
    return order[np.argsort(draws, kind="stable")]


def _minus_neighbor_means(search: NeighborSearch, landmarks: Indices) -> Sparse:
    """Return the matrix that gives a value less its neighbours' mean, on some non-landmark rows."""
    links, n_rows = search.from_some_rows(_NEIGHBORS), search.X.shape[0]
    rows = links.sources[:: min(_NEIGHBORS, n_rows - 1)]
    nearest, distances = (each.reshape(len(rows), -1) for each in links[1:])
    means = neighbor_weights(nearest, distances, n_rows, "distance")
    differences = sparse.eye_array(n_rows, format="csr")[rows] - means
    return differences[~np.isin(rows, landmarks)]
