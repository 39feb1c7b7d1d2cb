"""Stated problems that wait for each other, so that the solvers get them as batches."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

from lapmcm._inputs import Labels
from lapmcm._utils import Diagnostic, collecting, fingerprint
from lapmcm.fitting._fit import FitInputs
from lapmcm.fitting._step import PreparedFit, state_problem
from lapmcm.solvers import HeldOutFold, Result, Run, Scheduler, Task, create_tasks

#: The problems that wait together have operators of about this many entries at most.
MAX_QUEUED_ENTRIES = 20_000_000
#: The vectors of one fit count as this many entries for each row.
ENTRIES_PER_ROW = 2
SOLVER_PARAMETERS = ("solver", "solver_options", "tol", "max_iter", "random_state")

Item = TypeVar("Item")


class Statement(NamedTuple):
    """A learner's problem, with the fits that are asked of it."""

    inputs: FitInputs
    prepared: PreparedFit
    tasks: list[Task]
    #: The warnings of stating and compiling it.
    diagnostics: list[Diagnostic]


def create_statement(inputs: FitInputs, folds: list[HeldOutFold] | None = None) -> Statement:
    """State and compile the problem of a learner whose fit is one solve."""
    with collecting() as diagnostics:
        prepared = state_problem(inputs)
        tasks = create_tasks(prepared.problem, folds)
    return Statement(inputs, prepared, tasks, diagnostics)


def split_into_queues(
    items: Iterable[tuple[Statement | None, Item]],
) -> Iterator[list[tuple[Statement | None, Item]]]:
    """Yield runs of statements on one kernel with one solver setting, of a bounded size.

    An item that can gain nothing from a batch does not wait for the next, whose kernel would
    otherwise be in memory beside its own.
    """
    queue: list[tuple[Statement | None, Item]] = []
    queue_key = None
    entry_count = 0
    for statement, item in items:
        key = statement and _compute_queue_key(statement)
        if queue and key != queue_key:
            yield queue
            queue = []
            entry_count = 0
        queue.append((statement, item))
        queue_key = key
        entry_count += _count_entries(statement) if statement else 0
        if not (statement and _gains_from_batch(statement)) or entry_count >= MAX_QUEUED_ENTRIES:
            yield queue
            queue = []
            entry_count = 0
        del statement, item
    if queue:
        yield queue


def create_scheduler(inputs: FitInputs, last_results: dict[bytes, Result]) -> Scheduler:
    """Return a scheduler with the estimator's solver settings."""
    estimator: Any = inputs.estimator
    return Scheduler(estimator.solver, estimator.solver_options, create_run(inputs), last_results)


def create_run(inputs: FitInputs) -> Run:
    """Return a run with the estimator's tolerance and limits."""
    estimator: Any = inputs.estimator
    return Run(
        estimator.tol,
        estimator.max_iter,
        estimator.time_limit,
        estimator.verbose,
        random_state=estimator.random_state,
        state=inputs.dataset.state,
    )


def _compute_queue_key(statement: Statement) -> object:
    parameters = vars(statement.inputs.estimator)
    labels: Labels = statement.inputs.labels
    settings = fingerprint([parameters[name] for name in SOLVER_PARAMETERS])
    target_kind = labels.values.shape[1], labels.are_signs, labels.codes is None
    return settings, id(statement.prepared.problem.data.gram), target_kind


def _count_entries(statement: Statement) -> int:
    data = statement.prepared.problem.data
    forms = {form for task in statement.tasks for form in task.compiled.forms}
    vector_count = ENTRIES_PER_ROW * len(statement.tasks) * data.n_columns
    return sum(form.n_entries for form in forms) + vector_count * data.n_rows


def _gains_from_batch(statement: Statement) -> bool:
    """Folds always do. A model does unless it is quadratic on the graph, and so solved directly."""
    task = statement.tasks[0]
    if task.fold is not None or vars(statement.inputs.estimator)["solver"] == "splitting":
        return True
    return any(
        form.conics or any(block.kind == "operator" for block in form.blocks.values())
        for form in task.compiled.forms
    )
