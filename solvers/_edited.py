"""The result of a CVXPY statement that the user has changed and solved."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lapmcm._utils import warn
from lapmcm.problems import Point, Problem, Unsupported
from lapmcm.solvers._certificate import measure
from lapmcm.solvers._certify import certify
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution
from lapmcm.solvers._summary import summarise

if TYPE_CHECKING:
    import cvxpy as cp

    from lapmcm.problems.reference import SolvedColumn

_ColumnAndProgram = tuple["SolvedColumn", "cp.Problem"]
#: How far f may be from Kλ: more than a back end's default tolerance, and far less than the
#: difference that another X would make.
_MATCH_TOL = 1e-2
#: A gap above this is looser than the default tolerance of any back end, and gets a warning.
_MAX_SILENT_GAP = 1e-3


def has_edits(programs: Sequence["cp.Problem"]) -> bool:
    """Return whether any program is not one that ``to_cvxpy`` returned."""
    return not all(getattr(program, "lapmcm_is_unedited", False) for program in programs)


def result_of_edited(problem: Problem, programs: Sequence["cp.Problem"], tol: float) -> Result:
    """Return the result at the solution of CVXPY programs that together hold all columns.

    Without edits, the point is certified on ``problem``. An edited program has no proved bound.
    """
    from lapmcm.problems.reference import solved_columns

    columns = [(column, each) for each in programs for column in solved_columns(each)]
    if len(columns) != problem.data.n_columns:
        raise ValueError(
            f"Got {len(columns)} problems, where these labels make {problem.data.n_columns}. With "
            "more than two classes, pass a list with one for each positive_class, in sorted order, "
            "or a single problem that you have made of them all."
        )
    points = [_point(problem, *each) for each in _in_order(problem, columns)]
    # Programs that were solved only as parts of another have values, and no status.
    statuses = [program.status for program in programs]
    has_stopped_short = bool(set(statuses) - {"optimal", None})
    if has_stopped_short:
        warn(f"CVXPY stopped short: {statuses}.", ConvergenceWarning)
    result = None if has_edits(programs) else _certify_points(problem, points, tol)
    if result is None:
        status = "inaccurate" if has_stopped_short else "unverified"
        result = _summarise_without_bound(problem, programs, points, status, tol)
    elif not has_stopped_short and max(result.gap, result.violation) > max(tol, _MAX_SILENT_GAP):
        warn(
            f"CVXPY's solution has gap {result.gap:.1e} and violation {result.violation:.1e} on "
            f"this estimator's problem, with tol={tol:g}. Solve it with tighter tolerances, and "
            "keep the estimator's parameters.",
            ConvergenceWarning,
        )
    statistics = [program.solver_stats for program in programs if program.solver_stats]
    return replace(
        result,
        solver=statistics[0].solver_name.lower() if statistics else "cvxpy",
        claimed=set(statuses) == {"optimal"},
        terms=result.terms | {"edits": result.terms.get("edits", 0.0)},
        n_iter=max((entry.num_iters or 0 for entry in statistics), default=0),
        time=sum(entry.solve_time or 0.0 for entry in statistics),
        history=[],
    )


def _certify_points(problem: Problem, points: list[Point], tol: float) -> Result | None:
    """Return the certified result, or None if the problem has no dual, as with integers."""
    try:
        for _, piece in problem.pieces():
            piece.form()
    except Unsupported:
        return None
    coef = np.column_stack([point.coef for point in points])
    intercepts = [point.intercept for point in points]
    return certify(problem, coef, intercepts, [point.eta for point in points], tol=tol)


def _summarise_without_bound(
    problem: Problem, programs: Sequence["cp.Problem"], points: list[Point], status: str, tol: float
) -> Result:
    """Return a result with the programs' objective, whose excess is the term "edits"."""
    measurements = {}
    for columns, piece in problem.pieces():
        piece_points = [points[column] for column in columns]
        if problem.width > 1:
            piece_points = [Point.joined(piece_points)]
        for index, point in enumerate(piece_points):
            measurements[columns[index]] = measure(piece, index, Solution(**vars(point)))
    ordered = [measurements[column] for column in sorted(measurements)]
    result = summarise(problem, "cvxpy", status, ordered, Run(tol))
    objective = float(sum(p.objective.value if p.value is None else p.value for p in programs))
    return replace(
        result,
        objective=objective,
        terms=result.terms | {"edits": objective - result.objective},
        gap=np.nan,
        dual_residual=np.nan,
    )


def _in_order(problem: Problem, columns: list[_ColumnAndProgram]) -> list[_ColumnAndProgram]:
    """Return the columns in the order of the targets they were stated for, if that is clear."""
    found = {np.asarray(each[0].targets, float).tobytes(): each for each in columns}
    wanted = [each.tobytes() for each in problem.data.targets.T]
    is_clear = sorted(found) == sorted(wanted)
    return [found[key] for key in wanted] if is_clear else columns


def _point(problem: Problem, column: "SolvedColumn", program: "cp.Problem") -> Point:
    values, gram = column.values, problem.data.gram
    is_inverse = not {"w", "coef"} & set(values)
    if "f" not in values or (is_inverse and column.targets is None):
        raise ValueError(
            "The problem has no variables f and w. Start from to_cvxpy(form='primal'), and keep "
            "its constraints."
        )
    fits = values["f"].size == problem.data.n_rows and (
        values["coef"].size == gram.n_coefficients
        if "coef" in values
        else is_inverse or values["w"].size == len(problem.factor().scales)
    )
    point, f = column.point(problem) if fits else None, values["f"]
    if fits and point is None:
        raise ValueError(f"The problem has no solution (status {program.status}). Solve it first.")
    if not point or np.abs(gram @ point.coef - f).max() > _MATCH_TOL * (1 + np.ptp(f)):
        raise ValueError(
            "The problem's f does not belong to this kernel. Pass the same X, and keep the same "
            "parameters, as for to_cvxpy."
        )
    return point
