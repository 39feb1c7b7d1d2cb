"""Time zones by their abbreviations and IANA names."""

from datetime import timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

#: Common abbreviations by their UTC offset in hours. As in RFC 2822, CST is North American.
_ABBREVIATIONS = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    0: "z ut utc gmt wet",
    1: "cet bst west",
    2: "eet cest",
    3: "msk eest",
    9: "jst kst",
    10: "aest",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_FIXED_ZONES = {
    name: timezone(timedelta(hours=hours))
    for hours, names in _ABBREVIATIONS.items()
    for name in names.split()
}


def find_time_zone(name: str) -> tzinfo | None:
    """Return the zone for a lower-case name such as "edt" or "europe/paris", or None."""
    if "/" in name and (key := _get_iana_keys().get(name)) is not None:
        return ZoneInfo(key)
    return _FIXED_ZONES.get(name)


@cache
def _get_iana_keys() -> dict[str, str]:
    return {key.lower(): key for key in available_timezones()}
