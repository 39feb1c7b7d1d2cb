"""Several targets or labels are as many single ones, and any entry may be unknown."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.metrics import f1_score, r2_score

from lapmcm import (
    MCM,
    TFMCM,
    LaplacianEigenmapClassifier,
    LapMCM,
    LapMCMCV,
    LapMCMSelector,
    LapRLS,
    LapRLSCV,
    LapRLSRegressor,
    LapRLSRegressorCV,
    LapSVM,
    TFMCMRegressor,
    load,
    save,
    trend_filter,
)
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian
from lapmcm.solvers.dual import _reduced

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(70, 3))
TARGETS = np.c_[X[:, 0], 100 + 30 * np.sin(X[:, 1]), X[:, 2] - X[:, 0]]
LABELS = 1 * (np.median(TARGETS, axis=0) < TARGETS)
#: The first two columns know the same rows.
IS_KNOWN = (RANDOM.random((70, 2)) < 0.4)[:, [0, 0, 1]]
ONE_CANDIDATE = {"gamma": 0.5, "gamma_a": 0.01, "gamma_i": 1, "graph": KNNGraph()}
ONE_CANDIDATE["regularizer"] = Laplacian()
MODELS = [
    LapRLS(),
    LapRLS(rank=15, balance=True),
    LapSVM(class_prior="labels"),
    LapMCM(),
    TFMCM(gamma_a=0.01),
    LaplacianEigenmapClassifier(n_components=8),
    LapRLSCV(**ONE_CANDIDATE),
    LapMCMCV(C=10, **ONE_CANDIDATE),
    LapRLSRegressor(),
    LapRLSRegressorCV(**ONE_CANDIDATE),
    TFMCMRegressor(),
    TFMCMRegressor(epsilon=0.3),
]


def known(model):
    return np.where(IS_KNOWN, TARGETS if is_regressor(model) else LABELS, np.nan)


def outputs(model):
    return model.predict(X) if is_regressor(model) else model.decision_function(X)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_each_column_is_fitted_as_if_alone(model, tmp_path):
    y = known(model)
    together = clone(model).fit(X, y)
    alone = [clone(model).fit(X, each) for each in y.T]
    assert_allclose(outputs(together).T, [outputs(each) for each in alone], rtol=1e-3, atol=2e-3)
    assert together.predict(X[:5]).shape == (5, 3)
    assert_array_equal(together.labeled_, IS_KNOWN.any(axis=1))
    save(together, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(X), together.predict(X))


def test_held_out_errors_are_those_of_the_known_entries():
    y, model = known(LapRLSRegressor()), LapRLSRegressorCV(**ONE_CANDIDATE)
    y[:, 1:] = np.where(IS_KNOWN[:, :1], np.nan, TARGETS[:, 1:])
    y = y[:, :2]
    sums = [clone(model).fit(X, each).best_score_ * np.isfinite(each).sum() for each in y.T]
    assert model.fit(X, y).best_score_ == pytest.approx(sum(sums) / 70)


def test_the_columns_share_one_factorisation(monkeypatch):
    made = []

    class Counted(_reduced.DeformedKernel):
        def __init__(self, *arguments):
            made.append(super().__init__(*arguments))

    monkeypatch.setattr(_reduced, "DeformedKernel", Counted)
    problem = (model := LapRLSRegressor()).to_problem(X, known(model))
    assert [columns for columns, _ in problem.pieces()] == [[0, 1], [2]]
    model.fit(X, known(model))
    assert len(made) == 1


@pytest.mark.parametrize(
    "spelt",
    [
        lambda y: np.nan_to_num(y, nan=-1).astype(int),
        lambda y: pd.DataFrame(y).astype("boolean"),
        lambda y: pd.DataFrame(y).astype("Int64"),
        lambda y: np.ma.masked_invalid(y),
        lambda y: {k: list(row) for k, row in enumerate(y) if np.isfinite(row).any()},
        lambda y: 2 * y - 1,
        sparse.csr_array,
    ],
)
def test_the_spelling_of_the_labels_changes_nothing(spelt):
    y = known(LapRLS())
    expected, model = LapRLS().fit(X, y), LapRLS().fit(X, spelt(y))
    assert_array_equal(model.predict(X) == 1, expected.predict(X) == 1)
    assert model.score(X, spelt(y)) == expected.score(X, y)


def test_scores_leave_out_unknown_entries():
    classifier, regressor = (m.fit(X, known(m)) for m in (LapRLS(gamma_a=0.1), LapRLSRegressor()))
    is_wrong = (classifier.predict(X) != LABELS) & IS_KNOWN
    assert_array_equal(classifier.overruled_, is_wrong.any(axis=1))
    expected = 1 - classifier.overruled_.sum() / classifier.labeled_.sum()
    assert classifier.score(X, known(classifier)) == pytest.approx(expected) != 1
    assert regressor.score(X, TARGETS) == pytest.approx(r2_score(TARGETS, regressor.predict(X)))
    assert not classifier.labeled_[classifier.suggest_labels(3)].any()


@pytest.mark.parametrize("scoring", ["f1_macro", "r2"])
def test_a_search_scores_the_known_entries(scoring):
    model, measure = (
        (LapRLS(), f1_score) if scoring == "f1_macro" else (LapRLSRegressor(), r2_score)
    )
    y, folds = known(model), LabeledKFold(2)
    search = LabeledSearchCV(model, {}, cv=folds, scoring=scoring).fit(X, y)
    is_tested = np.isin(np.arange(70), next(folds.split(X, y))[1])
    found = model.fit(X, y, sample_weight=~is_tested).transduction_
    rows = (IS_KNOWN & is_tested[:, None]).T
    expected = np.mean([measure(y[own, k], found[own, k]) for k, own in enumerate(rows)])
    assert search.cv_results_["split0_test_score"] == pytest.approx([expected])


def test_shares_probabilities_features_and_compression_go_by_label():
    y = known(LapRLS())
    model = LapRLS(class_prior=[0.1, 0.5, 0.8]).fit(X, y)
    assert_allclose(model.transduction_.mean(axis=0), [0.1, 0.5, 0.8])
    tuned = LapRLSCV(**ONE_CANDIDATE).fit(X, y)
    assert_array_equal(tuned.predict_proba(X) > 0.5, tuned.predict(X))
    noisy = np.c_[X, np.random.default_rng(1).normal(size=(70, 3))]
    assert_array_equal(LapMCMSelector(n_features=3).fit(noisy, y).get_support(True), [0, 1, 2])
    regressor = TFMCMRegressor().fit(X, known(TFMCMRegressor()))
    assert_allclose(regressor.compress(tol=0.1).predict(X), regressor.predict(X), atol=0.1)


def test_a_label_that_no_known_row_has_is_never_predicted():
    for model in (LapRLS(), LapMCM(), LapSVM(), TFMCM(), MCM()):
        assert not model.fit(X, known(model) * [1, 0, 1]).predict(X)[:, 1].any()


def test_hiding_keeps_whole_rows():
    hidden = hide_labels(LABELS, share=0.1, random_state=0)
    is_kept = np.isfinite(hidden).any(axis=1)
    assert is_kept.sum() == 7
    assert_array_equal(hidden[is_kept], LABELS[is_kept])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (LapRLS(), 2 * LABELS, "must say with 0 and 1"),
        (LapRLS(class_weight="balanced"), LABELS, "class_prior"),
        (LapRLS(class_prior=[0.5, 0.5]), LABELS, "each of the 3 columns"),
        (LapRLSRegressor(), TARGETS * [1, np.nan, 1], r"columns \[1\] of y are all unknown"),
        (LapRLSRegressor(), TARGETS.T, "inconsistent numbers of samples"),
    ],
)
def test_faults_are_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.parametrize("joint", [False, True])
def test_trend_filter_takes_weights_and_several_signals(joint):
    graph, weights = KNNGraph().build(X), np.linspace(0, 2, 70)
    signals = np.where(IS_KNOWN, TARGETS / [1, 10, 1], np.nan)

    def objective(F):
        squares = cp.multiply(weights[:, None] * IS_KNOWN, cp.square(F - np.nan_to_num(signals)))
        jumps = cp.norm(graph.difference() @ F, 2 if joint else 1, axis=1)
        return cp.sum(squares) / 2 + 0.05 * cp.sum(jumps)

    optimum = cp.Problem(cp.Minimize(objective(cp.Variable((70, 3))))).solve("CLARABEL")
    filtered = trend_filter(signals, graph, 0.05, weights=weights, joint=joint)
    assert objective(cp.Constant(filtered)).value == pytest.approx(optimum, rel=1e-6)
