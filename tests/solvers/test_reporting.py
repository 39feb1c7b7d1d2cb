"""Statuses, gaps, histories and refusals tell the truth."""

import cvxpy as cp
import pytest
from cases import agreeing, cancer
from scipy.linalg import lapack
from sklearn.exceptions import ConvergenceWarning

from lapmcm import LapMCM, LapRLS, LapSVM
from lapmcm.problems import Laplacian

OPTIMUM = 1.6962010


def fit(**parameters):
    X, y, settings = cancer()
    return LapMCM(**{"C": 100, "gamma_a": 0.01, "gamma_i": 1} | parameters, **settings).fit(X, y)


@pytest.mark.parametrize("solver", ["newton", "cd", "sumt", "clarabel", "osqp", "ecos", "scs"])
def test_stopping_short_is_reported_with_a_gap_that_still_holds(solver):
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        result = fit(solver=solver, max_iter=2).result_
    assert (result.status, result.n_iter) == ("max_iter", 2)
    assert result.objective * (1 - result.gap) <= OPTIMUM < result.objective


@pytest.mark.parametrize("solver", ["newton", "cd", "sumt"])
def test_the_time_limit_is_reported(solver):
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        assert fit(solver=solver, time_limit=1e-9).result_.status == "time_limit"


@pytest.mark.parametrize("solver", ["newton", "cd", "sumt", "clarabel"])
def test_an_unreachable_tolerance_is_not_called_optimal(solver):
    with pytest.warns(ConvergenceWarning):
        result = fit(solver=solver, tol=1e-30, C=1e4, gamma_a=1e-5).result_
    assert result.status == "inaccurate"
    assert result.gap < 1e-7


def test_coordinate_descent_records_a_polish_only_where_it_stalls():
    easy = fit(solver="cd", C=1, gamma_a=1).result_
    hard = fit(solver="cd", C=1000, gamma_a=1e-4, gamma_i=0.01).result_
    assert {step.stage for step in easy.history} == {"sweep"}
    assert (hard.history[0].stage, hard.history[-1].stage) == ("sweep", "polish")


def test_the_seed_fixes_the_order_of_the_sweeps():
    first, again, other = (fit(solver="cd", random_state=seed).dual_coef_ for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


@pytest.mark.parametrize(
    ("learner", "solver"), [(LapRLS, "direct"), (LapMCM, "sumt"), (LapSVM, "cd")]
)
def test_all_classes_share_one_factorisation(learner, solver, blobs, monkeypatch):
    calls, factorise = [], lapack.dgetrf
    monkeypatch.setattr(lapack, "dgetrf", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    X, _, y = blobs
    assert learner(solver=solver).fit(X, y).dual_coef_.shape == (90, 3)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("solver", "parameters", "reason"),
    [("direct", {}, "not quadratic"), ("newton", {"gamma_a": 0}, "gamma_a = 0")],
)
def test_a_named_solver_raises_its_reason(solver, parameters, reason):
    with pytest.raises(ValueError, match=reason):
        fit(solver=solver, **parameters)


def test_an_overridden_expression_is_never_solved_as_its_parent():
    class Doubled(Laplacian):
        def expression(self, f, graph):
            return 2 * cp.sum_squares(graph.difference() @ f)

    result = fit(regularizer=Doubled(), gamma_i=0.5).result_
    assert result.objective == agreeing(OPTIMUM)


def test_progress_is_printed_only_when_asked_for(capsys):
    fit()
    assert capsys.readouterr().out == ""
    n_steps = len(fit(verbose=2).result_.history)
    assert capsys.readouterr().out.count("iteration") == n_steps
