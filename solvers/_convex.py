"""Run a solver on one convex problem, and decide the status of each solution."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from lapmcm._utils import warn
from lapmcm.exceptions import InputWarning
from lapmcm.problems import Problem, Unsupported
from lapmcm.solvers._certificate import Measurement, measure
from lapmcm.solvers._no_optimum import NoOptimum, no_optimum_message
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution, Solver, zero_solution
from lapmcm.solvers.backends import Backend, terms_without_duals

#: A constraint counts as met to within this.
FEASIBLE = 1e-6


class Outcome(NamedTuple):
    """The measured solution and the status of a column, or of all columns of a joint problem."""

    measurement: Measurement
    status: str


def solve_convex(problem: Problem, solver: Solver, run: Run) -> list[Outcome]:
    """Return the outcome of each column, or the single one of a joint problem."""
    with run.setting_up():
        recompiled = terms_without_duals(problem) if isinstance(solver, Backend) else []
        problem = solver.restate(problem)
    outcomes, count = [], problem.n_solutions
    for column, solution in enumerate(_solutions(problem, solver, run)):
        _check_solution(problem, solver, solution)
        measurement = measure(problem, column, solution)
        if np.isnan(measurement.error) and not isinstance(solver, Backend):
            check_multipliers(problem, column, solution, f"The multipliers of {solver.name!r}")
        # CVXPY's rows for a recompiled term differ from the form's, so drop their multipliers.
        known = {
            name: each for name, each in solution.multipliers.items() if name not in recompiled
        }
        measurement = measurement._replace(solution=replace(solution, multipliers=known))
        outcomes.append(Outcome(measurement, status_of(measurement, run)))
        run.report(f"column {column + 1} of {count}: {outcomes[-1].status}")
        run.column += 1
    if len(outcomes) != count:
        raise ValueError(
            f"The solver {solver.name!r} gave {len(outcomes)} solutions. It must yield one for "
            f"each of the {count} columns of the targets."
        )
    return outcomes


def _solutions(problem: Problem, solver: Solver, run: Run) -> Iterator[Solution]:
    try:
        yield from () if run.is_late else solver.solve(problem, run)
    except NoOptimum as error:
        message = no_optimum_message(
            problem, str(error), solver.name, partial(_solve_silently, solver, run)
        )
        raise ValueError(message) from None
    while run.column < problem.n_solutions and run.seconds_left <= 0:
        yield zero_solution(problem, "time_limit")


def _solve_silently(solver: Solver, run: Run, problem: Problem) -> None:
    for _, piece in problem.pieces():
        if solver.decline(piece) is None:
            inner = run.inner()
            for _ in solver.solve(piece, inner):
                inner.column += 1


def _check_solution(problem: Problem, solver: Solver, solution: object) -> None:
    size = problem.width * problem.data.gram.n_coefficients
    if not (
        isinstance(solution, Solution)
        and np.shape(solution.coef) == (size,)
        and np.isfinite(np.r_[solution.coef, solution.intercept]).all()
    ):
        raise ValueError(
            f"The solver {solver.name!r} must yield a Solution with a finite intercept and "
            f"{size} finite coefficients."
        )


def check_multipliers(problem: Problem, column: int, solution: Solution, whose: str) -> None:
    """Warn if multipliers are given that do not fit the form's rows."""
    given = {name: np.size(each) for name, each in solution.multipliers.items()}
    with suppress(Unsupported):
        spans = problem.form().columns[column].spans if given else {}
        sizes = {name: int(span.stop - span.start) for name, span in spans.items()}
        if any(given.get(name, 0) != size for name, size in sizes.items()):
            warn(
                f"{whose} have the sizes {given}, and the form's rows {sizes}, so they give no "
                "bound. Name them with form.columns[column].split(z).",
                InputWarning,
            )


def status_of(measurement: Measurement, run: Run) -> str:
    """Return "optimal" if the recomputed gap meets tol, and otherwise the reason for stopping.

    Without multipliers there is no gap, and a solver's claim of the optimum is "unverified".
    """
    claim = measurement.solution.status
    if measurement.evaluation.violation <= max(run.tol, FEASIBLE):
        if measurement.error <= run.tol:
            return "optimal"
        if np.isnan(measurement.error) and claim in ("optimal", None):
            return "unverified" if claim else run.limit_reached or "unverified"
    return claim if claim in ("failed", "time_limit") else run.limit_reached or "inaccurate"
