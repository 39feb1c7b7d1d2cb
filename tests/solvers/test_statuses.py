"""No way of stating a problem, or of running a back end, makes a status false."""

import copy
import pickle
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, cancer, diabetes
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from lapmcm import (
    TFMCM,
    GraphRegressor,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSRegressor,
    LapRLSRegressorCV,
)
from lapmcm.graph import KNNGraph
from lapmcm.problems import (
    Data,
    HuberLoss,
    InterceptPenalty,
    KernelNorm,
    Laplacian,
    Regularizer,
    SquaredLoss,
    laprls_primal,
)
from lapmcm.solvers import Run, WorkingSet, certify, solve


class Lifted(Regularizer):
    name: str = "g"

    def expression(self, f, graph):
        g = cp.Variable(f.shape, name=self.name)
        return cp.sum_squares(graph.difference() @ g) + cp.sum_squares(g - f), [g >= -5]


@pytest.fixture
def small():
    X, y, settings = cancer()
    return X[:80], y[:80], settings


def test_a_terms_variable_may_have_one_of_our_names(small):
    X, y, settings = small
    X, y = X[:40], y[:40]
    model = LapRLS(gamma_a=1e-3, fit_intercept=False, regularizer=Lifted(), **settings)
    expected = model.fit(X, y).decision_function(X)
    model.set_params(gamma_i=model.gamma_i_)  # Choosing it takes longer than the fit.
    for name in ("f", "w", "coef", "b", "eta"):
        model.set_params(regularizer__name=name)
        assert_allclose(model.fit(X, y).decision_function(X), expected, atol=1e-6, err_msg=name)
        program = model.to_cvxpy(X, y)
        program.solve("CLARABEL")
        assert_allclose(program.var_dict["f"].value, expected, atol=1e-4, err_msg=name)
        assert f"{name}'" in program.var_dict


@pytest.mark.parametrize("name", ["f", "coef", "b"])
def test_so_may_a_variable_in_an_edit(name, small):
    X, y, settings = small
    model = LapRLS(gamma_a=1e-3, fit_intercept=False, **settings)
    program, own = model.to_cvxpy(X, y), cp.Variable(80, name=name)
    edited = cp.Problem(program.objective, [*program.constraints, own == 7])
    edited.solve("CLARABEL")
    found = model.from_cvxpy(edited, X, y).decision_function(X)
    assert_allclose(found, model.fit(X, y).decision_function(X), atol=1e-4)


@pytest.mark.parametrize(
    ("solver", "options"),
    [
        ("scs", {"eps": 1e-2}),
        ("osqp", {"eps_abs": 1e-2, "eps_rel": 1e-2}),
        ("ecos", {"abstol": 1e-2, "reltol": 1e-2, "feastol": 1e-2}),
        ("clarabel", {"tol_gap_abs": 1e-2, "tol_feas": 1e-2}),
    ],
)
def test_a_loosened_back_end_is_not_called_optimal(solver, options, small):
    X, y, settings = small
    with pytest.warns(ConvergenceWarning, match="too loose"):
        result = TFMCM(solver=solver, solver_options=options, **settings).fit(X, y).result_
    assert result.status == "inaccurate"


def test_other_options_leave_the_back_ends_claim_alone(small):
    X, y, settings = small
    options = {"tol_gap_abs": 1e-9, "tol_infeas_abs": 1e-6, "max_iter": 500, "verbose": False}
    result = TFMCM(solver="clarabel", solver_options=options, **settings).fit(X, y).result_
    # The gap alone decides the status here, so only the claim shows how the options were read.
    assert (result.status, result.claimed) == ("optimal", True)


def test_a_back_end_at_its_own_tolerances_is_judged_by_its_gap(small):
    X, y, settings = small
    with pytest.warns(ConvergenceWarning, match="do not reach SCIPY"):
        model = TFMCM(solver="scipy", gamma_a=0, time_limit=100, **settings).fit(X, y)
    assert (model.result_.status, model.result_.claimed) == ("optimal", False)
    assert model.result_.gap <= model.tol


@pytest.mark.parametrize("solver", ["cvxpy", "clarabel", "osqp", "ecos", "scs", "highs"])
def test_a_misspelt_option_is_named_and_leaves_the_model(solver, small):
    X, y, settings = small
    model = LapMCM(**settings).fit(X, y)
    with pytest.raises(ValueError, match="does not take eps_absolute"):
        model.set_params(solver=solver, solver_options={"eps_absolute": 1e-6}).fit(X, y)
    assert model.result_.solver == "newton"


INTERRUPTED = """
import os, signal, subprocess, sys
import numpy as np
from cvxpy.reductions.solvers.solving_chain import SolvingChain
from lapmcm import TFMCM

X = np.random.default_rng(0).normal(size=(500, 30))
y = np.where(np.arange(500) < 100, X[:, 0] > 0, -1)
model, solve = TFMCM().fit(X, y), SolvingChain.solve_via_data

def interrupted(*arguments, **options):
    # SCS does not hear the signal while it factorises, so it comes again.
    loop = f"while sleep 0.5; do kill -INT {os.getpid()}; done"
    calls.append(subprocess.Popen(["sh", "-c", loop]))
    return solve(*arguments, **options)

SolvingChain.solve_via_data = interrupted
for solver in sys.argv[1:]:
    # A shell may start the tests with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    calls = []
    try:
        model.set_params(solver=solver, tol=1e-12).fit(X, y)
    except KeyboardInterrupt:
        print(solver, "stopped", len(calls), model.result_.solver)
    finally:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        for call in calls:
            call.kill()
            call.wait()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it needs kill")
def test_ctrl_c_stops_a_back_end_and_leaves_the_model():
    solvers = ["scs", "osqp"] + ["ecos"] * ("ECOS" in cp.installed_solvers())
    command = [sys.executable, "-c", INTERRUPTED, *solvers]
    done = subprocess.run(command, capture_output=True, text=True)
    for solver in solvers:
        assert f"{solver} stopped 1 interior-point" in done.stdout, done.stderr


@pytest.mark.parametrize("learner", [TFMCM(), TFMCM(gamma_a=0)], ids=["QP", "LP"])
def test_highs_gets_the_tolerance_and_the_limits(learner, small):
    X, y, settings = small
    optimum = learner.set_params(**settings).fit(X, y).result_.objective
    result = learner.set_params(solver="highs").fit(X, y).result_
    assert (result.status, result.objective) == ("optimal", agreeing(optimum))
    for limit in ({"max_iter": 2}, {"max_iter": None, "time_limit": 1e-9}):
        with pytest.warns(ConvergenceWarning, match=f"Raise {[*limit][-1]}"):
            learner.set_params(**limit).fit(X, y)


def test_ecos_gets_as_many_iterations_as_the_time_allows(small):
    X, y, settings = small
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        result = TFMCM(solver="ecos", time_limit=1e-9, **settings).fit(X, y).result_
    assert result.n_iter == 1
    assert TFMCM(solver="ecos", time_limit=100, **settings).fit(X, y).result_.status == "optimal"


@pytest.mark.parametrize("solver", ["newton", "interior-point", "interior-cg", "clarabel", "scs"])
def test_no_class_is_begun_after_the_time_limit(solver, blobs, monkeypatch):
    X, _, y = blobs
    monkeypatch.setattr(Run, "elapsed", property(lambda run: 100.0 * bool(run.history)))
    with pytest.warns(ConvergenceWarning, match="not begun in time"):
        result = LapMCM(solver=solver, rank=20, time_limit=50).fit(X, y).result_
    assert result.status == "time_limit"
    assert {step.column for step in result.history} == {0}


@pytest.mark.parametrize(
    "model",
    [
        *(LapRLSRegressor(solver=name, rank=40) for name in ("cg", "interior-cg", "newton", "cd")),
        LapRLSRegressor(solver="clarabel"),
        GraphRegressor(terms={"loss": HuberLoss(10.0), "kernel": 1e-3 * KernelNorm()}),
        LapRLSRegressorCV(gamma="spread", graph=KNNGraph(), regularizer=Laplacian()),
    ],
    ids=repr,
)
def test_an_offset_of_the_targets_only_moves_the_predictions(model):
    X, y, _ = diabetes()
    model.set_params(tol=1e-9)
    expected, objective = model.fit(X, y).predict(X), model.result_.objective
    assert_allclose(model.fit(X, y + 1.7e12).predict(X) - 1.7e12, expected, atol=0.02)
    assert (model.result_.status, model.result_.objective) == ("optimal", agreeing(objective))


def test_an_offset_that_b_cannot_absorb_does_not_understate_the_gap():
    X, y = (array[:60] for array in diabetes()[:2])
    terms = {"loss": SquaredLoss(), "kernel": 1e-3 * KernelNorm(), "b": 1e-30 * InterceptPenalty()}
    model = GraphRegressor(terms=terms, solver="cg", rank=40)
    best = model.fit(X, y).result_
    found = certify(model.to_problem(X, y + 1e7), 0.9 * best.coef, best.intercept + 1e7)
    assert found.status == "inaccurate"
    assert found.gap >= 1 - best.objective / found.objective - 1e-6 > 0.1
    # Three iterations are too few, and targets of this size must not hide that.
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        assert model.set_params(max_iter=3).fit(X, y + 1.7e12).result_.status == "max_iter"


@pytest.fixture
def problem(small):
    X, y, _ = small
    data = Data(X @ X.T, KNNGraph().build(X), np.arange(0, 80, 4), y[::4])
    return laprls_primal(data, gamma_a=0.01, gamma_i=1)


@pytest.mark.parametrize(
    "change",
    [
        lambda problem: problem.terms.__setitem__("graph", 9 * Laplacian()),
        lambda problem: problem.terms.update(more=Laplacian()),
        lambda problem: problem.terms.pop("graph"),
        lambda problem: setattr(problem, "terms", {}),
        lambda problem: setattr(problem, "fit_intercept", False),
        lambda problem: problem.terms["graph"].set_params(weight=9),
    ],
)
def test_a_changed_problem_gives_no_stale_result(change, problem):
    solve(problem)
    with pytest.raises((TypeError, AttributeError, ValueError), match=r"problem\.replace"):
        change(problem)
        solve(problem)


def test_replace_makes_another_problem(problem):
    before, term = solve(problem).objective, Laplacian()
    changed = problem.replace(terms=problem.terms | {"graph": term})
    term.weight = 0
    expected = solve(laprls_primal(problem.data, gamma_a=0.01, gamma_i=80**2)).objective
    for each in (changed, copy.copy(changed), pickle.loads(pickle.dumps(changed))):
        assert solve(each).objective == agreeing(expected)
    assert solve(problem).objective == before


@pytest.mark.filterwarnings("ignore::lapmcm.exceptions.SaturationWarning")
def test_the_selectors_whole_path_has_one_time_limit(small, monkeypatch):
    X, y, _ = small
    time_limits = []
    solve_form = WorkingSet.solve_form

    def solve_in_30_seconds(solver, form, prepared, run):
        time_limits.append(run.seconds_left)
        return solve_form(solver, form, prepared, run)

    monkeypatch.setattr(WorkingSet, "solve_form", solve_in_30_seconds)
    monkeypatch.setattr("lapmcm._utils._clock.perf_counter", lambda: 30.0 * len(time_limits))
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        LapMCMSelector(n_features=25, time_limit=50).fit(X, y)
    assert time_limits == [50, 20]
