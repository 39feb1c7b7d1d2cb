"""When a column is finished: by its duality gap, or once its held-out values have settled."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems import ProblemBatch
from lapmcm.solvers._batch_result import BatchResult
from lapmcm.solvers._certificate import assess_at
from lapmcm.solvers._held_out import HeldOutColumns
from lapmcm.solvers._result import Step
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import Solution
from lapmcm.solvers.splitting._admm import ADMM

#: The gap is not worth measuring while f still changes by more than this times √tol.
MAX_CHANGE_PER_ROOT_TOL = 30
#: A column has stalled after this many measurements that have not halved its gap.
MAX_STALLED_CHECKS = 14
#: Predictions are divided by η, or by this if η is smaller.
MIN_ETA = 1e-2


class StoppingRule(ABC):
    """Checks the active columns of a block, and writes them into the whole batch's result."""

    #: The precision that the iteration needs.
    dtype: type
    #: The least number of iterations between two checks.
    min_interval: int

    def __init__(self, block: ProblemBatch, run: Run, result: BatchResult, indices: Indices):
        self._block = block
        self._run = run
        self._result = result
        #: The index of each of the block's columns in the result.
        self._indices = indices

    @abstractmethod
    def check(self, admm: ADMM, iteration: int, is_last: bool) -> Mask:
        """Return which of the active columns are to go on."""

    def _get_decisions(self, admm: ADMM) -> tuple[Floats, Floats]:
        """Return f + b as rows × classes × columns, and η, which is 1 without an ε-tube."""
        form = self._block.structure.form
        f, scalars = np.split(admm.get_values().astype(float), [form.n_rows])
        by_name = dict(zip(form.scalars, scalars, strict=True))
        return f + by_name.get("b", 0.0), by_name.get("eta", np.ones_like(f[0]))

    def _record(self, column: int, iteration: int, objective: float, gap: float) -> None:
        step = Step(0, iteration, self._run.elapsed, "splitting", float(objective), float(gap))
        self._result.histories[self._indices[column]].append(step)


class GapRule(StoppingRule):
    """Stops once the gap is within the tolerance, or has stalled.

    The gaps of all columns are estimated at once. A column that seems finished is then proved.
    """

    dtype = np.float64
    min_interval = 10

    def __init__(self, block: ProblemBatch, run: Run, result: BatchResult, indices: Indices):
        super().__init__(block, run, result, indices)
        structure = block.structure
        self._best: dict[int, Iterate] = {}
        self._last_values = np.zeros((len(structure.kernel), structure.width, len(block)))
        self._stall_counts = np.zeros(len(block), np.intp)
        self._reference_gaps = np.full(len(block), np.inf)

    def check(self, admm: ADMM, iteration: int, is_last: bool) -> Mask:
        keep_mask = np.ones(len(admm.active_columns), dtype=bool)
        if not len(positions := np.flatnonzero(self._find_slow_columns(admm) | is_last)):
            return keep_mask
        columns = admm.active_columns[positions]
        objectives, gaps = admm.estimate_gaps(positions)
        # From its first proof on, a column's progress is measured by the certificate alone.
        was_assessed = np.isin(columns, list(self._best))
        may_stall = self._stall_counts[columns] >= MAX_STALLED_CHECKS - 1
        needs_proof = ~(gaps > self._run.tol) | was_assessed | may_stall | is_last
        if needs_proof.any():
            objectives[needs_proof], gaps[needs_proof] = self._assess(admm, positions[needs_proof])
            self._reference_gaps[columns[needs_proof & ~was_assessed & ~may_stall]] = np.inf
        for column, objective, gap in zip(columns, objectives, gaps, strict=True):
            self._record(column, iteration, objective, gap)

        is_halved = gaps < self._reference_gaps[columns] / 2
        self._reference_gaps[columns[is_halved]] = gaps[is_halved]
        self._stall_counts[columns] = np.where(is_halved, 0, self._stall_counts[columns] + 1)
        self._result.is_converged[self._indices[columns]] = is_converged = gaps <= self._run.target
        keep_mask[positions] = ~is_converged & (self._stall_counts[columns] < MAX_STALLED_CHECKS)
        return keep_mask

    def _find_slow_columns(self, admm: ADMM) -> Mask:
        """Return which active columns have changed so little that their gap may be small."""
        values = _divide_by_eta(*self._get_decisions(admm))
        columns = admm.active_columns
        changes = np.linalg.norm(values - self._last_values[:, :, columns], axis=(0, 1))
        self._last_values[:, :, columns] = values
        value_size = self._block.structure.form.value_size
        sizes = np.maximum(np.linalg.norm(values, axis=(0, 1)), value_size)
        return ~(changes > MAX_CHANGE_PER_ROOT_TOL * self._run.tol**0.5 * sizes)

    def _assess(self, admm: ADMM, positions: Indices) -> tuple[Floats, Floats]:
        """Return the certificate's objectives and gaps, and keep each column's best solution."""
        solutions = admm.get_solutions(positions)
        kernel = self._block.structure.form.kernel
        values = kernel @ np.column_stack([solution.coef for solution in solutions])
        iterates = []
        for column, solution, f in zip(
            admm.active_columns[positions].tolist(), solutions, values.T, strict=True
        ):
            form, form_column, _ = self._block.columns[column]
            iterates.append(iterate := assess_at(form, form_column, solution, f, self._run.target))
            if column not in self._best or iterate.beats(self._best[column]):
                self._best[column] = iterate
                self._result.solutions[self._indices[column]] = partial(getattr, iterate, "point")
        return [iterate.objective for iterate in iterates], [iterate.gap for iterate in iterates]


class HeldOutRule(StoppingRule):
    """Stops once the held-out values change little, and too little to change an answer.

    In single precision, it defers the columns whose values are too close for that.
    """

    min_interval = 5

    def __init__(
        self,
        block: ProblemBatch,
        run: Run,
        result: BatchResult,
        indices: Indices,
        held_out: HeldOutColumns,
        dtype: type,
    ) -> None:
        super().__init__(block, run, result, indices)
        self.dtype = dtype
        self._held_out = held_out.select_columns(indices)
        self._last_iteration = 0

    def check(self, admm: ADMM, iteration: int, is_last: bool) -> Mask:
        decisions, etas = self._get_decisions(admm)
        values = _divide_by_eta(decisions, etas)
        sizes = np.abs(values).max(axis=(0, 1), initial=self._block.structure.form.value_size)
        held_out = self._held_out.select_columns(admm.active_columns)
        step_count = iteration - self._last_iteration
        self._last_iteration = iteration
        is_settled, is_deferred = held_out.values.update(held_out, values, step_count, sizes)
        is_deferred &= self.dtype is np.float32 and not is_last
        is_settled &= ~is_deferred
        self._result.is_deferred[self._indices[admm.active_columns]] = is_deferred

        positions = np.flatnonzero(is_settled | is_last)
        columns = admm.active_columns[positions]
        indices = self._indices[columns]
        self._result.is_converged[indices] = is_settled[positions]
        self._result.decisions[indices] = np.moveaxis(decisions[:, :, positions], -1, 0)
        self._result.etas[indices] = etas[:, positions].T
        if len(positions):
            get_solutions = admm.defer_solutions(positions)
            for offset, (column, index) in enumerate(zip(columns, indices.tolist(), strict=True)):
                self._record(column, iteration, np.nan, np.nan)
                self._result.solutions[index] = partial(_select_solution, get_solutions, offset)
        return ~(is_settled | is_deferred)


def _divide_by_eta(decisions: Floats, etas: Floats) -> Floats:
    return decisions / np.maximum(np.abs(etas), MIN_ETA)


def _select_solution(get_solutions: Callable[[], list[Solution]], index: int) -> Solution:
    return get_solutions()[index]
