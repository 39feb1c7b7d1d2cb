"""A search of 25 candidates and 5 folds with its refit, on 1500 rows with 100 labels.

Give "searches", "classes", "draws", "products" or "scores" to run only those parts.
"""

import sys
import warnings
from functools import partial
from time import perf_counter

import cvxpy as cp
import numpy as np
from harness import BACKENDS, agrees, best_times, print_environment, print_table, report
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors
from speed_own_regularizer import DeadZone, Huber, Jumps, NodeNorms

from lapmcm import TFMCM, LapRLS, compare_learners
from lapmcm._linalg import matmul
from lapmcm.datasets import load
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import HypergraphTV
from lapmcm.solvers import solve
from lapmcm.solvers.linear_systems import _eigenbasis_system

N_FITS = 126
#: CVXPY gets this many seconds for one solve.
LIMIT = 30.0
TIME_OPTIONS = {"OSQP": "time_limit", "SCS": "time_limit_secs", "CLARABEL": "time_limit"}


def grid(gamma_a: float, gamma_i: float) -> dict[str, list[float]]:
    """Return five values of each weight round these, over four decades and over three."""
    factors = {
        "gamma_a": gamma_a * np.logspace(-2, 2, 5),
        "gamma_i": gamma_i * np.logspace(-1.5, 1.5, 5),
    }
    return {name: values.tolist() for name, values in factors.items()}


def rows(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    data = load(name)
    is_labeled = np.isin(np.arange(len(data.y)), data["labeled_100"][0])
    return data.X, np.where(is_labeled, data.y, -1), data.y


def cases(X: np.ndarray) -> dict[str, tuple]:
    """Return each learner with its grid."""
    nearest = NearestNeighbors(n_neighbors=5).fit(X).kneighbors(X, return_distance=False)
    members = np.c_[np.arange(len(X)).repeat(5), nearest.ravel()]
    return {
        "A dead zone": (LapRLS(regularizer=DeadZone()), grid(1e-4, 100)),
        "ℓ1": (LapRLS(regularizer=Jumps()), grid(1e-4, 10)),
        "Huber": (LapRLS(regularizer=Huber()), grid(1e-4, 100)),
        "A norm for each node's edges": (LapRLS(regularizer=NodeNorms()), grid(1e-4, 10)),
        "Hypergraph total variation": (LapRLS(regularizer=HypergraphTV(members)), grid(1e-4, 10)),
        "`TFMCM`": (TFMCM(), grid(1e-3, 0.1)),
    }


def timed_solve(program: cp.Problem, backend: str, tolerance: float, limit: float) -> float:
    options = dict.fromkeys(BACKENDS[backend][0], tolerance) | {TIME_OPTIONS[backend]: limit}
    started = perf_counter()
    try:
        program.solve(backend, warm_start=True, **options)
    except cp.SolverError:
        return np.inf
    return perf_counter() - started


def one_by_one(problem) -> float:
    """Return the least time of a solve that agrees with the optimum, with K⁻¹ at hand."""
    best, optimum = LIMIT, solve(problem, tol=1e-9).objective
    for backend in "CLARABEL", "SCS", "OSQP":
        for tolerance in BACKENDS[backend][1]:
            program = problem.to_cvxpy(inverse=True)
            if (seconds := timed_solve(program, backend, tolerance, best)) >= best:
                break
            if agrees(program.value, optimum):
                best = seconds
                print(f"  one by one: {backend} at {tolerance:g}, {seconds:.2f} s a solve")
                break
    return best


def with_parameters(problems: list, held_out: np.ndarray, targets: np.ndarray) -> float:
    """Return the least mean time of a solve along a path, with one compilation and warm starts.

    The tolerance is the loosest at which the held-out loss is within 0.005 of the exact one. The
    first solve and the compilation are left off the clock, and so are changes of the fold.
    """
    data, first = problems[0].data, problems[0].active_terms
    upper = np.triu(problems[0].factor().inverse())
    order = np.argsort(problems[0].factor().pivots)
    inverse = (upper + np.triu(upper, 1).T)[np.ix_(order, order)]
    f, b, weight = cp.Variable(data.n_rows), cp.Variable(), cp.Parameter(nonneg=True)
    decisions, y = f[data.labeled] + b, data.targets[:, 0]
    cost = first["kernel"].weight * cp.quad_form(f, cp.psd_wrap(inverse))
    cost += weight * first["graph"].expression(f, data.graph)
    if "bound" in first:
        margins = cp.multiply(y, decisions)
        cost += cp.maximum(cp.max(margins), 1) + first["loss"].weight * cp.mean(cp.pos(1 - margins))
    else:
        cost += cp.sum_squares(y - decisions) / len(y)
    results = [solve(each) for each in problems]
    exact = [(data.gram @ each.coef[:, 0] + each.intercept)[held_out] for each in results]

    best = LIMIT
    for backend in "OSQP", "SCS":
        for tolerance in sorted({1e-2, 1e-3, *BACKENDS[backend][1]}, reverse=True):
            program, times, is_close = cp.Problem(cp.Minimize(cost)), [], True
            for problem, values in zip(problems, exact, strict=True):
                weight.value = problem.active_terms["graph"].weight
                times.append(timed_solve(program, backend, tolerance, 3 * best))
                if np.isinf(times[-1]) or f.value is None:
                    break
                errors = (f.value[held_out] + b.value - targets) ** 2 - (values - targets) ** 2
                if not (is_close := abs(errors.mean()) <= 0.005):
                    break
            if len(times) == len(problems) and is_close and np.mean(times[1:]) < best:
                best = np.mean(times[1:])
                print(f"  with Parameters: {backend} at {tolerance:g}, {best:.2f} s a solve")
            if is_close or times[-1] > 2 * best:
                break
    return best


def against_cvxpy(name: str) -> list[float | str]:
    X, y, _ = rows("sslbook_usps")
    model, weights = cases(X)[name]
    search = LabeledSearchCV(model, weights)
    seconds = best_times({name: partial(search.fit, X, y)}, 3)[name]
    assert search.result_.status == "optimal"
    print(f"{name}: {seconds:.2f} s")
    held_out = np.flatnonzero(y >= 0)[::5]
    fold = np.where(np.isin(np.arange(len(y)), held_out), -1, y)
    middle = clone(model).set_params(gamma_a=weights["gamma_a"][2])
    path = [middle.set_params(gamma_i=each).to_problem(X, fold) for each in weights["gamma_i"]]
    baselines = one_by_one(path[2]), with_parameters(path, held_out, 2.0 * y[held_out] - 1)
    return [seconds, *(f"{N_FITS * each / seconds:.0f}×" for each in baselines)]


def searches() -> None:
    columns = ["Ours, s", "Speed-up over fresh solves", "over Parameters and warm starts"]
    print_table("Term", columns, {name: against_cvxpy(name) for name in cases(np.eye(5))})


def classes() -> None:
    X, six, _ = rows("sslbook_coil")
    two = np.where(six < 0, -1, six // 3)
    model, weights = cases(X)["A dead zone"]
    for name, each in ("one fit", model), ("the search", LabeledSearchCV(model, weights)):
        seconds = best_times(
            {"six": partial(each.fit, X, six), "two": partial(each.fit, X, two)}, 3
        )
        print(f"{name}: {seconds['six']:.2f} s with six classes, {seconds['two']:.2f} s with two")
        report(f"{name}: six classes over two", seconds["six"] / seconds["two"], at_most=2)


def draws() -> None:
    X, _, truth = rows("sslbook_usps")
    learners = [LabeledSearchCV(*cases(X)["A dead zone"])]
    run = partial(compare_learners, learners, X, truth, share=1 / 15, random_state=0)
    one = best_times({"": partial(run, n_draws=1)}, 3)[""]
    twenty = best_times({"": partial(run, n_draws=20)}, 1)[""]
    print(f"one draw {one:.2f} s, and 20 draws {twenty:.1f} s")
    report("20 draws over one", twenty / one, at_most=12)


def products() -> None:
    X, y, _ = rows("sslbook_usps")
    square, found = np.ones((3000, 3000), np.float32), {"seconds": 0.0, "single": 0.0, "flops": 0.0}
    peak = 2 * 3000**3 / best_times({"": partial(matmul, square, square)}, 3)[""]

    def counted(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        started, result = perf_counter(), matmul(left, right)
        found["seconds"] += (seconds := perf_counter() - started)
        if result.dtype == np.float32:
            found["single"] += seconds
            found["flops"] += 2 * left.size * right.shape[1]
        return result

    for name in "A dead zone", "`TFMCM`":
        search = LabeledSearchCV(*cases(X)[name]).fit(X, y)
        found, _eigenbasis_system.matmul = dict.fromkeys(found, 0.0), counted
        seconds = best_times({"": partial(search.fit, X, y)}, 1)[""]
        _eigenbasis_system.matmul, rate = matmul, found["flops"] / found["single"]
        print(
            f"{name}: the products take {found['seconds'] / seconds:.0%} of the time, at "
            f"{rate / 1e9:.0f} GFLOPS, or {rate / peak:.0%} of a large product's {peak / 1e9:.0f}"
        )


def scores() -> None:
    """Every other value of each weight, since the exact fits take long."""
    X, y, _ = rows("sslbook_usps")
    for name, (model, weights) in cases(X).items():
        some = {key: values[::2] for key, values in weights.items()}
        rough, exact = (
            LabeledSearchCV(clone(model).set_params(solver=solver), some, refit=False).fit(X, y)
            for solver in ("auto", "interior-point")
        )
        for key in "mean_test_score", "mean_test_loss":
            worst = np.abs(rough.cv_results_[key] - exact.cv_results_[key]).max()
            report(f"{name}: the worst error of {key}", worst, at_most=0.005)


def main() -> None:
    print_environment()
    warnings.simplefilter("ignore")
    for part in searches, classes, draws, products, scores:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()


if __name__ == "__main__":
    main()
