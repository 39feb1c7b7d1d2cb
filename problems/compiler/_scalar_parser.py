"""From an elementwise expression to a formula in one affine argument. It loads CVXPY."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import partial

import cvxpy as cp
import numpy as np
from cvxpy.atoms.elementwise.elementwise import Elementwise
from cvxpy.atoms.elementwise.power import Power
from cvxpy.atoms.pnorm import Pnorm
from scipy import sparse

from lapmcm._linalg import sparse_product
from lapmcm._utils import Expression, Floats, Indices, Sparse
from lapmcm.problems.compiler._linear_maps import (
    AffineMaps,
    create_broadcast,
    create_selection,
    list_linear_maps,
    list_reduced_indices,
    read_constant,
)
from lapmcm.problems.scalar import (
    Formula,
    NotScalar,
    PiecewiseQuadratic,
    add_formulas,
    collapse_if_uniform,
    compute_exponential,
    compute_huber,
    compute_log_sum_exp,
    compute_maximum,
    compute_power,
)

HUBER = type(cp.huber(cp.Variable()))
REDUCTIONS = (cp.max, cp.min, cp.log_sum_exp, cp.norm1, cp.norm_inf, Pnorm)
#: The most entries that a sum or another reduction inside a formula may have.
MAX_OPERAND_COUNT = 16
#: Rows are proportional if their entries agree to this fraction.
PROPORTIONALITY_TOLERANCE = 1e-14


@dataclass(frozen=True, eq=False)
class Argument:
    """The vector operator @ x + offset, and the weighted formulas that are summed over it."""

    operator: Sparse
    offset: Floats
    summands: list[tuple[Floats, Formula]] = field(default_factory=list)

    def express(self, operator: Sparse, offset: Floats) -> PiecewiseQuadratic | None:
        """Return another affine vector as a function of this one, if its rows are multiples."""
        if _get_pattern(operator) != _get_pattern(self.operator):
            return None
        lengths = np.diff(operator.indptr)
        ratios = operator.data / self.operator.data
        slopes = np.full(len(lengths), ratios[0])
        slopes[lengths > 0] = ratios[operator.indptr[:-1][lengths > 0]]
        if not np.allclose(ratios, slopes.repeat(lengths), PROPORTIONALITY_TOLERANCE, 0.0):
            return None
        slopes = collapse_if_uniform(slopes)
        intercepts = collapse_if_uniform(offset - slopes * self.offset, offset)
        return PiecewiseQuadratic.from_line(slopes, intercepts)


class ScalarParser:
    """Collects summands by their argument."""

    def __init__(self, variables: list[cp.Variable]) -> None:
        self.affine_maps = AffineMaps(variables)
        self._arguments: dict[tuple[bytes, bytes], list[Argument]] = defaultdict(list)
        #: That of the summand which is being parsed.
        self._argument: Argument | None = None

    def list_arguments(self) -> list[Argument]:
        """Return the arguments that have summands."""
        groups = self._arguments.values()
        return [argument for group in groups for argument in group if argument.summands]

    def add_summand(
        self, node: Expression, weights: Floats, exponent: float | None, allow_functions: bool
    ) -> None:
        """Add Σ weights · node, or with an exponent Σ weights · |node|^exponent.

        Raises
        ------
        NotScalar
            If that is no function of one argument; or, unless ``allow_functions``, if it is not
            piecewise quadratic.
        """
        self._argument = None
        indices = np.flatnonzero(weights)
        formula = self._parse(node, create_selection(indices, node.size))
        formula = formula if exponent is None else compute_power(formula, exponent)
        if self._argument is None or not (
            allow_functions or isinstance(formula, PiecewiseQuadratic)
        ):
            raise NotScalar
        self._argument.summands.append((weights[indices], formula))

    def _parse(self, node: Expression, selection: Sparse) -> Formula:
        """Return the formula of selection @ node."""
        if node.is_constant():
            values = collapse_if_uniform(selection @ read_constant(node))
            return PiecewiseQuadratic.from_line(0.0, values)
        if node.is_affine():
            operator, offset = self.affine_maps.compute_map(node)
            return self._parse_affine(sparse_product(selection, operator), selection @ offset)
        if (linear_maps := list_linear_maps(node)) is not None:
            parts = [(argument, selection @ matrix) for argument, matrix in linear_maps]
            return add_formulas([(1.0, self._parse(*part)) for part in parts if part[1].nnz])
        lengths = np.diff(selection.indptr)
        if (lengths != lengths[0]).any() or not 0 < lengths[0] <= MAX_OPERAND_COUNT:
            raise NotScalar
        selection.sort_indices()
        indices = selection.indices.reshape(len(lengths), -1).T
        factors = map(collapse_if_uniform, selection.data.reshape(len(lengths), -1).T)
        formulas = map(partial(self._parse_atom, node), indices)
        return add_formulas(list(zip(factors, formulas, strict=True)))

    def _parse_affine(self, operator: Sparse, offset: Floats) -> Formula:
        operator = sparse.csr_array(operator)
        operator.eliminate_zeros()
        operator.sort_indices()
        if not operator.nnz:
            return PiecewiseQuadratic.from_line(0.0, collapse_if_uniform(offset))
        if self._argument is not None:
            if (line := self._argument.express(operator, offset)) is None:
                raise NotScalar
            return line
        candidates = self._arguments[_get_pattern(operator)]
        for self._argument in candidates:
            if (line := self._argument.express(operator, offset)) is not None and line.is_uniform:
                return line
        self._argument = Argument(operator, offset)
        candidates.append(self._argument)
        return PiecewiseQuadratic.from_line(1.0, 0.0)

    def _parse_atom(self, node: Expression, indices: Indices) -> Formula:
        """Return the formula of some entries of a nonlinear atom."""
        if isinstance(node, Elementwise):
            selections = [create_broadcast(argument, node)[indices] for argument in node.args]
            return _apply_atom(node, list(map(self._parse, node.args, selections)))
        if not isinstance(node, REDUCTIONS):
            raise NotScalar
        (argument,) = node.args
        operand_indices = list_reduced_indices(node)[indices].T
        if len(operand_indices) > MAX_OPERAND_COUNT:
            raise NotScalar
        selections = [create_selection(operand, argument.size) for operand in operand_indices]
        return _apply_atom(node, [self._parse(argument, selection) for selection in selections])


def _apply_power(node: Expression, base: Formula) -> Formula:
    """Return a convex power, unless its domain restricts the base."""
    exponent = float(node.p.value)
    is_nonnegative = isinstance(base, PiecewiseQuadratic) and base.is_nonnegative
    if exponent < 1 or (node.domain and not (is_nonnegative or node.args[0].is_nonneg())):
        raise NotScalar
    return base if exponent == 1 else compute_power(base, exponent)


def _apply_atom(node: Expression, operands: list[Formula]) -> Formula:
    """Return an atom of its arguments, or a reduction of the entries along its axis."""
    match node:
        case cp.maximum() | cp.max():
            return compute_maximum(operands)
        case cp.minimum() | cp.min():
            return _negate(compute_maximum(list(map(_negate, operands))))
        case cp.abs() | cp.norm_inf():
            return compute_maximum([compute_power(operand, 1) for operand in operands])
        case cp.norm1():
            return add_formulas([(1.0, compute_power(operand, 1)) for operand in operands])
        case Pnorm() if node.p > 1:
            powers = [(1.0, compute_power(operand, float(node.p))) for operand in operands]
            return compute_power(add_formulas(powers), 1 / float(node.p))
        case Power():
            return _apply_power(node, operands[0])
        case HUBER():
            return compute_huber(operands[0], float(node.M.value))
        case cp.exp():
            return compute_exponential(operands[0])
        case cp.logistic():
            return compute_log_sum_exp([operands[0], PiecewiseQuadratic.from_line(0.0, 0.0)])
        case cp.log_sum_exp():
            return compute_log_sum_exp(operands)
    raise NotScalar


def _negate(formula: Formula) -> Formula:
    return add_formulas([(-1.0, formula)])


def _get_pattern(operator: Sparse) -> tuple[bytes, bytes]:
    return operator.indptr.astype(np.intp).tobytes(), operator.indices.astype(np.intp).tobytes()
