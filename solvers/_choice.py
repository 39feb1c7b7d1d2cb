"""Which solver runs, and why."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._linalg import band_work
from lapmcm._utils import check_choice
from lapmcm.kernels import EXACT_ROWS
from lapmcm.problems import Problem, ProblemBatch, Unsupported, create_batches, list_function_terms
from lapmcm.solvers._costs import MAX_FACTORED_NODES, CostModel, Method, has_low_rank
from lapmcm.solvers._mincut import MinCut
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import ONE_AT_A_TIME, Solver
from lapmcm.solvers._task import CompiledProblem, Task
from lapmcm.solvers.backends import KNOWN_BACKENDS, Backend, installed_backends
from lapmcm.solvers.dual import SUMT, CoordinateDescent, Direct, DualSolver, Newton
from lapmcm.solvers.interior import InteriorPoint, WorkingSet
from lapmcm.solvers.iterative import ConjugateGradients, InteriorCG
from lapmcm.solvers.splitting import Splitting, has_eigenbasis

#: "auto" takes the first that does not decline, and CVXPY after them all.
PREFERENCE = (Direct, Newton, MinCut, ConjugateGradients, InteriorPoint, InteriorCG, Splitting)
SPECIALISTS = (CoordinateDescent, SUMT, WorkingSet)
FAST_SOLVERS: dict[str, Solver] = {solver.name: solver() for solver in PREFERENCE + SPECIALISTS}
#: A sparse factorisation stays the quicker up to this bandwidth, and this many solves with it.
MAX_BANDWIDTH = 30
MAX_SOLVE_COUNT = 200
DEFAULT_TOL = 1e-7
BACKENDS = ("clarabel", "osqp", "ecos", "scs")


class Plan(NamedTuple):
    """How a batch is solved."""

    method: Method
    #: The first solver that takes the problem.
    solver: Solver
    #: The solver of each problem that the method leaves unfinished, if there is one.
    fallback: Solver | None

    @property
    def has_interior_point(self) -> bool:
        """Whether the fallback is an interior-point solver, whose cost can be estimated."""
        return isinstance(self.fallback, InteriorPoint | InteriorCG)


def choose_solver(
    problem: Problem,
    solver: str | Solver,
    options: dict[str, Any] | None,
    run: Run,
    batch: ProblemBatch | None = None,
    is_rough: bool = False,
) -> Plan:
    """Return the plan for a batch that has the structure of ``problem``, or for it alone.

    The first solver that takes the problem runs, but under "auto" ADMM replaces an interior-point
    solver wherever it needs fewer operations. ``is_rough`` says that only held-out values matter.

    Raises
    ------
    Unsupported
        If no solver that was asked for takes the problem.
    """
    first_problem = _get_first_subproblem(problem)
    first = _find_first_compatible_solver(first_problem, solver, options)
    plan = Plan(Method.SEPARATE, first, first)
    if type(first) is Splitting and problem.is_convex:
        # CVXPY can finish a problem with semidefinite cones, but not one with a term given by a
        # prox, which it cannot state or only at a huge size.
        has_fallback = solver == "auto" and not list_function_terms(first_problem.form())
        plan = plan._replace(fallback=Backend("cvxpy", options) if has_fallback else None)
    if batch is None:
        return plan
    if isinstance(first, DualSolver):
        is_reduced = is_rough and first.prefers_reduction(batch.structure.form)
        return plan._replace(method=Method.REDUCED) if is_reduced else plan
    may_split = solver == "auto" and plan.has_interior_point
    if may_split:
        may_split = get_rejection_reason(FAST_SOLVERS[Splitting.name], first_problem) is None
    if not (may_split or type(first) is Splitting):
        return plan
    costs = CostModel(batch, is_rough, run.tol)
    method = costs.select_method(plan.has_interior_point)
    method_with_basis = costs.select_method(plan.has_interior_point, has_eigenbasis=True)
    if method_with_basis is not method and run.state and has_eigenbasis(batch, run.state):
        method = method_with_basis
    return plan._replace(method=method)


def select_single_solver(
    problem: Problem,
    solver: str | Solver,
    options: dict[str, Any] | None = None,
    tol: float = DEFAULT_TOL,
) -> Solver:
    """Return the solver that runs on a problem of its own, or raise the reason why none does."""
    run = Run(tol)
    columns = [column for _, column in Task(CompiledProblem(problem)).list_columns()]
    batches = [batch for batch, _ in create_batches(columns)]
    plans = [choose_solver(problem, solver, options, run, batch) for batch in batches]
    plans = plans or [choose_solver(problem, solver, options, run)]
    is_separate = any(plan.method is Method.SEPARATE for plan in plans)
    return plans[0].solver if is_separate else FAST_SOLVERS[Splitting.name]


@dataclass(frozen=True, repr=False)
class Explanation:
    """Which solver would run. It prints as a table.

    Attributes
    ----------
    solver : str or None
        The one that would run, or None if the one that was asked for declines.
    accepted : list of str
        All that could take the problem.
    declined : dict of str to str
        The reason of each other one.
    """

    solver: str | None
    accepted: list[str]
    declined: dict[str, str]

    def __repr__(self) -> str:
        notes = {name: "runs" if name == self.solver else "could run" for name in self.accepted}
        notes |= {name: f"declines: {reason}" for name, reason in self.declined.items()}
        width = max(map(len, notes))
        return "\n".join(f"{name:<{width}}  {note}" for name, note in notes.items())


def explain(
    problem: Problem,
    solver: str | Solver = "auto",
    solver_options: dict[str, Any] | None = None,
    tol: float = DEFAULT_TOL,
) -> Explanation:
    """Ask the given solver, and every one that "auto" considers, whether it takes the problem.

    Parameters
    ----------
    problem, solver, solver_options, tol
        As in :func:`solve`.

    Returns
    -------
    Explanation
    """
    first_problem = _get_first_subproblem(problem)
    requested = list_solvers(solver, solver_options)
    reasons = {
        candidate.name: get_rejection_reason(candidate, first_problem)
        for candidate in [*list_solvers("auto"), *requested]
    }
    is_accepted = any(reasons[candidate.name] is None for candidate in requested)
    return Explanation(
        select_single_solver(problem, solver, solver_options, tol).name if is_accepted else None,
        [name for name, reason in reasons.items() if reason is None],
        {name: reason for name, reason in reasons.items() if reason is not None},
    )


def list_solvers(solver: str | Solver, options: dict[str, Any] | None = None) -> list[Solver]:
    """Return the solvers that a name stands for, in order of preference."""
    if isinstance(solver, Solver) or (isinstance(solver, str) and solver in FAST_SOLVERS):
        if options:
            raise ValueError(
                f"solver_options go to CVXPY's back ends, and {solver!r} is none. Use tol, "
                "max_iter and time_limit, or give your own solver its options yourself."
            )
        return [solver if isinstance(solver, Solver) else FAST_SOLVERS[solver]]
    if not isinstance(solver, str):
        raise TypeError(f"solver must be a name or an instance of Solver; got {solver!r}.")
    if solver == "auto":
        return [*FAST_SOLVERS.values(), Backend("cvxpy", options)]
    if (
        solver.upper() not in ("CVXPY", *KNOWN_BACKENDS)
        and solver.upper() not in installed_backends()
    ):
        backends = dict.fromkeys([*BACKENDS, *map(str.lower, installed_backends())])
        check_choice("solver", solver, ("auto", *FAST_SOLVERS, "cvxpy", *backends))
    return [Backend(solver.lower(), options)]


def get_rejection_reason(solver: Solver, problem: Problem) -> str | None:
    """Return the reason why the solver declines the problem, or None if it accepts it."""
    return _get_subproblem_rejection(solver, _get_first_subproblem(problem))


def _get_subproblem_rejection(solver: Solver, problem: Problem) -> str | None:
    return (
        ONE_AT_A_TIME if problem.width > 1 and not solver.takes_joint else solver.decline(problem)
    )


def _get_first_subproblem(problem: Problem) -> Problem:
    """Return the first convex subproblem. The others have the same terms."""
    return problem.pieces()[0][1].convex_at()


def _find_first_compatible_solver(
    problem: Problem, solver: str | Solver, options: dict[str, Any] | None
) -> Solver:
    """Return the first candidate that takes a subproblem, or raise the last one's reason."""
    candidates = list_solvers(solver, options)
    if len(candidates) > 1 and has_low_rank(problem.data.gram):
        candidates.sort(
            key=lambda candidate: type(candidate) not in (MinCut, ConjugateGradients, InteriorCG)
        )
    elif len(candidates) > 1 and _is_costly_to_factorise(problem):
        candidates.sort(key=lambda candidate: candidate.name != ConjugateGradients.name)
    for candidate in candidates:
        if (reason := _get_subproblem_rejection(candidate, problem)) is None:
            return candidate
    if solver == "auto":
        raise Unsupported(f"No solver takes this problem. The last was CVXPY: {reason}.")
    raise Unsupported(
        f"The solver {candidate.name!r} cannot take this problem: {reason}. "
        "Use solver='auto' to get one that can."
    )


def _is_costly_to_factorise(problem: Problem) -> bool:
    """Return whether conjugate gradients beat a sparse factorisation, without features."""
    kernel = problem.data.gram
    row_count = len(kernel)
    if not kernel.is_sparse or row_count <= MAX_FACTORED_NODES or problem.width > 1:
        return False
    try:
        form = problem.form()
    except Unsupported:
        return False
    # The dual solvers take a solve, and a dense column, for each label.
    solve_count = len(form.columns if Direct().decline(problem) is None else form.labeled)
    matrix = form.quadratic
    max_solve_count = MAX_SOLVE_COUNT
    max_work = MAX_BANDWIDTH**2 * row_count
    if (sparse.triu(matrix, k=1).data > 0).any():  # A high order takes more iterations.
        max_solve_count = EXACT_ROWS**2 // row_count
        max_work = EXACT_ROWS**3
    # band_work is slow, so first try the lower bound from the node of highest degree.
    hub_work = (np.diff(matrix.indptr).max() - 1.0) ** 3 / 3
    return solve_count > max_solve_count or hub_work > max_work or band_work(matrix) > max_work
