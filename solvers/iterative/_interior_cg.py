"""The interior-point method without an n × n matrix."""

from collections.abc import Iterator

from lapmcm._linalg import threads_for
from lapmcm.kernels import DEFAULT_RANK
from lapmcm.problems import Form, Unsupported
from lapmcm.solvers._certificate import assess_at
from lapmcm.solvers._run import Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel
from lapmcm.solvers.interior import CentralPath, apply_warm_start, path_iterates, require_cones
from lapmcm.solvers.linear_systems import LowRankSystem, SystemFactory

#: Stop after this many steps that do not halve the gap, once rounding or the limit on conjugate
#: gradients stalls it.
_PATIENCE = 5


class InteriorCG(FormSolver):
    """Follow the central path of "interior-point", with conjugate gradients for its steps.

    Each step is solved just well enough for its error to cost the dual bound less than the gap
    that is left. The iterations that are counted are those of the conjugate gradients.
    """

    name, takes_joint = "interior-cg", True
    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        require_kernel(form)
        if form.column_kernel.split is None:
            raise Unsupported(f"it needs a low-rank kernel (such as rank={DEFAULT_RANK})")
        require_cones(form)

    def warm_up(self) -> None:
        super().warm_up()
        LowRankSystem.warm_up()

    def prepare(self, form: Form, run: Run) -> SystemFactory:
        return SystemFactory(form, run, is_iterative=True)

    def solve_form(self, form: Form, prepared: SystemFactory, run: Run) -> Iterator[Solution]:
        assert form.column_kernel.split is not None
        for column in run.columns(len(form.columns)):
            with threads_for(form.column_kernel.split.features.shape[1]):
                path = CentralPath(form, form.columns[column], prepared)
                path.balance_start(form)
                if (best := apply_warm_start(form, path, run)) is None:
                    start = path.solution()
                    best = assess_at(form, column, start, form.kernel @ start.coef, run.tol)
                if not best.gap <= run.tol:
                    iterates = path_iterates(form, path, run, run.tol, best.objective)
                    best = run.follow("newton", iterates, best, target=run.tol, patience=_PATIENCE)
            yield best.point
