"""The model as CVXPY expressions. Importing this module loads CVXPY."""

import re
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import cvxpy as cp

from lapmcm._utils import Expression, Floats, unused_name
from lapmcm.problems._conic import SHARED_SCALARS
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems._expressions import (
    QUADRATIC_REMEDY,
    suggest_quadratic_spelling,
    unfolded,
    with_values,
)
from lapmcm.problems._parts import Unsupported
from lapmcm.problems.terms import (
    BaseTerm,
    JointModel,
    Model,
    cost_and_constraints,
    cost_of,
    with_own_expressions,
)

#: The functions whose errors come from writing a quadratic form as in NumPy.
_QUADRATIC_ATOMS = re.compile(r"\b(trace|diag|dot|quad_form)\b")


class SymbolicModel(Model):
    """One column as CVXPY expressions. Its builder makes the slacks and keeps their constraints."""

    builder: "TermBuilder"

    def slack(self, name: str, values: Expression, floor: float | None = None) -> Expression:
        return self.builder.epigraph(name, self.column, values, floor, values.shape)

    def bound(self, name: str, values: Expression, floor: float | None = None) -> Expression:
        return self.builder.epigraph(name, self.column, values, floor, None)


class FreeModel(SymbolicModel):
    """A model in which f, λ and the scalars are independent variables. It notes if y is read."""

    def __init__(self, problem: ProblemSpec, column: int, parts: list[Expression]) -> None:
        super().__init__(problem, column)
        self._y, self.has_read_y = vars(self).pop("y"), False
        self.f, self.coef, b, eta, self.kernel_norm = parts
        self.coef = self.f if problem.data.gram.is_sparse else self.coef
        self.b = b if problem.fit_intercept else cp.Constant(0.0)
        self.eta = cp.Constant(0.0) if problem.epsilon is None else eta

    def __getattr__(self, name: str) -> Floats:
        if name != "y":
            raise AttributeError(f"A Model has no attribute {name!r}.")
        self.has_read_y = True
        return self._y


def free_models(problem: ProblemSpec, first: int) -> tuple[list[FreeModel], list[cp.Variable]]:
    """Return the models of the columns that are solved with this one, and their variables."""
    shapes: list[tuple[int, ...]] = [(problem.data.n_rows,), (problem.data.gram.n_coefficients,)]
    shapes += [()] * len(SHARED_SCALARS)
    by_column = [list(map(cp.Variable, shapes)) for _ in range(problem.width)]
    models = [FreeModel(problem, first + k, parts) for k, parts in enumerate(by_column)]
    return models, list(chain(*zip(*by_column, strict=True)))


class TermBuilder:
    """Builds and checks the terms' expressions on some columns, and collects the constraints.

    CVXPY parameters are replaced by their values. With ``is_for_cvxpy`` they are kept wherever the
    term is convex with them, and a term with a prox or a gradient must have an expression too.
    """

    def __init__(
        self, problem: ProblemSpec, columns: Sequence[SymbolicModel], is_for_cvxpy: bool = False
    ) -> None:
        self.model, self._is_for_cvxpy = JointModel(problem, columns), is_for_cvxpy
        self.constraints: list[cp.Constraint] = []
        self.slacks: dict[str, Expression] = {}
        #: By the name of a block, the constraint that holds its rows in each column.
        self.block_constraints: dict[str, dict[int, cp.Constraint]] = {}
        for each in columns:
            each.builder = self

    def add(self, name: str, term: BaseTerm) -> Expression:
        """Return the term's unweighted cost and keep its constraints, or say what is wrong."""
        self._term_name, known, label = name, len(self.constraints), term_label(name, term)
        term = with_own_expressions(term) if self._is_for_cvxpy else term
        try:
            cost, constraints = cost_and_constraints(cost_of(term, self.model))
            cost = cost if isinstance(cost, cp.Expression) else cp.Constant(cost)
            stated = unfolded([cost, *self.constraints[known:], *constraints])
            if not (self._is_for_cvxpy and all(map(_is_convex, stated))):
                stated = with_values(stated)
            cost, *self.constraints[known:] = stated
            is_convex = cost.is_convex()  # CVXPY's eigenvalue check of a quad_form may raise.
        except Unsupported:
            raise
        except Exception as error:  # CVXPY raises bare exceptions too, such as for a NumPy call.
            source = " ".join(getattr(error, "__notes__", ()))
            remedy = QUADRATIC_REMEDY if _QUADRATIC_ATOMS.search(str(error)) else ""
            message = f"{label} cannot be stated in CVXPY: {error} {source}".rstrip()
            raise ValueError(message + remedy) from error
        if cost.size != 1:
            remedy = suggest_quadratic_spelling([cost])
            raise ValueError(f"{label} has shape {cost.shape}. Sum it to a scalar.{remedy}")
        if not is_convex:
            raise ValueError(
                f"{label} is not convex by CVXPY's rules: its curvature is {cost.curvature}. "
                f"Build it from convex atoms.{suggest_quadratic_spelling([cost])}"
            )
        for constraint in self.constraints[known:]:
            if not (isinstance(constraint, cp.Constraint) and constraint.is_dcp()):
                remedy = suggest_quadratic_spelling([constraint])
                raise ValueError(
                    f"{label} has a constraint that is not convex by CVXPY's rules. Write it as "
                    f"convex <= concave, or as affine == affine.{remedy}"
                )
        return cp.sum(cost) if cost.shape else cost

    def epigraph(
        self,
        name: str,
        column: int,
        values: Expression,
        floor: float | None,
        shape: tuple[int, ...] | None,
    ) -> Expression:
        """Return a variable that is at least the values. Without a shape, one scalar bounds all."""
        name = unused_name(f"{name}_{column}" if self.model.columns[1:] else name, self.slacks)
        variable = self.slacks[name] = cp.Variable(shape or (), name=name)
        self.constraints.append(above := variable >= values)
        self.block_constraints.setdefault(self._term_name, {})[column] = above
        if floor is not None:
            self.constraints.append(above := variable >= floor)
            if shape is None:  # The floor of a bound is a block of its own in the form.
                self.block_constraints.setdefault(f"{self._term_name}_floor", {})[column] = above
        return variable


def _is_convex(stated: Expression) -> bool:
    if isinstance(stated, cp.Expression):
        return stated.is_convex()
    return isinstance(stated, cp.Constraint) and stated.is_dcp()


def term_label(name: str, term: BaseTerm) -> str:
    """Return the words that name a term at the start of an error message."""
    return f"The term {name!r} ({type(term).__name__})"


def variables_of(cost: Expression, constraints: list[cp.Constraint]) -> list[cp.Variable]:
    """Return the variables in the order in which they were made."""
    found = {each.id: each for part in (cost, *constraints) for each in part.variables()}
    return sorted(found.values(), key=attrgetter("id"))
