"""The rows to label when there is no label yet."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lapmcm._utils import Indices, check_count, preserve_process_state
from lapmcm.data import build_dataset
from lapmcm.estimators import AutoClassifier
from lapmcm.postprocessing import suggest_labels


@preserve_process_state
def suggest_first_labels(
    X: Any, k: int, *, adjacency: Any = None, column_types: Mapping[Any, str] | None = None
) -> Indices:
    """Return the numbers of the k rows that are best labelled first.

    They lie in the middle of the data's largest groups, and apart from each other. Once they have
    labels, a fitted model's ``suggest_labels`` gives the next.

    Parameters
    ----------
    X, adjacency
        As in :meth:`AutoClassifier.fit <lapmcm.AutoClassifier.fit>`, so X may be a table.
    k : int
    column_types : dict, optional
        As in :class:`~lapmcm.AutoClassifier`.

    Returns
    -------
    ndarray of shape (k,)

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from lapmcm.model_selection import suggest_first_labels
    >>> X, truth = make_blobs(90, centers=3, cluster_std=0.3, random_state=0)
    >>> sorted(truth[suggest_first_labels(X, 3)].tolist())
    [0, 1, 2]
    """
    dataset = build_dataset(AutoClassifier(column_types=column_types), X, None, adjacency=adjacency)
    if check_count("k", k) > (size := dataset.n_rows):
        raise ValueError(f"k={k}, but there are only {size} rows.")
    return suggest_labels(dataset.X, dataset.adjacency, np.zeros(size, bool), np.ones(size), k)
