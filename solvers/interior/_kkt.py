"""The KKT conditions of the central path, and the Newton system that linearises them."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from lapmcm._linalg import Solve, compact, long_rows
from lapmcm._utils import Floats
from lapmcm.problems import Column, Form
from lapmcm.solvers.interior.cones import Orthant, cones_of
from lapmcm.solvers.linear_systems import Basis, Curvature

#: A row's weight in the Newton matrix is at most that of a bound on the central path whose
#: multiplier is this many times the typical one.
_MAX_MULTIPLIER_RATIO = 30
#: An equality weighs no more than a bound with this slack, or rounding would freeze its variables.
_MIN_SLACK = 1e-6


class Variables(NamedTuple):
    """A primal-dual point, or a direction.

    x is the model and z holds the rows' multipliers. Each finite bound on z has a slack, the
    distance of z from it, and a dual variable. The cones follow: there ``slacks`` is z itself,
    which lies in the dual cone, and ``duals`` is the cone's primal variable s.
    """

    x: Floats
    z: Floats
    slacks: Floats
    duals: Floats

    def moved(self, length: float, direction: "Variables") -> "Variables":
        return Variables(
            *(value + length * step for value, step in zip(self, direction, strict=True))
        )


class KKTConditions:
    """The equations of the central path, with v = (f, s, u) = Bx and t = e − Gv.

    aNx + Bᵀ(Qv + costs − Gᵀz) = 0,  t − ridge z + Σ ± dual = 0,  slack · dual = μ
    """

    def __init__(self, form: Form, rows: Column, basis: Basis) -> None:
        self.rows = rows
        self.basis = basis
        self.kernel_weight = form.kernel_weight
        self.is_conic = bool(form.conics)
        self.transposed = compact(rows.operator.T)
        self.quadratic, self.costs = form.smooth_part(rows)

        has_lower, has_upper = np.isfinite(rows.lower), np.isfinite(rows.upper)
        self.equalities = np.flatnonzero(
            ~(has_lower | has_upper | rows.in_cones) & (rows.ridge == 0)
        )
        self.bounded = np.r_[*map(np.flatnonzero, (has_lower, has_upper, rows.in_cones))]
        counts = has_lower.sum(), has_upper.sum(), rows.in_cones.sum()
        self.sides = np.repeat([1.0, -1.0, 1.0], counts)
        self._bounds = np.r_[rows.lower[has_lower], rows.upper[has_upper], np.zeros(counts[2])]
        self.cones = [Orthant(sum(counts[:2])), *cones_of(rows)]
        ends = np.cumsum([0, sum(counts[:2]), *(each.sizes.sum() for each in rows.cones)])
        self.spans = list(map(slice, ends[:-1], ends[1:]))
        self.cone_operators = [rows.operator[each.rows] for each in rows.cones]
        self.degree = sum(each.degree for each in self.cones)
        self.sizes = _multiplier_sizes(form, rows)
        # A squared loss on small targets has small multipliers. An equality's usual weight would
        # outweigh them and freeze f.
        is_smooth = rows.ridge > 0
        if pull := np.abs(rows.offset[is_smooth] / rows.ridge[is_smooth]).sum():
            self.sizes[self.equalities] = self.sizes[self.equalities].clip(max=pull)
        # A sparse factor takes a long row as an update, which loses digits to the row's weight.
        # Without bounds no other weight grows along the path, so a still lighter one serves.
        self._lengths = np.ones(len(rows.offset))
        if form.column_kernel.is_sparse and self.is_conic and len(long := long_rows(rows.operator)):
            norms = linalg.norm(rows.operator[long], 2 if self.degree else 1, axis=1)
            self._lengths[long] = np.square(norms).clip(min=1)
        self.scale = np.abs(rows.offset).max(initial=0) or 1.0
        self.step_fraction = min(each.step_fraction for each in self.cones)

    @cached_property
    def variable_scale(self) -> float:
        """The size that the variables need in order to cancel any row's offset."""
        row_norms = abs(self.rows.operator).sum(axis=1)
        ratios = np.abs(self.rows.offset[row_norms > 0]) / row_norms[row_norms > 0]
        return ratios.max(initial=self.scale)

    def multiply_norm(self, x: Floats) -> Floats:
        """Return aNx."""
        return self.basis.multiply_norm(x, self.kernel_weight)

    def start(self) -> Variables:
        """Return x = 0, with multipliers of about the size that each term will need."""
        rows, sizes = self.rows, self.sizes
        has_lower, has_upper = np.isfinite(rows.lower), np.isfinite(rows.upper)
        ends = np.where(has_lower, rows.lower, 0) + np.where(has_upper, rows.upper, 0)
        z = np.where(has_lower & has_upper, ends / 2, ends + (1.0 * has_lower - has_upper) * sizes)
        duals = self.scale + (-self.sides * rows.offset[self.bounded]).clip(min=0)
        for place, cone, span in zip(rows.cones, self.cones[1:], self.spans[1:], strict=True):
            z[place.rows], duals[span] = sizes[place.rows] * cone.unit, self.scale * cone.unit
        return Variables(np.zeros(self.basis.size), z, self.slacks(z), duals)

    def slacks(self, z: Floats) -> Floats:
        """Return the distance of z from each of its finite bounds, followed by z in the cones."""
        return self.sides * (z[self.bounded] - self._bounds)

    def nearest(self, x: Floats, z: Floats) -> Variables:
        """Return the point on the boundary that has this x and z. It does not handle cones."""
        rows = self.rows
        z = z.clip(rows.lower, rows.upper)
        t = rows.offset - rows.operator @ self.basis.compute_values(x) - rows.ridge * z
        return Variables(x, z, self.slacks(z), (-self.sides * t[self.bounded]).clip(min=0))

    def max_step(self, point: Variables, direction: Variables) -> float:
        """Return the longest step, up to 1, that stays inside all cones."""
        parts = *point[2:], *direction[2:]
        pairs = zip(self.cones, self.spans, strict=True)
        return min(cone.max_step(*(each[span] for each in parts)) for cone, span in pairs)

    def min_regularization(self, point: Variables) -> Floats:
        """Return each row's least ridge, which regularises the Newton matrix but not the problem.

        It gives equalities a finite weight, and keeps rows whose bounds are far away from
        dominating the matrix.
        """
        z, rows = np.abs(point.z), self.equalities
        mu = point.slacks @ point.duals / max(self.degree, 1)
        ridge = np.full(len(z), mu / max(z.max(initial=0.0), self.sizes.max(initial=0.0)) ** 2)
        sizes = np.maximum(z[rows], self.sizes[rows])
        ridge[rows] = np.maximum(mu / sizes, _MIN_SLACK * self.scale) / sizes
        return ridge * self._lengths / _MAX_MULTIPLIER_RATIO**2

    def sum_by_row(self, per_bound: Floats) -> Floats:
        """Return each row's sum over its bounds."""
        size = len(per_bound)
        return np.bincount(self.bounded[:size], per_bound, minlength=len(self.rows.offset))


def _multiplier_sizes(form: Form, rows: Column) -> Floats:
    """Return an estimate of each row's multiplier: its term's cost, or 1 / the term's rows."""
    n_margins = len(form.labeled) / form.width * (1 + ("eta" in form.scalars))
    sizes = np.full(len(rows.offset), 1 / n_margins)
    for name, span in rows.spans.items():
        costs = np.abs(rows.linear[rows.n_shared :][rows.own_spans.get(name, slice(0))])
        if name in form.conics or form.blocks[name].kind == "operator":
            share = 1 / max(span.stop - span.start, 1)
            sizes[span] = costs[costs > 0].mean() if costs.any() else share
    return sizes


class NewtonSystem:
    """The KKT conditions linearised at a point, and reduced to a system in dx alone."""

    def __init__(self, conditions: KKTConditions, point: Variables) -> None:
        self._conditions = conditions
        rows = conditions.rows
        basis = conditions.basis
        x, z, slacks, duals = point
        pairs = zip(conditions.cones, conditions.spans, strict=True)
        self._scalings = [cone.scaling(slacks[span], duals[span]) for cone, span in pairs]
        self._cones = list(zip(rows.cones, conditions.spans[1:], self._scalings[1:], strict=True))
        self._dual_over_slack = 1 / self._scalings[0].diagonal

        inverse_weights = rows.ridge + conditions.sum_by_row(self._dual_over_slack) + rows.in_cones
        if conditions.is_conic:
            inverse_weights = np.maximum(inverse_weights, conditions.min_regularization(point))
        self._diagonal = 1 / inverse_weights
        operator, transposed, weights = rows.operator, conditions.transposed, self._diagonal
        if self._cones:
            for place, _, scaling in self._cones:
                weights[place.rows] = scaling.diagonal
            mixed = [
                each.mixing @ block
                for each, block in zip(self._scalings[1:], conditions.cone_operators, strict=True)
            ]
            operator = sparse.vstack([operator, *mixed], format="csr")
            weights = np.concatenate([weights, *(each.weights for each in self._scalings[1:])])
            transposed = operator.T
        self.curvature = Curvature(conditions.quadratic, operator, transposed, weights)

        values = basis.compute_values(x)
        self._row_residual = rows.offset - rows.operator @ values - rows.ridge * z
        self._row_residual += conditions.sum_by_row(conditions.sides * duals)
        dual_residual = conditions.transposed @ z - conditions.quadratic @ values - conditions.costs
        self._dual_residual = basis.apply_adjoint(dual_residual) - conditions.multiply_norm(x)
        self._residual_dz = self._apply_weights(self._row_residual)

    def corrector_rhs(self, target_mu: float, predictor: Variables) -> Floats:
        """Return the right-hand side of Mehrotra's corrector."""
        pairs = zip(self._scalings, self._conditions.spans, strict=True)
        dz, ds = predictor[2:]
        return np.concatenate(
            [each.corrector_rhs(target_mu, dz[span], ds[span]) for each, span in pairs]
        )

    def centrality_rhs(self, target_mu: float, direction: Variables, length: float) -> Floats:
        """Return Gondzio's addition to the right-hand side, for a step of this length."""
        pairs = zip(self._scalings, self._conditions.spans, strict=True)
        dz, ds = length * direction.slacks, length * direction.duals
        return np.concatenate(
            [each.centrality_rhs(target_mu, dz[span], ds[span]) for each, span in pairs]
        )

    def direction(self, solve: Solve, rhs: Floats) -> Variables:
        """Return the Newton direction for which d_slacks + W d_duals = rhs."""
        conditions, boxes = self._conditions, self._conditions.spans[0]
        dz = conditions.sum_by_row(conditions.sides[boxes] * self._dual_over_slack * rhs[boxes])
        dz = self._diagonal * dz + self._residual_dz
        for place, span, _ in self._cones:
            dz[place.rows] += rhs[span]
        dx = solve(self._dual_residual + conditions.basis.apply_adjoint(conditions.transposed @ dz))
        return self._back_substitute(dx, dz, rhs, self._row_residual)

    def refined(self, solve: Solve, direction: Variables) -> Variables:
        """Return the direction after one round of iterative refinement."""
        conditions = self._conditions
        basis = conditions.basis
        quadratic = conditions.quadratic @ basis.compute_values(direction.x)
        change = basis.apply_adjoint(conditions.transposed @ direction.z - quadratic)
        dx = solve(self._dual_residual + change - conditions.multiply_norm(direction.x))
        zeros = np.zeros_like(direction.z)
        return direction.moved(1.0, self._back_substitute(dx, zeros, 0 * direction.duals, zeros))

    def _back_substitute(
        self, dx: Floats, dz: Floats, rhs: Floats, row_residual: Floats
    ) -> Variables:
        """Return the whole direction, given dx and the part of dz that does not depend on it."""
        conditions, boxes = self._conditions, self._conditions.spans[0]
        moved = conditions.rows.operator @ conditions.basis.compute_values(dx)
        dz = dz - self._apply_weights(moved)
        d_slacks = conditions.sides * dz[conditions.bounded]
        d_duals = [self._dual_over_slack * (rhs[boxes] - d_slacks[boxes])]
        d_duals += [moved[place.rows] - row_residual[place.rows] for place, _, _ in self._cones]
        return Variables(dx, dz, d_slacks, np.concatenate(d_duals))

    def _apply_weights(self, vector: Floats) -> Floats:
        """Return W times the vector."""
        product = self._diagonal * vector
        for place, _, scaling in self._cones:
            product[place.rows] += scaling.mixed(vector[place.rows])
        return product
