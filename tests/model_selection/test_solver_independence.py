"""A search's scores do not depend on the solver, even where a candidate is nearly constant."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from lapmcm import LapRLS
from lapmcm.model_selection import LabeledSearchCV
from lapmcm.problems import HuberEdges, Regularizer, TrendFilter
from lapmcm.solvers import _scheduler
from lapmcm.solvers._costs import CostModel, Method

CLASSES = (np.arange(60) % 3 == 0).astype(int)
X = np.random.default_rng(0).normal(size=(60, 4)) + CLASSES[:, None]
Y = np.where(np.arange(60) < 30, CLASSES, -1)


class SteepestEdge(Regularizer):
    def expression(self, f, graph):
        return graph.n_nodes * cp.norm_inf(graph.difference() @ f)


@pytest.fixture(autouse=True)
def _force_batches(monkeypatch):
    monkeypatch.setattr(CostModel, "select_method", lambda *_, **__: Method.BATCHED)
    monkeypatch.setattr(CostModel, "count_interior_point", lambda *_: np.inf)


def search_with_both_solvers(term, grid, key, **options):
    models = (LapRLS(regularizer=term, solver=name) for name in ("splitting", "interior-point"))
    searches = (LabeledSearchCV(model, grid, cv=3, refit=False, **options) for model in models)
    return [search.fit(X, Y).cv_results_[key] for search in searches]


@pytest.mark.parametrize(
    ("term", "grid"),
    [(TrendFilter(), {"gamma_i": [1e3, 1e5]}), (HuberEdges(), {"gamma_a": [1e5, 1e7]})],
)
def test_constant_fit_has_chance_auc(term, grid):
    for scores in search_with_both_solvers(term, grid, "mean_test_score", scoring="roc_auc"):
        assert scores.tolist() == [0.5, 0.5]


def test_nearly_constant_fit_keeps_its_order():
    grid = {"gamma_a": [1e-3], "gamma_i": [1e5, 1e6, 3e6]}
    batch, exact = search_with_both_solvers(
        HuberEdges(), grid, "mean_test_score", scoring="roc_auc"
    )
    assert exact.min() > 0.7
    assert_allclose(batch, exact, atol=1e-12)


def test_maximum_norm_has_losses_of_exact_fits():
    grid = {"gamma_a": [1e-6, 1e-4], "gamma_i": [0.1, 3.0]}
    assert_allclose(*search_with_both_solvers(SteepestEdge(), grid, "mean_test_loss"), atol=0.005)


def test_rounds_of_all_folds_are_one_batch(monkeypatch):
    sizes = []
    solve_batch = _scheduler.solve_by_splitting
    monkeypatch.setattr(
        _scheduler,
        "solve_by_splitting",
        lambda batch, *rest: sizes.append(len(batch)) or solve_batch(batch, *rest),
    )
    term = TrendFilter() - 0.3 * HuberEdges(1.0)
    losses = search_with_both_solvers(term, {"gamma_i": [0.3, 1.0]}, "mean_test_loss")
    assert sizes[0] == 6
    assert_allclose(*losses, atol=0.005)
