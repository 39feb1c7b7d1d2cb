"""A Markov chain that samples a posterior whose prior is standard normal."""

import math
from collections.abc import Callable

import numpy as np

from lapmcm._utils import Floats

#: Returns the log likelihood at a position, and its gradient.
LogLikelihood = Callable[[Floats], tuple[float, Floats]]

#: In units of the posterior's standard deviation along each coordinate.
STEP_SIZE = 0.6
#: The share of the momentum that a step keeps. Noise replaces the rest.
MOMENTUM_RETENTION = math.exp(-0.7 * STEP_SIZE)
#: The weight of the last step in the running estimate of the curvature, and the most that
#: this step's estimate may exceed the running one by.
ADAPTATION_RATE = 0.05
MAX_CURVATURE_RATIO = 20.0
#: A step that lowers the log likelihood by more is rejected. With little noise in the labels, the
#: likelihood is flat in a useless column's weight and then falls abruptly.
MAX_LOSS = 10.0
#: These bound the scaled gradient and the position, so that no step can overflow.
MAX_FORCE = 3.0
MAX_COORDINATE = 8.0
#: The state is rounded to multiples of this. Otherwise the chain would amplify rounding errors,
#: and the unit of a column or the order of the rows would change the draws.
RESOLUTION = 2.0**-10


class LangevinChain:
    """Langevin dynamics with momentum, by the BAOAB splitting of Leimkuhler and Matthews (2013).

    A step takes one gradient and has no Metropolis test, so the draws are approximate. Each
    coordinate is scaled by its curvature, as estimated from the changes of the gradient. The seed
    is fixed.
    """

    def __init__(self, start: Floats) -> None:
        self._position = start
        self._momentum = np.zeros(len(start))
        self._curvature: Floats | None = None
        self._random = np.random.default_rng(0)

    @property
    def position(self) -> Floats:
        """The next draw."""
        return self._position

    def run(self, evaluate: LogLikelihood, step_count: int) -> list[Floats]:
        """Return the next draws."""
        if not step_count:
            return []
        value, gradient = evaluate(self._position)
        if self._curvature is None:
            self._curvature = 1 + np.abs(gradient)
        draws = []
        for _ in range(step_count):
            draws.append(self._position)
            curvature = np.maximum(self._curvature, 1)
            position, momentum = self._propose(gradient - self._position, curvature**-0.5)
            new_value, new_gradient = evaluate(position)
            change = (new_gradient - position) - (gradient - self._position)
            estimate = np.minimum(np.square(change / STEP_SIZE), MAX_CURVATURE_RATIO * curvature)
            self._curvature = self._curvature + ADAPTATION_RATE * (estimate - self._curvature)
            if new_value < value - MAX_LOSS:
                self._momentum = -momentum
                continue
            self._position = position
            self._momentum = momentum
            value = new_value
            gradient = new_gradient
        return draws

    def _propose(self, force: Floats, scales: Floats) -> tuple[Floats, Floats]:
        """Return the position and the momentum after a step."""
        kicked = self._momentum + STEP_SIZE * (scales * force).clip(-MAX_FORCE, MAX_FORCE)
        noise = math.sqrt(1 - MOMENTUM_RETENTION**2) * self._random.standard_normal(len(scales))
        momentum = round_to_resolution(MOMENTUM_RETENTION * kicked + noise)
        position = round_to_resolution(
            self._position + STEP_SIZE / 2 * scales * (kicked + momentum)
        )
        return position.clip(-MAX_COORDINATE, MAX_COORDINATE), momentum


def round_to_resolution(values: Floats) -> Floats:
    """Return the nearest multiples of ``RESOLUTION``."""
    return np.rint(values / RESOLUTION) * RESOLUTION
