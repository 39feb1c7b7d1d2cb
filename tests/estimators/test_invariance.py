"""Changes to the input that must not change the default result of any estimator."""

from functools import cache

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from cases import every_estimator, outputs, short_name
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.datasets import make_classification
from sklearn.utils import Bunch

from lapmcm import (
    MCM,
    TFMCM,
    TSVM,
    LapMCMCV,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapRLSRegressorCV,
    PoissonClassifier,
)
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import GroupTrendFilter, Laplacian, PLaplacian, TrendFilter

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")

ROW_COUNT = 42
EDGE_FACTOR = 2.9e4
ESTIMATORS = {short_name(model): model for model in [*every_estimator(), TSVM()]} | {
    # The shared table fixes these learners' weights, so here they choose them.
    "LapRLSCV": LapRLSCV(),
    "LapMCMCV": LapMCMCV(C=10, n_folds=2),
    "LapRLSRegressorCV": LapRLSRegressorCV(),
    "LabeledSearchCV": LabeledSearchCV(LapRLS(), {"gamma_a": [1e-3, 1e-2]}, cv=2),
    "LapRLS-l1": LapRLS(regularizer=GroupTrendFilter()),
    "LapRLS-squared": LapRLS(regularizer=Laplacian(2)),
    "LapRLSRegressor-l1": LapRLSRegressor(regularizer=TrendFilter()),
    "LapRLSRegressor-cubic": LapRLSRegressor(regularizer=PLaplacian(3)),
    "TFMCM-order-1": TFMCM(regularizer=TrendFilter(1)),
}


def make_input(estimator, graph_kind):
    """Return three classes or a real target, with a built graph, a given one, or only that."""
    random = np.random.default_rng(0)
    X, truth = make_classification(ROW_COUNT, 5, n_informative=3, n_classes=3, random_state=0)
    if isinstance(estimator, TSVM):  # Each further class is another slow non-convex solve.
        truth = truth % 2
    y = hide_labels(truth, per_class=4, random_state=0)
    if is_regressor(estimator):
        y = np.where(y == -1, np.nan, truth + X[:, 0] + random.normal(0, 0.2, ROW_COUNT))
    probabilities = np.where(truth == truth[:, None], 0.4, 0.05)
    is_edge = np.triu(random.random(probabilities.shape) < probabilities, 1)
    weights = is_edge * random.uniform(0.3, 1, is_edge.shape)
    adjacency = None if graph_kind == "built" else weights + weights.T
    return Bunch(X=None if graph_kind == "featureless" else X, y=y, adjacency=adjacency)


def fit_outputs(estimator, X, y, adjacency):
    graph_parameters = {} if adjacency is None else {"adjacency": adjacency}
    return outputs(clone(estimator).fit(X, y, **graph_parameters), X)


# Each transformation returns the changed input, and a function that undoes it on the outputs.


def scale_features(data):
    return {"X": 3.7e-4 * data.X}, None


def shift_features(data):
    return {"X": data.X + 0.1}, None


def scale_edges(data):
    return {"adjacency": EDGE_FACTOR * data.adjacency}, None


def rescale_targets(data):
    return {"y": 40 - 3.1e-3 * data.y}, lambda values: (40 - values) / 3.1e-3


def permute_rows(data):
    order = np.random.default_rng(1).permutation(ROW_COUNT)
    changes = {"y": data.y[order]}
    if data.X is not None:
        changes["X"] = data.X[order]
    if data.adjacency is not None:
        changes["adjacency"] = data.adjacency[order][:, order]
    return changes, lambda values: values[np.argsort(order)]


def permute_columns(data):
    return {"X": data.X[:, [3, 0, 4, 2, 1]]}, None


def rename_classes(data):
    names = np.array(["c", "a", "b", None])[data.y]
    return {"y": names}, lambda values: -values if values.ndim == 1 else values[:, [2, 0, 1]]


def convert_to_pandas(data):
    return {"X": pd.DataFrame(data.X, columns=list("abcde")), "y": pd.Series(data.y)}, None


def convert_to_sparse(data):
    return {"X": sparse.csr_array(data.X)}, None


def convert_to_networkx(data):
    return {"adjacency": nx.from_numpy_array(data.adjacency)}, None


#: The transformations of one row are applied together, so that each row costs a single fit.
TRANSFORMATIONS = [
    ("built", [scale_features, shift_features, rescale_targets, permute_rows, permute_columns]),
    ("built", [rename_classes, convert_to_pandas]),
    ("built", [convert_to_sparse]),
    ("given", [scale_features, scale_edges, rescale_targets, permute_rows, convert_to_networkx]),
    ("featureless", [scale_edges, permute_rows, rename_classes]),
]


def accepts_graph_kind(estimator, graph_kind):
    if isinstance(estimator, MCM | TSVM):
        return graph_kind == "built"
    return graph_kind != "featureless" or not hasattr(estimator, "transform")


@cache
def compute_expected_outputs(name, graph_kind):
    return fit_outputs(ESTIMATORS[name], **make_input(ESTIMATORS[name], graph_kind))


@pytest.mark.parametrize(
    ("name", "graph_kind", "transforms"),
    [
        pytest.param(name, kind, transforms, id=f"{name}-{kind}-{transforms[0].__name__}")
        for name, estimator in ESTIMATORS.items()
        for kind, transforms in TRANSFORMATIONS
        if accepts_graph_kind(estimator, kind)
    ],
)
def test_default_result_is_invariant(name, graph_kind, transforms):
    estimator = ESTIMATORS[name]
    data = make_input(estimator, graph_kind)
    is_applicable = {
        rescale_targets: is_regressor(estimator),
        rename_classes: is_classifier(estimator),
    }
    inverses = []
    for transform in transforms:
        if is_applicable.get(transform, True):
            changes, inverse = transform(data)
            data.update(changes)
            inverses += [inverse] if inverse else []
    actual = fit_outputs(estimator, **data)
    for inverse in reversed(inverses):
        actual = inverse(actual)
    if scale_edges in transforms and isinstance(estimator, PoissonClassifier):
        actual = EDGE_FACTOR * actual  # Its f is a potential, which falls as the weights grow.
    expected = compute_expected_outputs(name, graph_kind)
    assert_allclose(actual, expected, rtol=0, atol=1e-3 * np.ptp(expected))
