"""ADMM on all columns of a batch at once."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems import ProblemBatch
from lapmcm.solvers._batch_gap import BatchIterate, compute_duality_gaps
from lapmcm.solvers._costs import is_large
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution, solution_at
from lapmcm.solvers.linear_systems import (
    BatchConjugateGradientSystem,
    BatchRhs,
    BatchSystem,
    Eigenbasis,
    EigenbasisSystem,
    LabelWeights,
    SharedPreconditioner,
)
from lapmcm.solvers.splitting._admm import ADMM, RELAXATION
from lapmcm.solvers.splitting._label_rows import LabelRowState
from lapmcm.solvers.splitting._metric import Metric
from lapmcm.solvers.splitting._penalties import PENALTY_RANGE, balance_penalties
from lapmcm.solvers.splitting._shared_rows import SharedRowState

#: A loss with a kink starts with this penalty, relative to the other terms' curvature at a label.
LABEL_PENALTY = 3.0
#: Its penalty stays within this factor of that, since balancing fails if all rows are at a kink.
LABEL_PENALTY_RANGE = 100
#: A scalar may be free to move at no cost, so it gets this share of the kernel norm's weight.
SCALAR_SHIFT = 1e-12


class BatchedADMM(ADMM):
    """The columns are those of one array, so an iteration is a few matrix products.

    Each column's objective is divided by its ρ, so that GᵀWG is the same for all. They then differ
    only in the weight a/ρ of the kernel norm, and in the rows of their labels.
    """

    #: ρ of the shared rows, and the part of the right-hand side that the linear costs give.
    _penalties: Floats
    _cost_rhs: BatchRhs

    def __init__(self, batch: ProblemBatch, run: Run, dtype: type) -> None:
        self.active_columns = np.arange(len(batch))
        self._batch = batch
        self._data = batch.data
        self._dtype = dtype
        metric = Metric(batch)
        self._metric_diagonal = metric.matrix.diagonal().clip(min=0)
        self._initial_penalties = metric.initial_penalties
        self._shared_rows = SharedRowState(batch, metric, dtype)
        self._label_rows = LabelRowState(batch.labels, len(batch.structure.kernel))
        self._system = _create_system(batch, metric, self._label_rows.subvector_indices, run)
        penalties = self._round_penalties(metric.initial_penalties)
        self._set_penalties(penalties, self._limit_label_penalties(None, penalties))
        self._x = np.zeros_like(self._cost_rhs.shared)
        self._shared_rows.update(self._x, 0.0)

    def resume(self, keep_mask: Mask) -> None:
        self._update_rows(RELAXATION)
        self._system.reset_rounding()
        shared_rows = self._shared_rows
        label_rows = self._label_rows
        if not keep_mask.all():
            for part in shared_rows, label_rows, self._system:
                part.select_columns(keep_mask)
            self.active_columns = self.active_columns[keep_mask]
            self._data = self._data.select_columns(keep_mask)
            self._penalties = self._penalties[keep_mask]

        distances = shared_rows.measure_distances()
        penalties = balance_penalties(self._penalties, *distances)
        limits = np.outer(PENALTY_RANGE, self._initial_penalties[self.active_columns])
        penalties = self._round_penalties(penalties.clip(*limits))
        label_penalties = self._limit_label_penalties(
            balance_penalties(label_rows.penalties, *label_rows.measure_distances()),
            penalties,
        )
        is_changed = (penalties != self._penalties) | (label_penalties != label_rows.penalties).any(
            0
        )
        if is_changed.any() or not keep_mask.all():
            self._set_penalties(penalties, label_penalties)

    def get_values(self) -> Floats:
        structure = self._batch.structure
        shared = self._x[: structure.layout.shared_count]
        return shared.reshape(structure.class_size, structure.width, -1)

    def estimate_gaps(self, positions: Indices) -> tuple[Floats, Floats]:
        iterate = BatchIterate(
            self._x[:, positions],
            self._system.compute_model(self._system.get_coordinates(positions))[0],
            self._shared_rows.get_multipliers(positions),
            self._label_rows.compute_multipliers(self._x)[..., positions],
            self._shared_rows.get_values(positions),
        )
        data = self._data.select_columns(positions)
        labels = self._label_rows.labels.select_columns(positions)
        return compute_duality_gaps(self._batch.structure, data, labels, iterate)

    def get_solutions(self, positions: Indices) -> list[Solution]:
        structure = self._batch.structure
        labels = self._label_rows.labels
        shared_multipliers = self._shared_rows.get_multipliers(positions).T.copy()
        label_multipliers = self._label_rows.compute_multipliers(self._x)
        solutions = self.defer_solutions(positions)()
        for solution, position, z in zip(solutions, positions, shared_multipliers, strict=True):
            by_block = labels.split_by_block(label_multipliers, position)
            by_name = dict(zip(structure.label_kinds, by_block, strict=True))
            by_name |= structure.shared_rows.split(z)
            names = *structure.form.blocks, *structure.form.conics
            solution.multipliers.update({name: by_name[name] for name in names})
        return solutions

    def defer_solutions(self, positions: Indices) -> Callable[[], list[Solution]]:
        auxiliary_variables = self._x[self._batch.structure.layout.shared_count :, positions]
        coordinates = self._system.get_coordinates(positions)
        return cache(
            partial(_create_solutions, self._batch, self._system, coordinates, auxiliary_variables)
        )

    def _get_points(self) -> Floats:
        label_points = self._label_rows.points.reshape(-1, len(self._penalties))
        return np.concatenate([self._shared_rows.points, label_points], dtype=self._dtype)

    def _set_points(self, points: Floats) -> None:
        shared_points, label_points = np.split(points, [len(self._shared_rows.points)])
        self._shared_rows.points[:] = shared_points
        self._label_rows.points[:] = label_points.reshape(self._label_rows.points.shape)
        self._update_rows(0.0)

    def _get_row_scales(self) -> Floats:
        label_scales = self._label_rows.row_penalties / self._penalties
        label_scales = np.broadcast_to(label_scales, self._label_rows.points.shape)
        shared_scales = self._metric_diagonal[:, None].repeat(len(self._penalties), axis=1)
        return np.sqrt(np.r_[shared_scales, label_scales.reshape(-1, len(self._penalties))])

    def _solve_linear_step(self) -> None:
        shared_rhs = self._cost_rhs.shared.copy()
        self._shared_rows.add_to_rhs(shared_rhs)
        label_rhs = self._cost_rhs.labels + self._label_rows.compute_rhs() / self._penalties
        self._x = self._factorization.solve(BatchRhs(shared_rhs, label_rhs))

    def _update_rows(self, relaxation: float) -> None:
        self._shared_rows.update(self._x, relaxation)
        self._label_rows.update(self._x, relaxation)

    def _round_penalties(self, penalties: Floats) -> Floats:
        """Make a/ρ a power of 2, so that many columns share the correction for the labels."""
        kernel_weights = self._data.kernel_weights
        return kernel_weights * 2 ** np.round(np.log2(penalties / kernel_weights))

    def _limit_label_penalties(self, requested: Floats | None, penalties: Floats) -> Floats:
        """Return the label blocks' penalties: the default ones, or those requested within range."""
        variances = self._system.estimate_label_variances(self._data.kernel_weights / penalties)
        default = LABEL_PENALTY * penalties / variances
        limits = default / LABEL_PENALTY_RANGE, default * LABEL_PENALTY_RANGE
        kink_penalties = default if requested is None else requested.clip(*limits)
        # A squared loss is solved exactly if its penalty is its curvature.
        curvatures = self._label_rows.compute_curvatures()
        return np.where(curvatures > 0, curvatures, kink_penalties)

    def _set_penalties(self, penalties: Floats, label_penalties: Floats) -> None:
        data = self._data
        self._penalties = penalties
        self._shared_rows.set_penalties(penalties)
        self._label_rows.set_penalties(label_penalties)

        diagonal, border, corner = self._label_rows.compute_weights()
        scalars = np.arange(len(corner))
        curvatures = data.scalar_curvatures + SCALAR_SHIFT * data.kernel_weights
        corner[scalars, scalars] += curvatures[:, None]
        weights = LabelWeights(diagonal / penalties, border / penalties, corner / penalties)
        self._factorization = self._system.factorize(weights, data.kernel_weights / penalties)

        label_rhs = np.zeros(self._label_rows.subvector_indices.shape)
        label_rhs[len(diagonal) :] = -data.scalar_costs[:, None] / penalties
        shared_rhs = (-data.linear_costs / penalties).astype(self._dtype, order="C")
        self._cost_rhs = BatchRhs(shared_rhs, label_rhs)


def _create_system(
    batch: ProblemBatch, metric: Metric, subvector_indices: Indices, run: Run
) -> BatchSystem:
    matrix = metric.shared_matrix
    if is_large(batch.structure.form):
        preconditioner = run.shared(SharedPreconditioner, matrix)
        return BatchConjugateGradientSystem(matrix, subvector_indices, preconditioner)
    return EigenbasisSystem(matrix, subvector_indices, run.shared(Eigenbasis, matrix))


def _create_solutions(
    batch: ProblemBatch, system: BatchSystem, coordinates: Floats, auxiliary_variables: Floats
) -> list[Solution]:
    """Return each column's model, without multipliers."""
    form = batch.structure.form
    coefs, scalars = system.compute_model(coordinates)
    others = np.concatenate(
        [scalars.reshape(-1, auxiliary_variables.shape[1]), auxiliary_variables]
    )
    return [
        solution_at(form, batch.structure.shared_rows, coef.ravel(), column_others, None)
        for coef, column_others in zip(coefs.T, others.T, strict=True)
    ]
