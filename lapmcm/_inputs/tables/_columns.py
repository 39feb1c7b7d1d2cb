"""The base class of the columns that have an encoding of their own.

A fitted column holds plain arrays and no transformer, so that a saved file does not depend on
scikit-learn's private attributes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lapmcm._inputs.tables._cells import Cells
from lapmcm._utils import Floats, Indices


@dataclass(frozen=True, eq=False)
class Column(ABC):
    """How one column of a table is encoded. Its features have a total variance of about 1."""

    name: str

    @abstractmethod
    def encode(self, cells: Cells) -> Floats:
        """Return the features of these cells, any of which may be empty."""

    @abstractmethod
    def __str__(self) -> str: ...

    def get_groups(self, feature_count: int) -> Indices:
        """Return a group index for each feature. The features of a group share one weight."""
        return np.zeros(feature_count, np.intp)


@dataclass(frozen=True, eq=False)
class DroppedColumn(Column):
    """A column that gives no feature."""

    reason: str
    #: Whether ``column_types`` drops it, so that new rows need not have it.
    is_optional: bool = False

    def encode(self, cells: Cells) -> Floats:
        return np.empty((len(cells.array), 0))

    def __str__(self) -> str:
        return f"left out, since {self.reason}"
