"""The CVXPY statements against published optima, and against the formulas written out."""

import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import LapMCM, LapRLS, LapSVM
from lapmcm.problems import Data, lapmcm_dual, lapmcm_primal
from lapmcm.solvers import solve

BACKENDS = ["cvxpy", "clarabel", "osqp", "ecos", "scs"]
DUAL_SOLVERS = ["newton", "cd", "sumt"]
LAPMCM = {"C": 100, "gamma_a": 0.01, "gamma_i": 1}
OPTIMA = [
    (LapRLS, {"gamma_a": 0.001, "gamma_i": 10, "fit_intercept": False}, 0.0834854),
    (LapRLS, {"gamma_a": 0.001, "gamma_i": 10}, 0.0832791),
    (LapSVM, {"gamma_a": 0.001, "gamma_i": 10}, 0.1012097),
    (LapMCM, LAPMCM, 1.6962010),
    (LapMCM, LAPMCM | {"intercept_penalty": 1}, 1.6969411),
]


@pytest.mark.parametrize("solver", ["auto", *DUAL_SOLVERS, *BACKENDS])
@pytest.mark.parametrize(("learner", "parameters", "optimum"), OPTIMA)
def test_reference_optima(learner, parameters, optimum, solver):
    X, y, settings = cancer()
    model = learner(**parameters, **settings, solver=solver).fit(X, y)
    assert model.graph_.n_edges == 1177
    assert model.result_.status == "optimal"
    assert model.result_.objective == pytest.approx(optimum, abs=1e-7)


@pytest.mark.parametrize("backend", ["CLARABEL", "OSQP", "ECOS", "SCS"])
@pytest.mark.parametrize(("learner", "parameters", "optimum"), OPTIMA[2:])
def test_the_duals_solve_through_every_back_end(learner, parameters, optimum, backend):
    X, y, settings = cancer()
    dual = learner(**parameters, **settings).to_cvxpy(X, y, form="dual")
    accuracy = {"eps_abs": 1e-9, "eps_rel": 1e-9} if backend in ("OSQP", "SCS") else {}
    assert dual.solve(backend, **accuracy) == agreeing(optimum)


@pytest.mark.parametrize("solver", [*DUAL_SOLVERS, "cvxpy"])
def test_the_result_is_the_formula_at_the_returned_model(solver):
    X, y, settings = cancer()
    model = LapMCM(**LAPMCM, **settings, intercept_penalty=1, solver=solver, tol=1e-10).fit(X, y)
    K, L = rbf_kernel(X, gamma=1 / 30), model.graph_.laplacian().toarray()
    coef, b, result = model.dual_coef_, model.intercept_, model.result_
    f, signs = K @ coef, 2 * y[::4] - 1
    margins = signs * (f[::4] + b)
    h, q = margins.max(), np.maximum(1 - margins, 0)
    terms = {
        "bound": h**2 / 2,
        "loss": 100 / (2 * 50) * q @ q,
        "kernel": 0.01 / 2 * coef @ K @ coef,
        "graph": 1 / 200 * f @ L @ f,
        "intercept": b**2 / 2,
    }
    assert result.terms == pytest.approx(terms)
    assert result.objective == pytest.approx(sum(terms.values()))

    alpha, beta = result.multipliers["loss"][:, 0], result.multipliers["bound"][:, 0]
    assert result.slacks["h"][0] == pytest.approx(h) == beta.sum()
    assert result.slacks["q"][:, 0] == pytest.approx(q)
    assert 50 / 100 * alpha == pytest.approx(q, abs=1e-5)
    assert signs @ (alpha - beta) == pytest.approx(b)


def test_laprls_equals_its_closed_form():
    X, y, settings = cancer()
    model = LapRLS(gamma_a=0.001, gamma_i=10, fit_intercept=False, **settings).fit(X, y)
    K, L, J = rbf_kernel(X, gamma=1 / 30), model.graph_.laplacian(), np.diag(~np.isnan(y))
    system = J @ K + 0.001 * 50 * np.eye(200) + 10 * 50 / 200**2 * L @ K
    assert model.dual_coef_ == pytest.approx(np.linalg.solve(system, np.nan_to_num(2 * y - 1)))


def test_the_problems_work_without_an_estimator():
    X, y, settings = cancer()
    graph = settings["graph"].build(X)
    data = Data(rbf_kernel(X, gamma=1 / 30), graph, np.arange(0, 200, 4), 2 * y[::4] - 1)
    primal = lapmcm_primal(data, **LAPMCM)
    assert set(primal.to_cvxpy().var_dict) == {"w", "f", "b", "h", "q"}
    assert solve(primal).objective == agreeing(1.6962010)
    assert clarabel_optimum(lapmcm_dual(data, **LAPMCM)) == agreeing(1.6962010)


def test_each_class_has_its_own_statement(blobs):
    X, _, y = blobs
    model = LapMCM(gamma_a=0.01)
    optima = [clarabel_optimum(model.to_cvxpy(X, y, positive_class=label)) for label in range(3)]
    assert not hasattr(model, "classes_")
    assert model.fit(X, y).result_.objective == agreeing(sum(optima))
    with pytest.raises(ValueError, match="positive_class"):
        model.to_cvxpy(X, y)


def test_either_of_two_classes_can_be_the_positive_one():
    X, y, settings = cancer()
    programs = [LapSVM(**settings).to_cvxpy(X, y, positive_class=label) for label in (0, 1)]
    for program in programs:
        clarabel_optimum(program)
    first, second = (program.var_dict["f"].value for program in programs)
    assert first == pytest.approx(-second, abs=1e-6)
