"""The duality gaps of all columns of a batch at once, by which an iteration knows when to stop."""

from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import (
    LabelData,
    ProblemData,
    ProblemStructure,
    Rows,
    compute_row_costs,
    select_costs,
)
from lapmcm.solvers.linear_systems import flatten_indices


class BatchIterate(NamedTuple):
    """A primal and a dual point for each column. The last axis is the batch axis."""

    x: Floats
    #: λ, as rows × classes × batch.
    coef: Floats
    shared_multipliers: Floats
    label_multipliers: Floats
    #: The values of Gx at which the shared rows have those multipliers.
    split_values: Floats


def compute_duality_gaps(
    structure: ProblemStructure, data: ProblemData, labels: LabelData, iterate: BatchIterate
) -> tuple[Floats, Floats]:
    """Return each column's objective and relative gap, for problems with a kernel norm.

    With the residual r = Aᵀz − Mf − aλ of the stationarity in f, the gap is::

        Σ (cost(t) − zt + ridge z²/2) + rᵀKr / 2a

    That leaves out the dual's equalities for the scalars and the own variables, and the rows in
    cones. It is therefore no bound: a column that passes goes to the certificate.
    """
    x, coef, shared_multipliers, label_multipliers, split_values = iterate
    row_count, width, column_count = coef.shape
    shared_count = structure.layout.shared_count
    f, scalars = np.split(x[:shared_count].reshape(-1, width, column_count), [row_count])
    entries = flatten_indices(labels.get_subvector_indices(row_count))

    rows = select_costs(data.shared_rows, data.row_groups, axis=0)
    t = rows.offset - structure.operator @ x
    box_multipliers = shared_multipliers * ~structure.shared_rows.in_cones[:, None]
    function_costs, function_gaps = np.zeros((2, column_count))
    for by_column in data.functions:
        span = by_column[0].rows
        box_multipliers[span] = 0.0
        split_t = rows.offset[span] - split_values[span]
        for column, function in enumerate(by_column):
            cost, allowed_t = function.cost(t[span, column])
            rise = shared_multipliers[span, column] @ (allowed_t - split_t[:, column])
            function_costs[column] += cost
            function_gaps[column] += max(cost - function.cost(split_t[:, column])[0] - rise, 0.0)
    shared_costs, shared_gaps = _compute_row_gaps(rows, t, box_multipliers)
    label_t = labels.rows.offset - labels.multiply(x.take(entries))
    label_costs, label_gaps = _compute_row_gaps(labels.rows, label_t, label_multipliers)

    quadratic_gradient = data.quadratic_weights * (structure.quadratic @ x)
    gradient = structure.operator.T @ shared_multipliers - quadratic_gradient - data.linear_costs
    gradient = np.ascontiguousarray(gradient)
    label_gradient = labels.multiply_transposed(label_multipliers)
    np.add.at(gradient.reshape(-1), entries.ravel(), label_gradient.ravel())
    residual = gradient[: row_count * width].reshape(coef.shape) - data.kernel_weights * coef
    kernel_residual = (structure.kernel @ residual.reshape(row_count, -1)).reshape(coef.shape)
    stationarity_gaps = (residual * kernel_residual).sum(axis=(0, 1)) / (2 * data.kernel_weights)

    scalar_slopes = data.scalar_costs[:, None] + data.scalar_curvatures[:, None] * scalars / 2
    objectives = shared_costs + label_costs + function_costs
    objectives += data.kernel_weights * (coef * f).sum(axis=(0, 1)) / 2
    objectives += (x * (quadratic_gradient / 2 + data.linear_costs)).sum(axis=0)
    objectives += (scalar_slopes * scalars).sum(axis=(0, 1))
    scales = np.maximum(np.abs(objectives), structure.form.objective_floor)
    gaps = shared_gaps + function_gaps + label_gaps + stationarity_gaps
    return objectives + data.constants, gaps / scales


def _compute_row_gaps(rows: Rows, t: Floats, z: Floats) -> tuple[Floats, Floats]:
    """Return each column's cost, and its Fenchel–Young gap plus the cost of any violation."""
    feasible_t = t.clip(*rows.domain)
    costs = compute_row_costs(feasible_t, rows.lower, rows.upper, rows.ridge)
    row_gaps = np.abs(z * (t - feasible_t)) - z * (feasible_t - rows.ridge * z / 2)
    gaps = costs + row_gaps.sum(axis=0)
    column_count = t.shape[-1]
    return costs.reshape(-1, column_count).sum(axis=0), gaps.reshape(-1, column_count).sum(axis=0)
