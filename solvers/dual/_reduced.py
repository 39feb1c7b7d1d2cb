"""The base of the solvers on the l × l dual: reducing the problem, and recovering λ from z."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from lapmcm._linalg import matmul, threads_for
from lapmcm._utils import Floats
from lapmcm.kernels import DeformedFamily, DeformedKernel, Reduction
from lapmcm.problems import Form, ProblemBatch, Rows, Unsupported, require_reduction
from lapmcm.solvers._batch_result import BatchResult
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel
from lapmcm.solvers.dual._program import DualProgram

#: The dual point is corrected only if that gains more than this fraction of the target gap.
_NEGLIGIBLE = 1e-4
#: From this many solves on, a costlier factorisation that serves all γ_A and γ_I pays off.
_MANY_SOLVES = 10


def require_plain_dual(form: Form) -> None:
    """Raise :class:`Unsupported` unless the dual has only bounds and the intercept's equality."""
    require_reduction(form)
    if form.costs.any() or any(block.kind == "floor" for block in form.blocks.values()):
        raise Unsupported("the bound h is linear, which adds a constraint to the dual")
    if form.epsilon is not None:
        raise Unsupported("the epsilon-tube's eta adds a constraint to the dual")


class DualSolver(FormSolver):
    """A solver that factorises once, and then works on each column's l × l dual."""

    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        require_kernel(form, whole=True)
        require_plain_dual(form)

    def prepare(self, form: Form, run: Run) -> Any:
        return self._reduce_to_labels(form, run)

    def prefers_reduction(self, form: Form) -> bool:
        """Return whether fits on subsets of the labels should share one reduction to all labels."""
        return True

    def solve_batch(self, batch: ProblemBatch, run: Run) -> BatchResult:
        """Return each column's decision values. All masks of a form share its reduction."""
        result = BatchResult(batch)
        #: The last solution for each set of visible labels, from which the next starts.
        starts: dict[tuple[bytes, int], tuple[Floats, float]] = {}
        form_columns: dict[Form, list[int]] = {}
        for index, column in enumerate(batch.columns):
            form_columns.setdefault(column.form, []).append(index)
        for form, indices in form_columns.items():
            block = batch.select_columns(indices)  # This bounds the memory of the label rows.
            reduction = self._reduce_to_labels(form, run)
            sums = np.empty((len(form.labeled), len(indices)))
            intercepts = np.empty(len(indices))
            with threads_for(len(form.labeled)):
                for position, index in enumerate(indices):
                    program = _create_program(block, position, reduction)
                    key = program.labels.tobytes(), batch.columns[index].column
                    start = program.assess(*starts[key]) if key in starts else program.start()
                    best = self.maximise(program, start, run.following())
                    z, intercepts[position] = starts[key] = best.point
                    sums[:, position] = program.signed_sums(z)
                    result.is_converged[index] = best.gap <= run.target
            f = form.kernel @ reduction.expanded(sums)
            # If λ is huge, rounding makes Kλ differ from the reduced kernel's prediction.
            drifts = np.abs(f[form.labeled] - matmul(reduction.matrix, sums)).max(axis=0)
            result.is_converged[indices] &= drifts <= run.tol * form.value_size
            result.decisions[indices, :, 0] = (f + intercepts).T
        return result

    def _reduce_to_labels(self, form: Form, run: Run) -> Reduction:
        weights, reduction = (form.kernel_weight, form.quadratic), None
        if run.state and run.state.n_solves >= _MANY_SOLVES:
            reduction = run.shared(DeformedFamily, form.kernel).on(form.labeled, *weights)
        reduction = reduction or run.shared(DeformedKernel, form.kernel, *weights).on(form.labeled)
        run.report(f"reduced the problem to its {len(form.labeled)} labelled rows")
        return reduction

    def solve_form(self, form: Form, prepared: Reduction, run: Run) -> Iterator[Solution]:
        solved = []
        with threads_for(len(form.labeled)):
            for column in run.columns(len(form.columns)):
                program, run.column = DualProgram.from_column(form, column, prepared.matrix), column
                solved.append((program, self.maximise(program, _start(form, program, run), run)))
        run.column = 0  # The caller counts the columns again, as they are yielded.
        sums = np.column_stack([program.signed_sums(best.point[0]) for program, best in solved])
        values = form.kernel.times_each(coefs := prepared.expanded(sums))
        for (program, best), coef, f in zip(solved, coefs.T, values.T, strict=True):
            yield self._refined(form, prepared, program, best, coef.copy(), f.copy(), run)

    @abstractmethod
    def maximise(self, program: DualProgram, start: Iterate, run: Run) -> Iterate:
        """Return the best iterate found from the start."""

    def _refined(
        self,
        form: Form,
        reduction: Reduction,
        program: DualProgram,
        best: Iterate,
        coef: Floats,
        f: Floats,
        run: Run,
    ) -> Solution:
        """Return a column's solution, given its best iterate and the λ and f recovered from it."""

        def expanded(z: Floats) -> Floats:
            return reduction.expanded(program.signed_sums(z))

        z, b = best.point
        if form.kernel_weight * form.kernel.rounding(coef) > run.target * best.objective:
            coef = _without_null_part(form, coef, f)
            f = form.kernel @ coef

        # If λ is huge, rounding makes Kλ differ from the reduced kernel's prediction. Solving again
        # with that difference in the linear term is a step of iterative refinement.
        drift = f[form.labeled] - matmul(reduction.matrix, program.signed_sums(z))
        drifted = replace(program, linear=program.linear - program.signs * drift[program.labels])
        restart = drifted.assess(z, b)
        if restart.gap > 2 * max(run.target, best.gap) and not run.limit_reached:
            z, b = self.maximise(drifted, restart, run).point
            coef += expanded(z - restart.point[0])
            f = form.kernel @ coef

        feasible = program.feasible(z)
        moved = 0.0 if feasible is None else np.abs(feasible - z).sum()
        # The dual bound loses about this much unless its f is updated for the feasible z.
        loss = moved**2 * form.kernel.mean_diagonal() / form.kernel_weight
        if loss > _NEGLIGIBLE * run.target * best.objective:
            f += form.kernel @ expanded(feasible - z)
        return Solution(coef, b, multipliers=form.columns[run.column].split(z), witness=f)


def _create_program(batch: ProblemBatch, index: int, reduction: Reduction) -> DualProgram:
    """Return the dual of one column, on its active rows."""
    form = batch.columns[index].form
    labels = batch.labels
    sides, slots = labels.is_active[:, :, 0, index].nonzero()
    entries = sides, slots, 0, index
    rows = labels.rows
    costs = rows.offset[entries], rows.lower[entries], rows.upper[entries], rows.ridge[entries]
    active_rows = Rows(np.ascontiguousarray(rows.operator[:, *entries]), *costs)
    order = form.labeled.argsort()
    positions = order[form.labeled.searchsorted(labels.nodes[slots, 0, index], sorter=order)]
    return DualProgram.from_rows(form, reduction.matrix, positions, active_rows)


def _start(form: Form, program: DualProgram, run: Run) -> Iterate:
    earlier = run.earlier_multipliers(form.columns[run.column])
    if earlier is not None and run.warm_start and "b" in form.scalars:
        return program.assess(earlier, run.warm_start.intercept[run.column])
    return program.start()


def _without_null_part(form: Form, coef: Floats, f: Floats) -> Floats:
    """Return a smaller λ for the same f, if a singular K leaves one."""
    factor = form.factor()
    return min(coef, factor.interpolate(f[factor.pivots]), key=np.linalg.norm)
