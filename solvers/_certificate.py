"""The relative duality gap of a solution, from its objective and a proved lower bound."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import (
    Column,
    Evaluation,
    Form,
    Problem,
    Unsupported,
    compute_objective_floor,
    variable_sizes,
)
from lapmcm.solvers._dual_bound import (
    Certificate,
    compute_dual_bound,
    estimate_dual_bound,
    needs_projection,
    read_dual_point,
)
from lapmcm.solvers._dual_equalities import EPSILON, DualPoint
from lapmcm.solvers._run import Iterate
from lapmcm.solvers._solver import Solution

#: The relative rounding error of a term's value.
_VALUE_ACCURACY = 1e-13
#: A relative gap above this is measured against the objective less the cost of h = 1.
_SMALL_GAP = 1e-7


UNKNOWN = Certificate(np.nan, np.nan)


class Measurement(NamedTuple):
    """A solution with its objective and its certificate, both recomputed."""

    solution: Solution
    evaluation: Evaluation
    certificate: Certificate
    #: The larger of the relative gap and the dual residual, which tol bounds. It is NaN without
    #: multipliers, and infinite if they prove no bound.
    error: float
    #: The objective without the terms' constants, and the denominator of the relative gap.
    varying: float
    scale: float


def measure(
    problem: Problem, column: int, solution: Solution, bound: Certificate = UNKNOWN
) -> Measurement:
    """Evaluate a column's solution by the terms' expressions, and bound it by their form."""
    evaluation = problem.evaluate(column, solution)
    floor_cost = 0.0
    objective_floor = compute_objective_floor(problem.data.targets)
    varying = evaluation.objective
    with suppress(Unsupported):
        floor_cost = _floor_cost(form := problem.form())
        objective_floor = form.objective_floor
        rows, x = form.columns[column], form.variables(column, solution, evaluation.f)
        if bound is UNKNOWN and (dual_point := read_dual_point(form, rows, solution, x)):
            bound = compute_dual_bound(form, rows, solution.coef, x, dual_point)[0]
            bound = _add_objective_scale(form, rows, solution.coef, x, dual_point, bound)
            if form.conics and rows.own_spans.keys() <= solution.own.keys():
                bound = _add_violation_cost(bound, dual_point, rows.varying_cost(x)[1])
        varying -= rows.constant
        sizes = abs(rows.constant) + sum(map(abs, evaluation.terms.values()))
        if np.isfinite(sizes) and sizes > 2 * abs(varying):
            # A large constant costs the objective digits. The form's value restores them, but is
            # trusted only within that rounding error.
            lost, precise = (
                _VALUE_ACCURACY * sizes,
                form.varying_objective(column, solution.coef, x),
            )
            varying = float(np.clip(precise[0], varying - lost, varying + lost))
    scale = _scale(varying, bound, objective_floor)
    error = _relative_error(varying, bound, scale, floor_cost)
    return Measurement(solution, evaluation, bound, error, varying, scale)


def measure_objective(problem: Problem, column: int, solution: Solution) -> Measurement:
    """Evaluate a solution without a certificate, for a fit that only scores held-out rows."""
    evaluation = problem.evaluate(column, solution, quick=True)
    return Measurement(solution, evaluation, UNKNOWN, np.inf, evaluation.objective, np.nan)


def assess(form: Form, column: int, solution: Solution) -> Iterate:
    """Return a solution with its objective and its relative gap, from the form alone.

    Parameters
    ----------
    form : Form
    column : int
    solution : Solution
        Without multipliers the gap is NaN, unless the loss is a square. It is NaN too if they
        prove no bound. See :func:`certify`.
    """
    iterate = assess_at(form, column, solution, form.kernel @ solution.coef)
    return iterate._replace(gap=np.nan) if iterate.is_estimate else iterate


def assess_at(
    form: Form, column: int, solution: Solution, f: Floats, target: float = np.inf
) -> Iterate:
    """Do as :func:`assess`, given f = Kλ, and prove the gap only if it may be within ``target``.

    The dual projection costs more than an iteration of most solvers, so a cheap estimate decides
    when to run it. An iterate with ``is_estimate`` always has a gap above ``target``.
    """
    rows = form.columns[column]
    x = form.variables(column, solution, f)
    varying, violations = form.varying_objective(column, solution.coef, x)
    objective = rows.constant + varying
    dual_point = read_dual_point(form, rows, solution, x)
    if dual_point is None:
        return Iterate(solution, objective, np.nan)
    violation = 0.0
    if form.conics:
        sizes = variable_sizes(x, form.targets, form.epsilon)
        violation = max(
            rows.relative_violation(violations, sizes), violations.max(initial=0.0) / sizes.max()
        )

    def compute_gap(bound: Certificate) -> float:
        bound = _add_objective_scale(form, rows, solution.coef, x, dual_point, bound)
        if form.conics:
            bound = _add_violation_cost(bound, dual_point, violations)
        scale = _scale(varying, bound, form.objective_floor)
        return max(_relative_error(varying, bound, scale, _floor_cost(form)), violation)

    if target < np.inf and needs_projection(form):
        estimate = compute_gap(estimate_dual_bound(form, rows, solution.coef, x, dual_point))
        if not estimate <= target:
            return Iterate(solution, objective, estimate, is_estimate=True)
    bound, projected = compute_dual_bound(form, rows, solution.coef, x, dual_point)
    if np.isinf(gap := compute_gap(bound)):
        return Iterate(solution, objective, np.nextafter(target, np.inf), is_estimate=True)
    if projected is not None:  # The final measurement then needs no second projection.
        multipliers = dict(solution.multipliers) | rows.split(projected.multipliers)
        solution = replace(solution, multipliers=multipliers, witness=projected.tangent_point)
    return Iterate(solution, objective, gap)


def gap_scale(form: Form, varying: float, tol: float) -> float:
    """Return the denominator of the relative gap, given the objective without its constants."""
    total = max(abs(varying), form.objective_floor)
    return max(total - _floor_cost(form), total * min(1.0, _SMALL_GAP / tol))


def _scale(varying: float, bound: Certificate, objective_floor: float) -> float:
    return max(min(abs(varying), bound.objective_scale), objective_floor)


def _relative_error(varying: float, bound: Certificate, scale: float, floor_cost: float) -> float:
    """Return the larger of the gap and the dual residual, relative to the scale."""
    error = max(abs(varying - bound.dual), bound.residual, EPSILON * abs(varying))
    return error / (
        max(scale - floor_cost, _SMALL_GAP * scale) if error > _SMALL_GAP * scale else scale
    )


def _floor_cost(form: Form) -> float:
    """Return the constant that h ≥ 1 adds to the objective, which understates a relative gap."""
    has_floor = any(block.kind == "floor" for block in form.blocks.values())
    return form.width * form.scalars["h"].cost if has_floor else 0.0


def _add_violation_cost(
    bound: Certificate, dual_point: DualPoint, violations: Floats
) -> Certificate:
    """Add the cost of the primal violations, since an infeasible point can undercut the optimum."""
    return bound._replace(residual=bound.residual + np.abs(dual_point.multipliers) @ violations)


def _add_objective_scale(
    form: Form, rows: Column, coef: Floats, x: Floats, dual_point: DualPoint, bound: Certificate
) -> Certificate:
    """Return the bound with its ``objective_scale``, which can only make the relative gap larger.

    A constant can hide in the offsets of a user's rows. It adds nothing to the gradients, so
    those, times the sizes of the variables, show how much of the objective depends on the model.
    """
    if not (form.conics or any(np.any(block.offset) for block in form.blocks.values())):
        return bound
    z = dual_point.multipliers
    f = x[: len(form.kernel)]
    gradient_sizes = np.abs(z) @ rows.magnitudes + np.abs(rows.linear + rows.quadratic @ x)
    linear = (gradient_sizes * variable_sizes(x, form.targets, form.epsilon))[: rows.n_shared].sum()
    squares = f @ (form.quadratic @ f) + rows.ridge @ z**2
    squares += form.kernel_weight * (coef @ f) if form.kernel_weight else 0.0
    return bound._replace(objective_scale=float(linear + squares / 2))
