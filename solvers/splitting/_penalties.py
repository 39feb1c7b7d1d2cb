"""The penalties ρ of the splitting: the first ones, and how they are balanced."""

from functools import cache

import numpy as np

from lapmcm._utils import Floats, Indices
from lapmcm.problems import Column, FunctionRows, Rows

#: The differences along the edges are first taken to be this share of the targets' size.
INITIAL_DIFFERENCE = 0.1
#: A new penalty costs a factorisation, so it must differ from the last by a factor in this range.
MIN_PENALTY_CHANGE = 2.5
MAX_PENALTY_CHANGE = 16
#: Where all rows sit at a kink, nothing balances a penalty. It stays within these factors of the
#: first, beyond which rounding would spoil the linear step.
PENALTY_RANGE = 1e-5, 1e3
MIN_DISTANCE = 1e-100


def estimate_penalties(
    terms: Column,
    group_rows: Rows,
    row_groups: Indices,
    linear_costs: Floats,
    functions: Floats,
    value_sizes: Floats,
) -> Floats:
    """Return about the size of the multipliers over that of the rows' values, as terms × batch.

    ``terms`` gives the operator and the spans, of which the empty ones are left out. The other
    arguments are as in :class:`ProblemData`.
    """
    operator = terms.operator
    variable_sizes = INITIAL_DIFFERENCE * value_sizes
    estimate_step = cache(_estimate_prox_step)
    penalties = []
    for name, span in terms.spans.items():
        if not (row_count := span.stop - span.start):
            continue
        entries = operator.data[operator.indptr[span.start] : operator.indptr[span.stop]]
        row_sizes = variable_sizes * (np.sqrt(entries @ entries / row_count) or 1.0)
        auxiliary_costs = linear_costs[terms.n_shared :][terms.own_spans.get(name, slice(0))]
        slopes = np.maximum(-group_rows.lower, group_rows.upper) / row_sizes
        with np.errstate(divide="ignore"):
            estimates = [
                np.minimum(slopes, 1 / group_rows.ridge),
                np.abs(auxiliary_costs) / row_sizes,
            ]
        counts: list[Floats] = [
            np.bincount(row_groups[span], minlength=len(slopes)),
            np.ones(len(auxiliary_costs)),
        ]
        for function_rows, by_column in zip(terms.functions, functions, strict=True):
            if span.start <= function_rows.start < span.stop:
                pairs = zip(by_column, row_sizes.tolist(), strict=True)
                estimates.append(
                    [[rows.weight / estimate_step(rows, size) / 2 for rows, size in pairs]]
                )
                counts.append([function_rows.rows.stop - function_rows.start])
        stacked = np.concatenate(estimates)
        weights = np.concatenate(counts)[:, None] * ((stacked > 0) & np.isfinite(stacked))
        totals = (weights * np.where(weights > 0, stacked, 0.0)).sum(axis=0)
        # A constraint has to withstand the loss, whose weights sum to about 1.
        constraint_penalties = variable_sizes / row_sizes**2 / row_count
        means = totals / weights.sum(axis=0).clip(min=1)
        penalties.append(np.where(totals > 0, means, constraint_penalties))
    return np.reshape(penalties, (len(penalties), len(value_sizes)))


def estimate_row_penalties(rows: Column, value_size: float) -> Floats:
    """Return for each row of a single column the penalty of its term."""
    costs = (array[:, None] for array in (rows.offset, rows.lower, rows.upper, rows.ridge))
    term_penalties = estimate_penalties(
        rows,
        Rows(rows.operator, *costs),
        np.arange(len(rows.offset)),
        rows.linear[:, None],
        np.array(rows.functions, object)[:, None],
        np.array([value_size]),
    )[:, 0]
    row_counts = np.array([span.stop - span.start for span in rows.spans.values()])
    return term_penalties.repeat(row_counts[row_counts > 0])


def balance_penalties(
    penalties: Floats,
    value_distances: Floats,
    dual_distances: Floats,
    exponent: float = 1.0,
) -> Floats:
    """Move the penalties toward the ratio of how far the multipliers and the values have moved.

    An ``exponent`` below 1 damps the change.
    """
    ratios = (dual_distances + MIN_DISTANCE) / (penalties * value_distances + MIN_DISTANCE)
    factors = (ratios**exponent).clip(1 / MAX_PENALTY_CHANGE, MAX_PENALTY_CHANGE)
    is_due = (factors > MIN_PENALTY_CHANGE) | (factors < 1 / MIN_PENALTY_CHANGE)
    return np.where(is_due, penalties * factors, penalties)


def _estimate_prox_step(rows: FunctionRows, row_size: float) -> float:
    """Return the function's typical step at random rows of this size."""
    point = np.random.default_rng(0).normal(0, row_size, rows.rows.stop - rows.start)
    return rows.function.typical_step(point)
