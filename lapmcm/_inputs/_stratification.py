"""Whether labels are classes or a regression target, where no estimator says which."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs._labels import are_classes
from lapmcm._inputs.tables import parse_target_strings

#: Floats are still taken for classes if at most this many of their values occur only once.
_MAX_SINGLETON_COUNT = 10


def can_stratify(values: NDArray[Any]) -> bool:
    """Return True if labels look like classes and not like a target such as 1200 or "$1,200"."""
    if values.dtype.kind in "fiu":
        return are_classes(values) and _have_repeats(values)
    try:
        numbers = parse_target_strings(values)
    except ValueError:
        return True
    return numbers.dtype.kind != "f" or (_have_repeats(values) and not is_measurement(numbers))


def is_measurement(values: NDArray[Any]) -> bool:
    """Return True for floats of which many occur only once, even if they are whole numbers."""
    if values.dtype.kind != "f":
        return False
    counts = np.unique(values, return_counts=True)[1]
    return bool(np.sum(counts == 1) > max(_MAX_SINGLETON_COUNT, len(counts) / 10))


def _have_repeats(values: NDArray[Any]) -> bool:
    return 2 * len(np.unique(values)) <= len(values)
