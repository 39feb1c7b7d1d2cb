"""A model answers as a fresh fit would, whatever was done to it before and after."""

import copy
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import joblib
import numpy as np
import pytest
from cases import agreeing, outputs, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_digits, make_moons
from sklearn.gaussian_process.kernels import RBF

from lapmcm import (
    TFMCM,
    AutoClassifier,
    GraphClassifier,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    load,
    save,
)
from lapmcm.exceptions import CollapseWarning
from lapmcm.graph import AdaptiveGraph, KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels
from lapmcm.problems import KernelNorm, Laplacian, Regularizer, SquaredLoss, _assembly

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")
X, TRUTH = make_moons(60, noise=0.2, random_state=0)
NEW = X[::6] + 0.1
LABELS = [hide_labels(TRUTH, per_class=4 + seed, random_state=seed) for seed in range(3)]
Y = LABELS[0]


class Scaled(Regularizer):
    scale: float = 1.0

    def expression(self, f, graph):
        return self.scale * cp.sum_squares(graph.difference() @ f)


NEIGHBORS = {"graph__n_neighbors": [4, 7]}
TERMS = {"loss": SquaredLoss(), "norm": 1e-3 * KernelNorm(), "graph": 1e-3 * Laplacian()}
#: Each model, with the values that its parameters may be set to.
MODELS = [
    (LapRLS(graph=KNNGraph()), {"gamma": [1, 5], "rank": [10, "auto"], "gamma_a": [0.01, 1]}),
    (LapRLS(graph=AdaptiveGraph()), NEIGHBORS | {"class_weight": [None, "balanced"]}),
    (LapRLS(regularizer=Scaled()), {"regularizer__scale": [0.01, 9], "self_training": [0, 1]}),
    (LapMCM(graph=KNNGraph(), regularizer=Laplacian()), NEIGHBORS | {"regularizer__power": [1, 2]}),
    (TFMCM(), {"C": [1, 100], "class_prior": [None, [0.3, 0.7]]}),
    (LapRLSRegressor(graph=KNNGraph()), NEIGHBORS | {"kernel": ["rbf", "laplacian"]}),
    (GraphClassifier(terms=TERMS), {"terms__graph__weight": [1e-4, 1e-2], "unlabeled": [-1]}),
    (LaplacianEigenmapClassifier(graph=KNNGraph()), NEIGHBORS | {"n_components": [3, 5]}),
    (AutoClassifier(graph=KNNGraph(), n_kernels=8, self_training=1), NEIGHBORS),
    (LapRLSCV(graph=KNNGraph(), regularizer=Laplacian(), gamma=2), NEIGHBORS),
    (LabeledSearchCV(LapRLS(), {"gamma_i": [0, 9]}, cv=2), {"estimator__gamma": [1, 5]}),
]


def assert_same_answers(model, fresh):
    assert_allclose(outputs(model, NEW), outputs(fresh, NEW), atol=1e-4)
    assert_array_equal(model.labeled_, fresh.labeled_)
    if hasattr(model, "predict_proba"):
        assert_allclose(model.predict_proba(NEW), fresh.predict_proba(NEW), atol=2e-3)
    else:
        assert_allclose(model.predict(NEW, True)[1], fresh.predict(NEW, True)[1], atol=1e-6)


@pytest.mark.parametrize("seed", range(2 * len(MODELS)))
def test_any_sequence_answers_as_a_fresh_fit(seed, tmp_path, two_refits):
    random, (start, values) = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    # Each model so far, with the parameters and the labels of its last fit.
    y = targets_for(start, Y)
    models = [(clone(start).fit(X, y), clone(start), y)]
    steps = ["fit", "relabel", "relabel", "clone", "save", "pickle", *["set_params"] * 4]
    for step in [*random.permutation(steps), "relabel", "set_params"]:
        place = random.integers(len(models))
        (model, *last_fit), y = models[place], targets_for(start, LABELS[random.integers(3)])
        if step == "set_params":
            name = str(random.choice(list(values)))
            model.set_params(**{name: values[name][random.integers(len(values[name]))]})
        elif step == "fit":
            models[place] = model.fit(X, y), clone(model), y
        elif step == "relabel":
            models.append((model.relabel(y), clone(model), y))
        elif step == "clone":
            models.append((clone(model).fit(X, y), clone(model), y))
        elif step == "pickle":
            models.append((pickle.loads(pickle.dumps(model)), *last_fit))
        else:
            save(model, tmp_path / "model")
            models.append((load(tmp_path / "model"), *last_fit))
    fresh_models = {}
    for model, parameters, y in models:
        if (key := joblib.hash((parameters, y))) not in fresh_models:
            fresh_models[key] = clone(parameters).fit(X, y)
        assert_same_answers(model, fresh_models[key])


def bounded_by(bound):
    class Bounded(Regularizer):
        def expression(self, f, graph):
            return cp.sum_squares(graph.difference() @ f), [cp.abs(f) <= bound]

    return Bounded()


def test_relabel_reads_a_parameter_of_cvxpy_anew():
    bound = cp.Parameter(nonneg=True, value=0.05)
    model = LapRLS(regularizer=bounded_by(bound)).fit(X, Y).relabel(Y)
    bound.value = 5.0
    expected = LapRLS(regularizer=bounded_by(5.0)).fit(X, Y).result_.objective
    assert model.result_.objective > 2 * expected
    assert model.relabel(Y).result_.objective == agreeing(expected)


@pytest.mark.parametrize(
    "cost",
    [
        lambda d, k: cp.sum(cp.huber(d, 0.1 * k)),
        lambda d, k: cp.sum(cp.power(cp.abs(d), 1 + k / 4)),
        lambda d, k: cp.sum_squares(d[: 50 * k]),
        lambda d, k: cp.sum_squares(d - cp.Variable(d.size, bounds=[0, k])),
        lambda d, k: (cp.sum_squares(d), [[d <= 0.1, d >= 0.0][k - 1]]),
    ],
)
def test_relabel_compiles_again_only_if_the_expression_has_changed(cost, monkeypatch):
    class Changing(Regularizer):
        def expression(self, f, graph):
            return cost(graph.difference() @ f, setting)

    setting, compile_term, calls = 1, _assembly.compile_term, []
    model = LapRLS(regularizer=Changing(), gamma_i=100).fit(X, Y).relabel(Y)
    monkeypatch.setattr(
        _assembly, "compile_term", lambda *given: calls.append(0) or compile_term(*given)
    )
    before = model.relabel(Y).result_.objective
    assert not calls
    setting = 2
    expected = clone(model).fit(X, Y).result_.objective
    assert model.relabel(Y).result_.objective == agreeing(expected) != before


def test_links_count_as_much_after_relabel_or_self_training():
    X, truth = (each[:100] for each in load_digits(return_X_y=True))
    y, W = hide_labels(truth % 2, per_class=5, random_state=0), KNNGraph(5).build(X).adjacency

    def moves(model):
        return model.decision_function(X[:9], links=W[9:18]) - model.decision_function(X[:9])

    first, rounds = (LapRLS(self_training=k).fit(X, y, adjacency=W) for k in (0, 1))
    assert_allclose(moves(first.relabel(y).relabel(y)), moves(first), atol=1e-5)
    assert min(np.abs(moves(first)).max(), np.abs(moves(rounds)).max()) > 0.5


def test_calibration_keeps_the_value_that_a_parameter_had_in_the_fit():
    bound = cp.Parameter(nonneg=True, value=0.3)
    model = LapRLS(regularizer=bounded_by(bound)).fit(X, Y)
    bound.value = 5.0
    assert_same_answers(model, LapRLS(regularizer=bounded_by(0.3)).fit(X, Y))


def test_relabel_follows_a_kernel_object():
    model = LapRLS(kernel=RBF(1.0)).fit(X, Y).relabel(Y)
    model.set_params(kernel__length_scale=0.2)
    assert_same_answers(model, LapRLS(kernel=RBF(1.0)).fit(X, Y))
    assert_same_answers(model.relabel(Y), LapRLS(kernel=RBF(0.2)).fit(X, Y))


def test_relabel_follows_a_closure():
    width = [1.0]
    model = LapRLS(kernel=lambda A, B: RBF(width[0])(A, B)).fit(X, Y).relabel(Y)
    width[0] = 0.2
    assert_same_answers(model.relabel(Y), LapRLS(kernel=RBF(0.2)).fit(X, Y))


def test_a_relabelled_model_has_parameters_of_its_own():
    parent = LapRLS(graph=KNNGraph(6)).fit(X, Y)
    parent.relabel(Y).set_params(graph__n_neighbors=25)
    assert parent.graph.n_neighbors == 6


def test_threads_get_the_serial_answers():
    model = LapMCM().fit(X, Y)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(model.relabel, LABELS * 3))
    serial_outputs = [outputs(LapMCM().fit(X, y), NEW) for y in LABELS]
    assert_allclose(
        [outputs(relabelled, NEW) for relabelled in found], serial_outputs * 3, atol=1e-4
    )


def test_the_neighbour_search_never_resets_the_filters(monkeypatch):
    """Scikit-learn's does so for the length of a query, and two threads then leave them changed."""
    resets = []
    monkeypatch.setattr(warnings, "resetwarnings", lambda: resets.append(0))
    LapRLS().fit(X, Y).predict_proba(NEW)
    assert not resets


def test_inner_fits_are_silent_without_touching_the_filters():
    seen = []

    def kernel(A, B):
        seen.append(copy.copy(warnings.filters))
        return RBF()(A, B)

    with pytest.warns(CollapseWarning) as caught:
        filters = copy.copy(warnings.filters)
        model = LapRLS(kernel=kernel, gamma_a=1e9, balance=False).fit(X, np.r_[0, 0, Y[2:]])
        seen.clear()
        model.predict_proba(NEW)
    assert len(caught) == 1
    assert seen
    assert all(each == filters for each in seen)
