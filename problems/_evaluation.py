"""A problem's objective at a point, from the expressions that CVXPY is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lapmcm._utils import Expression, Floats, unused_name
from lapmcm.problems._conic import SHARED_SCALARS
from lapmcm.problems._protocol import ProblemLike
from lapmcm.problems.compiler import CanonicalForm
from lapmcm.problems.terms import (
    NumericModel,
    Point,
    Regularizer,
    cost_and_constraints,
    cost_of,
    is_plain,
)


@dataclass(frozen=True)
class Evaluation:
    """One column's objective at a point, or that of all columns of a joint problem."""

    terms: dict[str, float]
    violation: float
    #: With a last axis for the columns, except those of a joint term.
    variables: dict[str, Floats]
    columns: Sequence[NumericModel]
    #: The objective without the constants that a user's terms have as summands.
    without_constants: float

    @property
    def objective(self) -> float:
        return sum(self.terms.values())

    @property
    def f(self) -> Floats:
        return np.concatenate([each.f for each in self.columns])

    @property
    def slacks(self) -> dict[str, Floats]:
        return self.columns[0].slacks

    @property
    def margins(self) -> Floats | None:
        return self.columns[0].margins if "q" in self.slacks else None


def evaluate(problem: ProblemLike, column: int, point: Point, quick: bool = False) -> Evaluation:
    """Return the weighted terms of a problem. If ``quick``, compiled ones are not stated anew."""
    models = _models(problem, column, point)
    terms, violation = dict.fromkeys(problem.terms, 0.0), 0.0
    variables: dict[str, Floats] = {}
    without_constants = 0.0
    for name, term in problem.active_terms.items():
        if is_plain(term):
            cost = varying = sum(float(cost_of(term, each)) for each in models)
        elif quick and (compiled := _compiled_point(problem, column, name, point, models)):
            cost = varying = compiled[0].presolved.conic.cost(compiled[1])[0]
        else:
            from lapmcm.problems._symbolic_evaluation import evaluate_term

            known = partial(_canonical_point, problem, column, name, point, models)
            cost, varying, excess, own = evaluate_term(
                problem, models, name, term, known, name in point.own
            )
            violation = max(violation, excess)
            for key, value in own:
                variables[unused_name(key, variables)] = value
        terms[name] = term.weight * cost
        without_constants += term.weight * varying
    return Evaluation(terms, violation, variables, models, without_constants)


def expression_at(term: Regularizer, f: Floats) -> Expression:
    """Return a regularizer's cost and constraints at a fixed f, in its own variables."""
    import cvxpy as cp

    from lapmcm.problems._expressions import fixed, unfolded

    variable = cp.Variable(f.shape, value=f)
    cost, constraints = cost_and_constraints(term.expression(variable, term.graph))
    cost, *constraints = fixed(unfolded([cp.Constant(0.0) + cost, *constraints]), [variable])
    return cost, constraints


def has_own_variables(problem: ProblemLike) -> bool:
    """Whether a term makes CVXPY variables."""
    own = {name: term for name, term in problem.active_terms.items() if not is_plain(term)}
    if not own:
        return False
    from lapmcm.problems._symbolic_evaluation import makes_variables

    models = _models(problem, 0, Point(np.zeros(problem.width * problem.data.gram.n_coefficients)))
    return any(makes_variables(problem, models, *each) for each in own.items())


def _models(problem: ProblemLike, column: int, point: Point) -> list[NumericModel]:
    if (
        problem.width > 1
        and np.size(point.coef) != problem.width * problem.data.gram.n_coefficients
    ):
        raise ValueError("A joint problem's point has the coefficients of all columns, end to end.")
    points = point.by_column(problem.width)
    return [NumericModel(problem, column + k, each) for k, each in enumerate(points)]


def _canonical_point(
    problem: ProblemLike, column: int, name: str, point: Point, models: Sequence[NumericModel]
) -> tuple[CanonicalForm, Floats] | None:
    """Return a term's canonical form and original x, if the point has its own variables."""
    found = _compiled_point(problem, column, name, point, models)
    return found and (found[0], found[0].presolved.postsolve(found[1]))


def _compiled_point(
    problem: ProblemLike, column: int, name: str, point: Point, models: Sequence[NumericModel]
) -> tuple[CanonicalForm, Floats] | None:
    """Return a term's canonical form and presolved x, if the point has its own variables."""
    if name not in (compiled := problem.get_canonical_forms()):
        return None
    canonical, own = compiled[name][column], point.own.get(name, ())
    if len(own) != canonical.presolved.conic.n_own:
        return None
    shared = (getattr(each, part) for part in ("f", "coef", *SHARED_SCALARS) for each in models)
    return canonical, np.r_[*shared, own]
