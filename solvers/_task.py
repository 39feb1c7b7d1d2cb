"""A problem that is ready for the solvers, and the fits that are asked of it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Clock, Floats, Indices
from lapmcm.problems import (
    AbsoluteLoss,
    BatchColumn,
    CoefficientL1,
    Form,
    HuberLoss,
    KernelNorm,
    LabelMask,
    Problem,
    Regularizer,
    SoftmaxLoss,
    SquaredLoss,
    Unsupported,
    can_mask_labels,
)
from lapmcm.solvers._convex import Outcome
from lapmcm.solvers._result import Result

#: Targets are centred if their median is this many standard deviations from zero.
LARGE_OFFSET = 100
SHIFT_INVARIANT_TERMS = (KernelNorm, CoefficientL1, SquaredLoss, AbsoluteLoss, HuberLoss)


class CompiledProblem:
    """A problem with centred targets, in independent pieces, and with the forms of those."""

    def __init__(self, problem: Problem) -> None:
        clock = Clock()
        self.problem, self.target_offsets = _centre_targets(problem)
        self.pieces = self.problem.pieces()
        #: It is empty if the problem has no form, and so cannot join a batch.
        self.forms: list[Form] = []
        with suppress(Unsupported):
            self.forms = [piece.form() for _, piece in self.pieces]
        #: Whether a term on the graph may give many rows exactly the same value.
        self.has_kinks = not all(form.is_smooth_on_graph for form in self.forms)
        self.has_free_level = _has_free_level(problem)
        self.seconds = clock.elapsed

    def restore_result(self, result: Result) -> Result:
        """Return a result of ``problem`` as one of the original problem.

        A softmax leaves a constant in all intercepts open. It is chosen so that f + b has the mean
        0, since the decision values would otherwise depend on the solver.
        """
        intercept = result.intercept + self.target_offsets
        if self.has_free_level:
            intercept -= np.mean(self.problem.data.gram @ result.coef + intercept)
        return replace(result, intercept=intercept)

    def restore_decisions(self, decisions: Floats) -> Floats:
        """Do as :meth:`restore_result`, for f + b on all rows."""
        return decisions + self.target_offsets - self.has_free_level * decisions.mean()


class HeldOutFold(NamedTuple):
    """A fit without some labels, of which only the values on some rows are needed."""

    rows: Indices
    #: The weight of each of the n rows' labels in the fit, or None for the problem's own weights.
    row_weights: Floats | None = None


class Task:
    """One fit: a problem, in which a fold may hide some labels."""

    def __init__(
        self,
        compiled: CompiledProblem,
        fold: HeldOutFold | None = None,
        warm_start: Result | None = None,
    ) -> None:
        self.compiled = compiled
        self.warm_start = warm_start
        self.fold = fold
        #: The time spent on it so far, with its share of each batch.
        self.seconds = self.setup_seconds = compiled.seconds

    def list_columns(self) -> list[tuple[int, BatchColumn]]:
        """Return each column that it adds to a batch, after its index among the targets."""
        row_weights = self.fold and self.fold.row_weights
        columns = []
        for (outputs, piece), form in zip(self.compiled.pieces, self.compiled.forms, strict=False):
            mask = None if row_weights is None else LabelMask(piece, row_weights)
            indices = range(piece.n_solutions)
            columns += [(outputs[index], BatchColumn(form, index, mask)) for index in indices]
        return columns

    def get_masked_problem(self) -> Problem:
        """Return the problem without the hidden labels."""
        if self.fold is None or self.fold.row_weights is None:
            return self.compiled.problem
        return LabelMask(self.compiled.problem, self.fold.row_weights).masked_problem


class SolvedTask(NamedTuple):
    """A task's result, with the details of its columns."""

    result: Result
    compiled: CompiledProblem
    #: By the index of a column of the targets. Unlike the result, they have the terms' variables.
    outcomes: dict[int, Outcome]


def create_tasks(problem: Problem, folds: Sequence[HeldOutFold] | None = None) -> list[Task]:
    """Return the task of a problem, or one for each fold. Folds share a form if masks suffice."""
    if folds is None:
        return [Task(CompiledProblem(problem))]
    if all(fold.row_weights is None for fold in folds) or can_mask_labels(problem):
        compiled = CompiledProblem(problem)
        return [Task(compiled, fold) for fold in folds]
    problems = [LabelMask(problem, fold.row_weights).masked_problem for fold in folds]
    pairs = zip(problems, folds, strict=True)
    return [Task(CompiledProblem(masked), HeldOutFold(fold.rows)) for masked, fold in pairs]


def _has_free_level(problem: Problem) -> bool:
    """Return True if adding one constant to the intercepts of all classes changes no term."""
    terms = problem.active_terms.values()
    return (
        problem.fit_intercept
        and problem.width > 1
        and all(
            isinstance(term, Regularizer) or type(term) in (KernelNorm, CoefficientL1, SoftmaxLoss)
            for term in terms
        )
    )


def _centre_targets(problem: Problem) -> tuple[Problem, Floats]:
    """Return the problem with a large offset taken out of its targets, and that offset.

    Such an offset would cost the residuals their digits. The caller adds it to b.
    """
    targets = problem.data.targets
    offsets = np.zeros(targets.shape[1])
    # Values on both sides of 0 have a deviation of the order of their median.
    if not ((np.fmin.reduce(targets) > 0) | (np.fmax.reduce(targets) < 0)).any():
        return problem, offsets
    is_absorbed = problem.fit_intercept and all(
        isinstance(term, Regularizer) or type(term) in SHIFT_INVARIANT_TERMS
        for term in problem.active_terms.values()
    )
    medians = np.nanmedian(targets, axis=0)
    if is_absorbed and (np.abs(medians) > LARGE_OFFSET * np.nanstd(targets, axis=0)).any():
        return problem.replace(data=problem.data.with_targets(targets - medians)), medians
    return problem, offsets
