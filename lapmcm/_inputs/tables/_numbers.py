"""Columns of numbers stored as text, each with one decimal mark and one unit."""

import re
from dataclasses import dataclass, replace
from datetime import time, timedelta
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs.tables._categories import parse_boolean
from lapmcm._inputs.tables._cells import Cells, is_sequence, quote_cell
from lapmcm._inputs.tables._containers import read_array_column
from lapmcm._inputs.tables._durations import convert_to_days
from lapmcm._inputs.tables._formats import (
    MIN_DISTINCT_COUNT,
    CellFormat,
    Matches,
    is_missing_marker,
    scan_values,
)
from lapmcm._inputs.tables._number_notation import (
    NumberParts,
    is_currency,
    normalize_digits,
    scan_number,
    split_number,
)
from lapmcm._utils import Floats

DECIMAL_MARKS = (".", ",")
#: The units that a column accepts if the fit saw none.
DEFAULT_UNITS = frozenset(["", "$", "€", "£", "¥"])
_MULTIPLIER = re.compile(r"[kmbt%‰]|bn|mn|mio|million|billion|thousand", re.IGNORECASE)
#: Postcodes with a leading zero or a ZIP+4 suffix, and international phone numbers.
_DIGIT_CODE = re.compile(r"0\d{2,}|\d{5}-\d{4}|\+\d{9,}")
#: Codes such as "PC 17599" and "85123A", and versions or addresses such as "1.2.3".
_CODE = re.compile(r"(?!.*[a-z]{3})(?=.*[A-Z]).*\d.*|\d+(?:[.,]\d+){2,}")
_YEAR_SUFFIX = re.compile(r"/(?:19|20)\d\d")
#: From this share of the distinct values on, codes among numbers are no typing errors.
_MIN_CODE_SHARE = 0.05
#: Among measurements, fewer distinct codes than this are error codes, such as "E404".
_MIN_CODE_COUNT = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class NumberFormat(CellFormat):
    """Numbers with one decimal mark and one unit. A bound such as "<30" is read as 30."""

    decimal_mark: str = "."
    #: The accepted units, where the empty string stands for a number without one.
    units: frozenset[str] = DEFAULT_UNITS
    #: Whether every fitted cell was like "1.234". If that point groups thousands, the column is
    #: only scaled by a constant, but a new cell such as "950" would be misread.
    requires_fraction: bool = False
    #: Whether the fitted cells were integers like "1.234.567", which ``read_csv`` turns into the
    #: fraction 1.234 in a batch of smaller ones.
    requires_integer: bool = False
    is_boolean: bool = False

    TYPE_NAME: ClassVar[str] = "numbers"

    def parse(self, cells: Cells) -> Floats:
        if cells.is_numeric and not self.requires_integer and not np.isinf(cells.array).any():
            return cells.array
        return super().parse(cells)

    def parse_value(self, value: Any) -> float:
        if self.is_boolean and (boolean := parse_boolean(value)) is not None:
            return float(boolean)
        if not isinstance(value, str):
            return self._convert_object(value)
        number = split_number(value)
        if number is None or (digits := normalize_digits(number, self.decimal_mark)) is None:
            raise ValueError(value)
        magnitude = float(digits + number.exponent)
        lacks_fraction = self.requires_fraction and "." not in digits
        if magnitude and (number.unit not in self.units or lacks_fraction):
            raise ValueError(value)
        return number.sign * magnitude

    def describe_options(self) -> list[str]:
        units = sorted(unit for unit in self.units if unit and not is_currency(unit))
        mark = ["decimal comma"] * (self.decimal_mark == ",")
        mark += ["decimal point assumed"] * self.requires_fraction
        mark += ["points group thousands"] * self.requires_integer
        return [*mark, *(f"in {unit}" for unit in units), *super().describe_options()]

    def _convert_object(self, value: Any) -> float:
        if isinstance(value, time | timedelta | np.timedelta64):
            if "" not in self.units:
                raise ValueError(value)
            return convert_to_days(value) * (24 if isinstance(value, time) else 1)
        if is_sequence(value) or isinstance(value, np.datetime64):
            raise ValueError(value)
        if self.requires_integer and not float(value).is_integer():
            raise ValueError(value)
        return float(value)


@dataclass(frozen=True, eq=False, kw_only=True)
class EmptyFormat(NumberFormat):
    """A column that was empty in the fit, so that a new cell of any other type is missing too."""

    def parse_value(self, value: Any) -> float:
        try:
            return super().parse_value(value)
        except (TypeError, ValueError):
            return np.nan


def infer_number_format(
    cells: Cells, *, is_declared: bool = False, decimal_mark: str = ""
) -> NumberFormat | None:
    """Return the format of a column of numbers, or None if it holds something else.

    Raise if most cells look like numbers, but no format or more than one reads them.
    """
    if cells.is_numeric:
        is_boolean = bool(((cells.array == 0) | (cells.array == 1) | np.isnan(cells.array)).all())
        return NumberFormat(decimal_mark=decimal_mark or ".", is_boolean=is_boolean)
    scanned = scan_values(cells, scan_number, is_declared)
    matches = Matches.find(cells, [number is not None for number in scanned])
    numbers = [number for number in scanned if number is not None]
    has_others = bool(matches.other_mask.any())
    if (is_declared or not has_others) and not decimal_mark and _are_booleans(cells):
        return NumberFormat(is_boolean=True)
    if not numbers or not (is_declared or matches.are_majority()):
        return None
    units = _collect_units(numbers)
    has_one_unit = _is_one_unit(units, is_declared)
    if not is_declared:
        is_qualified = any(number.is_qualified for number in numbers)
        is_irregular = is_qualified or not has_one_unit or has_others
        if (is_irregular and matches.are_few()) or _are_codes(matches, numbers, units):
            return None
    if not has_one_unit:
        samples = {
            number.unit: cells.distinct.values[index]
            for index, number in enumerate(scanned)
            if number and number.unit in units
        }
        raise cells.make_error(
            f"mixes units, as in {' and '.join(map(quote_cell, [*samples.values()][:3]))}",
            "Convert its cells to one unit",
            "category",
            "text",
        )
    if units <= {""}:
        units = set(DEFAULT_UNITS)
    elif all(map(is_currency, units - {""})):
        units.add("")
    markers = matches.collect_markers("number", is_declared)
    number_format = NumberFormat(units=frozenset(units), markers=markers)
    if decimal_mark:
        return replace(number_format, decimal_mark=decimal_mark)
    return _choose_decimal_mark(cells, numbers, number_format)


def parse_target_strings(values: NDArray[Any]) -> NDArray[Any]:
    """Return the known entries of a regression's y as floats if they are strings, else unchanged.

    The rules are those of a column of X, but no entry may be a word, and the scale must be certain.
    """
    is_text = values.dtype.kind in "OUST" and all(isinstance(cell, str | bytes) for cell in values)
    if not is_text:
        return values
    cells = read_array_column(None, values)
    numbers = []
    for value in [""] * bool((cells.distinct.codes < 0).any()) + cells.distinct.values:
        if (number := scan_number(value)) is None or number.is_qualified:
            raise cells.make_error(
                f"must hold numbers, but holds {quote_cell(value)}",
                "Correct that entry, or name it in unlabeled= if it marks an unknown target",
            )
        numbers.append(number)
    number_format = infer_number_format(cells, is_declared=True)
    assert number_format is not None
    if _is_scale_ambiguous(numbers):
        # Python's own notation settles "1.234", and a currency settles "$1,234".
        sample = max(numbers)
        if not (is_currency(sample.unit) if "," in sample.digits else sample.unit == ""):
            raise _make_ambiguity_error(cells, sample)
    return number_format.parse(cells)


def _are_booleans(cells: Cells) -> bool:
    values = cells.distinct.values
    return all(parse_boolean(value) is not None or is_missing_marker(value) for value in values)


def _choose_decimal_mark(
    cells: Cells, numbers: list[NumberParts], number_format: NumberFormat
) -> NumberFormat:
    """Return the format with the decimal mark that reads every cell.

    If both do, a comma groups thousands, and a point is accepted if it affects only the scale.
    """
    marked = [number for number in numbers if "." in number.digits or "," in number.digits]
    counterexamples = [
        next((number for number in marked if normalize_digits(number, mark) is None), None)
        for mark in DECIMAL_MARKS
    ]
    comma_sample, point_sample = counterexamples
    if comma_sample and point_sample:
        raise cells.make_error(
            f"mixes decimal marks, as in {point_sample.digits!r} and {comma_sample.digits!r}",
            "Write its cells with one decimal mark",
            "category",
        )
    if comma_sample:
        are_integers = all(number.digits and "," not in number.digits for number in numbers)
        return replace(number_format, decimal_mark=",", requires_integer=are_integers)
    if point_sample or not any("." in number.digits for number in marked):
        return number_format
    if _is_scale_ambiguous(numbers):
        return replace(number_format, requires_fraction=True)
    raise _make_ambiguity_error(cells, marked[0])


def _is_scale_ambiguous(numbers: list[NumberParts]) -> bool:
    """Return True if all non-zero numbers are like "1.234", or all are like "1,234"."""
    marks = set()
    for number in numbers:
        if number.digits.strip("0") or not number.digits:
            if not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", number.digits) or number.exponent:
                return False
            marks.add(number.digits[-4])
    return len(marks) == 1


def _make_ambiguity_error(cells: Cells, sample: NumberParts) -> ValueError:
    return cells.make_error(
        f"holds {sample.digits!r}, whose separator may be a decimal mark or group thousands",
        "Convert it to numbers with the right decimal mark",
        *(f"number:{mark}" for mark in DECIMAL_MARKS),
    )


def _collect_units(numbers: list[NumberParts]) -> set[str]:
    """Return the units of the numbers. Zero needs no unit."""
    return {
        number.unit
        for number in numbers
        if number.unit or not number.digits or number.digits.strip("0.,")
    }


def _is_one_unit(units: set[str], is_declared: bool) -> bool:
    """Return True for one unit. Some cells may omit a currency, but never a multiplier."""
    named_units = units - {""}
    if len(units) <= 1 or len(named_units) > 1:
        return len(units) <= 1
    (unit,) = named_units
    return is_currency(unit) or (is_declared and not _MULTIPLIER.fullmatch(unit.split()[-1]))


def _are_codes(matches: Matches, numbers: list[NumberParts], units: set[str]) -> bool:
    """Return True for postcodes, tickets, seats and versions, of which many look like numbers."""
    values = matches.cells.distinct.values
    are_integers = all(number.digits.isdigit() or not number.digits for number in numbers)
    suffixes = units - {""}
    if are_integers and any(map(_YEAR_SUFFIX.fullmatch, suffixes)):  # "17/2024"
        return True
    if are_integers and len(units) > 1:
        are_pairs = all(suffix.startswith("/") for suffix in units)  # "2023/24"
        if _is_enumeration(suffixes) or are_pairs or len(suffixes) > MIN_DISTINCT_COUNT:
            return True
    if suffixes or any(number.sign < 0 for number in numbers):
        return False
    if are_integers and any(_DIGIT_CODE.fullmatch(str(value)) for value in values):
        return True
    # Measurements have fractions, and rarely repeat.
    has_fractions = any(number.digits.count(".") == 1 for number in numbers)
    has_repeats = matches.cells.distinct.counts.sum() >= 2 * len(values)
    min_count = _MIN_CODE_COUNT if has_fractions and not has_repeats else 2
    code_count = sum(_CODE.fullmatch(str(value)) is not None for value in matches.other_values)
    return code_count >= max(_MIN_CODE_SHARE * len(values), min_count)


def _is_enumeration(suffixes: set[str]) -> bool:
    """Return True for letters that count, as in "12A", or "34B" and "34C", and are no units."""
    if any(len(suffix) > 1 for suffix in suffixes):
        return False
    code_points = {ord(suffix) for suffix in suffixes if suffix.isalpha()}
    has_neighbors = any(code_point + 1 in code_points for code_point in code_points)
    return has_neighbors or not suffixes.isdisjoint("Aa")
