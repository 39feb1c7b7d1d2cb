"""The notation of one timestamp: its date's fields, its time of day and its UTC offset.

The separators are normalised, so that ``strptime`` can read the date with an explicit field order.
"""

import re
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from lapmcm._inputs.tables._durations import TIME_OF_DAY, parse_time_of_day
from lapmcm._inputs.tables._time_zones import find_time_zone

FIELD_ORDERS = ("dmy", "mdy", "ymd")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
#: The number of each month, by its English name and its abbreviations.
MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_MONTH = "|".join(MONTHS)
_WEEKDAY = "(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?"
_ISO_8601 = re.compile(r"\d{4}-\d\d-\d\d(?:$|[T _])|\d{8}T|\d{4}-?W\d\d")
#: A time of day, a zone's name, a UTC offset, and a comment such as "(Eastern Time)".
_TIME_AND_ZONE = re.compile(
    rf"(?<!\d){TIME_OF_DAY}(?: ?(?!(?:{_MONTH}|{_WEEKDAY})\b)(?P<zone>[a-z][a-z/_]*))?"
    r"(?: ?(?P<offset_hours>[-+]\d\d?):?(?P<offset_minutes>\d\d)?\b)?"
    r"(?: ?(?:\(.*\)|\[.*\]|[a-z]{3,5}$))?"
)
_FILLER = re.compile(rf"\b(?:{_WEEKDAY}|of|at)\b\.?|(?<=\d)(?:st|nd|rd|th|t)\b")
_NUMERIC_DATES = (
    re.compile(r"(\d{1,4})(?P<separator>[-/._ ]|\. )(\d\d?)(?P=separator)(\d{1,4})\.?"),
    re.compile(r"(\d{4})[年년] ?(\d\d?)[月월] ?(?:(\d\d?)[日일])?"),
    re.compile(r"(\d{4})[-/m](\d\d?)"),
    re.compile(r"(\d\d?)[-/](\d{4})"),
    re.compile(r"(\d{8})"),
)
_COMPACT_DATES = {
    order: re.compile("".join(r"((?:19|20)\d\d)" if field == "y" else r"(\d\d)" for field in order))
    for order in FIELD_ORDERS
}
_NAMED_DATE = re.compile(rf"(?:\d{{1,4}}[-/., ]*)?(?:{_MONTH})(?:[-/.,' ]*\d{{1,4}}){{0,2}}")
_QUARTER = re.compile(r"(?P<year>\d{4})[- ]?q([1-4])|q([1-4])[-/ ]?(?P<last_year>\d{4})")


def parse_iso_timestamp(text: str) -> datetime | None:
    """Return a timestamp in ISO 8601, or None for any other text."""
    try:
        return datetime.fromisoformat(text) if _ISO_8601.match(text) else None
    except ValueError:
        return None


def split_timestamp(text: str) -> tuple[str, re.Match[str] | None]:
    """Return the date in lower case, and the match of the time of day if there is one."""
    text = " ".join(text.lower().split())
    match = _TIME_AND_ZONE.search(text)
    return (text if match is None else f"{text[: match.start()]} {text[match.end() :]}"), match


def get_zone_name(match: re.Match[str] | None) -> str:
    """Return the zone's name in a match from :func:`split_timestamp`, unless it has an offset."""
    return "" if match is None or match["offset_hours"] else match["zone"] or ""


def parse_timestamp(
    text: str, order: str, first_year: int, ignored_zones: frozenset[str]
) -> datetime:
    """Return a timestamp, or raise ValueError, as for an unknown zone not in ``ignored_zones``.

    :func:`parse_date` explains the other parameters.
    """
    if (timestamp := parse_iso_timestamp(text)) is not None:
        return timestamp
    date_text, match = split_timestamp(text)
    if (day := parse_date(date_text, order, first_year)) is None:
        raise ValueError(text)
    if match is None:
        return datetime.combine(day, time())
    timestamp = datetime.combine(day, parse_time_of_day(match))
    if hours := match["offset_hours"]:
        minutes = hours[0] + (match["offset_minutes"] or "0")
        return timestamp - timedelta(hours=int(hours), minutes=int(minutes))
    if not match["zone"] or match["zone"] in ignored_zones:
        return timestamp
    if (zone := find_time_zone(match["zone"])) is None:
        raise ValueError(text)
    return timestamp.replace(tzinfo=zone)


@lru_cache(maxsize=2**15)
def parse_date(text: str, order: str, first_year: int) -> date | None:
    """Return a date without a time of day, or None if the text is no date in that field order.

    ``order`` applies where the text does not show its own. If it is empty, the date must have only
    one reading. A two-digit year lies in the century that starts at ``first_year``.
    """
    if not order:
        readings = {parse_date(text, other, first_year) for other in FIELD_ORDERS} - {None}
        return readings.pop() if len(readings) == 1 else None
    fields = split_date(text)
    if len(fields) == 1 and (compact_date := _COMPACT_DATES[order].fullmatch(fields[0])):
        fields = list(compact_date.groups())
    order = _get_evident_order(fields) or order
    if len(fields) != len(order):
        return None
    field_by_letter = dict(zip(order, fields, strict=True))
    year = field_by_letter["y"]
    month = field_by_letter["m"]
    day = field_by_letter.get("d", "1")
    if len(year) == 2 and year.isdigit():
        year = str(first_year + (int(year) - first_year) % 100)
    try:
        return datetime.strptime(f"{year} {MONTHS.get(month, month)} {day}", "%Y %m %d").date()
    except ValueError:
        return None


def split_date(text: str) -> list[str]:
    """Return the numbers and the English month name of a date, or no field for any other text."""
    text = strip_filler(text)
    if quarter := _QUARTER.fullmatch(text):
        return [quarter["year"] or quarter["last_year"], str(3 * int(quarter[2] or quarter[3]) - 2)]
    if any(pattern.fullmatch(text) for pattern in (*_NUMERIC_DATES, _NAMED_DATE)):
        return re.findall(r"\d+|[a-z]{3,}", text)
    return []


def strip_filler(text: str) -> str:
    """Return a date without English weekdays, prepositions, ordinal suffixes and brackets."""
    return " ".join(_FILLER.sub("", text).split()).strip(" ,:-@[]")


def _get_evident_order(fields: list[str]) -> str | None:
    """Return the field order if a four-digit year or a month name shows it."""
    if len(fields) < 2:
        return None
    if len(fields[0]) == 4 and fields[0].isdigit():
        return "ymd"[: len(fields)]
    if len(fields) == 2:
        return "my" if len(fields[1]) == 4 else None
    if fields[0] in MONTHS:
        return "mdy"
    return "dmy" if fields[1] in MONTHS and len(fields[2]) == 4 else None
