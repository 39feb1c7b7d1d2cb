"""Laplacian regularised least squares."""

from lapmcm.problems._data import Data
from lapmcm.problems._problem import Problem, Terms
from lapmcm.problems.learners._common import check_weights, graph_term, statement
from lapmcm.problems.terms import KernelNorm, Laplacian, Regularizer, SquaredLoss


@statement
def laprls_primal(
    data: Data,
    *,
    gamma_a: float,
    gamma_i: float,
    fit_intercept: bool = True,
    regularizer: Regularizer | None = None,
) -> Problem:
    """Return LapRLS::

        minimise  (1/l) Σ (yᵢ − fᵢ − b)² + γ_A λᵀKλ + (γ_I/n²) fᵀLf

    Its terms are "loss", "kernel" and "graph".
    """
    check_weights(gamma_a=gamma_a, gamma_i=gamma_i)
    terms: Terms = {
        "loss": SquaredLoss(),
        "kernel": gamma_a * KernelNorm(),
        "graph": gamma_i / data.n_rows**2 * graph_term(regularizer, Laplacian()),
    }
    return Problem(data, terms, fit_intercept=fit_intercept)
