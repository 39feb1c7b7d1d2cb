"""The convex term that lies above one which is not convex, and touches it at a point."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from lapmcm._utils import Expression, Floats
from lapmcm.graph import Graph
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems.terms._model import JointModel, Model, NumericModel
from lapmcm.problems.terms._regularizers import (
    JointRegularizer,
    Regularizer,
    RegularizerSum,
    is_joint,
)
from lapmcm.problems.terms._reweighted import Reweighted, is_nonconvex
from lapmcm.problems.terms._tangent import ColumnValues, Tangent, compute_tangent
from lapmcm.problems.terms._term import BaseTerm, Difference, HasMembers, Term, summed
from lapmcm.problems.terms._use import cost_of

#: The first round has no tangent, but the solver of all rounds is chosen on its problem. This
#: negligible slope makes sure that the chosen solver takes a linear term.
FIRST_ROUND_SLOPE = 1e-30


def majorizer(
    term: BaseTerm, problem: ProblemSpec, f: Floats | None, models: Sequence[NumericModel]
) -> BaseTerm:
    """Return the convex term that equals this one at f and is nowhere less.

    Without f, it is the term of the first round. ``models`` are the columns at the same point,
    which a difference needs unless it is a regularizer.
    """
    if not (isinstance(term, HasMembers) and is_nonconvex(term)):
        return term
    if isinstance(term, Reweighted):
        return term.touching(f) if term.weight > 0 else term
    majorize_member = partial(majorizer, problem=problem, f=f, models=models)
    if not isinstance(term, Difference):
        return term.changed(majorize_member)
    if is_nonconvex(term.second):
        raise ValueError(
            f"Only a convex term can be subtracted; got {term.second!r}. Write a - (b - c) as "
            "a + c - b."
        )
    point = None if f is None else _get_point(term, f, models)
    if point is None or term.second.weight == 0:
        tangent = Tangent([{"f": np.full(problem.data.n_rows, FIRST_ROUND_SLOPE)}], 0.0)
    else:
        tangent = compute_tangent(term.second, problem, point)
    return _subtract_tangent(term, majorize_member(term.first), tangent)


def _get_point(term: Difference, f: Floats, models: Sequence[NumericModel]) -> ColumnValues:
    """Return the values of the variables that a difference may depend on."""
    if isinstance(term, Regularizer):
        return [{"f": column} for column in f.reshape(len(f), -1).T]
    if not models:
        raise ValueError("A difference of terms depends on more than f. Give convex_at a Result.")
    return [{"f": model.f, "coef": model.coef, "b": model.b, "eta": model.eta} for model in models]


def _subtract_tangent(term: Difference, first: BaseTerm, tangent: Tangent) -> BaseTerm:
    """Return ``first`` minus the tangent of ``term.second``, as a regularizer if ``term`` is one.

    Only a regularizer can be a summand of another.
    """
    if not (isinstance(term, Regularizer) and isinstance(first, Regularizer)):
        return _TermMinusTangent(first, term.second, tangent, weight=term.weight)
    has_columns = is_joint(term.second) or len(tangent.slopes) > 1
    tangent_class = _NegativeJointTangent if has_columns else _NegativeTangent
    second = tangent_class(tangent, weight=term.second.weight)
    return RegularizerSum(first, second, weight=term.weight, graph=term.graph)


class _NegativeTangent(Regularizer, built_in=True):
    """−(sᵀf + constant). The slopes of a single column serve any number of columns."""

    tangent: Tangent

    def expression(self, f: Expression, graph: Graph) -> Expression:
        slope = np.concatenate([slopes["f"] for slopes in self.tangent.slopes])
        return -(np.resize(slope, f.size) @ f.flatten("F")) - self.tangent.constant


class _NegativeJointTangent(_NegativeTangent, JointRegularizer, built_in=True):
    """The same for all columns of a joint problem."""


class _TermMinusTangent(Term, HasMembers, built_in=True):
    """The first term minus a tangent of the second.

    The second stays a member, so that the problem stays joint if that term is.
    """

    first: BaseTerm
    second: BaseTerm
    #: The slopes of a single column serve any number of columns.
    tangent: Tangent

    MEMBERS = ("first", "second")

    def expression(self, model: Model | JointModel) -> Expression:
        costs = [(self.first.weight, cost_of(self.first, model))] if self.first.weight else []
        column_count = len(self.tangent.slopes)
        for column_model in model.columns if isinstance(model, JointModel) else [model]:
            for name, slope in self.tangent.slopes[column_model.column % column_count].items():
                if slope.any():
                    variable = getattr(column_model, name)
                    product = slope @ variable if slope.ndim else slope * variable
                    costs.append((-self.second.weight, product))
            costs.append((-self.second.weight, self.tangent.constant / column_count))
        return summed(costs)
