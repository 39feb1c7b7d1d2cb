"""Recognise blocks and quadratics in a conic function, since fewer solvers take cones."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._linalg import long_rows, sparse_product
from lapmcm._utils import Floats, Mask, Sparse
from lapmcm.problems._conic import Conic
from lapmcm.problems._data import Data, ProblemSpec
from lapmcm.problems._parts import Block, Parts

_ROUNDING = 1e-13


class Match(NamedTuple):
    """Parts with the same cost as a term's conic functions."""

    parts: Parts
    #: For each column, the map from the conic function's multipliers to those of the block.
    dual_maps: list[Sparse]


def recognise(problem: ProblemSpec, conics: Sequence[Conic]) -> Match | None:
    """Return the parts of a term, given its presolved function in each column, if it has any."""
    first, n_rows = conics[0], problem.data.n_rows
    if problem.width > 1 or not all(_is_piecewise(each, n_rows) for each in conics):
        return None
    found: Match | None
    if all(each is first for each in conics) and (first.operator.indices < n_rows).all():
        found = _as_regularizer(problem.data, first)
    else:
        # On targets of ±1 a loss can match both kinds. A symmetric one is taken as a residual.
        is_even = np.array_equal(first.lower, -first.upper)
        found = None if is_even else _as_loss(problem, conics, "shortfall")
        found = found or _as_loss(problem, conics, "residual")
    if found is None:
        return None
    parts = replace(found.parts, kernel_weight=2 * first.linear[-1], constant=first.constant)
    return Match(parts, found.dual_maps)


def _is_piecewise(conic: Conic, n_rows: int) -> bool:
    """Whether it is a sum of finite, non-negative rows, a quadratic in f and the kernel norm."""
    is_finite = np.isfinite(conic.upper - conic.lower) | (conic.ridge > 0)
    has_proper_rows = (is_finite & (conic.lower <= 0) & (conic.upper >= 0)).all()
    is_on_f = (conic.quadratic.indices < n_rows).all()
    has_other_parts = conic.n_own or conic.functions or conic.linear[:-1].any()
    return has_proper_rows and is_on_f and not has_other_parts


def split_squares(data: Data, conic: Conic) -> tuple[Mask, Sparse]:
    """Return which rows of a function of f join the quadratic, and the A of their ½ ‖Af‖²."""
    operator = conic.operator[:, : data.n_rows]
    is_square = np.isinf(conic.lower) & np.isinf(conic.upper) & (conic.offset == 0)
    if data.gram.split is not None or not data.gram.is_kernel:
        is_square[long_rows(operator)] = False  # The square of a long row is a dense matrix.
    return is_square, sparse.diags_array(conic.ridge[is_square] ** -0.5) @ operator[is_square]


def _as_regularizer(data: Data, conic: Conic) -> Match:
    """Return a function of f alone as a quadratic, and an operator block for its other rows."""
    operator = conic.operator[:, : data.n_rows]
    is_square, roots = split_squares(data, conic)
    quadratic = conic.quadratic[: data.n_rows, : data.n_rows] + sparse_product(roots.T, roots)
    lower, upper, ridge, offset = (
        each[~is_square] for each in (conic.lower, conic.upper, conic.ridge, conic.offset)
    )
    block = Block("operator", lower, upper, ridge, operator[~is_square], offset)
    picks = sparse.eye_array(len(is_square), format="csr")[~is_square]
    return Match(Parts([block] if len(offset) else [], quadratic), [picks] * data.n_columns)


def _as_loss(
    problem: ProblemSpec, conics: Sequence[Conic], kind: Literal["residual", "shortfall"]
) -> Match | None:
    """Return a block of this kind if each column's rows are multiples of that block's."""
    data, picks, limits = problem.data, [], []
    size, on_b = len(data.labeled), data.n_rows + data.gram.n_coefficients
    for conic, y in zip(conics, data.targets.T, strict=True):
        on_labels = conic.operator[:, data.labeled].tocsc()
        is_one_each = len(conic.offset) == size and (np.diff(on_labels.indptr) == 1).all()
        is_signs = problem.epsilon is None and (np.abs(y) == 1).all()
        if not is_one_each or conic.quadratic.nnz or (kind == "shortfall" and not is_signs):
            return None
        order, entries = on_labels.indices, on_labels.data
        signs, offset = (y, np.ones(size)) if kind == "shortfall" else (np.ones(size), y)
        factors = signs / entries
        found = conic.operator.nnz, conic.operator[:, [on_b]].toarray()[order, 0]
        expected = size * (1 + problem.fit_intercept), entries * problem.fit_intercept
        if not all(map(_is_near, (*found, factors * conic.offset[order]), (*expected, offset))):
            return None
        ends = np.sort([conic.lower[order] / factors, conic.upper[order] / factors], axis=0)
        ridge = conic.ridge[order] * factors**2 * data.weights
        limits.append((*ends / data.weights, ridge, conic.constant, conic.linear[-1]))
        picks.append(sparse.csr_array((1 / factors, order, np.arange(size + 1))))
    if not all(all(map(_is_near, limits[0], each)) for each in limits):
        return None
    lower, upper, ridge = limits[0][:3]
    return Match(Parts([Block(kind, lower, upper, ridge)]), picks)


def _is_near(found: Floats, expected: Floats) -> bool:
    return np.allclose(found, expected, rtol=_ROUNDING, atol=0)
