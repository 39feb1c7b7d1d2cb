"""The gradient of the held-out loss, and the search that follows it."""

import pickle

import numpy as np
import pytest
from derivative_cases import DeadZone, create_classes, create_targets
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_friedman1, make_moons

from lapmcm import (
    TFMCM,
    GraphClassifier,
    LapRLS,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
    compare_learners,
)
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import (
    GradientSearchCV,
    LabeledSearchCV,
    compute_hypergradient,
    hide_labels,
)
from lapmcm.problems import KernelNorm, Laplacian, SoftmaxLoss

WIDTHS = np.array([0.1, 0.2, 0.3, 0.15])
SOFTMAX_TERMS = {"loss": SoftmaxLoss(), "kernel": 0.01 * KernelNorm(), "graph": 0.01 * Laplacian()}


def create_multilabel_data():
    X, y = create_classes(3)
    labels = np.where(y[:, None] < 0, np.nan, np.c_[y > 0, X[:, 0] > 0])
    labels[np.flatnonzero(y >= 0)[0], 1] = np.nan
    return X, labels


def create_unreached_data():
    X, y = create_classes(3, 60, seed=1)
    X[np.flatnonzero(y < 0)[:8]] += 12
    return X, y


def create_touching_moons():
    X, classes = make_moons(100, noise=0.1, random_state=0)
    y = np.full(100, -1)
    y[np.r_[np.flatnonzero(classes == 0)[:9], np.flatnonzero(classes == 1)[:3]]] = [0] * 9 + [1] * 3
    return np.c_[X, 0.1 * X[::-1]], y


CASES = {
    "cut offsets": (LapRLS(gamma_i=3000.0), create_touching_moons),
    "cut offsets of three classes": (LapRLS(gamma_i=3000.0), create_unreached_data),
    "centring": (LapSVM(balance=True, class_weight="balanced"), lambda: create_classes(3)),
    "class prior": (LapRLS(class_prior=[5, 2, 3]), lambda: create_classes(3)),
    "several labels": (LapRLS(class_prior=[0.3, 0.6]), create_multilabel_data),
    "dead zone": (LapRLS(regularizer=DeadZone(), gamma_i=10.0, balance=False), create_classes),
    "regressor": (TFMCMRegressor(), create_targets),
}


@pytest.mark.parametrize("case", CASES)
def test_loss_is_that_of_search_and_gradient_is_its_slope(case):
    estimator, create_data = CASES[case]
    X, y = create_data()
    generator = np.random.default_rng(0)
    values = {"gamma": WIDTHS, "gamma_a": 0.01, "sample_weight": generator.uniform(0.5, 2, len(y))}
    if case == "regressor":
        values["y"] = y

    def evaluate(values, names):
        model = clone(estimator).set_params(gamma=values["gamma"], gamma_a=values["gamma_a"])
        arguments = {"cv": 2, "sample_weight": values["sample_weight"]}
        return model, *compute_hypergradient(model, X, values.get("y", y), names, **arguments)

    model, loss, gradients = evaluate(values, list(values))
    search = LabeledSearchCV(model, {}, cv=2).fit(X, y, values["sample_weight"])
    assert loss == pytest.approx(search.cv_results_["mean_test_loss"][0], rel=1e-4)
    assert type(gradients["gamma_a"]) is float
    for name, value in values.items():
        step = 1e-6 * generator.normal(size=np.shape(value)) * np.nan_to_num(value)
        above, below = (
            evaluate(values | {name: value + sign * step}, "gamma_a")[1] for sign in (1, -1)
        )
        assert np.sum(gradients[name] * step) == pytest.approx((above - below) / 2, rel=1e-4), name


def test_softmax_loss_does_not_depend_on_solver():
    X, y = create_classes(3, 20)
    model = GraphClassifier(terms=SOFTMAX_TERMS, balance=False)
    search = LabeledSearchCV(model, {"solver": ["interior-point", "splitting"]}, cv=2).fit(X, y)
    loss, _ = compute_hypergradient(model, X, y, "terms__graph__weight", cv=2)
    assert_allclose(search.cv_results_["mean_test_loss"], loss, rtol=1e-2)
    assert search.decision_function(X).mean() == pytest.approx(0, abs=1e-9)


def test_gradient_at_rule_and_auto_is_that_at_their_numbers():
    X, y = create_classes()
    names = ["gamma", "gamma_a", "gamma_i", "regularizer__weight"]
    model = TFMCM().fit(X, y)
    fixed = TFMCM(gamma=model.gamma_, gamma_a=model.gamma_a_, gamma_i=model.gamma_i_)
    gradients = compute_hypergradient(model, X, y, names, cv=2)[1]
    assert gradients == pytest.approx(compute_hypergradient(fixed, X, y, names, cv=2)[1])
    assert gradients["regularizer__weight"] == pytest.approx(model.gamma_i_ * gradients["gamma_i"])


@pytest.mark.parametrize("gamma", [0.2, WIDTHS], ids=["number", "array"])
def test_sparse_rows_give_same_gradient(gamma):
    X, y = create_classes()
    X[np.abs(X) < 0.5] = 0
    expected, gradients = (
        compute_hypergradient(LapRLS(gamma=gamma, gamma_a=0.01), rows, y, ["gamma", "X"], cv=2)[1]
        for rows in (X, sparse.csr_array(X))
    )
    for name in expected:
        assert_allclose(gradients[name], expected[name], rtol=1e-5, atol=1e-9)


@pytest.fixture(scope="module")
def friedman():
    X, targets = make_friedman1(130, 8, random_state=0)
    y = np.where(np.arange(130) < 85, targets, np.nan)
    search = GradientSearchCV(LapRLSRegressor(), ["gamma", "gamma_a"], 3, max_iter=15).fit(X, y)
    return X, y, targets, search


def test_search_finds_relevant_features(friedman):
    X, y, targets, search = friedman
    widths = search.best_params_["gamma"]
    assert widths[:3].min() > 10 * widths[5:].max()
    assert search.prior_scale_ == 1
    assert (
        search.score(X[85:], targets[85:])
        > 0.95
        > 0.85
        > LapRLSRegressor().fit(X, y).score(X[85:], targets[85:])
    )


def test_best_estimator_is_fit_with_best_parameters(friedman):
    X, y, _, search = friedman
    model = LapRLSRegressor(**search.best_params_)
    assert_allclose(search.predict(X), model.fit(X, y).predict(X), rtol=1e-6)
    expected_graph = KNNGraph().build(X * np.sqrt(search.gamma_))
    assert_allclose(search.graph_.adjacency.toarray(), expected_graph.adjacency.toarray())
    grid = LabeledSearchCV(model, {}, cv=3).fit(X, y)
    assert search.best_loss_ == pytest.approx(grid.cv_results_["mean_test_loss"][0], rel=1e-4)
    assert search.best_score_ == pytest.approx(grid.best_score_, rel=1e-4)
    assert search.best_loss_ in [entry["loss"] for entry in search.history_]


def test_intervals_keep_level_after_overfitted_search(reloaded):
    generator = np.random.default_rng(0)
    X, y = generator.normal(size=(500, 20)), generator.normal(size=500)
    model = LapRLSRegressor(gamma_i=0)
    search = GradientSearchCV(model, "gamma", 2, prior_scale=5, max_iter=12).fit(X[:30], y[:30])

    def compute_coverage(estimator):
        lower, upper = estimator.predict_interval(X[30:], 0.8).T
        return np.mean((lower < y[30:]) & (y[30:] < upper))

    assert compute_coverage(model.set_params(**search.best_params_).fit(X[:30], y[:30])) < 0.65
    search = pickle.loads(pickle.dumps(search))
    loaded = reloaded(search)
    assert compute_coverage(search) > 0.75
    assert_allclose(loaded.predict_interval(X), search.predict_interval(X))
    assert len(loaded.history_) == len(search.history_)


def test_probabilities_need_no_labels_for_nested_search():
    X, classes = make_moons(30, noise=0.05, random_state=0)
    y = hide_labels(classes, per_class=2, random_state=0)
    search = GradientSearchCV(LapRLS(), "gamma", max_iter=1).fit(X, y)
    assert (search.predict_proba(X).argmax(axis=1) == search.predict(X)).all()


def test_search_keeps_widths_close_where_all_features_matter():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(60, 15))
    y = X.sum(axis=1) + 2 * generator.normal(size=60)
    search = GradientSearchCV(LapRLSRegressor(), ["gamma", "gamma_a"], 3, max_iter=10).fit(X, y)
    assert search.prior_scale_ == 0.3
    assert np.ptp(np.log(search.best_params_["gamma"])) < 1


def test_search_leaves_plateau_and_reports_progress(capsys):
    X, classes = make_moons(80, noise=0.35, random_state=0)
    y = hide_labels(classes, per_class=20, random_state=0)
    model = LapRLS(gamma=2.0, gamma_a=1e-7, gamma_i=0.0)
    search = GradientSearchCV(model, ["gamma", "gamma_a"], 3, verbose=1).fit(X, y)
    grid = LabeledSearchCV(model, {"gamma_a": np.logspace(-7, 0, 8)}, cv=3).fit(X, y)
    assert search.best_loss_ < 1.02 * grid.cv_results_["mean_test_loss"].min()
    assert type(search.best_params_["gamma"]) is float
    assert capsys.readouterr().out.count("evaluation") == len(search.history_)


def test_comparison_gives_search_all_rows_and_graph():
    X, classes = make_moons(60, noise=0.05, random_state=0)
    search = GradientSearchCV(LapRLS(), "gamma_i", 2, max_iter=1)
    data = {"X": None, "y": classes, "adjacency": KNNGraph(4).build(X)}
    (trial,) = compare_learners({"search": search}, {"moons": data}, per_class=6, n_draws=1).trials
    assert trial.scores["accuracy"] > 0.9


def test_search_weakens_wrong_edges():
    classes = np.arange(60) % 2
    generator = np.random.default_rng(0)
    is_linked = generator.random((60, 60)) < np.where(classes == classes[:, None], 0.1, 0.03)
    y = np.where(np.arange(60) < 40, classes, -1)
    search = GradientSearchCV(LapRLS(balance=False), "edge_weight", 4, prior_scale=1, max_iter=5)
    lower, higher, weights = search.fit(None, y, adjacency=Graph(1.0 * is_linked)).graph_.edges()
    assert_allclose(weights, search.best_params_["edge_weight"])
    is_wrong = classes[lower] != classes[higher]
    assert np.log(weights[is_wrong]).mean() < np.log(weights[~is_wrong]).mean() - 0.3


def test_search_keeps_node_kernel_that_beats_numbers():
    classes = np.arange(60) % 2
    generator = np.random.default_rng(0)
    graph = Graph(1.0 * (generator.random((60, 60)) < 0.15 * (classes == classes[:, None])))
    y = np.where(np.arange(60) < 20, classes, np.nan)
    search = GradientSearchCV(LapRLSRegressor(), "gamma", 2, max_iter=2)
    search.fit(generator.normal(size=(60, 2)), y, adjacency=graph)
    assert search.best_params_ == {}
    assert np.abs(search.transduction_ - classes).mean() < 0.2


@pytest.mark.parametrize(
    ("estimator", "names", "options", "message"),
    [
        (LapRLS(), [], {}, "names must list parameters"),
        (LapRLS(), "gama_a", {}, r"'gama_a': it is no parameter.*'gamma_a'"),
        (LapRLS(), "kernel", {}, "'kernel': its value is 'rbf'"),
        (
            LapRLS(),
            "regularizer__power",
            {},
            r"Laplacian.*'regularizer__power'.*must be an integer",
        ),
        (LapRLS(), "sample_weight", {}, "data and no parameter"),
        (LapSVM(), "intercept_penalty", {}, "intercept_penalty must start positive"),
        (LapRLS(), "gamma_a", {"prior_scale": "wide"}, "prior_scale"),
    ],
)
def test_invalid_search_raises(estimator, names, options, message):
    with pytest.raises(ValueError, match=message):
        GradientSearchCV(estimator, names, 2, **options).fit(*create_classes())
