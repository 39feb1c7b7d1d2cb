"""Newton's method on the primal, with conjugate gradients for its steps, all columns at once."""

from collections.abc import Iterator

import numpy as np

from lapmcm._linalg import Multigrid, threads_for
from lapmcm.problems import Form
from lapmcm.solvers._certificate import assess_at
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel
from lapmcm.solvers.dual import require_plain_dual
from lapmcm.solvers.iterative._augmented_lagrangian import AugmentedLagrangian

_MAX_STEPS = 300
#: Stop after this many steps that do not halve the gap, counting only steps whose progress is below
#: this fraction of tol.
_PATIENCE, _TINY_STEP = 12, 0.01
#: Forcing terms, the relative residual at which conjugate gradients stop: while the active set
#: changes, once it is stable, and for a quadratic problem.
_LOOSE_FORCING, _TIGHT_FORCING, _QUADRATIC_FORCING = 0.2, 0.03, 1e-3
#: Above this gap the dual bound is too weak to rank points, so the latest point is preferred.
_MAX_USEFUL_GAP = 1e-2


class ConjugateGradients(FormSolver):
    """Minimise over f and the scalars, touching K and M only through products.

    Rows that are not smooth get the method of multipliers, with a proximal weight that falls.
    The iterations that are counted are those of the conjugate gradients.
    """

    name = "cg"
    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        require_kernel(form)
        require_plain_dual(form)

    def warm_up(self) -> None:
        super().warm_up()
        Multigrid.warm_up()

    def prepare(self, form: Form, run: Run) -> AugmentedLagrangian:
        with threads_for(form.n_rows):
            return AugmentedLagrangian(form, run)

    def solve_form(self, form: Form, prepared: AugmentedLagrangian, run: Run) -> list[Solution]:
        run.is_joint = True
        certified: dict[int, Iterate] = {}
        with threads_for(form.n_rows):
            steps = _steps(form, prepared, run, certified)
            run.follow("newton", steps, target=run.tol, patience=_PATIENCE)
        columns = range(len(form.columns))
        latest = prepared.solutions() if len(certified) < len(columns) else []
        return [certified[k].point if k in certified else latest[k] for k in columns]


def _steps(
    form: Form, primal: AugmentedLagrangian, run: Run, best: dict[int, Iterate]
) -> Iterator[Iterate]:
    """Yield an iterate for all columns together, and keep each column's best one in ``best``."""
    floor, gaps = form.objective_floor, np.full(len(form.columns), np.nan)
    forcing = np.full(
        len(gaps), min(10 * run.tol, _QUADRATIC_FORCING) if primal.is_quadratic else _LOOSE_FORCING
    )
    for _ in range(_MAX_STEPS):
        n_iterations, progress = primal.step(forcing)
        objectives = primal.objectives()
        errors = progress / objectives.clip(min=floor)
        needs_check = (errors < run.tol) & ~(gaps <= run.tol)
        if needs_check.any():
            is_near = primal.gap_lower_bounds() <= run.tol * objectives.clip(min=floor)
            needs_check &= is_near | (errors < _TINY_STEP**2 * run.tol)
        if len(to_check := np.flatnonzero(needs_check)):
            solutions = primal.solutions()
            values = form.kernel @ np.column_stack([solutions[column].coef for column in to_check])
            for column, f in zip(to_check.tolist(), values.T.copy(), strict=True):
                found = assess_at(form, column, solutions[column], f)
                gaps[column] = np.fmin(gaps[column], found.gap)
                if found.gap == gaps[column] <= max(run.tol, _MAX_USEFUL_GAP):
                    best[column] = found
        is_unsolved = ~(gaps <= run.tol)
        # Accuracy is wasted on a step whose active set is still wrong, or whose column is done.
        forcing = np.where(
            primal.has_stable_active_set,
            np.sqrt(errors).clip(_TIGHT_FORCING, _LOOSE_FORCING),
            _LOOSE_FORCING,
        )
        forcing[~is_unsolved] = 1.0
        is_held_back = ((errors < _TINY_STEP * run.tol) & (gaps < _MAX_USEFUL_GAP))[
            is_unsolved
        ].all()
        yield Iterate(None, objectives.sum(), gaps.max(), n_iterations, is_held_back)
        if np.isnan(errors).any():
            return
