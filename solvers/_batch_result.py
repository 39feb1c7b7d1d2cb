"""What a method has reached on the columns of a batch."""

from collections.abc import Callable

import numpy as np

from lapmcm.problems import ProblemBatch
from lapmcm.solvers._result import Step
from lapmcm.solvers._solver import Solution


class BatchResult:
    """Arrays with a batch axis, which a method fills in. None of it is certified."""

    def __init__(self, batch: ProblemBatch) -> None:
        structure = batch.structure
        #: Whether each column met its stopping rule.
        self.is_converged = np.zeros(len(batch), dtype=bool)
        #: Whether it is still to be solved, in a higher precision.
        self.is_deferred = np.ones(len(batch), dtype=bool)
        #: f + b as batch × rows × classes, and η as batch × classes, if held-out rows were given.
        self.decisions = np.zeros((len(batch), len(structure.kernel), structure.width))
        self.etas = np.zeros((len(batch), structure.width))
        #: By the column's index, a function that returns its solution.
        self.solutions: dict[int, Callable[[], Solution]] = {}
        self.histories: list[list[Step]] = [[] for _ in range(len(batch))]
