"""Distances in place of features, and metrics with parameters."""

import numpy as np
import pytest
from cases import outputs, targets_for
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import NearestNeighbors

from lapmcm import (
    TFMCM,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    load,
    save,
)
from lapmcm.graph import KNNGraph, RadiusGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels

ROWS, TRUTH = (array[:350] for array in load_digits(n_class=4, return_X_y=True))
ROWS = ROWS + np.random.default_rng(0).normal(0, 0.01, ROWS.shape)
X, NEW, Y = ROWS[:250], ROWS[250:], hide_labels(TRUTH[:250], per_class=4, random_state=0)
D, GIVEN = cdist(X, X), KNNGraph(metric="precomputed")
SEARCH = NearestNeighbors(n_neighbors=15).fit(X)
NEAR = SEARCH.kneighbors_graph(mode="distance")


def weights(builder, X):
    return builder.build(X).adjacency.toarray()


@pytest.mark.parametrize("distances", [D, NEAR, sparse.triu(D)], ids=["dense", "near", "upper"])
@pytest.mark.parametrize(
    "builder",
    [KNNGraph(), KNNGraph(4, weights="local", symmetry="mutual"), RadiusGraph(13)],
    ids=repr,
)
def test_distances_give_the_graph_of_their_rows(builder, distances):
    found = weights(clone(builder).set_params(metric="precomputed"), distances)
    assert found.any()
    assert_allclose(found, weights(builder, X), atol=1e-9)


def test_a_stored_zero_links_duplicates():
    distances = sparse.coo_array(([0.0, 2.0], ([0, 1], [1, 2])), shape=(3, 3))
    assert_allclose(weights(GIVEN, distances)[1], [1, 0, np.exp(-0.5)])


@pytest.mark.parametrize(
    "model",
    [
        *(LapRLS(), LapRLS(rank=400), LapMCM(), TFMCM(), LapRLSRegressor()),
        LaplacianEigenmapClassifier(n_components=8),
        LapRLSCV(gamma="spread", gamma_i=[1, 10]),
    ],
    ids=repr,
)
def test_euclidean_distances_give_the_model_of_their_rows(model):
    y = targets_for(model, Y)
    expected = outputs(model.set_params(graph=KNNGraph()).fit(X, y), NEW)
    found = outputs(model.set_params(graph=GIVEN).fit(D, y), cdist(NEW, X))
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("learner", [LapRLS, LaplacianEigenmapClassifier])
@pytest.mark.parametrize(
    ("known", "new"),
    [
        (NEAR, SEARCH.kneighbors_graph(NEW, mode="distance")),
        (NEAR, cdist(NEW, X)),
        *((cdist(X, X, name), cdist(NEW, X, name)) for name in ("cityblock", "cosine")),
    ],
)
def test_other_distances_predict_and_are_saved(learner, known, new, tmp_path):
    save(learner(graph=GIVEN).fit(known, Y), tmp_path / "model")
    model = load(tmp_path / "model")
    assert np.mean(model.transduction_ == TRUTH[:250]) > 0.9
    assert model.score(new, TRUTH[250:]) > learner().fit(X, Y).score(NEW, TRUTH[250:]) - 0.05


def test_distances_survive_cross_validation_and_compression():
    model = LapRLS(graph=GIVEN)
    assert cross_val_score(model, D, Y, cv=LabeledKFold(2)).mean() > 0.85
    search = LabeledSearchCV(model, {"graph__n_neighbors": [5, 8]}, cv=2).fit(D, Y)
    assert search.best_estimator_.compress(30).score(cdist(NEW, X), TRUTH[250:]) > 0.85


def test_a_precomputed_kernel_implies_the_distances():
    found = LapRLS(kernel="precomputed", gamma_a=1, graph=GIVEN).fit(X @ X.T, Y).graph_.adjacency
    assert_allclose(found.toarray(), weights(KNNGraph(), X), atol=1e-6)


@pytest.mark.parametrize(
    ("distances", "cause"),
    [(X, "square"), (-D, "negative"), (np.exp(-D), "diagonal"), (NEAR.toarray(), "sparse")],
)
def test_what_are_no_distances_is_refused(distances, cause):
    with pytest.raises(ValueError, match=cause):
        LapRLS(graph=GIVEN).fit(distances, Y)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "parameters"), [("minkowski", {"p": 3}), ("seuclidean", {"V": X.var(axis=0)})]
)
def test_a_metric_takes_its_parameters(metric, parameters, form):
    found = weights(KNNGraph(metric=metric, metric_params=parameters), form(X[:80]))
    assert_allclose(found, weights(GIVEN, cdist(X[:80], X[:80], metric, **parameters)))
