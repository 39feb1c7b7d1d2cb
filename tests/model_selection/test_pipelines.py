import joblib
import numpy as np
import pytest
from cases import agreeing
from sklearn.base import clone
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler, scale

from lapmcm import GraphSelector, LapMCM, LapRLS, compare_learners, load, save
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels
from lapmcm.problems import QuadraticRegularizer


@pytest.mark.parametrize("name", ["adjacency", "lapmcm__adjacency"])
def test_a_scaler_in_front_gives_the_search_on_scaled_rows(name, blobs, two_refits):
    X, _, y = blobs
    X, options = X * [1, 1000], {"cv": 3, "scoring": "neg_log_loss"}
    graph = KNNGraph(4).build(scale(X))
    plain = LabeledSearchCV(LapMCM(), {"C": [1, 100]}, **options).fit(scale(X), y, adjacency=graph)
    piped = LabeledSearchCV(
        make_pipeline(StandardScaler(), LapMCM()), {"lapmcm__C": [1, 100]}, **options
    )
    piped.fit(X, y, **{name: graph})
    np.testing.assert_allclose(
        *(each.cv_results_["mean_test_score"] for each in (piped, plain)), 1e-4
    )
    np.testing.assert_allclose(piped.predict_proba(X), plain.predict_proba(scale(X)), atol=1e-5)
    np.testing.assert_array_equal(piped.transduction_, plain.transduction_)
    np.testing.assert_array_equal(piped.suggest_labels(2), plain.suggest_labels(2))
    assert piped.n_features_in_ == 2


def test_no_step_sees_a_tested_label():
    random, truth = np.random.default_rng(0), np.arange(60) % 2
    X, y = random.normal(size=(60, 200)), hide_labels(truth, share=0.5, random_state=0)
    pipeline, folds = make_pipeline(GraphSelector(n_features=5), LapRLS()), LabeledKFold(3)
    search = LabeledSearchCV(pipeline, {"graphselector__n_features": [5, 9]}, cv=folds).fit(X, y)
    for number, (_, tested) in enumerate(folds.split(X, y)):
        without = np.where(np.isin(np.arange(60), tested), -1, y)
        fresh = clone(pipeline).set_params(graphselector__n_features=9).fit(X, without)
        assert search.cv_results_[f"split{number}_test_score"][1] == fresh.score(
            X[tested], y[tested]
        )


def test_whole_steps_are_searched_and_a_graph_is_built_once_for_each(blobs, monkeypatch):
    X, _, y = blobs
    built, build = [], KNNGraph.build
    monkeypatch.setattr(KNNGraph, "build", lambda self, X: built.append(1) or build(self, X))
    steps = [PCA(1), "passthrough", FunctionTransformer(lambda X: X * [1, 1e-3])]
    grid = {"pca": steps, "laprls__gamma_i": [1, 100]}
    search = LabeledSearchCV(make_pipeline(PCA(), LapRLS()), grid, cv=3).fit(X, y)
    assert len(built) == 3
    scores = search.cv_results_["mean_test_score"]
    assert scores[1] > scores[2]


def test_keeping_it(blobs, tmp_path):
    X, _, y = blobs
    pipeline = make_pipeline(StandardScaler(), LapRLS())
    search = LabeledSearchCV(pipeline, {"laprls__gamma_i": [1]}, cv=2).fit(X, y)
    with pytest.raises(TypeError, match=r"joblib\.dump"):
        save(search, tmp_path / "model")
    joblib.dump(search, tmp_path / "whole")
    save(search.best_estimator_[-1], tmp_path / "model")
    again = make_pipeline(search.best_estimator_[0], load(tmp_path / "model"))
    for kept in (again, joblib.load(tmp_path / "whole")):
        np.testing.assert_array_equal(kept.decision_function(X), search.decision_function(X))


class Weighed(QuadraticRegularizer):
    def operator(self, graph):
        return graph.difference() * np.abs(graph.features[:, 0])


def test_a_term_reads_the_features_of_its_own_draw(blobs):
    X, truth, _ = blobs
    X = np.c_[X, np.random.default_rng(0).normal(size=(90, 30))][:, ::-1]
    learner = LapRLS(graph=KNNGraph().build(X), regularizer=Weighed())
    pipeline = make_pipeline(GraphSelector(n_features=4), learner)
    objective = lambda model, X, y: model.steps[-1][1].result_.objective  # noqa: E731
    for trial in compare_learners(
        pipeline, X, truth, per_class=3, n_draws=3, scoring=objective, random_state=0
    ).trials:
        y = np.where(np.isin(np.arange(90), trial.labeled), truth, -1)
        assert trial.scores["score"] == agreeing(objective(clone(pipeline).fit(X, y), X, y))
