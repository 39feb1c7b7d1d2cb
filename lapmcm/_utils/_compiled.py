"""Compilation of inner loops."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

#: Sums may be reordered, so that they vectorise; infinities keep their meaning.
_OPTIONS = {"nogil": True, "fastmath": {"reassoc", "contract"}}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile the function on its first call, since loading numba takes longer than most fits."""
    return lambda *arguments: _create_dispatcher(function)(*arguments)


class _OptionalCache:
    """A proxy for numba's disk cache, in which a failed read or write is a cache miss."""

    def __init__(self, disk_cache: Any) -> None:
        self._disk_cache = disk_cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._disk_cache, name)

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return self._disk_cache.load_overload(*arguments)
        except Exception:  # Unpickling a corrupt file can raise any exception.
            self._clear_index()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            self._disk_cache.save_overload(*arguments)
        except Exception:
            # numba writes the index first, so it may now refer to a stale data file.
            self._clear_index()

    def _clear_index(self) -> None:
        with suppress(OSError):
            self._disk_cache.flush()


@cache
def _create_dispatcher(function: Callable[..., Any]) -> Callable[..., Any]:
    import numba

    try:
        dispatcher = numba.njit(function, cache=True, **_OPTIONS)
    except (RuntimeError, OSError):  # A read-only install may have no directory for the cache.
        return numba.njit(function, **_OPTIONS)
    attributes = vars(dispatcher)
    if "_cache" in attributes:  # With NUMBA_DISABLE_JIT, the dispatcher is the function itself.
        attributes["_cache"] = _OptionalCache(attributes["_cache"])
    return dispatcher
