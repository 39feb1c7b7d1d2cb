"""Poisson learning and TSVM fit their published models."""

import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, clarabel_optimum
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import SVC

from lapmcm import TSVM, PoissonClassifier
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import PLaplacian
from lapmcm.solvers import Iterate, _poisson

X, TRUTH = make_blobs(400, 3, centers=3, cluster_std=4, random_state=0)
Y = hide_labels(TRUTH, per_class=2, random_state=0)
Y[np.flatnonzero((TRUTH == 0) & (Y == -1))[:2]] = 0
W = KNNGraph().build(X).adjacency


def test_poisson_learning_solves_the_poisson_equation():
    laplacian, degrees = np.diag(W.sum(axis=1)) - W.toarray(), W.sum(axis=1)
    sources, one_hot = np.zeros((400, 3)), np.eye(3)[Y[Y >= 0]]
    sources[Y >= 0] = one_hot - one_hot.mean(axis=0)
    expected = np.linalg.solve(laplacian + np.outer(degrees, degrees), sources)
    model = PoissonClassifier().fit(X, Y)
    assert (model.result_.solver, model.result_.status) == ("cg", "optimal")
    assert model.result_.objective == agreeing(-np.vdot(sources, expected) / 2)
    assert_allclose(model.decision_function(X), expected, atol=1e-4)
    assert np.mean(model.predict(X + 0.01) == model.transduction_) > 0.95

    with pytest.warns(ConvergenceWarning, match="max_iter"):
        rough = PoissonClassifier(max_iter=2).fit(X, Y).result_
    excess = rough.objective - model.result_.objective
    assert rough.status == "max_iter" and 0 < excess <= rough.gap * abs(rough.objective) / (
        1 - rough.gap
    )


def test_poisson_certificate_rejects_wrong_point_from_iteration(monkeypatch):
    def iterate_to_wrong_point(self, f, sources, bound, target):
        f += sources
        yield Iterate(None, 0.0, gap=0.0)

    optimum = PoissonClassifier().fit(X, Y).result_.objective
    monkeypatch.setattr(_poisson._GroundedLaplacian, "iterate", iterate_to_wrong_point)
    with pytest.warns(ConvergenceWarning, match="inaccurate"):
        result = PoissonClassifier().fit(X, Y).result_
    assert result.claimed and result.status == "inaccurate"
    dual_objective = result.objective / (1 - result.gap)
    assert dual_objective <= optimum < result.objective


@pytest.mark.parametrize("weight_unit", [1e-12, 1e12])
def test_poisson_certificate_ignores_unit_of_edge_weights(weight_unit):
    # The second component has labels of one class, so its f is a constant of any unit.
    adjacency = sparse.block_diag([W, W])
    y = np.r_[Y, np.where(Y == 0, 0, -1)]
    expected = PoissonClassifier().fit(None, y, adjacency=adjacency).result_
    result = PoissonClassifier().fit(None, y, adjacency=weight_unit * adjacency).result_
    assert result.status == "optimal"
    assert weight_unit * result.objective == agreeing(expected.objective)


@pytest.mark.parametrize("regularizer", [None, PLaplacian(3)])
def test_every_solver_of_poisson_learning_agrees_with_cvxpy(regularizer):
    rows, y = X[:50], np.where(np.arange(50) < 8, TRUTH[:50] == 0, -1)
    model, weights = PoissonClassifier(regularizer=regularizer), np.linspace(1, 2, 50)
    optimum, found = clarabel_optimum(model.to_cvxpy(rows, y, weights)), model.explain(rows, y)
    assert found.solver == model.fit(rows, y, weights).result_.solver
    for solver in [*found.accepted, "clarabel"]:
        result = model.set_params(solver=solver).fit(rows, y, weights).result_
        assert result.status == "optimal" and result.objective == agreeing(optimum)


def test_each_component_has_its_own_sources():
    chain = sparse.eye_array(4, k=1)
    adjacency = sparse.block_diag([chain, chain, chain, np.zeros((1, 1))])
    y = np.array([1, -1, -1, 2, -1, 0, -1, -1, -1, -1, -1, -1, 2])
    model = PoissonClassifier().fit(None, y, adjacency=adjacency)
    assert model.transduction_[~model.unreached_].tolist() == [1, 1, 2, 2, 0, 0, 0, 0, 2]
    other = PoissonClassifier(solver="clarabel").fit(None, y, adjacency=adjacency)
    assert_allclose(model.decision_function(None), other.decision_function(None), atol=1e-6)
    links = sparse.csr_array(np.eye(13)[[0, 3]])
    assert model.predict(None, links=links).tolist() == [1, 2]


def slabs():
    """Two long clusters, whose labels lie at opposite ends and so tilt an SVM."""
    truth = np.arange(60) % 2
    rows = (
        np.random.default_rng(0).normal(size=(60, 2)) * [0.15, 1] + np.c_[2 * truth - 1, 0 * truth]
    )
    rows[:2] = [[-1, -1.2], [1, 1.2]]
    return rows, truth, np.where(np.arange(60) < 2, truth, -1)


@pytest.mark.parametrize("s", [0, -0.3])
def test_tsvm_ends_at_a_fixed_point_of_the_published_procedure(s):
    rows, truth, y = slabs()
    model = TSVM(kernel="linear", C=5, s=s, unlabeled_weight=2).fit(rows, y)
    g, result, signs, weight = model.decision_function(rows), model.result_, np.r_[-1, 1], 20 / 58
    assert result.status == "stationary" and result.violation < 1e-6
    assert (np.diff([step.objective for step in result.history]) <= 0).all()
    assert_array_equal(model.transduction_, truth)
    assert SVC(kernel="linear").fit(rows[:2], y[:2]).score(rows, truth) < 0.9

    w, b = cp.Variable(2), cp.Variable()
    values = rows @ w + b
    supervised = cp.sum_squares(w) / 2 + 5 * cp.sum(cp.pos(1 - cp.multiply(signs, values[:2])))
    w.value, b.value = rows.T @ model.dual_coef_, model.intercept_
    ramp = (1 - np.abs(g[2:])).clip(0, 1 + s).sum()
    assert result.objective == pytest.approx(supervised.value + weight * ramp)
    # Each unlabelled row stands twice, once in each class, less the tangent of its hinge at s.
    cost = supervised - weight * 58 * (1 - s)
    for sign in (1, -1):
        margins = sign * values[2:]
        cost += weight * (cp.sum(cp.pos(1 - margins)) - (sign * g[2:] < s) @ (s - margins))
    program = cp.Problem(cp.Minimize(cost), [cp.mean(values[2:]) == 0])
    assert result.objective == agreeing(clarabel_optimum(program))


def test_tsvm_without_unlabelled_rows_is_an_svm():
    rows, truth = X[:40], TRUTH[:40] == 0
    svm = SVC(C=2, gamma=0.05, tol=1e-8).fit(rows, truth)
    found = TSVM(C=2, gamma=0.05).fit(rows, truth).decision_function(X)
    assert_allclose(found, svm.decision_function(X), atol=1e-3)


def test_tsvm_agrees_with_cvxpy_is_saved_and_is_relabelled(reloaded):
    rows, _, y = slabs()
    model = reloaded(TSVM(C=10).fit(rows, y))
    reference = TSVM(C=10, solver="clarabel").fit(rows, y)
    assert model.result_.objective == agreeing(reference.result_.objective)
    flipped = model.relabel(np.where(y == -1, -1, 1 - y))
    assert_allclose(
        -flipped.decision_function(X[:, :2]), model.decision_function(X[:, :2]), atol=1e-4
    )


def test_rough_rounds_that_miss_the_balance_do_not_stall_tsvm():
    truth = np.arange(120) % 2
    rows = np.random.default_rng(0).normal(size=(120, 30)) + 0.5 * truth[:, None]
    result = TSVM(C=10).fit(rows, np.where(np.arange(120) < 15, truth, -1)).result_
    assert result.status == "stationary" and result.violation < 1e-6
    assert result.objective < result.history[0].objective / 1.5


def test_tsvm_refuses_a_graph_that_it_would_ignore():
    with pytest.raises(ValueError, match="no graph term"):
        TSVM().fit(None, Y, adjacency=W)


@pytest.mark.parametrize("wrong", [{"s": 0.3}, {"s": -1}, {"C": 0}, {"unlabeled_weight": -1}])
def test_wrong_parameters_of_tsvm_are_named(wrong):
    with pytest.raises(ValueError, match=f"^{next(iter(wrong))} must be"):
        TSVM(**wrong).fit(X, Y)
