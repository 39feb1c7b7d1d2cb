"""The normalised cut of one graph by the predicted classes of a batch of fits."""

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.graph import Graph

#: Scores closer than this differ only by rounding, if the labels' margin is 1.
SCORE_RESOLUTION = 1e-12


class NormalizedCut:
    """The cut c − Σₖ inner(k) / volume(k) of the subgraph on ``node_mask``, for c classes.

    inner(k) is the weight of the edges inside class k, and volume(k) is half its summed degree,
    plus that of ``pseudo_node_count`` mean nodes. Random classes give c − 1, and so do classes that
    are all empty but one. Scores have the shape (fit_count, node_count, class_count), and each node
    takes the class of its greatest score.
    """

    def __init__(self, graph: Graph, node_mask: Mask, pseudo_node_count: int = 0) -> None:
        first, second, weights = graph.edges()
        keep_mask = node_mask[first] & node_mask[second]
        node_indices = np.cumsum(node_mask) - 1
        self.node_count = int(node_mask.sum())
        self.edge_count = int(keep_mask.sum())
        self._first = node_indices[first[keep_mask]]
        self._second = node_indices[second[keep_mask]]
        weights = weights[keep_mask] / (weights[keep_mask].sum() or 1.0)

        # A product with a mask of the edges sums their weights at their first or second node.
        shape = (self.node_count, self.edge_count)
        column_starts = np.arange(self.edge_count + 1)
        self._first_incidence = sparse.csc_array((weights, self._first, column_starts), shape)
        self._second_incidence = sparse.csc_array((weights, self._second, column_starts), shape)
        degrees = np.bincount(self._first, weights, self.node_count)
        self._volumes = (degrees + np.bincount(self._second, weights, self.node_count)) / 2
        self._min_volume = pseudo_node_count / max(self.node_count, 1) + np.finfo(float).tiny

    def evaluate(self, scores: Floats) -> Floats:
        """Return the cut of each fit."""
        fit_count, _, class_count = scores.shape
        codes = scores.argmax(axis=2)
        is_inner = np.equal(*self._gather_edge_ends(codes, class_count))
        node_weights = (self._first_incidence @ is_inner).T
        bins = (codes + class_count * np.arange(fit_count)[:, None]).ravel()
        inner_weights = np.bincount(bins, node_weights.ravel(), fit_count * class_count)
        volumes = np.bincount(bins, np.tile(self._volumes, fit_count), fit_count * class_count)
        associations = self._compute_association(inner_weights, volumes)
        return class_count - associations.reshape(fit_count, class_count).sum(axis=1)

    def sweep(self, scores: Floats, codes: Indices) -> tuple[Floats, Floats]:
        """Return steps to add to the scores of each fit's class in ``codes``, and the cuts there.

        Both have the shape (fit_count, node_count). Step 0 is zero, and step j is the midpoint of
        those that put exactly j nodes in that class. Its cut is infinite if a tie leaves none.
        """
        fit_count, node_count, class_count = scores.shape
        fit_indices = np.arange(fit_count)
        if class_count == 2:
            runner_ups = None
            deficits = scores[fit_indices, :, 1 - codes] - scores[fit_indices, :, codes]
        else:
            other_scores = scores.copy()
            other_scores[fit_indices, :, codes] = -np.inf
            runner_ups = other_scores.argmax(axis=2)
            row_starts = np.arange(0, scores.size, class_count).reshape(runner_ups.shape)
            deficits = scores.take(row_starts + runner_ups) - scores[fit_indices, :, codes]
        order = deficits.argsort(axis=1)
        cuts = class_count - self._compute_prefix_associations(order, runner_ups, class_count)

        sorted_deficits = deficits.take(_flatten_indices(order))
        steps = np.zeros((fit_count, node_count))
        steps[:, 1:] = (sorted_deficits[:, :-1] + sorted_deficits[:, 1:]) / 2
        cuts[:, 0] = cuts[fit_indices, (deficits < 0).sum(axis=1)]
        # Rows that an ℓ1 term fuses differ by less than the solver's tolerance, but an interior
        # point still orders them along the graph. If that order is noise, it lowers no cut.
        cuts[:, 1:-1][np.diff(sorted_deficits) <= SCORE_RESOLUTION] = np.inf
        return steps, cuts[:, :-1]

    def _compute_prefix_associations(
        self, order: Indices, runner_ups: Indices | None, class_count: int
    ) -> Floats:
        """Return Σₖ inner(k) / volume(k) as 0 to all nodes move, in ``order``, to an empty class.

        The nodes start in the classes ``runner_ups``, or all in one class if that is None.
        """
        fit_count, node_count = order.shape
        flat_order = _flatten_indices(order)
        ranks = np.empty_like(order)
        ranks.put(flat_order, np.arange(node_count))
        volumes = self._volumes.take(order)

        # An edge is inside the growing class from its later node on. If its nodes start in the same
        # class, it is inside that class until its earlier node leaves.
        is_first_later = np.greater(*self._gather_edge_ends(ranks, node_count))
        joining = self._sum_at_nodes(is_first_later, ~is_first_later).take(flat_order)
        associations = np.zeros((fit_count, node_count + 1))
        associations[:, 1:] = self._compute_association(joining.cumsum(1), volumes.cumsum(1))
        if runner_ups is None:
            leaving = 2 * volumes - joining
            remainders = self._compute_association(_sum_suffixes(leaving), _sum_suffixes(volumes))
        else:
            is_inner = np.equal(*self._gather_edge_ends(runner_ups, class_count))
            leaving = self._sum_at_nodes(is_inner & ~is_first_later, is_inner & is_first_later)
            codes = runner_ups.astype(np.min_scalar_type(class_count))  # For a radix sort.
            losses = self._compute_losses(codes.take(flat_order), leaving.take(flat_order), volumes)
            remainders = _sum_suffixes(losses)
        associations[:, :-1] += remainders
        return associations

    def _compute_losses(self, codes: Indices, inner_weights: Floats, volumes: Floats) -> Floats:
        """Return the association that each node's class loses, as the nodes leave in this order."""
        order = _flatten_indices(codes.argsort(axis=1, kind="stable")[:, ::-1])
        is_class_start = np.diff(codes.take(order), prepend=-1) != 0
        associations = self._compute_association(
            _accumulate_segments(inner_weights.take(order), is_class_start),
            _accumulate_segments(volumes.take(order), is_class_start),
        )
        losses = np.empty_like(associations)
        differences = np.diff(associations, prepend=0.0)
        losses.put(order, np.where(is_class_start, associations, differences))
        return losses

    def _gather_edge_ends(self, values: Indices, max_value: int) -> tuple[Indices, Indices]:
        """Return the values at the first and the second nodes, of shape (edge_count, fit_count)."""
        by_node = values.T.astype(np.min_scalar_type(max_value), order="C")
        return by_node.take(self._first, axis=0), by_node.take(self._second, axis=0)

    def _sum_at_nodes(self, first_mask: Mask, second_mask: Mask) -> Floats:
        """Return, by fit and node, the weight of the edges that the masks assign to either end."""
        return (self._first_incidence @ first_mask + self._second_incidence @ second_mask).T

    def _compute_association(self, inner_weights: Floats, volumes: Floats) -> Floats:
        return inner_weights / (volumes + self._min_volume)


def _flatten_indices(column_indices: Indices) -> Indices:
    """Return indices into the flattened array, with which ``take`` beats ``take_along_axis``."""
    row_count, column_count = column_indices.shape
    return column_indices + column_count * np.arange(row_count)[:, None]


def _sum_suffixes(values: Floats) -> Floats:
    """Return for each entry the sum from it to the end of its row."""
    return values[:, ::-1].cumsum(axis=1)[:, ::-1]


def _accumulate_segments(values: Floats, is_start: Mask) -> Floats:
    """Return cumulative sums of non-negative values along each row, restarted at ``is_start``."""
    totals = values.cumsum(axis=1)
    return totals - np.maximum.accumulate((totals - values) * is_start, axis=1)
