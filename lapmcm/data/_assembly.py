"""A data set, from what the readers of ``_inputs`` return and from the estimator's graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lapmcm._inputs import (
    Adjacency,
    InputParameters,
    Names,
    NodeData,
    RowOrder,
    get_format_key,
    index_of,
    infer_nodes,
    materialize,
    read_adjacency,
    read_features,
    read_groups,
    read_views,
)
from lapmcm.data._dataset import Dataset
from lapmcm.graph import (
    Embedding,
    Graph,
    GraphBuilder,
    MultiViewGraph,
    check_size,
    matched,
    takes_distances,
    thinned,
)


def build_dataset(
    estimator: InputParameters,
    X: object,
    y: object,
    *,
    adjacency: object = None,
    views: object = None,
    node_data: object = None,
    groups: object = None,
) -> Dataset:
    """Return the checked arguments of ``fit`` in one order of the rows. Of y, it uses the index."""
    X = materialize(X)
    index = index_of(X)
    features, views, input_format = read_features(estimator, X, views)
    size = None if features is None else features.shape[0]
    order, graph = _order_rows(index, size, y, adjacency, _find_given_graph(estimator))
    dataset = Dataset(
        features,
        order,
        input_format,
        graph,
        read_views(order.align_views(views), order.size),
        dict(NodeData.read(node_data, order.size, order.ordered)),
        read_groups(order.ordered(groups, "groups"), order.size),
    )
    if features is not None and graph is None and _embeds_distances(estimator):
        embedding, coordinates = Embedding.of(features)
        input_format = replace(input_format, embedding=embedding)
        return replace(dataset, X=coordinates, distances=features, format=input_format)
    return dataset


def align_fit_arguments(
    X: Any, y: object, adjacency: object = None, views: object = None, node_data: object = None
) -> tuple[Any, dict[str, Any]]:
    """Return y and the further arguments in the order of the rows of X, without checking X."""
    size = None if X is None else np.shape(X)[0]
    order, graph = _order_rows(index_of(X), size, y, adjacency, None)
    aligned_y = order.ordered(y, "y")
    if len(aligned_y) != order.size:
        raise ValueError(
            f"y has {len(aligned_y)} entries. Give one for each of the {order.size} rows."
        )
    arguments: dict[str, Any] = {}
    if graph is not None:
        arguments["adjacency"] = graph.with_adjacency(graph.adjacency)  # This drops the names.
    if node_data is not None:
        arguments["node_data"] = dict(NodeData.read(node_data, order.size, order.ordered))
    if views is not None:
        arguments["views"] = order.align_views(views)
    return aligned_y, arguments


def _order_rows(
    index: Names | None,
    size: int | None,
    y: object,
    adjacency: object,
    estimator_graph: Graph | None,
) -> tuple[RowOrder, Graph | None]:
    """Return the order of the rows, and the graph of ``adjacency`` in that order."""
    if adjacency is None:
        if size is None and estimator_graph is None:
            raise ValueError("X is None, so there is nothing to link. Pass X, or an adjacency.")
        return RowOrder.of(index, size, y, estimator_graph), None
    graph = build_given_graph(adjacency, index, size, y)
    order = RowOrder.of(index, size, y, graph)
    check_size(graph, order.size)
    return order, matched(graph, order.names)


def build_given_graph(adjacency: object, index: Names | None, size: int | None, y: object) -> Graph:
    """Return the graph of an adjacency. It gets the nodes that it lacks from X, or else from y."""
    size, names = infer_nodes(index, size, y)
    if not isinstance(adjacency, Graph):
        return thinned(Graph(read_adjacency(adjacency, size, names)))
    weights = Adjacency(adjacency.adjacency, adjacency.nodes, adjacency.has_order)
    return thinned(adjacency.with_adjacency(read_adjacency(weights, size, names)))


def get_dataset_key(estimator: InputParameters) -> list[object]:
    """Return a cache key that is equal for estimators that build the same data set."""
    graph = _find_given_graph(estimator)
    return [get_format_key(estimator), _embeds_distances(estimator), graph and graph.nodes]


def get_graph_recipe(estimator: InputParameters, dataset: Dataset) -> Graph | GraphBuilder | None:
    """Return the graph of a fit or its builder, or None if that is left to the default.

    Of a list of candidates, it is the first.
    """
    recipe = next(iter(_list_recipes(estimator)), None)
    if recipe is None and dataset.views:
        recipe = MultiViewGraph(random_state=0)
    if dataset.views and (dataset.adjacency or not getattr(recipe, "uses_views", False)):
        raise ValueError("This graph would ignore the views. Set graph=MultiViewGraph().")
    return dataset.adjacency or recipe


def has_given_graph(estimator: InputParameters, dataset: Dataset) -> bool:
    """Whether the graph is the user's, and no builder's."""
    return isinstance(get_graph_recipe(estimator, dataset), Graph)


def reads_distances(estimator: InputParameters) -> bool:
    """Whether X holds distances."""
    is_kernel = getattr(estimator, "kernel", None) == "precomputed"
    return not is_kernel and any(map(takes_distances, _list_recipes(estimator)))


def _embeds_distances(estimator: InputParameters) -> bool:
    return reads_distances(estimator) and isinstance(getattr(estimator, "kernel", None), str)


def _find_given_graph(estimator: InputParameters) -> Graph | None:
    return next((recipe for recipe in _list_recipes(estimator) if isinstance(recipe, Graph)), None)


def _list_recipes(estimator: InputParameters) -> Sequence[Graph | GraphBuilder | None]:
    return estimator.graph if isinstance(estimator.graph, list | tuple) else [estimator.graph]
