"""Validation of the ``column_types`` parameter."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from lapmcm._inputs.tables._column_names import format_names
from lapmcm._inputs.tables._date_notation import FIELD_ORDERS
from lapmcm._inputs.tables._date_patterns import is_date_pattern
from lapmcm._inputs.tables._durations import CLOCK_PATTERNS
from lapmcm._inputs.tables._numbers import DECIMAL_MARKS

_TYPE_NAMES = ("number", "category", "datetime", "text", "drop")
_EXPLICIT_TYPES = (
    *(f"number:{pattern}" for pattern in (*DECIMAL_MARKS, *CLOCK_PATTERNS)),
    *(f"datetime:{order}" for order in FIELD_ORDERS),
)


class ColumnType(NamedTuple):
    """An entry of ``column_types``: a type's name, and the pattern after its colon, if any."""

    name: str
    pattern: str


def read_column_types(column_types: object, names: list[Hashable]) -> dict[str, ColumnType]:
    """Return the declared types by the columns' names as strings."""
    if column_types is None:
        return {}
    if not isinstance(column_types, Mapping):
        raise ValueError(
            f"column_types must be None or a dict, such as {{'zip': 'category'}}; got "
            f"{column_types!r}."
        )
    valid_names = set(map(str, names))
    if unknown_keys := [key for key in column_types if str(key) not in valid_names]:
        raise ValueError(
            f"column_types has the keys {format_names(unknown_keys)}, which are not columns of X. "
            f"Its columns are {format_names(names)}."
        )
    return {str(key): _read_column_type(key, value) for key, value in column_types.items()}


def _read_column_type(key: Hashable, value: object) -> ColumnType:
    if isinstance(value, str):
        name, _, pattern = value.partition(":")
        has_strptime_pattern = name == "datetime" and is_date_pattern(pattern)
        if value in _TYPE_NAMES or value in _EXPLICIT_TYPES or has_strptime_pattern:
            return ColumnType(name, pattern)
    raise ValueError(
        f"column_types[{key!r}] is {value!r}. The types are {list(_TYPE_NAMES)}; or with a format, "
        f"{list(_EXPLICIT_TYPES)} or a strptime pattern, as in 'datetime:%d/%m/%Y'."
    )
