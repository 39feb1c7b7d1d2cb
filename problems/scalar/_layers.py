"""A convex, piecewise quadratic function as a sum of rows with bounded multipliers."""

from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats, Mask
from lapmcm.problems.scalar._piecewise import ROUNDING, PiecewiseQuadratic, pad_breakpoints


class Layers(NamedTuple):
    """constant + slope · x + Σ max { z (center − x) − ridge z²/2 : lower ≤ z ≤ upper }.

    Each layer is a kink or a curved piece, in ascending order of x. The first five arrays have the
    shape (1 or row_count, layer_count), and ``is_used`` says which layers a row has.
    """

    centers: Floats
    lower: Floats
    upper: Floats
    ridge: Floats
    is_used: Mask
    slope: Floats
    constant: Floats


def split_into_layers(function: PiecewiseQuadratic) -> list[Layers]:
    """Return summands: the largest square that the function contains, and the rest."""
    layers = _read_layers(function)
    curvatures = function.coefficients[2].min(axis=1)
    if not curvatures.any() or layers.is_used.sum(axis=1).max() == 1:
        return [layers]
    # The square is centred on the minimum, so that the rest needs no linear part.
    holds_minimum = layers.is_used & (layers.lower < 0)
    minimizers = np.take_along_axis(layers.centers, holds_minimum.argmax(axis=1)[:, None], axis=1)
    square = PiecewiseQuadratic.from_line(1.0, -minimizers[:, 0]).square().scale(curvatures)
    return [_read_layers(square), _read_layers(function.add(square.scale(-1.0)))]


def _read_layers(function: PiecewiseQuadratic) -> Layers:
    """Follow the graph of the derivative. Each segment on which it rises is a layer."""
    constant, linear, quadratic = function.coefficients
    starts, ends = pad_breakpoints(function.breakpoints)
    with np.errstate(invalid="ignore"):
        start_slopes, end_slopes = (
            linear + np.where(quadratic > 0, 2 * quadratic * x, 0.0) for x in (starts, ends)
        )
    # If the slope is never 0, the nearest one is taken out as a linear part.
    slope = np.clip(0.0, start_slopes[:, :1], end_slopes[:, -1:])

    least = _interleave(start_slopes, end_slopes[:, :-1])
    greatest = _interleave(end_slopes, start_slopes[:, 1:])
    curvatures = _interleave(2 * quadratic, np.full(ends[:, :-1].shape, np.inf))
    sizes = _interleave(0 * linear, np.abs(linear[:, 1:]) + np.abs(linear[:, :-1]))
    is_used = greatest > least + ROUNDING * sizes
    anchors = slope.clip(least, greatest)
    with np.errstate(divide="ignore", invalid="ignore"):
        positions = ((slope - linear) / (2 * quadratic)).clip(starts, ends)
        centers = np.where(is_used, _interleave(positions, ends[:, :-1]), 0.0)
        lower = np.where(is_used, anchors - greatest, 0.0)
        upper = np.where(is_used, anchors - least, 0.0)
        ridge = np.where(is_used, 1 / curvatures, 0.0)

    # One center minimises the function less its linear part, and there every layer costs 0.
    c, b, a = _interleave(function.coefficients, function.coefficients[..., 1:])
    values = c + (b - slope + a * centers) * centers
    minima = values.min(axis=1, where=is_used, initial=np.inf)
    minima = np.where(is_used.any(axis=1), minima, constant[:, 0])
    return Layers(centers, lower, upper, ridge, is_used, slope[:, 0], minima)


def _interleave(pieces: Floats, kinks: Floats) -> Floats:
    merged = np.empty((*pieces.shape[:-1], pieces.shape[-1] + kinks.shape[-1]))
    merged[..., ::2] = pieces
    merged[..., 1::2] = kinks
    return merged
