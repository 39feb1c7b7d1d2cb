"""The entry points that solve problems and return their results."""

import copy
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from lapmcm._utils import preserve_process_state
from lapmcm.kernels import Gram
from lapmcm.problems import Problem
from lapmcm.solvers._choice import DEFAULT_TOL, list_solvers
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Run
from lapmcm.solvers._scheduler import Scheduler
from lapmcm.solvers._solver import Solver
from lapmcm.solvers._state import State
from lapmcm.solvers._task import CompiledProblem, Task


@preserve_process_state
def solve(
    problem: Problem,
    solver: str | Solver = "auto",
    *,
    solver_options: dict[str, Any] | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = None,
    time_limit: float | None = None,
    verbose: int = 0,
    random_state: int | np.random.RandomState | None = None,
    warm_start: Result | None = None,
    state: State | None = None,
) -> Result:
    """Solve each column of a problem, and recompute the objective and the gap from the solution.

    Parameters
    ----------
    problem : Problem
    solver : str or Solver, default="auto"
        One of the solvers in the notes, a back end of CVXPY, or an instance of your own.
    solver_options : dict, optional
        Options for a back end, which override those set from ``tol`` and the limits. An unknown
        option is an error, except that CVXPY hands ProxQP only a few and drops the rest.
    tol : float, default=1e-7
        The bound on the relative duality gap of each column, as :class:`Result` defines it.
    max_iter : int, optional
        The most iterations for each column.
    time_limit : float, optional
        Seconds for all columns. The clock is read between iterations. No column is begun after
        the limit, and those that are left have the zero model.
    verbose : int, default=0
        1 reports progress, and 2 reports every iteration.
    random_state : int or RandomState, optional
        Seeds the order of coordinate descent.
    warm_start : Result, optional
        The result of a similar problem of the same size. "working-set" starts from it. So do
        "newton", "cd" and "sumt" if there is an intercept, and the interior-point solvers unless a
        term is conic or joint. The others start afresh.
    state : State, optional
        Keeps factorisations for the next solve that is given it.

    Returns
    -------
    Result

    Raises
    ------
    Unsupported
        If the solver that was asked for declines the problem. The message gives its reason.
    ValueError
        If the problem is infeasible or unbounded. The message names the terms at fault.
    MemoryError
        If the solver's matrices would not fit. A back end's are estimated before it runs.

    Warns
    -----
    ConvergenceWarning
        If the tolerance was not met. The result then holds the best point that was found.

    Notes
    -----
    "auto" takes the first of these solvers that does not decline. :func:`explain` gives the choice
    for a problem, and the reason of each solver that declines.

    "direct"
        Quadratic objectives with γ_A > 0, by one factorisation.
    "newton"
        Quadratic regularizers with γ_A > 0, as in LapMCM and LapSVM. It takes block pivots on the
        dual, whose size is that of the labels, and proximal Newton steps if they cycle.
    "mincut"
        TFMCM of order 0 with γ_A = 0, if the kernel has full rank on the distinct rows, by a
        maximum flow.
    "cg"
        As "newton", at any size, by Newton's method on the primal with preconditioned conjugate
        gradients. On an exact kernel that is singular it can stop short.
    "interior-point"
        Any mix of terms on non-negative, second-order, exponential and power cones, joint ones
        too. Above 5000 rows it declines a low-rank kernel and a graph without features.
    "interior-cg"
        The same, but for terms on λ itself, on a low-rank kernel or a graph without features.
        Conjugate gradients solve its steps. One cone over all edges, as in a log-sum-exp of all
        differences, takes many more steps than a cone for each edge.
    "splitting"
        All that those two take, semidefinite cones, and terms given by a prox or a gradient. It
        is ADMM, and can solve many problems at once: see :func:`solve_many`.
    "cd" and "sumt"
        As "newton", by coordinate descent, and by lowering a penalty on the intercept in rounds.
        They run only if asked for by name.
    "working-set"
        The feature selector, unless a term is on the weights themselves, by the interior-point
        method on a growing set of features.
    "cvxpy"
        Anything convex, by Clarabel. Without ``solver_options``, SCS takes over if Clarabel breaks
        down or does not fit in memory.

    There are two exceptions to that order. Above 2000 rows, "cg" and "interior-cg" come first if
    the kernel's rank is under a fifth of the rows, and "cg" if the graph has no features and is
    costly to factorise. And "splitting" comes before the interior-point solvers where it is
    estimated to be quicker.

    Any installed back end of CVXPY works by name. ``tol``, ``max_iter`` and ``time_limit`` reach
    "clarabel", "osqp", "ecos", "scs", "piqp", "qoco", "proxqp" and "highs". ECOS, PIQP, QOCO and
    ProxQP have no clock, so they get as many iterations as the time of a first one allows. Ctrl-C
    stops every solver, though Clarabel and HiGHS finish their solve first, and SCS misses it
    during its first factorisation.

    In a joint problem, the interior-point solvers precondition conjugate gradients with one n × n
    factor for all columns. If the graph term is neither joint nor quadratic, each column needs a
    factor of its own. Constraints that couple the columns differently in each row, as a simplex
    does, take many more iterations. Beside a joint term, any use of λᵀKλ but ``KernelNorm`` goes
    to CVXPY, without a gap.

    A problem with a concave penalty or a difference of terms is solved in rounds. The first has
    the convex terms alone. Each further one puts tangents at the last solution in the place of
    the concave parts, so the objective never rises. There are at most ``max_iter`` rounds, by
    default 100.
    """
    run = Run(tol, max_iter, time_limit, verbose, random_state, warm_start, state)
    list_solvers(solver, solver_options)  # Refuse a wrong name before any term is compiled.
    (result,) = Scheduler(solver, solver_options, run).solve([Task(CompiledProblem(problem))])
    return result


@preserve_process_state
def solve_many(
    problems: Iterable[Problem],
    solver: str | Solver = "auto",
    *,
    solver_options: dict[str, Any] | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = None,
    time_limit: float | None = None,
    verbose: int = 0,
    random_state: int | np.random.RandomState | None = None,
    state: State | None = None,
) -> list[Result]:
    """Solve many problems, those on one kernel and graph as a batch wherever that is quicker.

    The solver "splitting" takes each column of each problem as one column of a matrix, so that one
    eigendecomposition serves them all. The other problems share their factorisations, and each
    starts from the last solution on the same labelled rows.

    Parameters
    ----------
    problems : iterable of Problem
    solver, solver_options, tol, max_iter, verbose, random_state, state
        As in :func:`solve`.
    time_limit : float, optional
        For all of them together.

    Returns
    -------
    list of Result
        Each is certified as by :func:`solve`. Its ``time`` has an equal share of its batch's.

    Notes
    -----
    The problems of a batch have one kernel, and terms with the same operators. They may differ in
    their labels, all weights, and such hyperparameters as the width of a dead zone. Batches that
    differ only in their built-in losses share the eigendecomposition. A loss of your own that needs
    cones makes a batch for each set of labels. Memory is bounded: finished columns leave the batch,
    and a large one is cut into blocks of about 250 MB.

    "auto" estimates the time of each method from the numbers of rows, labels, edges and columns.
    The interior-point method keeps small problems and most single fits with a kink, and it
    finishes any column on which the splitting has come to cost more.

    Columns go one by one if there are only a few, if there is no kernel norm, or if a term reads λ
    itself. Problems that are not convex make a batch for each round. With a low-rank kernel on many
    rows, or above 5000 rows without features, a batch runs on conjugate gradients. It then needs at
    least three columns, terms without cones, and a ``tol`` of at least 1e-4.

    Searches solve their folds in batches too, but in single precision, and only until the held-out
    values have settled and no class can change. Above 5000 rows they batch every term but one with
    many rows that each link several of its own variables, such as total generalised variation.

    A heavy ℓ1 term can give most rows one value, so that rounding decides their classes. A
    classifier with ``solver="auto"`` then solves again by the interior-point method, which orders
    such rows along the graph. Neither this function nor the folds of a search do so.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm import TFMCM
    >>> from lapmcm.model_selection import hide_labels
    >>> from lapmcm.solvers import solve_many
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> problems = [TFMCM(gamma_i=weight).to_problem(X, y) for weight in (0.01, 0.1, 1)]
    >>> [result.status for result in solve_many(problems)]
    ['optimal', 'optimal', 'optimal']
    """
    tasks = [Task(CompiledProblem(problem)) for problem in _share_kernels(problems)]
    run = Run(tol, max_iter, time_limit, verbose, random_state, None, state or State(len(tasks)))
    return list(Scheduler(solver, solver_options, run).solve(tasks))


def _share_kernels(problems: Iterable[Problem]) -> Iterator[Problem]:
    """Give equal kernel matrices one object, by which batches and factorisations know them."""
    known: dict[Gram, Gram] = {}
    for problem in problems:
        if not isinstance(problem, Problem):
            raise TypeError(f"Give instances of Problem, as from to_problem; got {problem!r}.")
        if (gram := problem.data.gram) not in known:
            known[gram] = next((each for each in set(known.values()) if each.equals(gram)), gram)
        if known[gram] is not gram:
            (data := copy.copy(problem.data)).gram = known[gram]
            problem = problem.replace(data=data)
        yield problem
