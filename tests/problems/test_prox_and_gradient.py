"""Regularizers that are given by a prox or a gradient, the nuclear norm, and semidefinite cones."""

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

from lapmcm import TFMCM, LapMCM, LapRLS, LapRLSCV, LapRLSRegressor
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import (
    GroupTrendFilter,
    JointRegularizer,
    Laplacian,
    NuclearNorm,
    ProxRegularizer,
    Regularizer,
    SmoothRegularizer,
    TrendFilter,
)
from lapmcm.solvers import agreement, certify, solve
from lapmcm.testing import check_regularizer

CLASSES = np.arange(36) % 3
X = np.random.default_rng(0).normal(size=(36, 4)) + 2 * np.eye(4)[CLASSES]
THREE = np.where(np.arange(36) < 15, CLASSES, -1)
TWO = np.minimum(THREE, 1)
WEIGHTS = {"gamma": 0.3, "gamma_a": 0.01, "gamma_i": 2.0}


class OnEdges:
    def operator(self, graph):
        return graph.difference()


class Absolute(OnEdges, ProxRegularizer):
    def value(self, z):
        return np.abs(z).sum()

    def prox(self, z, step):
        z[:] = np.sign(z) * (np.abs(z) - step).clip(min=0)  # A user may work in place.
        return z


class Slope(OnEdges, ProxRegularizer):
    def value(self, z):
        return np.sort(np.abs(z)) @ np.linspace(0.1, 2, len(z))

    def prox(self, z, step):
        order, x = np.argsort(np.abs(z)), np.empty_like(z)
        x[order] = isotonic_regression(np.abs(z)[order] - step * np.linspace(0.1, 2, len(z))).x
        return np.sign(z) * x.clip(min=0)


class StatedSlope(Slope):
    def expression(self, f, graph):
        return cp.dotsort(cp.abs(graph.difference() @ f), np.linspace(0.1, 2, graph.n_edges))


class Charbonnier(OnEdges, SmoothRegularizer):
    width = 0.05

    def value(self, z):
        return np.hypot(z, self.width).sum()

    def gradient(self, z):
        return z / np.hypot(z, self.width)


class CharbonnierByCones(Regularizer):
    def expression(self, f, graph):
        rows = cp.vstack([graph.difference() @ f, np.full(graph.n_edges, 0.05)])
        return cp.sum(cp.norm(rows, 2, axis=0))


class Bounded(OnEdges, ProxRegularizer):
    def value(self, z):
        return 0.0 if np.abs(z).max() <= 0.4 else np.inf

    def prox(self, z, step):
        return z.clip(-0.4, 0.4)


class BoundedByConstraint(Regularizer):
    def expression(self, f, graph):
        return 0.0, [cp.abs(graph.difference() @ f) <= 0.4]


class Groups(OnEdges, ProxRegularizer, JointRegularizer):
    def value(self, z):
        return np.linalg.norm(z, axis=1).sum()

    def prox(self, z, step):
        return z * (1 - step / np.linalg.norm(z, axis=1, keepdims=True).clip(min=step))


TWINS = {
    "absolute values": (Absolute(), TrendFilter()),
    "a gradient": (Charbonnier(), CharbonnierByCones()),
    "an indicator": (Bounded(), BoundedByConstraint()),
    "a joint term": (Groups(), GroupTrendFilter()),
    "a sum": (
        0.5 * Absolute() + Laplacian() + 2 * Charbonnier(),
        0.5 * TrendFilter() + Laplacian() + 2 * CharbonnierByCones(),
    ),
    "beside a joint term": (Absolute() + GroupTrendFilter(), TrendFilter() + GroupTrendFilter()),
}


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("learner", [LapRLS, TFMCM])
def test_it_reaches_the_optimum_of_the_same_term_in_cvxpy(name, learner):
    ours, stated = (learner(regularizer=each, **WEIGHTS) for each in TWINS[name])
    # Every term and every learner gets three classes, but only a joint term needs them with both.
    y = THREE if learner is LapRLS or "joint" in name else TWO
    result = ours.fit(X, y).result_
    expected = stated.set_params(solver="cvxpy").fit(X, y).result_.objective
    assert (result.solver, result.status) == ("splitting", "optimal")
    assert result.gap <= 1e-7
    assert abs(result.objective - expected) <= agreement(expected)


def test_the_gap_bounds_the_distance_of_a_rough_point():
    problem = LapMCM(regularizer=Slope(), **WEIGHTS).to_problem(X, TWO)
    best, rough = solve(problem), solve(problem, tol=1e-2)
    assert 1e-7 < (rough.objective - best.objective) / rough.objective <= rough.gap
    worse = certify(problem, 0.8 * best.coef, best.intercept, multipliers=best.multipliers)
    assert worse.gap >= (worse.objective - best.objective) / worse.objective > 1e-3


def test_cvxpy_gets_the_expression_if_there_is_one_and_else_the_reason():
    with pytest.raises(ValueError, match="Slope has no CVXPY statement"):
        LapRLS(regularizer=Laplacian() + Slope()).to_cvxpy(X, TWO)
    with pytest.raises(ValueError, match="no CVXPY statement"):
        LapRLS(regularizer=Slope(), solver="clarabel").fit(X, TWO)
    model = LapRLS(regularizer=StatedSlope(), graph=None, **WEIGHTS)
    few = X[:16], TWO[:16]
    result = model.fit(*few).result_
    assert result.solver == "splitting"
    assert result.objective == pytest.approx(model.to_cvxpy(*few).solve("CLARABEL"), rel=1e-6)
    by_cvxpy = model.set_params(solver="cvxpy").fit(*few).result_
    assert by_cvxpy.objective == pytest.approx(result.objective, rel=1e-6)


def test_it_is_searched_with_its_hyperparameters():
    grid = {"regularizer__width": [0.05, 1.0], "gamma_i": [1.0, 100.0]}
    search = LabeledSearchCV(LapRLS(regularizer=Charbonnier(), gamma_a=0.01), grid, cv=3)
    losses = search.fit(X, THREE).cv_results_["mean_test_loss"]
    tuned = LapRLSCV(
        regularizer=Charbonnier(width=[0.05, 1.0]),
        gamma="neighbors",
        gamma_a=0.01,
        gamma_i=[1.0, 100.0],
        n_folds=3,
    ).fit(X, THREE)
    assert len(set(losses.round(4))) == 4
    np.testing.assert_allclose(
        np.sort(-tuned.cv_results_["mean_test_score"]), np.sort(losses), atol=5e-3
    )
    assert tuned.best_params_["regularizer"].width == search.best_params_["regularizer__width"]


def test_it_can_be_subtracted():
    ours, stated = (
        LapRLS(regularizer=TrendFilter() - 0.5 * each, **WEIGHTS).fit(X, TWO).result_
        for each in TWINS["a gradient"]
    )
    assert ours.status == "stationary"
    assert ours.objective == pytest.approx(stated.objective, rel=1e-4)


def test_a_sound_prox_passes_the_checks():
    check_regularizer(Slope())


class ShrinksTooFar(Absolute):
    def prox(self, z, step):
        return super().prox(z, 1.05 * step)


class IgnoresTheStep(Absolute):
    def prox(self, z, step):
        return super().prox(z, 0.1)


class HardThreshold(Absolute):
    def value(self, z):
        return np.count_nonzero(z)

    def prox(self, z, step):
        return z * (z**2 > 2 * step)


class WrongWhenLarge(Charbonnier):
    def gradient(self, z):
        return super().gradient(z) * (np.abs(z) < 20)


class Cauchy(Charbonnier):
    def value(self, z):
        return np.log1p(z**2).sum()

    def gradient(self, z):
        return 2 * z / (1 + z**2)


class NoSum(Absolute):
    def value(self, z):
        return np.abs(z)


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        (ShrinksTooFar(), "prox that does not minimise"),
        (IgnoresTheStep(), "prox that does not minimise"),
        (HardThreshold(), "not convex"),
        (WrongWhenLarge(), "gradient that is not that of its value"),
        (Cauchy(), "not convex"),
        (NoSum(), "must be a number"),
    ],
    ids=lambda each: type(each).__name__,
)
def test_a_wrong_or_concave_one_is_caught(term, cause):
    with pytest.raises(ValueError, match=cause):
        check_regularizer(term)


def test_a_fit_refuses_a_wrong_prox_and_does_not_call_it_optimal():
    with pytest.raises(ValueError, match="ShrinksTooFar has a prox"):
        LapRLS(regularizer=ShrinksTooFar()).fit(X, TWO)


class OwnNuclearNorm(JointRegularizer):
    def expression(self, F, graph):
        return cp.sum_squares(graph.difference() @ F) / 3 + 2 * cp.normNuc(F[:12] - 0.1) / 4


@pytest.mark.parametrize("term", [NuclearNorm(), OwnNuclearNorm()], ids=repr)
def test_the_nuclear_norm_goes_by_its_prox(term):
    model = LapRLS(regularizer=term, gamma=0.3, gamma_a=0.01, gamma_i=20.0)
    rows = model.to_problem(X[:18], THREE[:18]).form().columns[0]
    assert len(rows.functions) == 1 and not rows.cones and not rows.n_own
    result = model.fit(X[:18], THREE[:18]).result_
    expected = model.set_params(solver="cvxpy").fit(X[:18], THREE[:18]).result_.objective
    assert (result.solver, result.status) == ("splitting", "optimal")
    assert abs(result.objective - expected) <= agreement(expected)


def test_a_heavy_nuclear_norm_lowers_the_rank():
    Y = np.where(THREE[:, None] < 0, np.nan, X[:, :3] * [3, 1, 0.3])
    model = LapRLSRegressor(regularizer=NuclearNorm(), gamma=0.3, gamma_a=0.01, gamma_i=300.0)
    values = np.linalg.svd(model.fit(X, Y).transduction_ - model.intercept_, compute_uv=False)
    assert values[0] > 1 and values[-1] < 1e-5


class LargestSingularValue(JointRegularizer):
    def expression(self, F, graph):
        return cp.sigma_max(F[:6])


def test_our_own_solver_takes_a_semidefinite_cone():
    model = LapRLS(regularizer=LargestSingularValue(), gamma=0.3, gamma_a=0.01, gamma_i=200.0)
    result = model.fit(X, THREE).result_
    expected = model.set_params(solver="cvxpy").fit(X, THREE).result_.objective
    assert (result.solver, result.status) == ("splitting", "optimal")
    assert abs(result.objective - expected) <= agreement(expected)
