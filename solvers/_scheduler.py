"""Solve tasks: in batches first, and then whatever is left, one problem at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import gen_batches

from lapmcm._linalg import THREADED_ORDER, threads_for
from lapmcm._utils import Clock, Floats, collecting, warn_of
from lapmcm.problems import Problem, ProblemBatch, create_batches
from lapmcm.solvers._batch_result import BatchResult
from lapmcm.solvers._certificate import measure, measure_objective
from lapmcm.solvers._choice import Plan, choose_solver
from lapmcm.solvers._convex import Outcome, status_of
from lapmcm.solvers._costs import Method
from lapmcm.solvers._held_out import HeldOutColumns, HeldOutValues, MarginFunction
from lapmcm.solvers._pieces import solve_pieces, with_columns
from lapmcm.solvers._result import Result
from lapmcm.solvers._reweighting import Rounds, finish_rounds
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solver
from lapmcm.solvers._state import State
from lapmcm.solvers._summary import combine_statuses, summarise, warn_if_unfinished
from lapmcm.solvers._task import SolvedTask, Task
from lapmcm.solvers.dual import DualSolver
from lapmcm.solvers.splitting import Splitting, solve_by_splitting

#: The problems whose rounds advance together have about this many values of f at most.
MAX_ROUND_VALUES = 300_000
#: The tolerance of the last round of a fold.
HELD_OUT_TOL = 1e-5


class HeldOutResult(NamedTuple):
    """The model of a fold, without a certificate."""

    #: f + b on all rows, with a column for each target; and η in an ε-tube.
    decisions: Floats
    eta: Floats | None
    #: Builds the whole result, for a caller that needs more than the values.
    get_result: Callable[[], Result]


class Scheduler:
    """Solves lists of tasks with one solver setting. Each starts from the last on its labels."""

    def __init__(
        self,
        solver: str | Solver,
        options: dict[str, Any] | None,
        run: Run,
        last_results: dict[bytes, Result] | None = None,
    ) -> None:
        self._solver = solver
        self._options = options
        self._run = run
        #: The last result on each set of labelled rows.
        self._last_results = {} if last_results is None else last_results

    def solve(self, tasks: Sequence[Task]) -> Iterator[Result]:
        """Yield each task's certified result."""
        return (solved.result for solved in self.solve_tasks(tasks))

    def solve_tasks(self, tasks: Sequence[Task]) -> Iterator[SolvedTask]:
        """Yield each task's certified result, with its columns' solutions."""
        for progress in self._solve_batches(tasks):
            self._prepare_products(progress)
            yield self._finish(progress)

    def solve_held_out(
        self, tasks: Sequence[Task], compute_margins: MarginFunction | None = None
    ) -> Iterator[HeldOutResult]:
        """Yield each task's values, which a batch finds only as accurately as its fold needs."""
        rows = [task.fold.rows for task in tasks if task.fold]
        output_count = max(task.compiled.problem.data.n_columns for task in tasks)
        held_out = HeldOutValues(rows, output_count, compute_margins)
        for progress in self._solve_batches(tasks, held_out):
            problem = progress.task.compiled.problem
            if progress.is_converged:
                columns = [progress.columns[output] for output in sorted(progress.columns)]
                decisions = np.concatenate([batch.decisions[index] for batch, index in columns], 1)
                decisions = progress.task.compiled.restore_decisions(decisions)
                eta = None
                if problem.epsilon is not None:
                    eta = np.concatenate([batch.etas[index] for batch, index in columns])
                yield HeldOutResult(decisions, eta, partial(self._get_result, progress))
            else:
                result = self._get_result(progress)
                decisions = problem.data.gram @ result.coef + result.intercept
                yield HeldOutResult(decisions, result.eta, partial(replace, result))

    def _solve_batches(
        self, tasks: Sequence[Task], held_out: HeldOutValues | None = None
    ) -> list["_Progress"]:
        """Group the tasks' columns by structure, and solve the batches that a method takes."""
        progress = [_Progress(task) for task in tasks]
        entries = [
            (task_index, output, column)
            for task_index, task in enumerate(tasks)
            for output, column in task.list_columns()
        ]
        for batch, indices in create_batches([column for *_, column in entries]):
            task_indices, outputs = np.array([entries[index][:2] for index in indices]).T
            first = progress[task_indices[0]]
            run = self._run.following()
            problem = first.task.compiled.problem
            is_rough = held_out is not None
            plan = choose_solver(problem, self._solver, self._options, run, batch, is_rough)
            first.plan = plan
            columns = HeldOutColumns(held_out, task_indices, outputs) if held_out else None
            result = _solve_batch(batch, plan, run, columns)
            share = 1 / len(batch)
            seconds = share * run.elapsed
            for index, (task_index, output) in enumerate(np.c_[task_indices, outputs].tolist()):
                task_progress = progress[task_index]
                task_progress.task.seconds += seconds
                task_progress.task.setup_seconds += share * (
                    run.setup_time if result else run.elapsed
                )
                if result is not None:
                    task_progress.columns[output] = result, index
                    task_progress.batch_seconds = seconds / share
        nonconvex = [entry for entry in progress if not entry.task.compiled.problem.is_convex]
        if nonconvex:
            data = nonconvex[0].task.compiled.problem.data
            chunk_size = max(1, MAX_ROUND_VALUES // (data.n_rows * data.n_columns))
            for chunk in gen_batches(len(nonconvex), chunk_size):
                self._solve_in_rounds(nonconvex[chunk])
        return progress

    def _solve_in_rounds(self, progress: list["_Progress"]) -> None:
        """Solve the tasks that are not convex."""
        clock = Clock()
        inner_run = self._run.inner()
        inner_run.state = self._run.state or State()
        inner_run.warm_start = None

        def solve(tasks: list[Task], tol: float) -> list[SolvedTask]:
            inner_run.tol = tol
            with collecting() as diagnostics:
                solved = list(Scheduler(self._solver, self._options, inner_run).solve_tasks(tasks))
            warn_of(diagnostics, ignored=(ConvergenceWarning,))  # The final status tells.
            return solved

        for entry in progress:
            for outputs, piece in entry.task.get_masked_problem().pieces():
                run = self._run.following(entry.task.seconds)
                run.tol = max(run.tol, HELD_OUT_TOL) if entry.task.fold else run.tol
                entry.rounds[outputs[0]] = Rounds(piece, run)
        finish_rounds([rounds for entry in progress for rounds in entry.rounds.values()], solve)
        for entry in progress:
            entry.task.seconds += clock.elapsed / len(progress)

    def _get_result(self, progress: "_Progress") -> Result:
        return self._finish(progress).result

    def _finish(self, progress: "_Progress") -> SolvedTask:
        """Measure the columns that a batch has solved, solve the others, and sum them up."""
        task = progress.task
        problem = task.get_masked_problem()
        data = problem.data
        is_masked = problem is not task.compiled.problem
        pieces = problem.pieces() if is_masked else task.compiled.pieces
        offsets = task.compiled.target_offsets
        run = self._run.following(task.seconds)
        run.setup_time = task.setup_seconds
        earlier = self._last_results.get(data.labeled.tobytes(), self._run.warm_start)
        earlier = task.warm_start or earlier
        run.warm_start = None
        if earlier and earlier.coef.shape == (data.gram.n_coefficients, data.n_columns):
            run.warm_start = replace(earlier, intercept=earlier.intercept - offsets)

        @cache
        def get_fallback() -> Solver | None:
            plan = None if is_masked else progress.plan
            return (plan or choose_solver(problem, self._solver, self._options, run)).fallback

        # NumPy's threads would fight SciPy's over the many small products of a batch's results.
        with threads_for(THREADED_ORDER) if progress.columns else nullcontext():
            outcomes = _measure_batch_columns(progress, pieces, run, get_fallback)
        is_settled = bool(outcomes) and task.fold is not None
        is_settled &= all(progress.has_converged(output) for output in outcomes)
        name = Splitting.name
        for output, rounds in progress.rounds.items():
            assert rounds.outcome is not None and rounds.result is not None
            outcomes[output] = rounds.outcome
            name = rounds.result.solver
            run.history += [replace(step, column=output) for step in rounds.run.history]
        if len(outcomes) < problem.n_solutions:
            fallback = get_fallback()
            assert fallback is not None
            name = fallback.name
            run.report(f"{name}: {data.n_rows} rows, {len(data.labeled)} of them labelled")
            unsolved = with_columns(pieces, set(range(data.n_columns)) - outcomes.keys())
            outcomes |= solve_pieces(unsolved, fallback, run)
        measurements, statuses = zip(*(outcomes[key] for key in sorted(outcomes)), strict=True)
        result = summarise(problem, name, combine_statuses(statuses), list(measurements), run)
        result = task.compiled.restore_result(result)
        run.report(f"objective {result.objective:.9g}, gap {result.gap:.1e}")
        if not is_settled:
            warn_if_unfinished(result, measurements, run.tol)
        self._last_results[data.labeled.tobytes()] = result
        return SolvedTask(result, task.compiled, outcomes)

    @staticmethod
    def _prepare_products(progress: "_Progress") -> None:
        """The certificate will ask for each f = Kλ, and one product gives them all."""
        if solutions := [batch.solutions[index]() for batch, index in progress.columns.values()]:
            gram = progress.task.compiled.problem.data.gram
            coefs = np.concatenate([solution.coef for solution in solutions])
            gram.times_each(coefs.reshape(-1, len(gram)).T)


class _Progress:
    """What the batches have reached on one task."""

    def __init__(self, task: Task) -> None:
        self.task = task
        #: The choice of solver, if it was made on this task's problem.
        self.plan: Plan | None = None
        #: By the index of a column of the targets: its batch's result, and its index in that.
        self.columns: dict[int, tuple[BatchResult, int]] = {}
        self.batch_seconds = 0.0
        #: The same for a problem that is not convex.
        self.rounds: dict[int, Rounds] = {}

    @property
    def is_converged(self) -> bool:
        has_all = len(self.columns) == self.task.compiled.problem.n_solutions
        return has_all and all(map(self.has_converged, self.columns))

    def has_converged(self, output: int) -> bool:
        batch, index = self.columns[output]
        return bool(batch.is_converged[index])


def _solve_batch(
    batch: ProblemBatch, plan: Plan, run: Run, held_out: HeldOutColumns | None
) -> BatchResult | None:
    if plan.method is Method.SEPARATE:
        return None
    if isinstance(plan.fallback, DualSolver):
        return plan.fallback.solve_batch(batch, run)
    return solve_by_splitting(batch, plan.method, run, held_out, plan.has_interior_point)


def _measure_batch_columns(
    progress: _Progress,
    pieces: list[tuple[list[int], Problem]],
    run: Run,
    get_fallback: Callable[[], Solver | None],
) -> dict[int, Outcome]:
    """Return the columns that ADMM has finished, or that no other solver is to take over."""
    outcomes = {}
    is_rough = progress.task.fold is not None
    for outputs, piece in pieces:
        for column, output in enumerate(outputs):
            batch, index = progress.columns.get(output, (None, 0))
            if batch is None or index not in batch.solutions:
                continue
            time_scale = progress.task.seconds / progress.batch_seconds
            for step in batch.histories[index]:
                run.history.append(replace(step, column=output, time=time_scale * step.time))
            run.column = output
            if batch.is_converged[index] or run.limit_reached or get_fallback() is None:
                solution = batch.solutions[index]()
                measurement = (measure_objective if is_rough else measure)(piece, column, solution)
                status = status_of(measurement, run)
                if status == "optimal" or is_rough or run.limit_reached or get_fallback() is None:
                    outcomes[output] = Outcome(measurement, status)
    run.column = 0
    return outcomes
