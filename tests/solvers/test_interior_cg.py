"""TFMCM on many rows. Its agreement on random problems is in test_trend_agreement.py."""

import numpy as np
import pytest
from cases import agreeing, cancer, clarabel_optimum, diabetes, peak_bytes
from scipy import sparse
from sklearn.datasets import load_wine, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import scale

from lapmcm import TFMCM, LapMCM, LapMCMSelector, TFMCMRegressor, compare_solvers
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import GroupTrendFilter, L1Regularizer, TrendFilter
from lapmcm.solvers.iterative import InteriorCG
from lapmcm.solvers.linear_systems._lifted_norm import MAX_MODE_COUNT

LOW_RANK = {"rank": 20, "solver": "interior-cg"}
N_ROWS = 8000


@pytest.fixture(scope="module")
def moons():
    X, truth = make_moons(N_ROWS, noise=0.07, random_state=0)
    return X, truth, hide_labels(truth, per_class=10, random_state=0)


def traced_fit(model, *data, **fit_params):
    InteriorCG().warm_up()  # Loading numba takes more memory than the fit.
    peak = peak_bytes(model.fit, *data, **fit_params)
    assert peak < N_ROWS**2
    assert model.result_.status == "optimal"
    return model


@pytest.mark.parametrize(
    ("parameters", "solver"),
    [
        ({}, "interior-cg"),
        ({"gamma_a": 0}, "mincut"),
        ({"regularizer": TrendFilter(1), "gamma_a": 1e-8, "tol": 1e-5}, "interior-cg"),
    ],
)
def test_many_rows_need_no_square_matrix(parameters, solver, moons):
    X, truth, y = moons
    model = traced_fit(TFMCM(**parameters), X, y)
    assert model.result_.solver == solver
    assert np.mean(model.transduction_ == truth) > 0.95


def test_the_regressor_takes_many_rows(moons):
    X, wave = moons[0], np.sin(2 * moons[0][:, 0])
    model = traced_fit(TFMCMRegressor(tol=1e-3), X, hide_labels(wave, share=0.02, random_state=0))
    assert model.result_.solver == "interior-cg"
    assert model.score(X, wave) > 0.95


def test_a_large_graph_without_features_is_not_factorised_blindly(moons):
    X, _, y = moons
    model = traced_fit(TFMCM(tol=1e-4), None, y, adjacency=KNNGraph().build(X))
    assert model.result_.solver == "interior-cg"


class EdgesAndMean(L1Regularizer):
    def operator(self, graph):
        return sparse.vstack([graph.difference(), np.full((1, graph.n_nodes), 0.1)])


@pytest.mark.parametrize(("learner", "case"), [(TFMCM, cancer), (TFMCMRegressor, diabetes)])
def test_any_operator_is_taken(learner, case):
    X, y, settings = case()
    model = learner(regularizer=EdgesAndMean(), **LOW_RANK, **settings).fit(X, y)
    assert model.result_.objective == agreeing(clarabel_optimum(model.to_cvxpy(X, y)))


@pytest.mark.parametrize(
    ("regularizer", "n_classes"), [(TrendFilter(), 2), (GroupTrendFilter(), 3)]
)
def test_a_rank_past_the_preconditioners_modes_reaches_the_optimum(regularizer, n_classes):
    X, truth = load_wine(return_X_y=True)
    X, y = scale(X), hide_labels(truth % n_classes, per_class=8, random_state=0)
    model = TFMCM(regularizer=regularizer, gamma_a=0.01, rank=MAX_MODE_COUNT + 12)
    result = model.set_params(solver="interior-cg").fit(X, y).result_
    assert result.status == "optimal"
    assert result.objective == agreeing(clarabel_optimum(model.to_cvxpy(X, y)))


@pytest.mark.parametrize(("learner", "case"), [(TFMCM, cancer), (TFMCMRegressor, diabetes)])
def test_a_warm_start_saves_steps(learner, case):
    X, y, settings = case()
    model = learner(gamma_i=0.1, warm_start=True, **LOW_RANK, **settings).fit(X, y)
    assert model.fit(X, y).n_iter_ == 0
    warm = model.set_params(gamma_i=0.11).fit(X, y).result_
    cold = model.set_params(warm_start=False).fit(X, y).result_
    assert warm.objective == agreeing(cold.objective)
    assert len(warm.history) < len(cold.history)


@pytest.mark.parametrize("model", [TFMCM(**LOW_RANK), LapMCM(), LapMCMSelector(alpha=0.1)])
def test_a_warm_start_from_other_data_is_harmless(model):
    X, y, _ = cancer()
    cold = model.fit(X, y).result_.objective
    model.set_params(warm_start=True)
    for other in [(X[:100, :20], y[:100]), (X[::-1], 1 - y)]:
        assert model.fit(*other).fit(X, y).result_.objective == agreeing(cold)


def test_a_limit_leaves_a_certified_model_and_progress_is_reported(capsys):
    X, y, settings = cancer()
    optimum = TFMCM(**LOW_RANK, **settings).fit(X, y).result_.objective
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        result = TFMCM(max_iter=60, verbose=2, **LOW_RANK, **settings).fit(X, y).result_
    assert result.n_iter == 60
    assert 0 < result.objective * (1 - result.gap) <= optimum < result.objective
    assert "iteration 60 (newton)" in capsys.readouterr().out


def test_it_joins_the_comparison():
    X, y, settings = cancer()
    table = compare_solvers(TFMCM(rank=20, **settings), X, y, repeats=1).to_frame()
    assert table.set_index("solver").loc["interior-cg", "status"] == "optimal"
    assert "rank=128" in TFMCM().explain(X, y).declined["interior-cg"]
