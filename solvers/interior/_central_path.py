"""The steps of the interior-point method."""

from collections.abc import Callable
from functools import partial

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import Column, Form
from lapmcm.solvers._solver import Solution, solution_at
from lapmcm.solvers.interior._infeasibility import check_infeasibility
from lapmcm.solvers.interior._kkt import KKTConditions, NewtonSystem, Variables
from lapmcm.solvers.interior.cones import cones_of
from lapmcm.solvers.linear_systems import SystemFactory

#: At most this many steps are factorised in single precision. The first few of them skip iterative
#: refinement.
_MAX_SINGLE_PRECISION_STEPS, _UNREFINED_STEPS = 25, 8
_MAX_CORRECTORS = 3
#: A centrality corrector aims at a step that is longer by the first number. It is kept if it
#: multiplies the step length by the second.
_STEP_INCREASE, _MIN_STEP_GAIN = 0.3, 1.01
#: The least centring parameter σ. A step aims at σμ, where μ is the mean of slack · dual.
_MIN_CENTRING = 1e-4
#: A balanced start raises each product slack · dual to at least this multiple of their median.
_COLD_START_FLOOR = 30
#: A warm start raises each product to at least this fraction of their mean.
_WARM_START_FLOOR = 0.3
#: With cones, a step this short means that the point is far from the path.
_SHORT_STEP = 0.2
#: The least σ of a step from such a point.
_RECOVERY_CENTRING = 0.3
#: With cones, a very short step goes only about this fraction of the way to the boundary.
_MIN_STEP_FRACTION = 0.5


class CentralPath:
    """Mehrotra's predictor and corrector, with Gondzio's recentring."""

    def __init__(self, form: Form, rows: Column, factory: SystemFactory) -> None:
        self._form = form
        self._rows = rows
        self.system = factory.build_system(rows, [cone.pattern for cone in cones_of(rows)])
        self._conditions = KKTConditions(form, rows, self.system.basis)
        self._point = self._conditions.start()
        self._n_steps = 0
        self._allow_single_precision = self._conditions.degree > 0
        #: The fraction of the starting point's infeasibility that remains.
        self.infeasibility = 1.0

    def balance_start(self, form: Form) -> None:
        """Even out the starting point's products slack · dual.

        This saves steps where edges far outnumber labels.
        """
        point, z = self._point, self._point.z.copy()
        # The constraint h ≥ 1 is usually active, and its multiplier then equals the cost of h.
        for name, block in form.blocks.items():
            if block.kind == "floor":
                z[self._rows.spans[name]] = form.scalars["h"].cost
        if len(point.duals) and not self._rows.cones:
            slacks = self._conditions.slacks(z)
            min_duals = _COLD_START_FLOOR * np.median(point.slacks * point.duals) / slacks
            self._point = Variables(point.x, z, slacks, np.maximum(point.duals, min_duals))

    def warm_start(self, x: Floats, z: Floats, cold_weight: float) -> None:
        """Start from a similar problem's solution, mixed with the cold start to stay interior."""
        pairs = zip(self._conditions.nearest(x, z), self._point, strict=True)
        x, z, slacks, duals = (near + cold_weight * (current - near) for near, current in pairs)
        # A row whose bounds are tighter than before would otherwise start far from the path.
        min_duals = _WARM_START_FLOOR * np.mean(slacks * duals) / slacks
        self._point = Variables(x, z, slacks, np.maximum(duals, min_duals))

    @property
    def complementarity(self) -> float:
        return self._point.slacks @ self._point.duals

    @property
    def z(self) -> Floats:
        return self._point.z

    def solution(self) -> Solution:
        coef, others = self.system.compute_model(self._point.x)
        return solution_at(self._form, self._rows, coef, others, self._point.z)

    def step(self) -> bool:
        """Take one step. Return False if rounding prevents further progress.

        Raises
        ------
        NoOptimum
            If the iterates certify that the problem is infeasible or unbounded.
        """
        try:
            with np.errstate(all="ignore"):
                direction, length = self._search_direction()
        except (FloatingPointError, np.linalg.LinAlgError, RuntimeError):  # The last is SuperLU's.
            if self._n_steps == 0:
                raise
            return False
        point = self._point.moved(length, direction)
        if self._n_steps and not all(np.isfinite(each).all() for each in point):
            return False
        if self._conditions.is_conic:
            check_infeasibility(self._conditions, point, direction, length)
        self._point, self._n_steps = point, self._n_steps + 1
        self.infeasibility *= 1 - length
        return True

    def _search_direction(self) -> tuple[Variables, float]:
        """Return the next direction and its step length."""
        point = self._point
        conditions = self._conditions
        newton = NewtonSystem(conditions, point)
        factorization = self.system.factorize(
            newton.curvature,
            conditions.kernel_weight,
            allow_single_precision=self._allow_single_precision,
        )
        solve = factorization.solve
        is_single_precision = factorization.is_single_precision
        self._allow_single_precision = (
            is_single_precision and self._n_steps < _MAX_SINGLE_PRECISION_STEPS
        )
        rhs = -point.slacks
        direction, length = newton.direction(solve, rhs), 1.0
        if conditions.degree:
            rhs, direction = self._corrected(newton, direction, partial(newton.direction, solve))
        if factorization.solve_accurately is not None:
            direction = newton.direction(factorization.solve_accurately, rhs)
            if conditions.is_conic:
                direction = newton.refined(factorization.solve_eliminated, direction)
        elif self._n_steps >= _UNREFINED_STEPS if is_single_precision else conditions.is_conic:
            direction = newton.refined(solve, direction)
        if conditions.degree:
            length = conditions.max_step(point, direction)
            fraction = _MIN_STEP_FRACTION + length if self._rows.cones else 1.0
            length *= min(conditions.step_fraction, fraction)
        return direction, length

    def _corrected(
        self,
        newton: NewtonSystem,
        direction: Variables,
        direction_for: Callable[[Floats], Variables],
    ) -> tuple[Floats, Variables]:
        """Return the corrected right-hand side and direction, given the predictor."""
        point, conditions = self._point, self._conditions
        predicted = point.moved(conditions.max_step(point, direction), direction)
        reduction = predicted.slacks @ predicted.duals / self.complementarity
        target_mu = self.complementarity / conditions.degree * max(reduction**3, _MIN_CENTRING)
        rhs = newton.corrector_rhs(target_mu, direction)
        direction = direction_for(rhs)
        max_step = conditions.max_step(point, direction)
        if max_step < _SHORT_STEP and self._rows.cones:
            # Far from the path, the second-order correction misleads, so try a step without it.
            mu = self.complementarity / conditions.degree
            no_predictor = point.moved(-1.0, point)
            centring_mu = max(target_mu, _RECOVERY_CENTRING * mu)
            centring_rhs = newton.corrector_rhs(centring_mu, no_predictor)
            centring = direction_for(centring_rhs)
            if (new_step := conditions.max_step(point, centring)) > max_step:
                rhs, direction, max_step = centring_rhs, centring, new_step
        # Gondzio's correctors need only a solve, which costs far less than a factorisation.
        for _ in range(_MAX_CORRECTORS):
            if max_step * _MIN_STEP_GAIN > 1:
                break
            trial_step = min(1.0, max_step + _STEP_INCREASE)
            corrected_rhs = rhs + newton.centrality_rhs(target_mu, direction, trial_step)
            corrected = direction_for(corrected_rhs)
            if (new_step := conditions.max_step(point, corrected)) < _MIN_STEP_GAIN * max_step:
                break
            rhs, direction, max_step = corrected_rhs, corrected, new_step
        return rhs, direction
