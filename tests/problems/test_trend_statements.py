"""TFMCM, its regressor and MCM against published optima, and against the formulas written out."""

import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum, diabetes
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import MCM, TFMCM, TFMCMRegressor
from lapmcm.exceptions import CollapseWarning
from lapmcm.problems import TrendFilter

CLASSIFIER = {"C": 10, "gamma_a": 0.001, "gamma_i": 1}
REGRESSOR = {"C": 10, "gamma_a": 0.001, "gamma_i": 0.1, "epsilon": 10}


@pytest.mark.parametrize("solver", ["auto", "interior-point", "cvxpy"])
@pytest.mark.parametrize(
    ("learner", "case", "parameters", "optimum"),
    [
        (TFMCM, cancer, CLASSIFIER | {"gamma_a": 0}, 1.7400000),
        (TFMCM, cancer, CLASSIFIER, 1.9137395),
        (TFMCM, cancer, CLASSIFIER | {"regularizer": TrendFilter(order=1)}, 1.8547010),
        (TFMCMRegressor, diabetes, REGRESSOR, 12.2521228),
    ],
)
def test_reference_optima(learner, case, parameters, optimum, solver):
    X, y, settings = case()
    result = learner(**parameters, **settings, solver=solver, tol=1e-9).fit(X, y).result_
    assert result.status == "optimal"
    assert result.objective == pytest.approx(optimum, abs=1e-7)


@pytest.mark.parametrize("solver", ["interior-point", "cvxpy"])
def test_the_collapsed_reference_optimum(solver):
    X, y, settings = diabetes()
    model = TFMCMRegressor(C=1, gamma_a=0.01, gamma_i=10, epsilon=1, solver=solver, **settings)
    with pytest.warns(CollapseWarning, match="Raise epsilon"):
        model.fit(X, y)
    assert model.result_.objective == pytest.approx(2.9874214, abs=1e-7)
    assert model.predict(X) == pytest.approx(183, abs=0.5)


def test_the_regressor_is_the_formula_in_the_units_of_y():
    X, y, settings = diabetes()
    model = TFMCMRegressor(**REGRESSOR, **settings).fit(X, y)
    coef, eta = model.dual_coef_, model.eta_
    f = rbf_kernel(X, gamma=0.1) @ coef
    decisions, known = f[::4] + model.intercept_, y[::4]
    margins = np.r_[decisions + eta * (known + 10), -decisions - eta * (known - 10)]
    objective = max(margins.max(), 1) + 10 / 50 * np.maximum(1 - margins, 0).sum()
    objective += 0.001 / 2 * coef @ f + 0.1 / 200 * np.abs(model.graph_.difference() @ f).sum()
    assert model.result_.objective == pytest.approx(objective)
    assert model.predict(X) == pytest.approx(-(f + model.intercept_) / eta)


@pytest.mark.parametrize("solver", ["auto", "cvxpy"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_mcm_returns_the_optimum_with_the_least_l1_norm(kernel, solver):
    X, y, _ = cancer()
    X, y = X[:100, : 30 if kernel == "rbf" else 4], y[:100]
    model = MCM(kernel=kernel, gamma=1 / 30, solver=solver).fit(X, y)
    known, signs = X[::4], 2 * y[::4] - 1
    K = rbf_kernel(known, gamma=1 / 30) if kernel == "rbf" else known @ known.T

    coef, b, h, q = cp.Variable(25), cp.Variable(), cp.Variable(), cp.Variable(25)
    margins, cost = cp.multiply(signs, K @ coef + b), h + 10 / 25 * cp.sum(q)
    constraints = [margins <= h, margins + q >= 1, q >= 0, h >= 1]
    optimum = clarabel_optimum(cp.Problem(cp.Minimize(cost), constraints))
    if kernel == "rbf":  # It has full rank, so b is free, and takes the least kernel norm.
        constraints.append(cp.sum(coef) == 0)
    tied = cp.Problem(cp.Minimize(cp.norm1(coef)), [*constraints, cost <= optimum + 1e-9])
    assert model.result_.objective == agreeing(optimum)
    assert np.abs(model.dual_coef_).sum() == pytest.approx(clarabel_optimum(tied), rel=1e-4)
