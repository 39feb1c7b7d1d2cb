"""GraphSelector against ANOVA on microarrays, by labels, features selected and classifier."""

import warnings
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from harness import Estimate, print_table, run_all
from real_data import read
from sklearn.feature_selection import f_classif
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from lapmcm import GraphSelector
from lapmcm.model_selection import hide_labels

#: The sets alternate in alphabetical order. GraphSelector was designed on the first half.
SETS = ("alon", "christensen", "golub", "gordon", "gravier", "shipp", "singh")
DEVELOPMENT_SETS = SETS[0::2]
HELD_OUT_SETS = SETS[1::2]
FOLD_COUNT = 3
REPEAT_COUNT = 3
LABELS_PER_CLASS = {"5 a class": 5, "10 a class": 10, "all labels": None}
FEATURE_COUNTS = (10, 50, 200)
#: The classifier learns from the labels that the selector had, or from all training labels.
TRAINING_LABELS = ("the selector's labels", "all training labels")
CLASSIFIERS = {
    "linear SVM": SVC(kernel="linear"),
    "RBF SVM": SVC(),
    "logistic regression": LogisticRegression(),
    "3 neighbours": KNeighborsClassifier(3),
}


class Case(NamedTuple):
    name: str
    split: int
    labels_per_class: int | None


def select_by_anova(X: Any, y: Any) -> list[Any]:
    order = np.argsort(-np.nan_to_num(f_classif(X[y != -1], y[y != -1])[0]))
    return [order[:count] for count in FEATURE_COUNTS]


def select_by_graph(X: Any, y: Any) -> list[Any]:
    return [GraphSelector(n_features=count).fit(X, y).get_support() for count in FEATURE_COUNTS]


def compute_accuracies(case: Case) -> Any:
    """Return test accuracies by selector, feature count, training labels and classifier."""
    data = read(case.name)
    repeat, fold = divmod(case.split, FOLD_COUNT)
    folds = StratifiedKFold(FOLD_COUNT, shuffle=True, random_state=repeat)
    train, test = list(folds.split(data["X"], data["y"]))[fold]
    X = StandardScaler().fit(data["X"][train]).transform(data["X"])
    truth = data["y"]
    y = truth[train]
    if case.labels_per_class is not None:
        y = hide_labels(y, per_class=case.labels_per_class, random_state=case.split)
    accuracies = []
    with warnings.catch_warnings(action="ignore"):
        for columns in [*select_by_anova(X[train], y), *select_by_graph(X[train], y)]:
            selected = X[:, columns]
            for rows, classifier in product([train[y != -1], train], CLASSIFIERS.values()):
                predictions = classifier.fit(selected[rows], truth[rows]).predict(selected[test])
                accuracies.append(100 * np.mean(predictions == truth[test]))
    return np.reshape(accuracies, (2, len(FEATURE_COUNTS), len(TRAINING_LABELS), len(CLASSIFIERS)))


def compare_selectors(names: tuple[str, ...]) -> None:
    """Print the mean accuracies for each value of each factor, and their paired difference."""
    shape = (len(names), FOLD_COUNT * REPEAT_COUNT, len(LABELS_PER_CLASS))
    cases = [Case(*values) for values in product(names, range(shape[1]), LABELS_PER_CLASS.values())]
    results = np.array(run_all(compute_accuracies, cases))
    # The axes become: selector, split, and then the factors.
    results = np.moveaxis(results.reshape(*shape, *results.shape[1:]), (3, 1), (0, 1))
    factors = (
        names,
        LABELS_PER_CLASS,
        [f"{count} features" for count in FEATURE_COUNTS],
        [f"trained on {labels}" for labels in TRAINING_LABELS],
        CLASSIFIERS,
    )
    subsets = {
        level: results.take(index, axis)
        for axis, levels in enumerate(factors, 2)
        for index, level in enumerate(levels)
    }
    rows = {}
    for level, subset in (subsets | {"mean": results}).items():
        anova, graph = subset.reshape(2, shape[1], -1).mean(axis=2)
        rows[level] = [anova.mean(), graph.mean(), Estimate.of(graph - anova)]
    print_table("Accuracy, %", ["ANOVA", "GraphSelector", "difference"], rows)


def compare_on_development_sets() -> None:
    compare_selectors(DEVELOPMENT_SETS)


def compare_on_held_out_sets() -> None:
    compare_selectors(HELD_OUT_SETS)


if __name__ == "__main__":
    compare_on_development_sets()
    compare_on_held_out_sets()
