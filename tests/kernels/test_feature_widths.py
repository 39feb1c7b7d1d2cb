"""One RBF width for each feature."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import make_classification

from lapmcm import TFMCM, LapRLS, LapRLSCV, LapRLSRegressor
from lapmcm.graph import RadiusGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels

WIDTHS = np.array([0.5, 0.0, 0.02, 0.1])
ROWS, CLASSES = make_classification(70, 4, n_redundant=0, random_state=0)
X, NEW_ROWS = ROWS[:60], ROWS[60:]
Y = hide_labels(CLASSES[:60], per_class=6, random_state=0)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("learner", "rank"), [(LapRLS, "auto"), (TFMCM, "auto"), (LapRLS, 60)])
def test_widths_equal_scaled_features(learner, rank, container, reloaded):
    model = reloaded(learner(gamma=WIDTHS, rank=rank, gamma_a=1e-3).fit(container(X), Y))
    expected = learner(gamma=1.0, rank=rank, gamma_a=1e-3).fit(X * np.sqrt(WIDTHS), Y)
    decisions = expected.decision_function(NEW_ROWS * np.sqrt(WIDTHS))
    assert_allclose(model.decision_function(container(NEW_ROWS)), decisions, atol=1e-5)
    assert_allclose(model.gamma_, WIDTHS)
    assert_allclose(model.predict_proba(container(NEW_ROWS)).sum(axis=1), 1)


def test_equal_widths_equal_one_width():
    y = np.where(Y < 0, np.nan, X[:, 0])
    expected, model = (
        LapRLSRegressor(gamma=gamma, graph=RadiusGraph(1.5)).fit(X, y) for gamma in (0.3, [0.3] * 4)
    )
    assert_allclose(model.predict(NEW_ROWS, True), expected.predict(NEW_ROWS, True))


def test_named_widths_are_matched_to_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    widths = pd.Series(WIDTHS, frame.columns)[::-1]
    for gamma in (widths, widths.to_dict()):
        assert_allclose(LapRLS(gamma=gamma).fit(frame, Y).gamma_, WIDTHS)


def test_searches_take_arrays_as_candidates():
    candidates = [0.2, WIDTHS, WIDTHS[::-1]]
    model = LapRLS(gamma_a=1e-3, gamma_i=100)
    losses = [
        LabeledSearchCV(model, {"gamma": grid}, cv=3).fit(X, Y).cv_results_["mean_test_loss"]
        for grid in (candidates, *([gamma] for gamma in candidates))
    ]
    assert_allclose(losses[0], np.concatenate(losses[1:]))
    options = {"gamma_a": 1e-3, "gamma_i": 100}
    together = LapRLSCV(gamma=candidates, **options).fit(X, Y)
    alone = LapRLSCV(gamma=[together.best_params_["gamma"]], **options).fit(X, Y)
    assert together.best_score_ == alone.best_score_


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"gamma": [1.0, 2.0]}, r"shape \(2,\).*each of the 4 features"),
        ({"gamma": [1.0, -1.0, 1.0, 1.0]}, "non-negative"),
        ({"gamma": np.zeros(4)}, "not all 0"),
        ({"gamma": {"a": 1.0}}, r"keys \['a'\]"),
        ({"gamma": WIDTHS, "kernel": "poly"}, "only with kernel='rbf'"),
    ],
)
def test_invalid_widths_raise(parameters, message):
    with pytest.raises(ValueError, match=message):
        LapRLS(**parameters).fit(X, Y)
