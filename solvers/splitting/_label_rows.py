"""The state of the iteration on the rows of the losses and of the bound h."""

import numpy as np

from lapmcm._utils import Floats, Mask
from lapmcm.problems import LabelData
from lapmcm.solvers.linear_systems import LabelWeights, flatten_indices
from lapmcm.solvers.splitting._prox import BoxProx


class LabelRowState:
    """T and d in the shape of the label rows. Each block has its own ρ in each column.

    These rows stay out of the matrix that the batch shares, so its columns may have any labels.
    """

    def __init__(self, labels: LabelData, row_count: int) -> None:
        self._row_count = row_count
        self._set_labels(labels)
        block_indices = np.unique(labels.side_blocks)
        self._is_side_of_block = block_indices[:, None] == labels.side_blocks
        #: ρ, as blocks × columns.
        self.penalties = np.ones((len(block_indices), labels.nodes.shape[-1]))
        #: T and d; and T + d and ρd at the last call of ``measure_distances``.
        self._state = np.zeros((4, *labels.rows.offset.shape))

    def compute_curvatures(self) -> Floats:
        """Return the mean curvature of each block and column, which is 0 if it has a kink."""
        ridge = self.labels.rows.ridge
        totals = self._sum_by_block(ridge)
        return self._sum_by_block(ridge > 0) / np.where(totals > 0, totals, np.inf)

    def set_penalties(self, penalties: Floats) -> None:
        """Take a new ρ for each block and column, and keep the values and the multipliers."""
        point, shift = self._state[:2]
        side_blocks = self.labels.side_blocks
        point += shift * (1 - self.penalties / penalties)[side_blocks, None, None]
        self.penalties = penalties
        self._box_prox = BoxProx.from_rows(self.labels.rows, self.row_penalties)
        shift[:] = self._box_prox.compute_shift(point)

    def compute_weights(self) -> LabelWeights:
        """Return Gᵀ diag(ρ) G."""
        coefficients = self.labels.rows.operator
        weighted = self.row_penalties * coefficients
        return LabelWeights(
            np.einsum("slcb,slcb->lcb", coefficients[0], weighted[0]),
            np.einsum("kslcb,slcb->klcb", coefficients[1:], weighted[0]),
            np.einsum("kslcb,jslcb->kjcb", coefficients[1:], weighted[1:]),
        )

    def compute_rhs(self) -> Floats:
        """Return Gᵀρ(T + 2d), on the subvectors."""
        point, shift = self._state[:2]
        return self.labels.multiply_transposed(self.row_penalties * (point + 2 * shift))

    def update(self, x: Floats, relaxation: float) -> None:
        """Move T toward the new x, and find its d."""
        self._state[0] = point = self._move_point(x, relaxation)
        self._state[1] = self._box_prox.compute_shift(point)

    def measure_distances(self) -> tuple[Floats, Floats]:
        """Return how far each block's values and multipliers have moved since the last call."""
        point, shift = self._state[:2]
        current = np.array([point + shift, self.row_penalties * shift])
        value_squares, dual_squares = (current - self._state[2:]) ** 2
        self._state[2:] = current
        return self._sum_by_block(value_squares) ** 0.5, self._sum_by_block(dual_squares) ** 0.5

    def compute_multipliers(self, x: Floats) -> Floats:
        """Return z after a full reflection, which for squares is exact."""
        return self.row_penalties * self._box_prox.compute_shift(self._move_point(x, 2.0))

    def select_columns(self, keep_mask: Mask) -> None:
        """Drop the other columns. ``set_penalties`` has to follow."""
        self._set_labels(self.labels.select_columns(keep_mask))
        self._state = self._state.compress(keep_mask, axis=-1)
        self.penalties = self.penalties[:, keep_mask]

    @property
    def points(self) -> Floats:
        """T, as a view."""
        return self._state[0]

    @property
    def row_penalties(self) -> Floats:
        """ρ, in a shape that broadcasts to that of T."""
        return self.penalties[self.labels.side_blocks, None, None]

    def _set_labels(self, labels: LabelData) -> None:
        self.labels = labels
        self.subvector_indices = labels.get_subvector_indices(self._row_count)
        self._entries = flatten_indices(self.subvector_indices)

    def _move_point(self, x: Floats, relaxation: float) -> Floats:
        point, shift = self._state[:2]
        return point + relaxation * (self.labels.multiply(x.take(self._entries)) - point - shift)

    def _sum_by_block(self, row_values: Floats) -> Floats:
        return self._is_side_of_block @ row_values.sum(axis=(1, 2), dtype=float)
