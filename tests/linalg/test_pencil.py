"""The pencil of a kernel and a quadratic, against dense formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse

from lapmcm.kernels import DenseGram, IdentityGram, Pencil, deformed_path

ROW_COUNT = 12
ROWS = np.array([7, 0, 3])
RANKS = [1, 2, 3, ROW_COUNT]


def build_kernel(rank):
    features = np.random.default_rng(0).normal(size=(ROW_COUNT, rank))
    return DenseGram(features @ features.T)


def build_quadratic(size):
    operator = np.random.default_rng(1).normal(size=(size - 2, size))
    return sparse.csr_array(operator.T @ operator)


@pytest.mark.parametrize("scalar_count", [0, 2])
@pytest.mark.parametrize("rank", RANKS)
def test_diagonalize_returns_eigenpairs_of_projected_quadratic(rank, scalar_count):
    factor = build_kernel(rank).factor()
    quadratic = build_quadratic(ROW_COUNT + scalar_count)
    eigenvalues, vectors = Pencil(factor, quadratic).diagonalize()
    basis = linalg.block_diag(factor.features, np.eye(scalar_count)) @ vectors
    assert_allclose(vectors.T @ vectors, np.eye(rank + scalar_count), atol=1e-12)
    assert_allclose(basis.T @ quadratic @ basis, np.diag(eigenvalues), atol=1e-10)


@pytest.mark.parametrize("rank", RANKS)
def test_reduce_to_rows_matches_deformed_kernel(rank):
    kernel = build_kernel(rank)
    quadratic = build_quadratic(ROW_COUNT)
    pencil = Pencil(kernel.factor(), quadratic)
    deformation = 0.3 * np.eye(ROW_COUNT) + 2.0 * quadratic @ kernel.matrix
    expected = kernel.matrix @ np.linalg.inv(deformation)
    for rows in (ROWS, ROWS[:2]):
        reduction = pencil.reduce_to_rows(rows, 0.3, 2.0)
        assert_allclose(reduction.matrix, expected[np.ix_(rows, rows)], atol=1e-10)
        assert_allclose(
            kernel @ reduction.expanded(np.eye(len(rows))), expected[:, rows], atol=1e-9
        )
    assert pencil.reduce_to_rows(ROWS, 1e-12, 2.0) is None


@pytest.mark.parametrize("ratios", [[0.5], [0.0, 0.01, 0.1, 1.0, 10.0]])
@pytest.mark.parametrize("kernel", [*map(build_kernel, RANKS), IdentityGram(ROW_COUNT)])
def test_deformed_path_matches_dense_inverse(kernel, ratios):
    quadratic = build_quadratic(ROW_COUNT)
    matrix = kernel.whole()
    for ratio, actual in zip(ratios, deformed_path(kernel, quadratic, ROWS, ratios), strict=True):
        expected = matrix @ np.linalg.inv(np.eye(ROW_COUNT) + ratio * quadratic @ matrix)
        assert_allclose(actual, expected[np.ix_(ROWS, ROWS)], atol=1e-10)
