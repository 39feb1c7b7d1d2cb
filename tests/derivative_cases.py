"""Gradients of the layer beside central differences, for the tests and the benchmark."""

import warnings

import cvxpy as cp
import numpy as np
import torch
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification, make_friedman1

from lapmcm.fitting import fit_of
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Regularizer
from lapmcm.torch import GraphLayer

INPUT_NAMES = ("X", "y", "edge_weight", "sample_weight")


class DeadZone(Regularizer):
    width: float = 0.05

    def expression(self, f, graph):
        return cp.sum(cp.pos(cp.abs(graph.difference() @ f) - self.width))


def create_classes(class_count=2, row_count=30, seed=0):
    X, classes = make_classification(
        row_count,
        4,
        n_informative=3,
        n_redundant=0,
        n_classes=class_count,
        n_clusters_per_class=1,
        random_state=seed,
    )
    return X, hide_labels(classes, per_class=12 // class_count, random_state=0)


def create_targets(row_count=30):
    X, y = make_friedman1(row_count, 5, random_state=0)
    y[12:] = np.nan
    return 3 * X[:, :4], y / 5


def create_inputs(X, y, **parameters):
    """Return all that a fit on a fixed graph can be differentiated by, and the graph's edges."""
    lower, higher, weights = KNNGraph(4).build(X).edges()
    sample_weight = np.random.default_rng(0).uniform(0.5, 2, len(y))
    values = {"X": X, "y": y, "edge_weight": weights, "sample_weight": sample_weight}
    return values | parameters, np.array([lower, higher])


def run_layer(estimator, values, edges, node_data=None):
    parameters = {name: value for name, value in values.items() if name not in INPUT_NAMES}
    return GraphLayer(estimator)(
        values["X"],
        values["y"],
        edges,
        values.get("edge_weight"),
        parameters,
        sample_weight=values.get("sample_weight"),
        node_data=node_data,
    )


def solve_with_layer(estimator, values, edges, node_data=None):
    tensors = {
        name: value if value is None else torch.tensor(np.asarray(value))
        for name, value in values.items()
    }
    return run_layer(estimator, tensors, edges, node_data).numpy()


def solve_with_cvxpy(estimator, values, edges, node_data=None):
    """Return the layer's outputs from the CVXPY statement, without any solver of this package."""
    parameters = {name: value for name, value in values.items() if name not in INPUT_NAMES}
    model = clone(estimator).set_params(**parameters)
    if not is_regressor(model):
        model.set_params(balance=False)
    arguments = {"sample_weight": values.get("sample_weight"), "node_data": node_data}
    if edges is not None:
        graph = Graph.from_edges(edges.T, values["edge_weight"], len(values["y"]))
        arguments["adjacency"] = Graph(graph, as_given=True)
    program = model.to_problem(values["X"], values["y"], **arguments).to_cvxpy(None)
    with warnings.catch_warnings(action="ignore"):
        if program.is_qp():
            program.solve("CLARABEL", tol_gap_abs=1e-14, tol_gap_rel=1e-14, tol_feas=1e-14)
        else:  # On cones, an interior-point method stops at errors of about 1e-7 in f.
            program.solve("SCS", eps_abs=1e-12, eps_rel=1e-12, max_iters=50_000)
        model.from_cvxpy(program, values["X"], values["y"], **arguments)
    return model.transduction_ if is_regressor(model) else fit_of(model).decisions


def measure_errors(
    estimator,
    values,
    edges,
    names,
    solve=solve_with_cvxpy,
    steps=(1e-4, 1e-3, 1e-5, 1e-2),
    node_data=None,
):
    """Return for each name the relative error of a random loss's slope in a random direction.

    A difference is wrong if its step crosses a change of the active set, or is so small that the
    solver's error shows. So the first of ``steps`` that agrees to 1e-5 counts, or else the best.
    """
    generator = np.random.default_rng(0)
    tensors = {
        name: value
        if value is None
        else torch.tensor(np.asarray(value), requires_grad=name in names)
        for name, value in values.items()
    }
    outputs = run_layer(estimator, tensors, edges, node_data)
    cotangent = generator.normal(size=outputs.shape)
    outputs.backward(torch.tensor(cotangent))
    errors = {}
    for name in names:
        value = values[name]
        gradient = tensors[name].grad.numpy()
        # With the gradient's signs nothing cancels, and every entry counts.
        direction = generator.uniform(0.5, 1.5, gradient.shape) * np.where(gradient < 0, -1, 1)
        direction *= np.nanstd(value) if name in ("X", "y") else np.abs(value)
        slope = np.sum(gradient * direction)
        errors[name] = np.inf

        def compute_difference(step, name=name, value=value, direction=direction):
            # CVXPY rounds an exponent to a simple fraction, so its statement has no slope by that.
            evaluate = solve_with_layer if name.endswith("__p") else solve
            above, below = (
                evaluate(
                    estimator, values | {name: value + sign * step * direction}, edges, node_data
                )
                for sign in (1, -1)
            )
            return np.sum(cotangent * (above - below)) / (2 * step)

        for step in steps:
            expected = compute_difference(step)
            if step > 1e-3:  # Richardson's extrapolation removes the error of order step².
                expected = (4 * compute_difference(step / 2) - expected) / 3
            # A slope of 0, as by the weight of a term that is flat there, has no relative error.
            errors[name] = min(errors[name], abs(slope - expected) / max(abs(expected), 1e-3))
            if errors[name] < 1e-5:
                break
    return errors
