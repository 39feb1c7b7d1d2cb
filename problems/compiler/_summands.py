"""The summands of a cost that need no cones. Importing this module loads CVXPY."""

from collections.abc import Iterator
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm

from lapmcm._utils import Expression, Floats
from lapmcm.problems._function_atom import FunctionAtom
from lapmcm.problems._functions import ConvexFunction, MaximumNorm, nuclear_norm
from lapmcm.problems.compiler._linear_maps import (
    list_linear_maps,
    list_reduced_indices,
    read_constant,
)
from lapmcm.problems.compiler._scalar_parser import MAX_OPERAND_COUNT, Argument, ScalarParser
from lapmcm.problems.scalar import NotScalar

#: A fit tries a user's function at points of these sizes. ``check_regularizer`` tries many more.
TRIAL_SIZES = 0.03, 3.0
#: Each summand is handled on its own, so a cost that has more for each column is left to CVXPY.
MAX_SUMMAND_COUNT = 30


class FunctionSummand(NamedTuple):
    """weight · φ(argument)."""

    weight: float
    function: ConvexFunction
    argument: Expression


class Summands(NamedTuple):
    """A cost as the sum of its parts."""

    #: What CVXPY has to compile, or None.
    rest: Expression | None
    constant: float
    functions: list[FunctionSummand]
    scalar_arguments: list[Argument]


def split_cost(
    cost: Expression, variables: list[cp.Variable], width: int, allow_functions: bool
) -> Summands:
    """Take out the scalar functions, and the summands with a prox or a gradient.

    A nuclear norm of the model is one of the latter. Without ``allow_functions``, a maximum norm
    stays in the rest, and so does a scalar function unless it is piecewise quadratic.
    """
    parser = ScalarParser(variables)
    variable_ids = {variable.id for variable in variables}
    summands = list(_list_summands(cost, np.ones(1)))
    is_short = len(summands) <= MAX_SUMMAND_COUNT * width
    rest = []
    functions = []
    function: ConvexFunction
    constant = 0.0
    for node, weights in summands:
        is_on_model = {variable.id for variable in node.variables()} <= variable_ids
        is_nuclear = isinstance(node, cp.normNuc) and node.args[0].is_affine() and weights[0] > 0
        try:
            if node.is_constant():
                constant += weights @ read_constant(node)
            elif isinstance(node, FunctionAtom):
                # The duality gap is true only if the user's two methods agree.
                node.function.check(TRIAL_SIZES)
                functions.append(FunctionSummand(weights[0], node.function, node.args[0]))
            elif is_nuclear and is_on_model:
                function = nuclear_norm(node.args[0].shape)
                functions.append(FunctionSummand(weights[0], function, node.args[0]))
            elif (
                (argument := _match_maximum_norm(node)) is not None
                and is_on_model
                and allow_functions
            ):
                function = MaximumNorm.from_shape(argument.shape)
                functions.append(FunctionSummand(weights[0], function, argument))
            elif is_on_model and is_short:
                parser.add_summand(*_expand_norm(node, weights), allow_functions)
            else:
                raise NotScalar
        except NotScalar:
            rest.append(cp.sum(cp.multiply(weights.reshape(node.shape, order="F"), node)))
    arguments = parser.list_arguments()
    if rest and not (functions or arguments):
        return Summands(cost, 0.0, [], [])
    return Summands(sum(rest[1:], rest[0]) if rest else None, constant, functions, arguments)


def _list_summands(node: Expression, weights: Floats) -> Iterator[tuple[Expression, Floats]]:
    """Yield the constants, affine parts and atoms in Σ weights · node, with their weights."""
    try:
        is_leaf = node.is_constant() or (node.is_affine() and node.size > 1)
        linear_maps = None if is_leaf else list_linear_maps(node)
    except NotScalar:
        linear_maps = None
    if linear_maps is None:
        yield node, weights
        return
    for argument, matrix in linear_maps:
        if (argument_weights := weights @ matrix).any():
            yield from _list_summands(argument, argument_weights)


def _match_maximum_norm(node: Expression) -> Expression | None:
    """Return x, if the node is the largest absolute value of a long affine x."""
    if node.size > 1 or not isinstance(node, cp.norm_inf | cp.max):
        return None
    argument = node.args[0]
    if isinstance(argument, cp.abs):
        argument = argument.args[0]
    elif isinstance(node, cp.max):
        return None
    return argument if argument.is_affine() and argument.size > MAX_OPERAND_COUNT else None


def _expand_norm(node: Expression, weights: Floats) -> tuple[Expression, Floats, float | None]:
    """Return x, its weights and p, if a summand is Σ|x|ᵖ; and otherwise the summand and None."""
    if isinstance(node, cp.norm1):
        norm, exponent = node, 1.0
    elif isinstance(node, cp.quad_over_lin) and node.args[1].is_constant():
        if (divisor := read_constant(node.args[1])[0]) <= 0:
            raise NotScalar
        norm, exponent = node, 2.0
        weights = weights / divisor
    elif isinstance(node, Power) and isinstance(norm := node.args[0], Pnorm):
        if (exponent := float(node.p.value)) != float(norm.p) or exponent < 1:
            return node, weights, None
    else:
        return node, weights, None
    indices = list_reduced_indices(norm)
    entry_weights = np.empty(indices.size)
    entry_weights[indices] = weights[:, None]
    return norm.args[0], entry_weights, exponent
