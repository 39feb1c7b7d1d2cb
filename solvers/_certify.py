"""The duality gap of a point that the user supplies."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from lapmcm._utils import Floats
from lapmcm.problems import Point, Problem
from lapmcm.solvers._certificate import UNKNOWN, measure
from lapmcm.solvers._choice import DEFAULT_TOL, choose_solver
from lapmcm.solvers._convex import check_multipliers, status_of
from lapmcm.solvers._pieces import solve_pieces
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution
from lapmcm.solvers._summary import summarise


def certify(
    problem: Problem,
    coef: ArrayLike,
    intercept: ArrayLike = 0.0,
    eta: ArrayLike | None = 0.0,
    *,
    multipliers: Mapping[str, ArrayLike] | None = None,
    tol: float = DEFAULT_TOL,
) -> Result:
    """Return the objective at any point, with a bound on how far it is above the optimum.

    Parameters
    ----------
    problem : Problem
    coef : array-like of shape (n,) or (n, n_columns)
        λ.
    intercept, eta : float or array-like of shape (n_columns,), default=0
    multipliers : dict of str to array-like, optional
        As :class:`Solution` defines them. With them nothing is solved, and the gap is only as tight
        as they are good. Without them the problem is solved for a bound, so that the gap is the
        point's true distance from the optimum.
    tol : float, default=1e-7

    Returns
    -------
    Result
        Its ``status`` is "optimal" if the gap is within ``tol``, "unverified" if there are
        no multipliers for a bound, and otherwise "inaccurate".

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm import LapSVM
    >>> from lapmcm.model_selection import hide_labels
    >>> from lapmcm.solvers import certify, solve
    >>> X, truth = make_moons(60, noise=0.1, random_state=0)
    >>> problem = LapSVM().to_problem(X, hide_labels(truth, per_class=5, random_state=0))
    >>> best = solve(problem)
    >>> certify(problem, best.coef, best.intercept, multipliers=best.multipliers).status
    'optimal'
    >>> certify(problem, 0.9 * best.coef, best.intercept).gap > 0.01
    True
    """
    if not problem.is_convex:
        raise ValueError("A concave penalty leaves no bound. Certify problem.convex_at(f).")
    run, pieces, points = Run(tol), problem.pieces(), _points(problem, coef, intercept, eta)
    bounds = [UNKNOWN] * problem.n_solutions
    if multipliers is None:
        plan = choose_solver(problem, "auto", None, run)
        solver = plan.fallback or plan.solver
        outcomes = solve_pieces(pieces, solver, Run(tol / 10))
        bounds = [each.measurement.certificate for _, each in sorted(outcomes.items())]
    measurements = {}
    for columns, stated_piece in pieces:
        piece = _select_version(stated_piece, multipliers or {})
        for index, column in enumerate(columns[: piece.n_solutions]):
            given = {name: _of_column(z, column) for name, z in (multipliers or {}).items()}
            solution = Solution(**vars(points[column]), multipliers=given)
            check_multipliers(piece, index, solution, "The multipliers")
            measurements[column] = measure(piece, index, solution, bounds[column])
    ordered = [measurements[column] for column in sorted(measurements)]
    statuses = (status_of(each, run) for each in ordered)
    status = next((each for each in statuses if each != "optimal"), "optimal")
    return summarise(problem, "given", status, ordered, run)


def _select_version(problem: Problem, multipliers: Mapping[str, ArrayLike]) -> Problem:
    """Return the problem, or its conic version if a term's multipliers have another size."""
    conics = {
        name: forms[0].presolved.conic for name, forms in problem.get_canonical_forms().items()
    }
    has_matching_sizes = all(
        len(_of_column(z, 0)) == len(conics[name].offset)
        for name, z in multipliers.items()
        if name in conics and conics[name].functions
    )
    return problem if has_matching_sizes else problem.get_conic_version()


def _points(
    problem: Problem, coef: ArrayLike, intercept: ArrayLike, eta: ArrayLike | None
) -> list[Point]:
    coef = np.asarray(coef, float)
    shape = problem.data.gram.n_coefficients, problem.data.n_columns
    scalars = [
        np.asarray(0.0 if each is None else each, float).ravel() for each in (intercept, eta)
    ]
    is_shaped = coef.shape in (shape, shape[: 1 + (shape[1] > 1)])
    if not (is_shaped and {len(each) for each in scalars} <= {1, shape[1]}):
        raise ValueError(
            f"coef must have shape {shape}, and intercept and eta an entry for each column; coef "
            f"has shape {coef.shape}."
        )
    if not all(np.isfinite(each).all() for each in (coef, *scalars)):
        raise ValueError("The point holds NaN or infinity.")
    if scalars[0].any() and not problem.fit_intercept:
        raise ValueError("This problem has no intercept. Leave it at 0.")
    b, eta = (np.broadcast_to(each, shape[1]) for each in scalars)
    points = Point(coef.reshape(shape).T.ravel(), b, eta).by_column(shape[1])
    return [Point.joined(points)] if problem.width > 1 else points


def _of_column(multipliers: ArrayLike, column: int) -> Floats:
    """Return one column's multipliers, without the NaN that marks its unknown labels."""
    z = np.atleast_1d(np.asarray(multipliers, float))
    z = z[:, column] if z.ndim == 2 else z
    return z[~np.isnan(z)]
