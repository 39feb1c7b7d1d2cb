"""A built graph has the same unit of weights as ``adjacency`` and under ``graph=``."""

import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import make_moons
from sklearn.neighbors import NearestNeighbors

from lapmcm import LapRLS
from lapmcm.data import align_fit_arguments
from lapmcm.graph import (
    AdaptiveGraph,
    AdaptiveNeighborsGraph,
    Graph,
    KNNGraph,
    LogDegreeGraph,
    RadiusGraph,
)
from lapmcm.model_selection import hide_labels

X, TRUTH = make_moons(60, noise=0.1, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)


@pytest.mark.parametrize(
    "builder",
    [
        KNNGraph(),
        KNNGraph(weights="sharp"),
        RadiusGraph(0.5),
        AdaptiveNeighborsGraph(),
        LogDegreeGraph(),
    ],
    ids=repr,
)
def test_built_adjacency_gives_the_model_of_its_builder(builder):
    expected = LapRLS(graph=builder).fit(X, Y).decision_function(X)
    graph = builder.build(X)
    for model in (
        LapRLS().fit(X, Y, adjacency=graph),
        LapRLS().fit(X, Y, adjacency=Graph(graph)),
        LapRLS(graph=graph).fit(X, Y),
    ):
        assert_allclose(model.decision_function(X), expected, atol=1e-9)


def test_builder_that_uses_labels_sets_the_unit():
    expected = LapRLS(graph=AdaptiveGraph()).fit(X, Y).gamma_i_
    assert LapRLS().fit(X, Y, adjacency=AdaptiveGraph().build(X, Y)).gamma_i_ == expected


def test_neighbor_lists_have_the_unit_of_knn_graph():
    distances, indices = NearestNeighbors(n_neighbors=7).fit(X).kneighbors(X)
    model = LapRLS().fit(X, Y, adjacency=Graph.from_neighbors(indices, distances))
    assert_allclose(model.decision_function(X), LapRLS().fit(X, Y).decision_function(X), atol=1e-6)


def test_reordering_keeps_the_unit():
    assert align_fit_arguments(X, Y, KNNGraph().build(X))[1]["adjacency"].weight_unit == 1
