"""What holds for every model on seeded random data."""

from functools import cache

import numpy as np
import pytest
from cases import SMALL_SEARCH, every_model, outputs, short_name, targets_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor
from sklearn.datasets import make_classification

from lapmcm import GraphSelector, LapMCM, LapMCMCV
from lapmcm.graph import MultiViewGraph
from lapmcm.model_selection import hide_labels

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning")
MODELS = {short_name(model): model for model in every_model()}
#: Every model gets two and three classes, and data with and without ties. The pairs alternate.
MODEL_SEED_PAIRS = [
    (name, seed) for index, name in enumerate(MODELS) for seed in [(0, 3), (1, 2)][index % 2]
]


def random_classes(seed):
    """Two or three classes. Odd seeds give whole numbers, between which distances tie."""
    X, truth = make_classification(
        60, 5, n_informative=3, n_classes=2 + seed // 2 % 2, random_state=seed
    )
    if seed % 2:
        X, kept = np.unique(X.round(), axis=0, return_index=True)
        truth = truth[kept]
    return X, hide_labels(truth, share=0.4, random_state=seed)


@cache
def compute_expected_results(name, seed):
    """Return the outputs and the best score of a fit on the unchanged data."""
    X, y = random_classes(seed)
    model = clone(MODELS[name]).fit(X, targets_for(MODELS[name], y))
    return outputs(model, X), getattr(model, "best_score_", 0)


@pytest.mark.parametrize(("name", "seed"), MODEL_SEED_PAIRS)
def test_the_order_of_the_rows_changes_nothing(name, seed):
    model = clone(MODELS[name])
    X, y = random_classes(seed)
    y, order = targets_for(model, y), np.random.default_rng(seed).permutation(len(y))
    expected, score = compute_expected_results(name, seed)
    assert_allclose(outputs(model.fit(X[order], y[order]), X), expected, atol=1e-3)
    assert getattr(model, "best_score_", 0) == pytest.approx(score)


@pytest.mark.parametrize(
    ("name", "seed"), [pair for pair in MODEL_SEED_PAIRS if not is_regressor(MODELS[pair[0]])]
)
def test_the_names_of_the_classes_change_nothing(name, seed):
    model = clone(MODELS[name])
    X, y = random_classes(seed)
    expected, score = compute_expected_results(name, seed)
    found = outputs(model.fit(X, np.array(["z", "y", "x", None])[y]), X)
    if not isinstance(model, GraphSelector):  # It has no output for each class.
        found = -found if found.ndim == 1 else found[:, ::-1]
    assert_allclose(found, expected, atol=1e-3)
    assert getattr(model, "best_score_", 0) == pytest.approx(score)


@pytest.mark.parametrize(("name", "seed"), MODEL_SEED_PAIRS[1::2])
def test_a_second_fit_repeats_the_first(name, seed):
    X, y = random_classes(seed)
    first, _ = compute_expected_results(name, seed)
    second = outputs(clone(MODELS[name]).fit(X, targets_for(MODELS[name], y)), X)
    assert_array_equal(first, second)


@pytest.mark.parametrize(
    "seeded",
    [
        lambda seed: LapMCM(solver="cd", tol=1e-2, gamma_a=0.1, random_state=seed),
        lambda seed: LapMCM(graph=MultiViewGraph(n_splits=3, random_state=seed)),
        lambda seed: LapMCMCV(C=10, gamma_a=[0.01, 0.1], random_state=seed, **SMALL_SEARCH),
    ],
)
def test_the_seed_alone_decides_what_is_random(seeded):
    X, y = random_classes(2)
    models = [seeded(seed).fit(X, y) for seed in (0, 0, 1)]
    first, same, other = (np.append(m.dual_coef_, getattr(m, "best_score_", 0)) for m in models)
    assert_array_equal(first, same)
    assert (first != other).any()


def wild_features(random, n_rows):
    X = random.standard_t(1, (n_rows, random.integers(1, 5)))
    X *= 10.0 ** random.choice([-300, -150, -30, 0, 30, 150, 290], random.choice([1, X.shape[1]]))
    X[random.random(X.shape) < random.choice([0, 0.8])] = 0
    return X


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("seed", range(12))
def test_no_finite_input_gives_nan(model, seed):
    random = np.random.default_rng(seed)
    X = wild_features(random, n_rows := int(random.integers(6, 30)))
    y = np.r_[0, 1, 0, 1, random.integers(-1, 2, n_rows - 4)]
    try:
        model.fit(X, targets_for(model, y))
    except ValueError as error:
        assert "Scale X" in str(error)
        assert not 1e-100 < np.abs(X).max() < 1e100
    else:
        assert np.isfinite(outputs(model, np.r_[X, 0 * X, -X])).all()
