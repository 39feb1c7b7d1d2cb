"""Restoration of process-wide state after calls that overlap in several threads.

scikit-learn, SciPy, pandas and numba change the warning filters or a BLAS thread count for the
length of a block, and then write back the value that they read at its start. If blocks in two
threads interleave, one thread writes back the other's temporary value, which then stays.

Those blocks cannot all be locked, and locking whole calls would serialise the fits. So the first of
a group of overlapping calls takes a snapshot, and the last one restores it. A call that overlaps
with no other restores nothing.
"""

import inspect
import os
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from itertools import dropwhile
from typing import Any, ParamSpec, TypeVar

from lapmcm._utils._thread_pools import (
    get_blas_libraries,
    has_thread_local_limit,
    limit_inherited_openmp_pools,
    set_thread_count,
)

Parameters = ParamSpec("Parameters")
ReturnValue = TypeVar("ReturnValue")


class _Snapshot:
    """The warning filters, the warning handlers and the process-wide BLAS thread counts."""

    def __init__(self) -> None:
        self._filters = list(warnings.filters)
        self._handlers = {
            name: vars(warnings).get(name) for name in ("showwarning", "_showwarnmsg_impl")
        }
        self._thread_counts = [
            (library, library.num_threads)
            for library in get_blas_libraries()
            if not has_thread_local_limit(library)
        ]

    def restore(self) -> None:
        """Undo leaked temporary values.

        The snapshot may hold temporary values too, from a caller's ``catch_warnings`` or
        ``threadpool_limits`` block that has ended since. Those are not reinstated.
        """
        self._restore_filters()
        # catch_warnings(record=True) replaces the handler with the append method of a list.
        if isinstance(getattr(vars(warnings).get("_showwarnmsg_impl"), "__self__", None), list):
            vars(warnings).update(self._handlers)
        for library, thread_count in self._thread_counts:
            if library.num_threads == 1 < thread_count:
                set_thread_count(library, thread_count)

    def _restore_filters(self) -> None:
        current_filters = list(warnings.filters)
        # A block inserts its filters at the front, so leading entries that are gone were temporary.
        filters = list(dropwhile(lambda entry: entry not in current_filters, self._filters))
        filters = filters or self._filters
        if filters != current_filters:
            warnings.resetwarnings()  # This also invalidates the registries of shown warnings.
            vars(warnings)["filters"][:] = filters


class _ActiveCalls:
    """The calls in progress, and the snapshot from before the first of them."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._depth_by_thread: Counter[int] = Counter()
        self._snapshot: _Snapshot | None = None
        self._has_overlap = False

    def enter(self) -> None:
        with self._lock:
            if not self._depth_by_thread:
                self._snapshot = _Snapshot()
                self._has_overlap = False
            self._depth_by_thread[threading.get_ident()] += 1
            self._has_overlap |= len(self._depth_by_thread) > 1

    def exit(self) -> None:
        with self._lock:
            self._depth_by_thread -= Counter([threading.get_ident()])
            if self._has_overlap and not self._depth_by_thread and self._snapshot is not None:
                self._snapshot.restore()

    def drop_other_threads(self) -> None:
        """After a fork, discard the calls and the lock of threads that the child does not have."""
        thread_id = threading.get_ident()
        self._lock = threading.RLock()
        self._depth_by_thread &= Counter({thread_id: self._depth_by_thread[thread_id]})


_ACTIVE_CALLS = _ActiveCalls()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_ACTIVE_CALLS.drop_other_threads)


@contextmanager
def track_call() -> Iterator[None]:
    """Count the block as a call in progress. Blocks may be nested."""
    limit_inherited_openmp_pools()
    _ACTIVE_CALLS.enter()
    try:
        yield
    finally:
        _ACTIVE_CALLS.exit()


def preserve_process_state(
    function: Callable[Parameters, ReturnValue],
) -> Callable[Parameters, ReturnValue]:
    """Decorate a public function, so that it runs in :func:`track_call`."""

    # A ContextDecorator would add a frame outside lapmcm, to which warnings would be attributed.
    @wraps(function)
    def call_function(*arguments: Parameters.args, **options: Parameters.kwargs) -> ReturnValue:
        with track_call():
            return function(*arguments, **options)

    return call_function


class ProcessStateMixin:
    """Applies :func:`preserve_process_state` to the public methods of lapmcm's subclasses."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not cls.__module__.startswith("lapmcm."):
            return
        for name, member in list(vars(cls).items()):
            is_accessor = name in ("get_params", "set_params")  # These run no numerical code.
            if inspect.isfunction(member) and not (name.startswith("_") or is_accessor):
                setattr(cls, name, preserve_process_state(member))
