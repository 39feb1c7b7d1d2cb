"""The hand-written solvers, the CVXPY back ends, and the checks on what they return."""

from lapmcm.solvers._certificate import assess
from lapmcm.solvers._certify import certify
from lapmcm.solvers._choice import (
    BACKENDS,
    DEFAULT_TOL,
    FAST_SOLVERS,
    Explanation,
    choose_solver,
    explain,
    get_rejection_reason,
    list_solvers,
    select_single_solver,
)
from lapmcm.solvers._convex import FEASIBLE
from lapmcm.solvers._edited import has_edits, result_of_edited
from lapmcm.solvers._poisson import solve_poisson
from lapmcm.solvers._result import Result, Step, agreement
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._scheduler import HeldOutResult, Scheduler
from lapmcm.solvers._solve import solve, solve_many
from lapmcm.solvers._solver import FormSolver, NoTime, Solution, Solver
from lapmcm.solvers._state import State
from lapmcm.solvers._task import HeldOutFold, Task, create_tasks
from lapmcm.solvers.derivatives import (
    DifferentiableSolution,
    LinearFunction,
    ProblemGradient,
    require_differentiable,
)
from lapmcm.solvers.interior import LeastL1, WorkingSet, pulls

__all__ = [
    "Explanation",
    "FormSolver",
    "Iterate",
    "Result",
    "Run",
    "Solution",
    "Solver",
    "State",
    "Step",
    "assess",
    "certify",
    "explain",
    "solve",
    "solve_many",
]
