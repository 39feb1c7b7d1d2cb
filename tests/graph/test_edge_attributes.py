"""Edge attributes and parallel edges mean the same in every container."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from lapmcm import LapRLS
from lapmcm.graph import Graph

SOURCES = [0, 1, 2, 3, 4]
TARGETS = [1, 2, 3, 4, 5]
WEIGHTS = [0.5, 0.25, 2.0, 1.0, 0.75]
YEARS = [2001, 2002, 2003, 2004, 2005]


def make_networkx(attributes, graph_class=nx.Graph, sources=SOURCES, targets=TARGETS):
    graph = nx.empty_graph(6, create_using=graph_class)
    for index, pair in enumerate(zip(sources, targets, strict=True)):
        record = {name: column[index] for name, column in attributes.items()}
        graph.add_edges_from([(*pair, {k: v for k, v in record.items() if v is not None})])
    return graph


CONTAINERS = {
    "networkx": make_networkx,
    "records": lambda attributes: list(make_networkx(attributes).edges(data=True)),
    "dict": lambda attributes: dict(make_networkx(attributes).edges),
    "igraph": lambda attributes: igraph.Graph(np.c_[SOURCES, TARGETS], edge_attrs=attributes),
    "pandas": lambda attributes: pd.DataFrame({"source": SOURCES, "target": TARGETS} | attributes),
    "polars": lambda attributes: pl.DataFrame(attributes | {"from": SOURCES, "to": TARGETS}),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"WEIGHT": WEIGHTS}, WEIGHTS),
        ({"weight": list(map(str, WEIGHTS))}, WEIGHTS),
        ({"cosineSimilarity": WEIGHTS, "year": YEARS, "dissimilarity": YEARS}, WEIGHTS),
        ({"Weight": WEIGHTS, "similarity": YEARS}, WEIGHTS),
        ({"edge_weight": WEIGHTS, "count": YEARS, "weight_unit": ["kg"] * 5}, WEIGHTS),
        ({"value": WEIGHTS, "id": SOURCES}, WEIGHTS),
        ({"kind": ["cites"] * 5, "id": list("01234"), "day": ["2020-01-31"] * 5}, [1] * 5),
        ({}, [1] * 5),
    ],
)
def test_unambiguous_attribute_is_the_weight(container, attributes, expected):
    assert_array_equal(Graph(CONTAINERS[container](attributes)).edges()[2], expected)


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"flow": WEIGHTS}, "'flow' may hold weights"),
        ({"flow": ["0,5"] * 5, "kind": ["cites"] * 5}, "'flow' may hold weights"),
        ({"flow": WEIGHTS, "year": YEARS}, r"\['flow', 'year'\] may each hold"),
        ({"affinity": WEIGHTS, "strength": YEARS}, r"\['affinity', 'strength'\] may each hold"),
        ({"distance": WEIGHTS, "kind": ["road"] * 5}, "'distance' seems to hold distances"),
        ({"weight": [*WEIGHTS[:4], None]}, "'weight' is missing or NaN on 1 of 5"),
        ({"similarity": [None, *WEIGHTS[1:]]}, "'similarity' is missing or NaN on 1 of 5"),
        ({"weight": ["1", "0,5", "2", "2", "2"]}, "'weight' holds '0,5'"),
        ({"strength": ["high"] * 5}, "'strength' holds 'high'"),
    ],
)
def test_ambiguous_attribute_is_named_in_the_error(container, attributes, message):
    with pytest.raises(ValueError, match=message):
        Graph(CONTAINERS[container](attributes))


def test_loop_needs_no_weight():
    graph = make_networkx({"weight": WEIGHTS})
    graph.add_edge(0, 0)
    for container in (graph, igraph.Graph.from_networkx(graph)):
        assert_array_equal(Graph(container).edges()[2], WEIGHTS)


def make_parallel_edges(sources, targets, weights, shape):
    """Return the same edges in each container that ``adjacency`` and ``links`` both take."""
    frame = pd.DataFrame({"source": sources, "target": targets, "Similarity": weights})
    return [
        list(zip(sources, targets, weights, strict=True)),
        frame,
        frame.to_numpy(),
        (np.array([sources, targets]), np.array(weights)),
        sparse.coo_array((weights, (sources, targets)), shape=shape),
        sparse.coo_matrix((weights, (sources, targets)), shape=shape),
    ]


def test_parallel_edges_keep_the_largest_weight():
    sources = [*SOURCES, 0, 1, 3, 4]
    targets = [*TARGETS, 1, 2, 2, 3]
    weights = [*WEIGHTS, 0.125, 3.0, 1.5, 4.0]
    attributes = {"weight": weights}
    for edges in [
        *make_parallel_edges(sources, targets, weights, (6, 6)),
        make_networkx(attributes, nx.MultiGraph, sources, targets),
        make_networkx(attributes, nx.MultiDiGraph, sources, targets),
        igraph.Graph(np.c_[sources, targets], edge_attrs=attributes),
        igraph.Graph(np.c_[sources, targets], directed=True, edge_attrs=attributes),
    ]:
        assert_array_equal(Graph(edges).edges()[2], [0.5, 3.0, 2.0, 4.0, 0.75])
    assert_array_equal(Graph(make_networkx({}, nx.MultiGraph, sources, targets)).edges()[2], 1)


def test_parallel_links_keep_the_largest_weight():
    model = LapRLS().fit(None, [0, -1, -1, -1, -1, 1], adjacency=np.eye(6, k=1))
    expected = model.decision_function(None, links=[[0.5, 0, 0, 0, 0, 0.75], [0, 0, 1, 0, 0, 0]])
    for links in make_parallel_edges([0, 0, 0, 1], [0, 0, 5, 2], [0.5, 0.375, 0.75, 1], (2, 6)):
        assert_array_equal(model.decision_function(None, links=links), expected)
