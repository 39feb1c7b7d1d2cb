"""What "auto" stands for in γ_A and γ_I."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from lapmcm._inputs import Labels, is_automatic
from lapmcm._linalg import LeaveOneOut, ratio, threads_for
from lapmcm._utils import Floats
from lapmcm.estimators._term_scale import (
    compute_class_scale,
    compute_edge_scale,
    round_to_half_decade,
)
from lapmcm.kernels import SMALL_ROWS, NodeKernel
from lapmcm.problems import Data, HuberEdges, Laplacian, Regularizer, TrendFilter, graph_term

#: The noise that is expected, and that counts as none, as shares of the kernel's diagonal.
_USUAL_NOISE, _CLEAN = 0.1, 0.05
#: The noise has a log-normal prior round the expected one, of this deviation and this range.
_LOG_DEVIATION, _LOG_RANGE = 1.5 * 2**0.5, 18.0
_MOST_LABELS_FOR_THE_NOISE = 300
#: The least γ_A, and the γ_I on unit edges, beside a squared loss on real targets.
MIN_REGRESSOR_RIDGE = 3e-4
REGRESSOR_GAMMA_I = 1.0
#: TFMCM's weights on few rows.
_TREND = {"gamma_a": 1e-4, "gamma_i": 0.1}
#: γ_A over the weight of an edge, γ_I / n, at the size from which the weights follow n.
_FIRST_RATIO = _TREND["gamma_a"] / (_TREND["gamma_i"] / SMALL_ROWS)
#: The further factors that γ_A tends to on many rows, beside ℓ1 and beside a smooth term.
_L1_KERNEL, _SMOOTH_KERNEL = 0.125, 0.005
#: TFMCM's γ_A times the number of labels, in the spectral kernel of a given graph.
SPECTRAL_RIDGE = 0.4
#: The graph dominates if an edge weighs this many times what the kernel norm does.
_DOMINANT = 30


class DefaultWeights(NamedTuple):
    """γ_A and γ_I on few rows, and the power of n that the learner's formula divides γ_I by."""

    gamma_a: float = 1e-6
    gamma_i: float = 100.0
    power: int = 2

    def filled(self, arguments: dict[str, Any], data: Data) -> dict[str, Any]:
        """Return a statement's arguments, with a number for each weight that is "auto"."""
        defaults, arguments = self._on(data.n_rows), dict(arguments)
        if is_automatic(arguments["gamma_a"]):
            arguments["gamma_a"] = defaults.gamma_a
        if is_automatic(arguments["gamma_i"]):
            term = graph_term(arguments["regularizer"], Laplacian())
            arguments["gamma_i"] = defaults.gamma_i * compute_class_scale(term, data)
        return arguments

    def graph_dominates(self, gamma_a: Any, gamma_i: Any, n_rows: int) -> bool:
        """Whether the graph term so outweighs the kernel norm that a kernel's detail is lost."""
        gamma_a = self._on(n_rows).gamma_a if isinstance(gamma_a, str) else gamma_a
        gamma_i = self._on(n_rows).gamma_i if isinstance(gamma_i, str) else gamma_i
        are_numbers = isinstance(gamma_a, Real) and isinstance(gamma_i, Real)
        return are_numbers and gamma_i / n_rows**self.power >= _DOMINANT * gamma_a

    def _on(self, n_rows: int) -> "DefaultWeights":
        """γ_I grows to keep each edge's weight, and γ_A falls, so that labels spread further."""
        growth = max(1.0, n_rows / SMALL_ROWS)
        return self._replace(
            gamma_a=self.gamma_a / growth**2, gamma_i=self.gamma_i * growth**self.power
        )


def compute_regressor_ridge(data: Data) -> float:
    """Return the default γ_A beside a squared loss on real targets."""
    return max(MIN_REGRESSOR_RIDGE, noise_ridge(data))


def noise_ridge(data: Data) -> float:
    """Return the γ_A of least leave-one-out error in the kernel alone, for all columns together.

    It is 0 for clean targets, and where the labels cannot tell: if they are too few, or the kernel
    does not relate them.
    """
    order = np.lexsort(np.nan_to_num(data.targets).T)
    some = order[:: -(-len(order) // _MOST_LABELS_FOR_THE_NOISE)]
    labels = Labels(data.n_rows, data.labeled[some], data.targets[some], data.weights[some])
    if not labels.can_hold_out:
        return 0.0
    deviations, kernel = np.nanstd(labels.values, axis=0), data.gram.on(labels.rows).whole()
    if not (deviations.any() and np.triu(kernel, 1).any()):
        return 0.0
    labels = replace(labels, values=ratio(labels.values - np.nanmean(labels.values, 0), deviations))
    size, n_labels = kernel.diagonal().mean(), np.isfinite(data.targets).sum(axis=0).mean()
    noise = _likeliest_noise(kernel / size, labels)
    return round_to_half_decade(noise) * size / n_labels if noise > _CLEAN else 0.0


def _likeliest_noise(kernel: Floats, labels: Labels) -> float:
    """Return the ridge of least leave-one-out error, for a kernel on the labelled rows.

    Against the prior, the error counts in proportion to the labels, so a few hardly move the ridge.
    """
    groups = [
        (kernel[np.ix_(positions, positions)], own.values, own.weights / labels.weights.mean())
        for _, positions, own in labels.group_columns()
        if len(positions) > 1
    ]
    error_weight = np.sqrt(labels.values.shape[1]) * np.isfinite(labels.values).sum(0).mean() / 2

    def cost(log_factor: Floats) -> float:
        ridge, error = _USUAL_NOISE * np.exp(log_factor[0]), np.finfo(float).tiny
        for matrix, values, weights in groups:
            residuals = LeaveOneOut(matrix + np.diag(ridge / weights), values).residuals
            error += weights @ (residuals**2).sum(axis=1)
        return error_weight * np.log(error) + (log_factor[0] / _LOG_DEVIATION) ** 2 / 2

    # The error may have several minima, so the search starts from the expected noise.
    bounds, options = [(-_LOG_RANGE, _LOG_RANGE)], {"eps": 1e-5}
    with threads_for(len(kernel)):
        best = minimize(cost, [0.0], method="L-BFGS-B", bounds=bounds, options=options).x[0]
    return _USUAL_NOISE * float(np.exp(best))


def trend_arguments(
    arguments: dict[str, Any], data: Data, node_kernel: NodeKernel | None
) -> dict[str, Any]:
    """Return TFMCM's arguments, with a number for each weight that is "auto".

    Among many rows ℓ1 would rather cut each label loose than cut between two classes, and only the
    kernel norm keeps it from that. So there γ_A stays in proportion to the weight of an edge.
    Beside a term that is smooth, it can fall. In the spectral kernel of a given graph, it is the
    kernel norm that spreads the labels, with a ridge that does not depend on their number.
    """
    gamma_a, gamma_i = _TREND["gamma_a"], _TREND["gamma_i"]
    if node_kernel is NodeKernel.SPECTRAL:
        gamma_a = SPECTRAL_RIDGE / len(data.labeled)
    elif trend_follows_rows(arguments, data.n_rows):
        growth = data.n_rows / SMALL_ROWS
        # Each edge keeps its weight as n grows, unless many labels have lowered each label's.
        gamma_i *= data.n_rows / max(SMALL_ROWS, len(data.labeled))
        if is_smooth(arguments["regularizer"]):
            gamma_a *= _SMOOTH_KERNEL ** (1 - 1 / growth) / growth**2
        else:
            gamma_a = gamma_i / data.n_rows * _L1_KERNEL ** (1 - 1 / growth) * _FIRST_RATIO
    if is_automatic(arguments["gamma_a"]):
        arguments = arguments | {"gamma_a": gamma_a}
    return with_default_gamma_i(arguments, data, TrendFilter(), gamma_i)


def with_default_gamma_i(
    arguments: dict[str, Any], data: Data, usual: Regularizer, gamma_i: float
) -> dict[str, Any]:
    """Return the arguments with a number for an "auto" γ_I, given the one for unit edges."""
    if not is_automatic(arguments["gamma_i"]):
        return arguments
    factor = compute_edge_scale(graph_term(arguments["regularizer"], usual), data)
    return arguments | {"gamma_i": gamma_i * factor}


def trend_follows_rows(arguments: dict[str, Any], n_rows: int) -> bool:
    """Whether TFMCM's weights follow n. The rule holds only for trend filters and Huber edges."""
    is_known = type(arguments["regularizer"]) in (type(None), TrendFilter, HuberEdges)
    are_automatic = is_automatic(arguments["gamma_a"]) and is_automatic(arguments["gamma_i"])
    return is_known and are_automatic and n_rows > SMALL_ROWS


def is_smooth(term: Regularizer | None) -> bool:
    """Whether the term, unlike ℓ1 on the edges, makes it dear to cut a single row loose."""
    return isinstance(term, HuberEdges) or getattr(term, "order", 0) != 0
