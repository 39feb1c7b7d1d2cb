"""What a tuned LapMCM loses when it keeps a tenth of its rows."""

import numpy as np
from harness import Estimate, print_table, report, run_all
from sklearn.preprocessing import scale

from lapmcm import LapMCMCV
from lapmcm.datasets import load
from lapmcm.model_selection import hide_labels

LABELS = {"german": 400, "sslbook_digit1": 100}
DRAWS = 6


def accuracies(case: tuple[str, int]) -> list[float]:
    data = load(case[0])
    X = scale(data.X) if case[0] == "german" else data.X
    y = hide_labels(data.y, share=LABELS[case[0]] / len(X), random_state=case[1])
    model = LapMCMCV().fit(X, y)
    small = model.compress(n_points=len(X) // 10)
    scores = [each.score(X[y == -1], data.y[y == -1]) for each in (model, small)]
    return [100 * each for each in [*scores, small.compression_.agreement]]


def main() -> None:
    found = run_all(accuracies, [(name, draw) for name in LABELS for draw in range(DRAWS)])
    by_set = zip(LABELS, np.reshape(found, (len(LABELS), DRAWS, 3)), strict=True)
    rows = {name: [*map(Estimate.of, each.T)] for name, each in by_set}
    print_table("%", ["accuracy", "compressed", "same class"], rows)
    for name, (whole, small, _) in rows.items():
        report(f"{name}: points lost", whole - small, at_most=1.5)


if __name__ == "__main__":
    main()
