"""The labels' marginal likelihood under a member's Gaussian process, and its gradient."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from lapmcm._inputs import Labels
from lapmcm._linalg import matmul, shifted_cholesky
from lapmcm._utils import Floats
from lapmcm.estimators.auto._prior import Hyperparameters, Prior
from lapmcm.kernels import compute_decay_variance, compute_squared_distances, evaluate_decay

#: Rows at a smaller squared distance count as equal. The radial part has a cusp there.
MIN_SQUARED_DISTANCE = 1e-12


class ColumnMatrices(NamedTuple):
    """The intermediate values of a column kernel's matrix, as ``evaluate_decay`` defines them."""

    linear: Floats
    squares: Floats
    decay: Floats
    powers: Floats
    logs: Floats


class LabelBlock:
    """The columns of y that are known on one set of rows, with the kernels' inputs on those.

    Let S be the kernel matrix plus the noise, and P its inverse with the intercept integrated out.
    At the likeliest scale, a column y of l labels has the log likelihood
    −½ [(l − 1) log yᵀPy + log det S + log 1ᵀS⁻¹1], as in ``log_evidence``.
    """

    def __init__(self, prior: Prior, labels: Labels, mean_weight: float) -> None:
        rows = labels.rows
        summands = prior.kernels.common.summands
        self._grams = np.array(
            [part.scale * part.gram.on(rows).whole().ravel() for part in summands]
        )
        self._features = None if prior.columns is None else prior.columns.compute_features(rows)
        self._noise = mean_weight / labels.weights
        self._shares_scale = labels.codes is not None
        self.set_targets(labels.values)

    def set_targets(self, values: Floats) -> None:
        """Replace the labels' values. Constant columns have no part in the likelihood."""
        values = values[:, np.ptp(values, axis=0) > 0]
        self._targets = (values - values.mean(axis=0)) / np.ptp(values, axis=0)

    def compute_precision(self, parameters: Hyperparameters) -> Floats:
        """Return P."""
        return self._invert_covariance(parameters, self._compute_column_matrices(parameters))[0]

    def evaluate(self, parameters: Hyperparameters) -> tuple[float, Hyperparameters]:
        """Return the log likelihood, and its derivatives by the hyperparameters."""
        matrices = self._compute_column_matrices(parameters)
        precision, log_determinant = self._invert_covariance(parameters, matrices)
        coef = matmul(precision, self._targets)
        misfits = (coef * self._targets).sum(axis=0).clip(min=1e-100)
        if self._shares_scale:  # The columns of classes stem from one label a row.
            misfits = misfits.sum(keepdims=True)
        value = -float(np.sum((len(coef) - 1) * np.log(misfits) + log_determinant)) / 2
        # The derivative by each entry of S.
        slope = matmul(coef * ((len(coef) - 1) / 2 / misfits), coef.T)
        slope -= len(misfits) / 2 * precision
        by_shares = matmul(self._grams, slope.ravel())
        derivatives = Hyperparameters(by_shares, slope.diagonal() @ self._noise)
        if matrices is None:
            return value, derivatives
        return value, self._add_column_derivatives(derivatives, parameters, matrices, slope)

    def _compute_column_matrices(self, parameters: Hyperparameters) -> ColumnMatrices | None:
        if self._features is None or parameters.feature_weights is None:
            return None
        linear, radial = self._features * np.sqrt(parameters.feature_weights)[:, None]
        squares = compute_squared_distances(radial, radial)
        decay = evaluate_decay(squares, parameters.gamma, parameters.exponent)
        return ColumnMatrices(matmul(linear, linear.T), squares, *decay)

    def _invert_covariance(
        self, parameters: Hyperparameters, matrices: ColumnMatrices | None
    ) -> tuple[Floats, float]:
        """Return P, and log det S + log 1ᵀS⁻¹1."""
        size = len(self._noise)
        shares = parameters.shares
        covariance = matmul(self._grams.T, shares[: len(self._grams)]).reshape(size, size)
        if matrices is not None:
            variance = compute_decay_variance(parameters.gamma, parameters.exponent)
            covariance += shares[-2] * matrices.linear
            covariance += shares[-1] / variance * matrices.decay
        covariance.flat[:: size + 1] += parameters.ridge * self._noise
        factor = shifted_cholesky(covariance.copy)
        log_determinant = 2 * np.log(factor.diagonal()).sum()
        root = np.tril(lapack.dtrtri(factor, lower=True, overwrite_c=True)[0])
        # Projecting the root keeps P semidefinite.
        ones = root.sum(axis=1)
        root -= np.outer(ones, matmul(root.T, ones) / (ones @ ones))
        return matmul(root.T, root), log_determinant + math.log(ones @ ones)

    def _add_column_derivatives(
        self,
        derivatives: Hyperparameters,
        parameters: Hyperparameters,
        matrices: ColumnMatrices,
        slope: Floats,
    ) -> Hyperparameters:
        """Return the derivatives with those of the column kernel. ``slope`` is overwritten."""
        features = self._features
        assert features is not None
        gamma = parameters.gamma
        exponent = parameters.exponent
        by_linear_share = (slope * matrices.linear).sum()
        by_linear_weights = parameters.shares[-2] * (features * matmul(slope, features)).sum(axis=0)

        variance = compute_decay_variance(gamma, exponent)
        slope *= matrices.decay
        by_radial_share = slope.sum() / variance
        # Now the derivatives by log t, where t = (γd²)ᵖ: at each entry, and in the variance.
        slope *= matrices.powers
        slope *= -parameters.shares[-1] / variance
        by_variance = -parameters.shares[-1] * by_radial_share / variance
        by_variance_log = by_variance * (1 - variance) * (2 * gamma) ** exponent
        by_gamma = exponent / gamma * (slope.sum() + by_variance_log)
        by_exponent = (slope * matrices.logs).sum() + by_variance_log * math.log(2 * gamma)

        slope /= np.where(matrices.squares > MIN_SQUARED_DISTANCE, matrices.squares, np.inf)
        differences = slope.sum(axis=1)[:, None] * features - matmul(slope, features)
        by_radial_weights = 2 * exponent * (features * differences).sum(axis=0)
        return Hyperparameters(
            np.append(derivatives.shares, [by_linear_share, by_radial_share]),
            derivatives.ridge,
            np.array([by_linear_weights, by_radial_weights]),
            by_gamma,
            by_exponent,
        )
