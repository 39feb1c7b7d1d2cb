"""Sets, intervals, suspect labels, novelty and probabilities, beside MAPIE and cleanlab.

Name some of those, as the functions below do, to run only them. The methods were designed on the
first sets of each list, and the others were set aside until the end.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import print_table, run_all
from real_data import encoded, read
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss, pairwise_distances, r2_score, roc_auc_score
from sklearn.model_selection import KFold, cross_val_predict

from lapmcm import AutoClassifier, AutoRegressor, LapRLS
from lapmcm.fitting import fit_of
from lapmcm.model_selection import hide_labels
from lapmcm.postprocessing import probabilities

CLASSES = "digits adult sslbook_usps emb_banking77", "uspst titanic german emb_clinc150"
SEVERAL_CLASSES = "digits letter emb_banking77 sslbook_coil", "uspst emb_clinc150"
TARGETS = "concrete abalone diabetes", "airfoil diamonds power_plant"
N_ROWS, N_DRAWS, N_LABELS, LEVEL, MOST_CLASSES = 500, 20, 50, 0.9, 10
RARE_CLASS = "digits adult sslbook_usps titanic german"
#: Enough that a class with a tenth of the rows usually has the 9 labels that LEVEL needs.
CLASS_SET_LABEL_COUNT = 150


def rows_of(name: str) -> tuple[Any, Any, Any]:
    """Return some rows as they are stored, the same as the peers get them, and their labels."""
    X, y = load_digits(return_X_y=True) if name == "digits" else [*read(name).values()][:2]
    rows = np.random.default_rng(0).permutation(len(y))
    if name not in " ".join(TARGETS).split():
        y = np.where(y == -1, MOST_CLASSES, np.unique(y, return_inverse=True)[1] - np.any(y == -1))
        rows = rows[y[rows] < MOST_CLASSES]
    X = pd.DataFrame(X).iloc[rows[:N_ROWS]].reset_index(drop=True)
    for_peers = encoded(X) if X.shape[1] < 30 else X.to_numpy() / np.sqrt(X.var().mean())
    return X, for_peers, y[rows[:N_ROWS]]


def drawn(truth: Any, seed: int, count: int = N_LABELS) -> tuple[Any, Any]:
    is_labeled = np.random.default_rng(seed).permutation(len(truth)) < count
    return is_labeled, np.where(is_labeled, truth, np.nan)


def sets(data: Any, seed: int) -> dict[str, float]:
    from mapie.classification import CrossConformalClassifier

    X, for_peers, truth = data
    seen, y = drawn(truth, seed)
    model = AutoClassifier().fit(X, y)
    classes, codes = np.unique(truth[seen], return_inverse=True)
    peer = CrossConformalClassifier(LogisticRegression(max_iter=1000), LEVEL, cv=KFold(5))
    theirs = peer.fit_conformalize(for_peers[seen], codes).predict_set(for_peers[~seen])[1]
    is_own, found = truth[~seen, None] == classes, {}
    for who, each in ("ours", model.predict_set(X[~seen], LEVEL)), ("MAPIE", theirs[:, :, 0]):
        found[f"covered in %, {who}"] = 100 * (each & is_own).any(axis=1).mean()
        found[f"classes a set, {who}"] = each.sum(axis=1).mean()
    is_known, scale = is_own.any(axis=1), fit_of(model).calibrate()
    plain = probabilities(model.decision_function(X[~seen]), scale)
    for what, each in ("", model.predict_proba(X[~seen])), (", by the softmax alone", plain):
        found[f"log loss{what}"] = log_loss(truth[~seen][is_known], each[is_known], labels=classes)
    return found


def class_sets(data: Any, seed: int, learner: Any) -> dict[str, float]:
    """The last class is subsampled to a tenth of the rows, and the labels are a random sample."""
    _, X, truth = data
    is_rare = truth == truth.max()
    rare_rows = np.random.default_rng(seed).permutation(np.flatnonzero(is_rare))
    rows = np.r_[np.flatnonzero(~is_rare), rare_rows[: np.sum(~is_rare) // 9]]
    X = X[rows]
    truth = truth[rows]
    is_labeled, y = drawn(truth, seed, CLASS_SET_LABEL_COUNT)
    model = learner().fit(X, y)
    is_own = truth[~is_labeled, None] == model.classes_
    is_rare = is_rare[rows][~is_labeled]
    figures = {}
    for name, per_class in ("marginal", False), ("per class", True):
        is_in_set = model.predict_set(X[~is_labeled], LEVEL, per_class=per_class)
        is_covered = (is_in_set & is_own).any(axis=1)
        figures[f"rare class covered in %, {name}"] = 100 * is_covered[is_rare].mean()
        figures[f"classes a set, {name}"] = is_in_set.sum(axis=1).mean()
    return figures


def intervals(data: Any, seed: int) -> dict[str, float]:
    from mapie.regression import CrossConformalRegressor

    X, for_peers, truth = data
    seen, y = drawn(truth, seed)
    peer = CrossConformalRegressor(RidgeCV(np.logspace(-3, 3, 13)), LEVEL, cv=5)
    theirs = peer.fit_conformalize(for_peers[seen], truth[seen]).predict_interval(for_peers[~seen])
    ours, found = AutoRegressor().fit(X, y).predict_interval(X[~seen], LEVEL), {}
    for who, (low, high) in ("ours", ours.T), ("MAPIE", theirs[1][:, :, 0].T):
        found[f"covered in %, {who}"] = 100 * np.mean(
            (low <= truth[~seen]) & (truth[~seen] <= high)
        )
        found[f"width in deviations, {who}"] = np.mean(high - low) / truth.std()
    return found


def suspect_labels(data: Any, seed: int) -> dict[str, float]:
    from cleanlab.rank import get_label_quality_scores

    X, for_peers, truth = data
    random, count = np.random.default_rng(seed), truth.max() + 1
    y = hide_labels(truth, per_class=max(N_LABELS // count, 10), random_state=seed)
    rows = random.permutation(np.flatnonzero(y >= 0))
    is_flipped = np.arange(len(rows)) < len(rows) // 10
    y[rows] = (y[rows] + is_flipped * random.integers(1, count, len(rows))) % count
    peer = LogisticRegression(max_iter=1000)
    chances = cross_val_predict(peer, for_peers[rows], y[rows], method="predict_proba")
    ours = AutoClassifier().fit(X, y).label_quality()[rows]
    scores = {"ours": ours, "cleanlab": get_label_quality_scores(y[rows], chances)}
    return {f"AUC, {who}": roc_auc_score(is_flipped, -each) for who, each in scores.items()}


def _novelty_aucs(model: Any, X: Any, labeled: Any, is_novel: Any, case: str) -> dict[str, float]:
    scores = {"ours": model.novelty(X), "nearest label": pairwise_distances(X, labeled).min(axis=1)}
    return {f"AUC {case}, {who}": roc_auc_score(is_novel, each) for who, each in scores.items()}


def withheld_class(data: Any, seed: int) -> dict[str, float]:
    """One class has no label. Its rows are among the training rows, or come only later."""
    X, _, truth = data
    X, is_novel = X.to_numpy(), truth == seed % (truth.max() + 1)
    y = np.where(is_novel, -1, hide_labels(truth, per_class=5, random_state=seed))
    is_new = is_novel | ((y < 0) & (np.arange(len(y)) % 3 == 0))
    seen, fresh = AutoClassifier().fit(X, y), AutoClassifier().fit(X[~is_new], y[~is_new])
    found = _novelty_aucs(seen, X[y < 0], X[y >= 0], is_novel[y < 0], "in the fit")
    return found | _novelty_aucs(fresh, X[is_new], X[y >= 0], is_novel[is_new], "on new rows")


def out_of_scope(data: Any, seed: int) -> dict[str, float]:
    X, truth = data
    is_novel, y = truth < 0, np.full(len(truth), -1)
    y[~is_novel] = hide_labels(truth[~is_novel], per_class=5, random_state=seed)
    model = AutoClassifier(n_kernels=4, self_training=0).fit(X, y)  # Novelty needs only its graph.
    return _novelty_aucs(model, X[y < 0], X[y >= 0], is_novel[y < 0], "in the fit")


def suggestions(data: Any, seed: int) -> dict[str, float]:
    """From 2 labels a class, or 8 targets, three rounds of 8 picks. All rows are scored."""
    X, _, truth = data
    random, found = np.random.default_rng(seed), {}
    if is_regression := len(np.unique(truth)) > MOST_CLASSES:
        start, learner = drawn(truth, seed, 8)[1], AutoRegressor(n_kernels=96)
    else:
        start, learner = hide_labels(truth, per_class=2, random_state=seed), AutoClassifier()
    first = learner.fit(X, start)
    for who, counts in ("suggested", (24,) if is_regression else (8, 8, 8)), ("random", (24,)):
        model, y = first, start.copy()
        for count in counts:
            by_chance = random.choice(np.flatnonzero(~model.labeled_), count, replace=False)
            picks = model.suggest_labels(count) if who == "suggested" else by_chance
            y[picks] = truth[picks]
            model = model.relabel(y)
        found[f"{'R²' if is_regression else 'accuracy'} in %, {who}"] = 100 * (
            r2_score(truth, model.transduction_)
            if is_regression
            else np.mean(model.transduction_ == truth)
        )
    return found


def missing_class(data: Any, seed: int) -> dict[str, float]:
    X, _, truth = data
    is_missing = truth == seed % (truth.max() + 1)
    y = np.where(is_missing, -1, hide_labels(truth, per_class=2, random_state=seed))
    picks = AutoClassifier().fit(X, y).suggest_labels(100)
    by_chance = (np.sum(y < 0) + 1) / (is_missing.sum() + 1)
    ours = 1 + np.argmax(np.r_[is_missing[picks], True])
    return {"picks to find it, suggested": ours, "picks to find it, random": by_chance}


def _quietly(trial: Callable[[Any, int], dict[str, float]], case: tuple[Any, int]) -> Any:
    with warnings.catch_warnings(action="ignore"):
        return trial(*case)


def means(trial: Any, names: list[str], n_draws: int = N_DRAWS, load: Any = rows_of) -> Any:
    """Return a frame of a trial's mean figures, with a column for each set."""
    cases = [(data, seed) for data in map(load, names) for seed in range(n_draws)]
    found = run_all(partial(_quietly, trial), cases)
    return pd.DataFrame(found).groupby(np.repeat(names, n_draws), sort=False).mean().T


def show(trial: Any, halves: tuple[str, ...], *design: Any) -> None:
    found = means(trial, " ".join(halves).split(), *design)
    table = {key: row.tolist() for key, row in found.iterrows()}
    print_table(trial.__name__.replace("_", " "), found.columns, table, digits=2)


def set_aside() -> None:
    """Print the main figures, as means over the sets that had no part in the design."""
    rows = {}
    for trial, (_, names), titles in [
        (sets, CLASSES, ["Coverage of sets at 90%, in %", "Classes in a set"]),
        (intervals, TARGETS, ["Coverage of intervals at 90%, in %", "Width, in deviations of y"]),
        (suspect_labels, CLASSES, ["AUC for flipped labels"]),
        (withheld_class, SEVERAL_CLASSES, ["AUC for a class without labels"]),
        (suggestions, CLASSES, ["Accuracy after 24 further labels, in %"]),
    ]:
        print(trial.__name__, flush=True)
        # A trial gives its figures for us and for the peer, in any order.
        found = means(trial, names.split()).mean(axis=1)
        found.index = pd.MultiIndex.from_tuples([key.rpartition(", ")[::2] for key in found.index])
        for title, figure in zip(titles, found.index.unique(0), strict=False):
            (_, ours), (peer, theirs) = found[figure].items()
            rows[title] = [ours, theirs, peer]
    print_table("Set aside", ["Ours", "The peer's", "Peer"], rows, digits=2)


def compare_rare_class_coverage() -> None:
    """Print the coverage of a rare class, by marginal sets and by sets for each class."""
    names = RARE_CLASS.split()
    rows = {}
    for learner, draw_count in (LapRLS, 50), (AutoClassifier, 10):
        figures = means(partial(class_sets, learner=learner), names, draw_count)
        for kind in "marginal", "per class":
            coverage = figures.loc[f"rare class covered in %, {kind}"].tolist()
            size = figures.loc[f"classes a set, {kind}"].mean()
            rows[f"`{learner.__name__}`, {kind}, {draw_count} draws"] = [*coverage, size]
    print_table("Coverage of the rare class in %", [*names, "classes in a set"], rows)


if __name__ == "__main__":
    for trial, *design in [
        (sets, CLASSES),
        (intervals, TARGETS),
        (suspect_labels, CLASSES),
        (withheld_class, SEVERAL_CLASSES),
        (out_of_scope, ("emb_clinc150",), 2, lambda name: [*read(name).values()]),
        (suggestions, CLASSES),
        (suggestions, TARGETS),
        (missing_class, SEVERAL_CLASSES),
    ]:
        if trial.__name__ in sys.argv[1:] or not sys.argv[1:]:
            show(trial, *design)
