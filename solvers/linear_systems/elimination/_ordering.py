"""The order in which auxiliary variables are eliminated."""

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Indices, Mask, Sparse

#: A variable with more neighbours is not eliminated, since that would cause too much fill-in.
MAX_NEIGHBOR_COUNT = 100
#: Elimination stops once a round would remove less than this fraction of the variables.
MIN_ELIMINATED_FRACTION = 0.02


def find_elimination_rounds(adjacency: Sparse, width: int) -> list[Indices]:
    """Return independent sets of auxiliary variables to eliminate in turn, lowest degrees first.

    ``adjacency`` has a row for each auxiliary variable, and a column for each variable, with the
    auxiliary ones last. ``width`` is the number of joint columns.
    """
    shared_count = adjacency.shape[1] - adjacency.shape[0]
    variables = np.arange(shared_count, adjacency.shape[1])
    has_pivot = adjacency.diagonal(shared_count) > 0
    tie_breaks = np.random.default_rng(0).random(adjacency.shape[1])
    # With one column, a retained variable only adds a row to the dense matrix, so a round is
    # compared with that matrix's size. With several columns it costs iterations.
    base_size = shared_count if width == 1 else 0
    rounds = []
    while has_pivot.any():
        degrees = np.diff(adjacency.indptr)
        is_candidate = has_pivot & (degrees <= MAX_NEIGHBOR_COUNT * width)
        priorities = degrees + tie_breaks[variables]
        is_selected = _find_independent_set(adjacency[:, shared_count:], is_candidate, priorities)
        if is_selected.sum() <= MIN_ELIMINATED_FRACTION * (len(variables) + base_size):
            break
        rounds.append(variables[is_selected])
        adjacency.data[:] = 1.0
        adjacency = adjacency[:, np.r_[np.ones(shared_count, dtype=bool), ~is_selected]]
        selected_rows = adjacency[is_selected]
        fill_in = selected_rows[:, shared_count:].T @ selected_rows
        adjacency = sparse.csr_array(adjacency[~is_selected] + fill_in)
        variables = variables[~is_selected]
        has_pivot = has_pivot[~is_selected]
    return rounds


def _find_independent_set(adjacency: Sparse, is_candidate: Mask, priorities: Floats) -> Mask:
    """Return a maximal independent set of the candidates, preferring low ``priorities``."""
    is_selected = np.zeros(len(is_candidate), dtype=bool)
    while len(candidates := np.flatnonzero(is_candidate)):
        rows = adjacency[candidates]
        neighbor_priorities = np.where(is_candidate, priorities, np.inf)[rows.indices]
        minima = np.minimum.reduceat(neighbor_priorities, rows.indptr[:-1])
        is_local_minimum = priorities[candidates] <= minima
        is_selected[candidates[is_local_minimum]] = True
        is_candidate[rows[is_local_minimum].indices] = False
    return is_selected
