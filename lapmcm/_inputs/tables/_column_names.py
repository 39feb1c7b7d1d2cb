"""Matching the columns of new rows to those of the fit. Names are compared as strings."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence

_MAX_LISTED_NAMES = 20


def match_columns(
    fitted_names: list[str], names: Sequence[Hashable], optional_names: Collection[str]
) -> list[int | None] | None:
    """Return the index in ``names`` of each fitted column, or None to match them by position.

    A column in ``optional_names`` may be absent, and then has the index None.
    """
    new_names = list(map(str, names))
    if new_names == fitted_names:
        return list(range(len(names)))
    index_by_name = {name: index for index, name in enumerate(new_names)}
    missing_names = [name for name in fitted_names if name not in index_by_name]
    has_string_names = all(isinstance(name, str) for name in names)
    is_unnamed = _are_indices(new_names) or (_are_indices(fitted_names) and has_string_names)
    if missing_names and is_unnamed and len(names) == len(fitted_names):
        return None
    if required_names := [name for name in missing_names if name not in optional_names]:
        raise ValueError(
            f"X lacks the columns {format_names(required_names)}. It has "
            f"{format_names(new_names)}, but the fit had {format_names(fitted_names)}. The feature "
            "names should match: add or rename those columns."
        )
    counts = Counter(fitted_names) | Counter(new_names)
    if repeated_names := [name for name in dict.fromkeys(fitted_names) if counts[name] > 1]:
        raise ValueError(
            f"The column names {format_names(repeated_names)} repeat, so they cannot be matched by "
            "name. Pass exactly the columns of the fit, in the same order."
        )
    return [index_by_name.get(name) for name in fitted_names]


def check_column_order(fitted_names: list[str] | None, names: Sequence[Hashable] | None) -> None:
    """Raise if a column has another index than in the fit. Scikit-learn checks only strings."""
    if fitted_names is None or names is None:
        return
    new_names = list(map(str, names))
    known_names = set(fitted_names)
    if _are_indices(new_names) and set(new_names) != known_names:
        return
    for name, expected_name in zip(new_names, fitted_names, strict=False):
        if name != expected_name and name in known_names:
            raise ValueError(
                f"X has the columns {format_names(new_names)}, but the fit had "
                f"{format_names(fitted_names)}. The feature names should match: pass the columns "
                "of the fit, in the same order."
            )


def format_names(names: Sequence[Hashable]) -> str:
    """Return a list of names for an error message, truncated if it is long."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{list(names[:_MAX_LISTED_NAMES])}" + f" and {omitted_count} more" * (omitted_count > 0)


def _are_indices(names: list[str]) -> bool:
    """Return True for the names 0, 1, 2, … that a frame has by default."""
    return all(name == str(index) for index, name in enumerate(names))
