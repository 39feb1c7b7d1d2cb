import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cases import outputs, targets_for
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from lapmcm import (
    GraphClassifier,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapRLS,
    LapRLSCV,
    load,
    save,
)
from lapmcm.graph import Graph, KNNGraph, MultiViewGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV
from lapmcm.problems import ClassBalance, HingeLoss, KernelNorm, Laplacian, QuadraticRegularizer


def assert_same(found, expected):
    """Compare everything that the two hold, types included."""
    assert type(found) is type(expected) or (type(found), isinstance(expected, tuple)) == (tuple, 1)
    if sparse.issparse(expected):
        assert_array_equal(found.toarray(), expected.toarray(), strict=True)
    elif isinstance(expected, np.ndarray):
        assert_array_equal(found, expected, strict=True)
    elif isinstance(expected, np.random.RandomState):
        assert_same(found.get_state(), expected.get_state())
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif hasattr(expected, "__dict__"):
        assert_same(dict(sorted(vars(found).items())), dict(sorted(vars(expected).items())))
    else:
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize(
    ("form", "n_classes"),
    [(np.array, 2), (sparse.csr_matrix, 3), (lambda X: pd.DataFrame(X, columns=["a", "b"]), 3)],
)
def test_every_model_comes_back_whole(model, form, n_classes, blobs, reloaded):
    X, y = form(blobs[0]), targets_for(model, blobs[2].clip(max=n_classes - 1))
    loaded, new = reloaded(model.fit(X, y)), form(blobs[0] + 0.1)
    assert_same(loaded, model)
    assert_array_equal(outputs(loaded, new), outputs(model, new))
    assert_array_equal(outputs(clone(loaded).fit(X, y), new), outputs(model, new))


@pytest.mark.parametrize("classes", [["ä", "b", "c"], [0.0, 2.0, 5.0], [False, True, True]])
def test_classes_and_parameters_keep_their_types(classes, blobs, reloaded):
    y = [[*classes, None][label] for label in blobs[2]]
    options = {"class_weight": {classes[0]: 2}, "random_state": np.random.RandomState(0)}
    model = LapMCM(C=np.float32(10), unlabeled=np.nan, **options).fit(blobs[0], y)
    assert_same(reloaded(model), model)


def test_every_other_way_to_a_model(blobs, reloaded):
    X, _, y = blobs
    K, views = rbf_kernel(X), {"graph": MultiViewGraph(n_splits=2), "view_sizes": [1, 1]}
    terms = {"loss": HingeLoss(), "norm": 0.1 * KernelNorm(), "even": ClassBalance(0.1)}
    grid = {"regularizer": [Laplacian(2)], "gamma_a": np.array([0.1, 1])}
    for model, new in [
        (LapMCM().fit(X, y).compress(5), X),
        (LapMCM(kernel="precomputed").fit(K, y), K[:5]),
        (LapRLS(graph=KNNGraph().build(X)).fit(None, y), None),
        (LaplacianEigenmapClassifier(n_components=4, **views).fit(X, y), X[:, :1]),
        (GraphClassifier(terms=terms).fit(X, y), X),
        (LapRLSCV().fit(X, y), X),
        (LabeledSearchCV(LapRLS(), grid, cv=LabeledKFold(2)).fit(X, y), X),
    ]:
        assert_same(loaded := reloaded(model), model)
        assert_array_equal(loaded.decision_function(new), model.decision_function(new))


class Scaled(QuadraticRegularizer):
    factor: float = 1.0

    def operator(self, graph):
        return self.factor * graph.difference()


class OwnGraph(KNNGraph):
    pass


class OwnLearner(LapRLS):
    pass


def test_own_classes_come_back_where_they_are_defined(blobs, reloaded):
    model = OwnLearner(regularizer=Scaled(2.0), graph=OwnGraph(4)).fit(blobs[0], blobs[2])
    assert_same(reloaded(model), model)


WITHOUT_THE_CLASSES = """
import numpy as np, lapmcm, pytest
X, y, *expected = np.load("data.npz").values()
for number, decisions in enumerate(expected):
    model = lapmcm.load(f"{number}.lapmcm")
    assert (model.decision_function(X) == decisions).all()
    with pytest.raises((TypeError, ValueError), match="not loaded: import its class"):
        model.fit(X, y)
    lapmcm.save(model, f"{number}.lapmcm")
with pytest.raises(ValueError, match="OwnLearner. Import that class"):
    lapmcm.load("learner.lapmcm")
"""


def test_models_predict_where_own_classes_are_absent(blobs, tmp_path):
    X, _, y = blobs
    models = [
        LapMCM(regularizer=Scaled(2.0)),
        LapRLSCV(regularizer=[Scaled(2.0), Scaled(3.0)], gamma=1.0),
        GraphClassifier(terms={"loss": HingeLoss(), "norm": KernelNorm(), "own": Scaled(0.1)}),
        LaplacianEigenmapClassifier(n_components=4, graph=OwnGraph(4)),
    ]
    for number, model in enumerate(models):
        save(model.fit(X, y), tmp_path / f"{number}.lapmcm")
    save(OwnLearner().fit(X, y), tmp_path / "learner.lapmcm")
    np.savez(tmp_path / "data.npz", X, y, *(model.decision_function(X) for model in models))
    subprocess.run([sys.executable, "-c", WITHOUT_THE_CLASSES], cwd=tmp_path, check=True)
    for number, model in enumerate(models):  # Nothing was lost by passing through that process.
        assert_same(load(tmp_path / f"{number}.lapmcm"), model)


def test_a_function_that_only_the_fit_needs_is_left_out(blobs, reloaded):
    X, truth, y = blobs
    loaded = reloaded(LabeledSearchCV(LapRLS(), {"gamma": [1]}, scoring=lambda *_: 0).fit(X, y))
    assert loaded.score(X, truth) == 1
    with pytest.raises(TypeError, match="<lambda>, which was not loaded"):
        loaded.fit(X, y)


def test_what_cannot_be_saved_is_refused_before_any_write(blobs, tmp_path):
    X, _, y = blobs
    own_metric = KNNGraph(metric=lambda a, b: np.abs(a - b).sum())
    for model, error, cause in [
        (LapMCM(), NotFittedError, "not fitted"),
        (BaseEstimator(), TypeError, "one of lapmcm's"),
        (make_pipeline(LapMCM()).fit(X, y), TypeError, "save the lapmcm step"),
        (LapRLSCV(kernel=rbf_kernel).fit(X, y), TypeError, "no code.*precomputed"),
        (LaplacianEigenmapClassifier(graph=own_metric).fit(X, y), TypeError, "metric by its name"),
    ]:
        with pytest.raises(error, match=cause):
            save(model, tmp_path / "model")
    assert not os.listdir(tmp_path)


def test_a_graph_whose_nodes_had_no_order_stays_so(blobs, tmp_path):
    graph = Graph.from_edges([(f"n{k:02}", f"n{k + 1:02}") for k in range(9)])
    save(LapRLS().fit(None, {"n00": 0, "n09": 1}, adjacency=graph), tmp_path / "model")
    assert load(tmp_path / "model").graph_.has_order is False
