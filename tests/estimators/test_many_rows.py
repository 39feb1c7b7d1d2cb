"""The defaults past the exact kernel: their scores, prediction, progress and stopping."""

import pickle

import dask.array
import numpy as np
import pytest
from cases import peak_bytes
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs, make_friedman1, make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.svm import SVR

from lapmcm import (
    TFMCM,
    LapMCM,
    LapRLS,
    LapRLSRegressor,
    LapRLSRegressorCV,
    LapSVM,
    TFMCMRegressor,
    load,
    save,
)
from lapmcm._inputs import _features
from lapmcm._utils import FitClock, _clock
from lapmcm.graph import KNNGraph, NeighborSearch, _neighbors
from lapmcm.model_selection import hide_labels
from lapmcm.problems import HuberEdges, TrendFilter
from lapmcm.solvers import solve

N_ROWS = 5001


@pytest.fixture(scope="module")
def friedman():
    X, truth = make_friedman1(N_ROWS, noise=0.5, random_state=0)
    return X, truth, hide_labels(truth, share=0.06, random_state=0)


@pytest.fixture(scope="module")
def moons():
    X, truth = make_moons(N_ROWS, noise=0.15, random_state=0)
    return X, truth, hide_labels(truth, per_class=20, random_state=0)


def score(model, X, truth, y):
    hidden = np.isnan(y)
    return r2_score(truth[hidden], model.fit(X, y).transduction_[hidden])


@pytest.mark.parametrize("learner", [LapRLSRegressor, TFMCMRegressor])
def test_the_chosen_rank_scores_as_the_exact_kernel_does(learner, friedman, monkeypatch):
    monkeypatch.setattr("lapmcm.estimators._kernel_learner.EXACT_ROWS", 1000)
    monkeypatch.setattr("lapmcm.kernels._low_rank.EXACT_ROWS", 1000)
    monkeypatch.setattr("lapmcm.kernels._low_rank.SMALL_ROWS", 400)
    X, truth = (each[:1001] for each in friedman[:2])
    data = X, truth, hide_labels(truth, share=0.3, random_state=0)
    exact, model = score(learner(rank="exact"), *data), learner()
    assert score(model, *data) == pytest.approx(exact, abs=0.01)
    assert model.rank_ > 300
    assert score(learner(rank=128), *data) < exact - 0.01


def test_self_tuning_is_behind_neither_the_plain_learner_nor_svr(friedman):
    X, truth, y = friedman
    hidden = np.isnan(y)
    rival = SVR(C=10).fit(X[~hidden], y[~hidden]).score(X[hidden], truth[hidden])
    assert score(LapRLSRegressorCV(), *friedman) > max(rival, score(LapRLSRegressor(), *friedman))


def test_tfmcm_is_l1_at_every_size_and_its_weights_have_no_step(moons):
    X, _, y = moons

    def weights(model, n_rows=N_ROWS):
        terms = model.to_problem(X[:n_rows], y[:n_rows]).terms
        assert isinstance(terms["graph"], TrendFilter if model.regularizer is None else HuberEdges)
        return terms["kernel"].weight, terms["graph"].weight

    assert weights(TFMCM(), 2001) == pytest.approx(weights(TFMCM(), 2000), rel=0.01)
    binary = {"gamma_a": 1e-4, "graph": KNNGraph(weights="binary")}
    assert weights(TFMCM(**binary)) == weights(TFMCM(**binary, gamma_i=0.1))
    assert weights(TFMCM(regularizer=HuberEdges(0.5)))[0] < weights(TFMCM())[0] / 10


def test_beside_l1_every_label_is_a_landmark():
    X, truth = make_blobs(30_000, n_features=8, centers=2, cluster_std=5, random_state=0)
    y = hide_labels(truth, per_class=200, random_state=0)
    data = TFMCM(gamma=0.002).to_problem(X, y, adjacency=np.c_[:29_999, 1:30_000]).data
    assert np.isin(data.labeled, data.gram.landmarks).mean() > 0.9


@pytest.mark.parametrize("size", [2000, 5000])
def test_one_more_row_hardly_changes_the_default_model(size):
    X, truth = make_blobs(N_ROWS + 500, n_features=12, centers=8, cluster_std=5, random_state=0)
    y, new = np.r_[hide_labels(truth[:size], per_class=2, random_state=0), -1], X[N_ROWS:]
    below, above = (LapRLS().fit(X[:n], y[:n]) for n in (size, size + 1))
    assert np.mean(below.transduction_ != above.transduction_[:size]) < 0.02
    assert np.mean(below.predict(new) != above.predict(new)) < 0.03


def test_explicit_width_or_rank_keeps_exact_kernel(moons):
    X, y = moons[0][:2100], moons[2][:2100]
    for parameters in {}, {"gamma_i": 100}, {"gamma_a": 1e-6}:
        assert LapRLS(**parameters).to_problem(X, y).data.gram.split is not None
    for parameters in {"gamma": 5.0}, {"rank": "exact"}:
        assert LapRLS(**parameters).to_problem(X, y).data.gram.split is None


def test_tfmcms_tol_bounds_what_is_left_beside_the_floor_of_h(moons):
    X, truth, y = moons
    rough = TFMCM(tol=1e-3).fit(X, y)
    optimum = solve(rough.to_problem(X, y)).objective
    assert optimum - 1 < 0.2
    assert rough.result_.objective - optimum <= 1e-3 * (optimum - 1)
    assert rough.score(X, truth) > LapMCM().fit(X, y).score(X, truth) - 0.01


def test_order_1_reaches_the_default_tol(moons):
    result = TFMCM(regularizer=TrendFilter(1)).fit(moons[0], moons[2]).result_
    assert (result.solver, result.status) == ("interior-cg", "optimal")


def test_rounding_in_the_coefficients_does_not_hold_up_a_hinge(moons):
    result = LapSVM(gamma_a=1e-10, gamma_i=1e3, gamma=0.05).fit(moons[0], moons[2]).result_
    assert result.status == "optimal"


def test_new_rows_score_as_the_training_rows_do_where_the_graph_leads():
    X, truth = make_blobs(N_ROWS + 500, n_features=50, centers=4, cluster_std=10, random_state=0)
    (X, new), (truth, new_truth) = (np.split(each, [N_ROWS]) for each in (X, truth))
    model = LapRLS().fit(X, hide_labels(truth, per_class=5, random_state=0))
    assert model.score(new, new_truth) > np.mean(model.transduction_ == truth) - 0.01 > 0.95


def test_the_fits_own_index_predicts_and_a_copy_builds_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(_neighbors, "EXACT_SEARCH_ROWS", 1000)
    X, truth = make_blobs(2200, n_features=20, cluster_std=6, random_state=0)
    model = LapRLS(rank=20).fit(X[:2000], hide_labels(truth[:2000], per_class=5, random_state=0))
    with monkeypatch.context() as patch:
        patch.delattr(_neighbors, "CellIndex")
        decisions = model.decision_function(X[2000:])
    assert model.score(X[2000:], truth[2000:]) > 0.95
    save(model, tmp_path / "model.lapmcm")
    for copy in (load(tmp_path / "model.lapmcm"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.decision_function(X[2000:]), decisions)


@pytest.mark.parametrize("kind", ["memmap", "dask"])
def test_prediction_reads_a_large_array_block_by_block(kind, blobs, tmp_path, monkeypatch):
    monkeypatch.setattr(_features, "_ENTRIES_PER_BLOCK", 20_000)
    widen = np.random.default_rng(0).normal(size=(2, 200))
    model = LapRLS(rank=20).fit(blobs[0] @ widen, blobs[2])
    rows = np.tile(blobs[0] @ widen, (50, 1)).astype(np.float32)
    np.save(tmp_path / "rows.npy", rows)
    stored = np.load(tmp_path / "rows.npy", mmap_mode="r")
    stored = dask.array.from_array(stored, chunks=(100, 120)) if kind == "dask" else stored
    expected = np.tile(model.decision_function(rows[:90]), (50, 1))
    assert_allclose(model.decision_function(stored), expected, atol=1e-5)
    assert_array_equal(model.predict(stored), np.tile(blobs[1], 50))
    assert peak_bytes(model.predict, stored) < rows.nbytes


def test_verbose_names_each_stage(moons, capsys):
    LapRLS(verbose=2).fit(moons[0], moons[2])
    printed = capsys.readouterr().out
    for stage in ("kernel: 2048 of 5001 rows", "neighbours: 5000 of 5001 rows", "cg: 5001 rows"):
        assert stage in printed


def test_the_time_limit_stops_the_graphs_construction(moons, monkeypatch):
    now, batches, query = [0.0], [], NeighborSearch._query

    def slow(search, rows, *arguments):
        batches.append(len(rows))
        now[0] += len(rows) / 1000
        return query(search, rows, *arguments)

    monkeypatch.setattr(_clock, "perf_counter", lambda: now[0])
    monkeypatch.setattr(_neighbors, "_FEW_ROWS", 1000)
    monkeypatch.setattr(NeighborSearch, "_query", slow)
    with pytest.warns(ConvergenceWarning, match="Raise time_limit"):
        model = LapRLS(time_limit=2).fit(moons[0], moons[2])
    assert batches.count(1000) == 2
    assert (model.result_.status, model.dual_coef_.any()) == ("time_limit", False)


def test_an_interrupt_in_the_graphs_construction_leaves_no_trace(moons, blobs, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    model = LapRLS(time_limit=100).fit(blobs[0], blobs[2])
    monkeypatch.setattr(NeighborSearch, "_in_batches", interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(moons[0], moons[2])
    assert model.score(*blobs[:2]) == 1
    assert FitClock.current().seconds_left == np.inf
