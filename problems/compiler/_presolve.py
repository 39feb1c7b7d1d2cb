"""Eliminate a conic function's own variables, wherever their best values have a closed form.

CVXPY writes |t|, a hinge, a square or Huber's function with auxiliary variables and constraints.
The rules here turn each back into a single row of a :class:`Conic`, however it was written.
A row that is in no cone is called a box, since its multiplier z lies in [lower, upper].
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from lapmcm._linalg import by_rows, long_rows
from lapmcm._utils import Floats, Indices, Mask, Matrix, Sparse
from lapmcm.problems._conic import Conic
from lapmcm.problems._rows import Rows, compute_row_costs

_MOST_ROUNDS = 12
#: The most nonzero entries that the substitution of one variable may add.
_MOST_FILL = 100
#: A row loses one variable in each round, so rows with more candidates are left alone.
_MOST_CANDIDATES_IN_A_ROW = 8
_ROUNDING = 1e-14


@dataclass(frozen=True, eq=False)
class Presolved:
    """A function with fewer own variables, and the maps between it and the original."""

    conic: Conic
    #: Maps the original multipliers, followed by the original x, to the multipliers of ``conic``.
    dual_map: Sparse
    #: Which entries of the original x are left.
    is_kept: Mask
    eliminations: list[tuple[Indices, Callable[[Floats], Floats]]]

    def postsolve(self, x: Floats) -> Floats:
        """Return the original x, with each eliminated variable at its best value."""
        whole = np.zeros(len(self.is_kept))
        whole[self.is_kept] = x
        for variables, best in reversed(self.eliminations):
            whole[variables] = best(whole)
        return whole


def presolve(conic: Conic) -> Presolved:
    """Return the same function of the shared variables, with as few own ones as the rules leave."""
    if not (conic.n_own or len(conic.offset)):
        size = len(conic.linear)
        return Presolved(conic, sparse.csr_array((0, size)), np.ones(size, dtype=bool), [])
    reduction = _Reduction(conic)
    for _ in range(_MOST_ROUNDS):
        rules = (_fix_single_rows, _merge_pairs, _resolve_maxima, _square_norms)
        # Substitution destroys the patterns that the other rules match, so it comes last.
        if not (sum(rule(reduction) for rule in rules) or _substitute(reduction)):
            break
    _drop_constant_rows(reduction)
    return Presolved(*reduction.to_conic(), reduction.is_kept, reduction.eliminations)


@dataclass(frozen=True, eq=False)
class MappedRows(Rows):
    """Rows that each have their row of ``Presolved.dual_map``."""

    dual_map: Sparse

    def __iter__(self) -> Iterator[Matrix]:
        return iter((self.operator, self.offset, self.lower, self.upper, self.ridge, self.dual_map))

    @classmethod
    def stack(cls, *parts: "MappedRows") -> "MappedRows":
        def join(arrays: tuple[Matrix, ...]) -> Matrix:
            is_sparse = sparse.issparse(arrays[0])
            return sparse.vstack(arrays, "csr") if is_sparse else np.concatenate(arrays)

        return cls(*map(join, zip(*parts, strict=True)))

    @property
    def lengths(self) -> Indices:
        return np.diff(self.operator.indptr)

    def at(self, x: Floats) -> Floats:
        return self.offset - self.operator @ x

    def take(self, chosen: Indices | Mask) -> "MappedRows":
        indices = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        if np.array_equal(indices, np.arange(len(self.offset))):
            return self
        return MappedRows(*(array[indices] for array in self))

    def scaled(self, factors: Floats) -> "MappedRows":
        """Return rows of the same cost, whose t is this many times as large."""
        ends = self.lower / factors, self.upper / factors
        limits = np.minimum(*ends), np.maximum(*ends), self.ridge * factors**2
        operator, dual_map = by_rows(factors, self.operator), by_rows(1 / factors, self.dual_map)
        return MappedRows(operator, factors * self.offset, *limits, dual_map)


class _Reduction:
    """A conic function that the rules change in place. Variables keep their indices throughout."""

    def __init__(self, conic: Conic) -> None:
        n_rows, size = conic.operator.shape
        self.is_own = np.arange(size) >= conic.n_shared
        self.is_kept = np.ones(size, dtype=bool)
        self.linear, self.constant = conic.linear.copy(), conic.constant
        self.cones = list(conic.cones)
        #: The variables that each step eliminated, and the function from x to their best values.
        self.eliminations: list[tuple[Indices, Callable[[Floats], Floats]]] = []

        sources = sparse.eye_array(n_rows + size, format="csr")
        limits = conic.lower, conic.upper, conic.ridge
        rows = MappedRows(conic.operator, conic.offset, *limits, sources[:n_rows])
        self.in_cones = rows.take(conic.in_cones)
        # The square of an own variable becomes a box, so that the rules on boxes apply to it.
        curvatures = conic.quadratic.diagonal()
        is_square = self.is_own & (np.diff(conic.quadratic.indptr) == 1) & (curvatures > 0)
        picks, own = sparse.eye_array(size, format="csr")[is_square], curvatures[is_square]
        free, dual_map = np.full(len(own), np.inf), by_rows(-own, sources[n_rows:][is_square])
        squares = MappedRows(picks, 0 * own, -free, free, 1 / own, dual_map)
        self.boxes = MappedRows.stack(rows.take(~conic.in_cones), squares)
        self.quadratic = by_rows(1.0 * ~is_square, conic.quadratic)
        self.quadratic.eliminate_zeros()

    def counts(self, rows: MappedRows) -> Indices:
        """Return in how many of the rows each variable occurs."""
        return np.bincount(rows.operator.indices, minlength=len(self.linear))

    @property
    def is_in_quadratic(self) -> Mask:
        return np.diff(self.quadratic.indptr) > 0

    def find_variables(self, count: int, is_eligible: Mask) -> tuple[Indices, Indices, Floats]:
        """Return own variables that are in this many boxes, those rows, and their entries there."""
        variables = np.flatnonzero(self.is_own & is_eligible & (self.counts(self.boxes) == count))
        columns = self.boxes.operator[:, variables].tocsc()
        return variables, columns.indices.reshape(-1, count), columns.data.reshape(-1, count)

    def disjoint(self, places: Indices, is_eligible: Mask) -> Mask:
        """Return which of the candidates to take, so that no two share a row."""
        numbers, first = np.arange(len(places)), np.full(len(self.boxes.offset), len(places))
        counts = np.bincount(places[is_eligible].ravel(), minlength=len(first))
        is_short = counts <= _MOST_CANDIDATES_IN_A_ROW
        is_eligible = is_eligible & is_short[places].all(axis=1)
        np.minimum.at(first, places[is_eligible], numbers[is_eligible, None])
        return (first[places] == numbers[:, None]).all(axis=1)

    def solve_for(self, variables: Indices, places: Indices, entries: Floats) -> MappedRows:
        """Return the rows as T, where t = T − u for each one's variable u."""
        rows = self.boxes.take(places).scaled(1 / entries)
        rows.operator.data[rows.operator.indices == variables.repeat(rows.lengths)] = 0.0
        rows.operator.eliminate_zeros()
        return rows

    def eliminate(
        self,
        variables: Indices,
        best: Callable[[Floats], Floats],
        places: Indices,
        *added: MappedRows,
    ) -> bool:
        """Replace the boxes at ``places`` by ``added``, and tell whether any variable went."""
        if len(variables):
            is_left = np.ones(len(self.boxes.offset), dtype=bool)
            is_left[places] = False
            self.boxes = MappedRows.stack(self.boxes.take(is_left), *added)
            self.is_kept[variables], self.linear[variables] = False, 0.0
            self.eliminations.append((variables, best))
        return len(variables) > 0

    def to_conic(self) -> tuple[Conic, Sparse]:
        """Return the function of the variables that are left, and its rows' ``dual_map``."""
        *rows, dual_map = MappedRows.stack(self.boxes, self.in_cones)
        starts = len(self.boxes.offset) + np.cumsum([0, *(c.sizes.sum() for c in self.cones)])
        cones = tuple(replace(each, start=int(starts[k])) for k, each in enumerate(self.cones))
        operator, offset, lower, upper, ridge = rows
        smooth = self.linear, self.quadratic, float(self.constant)
        whole = Conic(operator, offset, lower, upper, ridge, cones, *smooth, 0)
        picks = sparse.eye_array(len(self.linear), format="csr")[:, self.is_kept]
        return whole.through(picks, int((self.is_own & self.is_kept).sum())), dual_map


def _is_only_in_boxes(reduction: _Reduction) -> Mask:
    """Return which variables are in no cone, and not in the quadratic."""
    return ~reduction.is_in_quadratic & (reduction.counts(reduction.in_cones) == 0)


def _substitute(reduction: _Reduction) -> bool:
    """Solve each short equality for a variable that is in no other equality, and substitute it."""
    boxes = reduction.boxes
    is_equality = np.isinf(boxes.lower) & np.isinf(boxes.upper) & (boxes.ridge == 0)
    if not is_equality.any():
        return False
    equalities = boxes.take(is_equality)
    entries, counts = (
        equalities.operator.tocoo(),
        reduction.counts(boxes) + reduction.counts(reduction.in_cones),
    )
    fill = (counts[entries.col] - 2) * (equalities.lengths[entries.row] - 2)
    is_eligible = (reduction.is_own & (reduction.counts(equalities) == 1))[entries.col]
    is_eligible &= (fill <= _MOST_FILL) & ~np.isin(entries.row, long_rows(equalities.operator))
    order = np.lexsort((counts[entries.col], -np.abs(entries.data)))
    order = order[is_eligible[order]]
    chosen = order[np.unique(entries.row[order], return_index=True)[1]]
    variables, places = entries.col[chosen], np.flatnonzero(is_equality)[entries.row[chosen]]
    rows = reduction.solve_for(variables, places, entries.data[chosen])

    identity = sparse.eye_array(len(reduction.linear), format="csr")
    selection = identity[:, variables]
    matrix, shift = identity - selection @ (selection.T + rows.operator), selection @ rows.offset
    gradient = reduction.quadratic @ shift
    reduction.constant += (reduction.linear + gradient / 2) @ shift
    reduction.linear = (reduction.linear + gradient) @ matrix
    reduction.quadratic = sparse.csr_array(matrix.T @ reduction.quadratic @ matrix)
    reduction.boxes, reduction.in_cones = (
        replace(each, operator=each.operator @ matrix, offset=each.at(shift))
        for each in (boxes, reduction.in_cones)
    )
    return reduction.eliminate(variables, rows.at, places)


def _fix_single_rows(reduction: _Reduction) -> bool:
    """Eliminate variables in one row. Their cost fixes its multiplier, so the row is linear."""
    variables, places, entries = reduction.find_variables(1, _is_only_in_boxes(reduction))
    if len(variables) == 0:
        return False
    rows, z = (
        reduction.solve_for(variables, places[:, 0], entries[:, 0]),
        reduction.linear[variables],
    )
    chosen = reduction.disjoint(places, (rows.lower <= z) & (z <= rows.upper))
    rows, z = rows.take(chosen), z[chosen]
    reduction.constant += z @ (rows.offset - rows.ridge * z / 2)
    reduction.linear -= z @ rows.operator
    return reduction.eliminate(
        variables[chosen], lambda x: rows.at(x) - rows.ridge * z, places[chosen]
    )


def _merge_pairs(reduction: _Reduction) -> bool:
    """Eliminate variables in two rows. The multipliers sum to their cost, so one row is left."""
    variables, places, entries = reduction.find_variables(2, _is_only_in_boxes(reduction))
    if len(variables) == 0:
        return False
    first, second = (reduction.solve_for(variables, places[:, k], entries[:, k]) for k in (0, 1))
    cost = reduction.linear[variables]
    lower = np.maximum(first.lower, cost - second.upper)
    upper = np.minimum(first.upper, cost - second.lower)
    chosen = reduction.disjoint(places, lower < upper)
    first, second = first.take(chosen), second.take(chosen)
    cost, lower, upper = cost[chosen], lower[chosen], upper[chosen]
    operator, ridge = first.operator - second.operator, first.ridge + second.ridge
    offset = first.offset - second.offset + second.ridge * cost

    # The part of the remaining linear cost that is parallel to the row becomes a shift of its box.
    squares = (operator * operator).sum(axis=1)
    share = (second.operator * operator).sum(axis=1) / np.where(squares > 0, squares, 1.0)
    shift, across = share * cost, second.operator - by_rows(share, operator)
    is_across = (across * across).sum(axis=1) > _ROUNDING**2 * squares
    reduction.linear -= (cost * is_across) @ across
    reduction.constant += cost @ (second.offset - second.ridge * cost / 2)
    reduction.constant -= shift @ (offset + ridge * shift / 2)
    dual_map = by_rows(1 + share, first.dual_map) + by_rows(share, second.dual_map)
    merged = MappedRows(
        operator, offset + ridge * shift, lower + shift, upper + shift, ridge, dual_map
    )

    def best(x: Floats) -> Floats:
        t = offset - operator @ x
        z = np.where(ridge > 0, (t / np.where(ridge > 0, ridge, 1.0)).clip(lower, upper), 0.0)
        beyond = t - ridge * z  # This excess belongs to the row whose bound on z is active.
        is_first = np.where(beyond > 0, upper == first.upper, lower == first.lower)
        return first.at(x) - first.ridge * z - beyond * is_first

    return reduction.eliminate(variables[chosen], best, places[chosen], merged)


def _resolve_maxima(reduction: _Reduction) -> bool:
    """Turn g(u), where u ≥ a and u ≥ b, into rows on a and b, if b or a + b is constant.

    Then u has a least value m. If g is flat from m up to its kink, at most one of a and b is past
    that, and g(max(a, b)) is the sum of two one-sided rows.
    """
    variables, places, entries = reduction.find_variables(
        3, _is_only_in_boxes(reduction) & (reduction.linear == 0)
    )
    boxes = reduction.boxes
    lower, upper = boxes.lower[places], boxes.upper[places]
    near, far = np.where(entries > 0, [lower, upper], [upper, lower])
    is_floor = (near == 0) & np.isinf(far) & (boxes.ridge[places] == 0)
    is_alone = boxes.lengths[places] == 1
    is_shaped = (is_floor.sum(axis=1) == 2) & (is_floor | is_alone).all(axis=1)
    if not is_shaped.any():
        return False
    order = np.argsort(2 * ~is_floor + is_alone, axis=1)
    places, entries = (np.take_along_axis(each, order, 1)[is_shaped] for each in (places, entries))
    variables = variables[is_shaped]
    a, b, g = (reduction.solve_for(variables, places[:, k], entries[:, k]) for k in range(3))
    is_constant, is_opposite = b.lengths == 0, np.diff((a.operator + b.operator).indptr) == 0
    least = np.where(is_constant, b.offset, (a.offset + b.offset) / 2)
    is_flat = np.where(g.offset > least, g.upper == 0, (g.offset == least) & (g.upper >= 0))
    is_linear = (g.offset < least) & (g.ridge == 0) & np.isfinite(g.lower)
    chosen = reduction.disjoint(
        places, (is_constant | is_opposite) & (is_flat | is_linear) & (g.lower < 0)
    )
    a, b, g = (each.take(chosen) for each in (a, b, g))
    least, is_paired = least[chosen], ~is_constant[chosen]

    kink = np.maximum(g.offset, least)
    reduction.constant += compute_row_costs(
        (g.offset - least).clip(max=0), g.lower, g.upper, g.ridge
    )
    is_even = is_paired & (kink == least)  # Both kinks coincide, so one row holds both sides.
    lower, dual_map = (
        np.where(is_even, g.lower, 0.0),
        a.dual_map - by_rows(1.0 * is_even, b.dual_map),
    )
    first = MappedRows(a.operator, a.offset - kink, lower, -g.lower, g.ridge, dual_map)
    second = MappedRows(b.operator, b.offset - kink, 0 * kink, -g.lower, g.ridge, b.dual_map)
    added = first, second.take(is_paired & ~is_even)
    return reduction.eliminate(
        variables[chosen], lambda x: np.maximum(a.at(x), b.at(x)), places[chosen], *added
    )


def _square_norms(reduction: _Reduction) -> bool:
    """Turn u², where u ≥ ‖v‖, into the squares of v."""
    if not reduction.cones or reduction.cones[0].kind != "second-order":
        return False
    cones, rows = reduction.cones[0], reduction.in_cones
    is_eligible = (
        ~reduction.is_in_quadratic & (reduction.counts(rows) == 1) & (reduction.linear == 0)
    )
    variables, places, entries = reduction.find_variables(1, is_eligible)
    g = reduction.solve_for(variables, places[:, 0], entries[:, 0])
    is_square = (g.lengths == 0) & (g.offset == 0) & (g.ridge > 0) & np.isinf(g.lower)
    columns = rows.operator[:, variables].tocsc()
    heads, slopes = columns.indices, columns.data
    is_head = np.isin(heads, cones.heads) & (rows.lengths[heads] == 1) & (rows.offset[heads] == 0)
    chosen = np.flatnonzero(is_square & is_head & (slopes > 0))
    if len(chosen) == 0:
        return False
    chosen = chosen[np.argsort(heads[chosen])]
    is_gone = np.isin(cones.heads, heads[chosen])
    gone = np.flatnonzero(is_gone.repeat(cones.sizes))
    owners = np.arange(len(chosen)).repeat(cones.sizes[is_gone] - 1)
    tails = rows.take(np.setdiff1d(gone, cones.heads))
    tails = replace(tails, ridge=(g.ridge * slopes**2)[chosen][owners])
    reduction.in_cones = rows.take(np.setdiff1d(np.arange(len(rows.offset)), gone))
    reduction.cones[:1] = [] if is_gone.all() else [replace(cones, sizes=cones.sizes[~is_gone])]

    def best(x: Floats) -> Floats:
        return np.sqrt(np.bincount(owners, tails.at(x) ** 2, len(chosen))) / slopes[chosen]

    return reduction.eliminate(variables[chosen], best, places[chosen], tails)


def _drop_constant_rows(reduction: _Reduction) -> None:
    """Move rows without variables into the constant. A violated one stays, to be reported."""
    _, t, lower, upper, ridge, _ = rows = reduction.boxes
    is_met = (ridge > 0) | (t == 0) | np.isfinite(np.where(t > 0, upper, lower))
    gone = (rows.lengths == 0) & is_met
    reduction.constant += compute_row_costs(t[gone], lower[gone], upper[gone], ridge[gone])
    reduction.boxes = rows.take(~gone)
