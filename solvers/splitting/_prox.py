"""The prox of each kind of row: with bounds on its multiplier, in a cone, or under a function."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems import Cones, Rows, SeparableFunction, interpolate_prox
from lapmcm.solvers.splitting._projections import project_on_duals


class BoxProx(NamedTuple):
    """The prox at the penalty ρ, for rows whose multipliers lie between bounds."""

    offset: Floats
    factors: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def from_rows(cls, rows: Rows, penalties: Floats) -> "BoxProx":
        """Return the prox of rows with these penalties."""
        factors = 1 / (1 + rows.ridge * penalties)
        return cls(rows.offset, factors, rows.lower / penalties, rows.upper / penalties)

    @classmethod
    def from_layers(cls, rows: Rows, penalties: Floats) -> "BoxProx":
        """Return that of stacks × layers × columns. A stack's d is the sum of its layers'."""
        prox = cls.from_rows(rows, penalties)
        return prox._replace(offset=prox.offset - prox.sum_bounds())

    def sum_bounds(self) -> Floats:
        """Return the sum of the other layers' d, while each layer of a stack is the active one."""
        lower, upper = (np.where(np.isinf(bound), 0.0, bound) for bound in (self.lower, self.upper))
        before = np.cumsum(lower, axis=1) - lower
        return before + np.cumsum(upper[:, ::-1], axis=1)[:, ::-1] - upper

    def compute_shift(self, point: Floats) -> Floats:
        """Return d = prox(T) − T."""
        return np.minimum(np.maximum((self.offset - point) * self.factors, self.lower), self.upper)


class NonlinearProx:
    """The rows in cones or under functions. Each search for a prox starts where the last ended.

    ``functions`` and ``offsets`` have a batch axis, and ``row_groups`` indexes the latter's rows.
    ``function_starts`` has the first row of each function.
    """

    def __init__(
        self,
        cones: Sequence[Cones],
        functions: Floats,
        function_starts: Sequence[int],
        offsets: Floats,
        row_groups: Indices,
        dtype: type,
    ) -> None:
        self._cones = cones
        self._roots = [np.zeros((len(group.sizes), offsets.shape[1])) for group in cones]
        self._function_proxes: list[_UserProx | _TableProx] = []
        self._spans = []
        for by_column, start in zip(functions, function_starts, strict=True):
            self._spans.append(replace(by_column[0], start=start).rows)
            groups = row_groups[self._spans[-1]]
            if all(isinstance(rows.function, SeparableFunction) for rows in by_column):
                self._function_proxes.append(_TableProx(by_column, offsets, groups, dtype))
            else:
                self._function_proxes.append(_UserProx(by_column, offsets[groups].T))

    def apply(self, point: Floats, shift: Floats, penalties: Floats, row_scales: Floats) -> None:
        """Set d on these rows, where the penalty is a column's ρ times a row's scale.

        For a cone, d must hold offset − T.
        """
        for cones, roots in zip(self._cones, self._roots, strict=True):
            project_on_duals(cones, shift[cones.rows], roots)
        for prox, span in zip(self._function_proxes, self._spans, strict=True):
            prox.apply(point[span], shift[span], penalties * row_scales[span.start])

    def select_columns(self, keep_mask: Mask) -> None:
        """Drop the other columns."""
        self._roots = [roots.compress(keep_mask, axis=1) for roots in self._roots]
        for prox in self._function_proxes:
            prox.select_columns(keep_mask)


class _UserProx:
    """Calls each column's own prox."""

    def __init__(self, by_column: Floats, offsets: Floats) -> None:
        self._by_column = by_column
        self._offsets = offsets
        self._values = np.zeros(offsets.shape)

    def apply(self, point: Floats, shift: Floats, penalties: Floats) -> None:
        for column, rows in enumerate(self._by_column):
            argument = point[:, column] - self._offsets[column]
            step = rows.weight / penalties[column]
            self._values[column] = rows.function.prox(argument, step, self._values[column])
            shift[:, column] = self._values[column] - argument

    def select_columns(self, keep_mask: Mask) -> None:
        self._by_column = self._by_column[keep_mask]
        self._offsets = self._offsets[keep_mask]
        self._values = self._values[keep_mask]


class _TableProx:
    """Reads the prox of scalar functions from their tables, for all columns in one pass."""

    def __init__(self, by_column: Floats, offsets: Floats, groups: Indices, dtype: type) -> None:
        indices: dict[SeparableFunction, int] = {}
        self._table_indices = np.array(
            [indices.setdefault(rows.function, len(indices)) for rows in by_column]
        )
        tables = [function.get_table(is_rough=dtype is np.float32) for function in indices]
        self._knots = np.concatenate([table.knots for table in tables])
        self._slopes = np.concatenate([table.slopes for table in tables])
        self._starts = np.cumsum([0, *(len(table.knots) for table in tables)])
        self._row_weights = np.column_stack([function.row_weights for function in indices])
        self._weights = np.array([rows.weight for rows in by_column])
        self._offsets = np.ascontiguousarray(offsets)
        self._groups = groups
        self._segments = np.tile(
            self._starts[self._table_indices].astype(np.int32), (len(groups), 1)
        )

    def apply(self, point: Floats, shift: Floats, penalties: Floats) -> None:
        tables = self._knots, self._slopes, self._starts, self._table_indices
        steps = self._row_weights, self._weights / penalties
        interpolate_prox(*tables, *steps, self._offsets, self._groups, point, self._segments, shift)

    def select_columns(self, keep_mask: Mask) -> None:
        self._table_indices = self._table_indices[keep_mask]
        self._weights = self._weights[keep_mask]
        self._offsets = self._offsets.compress(keep_mask, axis=1)
        self._segments = self._segments.compress(keep_mask, axis=1)
