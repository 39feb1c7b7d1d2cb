"""Seeded random problems for the interior-point and minimum-cut solvers."""

import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum, diabetes, log_uniform, random_case
from scipy.linalg import lapack
from sklearn.datasets import make_classification, make_moons

from lapmcm import MCM, TFMCM, LapMCM, LapRLS, LapSVM, TFMCMRegressor
from lapmcm.graph import KNNGraph
from lapmcm.problems import Laplacian, TrendFilter
from lapmcm.solvers.linear_systems import _low_rank

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")
REGULARIZERS = [TrendFilter(0), TrendFilter(1), TrendFilter(2), Laplacian()]
#: The seed picks the learner, the regularizer and the rank. Their counts of 5, 4 and 3 have no
#: common factor, so 60 seeds give every combination, each on data of its own.
LEARNERS = [TFMCM, TFMCMRegressor, LapMCM, LapSVM, LapRLS]
RANKS = [5, 20, 60]


def assert_agrees(model, *data, optimum=None):
    """Fit the model, and return the reference optimum, which is solved for unless it is given."""
    result = model.fit(*data).result_
    if optimum is None:
        optimum = clarabel_optimum(model.to_cvxpy(*data))
    assert result.status == "optimal"
    assert max(result.gap, result.dual_residual) <= model.tol
    assert result.objective == agreeing(optimum)
    return optimum


def random_model(learner, seed, **fixed):
    random, X, y, sample_weight, settings = random_case(seed)
    settings |= {
        "C": log_uniform(random, 0.1, 1e4),
        "gamma_a": log_uniform(random, 1e-5, 1),
        "gamma_i": log_uniform(random, 0.01, 100),
        "regularizer": REGULARIZERS[seed % 4],
        "solver": "interior-point",
    } | fixed
    model = learner()
    model.set_params(**{name: settings[name] for name in settings.keys() & model.get_params()})
    if learner is TFMCMRegressor:
        y = np.where(y == -1, np.nan, np.sin(X[:, 0]) + X[:, 1] + random.normal(0, 0.1, len(y)))
    return model, X, y, sample_weight


@pytest.mark.parametrize("seed", range(60))
def test_interior_point_agrees_with_cvxpy(seed):
    assert_agrees(*random_model(LEARNERS[seed % 5], seed))


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("kernel", [{"kernel": "linear"}, {"kernel": "rbf", "gamma": 2.0}])
def test_interior_point_agrees_without_a_kernel_norm(kernel, seed):
    learner = [TFMCM, TFMCMRegressor, MCM, LapMCM][seed // 4]
    # λ reaches 1e9 here, where the rounding of Kλ leaves six digits to certify.
    assert_agrees(*random_model(learner, seed, gamma_a=0, tol=1e-6, **kernel))


@pytest.mark.parametrize("seed", range(60))
def test_interior_cg_agrees_with_cvxpy(seed, monkeypatch):
    learner = LEARNERS[seed % 5]
    case = random_model(learner, seed, solver="interior-cg", rank=RANKS[seed % 3])
    optimum = assert_agrees(*case)
    if learner in (TFMCM, TFMCMRegressor) and case[0].rank == 20:
        # An infinite cost rules out the sparse factorisation, which leaves multigrid.
        monkeypatch.setattr(_low_rank, "band_work", lambda rows: np.inf)
        assert_agrees(*case, optimum=optimum)


@pytest.mark.parametrize("seed", range(8))
def test_interior_cg_agrees_without_a_kernel_norm(seed):
    assert_agrees(*random_model(TFMCM, seed, solver="interior-cg", rank=20, gamma_a=0))


@pytest.mark.parametrize("seed", range(12))
def test_mincut_agrees_on_the_low_rank_kernel(seed):
    assert_agrees(*random_model(TFMCM, seed, solver="mincut", rank=10, gamma_a=0, regularizer=None))


@pytest.mark.parametrize("seed", range(40))
def test_mincut_agrees_with_cvxpy(seed):
    fixed = {"gamma_a": 0, "regularizer": None, "kernel": "laplacian", "solver": "mincut"}
    model, X, y, sample_weight = random_model(TFMCM, seed, **fixed)
    assert_agrees(model.set_params(balance=False), X, y, sample_weight)
    assert np.abs(model.decision_function(X)) == pytest.approx(1)


@pytest.mark.parametrize(("solver", "gamma_a"), [("mincut", 0), ("interior-point", 0), ("auto", 1)])
def test_twins_with_opposite_labels_on_a_graph_with_an_unlabelled_part(solver, gamma_a):
    X, y, settings = cancer()
    X, y = np.r_[X, X[:8], X[:20] + 50], np.r_[y, 1 - y[:8], np.full(20, np.nan)]
    model = TFMCM(gamma_a=gamma_a, gamma_i=1, solver=solver, **settings)
    assert_agrees(model, X, y)
    assert model.graph_.components().max() > 0


@pytest.mark.parametrize(("C", "gamma_i"), [(1e9, 1), (1e-3, 1e7)])
def test_capacities_far_apart_stay_exact(C, gamma_i):
    X, y, settings = cancer()
    model = TFMCM(C=C, gamma_a=0, gamma_i=gamma_i, tol=1e-4, **settings).fit(X, y)
    signs = np.sign(model.decision_function(X))
    cut = C / 50 * (signs[::4] != 2 * y[::4] - 1).sum()
    cut += gamma_i / 200 * np.abs(model.graph_.difference() @ signs).sum() / 2
    assert model.result_.history[-1].objective == pytest.approx(1 + 2 * cut, rel=1e-12)
    assert model.result_.status == "optimal"


@pytest.mark.parametrize(
    ("learner", "case", "parameters", "reason"),
    [
        (TFMCM, cancer, {"gamma_a": 0.001}, "gamma_a = 0"),
        (TFMCM, cancer, {"kernel": "linear"}, "rank 30 on 200 rows"),
        (TFMCM, cancer, {"regularizer": TrendFilter(1)}, "order 0"),
        (TFMCM, cancer, {"regularizer": TrendFilter(normalized=True)}, "not normalised"),
        (TFMCM, cancer, {"regularizer": Laplacian()}, "quadratic"),
        (LapMCM, cancer, {"regularizer": TrendFilter()}, "quadratic"),
        (TFMCMRegressor, diabetes, {}, "regressor"),
    ],
)
def test_mincut_declines_what_is_no_cut(learner, case, parameters, reason):
    X, y, settings = case()
    model = learner(**{"gamma_a": 0} | parameters, **settings)
    assert model.fit(X, y).result_.solver == "interior-point"
    with pytest.raises(ValueError, match=reason):
        model.set_params(solver="mincut").fit(X, y)


def test_a_smooth_kernel_is_truncated_alike_for_all_solvers():
    X, y = make_moons(120, noise=0.1, random_state=0)
    model = TFMCM(gamma_a=0, gamma_i=1, gamma=1.0, graph=KNNGraph(8, weights="binary"))
    fast = model.fit(X, y).result_
    reference = model.set_params(solver="cvxpy").fit(X, y).result_
    assert fast.solver == "interior-point"
    assert fast.rank == reference.rank < 100
    assert fast.objective == agreeing(reference.objective)


def test_early_steps_in_single_precision_reach_the_same_optimum(monkeypatch):
    calls, factorise = [], lapack.spotrf
    monkeypatch.setattr(lapack, "spotrf", lambda *a, **k: calls.append(1) or factorise(*a, **k))
    X, y = make_classification(620, random_state=0)
    assert_agrees(TFMCM(gamma_a=0.001, gamma_i=1), X, np.where(np.arange(620) % 10, -1, y))
    assert len(calls) > 1
