"""The names of parameters, and copies of the objects that hold them."""

import inspect
from collections.abc import Callable
from functools import lru_cache
from typing import Self

MAX_CACHED_SIGNATURES = 256


@lru_cache(MAX_CACHED_SIGNATURES)
def get_parameter_names(function: Callable[..., object]) -> tuple[str, ...]:
    """Return the names in the order of the signature."""
    return tuple(inspect.signature(function).parameters)


class ParameterMixin:
    """Quicker versions of two steps of ``BaseEstimator``, which a search takes for each candidate.

    The originals inspect the constructor on each call, and copy by way of the pickle protocol.
    """

    def __copy__(self) -> Self:
        duplicate = object.__new__(type(self))
        duplicate.__dict__.update(self.__dict__)
        return duplicate

    @classmethod
    def _get_param_names(cls) -> list[str]:
        if (cached := vars(cls).get("_parameter_names")) is None or cached[0] is not cls.__init__:
            cached = cls.__init__, super()._get_param_names()  # type: ignore[misc]
            cls._parameter_names = cached  # type: ignore[attr-defined]
        return list(cached[1])
