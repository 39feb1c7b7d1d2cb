"""LapRLS with balance="auto", with balance=False, and with the classes' true proportions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from harness import compared, estimates, print_table, report
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from lapmcm import LapRLS
from lapmcm.datasets import load

PER_CLASS = (5, 50)


def two_class_sets() -> Iterator[tuple[str, Any, Any]]:
    for name in ("g50c", "sslbook_digit1", "sslbook_usps", "sslbook_text", "pcmac"):
        data = load(name)
        yield name.removeprefix("sslbook_"), data.X, data.y
    for name in ("australian", "german", "heart", "ionosphere"):
        data = load(name)
        yield name, scale(data.X), data.y
    letter, mnist = load("letter"), load("mnist")
    for name, number, size in (("A", 0, 6000), ("M", 12, 6000), ("Z", 25, 3000)):
        yield f"letter {name}, {size} rows", scale(letter.X[:size]), letter.y[:size] == number
    X = PCA(50, random_state=0).fit_transform(mnist.X)
    for digit, size in ((0, 10_000), (3, 10_000), (7, 3000)):
        yield f"MNIST {digit}, {size} rows", X[:size], mnist.y[:size] == digit


def main() -> None:
    rows = {}
    for name, X, truth in two_class_sets():
        prior = np.bincount(truth) / len(truth)
        learners = {
            "False": LapRLS(balance=False),
            "auto": LapRLS(),
            "prior": LapRLS(class_prior=prior),
        }
        found = estimates(compared(learners, (X, 1 * truth), per_class=PER_CLASS))
        rows[name] = [found[kind][place] for place in range(len(PER_CLASS)) for kind in learners]
    columns = [f"{n}, {kind}" for n in PER_CLASS for kind in ("False", "auto", "prior")]
    print_table("Accuracy, %", columns, rows)
    table = np.array(list(rows.values()))
    report(
        "most points that auto is behind False", np.max(table[:, ::3] - table[:, 1::3]), at_most=3
    )
    report("g50c, 5 labels a class, %", rows["g50c"][1], at_least=80)


if __name__ == "__main__":
    main()
