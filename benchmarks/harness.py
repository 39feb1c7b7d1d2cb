"""Data, clocks and the CVXPY baseline, shared by the benchmarks."""

import inspect
import json
import multiprocessing
import os
import platform
import re
import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from importlib.metadata import version
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from lapmcm import __version__, compare_learners
from lapmcm.solvers import agreement
from lapmcm.solvers.backends import installed_backends

# The tables hold Greek letters, which a console's own encoding may lack.
sys.stdout.reconfigure(encoding="utf-8")

IMAGES = Path(__file__).parents[1] / "docs" / "images"
#: The options that set each back end's accuracy, and the values to try, loosest first.
BACKENDS = {
    "OSQP": (("eps_abs", "eps_rel"), (1e-3, 1e-4, 1e-5, 1e-6, 1e-8)),
    "SCS": (("eps_abs", "eps_rel"), (1e-4, 1e-5, 1e-6, 1e-8)),
    "CLARABEL": (("tol_gap_abs", "tol_gap_rel", "tol_feas"), (1e-6, 1e-7, 1e-8, 1e-11)),
    "ECOS": (("abstol", "reltol", "feastol"), (1e-6, 1e-8)),
}


def print_environment() -> None:
    """Print the CPU and the versions that the figures belong to."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    machine = f"{found[1] if found else platform.processor()}, {os.cpu_count()} cores"
    packages = ("numpy", "scipy", "scikit-learn", "cvxpy", "clarabel", "osqp", "scs")
    row = [__version__, platform.python_version(), *map(version, packages)]
    print_table("Machine", ["lapmcm", "Python", *packages], {machine: row})


def best_times(jobs: dict[str, Callable[[], Any]], repeats: int = 15) -> dict[str, float]:
    """Return each job's least time. Jobs take turns, so that drift in the machine hits all."""
    best = dict.fromkeys(jobs, np.inf)
    for _ in range(repeats):
        for name, job in jobs.items():
            started = perf_counter()
            job()
            best[name] = min(best[name], perf_counter() - started)
    return best


def peak_bytes(job: Callable[[], Any]) -> int:
    """Return the most memory that the job's arrays and objects held at once."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def peak_process_bytes(job: Callable[[], Any]) -> tuple[int, Any]:
    """Return the peak resident memory of a fresh process that runs the job, and its result."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_run_and_weigh, (job,))


def _run_and_weigh(job: Callable[[], Any]) -> tuple[int, Any]:
    result = job()
    # Unlike getrusage, this does not inherit the parent's peak.
    kilobytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes[1]), result


def start_in_checkout(
    checkout: str | Path, function: Callable[..., Any], *arguments: Any
) -> subprocess.Popen[str]:
    """Start a benchmark function with that checkout's lapmcm. It prints its result as JSON."""
    module = Path(inspect.getfile(function))
    call = f"{module.stem}.{function.__name__}(*{arguments!r})"
    command = [sys.executable, "-c", f"import json, {module.stem}; print(json.dumps({call}))"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(checkout), str(module.parent)])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen(command, cwd=module.parent, env=environment, text=True, **pipes)


def call_in_checkout(checkout: str | Path, function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a benchmark function's result, from a fresh process with that checkout's lapmcm."""
    return json.loads(start_in_checkout(checkout, function, *arguments).communicate()[0])


def call_baseline(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a function's result with the lapmcm of LAPMCM_BASELINE, or None if that is not set."""
    checkout = os.environ.get("LAPMCM_BASELINE")
    return checkout and call_in_checkout(checkout, function, *arguments)


def run_all(job: Callable[[Any], Any], cases: Iterable[Any]) -> list[Any]:
    """Run an experiment that is not timed on all cores, or on joblib's active back end."""
    return Parallel(n_jobs=-1)(delayed(job)(case) for case in cases)


def print_table(corner: str, columns: Iterable[Any], rows: dict[str, Any], digits: int = 1) -> None:
    """Print a Markdown table."""
    lines = [[corner, *columns], *([name, *cells] for name, cells in rows.items())]
    lines.insert(1, ["---"] * len(lines[0]))
    for line in lines:
        cells = (f"{c:.{digits}f}" if isinstance(c, float) else str(c) for c in line)
        print("|", " | ".join(cells), "|")
    print()


class Estimate(float):
    """A mean that prints with its standard error."""

    error: float

    def __new__(cls, mean: float, error: float) -> "Estimate":
        (estimate := super().__new__(cls, mean)).error = error
        return estimate

    def __format__(self, style: str) -> str:
        return f"{float(self):{style}}" + f" ± {self.error:{style}}" * bool(np.isfinite(self.error))

    @classmethod
    def of(cls, values: Any) -> "Estimate":
        return cls(np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values)))

    @classmethod
    def mean_of(cls, independent: list["Estimate"]) -> "Estimate":
        error = np.linalg.norm([each.error for each in independent]) / len(independent)
        return cls(np.mean(independent), error)


def compared(learners: Any, sets: Any, **design: Any) -> Any:
    """Compare learners on all cores, with seeded draws. No trial may fail."""
    with warnings.catch_warnings(action="ignore"):
        table = compare_learners(learners, sets, **{"random_state": 0, "n_jobs": -1} | design)
    assert not (failed := [trial for trial in table.trials if trial.note]), failed[0]
    return table


def estimates(
    table: Any, metric: Any = None, labels: Any = None, scale: float = 100, offset: float = 0
) -> dict[str, list[Estimate]]:
    """Return offset + scale · score, by learner and then by data set and amount of labels."""
    found: dict[str, list[Estimate]] = {}
    for row in table.summary(metric):
        if labels in (None, row.labels):
            estimate = Estimate(offset + scale * row.mean, abs(scale) * row.se)
            found.setdefault(row.learner, []).append(estimate)
    return found


def errors(table: Any) -> dict[str, list[Estimate]]:
    """Return the error rates, in percent."""
    return estimates(table, scale=-100, offset=100)


def with_means(rows: dict[str, list[Estimate]]) -> dict[str, list[Estimate]]:
    return {name: [*row, Estimate.mean_of(row)] for name, row in rows.items()}


def agrees(value: float, reference: float) -> bool:
    return abs(value - reference) <= agreement(reference)


def report(what: str, value: float, *, at_least: float = -np.inf, at_most: float = np.inf) -> None:
    """Print a figure beside its target."""
    target = f"at least {at_least:g}" if np.isfinite(at_least) else f"at most {at_most:g}"
    verdict = "met" if at_least <= value <= at_most else "MISSED"
    print(f"{what:<58} {float(value):8.3f}   {target}: {verdict}", flush=True)


def cvxpy_baseline(
    state: Callable[..., Any], optimum: float, first: str = "CLARABEL", limit: float = 120.0
) -> float:
    """Return CVXPY's best time, over both statements of the primal that ``state(form=)`` gives."""
    best = limit
    for form in ("inverse", "primal"):
        print(f"  CVXPY with form={form!r}")
        best = fastest_backend(partial(state, form=form), optimum, best, first)[1]
    print(f"  baseline: {'over ' * (best == limit)}{best:.2f} s")
    return best


def fastest_backend(
    state: Callable[[], Any], optimum: float, limit: float = 120.0, first: str = "OSQP"
) -> tuple[str, float]:
    """Return the quickest back end that agrees with the optimum, and its time.

    The clock covers ``state()``, which builds the CVXPY problem, and the solve. Each back end gets
    the loosest tolerance at which it agrees, and is stopped once it is slower than the best.
    """
    winner, best = "none within the limit", limit
    for backend in sorted(BACKENDS, key=lambda name: name != first):
        if backend not in installed_backends():
            print(f"  {backend}: not installed")
            continue
        names, tolerances = BACKENDS[backend]
        for tolerance in tolerances:
            options = {"solver": backend, **dict.fromkeys(names, tolerance)}
            outcome = _attempt(state, options, best)
            if outcome is None:
                print(f"  {backend} at {tolerance:g}: failed, or not done in {best:.2f} s")
                break
            seconds, value = outcome
            print(f"  {backend} at {tolerance:g}: {seconds:.2f} s, objective {value:.9f}")
            if agrees(value, optimum):
                seconds = min(seconds, (_attempt(state, options, seconds) or outcome)[0])
                if seconds < best:
                    winner, best = backend, seconds
                break
    return winner, best


def _attempt(
    state: Callable[[], Any], options: dict[str, Any], limit: float
) -> tuple[float, float] | None:
    """Solve in a process of its own, since not every back end has a time limit."""
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_solve_and_send, args=(state, options, sender))
    process.start()
    sender.close()
    outcome = receiver.recv() if receiver.recv() and receiver.poll(limit) else None
    process.kill()
    process.join()
    return outcome


def _solve_and_send(state: Callable[[], Any], options: dict[str, Any], sender: Connection) -> None:
    import cvxpy as cp

    warnings.simplefilter("ignore")
    try:
        state()  # Imports and first calls stay off the clock, as they do for our own solvers.
    except ValueError:  # This kernel has no inverse.
        sender.send(None)
        return
    cp.Problem(cp.Minimize(cp.abs(cp.Variable()))).solve(solver=options["solver"])
    sender.send("ready")
    started = perf_counter()
    try:
        value = state().solve(**options)
    except cp.SolverError:
        sender.send(None)
    else:
        sender.send((perf_counter() - started, value))
