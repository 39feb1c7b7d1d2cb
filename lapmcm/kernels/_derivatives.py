"""Derivatives of a kernel matrix by the features, and by the width."""

from collections.abc import Callable

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import are_ordinary, lengths_from_centre, offset, shifted
from lapmcm._linalg import dense, matmul, ratio
from lapmcm._utils import Floats, Matrix, require_memory
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import NeighborSearch
from lapmcm.kernels._functions import WIDTH_NEIGHBOR_BOUNDS, WIDTH_NEIGHBOR_SHARE, Kernel
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._low_rank import LowRankGram

DIFFERENTIABLE_KERNELS = ("rbf", "linear", "poly", "polynomial", "cosine", "laplacian")
ROWS_PER_BATCH = 256


def differentiate_kernel(
    kernel: Kernel, X: Matrix, gram: Gram, left: Floats, right: Floats
) -> tuple[Floats, Floats]:
    """Return the gradients of tr(leftᵀ K right) by X, and by a width for each feature.

    ``gram`` is the matrix of ``kernel`` on X. The second result sums to the derivative by a single
    width, in the RBF and the polynomial kernels.
    """
    left, right = np.c_[left, right], np.c_[right, left] / 2
    if kernel.function == "precomputed":
        return matmul(left, right.T), np.zeros(X.shape[1])
    if kernel.function not in DIFFERENTIABLE_KERNELS:
        raise NotDifferentiable(
            f"the kernel {kernel.function!r} has no derivative by the features. Use one of "
            f"{DIFFERENTIABLE_KERNELS}, or compute it yourself and use 'precomputed'."
        )
    require_memory(5 * X.shape[0] * X.shape[1], "The gradient by X", "Use fewer features.")
    X = shifted(X, offset(X)) if kernel.function == "rbf" else X
    if isinstance(gram, LowRankGram):
        values, cotangent, by_diagonal = gram.differentiate_entries(left, right)
        landmarks = X[gram.landmarks]
        gradient = _differentiate_rows(kernel, X, landmarks, values, cotangent)
        gradient[gram.landmarks] += _differentiate_rows(kernel, landmarks, X, values.T, cotangent.T)
        if kernel.function in ("linear", "poly", "polynomial"):  # The others' diagonal is 1.
            for batch in gen_batches(X.shape[0], ROWS_PER_BATCH):
                rows = X[batch]
                cotangent = np.diag(2 * by_diagonal[batch])
                gradient[batch] += _differentiate_rows(kernel, rows, rows, None, cotangent)
    else:
        assert isinstance(gram, DenseGram)
        gradient = _differentiate_rows(kernel, X, X, gram.matrix, matmul(left, 2 * right.T))
    by_width = np.einsum("ij,ij->j", dense(X), gradient) / 2
    if kernel.gamma is not None:
        gradient *= kernel.gamma
    return gradient, by_width


def _differentiate_rows(
    kernel: Kernel, X: Matrix, basis: Matrix, values: Floats, cotangent: Floats
) -> Floats:
    """Return the gradient of ⟨cotangent, kernel(X, basis)⟩ by X, divided by any width.

    ``values`` is ``kernel(X, basis)``.
    """
    match kernel.function:
        case "rbf":
            weights = cotangent * values
            return 2 * (matmul(weights, basis) - weights.sum(axis=1)[:, None] * dense(X))
        case "laplacian":
            weights = cotangent * values
            columns = zip(dense(X).T, dense(basis).T, strict=True)
            return np.column_stack(
                [
                    (weights * np.sign(second - first[:, None])).sum(axis=1)
                    for first, second in columns
                ]
            )
        case "cosine":
            inverse_norms = ratio(np.ones(X.shape[0]), row_norms(X))[:, None]
            radial = (cotangent * values).sum(axis=1)[:, None] * inverse_norms * dense(X)
            return inverse_norms * (matmul(ratio(cotangent, row_norms(basis)), basis) - radial)
        case "linear":
            return matmul(cotangent, basis)
    bases = kernel.gamma * matmul(X, basis.T) + kernel.coef0
    return kernel.degree * matmul(cotangent * bases ** (kernel.degree - 1), basis)


def differentiate_width_rule(
    kernel: Kernel, rule: str, X: Matrix, search: Callable[[], NeighborSearch]
) -> Floats:
    """Return the gradient by X of the width that a named rule has given ``kernel``."""
    X = dense(X)
    gradient = np.zeros(X.shape)
    gamma = kernel.gamma
    if gamma is None or rule == "auto":
        return gradient
    if kernel.function == "laplacian":
        raise NotDifferentiable(
            f"gamma={rule!r} has no derivative by the features in the 'laplacian' kernel. Set "
            f"gamma to a number, such as {gamma:.3g}."
        )
    if rule == "neighbors" and kernel.function == "rbf":
        links = search().find_median_links(*WIDTH_NEIGHBOR_BOUNDS, WIDTH_NEIGHBOR_SHARE)
        if len(links.distances):
            directions = (X[links.sources] - X[links.targets]) / links.distances[:, None]
            np.add.at(gradient, links.sources, directions)
            np.subtract.at(gradient, links.targets, directions)
            return -2 * gamma / links.distances.sum() * gradient
    if rule == "scale" or kernel.function != "rbf":
        return -2 * gamma**2 * (X - X.mean()) / len(X)
    is_ordinary = are_ordinary(lengths_from_centre(X)[1], power=2)
    gradient[is_ordinary] = X[is_ordinary] - X[is_ordinary].mean(axis=0)
    return -2 * gamma**2 / is_ordinary.sum() * gradient
