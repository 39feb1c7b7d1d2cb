"""The result of a solve and its history, as plain records that pickle."""

from dataclasses import dataclass, field, replace

import numpy as np

from lapmcm._utils import Floats


def agreement(reference: float, tol: float = 1e-6) -> float:
    """Return how far an objective may be from the reference, and still be the same optimum."""
    return max(tol, 1e-6) * abs(reference) + 1e-9


@dataclass(frozen=True)
class Step:
    """One entry in a solver's history, with the solver's own estimates.

    Attributes
    ----------
    column : int
        The one-against-the-rest problem that it belongs to.
    iteration : int
        Iterations spent on that column so far.
    time : float
        Seconds since the solve began.
    stage : str
        The method that took the step, such as "newton", "sweep" or "polish".
    objective, gap : float
        The column's primal objective, and its relative duality gap.
    penalty : float or None
        The intercept penalty of a SUMT round.
    """

    column: int
    iteration: int
    time: float
    stage: str
    objective: float
    gap: float
    penalty: float | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """A solution, and evidence for it that is recomputed outside the solver.

    Numbers are summed over the one-against-the-rest problems, and arrays have one entry for each
    on their last axis, with NaN where a label is unknown. A joint problem is a single one: its
    multipliers have a last axis of length 1, and a joint term's variables have their own shape.

    Attributes
    ----------
    solver : str
        The solver that ran. If one took over from another, it is the one that finished.
    status : str
        One of these:

        - "optimal": in every column, the gap and ``dual_residual`` are at most ``tol``, and
          ``violation`` is at most 1e-6, or ``tol`` if that is larger. The gap is then a proved
          bound, and never NaN.
        - "stationary": a term is not convex, and the objective has stopped falling. There is no
          gap, and another start may end lower.
        - "max_iter" or "time_limit": that limit came first. The model is the best one found.
        - "inaccurate": progress ended short of ``tol``, as through rounding, conjugate gradients
          that stalled, or ``solver_options`` that set a loose tolerance. Or the multipliers prove
          no bound, as with nearly collinear variables in a term, and the gap is NaN.
        - "failed": a back end returned no point, so the model is zero.
        - "unverified": the solver has finished, and there are no multipliers, so the gap is NaN.
          That holds for integer or complex variables, for a solver of your own that returns none,
          and for an edited CVXPY problem. ``claimed`` tells what the solver reported.
    claimed : bool
        Whether the solver itself claimed to have reached the optimum.
    objective : float
        The objective at the returned model, from the expressions that CVXPY would be given.
    violation : float
        The most by which a constraint is violated there, as a share of the size of f. That size
        is 1 for classes and in an ε-tube, and otherwise half the range of the targets. A factor on
        the constraint does not change the violation.
    gap : float
        Primal minus dual objective, relative to the primal without the terms' constants. NaN where
        no feasible dual point is known, as with integer or complex variables.
    dual_residual : float
        How far infeasibility could move the gap: the rounding errors that are left in the dual's
        equality constraints, times the size of their variables, and the terms' violations, times
        their multipliers. It is 0 with a kernel norm, unless a term is conic.
    n_iter : int
        The most iterations that any one problem took. Where conjugate gradients solve the Newton
        steps, as in "cg", "interior-cg" and all but small joint problems, it counts theirs. With
        a term that is not convex, it counts the rounds.
    time : float
        Seconds from the problem to this result.
    setup_time : float
        The part of that spent on factorising or compiling, before the first iteration.
    history : list of Step
        The solver's progress. With a term that is not convex, it has the objective of each round.
    terms : dict of str to float
        Each weighted term of the objective.
    coef, intercept : ndarray
        λ and b.
    eta : ndarray or None
        η, in an ε-tube.
    multipliers : dict of str to ndarray
        By the name of their term. :class:`Solution` defines them.
    slacks : dict of str to ndarray
        By variable: "q" and "h".
    margins : ndarray or None
        m on the labelled rows, if the loss has the slack q.
    rank : int or None
        Without a kernel norm, the rank at which the kernel was truncated.
    variables : dict of str to ndarray
        The variables that terms made, by their names; one without is named after its term.

    Notes
    -----
    The dual bound comes from the multipliers by products with K alone, so it trusts no solver's
    factorisation. That holds for CVXPY's back ends too. A variable without curvature, such as one
    that a term makes, adds an equality constraint to the dual. The multipliers are first projected
    onto those constraints, within their cones, until only rounding errors are left. So the bound
    does not depend on the unit of a variable, or on its distance from the optimum.

    A constant in a term is part of ``objective`` and ``terms``, and changes neither the solution
    nor the gap. If constraints hide it so that it cannot be taken out, the gap is relative to the
    part of the objective that depends on the model, and a huge constant can make the result
    "inaccurate" through rounding. An objective below 1e-6 times the variance of the targets, or
    times the loss of the zero model if that is less, counts as that much in the relative gap.

    In the MCM learners, h ≥ 1 adds a constant to the objective, which would make a loose ``tol``
    too easy to meet. So the gap must be within ``tol`` of the objective less that constant, or
    within both ``tol`` and 1e-7 of the whole.

    Without a kernel norm (γ_A = 0), λ and b are not unique, and the optimum can depend on where
    the kernel's rank is cut. All solvers then share one pivoted Cholesky factor, which stops at
    pivots below 1e-6 of the largest. Compare objectives there, and not decision values. With a
    smooth kernel, λ can grow so large that the rounding of Kλ keeps the gap above ``tol``. A small
    γ_A > 0 cures that.
    """

    solver: str
    status: str
    claimed: bool = field(repr=False)
    objective: float
    violation: float = field(repr=False)
    gap: float
    dual_residual: float = field(repr=False)
    n_iter: int
    time: float
    setup_time: float = field(repr=False)
    history: list[Step] = field(repr=False)
    terms: dict[str, float] = field(repr=False)
    coef: Floats = field(repr=False)
    intercept: Floats = field(repr=False)
    eta: Floats | None = field(repr=False)
    multipliers: dict[str, Floats] = field(repr=False)
    slacks: dict[str, Floats] = field(repr=False)
    margins: Floats | None = field(repr=False)
    rank: int | None = field(repr=False)
    variables: dict[str, Floats] = field(default_factory=dict, repr=False)

    def of_columns(self, columns: list[int]) -> "Result":
        """Return a warm start for some of the columns: their model and their multipliers."""
        width = self.coef.shape[1]
        own = {k: v[..., columns] for k, v in self.multipliers.items() if v.shape[-1] == width}
        # Rows of NaN stand for labels that these columns do not know.
        own = {k: v[~np.isnan(v).all(axis=1)] if v.ndim == 2 else v for k, v in own.items()}
        eta = None if self.eta is None else self.eta[columns]
        model = {"coef": self.coef[:, columns], "intercept": self.intercept[columns], "eta": eta}
        return replace(self, multipliers=own, **model)
