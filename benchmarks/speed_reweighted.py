"""What a concave penalty costs in convex fits, and the height of a step that it keeps."""

from functools import partial

import numpy as np
from harness import best_times, print_environment, report

from lapmcm import TFMCM, GraphRegressor, LapRLS
from lapmcm.datasets import load
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Reweighted, SquaredLoss, TrendFilter

PENALTIES = {"l1": TrendFilter()} | {
    name: Reweighted(TrendFilter(), name) for name in ("log", "mcp", "scad")
}


def costs(what: str, models: dict, *data: np.ndarray | None, **fit_params: object) -> None:
    seconds = best_times({k: partial(m.fit, *data, **fit_params) for k, m in models.items()}, 3)
    for name in list(models)[1:]:
        assert models[name].result_.status == "stationary"
        label = f"{what}, {name}, {models[name].n_iter_} rounds: in convex fits"
        report(label, seconds[name] / seconds["l1"], at_most=5)


def main() -> None:
    print_environment()
    data = load("sslbook_digit1")
    y = hide_labels(data["y"], share=0.1, random_state=0)
    for kind in (TFMCM, LapRLS):
        costs(kind.__name__, {k: kind(regularizer=r) for k, r in PENALTIES.items()}, data["X"], y)

    random = np.random.default_rng(0)
    places = random.random((1500, 2))
    is_inside = np.hypot(*(places - 0.5).T) < 0.15
    signal = is_inside + random.normal(0, 0.1, 1500)
    graph = KNNGraph(8, weights="binary").build(places)
    for weight in (1e-4, 4e-4):
        terms = {k: {"loss": SquaredLoss(), "graph": weight * r} for k, r in PENALTIES.items()}
        models = {name: GraphRegressor(terms=each) for name, each in terms.items()}
        costs(f"a disc at {weight:g}", models, None, signal, adjacency=graph)
        found = {"signal": signal} | {name: each.transduction_ for name, each in models.items()}
        heights = {name: f[is_inside].mean() - f[~is_inside].mean() for name, f in found.items()}
        print("its height:", ", ".join(f"{name} {each:.2f}" for name, each in heights.items()))


if __name__ == "__main__":
    main()
