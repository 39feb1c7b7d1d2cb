"""Searches over the default graph and regularizer, and the default folds with few labels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from lapmcm import (
    TFMCM,
    AutoClassifier,
    LapRLS,
    LapRLSRegressor,
    TFMCMRegressor,
    regularization_path,
)
from lapmcm.graph import KNNGraph, MultiViewGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian, TrendFilter

X, TRUTH = make_moons(60, noise=0.05, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)


def count_folds(search):
    return sum(name.startswith("split") for name in search.cv_results_)


@pytest.mark.parametrize(
    ("estimator", "key", "expected_type"),
    [
        (LapRLS(), "graph__n_neighbors", KNNGraph),
        (AutoClassifier(), "graph__n_neighbors", KNNGraph),
        (LapRLS(view_sizes=[1, 1]), "graph__n_neighbors", MultiViewGraph),
        (LapRLS(), "regularizer__power", Laplacian),
        (TFMCM(), "regularizer__order", TrendFilter),
        (TFMCMRegressor(), "regularizer__order", TrendFilter),
    ],
)
def test_nested_parameter_sets_a_copy_of_the_default(estimator, key, expected_type):
    name = key.partition("__")[0]
    changed = clone(estimator).set_params(**{key: 3})
    clone(estimator).set_params(**{key: 2})
    assert type(getattr(changed, name)) is expected_type
    assert clone(changed).get_params()[key] == 3
    assert getattr(estimator.set_params(**estimator.get_params()), name) is None


def test_nested_parameter_follows_none_in_the_same_call():
    estimator = LapRLS(graph=KNNGraph(weights="binary"))
    estimator.set_params(graph__n_neighbors=3, graph=None)
    assert estimator.graph.get_params() == KNNGraph(3).get_params()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("kernel__power", "kernel is 'rbf'"),
        ("regularizer__graph__n_neighbors", "regularizer__graph is None"),
        ("graph__neighbours", "Invalid parameter 'neighbours'"),
    ],
)
def test_invalid_nested_parameter_raises(key, message):
    estimator = LapRLS(kernel="rbf")
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**{key: 3})
    assert estimator.graph is None
    assert estimator.regularizer is None


def test_searches_and_paths_vary_the_default_graph():
    counts = [3, 9]
    explicit = LabeledSearchCV(LapRLS(graph=KNNGraph()), {"graph__n_neighbors": counts}, cv=2)
    search = LabeledSearchCV(make_pipeline(LapRLS()), {"laprls__graph__n_neighbors": counts}, cv=2)
    losses = [model.fit(X, Y).cv_results_["mean_test_loss"] for model in (search, explicit)]
    assert_allclose(*losses)
    expected = [KNNGraph(count).build(X).n_edges for count in counts]
    path = regularization_path(LapRLS(), X, Y, "graph__n_neighbors", counts)
    assert [model.graph_.n_edges for model in path.models] == expected
    grid_search = GridSearchCV(LapRLS(), {"graph__n_neighbors": [9]}, cv=LabeledKFold(2))
    assert grid_search.fit(X, Y).best_estimator_.graph_.n_edges == expected[1]
    with pytest.raises(ValueError, match="no effect because fit got an adjacency"):
        search.fit(X, Y, adjacency=KNNGraph().build(X))


@pytest.mark.parametrize(
    ("per_class", "scoring", "expected_count"),
    [(2, None, 2), (2, "roc_auc", 2), (3, None, 5), (3, "neg_log_loss", 3), (6, "roc_auc", 5)],
)
def test_default_fold_count_follows_the_labels(per_class, scoring, expected_count):
    y = hide_labels(TRUTH, per_class=per_class, random_state=0)
    search = LabeledSearchCV(LapRLS(), {}, scoring=scoring).fit(X, y)
    assert count_folds(search) == expected_count
    assert np.isfinite(search.best_score_)


def test_default_fold_count_follows_targets_and_groups():
    y = np.where(np.arange(60) < 4, X[:, 0], np.nan)
    assert count_folds(LabeledSearchCV(LapRLSRegressor(), {}).fit(X, y)) == 4
    assert count_folds(LabeledSearchCV(LapRLSRegressor(), {}, scoring="r2").fit(X, y)) == 2
    groups = np.cumsum(Y >= 0) % 3
    assert count_folds(LabeledSearchCV(LapRLS(), {}).fit(X, Y, groups=groups)) == 3


@pytest.mark.parametrize(
    ("per_class", "cv", "message"), [(1, 5, "each of the 2 classes has 1"), (2, 6, "y has 4")]
)
def test_too_few_labels_raise(per_class, cv, message):
    y = hide_labels(TRUTH, per_class=per_class, random_state=0)
    with pytest.raises(ValueError, match=message):
        LabeledSearchCV(LapRLS(), {}, cv=cv).fit(X, y)
