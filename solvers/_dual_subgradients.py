"""The dual projection where it must move the multipliers of a term given by a prox or a gradient.

The conjugate φ* of such a term is known only at its subgradients. But it is convex, so

    φ*((1 − θ)p + θq) ≤ (1 − θ)φ*(p) + θφ*(q)

for the solver's subgradient p and any other, q. A small θ makes q supply the projection's step.
"""

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import SeparableFunction
from lapmcm.solvers._dual_equalities import DualEqualities, DualPoint
from lapmcm.solvers._dual_projection import project_dual_point

#: θ is chosen so that q is about this fraction of p, which keeps it inside the domain of φ*.
_SUBGRADIENT_RATIO = 0.1
#: Below this θ, rounding errors in the projection's step would dominate q.
_MIN_MIXING_WEIGHT = 1e-11


def project_with_subgradients(equalities: DualEqualities, point: DualPoint) -> DualPoint | None:
    """Return a feasible dual point with a bound on its conjugates, or None if none is found."""
    form = equalities.form
    rows = equalities.rows
    trial = project_dual_point(equalities, point, moves_functions=True)
    if trial is None:
        return None
    # A scalar function's domain is known, so the step has stayed inside it, and θ may be 1.
    is_separable = all(isinstance(part.function, SeparableFunction) for part in rows.functions)
    if is_separable and (exact := _mix_subgradients(equalities, point, trial, 1.0)):
        return exact
    relative_step = max(
        _compute_relative_step(point.multipliers[function.rows], trial.multipliers[function.rows])
        for function in rows.functions
    )
    mixing_weight = float(np.clip(relative_step / _SUBGRADIENT_RATIO, _MIN_MIXING_WEIGHT, 1.0))

    # Scaling the whole point keeps the homogeneous equalities. The floor h ≥ 1 restores that of h.
    multipliers = (1 - mixing_weight) * point.multipliers
    for name, block in form.blocks.items():
        if block.kind == "floor":
            multipliers[rows.spans[name]] += mixing_weight * form.scalars["h"].cost
    scaled = DualPoint(multipliers, (1 - mixing_weight) * point.tangent_point)
    projected = project_dual_point(equalities, scaled, moves_functions=True)
    return projected and _mix_subgradients(equalities, point, projected, mixing_weight)


def _mix_subgradients(
    equalities: DualEqualities, point: DualPoint, projected: DualPoint, mixing_weight: float
) -> DualPoint | None:
    """Return the feasible point whose q, at this θ, gives the projected multipliers."""
    mixed = projected.multipliers.copy()
    conjugate_cost = (1 - mixing_weight) * point.conjugate_cost
    for function in equalities.rows.functions:
        span = function.rows
        retained = (1 - mixing_weight) * point.multipliers[span]
        requested = (projected.multipliers[span] - retained) / mixing_weight
        subgradient, cost = function.compute_conjugate_at(requested, equalities.form.value_size)
        mixed[span] = retained + mixing_weight * subgradient
        conjugate_cost += mixing_weight * cost
    return project_dual_point(equalities, DualPoint(mixed, projected.tangent_point, conjugate_cost))


def _compute_relative_step(before: Floats, after: Floats) -> float:
    step = np.abs(after - before).max()
    return float(step / max(np.abs(before).max(), step)) if step else 0.0
