"""Functions of one variable that are built from atoms, with their first two derivatives.

A result stays a :class:`PiecewiseQuadratic` for as long as it is one. Any other is a tree of
operations, which must be the same for all rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems.scalar._piecewise import ROUNDING, Jet, NotScalar, PiecewiseQuadratic

#: A power's derivatives are taken at least this far from 0, where they may be infinite.
MIN_BASE = 1e-150
#: Beyond this argument, the exponential continues along its tangent, which avoids an overflow.
MAX_EXPONENT = 300.0


@dataclass(frozen=True, eq=False)
class Composition:
    """An operation on other formulas."""

    combine_jets: Callable[..., Jet]
    arguments: Sequence["Formula"]

    def __post_init__(self) -> None:
        for argument in self.arguments:
            if isinstance(argument, PiecewiseQuadratic) and not argument.is_uniform:
                raise NotScalar

    def evaluate(self, x: Floats) -> Jet:
        """Return the jet at each point."""
        return self.combine_jets(*(argument.evaluate(x) for argument in self.arguments))


Formula = PiecewiseQuadratic | Composition


def add_formulas(summands: Sequence[tuple[Floats, Formula]]) -> Formula:
    """Return the sum of some multiples. A factor is a number, or has an entry for each row."""
    piecewise = [part.scale(k) for k, part in summands if isinstance(part, PiecewiseQuadratic)]
    others = [pair for pair in summands if isinstance(pair[1], Composition)]
    if piecewise:
        others.append((1.0, reduce(PiecewiseQuadratic.add, piecewise)))
    factors, parts = zip(*others, strict=True)
    if any(np.size(factor) > 1 for factor in factors):
        raise NotScalar
    return parts[0] if factors == (1.0,) else Composition(partial(_add_jets, factors), parts)


def compute_maximum(arguments: Sequence[Formula]) -> Formula:
    """Return the pointwise maximum."""
    piecewise = [part for part in arguments if isinstance(part, PiecewiseQuadratic)]
    parts: list[Formula] = [part for part in arguments if isinstance(part, Composition)]
    if piecewise:
        parts.append(reduce(PiecewiseQuadratic.maximize, piecewise))
    return reduce(lambda *pair: Composition(_select_greater_jet, pair), parts)


def compute_power(base: Formula, exponent: float) -> Formula:
    """Return |base| to a positive power."""
    is_linear = isinstance(base, PiecewiseQuadratic) and base.is_piecewise_linear
    if exponent == 2 and isinstance(base, PiecewiseQuadratic) and is_linear:
        return base.square()
    if exponent == 1 and isinstance(base, PiecewiseQuadratic):
        return base.maximize(base.scale(-1.0))
    return Composition(partial(_raise_jet, exponent), [base])


def compute_huber(argument: Formula, threshold: float) -> Formula:
    """Return CVXPY's Huber function, x² − (|x| − threshold)₊²."""
    constants = [PiecewiseQuadratic.from_line(0.0, value) for value in (-threshold, 0.0)]
    excess = add_formulas([(1.0, compute_power(argument, 1)), (1.0, constants[0])])
    excess = compute_maximum([excess, constants[1]])
    return add_formulas([(1.0, compute_power(argument, 2)), (-1.0, compute_power(excess, 2))])


def compute_exponential(argument: Formula) -> Formula:
    """Return exp(argument)."""
    return Composition(_exponentiate_jet, [argument])


def compute_log_sum_exp(arguments: Sequence[Formula]) -> Formula:
    """Return log Σ exp(argument)."""
    return reduce(lambda *pair: Composition(_log_add_exp_jets, pair), arguments)


def _add_jets(factors: Sequence[Floats], *jets: Jet) -> Jet:
    scaled = (
        (*(factor * part for part in jet[:3]), abs(factor) * jet.value_size)
        for factor, jet in zip(factors, jets, strict=True)
    )
    return Jet(*(reduce(np.add, parts) for parts in zip(*scaled, strict=True)))


def _select_greater_jet(first: Jet, second: Jet) -> Jet:
    difference = first.value - second.value
    jet = Jet(*map(partial(np.where, difference > 0), first, second))
    # Where rounding decides between them, the errors of both count.
    total_size = first.value_size + second.value_size
    is_tie = np.abs(difference) <= ROUNDING * total_size
    return jet._replace(value_size=np.where(is_tie, total_size, jet.value_size))


def _apply_chain_rule(inner: Jet, value: Floats, slope: Floats, curvature: Floats) -> Jet:
    total_curvature = curvature * inner.slope**2 + slope * inner.curvature
    return Jet(
        value, slope * inner.slope, total_curvature, value + np.abs(slope) * inner.value_size
    )


def _raise_jet(exponent: float, base: Jet) -> Jet:
    size = np.maximum(np.abs(base.value), MIN_BASE)
    reduced_power = size ** (exponent - 1)
    slope = exponent * reduced_power
    value = reduced_power * np.abs(base.value)
    return _apply_chain_rule(
        base, value, np.sign(base.value) * slope, (exponent - 1) * slope / size
    )


def _exponentiate_jet(argument: Jet) -> Jet:
    clipped = np.minimum(argument.value, MAX_EXPONENT)
    slope = np.exp(clipped)
    return _apply_chain_rule(argument, slope * (1 + (argument.value - clipped)), slope, slope)


def _log_add_exp_jets(first: Jet, second: Jet) -> Jet:
    difference = first.value - second.value
    ratio = np.exp(-np.abs(difference))
    major_share = 1 / (1 + ratio)
    minor_share = ratio * major_share
    first_share = np.where(difference > 0, major_share, minor_share)
    second_share = np.where(difference > 0, minor_share, major_share)
    slope, curvature, size = (
        first_share * first_part + second_share * second_part
        for first_part, second_part in zip(first[1:], second[1:], strict=True)
    )
    curvature += major_share * minor_share * (first.slope - second.slope) ** 2
    value = np.maximum(first.value, second.value) + np.log1p(ratio)
    return Jet(value, slope, curvature, size + np.abs(value))
