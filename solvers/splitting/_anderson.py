"""Anderson's acceleration of a fixed-point iteration, for each column on its own."""

import numpy as np

from lapmcm._utils import Floats

HISTORY_LENGTH = 6
#: The ridge on the residuals' Gram matrix, as a fraction of its trace. It bounds the coefficients.
RIDGE = 1e-6


class AndersonAccelerator:
    """Combines the latest images so that the same combination of their residuals is least.

    Parameters
    ----------
    points : ndarray of shape (row_count, column_count)
        The start.
    scales : ndarray
        The factors on the rows, in whose norm the iteration is a contraction.
    """

    def __init__(self, points: Floats, scales: Floats) -> None:
        self._points = points
        self._scales = scales.astype(points.dtype)
        self._images = np.empty((points.shape[1], HISTORY_LENGTH, len(points)), points.dtype)
        self._residuals = np.empty_like(self._images)
        self._gram = np.zeros((points.shape[1], HISTORY_LENGTH, HISTORY_LENGTH))
        self._step_count = 0

    def extrapolate(self, images: Floats) -> Floats:
        """Return the next points, given where the iteration has taken the last ones."""
        slot = self._step_count % HISTORY_LENGTH
        self._step_count += 1
        count = min(self._step_count, HISTORY_LENGTH)
        self._images[:, slot] = images.T
        self._residuals[:, slot] = ((images - self._points) * self._scales).T
        products = np.einsum("chr,cr->ch", self._residuals[:, :count], self._residuals[:, slot])
        self._gram[:, slot, :count] = self._gram[:, :count, slot] = products

        gram = self._gram[:, :count, :count]
        traces = np.trace(gram, axis1=1, axis2=2)[:, None, None]
        is_usable = (traces > 0) & np.isfinite(traces)
        gram = np.divide(gram, traces, out=np.zeros_like(gram), where=is_usable)
        weights = np.linalg.solve(gram + RIDGE * np.eye(count), np.ones(count))
        weights = (weights / weights.sum(axis=1, keepdims=True)).astype(images.dtype)
        # Differences from the latest image keep the rounding small beside the step.
        changes = self._images[:, :count] - self._images[:, slot, None]
        self._points = images + np.einsum("chr,ch->rc", changes, weights)
        return self._points
