"""Checks for your own regularizers and solvers, against the CVXPY reference."""

import copy
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from sklearn.base import clone

from lapmcm._check_problems import Trial, trials
from lapmcm._inputs import MissingNodeData
from lapmcm._utils import Floats, collecting
from lapmcm.estimators import (
    TFMCM,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSRegressor,
    LapSVM,
    ProblemLearner,
    TFMCMRegressor,
)
from lapmcm.problems import (
    FunctionRegularizer,
    Problem,
    Regularizer,
    is_joint,
    members_of,
)
from lapmcm.solvers import (
    DEFAULT_TOL,
    FEASIBLE,
    Result,
    Solver,
    agreement,
    explain,
    get_rejection_reason,
    list_solvers,
    solve,
)


def check_regularizer(
    regularizer: Regularizer, node_data: Callable[[Floats], Any] | None = None
) -> None:
    """Check a regularizer on small problems of LapRLS, LapSVM, LapMCM, TFMCM and their variants.

    It must be convex, survive ``clone`` and pickle, keep no state, and give the same optimum
    through CVXPY and through every fast solver that takes it. A difference of terms or a
    :class:`~lapmcm.problems.Reweighted` term must descend to a stationary point instead, and the
    convex problem of the last round is checked in the same way. A prox or a gradient must agree
    with the value.

    Parameters
    ----------
    regularizer : Regularizer
    node_data : callable, optional
        Makes a fit's ``node_data`` from its X. Without it, each name that the regularizer asks
        for is a vector of 0 and 1.

    Raises
    ------
    ValueError
        If it cannot be stated, is not convex, or has a prox or a gradient that its value refutes.
    AssertionError
        For any other fault.
    """
    try:
        before = pickle.dumps(vars(regularizer))
    except Exception as error:
        raise AssertionError(f"The parameters of {regularizer!r} do not pickle: {error}") from error
    for label, model, X, y in _cases():
        model = clone(model.set_params(regularizer=regularizer))
        given = node_data(X) if node_data else _random_node_data(model, X, y)
        if isinstance(model, LapMCMSelector) and _functions_in(regularizer):
            continue  # The splitting needs a kernel.
        problem = model.to_problem(X, y, node_data=given)
        if isinstance(model, LapMCM):  # The functions are the same in every learner.
            for term in _functions_in(problem.active_terms["graph"]):
                _check_function(term, problem)
        result = _result(model, "auto", X, y, node_data=given)
        for columns, piece in problem.pieces():
            if not piece.is_convex:
                _require_descent(label, result, columns[0])
                piece = piece.convex_at((piece.data.gram @ result.coef[:, columns]).T.ravel())
            _check_solvers(label, piece, result if piece is problem else None)
    if pickle.dumps(vars(regularizer)) != before:
        raise AssertionError(f"{regularizer!r} changed in fit. Keep only hyperparameters on it.")


def check_solver(solver: Solver | str) -> list[str]:
    """Check a solver against CVXPY, on small problems of every kind that it accepts.

    It is offered the problems of LapRLS, LapSVM, LapMCM, TFMCM and their variants, and then every
    combination of a kernel, a loss, a regularizer, an intercept and a bound h. Of the combinations
    that it accepts, it solves enough to cover each pair of these choices. Unless it declines them,
    they come with weights, several columns, offsets, unequal bounds on the multipliers, a term's
    own graph, and terms that are not built in.

    Each objective must be within 1e-6 of CVXPY's, relatively, plus 1e-9, at a feasible point.

    Parameters
    ----------
    solver : Solver or str

    Returns
    -------
    list of str
        The problems that it solved.

    Raises
    ------
    AssertionError
        If it misses an optimum, raises an error, or declines every problem.
    """
    takers, solved = list_solvers(solver), []

    def accepts(problem: Problem) -> bool:
        return any(get_rejection_reason(candidate, problem) is None for candidate in takers)

    for label, model, X, y in _cases():
        if accepts(_problem_of_case(label)):
            with _blaming_the_solver(label):
                result = _result(model, solver, X, y)
            _require_agreement(label, result, _optimum_of_case(label))
            solved.append(label)
    for trial in trials(accepts):
        with _blaming_the_solver(str(trial)), collecting():
            result = solve(copy.copy(trial.problem()), solver)
        is_certified = result.status == "optimal" and result.gap <= DEFAULT_TOL
        if not is_certified:
            _require_agreement(str(trial), result, _optimum_of_trial(trial))
        solved.append(str(trial))
    if not solved:
        raise AssertionError("The solver declined every problem, so nothing was checked.")
    return solved


@contextmanager
def _blaming_the_solver(label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise AssertionError(f"{label}: the solver accepts it, and raises {error!r}.") from error


@cache
def _problem_of_case(label: str) -> Problem:
    return next(model.to_problem(X, y) for name, model, X, y in _cases() if name == label)


@cache
def _optimum_of_case(label: str) -> float:
    return next(_result(m, "cvxpy", X, y).objective for name, m, X, y in _cases() if name == label)


@cache
def _optimum_of_trial(trial: Trial) -> float:
    with collecting():
        return solve(trial.problem(), "cvxpy").objective


def _random_node_data(model: ProblemLearner, X: Any, y: Any) -> dict[str, Any]:
    """Return a vector of 0 and 1 for each name in ``node_data`` that the model's terms ask for."""
    found: dict[str, Any] = {}
    while True:
        try:
            # Reading this property states every term, which raises if a name is missing.
            model.to_problem(X, y, node_data=found).convex_at().has_own_variables  # noqa: B018
        except ValueError as error:
            if not isinstance(missing := error.__cause__, MissingNodeData):
                raise
            found[missing.args[0]] = np.random.default_rng(len(found)).integers(2, size=len(X))
        else:
            return found


def _functions_in(term: Any) -> list[FunctionRegularizer]:
    own = [term] if isinstance(term, FunctionRegularizer) else []
    return own + [found for each in members_of(term) for found in _functions_in(each)]


def _check_function(term: FunctionRegularizer, problem: Problem) -> None:
    columns = (problem.data.n_columns,) if is_joint(term) else ()
    function = term.function((term.checked_operator(term.graph).shape[0], *columns))
    function.check(np.geomspace(1e-3, 1e2, 30))


def _require_descent(label: str, result: Result, column: int) -> None:
    objectives = [step.objective for step in result.history if step.column == column]
    if result.status != "stationary" or (np.diff(objectives) > 0).any():
        raise AssertionError(f"{label}: it ends as {result.status!r}, after {objectives}.")


def _check_solvers(label: str, problem: Problem, fit_result: Result | None) -> None:
    """Compare each solver with the reference. ``fit_result`` stands for its solver's solve."""
    with collecting():  # The statuses are checked instead.
        has_statement = get_rejection_reason(list_solvers("cvxpy")[0], problem) is None
        reference = solve(problem, "cvxpy" if has_statement else "auto")
        # A term with integer variables has no bound, so the reference's claim is all there is.
        if not (
            reference.status == "optimal"
            or (reference.status == "unverified" and reference.claimed)
        ):
            raise AssertionError(f"{label}: {reference.solver} ends as {reference.status!r}.")
        for solver in sorted(set(explain(problem).accepted) - {reference.solver}):
            if fit_result is not None and fit_result.solver == solver:
                result = fit_result
            else:
                result = solve(copy.copy(problem), solver)
            _require_agreement(label, result, reference.objective)


def _cases() -> Iterator[tuple[str, ProblemLearner, Any, Any]]:
    random = np.random.default_rng(0)
    classes = np.arange(45) % 3
    X = random.normal(size=(45, 4)) + 2 * np.eye(4)[classes]
    X[-1] = X[0]
    is_hidden = np.arange(45) >= 18
    three, two = np.where(is_hidden, -1, classes), np.where(is_hidden, -1, classes % 2)
    real = np.where(is_hidden, np.nan, X[:, 0] + np.sin(X[:, 1]))
    common: dict[str, Any] = {"gamma": 0.5, "gamma_a": 0.01, "gamma_i": 1.0}
    yield "LapMCM", LapMCM(**common), X, two
    yield "LapMCM, three classes", LapMCM(**common, intercept_penalty=1), X, three
    yield "LapSVM, linear kernel", LapSVM(**common, kernel="linear"), X, two
    yield "LapRLS", LapRLS(**common), X, three
    yield "LapRLSRegressor, no intercept", LapRLSRegressor(**common, fit_intercept=False), X, real
    yield "TFMCM", TFMCM(**common), X, two
    yield "TFMCM, no kernel norm", TFMCM(**common).set_params(gamma_a=0.0), X, two
    yield "TFMCMRegressor", TFMCMRegressor(**common), X, real
    yield "LapRLSRegressor, two targets", LapRLSRegressor(**common), X, np.c_[real, real[::-1] ** 2]
    yield "TFMCM, low rank", TFMCM(**common, rank=10), X, three
    yield "LapMCMSelector", LapMCMSelector(alpha=0.5), X, two


def _result(model: ProblemLearner, solver: Solver | str, X: Any, y: Any, **given: Any) -> Result:
    with collecting():
        return model.set_params(solver=solver).fit(X, y, **given).result_


def _require_agreement(label: str, result: Result, optimum: float) -> None:
    is_close = abs(result.objective - optimum) <= agreement(optimum)
    if not (is_close and result.violation <= FEASIBLE):
        raise AssertionError(
            f"{label}: {result.solver} reaches {result.objective:.9g} (status {result.status!r}, "
            f"violation {result.violation:.1g}), where the reference has {optimum:.9g}."
        )
