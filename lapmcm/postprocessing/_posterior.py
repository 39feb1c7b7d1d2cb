"""LapRLS as a Gaussian process: how far f + b may lie from the prediction."""

from contextlib import suppress

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Matrix
from lapmcm.kernels import Gram, Kernel
from lapmcm.problems import Data, Form, Problem, Unsupported

_ROWS_PER_BATCH = 1024


def posterior_deviations(
    problem: Problem, fitted: Floats, kernel: Kernel, X: Matrix | None, basis: Matrix | None
) -> Floats:
    """Return the posterior deviation at each row of X, or at each node, with a column a target.

    The objective J stands for the density exp(−l J / 2σ²), where σ² is the likeliest noise.
    """
    n_rows = problem.data.n_rows if X is None else X.shape[0]
    found, fitted = np.empty((n_rows, problem.data.n_columns)), fitted.reshape(len(fitted), -1)
    for columns, piece in problem.pieces():
        scales = _scales(piece.data, fitted[:, columns], piece.fit_intercept)
        found[:, columns] = np.outer(_unit_variances(piece, kernel, X, basis), scales)
    return np.sqrt(found.clip(min=0))


def _gaussian_form(problem: Problem) -> Form:
    with suppress(Unsupported):
        form = problem.form()
        if len(form.blocks) == form.width == 1 and not form.conics and form.kernel_weight > 0:
            return form
    raise ValueError(
        "return_std needs a Gaussian model: gamma_a above 0, and only quadratic regularizers."
    )


def _scales(data: Data, fitted: Floats, has_intercept: bool) -> Floats:
    """Return σ²/l. At the optimum, J is the mean product of the residuals and the targets."""
    targets, residuals = data.targets, data.targets - fitted[data.labeled]
    objectives = data.weights @ (residuals * (targets - has_intercept * (data.weights @ targets)))
    return objectives / max(len(targets) - has_intercept, 1)


def _unit_variances(
    problem: Problem, kernel: Kernel, X: Matrix | None, basis: Matrix | None
) -> Floats:
    """With the precision γ_A K⁻¹ + Q on f, that is (k(x, x) − kᵀ(γ_A I + QK)⁻¹ Q k) / γ_A."""
    data, weights = problem.data, np.zeros(problem.data.n_rows)
    form = _gaussian_form(problem)
    weights[data.labeled], gamma_a = data.weights, form.kernel_weight / 2
    quadratic = sparse.csr_array(form.quadratic / 2 + sparse.diags_array(weights))
    solve = data.gram.deformed_solver(gamma_a, quadratic)
    # If b rises by 1, the best f falls by K · response. The part of the rise that remains in f + b
    # gives the precision of b.
    response = solve(weights)
    precision = weights @ (1 - data.gram @ response) if problem.fit_intercept else np.inf
    variances = np.empty(data.n_rows if X is None else X.shape[0])
    for rows in gen_batches(len(variances), _ROWS_PER_BATCH):
        across, diagonal = _compute_covariances(data.gram, kernel, X, basis, rows)
        explained = (across * solve(quadratic @ across)).sum(axis=0)
        through_b = 1 - matmul(across.T, response)
        variances[rows] = (diagonal - explained) / gamma_a + through_b**2 / precision
    return variances


def _compute_covariances(
    gram: Gram, kernel: Kernel, X: Matrix | None, basis: Matrix | None, rows: slice
) -> tuple[Floats, Floats]:
    """Return the kernel between the training rows and ``X[rows]``, and the diagonal at those."""
    if X is None or basis is None:
        across = gram @ np.eye(len(gram), rows.stop - rows.start, -rows.start)
        return across, across[rows].diagonal()
    diagonal = kernel.diagonal(X[rows])
    if gram.predictor is None:
        return kernel(X[rows], basis).T, diagonal
    # The kernel has a part on the graph's nodes, whose diagonal is constant.
    node_diagonal = gram.mean_diagonal() - kernel.diagonal(basis).mean()
    return gram.predictor(np.eye(len(gram)))(X[rows]).T, diagonal + node_diagonal
