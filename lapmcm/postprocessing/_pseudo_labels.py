"""Self-training: the rows with the greatest margins in one fit become labels for the next."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices
from lapmcm.data import Dataset
from lapmcm.postprocessing._class_prior import find_share_offsets
from lapmcm.postprocessing._decoder import as_batch, class_scores

Model = TypeVar("Model")

#: The share of each class's rows that get a pseudo-label, in the first round and in later ones.
FIRST_ROUND_SHARE = 0.5
LATER_ROUND_SHARE = 0.8
#: Pseudo-labels come from at most this many rows, so a round's cost does not grow with the others.
MAX_POOL_SIZE = 2000


def run_self_training(
    refit: Callable[[Labels], tuple[Model, Floats]],
    first_fit: tuple[Model, Floats],
    dataset: Dataset,
    labels: Labels,
    schedule: Sequence[Floats | None],
    weight: float,
) -> tuple[Model, Floats]:
    """Return the model and decision values of the last round, or ``first_fit`` if none can run.

    ``refit`` returns those two for a round's labels. ``schedule`` has for each round the classes'
    shares of the rows, or None for those that the decision values give them. A pseudo-label weighs
    ``weight`` times what the mean label does.
    """
    model, decisions = first_fit
    order = dataset.canonical_order()
    pool = np.random.default_rng(0).permutation(order[~labels.mask[order]])[:MAX_POOL_SIZE]
    for round_index, class_shares in enumerate(schedule if len(pool) else ()):
        if class_shares is not None:
            rows = np.r_[pool, labels.rows] if len(pool) < MAX_POOL_SIZE else pool
            decisions = decisions + find_share_offsets(as_batch(decisions[rows]), class_shares)[0]
        row_share = LATER_ROUND_SHARE if round_index else FIRST_ROUND_SHARE
        model, decisions = refit(_add_pseudo_labels(labels, decisions, pool, row_share, weight))
    return model, decisions


def _add_pseudo_labels(
    labels: Labels, decisions: Floats, pool: Indices, row_share: float, weight: float
) -> Labels:
    """Return the labels, and the ``row_share`` of each class in the pool with the top margins."""
    assert labels.codes is not None
    scores = class_scores(decisions[pool])
    predicted_codes = scores.argmax(axis=1)
    margins = np.diff(np.sort(scores, axis=1)[:, -2:], axis=1)[:, 0]
    is_selected = np.zeros(len(pool), dtype=bool)
    for code in np.unique(predicted_codes):  # Rows that tie are all in or all out.
        class_mask = predicted_codes == code
        min_margin = np.quantile(margins[class_mask], 1 - row_share)
        is_selected[class_mask] = margins[class_mask] >= min_margin

    rows = np.r_[labels.rows, pool[is_selected]]
    codes = np.r_[labels.codes, predicted_codes[is_selected]]
    weights = np.r_[labels.weights, np.full(is_selected.sum(), weight * labels.weights.mean())]
    positive_codes = np.arange(scores.shape[1])[-labels.values.shape[1] :]
    order = np.argsort(rows)
    return replace(
        labels,
        rows=rows[order],
        values=np.where(codes[order, None] == positive_codes, 1.0, -1.0),
        weights=weights[order],
        codes=codes[order],
        landmarks=labels.landmark_rows,
    )
