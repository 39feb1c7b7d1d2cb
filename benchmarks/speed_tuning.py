"""What tuning costs on 1500 rows (sslbook_digit1) with 100 labels, and a search on 2000."""

from functools import partial

import numpy as np
from harness import best_times, print_environment, report
from scipy.linalg import eigh
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV

from lapmcm import LapMCM, LapMCMCV, LapRLSCV
from lapmcm.datasets import load
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian


def main() -> None:
    print_environment()
    data = load("sslbook_digit1")
    X, y = data["X"], np.where(np.isin(np.arange(1500), data["labeled_100"][0]), data["y"], -1)
    fixed = {"gamma": "neighbors", "graph": KNNGraph(), "regularizer": Laplacian()}
    # No two pairs share a ratio γ_I/γ_A, so no factorisation is spared by luck.
    grid = {
        "C": [1, 10, 100, 1000],
        "gamma_a": np.geomspace(1e-5, 1, 5).tolist(),
        "gamma_i": np.geomspace(0.01, 70, 5).tolist(),
    }
    jobs = {
        "eigendecomposition": partial(eigh, rbf_kernel(X), driver="evd"),
        "LapRLSCV()": partial(LapRLSCV().fit, X, y),
        "LapMCMCV()": partial(LapMCMCV().fit, X, y),
        "LapMCMCV on the grid": partial(LapMCMCV(**grid, **fixed).fit, X, y),
    }
    search = GridSearchCV(LapMCM(**fixed), grid, cv=LabeledKFold(5))
    seconds = best_times(jobs, repeats=3) | best_times(
        {"GridSearchCV": partial(search.fit, X, y)}, 1
    )
    for name, time in seconds.items():
        print(f"{name:<22} {time:.2f} s")
    ratio = seconds["GridSearchCV"] / seconds["LapMCMCV on the grid"]
    report("100 points, 5 folds: speed-up over GridSearchCV", ratio, at_least=15)
    ratio = seconds["LapRLSCV()"] / seconds["eigendecomposition"]
    report("LapRLSCV() in eigendecompositions", ratio, at_most=15)
    search_in_fits()


def search_in_fits() -> None:
    """Sixteen fits on 2000 digits (mfeat, pix) that differ in their labels and in C."""
    mfeat = load("mfeat")
    X, y = mfeat["pix"], hide_labels(np.less(mfeat["y"], 5), share=0.1, random_state=0)
    search = LabeledSearchCV(LapMCM(), {"C": [1, 10, 100]})
    seconds = best_times({"search": partial(search.fit, X, y), "fit": partial(LapMCM().fit, X, y)})
    print(f"LabeledSearchCV, 3 values of C and 5 folds: {seconds['search']:.2f} s")
    report("that search in single fits", seconds["search"] / seconds["fit"], at_most=3)


if __name__ == "__main__":
    main()
