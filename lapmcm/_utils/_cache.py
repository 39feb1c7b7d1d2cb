"""The one cache: graphs, kernels, compiled terms and factorisations, by fingerprint."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import count
from typing import Generic, TypeVar

from lapmcm._utils._clock import FitClock
from lapmcm._utils._diagnostics import Diagnostic, collecting, warn_of
from lapmcm._utils._fingerprint import Fingerprint, fingerprint

Value = TypeVar("Value")
#: Numbers the lookups of all caches, since copies of a cache share their entries.
LOOKUP_COUNTER = count()


@dataclass(slots=True)
class _Entry(Generic[Value]):
    value: Value
    diagnostics: list[Diagnostic]
    #: The number of the last lookup that returned it.
    last_use: int


#: The entries by kind, and then by the key's fingerprint, or by None if there is no key.
_Entries = dict[Hashable, dict[Fingerprint | None, _Entry]]


class Cache:
    """Results that later fits on the same rows can use again.

    A result that depends on a user's code has no complete fingerprint. It is used again only
    within one call of ``fit``, ``relabel`` or the like, during which that code is taken to stay as
    it is.
    """

    #: Whether a later call will find what this one adds.
    outlives_call = False

    def __init__(self) -> None:
        self._across_calls: _Entries = {}
        self._within_call: _Entries = {}
        self._large_kinds: set[Hashable] = set()

    def lookup(
        self, kind: Hashable, key: object, make: Callable[[], Value], *, capacity: int = 1
    ) -> Value:
        """Return what was made for an equal key, or else ``make()``, and repeat its warnings.

        The key holds all that the value depends on. A caller that repeats a key can pass its
        fingerprint, which is then not computed again. The latest ``capacity`` values of a kind are
        kept, which is 1 for whatever may be as large as the kernel matrix.
        """
        if capacity == 1:
            self._large_kinds.add(kind)
        digest = _compute_digest(key)
        entry = self._find_entry(kind, digest) or self._add_entry(kind, digest, make, capacity)
        entry.last_use = next(LOOKUP_COUNTER)
        if entry.diagnostics:
            warn_of(entry.diagnostics)
        return entry.value

    def holds(self, kind: Hashable, key: object) -> bool:
        """Whether :meth:`lookup` would find a value."""
        has_kind = kind in self._across_calls or kind in self._within_call
        return has_kind and self._find_entry(kind, _compute_digest(key)) is not None

    def _find_entry(self, kind: Hashable, digest: Fingerprint | None) -> _Entry | None:
        for store in (self._across_calls, self._within_call):
            if (entries := store.get(kind)) and (entry := entries.get(digest)):
                return entry
        return None

    def _add_entry(
        self, kind: Hashable, digest: Fingerprint | None, make: Callable[[], Value], capacity: int
    ) -> _Entry[Value]:
        store = self._across_calls if digest is None or digest.is_complete else self._within_call
        if capacity == 1:
            store.pop(kind, None)  # Free the old value before making the new one.
        with collecting() as diagnostics:
            entry = _Entry(make(), diagnostics, next(LOOKUP_COUNTER))
        # After a timeout the graph is incomplete, so nothing that may depend on it is kept.
        if not FitClock.current().is_cut_short:
            # The dict is replaced rather than changed, since another thread may be reading it.
            items = sorted(store.get(kind, {}).items(), key=lambda item: item[1].last_use)
            store[kind] = dict([*items, (digest, entry)][-capacity:])
        return entry

    def for_next_call(self) -> "Cache":
        """Return a cache that shares with this one all that has a complete fingerprint."""
        following = Cache()
        following._across_calls, following.outlives_call = self._across_calls, True
        return following

    def copy(self) -> "Cache":
        """Return a cache with the same entries, whose additions do not reach this one."""
        other = Cache()
        other._across_calls, other._within_call = dict(self._across_calls), dict(self._within_call)
        return other

    def end_call(self, *, keep_shared: bool = False) -> None:
        """Free the memory, except for the small results of a user's code, such as compiled terms.

        Deferred work, such as calibration, needs those, since the user's code may change by then.
        """
        self._drop_large(self._within_call)
        if not keep_shared:
            self._across_calls.clear()

    def drop_large(self) -> None:
        """Free the kernel matrix and whatever else may be as large."""
        self._drop_large(self._within_call)
        self._drop_large(self._across_calls)

    def _drop_large(self, store: _Entries) -> None:
        for kind in list(self._large_kinds):
            store.pop(kind, None)

    def __reduce__(self) -> tuple[type["Cache"], tuple[()]]:
        """Pickles and deep copies start empty, so that they stay small."""
        return Cache, ()


def _compute_digest(key: object) -> Fingerprint | None:
    return key if key is None or isinstance(key, Fingerprint) else fingerprint(key)


class HasCache:
    """A base for dataclasses with the field ``cache``, which no pickle or saved file holds."""

    __slots__ = ("__dict__", "cache")  # A slot is not among vars(self).

    def __getstate__(self) -> dict[str, object]:
        return vars(self)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        object.__setattr__(self, "cache", Cache())
