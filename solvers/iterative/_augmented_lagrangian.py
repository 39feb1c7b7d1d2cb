"""The augmented Lagrangian of all columns, which smooths the losses for Newton's method."""

import numpy as np

from lapmcm._linalg import dots, matmul, ratio
from lapmcm._utils import Floats, Mask
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution
from lapmcm.solvers.linear_systems import MultiColumnSystem

#: The usual and the least proximal weight, relative to 1 / the Hessian's median diagonal entry.
_DAMPING, _MIN_DAMPING = 1e-2, 1e-8
#: At first a hinge is smoothed to a quadratic over this many margins, so that all labels are
#: active.
_INITIAL_SMOOTHING = 1.5
#: The damping is divided by the first factor, unless a round shrinks the multipliers' change by the
#: second.
_DAMPING_DECAY, _FAST_CONVERGENCE = 8, 1000
#: If all multipliers are at a bound, the rows keep this fraction of their curvature, so that the
#: Hessian is not singular in b.
_BOUND_CURVATURE = 1e-3
_BISECTIONS, _MAX_STEP = 40, 2.0


class AugmentedLagrangian:
    """The objective, with multipliers z = clip((t + damping · centre) / (ridge + damping)).

    A point stacks f, the scalars, and the λ that gives f, with a column for each problem.
    """

    def __init__(self, form: Form, run: Run) -> None:
        self._form, self._columns = form, list(form.columns)
        first, n_rows = self._columns[0], len(form.kernel)
        self._splits = [n_rows, n_rows + len(form.scalars)]
        self._offset = np.column_stack([each.offset for each in self._columns])
        self._lower, self._upper, self._ridge, self._curvatures = (
            values[:, None] for values in (first.lower, first.upper, first.ridge, form.curvatures)
        )
        self.is_quadratic = bool(np.isinf([first.lower, first.upper]).all())
        has_equal_weights = self.is_quadratic and bool(self._ridge.all())
        self._system = MultiColumnSystem(form, run, has_equal_weights=has_equal_weights)
        self._operator = self._system.operator

        width = len(self._columns)
        self.has_stable_active_set = np.zeros(width, dtype=bool)
        unit = (self._ridge == 0) * np.full(width, 1 / np.median(self._system.hessian_diagonal))
        smoothing = (self._ridge == 0) * _INITIAL_SMOOTHING / np.maximum(self._upper, -self._lower)
        self._damping = np.maximum(_DAMPING * unit, smoothing)
        self._min_damping = _MIN_DAMPING * unit
        self._centre, self._last_dual_change = np.zeros_like(self._offset), np.zeros(width)
        self._point = np.zeros((sum(self._splits), width))
        #: The gradient of the quadratic terms at the current point.
        self._quadratic_gradient = np.zeros((self._splits[1], width))

    def solutions(self) -> list[Solution]:
        z = self._balanced_multipliers()
        coef, scalars = self._system.compute_model(self._point)
        intercepts = scalars[0] if "b" in self._form.scalars else 0 * z[0]
        return [
            Solution(coef[:, column].copy(), b, multipliers=rows.split(z[:, column]))
            for column, (rows, b) in enumerate(zip(self._columns, intercepts, strict=True))
        ]

    def gap_lower_bounds(self) -> Floats:
        """Return gᵀKg/2a for each column's gradient g, a lower bound on its duality gap.

        For a dense kernel it returns 0, since the certificate is as quick.
        """
        split = self._form.kernel.split
        if split is None:
            return np.zeros(len(self._columns))
        gradient = self._operator.subtract_adjoint(
            self._quadratic_gradient.copy(), self._balanced_multipliers()
        )[: self._splits[0]]
        projection = matmul(split.features.T, gradient)
        squared_norms = dots(projection, projection) + split.diagonal @ gradient**2
        return squared_norms / (2 * self._form.kernel_weight)

    def objectives(self) -> Floats:
        t = self._residuals()
        z = self._multipliers(t)
        return dots(self._point[: self._splits[1]], self._quadratic_gradient) / 2 + dots(
            z, t - self._ridge * z / 2
        )

    def step(self, forcing: Floats) -> tuple[int, Floats]:
        """Take a Newton step. Return its CG iterations, and each column's estimated error."""
        t = self._residuals()
        z = self._multipliers(t)
        is_free = self._is_free(z)
        gradient = self._operator.subtract_adjoint(self._quadratic_gradient.copy(), z)
        fractions = np.where(is_free, 1.0, np.where(is_free.any(axis=0), 0.0, _BOUND_CURVATURE))
        weights = fractions / (self._ridge + self._damping)
        factorization = self._system.factorize(weights, self._form.kernel_weight)
        step = factorization.solve(-gradient, forcing)

        shift = self._operator.multiply(step)
        length = self._line_search(step, t, shift)
        self._point += length * step
        self._quadratic_gradient = self._quadratic_times(self._point)

        decrement = np.abs(dots(step[: len(gradient)], gradient))
        z = self._multipliers(t - length * shift)
        dual_change = dots(self._damping * (z - self._centre), z - self._centre)
        is_solved = (decrement * np.abs(1 - length).clip(forcing, 1) <= dual_change / 2) & (
            dual_change > 0
        )
        # Less damping makes the steps harder, so lower it only while the multipliers are slow.
        is_slow = is_solved & (dual_change > self._last_dual_change / _FAST_CONVERGENCE)
        self._last_dual_change = np.where(is_solved, dual_change, self._last_dual_change)
        self._centre = np.where(is_solved, z, self._centre)
        self._damping = np.maximum(self._damping / _DAMPING_DECAY**is_slow, self._min_damping)
        self.has_stable_active_set = (is_free == self._is_free(z)).all(axis=0) & ~is_slow
        relative_error = forcing**2 if self.is_quadratic else forcing
        return factorization.iteration_count, decrement * relative_error + dual_change

    def _line_search(self, step: Floats, t: Floats, shift: Floats) -> Floats:
        """Return each column's best length, by bisecting the derivative."""
        primal_step = step[: self._splits[1]]
        slope = dots(primal_step, self._quadratic_gradient)
        curvature = dots(primal_step, self._quadratic_times(step))
        low, high = np.zeros(len(slope)), np.full(len(slope), _MAX_STEP)
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            loss_slope = dots(shift, self._multipliers(t - middle * shift))
            is_past = slope + middle * curvature > loss_slope
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return low

    def _residuals(self) -> Floats:
        return self._offset - self._operator.multiply(self._point)

    def _multipliers(self, t: Floats) -> Floats:
        unclipped = (t + self._damping * self._centre) / (self._ridge + self._damping)
        return unclipped.clip(self._lower, self._upper)

    def _balanced_multipliers(self) -> Floats:
        """Return the multipliers, with the free ones adjusted to zero the gradient on their rows.

        This hardly changes the dual objective, and removes the rounding noise in t / damping.
        """
        z = self._multipliers(self._residuals())
        weights = self._is_free(z) / (self._ridge + self._damping)
        signs = self._operator.signs
        label_sums = self._operator.label_sums
        imbalance = self._quadratic_gradient[self._form.labeled] - label_sums @ (signs * z)
        return z + signs * weights * (label_sums.T @ ratio(imbalance, label_sums @ weights))

    def _is_free(self, z: Floats) -> Mask:
        return (z > self._lower) & (z < self._upper)

    def _quadratic_times(self, point: Floats) -> Floats:
        f, scalars, coef = np.split(point, self._splits)
        gradient = np.empty_like(point[: self._splits[1]])
        np.multiply(coef, self._form.kernel_weight, out=gradient[: len(f)])
        gradient[: len(f)] += self._form.quadratic @ f
        gradient[len(f) :] = self._curvatures * scalars
        return gradient
