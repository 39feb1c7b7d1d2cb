"""A factorisation that also serves nearby Jacobians."""

import numpy as np

from lapmcm._linalg import Solve, lu_solver, matmul
from lapmcm._utils import Floats
from lapmcm.problems import Column
from lapmcm.solvers.derivatives._multiplier_update import Jacobian

#: Iterative refinement converges quickly with a factor whose rows' weights are within the first
#: fraction of the right ones, and whose cones' unit normals are within the second.
WEIGHT_TOLERANCE = 1e-3
NORMAL_TOLERANCE = 1e-7
#: In all, a factor takes this many times as many updated rows as it does in one step.
MAX_UPDATE_MULTIPLE = 10


class UpdatedFactor:
    """Adds a few rows that enter or leave their kinks to a factor, by Woodbury's identity.

    Each such row costs one solve, and ``max_count`` of those cost as much as a new factor.
    """

    def __init__(
        self, solve: Solve, jacobian: Jacobian, rows: Column, penalties: Floats, max_count: int
    ) -> None:
        self._solve = solve
        self._jacobian = jacobian
        self._operator = rows.operator
        self._penalties = penalties
        self._max_count = max_count
        #: By the index of a row: the solution for that row as the force.
        self._responses: dict[int, Floats] = {}

    def update(self, jacobian: Jacobian) -> Solve | None:
        """Return a solver at another Jacobian, or None if a new factor is the cheaper way."""
        for (_, mixing, _), (_, base, _) in zip(
            jacobian.mixings, self._jacobian.mixings, strict=True
        ):
            if np.abs(mixing.data - base.data).max(initial=0.0) > NORMAL_TOLERANCE:
                return None
        changes = jacobian.diagonal - self._jacobian.diagonal
        has_changed = np.abs(changes) > WEIGHT_TOLERANCE * self._jacobian.diagonal
        indices = np.flatnonzero(has_changed)
        if len(indices) == 0:
            return self._solve
        new_indices = [index for index in indices.tolist() if index not in self._responses]
        if (
            len(new_indices) > self._max_count
            or len(self._responses) > MAX_UPDATE_MULTIPLE * self._max_count
            or any(has_changed[span].any() for span, *_ in jacobian.mixings)
        ):
            return None
        for index, force in zip(new_indices, self._operator[new_indices].toarray(), strict=True):
            self._responses[index] = self._solve(force)
        operator = self._operator[indices]
        size = operator.shape[1]
        responses = np.array([self._responses[index] for index in indices.tolist()]).T
        inverse_weights = 1 / (changes * self._penalties)[indices]
        solve_rows = lu_solver(operator @ responses[:size] + np.diag(inverse_weights))

        def solve(force: Floats) -> Floats:
            solution = self._solve(force)
            return solution - matmul(responses, solve_rows(operator @ solution[:size]))

        return solve
