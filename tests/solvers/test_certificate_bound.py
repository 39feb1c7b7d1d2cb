"""The reported gap is never below the true suboptimality, in any units and at any stopping point.

Each formula has the same optimum for every ``Scaling``, so Clarabel on the unscaled statement is an
independent reference.
"""

import warnings
from functools import cache
from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from cases import clarabel_optimum
from own_terms import OfModel
from sklearn.datasets import make_moons

from lapmcm import TFMCM, LapRLS, LapSVM
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Laplacian, ProxRegularizer, SmoothRegularizer, TrendFilter
from lapmcm.solvers import Solution, assess, certify, explain, solve, solve_many

X, TRUTH = make_moons(24, noise=0.15, random_state=1)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
#: The relative error of the reference optimum.
REFERENCE_ERROR = 1e-8


class Scaling(NamedTuple):
    """Factors that change how a problem is written, and leave its minimiser f unchanged."""

    variable_unit: float = 1.0
    row_factor: float = 1.0
    #: The expression is multiplied by this, and the term's weight is divided by it.
    term_factor: float = 1.0
    #: All weights are multiplied by this, and so is the optimum.
    objective_factor: float = 1.0
    #: The distance between two variables' columns. A power of 2 keeps their span exact.
    column_distance: float = 1.0


def state_learned_zone(model, differences, scaling):
    width = scaling.variable_unit * cp.Variable(nonneg=True)
    return cp.sum_squares(cp.pos(cp.abs(differences) - width)) + 0.02 * differences.size * width


def state_generalized_variation(model, differences, scaling):
    slopes = scaling.variable_unit * cp.Variable(differences.size)
    return cp.norm1(differences - slopes) + 0.5 * cp.norm1(model.graph.difference().T @ slopes)


def state_budget(model, differences, scaling):
    jumps = scaling.variable_unit * cp.Variable(differences.size)
    factor = scaling.row_factor
    constraints = [cp.norm(factor * jumps) <= 0.3 * factor, factor * cp.sum(jumps) == 0]
    return cp.sum_squares(differences - jumps), constraints


def state_scaled_norm(model, differences, scaling):
    return cp.norm(scaling.row_factor * differences) / scaling.row_factor


def state_shifted_softmax(model, differences, scaling):
    shift = scaling.variable_unit * cp.Variable()
    return cp.log_sum_exp(5 * cp.hstack([differences - shift, shift - differences]))


def state_collinear_trend(model, differences, scaling):
    first_column = np.ones(len(X))
    second_column = first_column + scaling.column_distance * (2 * TRUTH - 1)
    weights = cp.Variable(2)
    trend = np.column_stack([first_column, second_column]) @ weights
    return 0.1 * cp.norm1(model.f - trend) + 0.1 * cp.sum_squares(differences)


def state_coefficient_norm(model, differences, scaling):
    bounds = scaling.variable_unit * cp.Variable(len(X))
    constraints = [scaling.row_factor * cp.abs(model.coef) <= scaling.row_factor * bounds]
    return 0.1 * cp.sum(bounds) + cp.sum_squares(differences), constraints


def state_blocks(model, differences, scaling):
    return cp.norm1(scaling.row_factor * differences) / scaling.row_factor


FORMULAS = [
    state_learned_zone,
    state_generalized_variation,
    state_budget,
    state_scaled_norm,
    state_shifted_softmax,
    state_collinear_trend,
    state_coefficient_norm,
    state_blocks,
]
#: Each is a learner with its gamma_a.
LEARNERS = [(LapRLS, 1e-3), (LapSVM, 1e-3), (TFMCM, 1e-2), (LapRLS, 0.0)]


def build_problem(formula, learner, scaling):
    def state_term(model):
        stated = formula(model, model.graph.difference() @ model.f, scaling)
        cost, constraints = stated if isinstance(stated, tuple) else (stated, [])
        return scaling.term_factor * cost, constraints

    estimator_class, gamma_a = learner
    terms = {"user": 0.05 / scaling.term_factor * OfModel(state_term)}
    settings = {"gamma": 4.0, "gamma_a": gamma_a, "gamma_i": 0.01, "graph": KNNGraph(3)}
    problem = estimator_class(extra_terms=terms, **settings).to_problem(X, Y)
    scaled_terms = {name: scaling.objective_factor * term for name, term in problem.terms.items()}
    return problem.replace(terms=scaled_terms)


@cache
def compute_optimum(formula, learner):
    return clarabel_optimum(build_problem(formula, learner, Scaling()).to_cvxpy())


def draw_scaling(generator):
    """Return factors from 1e-10 to 1e10, each of which is 1 in half of the draws."""
    factors = 10 ** (generator.uniform(-10, 10, 4) * generator.integers(2, size=4))
    return Scaling(*factors, column_distance=2.0 ** -generator.integers(34))


def draw_result(problem, generator):
    """Return the result of a random solver and entry point, which is stopped early."""
    solver = generator.choice([*explain(problem).accepted, "scs"])
    limits = {
        "tol": 10.0 ** -generator.integers(1, 8),
        "max_iter": int(2 ** generator.uniform(1, 8)),
    }
    entry_point = generator.choice(["solve", "solve", "solve_many", "certify"])
    if entry_point == "solve_many":
        return solve_many([problem] * 3, solver, **limits)[1]
    result = solve(problem, solver, **limits)
    if entry_point == "certify":
        multipliers = result.multipliers if generator.integers(2) else None
        return certify(
            problem, result.coef, result.intercept, multipliers=multipliers, tol=limits["tol"]
        )
    return result


def is_gap_valid(result, optimum):
    if np.isnan(result.gap):
        return result.status != "optimal"
    return not result.objective - optimum > (result.gap + REFERENCE_ERROR) * abs(result.objective)


@pytest.mark.parametrize("seed", range(len(FORMULAS)))
def test_gap_bounds_suboptimality(seed):
    generator = np.random.default_rng(seed)
    formula = FORMULAS[seed]
    finite_gap_count = 0
    for learner in LEARNERS[seed % 2 :: 2]:
        scaling = draw_scaling(generator)
        problem = build_problem(formula, learner, scaling)
        optimum = scaling.objective_factor * compute_optimum(formula, learner)
        for _ in range(2):
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                result = draw_result(problem, generator)
            assert is_gap_valid(result, optimum), (learner, scaling, result, optimum)
            finite_gap_count += np.isfinite(result.gap)
    assert finite_gap_count >= 2


@pytest.mark.parametrize("formula", FORMULAS)
def test_optimum_is_certified_in_any_units(formula):
    for solver, scaling in [
        ("auto", Scaling(variable_unit=1e10, row_factor=1e-10, term_factor=1e-10)),
        ("splitting", Scaling(variable_unit=1e-9, row_factor=1e10)),
    ]:
        result = solve(build_problem(formula, LEARNERS[0], scaling), solver)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(compute_optimum(formula, LEARNERS[0]), rel=2e-7)


def test_batch_reaches_optimum_with_variable_in_small_units():
    scalings = [Scaling(variable_unit=1e-9, objective_factor=factor) for factor in (1, 2, 3)]
    problems = [build_problem(state_learned_zone, LEARNERS[0], scaling) for scaling in scalings]
    optimum = compute_optimum(state_learned_zone, LEARNERS[0])
    for scaling, result in zip(scalings, solve_many(problems, "splitting"), strict=True):
        assert result.status == "optimal"
        assert result.objective == pytest.approx(scaling.objective_factor * optimum, rel=2e-7)


def test_splitting_converges_with_variable_in_moderate_units():
    problem = build_problem(state_learned_zone, LEARNERS[2], Scaling(variable_unit=4e-3))
    assert solve(problem, "splitting", max_iter=600).status == "optimal"


@pytest.mark.parametrize("column_distance", [2.0**-20, 2.0**-33])
def test_optimum_without_collinear_variable_is_not_certified(column_distance):
    """The optimal point and multipliers for two equal columns leave only a tiny dual residual."""
    restricted = solve(
        build_problem(state_collinear_trend, LEARNERS[0], Scaling(column_distance=0))
    )
    optimum = compute_optimum(state_collinear_trend, LEARNERS[0])
    assert restricted.objective > 1.5 * optimum
    scaling = Scaling(column_distance=column_distance)
    form = build_problem(state_collinear_trend, LEARNERS[0], scaling).form()
    solution = Solution(
        restricted.coef[:, 0],
        restricted.intercept[0],
        own={"user": restricted.variables["user_0"][:, 0]},
        multipliers={name: values[:, 0] for name, values in restricted.multipliers.items()},
    )
    iterate = assess(form, 0, solution)
    assert iterate.objective == pytest.approx(restricted.objective)
    assert not iterate.gap < 1 - optimum / iterate.objective


class EdgeNorm(ProxRegularizer):
    def operator(self, graph):
        return graph.difference()

    def value(self, z):
        return np.linalg.norm(z)

    def prox(self, z, step):
        return z * (1 - step / max(np.linalg.norm(z), step))

    def expression(self, f, graph):
        return cp.norm(graph.difference() @ f)


class EdgeHuber(SmoothRegularizer):
    def operator(self, graph):
        return graph.difference()

    def value(self, z):
        return np.where(abs(z) < 0.1, z**2, 0.2 * abs(z) - 0.01).sum()

    def gradient(self, z):
        return 2 * z.clip(-0.1, 0.1)

    def expression(self, f, graph):
        return cp.sum(cp.huber(graph.difference() @ f, 0.1))


@pytest.mark.parametrize("regularizer", [EdgeNorm(), EdgeHuber(), TrendFilter(), Laplacian()])
def test_gap_is_a_bound_without_kernel_norm(regularizer):
    problem = LapRLS(gamma=4.0, gamma_a=0, gamma_i=30, regularizer=regularizer).to_problem(X, Y)
    optimum = clarabel_optimum(problem.to_cvxpy())
    for tol in 1e-1, 1e-3, 1e-7:
        result = solve(problem, "splitting", tol=tol)
        assert result.status == "optimal"
        assert is_gap_valid(result, optimum)


def test_prox_term_beside_variable_in_small_units():
    optima = []
    for unit in 1.0, 1e-4:
        problem = build_problem(state_learned_zone, LEARNERS[0], Scaling(variable_unit=unit))
        problem = problem.replace(terms=problem.terms | {"prox": 1e-3 * EdgeNorm()})
        optima.append(clarabel_optimum(problem.to_cvxpy()))
        result = solve(problem)
        assert result.status == "optimal"
        assert result.objective == pytest.approx(optima[0], rel=2e-7)
