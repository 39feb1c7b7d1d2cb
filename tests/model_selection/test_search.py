import numpy as np
import pytest
from cases import SMALL_SEARCH, cancer, diabetes
from sklearn import config_context
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.pipeline import make_pipeline

from lapmcm import MCM, TFMCM, LaplacianEigenmapClassifier, LapMCM, LapRLS, LapRLSCV, TFMCMRegressor
from lapmcm.graph import KNNGraph, MultiViewGraph
from lapmcm.kernels import Kernel
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV
from lapmcm.problems import HuberEdges
from lapmcm.solvers.dual import _newton


@pytest.mark.parametrize(
    ("model", "grid", "case", "scoring"),
    [
        (LapMCM(), {"C": [1, 100], "gamma": [0.01, 0.1]}, cancer, "roc_auc"),
        (TFMCM(regularizer=HuberEdges()), {"regularizer__delta": [0.01, 1]}, cancer, "f1"),
        (TFMCMRegressor(tol=1e-9), {"epsilon": [5, 30]}, diabetes, "r2"),
    ],
)
def test_scores_equal_refits_on_an_own_adjacency(model, grid, case, scoring):
    X, y, _ = case()
    W, splitter = KNNGraph(4).build(X).adjacency, LabeledKFold(3, random_state=0)
    search = LabeledSearchCV(model, grid, cv=splitter, scoring=scoring).fit(X, y, adjacency=W)
    for fold, (_, tested) in enumerate(splitter.split(X, y)):
        hidden = np.where(np.isin(np.arange(200), tested), np.nan, y)
        refits = [
            clone(model).set_params(**each).fit(X, hidden, adjacency=W)
            for each in search.cv_results_["params"]
        ]
        expected = [get_scorer(scoring)(refit, X[tested], y[tested]) for refit in refits]
        assert search.cv_results_[f"split{fold}_test_score"] == pytest.approx(expected, abs=1e-5)
    assert search.best_score_ == search.cv_results_["mean_test_score"].max()
    assert (search.predict(X) == search.best_estimator_.predict(X)).all()


@pytest.mark.parametrize(
    ("model", "grid"),
    [(MCM(), {"C": [1, 9]}), (LaplacianEigenmapClassifier(), {"n_components": [2, 4]})],
)
def test_it_takes_any_estimator_and_any_labels(model, grid, blobs):
    X, truth, y = blobs
    names = np.array(["a", "b", "c", None])
    assert LabeledSearchCV(model, grid).fit(X, names[y]).score(X, names[truth]) > 0.9


def counting(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(k) or original(*a, **k))
    return calls


def test_each_kernel_and_graph_is_built_once(blobs, monkeypatch):
    kernels, graphs = (
        counting(monkeypatch, Kernel, "gram"),
        counting(monkeypatch, KNNGraph, "build"),
    )
    grid = {"gamma": [0.1, 1], "gamma_i": [1, 9], "graph__n_neighbors": [3, 4, 5]}
    LabeledSearchCV(LapRLS(graph=KNNGraph()), grid).fit(blobs[0], blobs[2])
    assert len(kernels) <= 2 + 1  # Only the latest is kept, and the best may be another.
    assert len(graphs) == 3


def test_a_graph_that_uses_labels_is_built_once_a_fold_without_them(blobs, monkeypatch):
    graphs, (X, _, y) = counting(monkeypatch, MultiViewGraph, "build"), blobs
    model = LapRLS(graph=MultiViewGraph(4, 2))
    LabeledSearchCV(model, {"gamma_i": [1, 9]}, cv=3).fit(X, y, views=[X])
    assert [(call["y"] != -1).sum() for call in graphs] == [20, 20, 20, 30]


def test_warm_starts_save_newton_steps(monkeypatch):
    X, y, settings = cancer()
    steps = counting(monkeypatch, _newton, "_solve_face")
    LabeledSearchCV(LapMCM(**settings), {"C": [100]}).fit(X, y)
    cold = len(steps)
    LabeledSearchCV(LapMCM(**settings), {"C": [100, 101, 102, 103]}).fit(X, y)
    assert len(steps) - cold < 2 * cold


@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_metadata_routing_changes_no_score_and_reaches_the_search(scoring, blobs):
    (X, _, y), grid = blobs, {"gamma_a": [1e-3, 1]}
    metadata = {"sample_weight": np.linspace(1, 9, 90), "adjacency": KNNGraph(9).build(X)}
    expected = LabeledSearchCV(LapRLS(), grid, scoring=scoring).fit(X, y, **metadata)
    with config_context(enable_metadata_routing=True):
        model = LapRLS().set_fit_request(sample_weight=True, adjacency=True)
        found = make_pipeline(LabeledSearchCV(model, grid, scoring=scoring)).fit(X, y, **metadata)
        assert found.score(X, y) == 1
    assert found[0].result_.objective == expected.result_.objective
    assert found[0].best_score_ == expected.best_score_


def test_a_scorer_gets_probabilities(blobs):
    X, _, y = blobs
    search = LabeledSearchCV(LapRLSCV(**SMALL_SEARCH), {"n_folds": [2]}, scoring="neg_log_loss")
    assert -0.3 < search.fit(X, y).best_score_ < 0
    assert search.predict_proba(X).shape == (90, 3)
    assert -0.3 < search.set_params(estimator=LapRLS(), param_grid={}).fit(X, y).best_score_ < 0
