"""The gradient by the features and by their widths, through the kernel and the built graphs."""

from collections.abc import Iterator

import numpy as np

from lapmcm._linalg import dense
from lapmcm._utils import Floats
from lapmcm.derivatives._statement import Statement
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import Graph, GraphBuilder, differentiate_builder
from lapmcm.kernels import (
    DenseGram,
    Gram,
    GraphKernel,
    IdentityGram,
    LowRankGram,
    SpectralGram,
    SpectralKernel,
    compute_metric_weights,
    differentiate_kernel,
    differentiate_width_rule,
)
from lapmcm.problems import own_graphs

#: In these kernels the diagonal depends on X.
UNNORMALISED_KERNELS = ("linear", "poly", "polynomial", "precomputed")


def list_kernel_summands(gram: Gram, factor: float = 1.0) -> Iterator[tuple[float, Gram]]:
    """Yield the matrices that a kernel is a weighted sum of, without the identity."""
    for weight, summand in gram.summands:
        yield from list_kernel_summands(summand, factor * weight)
    if not (gram.summands or isinstance(gram, IdentityGram)):
        yield factor, gram


def is_feature_kernel(statement: Statement, gram: Gram) -> bool:
    """Return True if a summand of the kernel is the learner's kernel function on X."""
    is_function = not isinstance(statement.learner.kernel, GraphKernel)
    return is_function and type(gram) in (DenseGram, LowRankGram)


def list_built_graphs(statement: Statement) -> list[tuple[GraphBuilder, Graph]]:
    """Return each distinct graph that the fit has built from X, after its builder."""
    kernel = statement.learner.kernel
    recipes = [statement.get_graph_recipe(), getattr(kernel, "graph", None)]
    for name in statement.problem.active_terms:
        recipes += own_graphs(statement.problem.terms[name])
    builders = [recipe for recipe in recipes if isinstance(recipe, GraphBuilder)]
    pairs = [(builder, statement.data.build_graph(builder)) for builder in builders]
    return list({id(graph): (builder, graph) for builder, graph in pairs}.values())


def check_features(statement: Statement) -> None:
    """Raise if the fit depends on X in a way that has no derivative here."""
    learner = statement.learner
    dataset = statement.inputs.dataset
    if dataset.X is None or dataset.distances is not None or dataset.views:
        raise NotDifferentiable("X is None, or holds distances or views. Pass features.")
    summands = [gram for _, gram in list_kernel_summands(statement.data.gram)]
    is_spectral = isinstance(learner.kernel, SpectralKernel) and isinstance(
        summands[0], SpectralGram
    )
    if isinstance(learner.kernel, GraphKernel) and not is_spectral:
        raise NotDifferentiable(
            f"the kernel {learner.kernel!r} has no derivative by the features. Use 'rbf', or "
            "SpectralKernel() with rank='exact'."
        )
    if learner.kernel == "precomputed" and list_built_graphs(statement):
        raise NotDifferentiable(
            "a graph that is built from a precomputed kernel has no derivative. Pass a fixed graph."
        )
    if statement.has_ridge_from_kernel and learner.kernel in UNNORMALISED_KERNELS:
        raise NotDifferentiable(
            f"the automatic weight of the kernel norm follows the size of the {learner.kernel!r} "
            "kernel. Set gamma_a, or the weights of the terms, to numbers."
        )


def differentiate_features(
    statement: Statement,
    kernel_factors: tuple[Floats, Floats],
    edge_gradients: list[tuple[GraphBuilder, Graph, Floats]],
    includes_features: bool,
) -> tuple[Floats, Floats]:
    """Return the gradients by X, if it ``includes_features``, and by each feature's width.

    ``edge_gradients`` has the gradient by the log weights of each built graph.
    """
    kernel = statement.kernel
    dataset = statement.inputs.dataset
    X = dataset.X
    assert X is not None
    left, right = kernel_factors
    by_feature = 0.0
    by_width = np.zeros(X.shape[1])
    for factor, gram in list_kernel_summands(statement.data.gram):
        if is_feature_kernel(statement, gram):
            by_feature, by_width = differentiate_kernel(kernel, X, gram, factor * left, right)
    rule = statement.learner.gamma
    if includes_features and isinstance(rule, str) and by_width.any():
        slopes = differentiate_width_rule(kernel, rule, X, dataset.neighbor_search)
        by_feature += by_width.sum() * slopes

    source = statement.create_graph_source()
    metric_weights = compute_metric_weights(kernel.gamma)
    for builder, graph, by_log_weight in edge_gradients:
        slopes, by_metric = differentiate_builder(
            source.share_search(builder), graph, source.rows, X, by_log_weight
        )
        if metric_weights is not None:
            by_mean = np.mean(by_metric * metric_weights)
            by_width += (by_metric - by_mean) / np.asarray(kernel.gamma).mean()
        if includes_features:
            by_feature += dense(slopes) * (1.0 if metric_weights is None else metric_weights)
    return by_feature, by_width
