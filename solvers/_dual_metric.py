"""The metric in which a dual point is projected: steps are short toward a nearby boundary."""

from functools import cached_property

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Sparse
from lapmcm.problems import Column, Cones, unfolding

#: The indices of rows and columns, and the values, of entries that are off the diagonal.
_Entries = tuple[Floats, Floats, Floats]


class DualMetric:
    """A semidefinite matrix W, for steps Wy of the multipliers that tend to stay in their domain.

    A row in a box has its distance from the nearer bound as its weight, and a cone has the
    analogue in its own geometry. Each weight is divided by the row's norm, so a factor on a row
    does not change the step. Any metric gives a valid bound; it decides only how tight that is.

    Parameters
    ----------
    rows : Column
    multipliers : ndarray
    row_norms : ndarray
        Equal within a cone.
    min_distances, max_distances : ndarray
        The range of each row's distance from the boundary. The rows of a cone have no maximum.
    function_distances : ndarray
        The greatest distances of the rows of a function. 0 fixes a row.
    """

    def __init__(
        self,
        rows: Column,
        multipliers: Floats,
        row_norms: Floats,
        min_distances: Floats,
        max_distances: Floats,
        function_distances: Floats,
    ) -> None:
        distances = np.minimum(multipliers - rows.lower, rows.upper - multipliers)
        min_distances = np.minimum(min_distances, rows.upper - rows.lower)
        self.diagonal = distances.clip(0, max_distances) + min_distances
        self._entries: list[_Entries] = []
        self._semidefinite_blocks: list[tuple[slice, Floats]] = []
        for cones in rows.cones:
            self._add_cones(cones, multipliers[cones.rows], min_distances[cones.rows])
        for function in rows.functions:
            span = function.rows
            lower, upper = function.get_bounds()
            distances = np.minimum(multipliers[span] - lower, upper - multipliers[span])
            self.diagonal[span] = distances.clip(0, function_distances[span])
        self._row_norms = row_norms
        self.diagonal /= row_norms

    def multiply(self, vectors: Floats) -> Floats:
        """Return W times a vector, or times each column of a matrix."""
        product = (self.diagonal * vectors.T).T
        if self._entries:
            product += self._off_diagonal @ vectors
        for span, matrix in self._semidefinite_blocks:
            unfold = unfolding(span.stop - span.start)
            unfolded = (unfold @ vectors[span]).T.reshape(-1, *matrix.shape)
            folded = unfold.T @ (unfolded @ matrix).reshape(len(unfolded), -1).T
            product[span] = folded.reshape(product[span].shape) / self._row_norms[span.start]
        return product

    def to_sparse(self) -> Sparse:
        """Return W, with only the diagonal of each semidefinite cone's block."""
        diagonal = sparse.diags_array(self.diagonal, format="csr")
        return diagonal + self._off_diagonal if self._entries else diagonal

    @cached_property
    def _off_diagonal(self) -> Sparse:
        first, second, values = map(np.concatenate, zip(*self._entries, strict=True))
        values = np.tile(values / self._row_norms[first], 2)
        indices = np.r_[first, second], np.r_[second, first]
        return sparse.csr_array((values, indices), shape=(len(self.diagonal),) * 2)

    def _add_cones(self, cones: Cones, multipliers: Floats, min_distances: Floats) -> None:
        if cones.kind == "second-order":
            # The least eigenvalue of z's arrow matrix is z's distance from the boundary.
            heads = cones.heads.repeat(cones.sizes)
            tails = np.flatnonzero(heads != np.arange(len(heads)))
            self.diagonal[cones.rows] = multipliers[heads] + min_distances
            self._entries.append(
                (cones.start + heads[tails], cones.start + tails, multipliers[tails])
            )
        elif cones.kind == "semidefinite":
            for head, size in zip(cones.heads, cones.sizes, strict=True):
                self._add_semidefinite_cone(
                    cones.start + head, multipliers[head : head + size], min_distances[head]
                )
        else:
            self._add_nonsymmetric_cones(cones, multipliers, min_distances[::3])

    def _add_semidefinite_cone(self, start: int, multipliers: Floats, min_distance: float) -> None:
        """Use the map Y → (ZY + YZ)/2, where Z is the multipliers' matrix."""
        unfolded = unfolding(len(multipliers)) @ multipliers
        order = round(len(unfolded) ** 0.5)
        matrix = unfolded.reshape(order, order) + min_distance * np.eye(order)
        span = slice(start, start + len(multipliers))
        first, second = np.triu_indices(order)
        self.diagonal[span] = np.abs(matrix[first, first] + matrix[second, second]) / 2
        self._semidefinite_blocks.append((span, matrix))

    def _add_nonsymmetric_cones(
        self, cones: Cones, multipliers: Floats, min_distances: Floats
    ) -> None:
        """Use D − DnnᵀD/(nᵀDn + h), for the cone's inequality h ≥ 0 and its gradient n."""
        u, v, w = multipliers.reshape(-1, 3).T
        floors = np.maximum(min_distances, 1e-100)
        if cones.kind == "exponential":
            # The dual cone is v − u − u log(−w/u) ≥ 0, where u ≤ 0 ≤ w.
            u = u - floors
            w = w + floors
            logarithms = np.log(w) - np.log(-u)
            distances = (v - u - u * logarithms).clip(min=0)
            gradients = np.array([-logarithms, np.ones(len(u)), -u / w])
            sizes = np.array([-u, np.abs(v) - u, w])
        else:
            # The dual cone is (u/α)^α (v/(1 − α))^(1 − α) − |w| ≥ 0.
            exponents = cones.exponents
            u = u + floors
            v = v + floors
            means = (u / exponents) ** exponents * (v / (1 - exponents)) ** (1 - exponents)
            distances = (means - np.abs(w)).clip(min=0)
            gradients = np.array([exponents * means / u, (1 - exponents) * means / v, -np.sign(w)])
            sizes = np.array([u, v, means])
        scaled = sizes * gradients
        squares = scaled * gradients
        totals = squares.sum(axis=0) + distances + floors
        remainders = np.roll(squares, 1, axis=0) + np.roll(squares, 2, axis=0) + distances + floors
        self.diagonal[cones.rows] = (sizes * remainders / totals).T.ravel()
        heads = cones.start + cones.heads
        for first, second in (0, 1), (0, 2), (1, 2):
            values = -scaled[first] * (scaled[second] / totals)
            self._entries.append((heads + first, heads + second, values))
