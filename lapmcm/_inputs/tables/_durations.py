"""Durations and times of day, as numbers of days."""

import re
from dataclasses import dataclass
from datetime import time, timedelta
from typing import Any, ClassVar, NamedTuple

import numpy as np

from lapmcm._inputs.tables._cells import Cells, quote_cell
from lapmcm._inputs.tables._formats import CellFormat, Matches, scan_values

#: The two readings of "12:34".
CLOCK_PATTERNS = ("hh:mm", "mm:ss")
SECONDS_PER_DAY = 86400
DAYS_PER_YEAR = 365.2425
#: A time of day, on the 24-hour or the 12-hour clock.
TIME_OF_DAY = (
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]\.?m\b)(?P<minutes>(?::\d\d){1,2}(?:[.,]\d+)?)?"
    r"(?: ?(?P<meridiem>[ap])\.?m\b\.?)?"
)
_YEARS = "y|yrs?|years?"
_MINUTES = "m|mins?|minutes?"
#: The spellings of each unit, and its length in seconds.
_UNITS = {
    _YEARS: DAYS_PER_YEAR * SECONDS_PER_DAY,
    "mos?|mons?|months?": DAYS_PER_YEAR * SECONDS_PER_DAY / 12,
    "w|wks?|weeks?": 7 * SECONDS_PER_DAY,
    "d|days?": SECONDS_PER_DAY,
    "h|hrs?|hours?": 3600,
    _MINUTES: 60,
    "s|secs?|seconds?": 1,
    "ms": 0.001,
}
_AMOUNT = r"(\d+(?:\.\d+)?)"
#: Both patterns have a group for the sign, and then one for each unit.
_IN_WORDS = re.compile(
    "(-?)" + "".join(f"(?:{_AMOUNT} ?(?:{unit})(?![a-z]),? ?)?" for unit in _UNITS)
)
_ISO_8601 = re.compile(
    "(-?)p(?:#y)?(?:#m)?(?:#w)?(?:#d)?(?:t(?:#h)?(?:#m)?(?:#s)?)?".replace("#", _AMOUNT)
)
#: As Python, pandas, .NET and Slurm write a duration. The days' sign does not apply to the clock.
_CLOCK = re.compile(
    r"(?:(-?\d+)(?: days?,? |d |[-.](?=\d\d:\d\d:)))?"
    r"([-+]?)(\d+):([0-5]\d)(?::([0-5]\d))?([.,]\d+)?"
)
_LETTER_CLOCK = re.compile(r"(\d\d?)h([0-5]\d)")
_MONTHS_AFTER_YEARS = re.compile(r"^\d+ ?y ?\d+ ?m\b")
#: A local time, whose zone is ignored. The lookahead excludes a range such as "09:00-12:00".
_TIME_OF_DAY = re.compile(
    rf"(?!\d+(?::\d\d)? ?(?:[ap]m ?)?-){TIME_OF_DAY}"
    r"(?: ?(?:z|[a-z]{2,4}[ct]|[-+]\d\d(?::?\d\d)?))?"
)


class _Duration(NamedTuple):
    days: float
    #: "time" for a time of day, "hh:mm" for two fields, "duration", or a single unit's spellings.
    notation: str


@dataclass(frozen=True, eq=False, kw_only=True)
class DurationFormat(CellFormat):
    """Durations, or times of day, as text or typed."""

    #: How two fields such as "12:34" are read, or the empty string if the fit did not settle it.
    clock_pattern: str = ""
    #: Whether every fitted cell had two fields, so that their unit is unknown but irrelevant.
    has_only_two_fields: bool = False

    TYPE_NAME: ClassVar[str] = "numbers"

    def parse_value(self, value: Any) -> float:
        if (duration := _scan_duration(value)) is None:
            raise ValueError(value)
        if duration.notation == "hh:mm":
            if not (self.clock_pattern or self.has_only_two_fields):
                raise ValueError(value)
            return duration.days / (60 if self.clock_pattern == "mm:ss" else 1)
        if self.has_only_two_fields and duration.notation != "time":
            raise ValueError(value)
        return duration.days

    def describe_options(self) -> list[str]:
        options = [f"two fields as {self.clock_pattern}"] * bool(self.clock_pattern)
        return ["times or durations", *options, *super().describe_options()]


def infer_duration_format(
    cells: Cells, *, is_declared: bool = False, clock_pattern: str = ""
) -> DurationFormat | None:
    """Return the format of a column of durations or times of day, or None for any other."""
    scanned = scan_values(cells, _scan_duration, is_declared)
    matches = Matches.find(cells, [duration is not None for duration in scanned])
    samples = {
        duration.notation: value
        for duration, value in zip(scanned, cells.distinct.values, strict=True)
        if duration is not None
    }
    # A column in a single unit holds numbers, since "5 m" may be a length.
    if not samples or (len(samples) == 1 and samples.keys() <= _UNITS.keys()):
        return None
    if _YEARS in samples and str(samples.get(_MINUTES, "")).lower().endswith("m"):
        return None  # Beside "2y", "6m" may be months, so these are numbers in mixed units.
    if not (clock_pattern or matches.are_majority()):
        return None
    if not is_declared and matches.other_mask.any() and matches.are_few():
        return None
    markers = matches.collect_markers("number", is_declared)
    if clock_pattern or "time" in samples:
        return DurationFormat(markers=markers, clock_pattern=clock_pattern or "hh:mm")
    if "hh:mm" in samples and len(samples) > 1:
        raise cells.make_error(
            f"holds {quote_cell(samples['hh:mm'])}, which may start with hours or with minutes",
            "Write every cell as hours, minutes and seconds",
            *(f"number:{pattern}" for pattern in CLOCK_PATTERNS),
        )
    return DurationFormat(markers=markers, has_only_two_fields="hh:mm" in samples)


def convert_to_days(value: time | timedelta | np.timedelta64) -> float:
    """Return a duration, or the time since midnight, in days."""
    if isinstance(value, np.timedelta64):
        return float(value / np.timedelta64(1, "D"))
    if isinstance(value, time):
        seconds = 3600 * value.hour + 60 * value.minute + value.second + value.microsecond / 1e6
        return seconds / SECONDS_PER_DAY
    return value / timedelta(days=1)


def parse_time_of_day(match: re.Match[str]) -> time:
    """Return the time in a match of ``TIME_OF_DAY``, or raise ValueError."""
    hour = int(match["hour"])
    if match["meridiem"] and hour <= 12:
        hour = hour % 12 + 12 * (match["meridiem"] == "p")
    return time.fromisoformat(f"{hour:02}{match['minutes'] or ''}")


def _scan_duration(value: object) -> _Duration | None:
    if isinstance(value, time | timedelta | np.timedelta64):
        return _Duration(convert_to_days(value), "time" if isinstance(value, time) else "duration")
    if not isinstance(value, str):
        return None
    text = " ".join(value.lower().split())
    if match := _LETTER_CLOCK.fullmatch(text):
        return _Duration(int(match[1]) / 24 + int(match[2]) / 1440, "time")
    if match := _CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds, fraction = match.groups("")
        last_field = float(f"0{seconds or minutes}{fraction}".replace(",", "."))
        total = 3600 * float(hours) + (
            60 * int(minutes) + last_field if seconds else 60 * last_field
        )
        total_days = float(days or 0) + (-total if sign == "-" else total) / SECONDS_PER_DAY
        return _Duration(total_days, "duration" if seconds or days else "hh:mm")
    if match := _TIME_OF_DAY.fullmatch(text):
        try:
            return _Duration(convert_to_days(parse_time_of_day(match)), "time")
        except ValueError:
            return None
    text = _MONTHS_AFTER_YEARS.sub(r"\g<0>o", text)
    if (match := _ISO_8601.fullmatch(text) or _IN_WORDS.fullmatch(text)) is None:
        return None
    sign, *amounts = match.groups()
    terms = {unit: float(amount) for unit, amount in zip(_UNITS, amounts, strict=False) if amount}
    if not terms:
        return None
    total = sum(amount * _UNITS[unit] for unit, amount in terms.items()) / SECONDS_PER_DAY
    has_one_unit = len(terms) == 1 and match.re is _IN_WORDS
    return _Duration(-total if sign else total, next(iter(terms)) if has_one_unit else "duration")
