"""Fits whose outputs can be differentiated."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from lapmcm._utils import Floats
from lapmcm.derivatives._statement import Statement
from lapmcm.fitting import create_run
from lapmcm.solvers import DifferentiableSolution, ProblemGradient, Result, Scheduler, create_tasks

#: The relative step of the central difference of a regressor's decoding, which is smooth in η.
ETA_STEP = 1e-6


class DifferentiableFit:
    """The optimum of a statement.

    Attributes
    ----------
    outputs : ndarray of shape (n, n_columns)
        A classifier's f + b, or a regressor's predictions.
    """

    def __init__(self, statement: Statement, solution: DifferentiableSolution) -> None:
        self.statement = statement
        self.solution = solution
        self.result = solution.result
        self._scales, shifts = statement.compute_decoding(statement.labels, self.result.eta)
        self.outputs = self._scales * solution.decisions + shifts

    def compute_vjp(self, cotangent: Floats) -> tuple[ProblemGradient, Floats]:
        """Return the gradients by the problem and by the decoding, given that by ``outputs``."""
        by_decoding = np.array([cotangent * self.solution.decisions, cotangent]).sum(axis=1)
        by_eta = 0.0
        if (eta := self.result.eta) is not None:
            steps = ETA_STEP * np.where(eta == 0, 1.0, eta)
            above, below = (
                self.statement.compute_decoding(self.statement.labels, eta + sign * steps)
                for sign in (1, -1)
            )
            by_eta = (by_decoding * (above - below)).sum(axis=0) / (2 * steps)
        return self.solution.compute_vjp(self._scales * cotangent, by_eta), by_decoding


def solve_differentiable(
    statements: Sequence[Statement], last_results: dict[bytes, Result]
) -> Iterator[DifferentiableFit]:
    """Yield the fit of each statement. They share one learner, and form a batch if that is quicker.

    ``last_results`` holds the warm start for each set of labelled rows, and is updated.
    """
    learner = statements[0].learner
    run = create_run(statements[0].inputs)
    scheduler = Scheduler(learner.solver, learner.solver_options, run, last_results)
    for _, group in groupby(statements, lambda statement: id(statement.data.gram)):
        batch = list(group)
        tasks = [task for statement in batch for task in create_tasks(statement.problem)]
        for statement, solved in zip(batch, scheduler.solve_tasks(tasks), strict=True):
            yield DifferentiableFit(statement, DifferentiableSolution(solved, run))
