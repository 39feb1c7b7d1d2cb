"""Project a dual point onto the dual's equality constraints, without leaving its cones."""

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import Column, variable_sizes
from lapmcm.solvers._dual_equalities import EPSILON, DualEqualities, DualPoint
from lapmcm.solvers._dual_metric import DualMetric
from lapmcm.solvers._dual_step import StepSystem

_MAX_STEP_COUNT = 30
#: The projection is abandoned after this many consecutive steps that do not halve the violation.
_MAX_STALLED_STEP_COUNT = 6
#: A multiplier on the boundary gets this fraction of the necessary step as its distance from it.
_BOUNDARY_DISTANCE = 1e-5
#: The second attempt sets multipliers to zero below this fraction of the mean one.
_INACTIVE_FRACTION = 1e-6


def clip_to_dual_domain(rows: Column, multipliers: Floats) -> Floats:
    """Return nearby multipliers within their bounds and cones. A function's rows are unchanged."""
    clipped = multipliers.clip(rows.lower, rows.upper)
    for cones in rows.cones:
        clipped[cones.rows] = cones.dual_inside(clipped[cones.rows])
    for function in rows.functions:
        clipped[function.rows] = multipliers[function.rows]
    return clipped


def restore_equalities(
    z: Floats, lower: Floats, upper: Floats, equalities: Floats, values: Floats = 0.0
) -> Floats | None:
    """Return a nearby z within its bounds for which equalitiesᵀz = values, or None.

    Each entry moves in proportion to its distance from its bounds, so those at a bound stay there.
    """

    def is_met(z: Floats) -> bool:
        rounding = len(z) * EPSILON * (np.abs(z) @ np.abs(equalities))
        return (np.abs(z @ equalities - values) <= rounding).all()

    if is_met(z := z.clip(lower, upper)):
        return z
    slack = np.minimum(np.minimum(z - lower, upper - z), np.abs(z).max(initial=0.0))
    directions = equalities * slack[:, None]
    steps = np.linalg.lstsq(equalities.T @ directions, equalities.T @ z - values)[0]
    z = (z - directions @ steps).clip(lower, upper)
    return z if is_met(z) else None


def project_dual_point(
    equalities: DualEqualities, point: DualPoint, moves_functions: bool = False
) -> DualPoint | None:
    """Return a nearby dual point that is feasible up to rounding, or None if none is found.

    Each step solves the equalities by weighted least squares, and clips the result to the dual
    domain. That converges slowly where multipliers are nearly zero and have to be exactly so, which
    is why a second attempt starts with those at zero.

    Only the final test of the residuals matters to the validity of the bound. With
    ``moves_functions``, the rows of a prox or a gradient move too, which voids ``conjugate_cost``.
    """
    form = equalities.form
    rows = equalities.rows
    sizes = variable_sizes(point.tangent_point, form.targets, form.epsilon)
    row_norms = rows.largest_in_cone(rows.magnitudes @ sizes)
    row_norms[row_norms == 0] = 1.0
    if projected := _iterate(equalities, point, row_norms, moves_functions):
        return projected
    multiplier_sizes = rows.largest_in_cone(np.abs(point.multipliers)) * row_norms
    is_inactive = multiplier_sizes < _INACTIVE_FRACTION * multiplier_sizes.mean()
    if not point.multipliers[is_inactive].any():
        return None
    multipliers = np.where(is_inactive, 0.0, point.multipliers)
    for function in rows.functions:
        multipliers[function.rows] = point.multipliers[function.rows]
    start = point._replace(multipliers=clip_to_dual_domain(rows, multipliers))
    return _iterate(equalities, start, row_norms, moves_functions)


def _iterate(
    equalities: DualEqualities,
    point: DualPoint,
    row_norms: Floats,
    moves_functions: bool,
) -> DualPoint | None:
    """Take steps until the point is feasible up to rounding, or return None once they stall."""
    rows = equalities.rows
    previous_system = None
    least_error = np.inf
    stalled_step_count = 0
    for _ in range(_MAX_STEP_COUNT):
        violations, slacks, kernel_weight = equalities.compute_violations(point)
        mean_multiplier = np.mean(np.abs(point.multipliers) * row_norms) if len(row_norms) else 0.0
        rounding_errors = equalities.compute_rounding_errors(
            point, mean_multiplier / row_norms, kernel_weight
        )
        if (np.abs(violations) <= rounding_errors).all():
            return point
        error = float(np.linalg.norm(violations / rounding_errors))
        stalled_step_count = 0 if error < least_error / 2 else stalled_step_count + 1
        least_error = least_error if stalled_step_count else error
        if stalled_step_count == _MAX_STALLED_STEP_COUNT or not np.isfinite(error):
            break
        tolerances = rounding_errors / 4
        violations[np.abs(violations) <= tolerances] = 0.0
        metric = _build_metric(
            equalities, point.multipliers, violations, row_norms, moves_functions
        )
        system = StepSystem(equalities, metric, slacks, kernel_weight)
        if previous_system:
            system.reuse_preconditioner(previous_system)
        previous_system = system
        try:
            tangent_step = equalities.expand(system.solve(violations, tolerances))
        except (FloatingPointError, RuntimeError):  # A factorisation broke down.
            break
        step = -metric.multiply(rows.operator @ tangent_step)
        if not np.isfinite(step).all():
            break
        point = point._replace(
            multipliers=clip_to_dual_domain(rows, point.multipliers + step),
            tangent_point=point.tangent_point + tangent_step,
        )
    return None


def _build_metric(
    equalities: DualEqualities,
    multipliers: Floats,
    violations: Floats,
    row_norms: Floats,
    moves_functions: bool,
) -> DualMetric:
    """Return the metric, with each term's distances between its necessary step and its size."""
    rows = equalities.rows
    column_norms = equalities.restrict(
        (1 / row_norms) @ rows.magnitudes, abs(equalities.model_basis)
    )
    necessary_step = np.max(np.abs(violations) / np.where(column_norms > 0, column_norms, np.inf))
    min_distances = np.zeros(len(multipliers))
    max_distances = np.zeros(len(multipliers))
    for span in rows.spans.values():
        largest = np.abs(multipliers[span] * row_norms[span]).max(initial=0.0)
        max_distances[span] = largest
        min_distances[span] = _BOUNDARY_DISTANCE * min(necessary_step, largest or np.inf)
    min_distances /= row_norms
    max_distances /= row_norms
    # A row with a ridge costs the bound only the square of its step, however small its multiplier.
    is_smooth = rows.ridge > 0
    max_distances[is_smooth] += row_norms[is_smooth] / rows.ridge[is_smooth]
    function_distances = moves_functions * (min_distances + max_distances)
    return DualMetric(
        rows, multipliers, row_norms, min_distances, max_distances, function_distances
    )
