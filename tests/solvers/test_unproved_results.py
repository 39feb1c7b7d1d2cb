"""The status where a result comes from CVXPY, whose own claim proves nothing."""

import cvxpy as cp
import numpy as np
import pytest
from own_terms import OfModel
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning

from lapmcm import TFMCM, LapRLS, LapRLSCV
from lapmcm.model_selection import hide_labels
from lapmcm.problems import KernelNorm, LogisticLoss
from lapmcm.solvers import certify, solve
from lapmcm.solvers.backends import KNOWN_BACKENDS, installed_backends

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")
X, TRUTH = make_moons(30, noise=0.1, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
SETTINGS = {"gamma": 2.0, "gamma_a": 0.01, "gamma_i": 1.0}


def test_loose_cvxpy_solution_gets_its_true_gap():
    model = TFMCM(**SETTINGS)
    optimum = clone(model).fit(X, Y).result_.objective
    program = model.to_cvxpy(X, Y)
    program.solve("SCS", eps=0.1)
    assert program.status == "optimal"
    with pytest.warns(ConvergenceWarning, match="tighter tolerances"):
        result = model.from_cvxpy(program, X, Y).result_
    assert result.status == "inaccurate"
    assert result.gap == pytest.approx(1 - optimum / result.objective, abs=1e-7)


def test_accurate_unedited_solution_is_certified_and_can_be_relabelled():
    model = TFMCM(**SETTINGS)
    program = model.to_cvxpy(X, Y)
    program.solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    result = model.from_cvxpy(program, X, Y).result_
    assert (result.solver, result.status, result.terms["edits"]) == ("clarabel", "optimal", 0)
    assert model.relabel(Y).result_.objective == pytest.approx(result.objective)


@pytest.mark.parametrize("estimator", [LapRLS(**SETTINGS), LapRLSCV(**SETTINGS)])
def test_edited_model_is_unverified_and_refuses_refits(estimator, reloaded):
    index = np.flatnonzero((TRUTH == 0) & (Y == -1))[0]
    program = estimator.to_cvxpy(X, Y)
    constraint = program.var_dict["f"][index] + program.var_dict["b"] >= 0.5
    edited = cp.Problem(program.objective, [*program.constraints, constraint])
    edited.solve("CLARABEL")
    fitted = clone(estimator).from_cvxpy(edited, X, Y)
    for model in fitted, reloaded(fitted), getattr(fitted, "best_estimator_", fitted):
        assert model.result_.status == "unverified" and np.isnan(model.result_.gap)
        assert model.predict_proba(X)[index, 1] > 0.5
        with pytest.raises(ValueError, match="edits from from_cvxpy"):
            model.relabel(Y)
        with pytest.raises(ValueError, match="influence refits"):
            model.influence(X[:1])


def test_integer_variables_are_unverified():
    term = OfModel(lambda model: cp.abs(model.f[0] - cp.Variable(integer=True)))
    model = TFMCM(gamma=2.0, gamma_a=0, gamma_i=1.0, extra_terms={"integer": term})
    result = model.set_params(solver="highs").fit(X, Y).result_
    assert (result.status, result.claimed) == ("unverified", True)
    assert np.isnan(result.gap)


@pytest.mark.parametrize("solver", [name.lower() for name in KNOWN_BACKENDS])
def test_back_end_accepts_huge_limits(solver):
    if solver.upper() not in installed_backends():
        pytest.skip(f"{solver} is not installed")
    problem = TFMCM(**SETTINGS).to_problem(X, Y)
    expected = solve(problem).objective
    for limits in {"max_iter": 10**20}, {"time_limit": 1e300}:
        result = solve(problem, solver, tol=1e-3, **limits)
        assert (result.status, result.objective) == ("optimal", pytest.approx(expected, rel=1e-3))


def test_gap_does_not_depend_on_common_factor_of_weights():
    problem = LapRLS(**SETTINGS).to_problem(X, Y)
    for terms in problem.terms, {"loss": LogisticLoss(), "kernel": 0.01 * KernelNorm()}:
        best = solve(problem.replace(terms=terms))
        gaps = [
            certify(
                problem.replace(terms={name: factor * term for name, term in terms.items()}),
                0.9 * best.coef,
                best.intercept,
            ).gap
            for factor in (1, 1e-10)
        ]
        assert gaps[0] > 1e-3
        assert gaps[1] == pytest.approx(gaps[0], rel=1e-3)
