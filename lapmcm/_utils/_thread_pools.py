"""The thread pools of the loaded BLAS and OpenMP libraries."""

import os
import threading
from collections.abc import Iterable

from threadpoolctl import LibController, ThreadpoolController

_controller: ThreadpoolController | None = None
#: In a forked child process, the thread that called ``fork``, until its pools have been limited.
_forking_thread_id: int | None = None


def get_blas_libraries() -> list[LibController]:
    """Return the BLAS libraries that were loaded at the first call. ``filepath`` is their key."""
    return [library for library in _get_controller().lib_controllers if library.user_api == "blas"]


def has_thread_local_limit(library: LibController) -> bool:
    """Return True if ``set_num_threads`` affects only the calling thread."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return "MKL_Set_Num_Threads_Local" in getattr(library, "check_symbols", ())


def set_thread_count(library: LibController, thread_count: int) -> None:
    """Set a library's thread count, and leave other threads free to change it.

    threadpoolctl 3.8 lets only one thread change an OpenBLAS limit, until that thread exits a
    ``limit`` context. The context here selects no library, so its only effect is that release.
    """
    with _get_controller().select(user_api=[]).limit():
        library.set_num_threads(thread_count)


def limit_inherited_openmp_pools() -> None:
    """In the thread that forked this process, limit GNU OpenMP to one thread.

    A child process inherits that thread's pool without the workers, so a parallel region would
    wait forever. The child's other threads start new pools, and need no limit.
    """
    global _forking_thread_id
    if _forking_thread_id == threading.get_ident():
        _forking_thread_id = None
        _limit_gnu_openmp(ThreadpoolController().lib_controllers)


def _get_controller() -> ThreadpoolController:
    global _controller
    if _controller is None:
        _controller = ThreadpoolController()
    return _controller


def _limit_gnu_openmp(libraries: Iterable[LibController]) -> None:
    for library in libraries:
        if library.prefix == "libgomp":
            library.set_num_threads(1)


def _handle_fork_in_child() -> None:
    """Limit the pools that lapmcm may have started. A scan for others waits for the next call."""
    global _forking_thread_id
    _forking_thread_id = threading.get_ident()
    if _controller is not None:
        _limit_gnu_openmp(_controller.lib_controllers)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_handle_fork_in_child)
