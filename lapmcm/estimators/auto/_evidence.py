"""The marginal likelihood of the labels under given members, and what is decided by it."""

from dataclasses import replace

import numpy as np
from scipy import linalg
from scipy.special import softmax

from lapmcm._inputs import Labels
from lapmcm._linalg import matmul, threads_for
from lapmcm._utils import Floats, Indices
from lapmcm.estimators.auto._members import Kernels, Member

#: The log evidence is divided by these. No member is the true model, least of all for classes, so
#: the posterior would otherwise be too narrow.
CLASS_TEMPERATURE = 1.4
REGRESSION_TEMPERATURE = 1.1
#: The evidence is computed on at most this many labels.
MAX_LABEL_COUNT = 1024
#: If the columns of y are known on different sets of rows, only this many sets are used.
MAX_PATTERN_COUNT = 8
CLASS_RIDGES = np.r_[0.002, np.geomspace(0.04, 2.5, 7)]
#: The labels follow the graph unless the log evidence without it is larger by this much.
MIN_EVIDENCE_GAP = 2.5
_TINY = np.finfo(float).tiny


def get_temperature(labels: Labels) -> float:
    """Return what the log evidence of these labels is divided by."""
    return CLASS_TEMPERATURE if labels.are_signs else REGRESSION_TEMPERATURE


def select_patterns(labels: Labels) -> list[tuple[Indices, Indices, Labels]]:
    """Return the largest groups of ``labels.group_columns()`` that say something of a kernel."""
    patterns = [
        (columns, positions, known)
        for columns, positions, known in labels.group_columns()
        if len(positions) > 1 and (known.ranges > 0).any()
    ]
    return sorted(patterns, key=lambda pattern: -pattern[2].values.size)[:MAX_PATTERN_COUNT]


def choose_class_ridges(kernels: Kernels, members: list[Member], labels: Labels) -> list[Member]:
    """Return the members with ridges from their leave-one-out errors.

    Signs are far from Gaussian, so the ridge that suits the evidence does not predict them best.
    """
    held_out = log_evidence(kernels, members, labels, CLASS_RIDGES)[1]
    ridges = np.exp(softmax(held_out, axis=1) @ np.log(CLASS_RIDGES)).tolist()
    return [replace(member, ridge=ridge) for member, ridge in zip(members, ridges, strict=True)]


def follow_the_graph(kernels: Kernels, labels: Labels, order: Indices) -> bool:
    """Whether the kernels that are smooth on a graph do about as well as those without one."""
    is_smooth = kernels.on_graph & [each.is_smooth for each in kernels.common.summands]
    mixes = [kernels.common.shares * kept for kept in (is_smooth, ~kernels.on_graph)]
    if not (kernels.can_weigh(labels) and all(map(np.any, mixes))):
        return True
    some = labels.at(np.sort(np.random.default_rng(0).permutation(order)[:MAX_LABEL_COUNT]))
    members = [Member(each / each.sum()) for each in mixes]
    smooth, plain = log_evidence(kernels, members, some, CLASS_RIDGES)[0].max(axis=1)
    return bool(plain - smooth < MIN_EVIDENCE_GAP)


def log_evidence(
    kernels: Kernels, members: list[Member], labels: Labels, ridges: Floats
) -> tuple[Floats, Floats]:
    """Return the log evidence and the leave-one-out log likelihood, each by member and ridge.

    The intercept and the scale are free. With the kernel's eigenvalues s and the targets'
    components p, both centred, a column gives −½ [(l − 1) log Σ p²/(s + r) + Σ log(s + r) − log r].
    """
    evidence, held_out = np.zeros((2, len(members), len(ridges)))
    for _, _, own in select_patterns(labels):
        size = len(own.rows)
        matrices, roots = kernels.on(own.rows), np.sqrt(own.weights / labels.weights.mean())
        ones, values = roots / linalg.norm(roots), own.values[:, own.ranges > 0]
        targets = roots[:, None] * (values - ones**2 @ values) / np.ptp(values, axis=0)
        with threads_for(size):
            for number, member in enumerate(members):
                matrix = matrices(member)[0].whole() * np.outer(roots, roots)
                matrix -= np.outer(ones, ones @ matrix)
                matrix -= np.outer(matrix @ ones, ones)
                spectrum, vectors = linalg.eigh(matrix, driver="evd", check_finite=False)
                inverses = 1 / (spectrum.clip(min=0) + ridges[:, None])
                components = matmul(vectors.T, targets)
                volumes = -np.log(inverses).sum(axis=1) - np.log(ridges)
                evidence[number] += _profiled(inverses @ components**2, volumes, size, own)
                if labels.are_signs:
                    coefs = vectors @ (inverses[:, :, None] * components)
                    diagonals = inverses @ vectors.T**2 - ones**2 / ridges[:, None]
                    errors = ((coefs / diagonals.clip(min=1e-12)[:, :, None]) ** 2).sum(axis=1)
                    held_out[number] += _profiled(errors, 0.0, size, own)
    return evidence, held_out


def evidence_without_each(
    labels: Labels, coef: Floats, residuals: Floats, variances: Floats
) -> Floats:
    """Return how a member's tempered log evidence changes when each label in turn is left out.

    It takes the member's coefficients, and its leave-one-out residuals and their variances.
    """
    size, varies = len(labels.rows), labels.ranges > 0
    if not varies.any():
        return np.zeros(size)
    whole = (coef * (labels.values - labels.values[0])).sum(axis=0)[varies]
    rest = (whole - residuals[:, varies] ** 2 / variances[:, None]).clip(min=1e-9 * np.abs(whole))
    change = _profiled(rest, -np.log(variances), size - 1, labels)
    return (change - _profiled(whole[None], 0.0, size, labels)) / get_temperature(labels)


def _profiled(misfits: Floats, volumes: Floats, n_labels: int, labels: Labels) -> Floats:
    """Return the log likelihood at the likeliest scale.

    The columns of classes stem from one label a row, so they count once. Other columns each have
    their own scale.
    """
    if labels.codes is not None:
        misfits = misfits.sum(axis=1, keepdims=True)
    logs = np.log(misfits.clip(min=_TINY)).mean(axis=1)
    return -misfits.shape[1] / 2 * ((n_labels - 1) * logs + volumes)
