"""A primal-dual interior-point method for any mix of the described terms."""

from collections.abc import Iterator

import numpy as np

from lapmcm._linalg import threads_for
from lapmcm.kernels import EXACT_ROWS
from lapmcm.problems import Form, Unsupported, require_no_functions
from lapmcm.solvers._certificate import assess_at, gap_scale
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel
from lapmcm.solvers.interior._central_path import CentralPath
from lapmcm.solvers.interior.cones import KINDS
from lapmcm.solvers.linear_systems import SystemFactory

#: Stop after this many stalled steps that do not halve the gap, since rounding then limits it.
_PATIENCE = 8
_MAX_STEPS = 200
#: The least and the greatest weight of the cold start, when it is mixed into a warm start.
_COLD_WEIGHT_RANGE = 1e-5, 3e-2


class InteriorPoint(FormSolver):
    """Follow the central path by Mehrotra's predictor and corrector, with Gondzio's recentring.

    The multipliers and the slacks are eliminated row by row, so each step is one Cholesky
    factorisation of a K⁻¹ + M + AᵀDA, bordered by the scalars b, h and η.
    """

    name, takes_joint = "interior-point", True
    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        require_kernel(form, whole=True)
        require_cones(form, coefficients=True)
        if form.column_kernel.is_sparse and form.n_rows > EXACT_ROWS:
            raise Unsupported("the factor of a graph this large can be as full as an n × n matrix")

    def prepare(self, form: Form, run: Run) -> SystemFactory:
        return SystemFactory(form, run)

    def solve_form(self, form: Form, prepared: SystemFactory, run: Run) -> Iterator[Solution]:
        for column in run.columns(len(form.columns)):
            path = CentralPath(form, form.columns[column], prepared)
            apply_warm_start(form, path, run)
            with threads_for(path.system.basis.size):
                best = run.follow(
                    "newton", path_iterates(form, path, run, run.target), patience=_PATIENCE
                )
            yield best.point


def require_cones(form: Form, *, coefficients: bool = False) -> None:
    """Raise :class:`Unsupported` for a conic term that the central path has no method for."""
    require_no_functions(form)
    for name, conics in form.conics.items():
        for kind in {cones.kind for each in conics for cones in each.cones} - KINDS.keys():
            raise Unsupported(f"the term {name!r} needs a {kind} cone")
        if (
            any(each.is_used[each.n_shared - 1] for each in conics)
            and "kernel_norm" in form.scalars
        ):
            raise Unsupported(f"the term {name!r} is more than a multiple of the kernel norm")
    for name in [] if coefficients else form.readers_of_coefficients:
        raise Unsupported(f"the term {name!r} depends on the coefficients, and not on f alone")


def apply_warm_start(form: Form, path: CentralPath, run: Run) -> Iterate | None:
    """Start the path near the earlier solution, and return that solution as an iterate.

    The smaller its gap on this problem, the nearer the start. Return None if there is no usable
    one.
    """
    column, rows = run.column, form.columns[run.column]
    earlier, z = run.warm_start, run.earlier_multipliers(rows)
    if earlier is None or z is None or form.conics or form.width > 1:
        return None
    coef, b = earlier.coef[:, column], earlier.intercept[column] * ("b" in form.scalars)
    eta = 0.0 if earlier.eta is None else earlier.eta[column]
    solution = Solution(coef, b, eta, multipliers=rows.split(z))
    f = form.kernel @ coef
    x = path.system.basis.find_coordinates(form.variables(column, solution, f), coef)
    earlier_point = assess_at(form, column, solution, f, run.tol)
    if x is not None and path.complementarity > 0:
        varying = earlier_point.objective - rows.constant
        absolute_gap = np.nan_to_num(earlier_point.gap * abs(varying), nan=np.inf)
        path.warm_start(x, z, np.clip(absolute_gap / path.complementarity, *_COLD_WEIGHT_RANGE))
    return earlier_point


def path_iterates(
    form: Form, path: CentralPath, run: Run, target: float, objective: float | None = None
) -> Iterator[Iterate]:
    """Yield the iterates along the path, with a proved gap once that is within ``target``.

    ``objective`` is that of the starting point.
    """
    control = path.system.control
    min_gap = np.inf
    constant = form.columns[run.column].constant
    enough = run.target * gap_scale(
        form, 0.0 if objective is None else objective - constant, run.tol
    )
    for _ in range(_MAX_STEPS):
        # Complementarity grows if there is no optimum, so keep its minimum.
        min_gap = min(min_gap, path.complementarity)
        control.gap_budget = max(min_gap, enough)
        if not path.step():
            return
        solution = path.solution()
        current = assess_at(form, run.column, solution, form.kernel @ solution.coef, target)
        enough = run.target * gap_scale(form, current.objective - constant, run.tol)
        should_have_converged = path.complementarity < enough
        yield current._replace(
            iterations=control.iteration_count,
            is_held_back=control.hit_iteration_limit or should_have_converged,
        )
