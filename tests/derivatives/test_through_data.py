"""Gradients through what is built from the data: kernels, width rules, graphs and defaults."""

import numpy as np
import pytest
from derivative_cases import (
    DeadZone,
    create_classes,
    create_inputs,
    create_targets,
    measure_errors,
    solve_with_layer,
)

from examples import gallery
from lapmcm import TFMCM, GraphClassifier, LapRLS, LapRLSRegressor, LapSVM, TFMCMRegressor
from lapmcm.graph import KNNGraph, RadiusGraph
from lapmcm.kernels import SpectralKernel
from lapmcm.problems import KernelNorm, Laplacian, ProxRegularizer, SoftmaxLoss, TrendFilter

WIDTHS = np.array([0.1, 0.2, 0.3, 0.15])


def assert_gradients_agree(estimator, values, names, edges=None):
    """The reference is the layer's own forward pass, which other tests hold to CVXPY."""
    errors = measure_errors(estimator, values, edges, names, solve_with_layer, steps=(1e-6, 1e-7))
    assert max(errors.values()) < 2e-5, errors


@pytest.mark.parametrize("rank", ["exact", 12])
@pytest.mark.parametrize(
    ("kernel", "gamma"),
    [
        ("rbf", "neighbors"),
        ("rbf", "spread"),
        ("rbf", "scale"),
        ("poly", "scale"),
        ("linear", "auto"),
        ("cosine", "auto"),
        ("laplacian", 0.3),
    ],
)
def test_feature_gradients_through_kernels(kernel, gamma, rank):
    X, y = create_classes()
    estimator = LapRLS(kernel=kernel, gamma=gamma, rank=rank, gamma_a=1e-2, gamma_i=10.0)
    assert_gradients_agree(estimator, {"X": X, "y": y}, ["X"])


@pytest.mark.parametrize(
    "graph",
    [
        *(KNNGraph(4, weights=name) for name in ("binary", "heat", "local", "sharp", "cosine")),
        KNNGraph(6, symmetry="mutual", bandwidth=1.0),
        RadiusGraph(1.5),
    ],
    ids=repr,
)
def test_feature_and_width_gradients_through_graphs(graph):
    X, y = create_classes(3)
    estimator = LapSVM(graph=graph, gamma_a=1e-2, gamma_i=30.0)
    assert_gradients_agree(estimator, {"X": X, "y": y, "gamma": WIDTHS}, ["X", "gamma"])


def test_gradients_through_graph_of_one_term():
    X, y = create_classes()
    regularizer = Laplacian() + 0.1 * TrendFilter(graph=KNNGraph(2, weights="local"))
    estimator = LapRLS(regularizer=regularizer, gamma_a=1e-2, gamma_i=30.0)
    assert_gradients_agree(estimator, {"X": X, "y": y, "gamma": WIDTHS}, ["X", "gamma"])


def test_gradients_by_numbers_of_kernel_and_graph():
    X, y = create_classes()
    parameters = {"gamma": 0.3, "coef0": 1.0, "graph__bandwidth": 1.2}
    estimator = LapRLS(kernel="poly", gamma_a=1e-2, gamma_i=30.0)
    assert_gradients_agree(estimator, {"X": X, "y": y, **parameters}, list(parameters))


def test_gradient_by_precomputed_kernel():
    values, edges = create_inputs(*create_classes())
    kernel = np.exp(-np.square(values["X"][:, None] - values["X"]).sum(axis=2))
    estimator = LapRLS(kernel="precomputed", gamma_a=1e-2)
    assert_gradients_agree(estimator, values | {"X": kernel}, ["X"], edges)


@pytest.mark.parametrize(
    "estimator",
    [
        LapRLS(),
        LapRLS(regularizer=DeadZone()),
        TFMCM(),
        LapRLS(kernel=SpectralKernel(3), gamma_a=0.03),
    ],
    ids=repr,
)
@pytest.mark.parametrize("has_features", [True, False])
def test_edge_gradients_through_defaults(estimator, has_features):
    """On a graph that X does not explain, "auto" follows its unit, and it enters the kernel."""
    values, edges = create_inputs(*create_classes())
    values["X"] = values["X"][::-1].copy() if has_features else None
    assert_gradients_agree(estimator, values, ["edge_weight", *["X"] * has_features], edges)


@pytest.mark.parametrize(
    "estimator", [LapRLSRegressor(regularizer=TrendFilter()), TFMCMRegressor()], ids=repr
)
def test_label_gradients_with_several_targets_and_defaults(estimator):
    X, y = create_targets(20)
    y = np.c_[y[::-1], np.roll(y, 6)] + [0.0, 1e3]
    values, edges = create_inputs(X, y)
    assert_gradients_agree(estimator, values, ["y", "sample_weight", "edge_weight"], edges)


def test_weight_gradients_with_balanced_classes():
    values, edges = create_inputs(*create_classes(3))
    assert_gradients_agree(
        LapRLS(class_weight="balanced", gamma_a=1e-2), values, ["sample_weight"], edges
    )


def test_softmax_gradients_with_free_level():
    X, y = create_classes(3, 20)
    terms = {"loss": SoftmaxLoss(), "kernel": 0.01 * KernelNorm(), "graph": 0.01 * Laplacian()}
    assert_gradients_agree(GraphClassifier(terms=terms), {"X": X, "y": y}, ["X"])


class ScaledAbsolute(ProxRegularizer):
    slope: float = 1.0

    def operator(self, graph):
        return graph.difference()

    def value(self, z):
        return self.slope * abs(z).sum()

    def prox(self, z, step):
        return np.sign(z) * (abs(z) - self.slope * step).clip(min=0)


@pytest.mark.parametrize(
    ("regularizer", "name"), [(ScaledAbsolute(), "slope"), (gallery.Charbonnier(), "width")]
)
def test_gradients_of_terms_with_prox_or_gradient(regularizer, name):
    parameters = {f"regularizer__{name}": 0.7, "gamma_i": 20.0}
    values, edges = create_inputs(*create_classes(), **parameters)
    estimator = LapRLS(regularizer=regularizer, gamma=0.2, gamma_a=1e-2)
    assert_gradients_agree(estimator, values, [*parameters, "edge_weight"], edges)


@pytest.mark.parametrize(("solver", "regularizer"), [("cg", None), ("interior-cg", TrendFilter())])
def test_gradients_by_conjugate_gradients(solver, regularizer):
    X, y = create_classes(row_count=60)
    estimator = LapRLS(rank=10, solver=solver, regularizer=regularizer, gamma_a=1e-2, gamma_i=30.0)
    assert_gradients_agree(estimator, {"X": X, "y": y}, ["X"])
