"""The Gaussian variables that the members' hyperparameters are functions of."""

from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats


class Gaussian(NamedTuple):
    """The variable mean + deviation · z + linearity · z₀, with z and z₀ standard normal.

    All variables share z₀. A large z₀ makes each of them favour plain linear regression, which
    would have almost no prior probability if they were independent.
    """

    mean: float = 0.0
    deviation: float = 1.0
    linearity: float = 0.0
    #: The z that the chain starts from. It starts in a smooth radial kernel on uneven weights,
    #: since only there does the gradient point to columns that matter jointly and not alone.
    start: float = 0.0


def compute_softmax(logits: Floats) -> Floats:
    """Return the softmax over the last axis, without the overhead of SciPy's on small arrays."""
    values = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return values / values.sum(axis=-1, keepdims=True)
