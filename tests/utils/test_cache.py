import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.preprocessing import FunctionTransformer

from lapmcm._utils import Cache, collecting, fingerprint, warn
from lapmcm.graph import Graph, KNNGraph
from lapmcm.problems import Laplacian


def long_array(middle):
    return np.r_[np.zeros(2000), middle, np.zeros(2000)]


@pytest.mark.parametrize(
    "make",
    [
        long_array,
        lambda k: np.zeros(4).reshape(k, -1),
        lambda k: FunctionTransformer(kw_args={"w": long_array(k)}),
        lambda k: pd.Series([1, 2], [0, k]),
        lambda k: sparse.csr_array(np.diag([1, k])),
        lambda k: Graph(k * (1 - np.eye(3))),
        lambda k: Laplacian(graph=KNNGraph(k)),
        lambda k: [[1] * k, [1] * (3 - k)],
        np.random.RandomState,
    ],
)
def test_a_fingerprint_follows_the_content_alone(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))
    assert fingerprint(make(1)).is_complete


def test_a_users_code_is_reused_only_within_a_call():
    first, key = Cache(), [KNNGraph(), lambda: 0]
    assert first.lookup("own", key, lambda: 1) == first.lookup("own", key, lambda: 2) == 1
    first.lookup("built in", key[0], lambda: 1)
    second = first.for_next_call()
    assert second.lookup("own", key, lambda: 2) == 2
    assert second.lookup("built in", key[0], lambda: 2) == 1


def test_the_least_recently_used_goes_first():
    cache, made = Cache(), []
    for key in "abacab":
        cache.lookup("kind", key, lambda key=key: made.append(key), capacity=2)
    assert made == [*"abcb"]


def test_a_cached_value_repeats_its_warning():
    cache = Cache()
    with collecting() as diagnostics:
        for _ in range(2):
            cache.lookup("kind", 0, lambda: warn("careful"))
    assert [each.message for each in diagnostics] == ["careful"] * 2


def test_lookup_does_not_fingerprint_a_fingerprint(monkeypatch):
    cache = Cache()
    key = fingerprint(KNNGraph())
    cache.lookup("graph", KNNGraph(), lambda: 1)
    monkeypatch.delattr("lapmcm._utils._cache.fingerprint")
    assert cache.holds("graph", key)
    assert cache.lookup("graph", key, lambda: 2) == 1


def test_copy_does_not_evict_entries_of_original():
    original = Cache()
    original.lookup("kind", "a", lambda: 1, capacity=2)
    duplicate = original.copy()
    for key in "abc":
        duplicate.lookup("kind", key, lambda: 2, capacity=2)
    assert original.holds("kind", "a") and not duplicate.holds("kind", "a")
    assert not original.holds("kind", "c")


def test_a_pickle_starts_empty():
    (cache := Cache()).lookup("kind", 0, lambda: 1)
    assert pickle.loads(pickle.dumps(cache)).lookup("kind", 0, lambda: 2) == 2
