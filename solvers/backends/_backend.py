"""The reference: a problem's CVXPY statement, handed to a general solver."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lapmcm._utils import warn
from lapmcm.problems import (
    BaseTerm,
    Problem,
    Unsupported,
    as_literal,
    has_parts,
    is_plain,
    parts_of,
)
from lapmcm.solvers._no_optimum import NoOptimum
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution, Solver, zero_solution
from lapmcm.solvers.backends._options import (
    KNOWN_BACKENDS,
    PACKAGES,
    accuracy_options,
    check_options,
    limit_options,
    loose_options,
)

if TYPE_CHECKING:
    import cvxpy as cp

#: The usual limit on the iterations of an interior-point method.
_MAX_ITERATIONS = 100


class Backend(Solver):
    """A solver of CVXPY's, by name, with options of its own that override ours."""

    takes_joint = True

    def __init__(self, name: str, options: dict[str, Any] | None = None) -> None:
        self._name = name
        self._backends = ["CLARABEL", "SCS"] if name == "cvxpy" else [name.upper()]
        self._options = options or {}

    @property
    def name(self) -> str:
        return self._name

    def warm_up(self) -> None:
        installed_backends()

    def restate(self, problem: Problem) -> Problem:
        names = terms_without_duals(problem)
        terms = {name: as_literal(problem.active_terms[name]) for name in names}
        return problem.replace(terms=problem.terms | terms) if terms else problem

    def decline(self, problem: Problem) -> str | None:
        import cvxpy as cp

        backend = self._backends[0]
        if backend not in installed_backends():
            return f"it is not installed (pip install {PACKAGES.get(backend, backend.lower())})"
        is_quadratic = all(map(is_plain, problem.active_terms.values()))
        if is_quadratic and backend in KNOWN_BACKENDS:
            return None
        try:
            problem.to_cvxpy().get_problem_data(backend)
        except cp.SolverError:
            return "it lacks a kind of cone that a term needs"
        except Unsupported as reason:
            return str(reason)
        return None

    def solve(self, problem: Problem, run: Run) -> Iterator[Solution]:
        backend = self._backends[0]
        check_options(backend, self._options)
        if backend not in KNOWN_BACKENDS and (run.max_iter or run.seconds_left < np.inf):
            warn(
                f"max_iter and time_limit do not reach {backend}. Give it its own limits in "
                "solver_options.",
                ConvergenceWarning,
            )
        return map(partial(self._solve_column, problem, run), run.columns(problem.n_solutions))

    def _solve_column(self, problem: Problem, run: Run, column: int) -> Solution:
        # A back end's tolerance is absolute on small objectives, so first ask for much less than
        # tol. Some break down at that, so retry with a looser one. The user's options are written
        # for one back end, so with them there is no fallback to another.
        backends = self._backends[: 1 if self._options else None]
        for backend, inner_tol in product(backends, (_tightest_tol(run), run.tol / 10)):
            try:
                if solution := self._attempt(problem, column, run, backend, inner_tol):
                    return solution
            except MemoryError as error:
                if backend == backends[-1]:
                    raise
                run.report(str(error))
            if run.seconds_left <= 0:
                return zero_solution(problem, "time_limit")
        return zero_solution(problem, "failed")

    def _attempt(
        self, problem: Problem, column: int, run: Run, backend: str, inner_tol: float
    ) -> Solution | None:
        import cvxpy as cp

        from lapmcm.problems.reference import Program, Statement, read_point

        with run.setting_up():
            statement = Statement(problem, column, problem.get_canonical_forms())
            program = Program(statement.program.objective, statement.program.constraints)
            affordable = _prepare_for_time_limit(program, backend, run)
        max_iter = min(filter(None, (run.max_iter, affordable)), default=None)
        options = accuracy_options(backend, inner_tol, run.tol)
        options |= limit_options(backend, max_iter, run.seconds_left) | self._options
        try:
            program.solve(solver=backend, **{"warm_start": False} | options)
        except cp.SolverError as error:
            run.report(str(error))
            return None
        run.setup_time += program.compilation_time
        if program.status in (cp.INFEASIBLE, cp.UNBOUNDED):
            with suppress(Unsupported):
                # Without conic terms there is an optimum, so the solver erred.
                if not problem.form().conics:
                    return None
            raise NoOptimum(program.status)
        point = read_point(problem, program)
        if point is None:
            return None

        iterations = program.solver_stats.num_iters or 1
        run.record(self.name, program.value, np.nan, iterations=iterations)
        is_cut_short = iterations == affordable and program.status != cp.OPTIMAL
        status = "time_limit" if is_cut_short else self._claimed_status(program, backend, run)
        found = Solution(**vars(point), multipliers=statement.multipliers(), status=status)
        return replace(found, own=statement.own())

    def _claimed_status(self, program: "cp.Problem", backend: str, run: Run) -> str | None:
        """Return the back end's status, which is "optimal" only at tight enough tolerances."""
        import cvxpy as cp

        if backend not in KNOWN_BACKENDS:
            return None if program.status == cp.OPTIMAL else "inaccurate"
        is_almost = program.status == cp.OPTIMAL_INACCURATE and KNOWN_BACKENDS[backend].almost
        if not (program.status == cp.OPTIMAL or (is_almost and not run.limit_reached)):
            return "inaccurate"
        allowed = max(_tightest_tol(run), run.tol / 10 * min(1.0, abs(program.value)))
        return "loose" if loose_options(self._options, allowed) else "optimal"


def terms_without_duals(problem: Problem) -> list[str]:
    """Return the terms for which a back end gives no usable multipliers as they are stated.

    CVXPY compiles these into conic form, whose rows are constraints.
    """
    rewritten = {
        name
        for name, (form, *_) in problem.get_canonical_forms().items()
        if form.is_direct or any(cones.kind == "power" for cones in form.original.cones)
    }
    terms = problem.active_terms
    return [name for name in terms if name in rewritten or _hides_multipliers(terms[name])]


def _hides_multipliers(term: BaseTerm) -> bool:
    """Whether the term has rows in the form that are not constraints of its CVXPY expression."""
    if not has_parts(term):
        return False
    blocks = parts_of(term).blocks
    if not is_plain(term):
        return bool(blocks)
    return any(
        each.kind in ("operator", "residual") and np.all(each.upper < np.inf) for each in blocks
    )


def _tightest_tol(run: Run) -> float:
    return max(run.tol / 1e4, 1e-11)


def _prepare_for_time_limit(program: "cp.Problem", backend: str, run: Run) -> int | None:
    """Compile the program, since a back end's clock starts only after that.

    For a back end without a time limit, time one iteration and return how many fit in the time
    left. Otherwise return None.
    """
    import cvxpy as cp

    if run.seconds_left == np.inf:
        return None
    program.get_problem_data(backend)
    if backend not in KNOWN_BACKENDS or KNOWN_BACKENDS[backend].seconds:
        return None
    before = run.elapsed
    with suppress(cp.SolverError):
        program.solve(solver=backend, **limit_options(backend, 1, np.inf))
    # That was two factorisations, of which the first finds the starting point.
    return int(np.clip(2 * run.seconds_left / (run.elapsed - before) - 1, 1, _MAX_ITERATIONS))


@cache
def installed_backends() -> list[str]:
    """Return the names of the back ends that CVXPY finds. This loads CVXPY."""
    import cvxpy as cp

    return cp.installed_solvers()
