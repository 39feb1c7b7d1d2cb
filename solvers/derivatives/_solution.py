"""A problem's optimum as a differentiable function of the problem."""

from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from lapmcm._linalg import threads_for
from lapmcm._utils import Floats
from lapmcm.exceptions import NotDifferentiable
from lapmcm.problems import Problem, Unsupported, is_nonconvex
from lapmcm.solvers._certificate import measure
from lapmcm.solvers._convex import status_of
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import solution_at
from lapmcm.solvers._summary import summarise
from lapmcm.solvers._task import SolvedTask
from lapmcm.solvers.derivatives._adjoint import solve_adjoint
from lapmcm.solvers.derivatives._gradient import ColumnGradient, PieceGradient, ProblemGradient
from lapmcm.solvers.derivatives._linear_solvers import LinearSolvers
from lapmcm.solvers.derivatives._newton_system import NewtonSystem
from lapmcm.solvers.derivatives._polish import Optimum, polish

#: The columns' dense factors are kept for the adjoint up to this many entries in all.
MAX_RETAINED_ENTRIES = 2**27


def require_differentiable(problem: Problem) -> None:
    """Raise :class:`NotDifferentiable` unless the optimality conditions are those of a form."""
    for name, term in problem.active_terms.items():
        if is_nonconvex(term):
            raise NotDifferentiable(
                f"the term {name!r} ({type(term).__name__}) is not convex. Use a convex term."
            )
    try:
        form = problem.pieces()[0][1].form()
    except Unsupported as reason:
        raise NotDifferentiable(f"{reason}.") from reason
    if "kernel_norm" in form.scalars:
        names = [
            name for name, (conic, *_) in form.conics.items() if conic.is_used[conic.n_shared - 1]
        ]
        raise NotDifferentiable(
            f"the term {names[0]!r} is more than a multiple of the kernel norm. Use KernelNorm."
        )


class DifferentiableSolution:
    """Any solver's solution, refined to rounding error, with its vector-Jacobian product.

    Attributes
    ----------
    result : Result
        The refined solution with its own certificate, or the solver's if that is better.
    decisions : ndarray of shape (n, n_columns)
        f + b.
    """

    def __init__(self, solved: SolvedTask, run: Run) -> None:
        self._compiled = solved.compiled
        problem = solved.compiled.problem
        #: By the index of a column of the targets.
        self._optima: dict[int, tuple[NewtonSystem, Optimum]] = {}
        gram = problem.data.gram
        is_large = (
            gram.split is None and problem.n_solutions * len(gram) ** 2 > MAX_RETAINED_ENTRIES
        )
        measurements = {}
        started = run.elapsed
        with self._limit_threads():
            for outputs, piece in solved.compiled.pieces:
                form = piece.form()
                linear_solvers = LinearSolvers(form, run, solved.result.solver)
                for column, output in enumerate(outputs[: piece.n_solutions]):
                    system = NewtonSystem(form, column, linear_solvers)
                    solution = solved.outcomes[output].measurement.solution
                    optimum = polish(system, column, solution, run)
                    if is_large:
                        system.release_factor()
                    self._optima[output] = system, optimum
                    _, coef, border = optimum.point
                    refined = solution_at(form, system.rows, coef, border, optimum.z)
                    refined = replace(refined, status=solution.status)
                    measurements[output] = measure(piece, column, refined)
        self.result = solved.result
        ordered = [measurements[output] for output in sorted(measurements)]
        if all(status_of(measurement, run) == "optimal" for measurement in ordered):
            refined_result = summarise(problem, self.result.solver, "optimal", ordered, run)
            self.result = replace(
                solved.compiled.restore_result(refined_result),
                history=self.result.history,
                n_iter=self.result.n_iter,
                time=self.result.time + run.elapsed - started,
                setup_time=self.result.setup_time,
            )
        self.decisions = gram @ self.result.coef + self.result.intercept

    def compute_vjp(self, cotangent: Floats, eta_cotangent: Floats = 0.0) -> ProblemGradient:
        """Return the gradient of a loss, given that with respect to ``decisions`` and to η.

        Raises
        ------
        NotDifferentiable
            If the optimum was not found accurately, or is not unique where the loss depends on it.
        """
        eta_cotangent = np.broadcast_to(eta_cotangent, cotangent.shape[1])
        if self._compiled.has_free_level:
            cotangent = cotangent - cotangent.mean()
        pieces = []
        with self._limit_threads():
            for outputs, piece in self._compiled.pieces:
                groups = np.reshape(outputs, (piece.n_solutions, piece.width))
                columns = [
                    self._differentiate_column(group[0], cotangent[:, group], eta_cotangent[group])
                    for group in groups
                ]
                pieces.append(PieceGradient(piece, columns))
        return ProblemGradient(pieces, self._compiled.target_offsets)

    def _differentiate_column(
        self, output: int, cotangent: Floats, eta_cotangent: Floats
    ) -> ColumnGradient:
        system, optimum = self._optima[output]
        if not optimum.is_converged:
            raise NotDifferentiable(
                f"the solution of column {output}, with the status {self.result.status!r}, could "
                "not be refined to rounding error. Raise gamma_a, or scale X."
            )
        rows = system.rows
        force = np.zeros(len(rows.linear))
        force[: cotangent.size] = cotangent.T.ravel()
        by_scalar = {"b": cotangent.sum(axis=0), "eta": eta_cotangent}
        scalar_forces = force[rows.n_values : rows.n_shared].reshape(-1, system.form.width)
        for index, name in enumerate(system.form.scalars):
            scalar_forces[index] = by_scalar.get(name, 0.0)
        adjoint = solve_adjoint(system, optimum, force)
        if adjoint is None:
            raise NotDifferentiable(
                f"the optimum of column {output} is not unique, or its linear system is singular "
                "to rounding, as with weights many decades apart. Bound the weights, raise "
                "gamma_a, or add a small InterceptPenalty to extra_terms."
            )
        return ColumnGradient(system, optimum, force, adjoint)

    def _limit_threads(self) -> AbstractContextManager[None]:
        gram = self._compiled.problem.data.gram
        return threads_for(len(gram) if gram.split is None else gram.split.features.shape[1])
