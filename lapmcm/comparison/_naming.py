"""Names and notes for the rows of a table."""

from collections.abc import Callable, Mapping
from typing import Any

from lapmcm._utils import unused_name


def named(given: Any, name_of: Callable[[Any], str]) -> dict[str, Any]:
    """Return a dict as it is, and else the one or the several things under distinct names."""
    if isinstance(given, Mapping):
        return dict(given)
    found: dict[str, Any] = {}
    for each in given if isinstance(given, list | tuple) else [given]:
        found[unused_name(name_of(each), found)] = each
    return found


def summary_of(error: Exception) -> str:
    """Return an error as one line."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"
