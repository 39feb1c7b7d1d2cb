"""GradientSearchCV with a width for each feature, beside a grid on one width.

The priors were designed on the design tables, and on friedman1 with seeds below 40.
"""

import warnings

import numpy as np
import pandas as pd
from harness import Estimate, print_table, report, run_all
from real_data import encoded, read
from sklearn.datasets import make_friedman1

from lapmcm import LapRLS, LapRLSRegressor
from lapmcm.model_selection import GradientSearchCV, LabeledSearchCV

ROW_COUNT = 400
LABEL_COUNT = 100
DRAW_COUNT = 3
FRIEDMAN_NOISES = {"friedman1": 0.0, "friedman1, noise 1": 1.0}
TABLES = {
    "design": ["diabetes", "abalone", "concrete", "fish_toxicity", "australian", "german"],
    "held out": [
        "aquatic_toxicity",
        "airfoil",
        "wine_white",
        "baseball",
        "casp",
        "insurance",
        "titanic",
    ],
}
CLASSIFICATIONS = {"australian", "german", "titanic"}


def load_draw(name, seed):
    if name in FRIEDMAN_NOISES:
        return make_friedman1(ROW_COUNT, 30, noise=FRIEDMAN_NOISES[name], random_state=40 + seed)
    data = read(name)
    rows = np.random.default_rng(seed).permutation(len(data["y"]))[:ROW_COUNT]
    y = np.unique(data["y"], return_inverse=True)[1] if name in CLASSIFICATIONS else data["y"]
    return encoded(pd.DataFrame(data["X"]).iloc[rows]), y[rows].astype(float)


def compare_searches(case):
    """Return the test scores of the grid and the gradient search."""
    X, truth = load_draw(*case)
    is_labeled = np.arange(len(truth)) < LABEL_COUNT
    if case[0] in CLASSIFICATIONS:
        model, y = LapRLS(), np.where(is_labeled, truth, -1).astype(int)
    else:
        model, y = LapRLSRegressor(), np.where(is_labeled, truth, np.nan)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
        grid = {
            "gamma": model.gamma_ * np.array([0.03, 0.1, 0.3, 1, 3]),
            "gamma_a": np.logspace(-6, -1, 6),
            "gamma_i": model.gamma_i_ * np.array([0.01, 1, 10]),
        }
        searches = [LabeledSearchCV(model, grid), GradientSearchCV(model, list(grid))]
        return [search.fit(X, y).score(X[~is_labeled], truth[~is_labeled]) for search in searches]


def compare_with_grid():
    """R² or accuracy on the unlabelled rows. Both searches use the same five folds."""
    names = [*FRIEDMAN_NOISES, *TABLES["design"], *TABLES["held out"]]
    cases = [(name, seed) for name in names for seed in range(DRAW_COUNT)]
    results = np.reshape(run_all(compare_searches, cases), (len(names), DRAW_COUNT, 2))
    rows = {}
    for name, result in zip(names, results, strict=True):
        grid, gradient = result.T
        label = name + " (held out)" * (name in TABLES["held out"])
        rows[label] = [grid.mean(), gradient.mean(), Estimate.of(gradient - grid)]
        print(name, (gradient - grid).round(3))
    print_table("R² or accuracy", ["Grid", "Gradient search", "Difference"], rows, 3)
    report("R² on friedman1", rows["friedman1"][1], at_least=0.9)
    report("Worst difference from the grid", min(row[2] for row in rows.values()), at_least=-0.02)


if __name__ == "__main__":
    compare_with_grid()
