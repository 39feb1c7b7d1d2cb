"""What the formats of numbers, dates and durations share: parsing, and missing-value markers."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from math import isinf, nan
from typing import Any, ClassVar, TypeVar

import numpy as np

from lapmcm._inputs.tables._cells import Cells, quote_cell
from lapmcm._utils import Floats, Mask

Result = TypeVar("Result")

#: A column with fewer distinct values than this is a set of categories, if its values repeat.
MIN_DISTINCT_COUNT = 10
#: The usual spellings of a missing value, and the error values of spreadsheets in any language.
_MISSING_VALUE = re.compile(
    r"[-–—?.*#]+|n[./]?a\.?|nan|nat|null|none|nil|<na>|\\n|unknown|missing|0000-00-00[ 0:]*"
    r"|#[¡¿]?[^\W\d][\w/. ]*[!?]|#(?:n/?[abdv]|н/д)|err:\d+",
    re.IGNORECASE,
)
_DIGIT = re.compile(r"\d")
_PROBE_COUNT = 100


@dataclass(frozen=True, eq=False, kw_only=True)
class CellFormat(ABC):
    """How the cells of a column become floats. It is chosen in the fit and reused for new rows."""

    #: The case-folded words that mark a missing value in this column, beside the usual ones.
    markers: frozenset[str] = frozenset()

    TYPE_NAME: ClassVar[str]

    @abstractmethod
    def parse_value(self, value: Any) -> float:
        """Return a non-empty cell as a float, or raise ValueError if it has another format."""

    def describe_options(self) -> list[str]:
        """Return a phrase for each choice that the fit made."""
        if not self.markers:
            return []
        samples = ", ".join(map(quote_cell, sorted(self.markers)[:3]))
        return [f"{samples}{', ...' * (len(self.markers) > 3)} as empty"]

    def parse(self, cells: Cells) -> Floats:
        """Return the column as floats, with NaN for its missing values."""

        def parse_cell(value: Any) -> float:
            if self.markers and str(value).casefold() in self.markers:
                return nan
            try:
                number = self.parse_value(value)
            except (TypeError, ValueError, OverflowError):
                if is_missing_marker(value):
                    return nan
                raise self.make_error(cells, value) from None
            if isinf(number):
                raise self.make_error(cells, value if isinstance(value, str) else "infinity")
            return number

        if self not in cells.parsed:
            cells.parsed[self] = cells.map_values(parse_cell, nan, float)
        return cells.parsed[self]

    def make_error(self, cells: Cells, value: object) -> ValueError:
        """Return the error for a cell that does not have this format."""
        options = "; ".join(self.describe_options())
        description = self.TYPE_NAME + f" ({options})" * bool(options)
        return cells.make_error(
            f"is read as {description}, but holds {quote_cell(value)}",
            "Write that cell in the format of the training rows or leave it empty; or fit with "
            "the column's type or format in column_types",
        )


def is_missing_marker(value: object) -> bool:
    """Return True for a string such as "n/a" or "#DIV/0!"."""
    return isinstance(value, str) and _MISSING_VALUE.fullmatch(value) is not None


def has_digit(value: object) -> bool:
    return _DIGIT.search(str(value)) is not None


def scan_values(
    cells: Cells, scan: Callable[[Any], Result | None], is_declared: bool
) -> list[Result | None]:
    """Return ``scan`` of each distinct value, which is None for a value of another type.

    A type that most cells have shows in evenly spaced probes, which spares a pass for the others.
    """
    values, _, codes = cells.distinct
    codes = codes[codes >= 0]
    probes = values[:: 1 + len(values) // _PROBE_COUNT]
    probes += [values[code] for code in codes[:: 1 + len(codes) // _PROBE_COUNT]]
    if not is_declared and all(scan(value) is None for value in probes):
        return [None] * len(values)
    return list(map(scan, values))


@dataclass(frozen=True, eq=False)
class Matches:
    """Which distinct values of a column look like one type."""

    cells: Cells
    mask: Mask
    #: The values that neither look like the type nor are a usual missing-value marker.
    other_mask: Mask

    @classmethod
    def find(cls, cells: Cells, is_match: list[bool]) -> "Matches":
        mask = np.array(is_match, bool)
        other_mask = ~mask
        if mask.any():
            for index in np.flatnonzero(other_mask).tolist():
                other_mask[index] = not is_missing_marker(cells.distinct.values[index])
        return cls(cells, mask, other_mask)

    @property
    def other_values(self) -> list[Any]:
        return list(compress(self.cells.distinct.values, self.other_mask))

    def are_majority(self) -> bool:
        """Return True if most cells match; or most distinct values, and the others are words."""
        counts = self.cells.distinct.counts
        if counts[self.mask].sum() > counts[self.other_mask].sum():
            return True
        has_more_values = self.mask.sum() > self.other_mask.sum()
        return bool(has_more_values) and not any(map(has_digit, self.other_values))

    def are_few(self) -> bool:
        """Return True if the matches are a few repeated values, which can serve as categories."""
        counts = self.cells.distinct.counts[self.mask]
        return len(counts) < MIN_DISTINCT_COUNT and bool(np.median(counts) >= 2)

    def collect_markers(self, type_name: str, is_declared: bool) -> frozenset[str]:
        """Return the other values as missing-value markers.

        One with a digit may be a mistyped value, so it is an error unless the type is declared.
        """
        values = self.other_values
        if not is_declared and (sample := next(filter(has_digit, values), None)) is not None:
            raise self.cells.make_error(
                f"mostly holds values of the type {type_name!r}, but also {quote_cell(sample)}",
                f"Correct that cell (the type {type_name!r} reads it as empty)",
                type_name,
                "category",
            )
        return frozenset(str(value).casefold() for value in values)
