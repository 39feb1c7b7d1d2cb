"""The Newton system of the augmented Lagrangian: aK⁻¹ + Q + Gᵀ ρJ G."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._linalg import Solve, compact, conjugate_gradients, squared
from lapmcm._utils import Floats
from lapmcm.problems import Form
from lapmcm.solvers.derivatives._cone_jacobians import build_mixing_pattern
from lapmcm.solvers.derivatives._linear_solvers import RESIDUAL_REDUCTION, LinearSolvers
from lapmcm.solvers.derivatives._multiplier_update import Jacobian, MultiplierUpdate
from lapmcm.solvers.derivatives._updated_factor import UpdatedFactor
from lapmcm.solvers.linear_systems import Curvature
from lapmcm.solvers.splitting import estimate_row_penalties

#: The penalties are multiples of those that suit ADMM. A larger multiple takes fewer updates of the
#: multipliers, but needs a nearer start and loses more digits to rounding.
INITIAL_STIFFNESS = 1e4
STIFFNESS_GROWTH = 30
MAX_STIFFNESS = 1e7
SOFTENING_FACTOR = 100
#: The multiple for a nuclear norm or a semidefinite cone, whose Jacobian is known only by products.
MATRIX_FREE_STIFFNESS = 1e2
#: The multiple for smooth rows, whose multipliers then follow from t alone.
SMOOTH_STIFFNESS = 1e20
#: A variable without curvature gets this fraction of its rows' penalties as a proximal weight.
PROXIMAL_WEIGHT = 1e-13
MIN_WEIGHT = 1e-30
MAX_CG_ITERATIONS = 1000


class Step(NamedTuple):
    """A column's x, with its λ, and with its scalars and auxiliary variables for a ``Solution``."""

    x: Floats
    coef: Floats
    border: Floats

    def add(self, other: "Step", length: float = 1.0) -> "Step":
        """Return the sum with a multiple of another."""
        return Step(*(part + length * change for part, change in zip(self, other, strict=True)))


class NewtonSystem:
    """The optimality conditions of one column, linearised at a point."""

    jacobian: Jacobian

    def __init__(self, form: Form, column: int, linear_solvers: LinearSolvers) -> None:
        self.form = form
        self.rows = rows = form.columns[column]
        self.transposed = compact(rows.operator.T)
        self.quadratic, self.costs = form.smooth_part(rows)
        self.base_penalties = estimate_row_penalties(rows, form.value_size)
        row_sizes = rows.largest_in_cone(form.value_size * rows.magnitudes.sum(axis=1))
        for function in rows.functions:
            row_sizes[function.rows] = row_sizes[function.rows].mean()
        self.row_sizes = np.where(row_sizes > 0, row_sizes, form.value_size)
        self._factorize = linear_solvers.build(rows, list(map(build_mixing_pattern, rows.cones)))
        self._max_update_count = linear_solvers.max_update_count
        self._factor: UpdatedFactor | None = None
        self._solve: Solve | None = None
        self._stiffness = INITIAL_STIFFNESS
        self._may_soften = True
        self.update = self._create_update(INITIAL_STIFFNESS)

    def compute_rows(self, x: Floats) -> Floats:
        """Return t."""
        return self.rows.offset - self.rows.operator @ x

    def multiply_smooth(self, step: Step) -> Floats:
        """Return (aK⁻¹ + Q) x."""
        product = self.quadratic @ step.x
        product[: len(step.coef)] += self.form.kernel_weight * step.coef
        return product

    def measure_rows(self, change: Floats) -> float:
        """Return the largest relative t that a change of the multipliers stands for."""
        return np.abs(change / self.update.penalties / self.row_sizes).max(initial=0.0)

    def linearize(self, z: Floats, t: Floats) -> None:
        """Move to a point."""
        self.jacobian = self.update.differentiate(z, t)
        self._solve = None

    def stiffen(self) -> bool:
        """Raise the penalties, or return False at their limit. Call ``linearize`` afterwards."""
        self._may_soften = False
        return self._set_stiffness(min(self._stiffness * STIFFNESS_GROWTH, MAX_STIFFNESS))

    def soften(self) -> bool:
        """Lower the penalties toward ADMM's, or return False if they have been raised before."""
        return self._may_soften and self._set_stiffness(max(self._stiffness / SOFTENING_FACTOR, 1))

    def _set_stiffness(self, stiffness: float) -> bool:
        update = self._create_update(stiffness)
        if np.array_equal(update.penalties, self.update.penalties):
            return False
        self._stiffness = stiffness
        self.update = update
        self.release_factor()
        return True

    def release_factor(self) -> None:
        """Free the factorisation. The next solve repeats it."""
        self._factor = self._solve = None

    def solve(self, force: Floats) -> Step:
        """Return the x for which the matrix times x is nearly ``force``."""
        if self._solve is None and self._factor is not None:
            self._solve = self._factor.update(self.jacobian)
        if self._solve is None:
            self._factor = None  # This frees its memory for the next one.
            self._solve = self._factorize(self._build_curvature())
            self._factor = UpdatedFactor(
                self._solve, self.jacobian, self.rows, self.update.penalties, self._max_update_count
            )
        if not self.jacobian.dense_blocks:
            return self._split(self._solve(force))
        solution = np.zeros(2 * len(force) + len(self.form.kernel) - self.rows.n_values)
        norms = conjugate_gradients(self._multiply, self._solve, solution, force.copy())
        target = RESIDUAL_REDUCTION**2 * next(norms)
        for count, norm in enumerate(norms):
            if not norm > target or count == MAX_CG_ITERATIONS:
                break
        return self._split(solution)

    def _split(self, solution: Floats) -> Step:
        return Step(*np.split(solution, np.cumsum([len(self.costs), len(self.form.kernel)])))

    def _multiply(self, solution: Floats) -> Floats:
        step = self._split(solution)
        row_forces = self.update.penalties * self.jacobian.multiply(self.rows.operator @ step.x)
        return self.multiply_smooth(step) + self.transposed @ row_forces

    def _create_update(self, stiffness: float) -> MultiplierUpdate:
        rows = self.rows
        factors = np.where(rows.ridge > 0, SMOOTH_STIFFNESS, stiffness)
        for function in rows.functions:
            if function.function.is_smooth:
                factors[function.rows] = SMOOTH_STIFFNESS
            elif function.function.differentiate_prox is not None:
                factors[function.rows] = MATRIX_FREE_STIFFNESS
        for cones in rows.cones:
            if cones.kind == "semidefinite":
                factors[cones.rows] = MATRIX_FREE_STIFFNESS
        return MultiplierUpdate(rows, self.base_penalties, factors, self.row_sizes)

    def _build_curvature(self) -> Curvature:
        rows = self.rows
        penalties = self.update.penalties
        operator = rows.operator
        transposed = self.transposed
        max_weights = np.minimum(penalties, self._stiffness * self.base_penalties)
        # An elimination may divide by a row's weight.
        weights = [np.maximum(penalties * self.jacobian.diagonal, MIN_WEIGHT * max_weights)]
        if self.jacobian.mixings:
            operators = [operator]
            for span, mixing, mixing_weights in self.jacobian.mixings:
                operators.append(mixing @ operator[span])
                weights.append(mixing_weights * penalties[span][mixing.indices[mixing.indptr[:-1]]])
            operator = sparse.vstack(operators, format="csr")
            transposed = operator.T
        shifts = PROXIMAL_WEIGHT * (max_weights @ squared(rows.operator))
        # A variable in no row gets the least weight of the others.
        shifts[shifts == 0] = shifts[shifts > 0].min(initial=1.0)
        if self.form.kernel_weight > 0:
            shifts[: rows.n_values] = 0.0
        quadratic = compact(self.quadratic + sparse.diags_array(shifts))
        return Curvature(quadratic, operator, transposed, np.concatenate(weights))
