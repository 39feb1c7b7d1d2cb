"""Limits on the threads of NumPy's and SciPy's BLAS."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from threadpoolctl import LibController

from lapmcm._utils import get_blas_libraries, has_thread_local_limit, set_thread_count, track_call

#: Below this order, waking threads costs more than they save.
THREADED_ORDER = 600


@dataclass
class _Limit:
    """A limit of one thread on a library. The first holder sets it, and the last one lifts it."""

    library: LibController
    #: The thread count to restore. It is 1 if setting the limit had no effect.
    original_count: int = 1
    #: The thread of each ``threads_for`` block that needs the limit.
    holder_ids: list[int] = field(default_factory=list)

    def acquire(self) -> None:
        with _lock:
            if not self.holder_ids:
                self.original_count = self.library.num_threads or 1
                if self.original_count > 1:
                    set_thread_count(self.library, 1)
                    if self.library.num_threads != 1:  # Another thread is in threadpool_limits.
                        self.original_count = 1
            self.holder_ids.append(threading.get_ident())

    def release(self, thread_id: int) -> None:
        with _lock:
            self.holder_ids.remove(thread_id)
            # Any count but 1 was set by other code in the meantime, and stays.
            if not self.holder_ids and self.original_count > 1 and self.library.num_threads == 1:
                set_thread_count(self.library, self.original_count)


_lock = threading.Lock()
#: The process-wide limits, by the library's path.
_SHARED_LIMITS: dict[str, _Limit] = {}


@contextmanager
def threads_for(order: int) -> Iterator[None]:
    """Within this, only SciPy's BLAS has threads, and only for matrices of a large order."""
    with track_call(), ExitStack() as stack:
        for library in get_blas_libraries():
            if order < THREADED_ORDER or _is_numpy_blas(library):
                limit = _Limit(library)
                if not has_thread_local_limit(library):
                    limit = _SHARED_LIMITS.setdefault(library.filepath, limit)
                limit.acquire()
                stack.callback(limit.release, threading.get_ident())
        yield


def _is_numpy_blas(library: LibController) -> bool:
    return "numpy" in os.path.basename(os.path.dirname(library.filepath))


def _release_limits_of_other_threads() -> None:
    """A forked child process has only the thread that called ``fork``."""
    global _lock
    _lock = threading.Lock()
    for limit in _SHARED_LIMITS.values():
        for thread_id in list(limit.holder_ids):
            if thread_id != threading.get_ident():
                limit.release(thread_id)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_limits_of_other_threads)
