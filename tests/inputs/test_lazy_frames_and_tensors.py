"""Lazy frames and PyTorch tensors give the model of the same values in an array."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_moons

from lapmcm import AutoClassifier, AutoRegressor, GraphSelector, LapRLS, trend_filter
from lapmcm.graph import Graph, KNNGraph
from lapmcm.model_selection import LabeledSearchCV, hide_labels

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
POINTS, TRUTH = make_moons(40, noise=0.1, random_state=0)
X = np.round(32 * POINTS) / 32  # Every value is exact in bfloat16.
Y = hide_labels(TRUTH, per_class=4, random_state=0)
WEIGHTS = 1 + np.arange(40) % 4 / 4
ADJACENCY = KNNGraph(weights="binary").build(X).adjacency.toarray()
MODELS = {
    "plain": LapRLS(),
    "auto": AutoClassifier(n_kernels=4),
    "regressor": AutoRegressor(n_kernels=4),
    "search": LabeledSearchCV(LapRLS(), {}, cv=2),
}
CONVERSIONS = {
    "requires_grad": lambda tensor: tensor.requires_grad_(),
    "bfloat16": lambda tensor: tensor.bfloat16(),
    "float16": lambda tensor: tensor.half(),
    "coo": lambda tensor: tensor.bfloat16().to_sparse().requires_grad_(),
    "csr": lambda tensor: tensor.half().to_sparse_csr() if tensor.ndim == 2 else tensor,
    "rows": lambda tensor: list(tensor.requires_grad_()),
}


def compute_outputs(model, X, **options):
    return getattr(model, "decision_function", model.predict)(X, **options)


@pytest.mark.parametrize("name", MODELS)
def test_lazy_frame_equals_its_collected_frame(name):
    frame = pl.DataFrame(X, schema=["a", "b"])
    y = np.where(Y < 0, np.nan, Y)
    expected = compute_outputs(clone(MODELS[name]).fit(frame, y), frame)
    model = clone(MODELS[name]).fit(frame.lazy(), y)
    assert_array_equal(compute_outputs(model, frame.lazy()), expected)
    assert model.score(frame.lazy(), y) == model.score(frame, y)
    assert model.feature_names_in_.tolist() == ["a", "b"]


def test_selector_and_builder_take_a_lazy_frame():
    frame = pl.DataFrame(X, schema=["a", "b"])
    selector = GraphSelector(n_features=1)
    assert_array_equal(selector.fit_transform(frame.lazy(), Y), selector.fit_transform(frame, Y))
    assert_array_equal(KNNGraph().build(frame.lazy()).edges(), KNNGraph().build(X).edges())


@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("name", MODELS)
def test_tensors_equal_arrays(name, conversion):
    torch = pytest.importorskip("torch")
    arrays = [X, np.where(Y < 0, np.nan, Y), WEIGHTS, ADJACENCY]
    tensors = [CONVERSIONS[conversion](torch.tensor(array)) for array in arrays]
    if conversion in ("coo", "csr"):  # The automatic learners scale sparse rows differently.
        arrays[0] = sparse.csr_array(X)
    outputs = []
    for rows, y, weights, adjacency in arrays, tensors:
        model = clone(MODELS[name]).fit(rows, y, weights, adjacency=adjacency)
        linked = compute_outputs(model, rows, links=adjacency)
        outputs.append(np.r_[compute_outputs(model, rows), linked, model.score(rows, y, weights)])
    assert_allclose(*outputs, atol=1e-5)


def test_edge_tensors_keep_the_largest_parallel_weight():
    torch = pytest.importorskip("torch")
    edge_index = torch.tensor([[0, 0, 1, 2], [1, 1, 2, 3]])
    weights = torch.tensor([0.5, 0.25, 1.0, 2.0], dtype=torch.bfloat16, requires_grad=True)
    for graph in (
        Graph((edge_index, weights)),
        Graph.from_edges(edge_index, weights),
        Graph(torch.sparse_coo_tensor(edge_index, weights, (4, 4))),
    ):
        assert_array_equal(graph.edges()[2], [0.5, 1.0, 2.0])
        signal = torch.tensor([0.0, 1.0, 2.0, 3.0], requires_grad=True)
        assert_allclose(trend_filter(signal, graph, 0.1), trend_filter(np.arange(4), graph, 0.1))
