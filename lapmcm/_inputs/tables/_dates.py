"""Columns of dates: their format, and their features."""

from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from lapmcm._inputs.tables._cells import Cells
from lapmcm._inputs.tables._columns import Column, DroppedColumn
from lapmcm._inputs.tables._date_notation import parse_iso_timestamp, parse_timestamp
from lapmcm._inputs.tables._date_patterns import parse_with_pattern
from lapmcm._inputs.tables._durations import DAYS_PER_YEAR
from lapmcm._inputs.tables._formats import CellFormat
from lapmcm._inputs.tables._scaling import Scaling
from lapmcm._utils import Floats, Indices

#: The start of the century in which ``strptime`` puts two-digit years.
POSIX_FIRST_YEAR = 1969
#: The length of each period, in days.
_PERIODS = {"day": 1.0, "week": 7.0, "year": DAYS_PER_YEAR}
_EPOCH = datetime(1970, 1, 1)
_UTC_EPOCH = _EPOCH.replace(tzinfo=UTC)
_ONE_DAY = timedelta(days=1)


@dataclass(frozen=True, eq=False, kw_only=True)
class DateFormat(CellFormat):
    """Dates and timestamps as days since 1970, in UTC if they have an offset or a zone."""

    #: A field order, a ``strptime`` pattern, or the empty string if the fit showed no order.
    pattern: str = ""
    #: The start of the century in which two-digit years lie.
    first_year: int = POSIX_FIRST_YEAR
    #: The unknown zone names of the fit. A timestamp with one of them keeps its local time.
    ignored_zones: frozenset[str] = frozenset()

    TYPE_NAME: ClassVar[str] = "dates"

    def parse_value(self, value: Any) -> float:
        if isinstance(value, Real):  # A file reader takes 20240131 for a number.
            value = format_date_digits(value)
        if isinstance(value, str):
            value = self._parse_text(value)
        elif hasattr(value, "to_timestamp"):  # A period of pandas.
            value = value.to_timestamp()
        elif isinstance(value, np.datetime64):
            value = value.astype("M8[us]").item()
        if not isinstance(value, datetime):
            value = datetime.combine(value, time())
        return float((value - (_EPOCH if value.tzinfo is None else _UTC_EPOCH)) / _ONE_DAY)

    def describe_options(self) -> list[str]:
        options = [f"written as {self.pattern}"] * bool(self.pattern)
        options += [f"{zone!r} ignored" for zone in sorted(self.ignored_zones)]
        return options + super().describe_options()

    def _parse_text(self, text: str) -> datetime:
        if "%" not in self.pattern:
            return parse_timestamp(text, self.pattern, self.first_year, self.ignored_zones)
        try:
            return parse_with_pattern(text, self.pattern)
        except ValueError:
            # ISO 8601 is accepted for new rows, unless the pattern's dates lack a year.
            if "%y" not in self.pattern.lower() or not (timestamp := parse_iso_timestamp(text)):
                raise
            return timestamp


@dataclass(frozen=True, eq=False)
class DateColumn(Column):
    """The time itself, and its phase in each period that the dates span more than once."""

    periods: list[str]
    scaling: Scaling
    format: DateFormat

    @classmethod
    def fit(cls, cells: Cells, date_format: DateFormat) -> Column:
        days = date_format.parse(cells)
        known_days = days[~np.isnan(days)]
        if len(np.unique(known_days)) < 2:
            return DroppedColumn(str(cells.name), "it does not vary")
        periods = [
            period
            for period, length in _PERIODS.items()
            if np.ptp(known_days) > length and np.ptp(known_days % length) > 1e-6 * length
        ]
        return cls(str(cells.name), periods, Scaling.of(days[:, None]), date_format)

    def encode(self, cells: Cells) -> Floats:
        days = self.format.parse(cells)[:, None]
        angles = 2 * np.pi * days / [_PERIODS[period] for period in self.periods]
        # Together the periods have half the variance of the time.
        phases = np.nan_to_num(np.c_[np.cos(angles), np.sin(angles)])
        return np.c_[phases / np.sqrt(2 * len(self.periods) or 1), self.scaling(days)]

    def get_groups(self, feature_count: int) -> Indices:
        count = len(self.periods)
        return np.r_[np.tile(np.arange(count), 2), np.full(feature_count - 2 * count, count)]

    def __str__(self) -> str:
        phases = f", with their phase in the {', '.join(self.periods)}" * bool(self.periods)
        return "; ".join([f"dates{phases}", *self.format.describe_options()])


def format_date_digits(number: Real) -> str:
    """Return a number as the digits of a date, with the leading zero that 01022024 has lost."""
    digits = str(number).removesuffix(".0")
    return digits.zfill(8) if len(digits) == 7 else digits
