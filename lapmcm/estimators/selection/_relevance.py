"""Estimates of each feature's correlation with the classes, from labels and pseudo-labels."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit

from lapmcm._inputs import Labels
from lapmcm._linalg import matmul, ratio, squared
from lapmcm._utils import Floats, Matrix
from lapmcm.estimators.selection._reliability import Reliability

#: Added to a standardised feature's sum of squares, so that its correlations stay below 1.
PRIOR_SUM_OF_SQUARES = 0.5
#: Among p features, the prior odds that one is relevant are p ** -SPARSITY_EXPONENT.
SPARSITY_EXPONENT = 0.4


class Relevance(NamedTuple):
    """How each feature relates to the targets."""

    #: A row for each feature, of norm below 1.
    correlations: Floats
    #: The share of the targets' variance that each feature leaves unexplained. It is positive.
    unexplained_shares: Floats
    #: The number of labelled rows that would give correlations of the same precision.
    sample_size: float


def estimate_class_relevance(
    features: Matrix, labels: Labels, probabilities: Floats, reliability: Reliability
) -> Relevance:
    """Return each feature's relevance to the classes, given all rows' class ``probabilities``.

    With several labels a row, each label is a two-class task, and the result is the tasks' mean.
    """
    if labels.codes is not None:
        return _estimate_task_relevance(features, labels, probabilities, reliability)
    tasks = [
        _estimate_task_relevance(
            features, labels.to_binary_labels(index), np.c_[1 - column, column], reliability
        )
        for index, column in enumerate(probabilities.T)
    ]
    return Relevance(
        np.hstack([task.correlations for task in tasks]) / np.sqrt(len(tasks)),
        np.mean([task.unexplained_shares for task in tasks], axis=0),
        float(np.mean([task.sample_size for task in tasks])),
    )


def _estimate_task_relevance(
    features: Matrix, labels: Labels, probabilities: Floats, reliability: Reliability
) -> Relevance:
    """Combine the correlations on the labelled rows with those on all rows.

    The first are unbiased but noisy. The second have little noise, but may describe clusters that
    are not the classes, so they are shrunk by the skill. The two are pooled by their sample sizes.
    If the pseudo-labels are no better than chance, a feature that the labels alone show to be
    relevant keeps its correlation on the labelled rows.
    """
    skill, null_probability, row_weight = reliability
    label_targets = _encode_classes(probabilities[labels.rows], labels.weights)
    label_correlations = compute_correlations(features[labels.rows], label_targets, labels.weights)
    weights = get_row_weights(labels)
    pseudo_targets = _encode_classes(probabilities, weights)
    pseudo_correlations = skill * compute_correlations(features, pseudo_targets, weights)

    label_count = compute_effective_size(labels.weights)
    pooled_count = label_count + row_weight * (labels.n_rows - len(labels.rows))
    pooled = _interpolate(pseudo_correlations, label_correlations, label_count / pooled_count)
    label_scores = compute_squared_norms(label_correlations)
    class_count = int(probabilities[labels.rows].any(axis=0).sum())
    inclusion_probabilities = compute_inclusion_probabilities(
        (class_count - 1) * label_scores, label_count, class_count
    )
    label_fractions = null_probability * inclusion_probabilities
    correlations = _interpolate(pooled, label_correlations, label_fractions[:, None])
    # Pseudo-labels show differences between classes, but only labels show the variance within one.
    scores = compute_squared_norms(correlations)
    explained_shares = _interpolate(scores, label_scores, inclusion_probabilities)
    variance = _interpolate(1 / pooled_count, 1 / label_count, label_fractions.max())
    return Relevance(correlations, 1 - explained_shares, 1 / variance)


def _interpolate(start: Floats, end: Floats, fraction: Floats) -> Floats:
    return start + fraction * (end - start)


def compute_inclusion_probabilities(
    r_squared: Floats, label_count: float, class_count: int
) -> Floats:
    """Return the posterior probability that each feature's mean differs between the classes.

    The Bayes factor is that of a one-way ANOVA under Zellner's g-prior with g = ``label_count``.
    It is bounded, so a few labels cannot establish that one of many features is relevant.
    """
    log_bayes_factors = (
        (label_count - class_count) * np.log1p(label_count)
        - (label_count - 1) * np.log1p(label_count * (1 - r_squared))
    ) / 2
    return expit(log_bayes_factors - SPARSITY_EXPONENT * np.log(len(r_squared)))


def compute_correlations(features: Matrix, targets: Floats, weights: Floats) -> Floats:
    """Return the weighted covariances with ``targets``, divided by each feature's deviation."""
    shares = weights / weights.sum()
    covariances = matmul(features.T, shares[:, None] * (targets - shares @ targets))
    prior_variance = PRIOR_SUM_OF_SQUARES / compute_effective_size(weights)
    return covariances / np.sqrt(compute_moments(features, weights)[1] + prior_variance)[:, None]


def compute_moments(features: Matrix, weights: Floats) -> tuple[Floats, Floats]:
    """Return the weighted mean and the weighted variance of each column."""
    shares = weights / weights.sum()
    means = matmul(features.T, shares)
    squares = squared(features) if sparse.issparse(features) else features**2
    return means, (matmul(squares.T, shares) - means**2).clip(min=0)


def compute_squared_norms(matrix: Floats) -> Floats:
    """Return the squared norm of each row."""
    return np.einsum("ij,ij->i", matrix, matrix)


def compute_effective_size(weights: Floats) -> float:
    """Return the number of equally weighted rows whose mean has the same variance."""
    return float(1 / np.square(weights / weights.sum()).sum())


def get_row_weights(labels: Labels) -> Floats:
    """Return 1 for each unlabelled row, and the labels' weights scaled to a mean of 1."""
    weights = np.ones(labels.n_rows)
    if len(labels.rows):
        weights[labels.rows] = labels.weights / labels.weights.mean()
    return weights


def _encode_classes(probabilities: Floats, weights: Floats) -> Floats:
    """Return centred targets of total variance 1, or zeros if ``probabilities`` are constant.

    For class indicators, a feature's squared correlations sum to its ANOVA R² / (class count − 1).
    """
    shares = weights / weights.sum()
    class_shares = shares @ probabilities
    targets = ratio(probabilities - class_shares, np.sqrt(class_shares))
    return targets / np.sqrt(max(shares @ compute_squared_norms(targets), np.finfo(float).eps))
