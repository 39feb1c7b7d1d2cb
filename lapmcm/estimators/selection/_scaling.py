"""The scaling of columns and rows before feature selection. Sparse matrices stay sparse."""

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms
from sklearn.utils.sparsefuncs import csc_median_axis_0

from lapmcm._inputs import extremes, shifted, tidied, variances
from lapmcm._linalg import by_rows, compact, ratio
from lapmcm._utils import Matrix

#: In standard deviations. Unclipped, a rare word is about 20 where it occurs, and dominates a row.
CLIP_THRESHOLD = 3.0
#: A column whose standard deviation is below this fraction of its magnitude counts as constant.
CONSTANT_TOLERANCE = 1e-13
#: Rows with a much larger norm are compared by angle, and rows with a smaller norm by distance.
NORM_OFFSET = 5.0


def standardise_columns(X: Matrix) -> Matrix:
    """Return the columns in standard deviations from their medians, clipped at CLIP_THRESHOLD."""
    is_sparse = sparse.issparse(X)
    magnitudes = np.abs(extremes(X)).max(axis=0)
    X = shifted(X, csc_median_axis_0(X.tocsc()) if is_sparse else np.median(X, axis=0))
    deviations = np.sqrt(variances(X))
    factors = ratio(1.0 * (deviations > CONSTANT_TOLERANCE * magnitudes), deviations)
    if not is_sparse:
        return (X * factors).clip(-CLIP_THRESHOLD, CLIP_THRESHOLD)
    X = tidied(compact(X @ sparse.diags_array(factors)))
    X.data = X.data.clip(-CLIP_THRESHOLD, CLIP_THRESHOLD)
    return X


def normalise_rows(X: Matrix) -> Matrix:
    """Scale rows of large norm to about unit norm, so that low-norm rows do not become hubs."""
    factors = 1 / np.hypot(row_norms(X), NORM_OFFSET)
    return by_rows(factors, X) if sparse.issparse(X) else factors[:, None] * X
