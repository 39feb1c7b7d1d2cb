import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits, make_moons
from sklearn.exceptions import NotFittedError
from sklearn.metrics.pairwise import pairwise_kernels

from lapmcm import LapMCM, LapRLS, LapRLSRegressor, LapSVM, compare_learners
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels

CLASSIFIERS = [LapMCM, LapRLS, LapSVM]


def hidden_accuracy(model, X, truth, per_class, seed):
    y = hide_labels(truth, per_class=per_class, random_state=seed)
    return np.mean((model.fit(X, y).transduction_ == truth)[y == -1])


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_defaults_separate_two_moons(learner):
    draws = [make_moons(400, noise=0.07, random_state=seed) for seed in range(10)]
    scores = [hidden_accuracy(learner(), *draw, 2, seed) for seed, draw in enumerate(draws)]
    assert np.median(scores) >= 0.99


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_defaults_learn_digits(learner):
    X, truth = load_digits(return_X_y=True)
    draws = [hide_labels(truth, per_class=5, random_state=seed) != -1 for seed in range(10)]
    (summary,) = compare_learners(learner(), X, truth, labeled=draws)
    assert summary.n_draws == 10
    assert summary.mean >= 0.93


@pytest.mark.parametrize("learner", CLASSIFIERS)
def test_new_rows_are_predicted(learner):
    X, truth = make_moons(600, noise=0.07, random_state=0)
    model = learner().fit(X[:400], hide_labels(truth[:400], per_class=2, random_state=0))
    assert model.score(X[400:], truth[400:]) > 0.98
    assert_array_equal(model.predict(X[:400]), model.transduction_)


def test_the_regressor_follows_a_sine():
    x = np.linspace(0, 2 * np.pi, 200)
    y = np.where(np.arange(200) % 10 == 5, np.sin(x), np.nan)
    model = LapRLSRegressor().fit(x[:, None], y)
    assert model.score(x[:, None], np.sin(x)) > 0.99
    assert model.score(x[:, None], y) > 0.99


@pytest.mark.parametrize(("slope", "offset"), [(0, 0), (0, 0.3), (1, 1e6), (1e-8, 0)])
def test_the_regressor_follows_the_unit_and_offset_of_y(blobs, slope, offset):
    X = blobs[0]
    plain = LapRLSRegressor().fit(X, X[:, 0]).transduction_
    moved = LapRLSRegressor().fit(X, slope * X[:, 0] + offset).transduction_
    assert_allclose(moved - offset, slope * plain, atol=1e-7 * slope + 1e-12)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian", "cosine", "chi2"])
def test_named_callable_and_precomputed_kernels_agree(kernel, blobs):
    X, y = np.abs(blobs[0]) / 5, blobs[2]

    def function(A, B):
        return pairwise_kernels(A, B, kernel, filter_params=True, gamma=0.7)

    new, common = X[:9] + 0.1, {"gamma_a": 0.01, "graph": KNNGraph().build(X)}
    expected = LapMCM(kernel=kernel, gamma=0.7, **common).fit(X, y).decision_function(new)
    called = LapMCM(kernel=function, **common).fit(X, y)
    given = LapMCM(kernel="precomputed", **common).fit(function(X, X), y)
    assert_allclose(called.decision_function(new), expected, atol=1e-6)
    assert_allclose(given.decision_function(function(new, X)), expected, atol=1e-6)


def test_a_precomputed_kernel_gives_the_graph_its_distances(blobs):
    X, _, y = blobs
    graph = LapRLS(kernel="precomputed").fit(X @ X.T, y).graph_
    assert_allclose(graph.adjacency.toarray(), KNNGraph().build(X).adjacency.toarray(), atol=1e-9)


def test_an_adjacency_replaces_the_graph(blobs):
    X, _, y = blobs
    builder = KNNGraph(3, weights="binary")
    given = LapMCM().fit(X, y, adjacency=builder.build(X).adjacency)
    assert_allclose(given.dual_coef_, LapMCM(graph=builder).fit(X, y).dual_coef_)


@pytest.mark.parametrize(
    ("parameters", "arguments", "cause"),
    [
        ({}, {"X": np.full((90, 2), np.nan)}, "X contains NaN"),
        ({}, {"y": [0, 1]}, "inconsistent numbers"),
        ({}, {"sample_weight": -np.ones(90)}, "negative weight"),
        ({}, {"adjacency": -np.ones((90, 90))}, "negative weight"),
        ({}, {"adjacency": np.ones((5, 5))}, r"shape \(5, 5\), but there are 90 rows"),
        ({"solver": "magic"}, {}, "Unknown solver 'magic'.*'newton'"),
        ({"kernel": "gauss"}, {}, "Unknown kernel"),
        ({"gamma_i": -1}, {}, "gamma_i must be"),
        ({"C": 0}, {}, "C must be"),
        ({"tol": 0}, {}, "tol must be"),
        ({"class_weight": {0: -1}}, {}, "class_weight"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_no_model(parameters, arguments, cause, blobs):
    X, _, y = blobs
    model = LapMCM(**parameters)
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": y} | arguments)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_failed_fit_keeps_the_earlier_model(blobs):
    X, truth, y = blobs
    model = LapMCM().fit(X, y)
    with pytest.raises(ValueError, match="adjacency"):
        model.fit(X[:, :1], y + 5, adjacency=np.ones((2, 2)))
    assert_array_equal(model.predict(X), truth)


def test_a_model_solved_by_cvxpy_pickles(blobs):
    X, truth, y = blobs
    model = pickle.loads(pickle.dumps(LapMCM(solver="cvxpy").fit(X, y)))
    assert_array_equal(model.predict(X), truth)
