"""Detection of a class that is in fact the marker of unlabelled rows.

If every row has a class, the values of y alone cannot show that. The graph can: unlabelled rows
are interspersed with the labelled ones, whereas a real class occupies regions of its own. A class
that the features do not separate is interspersed too, so an error needs a second indication.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lapmcm._utils import Floats, Indices, Sparse, warn
from lapmcm.exceptions import InputWarning

#: A class is interspersed below this homophily, where 0 is chance and 1 is a perfect separation.
_MAX_MARKER_HOMOPHILY = 0.1
#: The limit for −1 beside +1. If one class alone has labels, they lie together and exceed chance.
_MAX_POSITIVE_ONLY_HOMOPHILY = 0.2
#: The share of the rows from which a class is dominant, and from which it is checked at all.
_DOMINANT_SHARE = 0.8
_MIN_MARKER_SHARE = 0.2
#: Classes are separated above this homophily, measured on at least this many edges.
_MIN_SEPARATED_HOMOPHILY = 0.7
_MIN_EDGE_COUNT = 15


def check_no_class_is_the_marker(adjacency: Sparse, codes: Indices, classes: NDArray[Any]) -> None:
    """Raise if a class is interspersed with the others, and there is a second indication.

    ``codes`` holds the class index of every node. The indications are:

    - the class is dominant, and is −1 beside +1;
    - the class is dominant, and two or more classes remain without it;
    - the class is the least or the greatest number, and the other classes are separated.

    Any other dominant class beside a single rare one gets a warning, since a rare class with weak
    features looks the same.
    """
    shares = np.bincount(codes, minlength=len(classes)) / len(codes)
    membership = sparse.eye_array(len(classes), format="csr")[codes]
    for code in np.flatnonzero(shares >= _MIN_MARKER_SHARE):
        is_other = codes != code
        other_volume = adjacency.sum(axis=1)[is_other].sum()
        if other_volume == 0:
            continue
        homophily = 1 - (is_other @ adjacency @ ~is_other) / (shares[code] * other_volume)
        name = classes.tolist()[code]
        is_positive_only = name == -1 and classes.tolist() == [-1, 1]
        if homophily >= (
            _MAX_POSITIVE_ONLY_HOMOPHILY if is_positive_only else _MAX_MARKER_HOMOPHILY
        ):
            continue
        observation = (
            f"Every row is labelled, {shares[code]:.0%} of them as {name!r}, and the other "
            f"{is_other.sum()} rows are interspersed with those in the graph."
        )
        is_dominant = shares[code] >= _DOMINANT_SHARE
        if len(classes) > 2:
            is_end = classes.dtype.kind in "iuf" and code in (0, len(classes) - 1)
            others = membership[:, np.arange(len(classes)) != code]
            if is_dominant or (is_end and _are_separated(adjacency, others)):
                raise ValueError(
                    f"{observation} Pass unlabeled={name!r} if that marks the unlabelled rows, or "
                    "unlabeled=None if it is a class."
                )
        elif is_dominant:
            message = (
                f"{observation} If {name!r} marks the unlabelled rows, only one class has labels: "
                "label some rows of another class too, and mark the rest with NaN. Pass "
                f"unlabeled=None if {name!r} is a class."
            )
            if is_positive_only:
                raise ValueError(message)
            warn(message, InputWarning)


def _are_separated(adjacency: Sparse, membership: Sparse) -> bool:
    """Return True if few edges join different classes. ``membership`` is nodes × classes."""
    edge_counts: Floats = membership.T @ adjacency.sign() @ membership / 2
    if (edge_count := edge_counts.sum()) < _MIN_EDGE_COUNT:
        return False
    chance = np.sum((edge_counts.sum(axis=1) / edge_count) ** 2)
    return bool(edge_counts.trace() / edge_count - chance > _MIN_SEPARATED_HOMOPHILY * (1 - chance))
