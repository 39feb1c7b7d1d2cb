"""Files that releases wrote still open, whole.

formats/<version>-<commit>/ has one model of each kind, and what each answered when it was written.
Never write those again. To add a release, run this file on it with the new directory's name.
2-e5ddf64 is release 0.2.0, and 2-e5ddf64-from-5ba5f02 has files that it loaded and saved again.
"""

import json
import sys
from contextlib import suppress
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import every_model, outputs, short_name, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import logit
from sklearn.base import clone
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import rbf_kernel

import lapmcm
from lapmcm import MCM, LaplacianEigenmapClassifier, LapMCM, LapRLS, LapRLSCV, load, save
from lapmcm.fitting import fit_of
from lapmcm.graph import KNNGraph, MultiViewGraph, RadiusGraph
from lapmcm.kernels import AveragedKernel
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV
from lapmcm.problems import ClassBalance, HuberEdges, HuberLoss, KernelNorm, TrendFilter

pytestmark = pytest.mark.filterwarnings(
    "ignore::lapmcm.exceptions.CollapseWarning", "ignore::lapmcm.exceptions.InputWarning"
)
FORMATS = Path(__file__).with_name("formats")
X = np.c_[np.linspace(0, 3, 12), np.cos(np.arange(12.0))]
Y, NEW = np.array([0, 0, -1, 0, -1, 0, 1, -1, 1, -1, 1, 1]), X[::4] + 0.1
NAMES = np.array(["a", "a", None, "a", "b", "b", "b", None, "c", None, "c", "c"])
K, NEW_K, GRAPH = rbf_kernel(X), rbf_kernel(NEW, X), KNNGraph(3).build(X)
D, NEW_D, LINKS = pairwise_distances(X), pairwise_distances(NEW, X), NEW_K * (NEW_K > 0.5)
COLUMNS = np.where(Y[:, None] < 0, np.nan, X > [1.5, 0])
EDGES = [(f"n{k:02}", f"n{k + 1:02}") for k in range(11)]
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(12) == 3, np.nan, X[:, 0]),
        "colour": ["red", "green", "blue"] * 4,
        "seen": pd.date_range("2020-01-01", periods=12, freq="40D"),
    }
)

#: Every encoding of release 0.2.0, with words that mark missing values among numbers and dates.
MIXED_TABLE = pd.DataFrame(
    {
        "id": np.arange(12),
        "price": ["<900", "refused", *(f"${1000 + 70 * index:,}" for index in range(10))],
        "rate": [f"{index**2 / 10}%" for index in range(12)],
        "due": ["never", *(f"2024/{index + 1:02}/15 {index:02}:30" for index in range(11))],
        "delay": pd.to_timedelta(np.arange(12) % 5, "h"),
        "opens": pd.date_range("2020-01-01", periods=12, freq="75min").time,
        "paid": ["yes", "no", None] * 4,
        "grade": pd.Categorical.from_codes(np.arange(12) // 4, ["C", "B", "A"], ordered=True),
        "note": [
            f"A {a} parcel, {b}"
            for a in ("big", "wet", "red")
            for b in ("lost", "late", "Café 7", "no_id")
        ],
        "position": X.tolist(),
        "shop": "north",
    }
)
#: A graph of two communities, which the features do not explain.
PLANTED_GRAPH = nx.to_scipy_sparse_array(nx.planted_partition_graph(2, 20, 0.4, 0.05, seed=0))
PLANTED_X = np.random.default_rng(0).normal(size=(40, 2))
PLANTED_Y = np.where(np.arange(40) % 5 == 0, np.arange(40) // 20, -1)
NEW_MIXED_TABLE = MIXED_TABLE[:3].assign(note=["big parcels", None, "RED café"], paid="maybe")


def kind(model, rows=X, y=Y, new=NEW, compress=None, asked=False, **fit_params):
    """Return how to fit a model, or one that was loaded, and the rows to predict."""

    def fit(loaded=model):
        fitted = clone(loaded).fit(rows, targets_for(model, y), **fit_params)
        if asked:  # The first call calibrates it.
            fitted.predict_proba(new)
        return fitted if compress is None else fitted.compress(3, **compress)

    return fit, new


def eigenmap(graph=None):
    return LaplacianEigenmapClassifier(n_components=3, graph=graph)


def frame(rows):
    return pd.DataFrame(rows, 100 + np.arange(len(rows)), ["p", "q"])


class UserPenalty(HuberEdges):
    __module__ = "user_code"  # A file holds this name, however the tests are imported.


class UserLearner(lapmcm.AutoRegressor):
    __module__ = "user_code"


VIEWS, FEW = MultiViewGraph(4, 2, random_state=0), {"gamma_a": [0.1, 1], "gamma_i": 1, "gamma": 1}
TERMS = {"a": HuberLoss(), "b": 0.1 * KernelNorm(), "c": 0.1 * HuberEdges(graph=RadiusGraph(1))}
KINDS = {short_name(each): kind(each) for each in every_model()} | {
    "compressed": kind(LapMCM(), compress={}),
    "compressed-low-rank": kind(LapRLS(rank=5), compress={}),
    "compressed-precomputed": kind(MCM(kernel="precomputed"), K, new=NEW_K, compress={"X": K}),
    "compressed-regressor": kind(lapmcm.TFMCMRegressor(), compress={}),
    "precomputed": kind(LapMCM(kernel="precomputed"), K, NAMES, NEW_K),
    "sparse-low-rank": kind(LapRLS(rank=5, balance=True), sparse.csr_matrix(X), NAMES),
    "multi-view": kind(LapRLS(graph=VIEWS), views=[X**2]),
    "multi-view-columns": kind(LapMCM(graph=VIEWS, view_sizes=[1, 1])),
    "multi-view-eigenmap": kind(eigenmap(VIEWS), views=[X**2]),
    "radius-eigenmap": kind(eigenmap(RadiusGraph(1.5, weights="local")), y=NAMES),
    "featureless": kind(LapRLS(regularizer=TrendFilter(1)), None, NAMES, None, adjacency=GRAPH),
    "featureless-eigenmap": kind(eigenmap(GRAPH), None, new=None),
    "featureless-tuned": kind(LapRLSCV(**FEW), None, new=None, adjacency=GRAPH),
    "search-of-tuned": kind(LabeledSearchCV(LapRLSCV(**FEW), {"graph": [KNNGraph(4)]}, cv=2)),
    "search-of-eigenmaps": kind(LabeledSearchCV(eigenmap(), {}, cv=LabeledKFold(2))),
    "terms": kind(lapmcm.GraphClassifier(terms=TERMS | {"d": ClassBalance(0.1)})),
    "automatic-on-a-graph": kind(lapmcm.AutoClassifier(rank=5), y=NAMES, adjacency=GRAPH),
    "averaged-kernel": kind(LapMCM(kernel=AveragedKernel(), self_training=1)),
    "adaptive-graph": kind(LapRLS(graph=lapmcm.graph.AdaptiveGraph(3))),
    "log-degree-graph": kind(eigenmap(lapmcm.graph.LogDegreeGraph(4))),
    "selector-path": kind(lapmcm.LapMCMSelector(n_features=1), y=NAMES),
    "calibrated": kind(LapMCM(), asked=True),
    "weights": kind(
        LapRLS(class_weight={0: 2}), sample_weight=np.arange(1, 13), node_data={"g": X[:, 1]}
    ),
    "frame": kind(LapRLS(class_prior="labels"), frame(X), new=frame(NEW)),
    "distances": kind(LapRLS(graph=KNNGraph(3, metric="precomputed")), D, new=NEW_D),
    "distances-eigenmap": kind(eigenmap(KNNGraph(3, metric="precomputed")), D, new=NEW_D),
    "given-graph": kind(LapRLS(), adjacency=GRAPH),
    "given-graph-low-rank": kind(LapRLS(graph=GRAPH, rank=5), y=NAMES),
    "given-graph-eigenmap": kind(eigenmap(), adjacency=GRAPH),
    "given-graph-kernel": kind(LapRLS(kernel=AveragedKernel()), adjacency=GRAPH),
    "featureless-automatic": kind(lapmcm.AutoClassifier(), None, new=None, adjacency=GRAPH),
    "named-nodes": kind(LapRLS(), None, {"n00": "x", "n11": "y"}, None, adjacency=EDGES),
    "several-labels": kind(LapMCM(), y=COLUMNS),
    "several-targets": kind(lapmcm.TFMCMRegressor(), y=COLUMNS * X),
    "tuned-low-rank": kind(LapRLSCV(rank=5, self_training=1, **FEW), y=NAMES),
    "tuned-on-views": kind(LapRLSCV(graph=VIEWS, **FEW), views=[X**2]),
    "transductive-svm": kind(lapmcm.TSVM()),
    "table": kind(lapmcm.AutoClassifier(n_kernels=8), TABLE, NAMES, TABLE[::4]),
    "mixed-table": kind(lapmcm.AutoClassifier(n_kernels=8), MIXED_TABLE, NAMES, NEW_MIXED_TABLE),
    "planted-graph": kind(
        LapRLS(balance=False), PLANTED_X, PLANTED_Y, PLANTED_X, adjacency=PLANTED_GRAPH
    ),
    "planted-featureless": kind(
        lapmcm.LapRLSRegressor(), None, PLANTED_Y, None, adjacency=PLANTED_GRAPH
    ),
    "tuned-on-array": kind(LapRLSCV(gamma_a=0.1, gamma_i=1, gamma=np.array([0.5, 1]))),
    "user-term": kind(LapRLS(regularizer=UserPenalty())),
    "user-learner": kind(UserLearner(n_kernels=2)),
    "output-config": kind(lapmcm.GraphSelector(n_features=1).set_output(transform="pandas")),
}
CHANGED_DEFAULTS = (lapmcm.AutoClassifier, lapmcm.AutoRegressor, lapmcm.GraphRegressor, MCM)
#: These have the structure of the files in 2-e5ddf64, so only their outputs are checked.
PRERELEASE_FILES = sorted(FORMATS.glob("2-96d0dcd/*.lapmcm"))
FILES = sorted(set(FORMATS.glob("*/*.lapmcm")) - set(PRERELEASE_FILES))


def answers(model, new, names=None):
    """Return what the model answers to these questions, or to all, as numbers."""
    questions = {
        "outputs": lambda: outputs(model, new),
        "probabilities": lambda: model.predict_proba(new),
        "deviations": lambda: model.predict(new, return_std=True)[1],
        "linked": lambda: getattr(model, "decision_function", model.predict)(new, links=LINKS),
        "relabelled": lambda: outputs(model.relabel(targets_for(model, Y[::-1])), new),
        "compressed": lambda: outputs(model.compress(3), new),
        "suggested": lambda: model.suggest_labels(2),
        "overruled": lambda: model.overruled_,
    }
    found = {}
    for name in names or questions:
        with suppress(AttributeError, TypeError, ValueError):  # No model answers them all.
            found[name] = np.asarray(questions[name](), float).tolist()
    return found


def public_attributes(model):
    return {name for name in vars(model) if name[0] != "_"}


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_file_opens_whole(path, tmp_path):
    (fit, new), model = KINDS[path.stem], load(path)
    expected = json.loads(path.with_name("answers.json").read_text())[path.stem]
    found, refitted = answers(model, new, expected), fit(model)
    if "relabelled" in expected and isinstance(model, CHANGED_DEFAULTS):
        expected |= answers(refitted, new, ["relabelled"])  # A new fit is today's.
    if expected.pop("suggested", None):  # That is advice, which follows today's method.
        assert len(found["suggested"]) == 2
    if path.stem == "MCM" and "probabilities" in expected:
        # Its deferred refits take today's intercept, which changes only the temperature.
        ratios = logit(found["probabilities"]) / logit(expected.pop("probabilities"))
        assert ratios.min() > 0 and np.ptp(ratios) < 1e-4
    for name, values in expected.items():
        # These two run the solver again, to a tolerance.
        tolerance = 1e-4 if name in ("probabilities", "relabelled") else 1e-9
        assert_allclose(found[name], values, rtol=tolerance, atol=tolerance, err_msg=name)
    # The first files hold no labels, which overruled_ needs. None holds the resolved weights.
    lacking = public_attributes(refitted) - public_attributes(model) - {"gamma_a_", "gamma_i_"}
    assert lacking <= (set() if "overruled" in expected else {"overruled_"})
    save(model, tmp_path / "again")
    assert_array_equal(outputs(load(tmp_path / "again"), new), outputs(model, new))


def test_prerelease_files_keep_their_outputs():
    expected = json.loads((FORMATS / "2-96d0dcd" / "answers.json").read_text())
    assert {path.stem for path in PRERELEASE_FILES} == expected.keys()
    for path in PRERELEASE_FILES:
        actual = answers(load(path), KINDS[path.stem][1], ["outputs"])["outputs"]
        assert_allclose(actual, expected[path.stem]["outputs"], 1e-9, 1e-9, err_msg=path.stem)


def test_released_table_keeps_its_encoding():
    """Its record has no "relabelled", since a new fit encodes text and ordered categories anew."""
    model = load(FORMATS / "2-e5ddf64" / "mixed-table.lapmcm")
    assert_allclose(fit_of(model).format.encoder(MIXED_TABLE), model.X_fit_, atol=1e-9)
    assert_array_equal(model.relabel(NAMES[::-1]).X_fit_, model.X_fit_)
    reordered = NEW_MIXED_TABLE.iloc[:, ::-1]
    assert_array_equal(outputs(model, reordered), outputs(model, NEW_MIXED_TABLE))


@pytest.mark.parametrize(
    ("name", "expected"), [("AutoRegressor", 1.00785702), ("automatic-on-a-graph", 6.74908931)]
)
def test_released_average_has_the_influence_of_its_own_members(name, expected):
    influence = load(FORMATS / "2-e5ddf64" / f"{name}.lapmcm").influence(NEW)
    assert np.nansum(np.abs(influence)) == pytest.approx(expected, abs=1e-7)


def test_average_of_format_1_has_an_influence_on_a_given_graph():
    influence = load(FORMATS / "1-cbf1cee" / "automatic-on-a-graph.lapmcm").influence(NEW)
    assert np.isfinite(influence).all() and influence.any()


def test_each_kind_has_a_released_file():
    assert {path.stem for path in FILES} == KINDS.keys()


if __name__ == "__main__":
    (folder := FORMATS / sys.argv[1]).mkdir()
    recorded = {}
    for name, (fit, new) in KINDS.items():
        save(model := fit(), folder / f"{name}.lapmcm")
        recorded[name] = answers(model, new)
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in recorded.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
