"""Adjacent rows that are layers of one piecewise quadratic function, and so are split off as one.

Each layer is a kink or a curved piece. While one is active, the multipliers of all others are at a
bound, so the prox of their sum is a sum of clipped linear functions.
"""

from dataclasses import replace

import numpy as np

from lapmcm._linalg import compact
from lapmcm._utils import Floats, Indices, Mask, Sparse
from lapmcm.problems import Column, Rows, select_costs
from lapmcm.solvers.splitting._prox import BoxProx

#: Layers may overlap by this fraction of their position, which is rounding.
MAX_OVERLAP = 1e-13


class RowStacks:
    """A partition of the rows into stacks. Most rows, and all in cones, are a stack of their own.

    Parameters
    ----------
    terms : Column
        Gives the operator, the spans, the cones and the functions.
    costs : Rows
        Each array has the shape (group_count, column_count).
    row_groups : ndarray
        The index of each row's group.
    """

    def __init__(self, terms: Column, costs: Rows, row_groups: Indices) -> None:
        is_first = ~_find_continuing_rows(terms, costs, row_groups)
        #: The first row of each stack, and the stack of each row.
        self.first_rows = np.flatnonzero(is_first)
        self.indices = np.cumsum(is_first) - 1
        self._depths = np.arange(len(is_first)) - self.first_rows[self.indices]
        layers = np.full((len(self.first_rows), self._depths.max(initial=0) + 1), -1)
        layers[self.indices, self._depths] = row_groups
        #: The index of each stack's group, whose stacks have equal costs.
        self.groups = examples = np.zeros(len(layers), np.intp)
        for layer in layers.T:  # Groups that ascend with the rows stay in their order.
            keys = self.groups * (len(costs.offset) + 1) + layer
            _, examples, self.groups = np.unique(keys, return_index=True, return_inverse=True)
        #: For each group of stacks, the group of each layer's rows, padded with −1.
        self.layer_groups = layers[examples]
        self.cones = [cones.moved(self._find_move(cones.start)) for cones in terms.cones]
        self.function_starts = [int(self.indices[rows.start]) for rows in terms.functions]

    def select_first_rows(self, terms: Column) -> Column:
        """Return a column with one row for each stack, for a linear system to be built on."""
        starts = np.append(self.indices, len(self.first_rows)).tolist()
        spans = {name: slice(starts[s.start], starts[s.stop]) for name, s in terms.spans.items()}
        return replace(
            select_costs(terms, self.first_rows),
            operator=compact(terms.operator[self.first_rows]),
            cones=tuple(self.cones),
            functions=tuple(replace(rows, start=starts[rows.start]) for rows in terms.functions),
            spans=spans,
        )

    def stack_costs(self, costs: Rows) -> Floats:
        """Return the offset, lower, upper and ridge, each as groups × layers × columns."""
        arrays = np.array([costs.offset, costs.lower, costs.upper, costs.ridge])
        return np.pad(arrays, [(0, 0), (0, 1), (0, 0)])[:, self.layer_groups]

    def split_shifts(self, shifts: Floats, prox: BoxProx) -> Floats:
        """Return d on each row, given that of each stack, as rows × columns."""
        if self.layer_groups.shape[1] == 1:
            return shifts
        groups = self.groups[self.indices]
        lower, upper, others = (
            array[groups, self._depths] for array in (prox.lower, prox.upper, prox.sum_bounds())
        )
        is_alone = self.layer_groups[groups, 1:2] < 0
        totals = shifts[self.indices]
        return np.where(is_alone, totals, (totals - others).clip(lower, upper))

    def _find_move(self, row: int) -> int:
        return int(self.indices[row]) - row


def _find_continuing_rows(terms: Column, costs: Rows, row_groups: Indices) -> Mask:
    """Return which rows are a further layer on the row before them, in every column."""
    is_continuing = _find_repeated_rows(terms.operator)
    is_nonlinear = terms.in_cones.copy()
    for function in terms.functions:
        is_nonlinear[function.rows] = True
    is_continuing &= ~is_nonlinear & ~np.roll(is_nonlinear, 1)
    is_continuing[[span.start for span in terms.spans.values() if span.start < span.stop]] = False

    rows = np.flatnonzero(is_continuing)
    group_count = len(costs.offset)
    pairs, indices = np.unique(row_groups[rows - 1] * group_count + row_groups[rows], False, True)
    before, after = np.divmod(pairs, max(group_count, 1))
    with np.errstate(invalid="ignore"):
        ends = costs.offset[before] - costs.ridge[before] * costs.lower[before]
        starts = costs.offset[after] - costs.ridge[after] * costs.upper[after]
        sizes = np.abs(costs.offset[before]) + np.abs(costs.offset[after])
        is_continuing[rows] = (ends <= starts + MAX_OVERLAP * sizes).all(axis=1)[indices]
    return is_continuing


def _find_repeated_rows(operator: Sparse) -> Mask:
    """Return which rows are stored exactly as the row before them is."""
    lengths = np.diff(operator.indptr)
    rows = np.arange(len(lengths)).repeat(lengths)
    earlier = np.arange(len(rows)) - lengths[rows]
    differs = (operator.indices != operator.indices[earlier]) | (
        operator.data != operator.data[earlier]
    )
    return (np.diff(lengths, prepend=-1) == 0) & (np.bincount(rows, differs, len(lengths)) == 0)
