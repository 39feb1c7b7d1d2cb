import cvxpy as cp
import numpy as np
import pytest
from cases import agreeing, clarabel_optimum, log_uniform, peak_bytes
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

from lapmcm import LapMCMSelector
from lapmcm.exceptions import SaturationWarning
from lapmcm.model_selection import hide_labels
from lapmcm.problems import Laplacian, TrendFilter


def wide(seed, n_rows=30, n_features=200, n_classes=2):
    """Feature k marks class k, and the others are noise."""
    X, y = (
        np.random.default_rng(seed).normal(size=(n_rows, n_features)),
        np.arange(n_rows) % n_classes,
    )
    X[np.arange(n_rows), y] += 4
    return X, y


@pytest.mark.parametrize("seed", range(30))
def test_the_working_set_solver_agrees_with_cvxpy(seed):
    random, (X, y) = np.random.default_rng(seed), wide(seed, n_features=[5, 200][seed % 6 > 0])
    X[:, -1], X[:, -2] = X[:, 0], 3.0
    y = hide_labels(y, per_class=int(random.choice([1, 5, 15])), random_state=seed)
    C = log_uniform(random, 0.1, 1e3)
    model = LapMCMSelector(
        C=C,
        alpha=min(C, 10) * log_uniform(random, 0.003, 3),
        gamma_i=random.choice([0, 0.1, 10]),
        regularizer=[Laplacian(), Laplacian(2, normalized=True), TrendFilter()][seed % 3],
    )
    result = model.fit(sparse.csr_array(X) if seed % 4 == 0 else X, y).result_
    assert (result.solver, result.status) == ("working-set", "optimal")
    assert result.objective == agreeing(clarabel_optimum(model.to_cvxpy(X, y)))


def test_it_is_the_formula_with_exact_zeros():
    X, y = wide(0)
    model = LapMCMSelector(C=10, alpha=0.3, gamma_i=1).fit(X, np.where(np.arange(30) < 20, y, -1))
    w, b, h, q = cp.Variable(200), cp.Variable(), cp.Variable(), cp.Variable(20)
    margins = cp.multiply(2 * y[:20] - 1, X[:20] @ w + b)
    cost = h**2 / 2 + 10 / 40 * cp.sum_squares(q) + 0.3 * cp.norm1(w)
    cost += cp.sum_squares(model.graph_.difference() @ X @ w) / 30
    optimum = clarabel_optimum(cp.Problem(cp.Minimize(cost), [margins <= h, margins + q >= 1]))
    assert model.result_.objective == agreeing(optimum)
    assert ((model.coef_ != 0) == (np.abs(w.value) > 1e-7)).all()
    assert (model.get_support() == (model.coef_ != 0)).all()
    by_cvxpy = LapMCMSelector(**model.get_params() | {"solver": "cvxpy"})
    assert (
        by_cvxpy.fit(X, np.where(np.arange(30) < 20, y, -1)).get_support() == model.get_support()
    ).all()


def test_it_finds_the_marker_of_each_class_in_a_pipeline():
    X, y = wide(0, n_rows=60, n_classes=3)
    pipeline = make_pipeline(LapMCMSelector(n_features=3), SVC()).fit(X, y)
    assert pipeline[0].get_support(indices=True).tolist() == [0, 1, 2]
    assert pipeline.score(*wide(1, n_classes=3)) > 0.9


def test_beyond_saturation_the_nearest_to_entering_fill_up():
    X, y = wide(0)
    with pytest.warns(SaturationWarning, match="saturates"):
        model = LapMCMSelector(n_features=60, gamma_i=0).fit(X, y)
    chosen, used = model.get_support(), model.coef_ != 0
    net = (2 * y - 1) * (model.result_.multipliers["loss"] - model.result_.multipliers["bound"])[
        :, 0
    ]
    assert used.sum() <= 30 < chosen.sum() == 60
    assert chosen[used].all()
    assert np.abs(net @ X)[chosen].min() > np.abs(net @ X)[~chosen].max()


def test_memory_is_linear_in_the_features():
    X, y = wide(0, n_features=50_000)
    peak = peak_bytes(LapMCMSelector().fit, X, y)
    assert peak < 10 * X.nbytes


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"alpha": 1, "n_features": 2}, "not both"),
        ({"n_features": 201}, "200"),
        ({"solver": "newton"}, "needs a kernel"),
    ],
)
def test_bad_parameters_are_named(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        LapMCMSelector(**parameters).fit(*wide(0))
