"""A lower bound on the optimum from a solution's multipliers, using no solver's factorisation."""

from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import Column, Form
from lapmcm.solvers._dual_equalities import (
    DualEqualities,
    DualPoint,
    compute_kernel_weight,
    compute_residuals,
    get_free_scalar_mask,
)
from lapmcm.solvers._dual_projection import (
    clip_to_dual_domain,
    project_dual_point,
    restore_equalities,
)
from lapmcm.solvers._dual_subgradients import project_with_subgradients
from lapmcm.solvers._solver import Solution

#: The relative rounding error that is allowed in the dual bound.
_BOUND_ACCURACY = 1e-8


class Certificate(NamedTuple):
    """A dual objective without the terms' constants, which is −∞ if no bound is proved."""

    dual: float
    #: How far the residuals of the dual and primal constraints could move the gap.
    residual: float
    #: About how much of the objective depends on the model. The rest is in effect a constant.
    objective_scale: float = np.inf


def read_dual_point(form: Form, rows: Column, solution: Solution, x: Floats) -> DualPoint | None:
    """Return a solution's dual point within its domain, or None if a multiplier is missing."""
    z = np.empty(len(rows.offset))
    for name, span in rows.spans.items():
        if span.start == span.stop:
            continue
        if np.size(solution.multipliers.get(name, ())) == span.stop - span.start:
            z[span] = solution.multipliers[name]
        elif (
            name in form.blocks and form.blocks[name].kind == "residual" and rows.ridge[span].all()
        ):
            # A smooth loss has no constraint, and its multipliers are its derivative.
            decisions = form.decisions(x[: len(form.kernel)], solution.intercept)
            z[span] = (rows.offset[span] - decisions[form.labeled]) / rows.ridge[span]
        else:
            return None
    if not np.isfinite(z).all():
        return None
    tangent_point = x
    if solution.witness is not None:
        tangent_point = np.concatenate([solution.witness, x[len(solution.witness) :]])
    return DualPoint(clip_to_dual_domain(rows, z), tangent_point)


def needs_projection(form: Form) -> bool:
    """Return whether the dual has equality constraints other than those of the few scalars."""
    return bool(form.conics) or (form.kernel.is_kernel and form.kernel_weight == 0)


def compute_dual_bound(
    form: Form, rows: Column, coef: Floats, x: Floats, point: DualPoint
) -> tuple[Certificate, DualPoint | None]:
    """Return a proved bound, and the projected dual point if that can replace the given one.

    By weak duality, the dual objective at any feasible dual point is at most the optimum. So the
    point is first made feasible, and without one only the trivial bound is left.
    """
    trivial = _get_trivial_bound(form)
    restored, is_restored = _restore_scalar_equalities(form, rows, x, point)
    if not needs_projection(form):
        bound = _evaluate_dual(form, rows, coef, x, restored, True) if is_restored else trivial
        return max(trivial, bound), None
    has_kernel_norm = _has_kernel_norm(form, rows, coef, x, restored)
    try:
        equalities = DualEqualities(form, rows, has_kernel_norm)
        with np.errstate(all="ignore"):
            projected = project_dual_point(equalities, restored)
            if projected is None and rows.functions:
                mixed = project_with_subgradients(equalities, restored)
                bound = (
                    _evaluate_dual(form, rows, coef, x, mixed, has_kernel_norm)
                    if mixed
                    else trivial
                )
                return max(trivial, bound), None
    except MemoryError:
        projected = None
    if projected is None:
        return trivial, None
    bound = max(trivial, _evaluate_dual(form, rows, coef, x, projected, has_kernel_norm))
    multipliers = projected.multipliers.copy()
    for function in rows.functions:  # The same guesses give the same subgradients again.
        multipliers[function.rows] = point.multipliers[function.rows]
    return bound, projected._replace(multipliers=multipliers)


def estimate_dual_bound(
    form: Form, rows: Column, coef: Floats, x: Floats, point: DualPoint
) -> Certificate:
    """Return a cheap estimate of :func:`compute_dual_bound`, which is not a bound."""
    restored = _restore_scalar_equalities(form, rows, x, point)[0]
    has_kernel_norm = _has_kernel_norm(form, rows, coef, x, restored)
    estimate = _evaluate_dual(form, rows, coef, x, restored, has_kernel_norm)
    return max(_get_trivial_bound(form), estimate)


def _get_trivial_bound(form: Form) -> Certificate:
    """Return 0 if every term is non-negative, and otherwise −∞."""
    has_floor = any(block.kind == "floor" for block in form.blocks.values())
    has_linear_cost = any(
        scalar.cost and not (name == "h" and has_floor and scalar.cost > 0)
        for name, scalar in form.scalars.items()
    )
    return Certificate(-np.inf if form.conics or has_linear_cost else 0.0, 0.0)


def _has_kernel_norm(form: Form, rows: Column, coef: Floats, x: Floats, point: DualPoint) -> bool:
    """Return whether the Lagrangian has a weight on λᵀKλ that is not negligible."""
    if form.kernel_weight > 0 or "kernel_norm" not in form.scalars:
        return form.kernel_weight > 0
    kernel_weight = compute_kernel_weight(form, rows, compute_residuals(form, rows, point))
    norm_cost = kernel_weight * (coef @ x[: len(form.kernel)])
    return bool(norm_cost > _BOUND_ACCURACY * abs(rows.offset @ point.multipliers))


def _restore_scalar_equalities(
    form: Form, rows: Column, x: Floats, point: DualPoint
) -> tuple[DualPoint, bool]:
    """Return the point with exact subgradients, and whether the scalars' equalities now hold."""
    z = point.multipliers.copy()
    conjugate_cost = 0.0
    t = rows.offset - rows.operator @ x if rows.functions else rows.offset
    is_fixed = rows.in_cones.copy()
    for function in rows.functions:
        span = function.rows
        z[span], cost = function.conjugate(t[span], z[span], form.value_size)
        conjugate_cost += cost
        is_fixed[span] = True
    indices = rows.with_scalars
    lower, upper = np.where(
        is_fixed[indices], z[indices], [rows.lower[indices], rows.upper[indices]]
    )
    is_free = get_free_scalar_mask(form)
    costs = (rows.linear + rows.quadratic @ point.tangent_point)[rows.n_values : rows.n_shared]
    restored = restore_equalities(
        z[indices], lower, upper, rows.on_held_scalars[:, is_free], (costs + form.costs)[is_free]
    )
    if restored is not None:
        z[indices] = restored
    return DualPoint(z, point.tangent_point, conjugate_cost), restored is not None


def _evaluate_dual(
    form: Form, rows: Column, coef: Floats, x: Floats, point: DualPoint, has_kernel_norm: bool
) -> Certificate:
    """Return the dual objective, which is a bound if the point meets the dual's equalities.

    The tangents of the quadratic terms at a point f leave the residual g = Aᵀz − Mf, and

        dual = eᵀz − Σ ridge z²/2 − ½ fᵀMf − gᵀKg/2a − Σ (Bᵀz − cost)²/(2 curvature)

    For rows whose cost is given by a prox or a gradient, its conjugate is subtracted too. The
    residuals of the equalities are charged at the sizes of their variables in x. After a
    projection they are rounding errors.
    """
    z, tangent_point, conjugate_cost = point
    value_count = len(form.kernel)
    tangent_f = tangent_point[:value_count]
    residuals = compute_residuals(form, rows, point)
    curvatures = form.curvatures
    curved_residuals = residuals[rows.n_values : rows.n_shared][curvatures > 0]
    linear = rows.offset @ z - conjugate_cost
    quadratic = rows.ridge @ z**2 + tangent_f @ (form.quadratic @ tangent_f)
    quadratic += tangent_point @ (rows.quadratic @ tangent_point)
    quadratic += (curved_residuals**2 / curvatures[curvatures > 0]).sum()
    dual = linear - quadratic / 2
    if not (form.kernel.is_kernel or form.conics):
        # Scale the dual point until ‖Xᵀg‖∞ ≤ α. With a linear cost, that would make it infeasible.
        dual_norm = np.abs(form.kernel.transposed_times(residuals[:value_count])).max()
        shrink = form.coefficient_l1 / dual_norm if dual_norm > form.coefficient_l1 else 1.0
        scaled_dual = shrink * linear - shrink**2 * quadratic / 2
        return Certificate(-np.inf if form.costs.any() else float(scaled_dual), 0.0)

    kernel_weight = compute_kernel_weight(form, rows, residuals)
    accuracy = _BOUND_ACCURACY * abs(dual)
    if kernel_weight < 0 or (has_kernel_norm and kernel_weight == 0):
        return Certificate(-np.inf, 0.0)
    kernel_weight *= has_kernel_norm
    f = x[:value_count]
    scalars = x[rows.n_values : rows.n_shared]
    decisions = form.decisions(f, scalars[: form.width]) if "b" in form.scalars else f
    cost = residual = 0.0
    if form.readers_of_coefficients or not form.kernel.is_kernel:
        if form.readers_of_coefficients:
            coef = tangent_point[value_count : rows.n_values]
        cost, residual = _compute_coefficient_cost(form, rows, coef, residuals, kernel_weight)
    elif has_kernel_norm:
        # This is gᵀKg/2a expanded about g = aλ, where its large parts do not cancel.
        excess = residuals[:value_count] - kernel_weight * coef
        cost = kernel_weight / 2 * (coef @ f) + excess @ f
        cost += form.kernel.square(excess, kernel_weight * accuracy) / (2 * kernel_weight)
    else:
        # A linear loss has no offsets, and the zero model must not pass for its optimum.
        min_size = np.abs(rows.offset).max(initial=np.abs(form.targets).max() if form.conics else 0)
        columns = np.split(residuals[:value_count], form.width)
        lengths = [form.factor().length_within_range(column) for column in columns]
        residual = float(max(np.linalg.norm(decisions), min_size) * np.linalg.norm(lengths))
    if form.conics:
        is_free = np.r_[get_free_scalar_mask(form), np.ones(rows.n_own, dtype=bool)]
        sizes = np.abs(x[rows.n_values :]) + max(
            np.abs(decisions).max(), np.abs(form.targets).max()
        )
        penalty = np.abs(residuals[rows.n_values :] * is_free) @ sizes
        cost += penalty
        residual += penalty
    return Certificate(float(dual - cost), float(residual))


def _compute_coefficient_cost(
    form: Form, rows: Column, coef: Floats, residuals: Floats, kernel_weight: float
) -> tuple[float, float]:
    """Return the cost of the kernel norm's tangent at λ with λ's residuals, and the latter's."""
    value_count = len(form.kernel)
    excess = residuals[:value_count]
    norm_cost = 0.0
    if kernel_weight:
        excess = excess - kernel_weight * coef
        norm_cost = kernel_weight / 2 * (coef @ (form.kernel @ coef))
    coef_residuals = form.kernel.transposed_times(excess)
    if form.readers_of_coefficients:
        coef_residuals += residuals[value_count : rows.n_values]
    sizes = np.abs(coef) + (np.abs(coef).max() or 1.0)
    penalty = (np.abs(coef_residuals) - form.coefficient_l1).clip(min=0) @ sizes
    return norm_cost + penalty, penalty
