"""A fold is a mask on one statement, and gives what a fit without its labels does."""

import numpy as np
import pytest
from sklearn.base import clone, is_classifier

from lapmcm import (
    TFMCM,
    TSVM,
    GraphClassifier,
    GraphRegressor,
    LapMCM,
    LapRLS,
    LapRLSRegressor,
    LapSVM,
    TFMCMRegressor,
    compare_learners,
)
from lapmcm.fitting import Fit
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import Form, HuberEdges, KernelNorm, Laplacian, LogisticLoss
from lapmcm.solvers._costs import CostModel, Method

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")

ROW_COUNT = 60
RANDOM = np.random.default_rng(0)
TRUTH = np.arange(ROW_COUNT) % 3
X = RANDOM.normal(size=(ROW_COUNT, 4)) + 2 * np.eye(4)[TRUTH]
CLASSES = np.where(np.arange(ROW_COUNT) < 20, TRUTH, -1)
TARGETS = np.where(CLASSES < 0, np.nan, 50 * (X[:, 0] + RANDOM.normal(size=ROW_COUNT)))
TWO_TARGETS = np.column_stack([TARGETS, np.where(np.arange(ROW_COUNT) == 7, np.nan, TARGETS**2)])
SAMPLE_WEIGHTS = RANDOM.uniform(0.5, 2, ROW_COUNT)
HIDDEN = np.array([0, 3, 4, 8, 12])
FOLD = np.setdiff1d(np.arange(20), HIDDEN), HIDDEN
RING = Graph.from_edges([(node, (node + 3) % ROW_COUNT) for node in range(ROW_COUNT)] + [(0, 1)])
LOGISTIC_TERMS = {
    "loss": LogisticLoss(),
    "kernel": 0.01 * KernelNorm(),
    "graph": 0.01 * Laplacian(),
}


class LabelGraph(KNNGraph):
    """It has more neighbours the more labels it sees."""

    uses_labels = True

    def build(self, X, y=None):
        return KNNGraph(int((y >= 0).sum()) - 12).build(X)


CASES = {
    "dual solver": (LapMCM(class_weight="balanced"), CLASSES),
    "class prior": (LapSVM(class_prior="labels"), CLASSES),
    "splitting": (LapRLS(regularizer=HuberEdges(), gamma_i=10.0, solver="splitting"), CLASSES),
    "interior point": (TFMCM(gamma_i=0.02), CLASSES),
    "weights from the label count": (TFMCM(graph=RING), CLASSES),
    "graph from the labels": (LapRLS(graph=LabelGraph()), CLASSES),
    "term's graph from the labels": (LapRLS(regularizer=Laplacian(graph=LabelGraph())), CLASSES),
    "unreached component": (LapRLS(graph=KNNGraph(1), gamma=3.0), CLASSES),
    "compiled loss": (GraphClassifier(terms=LOGISTIC_TERMS), CLASSES),
    "transductive SVM": (TSVM(), np.minimum(CLASSES, 1)),
    "given weights": (LapRLSRegressor(gamma_a=0.01, gamma_i=1.0), TWO_TARGETS),
    "weights from the targets": (LapRLSRegressor(regularizer=HuberEdges()), TARGETS),
    "composed regressor": (GraphRegressor(), TARGETS),
    "standardised targets": (TFMCMRegressor(gamma_a=0.01, gamma_i=0.01), TARGETS),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fold_has_the_values_of_a_fit_without_its_labels(name):
    model, y = CASES[name]
    method = "decision_function" if is_classifier(model) else "predict"
    answers = []

    def record_answers(fold_model, rows, truth, sample_weight=None):
        answers.append(getattr(fold_model, method)(rows))
        return 0.0

    search = LabeledSearchCV(model, {}, cv=[FOLD], scoring=record_answers, refit=False)
    search.fit(X, y, SAMPLE_WEIGHTS)
    fold_y = y.copy()
    fold_y[HIDDEN] = y[-1]
    refit = clone(model).fit(X, fold_y, SAMPLE_WEIGHTS)
    expected = refit._fit.decisions if is_classifier(model) else refit.transduction_
    tolerance = 1e-3 if name == "splitting" else 1e-5
    assert (np.abs(answers[0] - expected[HIDDEN]) <= tolerance * expected.std(axis=0)).all()


@pytest.fixture
def constructions(monkeypatch):
    """Count the forms and the fits that are built."""
    counts = {Form: 0, Fit: 0}
    for cls in counts:

        def count_and_build(self, *arguments, build=cls.__init__, **options):
            counts[type(self)] += 1
            build(self, *arguments, **options)

        monkeypatch.setattr(cls, "__init__", count_and_build)
    return counts


@pytest.mark.parametrize("solver", ["direct", "splitting"])
@pytest.mark.parametrize("scoring", [None, "f1_macro"])
def test_a_search_builds_a_form_for_each_candidate_and_no_fit(
    solver, scoring, constructions, monkeypatch
):
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)
    grid = {"gamma_a": [0.01, 0.1], "gamma_i": [1.0, 10.0, 100.0]}
    LabeledSearchCV(LapRLS(solver=solver), grid, scoring=scoring, refit=False).fit(X, CLASSES)
    assert constructions[Fit] == 0
    assert constructions[Form] == 6


@pytest.mark.parametrize("solver", ["direct", "splitting"])
def test_a_scorer_that_reads_the_model_gets_that_of_its_fold(solver, monkeypatch):
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)

    def score_model(model, rows, truth):
        assert model.labeled_.sum() == 15
        return model.decision_function(X[40:] + 0.1).sum()

    model = LapRLS(gamma_a=0.01, solver=solver)
    search = LabeledSearchCV(model, {"gamma_i": [1.0, 9.0]}, cv=[FOLD], scoring=score_model)
    fold_y = np.where(np.isin(np.arange(ROW_COUNT), HIDDEN), -1, CLASSES)
    refit = clone(model).set_params(gamma_i=9.0).fit(X, fold_y)
    score = search.fit(X, CLASSES).cv_results_["mean_test_score"][1]
    assert score == pytest.approx(score_model(refit, None, None), rel=1e-4)


@pytest.mark.parametrize("graph", [None, LabelGraph()], ids=["together", "one by one"])
def test_the_draws_of_a_search_get_the_tables_of_separate_searches(graph, monkeypatch):
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)
    model = LapSVM(regularizer=HuberEdges(), graph=graph, gamma_a=0.01, solver="splitting")
    search = LabeledSearchCV(model, {"gamma_i": [1.0, 30.0, 1000.0]}, cv=3)
    losses = []

    def record_losses(fitted, rows, truth):
        losses.append(fitted.cv_results_["mean_test_loss"])
        return 0.0

    options = {"per_class": 7, "n_draws": 3, "random_state": 0, "scoring": record_losses}
    trials = compare_learners([search], X, TRUTH, **options).trials
    assert [trial.note for trial in trials] == [""] * 3
    for trial, draw_losses in zip(trials, losses, strict=True):
        y = np.where(np.isin(np.arange(ROW_COUNT), trial.labeled), TRUTH, -1)
        expected = clone(search).fit(X, y).cv_results_["mean_test_loss"]
        np.testing.assert_allclose(draw_losses, expected, rtol=1e-3)
