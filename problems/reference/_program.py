"""Running CVXPY's back ends. Importing this module loads CVXPY."""

from typing import Any

import cvxpy as cp
from cvxpy.problems.problem import SolverStats

from lapmcm.problems.reference._sizing import require_room


class Program(cp.Problem):
    """A CVXPY problem that is sized first, passes on Ctrl-C, and does not warn of inaccuracy."""

    #: Whether a back end got as far as an answer of any kind.
    has_answer = False

    def get_problem_data(self, *arguments: Any, **keywords: Any) -> Any:
        """Compile it, as ``solve`` does first. Raise MemoryError if the back end has no room."""
        data, chain, inverse_data = super().get_problem_data(*arguments, **keywords)
        require_room(data, chain.solver.name())
        return data, chain, inverse_data

    def unpack_results(self, solution: Any, chain: Any, inverse_data: Any) -> None:
        """Do what CVXPY does with a back end's answer, except for warning about its status.

        Filtering the warning instead would change the filters of every thread in the process.
        """
        self.has_answer, backend = True, chain.solver.name()
        if _is_interrupted(backend, solution):
            raise KeyboardInterrupt
        solution = chain.invert(solution, inverse_data)
        if solution.status in cp.settings.ERROR:
            raise cp.SolverError(f"Solver {backend!r} failed. Try another solver.")
        self.unpack(solution)
        self._solver_stats = SolverStats.from_dict(solution.attr, backend)


def _is_interrupted(backend: str, answer: Any) -> bool:
    """These three back ends catch Ctrl-C themselves, and CVXPY reports that as a failure."""
    match backend:
        case "ECOS":
            return answer["info"]["exitFlag"] == -4
        case "OSQP":
            return answer.info.status == "interrupted"
        case "SCS":
            return answer["info"]["status_val"] == -5
    return False


def solve_accurately(problem: cp.Problem) -> float:
    """Return the optimum by Clarabel, as closely as it can find it."""
    program = Program(problem.objective, problem.constraints)
    if program.is_mixed_integer():  # Neither Clarabel nor SCS takes integer variables.
        return program.solve()
    try:
        return program.solve("CLARABEL", tol_gap_abs=1e-11, tol_gap_rel=1e-11, tol_feas=1e-10)
    except (cp.SolverError, MemoryError):
        return program.solve("SCS", eps_abs=1e-9, eps_rel=1e-9)
