"""Rounds of self-training, in the average's mean kernel."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats
from lapmcm.data import Dataset
from lapmcm.estimators.auto._average import Average
from lapmcm.estimators.auto._summary import column_shares
from lapmcm.graph import Graph
from lapmcm.postprocessing import class_scores, compute_normalized_cut, run_self_training
from lapmcm.solvers import Result

#: The noise in a pseudo-label, for a kernel of variance 1.
PSEUDO_LABEL_RIDGE = 1.0
#: The rounds run below this mean share of the column kernels, or above this many effective columns.
MAX_COLUMN_KERNEL_SHARE = 1 / 3
MIN_COLUMN_COUNT = 10


class Rounds(NamedTuple):
    """The last round's fit, what set the classes' sizes on the way, and the solves."""

    average: Average
    level: str
    results: list[Result]


def is_self_training_useful(average: Average, dataset: Dataset) -> bool:
    """Return whether the labels depend on the graph, or on many columns together.

    The rounds move the classes toward the clusters that all columns form. That removes much of the
    variance of a fit on more columns than a class has labels, but it blurs a rule on a few.
    """
    own_share = sum(member.weight * member.own_share for member in average.members)
    if own_share < MAX_COLUMN_KERNEL_SHARE:
        return True
    column_count = 1 / np.square(column_shares(average, dataset)).sum()
    labels_per_class = len(average.labels.rows) / max(average.labels.values.shape[1], 2)
    return bool(column_count > max(MIN_COLUMN_COUNT, labels_per_class))


def train_on_pseudo_labels(
    first_fit: tuple[Average, Floats],
    dataset: Dataset,
    graph: Graph,
    round_count: int,
    prior: Floats | None,
    tol: float,
) -> Rounds:
    """Run the rounds, with the classes' sizes from the prior, or else left to the scores.

    Where the labels are too few to hold any out, the scores' offsets are nearly arbitrary. The
    rounds are then also run from the labels' own proportions, and the cleaner cut wins.
    """
    first_average, first_decisions = first_fit
    labels = first_average.labels
    member = first_average.in_common_kernels()
    assert labels.codes is not None
    schedules = {"scores" if prior is None else "class_prior": [prior] * round_count}
    if prior is None and not labels.can_hold_out and round_count > 1:
        counts = np.bincount(labels.codes, minlength=class_scores(first_decisions).shape[1])
        schedules["labels"] = [counts / counts.sum()] * (round_count - 1) + [None]
    results: list[Result] = []

    def refit(round_labels: Labels) -> tuple[Average, Floats]:
        # A ridge belongs to the mean weight, which the pseudo-labels have moved.
        ridge = member.ridge * labels.weights.mean() / round_labels.weights.mean()
        members = [replace(member, ridge=ridge)]
        average = Average.fit(first_average.kernels, members, round_labels, tol)
        results.extend(average.results)
        return average, average.predictor().decisions

    weight = member.ridge / PSEUDO_LABEL_RIDGE
    last_fits = {
        level: run_self_training(refit, first_fit, dataset, labels, schedule, weight)
        for level, schedule in schedules.items()
    }
    cuts = {level: compute_normalized_cut(graph, fit[1]) for level, fit in last_fits.items()}
    best_level = min(cuts, key=lambda level: cuts[level])
    return Rounds(last_fits[best_level][0], best_level, results)
