"""Hashable summaries that compare values by their content, for the keys of the cache."""

import hashlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import is_dataclass
from numbers import Real
from types import BuiltinFunctionType, FunctionType, MethodType, NoneType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

#: Code from these packages reads nothing but its arguments and its object's attributes.
PURE_PACKAGES = ("lapmcm", "sklearn", "scipy", "numpy", "pandas", "cvxpy", "builtins")


class Identity(tuple[str, int]):
    """Stands for an object that never changes, and so can be compared by identity."""

    _value: object

    def __new__(cls, value: object) -> Self:
        identity = super().__new__(cls, ("id", id(value)))
        identity._value = value  # Holding it keeps any other object from taking its id.
        return identity

    def __reduce__(self) -> tuple[type[Self], tuple[object]]:
        return type(self), (self._value,)


class _Opaque(Identity):
    """Stands for an object whose behaviour may change unseen, as a closure's does."""


#: Values of exactly these types are their own tokens.
TOKEN_TYPES = frozenset({str, int, float, bool, NoneType, bytes, np.float64, Identity, _Opaque})


class Fingerprint(NamedTuple):
    """A hashable summary of a value's content."""

    tokens: tuple[Hashable, ...]

    @property
    def is_complete(self) -> bool:
        """Whether it covers all that the value's behaviour depends on.

        A user's function or class may read a closure or a global, which no fingerprint sees.
        """
        return _Opaque not in map(type, self.tokens)

    def __lt__(self, other: Any) -> bool:
        """Order values by their content, and numbers among them by size."""
        for token, other_token in zip(self.tokens, other.tokens, strict=False):
            if token != other_token:
                return _get_sort_key(token) < _get_sort_key(other_token)
        return len(self.tokens) < len(other.tokens)


def fingerprint(value: Any) -> Fingerprint:
    """Return a value's fingerprint. A class may say what it holds with ``__fingerprint__``."""
    return Fingerprint(tuple(_tokenize([value], ())))


def _tokenize(values: Iterable[Any], enclosing_ids: tuple[int, ...]) -> list[Any]:
    """Return the tokens of each value in turn. A search calls this for every candidate."""
    tokens: list[Any] = []
    for value in values:
        value_type = type(value)
        if value_type in TOKEN_TYPES:
            tokens += (value,)
        elif value_type is Fingerprint:
            tokens += (len(value.tokens), *value.tokens)
        elif (contents := _get_contents(value)) is not None and id(value) not in enclosing_ids:
            type_token = value_type if value_type in (list, tuple) else _identify(value_type)
            tokens += (value_type.__name__, type_token, len(contents))
            tokens += _tokenize(contents, (*enclosing_ids, id(value)))
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            tokens += (
                f"{value.dtype.descr} {value.shape} {hashlib.sha256(data.data).hexdigest()}",
            )
        else:
            is_scalar = isinstance(value, str | bytes | np.bool_ | Real)
            tokens += (value if is_scalar else _identify(value),)
    return tokens


def _get_contents(value: Any) -> list[Any] | None:
    """Return the values that a container or an object holds, or None if it is no container."""
    if type(value) in (list, tuple):
        return list(value)
    if isinstance(value, type | str | int | float):
        return None
    if isinstance(value, np.ndarray):
        return [*value.shape, *value.flat] if value.dtype.hasobject else None
    if hasattr(value, "__fingerprint__"):
        return value.__fingerprint__()
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, sparse.sparray | sparse.spmatrix):
        rows = value.tocsr()
        return [*rows.shape, rows.data, rows.indices, rows.indptr]
    if isinstance(value, Mapping):
        return [part for item in value.items() for part in item]
    if isinstance(value, np.random.RandomState):
        return [value.get_state()]
    if hasattr(value, "to_numpy"):  # A frame or a Series.
        names = (getattr(value, axis, ()) for axis in ("index", "columns"))
        return [value.to_numpy(), *map(np.asarray, names)]
    if (hasattr(value, "get_params") or is_dataclass(value)) and hasattr(value, "__dict__"):
        attributes = value.__dict__
        return [part for name in sorted(attributes) for part in (name, attributes[name])]
    return None


def _identify(value: Any) -> Identity:
    is_code = isinstance(value, type | FunctionType | BuiltinFunctionType | np.ufunc)
    package = (getattr(value, "__module__", None) or "").partition(".")[0]
    is_pure = is_code and package in PURE_PACKAGES and not getattr(value, "__closure__", None)
    return Identity(value) if is_pure else _Opaque(value)


def _get_sort_key(token: Hashable) -> tuple[int, Any]:
    if isinstance(token, Identity):
        return 2, token[1]
    return (0, token) if isinstance(token, Real) else (1, repr(token))
