"""What draws of the labels, paths and relabelling cost, in single fits."""

import warnings
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from harness import agrees, best_times, print_environment, report
from sklearn.base import clone
from sklearn.datasets import make_moons

from lapmcm import TFMCM, LapMCM, LapRLS, compare_learners, regularization_path
from lapmcm.datasets import load
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Laplacian, Regularizer

#: Each learner's twenty values of γ_I, and how much faster than separate fits they should be.
PATHS = {
    LapRLS: (np.geomspace(0.1, 1e5, 20), 3),
    LapMCM: (np.geomspace(0.01, 1e3, 20), 3),
    TFMCM: (np.geomspace(1e-3, 1, 20), 1.5),
}


class Squares(Regularizer):
    def expression(self, f, graph):
        return cp.sum_squares(graph.difference() @ f)


def draws(name: str, X: Any, truth: Any, per_class: int) -> None:
    y = hide_labels(truth, per_class=per_class, random_state=0)
    compare = partial(compare_learners, LapRLS(), X, truth, per_class=per_class, n_draws=20)
    twenty, one = best_times({"twenty": compare, "one": partial(LapRLS().fit, X, y)}, 7).values()
    report(f"{name}, {per_class} a class: 20 draws in fits of {one:.2f} s", twenty / one, at_most=3)


def path(name: str, X: Any, truth: Any, learner: Any) -> None:
    (values, target), y, found = PATHS[learner], hide_labels(truth, share=0.1, random_state=0), {}
    jobs = {
        "path": lambda: found.update(path=regularization_path(learner(), X, y, "gamma_i", values)),
        "apart": lambda: found.update(apart=[learner(gamma_i=each).fit(X, y) for each in values]),
    }
    together, apart = best_times(jobs, 2 if learner is TFMCM else 3).values()
    for own, other in zip(found["path"].models, found["apart"], strict=True):
        assert own.result_.status == "optimal"
        assert agrees(own.result_.objective, other.result_.objective)
    what = f"{name}, {learner.__name__}: speed-up of a path of {together:.2f} s"
    report(what, apart / together, at_least=target)


def relabelling(name: str, X: Any, truth: Any, model: Any) -> None:
    """Each call has five labels more than the last, as in a loop with suggest_labels."""
    y = hide_labels(truth, per_class=5, random_state=0)
    model, times = model.fit(X, y).relabel(y), []
    for _ in range(10):
        picks = model.suggest_labels(5)
        y[picks] = truth[picks]
        jobs = {"fit": partial(clone(model).fit, X, y), "relabel": partial(model.relabel, y)}
        times.append([*best_times(jobs, 1).values()])
        model = model.relabel(y)
    fit, relabel = np.median(times, axis=0)
    report(
        f"{name}, {model}: relabel in {1e3 * relabel:.0f} ms, over a fit",
        relabel / fit,
        at_most=0.1,
    )


def main() -> None:
    print_environment()
    digit1, coil, mfeat = map(load, ("sslbook_digit1", "sslbook_coil", "mfeat"))
    sets = {"digit1": (digit1.X, digit1.y), "coil": (coil.X, coil.y)}
    sets["moons"] = make_moons(1500, noise=0.1, random_state=0)
    for name, per_class in (("digit1", 5), ("digit1", 50), ("coil", 5), ("moons", 5)):
        draws(name, *sets[name], per_class)
    for name, truth in {"mfeat, 2 classes": 1 * (mfeat.y < 5), "mfeat": mfeat.y}.items():
        for model in (
            LapRLS(),
            LapMCM(),
            *(LapRLS(regularizer=r) for r in (Laplacian(2), Squares())),
        ):
            relabelling(name, mfeat.X, truth, model)
    for name, rows in sets.items():
        for learner in PATHS if name == "digit1" else (LapRLS, LapMCM):
            path(name, *rows, learner)


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        main()
