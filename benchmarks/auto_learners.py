"""The automatic learners beside simple peers, and beside an earlier release.

The arguments name the ``compare_…`` functions to run, and by default all run. If LAPMCM_BASELINE
names the root of another checkout, its learners get the same draws in a process of their own.
The defaults were designed on the development sets, and the held-out ones were run at the end.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Estimate, best_times, call_baseline, compared, peak_bytes, print_table
from real_data import encoded, read
from scipy import sparse
from sklearn.ensemble import ExtraTreesRegressor, RandomForestClassifier
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.preprocessing import normalize, scale
from sklearn.svm import SVC

from lapmcm import AutoClassifier, AutoRegressor
from lapmcm.graph import Graph

MAX_ROW_COUNT = 1000
MIN_CLASS_SIZE = 10
DRAW_COUNT = 5
#: The data for the automatic learners, and X as the peers get it.
Inputs = tuple[dict[str, Any], Any]


def sample_rows(data: dict[str, Any], has_classes: bool) -> dict[str, Any]:
    """Return some of the rows, less those of tiny classes, with draws of random labels."""
    random = np.random.default_rng(0)
    rows = random.permutation(len(data["y"]))[:MAX_ROW_COUNT]
    if has_classes:
        _, codes, counts = np.unique(data["y"][rows], return_inverse=True, return_counts=True)
        rows = rows[counts[codes] >= MIN_CLASS_SIZE]
    draws = np.array([random.permutation(len(rows)) for _ in range(DRAW_COUNT)])
    labeled = {str(count): draws[:, :count] for count in (20, 50, 100)}
    X = data["X"]
    X = X.iloc[rows].reset_index(drop=True) if isinstance(X, pd.DataFrame) else X[rows]
    return {"X": X, "y": data["y"][rows], **labeled}


def load_table(name: str, has_classes: bool) -> Inputs:
    data = sample_rows(read(name), has_classes)
    return data, encoded(pd.DataFrame(data["X"]))


def load_wide_set(name: str) -> Inputs:
    """Return images, text or embeddings. "name:k" keeps the first k classes."""
    name, _, class_count = name.partition(":")
    data = read(name)
    rows = np.flatnonzero((data["y"] >= 0) & (data["y"] < int(class_count or 2**10)))
    data = {"X": data["X"][rows], "y": data["y"][rows]}
    if not name.startswith("emb"):
        data = sample_rows(data, has_classes=True)
    return data, normalize(data["X"]) if sparse.issparse(data["X"]) else data["X"]


def load_graph(name: str) -> Inputs:
    """The peers get each node's features beside the mean of its neighbours'."""
    data = read(name)
    X = data["X"]
    edges = data["edges"].astype(int)
    links = sparse.coo_array((np.ones(len(edges)), edges.T), (X.shape[0],) * 2)
    both = sparse.hstack([X, normalize(Graph(links + links.T).adjacency, "l1") @ X]).tocsr()
    return data | {"edges": edges}, scale(both.toarray()) if name == "tolokers" else both


@dataclass(frozen=True)
class Suite:
    """Data sets of one kind, with the amounts of labels and the learners."""

    title: str
    held_out: str
    development: str
    load: Callable[[str], Inputs]
    #: Keywords of ``compare_learners``, by their description.
    amounts: dict[str, dict[str, Any]]
    learner: Any
    peers: dict[str, Any]


LOGISTIC = {"logistic regression": LogisticRegression(max_iter=1000)}
SUITES = {
    "tables": Suite(
        "Tables, accuracy in %",
        "german hypothyroid mushroom titanic car flare led7digit newthyroid segment vowel",
        "adult house_votes letter shuttle wine cancer "
        "balance contraceptive hayes_roth monk_2 page_blocks splice",
        partial(load_table, has_classes=True),
        {"5 labels a class": {"per_class": 5}, "50 labels": {"labeled": "50"}},
        AutoClassifier(),
        LOGISTIC | {"SVC": SVC(), "random forest": RandomForestClassifier(random_state=0)},
    ),
    "regressions": Suite(
        "Regressions, R² in %",
        "airfoil diamonds power_plant baseball cpu insurance servo friedman1_b",
        "abalone concrete energy wine_white diabetes "
        "aquatic_toxicity casp fish_toxicity plastic treasury friedman1_a",
        partial(load_table, has_classes=False),
        {"20 labels": {"labeled": "20"}, "100 labels": {"labeled": "100"}},
        AutoRegressor(),
        {
            "RidgeCV": RidgeCV(np.logspace(-3, 3, 13)),
            "extra trees": ExtraTreesRegressor(random_state=0),
        },
    ),
    "wide_sets": Suite(
        "Images, text and embeddings, accuracy in %",
        "sslbook_coil uspst sslbook_text emb_clinc150:20",
        "sslbook_digit1 sslbook_usps pcmac emb_banking77:20",
        load_wide_set,
        {"5 labels a class": {"per_class": 5}, "15 labels a class": {"per_class": 15}},
        AutoClassifier(),
        LOGISTIC | {"with C = 100": LogisticRegression(C=100, max_iter=1000)},
    ),
    "graphs": Suite(
        "Given graphs, accuracy in %",
        "actor cora_ml amazon_photo",
        "tolokers cora chameleon_filtered",
        load_graph,
        {"20 labels a class": {"per_class": 20}},
        AutoClassifier(),
        LOGISTIC,
    ),
}


def compute_scores(suite_name: str, names: list[str], with_peers: bool) -> dict[str, Any]:
    """Return the score of each draw in %, by amount of labels, learner and data set."""
    suite = SUITES[suite_name]
    inputs = {name: suite.load(name) for name in names}
    runs = [({"ours": suite.learner}, {name: data for name, (data, _) in inputs.items()})]
    if with_peers:
        runs.append((suite.peers, {name: data | {"X": X} for name, (data, X) in inputs.items()}))
    scores: dict[str, Any] = {}
    for amount, design in suite.amounts.items():
        for learners, data_sets in runs:
            for trial in compared(learners, data_sets, n_draws=DRAW_COUNT, **design).trials:
                by_set = scores.setdefault(amount, {}).setdefault(trial.learner, {})
                by_set.setdefault(trial.data, []).append(100 * next(iter(trial.scores.values())))
    return scores


def compare_suite(suite_name: str) -> None:
    """Print each half's mean scores, and its set that lies farthest behind the best peer."""
    suite = SUITES[suite_name]
    rows = {}
    for half, text in {"Held-out": suite.held_out, "Development": suite.development}.items():
        names = text.split()
        baseline = call_baseline(compute_scores, suite_name, names, False)
        for amount, scores in compute_scores(suite_name, names, with_peers=True).items():
            draws = {learner: np.array([*by_set.values()]) for learner, by_set in scores.items()}
            if baseline is not None:
                baseline_draws = np.array([*baseline[amount]["ours"].values()])
                draws["gain on the baseline"] = draws["ours"] - baseline_draws
            means = pd.DataFrame({key: value.mean(axis=1) for key, value in draws.items()}, names)
            print(f"{half}, {amount}\n{means.round(1).to_string()}\n", flush=True)
            lead = means["ours"] - means[list(suite.peers)].max(axis=1)
            cells = [Estimate.mean_of(list(map(Estimate.of, value))) for value in draws.values()]
            rows[f"{half}, {amount}"] = [*cells, f"{lead.min():+.1f} on {lead.idxmin()}"]
    print_table(suite.title, [*draws, "least lead on the best peer"], rows)


compare_tables = partial(compare_suite, "tables")
compare_regressions = partial(compare_suite, "regressions")
compare_wide_sets = partial(compare_suite, "wide_sets")
compare_graphs = partial(compare_suite, "graphs")


def create_fit(name: str, row_count: int, label_count: int) -> Callable[[], Any]:
    """Return a function that fits an automatic learner on that many rows of a data set."""
    data = read(name)
    rows = np.random.default_rng(0).permutation(len(data["y"]))[:row_count]
    X = data["X"].iloc[rows] if isinstance(data["X"], pd.DataFrame) else data["X"][rows]
    is_regression = data["y"].dtype.kind == "f"
    y = np.where(np.arange(len(rows)) < label_count, data["y"][rows], None)
    return partial((AutoRegressor if is_regression else AutoClassifier)().fit, X, y)


def measure_cost(name: str, row_count: int, label_count: int) -> tuple[float, float]:
    """Return the seconds and the peak megabytes of a fit."""
    create_fit(name, 100, 20)()  # Imports stay off the clock.
    fit = create_fit(name, row_count, label_count)
    return best_times({name: fit}, repeats=1)[name], peak_bytes(fit) / 2**20


def compare_cost() -> None:
    """Print the time and the memory of a fit, and their ratios to the baseline's."""
    cases = [
        *(("friedman1_b", 1500, label_count) for label_count in (20, 100, 1000)),
        *(("adult", 1500, label_count) for label_count in (50, 1000)),
        ("splice", 1500, 100),
        ("sslbook_usps", 1500, 100),
        *(("shuttle", row_count, 100) for row_count in (20_000, 40_000)),
    ]
    rows = {}
    for case in cases:
        cost = measure_cost(*case)
        baseline = call_baseline(measure_cost, *case)
        ratios = [] if baseline is None else np.divide(cost, baseline).tolist()
        rows["{}, {:,} rows, {} labels".format(*case)] = [*cost, *ratios]
    columns = ["seconds", "MB", "time over the baseline's", "memory over the baseline's"]
    print_table("A fit", columns[: 2 + len(ratios)], rows)


if __name__ == "__main__":
    for function_name in sys.argv[1:] or [f"compare_{name}" for name in (*SUITES, "cost")]:
        globals()[function_name]()
