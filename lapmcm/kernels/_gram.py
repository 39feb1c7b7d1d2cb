"""The kernel matrix of the training rows, in each form that it can take."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import blas, lapack

from lapmcm._linalg import (
    LowRankPlusDiagonal,
    Solve,
    densified,
    lu_solver,
    matmul,
    shifted_cholesky,
    sparse_solver,
)
from lapmcm._utils import Floats, Identity, Indices, Matrix, Sparse, require_memory
from lapmcm.kernels._factor import EXACT_TOLERANCE, Factor, FullRankFactor

#: Asymmetry or negative eigenvalues up to this share are put down to single precision.
_SINGLE_PRECISION = 1e-5
#: In ``square``, the share of vᵀKv that rounding may take, and the share of the accuracy below
#: which a bound will do.
_SHARP, _SLIGHT = 1e-8, 1e-4
_PROBES, _NEAREST, _ROUNDING = 32, 50, 1e-12
_NO_KERNEL = "A problem on the features' weights has no kernel, and no kernel norm."


class Gram(ABC):
    """A kernel matrix K of n rows, as ``len(K)``, ``K @ coef`` and what is listed here.

    Attributes
    ----------
    is_kernel : bool
        Whether it is symmetric and semidefinite. If not, it is X, and has neither norm nor factor.
    split : object or None
        K as ``features @ features.T + diag(diagonal)``, with ``inverse_times``, if it is held so.
    remedy : str
        What to do if work on it does not fit in memory.
    """

    is_kernel = True
    split: LowRankPlusDiagonal | None = None
    remedy = "Use fewer rows."
    #: Makes what ``expansion`` returns, for a kernel that is no function of two rows.
    predictor: Callable[[Floats], Any] | None = None
    #: If it is a weighted sum of kernel matrices: each with its factor.
    summands: Sequence[tuple[float, "Gram"]] = ()

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __matmul__(self, coef: Floats) -> Floats: ...

    def __fingerprint__(self) -> list[Any]:
        return [Identity(self)]

    @property
    def n_coefficients(self) -> int:
        """The number of columns."""
        return len(self)

    @property
    def is_sparse(self) -> bool:
        """Whether K is diagonal, so that systems with it stay as sparse as the graph."""
        return self.split is not None and self.split.features.size == 0

    def equals(self, other: "Gram") -> bool:
        """Whether it is known to be the same matrix."""
        if self.split is None or other.split is None:
            return self is other
        parts = ((each.split.features, each.split.diagonal) for each in (self, other) if each.split)
        return all(map(np.array_equal, *parts))

    def transposed_times(self, values: Floats) -> Floats:
        """Return Kᵀ values."""
        return self @ values

    def times_each(self, coefs: Floats) -> Floats:
        """Return ``K @ coefs``, for a caller who will ask for each column's product again."""
        return self @ coefs

    def rows_times(self, rows: Indices, coef: Floats) -> Floats:
        """Return ``(K @ coef)[rows]``."""
        return (self @ coef)[rows]

    def on(self, rows: Indices) -> "Gram":
        """Return the kernel matrix of some of the rows."""
        return DenseGram(self.whole()[np.ix_(rows, rows)])

    def whole(self) -> Matrix:
        """Return the matrix itself."""
        require_memory(4 * len(self) ** 2, f"The whole kernel of {len(self)} rows", self.remedy)
        return self @ np.eye(len(self))

    def mean_diagonal(self) -> float:
        """Return the mean of the diagonal."""
        raise ValueError(_NO_KERNEL)

    def rounding(self, coef: Floats) -> float:
        """Return about how far rounding can move λᵀKλ."""
        return np.finfo(float).eps * self.mean_diagonal() * (coef @ coef)

    def square(self, vector: Floats, accuracy: float) -> float:
        """Return vᵀKv, or a bound on it that is well below the accuracy."""
        if (bound := len(self) * self.mean_diagonal() * (vector @ vector)) < _SLIGHT * accuracy:
            return bound
        square = vector @ (self @ vector)
        # Where v is mostly in K's null space, only the factor keeps the digits.
        if self.rounding(vector) > max(accuracy, _SHARP * square) and self.split is None:
            return np.square(vector @ self.factor().features).sum()
        return max(square, 0.0)

    def factor(self, tolerance: float = EXACT_TOLERANCE) -> Factor:
        """Return K ≈ ΦΦᵀ, with Φ as ``features``, cut at pivots below this share of the first."""
        raise ValueError(_NO_KERNEL)

    def deformed_solver(self, weight: float, quadratic: Sparse) -> Solve:
        """Factorise weight · I + MK, where weight > 0, and return a solver for it."""
        return DenseGram(self.whole()).deformed_solver(weight, quadratic)

    def expansion(self, coef: Floats) -> Any:
        """Return the predictor of Kλ on new rows, or None if the kernel function and λ suffice."""
        return self.predictor and self.predictor(coef)

    def own_variance(self) -> float:
        """Return about how much of a typical row's diagonal entry the other rows leave open."""
        if self.split is None:
            raise ValueError(_NO_KERNEL)
        return float(np.median(self.split.diagonal))

    def fresh(self) -> "Gram":
        """Return the same matrix, without the factors that were computed so far."""
        return self


class DenseGram(Gram):
    """A kernel matrix that is held whole."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix
        self._factors: dict[float, Factor] = {}
        self._products: dict[bytes, Floats] = {}
        self._mean_diagonal = matrix.trace() / len(matrix)

    @classmethod
    def checked(cls, matrix: Floats) -> "DenseGram":
        """Accept a matrix of unknown origin: repair rounding errors, and refuse anything worse."""
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(
                f"A precomputed kernel must be square in fit; got shape {matrix.shape}. Pass the "
                "kernel between all training rows, labelled or not."
            )
        scale = np.abs(matrix).max()
        if np.abs(matrix - matrix.T).max() > _SINGLE_PRECISION * scale:
            raise ValueError("The kernel matrix is not symmetric. Pass (K + K.T) / 2.")
        matrix = (matrix + matrix.T) / 2
        shifted = matrix + len(matrix) * EXACT_TOLERANCE * scale * np.eye(len(matrix))
        if lapack.dpotrf(shifted.T, overwrite_a=True)[1] == 0:
            return cls(matrix)
        values, vectors = linalg.eigh(matrix)
        if values[0] < -_SINGLE_PRECISION * values[-1]:
            raise ValueError(
                f"The kernel matrix is indefinite (eigenvalues from {values[0]:.3g} to "
                f"{values[-1]:.3g}), so the problem is not convex. Use a positive semidefinite "
                "kernel, such as 'rbf'."
            )
        return cls(matmul(vectors * values.clip(min=0), vectors.T))

    def __len__(self) -> int:
        return len(self.matrix)

    def __matmul__(self, coef: Floats) -> Floats:
        columns, known = coef.reshape(len(coef), -1).T, self._products
        if known and len(columns) and all(each.tobytes() in known for each in columns):
            return np.column_stack([known[each.tobytes()] for each in columns]).reshape(coef.shape)
        if len(columns) == 1 and self.matrix.flags.c_contiguous:  # This reads half of the matrix.
            return blas.dsymv(1.0, self.matrix.T, columns[0]).reshape(coef.shape)
        return matmul(self.matrix, coef)

    def equals(self, other: Gram) -> bool:
        return isinstance(other, DenseGram) and np.array_equal(self.matrix, other.matrix)

    def times_each(self, coefs: Floats) -> Floats:
        """One pass over the matrix serves all columns, and the latest products are kept."""
        products = self @ coefs
        self._products = dict(zip(map(np.ndarray.tobytes, coefs.T), products.T, strict=True))
        return products.copy()

    def factor(self, tolerance: float = EXACT_TOLERANCE) -> Factor:
        if tolerance not in self._factors:
            require_memory(2 * self.matrix.size, "The kernel's factor", self.remedy)
            self._factors[tolerance] = Factor(self.matrix, tolerance)
        return self._factors[tolerance]

    def deformed_solver(self, weight: float, quadratic: Sparse) -> Solve:
        """Use one LU factorisation, which a singular K does not hinder."""
        if quadratic.nnz == 0:
            return lambda right: right / weight
        system = matmul(densified(quadratic), self.matrix)
        system[np.diag_indices_from(system)] += weight
        return lu_solver(system)

    def on(self, rows: Indices) -> "DenseGram":
        return DenseGram(self.matrix[np.ix_(rows, rows)])

    def whole(self) -> Floats:
        return self.matrix.copy()

    def rows_times(self, rows: Indices, coef: Floats) -> Floats:
        return matmul(self.matrix[rows], coef)

    def mean_diagonal(self) -> float:
        return self._mean_diagonal

    def own_variance(self) -> float:
        """Estimate it on a few evenly spread rows, each given only its nearest rows."""
        order, diagonal = np.argsort(self.matrix.sum(axis=1)), self.matrix.diagonal()
        count, left = min(_NEAREST, len(order)), []
        for row in order[:: 1 + len(order) // _PROBES]:
            distances = diagonal - 2 * self.matrix[row]
            distances[row] = -np.inf
            near = np.argsort(distances)[:count][::-1]
            left.append(shifted_cholesky(self.on(near).whole, _ROUNDING)[-1, -1] ** 2)
        return float(np.median(left))

    def fresh(self) -> "DenseGram":
        return DenseGram(self.matrix)


class IdentityGram(Gram):
    """K = I, for nodes without features: f = λ is free, and every system stays sparse."""

    remedy = "Use solver='auto', and terms that a fast solver takes."

    def __init__(self, size: int) -> None:
        self._size, self.split = size, LowRankPlusDiagonal(np.empty((size, 0)), np.ones(size))

    def __len__(self) -> int:
        return self._size

    def __matmul__(self, coef: Floats) -> Floats:
        return coef.copy()

    def mean_diagonal(self) -> float:
        return 1.0

    def factor(self, tolerance: float = EXACT_TOLERANCE) -> Factor:
        return FullRankFactor(self._size)

    def on(self, rows: Indices) -> Gram:
        return IdentityGram(len(rows))

    def deformed_solver(self, weight: float, quadratic: Sparse) -> Solve:
        return sparse_solver(quadratic + weight * sparse.eye_array(self._size))


class FeatureMap(Gram):
    """X in the place of K, so that f = Xw and the coefficients are the features' weights."""

    is_kernel = False

    def __init__(self, features: Matrix) -> None:
        self.features = features.tocsc() if sparse.issparse(features) else features

    def __len__(self) -> int:
        return self.features.shape[0]

    def __matmul__(self, coef: Floats) -> Floats:
        used = np.flatnonzero(coef)
        return self.features[:, used] @ coef[used]

    @property
    def n_coefficients(self) -> int:
        return self.features.shape[1]

    def transposed_times(self, values: Floats) -> Floats:
        return matmul(self.features.T, values)

    def whole(self) -> Matrix:
        return self.features
