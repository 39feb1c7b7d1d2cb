"""Offsets of the classes' scores, and the graph cuts that judge them.

With few labels the scores are nearly flat, so a small error in their offset moves many rows.
Decisions of shape (fit_count, n_rows, column_count) get offsets of shape (fit_count, column_count).
"""

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices
from lapmcm.graph import Graph
from lapmcm.postprocessing._class_prior import find_share_offsets
from lapmcm.postprocessing._decoder import as_batch, class_scores, to_decision_offsets
from lapmcm.postprocessing._normalized_cut import NormalizedCut
from lapmcm.postprocessing._offset_trace import OffsetTrace

#: The weight of the squared offset against the log cut, for each label of a class.
PRECISION_PER_LABEL = 2.0
#: The offset is expected to undo this share of the imbalance among the labels.
IMBALANCE_SHARE = 0.75
#: A cut below this share of a random partition's counts as clean, so lowering it gains little.
CLEAN_CUT = 0.01
#: An offset must lower the log cut by this many standard errors, each 1 / √(unlabelled rows).
MIN_STANDARD_ERRORS = 2.0
#: In the search, each class's volume includes this many mean nodes, so a few rows are no class.
PSEUDO_NODE_COUNT = 2
#: Class shares contradict those of the labels if they lower the cut by this factor.
MIN_CUT_RATIO = 2.0
#: The search takes as many fits at once as keep its arrays below this many entries.
MAX_CHUNK_ENTRY_COUNT = 2**18


def compute_centring_offsets(
    decisions: Floats, labels: Labels, trace: OffsetTrace | None = None
) -> Floats:
    """Return the offsets that give all rows the weighted mean score of the labelled ones."""
    if trace is not None:
        trace.centring_labels = labels
    label_means = np.average(decisions[:, labels.rows], axis=1, weights=labels.weights)
    return label_means - decisions.mean(axis=1)


def compute_normalized_cut(graph: Graph, decisions: Floats) -> float:
    """Return the sum over one fit's classes of the share of their edge weight that leaves."""
    cut = NormalizedCut(graph, np.ones(len(decisions), dtype=bool))
    return float(cut.evaluate(class_scores(as_batch(decisions)))[0])


def find_cut_offsets(
    decisions: Floats, labels: Labels, graph: Graph, trace: OffsetTrace | None = None
) -> Floats:
    """Return the offsets of the decision values that ``balance="auto"`` stands for.

    With c classes, l labels, and the offsets o in units of the labels' mean margin, it minimises

        (c − 1) log(CLEAN_CUT + cut(o) / (c − 1)) + (2 l / c) ‖o − 0.75 m‖²

    The cut is the normalised cut among the unlabelled rows; a label keeps its class at any offset,
    so its edges say nothing. The second term is the labels' own evidence, which fixes the offset
    only up to a sampling error. Flat scores lie at the labels' mean, in which each counts by its
    degree, so that a hub or a class with more labels takes the rows. The offset m undoes that, but
    not a significant difference between the classes' degrees, which is evidence of their sizes.
    Flat scores are thus moved freely, and steep ones hardly. The offset is 0 unless the objective
    falls, and the cut falls by more than its noise.
    """
    fit_count, row_count, column_count = decisions.shape
    offsets = np.zeros((fit_count, column_count))
    is_unlabeled = ~labels.mask
    cut = NormalizedCut(graph, is_unlabeled, PSEUDO_NODE_COUNT)
    if cut.edge_count == 0:
        return offsets
    if trace is not None:
        trace.centred_rows = np.flatnonzero(is_unlabeled)

    labeled_scores = class_scores(decisions[:, labels.rows])
    margins = np.sqrt(labeled_scores.var(axis=1).mean(axis=1))
    prior_means = IMBALANCE_SHARE * _compute_label_imbalance(labels, graph) @ labeled_scores
    precision = PRECISION_PER_LABEL * len(labels.rows) / labeled_scores.shape[2]
    active_fits = np.flatnonzero(margins)
    chunk_size = max(1, MAX_CHUNK_ENTRY_COUNT // (cut.edge_count + row_count * column_count))
    for start in range(0, len(active_fits), chunk_size):
        chunk = active_fits[start : start + chunk_size]
        units = margins[chunk, None]
        scores = class_scores(decisions[chunk].compress(is_unlabeled, axis=1) / units[:, :, None])
        class_offsets = _minimize_cut(cut, scores, prior_means[chunk] / units, precision, trace)
        offsets[chunk] = units * to_decision_offsets(class_offsets, column_count)
    return offsets


def estimate_class_shares(decisions: Floats, labels: Labels, graph: Graph) -> Floats | None:
    """Return one fit's class shares among the unlabelled rows, if they contradict the labels'.

    They do if classes of the labels' proportions have MIN_CUT_RATIO times the predicted ones' cut.
    """
    assert labels.codes is not None
    cut = NormalizedCut(graph, ~labels.mask)
    if cut.edge_count == 0:
        return None
    unlabeled_decisions = as_batch(decisions[~labels.mask])
    scores = class_scores(unlabeled_decisions)
    _, row_count, class_count = scores.shape
    label_shares = np.bincount(labels.codes, minlength=class_count) / len(labels.codes)
    label_offsets = find_share_offsets(unlabeled_decisions, label_shares)
    floor = CLEAN_CUT * (class_count - 1)
    label_cut = cut.evaluate(class_scores(unlabeled_decisions + label_offsets))[0]
    if floor + label_cut < MIN_CUT_RATIO * (floor + cut.evaluate(scores)[0]):
        return None
    return np.bincount(scores[0].argmax(axis=1), minlength=class_count) / row_count


def _compute_label_imbalance(labels: Labels, graph: Graph) -> Floats:
    """Return each label's share in a draw without sampling error, less its share by degree.

    In such a draw all classes have equally many labels, each of its class's mean degree.
    """
    assert labels.codes is not None
    all_degrees = graph.degrees
    degrees = all_degrees[labels.rows] + np.finfo(float).tiny
    codes = np.unique(labels.codes, return_inverse=True)[1]
    # Degrees may have a heavy tail, which the variance of a few labels misses.
    class_degrees = _estimate_class_means(degrees, codes, min_variance=all_degrees.var())
    weights = (class_degrees / np.bincount(codes))[codes]
    return weights / weights.sum() - degrees / degrees.sum()


def _estimate_class_means(values: Floats, codes: Indices, min_variance: float) -> Floats:
    """Return the class means, with their deviations from the overall mean scaled by (1 − 1/F)₊.

    F is the ratio of the mean squares between and within the classes, the latter at least
    ``min_variance``. This empirical Bayes estimate keeps only what sampling error does not explain.
    """
    counts = np.bincount(codes)
    means = np.bincount(codes, values) / counts
    deviations = means - values.mean()
    reliability = 0.0
    if len(values) > len(counts):
        between = counts @ deviations**2 / (len(counts) - 1 or 1)
        within = np.square(values - means[codes]).sum() / (len(values) - len(counts))
        within = max(within, min_variance)
        reliability = 1 - within / between if between > within else 0.0
    return values.mean() + reliability * deviations


def _minimize_cut(
    cut: NormalizedCut,
    scores: Floats,
    prior_means: Floats,
    precision: float,
    trace: OffsetTrace | None,
) -> Floats:
    """Return an offset for each fit and class, or 0 where it does not clearly improve on 0."""
    fit_count, row_count, class_count = scores.shape
    floor = CLEAN_CUT * (class_count - 1)
    noise = MIN_STANDARD_ERRORS / np.sqrt(row_count)
    initial_log_cuts = np.log(floor + cut.evaluate(scores))
    offsets = np.zeros((fit_count, class_count))
    if not (can_improve := initial_log_cuts - np.log(floor) > noise).any():
        return offsets

    prior_means = prior_means[can_improve]
    candidates, cuts = _descend(cut, scores[can_improve], prior_means, precision, trace)
    gains = initial_log_cuts[can_improve] - np.log(floor + cuts)
    # The sweep visits only steps between two rows, so it misses 0 if that leaves a class empty.
    growths = class_count * ((candidates - prior_means).var(axis=1) - prior_means.var(axis=1))
    is_accepted = (gains > noise) & ((class_count - 1) * gains > precision * growths)
    offsets[can_improve] = np.where(is_accepted[:, None], candidates, 0.0)
    return offsets


def _descend(
    cut: NormalizedCut,
    scores: Floats,
    prior_means: Floats,
    precision: float,
    trace: OffsetTrace | None,
) -> tuple[Floats, Floats]:
    """Return the offsets and cuts after a round of coordinate descent, exact for two classes.

    It starts from the centred scores, where no class is empty, in an order that does not depend on
    the classes' names.
    """
    fit_count, row_count, class_count = scores.shape
    fit_indices = np.arange(fit_count)
    floor = CLEAN_CUT * (class_count - 1)
    offsets = -np.ones(row_count) @ scores / row_count
    schedule = offsets.argsort(axis=1).T if class_count > 2 else np.ones((1, fit_count), np.intp)
    for codes in schedule:
        steps, cuts = cut.sweep(scores + offsets[:, None], codes)
        # Adding a constant to all classes changes nothing, so only the deviations count.
        errors = offsets - prior_means
        deviations = errors[fit_indices, codes] - errors.mean(axis=1)
        growths = steps * (2 * deviations[:, None] + steps * (1 - 1 / class_count))
        costs = (class_count - 1) * np.log(floor + cuts) + precision * growths
        best_indices = costs.argmin(axis=1)
        offsets[fit_indices, codes] += steps[fit_indices, best_indices]
        if trace is not None and best_indices[0] > 0:
            trace.record_threshold(scores[0] + offsets[0], codes[0])
    return offsets, cuts[fit_indices, best_indices]
