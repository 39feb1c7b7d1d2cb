"""The reliability of pseudo-labels, from held-out labels and the shape of X."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Matrix
from lapmcm.postprocessing import class_scores


class Reliability(NamedTuple):
    """How far pseudo-labels may replace labels."""

    #: The held-out accuracy, rescaled so that chance is 0 and no error is 1.
    skill: float
    #: The posterior probability that the accuracy is that of chance.
    null_probability: float
    #: The weight of an unlabelled row, relative to that of a labelled row.
    row_weight: float


def estimate_reliability(
    held_out: Floats, labels: Labels, rows_per_dimension: float
) -> Reliability:
    """Return the reliability of a classifier that has these held-out values at the labels.

    Laplace's rule of succession shrinks the skill toward ½. The row weight is the odds of the skill
    times ``rows_per_dimension``, and at most 1: a graph on few rows in many dimensions follows the
    directions of largest variance, and adds little to the labels.
    """
    skill = 0.5
    null_probability = 0.5
    if not np.isnan(held_out).all():
        label_count = len(labels.rows)
        accuracy, chance_accuracy = _compute_accuracies(held_out, labels)
        observed_skill = max(accuracy - chance_accuracy, 0.0) / max(1 - chance_accuracy, 1e-9)
        skill = (label_count * observed_skill + 1) / (label_count + 2)
        null_probability = _compute_null_probability(accuracy, chance_accuracy, label_count)
    return Reliability(skill, null_probability, min(skill / (1 - skill) * rows_per_dimension, 1.0))


def compute_rows_per_dimension(features: Matrix) -> float:
    """Return the row count divided by the mean number of non-zero features in a row."""
    row_count = features.shape[0]
    return float(row_count / max((features != 0).sum() / row_count, 1.0))


def _compute_accuracies(held_out: Floats, labels: Labels) -> tuple[float, float]:
    """Return the held-out accuracy, and that of always predicting the most frequent class."""
    # Holding out a label makes its class rarer, and that bias can exceed a weak signal.
    means = np.nanmean(labels.values, axis=0)
    scores = held_out + (labels.values - means) / (len(labels.rows) - 1)
    if labels.codes is None:
        is_correct = (np.sign(scores) == labels.values)[~np.isnan(labels.values)]
        return float(is_correct.mean()), float(1 + np.abs(means).mean()) / 2
    is_correct = class_scores(scores).argmax(axis=1) == labels.codes
    return float(is_correct.mean()), float(np.bincount(labels.codes).max() / len(labels.rows))


def _compute_null_probability(accuracy: float, chance_accuracy: float, label_count: int) -> float:
    """Compare chance accuracy with an accuracy that is uniform above it, at even prior odds."""
    correct_count = max(accuracy, chance_accuracy) * label_count
    shapes = (correct_count + 1, label_count - correct_count + 1)
    # Both likelihoods are scaled by (label_count + 1) (1 − chance_accuracy).
    null_likelihood = stats.beta.pdf(chance_accuracy, *shapes) * (1 - chance_accuracy)
    total_likelihood = null_likelihood + stats.beta.sf(chance_accuracy, *shapes)
    return float(null_likelihood / total_likelihood) if total_likelihood else 1.0
