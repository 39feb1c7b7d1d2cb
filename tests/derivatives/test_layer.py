"""The PyTorch layer's interface."""

import copy
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pytest
import torch
from cases import peak_bytes
from derivative_cases import DeadZone, create_classes, create_inputs, create_targets
from numpy.testing import assert_allclose
from sklearn.datasets import make_classification
from sklearn.pipeline import make_pipeline

from examples import gallery
from lapmcm import (
    MCM,
    TFMCM,
    AutoClassifier,
    GraphClassifier,
    LapRLS,
    LapRLSCV,
    LapSVM,
    TFMCMRegressor,
)
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import Graph, KNNGraph, LogDegreeGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import PLaplacian, Regularizer, SquaredLoss, Term, TrendFilter
from lapmcm.solvers.derivatives import _differences
from lapmcm.torch import GraphLayer

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def create_tensors(class_count=2, row_count=30):
    X, y = create_classes(class_count, row_count)
    return torch.tensor(X, requires_grad=True), torch.tensor(y)


def compute_gradient(estimator, **arguments):
    X, y = create_tensors()
    GraphLayer(estimator)(X, y, **arguments).square().sum().backward()
    return X.grad


def test_import_of_lapmcm_loads_no_torch():
    script = """
import sys, lapmcm
lapmcm.model_selection.compute_hypergradient(
    lapmcm.LapRLS(), [[0], [1], [2], [5], [6], [7]], [0, 0, -1, -1, 1, 1], "gamma_a", cv=2
)
assert "torch" not in sys.modules
sys.modules["torch"] = None
import lapmcm.torch
"""
    stderr = subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.decode()
    assert stderr.splitlines()[-1].startswith("ModuleNotFoundError: lapmcm.torch needs PyTorch")


@pytest.mark.parametrize(
    "estimator",
    [LapRLS(gamma_a=1e-3), TFMCM(gamma_a=0.01), TFMCM(gamma_a=0.1), LapSVM(gamma_a=1.0)],
    ids=repr,
)
def test_gradcheck(estimator):
    """In the last two, no label is on the margin, so the intercept is optimal on an interval."""
    X, y = create_classes(row_count=14)
    layer = GraphLayer(estimator)
    inputs = [
        torch.tensor(X[:, :2], requires_grad=True),
        torch.tensor(0.3).double().requires_grad_(),
    ]
    assert torch.autograd.gradcheck(
        lambda X, weight: layer(X, y, params={"gamma_i": weight}), inputs
    )


def test_gradcheck_of_edges_in_both_directions():
    values, edges = create_inputs(*create_classes(row_count=14))
    edge_index = torch.tensor(np.c_[edges[:, ::2], edges[::-1, ::2], [[3], [3]]])
    weights = values["edge_weight"][::2]
    edge_weight = torch.tensor(np.r_[weights, weights, 1.0], requires_grad=True)
    layer = GraphLayer(LapRLS(gamma_a=1e-2, gamma_i=10.0))
    assert torch.autograd.gradcheck(lambda w: layer(None, values["y"], edge_index, w), edge_weight)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_output_has_dtype_and_device_of_input(dtype, device):
    values, edges = create_inputs(*create_classes(3), gamma_a=0.01)
    X, edge_weight, gamma_a = (
        torch.tensor(values[name], dtype=dtype, device=device, requires_grad=True)
        for name in ("X", "edge_weight", "gamma_a")
    )
    y, edge_index = (torch.tensor(array, device=device) for array in (values["y"], edges))
    for features in (X, None):
        scores = GraphLayer(LapSVM())(features, y, edge_index, edge_weight, {"gamma_a": gamma_a})
        assert (scores.dtype, scores.device.type, scores.shape) == (dtype, device, (30, 3))
        scores.square().sum().backward()
    for tensor in (X, edge_weight, gamma_a):
        assert (tensor.grad.dtype, tensor.grad.device.type) == (dtype, device)
        assert tensor.grad.any()


def test_outputs_equal_those_of_fit():
    X, y = create_classes(3)
    layer = GraphLayer(TFMCM(gamma_a=0.01))
    expected = TFMCM(gamma_a=0.01, balance=False, tol=1e-10).fit(X, y)
    assert_allclose(layer(torch.tensor(X), y), expected.decision_function(X), atol=1e-5)
    assert layer.classes_.tolist() == [0, 1, 2]
    assert layer.result_.status == "optimal"
    assert layer.result_.gap < 1e-10
    assert layer.estimator.balance == "auto"

    values, edges = create_inputs(*create_targets())
    graph = Graph.from_edges(edges.T, values["edge_weight"])
    expected = TFMCMRegressor(tol=1e-10).fit(values["X"], values["y"], adjacency=graph)
    outputs = GraphLayer(TFMCMRegressor())(
        torch.tensor(values["X"]), values["y"], edges, values["edge_weight"]
    )
    assert_allclose(outputs, expected.transduction_, atol=1e-4)


@pytest.mark.parametrize("solver", ["interior-point", "splitting", "clarabel", "osqp"])
def test_gradient_does_not_depend_on_solver_or_tolerance(solver):
    estimator = LapRLS(regularizer=DeadZone(), gamma_a=1e-3, gamma_i=20.0)
    expected = compute_gradient(estimator)
    assert_allclose(
        compute_gradient(estimator.set_params(solver=solver, tol=1e-3)), expected, atol=1e-6
    )


@pytest.mark.parametrize("keeps_edges", [True, False])
def test_second_step_starts_warm(keeps_edges):
    X, classes = make_classification(150, 20, random_state=0)
    y = hide_labels(classes, per_class=6, random_state=0)
    moved = X + 0.002 * np.random.default_rng(0).normal(size=X.shape)
    edges = np.array(KNNGraph().build(X).edges()[:2]) if keeps_edges else None
    assert (KNNGraph().build(moved).adjacency.sign() != KNNGraph().build(X).adjacency.sign()).nnz
    estimator = LapRLS(regularizer=TrendFilter(), gamma=0.05, gamma_a=1e-3, gamma_i=10.0)
    warm_layer, cold_layer = GraphLayer(estimator), GraphLayer(estimator)
    warm_layer(X, y, edges)
    warm_layer = copy.deepcopy(warm_layer)
    assert_allclose(warm_layer(moved, y, edges), cold_layer(moved, y, edges), atol=1e-6)
    assert warm_layer.result_.n_iter < cold_layer.result_.n_iter


def test_backward_pass_uses_its_own_forward_pass():
    X, y = create_tensors()
    layer = GraphLayer(TFMCM(gamma_a=0.01))
    scores = layer(X, y)
    layer(*create_tensors(3, 20))
    scores.square().sum().backward()
    assert_allclose(X.grad, compute_gradient(TFMCM(gamma_a=0.01)))


def test_low_rank_step_takes_linear_memory():
    def run_step(row_count):
        X, y = create_tensors(row_count=row_count)
        GraphLayer(LapRLS(rank=16))(X, y).square().sum().backward()

    run_step(2100)
    assert peak_bytes(run_step, 8000) < 2.2 * peak_bytes(run_step, 4000)


class RoundedNorm(Regularizer):
    p: float = 3.0

    def expression(self, f, graph):
        return cp.pnorm(graph.difference() @ f, self.p)


class SquaredKernelNorm(Term):
    def expression(self, model):
        return cp.square(model.kernel_norm)


@pytest.mark.parametrize(
    ("estimator", "parameters", "message"),
    [
        (
            LapRLS(regularizer=TrendFilter()),
            {"regularizer__order": 1.0},
            "order must be an integer",
        ),
        (
            LapRLS(regularizer=RoundedNorm()),
            {"regularizer__p": 3.0},
            r"RoundedNorm.*'regularizer__p'.*rounded",
        ),
        (
            LapRLS(regularizer=PLaplacian()),
            {"regularizer__p": 2.0},
            r"PLaplacian.*__p'.*exponent of 1 or 2",
        ),
        (LapRLS(), {"gamma_i": 0.0}, "Laplacian.*'gamma_i'.*weight of 0"),
        (LapRLS(), {"tol": 1e-6}, "'tol': it is no parameter of the objective"),
        (LapRLS(), {"coef0": 1.0}, "'coef0': the problem does not change"),
        (LapRLS(regularizer=TrendFilter() - gallery.Excess()), {}, "'graph'.*not convex"),
        (LapRLS(regularizer=gallery.Slope()), {}, "prox of Slope couples"),
        (LapRLS(graph=LogDegreeGraph()), {}, "'X': the edge weights of LogDegreeGraph"),
        (LapRLS(kernel=lambda A, B: A @ B.T), {}, "'X': the kernel .* has no derivative"),
        (LapRLS(kernel="linear", gamma_a=0), {}, "'X': without a kernel norm"),
        (LapRLS(gamma_a=0, gamma_i=0, graph=Graph(np.eye(30))), {}, "not unique"),
        (LapRLS(gamma_a=torch.tensor(0.1, requires_grad=True)), {}, "gamma_a is a tensor.*params="),
        (
            GraphClassifier(terms={"loss": SquaredLoss(), "norm": SquaredKernelNorm()}),
            {},
            "'norm' is more than a multiple",
        ),
    ],
)
def test_missing_derivative_raises(estimator, parameters, message):
    params = {
        name: torch.tensor(value).double().requires_grad_() for name, value in parameters.items()
    }
    with pytest.raises(ValueError, match=message):
        compute_gradient(estimator, params=params)


@pytest.mark.parametrize(
    "estimator",
    [MCM(), LapRLSCV(), AutoClassifier(), make_pipeline(LapRLS()), LapRLS(self_training=1)],
    ids=lambda estimator: type(estimator).__name__,
)
def test_other_estimators_are_refused(estimator):
    with pytest.raises(NotDifferentiable, match=r"has no derivative"):
        GraphLayer(estimator)


def test_many_coupled_edges_are_refused(monkeypatch):
    monkeypatch.setattr(_differences, "MAX_SEPARATE_ENTRIES", 10)
    with pytest.raises(NotDifferentiable, match=r"GraphShift.*'X'.*limit for that is 10"):
        compute_gradient(LapRLS(regularizer=gallery.GraphShift()))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"edge_index": [[0, 1], [1, 2], [2, 3]]}, r"shape \(2, m\).*got the shape \(3, 2\)"),
        ({"edge_index": [[0], [30]]}, "integers from 0 to 29"),
        ({"edge_weight": torch.ones(3)}, "edge_weight needs edge_index"),
        ({"edge_index": [[0], [1]], "edge_weight": torch.ones(3)}, "each of the 1 columns"),
        ({"edge_index": [[0], [1]], "edge_weight": -torch.ones(1)}, "non-negative"),
        (
            {"edge_index": [[0], [1]], "edge_weight": torch.zeros(1, requires_grad=True)},
            r"0 on the edge \[0, 1\]",
        ),
        (
            {"sample_weight": torch.arange(30.0).remainder(2).requires_grad_()},
            "0 on the labelled row",
        ),
        ({"params": {"gama": torch.tensor(1.0)}}, "Invalid parameter 'gama'"),
        ({"params": {"X": torch.tensor(1.0)}}, "as an argument"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with pytest.raises(ValueError, match=message):
        compute_gradient(LapRLS(), **arguments)
