import gc
import pickle
import weakref

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from cases import agreeing, every_model, outputs, planted_documents, short_name, targets_for
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel

from lapmcm import AutoClassifier, LapMCM, LapRLS, LapRLSCV, load, save
from lapmcm.graph import AdaptiveGraph, Graph, KNNGraph
from lapmcm.kernels import DenseGram, SpectralKernel
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Laplacian, Regularizer

RELABELLED = [each for each in every_model() if hasattr(each, "relabel")]


class Fair(Regularizer):
    strength: float = 1.0

    def expression(self, f, graph):
        apart = graph.node_data["group"] - graph.node_data["group"].mean()
        return cp.sum_squares(graph.difference() @ f) + self.strength * cp.square(apart @ f)


def assert_as_fresh(model, X, y, other, **given):
    first = clone(model).fit(X, y, **given)
    before = outputs(first, X)
    other_fit = clone(model).fit(X, other, **given)
    first_fit = pickle.loads(pickle.dumps(first))
    for labels, fresh in (other, other_fit), (y, first_fit), (other, other_fit):
        relabeled = first.relabel(labels)
        np.testing.assert_allclose(outputs(relabeled, X), outputs(fresh, X), atol=1e-5)
        np.testing.assert_array_equal(relabeled.labeled_, fresh.labeled_)
        assert vars(relabeled).keys() == vars(fresh).keys()
    np.testing.assert_array_equal(outputs(first, X), before)


@pytest.mark.parametrize("model", RELABELLED, ids=short_name)
def test_it_equals_a_fresh_fit_even_with_fewer_classes(model, blobs):
    X, truth, y = blobs
    other = np.where((np.arange(90) % 4 == 1) & (truth < 2), truth, -1)
    assert_as_fresh(model, X, targets_for(model, y), targets_for(model, other))


@pytest.mark.parametrize(
    "model",
    [
        LapRLS(graph=AdaptiveGraph()),
        LapRLS(kernel=SpectralKernel(graph=AdaptiveGraph())),
        LapRLS(regularizer=Fair()),
        LapMCM(regularizer=Laplacian(power=2) + Laplacian(graph=KNNGraph(3)), self_training=1),
        LapRLS(gamma_a=0.1, class_weight={0: 3}, class_prior="labels"),
    ],
    ids=repr,
)
def test_all_else_of_the_fit_stays(model, blobs):
    X, truth, y = blobs
    given = {"sample_weight": 1 + np.arange(90) % 5, "node_data": {"group": 1.0 * (X[:, 0] > 2)}}
    assert_as_fresh(model, X, y, hide_labels(truth, per_class=4, random_state=0), **given)


def test_given_graphs():
    X, truth, W = planted_documents(60)
    y, other = (hide_labels(truth, per_class=4, random_state=seed) for seed in range(2))
    assert_as_fresh(AutoClassifier(n_kernels=8), X, y, other, adjacency=W)
    assert_as_fresh(LapRLS(), None, y, other, adjacency=W)
    assert_as_fresh(LapRLSCV(graph=[Graph(W), KNNGraph()], gamma="spread"), X, y, other)


def test_a_low_rank_kernel_follows_the_new_labels(blobs, monkeypatch):
    monkeypatch.setattr("lapmcm.data._kernels.EXACT_ROWS", 50)
    monkeypatch.setattr("lapmcm.data._kernels.automatic_rank", lambda *_: 20)
    X, truth, y = blobs
    assert_as_fresh(LapRLS(), X, y, hide_labels(truth, per_class=3, random_state=0))


def test_names_of_nodes_and_features(blobs):
    edges = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "e"), ("e", "f")]
    model = LapRLS().fit(None, {"a": "x", "f": "y"}, adjacency=edges)
    assert model.relabel({"f": "x", "a": "y"}).transduction_.tolist() == [*"yyyxxx"]
    frame = pd.DataFrame(blobs[0], columns=["p", "q"], index=np.arange(90)[::-1] + 100)
    some = pd.Series(blobs[1], frame.index).iloc[20::-1]
    found = LapRLS().fit(frame, blobs[2]).relabel(some)
    assert found.feature_names_in_.tolist() == ["p", "q"]
    assert np.flatnonzero(found.labeled_).tolist() == [*range(21)]


def test_only_the_first_call_factorises_and_nothing_outlives_the_models(blobs, monkeypatch):
    X, truth, y = blobs
    model, grams, factorise = LapMCM().fit(X, y), [], DenseGram.deformed_solver
    size = len(pickle.dumps(model))

    def counted(gram, *arguments):
        grams.append(weakref.ref(gram))
        return factorise(gram, *arguments)

    monkeypatch.setattr(DenseGram, "deformed_solver", counted)
    model.relabel(y)
    assert len(pickle.dumps(model)) == size
    y = y.copy()
    for _ in range(3):
        picks = model.suggest_labels(2)
        y[picks] = truth[picks]
        model = model.relabel(y)
    assert len(grams) == 1
    del model
    gc.collect()
    assert grams[0]() is None


def test_new_parameters_and_new_rows_are_not_served_from_before(blobs):
    X, _, y = blobs
    data = {"node_data": {"group": 1.0 * (X[:, 0] > 2)}}
    model = LapRLS(regularizer=Fair()).fit(X, y, **data).relabel(y)
    model.set_params(regularizer__strength=0.01, graph=KNNGraph(3))
    assert model.relabel(y).result_.objective == agreeing(model.fit(X, y, **data).result_.objective)
    expected = model.fit(X[::-1], y, **data).result_.objective
    assert model.relabel(y).result_.objective == agreeing(expected)


def test_a_loaded_model(blobs, tmp_path):
    X, truth, y = blobs
    weights = np.arange(1, 91)
    save(LapRLS(gamma_a=0.1).fit(X, y, weights).relabel(y), tmp_path / "model")
    expected = LapRLS(gamma_a=0.1).fit(X, truth, weights).result_.objective
    assert load(tmp_path / "model").relabel(truth).result_.objective == agreeing(expected)


def test_what_cannot_be_relabelled_says_why(blobs):
    X, _, y = blobs
    with pytest.raises(NotFittedError):
        LapRLS().relabel(y)
    with pytest.raises(ValueError, match="90"):
        LapRLS().fit(X, y).relabel(y[:50])
    for model in (
        LapRLS().fit(X, y).compress(5),
        LapRLS(kernel="precomputed").fit(rbf_kernel(X), y),
        LapRLS(graph=KNNGraph(metric="precomputed")).fit(pairwise_distances(X), y),
    ):
        with pytest.raises(ValueError, match="Call fit"):
            model.relabel(y)
