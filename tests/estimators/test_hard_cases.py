"""Small, degenerate and awkward inputs, for every model."""

import warnings

import networkx as nx
import numpy as np
import pytest
from cases import every_model, in_rotation, outputs, random_case, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score
from sklearn.utils.validation import check_is_fitted

from lapmcm import (
    MCM,
    TFMCM,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapMCMCV,
    LapMCMSelector,
    LapRLS,
    LapRLSCV,
    LapSVM,
    PoissonClassifier,
    TFMCMRegressor,
)
from lapmcm.exceptions import UnreachedWarning
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")


def inner(model):
    return getattr(model, "estimator", model)


def with_graph(model, graph):
    if not isinstance(model, MCM):
        inner(model).set_params(graph=graph)
    return model


def fit(model, X, y, **fit_params):
    return model.fit(X, targets_for(model, y), **fit_params)


def assert_finite(model, X):
    assert np.isfinite(outputs(model, X)).all()
    if hasattr(model, "predict_proba"):
        probabilities = model.predict_proba(X)
        assert_allclose(probabilities.sum(axis=1), 1)
        chosen = np.searchsorted(model.classes_, model.predict(X))
        assert_allclose(probabilities[np.arange(len(chosen)), chosen], probabilities.max(axis=1))


@pytest.fixture
def graph_model(model):
    if isinstance(model, MCM):
        pytest.skip("MCM has no graph")
    return model


def test_every_row_may_be_labelled(model, blobs):
    X, truth, _ = blobs
    assert model.fit(X, truth).labeled_.all()
    assert not hasattr(model, "score") or model.score(X, truth) > 0.9


def test_fewer_rows_than_neighbours(model):
    X = np.array([[0.0], [0.1], [0.2], [5.0], [5.1]])
    values = outputs(fit(model, X, [0, 0, -1, 1, 1]), X)
    assert values[:3].max() < values[3:].min()


def test_a_class_with_a_single_label(model, blobs):
    X, truth, y = blobs
    y = np.where(truth == 2, -1, y)
    y[lone := np.flatnonzero(truth == 2)[0]] = 2
    assert_finite(fit(model, X, y), X)
    assert model.labeled_[truth == 2].sum() == 1
    if hasattr(model, "transduction_"):
        assert model.transduction_[lone] == pytest.approx(2, abs=0.5)


def test_thirteen_identical_rows(graph_model, binary_blobs):
    X, _, y = binary_blobs
    X = np.r_[np.tile(X[:1], (12, 1)), X]
    y = np.r_[np.full(12, -1), y]
    model = fit(with_graph(graph_model, KNNGraph(10)), X, y)
    assert (model.graph_.adjacency[:13, :13].sum(axis=1) >= 10).all()
    if hasattr(model, "transduction_"):  # The first of the blobs' rows has a label.
        assert_allclose(model.transduction_[:13], y[12], atol=0.3)


@pytest.mark.parametrize("weights", ["heat", "local"])
def test_duplicates_stay_linked(graph_model, weights):
    X = np.array([[0.0], [0], [0], [5], [6], [7]])
    model = fit(with_graph(graph_model, KNNGraph(2, weights=weights)), X, [0, 0, -1, -1, 1, 1])
    assert_array_equal(model.graph_.adjacency.toarray()[:3, :3], 1 - np.eye(3))
    assert outputs(model, X)[:3].max() < outputs(model, X)[3:].min()


def test_identical_rows_with_opposite_labels(model, blobs, two_refits):
    X, y = np.r_[blobs[0][:1], blobs[0]], np.r_[(blobs[2][0] + 1) % 3, blobs[2]]
    if isinstance(model, LaplacianEigenmapClassifier):
        model.set_params(n_components=5)  # With more than it has labels, it fits any contradiction.
    if isinstance(model, PoissonClassifier):
        model.set_params(graph=KNNGraph(40))  # It divides a component between its labels' classes.
    assert_finite(fit(model, X, y), X)
    assert not is_classifier(model) or model.score(*blobs[:2]) > 0.9


def test_all_rows_identical(model):
    assert_finite(fit(model, np.ones((12, 2)), [0, 1, 1, 1, -1, -1] * 2), np.eye(2))
    if hasattr(model, "predict"):  # Nothing tells the rows apart, so only the labels count.
        # Their majority or their mean; or in an ε-tube, the middle of their range.
        expected = 1 if is_classifier(model) else 0.5 if type(model) is TFMCMRegressor else 0.75
        assert model.predict([[1.0, 1.0]]) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("tuner", [LapMCMCV, LapRLSCV])
def test_the_whole_default_search_withstands_identical_rows(tuner):
    assert_finite(tuner().fit(np.ones((12, 2)), [0, 1, -1] * 4), np.eye(2))


def test_a_cluster_that_no_label_reaches(graph_model, blobs, two_refits):
    X, y = np.r_[blobs[0], blobs[0][:12] + 1e3], np.r_[blobs[2], np.full(12, -1)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UnreachedWarning)
        model = fit(graph_model, X, y)
    assert_array_equal(model.unreached_, np.arange(102) >= 90)
    assert_finite(model, X)
    said = [each for each in caught if each.category is UnreachedWarning]
    expected = [("12 of the 102 rows", __file__)] if hasattr(model, "predict") else []
    assert [(str(each.message)[:18], each.filename) for each in said] == expected


def test_a_query_far_from_all_data(model, blobs, two_refits):
    fit(model, blobs[0], blobs[2])
    for distance in (1e6, 1e150, 1e300):
        assert_finite(model, [[distance, -distance], [distance, distance]])


ADJACENCY_FORMS = [
    np.triu,
    lambda W: W + np.eye(len(W)),
    np.ndarray.tolist,
    nx.Graph,
    lambda W: nx.DiGraph(np.tril(W)),
]


@pytest.mark.parametrize(
    ("model", "convert"),
    [
        *in_rotation(ADJACENCY_FORMS, [m for m in every_model() if not isinstance(m, MCM)]),
        # A search is no learner, so it does not share their reading of the arguments.
        *in_rotation(ADJACENCY_FORMS, [LabeledSearchCV(LapRLS(), {}, cv=2)], per_case=1),
    ],
)
def test_every_form_of_an_adjacency_gives_the_same_model(model, convert, binary_blobs):
    X, _, y = binary_blobs
    W = KNNGraph().build(X).adjacency.toarray()
    expected = outputs(fit(model, X, y, adjacency=W), X)
    assert_allclose(outputs(fit(model, X, y, adjacency=convert(W)), X), expected)


def test_a_sliced_adjacency_names_cross_validation(graph_model, blobs):
    X, y = blobs[0], targets_for(graph_model, blobs[2])
    options = {"cv": LabeledKFold(2), "scoring": lambda *_: 0, "error_score": "raise"}
    with pytest.raises(ValueError, match=r"cross-validation.*LabeledSearchCV"):
        cross_val_score(graph_model, X, y, params={"adjacency": np.ones((90, 90))}, **options)


def test_a_single_precision_kernel_works_and_an_indefinite_one_does_not(model, blobs):
    if inner(model).get_params().get("kernel") is None or getattr(model, "rank", None) == 15:
        pytest.skip("it takes no precomputed kernel")
    X, truth, y = blobs
    K = rbf_kernel(X.astype(np.float32), gamma=0.1)
    assert np.linalg.eigvalsh(K.astype(float))[0] < -1e-8
    inner(model).set_params(kernel="precomputed")
    assert fit(model, K, y).score(K, truth) > 0.9
    with pytest.raises(ValueError, match="indefinite"):
        fit(model, K - 0.3 * np.eye(len(K)), y)


@pytest.mark.parametrize("limit", [{"max_iter": 1}, {"time_limit": 1e-9}])
@pytest.mark.parametrize(
    "limited",
    [
        *(LapMCM(solver=name) for name in ("newton", "cd", "sumt", "cg")),
        *(LapSVM(), TFMCM(), TFMCMRegressor(), MCM(kernel="linear"), LapMCMSelector()),
        *(LapRLS(rank=15, solver="cg"), TFMCM(rank=15, solver="interior-cg")),
    ],
    ids=repr,
)
def test_a_limit_gives_a_warning_its_status_and_a_model(limited, limit, two_refits):
    _, X, y, *_ = random_case(3)
    optimum = fit(clone(limited), X, y).result_.objective
    with pytest.warns(ConvergenceWarning, match=f"Raise {next(iter(limit))}"):
        model = fit(clone(limited).set_params(**limit), X, y)
    assert model.result_.status in limit
    assert model.result_.objective > optimum
    assert_finite(model, X)


def test_a_fit_that_fails_late_leaves_what_was_there(graph_model, binary_blobs):
    X, _, y = binary_blobs
    far = np.r_[X, X[:12] + 1e3][:, :1], np.r_[y + 3 * (y >= 0), np.full(12, -1)]
    if not hasattr(graph_model, "predict"):
        pytest.skip("it has no warning to fail on")
    with warnings.catch_warnings():
        warnings.simplefilter("error", UnreachedWarning)
        with pytest.raises(UnreachedWarning):
            fit(graph_model, *far)
        with pytest.raises(NotFittedError):
            check_is_fitted(graph_model)
        expected = outputs(fit(graph_model, X, y), X)
        with pytest.raises(UnreachedWarning):
            fit(graph_model, *far)
    assert_array_equal(outputs(graph_model, X), expected)
