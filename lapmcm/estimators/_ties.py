"""Classes that ADMM leaves to rounding, which the interior-point method orders along the graph."""

from dataclasses import replace

import numpy as np

from lapmcm._utils import Floats, collecting
from lapmcm.problems import Problem
from lapmcm.solvers import Result, Run, choose_solver, solve

#: A model may have collapsed if this share of the unlabelled rows has one class.
COLLAPSED_SHARE = 0.9
#: Or if this share of them has two leading scores within the tolerance.
TIED_SHARE = 0.01
TIE_TOLERANCE = 1e-5


def resolve_ties(problem: Problem, result: Result, run: Run) -> Result:
    """Return the interior-point method's result if a kink has tied many scores, else ``result``.

    ADMM leaves noise at a kink. The interior-point method stays inside each kink, which orders
    those rows along the graph, and a classifier needs that order to undo a collapse.
    """
    data = problem.data
    scores = np.delete(data.gram @ result.coef + result.intercept, data.labeled, axis=0)
    if not _has_tied_scores(scores) or problem.pieces()[0][1].form().is_smooth_on_graph:
        return result
    plan = choose_solver(problem, "auto", None, run)
    if not plan.has_interior_point:
        return result
    time_limit, verbose = run.limits()
    with collecting():
        second_result = solve(
            problem,
            plan.solver,
            tol=run.tol,
            max_iter=run.max_iter,
            time_limit=time_limit,
            verbose=verbose,
            state=run.state,
        )
    if second_result.status != "optimal":
        return result
    return replace(second_result, time=result.time + second_result.time)


def _has_tied_scores(scores: Floats) -> bool:
    if scores.shape[1] == 1:
        scores = np.column_stack([scores, np.zeros(len(scores))])
    second, first = np.sort(scores)[:, -2:].T
    largest_class_size = int(np.bincount(scores.argmax(axis=1)).max(initial=0))
    tie_count = int(np.count_nonzero(first - second < TIE_TOLERANCE))
    return largest_class_size > COLLAPSED_SHARE * len(scores) or tie_count > TIED_SHARE * len(
        scores
    )
