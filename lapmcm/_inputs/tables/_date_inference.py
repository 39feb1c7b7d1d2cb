"""Whether a column holds dates, and in which format."""

import re
from datetime import date
from functools import lru_cache
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lapmcm._inputs.tables._cells import Cells, quote_cell
from lapmcm._inputs.tables._date_notation import (
    FIELD_ORDERS,
    MONTHS,
    get_zone_name,
    parse_date,
    parse_iso_timestamp,
    split_date,
    split_timestamp,
    strip_filler,
)
from lapmcm._inputs.tables._date_patterns import match_patterns
from lapmcm._inputs.tables._dates import POSIX_FIRST_YEAR, DateFormat, format_date_digits
from lapmcm._inputs.tables._formats import Matches, has_digit, scan_values
from lapmcm._inputs.tables._time_zones import find_time_zone

_DAY = r"[0-3]?\d"
_YEAR = r"(?:1[6-9]|2[01])\d\d"
_WORD = r"[^\d\s,./-]{3,}"
#: Shapes that only a date has, whether or not it can be parsed. Its words may be in any language.
_DATE_SHAPE = re.compile(
    r"(?:[^\d\s]+ )?(?:"
    rf"(?:{_DAY}(?P<a>[-/.]){_DAY}(?P=a){_YEAR}|{_YEAR}(?P<b>[-/.:]){_DAY}(?P=b){_DAY})"
    r"(?:\D{1,3}\d\d){0,3}"
    rf"|{_DAY}(?:er|º)?[-/. ]*(?:de )?{_WORD}[-/., ]*(?:del? )?{_YEAR}"
    rf"|{_DAY}[-/]{_WORD}\.?[-/]\d\d|{_WORD}\.? {_DAY},? {_YEAR}|{_YEAR}\.? {_WORD}\.? {_DAY}"
    rf"|{_YEAR}[年년] ?{_DAY}[月월] ?{_DAY}[日일]\D*"
    r")\.?(?:,? [^\d\s]+){0,2}"
)
_MONTH_AND_YEAR = re.compile(rf"({_WORD})[-/. ]+(?:de )?{_YEAR}")
#: Versions, codes and seasons share the other shapes, so this share of them must be valid dates.
_MIN_VALID_SHARE = 0.9
#: Digits that are dates only if ``column_types`` says so, by their length.
_COMPACT_PATTERNS = {4: "%Y", 6: "%Y%m", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


class _DateParts(NamedTuple):
    """A cell that may be a date. One that is typed or in ISO 8601 needs neither part."""

    #: The date without the time of day.
    text: str = ""
    zone_name: str = ""


def infer_date_format(
    cells: Cells, *, is_declared: bool = False, pattern: str = ""
) -> DateFormat | None:
    """Return the format of a column of dates, or None if it holds something else.

    Raise if most cells look like dates, but no format or more than one reads them.
    """
    values = cells.distinct.values
    if is_declared:
        values = [
            format_date_digits(value) if isinstance(value, Real) else value for value in values
        ]
        pattern = pattern or _choose_compact_pattern(values)
    if "%" in pattern:
        with_digits = Matches.find(cells, list(map(has_digit, values)))
        return DateFormat(pattern=pattern, markers=with_digits.collect_markers("datetime", True))
    scanned = (
        list(map(_scan_date, values)) if is_declared else scan_values(cells, _scan_date, False)
    )
    texts = [parts and parts.text for parts in scanned]
    candidates = {text for text in texts if text is not None}
    valid_texts = {text for text in candidates if not text or _is_valid_date(text)}
    date_texts = valid_texts | _find_date_shapes(candidates)
    invalid_texts = date_texts - valid_texts
    matches = Matches.find(cells, [text in date_texts for text in texts])
    has_date_shape = "" in date_texts or any(map(_has_date_shape, date_texts))
    are_dates = _are_dates(matches, has_date_shape, has_invalid_dates=bool(invalid_texts))
    needs_pattern = (invalid_texts or not are_dates) and not pattern
    if needs_pattern and (date_format := _infer_pattern(cells, is_declared)) is not None:
        return date_format
    if not date_texts or not (are_dates or is_declared):
        return None
    valid_matches = Matches.find(cells, [text in valid_texts for text in texts])
    if invalid_texts and valid_matches.mask.sum() < _MIN_VALID_SHARE * matches.mask.sum():
        raise cells.make_error(
            f"looks like dates, but {quote_cell(values[texts.index(min(invalid_texts))])} is no "
            "valid date with a year and a numeric or English month",
            "Correct that cell, or convert the column to dates",
            "category",
        )
    markers = valid_matches.collect_markers("datetime", is_declared)
    sorted_texts = sorted(valid_texts - {""})
    order = pattern or _choose_order(cells, sorted_texts)
    return DateFormat(
        pattern=order,
        first_year=_choose_first_year(sorted_texts, order),
        ignored_zones=_collect_unknown_zones(cells, scanned, is_declared),
        markers=markers,
    )


def _are_dates(matches: Matches, has_date_shape: bool, has_invalid_dates: bool) -> bool:
    """Return True if the matches make it a column of dates, and not one of categories or codes."""
    if not matches.mask.any() or not matches.are_majority():
        return False
    other_count = sum(map(has_digit, matches.other_values))
    if (has_invalid_dates or other_count) and matches.are_few():
        return False
    match_count = int(matches.mask.sum())
    return has_date_shape or match_count >= _MIN_VALID_SHARE * (match_count + other_count)


def _infer_pattern(cells: Cells, is_declared: bool) -> DateFormat | None:
    """Return the format with the one ``strptime`` pattern that fits the column, if any does."""
    texts = [value if isinstance(value, str) else "" for value in cells.distinct.values]
    if not (masks := match_patterns(texts)):
        return None
    pattern, mask = next(iter(masks.items()))
    matches = Matches.find(cells, mask)
    are_dates = _are_dates(matches, has_date_shape=False, has_invalid_dates=False)
    if not are_dates or (matches.are_few() and not is_declared):
        return None
    if len(masks) > 1:
        raise cells.make_error(
            f"looks like dates, but {quote_cell(min(compress(texts, mask)))} has several readings",
            "Convert it to dates",
            *(f"datetime:{candidate}" for candidate in masks),
            "category",
        )
    return DateFormat(pattern=pattern, markers=matches.collect_markers("datetime", is_declared))


def _collect_unknown_zones(
    cells: Cells, scanned: list[_DateParts | None], is_declared: bool
) -> frozenset[str]:
    """Return the unknown zone names, or raise if ignoring them may shift only some cells."""
    samples = {
        parts.zone_name: value
        for parts, value in zip(scanned, cells.distinct.values, strict=True)
        if parts is not None and parts.zone_name
    }
    unknown_names = frozenset(name for name in samples if find_time_zone(name) is None)
    if unknown_names and len(samples) > 1 and not is_declared:
        raise cells.make_error(
            f"mixes time zones, and that of {quote_cell(samples[min(unknown_names)])} is unknown",
            "Write UTC offsets in place of the names (the type 'datetime' ignores unknown names)",
            "datetime",
        )
    return unknown_names


def _choose_compact_pattern(values: list[Any]) -> str:
    """Return the pattern of values such as "202401", or the empty string for any others."""
    texts = [str(value) for value in values if has_digit(value)]
    lengths = set(map(len, texts))
    is_compact = len(lengths) == 1 and all(map(str.isdigit, texts))
    return _COMPACT_PATTERNS.get(lengths.pop(), "") if is_compact else ""


def _choose_order(cells: Cells, texts: list[str]) -> str:
    """Return the only field order that reads every date, or "" if the dates need none."""
    spans = {}
    counterexamples = []
    for order in FIELD_ORDERS:
        first_year = _choose_first_year(texts, order)
        dates = [parse_date(text, order, first_year) for text in texts]
        if None in dates:
            counterexamples.append(texts[dates.index(None)].strip())
        else:
            spans[order] = np.ptp([day.toordinal() for day in dates if day] or [0])
    if not spans:
        samples = " and ".join(map(quote_cell, counterexamples[:2]))
        raise cells.make_error(
            f"mixes the orders of day and month, as in {samples}",
            "Write its dates in one format",
            "category",
        )
    orders = list(spans)
    ambiguous_texts = [text for text in texts if parse_date(text, "", POSIX_FIRST_YEAR) is None]
    if len(orders) > 1 and not ambiguous_texts:
        return ""
    # A two-digit year rarely comes first, unless that reading gives the shortest time span.
    if "ymd" in orders and min(spans, key=spans.__getitem__) != "ymd":
        orders.remove("ymd")
    if len(orders) > 1 and len(cells.distinct.values) > 1:
        raise cells.make_error(
            f"holds dates such as {quote_cell(ambiguous_texts[0].strip())}, whose order of day "
            "(d), month (m) and year (y) is ambiguous",
            "Convert it to dates",
            *(f"datetime:{order}" for order in orders),
        )
    return orders[0]


def _choose_first_year(texts: list[str], order: str) -> int:
    """Return the start of the century that is centred on the column's two-digit years."""
    short_texts = (text for text in texts if not re.search(r"\d{4}", text))
    dates = (parse_date(text, order, POSIX_FIRST_YEAR) for text in short_texts)
    years = np.unique([day.year % 100 for day in dates if day])
    if len(years) == 0:
        return POSIX_FIRST_YEAR
    gaps = np.diff(years, append=years[0] + 100)
    return 1900 + int(years[gaps.argmax()] + (gaps.max() + 1) // 2) % 100


def _scan_date(value: object) -> _DateParts | None:
    """Return the parts of a value that may be a date, or else None."""
    if not isinstance(value, str):
        is_typed = isinstance(value, date | np.datetime64) or hasattr(value, "to_timestamp")
        return _DateParts() if is_typed else None
    if parse_iso_timestamp(value) is not None:
        return _DateParts()
    text, match = split_timestamp(value)
    return _DateParts(text, get_zone_name(match)) if _is_date_candidate(text) else None


@lru_cache(maxsize=2**15)
def _is_date_candidate(text: str) -> bool:
    return bool(_MONTH_AND_YEAR.fullmatch(text)) or _has_date_shape(text) or _is_valid_date(text)


def _is_valid_date(text: str) -> bool:
    return any(parse_date(text, order, POSIX_FIRST_YEAR) for order in FIELD_ORDERS)


def _has_date_shape(text: str) -> bool:
    fields = split_date(text)
    has_month_name = len(fields) > 1 and not MONTHS.keys().isdisjoint(fields)
    return has_month_name or _DATE_SHAPE.fullmatch(strip_filler(text)) is not None


def _find_date_shapes(texts: set[str]) -> set[str]:
    """Return the texts that look like dates. "mai 2024" does if other words start like months."""
    words = {text: match[1] for text in texts if (match := _MONTH_AND_YEAR.fullmatch(text))}
    are_months = len({word[:3] for word in words.values()} & MONTHS.keys()) > 2
    return {text for text in texts if (are_months and text in words) or _has_date_shape(text)}
