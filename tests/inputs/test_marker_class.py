"""A class that marks the unlabelled rows is an error, and a real imbalanced class is not."""

import numpy as np
import pytest
from sklearn.datasets import make_blobs, make_classification, make_moons

from lapmcm import MCM, AutoClassifier, LapRLS, PoissonClassifier
from lapmcm.exceptions import InputWarning
from lapmcm.model_selection import LabeledSearchCV, hide_labels

pytestmark = [
    pytest.mark.filterwarnings("error::lapmcm.exceptions.InputWarning"),
    pytest.mark.filterwarnings("ignore::lapmcm.exceptions.CollapseWarning"),
]
X, TRUTH = make_moons(160, noise=0.07, random_state=0)
Y = hide_labels(TRUTH, per_class=5, random_state=0)
ESTIMATORS = [
    LapRLS(),
    MCM(),
    PoissonClassifier(),
    AutoClassifier(n_kernels=2),
    LabeledSearchCV(LapRLS(), {}, cv=2),
]


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)
def test_zero_marker_and_positive_only_labels_raise(estimator):
    with pytest.raises(ValueError, match=r"94% of them as 0.*unlabeled=0"):
        estimator.fit(X, Y + 1)
    with pytest.raises(ValueError, match=r"as -1.*only one class has labels"):
        estimator.fit(X, np.where(Y == 1, 1, -1))


@pytest.mark.parametrize(("marker", "per_class"), [(0, 1), (0, 25), (0, 50), (3, 25), ("x", 5)])
def test_marker_raises_until_it_is_named(marker, per_class):
    y = hide_labels(TRUTH, per_class=per_class, random_state=0)
    names = np.array([1, 2, marker])
    with pytest.raises(ValueError, match=f"unlabeled={marker!r}"):
        LapRLS().fit(X, names[y])
    assert LapRLS(unlabeled=marker).fit(X, names[y]).labeled_.sum() == 2 * per_class
    assert len(LapRLS(unlabeled=None).fit(X, names[y]).classes_) == 3


def test_interspersed_binary_class_warns():
    with pytest.warns(InputWarning, match="only one class has labels"):
        LapRLS().fit(X, 1 * (Y == 1))


@pytest.mark.parametrize("names", [(-1, 1), (0, 1), (0, 1, 2)])
def test_imbalanced_classes_are_accepted(names):
    sizes = [190, 10, 10][: len(names)]
    centers = 2.5 * np.eye(3)[: len(names)]
    rows, codes = make_blobs(sizes, centers=centers, random_state=0)
    assert LapRLS().fit(rows, np.array(names)[codes]).classes_.tolist() == list(names)


def test_classes_with_weak_features_are_accepted():
    rows, codes = make_classification(200, weights=[0.7], class_sep=0.1, random_state=0)
    assert LapRLS().fit(rows, 2 * codes - 1).labeled_.all()
    grades = np.digitize(rows[:, 0] + np.random.default_rng(0).normal(size=200), [-1.3, 1.3])
    assert LapRLS().fit(rows[:, :2], grades).labeled_.all()
