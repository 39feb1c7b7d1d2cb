"""The one loop over candidates and folds, for searches, self-tuning and calibration."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs import Labels
from lapmcm._utils import (
    Fingerprint,
    Floats,
    Indices,
    collecting,
    fingerprint,
    parallel_map,
    warn_of,
    worker_batches,
)
from lapmcm.exceptions import CollapseWarning, InputWarning, UnreachedWarning
from lapmcm.fitting._fit import FitInputs
from lapmcm.fitting._folds import Fold, FoldFit, fit_folds

#: Estimators that differ in none of these share a kernel matrix.
KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "rank", "view_sizes")
#: Those that also agree in these share a factorisation, if their regularizer is quadratic.
GRAPH_TERM_PARAMETERS = ("graph", "regularizer", "terms", "extra_terms", "gamma_a", "gamma_i")
#: These are dropped in the folds, since the final fit issues those that concern it.
IGNORED_WARNINGS = (CollapseWarning, InputWarning, UnreachedWarning)


@dataclass(frozen=True)
class Candidate:
    """A learner with its rows, all its labels, and the folds that it is fitted without."""

    inputs: FitInputs
    folds: Sequence[Fold]

    def generate_jobs(self, folds: Sequence[Fold]) -> Iterator[tuple[FitInputs, Sequence[Fold]]]:
        """Yield the inputs of consecutive folds, which here are the same for all."""
        yield self.inputs, folds

    def score(self, fold: Fold, fold_fit: FoldFit) -> Mapping[str, float]:
        """Return the scores that cannot be computed later from the predictions alone."""
        return {}

    def get_kernel_key(self) -> list[Any]:
        """Return all that its kernel matrix depends on."""
        return list(map(vars(self.inputs.estimator).get, KERNEL_PARAMETERS))


class FoldResult(NamedTuple):
    """What a candidate makes of a fold, with a row for each tested one."""

    #: A classifier's decision values or a regressor's predictions, with a column for each target.
    values: Floats
    predictions: NDArray[Any]
    scores: Mapping[str, float]


def fit_out_of_fold(
    candidates: Sequence[Candidate], n_jobs: int | None = 1
) -> list[list[FoldResult]]:
    """Fit every candidate without each of its folds, in an order that shares the most work."""
    fold_groups = worker_batches(max(len(candidate.folds) for candidate in candidates), n_jobs)
    groups = list(product(_group_by_kernel(candidates), fold_groups))
    outputs = parallel_map(partial(_fit_group, candidates), groups, n_jobs)
    results = dict(chain.from_iterable(output.items() for output in outputs))
    return [
        [results[index, fold.number] for fold in candidate.folds]
        for index, candidate in enumerate(candidates)
    ]


def arrange_by_label(labels: Labels, folds: Sequence[Fold], values: Sequence[Floats]) -> Floats:
    """Return the folds' values in the shape of the labels', with NaN for an untested label."""
    arranged = np.full(labels.values.shape, np.nan)
    is_labeled = labels.mask
    for fold, fold_values in zip(folds, values, strict=True):
        has_label = is_labeled[fold.tested]
        arranged[labels.positions(fold.tested[has_label])] = fold_values[has_label]
    return arranged


def compute_held_out_values(
    all_inputs: Sequence[FitInputs], folds: Sequence[Fold], n_jobs: int | None = 1
) -> list[Floats]:
    """Return for each learner its values at the labels while those are held out. It never warns."""
    with collecting():
        results = fit_out_of_fold([Candidate(inputs, folds) for inputs in all_inputs], n_jobs)
    return [
        arrange_by_label(inputs.labels, folds, [result.values for result in by_fold])
        for inputs, by_fold in zip(all_inputs, results, strict=True)
    ]


def _group_by_kernel(candidates: Sequence[Candidate]) -> list[list[int]]:
    """Group the candidates' indices by kernel, with those that share a factorisation adjacent."""
    groups: dict[Fingerprint, dict[Fingerprint, list[int]]] = {}
    for index, candidate in enumerate(candidates):
        parameters = vars(candidate.inputs.estimator)
        graph_term = fingerprint(list(map(parameters.get, GRAPH_TERM_PARAMETERS)))
        by_graph_term = groups.setdefault(fingerprint(candidate.get_kernel_key()), {})
        by_graph_term.setdefault(graph_term, []).append(index)
    return [list(chain.from_iterable(group.values())) for group in groups.values()]


def _fit_group(
    candidates: Sequence[Candidate], group: tuple[list[int], Indices]
) -> dict[tuple[int, int], FoldResult]:
    """Fit some candidates without the folds of some numbers."""
    indices, fold_numbers = group
    numbers = set(fold_numbers.tolist())
    folds = {
        index: [fold for fold in candidates[index].folds if fold.number in numbers]
        for index in indices
    }
    jobs = chain.from_iterable(candidates[index].generate_jobs(folds[index]) for index in indices)
    keys = [(index, fold) for index in indices for fold in folds[index]]
    results = {}
    with collecting() as diagnostics:
        for (index, fold), fit in zip(keys, fit_folds(jobs), strict=True):
            candidate = candidates[index]
            values = fit.decisions if candidate.inputs.labels.are_signs else fit.predictions
            scores = candidate.score(fold, fit)
            values = values.reshape(len(values), -1)
            results[index, fold.number] = FoldResult(values, fit.predictions, scores)
    warn_of(diagnostics, ignored=IGNORED_WARNINGS)
    return results
