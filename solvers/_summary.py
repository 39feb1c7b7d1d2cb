"""Combine the measured solutions of all columns into one result."""

from collections.abc import Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lapmcm._utils import Floats, warn
from lapmcm.problems import Data, Problem
from lapmcm.solvers._certificate import Measurement
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Run

FINISHED_STATUSES = ("optimal", "stationary")
STATUS_REMEDIES = {
    "max_iter": "Raise max_iter.",
    "time_limit": "Raise time_limit. A class that was not begun in time has the zero model.",
    "failed": "It returned no point, so the model is zero. Raise its limits, or change solver.",
}
LOOSE_REMEDY = "solver_options set a tolerance that is too loose for it. Drop that, or raise tol."
NO_BOUND_REMEDY = (
    "Its multipliers prove no bound. Remove nearly collinear variables from the terms, raise "
    "gamma_a, or try another solver."
)
GENERAL_REMEDY = "Raise tol or gamma_a, scale X, or try another solver."


def combine_statuses(statuses: Sequence[str]) -> str:
    """Return the status of the first column that is not finished, or else the common one."""
    return next((status for status in statuses if status not in FINISHED_STATUSES), statuses[0])


def warn_if_unfinished(result: Result, measurements: Sequence[Measurement], tol: float) -> None:
    """Issue a ConvergenceWarning, with its remedy, if the solver stopped short of ``tol``."""
    if result.status in (*FINISHED_STATUSES, "unverified"):
        return
    gap = np.fmax.reduce([result.gap, *(measurement.error for measurement in measurements)])
    remedy = GENERAL_REMEDY
    if any(np.isneginf(measurement.certificate.dual) for measurement in measurements):
        gap = np.nan
        remedy = NO_BOUND_REMEDY
    elif any(measurement.solution.status == "loose" for measurement in measurements):
        remedy = LOOSE_REMEDY
    warn(
        f"The solver {result.solver!r} stopped short of tol={tol:g}, with status "
        f"{result.status!r} and gap {gap:.1e}. " + STATUS_REMEDIES.get(result.status, remedy),
        ConvergenceWarning,
    )


def summarise(
    problem: Problem, solver: str, status: str, measurements: list[Measurement], run: Run
) -> Result:
    """Return the result, from one measurement for each column, or one for a joint problem."""
    data = problem.data
    solutions, evaluations, certificates, *_ = zip(*measurements, strict=True)
    points = [point for each in solutions for point in each.by_column(problem.width)]
    models = [model for each in evaluations for model in each.columns]
    objective = sum(evaluation.objective for evaluation in evaluations)
    dual, residual, _ = np.sum(certificates, axis=0)
    varying, scale = np.sum([(each.varying, each.scale) for each in measurements], axis=0)
    margins = [{"m": each.margins} if "q" in each.slacks else {} for each in models]
    variables = evaluations[0].variables
    if len(evaluations) > 1:
        by_column = [{k: v[..., 0] for k, v in each.variables.items()} for each in evaluations]
        variables = _stacked(data, by_column)
    is_truncated = data.gram.is_kernel and not problem.has_kernel_norm
    return Result(
        solver=solver,
        status=status,
        claimed=all(solution.status == "optimal" for solution in solutions),
        objective=objective,
        violation=max(evaluation.violation for evaluation in evaluations),
        gap=float(abs(varying - dual) / scale) if np.isfinite(dual) else np.nan,
        dual_residual=float(residual / scale) if np.isfinite(dual) else np.nan,
        n_iter=max((step.iteration for step in run.history), default=0),
        time=run.elapsed,
        setup_time=run.setup_time,
        history=run.history,
        terms={name: sum(each.terms[name] for each in evaluations) for name in problem.terms},
        coef=np.column_stack([point.coef for point in points]),
        intercept=np.array([point.intercept for point in points]),
        eta=None if problem.epsilon is None else np.array([point.eta for point in points]),
        multipliers=_stacked(data, [solution.multipliers for solution in solutions]),
        slacks=_stacked(data, [model.slacks for model in models]),
        margins=_stacked(data, margins).get("m"),
        variables=variables,
        rank=problem.factor().rank if is_truncated else None,
    )


def _stacked(data: Data, columns: list[dict[str, Floats]]) -> dict[str, Floats]:
    """Stack the arrays that have the same name and shape in all columns, along a last axis."""
    names = [name for name in columns[0] if all(name in each for each in columns)]
    found = {name: _on_all_labels(data, [each[name] for each in columns]) for name in names}
    alike = [name for name in names if len(set(map(np.shape, found[name]))) == 1]
    return {name: np.stack(found[name], axis=-1) for name in alike}


def _on_all_labels(data: Data, columns: list[Floats]) -> list[Floats]:
    """Expand arrays over each column's known labels to all labels, with NaN at the unknown ones."""
    for n_sides in (1, 2) if np.isnan(data.targets).any() else ():
        is_known = np.tile(~np.isnan(data.targets.T), n_sides)
        if list(map(np.shape, columns)) == [(count,) for count in is_known.sum(axis=1)]:
            whole = np.full(is_known.shape, np.nan)
            whole[is_known] = np.concatenate(columns)
            return list(whole)
    return columns
