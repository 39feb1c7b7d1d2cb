"""Real targets: the transform that makes their noise even, and the outliers among them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from lapmcm._inputs import Labels
from lapmcm._linalg import matmul, ratio
from lapmcm._utils import Floats, Mask
from lapmcm.estimators.auto._evidence import REGRESSION_TEMPERATURE
from lapmcm.postprocessing import TargetTransform, TransformedDecoder

#: The candidates for a transform's curvature, and the scale of their Laplace prior.
CURVATURES = np.sort(np.r_[-0.25, 0.25, np.arange(-12, 12.1, 0.5)])
CURVATURE_SCALE = 1.5
#: An outlier's leave-one-out error exceeds this many deviations of the other labels' errors, and
#: this many deviations of their values. A smaller error does little harm.
MIN_OUTLIER_ERROR = 4.0
MIN_OUTLIER_DISTANCE = 3.0
#: Among fewer labels, none is an outlier.
MIN_LABEL_COUNT = 10
MAX_OUTLIER_PASSES = 8
#: From this skewness on, a target without a negative label is taken never to be negative. No
#: prediction then falls below half of the least label.
MIN_SKEWNESS = 0.25
#: Beyond the labels, predictions follow the transform's tangent if the held-out errors have this
#: share of the variance. A more accurate model extrapolates farther, and a less accurate one less.
TANGENT_ERROR_SHARE = 0.01
MIN_DAMPING = 0.1


class TargetModel:
    """The curvatures and the outliers of some labels, as estimated from a precision matrix.

    An outlier's value is replaced by its leave-one-out prediction. That removes its influence,
    and leaves one precision matrix for all columns.
    """

    def __init__(self, values: Floats, reference_precision: Floats) -> None:
        """Take the labels' values, and their precision in a kernel that has not adapted to them."""
        self.values = values
        # No other label contradicts one that lies apart from them, so its error must be larger.
        diagonal = reference_precision.diagonal()
        self._isolation = ratio(np.full(len(values), np.median(diagonal)), diagonal).clip(min=1)
        self.curvature = np.zeros(values.shape[1])
        self.is_outlier = np.zeros(values.shape, dtype=bool)
        self._imputed = values
        # If most labels tie, as in a rare event's count, the others would all look like outliers.
        has_noise = (values == np.median(values, axis=0)).mean(axis=0) < 0.5
        self._can_have_outliers = has_noise & (len(values) >= MIN_LABEL_COUNT)

    @property
    def transform(self) -> TargetTransform:
        """The transform, over the range of the labels that are no outliers."""
        return create_transform(np.where(self.is_outlier, np.nan, self.values), self.curvature)

    def compute_targets(self) -> Floats:
        """Return the values that the Gaussian process explains."""
        return self.transform.apply(self._imputed)

    def predict_held_out(self, precision: Floats) -> Floats:
        """Return each label's leave-one-out prediction, in the unit of y."""
        targets = self.compute_targets()
        return self.transform.extrapolate(targets - compute_residuals(precision, targets), 1.0)

    def update_curvature(self, precision: Floats, is_curved: Mask, rate: float = 1.0) -> None:
        """Move the curvature of these columns toward its posterior mean, and clear the others'."""
        estimates = [estimate_curvature(precision, column) for column in self._imputed.T[is_curved]]
        curvature = np.zeros(len(is_curved))
        curvature[is_curved] = (1 - rate) * self.curvature[is_curved] + rate * np.array(estimates)
        self.curvature = curvature

    def update_outliers(self, precision: Floats) -> None:
        """Mark one more outlier in each column at a time, since it distorts the others' errors."""
        columns = np.arange(self.values.shape[1])
        for _ in range(MAX_OUTLIER_PASSES):
            scores = self._compute_outlier_scores(precision)
            is_outlier = self.is_outlier & (scores > 0)
            worst = np.where(self.is_outlier, 0, scores).argmax(axis=0)
            is_outlier[worst, columns] |= scores[worst, columns] > 0
            predictions = self.predict_held_out(precision)
            has_changed = (is_outlier != self.is_outlier).any()
            self.is_outlier = is_outlier
            transform = self.transform
            predictions = predictions.clip(transform.minimum, transform.maximum)
            self._imputed = np.where(is_outlier, predictions, self.values)
            if not has_changed:
                break

    def _compute_outlier_scores(self, precision: Floats) -> Floats:
        """Return the standardised error of each label that is an outlier, and 0 for the others."""
        size = len(precision)
        targets = self.compute_targets()
        unit = np.where(np.ptp(targets, axis=0) > 0, np.ptp(targets, axis=0), 1.0)
        centred = (targets - targets.mean(axis=0)) / unit
        residuals = compute_residuals(precision, centred)
        squared_errors = np.square(residuals + (self.transform.apply(self.values) - targets) / unit)
        diagonal = precision.diagonal()[:, None]
        # The sums of squares over the other labels: of their errors, and of their values.
        misfits = (centred * diagonal * residuals).sum(axis=0) - diagonal * residuals**2
        spreads = np.square(centred).sum(axis=0) - size / (size - 1) * centred**2
        is_outlier = (size - 2) * diagonal * squared_errors > MIN_OUTLIER_ERROR**2 * misfits
        spreads *= self._isolation[:, None]
        is_outlier &= (size - 2) * squared_errors > MIN_OUTLIER_DISTANCE**2 * spreads
        return np.where(is_outlier & self._can_have_outliers, diagonal * squared_errors, 0.0)


def compute_residuals(precision: Floats, targets: Floats) -> Floats:
    """Return the leave-one-out residuals."""
    diagonal = precision.diagonal().clip(min=np.finfo(float).tiny)
    return matmul(precision, targets - targets.mean(axis=0)) / diagonal[:, None]


def create_transform(values: Floats, curvature: Floats) -> TargetTransform:
    """Return the transform over the range of these values, among which NaN is unknown."""
    return TargetTransform(np.nanmin(values, axis=0), np.nanmax(values, axis=0), curvature)


def estimate_curvature(precision: Floats, values: Floats) -> float:
    """Return the posterior mean of one target's curvature."""
    if np.ptp(values) == 0:
        return 0.0
    scaled = ((values - values.min()) / np.ptp(values))[:, None]
    transforms = create_transform(scaled, CURVATURES)
    candidates = transforms.apply(scaled)
    misfits = (candidates * matmul(precision, candidates)).sum(axis=0).clip(min=1e-100)
    log_jacobians = transforms.compute_log_slopes(scaled).mean(axis=0)
    logs = (len(values) - 1) * (log_jacobians - np.log(misfits) / 2) / REGRESSION_TEMPERATURE
    logs -= np.abs(CURVATURES) / CURVATURE_SCALE
    limits = np.where(CURVATURES > 0, limit_curvature(values), limit_curvature(-values))
    return float(softmax(np.where(np.abs(CURVATURES) <= limits, logs, -np.inf)) @ CURVATURES)


def limit_curvature(values: Floats) -> float:
    """Return the largest curvature that the spacing of the smallest values supports.

    Labels that tie at the minimum would otherwise get an unbounded density from the slope there.
    """
    ordered = np.sort(values)
    tie_count = int(np.sum(ordered == ordered[0]))
    gap = ordered[min(2 * tie_count, len(ordered) - 1)] - ordered[0]
    return float(np.log1p(4 / tie_count * np.ptp(ordered) / gap))


def create_decoder(
    unlabeled: Any, transform: TargetTransform, labels: Labels, held_out: Floats
) -> TransformedDecoder:
    """Return the decoder of a fit, given its transformed labels and their held-out values."""
    span = np.where(labels.ranges > 0, labels.ranges, 1.0)
    centred = (labels.values - np.nanmean(labels.values, axis=0)) / span
    errors = (labels.values - held_out) / span
    unexplained = ratio(np.nansum(errors**2, axis=0), np.nansum(centred**2, axis=0))
    skewness = ratio(np.nanmean(centred**3, axis=0), np.nanmean(centred**2, axis=0) ** 1.5)
    is_skewed = (transform.curvature > 0) | (skewness > MIN_SKEWNESS)
    return TransformedDecoder(
        unlabeled,
        shift=transform.compute_mean_shift(labels.values, held_out, labels.weights),
        transform=transform,
        damping=np.maximum(np.square(unexplained / TANGENT_ERROR_SHARE), MIN_DAMPING),
        floor=np.where(is_skewed & (transform.minimum >= 0), transform.minimum / 2, -np.inf),
    )


def transform_labels(
    labels: Labels, transform: Callable[[Floats], Floats], is_outlier: Mask
) -> tuple[Labels, Mask]:
    """Return the transformed labels without the outliers, and which labelled rows remain."""
    values = np.where(is_outlier, np.nan, transform(labels.values))
    keep_mask = np.isfinite(values).sum(axis=1) > 0
    return replace(labels, values=values).at(np.flatnonzero(keep_mask)), keep_mask
