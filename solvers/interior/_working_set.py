"""ℓ1 on the weights of many features, solved on the few that matter."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from lapmcm._linalg import dense, threads_for
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems import Column, Form, Unsupported
from lapmcm.solvers._certificate import assess_at
from lapmcm.solvers._no_optimum import NoOptimum
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import FormSolver, Solution
from lapmcm.solvers.interior._central_path import CentralPath
from lapmcm.solvers.interior._interior_point import require_cones
from lapmcm.solvers.linear_systems import SystemFactory

_MIN_ADDED = 40
_MAX_ROUNDS = 100
_MAX_STEPS = 60
#: A feature stays in the working set while its gradient is above this fraction of α.
_NEARLY_ACTIVE = 0.9
#: The accuracy of the first round, of those that no longer drop features, and of the last.
_FIRST_TOL, _NO_DROP_TOL, _FINAL_TOL = 1e-2, 1e-5, 1e-13
#: The tolerance falls by the first factor once all violators are added, and otherwise by the
#: second.
_FAST_DECAY, _SLOW_DECAY = 100, 3
_MIN_SCALE = 1e-6


class WorkingSet(FormSolver):
    """Solve on a small set of features, add those with the largest gradients, and repeat.

    Each round is an interior-point solve with a tolerance that falls. A round needs one product
    with all features, and the rest of its work depends only on the size of the set.
    """

    name = "working-set"
    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        if form.coefficient_l1 == 0:
            raise Unsupported("it is for L1 on the weights of a linear model")
        if form.costs.any() or form.kernel_weight > 0:
            raise Unsupported("it takes neither a linear bound h nor a kernel norm")
        require_cones(form)

    def solve_form(self, form: Form, prepared: None, run: Run) -> Iterator[Solution]:
        for column in run.columns(len(form.columns)):
            start = np.flatnonzero(run.warm_start.coef[:, column] if run.warm_start else [])
            yield run.follow("round", _rounds(form, column, start, run)).point


def pulls(form: Form, column: int, solution: Solution) -> Floats:
    """Return each weight's |gradient| / α: at the optimum, 1 on the support and ≤ 1 off it."""
    rows = form.columns[column]
    z = np.concatenate([solution.multipliers[name] for name in rows.spans])
    f = form.kernel @ solution.coef
    descent = z @ rows.operator - rows.linear - rows.quadratic @ form.variables(column, solution, f)
    descent = descent[: len(f)] - form.quadratic @ f
    return np.abs(form.kernel.transposed_times(descent)) / form.coefficient_l1


def _rounds(form: Form, column: int, working_set: Indices, run: Run) -> Iterator[Iterate]:
    inner_tol = _FIRST_TOL
    for _ in range(_MAX_ROUNDS):
        working_set, solution, support = _solve_feasibly(form, column, working_set, inner_tol, run)
        pruned = replace(solution, coef=np.where(support, solution.coef, 0.0))
        yield assess_at(form, column, pruned, form.kernel @ pruned.coef, run.target)
        scores = pulls(form, column, solution)
        violators = np.setdiff1d(np.flatnonzero(scores > 1), working_set)
        if inner_tol <= _FINAL_TOL and len(violators) == 0:
            return
        added = violators[np.argsort(-scores[violators])[: max(_MIN_ADDED, 2 * support.sum())]]
        if inner_tol > _NO_DROP_TOL:  # Late rounds drop nothing, so that the set cannot cycle.
            working_set = working_set[scores[working_set] > _NEARLY_ACTIVE]
        working_set = np.r_[working_set, added]
        if len(violators) == 0:
            inner_tol = min(inner_tol, run.target)
        inner_tol = max(
            inner_tol / (_FAST_DECAY if len(added) == len(violators) else _SLOW_DECAY), _FINAL_TOL
        )


def _solve_feasibly(
    form: Form, column: int, working_set: Indices, inner_tol: float, run: Run
) -> tuple[Indices, Solution, Mask]:
    """Double the working set while a constraint needs features that it lacks."""
    while True:
        try:
            with threads_for(len(working_set)):
                found = _solve_on(form, form.columns[column], working_set, inner_tol, run)
        except NoOptimum as error:
            others = np.setdiff1d(np.arange(form.kernel.n_coefficients), working_set)
            if str(error) != "infeasible" or len(others) == 0:
                raise
            working_set = np.r_[working_set, others[: max(_MIN_ADDED, len(working_set))]]
        else:
            return working_set, *found


def _solve_on(
    form: Form, rows: Column, working_set: Indices, inner_tol: float, run: Run
) -> tuple[Solution, Mask]:
    """Return the solution on the chosen features, and the mask of its non-zero weights.

    The weights join f as further values, on which ‖w‖₁ is a block of rows like any other.
    """
    gram = form.kernel
    features = dense(gram.whole()[:, working_set])
    alpha = np.full(len(working_set), form.coefficient_l1)
    extended = _with_weights(form, rows, working_set, alpha)
    path = CentralPath(form, extended, SystemFactory(form, run, features=features))
    for _ in range(_MAX_STEPS):
        if not path.step():
            break
        scale = max(abs(extended.offset @ path.z), _MIN_SCALE)
        if max(path.infeasibility, path.complementarity / scale) <= inner_tol:
            break
    inner = path.solution()
    coef, support = np.zeros(gram.n_coefficients), np.zeros(gram.n_coefficients, dtype=bool)
    coef[working_set] = inner.coef
    # By complementarity, either a weight or its multiplier's slack tends to zero. The larger of the
    # two, once scaled, decides the support.
    slack = 1 - np.abs(path.z[len(rows.offset) :]) / alpha
    effect = np.abs(inner.coef) * features.std(axis=0)
    support[working_set] = effect > slack
    return replace(inner, coef=coef), support


def _with_weights(form: Form, rows: Column, working_set: Indices, alpha: Floats) -> Column:
    """Return the rows with the weights as further values, and a row for each |weight|."""
    size, n_rows = len(rows.linear) + len(working_set), len(form.kernel)
    identity, is_weight = sparse.eye_array(size, format="csr"), np.zeros(size, dtype=bool)
    is_weight[n_rows : n_rows + len(working_set)] = True
    wider = rows.through(identity[~is_weight], rows.n_own)
    more = {"offset": 0 * alpha, "lower": -alpha, "upper": alpha, "ridge": 0 * alpha}
    longer = {name: np.r_[getattr(rows, name), values] for name, values in more.items()}
    operator = sparse.vstack([wider.operator, identity[is_weight]], format="csr")
    return replace(wider, operator=operator, **longer)
