"""Fits without some of the labels, of which only the values on held-out rows are needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._utils import Floats, Indices, warn_of
from lapmcm.fitting._fit import Fit, FitInputs
from lapmcm.fitting._many import fit_from_last_result
from lapmcm.fitting._queue import Statement, create_scheduler, create_statement, split_into_queues
from lapmcm.fitting._step import is_one_solve, prepare, statement_uses_labels
from lapmcm.postprocessing import merge_tied_values
from lapmcm.solvers import HeldOutFold, HeldOutResult, Result


class Fold(NamedTuple):
    """Rows whose labels a fit does not see, and those among them that it is tested on."""

    number: int
    hidden: Indices
    tested: Indices

    @classmethod
    def from_tested_rows(cls, tested: Sequence[Indices]) -> list["Fold"]:
        """Return folds that hide only the rows that they test."""
        return [cls(number, rows, rows) for number, rows in enumerate(tested)]


class FoldFit(NamedTuple):
    """What a learner says of a fold's tested rows."""

    decisions: Floats
    predictions: NDArray[Any]
    #: Builds the whole model, for a scorer that needs more.
    create_fit: Callable[[], Fit]


class _FoldLabels(NamedTuple):
    """The labels outside a fold, and the same as a mask for the solvers."""

    labels: Labels
    mask: HeldOutFold


def fit_folds(jobs: Iterable[tuple[FitInputs, Sequence[Fold]]]) -> Iterator[FoldFit]:
    """Yield the fit of each job's inputs without each of its folds, in order."""
    last_results: dict[bytes, Result] = {}
    for queue in split_into_queues(_state_jobs(jobs)):
        if queue[0][0] is None:
            inputs, (fold,) = queue[0][1]
            fit = fit_from_last_result(replace(inputs, labels=fold.labels), last_results)
            warn_of(fit.diagnostics)
            decisions = fit.decisions
            if fold.labels.are_signs:
                decisions = merge_tied_values(decisions[None])[0]
            decisions = decisions[fold.mask.rows]
            yield FoldFit(decisions, fit.decoder(decisions), partial(replace, fit))
        else:
            statements = [(statement, folds) for statement, (_, folds) in queue if statement]
            yield from _solve_queue(statements, last_results)


def create_mask(labels: Labels, tested: Indices) -> HeldOutFold:
    """Return the fold in which only ``labels`` are visible, and ``tested`` rows are predicted."""
    return HeldOutFold(tested, np.bincount(labels.rows, labels.weights, labels.n_rows))


def _state_jobs(
    jobs: Iterable[tuple[FitInputs, Sequence[Fold]]],
) -> Iterator[tuple[Statement | None, tuple[FitInputs, list[_FoldLabels]]]]:
    """Yield one statement for all folds of a job, or one for each if it depends on the labels."""
    known: dict[tuple[Labels, int], _FoldLabels] = {}
    for inputs, folds in jobs:
        labels = inputs.labels
        for fold in folds:
            if (labels, fold.number) not in known:
                visible = labels.hide(fold.hidden)
                known[labels, fold.number] = _FoldLabels(visible, create_mask(visible, fold.tested))
        fold_labels = [known[labels, fold.number] for fold in folds]
        if not is_one_solve(inputs):
            yield from ((None, (inputs, [fold])) for fold in fold_labels)
        elif statement_uses_labels(inputs):
            for entry in fold_labels:
                stated_inputs = replace(inputs, labels=entry.labels)
                statement = create_statement(stated_inputs, [HeldOutFold(entry.mask.rows)])
                yield statement, (inputs, [entry])
        elif folds:
            stated_inputs = replace(inputs, labels=replace(labels, landmarks=labels.landmark_rows))
            masks = [fold.mask for fold in fold_labels]
            yield create_statement(stated_inputs, masks), (inputs, fold_labels)


def _solve_queue(
    queue: list[tuple[Statement, list[_FoldLabels]]], last_results: dict[bytes, Result]
) -> list[FoldFit]:
    first_inputs = queue[0][0].inputs
    scheduler = create_scheduler(first_inputs, last_results)
    tasks = [task for statement, _ in queue for task in statement.tasks]
    results = list(scheduler.solve_held_out(tasks, _get_margin_function(first_inputs.labels)))
    entries = [(statement, fold) for statement, folds in queue for fold in folds]
    for statement, _ in queue:
        warn_of(statement.diagnostics)

    groups: dict[tuple[object, ...], list[int]] = {}
    for index, (statement, fold) in enumerate(entries):
        groups.setdefault((fold.labels, statement.prepared.postprocessor), []).append(index)
    has_kinks = np.array([task.compiled.has_kinks for task in tasks])
    decisions: dict[int, Floats] = {}
    for indices in groups.values():
        statement, fold = entries[indices[0]]
        postprocessor = statement.prepared.postprocessor
        assert postprocessor is not None
        values = np.array([results[index].decisions for index in indices])
        if fold.labels.are_signs:
            values = merge_tied_values(values, has_kinks[indices])
        shifted = postprocessor.shift_decisions(values, fold.labels)[:, fold.mask.rows]
        decisions.update(zip(indices, shifted, strict=True))

    fits = []
    for index, ((statement, fold), result) in enumerate(zip(entries, results, strict=True)):
        assert statement.prepared.create_decoder is not None
        decoder, shift = statement.prepared.create_decoder(fold.labels, result.eta)
        fold_decisions = squeeze_columns(decisions[index]) + shift
        create_fit = partial(_create_fit, statement.inputs, fold.labels, result)
        fits.append(FoldFit(fold_decisions, decoder(fold_decisions), create_fit))
    return fits


def _create_fit(inputs: FitInputs, labels: Labels, result: HeldOutResult) -> Fit:
    return prepare(replace(inputs, labels=labels), keep_cache=True).finish(result.get_result())


def _get_margin_function(labels: Labels) -> Callable[[Floats], Floats] | None:
    """Return how far decision values may move before a prediction changes, or None if they do."""
    if not labels.are_signs:
        return None
    is_multiclass = labels.codes is not None and labels.values.shape[1] > 1
    return _compute_class_margins if is_multiclass else np.abs


def _compute_class_margins(decisions: Floats) -> Floats:
    """Return each class's distance from the leading one, or the leader's from the second."""
    ordered = np.sort(decisions, axis=1)
    first = ordered[:, -1:]
    return np.where(decisions < first, first - decisions, decisions - ordered[:, -2:-1])
