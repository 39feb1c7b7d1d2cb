"""An exception in a user's term names the term, and CVXPY's false domains raise no alarm."""

import traceback

import cvxpy as cp
import pytest
from own_terms import Written
from sklearn.datasets import make_moons

from lapmcm import LapRLS
from lapmcm.model_selection import hide_labels
from lapmcm.problems import (
    JointRegularizer,
    ProxRegularizer,
    QuadraticRegularizer,
    Regularizer,
    Reweighted,
    SmoothRegularizer,
    TrendFilter,
)
from lapmcm.solvers import certify, solve

X, TRUTH = make_moons(24, noise=0.1, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
SETTINGS = {"gamma": 2.0, "gamma_a": 0.01, "gamma_i": 10.0}


class FailingValueMixin:
    def operator(self, graph):
        return graph.difference()

    def value(self, z):
        return 1 / self.width * (z @ z)


class FailingSmooth(FailingValueMixin, SmoothRegularizer):
    width: float = 0

    def gradient(self, z):
        return 2 * z


class FailingProx(ProxRegularizer):
    width: float = 0

    def operator(self, graph):
        return graph.difference()

    def value(self, z):
        return z @ z

    def prox(self, z, step):
        return z * (1 / self.width)


class FailingOperator(QuadraticRegularizer):
    width: float = 0

    def operator(self, graph):
        return 1 / self.width * graph.difference()


class FailingExpression(Regularizer):
    width: float = 0

    def expression(self, f, graph):
        return 1 / self.width * cp.norm(f)


@pytest.mark.parametrize(
    ("regularizer", "expected"),
    [
        (FailingSmooth(), "FailingSmooth(width=0)"),
        (FailingProx(), "FailingProx(width=0)"),
        (TrendFilter() + FailingOperator(), "FailingOperator(width=0)"),
        (TrendFilter() + FailingExpression(), "FailingExpression(width=0)"),
        (Reweighted(TrendFilter(), penalty=lambda t: 1 / 0), "Reweighted(regularizer=TrendFilter"),
    ],
)
def test_exception_names_term_and_parameters(regularizer, expected):
    with pytest.raises((ZeroDivisionError, ValueError), match="division by zero") as caught:
        LapRLS(regularizer=regularizer, **SETTINGS).fit(X, Y)
    assert expected in "".join(traceback.format_exception_only(caught.value))


@pytest.mark.parametrize("exponent", [2.0, 4.0, 6])
def test_exact_even_power_accepts_negative_base(exponent):
    actual, expected = (
        LapRLS(regularizer=Written(formula), **SETTINGS).to_problem(X, Y)
        for formula in (
            lambda f, d, graph: cp.sum(cp.power(3 * d, exponent, approx=False)),
            lambda f, d, graph: cp.sum(cp.abs(3 * d) ** exponent),
        )
    )
    result = solve(actual)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve(expected).objective, rel=1e-6)
    assert certify(actual, result.coef, result.intercept).violation == 0


@pytest.mark.parametrize(
    "formula",
    [
        lambda f, d, graph: (cp.sum_squares(d), cp.abs(d) <= 0.1),
        lambda f, d, graph: (cp.sum_squares(d), d <= 0.1, d >= -0.1),
        lambda f, d, graph: [cp.sum_squares(d), (sign * d <= 0.1 for sign in (1, -1))],
    ],
)
def test_constraints_need_no_list(formula):
    listed = Written(lambda f, d, graph: (cp.sum_squares(d), [cp.abs(d) <= 0.1]))
    expected = LapRLS(regularizer=listed, **SETTINGS).fit(X, Y).result_.objective
    model = LapRLS(regularizer=Written(formula), **SETTINGS).fit(X, Y)
    assert model.result_.objective == pytest.approx(expected, rel=1e-6)
    assert abs(model.graph_.difference() @ model.decision_function(X)).max() == pytest.approx(
        0.1, abs=1e-5
    )


def test_constraint_alone_has_no_cost():
    actual, expected = (
        LapRLS(regularizer=Written(formula), **SETTINGS).fit(X, Y).result_.objective
        for formula in (
            lambda f, d, graph: cp.abs(d) <= 0.1,
            lambda f, d, graph: (0.0, [cp.abs(d) <= 0.1]),
        )
    )
    assert actual == pytest.approx(expected, rel=1e-6)


class JointFormula(JointRegularizer):
    formula: object

    def expression(self, F, graph):
        return self.formula(F, graph.laplacian())


@pytest.mark.parametrize(
    "regularizer",
    [
        Written(lambda f, d, graph: f @ (graph.laplacian() @ f)),
        Written(lambda f, d, graph: cp.trace(f.T @ graph.laplacian() @ f)),
        Written(lambda f, d, graph: (0.0, d @ d <= 1)),
        TrendFilter() - Written(lambda f, d, graph: d @ d),
        JointFormula(lambda F, L: cp.trace(F.T @ L @ F)),
        JointFormula(lambda F, L: cp.sum(cp.multiply(F, L @ F))),
        JointFormula(lambda F, L: cp.quad_form(F, L)),
        JointFormula(lambda F, L: F.T @ L @ F),
    ],
)
def test_quadratic_form_error_names_dcp_spelling(regularizer):
    with pytest.raises(ValueError, match=r"cp\.sum_squares\(graph\.difference\(\) @ F\)"):
        LapRLS(regularizer=regularizer, **SETTINGS).fit(X, [0, 1, 2, -1] * 6)
