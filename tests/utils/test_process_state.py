"""Overlapping calls and forks leave the warning filters and the thread pools usable."""

import os
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
from sklearn.datasets import make_moons

from lapmcm import GraphSelector, LapRLS, compare_learners, regularization_path
from lapmcm._utils import track_call
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels

X, TRUTH = make_moons(40, noise=0.1, random_state=0)
Y = hide_labels(TRUTH, per_class=4, random_state=0)
TIMEOUT = 30


@contextmanager
def enter_in_thread(context):
    """Enter a context in a new thread, and yield the function that exits it there."""
    with ThreadPoolExecutor(1) as executor:
        executor.submit(context.__enter__).result(TIMEOUT)
        yield lambda: executor.submit(context.__exit__, None, None, None).result(TIMEOUT)


class BlockingArray:
    """An array whose conversion waits, if it is inside check_array's catch_warnings block."""

    def __init__(self):
        self.shape = X.shape
        self.entered = threading.Event()
        self.resumed = threading.Event()

    def __len__(self):
        return len(X)

    def __getitem__(self, index):
        return X[index]

    def __array__(self, dtype=None, copy=None):
        action, _, category, *_ = warnings.filters[0]
        frame = sys._getframe()
        while frame and frame.f_code.co_name != "check_array":
            frame = frame.f_back
        if frame and (action, category) == ("error", np.exceptions.ComplexWarning):
            self.entered.set()
            assert self.resumed.wait(TIMEOUT)
        return X.astype(dtype)


@pytest.fixture(scope="module")
def calls():
    model = LapRLS().fit(X, Y)
    selector = GraphSelector(n_features=1).fit(X, Y)
    return {
        "fit": lambda rows: LapRLS().fit(rows, Y),
        "predict": model.predict,
        "score": lambda rows: model.score(rows, TRUTH),
        "transform": selector.transform,
        "build": KNNGraph().build,
        "search": lambda rows: LabeledSearchCV(LapRLS(), {}, cv=2).fit(rows, Y),
        "path": lambda rows: regularization_path(LapRLS(), rows, Y, "gamma_i", [1]),
        "compare": lambda rows: compare_learners(LapRLS(), rows, TRUTH, per_class=2, n_draws=1),
    }


@pytest.mark.parametrize(
    "name", ["fit", "predict", "score", "transform", "build", "search", "path", "compare"]
)
def test_interleaved_calls_restore_warning_filters(name, calls):
    expected = list(warnings.filters)
    arrays = [BlockingArray(), BlockingArray()]
    with ThreadPoolExecutor(2) as executor:
        futures = []
        for array in arrays:
            futures.append(executor.submit(calls[name], array))
            assert array.entered.wait(TIMEOUT)
        for array, future in zip(arrays, futures, strict=True):
            array.resumed.set()
            future.result(TIMEOUT)
    assert warnings.filters == expected


def test_overlap_restores_warning_handler():
    # pytest records warnings through the same handler.
    expected = warnings._showwarnmsg_impl
    with track_call(), enter_in_thread(track_call()) as exit_call:
        warnings.catch_warnings(record=True).__enter__()
        exit_call()
    assert warnings._showwarnmsg_impl is expected


def test_single_call_keeps_new_filter():
    with track_call(), track_call():
        warnings.filterwarnings("ignore", "added during the call")
    assert warnings.filters[0][1].pattern == "added during the call"


def test_overlap_does_not_reinstate_filter_of_ended_block():
    expected = list(warnings.filters)
    with ThreadPoolExecutor(1) as executor:
        other_call = track_call()
        with warnings.catch_warnings(action="ignore"), track_call():
            executor.submit(other_call.__enter__).result(TIMEOUT)
        executor.submit(other_call.__exit__, None, None, None).result(TIMEOUT)
    assert warnings.filters == expected


SCRIPT = """
import os, signal
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
from lapmcm._linalg import threads_for
from lapmcm._utils import track_call
from lapmcm.graph import KNNGraph

def get_counts():
    return {entry["num_threads"] for entry in threadpool_info() if entry["user_api"] == "blas"}

def enter(executor, context):
    executor.submit(context.__enter__).result()
    return lambda: executor.submit(context.__exit__, None, None, None).result()

first, second = ThreadPoolExecutor(1), ThreadPoolExecutor(1)
with threadpool_limits(None):  # Its exit lets other threads change the limit again.
    threadpool_limits(2)
assert get_counts() == {2}

# The thread that sets the limit is not the one that lifts it.
exit_first, exit_second = enter(first, threads_for(0)), enter(second, threads_for(0))
exit_first()
assert second.submit(get_counts).result() == {1}, "the limit ended early"
exit_second()
assert get_counts() == {2}, "the limit stayed"

# Another thread can set a limit afterwards.
exit_limit = enter(first, first.submit(threadpool_limits, 1).result())
assert first.submit(get_counts).result() == {1}, "a later limit had no effect"
# That limit ends during a call, and is not reinstated.
with threads_for(0):
    exit_limit()
assert get_counts() == {2}, "a caller's limit was reinstated"

# A dependency reads the temporary count in one thread, and writes it back last.
exit_call, exit_first = enter(second, track_call()), enter(first, threads_for(0))
exit_limit = enter(second, second.submit(threadpool_limits, 1, "blas").result())
for exit_context in (exit_first, exit_limit, exit_call):
    exit_context()
assert get_counts() == {2}, "a dependency's limit stayed"

if hasattr(os, "fork"):
    rows = np.random.default_rng(0).normal(size=(600, 20))
    builders = [KNNGraph(metric="manhattan"), KNNGraph(approximate=True)]
    expected = [builder.build(rows).n_edges for builder in builders]
    exit_first = enter(first, threads_for(0))
    if (child_id := os.fork()) == 0:
        signal.alarm(20)
        is_unlimited = 2 in get_counts()
        actual = [builder.build(rows).n_edges for builder in builders]
        os._exit(0 if is_unlimited and actual == expected else 1)
    exit_first()
    assert os.waitpid(child_id, 0)[1] == 0, "the child process failed"
"""


def test_thread_pools_after_overlaps_and_fork():
    """It needs a process of its own, since the test session limits every pool to one thread."""
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "2"}
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, timeout=90
    )
    assert process.returncode == 0, process.stderr
