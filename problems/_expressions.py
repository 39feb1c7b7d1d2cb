"""Searching and rewriting CVXPY expressions. Importing this module loads CVXPY."""

from collections.abc import Callable, Iterable, Iterator
from operator import is_

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.atoms.affine.binary_operators import MulExpression
from cvxpy.atoms.atom import Atom
from cvxpy.transforms import indicator
from cvxpy.transforms.partial_optimize import PartialProblem

from lapmcm._utils import Expression, require_memory

#: This atom holds its function outside ``args``, and scales only that function's CVXPY variables.
PERSPECTIVE = type(cp.perspective(cp.Variable(), cp.Variable(nonneg=True)))
POWER = type(cp.power(cp.Variable(), 2))
#: The atom of ``approx=False``, from which POWER derives.
_EXACT_POWER = type(cp.power(cp.Variable(), 2, approx=False))
#: CVXPY and a back end hold about this much for each entry of a constraint's matrix.
FLOATS_PER_ENTRY = 30
SEMIDEFINITE_REMEDY = (
    "A semidefinite cone grows with the square of its matrix's rows plus columns. Apply the term "
    "to a smaller matrix, such as a few rows or projections of F."
)
QUADRATIC_REMEDY = (
    " Write the Laplacian's quadratic form, or trace(F.T @ L @ F), as "
    "cp.sum_squares(graph.difference() @ F), and d * d as cp.square(d). For another positive "
    "semidefinite M, sum cp.quad_form(f, M, assume_PSD=True) over the columns f."
)


def nodes(roots: Iterable[Expression]) -> Iterator[Expression]:
    """Yield each part of some expressions or constraints once."""
    waiting, seen = list(roots), set()
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            waiting += _arguments(node)
            yield node


def rewritten(
    roots: Iterable[Expression], change: Callable[[Expression], Expression]
) -> list[Expression]:
    """Return expressions or constraints with ``change`` applied to each part, innermost first."""
    known: dict[int, Expression] = {}

    def visit(node: Expression) -> Expression:
        if id(node) not in known:
            arguments = list(map(visit, _arguments(node)))
            if all(map(is_, arguments, _arguments(node))):
                known[id(node)] = change(node)
            else:
                copy = indicator if isinstance(node, indicator) else node.copy
                known[id(node)] = change(copy(arguments))
        return known[id(node)]

    return list(map(visit, roots))


def _arguments(node: Expression) -> list[Expression]:
    is_open = isinstance(node, Atom | cp.Constraint | indicator)
    return node.args if is_open and not isinstance(node, PERSPECTIVE) else []


def require_room_to_compile(roots: Iterable[Expression]) -> None:
    """Raise MemoryError if the square matrices that CVXPY makes for some atoms do not fit."""
    atoms = cp.normNuc, cp.sigma_max, cp.lambda_max, cp.log_det, cp.MatrixFrac, cp.PSD
    shapes = [each.args[0].shape for each in nodes(roots) if isinstance(each, atoms)]
    # A matrix that is not square becomes the corner of one that is.
    n_entries = sum(
        (shape[0] if len(set(shape)) == 1 else sum(shape)) ** 2 for shape in shapes if shape
    )
    require_memory(3 * FLOATS_PER_ENTRY * n_entries, "Compiling the terms", SEMIDEFINITE_REMEDY)


def count_entries(roots: Iterable[Expression]) -> int:
    """Return about how many entries CVXPY's matrices for the expressions will have."""
    # The size of a sparse array counts only its stored entries.
    return sum(
        np.size(each.value) if isinstance(each, cp.Constant) else each.size
        for each in nodes(roots)
        if isinstance(each, cp.Expression) and (not each.args or not each.is_constant())
    )


def unfolded(roots: Iterable[Expression]) -> list[Expression]:
    """Return the expressions without indicators and inner problems, whose constraints follow."""
    added: list[cp.Constraint] = []

    def change(node: Expression) -> Expression:
        if isinstance(node, indicator):
            added.extend(node.args)
            return cp.Constant(0.0)
        if not (isinstance(node, PartialProblem) and node.is_convex()):
            return node
        cost, *constraints = unfolded([node.args[0].objective.expr, *node.args[0].constraints])
        added.extend(constraints)
        return cost

    return rewritten(roots, change) + added


def suggest_quadratic_spelling(roots: Iterable[Expression]) -> str:
    """Return a remedy to append to an error if two non-constant factors are multiplied, else ""."""
    has_product = any(
        isinstance(node, MulExpression) and not any(arg.is_constant() for arg in node.args)
        for node in nodes(roots)
    )
    return QUADRATIC_REMEDY if has_product else ""


def has_perspective(roots: Iterable[Expression]) -> bool:
    """Whether any part is a perspective."""
    return any(isinstance(each, PERSPECTIVE) for each in nodes(roots))


def fixed(roots: Iterable[Expression], variables: Iterable[cp.Variable]) -> list[Expression]:
    """Return the expressions with the variables at their values.

    A perspective keeps its variables, so equalities for those follow.
    """
    values = {id(each): cp.Constant(each.value) for each in variables}
    roots = rewritten(roots, lambda node: values.get(id(node), node))
    left = {id(each): each for root in roots for each in root.variables() if id(each) in values}
    return [*roots, *(each == values[key] for key, each in left.items())]


def without_added_constants(cost: Expression) -> Expression:
    """Return a cost without the constants that are added outside its nonlinear atoms."""
    if not isinstance(cost, AffAtom) or cost.is_constant():
        return cost
    arguments = [
        cp.Constant(np.zeros(each.shape))
        if isinstance(cost, AddExpression) and each.is_constant()
        else without_added_constants(each)
        for each in cost.args
    ]
    return cost if all(map(is_, arguments, cost.args)) else cost.copy(arguments)


def with_values(roots: Iterable[Expression]) -> list[Expression]:
    """Return the expressions with each parameter's value, whose sign CVXPY then knows."""

    def change(node: Expression) -> Expression:
        if isinstance(node, PERSPECTIVE) and node.f.parameters():
            return cp.perspective(*with_values([node.f]), node.args[0], node.f_recession)
        if isinstance(node, _EXACT_POWER):
            return _restate_power(node, float(change(node.p).value))
        if not isinstance(node, cp.Parameter):
            return node
        if node.value is None:
            raise ValueError(f"its parameter {node.name()} has no value")
        return cp.Constant(node.value)

    return rewritten(roots, change)


def _restate_power(node: Expression, exponent: float) -> Expression:
    """Return the power with a numeric exponent, and with the domain on which CVXPY solves it."""
    base = node.args[0]
    # CVXPY solves x ** 2.0 as x ** 2, but says that its domain is x ≥ 0.
    has_false_domain = exponent % 2 == 0 and bool(node.domain)
    if not (node.p.parameters() or has_false_domain):
        return node
    if exponent == 2:
        return cp.square(base)
    if exponent % 2 == 0 and exponent > 0 and not isinstance(node, POWER) and base.is_affine():
        base = cp.abs(base)  # The exact atom allows a negative base for any even exponent.
    return type(node)(base, int(exponent) if exponent.is_integer() else exponent)
