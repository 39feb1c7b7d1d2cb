"""The multi-view graph's 1,200 classifiers against a loop over LinearSVC, and its memory."""

import warnings
from functools import partial
from unittest.mock import patch

import numpy as np
from harness import best_times, peak_process_bytes, print_environment, report
from sklearn.preprocessing import scale
from sklearn.svm import LinearSVC

from lapmcm.datasets import load
from lapmcm.graph import MultiViewGraph
from lapmcm.model_selection import hide_labels


def votes_by_scikit_learn(view, labeled, codes, halves):
    X = scale(view)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        fits = [LinearSVC().fit(X[labeled][:, half], codes).predict(X[:, half]) for half in halves]
    return np.column_stack(fits).astype(np.uint8)


def letter_graph() -> None:
    letter = load("letter")
    X, y = letter["X"], hide_labels(letter["y"], share=0.02, random_state=0)
    MultiViewGraph(random_state=0).build(X[:, :8], y, views=[X[:, 8:]])


def main() -> None:
    print_environment()
    mfeat, rows = load("mfeat"), np.random.default_rng(0).permutation(2000)[:1000]
    X, *views = (mfeat[name][rows] for name in ("pix", "fac", "fou", "kar", "zer", "mor"))
    truth = mfeat["y"][rows]
    y = hide_labels(truth, share=0.1, random_state=0)
    graphs = {}

    def build(name: str) -> None:
        graphs[name] = MultiViewGraph(random_state=0).build(X, y, views)

    seconds = best_times({"ours": partial(build, "ours")}, repeats=3)
    with patch("lapmcm.graph.multiview._builder.subspace_votes", votes_by_scikit_learn):
        seconds |= best_times({"LinearSVC": partial(build, "LinearSVC")}, repeats=2)
    for name, graph in graphs.items():
        lower, higher, weights = graph.edges()
        purity = np.average(truth[lower] == truth[higher], weights=weights)
        print(f"{name}: {seconds[name]:.2f} s, {purity:.2%} of the weight within a class")
    shared = graphs["ours"].adjacency.multiply(graphs["LinearSVC"].adjacency).nnz
    print(f"edges in common: {shared / graphs['LinearSVC'].adjacency.nnz:.1%}")
    report("speed-up of the whole graph", seconds["LinearSVC"] / seconds["ours"], at_least=5)
    report("GB for 20,000 rows (letter)", peak_process_bytes(letter_graph)[0] / 1e9, at_most=1)


if __name__ == "__main__":
    main()
