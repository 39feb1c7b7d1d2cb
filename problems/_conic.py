"""Convex functions as numbers: rows in boxes and cones, and a linear and a quadratic part."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal, Self

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Indices, Mask, Sparse
from lapmcm.problems._functions import FunctionRows
from lapmcm.problems._rows import Rows, compute_row_costs

#: The x of a compiled term holds f, λ, these scalars, and then the term's own variables.
SHARED_SCALARS = ("b", "eta", "kernel_norm")
_TINY = 1e-150
#: A variable more than this many times as large as f has its error measured against its own size.
_LARGE_VARIABLE = 100

ConeKind = Literal["second-order", "exponential", "power", "semidefinite"]


@dataclass(frozen=True, eq=False)
class Cones:
    """Cones of one kind, one after the other on consecutive rows.

    Attributes
    ----------
    kind : {"second-order", "exponential", "power", "semidefinite"}
        They hold (h, v) with h ≥ ‖v‖; (x, y, z) with y·exp(x/y) ≤ z; (x, y, z) with
        x^α y^(1−α) ≥ abs(z); and a lower triangle by columns, times √2 off the diagonal.
    start : int
        The first row.
    sizes : ndarray
        The number of rows of each.
    exponents : ndarray or None
        α, for each power cone.
    """

    kind: ConeKind
    start: int
    sizes: Indices
    exponents: Floats = None

    @cached_property
    def rows(self) -> slice:
        """The rows of all of them."""
        return slice(self.start, self.start + int(self.sizes.sum()))

    @cached_property
    def heads(self) -> Indices:
        """The first row of each, counted from ``start``."""
        return np.cumsum(self.sizes) - self.sizes

    def moved(self, n_rows: int) -> "Cones":
        """Return the same cones, this many rows further down."""
        return replace(self, start=self.start + n_rows)

    def inside(self, values: Floats) -> Floats:
        """Return the values if they lie in the cones, and else near ones that do."""
        values = values.copy()
        match self.kind:
            case "second-order":
                heads, values[self.heads] = values[self.heads], 0.0
                lengths = np.sqrt(np.add.reduceat(values**2, self.heads))
                values[self.heads] = np.maximum(heads, lengths)
            case "exponential":
                x, y, z = values.reshape(-1, 3).T
                y[:], z[:] = y.clip(min=_TINY), z.clip(min=_TINY)
                # Either raising z or lowering x reaches the cone. The smaller change is made.
                with np.errstate(over="ignore"):
                    on_z, on_x = y * np.exp(x / y) - z, x - y * np.log(z / y)
                z += np.where(on_z < on_x, on_z.clip(min=0), 0.0)
                x -= np.where(on_z < on_x, 0.0, on_x.clip(min=0))
            case "power":
                x, y, z = values.reshape(-1, 3).T
                x[:], y[:] = x.clip(min=0), y.clip(min=0)
                most = x**self.exponents * y ** (1 - self.exponents)
                z[:] = z.clip(-most, most)
            case "semidefinite":
                for part in np.split(values, self.heads[1:]):
                    unfold = unfolding(len(part))
                    order = round(unfold.shape[0] ** 0.5)
                    spectrum, vectors = np.linalg.eigh((unfold @ part).reshape(order, order))
                    part -= unfold.T @ (vectors * spectrum.clip(max=0) @ vectors.T).ravel()
        return values

    def dual_inside(self, multipliers: Floats) -> Floats:
        """Like :meth:`inside`, for the dual cones."""
        return self._mirrored(self.inside(self.mirrored(multipliers)), back=True)

    def mirrored(self, multipliers: Floats) -> Floats:
        """Return the image under the linear map that takes the dual cones to these."""
        return self._mirrored(multipliers, back=False)

    def _mirrored(self, values: Floats, back: bool) -> Floats:
        if self.kind not in ("exponential", "power"):
            return values
        x, y, z = values.reshape(-1, 3).T
        if self.kind == "exponential":
            return np.column_stack([-y, -x - y, z] if back else [x - y, -x, z]).ravel()
        shares = np.array([self.exponents, 1 - self.exponents]) ** (1 if back else -1)
        return np.column_stack([x * shares[0], y * shares[1], z]).ravel()


@lru_cache(8)
def unfolding(size: int) -> Sparse:
    """Return the map from the rows of a semidefinite cone to its flattened matrix."""
    order = round((np.sqrt(8 * size + 1) - 1) / 2)
    first, second = np.triu_indices(order)
    entries = np.tile(np.where(first == second, 0.5, np.sqrt(0.5)), 2)
    places = np.r_[first * order + second, second * order + first], np.tile(np.arange(size), 2)
    return sparse.csr_array((entries, places), shape=(order**2, size))


@dataclass(frozen=True, eq=False)
class Conic(Rows):
    """A convex function of x, with t = e − Gx::

        constant + cᵀx + ½ xᵀPx + Σⱼ max { zⱼtⱼ − ridgeⱼ zⱼ²/2 : lowerⱼ ≤ zⱼ ≤ upperⱼ }

    A row with an infinite bound and no ridge is thus an inequality, and with two an equality.
    The rows of ``cones`` have the bounds of an equality, but ask only that −t lie in the cone.

    Attributes
    ----------
    operator, offset : sparse array and ndarray
        G and e.
    lower, upper, ridge : ndarray
    cones : tuple of Cones
    linear, quadratic, constant : ndarray, sparse array and float
        c, P and the constant.
    n_own : int
        How many entries at the end of x are variables of its own, which are minimised over.
    functions : tuple of FunctionRows
        Rows whose bounds are 0, and whose cost is given by a prox or a gradient instead.
    """

    cones: tuple[Cones, ...]
    linear: Floats
    quadratic: Sparse
    constant: float
    n_own: int
    functions: tuple[FunctionRows, ...] = field(default=(), kw_only=True)

    @property
    def n_shared(self) -> int:
        """The number of entries of x before its own variables."""
        return len(self.linear) - self.n_own

    @cached_property
    def in_cones(self) -> Mask:
        """Which rows belong to a cone."""
        mask = np.zeros(len(self.offset), dtype=bool)
        for cones in self.cones:
            mask[cones.rows] = True
        return mask

    @cached_property
    def is_used(self) -> Mask:
        """Which entries of x it depends on."""
        mask = self.linear != 0
        mask[np.r_[self.operator.indices, self.quadratic.indices]] = True
        return mask

    def cost(self, x: Floats) -> tuple[float, Floats]:
        """Return the cost without the constraints, and by how much each row violates them."""
        cost, violations = self.varying_cost(x)
        return self.constant + cost, violations

    def varying_cost(self, x: Floats) -> tuple[float, Floats]:
        """Like :meth:`cost`, without the constant, since adding a large one loses digits."""
        t = self.offset - self.operator @ x
        allowed = t.clip(*self.domain)
        cost = self.linear @ x + x @ (self.quadratic @ x) / 2
        cost += compute_row_costs(allowed, self.lower, self.upper, self.ridge)
        for cones in self.cones:
            allowed[cones.rows] = -cones.inside(-t[cones.rows])
        for each in self.functions:
            value, allowed[each.rows] = each.cost(t[each.rows])
            cost += value
        return float(cost), np.abs(t - allowed)

    def estimate_cost(self, size: float) -> float:
        """Return about what it costs if each variable and each row's t has this size."""
        slopes = np.maximum(self.upper, -self.lower)
        is_soft = np.isfinite(slopes) | (self.ridge > 0)
        slopes = slopes[is_soft]
        cost = compute_row_costs(np.full(len(slopes), size), -slopes, slopes, self.ridge[is_soft])
        for rows in self.functions:
            point = np.full(rows.rows.stop - rows.start, size)
            rise = abs(rows.function.value(point) - rows.function.value(0 * point))
            cost += rows.weight * rise if np.isfinite(rise) else 0.0
        return float(cost + size * np.abs(self.linear).sum() + size**2 * self.quadratic.trace())

    def relative_violation(self, violations: Floats, sizes: Floats) -> float:
        """Return the largest violation, as a share of what variables of these sizes add to its row.

        A factor on a row does not change that.
        """
        units = self.largest_in_cone(self.magnitudes @ sizes)
        return float((violations / np.where(units > 0, units, 1.0)).max(initial=0.0))

    @cached_property
    def magnitudes(self) -> Sparse:
        """The absolute values of G."""
        return abs(self.operator)

    def largest_in_cone(self, values: Floats) -> Floats:
        """Return a value for each row, where those of a cone all get their largest."""
        values = values.copy()
        for each in self.cones:
            values[each.rows] = np.maximum.reduceat(values[each.rows], each.heads).repeat(
                each.sizes
            )
        return values

    def times(self, weight: float) -> Self:
        """Return a positive multiple of the function."""
        names = ("lower", "upper", "linear", "quadratic", "constant")
        weighted = {name: weight * getattr(self, name) for name in names}
        functions = tuple(replace(each, weight=weight * each.weight) for each in self.functions)
        return replace(self, ridge=self.ridge / weight, functions=functions, **weighted)

    def plus(self, other: "Conic") -> Self:
        """Return the sum with a function that has no own variables, cones or quadratic."""
        below = other.operator
        if self.n_own:
            below = below.copy()
            below.resize(len(other.offset), len(self.linear))
        names = ("offset", "lower", "upper", "ridge")
        rows = {name: np.r_[getattr(self, name), getattr(other, name)] for name in names}
        functions = (function.moved(len(self.offset)) for function in other.functions)
        return replace(
            self,
            operator=sparse.vstack([self.operator, below], "csr") if len(self.offset) else below,
            linear=self.linear + np.pad(other.linear, (0, self.n_own)),
            constant=self.constant + other.constant,
            functions=(*self.functions, *functions),
            **rows,
        )

    def through(self, matrix: Sparse, n_own: int) -> Self:
        """Return the function of x′, where x = matrix @ x′."""
        operator, quadratic = self.operator @ matrix, matrix.T @ self.quadratic @ matrix
        changed = {"operator": operator.tocsr(), "quadratic": quadratic.tocsr()}
        return replace(self, linear=self.linear @ matrix, n_own=n_own, **changed)


def value_size(targets: Floats, epsilon: float | None) -> float:
    """Return how large f will be: the spread of the targets, or in an ε-tube the margin."""
    spread = (np.nanmax(targets) - np.nanmin(targets)) / 2 or np.nanmax(np.abs(targets))
    return float(spread) if spread and epsilon is None else 1.0


def variable_sizes(x: Floats, targets: Floats, epsilon: float | None) -> Floats:
    """Return what each variable's error is measured against: f's size, unless it is far larger."""
    return np.maximum(value_size(targets, epsilon), np.abs(x) / _LARGE_VARIABLE)


@dataclass(frozen=True, eq=False)
class Column(Conic):
    """All blocks and conic terms in one column of the targets, as a function of x = (f, s, u).

    So t = e − Af − Bs − Cu, with the terms' own variables u. If a term reads λ, that follows f.

    Attributes
    ----------
    operator, offset, lower, upper, ridge, cones, linear, quadratic, constant, n_own, functions
        As in :class:`Conic`. Without conic terms, there are no cones, c, P or u.
    n_scalars : int
    spans, own_spans : dict of str to slice
        The rows of each block or conic term, and the latter's part of u.
    """

    n_scalars: int
    spans: Mapping[str, slice]
    own_spans: Mapping[str, slice]

    @property
    def n_values(self) -> int:
        """The number of entries of x before the scalars."""
        return self.n_shared - self.n_scalars

    @cached_property
    def on_values(self) -> Sparse:
        """A, the operator's columns for f."""
        return self.operator[:, : self.n_values]

    @cached_property
    def transposed(self) -> Sparse:
        """The operator's transpose."""
        return self.operator.T

    @cached_property
    def on_scalars(self) -> Floats:
        """B, the operator's columns for the scalars."""
        entries = np.zeros((len(self.offset), self.n_scalars))
        entries[self.with_scalars] = self.on_held_scalars
        return entries

    @property
    def with_scalars(self) -> Indices:
        """The rows in which B is not zero."""
        return self._scalar_rows[0]

    @property
    def on_held_scalars(self) -> Floats:
        """B on the rows ``with_scalars``."""
        return self._scalar_rows[1]

    @cached_property
    def _scalar_rows(self) -> tuple[Indices, Floats]:
        operator, columns = self.operator, self.operator.indices - self.n_values
        places = np.flatnonzero((columns >= 0) & (columns < self.n_scalars) & (operator.data != 0))
        rows, order = np.unique(operator.indptr.searchsorted(places, "right"), return_inverse=True)
        entries = np.zeros((len(rows), self.n_scalars))
        np.add.at(entries, (order, columns[places]), operator.data[places])
        return rows - 1, entries

    def split(self, multipliers: Floats) -> dict[str, Floats]:
        """Return the multipliers z by the name of their block, as a Solution takes them."""
        return {name: multipliers[span] for name, span in self.spans.items()}
