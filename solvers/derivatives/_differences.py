"""Gradients of a linear function of a problem's numbers, with respect to what they are made from.

A term is arbitrary code from its parameters and its graph to a few sparse matrices. That code is
differentiated by stating the matrices again at nearby values, which takes no solve. The differences
are accurate to about 1e-7, and each method checks that they are.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from lapmcm._linalg import ratio
from lapmcm._utils import Floats, Indices, Matrix
from lapmcm.exceptions import NotDifferentiable

#: The relative steps for a number, in the order in which they are tried: central differences, and
#: one-sided ones for a value at the end of its range.
STEP_PAIRS = ((1e-6, -1e-6), (1e-8, -1e-8), (1e-6, 2e-6), (-1e-6, -2e-6))
#: The relative steps when all entries of an array move at once: for a difference quotient, and
#: for an exact power, which may then miss by MAX_POWER_ERROR of the change.
ARRAY_STEP = 1e-7
POWER_STEP = 2.0**-10
MAX_POWER_ERROR = 1e-11
#: The nonlinear part of the differences may be this fraction of their linear part.
MAX_NONLINEARITY = 2e-5
MAX_DECODING_ERROR = 1e-5
#: The most entries of an array that are moved one at a time.
MAX_SEPARATE_ENTRIES = 5000
ROUNDING = 8 * np.finfo(float).eps


class LowRankCotangent(NamedTuple):
    """The matrix left @ right.T, of which only the entries in a sparse pattern are needed."""

    left: Floats
    right: Floats

    def sample(self, rows: Indices, columns: Indices) -> Floats:
        """Return the entries at these indices."""
        return np.einsum("ij,ij->i", self.left.take(rows, axis=0), self.right.take(columns, axis=0))


class LinearFunction(NamedTuple):
    """The function Σ ⟨cotangent, array⟩ of vectors and sparse matrices, near ``arrays``."""

    arrays: Sequence[Matrix]
    cotangents: Sequence[Floats | LowRankCotangent]

    def differentiate_number(self, evaluate: Callable[[float], Sequence[Matrix]]) -> float | None:
        """Return the derivative at 0, or None if the arrays do not change.

        ``evaluate`` takes the change of the parameter, relative to its size.
        """
        errors: list[Exception] = []
        for steps in STEP_PAIRS:
            try:
                changes, _, cotangent = self._compare([evaluate(step) for step in steps])
            except (ValueError, TypeError) as error:
                errors.append(error)
                continue
            if not changes.any():
                return None
            first, second = changes / np.array(steps)[:, None]
            weights = np.abs(cotangent)
            if weights @ np.abs(first - second) <= MAX_NONLINEARITY * (weights @ np.abs(first)):
                slopes = (steps[1] * first - steps[0] * second) / (steps[1] - steps[0])
                return float(cotangent @ slopes)
            errors.append(NotDifferentiable("the problem's coefficients jump when it changes."))
        # At the end of a parameter's range, the first error only says that a step has left it.
        cause = next((error for error in errors if isinstance(error, NotDifferentiable)), errors[0])
        raise NotDifferentiable(str(cause)) from cause

    def differentiate_array(
        self, evaluate: Callable[[Floats], Sequence[Matrix]], size: int
    ) -> Floats:
        """Return the gradient at 0, where ``evaluate`` takes the relative change of each entry."""
        gradient = self.differentiate_separable(evaluate, size)
        return self.differentiate_entries(evaluate, size) if gradient is None else gradient

    def differentiate_separable(
        self, evaluate: Callable[[Floats], Sequence[Matrix]], size: int
    ) -> Floats | None:
        """Return the gradient from a few evaluations, or None if a number has several inputs."""
        gradient = self.differentiate_powers(evaluate, size)
        return self._differentiate_by_digits(evaluate, size) if gradient is None else gradient

    def differentiate_powers(
        self, evaluate: Callable[[Floats], Sequence[Matrix]], size: int
    ) -> Floats | None:
        """Return the gradient from one evaluation if each number is a multiple of a power ±2ᵏ of
        one input, and otherwise None.

        Each input's logarithm moves by its own level in [1, 2). So the mantissa of the change of a
        number's logarithm identifies the input, and its exponent is the power.
        """
        generator = np.random.default_rng(0)
        codes = generator.permutation(size)
        levels = _create_levels(generator, size)
        try:
            probe = evaluate(np.expm1(POWER_STEP * levels[codes]))
            (changes,), values, cotangent = self._compare([probe])
        except (ValueError, TypeError):
            return None
        with np.errstate(divide="ignore", invalid="ignore"):
            slopes = np.log1p(changes / values) / POWER_STEP
        slopes[~np.isfinite(slopes)] = 0.0
        mantissas, exponents = np.frexp(slopes)
        indices = ((2 * np.abs(mantissas) - 1) * size).clip(0, size - 1).astype(np.intp)
        powers = np.ldexp(np.sign(slopes), exponents - 1)
        errors = np.abs(changes - values * np.expm1(POWER_STEP * powers * levels[indices]))
        if np.abs(cotangent) @ errors > MAX_POWER_ERROR * (np.abs(cotangent) @ np.abs(changes)):
            return None
        return np.bincount(indices, cotangent * values * powers, size)[codes].astype(float)

    def _differentiate_by_digits(
        self, evaluate: Callable[[Floats], Sequence[Matrix]], size: int
    ) -> Floats | None:
        """Take three evaluations, for any smooth dependence.

        One moves all inputs alike, which gives each number's derivative. The other two move each
        input by a level that encodes a digit of its index.
        """
        base = int(np.sqrt(size)) + 1
        generator = np.random.default_rng(0)
        levels = _create_levels(generator, base)
        codes = generator.permutation(base**2)[:size]
        directions = levels[codes // base], levels[codes % base], np.ones(size)
        try:
            probes = [evaluate(ARRAY_STEP * direction) for direction in directions]
            changes, _, cotangent = self._compare(probes)
        except (ValueError, TypeError):
            return None
        uniform = changes[2]
        factors = ratio(changes[:2] * np.sign(uniform), np.abs(uniform))
        digits = ((factors - 1) * base).clip(0, base - 1).astype(np.intp)
        errors = np.abs(changes[:2] - levels[digits] * uniform).sum(axis=0)
        contributions = cotangent * uniform
        if np.abs(cotangent) @ errors > MAX_DECODING_ERROR * np.abs(contributions).sum():
            return None
        totals = np.bincount(digits[0] * base + digits[1], contributions, base**2)
        return totals[codes] / ARRAY_STEP

    def differentiate_entries(
        self, evaluate: Callable[[Floats], Sequence[Matrix]], size: int
    ) -> Floats:
        """Return the gradient from two evaluations for each input."""
        if size > MAX_SEPARATE_ENTRIES:
            raise NotDifferentiable(
                f"some coefficients depend on several of its {size} entries at once, so each entry "
                f"needs the problem to be stated again. The limit for that is "
                f"{MAX_SEPARATE_ENTRIES} entries."
            )
        gradient = np.zeros(size)
        for index in range(size):
            direction = np.eye(1, size, index)[0]
            slope = self.differentiate_number(lambda step, unit=direction: evaluate(step * unit))  # type: ignore[misc]
            gradient[index] = slope or 0.0
        return gradient

    def _compare(self, probes: list[Sequence[Matrix]]) -> tuple[Floats, Floats, Floats]:
        """Return each probe's change in the numbers that change, their values and cotangents."""
        shapes = [array.shape for array in self.arrays]
        if any([array.shape for array in probe] != shapes for probe in probes):
            raise NotDifferentiable(
                "the problem gets other rows or variables when it changes, as at a weight of 0 or "
                "an exponent of 1 or 2. Use a value beside this one."
            )
        parts = []
        for array, cotangent, *moved in zip(self.arrays, self.cotangents, *probes, strict=True):
            if isinstance(cotangent, LowRankCotangent):
                parts.append(_compare_matrices(array, moved, cotangent))
            else:
                changes, indices = _find_changes(np.array(moved), array)
                parts.append((changes, array[indices], cotangent[indices]))
        changes, values, cotangents = map(np.hstack, zip(*parts, strict=True))
        return changes, values, cotangents


def _create_levels(generator: np.random.Generator, count: int) -> Floats:
    """Return a level in each of ``count`` equal parts of [1, 2). No mean of two is a third."""
    return 1 + (np.arange(count) + generator.uniform(0.2, 0.8, count)) / count


def _find_changes(moved: Floats, values: Floats) -> tuple[Floats, Indices]:
    """Return the changes beyond rounding, in the numbers that have any, and their indices."""
    changes = moved - values
    is_changed = np.abs(changes) > ROUNDING * np.abs(values)
    indices = np.flatnonzero(is_changed.any(axis=0))
    return (changes * is_changed).take(indices, axis=1), indices


def _compare_matrices(
    matrix: Matrix, probes: list[Matrix], cotangent: LowRankCotangent
) -> tuple[Floats, Floats, Floats]:
    entries, rows, columns = _align_entries([matrix, *probes])
    changes, indices = _find_changes(entries[1:], entries[0])
    rows = rows[indices]
    values = entries[0, indices]
    weights = cotangent.sample(rows, columns[indices])
    if len(rows) == 0:
        return changes, values, weights
    # If a row's changes sum to 0, its largest follows from the others, and is eliminated. That
    # avoids cancellation, and removes a Laplacian's diagonal, which depends on many edges.
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    lengths = np.diff(starts, append=len(rows))
    magnitudes = np.abs(changes)
    largest = np.maximum.reduceat(magnitudes, starts, axis=1)
    is_balanced = np.abs(np.add.reduceat(changes, starts, axis=1)) <= MAX_DECODING_ERROR * largest
    is_largest = magnitudes[0] == largest[0].repeat(lengths)
    pivots = np.maximum.reduceat(np.arange(len(rows)) * is_largest, starts)
    return changes, values, weights - (weights[pivots] * is_balanced.all(axis=0)).repeat(lengths)


def _align_entries(matrices: list[Matrix]) -> tuple[Floats, Indices, Indices]:
    """Return the matrices' entries on a common pattern, and its rows in order and its columns."""
    pattern = matrices[0]
    if all(
        np.array_equal(pattern.indptr, matrix.indptr)
        and np.array_equal(pattern.indices, matrix.indices)
        for matrix in matrices[1:]
    ):
        rows = np.arange(pattern.shape[0]).repeat(np.diff(pattern.indptr))
        return np.array([matrix.data for matrix in matrices]), rows, pattern.indices
    rows, columns = reduce(add, (abs(matrix.copy()) for matrix in matrices)).nonzero()
    entries = [matrix[rows, columns] if len(rows) else np.empty(0) for matrix in matrices]
    return np.array(entries), rows, columns
