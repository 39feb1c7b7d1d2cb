"""Problems with concave penalties or differences of terms, as sequences of convex ones.

The rounds of many problems advance together, so that each round is one batch.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from lapmcm.problems import Problem, is_nonconvex, least_tol
from lapmcm.solvers._certificate import UNKNOWN, Measurement
from lapmcm.solvers._convex import FEASIBLE, Outcome
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Run
from lapmcm.solvers._task import CompiledProblem, SolvedTask, Task

MAX_ROUND_COUNT = 100
#: The first round's tolerance. A later one's is the last relative decrease of the objective.
FIRST_TOL = 1e-3
#: In setting that tolerance, the decrease is capped at this fraction of the penalty.
MAX_DECREASE = 0.1
#: An objective that falls by this multiple of its first size has no minimum.
DIVERGENCE_FACTOR = 1e6
#: Rounds whose tolerances are within this many decades are solved together, to the tightest.
DECADES_PER_BATCH = 2


class Rounds:
    """Minimises convex majorisers of the objective in turn, until it stops decreasing.

    The problem has one column, or is joint. A round that would raise the objective is rejected.
    Only the last round is solved to ``run.tol``, but each must meet the constraints.
    """

    def __init__(self, problem: Problem, run: Run) -> None:
        self.run = run
        self._problem = problem
        self._names = [name for name, term in problem.active_terms.items() if is_nonconvex(term)]
        self._convex = problem.convex_at()
        self._best: Measurement | None = None
        self._min_objective = -np.inf
        self._max_tol = np.inf
        #: The tolerance that the next round needs, the last round's result, and the final outcome.
        self.tol = max(FIRST_TOL, run.tol)
        self.result: Result | None = None
        self.outcome: Outcome | None = None

    def create_task(self) -> Task:
        """Return the next round."""
        return Task(CompiledProblem(self._convex), warm_start=self.result)

    def advance(self, solved: SolvedTask, tol: float) -> None:
        """Take the solution of a round, and state the next one or set ``outcome``."""
        run = self.run
        self.result = solved.result
        ((measured, status),) = solved.outcomes.values()
        is_solved = status in ("optimal", "unverified")
        max_violation = max(run.tol, FEASIBLE)
        if is_solved and measured.evaluation.violation > max_violation:
            # An infeasible point could undercut all later rounds.
            self._max_tol = max_violation
            self.tol = min(self.tol, max_violation)
            return
        decrease, penalty = self._accept_if_lower(measured, max_violation)
        assert self._best is not None
        run.record("reweight", self._best.evaluation.objective, np.nan)
        term_tol = min(least_tol(self._problem.active_terms[name]) for name in self._names)
        has_converged = decrease <= max(term_tol * penalty, run.tol * measured.scale)
        gap = 0.0 if has_converged else min(decrease, MAX_DECREASE * penalty) / measured.scale
        self.tol = max(min(gap, self._max_tol), run.tol)
        final_status: str | None = status
        if is_solved and has_converged and tol <= run.tol:
            final_status = "stationary"
        elif is_solved:
            is_last = run.max_iter is None and len(run.history) == MAX_ROUND_COUNT
            final_status = "max_iter" if is_last else run.limit_reached
        if final_status is not None:
            self.outcome = Outcome(self._best, final_status)

    def _accept_if_lower(self, measured: Measurement, max_violation: float) -> tuple[float, float]:
        """Move the tangents to a solution. Return the objective's decrease and the penalty."""
        best = self._best
        self._convex = self._problem.convex_at(measured.solution)
        evaluation = self._convex.evaluate(0, measured.solution)
        # Subtracting term by term keeps a large constant in one from costing the others digits.
        before = best.evaluation.terms if best else dict.fromkeys(evaluation.terms, np.inf)
        decrease = sum(before[name] - value for name, value in evaluation.terms.items())
        if best is None:
            size = max(measured.scale, abs(evaluation.objective))
            self._min_objective = evaluation.objective - DIVERGENCE_FACTOR * size
        if best is None or (
            decrease >= 0 and evaluation.violation <= max(best.evaluation.violation, max_violation)
        ):
            solution = replace(measured.solution, status=None)
            self._best = Measurement(solution, evaluation, UNKNOWN, np.nan, np.nan, measured.scale)
        if evaluation.objective < self._min_objective:
            raise ValueError(
                f"The objective falls without bound, since {self._names} subtract more than the "
                "other terms add. Lower the weight of what is subtracted."
            )
        return decrease, abs(sum(evaluation.terms[name] for name in self._names))


def finish_rounds(
    all_rounds: Sequence[Rounds], solve: Callable[[list[Task], float], Iterable[SolvedTask]]
) -> None:
    """Advance each until it has an outcome. ``solve`` takes convex tasks and their tolerance."""
    while active := [rounds for rounds in all_rounds if rounds.outcome is None]:
        # The loosest go first, so that the tight last rounds of all fall into one batch.
        min_tol = max(rounds.tol for rounds in active) / 10**DECADES_PER_BATCH
        group = [rounds for rounds in active if rounds.tol > min_tol]
        tol = min(rounds.tol for rounds in group)
        solutions = solve([rounds.create_task() for rounds in group], tol)
        for rounds, solved in zip(group, solutions, strict=True):
            rounds.advance(solved, tol)
