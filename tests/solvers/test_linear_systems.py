"""Every linear system against a dense solution of the same equations."""

from functools import cache

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from own_terms import OfModel, Written
from scipy import linalg, sparse
from sklearn.datasets import make_blobs

from lapmcm import TFMCM, LapRLS, LapSVM
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import GroupTrendFilter, TrendFilter
from lapmcm.solvers import Run
from lapmcm.solvers.interior.cones import cones_of
from lapmcm.solvers.linear_systems import (
    Curvature,
    MultiColumnSystem,
    SystemFactory,
    _dense,
    _factory,
    _joint,
)

ROW_COUNT = 64
X, CLASSES = make_blobs(ROW_COUNT, 4, centers=3, cluster_std=3, random_state=0)
X[-1] = X[0]
GRAPH = KNNGraph(5).build(X)
TWO_CLASSES = hide_labels(CLASSES % 2, per_class=5, random_state=0)
THREE_CLASSES = hide_labels(CLASSES, per_class=4, random_state=0)


def compute_generalized_variation(f, differences, graph):
    slopes = cp.Variable(graph.n_edges)
    return cp.norm1(differences - slopes) + 0.3 * cp.norm1(graph.difference().T @ slopes)


#: The estimator's parameters, the factory's is_iterative, and the expected system for one column.
KERNELS = {
    "invertible": ({"gamma": 0.3}, False, "DenseSystem"),
    "singular": ({"kernel": "linear"}, False, "DenseSystem"),
    "singular without norm": ({"kernel": "linear", "gamma_a": 0}, False, "DenseSystem"),
    "low rank, direct": ({"rank": 8}, False, "DenseSystem"),
    "low rank": ({"rank": 8}, True, "LowRankSystem"),
    "identity": ({}, False, "SparseSystem"),
    "identity without norm": ({"gamma_a": 0}, False, "SparseSystem"),
    "identity, iterative": ({}, True, "LowRankSystem"),
}
#: The estimator's parameters, and the expected eliminator for a dense kernel.
TERMS = {
    "box rows": ({"regularizer": TrendFilter()}, None),
    "auxiliary variables": ({"regularizer": Written("smooth plus jumps")}, "SparseEliminator"),
    "long rows": ({"regularizer": Written("budget")}, "SparseEliminator"),
    "cones": ({"regularizer": Written("node norms")}, "SparseEliminator"),
    "dense rows": ({"regularizer": Written(compute_generalized_variation)}, "DenseRowEliminator"),
    "joint": ({"regularizer": GroupTrendFilter()}, "SparseEliminator"),
}


@cache
def build_form(kernel_name, term_name):
    parameters = {"gamma_a": 0.05, "gamma_i": 0.3} | KERNELS[kernel_name][0] | TERMS[term_name][0]
    y = THREE_CLASSES if term_name == "joint" else TWO_CLASSES
    features = None if kernel_name.startswith("identity") else X
    return LapRLS(**parameters).to_problem(features, y, adjacency=GRAPH).form()


def build_system_and_curvature(form, is_iterative=False):
    """Return the first column's system, and a function that draws a random curvature."""
    rows = form.columns[0]
    patterns = [cone.pattern for cone in cones_of(rows)]
    factory = SystemFactory(form, Run(1e-8), is_iterative=is_iterative)
    system = factory.build_system(rows, patterns)
    system.control.gap_budget = 1e-18
    cone_rows = [
        pattern @ rows.operator[cones.rows]
        for cones, pattern in zip(rows.cones, patterns, strict=True)
    ]
    operator = sparse.vstack([rows.operator, *cone_rows], format="csr")

    def draw_curvature(seed):
        weights = np.random.default_rng(seed).uniform(0.1, 10, operator.shape[0])
        return Curvature(form.smooth_part(rows)[0], operator, operator.T, weights)

    return system, draw_curvature


def assert_solves(form, system, factorization, curvature, kernel_weight, tolerance=1e-6):
    """Compare with the minimiser of the same quadratic over w, where f = Φw and λᵀKλ = ‖w‖²."""
    factor = form.factor()
    features = sparse.csr_array(factor.features).toarray()
    basis = np.kron(np.eye(form.width), features)
    if form.readers_of_coefficients:
        basis = np.r_[basis, factor.coefficients(np.eye(factor.rank))]
    weight_count = basis.shape[1]
    basis = linalg.block_diag(basis, np.eye(curvature.size - len(basis)))
    operator = curvature.operator.toarray()
    hessian = curvature.quadratic + operator.T @ (curvature.row_weights[:, None] * operator)
    matrix = basis.T @ hessian @ basis
    matrix[np.diag_indices(weight_count)] += kernel_weight

    for seed in range(2):
        # A gradient in the Hessian's range keeps a singular system consistent.
        gradient = hessian @ np.random.default_rng(seed).normal(size=curvature.size)
        reference = linalg.lstsq(matrix, basis.T @ gradient, 1e-13, lapack_driver="gelsy")[0]
        x = factorization.solve(system.basis.apply_adjoint(gradient))
        values = system.basis.compute_values(x)
        expected = hessian @ (basis @ reference)
        assert_allclose(hessian @ values, expected, atol=tolerance * np.abs(expected).max())

        coef, border = system.compute_model(x)
        # Without a kernel norm, the model may move a constant from f to b.
        model_values = np.r_[
            form.kernel @ coef, coef if form.readers_of_coefficients else [], border
        ]
        assert_allclose(hessian @ model_values, expected, atol=tolerance * np.abs(expected).max())
        if kernel_weight:
            norm = x @ system.basis.multiply_norm(x, kernel_weight)
            expected_norm = kernel_weight * np.square(reference[:weight_count]).sum()
            assert norm == pytest.approx(expected_norm, rel=10 * tolerance)


def assert_solves_at_two_weights(form, system, draw_curvature):
    """The first factorisation is used only after the second is made, at another kernel weight."""
    weights = [(draw_curvature(0), form.kernel_weight), (draw_curvature(1), 7 * form.kernel_weight)]
    factorizations = [system.factorize(*pair) for pair in weights]
    for factorization, pair in zip(factorizations, weights, strict=True):
        assert_solves(form, system, factorization, *pair)


@pytest.mark.parametrize("term_name", TERMS)
@pytest.mark.parametrize("kernel_name", KERNELS)
def test_column_system_matches_dense_reference(kernel_name, term_name):
    form = build_form(kernel_name, term_name)
    _, is_iterative, expected_method = KERNELS[kernel_name]
    system, draw_curvature = build_system_and_curvature(form, is_iterative)
    assert_solves_at_two_weights(form, system, draw_curvature)

    if term_name == "joint":
        expected_method = "JointSystem" if is_iterative else "DenseSystem"
    assert type(getattr(system, "inner", system)).__name__ == expected_method
    if expected_method == "DenseSystem" and TERMS[term_name][1]:
        assert type(system.eliminator).__name__ == TERMS[term_name][1]


@pytest.mark.parametrize("max_iterations", [np.inf, -1], ids=["block Jacobi", "strongly coupled"])
@pytest.mark.parametrize("kernel_name", ["invertible", "singular", "low rank", "identity"])
def test_large_joint_system_matches_dense_reference(kernel_name, max_iterations, monkeypatch):
    monkeypatch.setattr(_factory, "MAX_DENSE_JOINT_ENTRIES", 0)
    monkeypatch.setattr(_joint, "MAX_BLOCK_JACOBI_ITERATIONS", max_iterations)
    form = build_form(kernel_name, "joint")
    system, draw_curvature = build_system_and_curvature(form, KERNELS[kernel_name][1])
    assert isinstance(system.inner, _joint.JointSystem)
    assert_solves_at_two_weights(form, system, draw_curvature)


def test_coefficient_basis_matches_dense_reference():
    term = OfModel(lambda model: cp.norm1(model.coef))
    model = LapRLS(gamma=0.3, gamma_a=0.05, extra_terms={"sparsity": term})
    form = model.to_problem(X[:-1], TWO_CLASSES[:-1]).form()
    assert form.readers_of_coefficients
    assert_solves_at_two_weights(form, *build_system_and_curvature(form))


def test_single_precision_is_used_only_if_allowed(monkeypatch):
    monkeypatch.setattr(_dense, "THREADED_ORDER", 0)
    form = TFMCM(gamma=0.3, gamma_a=0.05).to_problem(X, TWO_CLASSES).form()
    system, draw_curvature = build_system_and_curvature(form)
    weights = draw_curvature(0), form.kernel_weight
    single = system.factorize(*weights, allow_single_precision=True)
    assert single.is_single_precision
    assert not system.factorize(*weights).is_single_precision
    assert_solves(form, system, single, *weights, tolerance=1e-3)


def test_dense_system_reuses_memory_of_released_factorization():
    form = build_form("invertible", "box rows")
    system, draw_curvature = build_system_and_curvature(form)
    system.factorize(draw_curvature(0), form.kernel_weight)
    workspace = system._workspace
    system.factorize(draw_curvature(1), form.kernel_weight)
    assert system._workspace is workspace


def test_basis_without_kernel_norm_rejects_positive_weight():
    form = build_form("singular without norm", "box rows")
    system, draw_curvature = build_system_and_curvature(form)
    with pytest.raises(ValueError, match=r"kernel_weight must be 0; got 0\.5"):
        system.factorize(draw_curvature(0), 0.5)


@pytest.mark.parametrize("kernel_weight_ratio", [1, 7])
@pytest.mark.parametrize("kernel_name", ["invertible", "singular", "low rank", "identity"])
def test_multi_column_system_matches_dense_reference(kernel_name, kernel_weight_ratio):
    model = LapSVM(gamma_a=0.05, gamma_i=0.3, **KERNELS[kernel_name][0])
    features = None if kernel_name == "identity" else X
    form = model.to_problem(features, THREE_CLASSES, adjacency=GRAPH).form()
    kernel_weight = kernel_weight_ratio * form.kernel_weight
    random = np.random.default_rng(0)
    row_weights = random.uniform(0.1, 10, (len(form.labeled), 3))
    rhs = random.normal(size=(ROW_COUNT + 1, 3))
    system = MultiColumnSystem(form, Run(1e-8))
    coef, scalars = system.compute_model(system.factorize(row_weights, kernel_weight).solve(rhs))

    to_values = linalg.block_diag(form.kernel.whole(), 1.0)
    norm = np.diag(np.r_[np.full(ROW_COUNT, kernel_weight), 0.0])
    for column, rows in enumerate(form.columns):
        operator = rows.operator.toarray()
        hessian = form.smooth_part(rows)[0] + operator.T @ (row_weights[:, [column]] * operator)
        expected = to_values @ np.linalg.solve(norm + hessian @ to_values, rhs[:, column])
        actual = to_values @ np.r_[coef[:, column], scalars[:, column]]
        assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
