"""Certificates of infeasibility and unboundedness, read from the interior-point iterates."""

import numpy as np

from lapmcm._utils import Floats
from lapmcm.solvers._no_optimum import NoOptimum
from lapmcm.solvers.interior._kkt import KKTConditions, Variables

#: A certificate must rule out all points within this many times the scale of the variables.
_RADIUS = 1e7
#: After a step this short the certificate hardly improves, so a smaller radius is accepted.
_STALLED_STEP, _RADIUS_IF_STALLED = 1e-4, 1e3


def check_infeasibility(
    conditions: KKTConditions, point: Variables, direction: Variables, length: float
) -> None:
    """Raise :class:`NoOptimum` if the iterate certifies infeasibility or unboundedness."""
    radius = conditions.variable_scale * (_RADIUS_IF_STALLED if length < _STALLED_STEP else _RADIUS)
    if any(_is_infeasible(conditions, z, radius) for z in (point.z, direction.z)):
        raise NoOptimum("infeasible")
    if _is_unbounded(conditions, point, direction.x):
        raise NoOptimum("unbounded")


def _is_infeasible(conditions: KKTConditions, z: Floats, radius: float) -> bool:
    """Whether z is a Farkas certificate: it combines the constraints into 0 > 0."""
    rows = conditions.rows
    lower, upper = rows.domain
    z = z.clip(np.where(lower == 0, -np.inf, 0.0), np.where(upper == 0, np.inf, 0.0))
    if rows.offset @ z <= 0:
        return False
    for cones in rows.cones:
        z[cones.rows] = cones.dual_inside(z[cones.rows])
    residual = np.abs(conditions.basis.apply_adjoint(conditions.transposed @ z)).sum()
    return rows.offset @ z > radius * residual + np.abs(rows.offset) @ np.abs(z) / _RADIUS


def _is_unbounded(conditions: KKTConditions, point: Variables, dx: Floats) -> bool:
    """Whether the objective still falls, and nothing is violated, very far along the step."""
    rows = conditions.rows
    if np.abs(dx).max(initial=0.0) < _RADIUS * conditions.variable_scale:
        return False

    def cost(x: Floats) -> tuple[float, Floats]:
        values = conditions.basis.compute_values(x)
        squares = x @ conditions.multiply_norm(x) + values @ (conditions.quadratic @ values)
        squares -= values @ (rows.quadratic @ values)
        row_cost, violations = rows.varying_cost(values)
        return row_cost + squares / 2 + (conditions.costs - rows.linear) @ values, violations

    (near, _), (far, violations) = cost(point.x), cost(point.x + 10 * dx)
    return (
        far < min(near, 0.0) - 1 / _RADIUS
        and violations.max(initial=0.0) < np.abs(dx).max() / _RADIUS
    )
