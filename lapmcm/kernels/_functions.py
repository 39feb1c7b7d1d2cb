"""Kernel functions, with their widths taken from the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.metrics.pairwise import kernel_metrics, pairwise_kernels
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import are_ordinary, lengths_from_centre, made_dense, offset, shifted, variances
from lapmcm._linalg import dense, matmul, scale_columns
from lapmcm._utils import Floats, Matrix, check_choice, check_number, frozen_copy
from lapmcm.graph import NeighborSearch
from lapmcm.kernels._gram import DenseGram

KernelFunction = Callable[[Matrix, Matrix], Any]

#: gamma="neighbors" lets the kernel fall to 1/e at this multiple of the distance to a neighbour.
WIDTH_IN_NEIGHBOR_DISTANCES = 3.0
#: The rank of that neighbour is this share of the rows, within these bounds. With a fixed rank the
#: kernel would shrink as the rows grow, until neither the labels nor the landmarks cover them.
WIDTH_NEIGHBOR_SHARE = 0.01
WIDTH_NEIGHBOR_BOUNDS = (10, 200)

_ALWAYS_SEMIDEFINITE = ("rbf", "linear", "laplacian", "cosine", "chi2")
_HAS_WIDTH = ("rbf", "laplacian", "poly", "polynomial", "sigmoid", "chi2")
_NEEDS_DENSE = ("chi2", "additive_chi2")
_GROWS_WITH_X = ("linear", "poly", "polynomial")
#: Beside kernel values beyond this, or below its inverse, a margin of 1 is lost in rounding.
_LARGEST_VALUE = 1e13
_ENTRIES_PER_BATCH, _ROWS_FOR_A_DIAGONAL = 2**22, 256
_LARGEST_GAMMA = 1e250


@dataclass(frozen=True)
class Kernel:
    """A kernel with every parameter a number. An RBF kernel may have a width for each feature."""

    function: str | KernelFunction
    gamma: float | Floats | None = None
    degree: float = 3
    coef0: float = 1.0

    @classmethod
    def for_rows(
        cls,
        X: Matrix,
        function: Any,
        gamma: float | str | Floats = "spread",
        degree: float = 3,
        coef0: float = 1.0,
        search: Callable[[], NeighborSearch] | None = None,
    ) -> "Kernel":
        """Return the kernel, with a named rule for ``gamma`` applied to X.

        ``search`` returns the Euclidean search among those rows, if the caller has one to share.
        """
        if not callable(function):
            check_choice("kernel", function, [*kernel_metrics(), "precomputed"])
        if isinstance(gamma, np.ndarray) and gamma.ndim:
            return cls(function, gamma)
        if isinstance(gamma, str):
            check_choice("gamma", gamma, ("neighbors", "spread", "scale", "auto"))
        else:
            check_number("gamma", gamma, positive=True)
        if function in _HAS_WIDTH:
            kernel = cls(function, _numeric_gamma(X, function, gamma, search), degree, coef0)
        else:
            kernel = cls(frozen_copy(function))  # The user may yet change a kernel object.
        if function in _GROWS_WITH_X:
            _check_size(function, np.abs(kernel.diagonal(X)).max())
        return kernel

    def __call__(self, X: Matrix, basis: Matrix) -> Floats:
        """Return the kernel between each row of X and each row of ``basis``."""
        if self.function == "precomputed":
            return dense(X)
        if self.function == "rbf":
            return self._rbf(X, basis)
        if self.function == "linear":
            return matmul(X, basis.T)
        if callable(self.function):
            values = dense(self.function(X, basis)).astype(np.float64, copy=False)
        else:
            if self.function in _NEEDS_DENSE:
                what = f"The kernel {self.function!r}"
                X, basis = made_dense(X, what), made_dense(basis, what)
            parameters = {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}
            values = pairwise_kernels(X, basis, self.function, filter_params=True, **parameters)
        if values.shape != (X.shape[0], basis.shape[0]):
            raise ValueError(
                f"The kernel returned shape {values.shape} for {X.shape[0]} and {basis.shape[0]} "
                "rows. As in SVC, a callable takes two matrices and returns all their pairs."
            )
        if not np.isfinite(values).all():
            raise ValueError("The kernel returned NaN or infinity. Scale X, or check the kernel.")
        return values

    def gram(self, X: Matrix) -> DenseGram:
        """Return the kernel matrix of the training rows."""
        values = self(X, X)
        is_safe = self.function in _ALWAYS_SEMIDEFINITE
        return DenseGram(values) if is_safe else DenseGram.checked(values)

    def diagonal(self, X: Matrix) -> Floats:
        """Return the kernel between each row and itself."""
        if self.function in ("rbf", "laplacian", "chi2"):
            return np.ones(X.shape[0])
        if self.function == "linear":
            return row_norms(X, squared=True)
        batches = gen_batches(X.shape[0], _ROWS_FOR_A_DIAGONAL)
        return np.concatenate([self(X[rows], X[rows]).diagonal() for rows in batches])

    def expand(self, X: Matrix, basis: Matrix, coef: Floats) -> Floats:
        """Return ``self(X, basis) @ coef``, in batches of bounded memory."""
        used = np.flatnonzero(coef.reshape(len(coef), -1).any(axis=1))
        if 0 < len(used) < len(coef):
            X, basis = (X[:, used], basis) if self.function == "precomputed" else (X, basis[used])
            coef = coef[used]
        size = max(1, _ENTRIES_PER_BATCH // len(coef))
        batches = (X[start : start + size] for start in range(0, X.shape[0], size))
        return np.concatenate([matmul(self(batch, basis), coef) for batch in batches])

    def _rbf(self, X: Matrix, basis: Matrix) -> Floats:
        """Work in place on one product: scikit-learn's version takes several times as long."""
        assert self.gamma is not None
        is_square = X is basis
        origin = offset(basis)
        X, basis = shifted(X, origin), shifted(basis, origin)
        gamma = self.gamma
        if isinstance(gamma, np.ndarray):
            X = scale_columns(X, np.sqrt(gamma))
            basis = scale_columns(basis, np.sqrt(gamma))
            gamma = 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            exponent = matmul(X * (2 * gamma), basis.T)
            exponent -= gamma * row_norms(X, squared=True)[:, None]
        exponent -= gamma * row_norms(basis, squared=True)
        # The floor keeps subnormal numbers, which are very slow, out of the factorisations.
        # It also takes the place of the NaN that a row too far away to square would give.
        np.minimum(np.fmax(exponent, -100.0, out=exponent), 0.0, out=exponent)
        if is_square:
            np.fill_diagonal(exponent, 0.0)
        return np.exp(exponent, out=exponent)


def _check_size(function: Any, size: float) -> None:
    if size > _LARGEST_VALUE or 0 < size < 1 / _LARGEST_VALUE:
        raise ValueError(
            f"The {function!r} kernel follows the scale and the offset of X, and its values reach "
            f"{size:.0e} here. Scale X and centre it, as StandardScaler does, or use 'rbf'."
        )


def _numeric_gamma(
    X: Matrix, function: str, gamma: float | str, search: Callable[[], NeighborSearch] | None
) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    is_by_distance = function in ("rbf", "laplacian")
    if gamma == "neighbors" and is_by_distance:
        metric, power = ("euclidean", 2) if function == "rbf" else ("manhattan", 1)
        among_rows = search() if search and function == "rbf" else NeighborSearch(X, metric)
        distance = among_rows.compute_neighbor_distance(
            *WIDTH_NEIGHBOR_BOUNDS, WIDTH_NEIGHBOR_SHARE
        )
        if distance**power > 1 / _LARGEST_GAMMA:
            return (WIDTH_IN_NEIGHBOR_DISTANCES * distance) ** -power
    if gamma != "scale" and is_by_distance:
        X = X[are_ordinary(lengths_from_centre(X)[1], power=2)]
    within = variances(shifted(X, offset(X)))
    if gamma == "scale" or not is_by_distance:  # The variance of all entries, as in SVC.
        spread = within.sum() + X.shape[1] * np.var(np.asarray(X.mean(axis=0)))
    else:
        spread = (within if function == "rbf" else np.sqrt(within)).sum()
    return 1 / float(spread) if spread > 1 / _LARGEST_GAMMA else 1.0
