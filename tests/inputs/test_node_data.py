"""What else is known of the rows reaches the terms."""

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_moons
from sklearn.model_selection import GridSearchCV

from lapmcm import (
    LapMCM,
    LapRLS,
    LapRLSCV,
    check_regularizer,
    compare_learners,
    compare_solvers,
    load,
    save,
    testing,
)
from lapmcm.fitting import read_inputs
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import LabeledKFold, LabeledSearchCV, hide_labels
from lapmcm.problems import Laplacian, QuadraticRegularizer, Regularizer

pytestmark = pytest.mark.filterwarnings("ignore::lapmcm.exceptions.UnreachedWarning")
X, TRUTH = make_moons(60, noise=0.15, random_state=0)
Y, GROUP = hide_labels(TRUTH, per_class=6, random_state=0), 1 * (X[:, 0] > 0.5)


class Fair(Regularizer):
    def expression(self, f, graph):
        g = graph.node_data["group"]
        return cp.square((g / g.sum() - (1 - g) / (1 - g).sum()) @ f)


class MustLink(QuadraticRegularizer):
    def operator(self, graph):
        first, second = graph.node_data["pairs"].nonzero()
        rows = sparse.eye_array(graph.n_nodes, format="csr")
        return rows[first] - rows[second]


class ByFeature(QuadraticRegularizer):
    def operator(self, graph):
        return sparse.diags_array(np.exp(-np.abs(graph.difference() @ graph.features[:, 0]))) @ (
            graph.difference()
        )


def fair(**options):
    return LapMCM(extra_terms={"fair": 1e3 * Fair(**options)}, balance=False)


def disparity(model):
    scores = model.decision_function(X)
    return abs(scores[GROUP == 1].mean() - scores[GROUP == 0].mean())


@pytest.mark.parametrize("graph", [None, KNNGraph(3)], ids=repr)
def test_a_term_reads_it(graph):
    model = fair(graph=graph).fit(X, Y, node_data={"group": GROUP})
    assert disparity(model) < 0.01 < 0.3 < disparity(LapMCM().fit(X, Y))


def test_pairs_are_a_sparse_matrix():
    rows = [np.flatnonzero((Y < 0) & (k == TRUTH))[0] for k in (0, 1)]
    pairs = sparse.coo_array(([1], (rows[:1], rows[1:])), (60, 60))
    model = LapRLS(regularizer=Laplacian() + 1e4 * MustLink()).fit(X, Y, node_data={"pairs": pairs})
    assert np.ptp(model.decision_function(X[rows])) < 0.01


def test_a_term_reads_the_features():
    edges = (graph := KNNGraph().build(X)).edges()
    factors = np.exp(-2 * np.abs(graph.difference() @ X[:, 0]))
    weighted = sparse.coo_array((edges[2] * factors, edges[:2]), (60, 60))
    expected = LapRLS(gamma_i=10).fit(X, Y, adjacency=weighted + weighted.T)
    model = LapRLS(gamma_i=10, regularizer=ByFeature()).fit(X, Y)
    assert_allclose(model.decision_function(X), expected.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    "given",
    [
        {"group": GROUP.tolist()},
        {"group": dict(enumerate(GROUP))},
        *(frame({"group": GROUP}) for frame in (pd.DataFrame, pl.DataFrame, pa.table)),
    ],
)
def test_its_form_changes_nothing(given):
    expected = fair().fit(X, Y, node_data={"group": GROUP}).decision_function(X)
    assert_allclose(fair().fit(X, Y, node_data=given).decision_function(X), expected)


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"group": GROUP[:12]}, ValueError, r"node_data\['group'\] has shape \(12,\).* 60 rows"),
        ({"Group": GROUP}, (KeyError, ValueError), r"has no 'group', only \['Group'\]"),
        (GROUP, TypeError, "must be a dict"),
    ],
)
def test_faults_are_named(given, error, message):
    with pytest.raises(error, match=message):
        fair().fit(X, Y, node_data=given)


def test_it_survives_searches_comparisons_and_saving(tmp_path):
    given = {"node_data": {"group": GROUP}}
    search = LabeledSearchCV(fair(), {"C": [1, 10]}, cv=2).fit(X, Y, **given)
    assert disparity(search) < 0.01
    tuned = LapRLSCV(regularizer=Laplacian() + 1e6 * Fair(), balance=False).fit(X, Y, **given)
    assert disparity(tuned) < 0.01
    rows = compare_solvers(fair(), X, Y, solvers=["newton", "clarabel"], **given).rows
    assert_array_equal([row.agreement for row in rows], 1)
    save(search, tmp_path / "model")
    assert disparity(load(tmp_path / "model")) == disparity(search)


def test_scikit_learn_slices_a_frame():
    search = GridSearchCV(fair(), {"C": [1]}, cv=LabeledKFold(2), error_score="raise")
    assert disparity(search.fit(X, Y, node_data=pd.DataFrame({"group": GROUP}))) < 0.01


def test_check_regularizer_supplies_it(monkeypatch):
    some = list(testing._cases())[::5]  # Node data reaches every learner in the same way.
    monkeypatch.setattr(testing, "_cases", lambda: some)
    check_regularizer(Fair())
    check_regularizer(MustLink(), lambda X: {"pairs": sparse.eye_array(len(X), k=7)})


#: Each entry is the product of its two rows' first features, so any slice can be verified.
PRODUCTS = np.outer(X[:, 0], X[:, 0])


class CheckedPairs(QuadraticRegularizer):
    def operator(self, graph):
        expected = np.outer(graph.features[:, 0], graph.features[:, 0])
        assert_allclose(sparse.csr_array(graph.node_data["pairs"]).toarray(), expected)
        return graph.difference()


@pytest.mark.parametrize("container", [np.array, sparse.coo_matrix, pd.DataFrame, pl.DataFrame])
def test_pair_matrix_is_sliced_on_both_axes(container):
    node_data = {"pairs": container(PRODUCTS)}
    estimator = LapRLS(extra_terms={"pairs": CheckedPairs()})
    options = {"per_class": 3, "n_draws": 1, "test_size": 0.2, "random_state": 0}
    comparison = compare_learners(estimator, X, TRUTH, node_data=node_data, **options)
    assert [trial.note for trial in comparison.trials] == [""]
    inputs = read_inputs(estimator, X, Y, node_data=node_data)
    sliced = inputs.dataset.labeled_only(inputs.labels)[0].node_data["pairs"]
    assert_allclose(sparse.csr_array(sliced).toarray(), PRODUCTS[Y >= 0][:, Y >= 0])


@pytest.mark.parametrize("has_named_columns", [True, False])
def test_pair_frame_is_aligned_on_both_axes(has_named_columns):
    names = [f"row {index}" for index in range(60)]
    pairs = pd.DataFrame(PRODUCTS, names, names).iloc[::-1, ::-1]
    if has_named_columns:
        pairs = pairs.sort_index(axis=1)
    else:
        pairs.columns = range(60)
    inputs = read_inputs(LapRLS(), pd.DataFrame(X, names), Y, node_data={"pairs": pairs})
    assert_array_equal(inputs.dataset.node_data["pairs"], PRODUCTS)


def test_row_indices_raise_where_rows_are_held_out():
    partners = np.roll(np.arange(60), 7)
    options = {"per_class": 3, "n_draws": 1, "test_size": 0.2}
    with pytest.raises(ValueError, match=r"node_data\['partner'\] holds integers up to 59"):
        compare_learners(LapRLS(), X, TRUTH, node_data={"partner": partners}, **options)
    node_data = {"rank": 1.0 * partners, "group": np.arange(60) // 2, "step": np.arange(60)}
    comparison = compare_learners(LapRLS(), X, TRUTH, node_data=node_data, **options)
    assert [trial.note for trial in comparison.trials] == [""]
