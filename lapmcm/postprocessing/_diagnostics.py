"""Signs that an optimum has learnt nothing, or not what was asked."""

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Mask, warn
from lapmcm.exceptions import InputWarning
from lapmcm.graph import Graph, weight_scale
from lapmcm.postprocessing._balance import find_cut_offsets
from lapmcm.postprocessing._decoder import Decoder, as_batch, class_scores
from lapmcm.problems import KernelNorm, Problem, Regularizer
from lapmcm.solvers import Result

#: A model is constant if it varies by less than this share of a margin, or of the targets' range.
_CONSTANT = 1e-5
#: Values near the median are a tie, and no coincidence, if they are over this share of all.
_TIED_SHARE = 0.25
#: The share of the unlabelled rows in one class from which a fit without an offset is examined.
NEARLY_ALL = 0.93
#: Below this scale of the weights, and this share of the kernel norm's cost, the graph is off.
_SMALL_WEIGHTS, _SWITCHED_OFF = 0.03, 0.1


def merge_tied_values(decisions: Floats, has_kinks: Mask | bool = False) -> Floats:
    """Return a classifier's values, as fits × rows, with those that tie with the median made equal.

    All rows of a constant fit tie, and a term with a kink can tie many. Each solver leaves its own
    rounding on them, which a score such as ROC AUC would read as an order.
    """
    medians = np.median(decisions, axis=1, keepdims=True)
    is_tied = np.abs(decisions - medians) < _CONSTANT
    shares = is_tied.mean(axis=1, keepdims=True)
    is_tied &= (shares == 1) | ((shares.T > _TIED_SHARE) & has_kinks).T
    return np.where(is_tied, np.where(np.abs(medians) < _CONSTANT, 0.0, medians), decisions)


def describe_collapse(
    decisions: Floats,
    decoder: Decoder,
    labels: Labels,
    graph: Graph,
    remedy: str,
    *,
    is_minimum_cut: bool,
    is_unshifted: bool,
) -> str | None:
    """Say how a model has collapsed and what to do about it, if it has."""
    columns, labeled = decisions.reshape(len(decisions), -1), labels.mask
    if labels.codes is None or labels.classes is None:
        ranges = labels.ranges
        if ((decoder.scale == 0) & (ranges > 0)).any():
            return f"η is near 0, so the model predicts the mean of y. {remedy}"
        spans = np.abs(decoder.scale) * np.ptp(columns, axis=0)
        flat = np.flatnonzero(spans < _CONSTANT * ranges).tolist()
        where = f" in the columns {flat}" * (len(ranges) > 1)
        return f"The model collapsed to a constant{where}. {remedy}" if flat else None

    positives = labels.classes[-columns.shape[1] :]
    if constant := positives[np.ptp(columns, axis=0) < _CONSTANT].tolist():
        return f"The model collapsed to a constant for class {constant}. {remedy}"
    if np.ptp(class_scores(decisions).argmax(axis=1)) == 0:
        return f"The model collapsed to a constant class. {remedy}"
    is_cut = is_minimum_cut and (~labeled).sum() >= len(labels.classes)
    if is_cut and (isolated := positives[np.ptp(columns[~labeled], axis=0) < _CONSTANT].tolist()):
        return (
            f"The minimum cut only isolates labelled rows for the classes {isolated}: the "
            "decision is constant on the unlabelled ones. Set gamma_a above 0."
        )
    if is_unshifted and labels.codes is not None:
        codes = class_scores(decisions)[~labeled].argmax(axis=1)
        is_one_class = np.bincount(codes).max(initial=0) > NEARLY_ALL * len(codes)
        if is_one_class and find_cut_offsets(as_batch(decisions), labels, graph).any():
            return (
                "Nearly all unlabelled rows fall in one class, and other classes would cut the "
                "graph better. Use balance='auto', or pass the classes' proportions as "
                f"class_prior=. Otherwise: {remedy}"
            )
    return None


def check_class_weight_has_effect(decisions: Floats, labels: Labels) -> None:
    """Warn if every label is fitted, since weights matter only where labels conflict."""
    margins = labels.values * decisions.reshape(len(decisions), -1)[labels.rows]
    if len(labels.rows) < labels.n_rows and np.ptp(labels.weights) > 0 and (margins > 0).all():
        warn(
            "Every label is fitted, so class_weight hardly moves the decisions. To make a class "
            "larger or smaller, give the classes' proportions as class_prior=.",
            InputWarning,
        )


def check_graph_has_effect(problem: Problem, result: Result) -> None:
    """Warn if tiny edge weights have left a regularizer next to nothing of the objective."""
    terms = problem.active_terms
    norm = sum(result.terms[name] for name, term in terms.items() if isinstance(term, KernelNorm))
    for name, term in terms.items():
        if not isinstance(term, Regularizer) or result.terms[name] >= _SWITCHED_OFF * norm:
            continue
        if (scale := weight_scale(term.graph)) <= _SMALL_WEIGHTS:
            warn(
                f"The edge weights are about {scale:.1g}, which switches the term {name!r} off: "
                f"the fit all but ignores the graph. Multiply the adjacency by {1 / scale:.1g}, or "
                "raise gamma_i or the term's weight.",
                InputWarning,
            )
