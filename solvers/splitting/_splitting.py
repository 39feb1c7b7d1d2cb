"""The splitting solver, in which every fit is a column and the work is matrix products."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from lapmcm._linalg import threads_for
from lapmcm._utils import Indices
from lapmcm.problems import BatchColumn, Form, Problem, ProblemBatch, Unsupported, create_batches
from lapmcm.solvers._batch_result import BatchResult
from lapmcm.solvers._costs import CostModel, Method, is_large
from lapmcm.solvers._held_out import HeldOutColumns
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel
from lapmcm.solvers._state import State
from lapmcm.solvers.linear_systems import Eigenbasis, SystemFactory
from lapmcm.solvers.splitting._admm import ADMM
from lapmcm.solvers.splitting._batched import BatchedADMM
from lapmcm.solvers.splitting._factorised import FactorisedADMM
from lapmcm.solvers.splitting._metric import Metric
from lapmcm.solvers.splitting._stopping import GapRule, HeldOutRule, StoppingRule

#: The columns are checked and their penalties balanced after the rule's least interval, or after
#: this share of all iterations so far. Changing penalties at a fixed rate can prevent convergence.
CHECK_INTERVAL_SHARE = 0.2
MAX_ITERATIONS = 100_000
#: A batch is cut into blocks whose arrays hold about this many floats.
MAX_BLOCK_FLOATS = 2**25
#: At its peak a column holds this many vectors of rows and variables, and matrices on its labels.
STATE_ARRAY_COUNT = 6
CAPACITANCE_COPIES = 2
#: ADMM gives up once it has cost this multiple of the interior-point method.
MAX_COST_RATIO = 2


class Splitting(FormSolver):
    """Split every term off the model, and solve all columns together by ADMM.

    In a batch, one eigendecomposition serves all weights and labels, so each iteration is two
    matrix products and one pass over the rows. On many rows, a few iterations of
    conjugate gradients take the place of those products. Where a batch does not pay or apply, each
    column is solved on its own.
    """

    name = "splitting"
    takes_joint = True
    _knows_scalar_functions = True

    def restate(self, problem: Problem) -> Problem:
        return problem

    def require(self, form: Form) -> None:
        require_kernel(form)
        if "kernel_norm" in form.scalars:
            raise Unsupported("a term is more than a multiple of the kernel norm")
        for name in form.readers_of_coefficients if is_large(form) else ():
            raise Unsupported(f"the term {name!r} depends on the coefficients, and not on f alone")

    def solve_form(self, form: Form, prepared: None, run: Run) -> Iterator[Solution]:
        solutions = {}
        columns = [BatchColumn(form, column) for column in range(len(form.columns))]
        for batch, indices in create_batches(columns):
            method = CostModel(batch, False, run.tol).select_method(has_interior_point=False)
            result = solve_by_splitting(batch, method, run)
            for index, column in enumerate(indices.tolist()):
                run.history += [replace(step, column=column) for step in result.histories[index]]
                solutions[column] = result.solutions[index]()
        yield from (solutions[column] for column in sorted(solutions))


def solve_by_splitting(
    batch: ProblemBatch,
    method: Method,
    run: Run,
    held_out: HeldOutColumns | None = None,
    has_interior_point: bool = False,
) -> BatchResult:
    """Solve a batch to the run's tolerance, or until its ``held_out`` values have settled.

    With ``has_interior_point``, columns are left unfinished once that method would be cheaper.
    """
    if run.state is None and len(batch) > 1:
        run.state = State()
    result = BatchResult(batch)
    costs = CostModel(batch, held_out is not None, run.tol) if has_interior_point else None
    structure = batch.structure
    split = structure.kernel.split if is_large(structure.form) else None
    # The factorised method keeps its iterates in double precision anyway.
    is_single = held_out is not None and method is Method.BATCHED
    with threads_for(split.features.shape[1] if split else len(structure.kernel)):
        for dtype in (np.float32, np.float64) if is_single else (np.float64,):
            pending = np.flatnonzero(result.is_deferred)
            for indices in _split_into_blocks(batch, pending, method, dtype):
                block = batch.select_columns(indices)
                rule: StoppingRule
                if held_out is None:
                    rule = GapRule(block, run, result, indices)
                else:
                    rule = HeldOutRule(block, run, result, indices, held_out, dtype)
                _iterate(block, method, rule, run, costs)
    return result


def has_eigenbasis(batch: ProblemBatch, state: State) -> bool:
    """Return whether an earlier batch has left the eigenbasis that this one needs."""
    return state.holds(Eigenbasis, Metric(batch).shared_matrix)


def _iterate(
    block: ProblemBatch, method: Method, rule: StoppingRule, run: Run, costs: CostModel | None
) -> None:
    """Run ADMM until the rule has stopped every column, or a limit is reached."""
    with run.setting_up():
        admm = _create_admm(block, method, run, rule.dtype)
    max_iterations = run.max_iter or MAX_ITERATIONS
    iteration = 0
    while True:
        interval = max(rule.min_interval, int(CHECK_INTERVAL_SHARE * iteration))
        iteration += admm.iterate(min(interval, max_iterations - iteration), run)
        is_last = iteration == max_iterations or run.seconds_left <= 0
        if costs is not None:
            count = len(admm.active_columns)
            max_cost = MAX_COST_RATIO * costs.count_interior_point(count)
            is_last |= iteration * costs.count_iteration(method, count) > max_cost
        keep_mask = rule.check(admm, iteration, is_last)
        run.report_progress(f"iteration {iteration}: {keep_mask.sum()} of {len(block)} go on")
        if is_last or not keep_mask.any():
            return
        admm.resume(keep_mask)


def _split_into_blocks(
    batch: ProblemBatch, columns: Indices, method: Method, dtype: type
) -> list[Indices]:
    """Return which of the columns iterate together, in equal blocks that bound the memory.

    Within a block, columns with the same labelled rows are adjacent, and so share products.
    """
    if method is not Method.BATCHED or not len(columns):
        return list(columns[:, None])
    structure = batch.structure
    forms = [column.form for column in batch.columns]
    label_sets: dict[bytes, int] = {}
    set_indices = {
        form: label_sets.setdefault(form.labeled.tobytes(), len(label_sets))
        for form in dict.fromkeys(forms)
    }
    label_count = max(len(form.labeled) for form in set_indices) / structure.width
    row_count, variable_count = structure.operator.shape
    float_count = STATE_ARRAY_COUNT * (row_count * np.dtype(dtype).itemsize / 8 + variable_count)
    float_count += CAPACITANCE_COPIES * structure.width * label_count**2
    block_count = min(len(columns), int(np.ceil(len(columns) * float_count / MAX_BLOCK_FLOATS)))
    keys = np.array([set_indices[form] for form in forms])
    blocks = np.array_split(columns, block_count)
    return [indices[np.argsort(keys[indices], kind="stable")] for indices in blocks]


def _create_admm(block: ProblemBatch, method: Method, run: Run, dtype: type) -> ADMM:
    if method is Method.BATCHED:
        return BatchedADMM(block, run, dtype)
    (column,) = block.columns
    form = column.get_masked_form()
    inner_run = run.inner()
    inner_run.state = run.state
    factory = SystemFactory(form, inner_run, is_iterative=is_large(form))
    return FactorisedADMM(form, column.column, factory)
