"""Scaling columns of numbers, so that none dominates the distances.

- Up to 16 columns that vary are standardised. A column of two values gets the range 2, and outliers
  such as a fill value of 1e37 do not affect the scale.
- More columns are standardised too if their deviations differ tenfold between the first decile and
  the last. Otherwise they are taken to share a unit, as pixels, counts and embeddings do, and only
  a column that is far wider or narrower than the rest is brought to their scale.
- Sparse rows are not standardised if they would not fit in memory as a dense array.
- An empty cell gets its column's mean. A standardised column that has empty cells in the fit gets a
  further feature, which marks them.

``TableEncoder`` skips the scaling if the user gave a kernel, or a graph with a metric, radius or
bandwidth, since those may depend on the units of X.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse, stats

from lapmcm._inputs._features import extremes, offset, shifted, tidied, variances
from lapmcm._linalg import compact, dense, ratio
from lapmcm._utils import Floats, Indices, Mask, Matrix, has_room

#: More columns than this are taken to share a unit, as pixels do, unless their deviations differ
#: by more than this factor between the first decile and the last.
_FEW_COLUMNS, _UNLIKE = 16, 10.0
#: Among columns of one unit, one has another if it is this many times wider than the last decile,
#: and holds this share of the variance.
_WIDER, _LARGE_SHARE = 4.0, 0.1
#: A value more than this many interdecile ranges off the median is an outlier.
_FENCE = 30.0
#: A column is scaled by the deviation of its middle half, if that is narrower by up to this factor.
_NARROWER = 1.5
#: A standardised value is clipped if it exceeds both this size, and this multiple of the next
#: smaller one in the fit. That bounds a fill value such as 1e37, and leaves a long tail as it is.
MIN_CLIP_LIMIT = 100.0
MAX_TAIL_RATIO = 20.0
_ROUNDING, _COPIES = 1e-13, 8


@dataclass(frozen=True, eq=False)
class Scaling:
    """Fills the empty cells, shifts and scales the columns, and appends which cells were empty."""

    fills: Floats
    factors: Floats
    #: What is subtracted from standardised columns, or None if they keep their origin.
    centres: Floats | None
    #: The columns that get a further feature, which marks their empty cells.
    marked: Indices
    varies: Mask
    #: The size at which each standardised column is clipped.
    limits: Floats = MIN_CLIP_LIMIT

    @classmethod
    def none(cls, X: Matrix) -> "Scaling":
        """Return the scaling that only fills empty cells, with their column's mean."""
        sums = np.asarray(_filled(X, np.zeros(X.shape[1])).sum(axis=0)).ravel()
        holes = np.asarray((X != X).sum(axis=0)).ravel()
        fills = ratio(sums, X.shape[0] - holes.astype(float))
        least, most = extremes(_filled(X, fills))
        varies = most - least > _ROUNDING * np.maximum(np.abs(least), np.abs(most))
        return cls(fills, np.ones(X.shape[1]), None, np.empty(0, np.intp), varies)

    @classmethod
    def of(cls, X: Matrix) -> "Scaling":
        """Standardise the columns; or if they share a unit, only rescale any that does not."""
        plain = cls.none(X)
        is_wide = plain.varies.sum() > _FEW_COLUMNS
        if is_wide and (factors := _to_one_unit(plain(X), plain.varies)) is not None:
            return replace(plain, factors=factors)
        if sparse.issparse(X) and not has_room(_COPIES * X.shape[0] * X.shape[1]):
            return plain
        centres, deviations = plain.fills.copy(), np.zeros(X.shape[1])
        has_holes = np.zeros(X.shape[1], dtype=bool)
        limits = np.full(X.shape[1], MIN_CLIP_LIMIT)
        for column in np.flatnonzero(plain.varies):
            values = dense(X[:, [column]])[:, 0]
            has_holes[column] = np.isnan(values).any()
            values = values[~np.isnan(values)]
            centres[column], deviations[column] = _location_and_scale(values)
            limits[column] = _find_clip_limit(values - centres[column], deviations[column])
        factors = ratio(np.ones(X.shape[1]), deviations)
        return cls(centres, factors, centres, np.flatnonzero(has_holes), plain.varies, limits)

    def __call__(self, X: Matrix) -> Matrix:
        if self.centres is not None:
            holes = np.isnan(X := dense(X))
            with np.errstate(over="ignore", invalid="ignore"):
                values = np.nan_to_num((X - self.centres) * self.factors)
            return np.c_[values.clip(-self.limits, self.limits), holes[:, self.marked]]
        X = _filled(X, self.fills)
        if (self.factors == 1).all():
            return X
        if sparse.issparse(X):
            return tidied(compact(X @ sparse.diags_array(self.factors)))
        return X * self.factors

    def at_unit_variance(self, X: Matrix) -> "Scaling":
        """Return it with one factor on all columns, which gives them a mean variance of 1."""
        return replace(self, factors=self.factors / np.sqrt(variances(self(X))[self.varies].mean()))

    def readings(self) -> list[str]:
        """Say how each column is read."""
        if self.centres is None:
            is_kept = self.factors == np.quantile(self.factors, 0.5, method="lower")
            found = np.where(is_kept, "in their own unit", "scaled to the others' unit")
        else:
            has_holes = np.isin(np.arange(len(self.fills)), self.marked)
            found = np.where(has_holes, "standardised, with empty cells", "standardised")
        return [
            f"numbers, {how}" if varies else "left out, since it does not vary"
            for how, varies in zip(found.tolist(), self.varies, strict=True)
        ]


def _filled(X: Matrix, fills: Floats) -> Matrix:
    if not (holes := np.isnan(X.data if sparse.issparse(X) else X)).any():
        return X
    if not sparse.issparse(X):
        return np.where(holes, fills, X)
    X = X.copy()
    X.data[holes] = fills[X.indices[holes]]
    return X


def _location_and_scale(values: Floats) -> tuple[float, float]:
    """Return a mean and a deviation that are robust to outliers."""
    values = np.sort(values)  # The sums then do not depend on the order of the rows.
    if ((values == values[0]) | (values == values[-1])).all():
        # Standardised, a rare flag would outweigh every other column where it is set.
        return values.mean(), (values[-1] - values[0]) / 2
    values = fenced(values)
    size = np.ptp(values)  # The squares of tiny values would vanish.
    deviation = size * np.std((values - values[0]) / size)
    # A small group that lies apart widens the deviation, and would so shrink its own gap.
    of_the_middle = stats.iqr(values, scale="normal") or deviation
    return values.mean(), np.clip(of_the_middle, deviation / _NARROWER, deviation)


def _find_clip_limit(centred: Floats, deviation: float) -> float:
    """Return the limit that follows the last standardised size before a gap."""
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        sizes = np.sort(np.abs(centred) / deviation)
        limits = np.fmax(MAX_TAIL_RATIO * sizes, MIN_CLIP_LIMIT)
    return float(limits[np.argmax(np.append(sizes[1:] > limits[:-1], True))])


def fenced(values: Floats) -> Floats:
    """Replace the outliers of each column by its median, unless most of it is one value."""
    low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
    reach = np.where(high > low, _FENCE * (high - low), np.inf)
    return np.where(np.abs(values - middle) > reach, middle, values)


def _to_one_unit(X: Matrix, varies: Mask) -> Floats | None:
    """Return the factors for the few columns in another unit, or None if there is no common one."""
    X = shifted(X, offset(X))
    deviations = np.sqrt(variances(X))
    # A rare word, or a pixel at the border, varies little in any unit.
    is_dense = varies & (2 * np.asarray((X != 0).sum(axis=0)).ravel() > X.shape[0])
    low, high = 0.0, np.quantile(deviations[varies], 0.9, method="lower")
    if 2 * is_dense.sum() > varies.sum():
        low, high = np.quantile(deviations[is_dense], [0.1, 0.9], method="nearest")
        if high > _UNLIKE * low:
            return None
    usual = np.minimum(deviations, _WIDER * high) ** 2
    is_wide = (deviations > _WIDER * high) & (deviations**2 > _LARGE_SHARE * usual.sum())
    is_odd = is_wide | (is_dense & (_UNLIKE * deviations < low))
    return np.where(is_odd, ratio(deviations.clip(low, high), deviations), 1.0)
