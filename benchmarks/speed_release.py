"""This checkout beside an earlier release, whose root LAPMCM_BASELINE names.

Each checkout has its own process, and they take turns, so that drift in the machine hits both.
The arguments name the ``compare_…`` functions to run, and by default all run. The search was tuned
on the development sets, and the held-out ones were run at the end.
"""

import cProfile
import os
import pstats
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import cvxpy as cp
import numpy as np
from harness import best_times, call_in_checkout, print_environment, print_table, start_in_checkout
from sklearn.datasets import load_digits

import lapmcm
from lapmcm import TFMCM, LapMCM, LapMCMCV, LapRLS, LapRLSCV, LapSVM
from lapmcm.datasets import load
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import GroupTrendFilter, PLaplacian, Regularizer

DATA_SETS = {
    "development": ["digits", "sslbook_digit1"],
    "held out": ["sslbook_usps", "sslbook_text"],
}
WEIGHT_GRID = {
    "gamma_a": np.logspace(-6, -2, 5).tolist(),
    "gamma_i": np.logspace(0.5, 3.5, 5).tolist(),
}
WIDTH_GRID = {
    "regularizer__width": [0.001, 0.003, 0.01, 0.03, 0.1],
    "gamma_i": [1, 10, 100, 1e3, 1e4],
}
TREND_GRID = {
    "gamma_a": np.logspace(-5, -1, 5).tolist(),
    "gamma_i": np.logspace(-2.5, 0.5, 5).tolist(),
}
FOLD_COUNT = 5
#: Idle BLAS threads spin for a while, which must not slow the other process.
THREAD_SPIN_SECONDS = 0.15


class DeadZone(Regularizer):
    width: float = 0.05

    def expression(self, f, graph):
        return cp.sum_squares(cp.pos(cp.abs(graph.difference() @ f) - self.width))


def load_rows(name: str, row_count: int = 1500) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return X, its classes, and those with all but 100 hidden."""
    if name == "digits":
        X, truth = load_digits(return_X_y=True)
        truth = truth % 2
    else:
        data = load(name)
        X, truth = data.X, data.y < 13 if name == "letter" else data.y
    truth = truth[:row_count].astype(int)
    y = hide_labels(truth, per_class=100 // len(set(truth)), random_state=0)
    return X[:row_count], truth, y


def create_search(grid: dict[str, Any], learner: Any = None) -> LabeledSearchCV:
    return LabeledSearchCV(learner or LapRLS(regularizer=DeadZone()), grid, cv=FOLD_COUNT)


def create_jobs(name: str, row_count: int) -> dict[str, Callable[[], Any]]:
    """Return every piece of work on one data set."""
    X, truth, y = load_rows(name, row_count)

    def fit(learner: Any) -> Callable[[], Any]:
        return partial(learner.fit, X, y)

    def compare(learner: Any) -> Callable[[], Any]:
        options = {"per_class": 100 // len(set(truth)), "n_draws": 10, "random_state": 0}
        return partial(lapmcm.compare_learners, [learner], X, truth, **options)

    dead_zone = LapRLS(regularizer=DeadZone())
    path = partial(lapmcm.regularization_path, X=X, y=y, parameter="gamma_i")
    return {
        "search over weights": fit(create_search(WEIGHT_GRID)),
        "search over widths": fit(create_search(WIDTH_GRID)),
        "10 searches over weights": compare(create_search(WEIGHT_GRID)),
        "10 searches over widths": compare(create_search(WIDTH_GRID)),
        "LapRLS": fit(LapRLS()),
        "LapSVM": fit(LapSVM()),
        "LapMCM": fit(LapMCM()),
        "TFMCM": fit(TFMCM()),
        "dead zone": fit(dead_zone),
        "p-Laplacian": fit(LapRLS(regularizer=PLaplacian(1.5))),
        "joint term": fit(LapMCM(regularizer=GroupTrendFilter())),
        "LapRLSCV": fit(LapRLSCV()),
        "LapMCMCV": fit(LapMCMCV()),
        "search of LapRLS": fit(create_search(WEIGHT_GRID, LapRLS())),
        "search of LapSVM": fit(create_search(WEIGHT_GRID, LapSVM())),
        "search of TFMCM": fit(create_search(TREND_GRID, TFMCM())),
        "path of LapRLS": partial(path, LapRLS(), values=np.logspace(0, 4, 20)),
        "path of a dead zone": partial(path, dead_zone, values=np.logspace(0, 4, 20)),
        "10 draws of LapMCM": compare(LapMCM()),
        "10 draws of TFMCM": compare(TFMCM()),
        "first predict_proba": lambda: LapMCM().fit(X, y).predict_proba(X),
    }


def serve_timings(name: str, row_count: int) -> None:
    """Run each job that standard input names, and print its seconds. Imports are not timed."""
    warnings.simplefilter("ignore")
    X, _, y = load_rows("digits", 700)
    create_search(WEIGHT_GRID).fit(X, y)
    jobs = create_jobs(name, row_count)
    print("ready", flush=True)
    for job_name in map(str.strip, sys.stdin):
        seconds = best_times({job_name: jobs[job_name]}, 1)[job_name]
        time.sleep(THREAD_SPIN_SECONDS)
        print(seconds, flush=True)


def compare_times(
    name: str, row_count: int, job_names: list[str], seconds: float
) -> dict[str, list]:
    """Return for each job the baseline's median seconds, ours, and the median of their ratios.

    The two take turns for at least ``seconds``, and at least three times unless that is 0.
    """
    checkouts = os.environ["LAPMCM_BASELINE"], Path(__file__).parents[1]
    workers = [start_in_checkout(root, serve_timings, name, row_count) for root in checkouts]
    for worker in workers:
        worker.stdout.readline()

    def time_job(worker: subprocess.Popen[str], job_name: str) -> float:
        print(job_name, file=worker.stdin, flush=True)
        return float(worker.stdout.readline())

    rows = {}
    for job_name in job_names:
        deadline = time.perf_counter() + seconds
        pairs = []
        while len(pairs) < (3 if seconds else 1) or time.perf_counter() < deadline:
            pairs.append([time_job(worker, job_name) for worker in workers])
        baseline, ours = np.transpose(pairs)
        ratio = np.median(baseline / ours)
        rows[job_name] = [f"{np.median(baseline):.3g}", f"{np.median(ours):.3g}", f"{ratio:.2f}×"]
        print(f"  {name}, {job_name}: {rows[job_name]}", file=sys.stderr, flush=True)
    for worker in workers:
        worker.communicate()
    return rows


def print_ratios(cases: dict[str, tuple[str, int, list[str]]], seconds: float) -> None:
    rows = {
        f"{title}: {job_name}": cells
        for title, case in cases.items()
        for job_name, cells in compare_times(*case, seconds).items()
    }
    print_table("Work", ["baseline, s", "ours, s", "speed-up"], rows)


def list_cases(job_names: list[str]) -> dict[str, tuple[str, int, list[str]]]:
    return {
        f"{name} ({half})": (name, 1500, job_names)
        for half, names in DATA_SETS.items()
        for name in names
    }


def compare_searches() -> None:
    """A 25 × 5 search of a dead zone, with its refit."""
    print_ratios(list_cases(["search over weights", "search over widths"]), seconds=20)


def compare_draws() -> None:
    """That search inside compare_learners."""
    print_ratios(list_cases(["10 searches over weights", "10 searches over widths"]), seconds=0)


def compare_other_work() -> None:
    """Fits, self-tuning, paths and draws, on few and on many rows."""
    fits = ["LapRLS", "LapSVM", "LapMCM", "TFMCM", "dead zone"]
    others = [
        *("p-Laplacian", "LapRLSCV", "LapMCMCV"),
        *("search of LapRLS", "search of LapSVM", "search of TFMCM"),
        *("path of LapRLS", "path of a dead zone", "first predict_proba"),
        *("10 draws of LapMCM", "10 draws of TFMCM"),
    ]
    cases = {
        "300 rows": ("sslbook_usps", 300, [*fits, "LapRLSCV", "LapMCMCV", "search of LapSVM"]),
        "1500 rows": ("sslbook_usps", 1500, fits + others),
        "six classes": ("sslbook_coil", 1500, ["LapMCM", "TFMCM", "dead zone", "joint term"]),
        "20,000 rows": ("letter", 20_000, ["LapRLS", "dead zone"]),
    }
    print_ratios(cases, seconds=7)


def count_calls_per_fit(job_name: str) -> float:
    """Return the calls, built-in ones included, that each fit of 25 further candidates adds."""
    warnings.simplefilter("ignore")
    X, _, y = load_rows("sslbook_digit1")
    learner, grid = {
        "dead zone": (LapRLS(regularizer=DeadZone()), WEIGHT_GRID),
        "TFMCM": (TFMCM(), TREND_GRID),
        "LapRLS": (LapRLS(), WEIGHT_GRID),
    }[job_name]
    finer_grid = grid | {"gamma_i": np.geomspace(*np.take(grid["gamma_i"], [0, -1]), 10).tolist()}
    counts = []
    for candidate_grid in grid, grid, finer_grid:  # The first run pays for the imports.
        profile = cProfile.Profile()
        profile.runcall(create_search(candidate_grid, learner).set_params(refit=False).fit, X, y)
        counts.append(pstats.Stats(profile).total_calls)
    return (counts[2] - counts[1]) / (25 * FOLD_COUNT)


def count_code_used(job_name: str) -> list[int]:
    """Return how many of the package's files and classes a job runs, and what it builds."""
    warnings.simplefilter("ignore")
    job = create_jobs("digits", 1500)[job_name]
    job()
    root = str(Path(lapmcm.__file__).parents[1])
    files = set()
    classes = set()
    constructed = {"Form": 0, "Fit": 0, "csr_array": 0}

    def record_call(frame: FrameType, event: str, _: Any) -> None:
        code = frame.f_code
        if event != "call":
            return
        if code.co_name == "__init__" and frame.f_back.f_code.co_name != "__init__":
            class_name = type(frame.f_locals.get("self")).__name__
            if class_name in constructed:
                constructed[class_name] += 1
        if code.co_filename.startswith(root) and "site-packages" not in code.co_filename:
            files.add(code.co_filename)
            owner, separator, _ = code.co_qualname.partition(".")
            if separator and owner.lstrip("_")[:1].isupper():
                classes.add((code.co_filename, owner))

    sys.setprofile(record_call)
    job()
    sys.setprofile(None)
    return [len(files), len(classes), *constructed.values()]


def compare_counts() -> None:
    """Python calls, and the code that a fit and a search pass through."""
    checkouts = {"baseline": os.environ["LAPMCM_BASELINE"], "ours": Path(__file__).parents[1]}
    rows = {
        name: [call_in_checkout(root, count_calls_per_fit, name) for root in checkouts.values()]
        for name in ("dead zone", "TFMCM", "LapRLS")
    }
    print_table("Calls for each further fit of a search", checkouts, rows, digits=0)
    rows = {
        f"{name}, {title}": call_in_checkout(root, count_code_used, name)
        for name in ("LapMCM", "dead zone", "search over widths")
        for title, root in checkouts.items()
    }
    print_table("Work", ["files", "classes", "forms", "fits", "sparse matrices"], rows)


if __name__ == "__main__":
    print_environment()
    names = ["compare_searches", "compare_draws", "compare_other_work", "compare_counts"]
    for function_name in sys.argv[1:] or names:
        globals()[function_name]()
