"""The offset step on a batch of fits."""

import cProfile
import pstats

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_blobs

from lapmcm import LapRLS
from lapmcm._inputs import read_class_targets
from lapmcm.graph import KNNGraph
from lapmcm.model_selection import hide_labels
from lapmcm.postprocessing import _balance, compute_unreached_shifts, find_share_offsets
from lapmcm.postprocessing._normalized_cut import NormalizedCut

ROW_COUNT = 120


def create_batch(class_count, fit_count=6, is_multilabel=False):
    """Return decisions, labels and a graph. Most fits are flat; 1 has ties, and 2 is zero."""
    X, truth = make_blobs(ROW_COUNT, 4, centers=class_count, cluster_std=3, random_state=0)
    y = hide_labels(truth, per_class=3, random_state=0)
    if is_multilabel:
        y = np.where(y[:, None] < 0, np.nan, y[:, None] == np.arange(class_count))
    labels = read_class_targets(y, ROW_COUNT, None, "auto", None)
    column_count = labels.values.shape[1]
    random = np.random.default_rng(0)
    signs = np.where(truth[:, None] == np.arange(class_count)[-column_count:], 1.0, -1.0)
    decisions = signs + 0.5 * random.normal(size=(fit_count, *signs.shape))
    decisions[1] = decisions[1].round()
    decisions[:-1] = 0.02 * decisions[:-1] + 0.1 * random.normal(
        size=(fit_count - 1, 1, column_count)
    )
    decisions[:, labels.rows] = labels.values
    decisions[2] = 0.0
    return decisions, labels, KNNGraph(8).build(X)


@pytest.mark.parametrize(("class_count", "is_multilabel"), [(2, False), (4, False), (3, True)])
@pytest.mark.parametrize("parameters", [{}, {"balance": True}, {"class_prior": "labels"}], ids=str)
def test_batch_offsets_equal_single_fit_offsets(class_count, is_multilabel, parameters):
    decisions, labels, graph = create_batch(class_count, is_multilabel=is_multilabel)
    compute_offsets = LapRLS(**parameters)._compute_offsets
    offsets = compute_offsets(decisions, labels, graph)
    expected = np.vstack([compute_offsets(fit[None], labels, graph) for fit in decisions])
    assert offsets.shape == (len(decisions), decisions.shape[2])
    assert offsets.any(axis=1).sum() >= 3
    assert_allclose(offsets, expected, atol=1e-14)


@pytest.mark.parametrize(
    ("class_count", "parameters", "expected"),
    [
        (2, {}, [-0.0506611]),
        (2, {"balance": True}, [-0.04242346]),
        (2, {"class_prior": "labels"}, [-0.04216318]),
        (3, {"balance": True}, [-0.32858887, -0.25787437, -0.21043981]),
        (3, {"class_prior": "labels"}, [-0.06556341, 0.0006582, 0.06490521]),
    ],
)
def test_offsets_match_recorded_values(class_count, parameters, expected):
    offsets = LapRLS(**parameters)._compute_offsets(*create_batch(class_count))
    assert_allclose(offsets[0], expected, atol=1e-8)


def test_offsets_do_not_depend_on_chunk_size(monkeypatch):
    batch = create_batch(4)
    expected = LapRLS()._compute_offsets(*batch)
    monkeypatch.setattr(_balance, "MAX_CHUNK_ENTRY_COUNT", 1)
    assert_allclose(LapRLS()._compute_offsets(*batch), expected, atol=1e-14)


@pytest.mark.parametrize("class_count", [2, 6])
@pytest.mark.parametrize("class_prior", [None, "uniform"])
def test_further_fits_add_few_python_calls(class_count, class_prior):
    decisions, labels, graph = create_batch(class_count)
    call_counts = []
    for fit_count in (1, 21):
        profile = cProfile.Profile()
        batch = decisions[[0] * fit_count]
        profile.runcall(LapRLS(class_prior=class_prior)._compute_offsets, batch, labels, graph)
        call_counts.append(pstats.Stats(profile).total_calls)
    assert call_counts[1] - call_counts[0] < 20


@pytest.mark.parametrize("class_count", [2, 4])
def test_sweep_agrees_with_cut_of_each_partition(class_count):
    graph = create_batch(class_count)[2]
    cut = NormalizedCut(graph, np.ones(ROW_COUNT, dtype=bool), pseudo_node_count=2)
    scores = np.random.default_rng(0).normal(size=(2, ROW_COUNT, class_count))
    codes = np.array([1, 0])
    steps, cuts = cut.sweep(scores, codes)
    assert steps.shape == (2, ROW_COUNT)
    for index, code in enumerate(codes):
        shifted_scores = scores[index] + steps[index, :, None, None] * np.eye(class_count)[code]
        assert_allclose(cuts[index], cut.evaluate(shifted_scores))


def test_cut_sums_leaving_share_of_each_class():
    decisions, labels, graph = create_batch(4)
    is_unlabeled = ~labels.mask
    adjacency = graph.adjacency.toarray()[np.ix_(is_unlabeled, is_unlabeled)]
    scores = decisions[-1:, is_unlabeled]
    members = np.eye(4, dtype=bool)[scores[0].argmax(axis=1)].T
    expected = sum(adjacency[rows][:, ~rows].sum() / adjacency[rows].sum() for rows in members)
    assert_allclose(NormalizedCut(graph, is_unlabeled).evaluate(scores), [expected])


def test_share_offsets_give_class_sizes_and_preserve_input():
    decisions = np.random.default_rng(0).normal(size=(3, 2, 200)).T.swapaxes(0, 1)
    original = decisions.copy()
    offsets = find_share_offsets(decisions, np.array([0.8, 0.1, 0.1]))
    assert_array_equal(decisions, original)
    for codes in (decisions + offsets[:, None]).argmax(axis=2):
        assert_allclose(np.bincount(codes), [160, 20, 20], atol=1)


def test_unreached_shifts_take_fit_axis():
    X, cluster = make_blobs([30, 30, 20], centers=[[0, 0], [30, 0], [60, 0]], random_state=0)
    labels = read_class_targets(np.where(cluster < 2, cluster, -1), len(X), None, "auto", None)
    graph = KNNGraph(8).build(X)
    decisions = np.random.default_rng(0).normal(size=(len(X), 4, 3))
    shifts = compute_unreached_shifts(X, decisions, graph, labels)
    assert shifts[cluster == 2].all()
    for index in range(4):
        expected = compute_unreached_shifts(X, decisions[:, index], graph, labels)
        assert_allclose(shifts[:, index], expected)
