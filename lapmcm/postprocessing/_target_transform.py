"""A monotone transform of skewed targets, and the decoder that inverts it."""

from dataclasses import dataclass

import numpy as np

from lapmcm._utils import Floats
from lapmcm.postprocessing._decoder import Decoder

#: Keeps the formulas finite at a curvature of 0, where their values are not used.
MIN_CURVATURE = 1e-9
#: Keeps an extrapolation finite.
MAX_EXCESS = 1e6


@dataclass(frozen=True, eq=False)
class TargetTransform:
    """A shifted logarithm for each target, which maps the labels' range onto itself.

    With t running from 0 to 1 over that range, it is log(1 + (exp(κ) − 1) t) / κ. So the curvature
    κ is the logarithm of the ratio of the slopes at the two ends: 0 gives the identity, and a
    negative κ suits a tail to the left. Below t = 0 it continues along its tangent.
    """

    minimum: Floats
    maximum: Floats
    curvature: Floats

    def apply(self, targets: Floats) -> Floats:
        """Return the transformed targets, whose last axis runs over the targets."""
        origin, span, curvature = self._get_orientation()
        growth = np.expm1(curvature)
        scaled = (targets - origin) / span
        logs = np.log1p(growth * scaled.clip(min=0)) + growth * scaled.clip(max=0)
        return np.where(self.curvature == 0, targets, origin + span * logs / curvature)

    def invert(self, values: Floats) -> Floats:
        """Return the targets that have these transformed values."""
        origin, span, curvature = self._get_orientation()
        logs = curvature * (values - origin) / span
        with np.errstate(over="ignore"):
            scaled = np.where(logs > 0, np.expm1(logs), logs) / np.expm1(curvature)
            return np.where(self.curvature == 0, values, origin + span * scaled)

    def extrapolate(self, values: Floats, damping: Floats) -> Floats:
        """Return ``invert(values)``, with a growth beyond the long tail that depends on a damping.

        An excess e in the logarithm becomes log(1 + de) / d. So a damping d near 0 continues the
        exponential, 1 follows the tangent, and a large one stays near the end of the range.
        """
        origin, span, curvature = self._get_orientation()
        logs = curvature * (values - origin) / span
        excess = (logs - curvature).clip(0, MAX_EXCESS)
        growth = np.expm1(np.log1p(damping * excess) / damping) / -np.expm1(-curvature)
        is_beyond = (self.curvature != 0) & (excess > 0)
        return np.where(is_beyond, origin + span * (1 + growth), self.invert(values))

    def compute_log_slopes(self, targets: Floats) -> Floats:
        """Return the logarithm of the derivative, at targets within the range."""
        origin, span, curvature = self._get_orientation()
        growth = np.expm1(curvature)
        return np.log(growth / curvature) - np.log1p(growth * (targets - origin) / span)

    def compute_mean_shift(self, values: Floats, estimates: Floats, weights: Floats) -> Floats:
        """Return what to add to estimates of transformed values, for the right mean when inverted.

        Without it they give the targets' median. Entries with NaN in either array are left out.
        """
        origin, span, curvature = self._get_orientation()
        weights = weights[:, None] * ~np.isnan(values + estimates)
        actual, estimated = (
            np.nansum(weights * np.exp(curvature * ((array - origin) / span).clip(0, 1)), axis=0)
            for array in (values, estimates)
        )
        is_shifted = (self.curvature != 0) & (estimated > 0)
        ratios = np.divide(actual, estimated, out=np.ones(len(actual)), where=is_shifted)
        return span * np.log(ratios) / curvature

    def _get_orientation(self) -> tuple[Floats, Floats, Floats]:
        """Return the end with the steeper slope, the signed distance to the other, and |κ|."""
        span = np.where(self.maximum > self.minimum, self.maximum - self.minimum, 1.0)
        is_mirrored = self.curvature < 0
        origin = np.where(is_mirrored, self.maximum, self.minimum)
        curvature = np.abs(self.curvature).clip(MIN_CURVATURE)
        return origin, np.where(is_mirrored, -span, span), curvature


@dataclass(frozen=True, eq=False, kw_only=True)
class TransformedDecoder(Decoder):
    """Gives real values from decision values that estimate transformed targets."""

    transform: TargetTransform
    #: That of ``TargetTransform.extrapolate``, for each target.
    damping: Floats
    #: The least prediction of each target. It is −∞ unless the target cannot be negative.
    floor: Floats

    def __call__(self, decisions: Floats) -> Floats:
        values = super().__call__(decisions)
        return np.maximum(self.transform.extrapolate(values, self.damping), self.floor)

    def transform_targets(self, targets: Floats) -> Floats:
        return self.transform.apply(targets)

    def restore_targets(self, values: Floats) -> Floats:
        # Cutting an interval at the floor would lose coverage. Cutting it at 0 does not.
        bound = np.minimum(self.floor, np.finfo(float).tiny)
        return np.maximum(self.transform.invert(values), bound)
