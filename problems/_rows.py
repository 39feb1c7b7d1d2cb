"""The one row type, of which every term's numeric form and every batch is made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from lapmcm._utils import Floats, Indices, Mask, Matrix

#: The fields that give a row's cost, in the order of the constructor.
COST_FIELDS = ("offset", "lower", "upper", "ridge")
MIN_RIDGE = 1e-200


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows t = offset − operator · x, which each cost max { zt − ridge z²/2 : lower ≤ z ≤ upper }.

    A row with ``lower = upper = 0`` costs nothing, which is how a batch hides a label. In a batch,
    the last axis of ``offset``, ``lower``, ``upper`` and ``ridge`` is the batch axis.
    """

    operator: Matrix
    offset: Floats
    lower: Floats
    upper: Floats
    ridge: Floats

    @cached_property
    def domain(self) -> tuple[Floats, Floats]:
        """The least and the greatest t that each row's box allows: 0 or infinite."""
        is_hard = self.ridge == 0
        minimum = np.where(is_hard & np.isinf(self.lower), 0.0, -np.inf)
        maximum = np.where(is_hard & np.isinf(self.upper), 0.0, np.inf)
        return minimum, maximum


RowsType = TypeVar("RowsType", bound=Rows)


def select_costs(rows: RowsType, indices: Indices | Mask | None, axis: int = -1) -> RowsType:
    """Return the rows with their cost arrays indexed along ``axis``, and the same operator."""
    key = (..., indices) if axis == -1 else (*[slice(None)] * axis, indices)
    return replace(rows, **{name: getattr(rows, name)[key] for name in COST_FIELDS})


def compute_row_costs(t: Floats, lower: Floats, upper: Floats, ridge: Floats) -> Floats:
    """Return max { zt − ridge z²/2 : lower ≤ z ≤ upper }, summed over the first axis."""
    z = (t / np.maximum(ridge, MIN_RIDGE)).clip(lower, upper)
    return (z * (t - ridge * z / 2)).sum(axis=0)
