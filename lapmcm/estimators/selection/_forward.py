"""Forward selection for a ridge regression, on dense or sparse features."""

import numpy as np
from scipy import sparse

from lapmcm._linalg import dense, matmul, ratio
from lapmcm._utils import Floats, Indices, Matrix
from lapmcm.estimators.selection._relevance import Relevance, compute_moments, compute_squared_norms

#: The ridge per feature per row. With many features per row, the residuals are mostly noise.
RIDGE_FACTOR = 0.25
MIN_RIDGE = 0.01
#: The largest gain of a noise feature, as a multiple of log(feature count) / sample size.
NOISE_GAIN_FACTOR = 4.0
#: A feature with correlation r to a selected one keeps 1 − r ** DUPLICATE_EXPONENT of its gain:
#: 97% at r = 0.8, and 15% at r = 0.99. Correlated features still average out each other's noise.
DUPLICATE_EXPONENT = 16


def order_features(features: Matrix, weights: Floats, relevance: Relevance, count: int) -> Indices:
    """Return ``count`` column indices by forward selection, and then the others by their gain.

    The correlations between features come from all rows, at these ``weights``. Each selection is
    one step of a Cholesky factorisation.

    As in an F statistic, a gain is divided by the variance that the feature leaves unexplained.
    Constant features come last.
    """
    correlations, unexplained_shares, sample_size = relevance
    shares = weights / weights.sum()
    means, variances = compute_moments(features, weights)
    inverse_deviations = ratio(np.ones_like(variances), np.sqrt(variances))
    varying_count = np.count_nonzero(variances)
    ridge = max(RIDGE_FACTOR * varying_count / len(weights), MIN_RIDGE)
    # When only noise is left to explain, the marginal term decides in place of the conditional one.
    noise_level = NOISE_GAIN_FACTOR * np.log1p(varying_count) / sample_size
    marginal_gains = noise_level * compute_squared_norms(correlations) / (1 + ridge)

    columns = features.tocsc() if sparse.issparse(features) else features
    residual_correlations = correlations.copy()
    residual_variances = np.full(len(variances), 1 + ridge)
    cholesky_rows = np.zeros((count, len(variances)))
    novelty = np.ones(len(variances))
    selected: list[int] = []
    while True:
        conditional_gains = compute_squared_norms(residual_correlations) / residual_variances
        gains = novelty * (conditional_gains + marginal_gains) / unexplained_shares
        gains[variances == 0] = -1.0
        gains[selected] = -np.inf
        if len(selected) == count:
            return np.r_[selected, np.argsort(-gains, kind="stable")[: len(gains) - count]]
        index = int(gains.argmax())
        column = (dense(columns[:, [index]])[:, 0] - means[index]) * inverse_deviations[index]
        similarities = (matmul(features.T, shares * column) * inverse_deviations).clip(-1, 1)
        # A ridge gives a positive gain to a duplicate, which carries no new information.
        novelty = np.minimum(novelty, 1 - np.abs(similarities) ** DUPLICATE_EXPONENT)
        previous_rows = cholesky_rows[: len(selected)]
        pivot = np.sqrt(residual_variances[index])
        new_row = (similarities - matmul(previous_rows.T, previous_rows[:, index])) / pivot
        residual_correlations -= np.outer(new_row, residual_correlations[index] / pivot)
        residual_variances = (residual_variances - new_row**2).clip(min=ridge)
        cholesky_rows[len(selected)] = new_row
        selected.append(index)
