"""Poisson learning, by conjugate gradients on all columns at once."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from lapmcm._linalg import Multigrid, conjugate_gradients, dots
from lapmcm._utils import Floats, Indices, warn
from lapmcm.graph import Graph
from lapmcm.problems import Problem, extract_poisson_data
from lapmcm.solvers._certificate import Measurement
from lapmcm.solvers._convex import status_of
from lapmcm.solvers._poisson_certificate import TreeFlowBound, measure_poisson
from lapmcm.solvers._result import Result
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import Solution

MAX_ITERATION_COUNT = 1000
#: The iteration stops after this many measured gaps that have not halved.
MAX_STALLED_ITERATION_COUNT = 10


def solve_poisson(problem: Problem, run: Run) -> Result:
    """Solve Lf = s for what ``poisson_primal`` returns with its own graph term.

    A form holds a linear term only as a conic function, which costs more to compile than this does
    to solve. So the problem has a certificate of its own, and the shared rule sets the status.
    """
    run.is_joint = True
    graph = problem.data.graph
    with run.setting_up():
        data = extract_poisson_data(problem)
        ground_weights = _compute_ground_weights(graph, data.components)
        system = run.shared(_GroundedLaplacian, graph, ground_weights)
        bound = run.shared(TreeFlowBound, graph, ground_weights)
    f = np.zeros_like(data.sources)
    iterates = system.iterate(f, data.sources, bound, run.target)
    best = run.follow("cg", iterates, patience=MAX_STALLED_ITERATION_COUNT)
    f += (data.means - data.mean_operator @ f)[data.components]

    claim = "optimal" if best.gap <= run.tol else None
    measurement = measure_poisson(data, bound, Solution(f, np.zeros(f.shape[1]), status=claim))
    status = status_of(measurement, run)
    if status != "optimal":
        remedy = f"Raise {status}." if run.limit_reached else "Raise tol, or use even edge weights."
        warn(
            f"The solver 'cg' stopped short of tol={run.tol:g}, with status {status!r} and gap "
            f"{measurement.error:.1e}. {remedy}",
            ConvergenceWarning,
        )
    run.report(f"objective {measurement.evaluation.objective:.9g}, gap {measurement.error:.1e}")
    return _create_result(measurement, status, run)


def _compute_ground_weights(graph: Graph, components: Indices) -> Floats:
    """Return a diagonal that makes a Laplacian definite, with an entry for each component.

    It leaves the solution of Lf = s a solution, if s sums to 0 on each component.
    """
    degrees = graph.degrees
    order = np.argsort(-degrees, kind="stable")
    roots = order[np.unique(components[order], return_index=True)[1]]
    weights = np.zeros(len(degrees))
    weights[roots] = np.where(degrees[roots] > 0, degrees[roots], 1.0)
    return weights


def _create_result(measurement: Measurement, status: str, run: Run) -> Result:
    solution = measurement.solution
    evaluation = measurement.evaluation
    gap = measurement.varying - measurement.certificate.dual
    return Result(
        solver="cg",
        status=status,
        claimed=solution.status == "optimal",
        objective=evaluation.objective,
        violation=evaluation.violation,
        gap=abs(gap) / measurement.scale if measurement.scale else 0.0,
        dual_residual=measurement.certificate.residual,
        n_iter=run.history[-1].iteration,
        time=run.elapsed,
        setup_time=run.setup_time,
        history=run.history,
        terms=evaluation.terms,
        coef=solution.coef,
        intercept=solution.intercept,
        eta=None,
        multipliers={},
        slacks={},
        margins=None,
        rank=None,
    )


class _GroundedLaplacian:
    """L with one node of each component tied to 0, and its multigrid preconditioner."""

    def __init__(self, graph: Graph, ground_weights: Floats) -> None:
        diagonal = graph.degrees + ground_weights
        self._matrix = sparse.csr_array(sparse.diags_array(diagonal) - graph.adjacency)
        self._precondition = Multigrid(self._matrix).solver(np.zeros(len(diagonal)))

    def iterate(
        self, f: Floats, sources: Floats, bound: TreeFlowBound, target: float
    ) -> Iterator[Iterate]:
        """Improve f in place. The gap is measured once the preconditioner's estimate is small."""
        steps = conjugate_gradients(self._matrix.dot, self._precondition, f, sources.copy())
        for index, gap_estimates in zip(range(MAX_ITERATION_COUNT), steps, strict=False):
            objectives = -dots(sources, f) / 2  # Conjugate gradients keep fᵀLf = sᵀf.
            is_near = bool((gap_estimates <= -target * objectives).all())
            gap = bound.compute_gaps(f, sources).max_relative_gap if is_near else np.nan
            yield Iterate(None, objectives.sum(), gap, min(index, 1), is_near)
