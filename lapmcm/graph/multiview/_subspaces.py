"""Linear classifiers on random halves of a view's features."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.preprocessing import StandardScaler
from sklearn.utils import gen_batches

from lapmcm._linalg import dense, matmul
from lapmcm._utils import Floats, Indices, Matrix, compiled

_SCORES_PER_BATCH = 2**22
_SWEEP_ORDERS = 17
#: On the projected gradient, in units of the margin. Only the predicted classes matter.
_TOLERANCE = 0.02
_MOST_SWEEPS = 300


class Standardized:
    """A view whose columns have mean 0 and variance 1 over its rows. Sparse ones stay sparse."""

    def __init__(self, view: Matrix) -> None:
        scaler = StandardScaler(with_mean=False).fit(view)
        self._view, self._mean, self._scale = view, scaler.mean_, scaler.scale_
        self._whole = None if sparse.issparse(view) else self.transform(view)

    def transform(self, rows: Matrix) -> Floats:
        """Return any rows on this view's scale, dense."""
        return (dense(rows) - self._mean) / self._scale

    def rows(self, chosen: Any) -> Floats:
        """Return some of the view's own rows, dense."""
        return self.transform(self._view[chosen])

    def times(self, weights: Floats) -> Floats:
        """Return the product of all rows with a matrix of weights."""
        if self._whole is not None:
            return matmul(self._whole, weights)
        scaled = weights / self._scale[:, None]
        return self._view @ scaled - matmul(scaled.T, self._mean)


def random_halves(n_features: int, n_splits: int, random: np.random.RandomState) -> list[Indices]:
    """Return both halves of each random split. A single feature stands for both of its halves."""
    orders = (random.permutation(max(n_features, 2)) % n_features for _ in range(n_splits))
    return [half for order in orders for half in np.array_split(order, 2)]


def subspace_votes(
    view: Matrix, labeled: Indices, codes: Indices, halves: list[Indices]
) -> Indices:
    """Return the class that a linear SVM on each half gives each row, as rows × halves.

    The SVMs are those of ``LinearSVC()``: one against the rest, with the squared hinge, C = 1 and
    a penalised intercept. Training is compiled, and one product applies a whole batch.
    """
    standardized, (n_rows, n_features) = Standardized(view), view.shape
    known = np.c_[standardized.rows(labeled), np.ones(len(labeled))]
    classes = np.unique(codes)
    signs = np.where(codes == (classes if len(classes) > 2 else classes[1:])[:, None], 1.0, -1.0)
    orders = np.random.default_rng(0).random((_SWEEP_ORDERS, len(labeled))).argsort(axis=1)

    votes = np.empty((n_rows, len(halves)), dtype=np.min_scalar_type(len(classes)))
    size = max(1, _SCORES_PER_BATCH // (max(n_rows, n_features) * len(signs)))
    for batch in gen_batches(len(halves), size):
        weights = np.zeros((len(halves[batch]), len(signs), n_features + 1))
        for own, half in zip(weights, halves[batch], strict=True):
            columns = np.r_[half, n_features]
            own[:, columns] = fit_linear_svms(known.take(columns, axis=1), signs, orders)
        flat = weights.reshape(-1, n_features + 1)
        scores = (standardized.times(flat[:, :-1].T) + flat[:, -1]).reshape(n_rows, -1, len(signs))
        votes[:, batch] = scores.argmax(axis=2) if len(signs) > 1 else scores[:, :, 0] > 0
    return votes


@compiled
def fit_linear_svms(rows: Floats, signs: Floats, orders: Indices) -> Floats:
    """Return, for each row of ``signs``, the w that minimises ‖w‖²/2 + Σ (1 − sign · wᵀrow)₊².

    This is coordinate descent on the dual, whose sweeps go round the permutations ``orders``.
    """
    n_rows, n_features = rows.shape
    curvatures = np.zeros(n_rows)
    for i in range(n_rows):  # numba takes seconds to compile a sum along an axis.
        for j in range(n_features):
            curvatures[i] += rows[i, j] * rows[i, j]
        curvatures[i] += 0.5
    weights = np.zeros((len(signs), n_features))
    for column in range(len(signs)):
        w, alpha = weights[column], np.zeros(n_rows)
        is_settled, skips = np.zeros(n_rows, np.bool_), False
        for sweep in range(_MOST_SWEEPS):
            worst = 0.0
            for i in orders[sweep % len(orders)]:
                if skips and is_settled[i]:
                    continue
                score = 0.0
                for j in range(n_features):
                    score += w[j] * rows[i, j]
                gradient = signs[column, i] * score - 1 + alpha[i] / 2
                step = max(-gradient / curvatures[i], -alpha[i])
                is_settled[i] = alpha[i] == 0 and gradient > 0
                if step != 0:
                    worst = max(worst, abs(gradient))
                    alpha[i] += step
                    signed_step = signs[column, i] * step
                    for j in range(n_features):
                        w[j] += signed_step * rows[i, j]
            if worst < _TOLERANCE and not skips:
                break
            # Rows beyond the margin are looked at only now and then, and before stopping.
            skips = worst >= _TOLERANCE and sweep % 5 != 4
    return weights
