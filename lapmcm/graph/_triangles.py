"""Statistics of a sparse graph's triangles, which tell distances from similarities without X."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from lapmcm._utils import Floats, Indices, Sparse

#: The search for the exponent that makes the weights a metric covers 2^-6 to 2^6.
_MAX_LOG2_EXPONENT = 6.0
_BISECTION_STEPS = 20
#: The relative violation of the triangle inequality that rounded weights may have.
_ROUNDING_TOLERANCE = 1e-3


class Triangles(NamedTuple):
    """The triangles on a sample of base edges, grouped by base edge."""

    #: Shape (3, triangle_count): the weights of the base, and from each of its ends to the apex.
    sides: Floats
    #: For each base edge that has a triangle, the index of its first triangle, and their number.
    starts: Indices
    counts: Indices
    #: For each sampled edge, the share of its lower-degree end's neighbours that both ends have.
    overlaps: Floats

    @classmethod
    def find(cls, first_rows: Sparse, second_rows: Sparse, weights: Floats) -> "Triangles":
        """Return the triangles of edges, given the adjacency's rows for their two ends."""
        is_shared = sparse.csr_array(first_rows.sign() * second_rows.sign())
        counts = np.diff(is_shared.indptr)
        legs = [(rows * is_shared).sorted_indices().data for rows in (first_rows, second_rows)]
        degrees = np.minimum(np.diff(first_rows.indptr), np.diff(second_rows.indptr))
        return cls(
            np.stack([weights.repeat(counts), *legs]),
            is_shared.indptr[:-1][counts > 0],
            counts[counts > 0],
            counts / degrees,
        )

    def compute_mixed_share(self) -> float:
        """Return the share of edges with several apexes where each end is the heavier for one.

        It is 0 if the weights are a monotone function of node values, such as the degrees.
        """
        differences = self.sides[1] - self.sides[2]
        has_positive = np.maximum.reduceat(differences, self.starts) > 0
        has_negative = np.minimum.reduceat(differences, self.starts) < 0
        return int(np.sum(has_positive & has_negative)) / max(int(np.sum(self.counts > 1)), 1)

    def compute_leg_deviations(self) -> tuple[Floats, Floats]:
        """Return each base's weight, and the deviation of the rank differences between its legs.

        Ranks do not change under an increasing function of the weights. Bases with a single
        triangle are omitted.
        """
        _, first_ranks, second_ranks = rankdata(self.sides).reshape(self.sides.shape)
        differences = first_ranks - second_ranks
        means = np.add.reduceat(differences, self.starts) / self.counts
        squares = np.add.reduceat((differences - means.repeat(self.counts)) ** 2, self.starts)
        is_kept = self.counts > 1
        variances = squares[is_kept] / (self.counts[is_kept] - 1)
        return self.sides[0, self.starts[is_kept]], np.sqrt(variances)

    def compute_metric_bounds(self) -> tuple[Floats, Floats]:
        """Return each base's length, and the lower bound on it from the triangle inequality.

        The lengths are the weights to the greatest exponent at which that inequality holds.
        """
        lengths = (self.sides / self.sides.max()) ** self._find_metric_exponent()
        bounds = np.maximum.reduceat(abs(lengths[1] - lengths[2]), self.starts)
        return lengths[0, self.starts], bounds

    def _find_metric_exponent(self) -> float:
        sides = np.sort(self.sides, axis=0)
        ratios = sides[:2] / sides[2]
        lower = -_MAX_LOG2_EXPONENT
        upper = _MAX_LOG2_EXPONENT
        for _ in range(_BISECTION_STEPS):
            middle = (lower + upper) / 2
            is_violated = (ratios ** (2**middle)).sum(axis=0) < 1 - _ROUNDING_TOLERANCE
            if is_violated.any():
                upper = middle
                ratios = ratios[:, is_violated]  # The others hold at every lower exponent too.
            else:
                lower = middle
        return 2**lower
