"""Checks whose errors name what is wrong, and what would be right."""

import zlib
from collections.abc import Collection
from math import isfinite
from numbers import Integral, Real
from tokenize import TokenError
from typing import Any
from zipfile import BadZipFile

#: What zipfile, json, NumPy and SciPy raise on a file that is not what it should be.
DAMAGE = (
    *(BadZipFile, zlib.error, EOFError, OSError, RuntimeError, SyntaxError, TokenError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def check_number(name: str, value: Any, *, positive: bool = False) -> float:
    """Return a finite number that is at least zero, or above zero if ``positive``."""
    is_number = isinstance(value, float | int | Real) and isfinite(value)
    if not is_number or value < 0 or (positive and value == 0):
        kind = "positive" if positive else "non-negative"
        raise ValueError(f"{name} must be a finite, {kind} number; got {value!r}.")
    return float(value)


def check_count(name: str, value: Any, *, minimum: int = 1) -> int:
    """Return an integer that is at least ``minimum``."""
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}; got {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return a string that is one of ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"Unknown {name} {value!r}: choose from {', '.join(map(repr, choices))}.")
    return value


def unused_name(name: str, taken: Collection[str]) -> str:
    """Return the name, primed as often as it takes to be new."""
    return unused_name(name + "'", taken) if name in taken else name
