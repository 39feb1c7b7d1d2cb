"""An average of kernels, for when the labels are too few to choose one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lapmcm._utils import FitClock, Floats, check_number
from lapmcm.kernels._functions import KernelFunction
from lapmcm.kernels._low_rank import LowRankGram
from lapmcm.kernels._predictor import KernelExpansion, NeighborMean, OutOfSample
from lapmcm.kernels.from_graph._default_mix import Mix, select_default_mix
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows, build_kernel_sum
from lapmcm.kernels.from_graph._kernel_sum import KernelSum, Summand

#: A kernel's variance below this share of its mean diagonal is rounding error.
MIN_RELATIVE_VARIANCE = 1e-12


@dataclass(repr=False, eq=False)
class AveragedKernel(GraphKernel):
    """A weighted mean of kernels, each scaled to a variance of 1.

    Parameters
    ----------
    kernels : list, optional
        Kernels of the graph, and kernel functions by name, whose width is then ``"spread"``. By
        default, half is ``"rbf"`` with a linear kernel. The other half is :class:`SpectralKernel`
        at the powers 1, 2 and 5: on 5, 10 and 50 neighbours, or on the learner's graph if it has
        one. With a given graph, :class:`SmoothedKernel` joins, and leads if X holds counts.
        Otherwise the spectral half grows above 5000 rows.
    weights : list of float, optional
        One for each of ``kernels``. By default they are equal.

    Notes
    -----
    The default shares of "rbf", the linear kernel, :class:`SmoothedKernel` and
    :class:`SpectralKernel` are:

    - on features alone, 45%, 5%, 0 and 50%. Above 5000 rows the last weight grows with √n, and
      above 20,000 the graph of 50 neighbours is left out;
    - on a given graph with counts, about 5%, 11%, 84% and 0.1%;
    - on a given graph with other features, about 19%, 5%, 38% and 38%.

    On a graph without features there are only the three spectral kernels. A row that equals a
    training row, and comes without ``links``, gets that row's value.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.kernels import AveragedKernel
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapRLS(kernel=AveragedKernel(), gamma_a=0.03, gamma_i=0).fit(X, y).result_.status
    'optimal'
    """

    kernels: Sequence[str | KernelFunction | GraphKernel] | None = None
    weights: Sequence[float] | None = None

    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        if self.kernels is not None:
            return _build_average(self._check_mix(), rows)
        if self.weights is not None:
            raise ValueError(
                f"AveragedKernel has weights={self.weights!r} and kernels=None. List the kernels "
                "too."
            )
        return _build_average(select_default_mix(rows, is_prior=False), rows)

    def _check_mix(self) -> Mix:
        if not (isinstance(self.kernels, list | tuple) and self.kernels):
            raise ValueError(f"kernels must be a list of kernels, or None; got {self.kernels!r}.")
        weights = np.ones(len(self.kernels)) if self.weights is None else self.weights
        if np.shape(weights) != (len(self.kernels),):
            raise ValueError(
                f"Give a weight for each of the {len(self.kernels)} kernels; got {weights!r}."
            )
        return [
            (kernel, check_number("Each of the weights", weight, positive=True))
            for kernel, weight in zip(self.kernels, weights, strict=True)
        ]


class PriorKernel(GraphKernel):
    """The default mix, as the prior of a learner that infers the shares from its labels."""

    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        return _build_average(select_default_mix(rows, is_prior=True), rows)


def _build_average(mix: Mix, rows: TrainingRows) -> KernelSum:
    """Return Σ wᵢKᵢ / Σ wᵢ, where each Kᵢ has a variance of 1."""
    recipes = [getattr(kernel, "graph", None) for kernel, _ in mix]
    max_neighbor_count = max(getattr(recipe, "n_neighbors", 0) for recipe in recipes)
    if max_neighbor_count and rows.source.search is not None:
        search = rows.source.search().prefetching(max_neighbor_count)
        rows = replace(rows, source=replace(rows.source, search=lambda: search))
    total_weight = sum(weight for _, weight in mix)
    summands: list[Summand] = []
    shares: list[float] = []
    for kernel, weight in mix:
        if isinstance(kernel, GraphKernel):
            kernel_sum = build_kernel_sum(kernel, rows)
        else:
            kernel_sum = _build_function_kernel(kernel, rows)
        FitClock.current().report(f"kernel {kernel!r}")
        summands += kernel_sum.summands
        shares += list(weight / total_weight * kernel_sum.shares)
    return KernelSum(rows.X, summands, np.array(shares))


def _build_function_kernel(function: str | KernelFunction, rows: TrainingRows) -> KernelSum:
    if rows.X is None or function == "precomputed":
        raise ValueError(f"The kernel {function!r} has no place here: it needs X to be features.")
    kernel, gram = rows.build_gram(function)

    def create_parts(coef: Floats) -> list[OutOfSample]:
        if isinstance(gram, LowRankGram):
            on_landmarks, remainder = gram.out_of_sample(coef)
            return [on_landmarks, NeighborMean(remainder)]
        support = np.flatnonzero(coef.any(axis=1) | (np.arange(len(coef)) == 0))
        return [KernelExpansion(kernel, support, coef[support])]

    mean_diagonal = gram.mean_diagonal()
    variance = mean_diagonal - (gram @ np.ones(len(gram))).mean() / len(gram)
    scale = 1 / variance if variance > MIN_RELATIVE_VARIANCE * mean_diagonal else 1
    return KernelSum.of(rows.X, Summand(repr(function), gram, create_parts, scale=scale))
