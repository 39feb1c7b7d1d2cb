"""Calls with a deadline."""

from collections.abc import Callable
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor


class Worker:
    """Runs calls here or, given a deadline, in a process that is killed when one overruns it.

    A solver that hangs or crashes inside compiled code cannot be stopped in any other way.
    """

    def __init__(self, deadline: float | None) -> None:
        self._deadline = deadline
        self._pool: Any = None

    def call(self, function: Callable[..., Any], *arguments: Any, timed: bool = True) -> Any:
        """Return the function's result, or raise its exception or :class:`TimeoutError`."""
        if self._deadline is None:
            return function(*arguments)
        self._pool = self._pool or ProcessPoolExecutor(max_workers=1)
        try:
            return self._pool.submit(function, *arguments).result(self._deadline if timed else None)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the process, if there is one. The next call starts another."""
        if self._pool is not None:
            self._pool.shutdown(kill_workers=True)
            self._pool = None
