"""Restate a conic function in units in which its variables and rows are about as large as f.

A solver's tolerances are absolute on each row, and CVXPY writes x² ≤ t as a cone on 1 + t and
1 − t, where a small t is lost. Every change here is exact, and leaves the shared variables alone.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsqr

from lapmcm._linalg import by_rows
from lapmcm._utils import Floats, Indices, Sparse
from lapmcm.problems._conic import Conic, value_size
from lapmcm.problems._data import ProblemSpec

#: Numbers within this factor of 1 cost a solver nothing, and are left as they were written.
_MODERATE = 256
#: The same factor for the unit of a variable that a user made, to which ADMM is far more sensitive.
_MODERATE_UNIT = 4
#: The own variables get another origin if that makes the offsets this many times smaller.
_FAR = 1e3
#: A bound says less about a variable's unit than a coefficient does, since it may be far or zero.
_WEIGHT_OF_A_BOUND = 0.1
#: Any units and any origin are valid, so the least squares need not converge.
_MAX_ITERATIONS = 300


def working_size(problem: ProblemSpec) -> float:
    """Return f's size as a power of 16, so that one compiled term serves similar targets."""
    return 16.0 ** round(np.log2(value_size(problem.data.targets, problem.epsilon)) / 4)


def centred(conic: Conic, size: float) -> tuple[Conic, Floats]:
    """Return the function of x − origin, and that origin, at which large offsets cancel.

    This brings out a constant that is written inside an atom, as in max(abs(d) + 1e9).
    """
    origin = np.zeros(len(conic.linear))
    is_free = (np.arange(len(origin)) >= conic.n_shared) & (np.diff(conic.quadratic.indptr) == 0)
    if np.abs(conic.offset).max(initial=0.0) < _FAR * size or not is_free.any():
        return conic, origin
    lengths = conic.magnitudes.sum(axis=1)
    weights = 1 / np.where(lengths > 0, lengths, 1.0)
    offset, on_free = conic.offset, by_rows(weights, conic.operator[:, is_free])
    for _ in range(2):  # The second round takes up the rounding of the first.
        origin[is_free] += _least_squares(on_free, weights * offset)
        # On this grid, sums of a few entries are exact, so rounding does not change the function.
        step = 4 * np.spacing(np.abs(origin).max())
        origin = step * np.round(origin / step)
        offset = conic.offset - conic.operator @ origin
        if _FAR * np.abs(weights * offset).max() > np.abs(weights * conic.offset).max():
            return conic, 0 * origin
    return replace(conic, offset=offset, constant=conic.constant + conic.linear @ origin), origin


def equilibrated(conic: Conic, size: float, user_indices: Indices) -> tuple[Conic, Floats]:
    """Return the function of x / units, and those units, by Curtis and Reid's scaling.

    The rows' factors and the own variables' units are those that bring the logarithms of the
    entries nearest to zero. So the result does not depend on the units that a term was written in.
    Only scalings that map each cone to itself are used, such as (p, q, w) → (kp, q/k, w) for the
    cone pq ≥ ‖w‖². ``user_indices`` are those in x of the variables that the term itself made.
    """
    if len(user_indices) == 0 and _is_moderate(conic, size):
        return conic, np.ones(len(conic.linear))
    rows = sparse.hstack([conic.offset[:, None] / size, conic.operator], format="csr")
    scalings = _cone_scalings(conic, rows)
    rows = scalings.rotation @ rows
    exponents = _exponents(conic, abs(rows), scalings)
    user_exponents = exponents[len(conic.offset) + user_indices - conic.n_shared]
    has_moderate_units = np.abs(user_exponents).max(initial=0.0) <= np.log2(_MODERATE_UNIT)
    is_moderate = np.abs(exponents).max() <= np.log2(_MODERATE) or _is_moderate(conic, size)
    if has_moderate_units and is_moderate:
        return conic, np.ones(len(conic.linear))

    # Powers of 4 and their roots round nothing, so the presolve still finds equal numbers equal.
    on_rows, on_own = np.split(2 * np.round(exponents / 2), [len(conic.offset)])
    factors = np.exp2(scalings.exponents @ on_rows)
    x, y, z = (_exponential_heads(conic) + k for k in range(3))
    shifts = factors[y] * np.log(factors[z] / factors[y])  # A factor on z is a shift of x / y.
    change = sparse.diags_array(factors) + sparse.csr_array((shifts, (x, y)), (len(factors),) * 2)
    rows = sparse.csr_array(scalings.inverse_rotation @ (change @ rows))
    units = np.r_[np.ones(conic.n_shared), np.exp2(on_own)]
    scaled = replace(conic, offset=size * rows[:, [0]].toarray().ravel(), operator=rows[:, 1:])
    return scaled.through(sparse.diags_array(units, format="csr"), conic.n_own), units


def with_moderate_offsets(conic: Conic, size: float) -> tuple[Conic, Floats]:
    """Return the function with the rows of far bounds scaled down, and each row's factor."""
    sizes = conic.largest_in_cone(np.abs(conic.offset) / size)
    factors = np.exp2(-np.floor(np.log2(np.where(sizes > _MODERATE, sizes, 1.0))))
    if (factors == 1).all():
        return conic, factors
    limits = {"lower": conic.lower / factors, "upper": conic.upper / factors}
    rows = {"operator": by_rows(factors, conic.operator), "offset": factors * conic.offset}
    return replace(conic, ridge=conic.ridge * factors**2, **limits, **rows), factors


def _is_moderate(conic: Conic, size: float) -> bool:
    magnitudes = conic.magnitudes
    shared = conic.largest_in_cone(_row_sizes(magnitudes[:, : conic.n_shared]))
    own = magnitudes.data[magnitudes.indices >= conic.n_shared]
    numbers = np.r_[np.abs(conic.offset) / size, shared, own]
    return bool((np.abs(np.log2(numbers[numbers > 0])) <= np.log2(_MODERATE)).all())


def _row_sizes(magnitudes: Sparse) -> Floats:
    """Return a size between each row's largest entry and its sum: 1 for a sum, and for a mean."""
    largest, is_used = np.zeros(magnitudes.shape[0]), np.diff(magnitudes.indptr) > 0
    largest[is_used] = np.maximum.reduceat(magnitudes.data, magnitudes.indptr[:-1][is_used])
    return np.clip(1.0, largest, magnitudes.sum(axis=1))


class _ConeScalings(NamedTuple):
    """The scalings of the rows that map each cone to itself."""

    #: Takes the rows u + v and u − v of a rotated second-order cone to u and v.
    rotation: Sparse
    inverse_rotation: Sparse
    #: Maps a free exponent for each row to those that the rotated rows get.
    exponents: Sparse
    #: For each row, the first of those that have the same factor.
    leaders: Indices


def _cone_scalings(conic: Conic, rows: Sparse) -> _ConeScalings:
    """Return the allowed scalings. Each row's exponent is a weighted mean of two free ones."""
    size = rows.shape[0]
    numbers, rotated = np.arange(size), np.empty(0, np.intp)
    first, second, leaders = np.tile(numbers, (3, 1))
    shares = np.full(size, 0.5)
    for cones in conic.cones:
        heads = cones.start + cones.heads
        if cones.kind == "power":
            first[heads + 2], second[heads + 2] = heads, heads + 1
            shares[heads + 2] = cones.exponents
        elif cones.kind == "exponential":
            first[heads] = second[heads] = heads + 1
        else:
            first[cones.rows] = second[cones.rows] = leaders[cones.rows] = heads.repeat(cones.sizes)
        if cones.kind == "second-order":
            rotated = _rotated(rows, heads[cones.sizes > 2])
            is_rotated = np.isin(leaders, rotated)
            second, leaders = second + is_rotated, leaders + 2 * is_rotated
            for each in rotated, rotated + 1:
                first[each] = second[each] = leaders[each] = each
    ends = np.tile(numbers, 2), np.r_[first, second]
    exponents = sparse.csr_array((np.r_[shares, 1 - shares], ends), (size, size))
    pairs = np.r_[rotated, rotated + 1], np.r_[rotated + 1, rotated]
    inverse = sparse.diags_array(np.where(np.isin(numbers, rotated + 1), -1.0, 1.0), format="csr")
    inverse += sparse.csr_array((np.ones(len(pairs[0])), pairs), (size, size))
    rotation = by_rows(np.where(np.isin(numbers, pairs[0]), 0.5, 1.0), inverse)
    return _ConeScalings(rotation, inverse, exponents, leaders)


def _rotated(rows: Sparse, heads: Indices) -> Indices:
    """Return the heads of the cones that begin with u + v and u − v, with no variable in both."""
    first, second = rows[heads], rows[heads + 1]
    parts = (abs(first) - abs(second))[:, 1:], first + second, first - second
    unlike, u, v = (abs(each).sum(axis=1) for each in parts)
    has_variables = abs(first[:, 1:]).sum(axis=1) > 0
    return heads[(unlike == 0) & has_variables & (u > 0) & (v > 0)]


def _exponents(conic: Conic, sizes: Sparse, scalings: _ConeScalings) -> Floats:
    """Return the free exponent of each row, and then that of each own variable's unit.

    The offset and the shared variables have no unit to choose, and count as one entry.
    """
    n_fixed, leaders = 1 + conic.n_shared, scalings.leaders
    fixed, shared = np.zeros((2, len(leaders)))
    np.maximum.at(fixed, leaders, _row_sizes(sizes[:, :n_fixed]))
    np.maximum.at(shared, leaders, sizes[:, 1:n_fixed].sum(axis=1))
    fixed[_exponential_heads(conic)] = 0.0  # An exponent has no unit.
    anchored, own = np.flatnonzero(fixed), sizes[:, n_fixed:].tocoo()
    own.eliminate_zeros()
    places = len(anchored) + np.arange(own.nnz), own.col
    on_own = sparse.csr_array((np.ones(own.nnz), places), (len(anchored) + own.nnz, conic.n_own))
    equations = sparse.hstack([scalings.exponents[np.r_[anchored, own.row]], on_own], format="csr")
    weights = np.r_[
        np.where(shared[anchored] > 0, 1.0, _WEIGHT_OF_A_BOUND),
        np.bincount(leaders[own.row])[leaders[own.row]] ** -0.5,
    ]
    logarithms = np.log2(np.r_[fixed[anchored], own.data])
    return _least_squares(by_rows(weights, equations), -weights * logarithms)


def _exponential_heads(conic: Conic) -> Indices:
    found = (each.start + each.heads for each in conic.cones if each.kind == "exponential")
    return next(found, np.empty(0, np.intp))


def _least_squares(matrix: Sparse, values: Floats) -> Floats:
    lengths = np.sqrt((matrix * matrix).sum(axis=0))
    scales = 1 / np.where(lengths > 0, lengths, 1.0)
    limits = {"atol": 1e-10, "btol": 1e-10, "iter_lim": _MAX_ITERATIONS}
    return scales * lsqr(matrix @ sparse.diags_array(scales), values, **limits)[0]
