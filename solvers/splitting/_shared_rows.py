"""The state of the iteration on the rows that all columns of a batch have."""

import numpy as np

from lapmcm._utils import Floats, Indices, Mask, compiled
from lapmcm.problems import ProblemBatch, select_costs
from lapmcm.solvers.splitting._metric import Metric
from lapmcm.solvers.splitting._prox import BoxProx, NonlinearProx


class SharedRowState:
    """T and d as arrays of rows × columns. The multipliers are ρWd, with one ρ for each column."""

    def __init__(self, batch: ProblemBatch, metric: Metric, dtype: type) -> None:
        self._dtype = dtype
        self._row_scales = metric.row_scales
        self._stacks = stacks = metric.stacks
        self._layer_counts = np.r_[(stacks.layer_groups >= 0).sum(axis=1), 1, 1]
        # W is diagonal but on these rows, which hold the quadratic part.
        self._quadratic_rows = span = slice(len(metric.row_scales), metric.cost_row_count)
        self._quadratic_metric = metric.matrix[span, span].astype(dtype)
        self._rows, self._row_groups = metric.create_scaled_rows()
        self._operator, self._weighted_operator = (
            (operator.indptr, operator.indices, operator.data.astype(dtype))
            for operator in (metric.operator, metric.weighted_operator)
        )
        self._penalties = np.ones(len(batch))
        #: T and d; and T + d and ρd at the last call of ``measure_distances``.
        self._state: Floats = np.zeros((4, len(self._row_groups), len(batch)), dtype)
        self._nonlinear_prox = NonlinearProx(
            stacks.cones,
            batch.data.functions,
            stacks.function_starts,
            self._rows.offset[:, 0],
            self._row_groups,
            dtype,
        )

    @property
    def points(self) -> Floats:
        """T, as a view."""
        return self._state[0]

    def set_penalties(self, penalties: Floats) -> None:
        """Take a new ρ for each column, and keep the values and the multipliers."""
        point, shift = self._state[:2]
        if (penalties != self._penalties).any():
            point += shift
            shift *= (self._penalties / penalties).astype(self._dtype)
            point -= shift
        self._penalties = penalties
        prox = BoxProx.from_layers(self._rows, penalties)
        self._box_prox = BoxProx(*(array.astype(self._dtype, order="C") for array in prox))

    def add_to_rhs(self, rhs: Floats) -> None:
        """Add GᵀW(T + 2d) to an array."""
        _add_reflections(*self._weighted_operator, *self._state[:2], rhs)

    def update(self, x: Floats, relaxation: float) -> None:
        """Move T toward the new x, and find its d."""
        point, shift = self._state[:2]
        state = point, shift, self._dtype(relaxation)
        _update_rows(
            *self._operator, x, *state, self._row_groups, self._layer_counts, *self._box_prox
        )
        self._nonlinear_prox.apply(point, shift, self._penalties, self._row_scales)

    def measure_distances(self) -> tuple[Floats, Floats]:
        """Return how far the values and the multipliers have moved since the last call."""
        point, shift, last_values, last_duals = self._state
        last_values -= point
        last_values -= shift
        value_distances = self._compute_norms(last_values)
        np.add(point, shift, out=last_values)
        penalties: Floats = self._penalties.astype(self._dtype)
        last_duals /= penalties
        last_duals -= shift
        dual_distances = self._penalties * self._compute_norms(last_duals)
        np.multiply(shift, penalties, out=last_duals)
        return value_distances, dual_distances

    def get_values(self, positions: Indices) -> Floats:
        """Return T + d on the structure's shared rows, for some columns."""
        return self._state[:2].take(positions, axis=2).sum(axis=0)[self._stacks.indices]

    def get_multipliers(self, positions: Indices) -> Floats:
        """Return z on the structure's shared rows, for some columns."""
        shift = self._state[1, : len(self._row_scales)].take(positions, axis=1)
        prox = BoxProx(*(array[..., positions] for array in self._box_prox))
        scales = self._row_scales[self._stacks.indices, None]
        return scales * self._stacks.split_shifts(shift, prox) * self._penalties[positions]

    def select_columns(self, keep_mask: Mask) -> None:
        """Drop the other columns. ``set_penalties`` has to follow."""
        self._state = self._state.compress(keep_mask, axis=2)
        self._rows = select_costs(self._rows, keep_mask)
        self._penalties = self._penalties[keep_mask]
        self._nonlinear_prox.select_columns(keep_mask)

    def _compute_norms(self, row_values: Floats) -> Floats:
        """Return each column's norm in the metric W, on the rows that have a cost."""
        diagonal_part = row_values[: len(self._row_scales)]
        scales = self._row_scales.astype(self._dtype)
        squares = np.einsum("i,ij,ij->j", scales, diagonal_part, diagonal_part)
        quadratic_part = row_values[self._quadratic_rows]
        squares += np.einsum("ij,ij->j", quadratic_part, self._quadratic_metric @ quadratic_part)
        return np.sqrt(squares.clip(min=0), dtype=float)


@compiled
def _update_rows(
    starts: Indices,
    indices: Indices,
    entries: Floats,
    x: Floats,
    point: Floats,
    shift: Floats,
    relaxation: float,
    row_groups: Indices,
    layer_counts: Indices,
    offset: Floats,
    factors: Floats,
    lower: Floats,
    upper: Floats,
) -> None:
    """Do the product, the step and the prox of each box in one pass over the rows."""
    column_count = x.shape[1]
    for row in range(len(row_groups)):
        for k in range(column_count):
            point[row, k] -= relaxation * (point[row, k] + shift[row, k])
        for position in range(starts[row], starts[row + 1]):
            entry = relaxation * entries[position]
            index = indices[position]
            for k in range(column_count):
                point[row, k] += entry * x[index, k]
        group = row_groups[row]
        for k in range(column_count):
            unclipped = (offset[group, 0, k] - point[row, k]) * factors[group, 0, k]
            shift[row, k] = min(max(unclipped, lower[group, 0, k]), upper[group, 0, k])
        for j in range(1, layer_counts[group]):
            for k in range(column_count):
                unclipped = (offset[group, j, k] - point[row, k]) * factors[group, j, k]
                shift[row, k] += min(max(unclipped, lower[group, j, k]), upper[group, j, k])


@compiled
def _add_reflections(
    starts: Indices, indices: Indices, entries: Floats, point: Floats, shift: Floats, out: Floats
) -> None:
    for row in range(len(point)):
        for position in range(starts[row], starts[row + 1]):
            entry = entries[position]
            index = indices[position]
            for k in range(out.shape[1]):
                out[index, k] += entry * (point[row, k] + shift[row, k] + shift[row, k])
