"""Decision values of held-out labels, from a deformed kernel on the labelled rows alone."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm._inputs import Labels
from lapmcm._linalg import LeaveOneOut, threads_for
from lapmcm._utils import Floats, Indices, collecting
from lapmcm.fitting import Fold, arrange_by_label, create_mask
from lapmcm.graph import Graph
from lapmcm.kernels import DenseGram
from lapmcm.model_selection.self_tuning._deformed import LabeledKernel
from lapmcm.problems import Data, lapmcm_primal
from lapmcm.solvers import Run, Scheduler, create_tasks


def compute_ridge_decisions(kernel: LabeledKernel, gamma_a: float, fit_intercept: bool) -> Floats:
    """Return LapRLS's held-out decisions in closed form: by leave-one-out if possible."""
    labels, folds, is_leave_one_out = kernel.validation
    decisions = np.full(labels.values.shape, np.nan)
    with threads_for(len(labels.rows)):
        if is_leave_one_out:
            for columns, positions, known in labels.group_columns():
                ridge = _fit_ridge(kernel.matrices[0], positions, known, gamma_a, fit_intercept)
                decisions[np.ix_(positions, columns)] = known.values - ridge.residuals
            return decisions
        for fold in folds:
            matrix = kernel.matrix_for(fold)
            tested = labels.positions(fold.tested)
            for columns, _, known in labels.hide(fold.hidden).group_columns():
                positions = labels.positions(known.rows)
                ridge = _fit_ridge(matrix, positions, known, gamma_a, fit_intercept)
                values = matrix[np.ix_(tested, positions)] @ ridge.coef + ridge.intercept
                decisions[np.ix_(tested, columns)] = values
    return decisions


def compute_lapmcm_decisions(
    kernel: LabeledKernel, grid: Sequence[dict[str, Any]], tol: float
) -> list[Floats]:
    """Return LapMCM's held-out decisions for each set of its statement's arguments, as a batch."""
    labels, folds, _ = kernel.validation
    size = len(labels.rows)
    no_edges = Graph(sparse.csr_array((size, size)))
    renumbered = replace(labels, n_rows=size, rows=np.arange(size), landmarks=None)
    values: list[list[Floats]] = [[] for _ in grid]

    def get_matrix_index(fold: Fold) -> int:
        return fold.number % len(kernel.matrices)

    for matrix_index, matrix_folds in groupby(folds, get_matrix_index):
        gram = DenseGram(kernel.matrices[matrix_index])
        data = Data(gram, no_edges, renumbered.rows, labels.values, labels.weights)
        masks = [
            create_mask(renumbered.hide(labels.positions(hidden)), labels.positions(tested))
            for _, hidden, tested in matrix_folds
        ]
        problems = [lapmcm_primal(data, gamma_i=0, **arguments) for arguments in grid]
        tasks = [task for problem in problems for task in create_tasks(problem, masks)]
        with threads_for(size), collecting():
            results = Scheduler("newton", None, Run(tol)).solve_held_out(tasks)
            for by_fold in values:
                by_fold += [next(results).decisions[mask.rows] for mask in masks]
    return [arrange_by_label(labels, folds, by_fold) for by_fold in values]


def _fit_ridge(
    matrix: Floats, positions: Indices, labels: Labels, gamma_a: float, fit_intercept: bool
) -> LeaveOneOut:
    is_whole = len(positions) == len(matrix)
    system = matrix.copy() if is_whole else matrix[np.ix_(positions, positions)]
    system[np.diag_indices_from(system)] += gamma_a * labels.weights.sum() / labels.weights
    return LeaveOneOut(system, labels.values, fit_intercept)
