"""The cells of one column, and the errors that name the column."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lapmcm._inputs._labels import is_missing
from lapmcm._utils import Indices

_MAX_SAMPLE_LENGTH = 40


class DistinctValues(NamedTuple):
    """The distinct values of a column's non-empty cells. Strings are stripped."""

    values: list[Any]
    counts: Indices
    #: For each row, the index of its value, or -1 if the cell is empty.
    codes: Indices


@dataclass(frozen=True, eq=False)
class Cells:
    """One column of a table, independent of the library that held it."""

    #: The column's name or index in X, or None for y.
    name: Hashable
    #: Floats if the column has a numeric dtype, and otherwise objects.
    array: NDArray[Any]
    is_categorical: bool = False
    #: The categories of an ordered categorical, in ascending order.
    levels: list[Any] | None = None
    #: The parsed column by its format, since a fit needs it both to scale and to encode.
    parsed: dict[Hashable, NDArray[Any]] = field(default_factory=dict, init=False)

    @property
    def is_numeric(self) -> bool:
        return self.array.dtype.kind == "f"

    @cached_property
    def distinct(self) -> DistinctValues:
        """The factorised column, so that each value is parsed once."""
        values: list[Any] = []
        codes = []
        code_by_key: dict[Hashable, int] = {}
        for cell in self.array.tolist():
            key = cell if type(cell) is str else _get_key(cell)
            if (code := code_by_key.get(key)) is None:
                value = _normalize_cell(cell)
                code = code_by_key[key] = -1 if value is None else len(values)
                if value is not None:
                    values.append(value)
            codes.append(code)
        code_array = np.array(codes, np.intp)
        return DistinctValues(values, np.bincount(code_array[code_array >= 0]), code_array)

    def map_values(
        self, function: Callable[[Any], object], empty_value: object, dtype: DTypeLike
    ) -> NDArray[Any]:
        """Return ``function`` of each cell, or ``empty_value``. It runs once a distinct value."""
        results = [*map(function, self.distinct.values), empty_value]
        return np.array(results, dtype)[self.distinct.codes]

    def make_error(self, problem: str, remedy: str, *type_names: str) -> ValueError:
        """Return an error that also offers ``type_names`` as this column's ``column_types``."""
        if self.name is None:
            return ValueError(f"y {problem}. {remedy}.")
        settings = " or ".join(f"column_types={ {self.name: name} }" for name in type_names)
        alternative = f", or fit with {settings}" if type_names else ""
        return ValueError(f"The column {self.name!r} of X {problem}. {remedy}{alternative}.")


def quote_cell(cell: object) -> str:
    """Return the start of a cell in quotes, for an error message."""
    return repr(str(cell)[:_MAX_SAMPLE_LENGTH])


def is_sequence(cell: object) -> bool:
    """Return True if a cell holds several values."""
    return isinstance(cell, list | tuple) or (isinstance(cell, np.ndarray) and cell.ndim > 0)


def _get_key(cell: object) -> Hashable:
    """Return a dict key that separates True from 1, and accepts unhashable cells."""
    try:
        hash(cell)
    except TypeError:
        return id(cell)
    return type(cell), cell


def _normalize_cell(cell: object) -> object:
    """Return None for an empty cell, bytes as a string, and a set as a sorted list."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return cell.strip() or None
    if isinstance(cell, set | frozenset):
        return sorted(map(str, cell))
    return cell if is_sequence(cell) or not is_missing(cell) else None
