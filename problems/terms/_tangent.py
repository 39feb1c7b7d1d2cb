"""The tangent of a convex term g at a point x₀: g(x₀) + sᵀ(x − x₀), for a subgradient s."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from lapmcm._utils import Expression, Floats
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems.terms._model import JointModel, Model
from lapmcm.problems.terms._term import BaseTerm, cost_and_constraints
from lapmcm.problems.terms._use import cost_of

#: For each column, an array for each variable of the model, by its name: "f", "coef", "b", "eta".
ColumnValues: TypeAlias = Sequence[Mapping[str, Floats]]

CLARABEL_TOLERANCES = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)


class Tangent(NamedTuple):
    """The affine function sᵀx + constant."""

    slopes: ColumnValues
    constant: float


class _ModelAtPoint(Model):
    """A column as CVXPY variables that hold a point, with each slack as the maximum that it is."""

    def __init__(self, problem: ProblemSpec, column: int, values: Mapping[str, Floats]) -> None:
        import cvxpy as cp

        super().__init__(problem, column)
        self.variables = {
            name: cp.Variable(np.shape(value), value=value) for name, value in values.items()
        }
        vars(self).update(self.variables)
        self.kernel_norm = 0.0
        if "coef" in values and problem.data.gram.is_kernel:
            kernel_norm = float(values["coef"] @ values["f"])
            if kernel_norm > 0:  # The tangent of λᵀKλ at λ₀ is 2λ₀ᵀf − λ₀ᵀKλ₀.
                self.kernel_norm = 2 * values["coef"] @ self.f - kernel_norm

    def slack(self, name: str, values: Expression, floor: float | None = None) -> Expression:
        import cvxpy as cp

        return cp.maximum(values, floor or 0.0)

    def bound(self, name: str, values: Expression, floor: float | None = None) -> Expression:
        return self.slack(name, values.max(), floor)


def compute_tangent(term: BaseTerm, problem: ProblemSpec, point: ColumnValues) -> Tangent:
    """Return the tangent of a term's unweighted cost, in the variables that ``point`` names."""
    import cvxpy as cp

    label = f"The subtracted {type(term).__name__}"
    models = [_ModelAtPoint(problem, column, values) for column, values in enumerate(point)]
    variables = [variable for model in models for variable in model.variables.values()]
    values = [variable.value for variable in variables]
    cost, constraints = _state_convex_cost(term, JointModel(problem, models), label)
    term_variables = cp.Problem(cp.Minimize(cost), constraints).variables()
    auxiliary_ids = {variable.id for variable in term_variables}
    auxiliary_ids -= {variable.id for variable in variables}
    if constraints and not auxiliary_ids:
        raise ValueError(f"{label} has constraints. Put them in a term that is added.")

    slopes = None if auxiliary_ids else _compute_subgradient(cost, variables)
    if slopes is None:  # The multipliers of x = x₀ are a subgradient.
        equalities = [variable == value for variable, value in zip(variables, values, strict=True)]
        program = cp.Problem(cp.Minimize(cost), constraints + equalities)
        cost_value = program.solve("CLARABEL", **CLARABEL_TOLERANCES)
        slopes = [-np.asarray(equality.dual_value, float) for equality in equalities]
    else:
        cost_value = cost.value
    if not np.isfinite(cost_value):
        raise ValueError(f"{label} is not finite at a solution. It must be finite everywhere.")
    constant = np.asarray(cost_value).item() - sum(map(np.vdot, slopes, values))
    slope_iterator = iter(slopes)
    return Tangent([{name: next(slope_iterator) for name in column} for column in point], constant)


def _state_convex_cost(
    term: BaseTerm, model: JointModel, label: str
) -> tuple[Expression, list[Expression]]:
    """Return a term's cost and constraints in CVXPY, or raise if they are not convex."""
    import cvxpy as cp

    from lapmcm.problems._expressions import suggest_quadratic_spelling, unfolded, with_values

    try:
        cost, constraints = cost_and_constraints(cost_of(term, model))
        cost, *constraints = with_values(unfolded([cp.Constant(0.0) + cost, *constraints]))
    except Exception as error:  # CVXPY raises bare exceptions too.
        raise ValueError(f"{label} cannot be stated in CVXPY: {error}") from error
    if cost.size != 1 or not cp.Problem(cp.Minimize(cost), constraints).is_dcp():
        remedy = suggest_quadratic_spelling([cost, *constraints])
        raise ValueError(f"{label} is not a convex scalar by CVXPY's rules.{remedy}")
    return cost, constraints


def _compute_subgradient(cost: Expression, variables: list[Expression]) -> list[Floats] | None:
    """Return CVXPY's subgradient, or None for an atom that has none."""
    try:
        slope_by_id = {variable.id: slope for variable, slope in cost.grad.items()}
    except (IndexError, NotImplementedError, TypeError, ValueError):
        return None
    slopes = []
    for variable in variables:
        slope = slope_by_id.get(variable.id, np.zeros(variable.size))
        if slope is None:
            return None
        dense_slope = slope.toarray() if hasattr(slope, "toarray") else slope
        slopes.append(np.reshape(dense_slope, variable.shape))
    return slopes
