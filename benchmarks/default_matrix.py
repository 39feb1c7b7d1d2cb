"""Every classifier and regressor at its defaults, against the best of three references.

Name a half, "development" or "held-out", and any learners, to run only those. The defaults were
chosen on the development half.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from default_cells import (
    MEDIUM_ROW_COUNT,
    SMALL_ROW_COUNT,
    Cell,
    Sample,
    list_classification_cells,
    list_regression_cells,
    sample_cell,
)
from harness import print_table, run_all
from scipy import sparse
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import r2_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

import lapmcm

HALVES = ("held-out", "development")
CLASSIFIERS = """LapRLS LapSVM LapMCM TFMCM GraphClassifier PoissonClassifier
LaplacianEigenmapClassifier LapRLSCV LapMCMCV AutoClassifier TSVM MCM""".split()  # noqa: SIM905
REGRESSORS = """LapRLSRegressor TFMCMRegressor GraphRegressor LapRLSRegressorCV
AutoRegressor""".split()  # noqa: SIM905
#: These have no graph term, so they skip the cells that come with a graph.
GRAPHLESS = ("TSVM", "MCM")
#: These get only the first draw of each cell, as do their references.
SINGLE_DRAW = ("AutoClassifier", "AutoRegressor")
#: These get the first draw of a fixed random third of the cells, up to this many rows.
SLOW = ("LapRLSCV", "LapMCMCV", "TSVM", "LapRLSRegressorCV")
MAX_SLOW_ROW_COUNT = MEDIUM_ROW_COUNT
DRAW_COUNTS = {SMALL_ROW_COUNT: 3, MEDIUM_ROW_COUNT: 2}
#: In points of accuracy or of R². A score is at chance within this of a constant prediction's.
CHANCE_MARGIN = 5
FAILURE_GAP = 20
BEHIND_GAP = 15
WORST_CELL_COUNT = 5

#: By name, the score in each draw of one cell.
Scores = dict[str, list[float]]


class Outcome(NamedTuple):
    cell: Cell
    score: float
    reference: float
    chance: float

    @property
    def gap(self) -> float:
        return self.reference - self.score

    @property
    def is_failure(self) -> bool:
        return self.score <= self.chance + CHANCE_MARGIN and self.gap >= FAILURE_GAP

    def __str__(self) -> str:
        return f"{self.cell}: {self.score:.0f} against {self.reference:.0f}"


def predict_by_learner(name: str, sample: Sample, y: np.ndarray, **parameters: Any) -> np.ndarray:
    learner = getattr(lapmcm, name)(**parameters)
    return learner.fit(sample.X, y, adjacency=sample.adjacency).transduction_


def predict_by_svm(svm: Any, sample: Sample, y: np.ndarray) -> np.ndarray:
    X = sample.X
    if sparse.issparse(X):  # libsvm takes only 32-bit indices.
        X = sparse.csr_matrix((X.data, X.indices.astype(np.int32), X.indptr), X.shape)
    is_labeled = ~find_unlabeled(y)
    return svm.fit(X[is_labeled], y[is_labeled]).predict(X)


def predict_by_interpolation(sample: Sample, y: np.ndarray) -> np.ndarray:
    """Return the harmonic interpolation of real targets, in the place of Poisson learning."""
    adjacency = sample.adjacency
    if adjacency is None:
        adjacency = lapmcm.graph.KNNGraph().build(sample.X)
    weights = {"gamma_a": 1e-9, "gamma_i": 1e-5 * len(y) ** 2}
    return predict_by_learner("LapRLSRegressor", Sample(None, y, adjacency), y, **weights)


def predict_constant(sample: Sample, y: np.ndarray) -> np.ndarray:
    """Return the best constant on the unlabelled rows: their commonest class, or their mean."""
    truth = sample.truth[find_unlabeled(y)]
    return np.full(len(y), truth.mean() if y.dtype.kind == "f" else np.bincount(truth).argmax())


def find_unlabeled(y: np.ndarray) -> np.ndarray:
    return np.isnan(y) if y.dtype.kind == "f" else y == -1


def get_references(cell: Cell) -> dict[str, Callable[[Sample, np.ndarray], np.ndarray]]:
    if cell.class_count:
        names = ("LapRLS", "PoissonClassifier")
        references = {name: partial(predict_by_learner, name) for name in names}
        svm = SVC(C=10)
    else:
        references = {"LapRLSRegressor": partial(predict_by_learner, "LapRLSRegressor")}
        references["interpolation"] = predict_by_interpolation
        svm = TransformedTargetRegressor(SVR(C=3), transformer=StandardScaler())
    return references | ({} if cell.features == "no" else {"SVM": partial(predict_by_svm, svm)})


def is_applicable(name: str, cell: Cell) -> bool:
    if name in GRAPHLESS and "graphs" in cell.family:
        return False
    if name in SLOW and (cell.row_count > MAX_SLOW_ROW_COUNT or crc32(str(cell).encode()) % 3):
        return False
    return (name in CLASSIFIERS) == bool(cell.class_count)


def score_cell(names: Sequence[str], cell: Cell) -> Scores:
    """Return each learner's and reference's accuracy or R², in percent, on the unlabelled rows."""
    methods = {"chance": predict_constant} | get_references(cell)
    for name in names:
        if is_applicable(name, cell):
            methods[name] = partial(predict_by_learner, name)
    scores = defaultdict(list)
    for draw in range(DRAW_COUNTS.get(cell.row_count, 1)):
        sample, y = sample_cell(cell, draw)
        is_unlabeled = find_unlabeled(y)
        truth = sample.truth[is_unlabeled]
        for name, predict in methods.items():
            if draw and name in SINGLE_DRAW + SLOW:
                continue
            with warnings.catch_warnings(action="ignore"):
                predicted = predict(sample, y)[is_unlabeled]
            score = np.mean(predicted == truth) if cell.class_count else r2_score(truth, predicted)
            scores[name].append(100 * score)
    print(cell, {name: round(np.mean(values)) for name, values in scores.items()}, flush=True)
    return scores


def compare_with_references(name: str, cell: Cell, scores: Scores) -> Outcome:
    means = {key: np.mean(values[: len(scores[name])]) for key, values in scores.items()}
    reference = max(means[key] for key in get_references(cell))
    return Outcome(cell, means[name], reference, means["chance"])


def report_half(half: str, names: Sequence[str]) -> None:
    cells = []
    if set(names) & set(CLASSIFIERS):
        cells += list_classification_cells(half)
    if set(names) & set(REGRESSORS):
        cells += list_regression_cells(half)
    cells.sort(key=lambda cell: -cell.row_count)  # The longest jobs start first.
    results = list(zip(cells, run_all(partial(score_cell, names), cells), strict=True))
    rows = {}
    for name in names:
        outcomes = [
            compare_with_references(name, cell, scores)
            for cell, scores in results
            if name in scores
        ]
        outcomes.sort(key=lambda outcome: -outcome.gap)
        rows[f"`{name}`"] = [
            len(outcomes),
            np.mean([outcome.score for outcome in outcomes]),
            np.mean([outcome.reference for outcome in outcomes]),
            sum(outcome.is_failure for outcome in outcomes),
            100 * np.mean([outcome.gap > BEHIND_GAP for outcome in outcomes]),
            outcomes[0],
        ]
        print(f"The worst cells of {name}:", *outcomes[:WORST_CELL_COUNT], sep="\n    ")
    columns = ["Cells", "Mean", "Reference", "At chance", "Behind, %", "Worst cell"]
    print_table(half.capitalize(), columns, rows)


def main(*arguments: str) -> None:
    if unknown := set(arguments) - {*HALVES, *CLASSIFIERS, *REGRESSORS}:
        sys.exit(f"Unknown arguments {sorted(unknown)}. Name halves from {HALVES}, or learners.")
    names = [name for name in arguments if name not in HALVES] or CLASSIFIERS + REGRESSORS
    for half in [name for name in arguments if name in HALVES] or HALVES:
        report_half(half, names)


if __name__ == "__main__":
    main(*sys.argv[1:])
