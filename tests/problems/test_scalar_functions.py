"""Sums of one scalar function, which the compiler turns into rows without cones."""

import runpy
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lapmcm import GraphClassifier, LapRLS
from lapmcm.problems import KernelNorm, Laplacian, LogisticLoss, PLaplacian, Regularizer
from lapmcm.solvers import FormSolver, agreement, certify, solve, solve_many
from lapmcm.solvers._costs import CostModel, Method
from lapmcm.solvers.interior import InteriorPoint

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "term_generator.py"))
ScalarTerm = GENERATOR["ScalarTerm"]
RECIPES = GENERATOR["generate_recipes"](GENERATOR["SEEDS"]["design"], 30)
CLASSES = np.arange(24) % 2
X = np.random.default_rng(0).normal(size=(24, 3)) + CLASSES[:, None]
Y = np.where(np.arange(24) < 10, CLASSES, -1)
BASE = LapRLS(gamma=0.3, gamma_a=0.01, gamma_i=1.0).to_problem(X, Y)
EDGE_COUNT = BASE.data.graph.n_edges
WIDTHS = np.linspace(0.0, 0.5, EDGE_COUNT)


class Cost(Regularizer):
    function: object = None

    def expression(self, f, graph):
        return self.function(graph.difference() @ f)


def create_problem(term):
    return BASE.replace(terms=BASE.terms | {"graph": 0.01 * term})


def compile_conic(term):
    return create_problem(term).get_canonical_forms()["graph"][0].presolved.conic


def assert_same_cost(term, conic):
    f = cp.Variable(len(X))
    expression = term.expression(f, BASE.data.graph)
    for size in (0.01, 0.3, 3.0):
        x = size * np.random.default_rng(0).normal(size=len(conic.linear))
        f.value = x[: len(X)]
        assert conic.cost(x)[0] == pytest.approx(expression.value, rel=1e-11, abs=1e-12)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_every_spelling_has_same_rows_and_cost(recipe):
    row_counts = set()
    for spelling in range(GENERATOR["SPELLING_COUNT"]):
        conic = compile_conic(term := recipe.create_term(spelling))
        assert not (conic.cones or conic.n_own)
        assert_same_cost(term, conic)
        row_counts.add(len(conic.offset))
    assert len(row_counts) == 1


@pytest.mark.parametrize(
    ("function", "layer_count"),
    [
        (lambda d: cp.sum(cp.maximum(0.3 * cp.abs(d), cp.abs(d) - 0.1)), 3),
        (lambda d: cp.sum(cp.maximum(cp.abs(d), 5 * d**2)), 5),
        (lambda d: cp.sum(cp.maximum(d**2, 2 * d - 1)), 1),
        (lambda d: cp.sum(cp.maximum(d, 2 * d)) + 3, 1),
        (lambda d: cp.sum_squares(d - 1) + cp.sum_squares(2 * d + 3), 1),
        (lambda d: cp.norm1(d - 0.2) + cp.norm(d) ** 2, 2),
        (lambda d: cp.sum(cp.pos(cp.abs(d) - WIDTHS - 0.1)), 2),
        (lambda d: (1 + WIDTHS) @ cp.huber(cp.multiply(2 - WIDTHS, d), 0.1), 1),
        (lambda d: cp.sum(cp.maximum(cp.multiply(1 + WIDTHS, d), -d, 0.1)), 2),
    ],
)
def test_piecewise_quadratic_function_is_exact(function, layer_count):
    conic = compile_conic(Cost(function))
    assert not (conic.cones or conic.n_own or conic.functions)
    assert len(conic.offset) == layer_count * EDGE_COUNT
    assert_same_cost(Cost(function), conic)


def test_rows_may_have_different_layers():
    term = Cost(lambda d: cp.sum(cp.pos(cp.abs(d) - WIDTHS)))
    conic = compile_conic(term)
    assert len(conic.offset) == 2 * EDGE_COUNT - 1
    assert_same_cost(term, conic)


@pytest.mark.parametrize(
    "function",
    [
        lambda d: cp.sum(cp.power(d + 1, 1.5, approx=False)),
        lambda d: -cp.sum(cp.log(d + 2)),
        lambda d: cp.sum(cp.exp(cp.abs(d) + cp.square(d[::-1]))),
        lambda d: cp.sum(cp.exp(cp.pos(d - WIDTHS) + d)),
    ],
)
def test_domain_or_second_argument_keeps_cones(function):
    conic = compile_conic(Cost(function))
    assert conic.cones
    assert not conic.functions


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.name)
def test_prox_returns_point_and_its_subgradient(recipe):
    conic = compile_conic(recipe.create_term(0))
    if not conic.functions:
        assert (conic.lower < conic.upper).all()
        return
    function = conic.functions[0].function
    for size in (1e-6, 0.1, 30.0):
        z = size * np.random.default_rng(0).normal(size=EDGE_COUNT)
        for step in (1e-6, 1.0, 1e8):
            x, slopes, _ = function.solve_prox(z, step)
            assert_allclose(x + step * slopes, z, atol=1e-13 * (size + step), rtol=0)
            jet = function.formula.evaluate(x)
            for move in (1e-3, -1e-3, 1e-7, -1e-7):
                rounding = 1e-13 * (jet.value_size + np.abs(slopes * move) + 0.1)
                tangents = jet.value + slopes * move
                assert (function.formula.evaluate(x + move).value >= tangents - rounding).all()


@pytest.mark.parametrize(
    "term",
    [
        *(recipe.create_term(index % 3) for index, recipe in enumerate(RECIPES[:9])),
        ScalarTerm(lambda d: cp.maximum(cp.abs(d), 5 * d**2)),
        Cost(lambda d: cp.sum(cp.pos(cp.abs(d) - WIDTHS))),
        Cost(lambda d: 20 * cp.norm_inf(d)),
        PLaplacian(3.0),
    ],
)
def test_both_splitting_methods_agree_with_cvxpy(term, monkeypatch):
    problem = create_problem(term)
    expected = problem.to_cvxpy().solve("CLARABEL", tol_gap_abs=1e-10, tol_gap_rel=1e-10)
    for method in (Method.BATCHED, Method.FACTORISED):
        monkeypatch.setattr(CostModel, "select_method", lambda *_, chosen=method, **__: chosen)
        (result,) = solve_many([problem], "splitting")
        assert result.status == "optimal"
        assert abs(result.objective - expected) <= agreement(expected)


@pytest.mark.parametrize("solver", ["splitting", "interior-point"])
def test_multipliers_of_either_form_certify_logistic_loss(solver):
    terms = {"loss": LogisticLoss(), "kernel": 1e-4 * KernelNorm(), "graph": 1e-4 * Laplacian()}
    problem = GraphClassifier(terms=terms, gamma=0.3).to_problem(X, Y)
    result = solve(problem, solver)
    point = result.coef, result.intercept
    assert certify(problem, *point, multipliers=result.multipliers).status == "optimal"


def test_outside_solver_gets_cones():
    kinds = []

    class Outside(FormSolver):
        def require(self, form):
            kinds.extend(cones.kind for cones in form.conics["graph"][0].cones)

        def solve_form(self, form, prepared, run):
            solver = InteriorPoint()
            return solver.solve_form(form, solver.prepare(form, run), run)

    assert solve(create_problem(PLaplacian()), Outside()).status == "optimal"
    assert set(kinds) == {"power"}
