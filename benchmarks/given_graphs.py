"""Large graphs without features, with default parameters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import networkx
import numpy as np
from harness import best_times, print_environment, print_table, report
from scipy import sparse

from lapmcm import LapMCM, LapRLS
from lapmcm.datasets import load
from lapmcm.graph import Graph
from lapmcm.model_selection import hide_labels


def power_law(n_nodes: int) -> Graph:
    return Graph(networkx.barabasi_albert_graph(n_nodes, 5, seed=0))


def halves(graph: Graph, per_class: int) -> Any:
    truth = 2 * np.arange(graph.n_nodes) // graph.n_nodes
    return hide_labels(truth, per_class=per_class, random_state=0)


def grid(n_nodes: int) -> Graph:
    path = sparse.eye_array(round(n_nodes**0.5), k=1)
    return Graph(sparse.kronsum(path, path))


def growth(make: Callable[[int], Graph]) -> None:
    graphs = {f"{n:,}": make(n) for n in (100_000, 1_000_000)}
    for learner in (LapRLS, LapMCM):
        models = {size: learner() for size in graphs}
        fits = {
            size: partial(models[size].fit, None, halves(graph, 500), adjacency=graph.adjacency)
            for size, graph in graphs.items()
        }
        times = best_times(fits, repeats=2)
        rows = {
            size: [f"{times[size]:.2f}", model.result_.n_iter, model.result_.status]
            for size, model in models.items()
        }
        print_table(f"{learner.__name__}, {make.__name__}", ["s", "iterations", "status"], rows)
        report("ten times the nodes", times["1,000,000"] / times["100,000"], at_most=15)


def main() -> None:
    print_environment()
    growth(grid)
    growth(power_law)

    hubs = power_law(30_000)
    y = halves(hubs, 50)
    fits = {
        name: partial(LapRLS(solver=name).fit, None, y, adjacency=hubs) for name in ("auto", "cg")
    }
    times = best_times(fits, repeats=5)
    report("30,000 nodes: auto over cg", times["auto"] / times["cg"], at_most=1.5)

    data = load("pubmed")
    known = dict(zip(data.train.tolist(), data.y[data.train], strict=True))
    found = LapRLS().fit(None, known, adjacency=data.edges).transduction_
    report("pubmed, standard split, %", 100 * np.mean((found == data.y)[data.test]), at_least=68)


if __name__ == "__main__":
    main()
