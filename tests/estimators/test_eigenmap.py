import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import ArpackError, eigsh
from sklearn.datasets import make_moons
from sklearn.linear_model import LinearRegression

from lapmcm import LaplacianEigenmapClassifier
from lapmcm.graph import Graph, KNNGraph, RadiusGraph, _spectrum
from lapmcm.model_selection import hide_labels


@pytest.mark.parametrize("cheap_work", [np.inf, -1])
@pytest.mark.parametrize("n_components", [1, 6, 200])
def test_the_eigenvectors_of_a_disconnected_graph(blobs, n_components, cheap_work, monkeypatch):
    monkeypatch.setattr(_spectrum, "_CHEAP_WORK", cheap_work)
    X, _, y = blobs
    model = LaplacianEigenmapClassifier(n_components=n_components).fit(X, y)
    L, vectors = model.graph_.laplacian().toarray(), model.embedding_
    assert model.graph_.components().max() == 2
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(L)[1 : n_components + 1], atol=1e-8)
    assert_allclose(L @ vectors, vectors * model.eigenvalues_, atol=1e-5)
    assert_allclose(vectors.T @ vectors, np.eye(vectors.shape[1]), atol=1e-8)


def test_it_is_weighted_least_squares_with_the_nystrom_extension():
    X, truth = make_moons(120, noise=0.2, random_state=0)
    y, weights = np.where(np.arange(120) < 40, truth, -1), np.linspace(1, 3, 120)
    model = LaplacianEigenmapClassifier(n_components=5, graph=KNNGraph(8, weights="binary"))
    model.fit(X, y, sample_weight=weights)
    reference = LinearRegression().fit(model.embedding_[:40], 2 * y[:40] - 1, weights[:40])
    new = np.array([[0.3, 0.4]])
    nearest = np.linalg.norm(X - new, axis=1).argsort()[:8]
    extended = model.embedding_[nearest].sum(axis=0) / (8 - model.eigenvalues_)
    assert_allclose(model.decision_function(new), reference.predict([extended]))


@pytest.mark.parametrize(
    "graph", [KNNGraph(weights="local"), KNNGraph(weights="cosine"), RadiusGraph(1.5), None]
)
def test_new_rows_near_and_far(blobs, graph):
    X, truth, y = blobs
    model = LaplacianEigenmapClassifier(n_components=4, graph=graph).fit(X + 9, y)
    assert model.score(X + 9.05, truth) > 0.95
    assert np.isfinite(model.decision_function([[1e9, -1e9]])).all()


def test_more_eigenvectors_than_labels_fit_every_label(blobs):
    X, truth, _ = blobs
    model = LaplacianEigenmapClassifier().fit(X, np.where(np.arange(90) < 9, truth, -1))
    assert (model.transduction_[:9] == truth[:9]).all()
    assert model.score(X, truth) > 0.6


def test_a_given_graph_works_with_and_without_features(blobs):
    X, truth, y = blobs
    model, W = LaplacianEigenmapClassifier(n_components=3), 50 * KNNGraph().build(X).adjacency
    assert model.fit(X, y, adjacency=W).score(X + 0.05, truth) == 1
    assert model.fit(None, y, adjacency=W).score(None, truth) == 1


@pytest.mark.parametrize("cheap_work", [np.inf, -1])
@pytest.mark.parametrize(
    "graph", [nx.hypercube_graph(8), nx.grid_graph([4] * 4, True), nx.balanced_tree(4, 4)]
)
def test_every_copy_of_a_repeated_eigenvalue_is_found(graph, cheap_work, monkeypatch):
    monkeypatch.setattr(_spectrum, "_CHEAP_WORK", cheap_work)
    y, adjacency = np.arange(len(graph)) % 2, nx.to_scipy_sparse_array(graph)
    model = LaplacianEigenmapClassifier(n_components=30).fit(None, y, adjacency=adjacency)
    L, vectors = model.graph_.laplacian().toarray(), model.embedding_
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(L)[1:31], atol=1e-8)
    assert_allclose(vectors.T @ vectors, np.eye(30), atol=1e-6)


@pytest.mark.parametrize("n_labeled", [0, 45])
def test_small_components_change_nothing_on_the_large_one(n_labeled):
    X, truth = make_moons(300, noise=0.1, random_state=0)
    y, W = hide_labels(truth, per_class=3, random_state=0), KNNGraph().build(X).adjacency
    padded, own = sparse.block_diag([W] + [1 - np.eye(2)] * 50), np.arange(50) % 2
    more = np.c_[np.where(np.arange(50) < n_labeled, own, -1), np.full(50, -1)].ravel()
    model = LaplacianEigenmapClassifier().fit(None, np.r_[y, more], adjacency=padded)
    alone = LaplacianEigenmapClassifier().fit(None, y, adjacency=W)
    assert_allclose(model.decision_function(None)[:300], alone.decision_function(None), atol=1e-6)
    assert (model.transduction_[301::2] == own)[:n_labeled].all()


def test_failed_lanczos_restart_is_retried_with_larger_basis(monkeypatch):
    def fail_on_small_basis(*arguments, ncv, **options):
        if ncv <= 40:
            raise ArpackError(3)
        return eigsh(*arguments, ncv=ncv, **options)

    monkeypatch.setattr(_spectrum, "eigsh", fail_on_small_basis)
    graph = Graph(nx.path_graph(100))
    values = _spectrum.smoothest_eigenvectors(graph, 3)[0]
    assert_allclose(values, np.linalg.eigvalsh(graph.laplacian().toarray())[1:4], atol=1e-8)


def test_a_graph_without_edges_keeps_its_labels():
    y = np.array([0, 1, -1, 1, 0, -1])
    model = LaplacianEigenmapClassifier(n_components=2).fit(None, y, adjacency=np.zeros((6, 6)))
    assert (model.transduction_ == y)[y >= 0].all()
