"""ADMM on a single column, with the linear systems of the interior-point method."""

from collections.abc import Callable

import numpy as np

from lapmcm._linalg import compact
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems import Form, Rows, select_costs
from lapmcm.solvers._solver import Solution, solution_at
from lapmcm.solvers.linear_systems import Curvature, SystemFactory
from lapmcm.solvers.splitting._admm import ADMM, RELAXATION
from lapmcm.solvers.splitting._penalties import (
    PENALTY_RANGE,
    balance_penalties,
    estimate_row_penalties,
)
from lapmcm.solvers.splitting._prox import BoxProx, NonlinearProx
from lapmcm.solvers.splitting._row_stacks import RowStacks

#: Each term has its own penalty, and they interact, so each moves by only this power of its factor.
PENALTY_DAMPING = 0.7
#: Conjugate gradients get this many times the squared residual of the last step as their budget.
BUDGET_PER_RESIDUAL = 100


class FactorisedADMM(ADMM):
    """Each term has its own ρ, and the system with those as its row weights is factorised.

    A few factorisations cost less than an eigendecomposition, and on many rows conjugate gradients
    take their place.
    """

    def __init__(self, form: Form, column: int, factory: SystemFactory) -> None:
        self.active_columns = np.zeros(1, np.intp)
        self._form = form
        self._rows = rows = form.columns[column]
        self._quadratic, self._linear_costs = form.smooth_part(rows)

        # As a batch of one, in which each row is a group of its own.
        costs = select_costs(rows, np.newaxis)
        self._stacks = stacks = RowStacks(rows, costs, np.arange(len(rows.offset)))
        first_layers = stacks.select_first_rows(rows)
        self._operator = first_layers.operator
        self._transposed = compact(self._operator.T)
        self._costs = Rows(self._operator, *stacks.stack_costs(costs))
        self._system = factory.build_system(first_layers)
        self._basis = self._system.basis
        self._nonlinear_prox = NonlinearProx(
            stacks.cones,
            np.array(rows.functions, object)[:, None],
            stacks.function_starts,
            self._costs.offset[:, 0],
            np.arange(len(stacks.first_rows)),
            np.float64,
        )

        spans = {name: span for name, span in rows.spans.items() if span.start < span.stop}
        first_rows = [span.start for span in spans.values()]
        sizes = np.diff(stacks.indices[first_rows], append=len(stacks.first_rows))
        self._initial_penalties = estimate_row_penalties(rows, form.value_size)[first_rows]
        self._row_terms = np.arange(len(spans)).repeat(sizes)
        # A loss is solved exactly if it is a square and its penalty is its curvature.
        blocks = map(form.blocks.get, spans)
        self._is_fixed = np.array(
            [block and block.kind != "operator" and np.all(block.ridge) for block in blocks], bool
        )
        self._point, self._shift, self._last_values, self._last_duals = np.zeros((4, sum(sizes)))
        self._x = np.zeros(self._basis.size)
        self._values = self._basis.compute_values(self._x)
        self._row_penalties = np.ones(sum(sizes))
        self._set_penalties(self._initial_penalties)
        self._update_rows(0.0)
        self._set_base_point()

    def resume(self, keep_mask: Mask) -> None:
        self._update_rows(RELAXATION)
        values = self._point + self._shift
        duals = self._row_penalties * self._shift
        value_distances, dual_distances = (
            np.sqrt(np.bincount(self._row_terms, change**2))
            for change in (values - self._last_values, duals - self._last_duals)
        )
        self._last_values = values
        self._last_duals = duals
        penalties = balance_penalties(
            self._penalties, value_distances, dual_distances, PENALTY_DAMPING
        )
        penalties = penalties.clip(*np.outer(PENALTY_RANGE, self._initial_penalties))
        penalties = np.where(self._is_fixed, self._initial_penalties, penalties)
        if (penalties != self._penalties).any():
            self._set_penalties(penalties)
        self._set_base_point()

    def get_values(self) -> Floats:
        width = self._form.width
        f = self._values[: len(self._form.kernel)].reshape(width, -1).T
        scalars = self._values[self._rows.n_values : self._rows.n_shared].reshape(-1, width)
        return np.concatenate([f, scalars])[:, :, None]

    def estimate_gaps(self, positions: Indices) -> tuple[Floats, Floats]:
        # For one column, an estimate would cost as much as the certificate.
        return np.full(1, np.nan), np.full(1, np.nan)

    def get_solutions(self, positions: Indices) -> list[Solution]:
        # For a loss that is a square, the multipliers after a full reflection are exact.
        reflected = 2 * (self._operator @ self._values - self._shift) - self._point
        shift = np.where(
            self._is_fixed[self._row_terms], self._compute_shift(reflected), self._shift
        )
        shift = self._stacks.split_shifts(shift[:, None], self._box_prox)[:, 0]
        multipliers = self._row_penalties[self._stacks.indices] * shift
        coef, others = self._system.compute_model(self._x)
        return [solution_at(self._form, self._rows, coef, others, multipliers)]

    def defer_solutions(self, positions: Indices) -> Callable[[], list[Solution]]:
        return self.get_solutions(positions).copy

    def _get_points(self) -> Floats:
        return self._point[:, None].copy()

    def _set_points(self, points: Floats) -> None:
        self._point[:] = points[:, 0]
        self._update_rows(0.0)

    def _get_row_scales(self) -> Floats:
        return np.sqrt(self._row_penalties)[:, None]

    def _solve_linear_step(self) -> None:
        self._system.control.iteration_count = 0
        row_rhs = self._row_penalties * (self._point + 2 * self._shift) - self._base_row_rhs
        rhs = self._basis.apply_adjoint(self._transposed @ row_rhs) + self._base_residual
        self._x = self._base_x + self._factorization.solve(rhs)
        self._values = self._basis.compute_values(self._x)

    def _update_rows(self, relaxation: float) -> None:
        residual = self._operator @ self._values - self._point - self._shift
        self._point += relaxation * residual
        self._shift = self._compute_shift(self._point)
        point = self._point[:, None]
        self._nonlinear_prox.apply(point, self._shift[:, None], np.ones(1), self._row_penalties)
        budget = BUDGET_PER_RESIDUAL * (self._row_penalties @ residual**2)
        self._system.control.gap_budget = budget or np.inf

    def _compute_shift(self, point: Floats) -> Floats:
        return self._box_prox.compute_shift(point[:, None, None]).sum(axis=1)[:, 0]

    def _set_penalties(self, penalties: Floats) -> None:
        """Factorise at new penalties, and keep the values and the multipliers."""
        row_penalties = penalties[self._row_terms]
        values = self._point + self._shift
        self._shift *= self._row_penalties / row_penalties
        self._point = values - self._shift
        self._penalties = penalties
        self._row_penalties = row_penalties
        self._box_prox = BoxProx.from_layers(self._costs, row_penalties[:, None, None])
        curvature = Curvature(self._quadratic, self._operator, self._transposed, row_penalties)
        vars(self).pop("_factorization", None)  # This frees its memory for the next one.
        self._factorization = self._system.factorize(
            curvature, self._form.kernel_weight, allow_single_precision=True
        )

    def _set_base_point(self) -> None:
        """Solve for the change from this x on, so that a rough factor leaves no lasting error."""
        self._base_x = self._x
        self._base_row_rhs = self._row_penalties * (self._operator @ self._values)
        gradient = self._basis.apply_adjoint(self._quadratic @ self._values + self._linear_costs)
        norm_gradient = self._basis.multiply_norm(self._x, self._form.kernel_weight)
        self._base_residual = -gradient - norm_gradient
