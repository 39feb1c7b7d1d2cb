import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_diabetes

from lapmcm.model_selection import hide_labels

CODES = np.repeat([0, 1, 2], [60, 37, 3])


@pytest.mark.parametrize(
    ("amount", "counts"), [({"per_class": 2}, [2, 2, 2]), ({"share": 0.1}, [6, 4, 1])]
)
def test_the_kept_labels_are_true_and_cover_each_class(amount, counts):
    y = hide_labels(CODES.astype(np.uint8), **amount, random_state=0)
    assert np.bincount(y[y != -1]).tolist() == counts
    assert_array_equal(y[y != -1], CODES[y != -1])
    assert_array_equal(y, hide_labels(CODES, **amount, random_state=0))


@pytest.mark.parametrize(
    "y", [np.resize([-1, 1], 100), np.resize(["a", "b"], 100), np.linspace(0, 1, 100)]
)
def test_the_marker_is_missing_where_minus_one_would_not_do(y):
    hidden = hide_labels(y, share=0.2, random_state=0)
    assert pd.isna(hidden).sum() == 80
    assert (hidden == y).sum() == 20


@pytest.mark.parametrize(
    ("amount", "cause"),
    [({}, "exactly one"), ({"share": 5}, "at most 1"), ({"per_class": 4}, "smallest class")],
)
def test_impossible_amounts_are_refused(amount, cause):
    with pytest.raises(ValueError, match=cause):
        hide_labels(CODES, **amount)


def test_a_target_in_whole_numbers_keeps_its_share():
    hidden = hide_labels(load_diabetes().target, share=0.05, random_state=0)
    assert np.isfinite(hidden).sum() == 22
