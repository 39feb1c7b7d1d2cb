"""From sums of scalar functions to the rows of a conic function."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Sparse
from lapmcm.problems._conic import Conic
from lapmcm.problems._functions import FunctionRows
from lapmcm.problems._rows import compute_row_costs
from lapmcm.problems.compiler._scalar_parser import Argument
from lapmcm.problems.scalar import (
    Formula,
    Layers,
    PiecewiseQuadratic,
    SeparableFunction,
    add_formulas,
    collapse_if_uniform,
    split_into_layers,
)


def create_empty_conic(size: int, constant: float = 0.0) -> Conic:
    """Return a constant function of this many variables."""
    empty = np.empty(0)
    rows = sparse.csr_array((0, size)), empty, empty, empty, empty
    return Conic(*rows, (), np.zeros(size), sparse.csr_array((size, size)), constant, 0)


def convert_argument(argument: Argument) -> Iterator[Conic]:
    """Yield conic functions that add up to an argument's summands."""
    for weights, formula in _merge_summands(argument.summands):
        if isinstance(formula, PiecewiseQuadratic):
            for layers in split_into_layers(formula.scale(collapse_if_uniform(weights))):
                yield _convert_layers(argument.operator, argument.offset, layers)
        else:
            function = SeparableFunction.from_formula(formula, weights / weights.max())
            zeros = np.zeros(len(weights))
            yield replace(
                create_empty_conic(argument.operator.shape[1]),
                operator=argument.operator,
                offset=-argument.offset,
                functions=(FunctionRows(function, 0, float(weights.max())),),
                lower=zeros,
                upper=zeros,
                ridge=zeros,
            )


def _merge_summands(summands: list[tuple[Floats, Formula]]) -> list[tuple[Floats, Formula]]:
    """Return as few summands as possible. All but the piecewise quadratic get positive weights."""
    merged = []
    smooth = [pair for pair in summands if not isinstance(pair[1], PiecewiseQuadratic)]
    remaining = smooth + [pair for pair in summands if isinstance(pair[1], PiecewiseQuadratic)]
    while remaining and not isinstance(remaining[0][1], PiecewiseQuadratic):
        scales = np.abs(remaining[0][0])
        total: list[tuple[Floats, Formula]] = []
        others = []
        for weights, formula in remaining:
            factors = collapse_if_uniform(weights / scales)
            is_uniform = not isinstance(formula, PiecewiseQuadratic) or formula.is_uniform
            if len(factors) == 1 and is_uniform:
                total.append((float(factors[0]), formula))
            else:
                others.append((weights, formula))
        merged.append((scales, add_formulas(total)))
        remaining = others
    if remaining:
        parts = [(collapse_if_uniform(weights), formula) for weights, formula in remaining]
        merged.append((np.ones(1), add_formulas(parts)))
    return merged


def _convert_layers(operator: Sparse, offset: Floats, layers: Layers) -> Conic:
    """Return the rows of all layers. Those of one row of the operator are adjacent."""
    row_count = len(offset)
    rows, columns = np.nonzero(np.broadcast_to(layers.is_used, (row_count, layers.lower.shape[1])))
    centers, *limits = (array[rows % len(array), columns] for array in layers[:4])
    costs = np.array([centers - offset[rows], *limits])
    is_constant = np.diff(operator.indptr)[rows] == 0
    constant = (layers.constant + layers.slope * offset).sum()
    constant += compute_row_costs(*costs[:, is_constant])
    return replace(
        create_empty_conic(operator.shape[1], float(constant)),
        operator=operator[rows[~is_constant]],
        linear=np.broadcast_to(layers.slope, row_count) @ operator,
        **dict(zip(("offset", "lower", "upper", "ridge"), costs[:, ~is_constant], strict=True)),
    )
