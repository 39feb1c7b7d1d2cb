"""Solves that share a state factorise once, and give what they would give alone."""

import numpy as np
import pytest
from cases import agreeing, cancer
from numpy.testing import assert_allclose
from scipy.linalg import lapack

from lapmcm import TFMCM, LapMCM, LapRLS, LapSVM
from lapmcm.kernels import Factor
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import Data, lapmcm_primal
from lapmcm.solvers import State, solve


@pytest.fixture
def factorisations(monkeypatch):
    calls = []
    for owner, name in [(lapack, "dgetrf"), (Factor, "inverse")]:
        own = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, own=own, **k: calls.append(1) or own(*a, **k))
    return calls


@pytest.mark.parametrize(
    ("model", "grid", "most"),
    [
        (LapMCM(), {"C": [1, 10, 100]}, 1),
        (LapMCM(), {"C": [1, 10], "gamma_i": [1, 10]}, 2 + 1),
        (LapRLS(), {"class_weight": [None, "balanced"]}, 1),
        (LapSVM(), {"intercept_penalty": [0, 1]}, 1),
        (TFMCM(), {"gamma_i": [0.1, 0.2]}, 1),
    ],
)
def test_a_search_factorises_once_for_all_folds_and_losses(model, grid, most, factorisations):
    X, y, _ = cancer()
    search = LabeledSearchCV(model, grid).fit(X, y)
    assert 1 <= len(factorisations) <= most
    alone = model.set_params(**search.best_params_).fit(X, y)
    assert_allclose(search.decision_function(X), alone.decision_function(X), atol=1e-6)


@pytest.mark.parametrize("solver", ["newton", "cg", "interior-point", "interior-cg"])
def test_a_state_is_never_stale(solver):
    X, y, _ = cancer()
    state, random = State(), np.random.default_rng(0)
    first, second = (LapMCM(rank=rank).to_problem(X[:80], y[:80]).data for rank in (10, 20))
    for base, gamma_a, gamma_i in [(first, 1, 1)] * 3 + [
        (first, 1, 9),
        (first, 9, 9),
        (second, 9, 9),
    ]:
        rows = random.choice(80, 30, replace=False)
        data = Data(base.gram, base.graph, rows, np.sign(X[rows, 0]))
        problem = lapmcm_primal(data, C=100, gamma_a=gamma_a / 100, gamma_i=gamma_i)
        shared = solve(problem, solver, state=state)
        assert (shared.status, shared.objective) == ("optimal", agreeing(solve(problem).objective))


def test_a_subclasses_own_fit_ends_the_search(blobs):
    class Marked(LapRLS):
        def fit(self, X, y, sample_weight=None):
            self.marked_ = super().fit(X, y, sample_weight) is self
            return self

    assert LabeledSearchCV(Marked(), {}, cv=2).fit(blobs[0], blobs[2]).marked_
