"""Exact arithmetic on continuous, piecewise quadratic functions."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from lapmcm._utils import Floats

#: Two numbers are equal if they differ by less than this fraction of the terms that make them up.
ROUNDING = 1e-13


class NotScalar(Exception):
    """An expression is no sum of one scalar function over the rows of an operator."""


class Jet(NamedTuple):
    """A function's value and derivatives at some points. At a kink, those of one side."""

    value: Floats
    slope: Floats
    curvature: Floats
    #: The sum of the magnitudes that make up ``value``, which scales its rounding error.
    value_size: Floats


@dataclass(frozen=True, eq=False)
class PiecewiseQuadratic:
    """c + bx + ax² between breakpoints, for each row of an operator or for all rows alike."""

    #: Of shape (1 or row_count, breakpoint_count), ascending, and padded with infinity.
    breakpoints: Floats
    #: c, b and a, of shape (3, 1 or row_count, breakpoint_count + 1).
    coefficients: Floats

    @classmethod
    def from_line(cls, slope: Floats, intercept: Floats) -> Self:
        """Return the affine function. Either argument is a number, or has an entry for each row."""
        parts = np.broadcast_arrays(np.atleast_1d(intercept), slope, 0.0)
        return cls(np.empty((len(parts[0]), 0)), np.array(parts, float)[..., None])

    @property
    def is_uniform(self) -> bool:
        """Whether all rows have the same function."""
        return len(self.breakpoints) == 1

    @property
    def is_piecewise_linear(self) -> bool:
        """Whether no piece is curved."""
        return not self.coefficients[2].any()

    @property
    def is_nonnegative(self) -> bool:
        """Whether it is nowhere below 0."""
        return not self.scale(-1.0).maximize(self.from_line(0.0, 0.0)).coefficients.any()

    def evaluate(self, x: Floats) -> Jet:
        """Return the jet of a uniform function."""
        constant, linear, quadratic = self.coefficients[:, 0]
        if self.breakpoints.size:
            pieces = self.breakpoints[0].searchsorted(x)
            constant, linear, quadratic = self.coefficients[:, 0].take(pieces, axis=1)
        rise = quadratic * x
        chord_slope = linear + rise
        varying = chord_slope * x
        size = np.abs(constant) + np.abs(varying)
        return Jet(constant + varying, chord_slope + rise, 2 * quadratic, size)

    def scale(self, factors: Floats) -> Self:
        """Return a multiple, by a number or by one for each row."""
        coefficients = self.coefficients * np.reshape(factors, (-1, 1))
        shape = coefficients.shape[1], self.breakpoints.shape[1]
        return type(self)(np.broadcast_to(self.breakpoints, shape), coefficients)

    def add(self, other: "PiecewiseQuadratic") -> Self:
        """Return the sum."""
        breakpoints = _merge_breakpoints(self.breakpoints, other.breakpoints)
        first = self.refine(breakpoints)
        second = other.refine(breakpoints)
        total = first + second
        total[np.abs(total) <= ROUNDING * np.abs(first)] = 0.0
        return self._simplify(breakpoints, total)

    def square(self) -> Self:
        """Return the square of a piecewise linear function."""
        constant, linear, _ = self.coefficients
        coefficients = np.array([constant**2, 2 * constant * linear, linear**2])
        return self._simplify(self.breakpoints, coefficients)

    def maximize(self, other: "PiecewiseQuadratic") -> Self:
        """Return the pointwise maximum."""
        difference = self.add(other.scale(-1.0))
        breakpoints = _merge_breakpoints(self.breakpoints, other.breakpoints)
        breakpoints = _merge_breakpoints(breakpoints, difference.find_roots())
        constant, linear, quadratic = difference.refine(breakpoints)
        # The difference may touch 0 at one of the two points.
        x = _find_interior_points(breakpoints)
        is_greater = (constant + (linear + quadratic * x) * x).sum(axis=0) > 0
        coefficients = np.where(is_greater, self.refine(breakpoints), other.refine(breakpoints))
        return self._simplify(breakpoints, coefficients)

    def refine(self, breakpoints: Floats) -> Floats:
        """Return the coefficients between more breakpoints."""
        starts = pad_breakpoints(breakpoints)[0].clip(max=np.finfo(float).max)
        pieces = (self.breakpoints[:, None, :] <= starts[:, :, None]).sum(axis=2)
        return np.take_along_axis(self.coefficients, pieces[None], axis=2)

    def find_roots(self) -> Floats:
        """Return the points inside the pieces at which the sign changes, padded with infinity."""
        constant, linear, quadratic = self.coefficients
        discriminant = linear**2 - 4 * quadratic * constant
        with np.errstate(divide="ignore", invalid="ignore"):
            pivot = -(linear + np.copysign(np.sqrt(discriminant), linear)) / 2
            roots = np.array([pivot / quadratic, constant / pivot])
        starts, ends = pad_breakpoints(self.breakpoints)
        is_root = (discriminant > ROUNDING * linear**2) & (starts < roots) & (roots < ends)
        return np.hstack(list(np.where(is_root, roots, np.inf)))

    def _simplify(self, breakpoints: Floats, coefficients: Floats) -> Self:
        """Return the function without the breakpoints between equal pieces."""
        is_kept = np.isfinite(breakpoints) & np.diff(coefficients, axis=2).any(axis=0)
        order = np.argsort(~is_kept, axis=1, kind="stable")[:, : is_kept.sum(axis=1).max()]
        pieces = np.pad(order + 1, [(0, 0), (1, 0)])
        is_kept = np.take_along_axis(is_kept, order, axis=1)
        pieces[:, 1:][~is_kept] = breakpoints.shape[1]
        return type(self)(
            np.where(is_kept, np.take_along_axis(breakpoints, order, axis=1), np.inf),
            np.take_along_axis(coefficients, pieces[None], axis=2),
        )


def collapse_if_uniform(values: Floats, sizes: Floats | None = None) -> Floats:
    """Return the first entry alone if all equal it, within the rounding of ``sizes`` or itself."""
    tolerance = 8 * np.finfo(float).eps * np.abs(values if sizes is None else sizes)
    return values[:1] if (np.abs(values - values[:1]) <= tolerance).all() else values


def pad_breakpoints(breakpoints: Floats) -> tuple[Floats, Floats]:
    """Return the start and the end of each piece."""
    limits = np.full((len(breakpoints), 1), np.inf)
    return np.hstack([-limits, breakpoints]), np.hstack([breakpoints, limits])


def _merge_breakpoints(first: Floats, second: Floats) -> Floats:
    """Return the sorted union for each row."""
    row_count = max(len(first), len(second))
    parts = [np.broadcast_to(part, (row_count, part.shape[1])) for part in (first, second)]
    merged = np.sort(np.hstack(parts), axis=1)
    merged[:, 1:][merged[:, 1:] == merged[:, :-1]] = np.inf
    merged.sort(axis=1)
    return merged[:, : np.isfinite(merged).sum(axis=1).max()]


def _find_interior_points(breakpoints: Floats) -> Floats:
    """Return two points in each piece. Those of the padding lie in the last piece."""
    is_finite = np.isfinite(breakpoints)
    reach = 2 * np.abs(breakpoints).max(axis=1, where=is_finite, initial=0.0, keepdims=True)
    reach[reach == 0] = 1.0
    starts, ends = (limits.clip(-reach, reach) for limits in pad_breakpoints(breakpoints))
    return starts + np.array([0.3, 0.7])[:, None, None] * (ends - starts)
