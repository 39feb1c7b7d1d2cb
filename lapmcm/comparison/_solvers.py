"""One call that runs and judges every solver."""

import copy
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lapmcm._utils import check_count, check_number, collecting, preserve_process_state, warn_of
from lapmcm.comparison._naming import summary_of
from lapmcm.comparison._solver_specs import solver_specs
from lapmcm.comparison._table import Comparison, Comparisons, Row
from lapmcm.comparison._worker import Worker
from lapmcm.estimators import ProblemLearner
from lapmcm.fitting import PreparedFit, prepare, read_inputs
from lapmcm.problems import Problem
from lapmcm.solvers import (
    BACKENDS,
    DEFAULT_TOL,
    FAST_SOLVERS,
    FEASIBLE,
    Result,
    Solver,
    agreement,
    get_rejection_reason,
    select_single_solver,
    solve,
)

#: Seconds past the time limit in which a solver may still hand in its best point.
_GRACE = 1.0
#: Returns what a result says of the training rows, and whether that is classes.
Predict = Callable[[Result], tuple[Any, bool]]


@preserve_process_state
def compare_solvers(
    model: Any,
    X: Any = None,
    y: Any = None,
    solvers: Any = None,
    repeats: int = 3,
    time_limit: float | None = None,
    *,
    tol: float | None = None,
    max_iter: int | None = None,
    **fit_params: Any,
) -> Any:
    """Run solvers on one and the same problem, and recompute what each achieved.

    Parameters
    ----------
    model : estimator or Problem, or a list or dict of them
        It gives the problem, and does not change.
    X, y, **fit_params
        As in ``fit``. A Problem needs none.
    solvers : list or dict, optional
        Each is a name, a Solver, or a pair of either with its options, as in
        ``("osqp", {"polishing": False})`` or ``("cd", {"tol": 1e-3})``. A dict names the rows. In
        a list, entries of one solver are named by the options that differ, as in "cd(tol=0.001)".
        By default every built-in solver that takes the problem, and the model's own.
    repeats : int, default=3
        The quickest of this many runs counts. Imports and compiling come before them.
    time_limit : float, optional
        Seconds for each run. With a limit, solvers run in a second process, so that one that
        hangs or crashes can be stopped.
    tol, max_iter : optional
        By default the estimator's, or else those of :func:`~lapmcm.solvers.solve`.

    Returns
    -------
    Comparison, or Comparisons for several problems
        A solver that declines, fails, overruns or falsely claims the optimum has a row that says
        so. :class:`~lapmcm.comparison.Row` describes the columns.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm import LapSVM, compare_solvers
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(60, noise=0.1, random_state=0)
    >>> problem = LapSVM(gamma_a=0.01).to_problem(X, hide_labels(truth, share=0.3, random_state=0))
    >>> table = compare_solvers(problem, solvers=["cd", ("cd", {"tol": 0.01}), "clarabel"])
    >>> [(row.solver, row.status) for row in table]
    [('cd', 'optimal'), ('cd(tol=0.01)', 'optimal'), ('clarabel', 'optimal')]
    """
    check_count("repeats", repeats)
    if isinstance(model, list | tuple | Mapping):
        named = model if isinstance(model, Mapping) else dict(enumerate(model))
        shared = X, y, solvers, repeats, time_limit
        options: dict[str, Any] = {"tol": tol, "max_iter": max_iter} | fit_params
        return Comparisons(
            list(named), [compare_solvers(m, *shared, **options) for m in named.values()]
        )

    deadline = None if time_limit is None else check_number("time_limit", time_limit) + _GRACE
    started = perf_counter()
    problem, prepared = _stated(model, X, y, fit_params)
    shared_time = 0.0 if prepared is None else perf_counter() - started
    select_single_solver(
        problem, "auto"
    )  # A term that cannot be stated is the caller's error, and no solver's.

    usual = {"tol": DEFAULT_TOL, "max_iter": None, "random_state": None}
    limits: dict[str, Any] = {name: getattr(model, name, value) for name, value in usual.items()}
    given = {"tol": tol, "max_iter": max_iter, "time_limit": time_limit}
    limits |= {name: value for name, value in given.items() if value is not None}
    specs = solver_specs(
        problem, _every_solver(model) if solvers is None else solvers, prepared and model
    )
    rows, tols = [], {name: (limits | each.limits)["tol"] for name, each in specs.items()}
    with closing(Worker(deadline)) as worker:
        for name, (solver, own, _) in specs.items():
            try:
                if (reason := get_rejection_reason(solver, problem)) is None:
                    solver = prepared.adapt(solver) if prepared and prepared.adapt else solver
                    result = _quickest(worker, problem, solver, limits | own, repeats)
                    rows.append(_row(name, result, shared_time))
                elif solvers is not None:
                    rows.append(Row(name, "declined", note=reason))
            except TimeoutError:
                rows.append(Row(name, "time_limit", note=f"killed after {deadline:g} s"))
            except Exception as error:
                rows.append(Row(name, "error", note=summary_of(error)))
    predict = partial(_decisions, problem) if prepared is None else partial(_answers, prepared)
    return Comparison(_judged(rows, predict, tols))


def _stated(model: Any, X: Any, y: Any, fit_params: Any) -> tuple[Problem, PreparedFit | None]:
    if isinstance(model, ProblemLearner):
        prepared = prepare(read_inputs(model, X, y, **fit_params))
        return prepared.problem, prepared
    if not isinstance(model, Problem):
        raise TypeError(
            f"model must be a Problem, or an estimator that has to_problem; got {model!r}. Of a "
            "search, pass its best_estimator_."
        )
    if X is not None or y is not None or fit_params:
        raise TypeError("A Problem holds its data. Pass the rest by name, as in solvers=[...].")
    return model, None


def _every_solver(model: Any) -> list[Any]:
    built_in, own = [*FAST_SOLVERS, *BACKENDS], getattr(model, "solver", "auto")
    return built_in if own in ("auto", "cvxpy", *built_in) else [*built_in, own]


def _quickest(
    worker: Worker, problem: Problem, solver: Solver, limits: dict[str, Any], repeats: int
) -> Result:
    worker.call(_warm_up, solver, timed=False)
    results = [worker.call(_solve_afresh, problem, solver, limits)]
    while len(results) < repeats and results[0].status != "time_limit":
        results.append(worker.call(_solve_afresh, problem, solver, limits))
    return min(results, key=lambda result: result.time)


def _warm_up(solver: Solver) -> None:
    solver.warm_up()


def _solve_afresh(problem: Problem, solver: Solver, limits: dict[str, Any]) -> Result:
    with collecting() as diagnostics:
        result = solve(copy.copy(problem), solver, **limits)
    warn_of(diagnostics, ignored=(ConvergenceWarning,))  # The table shows the status.
    return result


def _row(name: str, result: Result, shared_time: float) -> Row:
    times = shared_time + result.setup_time, result.time - result.setup_time
    evidence = result.n_iter, result.objective, result.gap, result.violation
    return Row(name, result.status, *times, *evidence, result=result)


def _answers(prepared: PreparedFit, result: Result) -> tuple[Any, bool]:
    fit = prepared.finish(result)
    if fit.support is not None:
        return fit.support, True
    return fit.attributes["transduction_"], "classes_" in fit.attributes


def _decisions(problem: Problem, result: Result) -> tuple[Any, bool]:
    data = problem.data
    values = data.gram @ result.coef + result.intercept
    if (
        problem.epsilon is not None
        or not np.isin(np.nan_to_num(data.targets, nan=1), (-1, 1)).all()
    ):
        return values, False
    return values.argmax(axis=1) if data.classes and data.n_columns > 1 else values > 0, True


def _judged(rows: list[Row], predict: Predict, tols: dict[str, float]) -> list[Row]:
    """Compare each row with the best feasible solution."""
    solved = [row for row in rows if row.result is not None]
    best = min(solved, key=lambda row: (row.violation > FEASIBLE, row.objective), default=None)
    if best is None or best.result is None:
        return rows
    expected, are_classes = predict(best.result)

    def judged(row: Row) -> Row:
        if row.result is None:
            return row
        found, excess = predict(row.result)[0], row.objective - best.objective
        if are_classes:
            agrees = found == expected
        else:
            spread = np.ptp(expected, axis=0)
            agrees = np.abs(found - expected) <= 1e-3 * spread + 1e-9 * np.abs(expected)
        row = replace(row, distance=excess / (abs(best.objective) or 1.0), agreement=agrees.mean())
        is_beaten = excess > agreement(best.objective, tols[row.solver])
        if row.result and row.result.claimed and (is_beaten or row.violation > FEASIBLE):
            fault = f"{best.solver} is better" if is_beaten else "it is infeasible"
            return replace(row, status="false claim", note=f"claimed the optimum, but {fault}")
        return row

    return [judged(row) for row in rows]
