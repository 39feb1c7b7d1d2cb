"""Refinement of a solution to rounding error, by the semismooth Newton method of multipliers.

A gap of 1e-7 leaves errors of about 1e-4 in f, and does not tell which rows are at their kinks.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq

from lapmcm._utils import Clock, Floats
from lapmcm.solvers._solver import Solution
from lapmcm.solvers.derivatives._intercept_interval import (
    InterceptInterval,
    find_intercept_interval,
)
from lapmcm.solvers.derivatives._multiplier_update import KINK_TOLERANCE
from lapmcm.solvers.derivatives._newton_system import NewtonSystem, Step

MAX_STEP_COUNT = 300
#: The iteration ends once f and the rows change by this fraction of their size. If it has stalled,
#: rounding limits it, and the next two fractions are accepted.
TARGET_CHANGE = 1e-12
MAX_CHANGE = 1e-6
MAX_RESIDUAL = 1e-9
#: An iteration has stalled if this many steps have not halved its error.
STALL_STEP_COUNT = 4
#: The penalties are raised if an update of the multipliers reduces their residual by less.
MIN_CONTRACTION = 0.2
#: A full Newton step is taken if it leaves at most this fraction of the slope.
MAX_RELATIVE_SLOPE = 1e-2
#: The penalties are lowered after this many consecutive steps below this length. Such steps move
#: only a few rows past their kinks.
SHORT_STEP_COUNT = 3
SHORT_STEP_LENGTH = 1e-2
#: The linear model of the multipliers may miss by this fraction of their update, or by rounding.
MAX_MODEL_ERROR = 0.1


class Optimum(NamedTuple):
    """A column's variables, and its rows' multipliers."""

    point: Step
    z: Floats
    #: Whether it meets the optimality conditions to within rounding.
    is_converged: bool
    intercept_interval: InterceptInterval | None = None


def polish(system: NewtonSystem, column: int, solution: Solution, clock: Clock) -> Optimum:
    """Return the optimum near a solution, and leave the system linearised there."""
    form = system.form
    rows = system.rows
    x = form.variables(column, solution, form.kernel @ solution.coef)
    point = Step(x, solution.coef, x[rows.n_values :])
    z = np.zeros(len(rows.offset))
    for name, span in rows.spans.items():
        if np.size(solution.multipliers.get(name, ())) == span.stop - span.start:
            z[span] = solution.multipliers.get(name, ())

    t = system.compute_rows(point.x)
    errors: list[float] = []
    last_residual = np.inf
    short_step_count = 0
    for _ in range(MAX_STEP_COUNT):
        if clock.seconds_left <= 0:
            break
        system.linearize(z, t)
        updated = system.update.apply(z, t)
        smooth_gradient = system.multiply_smooth(point) + system.costs
        step = system.solve(system.transposed @ updated - smooth_gradient)
        row_step = rows.operator @ step.x
        predicted = updated - system.jacobian.multiply(system.update.penalties * row_step)
        change = np.abs(step.x[: len(form.kernel)]).max() / form.value_size
        length = _find_step_length(system, step, row_step, smooth_gradient, z, t)
        point = point.add(step, length)
        t = system.compute_rows(point.x)
        short_step_count = short_step_count + 1 if length < SHORT_STEP_LENGTH else 0
        if short_step_count >= SHORT_STEP_COUNT and system.soften():
            short_step_count = 0
            continue
        updated = system.update.apply(z, t)
        residual = system.measure_rows(updated - z)
        # The multipliers are updated once the linear model holds, since x is then the minimiser.
        if system.measure_rows(updated - predicted) > max(
            MAX_MODEL_ERROR * residual, KINK_TOLERANCE
        ):
            continue
        z = updated
        errors.append(max(change, residual))
        is_acceptable = change <= MAX_CHANGE and residual <= MAX_RESIDUAL
        is_slow = residual > max(MIN_CONTRACTION * last_residual, TARGET_CHANGE)
        last_residual = residual
        if is_slow and system.stiffen():
            errors = []
            last_residual = np.inf
        elif errors[-1] <= TARGET_CHANGE or (is_acceptable and has_stalled(errors)):
            if interval := find_intercept_interval(system, point.x, z):
                point = interval.move_point(point, rows.n_values)
            system.linearize(z, system.compute_rows(point.x))
            return Optimum(point, z, True, interval)
    return Optimum(point, z, False)


def has_stalled(errors: list[float]) -> bool:
    """Return True if the latest errors are not much below the earlier ones."""
    earlier = errors[:-STALL_STEP_COUNT]
    return bool(earlier) and min(errors[-STALL_STEP_COUNT:]) > min(earlier) / 2


def _find_step_length(
    system: NewtonSystem,
    step: Step,
    row_step: Floats,
    smooth_gradient: Floats,
    z: Floats,
    t: Floats,
) -> float:
    """Return the length, up to 1, that minimises the augmented Lagrangian along a step."""
    smooth_slope = step.x @ smooth_gradient
    smooth_curvature = step.x @ system.multiply_smooth(step)

    @cache  # A projection may differ in its last digits between calls.
    def compute_slope(length: float) -> float:
        row_slope = row_step @ system.update.apply(z, t - length * row_step)
        return smooth_slope + length * smooth_curvature - row_slope

    initial_slope = compute_slope(0.0)
    if not initial_slope < 0 or compute_slope(1.0) <= -MAX_RELATIVE_SLOPE * initial_slope:
        return 1.0
    return brentq(compute_slope, 0.0, 1.0, xtol=1e-300, rtol=1e-3, disp=False)
