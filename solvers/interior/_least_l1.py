"""Break the ties among a solver's optima by the least ℓ1 norm of λ."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse

from lapmcm._linalg import matmul
from lapmcm.graph import Graph
from lapmcm.kernels import EXACT_TOLERANCE, DenseGram
from lapmcm.problems import AbsoluteLoss, Data, Form, Problem
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import Solution, Solver
from lapmcm.solvers.interior._interior_point import InteriorPoint


class LeastL1(Solver):
    """Of all λ and b with the same decisions on the training rows, return the least ‖λ‖₁.

    Those λ differ by a vector that K maps to a constant, so the search is a regression with the
    absolute loss on that null space. It suits objectives that see only f + b, as MCM's does.

    Where b is not unique, it is the one of least kernel norm, at which Σλ = 0. The ℓ1 norm is
    nearly flat in b, and would put every new row that is far from the labels in one class.
    """

    def __init__(self, solver: Solver) -> None:
        self._solver = solver

    @property
    def name(self) -> str:
        return self._solver.name

    def solve(self, problem: Problem, run: Run) -> Iterator[Solution]:
        form = problem.form()
        kernel = form.kernel.whole()
        has_b = problem.fit_intercept
        _, singular_values, vectors = linalg.svd(kernel - has_b * kernel.mean(axis=0))
        # Centring always lowers the rank by one. Rounding is relative to the uncentred kernel.
        rank = (singular_values[: len(kernel) - has_b] > EXACT_TOLERANCE * kernel.trace()).sum()
        null_space = vectors[rank:].T
        size = len(kernel)
        projector = matmul(null_space, null_space.T)
        # Where the null space moves b, one of its directions serves to make Σλ = 0.
        sum_direction = np.zeros(size)
        moves_intercept = (
            np.linalg.norm(kernel.mean(axis=0) @ null_space) > EXACT_TOLERANCE * kernel.trace()
        )
        if has_b and moves_intercept:
            projected_ones = projector.sum(axis=1)
            sum_direction = projected_ones / projected_ones.sum()
            projector -= np.outer(sum_direction, projected_ones)
        has_freedom = size - rank > sum_direction.any()
        no_edges = Graph(sparse.csr_array((size, size)))
        for column, solution in enumerate(self._solver.solve(problem, run)):
            change = -solution.coef.sum() * sum_direction
            if has_freedom and run.seconds_left > 0:
                data = Data(
                    DenseGram(projector), no_edges, np.arange(size), -solution.coef - change
                )
                regression = Problem(data, {"loss": AbsoluteLoss()}, fit_intercept=False)
                (least,) = InteriorPoint().solve(regression, run.inner())
                change += projector @ least.coef
            b = solution.intercept - has_b * matmul(kernel, change).mean()
            moved = replace(solution, coef=solution.coef + change, intercept=b)
            # A smooth kernel's null space is only approximate, so reject a move that changes the
            # objective.
            before, after = (_varying_objective(form, column, each) for each in (solution, moved))
            yield moved if abs(after - before) <= run.target * before else solution


def _varying_objective(form: Form, column: int, solution: Solution) -> float:
    x = form.variables(column, solution, form.kernel @ solution.coef)
    return form.varying_objective(column, solution.coef, x)[0]
