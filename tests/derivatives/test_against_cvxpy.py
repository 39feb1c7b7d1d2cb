"""Gradients agree with central differences of the CVXPY statement."""

import cvxpy as cp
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
from sklearn.base import is_regressor

from examples import gallery
from lapmcm import (
    TFMCM,
    GraphClassifier,
    GraphRegressor,
    LapMCM,
    LapRLS,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
)
from lapmcm.problems import (
    AbsoluteLoss,
    ClassBalance,
    CoefficientL1,
    GroupTrendFilter,
    HuberEdges,
    HuberLoss,
    HypergraphTV,
    InterceptPenalty,
    JointRegularizer,
    KernelNorm,
    Laplacian,
    LogisticLoss,
    NuclearNorm,
    PLaplacian,
    Regularizer,
    SoftmaxLoss,
    TrendFilter,
)

TOLERANCE = 1e-4
WIDTHS = np.array([0.1, 0.2, 0.3, 0.15])


def assert_gradients_agree(
    estimator, data, parameters, input_names=("X", "edge_weight"), **options
):
    values, edges = create_inputs(*data, **parameters)
    errors = measure_errors(estimator, values, edges, [*parameters, *input_names], **options)
    print(f"Largest relative error: {max(errors.values()):.0e}")
    assert max(errors.values()) < TOLERANCE, errors


def compose_terms(loss, regularizer=None):
    return {
        "loss": loss,
        "kernel": 0.01 * KernelNorm(),
        "graph": 0.01 * (regularizer or Laplacian()),
    }


@pytest.mark.parametrize(
    ("estimator", "parameters"),
    [
        (LapRLS(), {"gamma_a": 1e-3, "gamma_i": 10.0}),
        (LapSVM(), {"gamma_a": 1e-2, "gamma_i": 10.0, "intercept_penalty": 0.1}),
        (LapMCM(), {"C": 10.0, "gamma_a": 1e-2, "gamma_i": 1.0}),
        (TFMCM(), {"C": 3.0, "gamma_a": 0.1, "gamma_i": 0.3}),
        (LapRLSRegressor(), {"gamma_a": 1e-3, "gamma_i": 1.0}),
        (TFMCMRegressor(), {"C": 5.0, "gamma_a": 0.05, "gamma_i": 0.05, "epsilon": 0.3}),
        (GraphClassifier(terms=compose_terms(LogisticLoss())), {"terms__kernel__weight": 0.01}),
        (GraphRegressor(terms=compose_terms(HuberLoss())), {"terms__loss__delta": 0.3}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_learner_gradients(estimator, parameters):
    names = ["X", "edge_weight", "sample_weight", *["y"] * is_regressor(estimator)]
    data = create_targets() if is_regressor(estimator) else create_classes()
    assert_gradients_agree(estimator, data, parameters | {"gamma": WIDTHS}, names)


#: The other entries have no CVXPY statement, or are not convex.
GALLERY_NAMES = [
    name for name in gallery.GALLERY if name not in ("SLOPE", "Charbonnier", "capped L1")
]


@pytest.mark.parametrize("name", GALLERY_NAMES)
def test_gallery_gradients(name):
    estimator, grid = gallery.GALLERY[name]
    X, y = create_classes(3 if name == "network lasso" else 2, row_count=20)
    defaults = estimator.get_params()
    parameters = {key: defaults[key] for key in grid if isinstance(defaults[key], float)}
    parameters |= {"gamma": 0.2, "gamma_a": 1e-2, "gamma_i": 4.0}
    input_names = ["X" if name == "Hessian energy" else "edge_weight"]
    assert_gradients_agree(
        estimator, (X, y), parameters, input_names, node_data=gallery.stand_ins(X)
    )


class LargestSingularValue(JointRegularizer):
    def expression(self, F, graph):
        return cp.sigma_max(F[:5]) + cp.sum_squares(graph.difference() @ F)


class QuadraticForm(Regularizer):
    def expression(self, f, graph):
        return cp.quad_form(f, graph.laplacian(), assume_PSD=True)


class LogCosh(Regularizer):
    slope: float = 3.0

    def expression(self, f, graph):
        differences = self.slope * graph.difference() @ f
        return cp.sum(cp.logistic(2 * differences) - differences)


class WeightedEdges(Regularizer):
    factors: np.ndarray = None

    def expression(self, f, graph):
        return self.factors @ cp.huber(graph.difference() @ f, 0.2)


@pytest.mark.parametrize(
    ("regularizer", "parameters"),
    [
        (DeadZone(), {"width": 0.05}),
        (HuberEdges(), {"delta": 0.1}),
        (PLaplacian(), {"p": 1.5}),
        (LogCosh(), {"slope": 3.0}),
        (QuadraticForm(), {}),
        (TrendFilter(2, normalized=True), {"weight": 1.0}),
        (Laplacian(3) + TrendFilter(), {"second__weight": 0.5}),
        (GroupTrendFilter(1), {}),
        (NuclearNorm(), {"weight": 5.0}),
        (LargestSingularValue(), {"weight": 2.0}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_term_gradients(regularizer, parameters):
    estimator = LapRLS(gamma=0.2, gamma_a=1e-2, gamma_i=4.0, regularizer=regularizer)
    data = create_classes(3 if isinstance(regularizer, JointRegularizer) else 2, row_count=20)
    assert_gradients_agree(estimator, data, {f"regularizer__{k}": v for k, v in parameters.items()})


def test_array_hyperparameter_gradients():
    X, y = create_classes()
    edge_count = create_inputs(X, y)[1].shape[1]
    factors = np.random.default_rng(0).uniform(0.5, 2, edge_count)
    estimator = LapRLS(gamma=0.2, gamma_a=1e-2, gamma_i=10.0, regularizer=WeightedEdges())
    assert_gradients_agree(estimator, (X, y), {"regularizer__factors": factors})
    estimator.set_params(regularizer=HypergraphTV([(row % 6, row) for row in range(30)], power=2))
    assert_gradients_agree(estimator, (X, y), {"regularizer__edge_weights": factors[:6]}, ["X"])


@pytest.mark.parametrize(
    ("terms", "class_count", "parameters"),
    [
        (
            compose_terms(SoftmaxLoss()) | {"b": 0.01 * InterceptPenalty()},
            3,
            {"terms__loss__weight": 1.0},
        ),
        (compose_terms(AbsoluteLoss(), TrendFilter()), 3, {"terms__graph__weight": 0.01}),
        (
            compose_terms(HuberLoss()) | {"balance": ClassBalance(mean=0.5)},
            2,
            {"terms__balance__slack": 0.1},
        ),
        (
            compose_terms(HuberLoss()) | {"sparse": CoefficientL1()},
            2,
            {"terms__sparse__weight": 0.01},
        ),
    ],
    ids=["softmax", "several classes", "constraint", "coefficients"],
)
def test_composed_gradients(terms, class_count, parameters):
    estimator = GraphClassifier(gamma=0.3, terms=terms)
    names = ["X", "edge_weight", "sample_weight"]
    assert_gradients_agree(estimator, create_classes(class_count, 20), parameters, names)


@pytest.mark.parametrize(
    ("estimator", "gamma_i"),
    [(LapRLS(regularizer=TrendFilter()), 110.0), (TFMCM(), 7.0)],
    ids=["LapRLS", "TFMCM"],
)
def test_gradients_with_most_edges_fused(estimator, gamma_i):
    data = create_classes(row_count=40)
    parameters = {"gamma": WIDTHS, "gamma_a": 0.03, "gamma_i": gamma_i}
    values, edges = create_inputs(*data, **parameters)
    f = solve_with_layer(estimator, values, edges)
    assert 0.6 < np.mean(np.abs(f[edges[0]] - f[edges[1]]) < 1e-10) < 1
    assert_gradients_agree(estimator, data, parameters)


def test_gradients_without_features_or_kernel_norm():
    values, edges = create_inputs(*create_classes(), gamma_i=10.0)
    errors = measure_errors(
        LapRLS(gamma_a=0), values | {"X": None}, edges, ["gamma_i", "edge_weight"]
    )
    assert max(errors.values()) < TOLERANCE, errors


def test_gradients_with_duplicate_rows():
    X, y = create_classes()
    X[-5:] = X[:5]
    estimator = LapRLS(regularizer=DeadZone(), gamma_i=10.0)
    assert_gradients_agree(estimator, (X, y), {"gamma": WIDTHS, "gamma_a": 0.01}, ["edge_weight"])
