"""Cross-validation that tests on labelled rows only."""

import copy
from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_consistent_length, check_random_state

from lapmcm._inputs import (
    Labels,
    as_array,
    can_stratify,
    check_labels,
    read_any_labels,
    read_groups,
)
from lapmcm._utils import Indices, check_count
from lapmcm.data import Dataset
from lapmcm.fitting import Fold

DEFAULT_FOLD_COUNT = 5


class LabeledKFold(BaseCrossValidator):
    """K folds of the labelled rows; the unlabelled rows are in every training set.

    Scikit-learn's splitters put unlabelled rows in the test sets, where its scorers take −1 for a
    class. With this as ``cv=``, every scorer sees true labels only. Given ``groups``, the
    labelled rows of a group are all in one fold.

    In ``GridSearchCV`` and ``cross_val_score`` the tested rows leave the training set. To hide
    only their labels, as a given graph requires, use :class:`LabeledSearchCV`.

    Parameters
    ----------
    n_splits : int, default=5
    stratify : bool or "auto", default="auto"
        Spread each class evenly over the folds. "auto" does so unless y looks like a regression
        target: it holds fractions, or its values repeat less than twice on average.
    shuffle : bool, default=False
        Deal the rows at random. Giving ``random_state`` or ``n_repeats`` does so too.
    n_repeats : int, default=1
        Deal this many times over.
    random_state : int or RandomState, optional
        An integer gives the same folds on each call.
    unlabeled : object, default="auto"
        Give it the estimator's value. For a regression on whole numbers that include −1, pass None.

    Examples
    --------
    >>> from lapmcm.model_selection import LabeledKFold
    >>> y = [0, 1, -1, -1, 0, 1]
    >>> [tested.tolist() for _, tested in LabeledKFold(2).split(y, y)]
    [[0, 1], [4, 5]]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012 (scikit-learn reads it)

    def __init__(
        self,
        n_splits: int = 5,
        *,
        stratify: bool | str = "auto",
        shuffle: bool = False,
        n_repeats: int = 1,
        random_state: Any = None,
        unlabeled: Any = "auto",
    ) -> None:
        if stratify not in (True, False, "auto"):
            raise ValueError(f"stratify must be True, False or 'auto'; got {stratify!r}.")
        self.n_splits = check_count("n_splits", n_splits, minimum=2)
        self.stratify = stratify
        self.shuffle = shuffle
        self.n_repeats = check_count("n_repeats", n_repeats)
        self.random_state = random_state
        self.unlabeled = unlabeled

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits, over all repeats."""
        return self.n_splits * self.n_repeats

    def _iter_test_indices(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Indices]:
        check_consistent_length(X, y)
        labeled, values = read_any_labels(y, self.unlabeled)
        if values.dtype.kind in "USO":
            check_labels(y, self.unlabeled, classes=True)
        rows = np.flatnonzero(labeled)
        if len(rows) < self.n_splits:
            raise ValueError(
                f"n_splits={self.n_splits} needs as many labelled rows, but y has {len(rows)}. "
                f"Lower n_splits. (X has n_samples={len(labeled)}.)"
            )
        numbers = read_groups(groups, len(labeled))
        members = rows if numbers is None else numbers[rows]
        if (n_groups := len(np.unique(members))) < self.n_splits:
            raise ValueError(
                f"{self.n_splits} folds need as many groups with a label, but there are "
                f"{n_groups}. Use fewer folds."
            )
        is_stratified = can_stratify(values) if self.stratify == "auto" else self.stratify
        # A class is known by its first row, so that renaming the classes changes no fold.
        _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
        strata = firsts[codes] * is_stratified
        is_shuffled = self.shuffle or self.n_repeats > 1 or self.random_state is not None
        random = check_random_state(self.random_state)
        for _ in range(self.n_repeats):
            order = random.permutation(len(rows)) if is_shuffled else np.arange(len(rows))
            order = order[np.argsort(strata[order], kind="stable")]
            turns = _in_order_of_appearance(members[order])
            for fold in range(self.n_splits):
                tested = order[turns % self.n_splits == fold]
                self._check_marker_survives(y, rows[tested], len(rows))
                yield rows[tested]

    def _check_marker_survives(self, y: Any, tested: Indices, n_labeled: int) -> None:
        """Taking the only 0 out of {−1, 0, +1} would turn the marker −1 into a class."""
        remaining = read_any_labels(np.delete(as_array(y), tested, 0), self.unlabeled)[0]
        if remaining.sum() > n_labeled - len(tested):
            raise ValueError(
                "A training fold holds only -1 and +1, which would be read as two classes. Pass "
                "unlabeled=-1 to both the estimator and the splitter, or label more rows."
            )


def folds_of(
    cv: Any, dataset: Dataset, labels: Labels, is_kernel: bool, random_state: Any = None
) -> list[Fold]:
    """Return the folds for a search's ``cv``: a number, a splitter, or pairs of row numbers."""
    rows = labels.rows
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        count = check_count("The number of folds", cv, minimum=2)
        cv = LabeledKFold(count, stratify=labels.codes is not None, random_state=random_state)
        rows = rows[dataset.label_order(labels, is_kernel)]
    if isinstance(cv, LabeledKFold):
        cv = copy.copy(cv)
        cv.unlabeled = None  # The estimator has already said which rows are unlabelled.
    if hasattr(cv, "split"):
        groups = {} if dataset.groups is None else {"groups": dataset.groups[rows]}
        pairs = cv.split(rows[:, None], _strata(labels)[labels.positions(rows)], **groups)
        cv = [(rows[trained], rows[tested]) for trained, tested in pairs]

    folds, numbers = list[Fold](), np.arange(labels.n_rows)
    for trained, tested in cv:
        hidden = np.setdiff1d(labels.rows, np.setdiff1d(numbers[trained], numbers[tested]))
        tested = np.intersect1d(labels.rows, numbers[tested])
        if len(tested) == 0 or len(hidden) == len(labels.rows):
            raise ValueError(
                f"Split {len(folds)} of cv has no label to test on, or none to train on. Use "
                "LabeledKFold, which splits the labelled rows."
            )
        folds.append(Fold(len(folds), hidden, tested))
    if not folds:
        raise ValueError("cv gives no splits. If it is a generator that is used up, pass a list.")
    return folds


def adapt_fold_count(cv: Any, dataset: Dataset, labels: Labels, *, has_scorer: bool) -> Any:
    """Return a search's ``cv``, with the default number of folds lowered for few labels.

    A user's scorer, such as ROC AUC or R², may need every class or two targets in each fold.
    """
    class_sizes = None if labels.codes is None else np.bincount(labels.codes)
    if class_sizes is not None and class_sizes.max() < 2 and isinstance(cv, Integral):
        raise ValueError(
            f"cv={cv} needs at least 2 labels in some class, so that one can be held out, but each "
            f"of the {len(class_sizes)} classes has 1. Label more rows, or fit without a search."
        )
    if not isinstance(cv, Integral) or cv != DEFAULT_FOLD_COUNT:
        return cv
    label_count = len(labels.rows)
    limits = [DEFAULT_FOLD_COUNT, label_count]
    if dataset.groups is not None:
        limits.append(len(np.unique(dataset.groups[labels.rows])))
    if class_sizes is not None and (has_scorer or label_count < DEFAULT_FOLD_COUNT):
        limits.append(class_sizes[class_sizes >= 2].min())
    elif has_scorer:
        limits.append(label_count // 2)
    return max(2, int(min(limits)))


def _strata(labels: Labels) -> Any:
    """Return what a splitter gets as y: the classes, a single target, or else a constant."""
    if labels.codes is not None:
        return labels.codes
    return labels.values[:, 0] if labels.values.shape[1] == 1 else np.zeros(len(labels.rows))


def _in_order_of_appearance(groups: Indices) -> Indices:
    """Number the groups anew, from the first to appear."""
    _, firsts, numbers = np.unique(groups, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[numbers]
