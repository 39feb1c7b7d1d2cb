"""From a term's expression to a conic function. Importing this module loads CVXPY."""

from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.wraps import nonneg_wrap
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ConeDims
from scipy import sparse

from lapmcm._utils import Expression, Sparse
from lapmcm.problems._cone_data import cone_data
from lapmcm.problems._conic import ConeKind, Cones, Conic
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems._expressions import POWER, rewritten
from lapmcm.problems._functions import FunctionRows
from lapmcm.problems._parts import Unsupported
from lapmcm.problems._symbolic import TermBuilder, free_models, term_label, variables_of
from lapmcm.problems.compiler._scalar_rows import convert_argument, create_empty_conic
from lapmcm.problems.compiler._summands import FunctionSummand, Summands, split_cost
from lapmcm.problems.terms import BaseTerm, Route, route_of, with_own_expressions


class Stated(NamedTuple):
    """A term as CVXPY compiles it."""

    conic: Conic
    #: Maps x to the entries of the variables that the term made.
    variable_map: Sparse
    has_constraints: bool
    #: The summands that need no cones, which are not in ``conic``.
    direct_rows: Conic | None


def canonicalize(problem: ProblemSpec, name: str, term: BaseTerm) -> list[Stated]:
    """Return a term in each column, or just once if it does not read y."""
    route = route_of(term)
    is_literal = route is Route.LITERAL
    stated_columns = []
    for column in range(problem.data.n_columns // problem.width):
        models, shared = free_models(problem, column)
        builder = TermBuilder(problem, models)
        cost = builder.add(name, with_own_expressions(term) if is_literal else term)
        used = {each.id: each for each in variables_of(cost, builder.constraints)}
        if any(each.kernel_norm.id in used for each in models):
            _check_convex_in_kernel_norm(problem, column, name, term)
        summands = Summands(cost, 0.0, [], [])
        if not is_literal:
            summands = split_cost(cost, shared, problem.width, route is not Route.CONIC)
        size = sum(variable.size for variable in shared)
        pair = create_empty_conic(size), sparse.csr_array((0, size))
        try:
            if summands.rest is not None or builder.constraints:
                rest = cp.Constant(0.0) if summands.rest is None else summands.rest
                pair = _to_conic(rest, builder.constraints, shared, is_literal)
        except cp.SolverError as error:
            raise Unsupported(f"the term {name!r} is no conic programme: {error}") from error
        except ValueError as error:
            raise ValueError(f"{term_label(name, term)} cannot be solved: {error}") from error
        has_bounds = any(each.attributes["bounds"] is not None for each in used.values())
        direct_rows = None if summands.rest is cost else _create_direct_rows(summands, shared)
        stated_columns.append(Stated(*pair, has_bounds or bool(builder.constraints), direct_rows))
        if not models[0].has_read_y:
            return stated_columns[-1:]
    return stated_columns


def _check_convex_in_kernel_norm(
    problem: ProblemSpec, column: int, name: str, term: BaseTerm
) -> None:
    """As a plain variable λᵀKλ is affine, so CVXPY would also accept a concave use of it."""
    models = free_models(problem, column)[0]
    for each in models:
        each.kernel_norm = cp.square(each.kernel_norm)
    TermBuilder(problem, models).add(name, term)


def _create_direct_rows(summands: Summands, shared: list[cp.Variable]) -> Conic:
    """Return the summands other than the rest, as one function of the shared variables."""
    parts = [part for argument in summands.scalar_arguments for part in convert_argument(argument)]
    if summands.functions:
        parts.append(_function_rows(summands.functions, shared))
    size = sum(variable.size for variable in shared)
    return reduce(Conic.plus, parts, create_empty_conic(size, summands.constant))


def _function_rows(summands: list[FunctionSummand], shared: list[cp.Variable]) -> Conic:
    """Return rows whose −t are the functions' arguments, which compile as equalities do."""
    equalities = [cp.vec(each.argument, order="F") == 0 for each in summands]
    conic = _to_conic(cp.Constant(0.0), equalities, shared, is_literal=True)[0]
    starts = np.cumsum([0, *(each.argument.size for each in summands)]).tolist()
    functions = (
        FunctionRows(s.function, k, s.weight) for s, k in zip(summands, starts, strict=False)
    )
    zeros = np.zeros(len(conic.offset))
    rows = {"operator": -conic.operator, "offset": -conic.offset, "lower": zeros, "upper": zeros}
    return replace(conic, functions=tuple(functions), **rows)


def _to_conic(
    cost: Expression, constraints: list[cp.Constraint], shared: list[cp.Variable], is_literal: bool
) -> tuple[Conic, Sparse]:
    """Return the function of the shared variables, and the map from its x to the term's own."""
    used = {each.id: each for each in variables_of(cost, constraints)} | {shared[0].id: shared[0]}
    is_used = [used.pop(each.id, None) is not None for each in shared]
    listed = [*(each for k, each in enumerate(shared) if is_used[k]), *used.values()]
    if any(each.is_complex() for each in listed):
        raise cp.SolverError("it has complex variables")
    if not is_literal:
        cost, constraints = _rewritten(cost, constraints)
    data = cone_data(cost, constraints, listed)
    dims, n_equalities, probed = data.dims, data.dims.zero, data.places
    operator, offset, (n_rows, size) = -data.A, -data.b, data.A.shape
    if (is_vacuous := offset == -np.inf).any():  # As in f <= inf.
        operator, offset[is_vacuous] = sparse.diags_array(1.0 * ~is_vacuous) @ operator, -1.0
    lower, upper = np.full(n_rows, -np.inf), np.full(n_rows, np.inf)
    lower[n_equalities : n_equalities + dims.nonneg] = 0.0
    cones = _cones(dims, n_equalities + dims.nonneg)
    smooth = data.q, data.P, data.r
    if not all(np.isfinite(each).all() for each in (operator.data, offset, smooth[0], smooth[2])):
        raise ValueError("it holds NaN or infinity.")
    conic = Conic(operator, offset, lower, upper, np.zeros(n_rows), cones, *smooth, 0)

    places = np.flatnonzero(np.repeat(is_used, [each.size for each in shared]))
    n_shared, columns = sum(each.size for each in shared), probed.indices[: len(places)]
    others = np.setdiff1d(np.arange(size), columns)
    ends = np.r_[columns, others], np.r_[places, n_shared + np.arange(len(others))]
    order = sparse.csr_array((np.ones(size), ends), shape=(size, n_shared + len(others)))
    return conic.through(order, len(others)), probed[len(places) :] @ order


def _cones(dims: ConeDims, start: int) -> tuple[Cones, ...]:
    kinds: dict[ConeKind, list[int]] = {
        "second-order": dims.soc,
        "semidefinite": [order * (order + 1) // 2 for order in dims.psd],
        "exponential": [3] * dims.exp,
        "power": [3] * len(dims.p3d),
    }
    cones = []
    for kind, sizes in kinds.items():
        if len(sizes):
            exponents = np.array(dims.p3d, float) if kind == "power" else None
            cones.append(Cones(kind, start, np.array(sizes, np.intp), exponents))
            start = cones[-1].rows.stop
    return tuple(cones)


def _rewritten(
    cost: Expression, constraints: list[cp.Constraint]
) -> tuple[Expression, list[cp.Constraint]]:
    """Return an equivalent cost and constraints, which CVXPY compiles into far fewer entries."""
    added: list[cp.Constraint] = []
    cost, *constraints = rewritten(
        [cost, *constraints],
        lambda node: _with_power_cones(_with_sum_as_variable(node, added), added),
    )
    return cost, constraints + added


def _with_sum_as_variable(node: Expression, added: list[cp.Constraint]) -> Expression:
    """Replace a sum that is broadcast by a new variable, and add the equality that defines it.

    In f − mean(f), CVXPY would write the sum out for every entry, as an n × n matrix.
    """
    if not isinstance(node, Promote) or node.is_nonneg() or node.is_nonpos():
        return node
    if not (node.is_affine() and any(each.size > 1 for each in node.variables())):
        return node
    total = cp.Variable(node.args[0].shape)
    added.append(total == node.args[0])
    return node.copy([total])


def _with_power_cones(node: Expression, added: list[cp.Constraint]) -> Expression:
    """State |x|ᵖ by one power cone for each entry, where CVXPY builds many second-order cones."""
    if not isinstance(node, POWER) or node.is_constant() or not node.args[0].is_nonneg():
        return node
    base, power = node.args[0], float(node.p.value)
    if power <= 1 or power == 2:
        return node
    if isinstance(base, cp.abs) and base.args[0].is_affine():
        inner = cp.vec(base.args[0], order="F")
    else:
        inner = cp.Variable(base.size)
        added.append(inner >= cp.vec(base, order="F"))
    bound = cp.Variable(node.size)
    added.append(cp.PowCone3D(bound, np.ones(node.size), inner, 1 / power))
    return nonneg_wrap(cp.reshape(bound, node.shape, order="F"))
