"""The splitting solver, in batches and on single columns, and what goes through solve_many."""

import cvxpy as cp
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from lapmcm import (
    TFMCM,
    GraphClassifier,
    LapMCM,
    LapMCMCV,
    LapMCMSelector,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
    compare_learners,
    regularization_path,
)
from lapmcm.exceptions import CollapseWarning
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import (
    ClassBalance,
    ClassSizes,
    CoefficientL1,
    Cones,
    GroupTrendFilter,
    HuberEdges,
    KernelNorm,
    Laplacian,
    LogisticLoss,
    PLaplacian,
    Regularizer,
    SoftmaxLoss,
    TrendFilter,
    Unsupported,
)
from lapmcm.solvers import agreement, explain, solve, solve_many
from lapmcm.solvers._costs import CostModel, Method
from lapmcm.solvers.linear_systems import Eigenbasis
from lapmcm.solvers.splitting import _splitting
from lapmcm.solvers.splitting._projections import project_on_duals

CLASSES = np.arange(42) % 3
X = np.random.default_rng(0).normal(size=(42, 4)) + 2 * np.eye(4)[CLASSES]
X[-1] = X[0]
THREE = np.where(np.arange(42) < 18, CLASSES, -1)
TWO, REAL = np.minimum(THREE, 1), np.where(THREE < 0, np.nan, X[:, 0] + np.sin(X[:, 1]))
WEIGHTS = {"gamma": 0.3, "gamma_a": 0.01, "gamma_i": 1.0}


class DeadZone(Regularizer):
    width = 0.05

    def expression(self, f, graph):
        return cp.sum_squares(cp.pos(cp.abs(graph.difference() @ f) - self.width))


class GeneralisedVariation(Regularizer):
    def expression(self, f, graph):
        u = cp.Variable(graph.n_edges)
        return cp.norm1(graph.difference() @ f - u) + 0.3 * cp.norm1(graph.difference().T @ u)


class SmoothPlusJumps(Regularizer):
    def expression(self, f, graph):
        g = cp.Variable(graph.n_nodes)
        return cp.norm1(graph.difference() @ (f - g)) + 5 * cp.sum_squares(graph.difference() @ g)


@pytest.fixture
def batches(monkeypatch):
    """Make these small problems go as batches, and list the size of each."""
    sizes, start = [], _splitting.BatchedADMM
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)
    monkeypatch.setattr(CostModel, "count_interior_point", lambda *_: np.inf)
    monkeypatch.setattr(
        _splitting,
        "BatchedADMM",
        lambda batch, *rest: sizes.append(len(batch)) or start(batch, *rest),
    )
    return sizes


def composed(loss, graph):
    terms = {"loss": loss, "kernel": 0.01 * KernelNorm(), "graph": 0.01 * graph}
    return GraphClassifier(terms=terms, gamma=0.3)


CASES = {
    "squares": (LapRLS(**WEIGHTS), THREE),
    "no intercept": (
        LapRLSRegressor(regularizer=HuberEdges(), fit_intercept=False, **WEIGHTS),
        REAL,
    ),
    "a hinge": (LapSVM(regularizer=DeadZone(), intercept_penalty=0.3, **WEIGHTS), THREE),
    "the bound h": (TFMCM(**WEIGHTS), THREE),
    "h squared": (LapMCM(regularizer=Laplacian() + 0.1 * TrendFilter(1), **WEIGHTS), TWO),
    "a tube": (TFMCMRegressor(**WEIGHTS), np.c_[REAL, REAL**2]),
    "a linear kernel": (TFMCM(kernel="linear", **WEIGHTS), TWO),
    "low rank": (TFMCM(rank=8, **WEIGHTS), TWO),
    "power cones": (LapRLS(regularizer=PLaplacian(), **WEIGHTS), TWO),
    "exponential cones": (composed(LogisticLoss(), TrendFilter()), TWO),
    "crowded rows": (LapRLS(regularizer=GeneralisedVariation(), **WEIGHTS), TWO),
    "linked own variables": (LapRLS(regularizer=SmoothPlusJumps(), **WEIGHTS), TWO),
    "a constraint": (TFMCM(extra_terms={"mean": ClassBalance(mean=0.5)}, **WEIGHTS), THREE),
    "a joint regularizer": (LapMCM(regularizer=GroupTrendFilter(), **WEIGHTS), THREE),
    "a joint loss": (composed(SoftmaxLoss(), Laplacian()), THREE),
    "a bound on one class": (
        LapRLS(extra_terms={"size": ClassSizes(lower={1: 0.6})}, **WEIGHTS),
        THREE,
    ),
    "no features": (TFMCM(gamma_a=0.01, gamma_i=1.0, graph=KNNGraph(4).build(X)), THREE),
}


def assert_same_optimum(result, problem):
    expected = solve(problem, "cvxpy").objective
    assert (result.solver, result.status) == ("splitting", "optimal")
    assert result.gap <= 1e-7
    assert abs(result.objective - expected) <= agreement(expected)


@pytest.mark.parametrize("name", CASES)
def test_both_methods_agree_with_cvxpy(name, monkeypatch):
    model, y = CASES[name]
    problem = model.to_problem(None if name == "no features" else X, y)
    results = []
    for method in Method.BATCHED, Method.FACTORISED:
        monkeypatch.setattr(CostModel, "select_method", lambda *_, method=method, **__: method)
        results.append(solve(problem, "splitting"))
    assert_same_optimum(results[0], problem)
    assert results[1].status == "optimal"
    assert results[1].objective == pytest.approx(results[0].objective, rel=2e-7)


@pytest.mark.parametrize(
    "model",
    [
        TFMCM(gamma=0.3, gamma_a=0, gamma_i=1.0),
        LapRLS(extra_terms={"sparse": 0.01 * CoefficientL1()}, **WEIGHTS),
    ],
    ids=["no kernel norm", "coefficients"],
)
def test_what_has_no_eigenbasis_is_factorised(model):
    problem = model.to_problem(X, TWO)
    assert_same_optimum(solve_many([problem] * 2, "splitting")[1], problem)


def test_a_large_kernel_gets_conjugate_gradients(monkeypatch):
    monkeypatch.setattr("lapmcm.solvers._costs.EXACT_ROWS", 10)
    monkeypatch.setattr("lapmcm.solvers.linear_systems._factory.DenseSystem", None)
    problem = TFMCM(rank=8, **WEIGHTS).to_problem(X, TWO)
    assert_same_optimum(solve(problem, "splitting"), problem)


@pytest.mark.parametrize(
    "name",
    [
        *("a hinge", "the bound h", "no intercept", "a tube", "power cones"),
        *("linked own variables", "a joint regularizer"),
    ],
)
def test_a_batch_on_a_large_kernel_agrees_with_cvxpy(name, batches, monkeypatch):
    monkeypatch.setattr("lapmcm.solvers._costs.EXACT_ROWS", 10)
    monkeypatch.setattr("lapmcm.solvers.splitting._batched.Eigenbasis", None)
    model, y = CASES[name]
    problems = [clone(model).set_params(rank=8, gamma_a=a).to_problem(X, y) for a in (1e-4, 0.01)]
    for result, problem in zip(solve_many(problems, "splitting"), problems, strict=True):
        assert_same_optimum(result, problem)
    assert len(batches) == 1


@pytest.mark.parametrize(("tol", "solver"), [(1e-3, "splitting"), (1e-7, "interior-cg")])
def test_classes_on_many_rows_are_a_batch_at_a_loose_tolerance(tol, solver, monkeypatch):
    for module in "solvers._costs", "solvers._solver":
        monkeypatch.setattr(f"lapmcm.{module}.EXACT_ROWS", 10)
    model = TFMCM(rank=8, tol=tol, gamma=0.3, gamma_a=0.01, gamma_i=0.1)
    result = model.fit(X, THREE).result_
    assert (model.explain(X, THREE).solver, result.solver) == (solver, solver)
    assert result.status == "optimal"


@pytest.mark.parametrize("rows", [X, None], ids=["low rank", "no features"])
def test_a_search_on_many_rows_is_a_batch_with_the_scores_of_exact_fits(rows, monkeypatch):
    for module in "solvers._costs", "solvers._solver":
        monkeypatch.setattr(f"lapmcm.{module}.EXACT_ROWS", 10)
    monkeypatch.setattr("lapmcm.solvers.splitting._batched.Eigenbasis", None)
    sizes, start = [], _splitting.BatchedADMM
    monkeypatch.setattr(
        _splitting, "BatchedADMM", lambda b, *rest: sizes.append(len(b)) or start(b, *rest)
    )
    rank = "auto" if rows is None else 8
    model = LapRLS(rank=rank, regularizer=DeadZone(), graph=KNNGraph(4).build(X))
    rough, exact = (
        LabeledSearchCV(model, GRID | {"solver": [each]}, cv=3).fit(rows, TWO).cv_results_
        for each in ("auto", "interior-cg")
    )
    assert sizes == [18]
    np.testing.assert_allclose(rough["mean_test_loss"], exact["mean_test_loss"], atol=0.005)


@pytest.mark.parametrize("solver", ["splitting", "interior-cg"])
def test_crowded_rows_on_a_large_kernel_go_to_the_splitting(solver, monkeypatch):
    monkeypatch.setattr("lapmcm.solvers._costs.EXACT_ROWS", 10)
    monkeypatch.setattr("lapmcm.solvers._solver.EXACT_ROWS", 10)
    problem = LapRLS(rank=8, regularizer=GeneralisedVariation(), **WEIGHTS).to_problem(X, TWO)
    assert explain(problem).solver == "splitting"
    assert (
        explain(LapRLS(rank=8, regularizer=DeadZone()).to_problem(X, TWO)).solver == "interior-cg"
    )
    result = solve(problem, solver, tol=1e-4)
    assert result.status == "optimal"
    assert result.objective == pytest.approx(solve(problem, "clarabel").objective, rel=1e-4)


def test_it_declines_a_problem_on_the_features():
    with pytest.raises(Unsupported, match="needs a kernel"):
        LapMCMSelector(solver="splitting").fit(X, TWO)


@pytest.mark.parametrize("kind", ["second-order", "exponential", "power", "semidefinite"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_projection_splits_a_point_into_orthogonal_parts_of_the_two_cones(kind, dtype):
    random, count = np.random.default_rng(0), 400
    cones = Cones(kind, 0, np.full(count, 3), random.uniform(0.05, 0.95, count))
    points = random.normal(size=(3 * count, 2)) * 10 ** random.uniform(-3, 1, (3 * count, 2))
    points[random.random(points.shape) < 0.05] = 0.0
    duals = points.astype(dtype)
    project_on_duals(cones, duals, np.zeros((count, 2)))
    tol = 1e-9 if dtype is np.float64 else 2e-5
    for point, dual in zip(points.T, duals.T.astype(float), strict=True):
        # At an edge of a cone, a trace of rounding is far from it along the axis that inside tries.
        inward = tol * np.tile([-1, 1, 1] if kind == "exponential" else [1, 1, 0], count)
        inward *= kind in ("exponential", "power")
        for part, inside in (dual, cones.dual_inside), (dual - point, cones.inside):
            np.testing.assert_allclose(inside(part + inward), part + inward, atol=tol)
        assert np.abs((dual * (dual - point)).reshape(-1, 3).sum(axis=1)).max() < 10 * tol


def other_labels(seed):
    return np.where(np.random.default_rng(seed).random(42) < 0.3 + seed / 10, CLASSES, -1)


def test_weights_labels_and_hyperparameters_share_one_batch(batches):
    problems = [
        learner(regularizer=DeadZone(width), gamma=0.3, gamma_a=a, gamma_i=i).to_problem(X, y)
        for learner, width, a, i, y in [
            (LapRLS, 0.05, 1e-2, 1.0, THREE),
            (LapRLS, 0.2, 1e-4, 300.0, TWO),
            (LapSVM, 0.01, 1e-1, 30.0, other_labels(1)),
            (LapSVM, 0.05, 1e-3, 0.1, other_labels(2)),
        ]
    ]
    problems.insert(1, LapRLS(**WEIGHTS).to_problem(X, TWO))
    results = solve_many(iter(problems))
    assert batches == [4, 6] and results.pop(1).solver == "direct"
    for result, problem in zip(results, problems[:1] + problems[2:], strict=True):
        assert_same_optimum(result, problem)


def test_other_graphs_and_kernels_make_other_batches_and_blocks_bound_the_memory(
    batches, monkeypatch
):
    models = [TFMCM(**WEIGHTS), TFMCM(graph=KNNGraph(3), **WEIGHTS), TFMCM(), TFMCM(C=1, **WEIGHTS)]
    problems = [each.to_problem(X, THREE) for each in models]
    whole = solve_many(problems)
    assert batches == [6, 3, 3]
    monkeypatch.setattr(_splitting, "MAX_BLOCK_FLOATS", 3500)
    blocked = solve_many(problems[::3])
    assert sum(batches[3:]) == 6 and max(batches[3:]) <= 3
    for ours, theirs in zip(blocked, whole[::3], strict=True):
        assert ours.objective == pytest.approx(theirs.objective, rel=2e-7)


def test_the_interior_point_method_finishes_what_the_splitting_leaves(batches, monkeypatch):
    monkeypatch.setattr(CostModel, "count_interior_point", lambda *_: 0.0)
    problem = TFMCM(**WEIGHTS).to_problem(X, THREE)
    (result,) = solve_many([problem])
    assert batches == [3] and (result.solver, result.status) == ("interior-point", "optimal")
    assert {step.stage for step in result.history} == {"splitting", "newton"}


def test_classes_that_hang_on_ties_are_those_of_the_interior_point_method(batches):
    model = TFMCM(gamma_i=30.0, gamma_a=1e-3)
    with pytest.warns(CollapseWarning):
        found = model.fit(X, THREE).transduction_
        assert batches == [3] and model.result_.solver == "interior-point"
        assert (
            found == model.set_params(solver="interior-point").fit(X, THREE).transduction_
        ).all()


def test_limits_are_reported_and_never_called_optimal():
    problem = TFMCM(**WEIGHTS).to_problem(X, THREE)
    for limit, value in ("max_iter", 13), ("time_limit", 1e-6):
        with pytest.warns(ConvergenceWarning, match=limit):
            (result,) = solve_many([problem], "splitting", **{limit: value})
        assert result.status == limit and result.n_iter <= 13


def test_auto_weighs_the_costs():
    rows = np.random.default_rng(0).normal(size=(900, 10))
    y = np.where(np.arange(900) < 60, np.arange(900) % 12, -1)
    assert explain(TFMCM().to_problem(X, TWO)).solver == "interior-point"
    many_classes = LapRLS(regularizer=HuberEdges()).to_problem(rows, y)
    assert explain(many_classes).solver == solve(many_classes).solver == "splitting"


GRID = {"gamma_a": [1e-5, 1e-2], "gamma_i": [0.03, 0.2, 1.0]}


@pytest.mark.parametrize(
    ("model", "y"),
    [(TFMCM(), THREE), (LapRLS(regularizer=DeadZone()), TWO), (TFMCMRegressor(), REAL)],
    ids=["TFMCM", "dead zone", "regressor"],
)
def test_a_search_is_one_batch_with_the_scores_of_exact_fits(model, y, batches):
    rough = LabeledSearchCV(model, GRID, cv=3).fit(X, y)
    n_columns = rough.result_.coef.shape[1]
    assert batches == [18 * n_columns, n_columns]
    assert rough.result_.status == "optimal" and rough.result_.gap <= 1e-7
    exact = LabeledSearchCV(model, GRID | {"solver": ["interior-point"]}, cv=3).fit(X, y)
    for name in "mean_test_score", "mean_test_loss":
        np.testing.assert_allclose(
            rough.cv_results_[name], exact.cv_results_[name], atol=0.005, rtol=1e-3
        )


def test_paths_draws_and_calibration_are_batches_too(batches):
    path = regularization_path(TFMCM(), X, TWO, "gamma_i", [1.0, 0.01, 0.1])
    assert batches == [3] and {each.result_.status for each in path.models} == {"optimal"}
    assert [each.gamma_i for each in path.models] == [1.0, 0.01, 0.1]
    path.models[1].predict_proba(X)
    assert batches[1:] == [5]
    learners = {"batch": TFMCM(), "alone": TFMCM(solver="interior-point")}
    table = compare_learners(learners, X, CLASSES, per_class=4, n_draws=4, random_state=0)
    assert batches[2:] == [12]
    assert [each.scores for each in table.trials[:4]] == [each.scores for each in table.trials[4:]]


def test_the_draws_of_a_search_share_one_eigendecomposition(batches, monkeypatch):
    made, eigh = [], Eigenbasis.__init__
    monkeypatch.setattr(Eigenbasis, "__init__", lambda *each: made.append(1) or eigh(*each))
    search = LabeledSearchCV(TFMCM(), {"C": [1, 10]}, cv=2)
    table = compare_learners([search], X, CLASSES % 2, per_class=4, n_draws=3, random_state=0)
    assert batches == [12, 3] and len(made) == 1 and not any(trial.note for trial in table.trials)


def test_a_self_tuning_learner_takes_any_term(batches):
    model = LapRLSCV(regularizer=DeadZone(), n_folds=2).fit(X, TWO)
    assert len(model.cv_results_["params"]) % 24 == 0 and min(batches[:-1]) == 40
    assert model.result_.status == "optimal"
    plain = LapRLS(**model.best_params_, solver="interior-point").fit(X, TWO)
    np.testing.assert_allclose(model.decision_function(X), plain.decision_function(X), atol=1e-3)


def test_lists_in_the_place_of_a_terms_numbers_are_searched():
    term = DeadZone(width=[0.01, 0.3]) + Laplacian(power=(1, 2))
    extra = {"mean": ClassBalance(slack=np.array([0.0, 0.5])), "size": 0 * ClassSizes([0.4, 0.6])}
    fixed = {"gamma": 0.3, "gamma_a": 0.01, "gamma_i": 1.0, "n_folds": 2}
    model = LapMCMCV(regularizer=term, extra_terms=extra, **fixed).fit(X, TWO)
    tried = {
        (each["regularizer"].first.width, each["regularizer"].second.power, more["mean"].slack)
        for each in model.cv_results_["params"]
        for more in [each["extra_terms"]]
        if more["size"].shares == [0.4, 0.6]
    }
    assert tried == {(w, p, s) for w in (0.01, 0.3) for p in (1, 2) for s in (0.0, 0.5)}
    assert term.first.width == [0.01, 0.3]
    closed_form = LapRLSCV(regularizer=Laplacian(power=[1, 2]), graph=KNNGraph(), **fixed).fit(
        X, TWO
    )
    assert [each["regularizer"].power for each in closed_form.cv_results_["params"]] == [1, 2]
