"""Kernels on weighted basis functions of the columns of X."""

import math
from dataclasses import dataclass, replace

import numpy as np
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import fenced
from lapmcm._linalg import dense, matmul, ratio
from lapmcm._utils import Floats, Indices, Mask, Matrix
from lapmcm.kernels._functions import Kernel
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._low_rank import EXACT_ROWS, LowRankGram, automatic_rank
from lapmcm.kernels._predictor import NewRows, OutOfSample

_N_QUANTILES = 65
_ENTRIES_PER_BATCH = 2**17
_MIN_BATCH_SIZE = 512
#: These bounds keep the squared distances and their logarithms finite.
_MAX_VALUE = 1e100
_MIN_SQUARE = 1e-60
#: Squared distances come from |x|² + |y|² − 2xᵀy, so this share of the first two is rounding.
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class ValuesAndRanks:
    """Expands each column in basis functions, which all have about the column's deviation.

    Function 0 is the centred value, and function 1 the centred rank. Function k from 2 on is
    cos(kπu), where u is the rank on a scale from 0 to 1.
    """

    centres: Floats
    deviations: Floats
    #: A column for each of X.
    quantiles: Floats
    rank_centres: Floats = 0.0
    rank_factors: Floats = 1.0

    @classmethod
    def of(cls, X: Matrix) -> "ValuesAndRanks":
        ordered = np.sort(dense(X), axis=0)
        usual = fenced(ordered)
        levels = np.linspace(0, len(ordered) - 1, _N_QUANTILES).round().astype(np.intp)
        deviations = np.where(np.ptp(ordered, axis=0) > 0, usual.std(axis=0), 0.0)
        basis = cls(usual.mean(axis=0), deviations, ordered[levels])
        ranks = basis._compute_ranks(ordered)
        factors = ratio(deviations, ranks.std(axis=0))
        return replace(basis, rank_centres=ranks.mean(axis=0), rank_factors=factors)

    @property
    def is_binary(self) -> Mask:
        """Which columns have at most two values among their quantiles."""
        return (np.diff(self.quantiles, axis=0) > 0).sum(axis=0) <= 1

    def expand(self, X: Matrix, function_count: int) -> Floats:
        """Return the first basis functions, with the shape (rows, function_count, columns)."""
        X = dense(X)
        ranks = self._compute_ranks(X)
        angles = np.pi / 2 * (1 + ranks / (_N_QUANTILES - 1))
        functions = [X - self.centres, (ranks - self.rank_centres) * self.rank_factors]
        for frequency in range(2, function_count):
            functions.append(np.sqrt(2) * self.deviations * np.cos(frequency * angles))
        return np.stack(functions[:function_count], axis=1).clip(-_MAX_VALUE, _MAX_VALUE)

    def _compute_ranks(self, X: Floats) -> Floats:
        """Return the ranks, on a scale from 1 − _N_QUANTILES to _N_QUANTILES − 1."""
        levels = np.arange(_N_QUANTILES)
        ranks = np.empty(X.shape)
        for column, (values, quantiles) in enumerate(zip(X.T, self.quantiles.T, strict=True)):
            # From both ends, so that a value which many rows share gets their middle rank.
            ranks[:, column] = np.interp(values, quantiles, levels)
            ranks[:, column] -= np.interp(-values, -quantiles[::-1], levels)
        return ranks


@dataclass(frozen=True, eq=False)
class ColumnKernel:
    """A linear kernel plus a radial one, each on weighted basis functions; of variance 1.

    The linear kernel on the basis functions is an additive model of the columns. The radial kernel
    is exp(−(γd²)ᵖ), which is the exponential kernel at p = ½ and the RBF kernel at p = 1.
    """

    #: Factors of shape (functions, columns), which give the basis functions a total variance of 1.
    linear_factors: Floats
    radial_factors: Floats
    linear_share: float
    gamma: float
    exponent: float

    def select_features(self, expanded: Floats) -> Floats:
        """Return the basis functions in use, given ``ValuesAndRanks.expand`` of some rows."""
        return expanded[:, : len(self._is_used)][:, self._is_used]

    def __call__(self, features: Floats, basis: Floats) -> Floats:
        values = self._evaluate_radial(features, basis)
        values += matmul(features * self._linear_weights, basis.T)
        return values

    def multiply(self, features: Floats, basis: Floats, coef: Floats) -> Floats:
        """Return the kernel matrix between ``features`` and ``basis``, times ``coef``."""
        slopes = self._linear_weights[:, None] * matmul(basis.T, coef)
        return matmul(self._evaluate_radial(features, basis), coef) + matmul(features, slopes)

    def gram(self, features: Floats) -> Gram:
        """Return the kernel matrix of some rows, which is of low rank if they are many."""
        if (size := len(features)) <= EXACT_ROWS:
            return DenseGram(self(features, features))
        return LowRankGram(Kernel(self), features, automatic_rank(size, size, False))

    def compute_variance_shares(self, deviations: Floats) -> Floats:
        """Return the share of each column in the kernel's variance."""
        squares = self.linear_share * self.linear_factors**2
        squares += (1 - self.linear_share) * self.radial_factors**2
        return squares.sum(axis=0) * deviations**2

    def by_name(self) -> dict[str, float]:
        """Return the shares of its two parts."""
        return {
            "additive, on weighted columns": self.linear_share,
            "radial, on weighted columns": 1 - self.linear_share,
        }

    @property
    def _is_used(self) -> Mask:
        return (self.linear_factors > 0) | (self.radial_factors > 0)

    @property
    def _linear_weights(self) -> Floats:
        return self.linear_share * self.linear_factors[self._is_used] ** 2

    def _evaluate_radial(self, features: Floats, basis: Floats) -> Floats:
        factors = self.radial_factors[self._is_used]
        squares = compute_squared_distances(features * factors, basis * factors)
        values = evaluate_decay(squares, self.gamma, self.exponent)[0]
        values *= (1 - self.linear_share) / compute_decay_variance(self.gamma, self.exponent)
        return values


def compute_squared_distances(features: Floats, basis: Floats) -> Floats:
    """Return the squared distances between the rows, with 0 for those within rounding."""
    squares = matmul(-2 * features, basis.T)
    squares += (1 - _ROUNDING) * row_norms(features, squared=True)[:, None]
    squares += (1 - _ROUNDING) * row_norms(basis, squared=True)
    return squares.clip(_MIN_SQUARE, out=squares)


def evaluate_decay(squares: Floats, gamma: float, exponent: float) -> tuple[Floats, Floats, Floats]:
    """Return exp(−t), t and log(γd²), where t = (γd²)ᵖ and ``squares`` holds d²."""
    logs = np.log(gamma * squares)
    # The bound keeps out subnormal numbers, which are very slow.
    powers = np.exp(exponent * logs).clip(max=100)
    return np.exp(-powers), powers, logs


def compute_decay_variance(gamma: float, exponent: float) -> float:
    """Return 1 − exp(−(γd²)ᵖ) for two random rows, which are at a squared distance of 2."""
    return -math.expm1(-((2 * gamma) ** exponent))


@dataclass(frozen=True)
class ColumnExpansion(OutOfSample):
    """A sum of expansions in such kernels, each with its own training rows and coefficients."""

    reader: ValuesAndRanks
    kernels: list[ColumnKernel]
    rows: list[Indices]
    coefs: list[Floats]

    def __call__(self, new: NewRows) -> Floats:
        return self.at(new.X, new.X_fit)

    def at(self, X: Matrix, X_fit: Matrix) -> Floats:
        """Return its values on any rows."""
        used_rows = np.unique(np.concatenate(self.rows))
        function_count = max(len(kernel.linear_factors) for kernel in self.kernels)
        expanded_basis = self.reader.expand(X_fit[used_rows], function_count)
        values = np.zeros((X.shape[0], self.coefs[0].shape[1]))
        width = max(len(used_rows), expanded_basis[0].size)
        for batch in gen_batches(len(values), max(_ENTRIES_PER_BATCH // width, _MIN_BATCH_SIZE)):
            expanded = self.reader.expand(X[batch], function_count)
            for kernel, rows, coef in zip(self.kernels, self.rows, self.coefs, strict=True):
                basis = kernel.select_features(expanded_basis[np.searchsorted(used_rows, rows)])
                values[batch] += kernel.multiply(kernel.select_features(expanded), basis, coef)
        return values
