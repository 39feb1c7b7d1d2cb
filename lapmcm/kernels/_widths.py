"""One RBF width for each feature, and the metric that the widths define."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lapmcm._inputs import Names, index_of
from lapmcm._utils import Floats


def has_feature_widths(gamma: object) -> bool:
    """Return True if ``gamma`` is a collection of widths, and no number or rule."""
    return isinstance(gamma, Mapping | list | tuple) or getattr(gamma, "ndim", 0) > 0


def read_feature_widths(
    gamma: Any, kernel: object, feature_count: int | None, feature_names: Names | None
) -> Floats:
    """Return the widths in the order of the columns of X. A dict or a Series is matched by name."""
    if kernel != "rbf" or feature_count is None:
        raise ValueError(
            "gamma takes one width for each feature only with kernel='rbf' and features in X; got "
            f"kernel={kernel!r} and {feature_count or 'no'} features. Pass a single number."
        )
    keys = index_of(gamma)
    if keys is not None:
        widths_by_name = dict(gamma.items())
        names = list(range(feature_count))
        if feature_names is not None and not widths_by_name.keys() <= set(names):
            names = feature_names.tolist()
        if widths_by_name.keys() != set(names):
            raise ValueError(
                f"gamma has the keys {keys.tolist()}, and X has the columns {names}. Give each "
                "column one width."
            )
        gamma = [widths_by_name[name] for name in names]
    widths = np.array(gamma)
    if widths.shape != (feature_count,) or widths.dtype.kind not in "fiu":
        raise ValueError(
            f"gamma has shape {widths.shape} and dtype {widths.dtype}. Give one number, or one for "
            f"each of the {feature_count} features of X."
        )
    if not (np.isfinite(widths).all() and (widths >= 0).all() and widths.any()):
        raise ValueError(
            "The widths in gamma must be finite and non-negative, and not all 0; got "
            f"{np.array2string(widths, threshold=8)}."
        )
    return widths.astype(float)


def compute_metric_weights(gamma: object) -> Floats | None:
    """Return each feature's factor in a squared distance, or None if there is a single width.

    The factors have the mean 1, so equal widths leave the distances as they are.
    """
    return gamma / gamma.mean() if isinstance(gamma, np.ndarray) else None
