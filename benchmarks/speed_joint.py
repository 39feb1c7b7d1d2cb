"""Coupled classes on 1500 rows (sslbook_coil) against CVXPY, their memory, and many rows."""

import sys
from functools import partial

import cvxpy as cp
import numpy as np
from harness import (
    best_times,
    cvxpy_baseline,
    peak_bytes,
    peak_process_bytes,
    print_environment,
    report,
)

from lapmcm import TFMCM
from lapmcm.datasets import load
from lapmcm.graph import Graph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import GroupTrendFilter, JointRegularizer, TrendFilter

#: CVXPY is stopped at this multiple of our time.
PATIENCE = 20


class EdgeNorms(JointRegularizer):
    def expression(self, F: cp.Expression, graph: Graph) -> cp.Expression:
        return cp.sum(cp.norm(graph.difference() @ F, 2, axis=1))


def learner(regularizer: JointRegularizer | TrendFilter) -> TFMCM:
    return TFMCM(C=10, gamma_a=1e-3, gamma_i=1, regularizer=regularizer)


def coil(n_classes: int = 6) -> tuple[np.ndarray, np.ndarray]:
    data = load("sslbook_coil")
    return data["X"], hide_labels(data["y"] % n_classes, share=0.1, random_state=0)


def speed() -> None:
    models = {"built in": GroupTrendFilter(), "expression": EdgeNorms(), "apart": TrendFilter()}
    models = {name: learner(regularizer) for name, regularizer in models.items()}
    seconds = best_times({name: partial(m.fit, *coil()) for name, m in models.items()}, 3)
    for name, model in models.items():
        assert model.result_.status == "optimal"
        print(f"{name}: {seconds[name]:.2f} s, objective {model.result_.objective:.9f}")
    state, optimum = partial(models["built in"].to_cvxpy, *coil()), models["built in"].result_
    baseline = cvxpy_baseline(state, optimum.objective, "SCS", PATIENCE * seconds["built in"])
    report("GroupTrendFilter: speed-up", baseline / seconds["built in"], at_least=10)
    report("the same as an expression: speed-up", baseline / seconds["expression"], at_least=5)


def memory() -> None:
    for n_classes in (3, 6):
        peak = peak_bytes(partial(learner(GroupTrendFilter()).fit, *coil(n_classes)))
        print(f"{n_classes} classes: {peak / 8 / 1500**2:.1f} n × n matrices")


def fit_many_rows() -> tuple[float, str]:
    letter = load("letter")
    y = hide_labels(letter["y"] % 6, share=0.1, random_state=0)
    model = TFMCM(regularizer=GroupTrendFilter(), tol=1e-4)
    seconds = best_times({"fit": partial(model.fit, letter["X"], y)}, 1)["fit"]
    return seconds, model.result_.status


def many_rows() -> None:
    peak, (seconds, status) = peak_process_bytes(fit_many_rows)
    print(f"20,000 rows in 6 classes (letter): {seconds:.0f} s, {peak / 1e9:.2f} GB, {status}")


if __name__ == "__main__":
    print_environment()
    for part in sys.argv[1:] or ["speed", "memory", "many_rows"]:
        globals()[part]()
