"""``strptime`` patterns for dates that share their shape with codes, such as "20240131_140509".

One such cell proves nothing, so a pattern has to match nearly a whole column.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache

from lapmcm._inputs.tables._date_notation import MONTHS

#: Numbers must be zero-padded, which scores and ranges such as "2-1" are not.
_REGEX_BY_DIRECTIVE = {
    "%Y": r"(?:19|20)\d\d",
    "%y": r"[0-39]\d",
    "%m": r"0[1-9]|1[0-2]",
    "%b": "|".join(name for name in MONTHS if len(name) == 3),
    "%d": r"0[1-9]|[12]\d|3[01]|(?<= )[1-9]|[1-9](?=[- ][a-z])",
    "%H": r"[01]\d|2[0-3]",
    "%I": r"0[1-9]|1[0-2]",
    "%M": r"[0-5]\d",
    "%S": r"[0-5]\d",
    "%f": r"\d{3,9}",
    "%p": "[ap]m",
}
#: A layout is a pattern with a regular expression in parentheses for each separator.
_TIMESTAMP_LAYOUTS = [
    "([-_.:/, Th]{0,2})".join(f"%{field}" for field in date_fields + time_fields)
    for date_fields in ("Ymd", "dmY", "mdY", "dby", "dbY")
    for time_fields in ("H", "HM", "HMS", "HMSf", "IMSp", "IMSfp")
]
_PARTIAL_LAYOUTS = [
    *("%d([-/])%m", "%m([-/])%d", "%m([-/])%y", "%y([-/])%m", "%d([.])%m([.])", "%m([.])%Y"),
    *("%d([- ])%b", "%b([- ])%d", "%b([- ])%y", "%y([- ])%b", "%b %d %H:%M:%S", "%H([.])%M([.])%S"),
]
_SAMPLE_COUNT = 3
#: A date without a year is put in a leap year, so that 29 February is valid.
_DEFAULT_YEAR = 1972
_YEAR_DIRECTIVE = re.compile("%[YyGcx]")
_NANOSECOND_DIGITS = re.compile(r"(?<=\.\d{6})\d{1,3}\b")


def match_patterns(texts: list[str]) -> dict[str, list[bool]]:
    """Return the patterns that match the most texts, each with the mask of those texts."""
    step = 1 + len(texts) // _SAMPLE_COUNT
    patterns = {pattern: None for text in texts[::step] for pattern in _derive_patterns(text)}
    masks = {}
    for pattern in patterns:
        regex = _compile_layout(re.escape(pattern).replace(r"\ ", " +"))
        masks[pattern] = [regex.fullmatch(text) is not None for text in texts]
    max_count = max(map(sum, masks.values()), default=0)
    return {pattern: mask for pattern, mask in masks.items() if sum(mask) == max_count}


def parse_with_pattern(text: str, pattern: str) -> datetime:
    """Return ``strptime`` of a text that may lack a year or have nanoseconds."""
    if "%f" in pattern:
        text = _NANOSECOND_DIGITS.sub("", text)
    if _YEAR_DIRECTIVE.search(pattern):
        return datetime.strptime(text, pattern)
    return datetime.strptime(f"{_DEFAULT_YEAR} {text}", f"%Y {pattern}")


def is_date_pattern(pattern: str) -> bool:
    """Return True if the pattern has a directive, and reads back what it writes."""
    try:
        parse_with_pattern(datetime(1970, 1, 1, tzinfo=UTC).strftime(pattern), pattern)
    except (ValueError, re.error):
        return False
    return "%" in pattern


def _derive_patterns(text: str) -> Iterator[str]:
    """Yield each layout that matches the text, with the text's separators filled in."""
    text = " ".join(text.split())
    for layout in (*_TIMESTAMP_LAYOUTS, *_PARTIAL_LAYOUTS):
        if match := _compile_layout(layout).fullmatch(text):
            pattern = re.sub(r"\(.*?\)", "{}", layout).format(*match.groups())
            if not pattern.endswith("-%H%M"):  # "20240131-0042" ends in a serial number.
                yield pattern


@lru_cache(maxsize=128)
def _compile_layout(layout: str) -> re.Pattern[str]:
    regex = re.sub("%.", lambda match: f"(?:{_REGEX_BY_DIRECTIVE[match[0]]})", layout)
    return re.compile(regex, re.IGNORECASE)
