"""What every solver provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lapmcm._linalg import THREADED_ORDER, threads_for
from lapmcm._utils import Floats
from lapmcm.kernels import EXACT_ROWS
from lapmcm.problems import Column, Form, Point, Problem, Unsupported
from lapmcm.solvers._run import Run

ONE_AT_A_TIME = "it solves one column at a time, and a joint term couples them"


@dataclass(frozen=True)
class Solution(Point):
    """A solver's answer for one column.

    Attributes
    ----------
    coef : ndarray of shape (n,)
        λ.
    intercept : float, default=0
        b.
    eta : float, default=0
        η, in an ε-tube.
    own : dict of str to ndarray, optional
        By the name of a conic term, its own variables in the form.
    multipliers : dict of str to ndarray, optional
        By the name of their term. With them, the gap is recomputed and decides the status.
    witness : ndarray of shape (n,), optional
        The f that goes with the multipliers once they are made feasible, if that is not Kλ.
        Any f gives a valid bound, and this one gives the tightest. The other entries of the
        column's x may follow it.
    status : str, optional
        The solver's own status. Where no gap can be computed, "optimal" becomes "unverified".

    Notes
    -----
    In the notation of :class:`~lapmcm.problems.Form`, each multiplier z is the derivative of its
    row's cost with respect to t, with all weights in it. So at the optimum, the first of these up
    to the null space of K::

        aλ + Mf = Aᵀz    and    cost + curvature s = Bᵀz

    ``form.columns[column].split(z)`` names a vector of them by term. With the margins m, the
    learners have these:

    .. list-table::
       :header-rows: 1

       * - Name
         - Learner
         - t
         - z
       * - "loss"
         - LapRLS
         - y − f − b
         - 2t/l, of any sign. It may be left out.
       * - "loss"
         - LapSVM, TFMCM
         - 1 − m
         - α, from 0 to 1/l in LapSVM and to C/l in TFMCM
       * - "loss"
         - LapMCM
         - 1 − m
         - α ≥ 0
       * - "bound"
         - LapMCM, TFMCM
         - m − h
         - β ≥ 0
       * - "bound_floor"
         - TFMCM
         - 1 − h
         - One number, ≥ 0
       * - "graph"
         - TFMCM
         - −Δf, in the order of ``graph.edges()``
         - Within ±γ_I/n, with the sign of −Δf

    A quadratic regularizer is part of M, and has none. Multipliers that are missing or have other
    sizes give no bound, and get a warning that lists the right ones.
    """

    multipliers: dict[str, Floats] = field(default_factory=dict, kw_only=True)
    witness: Floats | None = field(default=None, kw_only=True)
    status: str | None = field(default=None, kw_only=True)


def solution_at(
    form: Form, rows: Column, coef: Floats, others: Floats, z: Floats | None
) -> Solution:
    """Return the solution with this λ and any z. The others are the scalars and own variables."""
    values, u = np.split(others, [rows.n_scalars])
    values = values.reshape(-1, form.width) if form.width > 1 else values
    scalars = dict(zip(form.scalars, values, strict=True))
    own = {name: u[span] for name, span in rows.own_spans.items()}
    b, eta = scalars.get("b", 0.0), scalars.get("eta", 0.0)
    return Solution(coef, b, eta, own=own, multipliers={} if z is None else rows.split(z))


def zero_solution(problem: Problem, status: str) -> Solution:
    """Return the zero model, for a column that has no better one."""
    return Solution(np.zeros(problem.width * problem.data.gram.n_coefficients), status=status)


class Solver(ABC):
    """A method for solving problems. Subclass it, and pass an instance as ``solver=``.

    This class suits a solver that reads the terms themselves, from ``problem.active_terms``, where
    each regularizer has its ``graph``. :class:`FormSolver` gives the problem as numbers.

    Attributes
    ----------
    takes_joint : bool, default=False
        Whether it is offered problems whose columns are coupled. For those it yields a single
        solution, with the columns' coefficients end to end, and vectors for b and η.

    Examples
    --------
    >>> import numpy as np
    >>> from lapmcm import LapRLS
    >>> from lapmcm.solvers import Solution, Solver, solve
    >>> class Zero(Solver):
    ...     def solve(self, problem, run):
    ...         return [Solution(np.zeros(problem.data.n_rows))] * problem.n_solutions
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> solve(LapRLS().to_problem(X, y), Zero()).status  # With a ConvergenceWarning.
    'inaccurate'
    """

    takes_joint = False

    @property
    def name(self) -> str:
        """The name in results and tables."""
        return type(self).__name__

    def decline(self, problem: Problem) -> str | None:
        """Return the reason why this solver cannot take the problem, or None if it can."""
        return None

    def restate(self, problem: Problem) -> Problem:
        """Return an equivalent problem to solve, whose form has the rows of the multipliers."""
        return problem

    def warm_up(self) -> None:  # noqa: B027
        """Load or compile whatever a timing should leave out."""

    @abstractmethod
    def solve(self, problem: Problem, run: Run) -> Iterable[Solution]:
        """Yield a solution for each column of ``problem.data.targets``, in order."""


class NoTime(Solver):
    """Returns the zero model. It is used when building the graph has used up the time limit."""

    name, takes_joint = "none", True

    def solve(self, problem: Problem, run: Run) -> Iterable[Solution]:
        return [zero_solution(problem, "time_limit")] * problem.n_solutions


class FormSolver(Solver):
    """A solver that reads a problem's :class:`~lapmcm.problems.Form` and nothing else.

    Reject in ``require`` whatever you do not model, and yield a :class:`Solution` for each column
    from ``solve_form``. An iterative method hands its iterates, such as those of :func:`assess`, to
    :meth:`Run.follow`, which keeps the limits and the history.

    A sum of a smooth scalar function, such as a power, reaches it as cones.
    """

    #: Whether ``require`` may see scalar functions, whose cones are slow to compile.
    _knows_scalar_functions = False

    @abstractmethod
    def require(self, form: Form) -> None:
        """Raise :class:`~lapmcm.problems.Unsupported` for any part of it that is not modelled."""

    def prepare(self, form: Form, run: Run) -> Any:
        """Return what all columns share. Use ``run.shared`` for what later solves can reuse."""

    @abstractmethod
    def solve_form(self, form: Form, prepared: Any, run: Run) -> Iterable[Solution]:
        """Yield a solution for each of ``run.columns(len(form.columns))``."""

    def restate(self, problem: Problem) -> Problem:
        return problem.get_conic_version()

    def decline(self, problem: Problem) -> str | None:
        if problem.width > 1 and not self.takes_joint:
            return ONE_AT_A_TIME
        try:
            self.require(
                (problem if self._knows_scalar_functions else self.restate(problem)).form()
            )
        except Unsupported as reason:
            return str(reason)
        return None

    def warm_up(self) -> None:
        # Finding the thread pools takes longer than a small solve.
        with threads_for(THREADED_ORDER), threads_for(0):
            pass

    def solve(self, problem: Problem, run: Run) -> Iterable[Solution]:
        with run.setting_up():
            prepared = self.prepare(form := problem.form(), run)
        return self.solve_form(form, prepared, run)


def require_kernel(form: Form, *, whole: bool = False) -> None:
    """Raise :class:`Unsupported` unless the problem has a kernel.

    With ``whole``, the kernel must also be small or sparse enough to factorise.
    """
    kernel = form.column_kernel
    if not kernel.is_kernel:
        raise Unsupported("it needs a kernel, and this problem is on the features' weights")
    if whole and kernel.split and not kernel.is_sparse and len(kernel) > EXACT_ROWS:
        raise Unsupported("it would form an n × n matrix, which this kernel is there to avoid")
