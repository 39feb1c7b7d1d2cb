"""Terms that couple the columns make one problem, with one certificate."""

import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, clarabel_optimum, peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import make_blobs

from lapmcm import (
    TFMCM,
    GraphClassifier,
    LapMCM,
    LapMCMSelector,
    LapRLS,
    LapRLSRegressor,
    TFMCMRegressor,
    check_regularizer,
    compare_solvers,
)
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import (
    ClassSizes,
    GroupTrendFilter,
    JointRegularizer,
    JointTerm,
    KernelNorm,
    Laplacian,
    LogisticLoss,
    SoftmaxLoss,
    TrendFilter,
)
from lapmcm.solvers.linear_systems import _factory

pytestmark = pytest.mark.filterwarnings(
    "ignore::lapmcm.exceptions.CollapseWarning", "ignore::lapmcm.exceptions.UnreachedWarning"
)
X, TRUTH = make_blobs(48, 4, centers=3, cluster_std=3, random_state=0)
X[-1] = X[0]
Y = hide_labels(TRUTH, per_class=4, random_state=0)
TARGETS = np.where(np.arange(48)[:, None] % [3, 4] == 0, X[:, :2] ** 2 / 20, np.nan)
FORMULAS = {
    "edge norms": lambda D: cp.sum(cp.norm(D, 2, axis=1)),
    "edge maxima": lambda D: cp.sum(cp.max(cp.abs(D), axis=1)),
    "mixed squares": lambda D: cp.sum_squares(D @ np.tri(D.shape[1])),
    "one norm": lambda D: cp.norm(D, "fro"),
    "log-sum-exp": lambda D: cp.sum(cp.log_sum_exp(cp.hstack([D, -D]), axis=1)),
}


class Written(JointRegularizer):
    formula: str = "edge norms"

    def expression(self, F, graph):
        return FORMULAS[self.formula](graph.difference() @ F)


class Simplex(JointTerm):
    def expression(self, model):
        shares = (1 + model.F + model.b[None]) / 2
        return 0, [shares >= 0, cp.sum(shares, axis=1) == 1]


def softmax(**terms):
    return GraphClassifier(terms={"loss": SoftmaxLoss(), "kernel": 1e-3 * KernelNorm(), **terms})


COMMON = {"gamma_a": 1e-3, "gamma_i": 0.3}
GROUP = {"regularizer": GroupTrendFilter(), **COMMON}
MODELS = {
    **{name: LapRLS(regularizer=Written(name), **COMMON) for name in FORMULAS},
    "group": LapRLS(**GROUP),
    "group, LapMCM": LapMCM(**GROUP),
    "group, TFMCM": TFMCM(**GROUP).set_params(gamma_i=0.1),
    "group of order 1": LapRLS(regularizer=GroupTrendFilter(1), **COMMON),
    "group, no kernel norm": LapRLS(**GROUP).set_params(gamma_a=0),
    "group, linear kernel": LapRLS(**GROUP, kernel="linear"),
    "group, low rank": LapRLS(**GROUP, rank=8, solver="interior-cg"),
    "group in a sum": LapRLS(regularizer=Laplacian() + 0.3 * GroupTrendFilter(), **COMMON),
    "softmax": softmax(graph=1e-3 * Laplacian()),
    "softmax, trend": softmax(graph=1e-3 * TrendFilter()),
    "softmax, group": softmax(graph=1e-3 * GroupTrendFilter()),
    "sizes": LapRLS(extra_terms={"sizes": ClassSizes([0.5, 0.3, 0.2])}, **COMMON),
    "bounds": LapMCM(extra_terms={"sizes": ClassSizes(lower={0: 0.45}, upper=0.6)}, **COMMON),
    "simplex": LapRLS(extra_terms={"simplex": Simplex()}, **COMMON),
}


@pytest.fixture
def check(monkeypatch):
    """Small problems are factorised whole, and large ones by columns. Both must match Clarabel."""

    def check_both(model, *data, **fit_params):
        optimum = clarabel_optimum(model.to_cvxpy(*data, **fit_params))
        for systems, limit in ("whole", _factory.MAX_DENSE_JOINT_ENTRIES), ("by columns", 0):
            monkeypatch.setattr(_factory, "MAX_DENSE_JOINT_ENTRIES", limit)
            result = (model := clone(model)).fit(*data, **fit_params).result_
            assert result.solver.startswith("interior") and result.status == "optimal", systems
            assert result.gap <= model.tol and result.dual_residual <= model.tol, systems
            assert result.objective == agreeing(optimum), systems
        return model

    return check_both


@pytest.mark.parametrize("name", MODELS)
def test_it_agrees_with_clarabel(name, check):
    check(MODELS[name], X, Y)


@pytest.mark.parametrize("name", ["group", "edge maxima", "softmax", "sizes"])
def test_so_it_does_without_features(name, check):
    check(MODELS[name], None, Y, adjacency=KNNGraph().build(X))


@pytest.mark.parametrize("kind", [LapRLSRegressor, TFMCMRegressor])
def test_so_it_does_on_targets_with_unknown_entries(kind, check):
    assert check(kind(**GROUP).set_params(gamma_i=0.02), X, TARGETS).predict(X).shape == (48, 2)


def test_the_joint_term_counts_once_and_the_others_for_each_column():
    model = LapRLS(**GROUP).fit(X, Y)
    decisions, rows = model.decision_function(X) - model.offset_, Y >= 0
    jumps = np.linalg.norm(model.graph_.difference() @ decisions, axis=1)
    errors = decisions[rows] - np.where(Y[rows, None] == np.arange(3), 1, -1)
    assert model.result_.terms["graph"] == pytest.approx(0.3 / 48**2 * jumps.sum())
    assert model.result_.terms["loss"] == pytest.approx((errors**2).mean(axis=0).sum())


def test_two_classes_make_one_column():
    y = np.where(Y < 0, -1, Y % 2)
    logistic = softmax()
    logistic.terms = logistic.terms | {"loss": LogisticLoss()}
    trend = LapRLS(regularizer=TrendFilter(), **COMMON)
    for joint, plain in [(LapRLS(**GROUP), trend), (softmax(), logistic)]:
        assert joint.fit(X, y).result_.objective == agreeing(plain.fit(X, y).result_.objective)


def test_classes_share_their_boundaries():
    model = LapRLS(**GROUP).set_params(gamma_a=1e-6, gamma_i=10, tol=1e-9).fit(X, Y)
    jumps = np.abs(model.graph_.difference() @ model.decision_function(X))
    assert 0.2 < np.mean(jumps.max(axis=1) < 1e-5) < 1
    assert (jumps[jumps.max(axis=1) > 1e-2] > 1e-5).all()


@pytest.mark.parametrize(
    ("sizes", "y", "expected"),
    [
        (ClassSizes({2: 20, 0: 50, 1: 30}), Y, [0.5, 0.3, 0.2]),
        (ClassSizes(), Y, [1 / 3] * 3),
        (ClassSizes([0.2, 0.8]), np.minimum(Y, 1), 0.8),
        (ClassSizes(lower={0: 0.7}), np.minimum(Y, 1), 0.3),
    ],
)
def test_class_sizes_hold(sizes, y, expected):
    model = LapRLS(extra_terms={"sizes": sizes}, balance=False).fit(X, y)
    assert_allclose((1 + model.decision_function(X).mean(axis=0)) / 2, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (ClassSizes([0.5, 0.5]), "a number for each of the classes"),
        (ClassSizes({"a": 1}), "has the keys"),
        (ClassSizes(lower=0.4), "sum to 1"),
    ],
)
def test_impossible_sizes_are_named(sizes, message):
    with pytest.raises(ValueError, match=f"(?s)'sizes'.*{message}"):
        LapRLS(extra_terms={"sizes": sizes}).fit(X, Y)


def test_cvxpy_states_it_and_hands_it_back():
    model = LapRLS(**GROUP, balance=False)
    program = model.to_cvxpy(X, Y)
    F, b = program.var_dict["F"], program.var_dict["b"]
    edited = cp.Problem(program.objective, [*program.constraints, F[5] + b == [0.1, 0.2, 0.3]])
    clarabel_optimum(edited)
    assert_allclose(model.from_cvxpy(edited, X, Y).decision_function(X)[5], [0.1, 0.2, 0.3], 1e-4)
    with pytest.raises(ValueError, match="one primal problem of all columns"):
        model.to_cvxpy(X, Y, positive_class=0)


def test_a_coupled_edit_of_separate_problems_is_read_back():
    model = LapRLS(**COMMON, balance=False)
    parts = [model.to_cvxpy(X, Y, positive_class=k) for k in range(3)]
    scores = [each.var_dict["f"] + each.var_dict["b"] for each in parts]
    merged = sum(parts[::-1]) + cp.Problem(cp.Minimize(cp.norm(scores[0] - scores[1]) / 100))
    merged.solve("CLARABEL")
    expected = np.transpose([each.value for each in scores])
    assert_allclose(model.from_cvxpy(merged, X, Y).decision_function(X), expected, atol=1e-5)


def test_searches_comparisons_and_the_selector_take_it():
    search = LabeledSearchCV(LapRLS(**GROUP), {"regularizer__order": [0, 1]}, cv=2).fit(X, Y)
    assert search.result_.status == "optimal"
    rows = compare_solvers(LapRLS(**GROUP), X, Y, solvers=["interior-point", "clarabel"]).rows
    assert_array_equal([row.agreement for row in rows], 1)
    selector = LapMCMSelector(alpha=0.5, regularizer=GroupTrendFilter()).fit(X, Y)
    assert selector.result_.objective == agreeing(clarabel_optimum(selector.to_cvxpy(X, Y)))


def test_check_regularizer_takes_it():
    check_regularizer(Written())


def test_memory_is_not_that_of_all_columns_squared():
    X, truth = make_blobs(400, 10, centers=8, cluster_std=6, random_state=0)
    y = hide_labels(truth, per_class=3, random_state=0)
    model = LapRLS(**GROUP, tol=1e-4, graph=KNNGraph(3))
    assert peak_bytes(model.fit, X, y) < 8 * (8 * 400) ** 2 / 3
    assert model.result_.status == "optimal"
