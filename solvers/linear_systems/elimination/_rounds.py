"""Sparse elimination of auxiliary variables, in rounds of independent sets."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from lapmcm._linalg import Solve, by_rows, compact, dense, long_rows, matmul, squared
from lapmcm._utils import Floats, Indices, Mask, Sparse
from lapmcm.problems import Column
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems.elimination._ordering import find_elimination_rounds
from lapmcm.solvers.linear_systems.elimination._system import PartialFactor

#: These shifts of the diagonal keep rounding from making the Schur complement indefinite.
RELATIVE_SHIFT = 1e-15
ABSOLUTE_SHIFT = 1e-100


class _Round(NamedTuple):
    """The rows of L for the variables of one round, left of the diagonal."""

    lower: Sparse
    transposed: Sparse


class _LowRankPart(NamedTuple):
    """The long rows after the elimination, as U diag(signs) Uᵀ."""

    #: The rows of U for the retained and for the eliminated variables.
    retained: Floats
    eliminated: Floats
    signs: Floats
    #: The inverse of the rows' original weights, in the basis of U's columns.
    inverse_weights: Floats


class SparseEliminator:
    """A partial factorisation S = LDLᵀ + UCUᵀ, where U has the rows with many entries.

    No two variables of a round share a row, so its pivot block is diagonal. The Schur complement is
    about as sparse as the graph. Variables with many neighbours are retained.

    Parameters
    ----------
    rows : Column
    cone_patterns : sequence of sparse arrays
        One for each of ``rows.cones``: the pattern of the matrix that combines its rows into the
        further rows of a curvature.
    width : int
        The number of joint columns.
    """

    def __init__(self, rows: Column, cone_patterns: Sequence[Sparse], width: int) -> None:
        magnitudes = abs(rows.operator)
        cone_rows = [
            pattern @ magnitudes[cones.rows]
            for cones, pattern in zip(rows.cones, cone_patterns, strict=True)
        ]
        pattern = sparse.vstack([magnitudes, *cone_rows], format="csr")
        self._long_rows = long_rows(pattern)
        self._is_short = np.ones(pattern.shape[0], dtype=bool)
        self._is_short[self._long_rows] = False
        short_rows = pattern[self._is_short]
        auxiliary = slice(rows.n_shared, None)
        adjacency = short_rows[:, auxiliary].T @ short_rows + abs(rows.quadratic[auxiliary])
        rounds = find_elimination_rounds(sparse.csr_array(adjacency), width)
        eliminated = np.concatenate([np.empty(0, np.intp), *reversed(rounds)])
        retained = np.delete(np.arange(adjacency.shape[1]), eliminated)

        self.order = np.r_[retained, eliminated]
        self.retained_count = len(retained)
        self._inverse_order = np.argsort(self.order).astype(np.int32)
        self._round_starts = len(self.order) - np.cumsum(list(map(len, rounds)), dtype=int)
        self._term_indices = None
        if width > 1:
            self._term_indices = _find_term_indices(rows, cone_patterns, self._is_short, eliminated)

    def eliminate(self, curvature: Curvature) -> PartialFactor:
        size = self.retained_count
        operator = self._permute_columns(curvature.operator)
        quadratic = self._permute_columns(curvature.quadratic[self.order])
        weights = curvature.row_weights
        long_weights = weights[self._long_rows]
        long_columns = np.empty((len(self.order), 0))
        if len(self._long_rows):
            long_columns = dense(operator[self._long_rows]).T * np.sqrt(np.abs(long_weights))
            operator = operator[self._is_short]
            weights = weights[self._is_short]
        diagonal = quadratic.diagonal() + weights @ squared(operator)
        shifts = RELATIVE_SHIFT * np.abs(diagonal) + ABSOLUTE_SHIFT
        last_rows = quadratic[size:] + operator[:, size:].T.tocsr() @ by_rows(weights, operator)
        rounds, pivots = _factorize_last_rows(last_rows, self._round_starts, shifts[size:])
        long_signs = np.where(long_weights < 0, -1.0, 1.0)
        low_rank = _eliminate_from_low_rank(long_columns, long_signs, rounds, pivots)

        # The Schur complement is stored as rows. Summed, it has c² entries an edge for c columns.
        blocks = [operator, *(round_.lower for round_ in reversed(rounds))]
        schur_rows = compact(sparse.vstack([block[:, :size] for block in blocks], "csr"))
        schur = Curvature(
            quadratic[:size, :size] + sparse.diags_array(shifts[:size]),
            schur_rows,
            schur_rows.T,
            np.r_[weights, -pivots],
            low_rank.retained,
            low_rank.signs,
            self._term_indices,
        )
        if self._term_indices is None:
            schur = Curvature.from_matrix(schur.sparse_part, low_rank.retained, low_rank.signs)
        return PartialFactor(schur, partial(_substitute, rounds, pivots, low_rank))

    def _permute_columns(self, matrix: Sparse) -> Sparse:
        arrays = matrix.data, self._inverse_order[matrix.indices], matrix.indptr
        return sparse.csr_array(arrays, matrix.shape, copy=True)  # SciPy may sort it in place.


def _factorize_last_rows(
    last_rows: Sparse, round_starts: Indices, shifts: Floats
) -> tuple[list[_Round], Floats]:
    """Eliminate a matrix's last rows, in blocks that begin at ``round_starts``.

    Return the blocks of L, and the diagonal of D with ``shifts`` added.
    """
    retained_count = last_rows.shape[1] - last_rows.shape[0]
    pivots = shifts.copy()
    rounds = []
    for start in round_starts:
        span = slice(start - retained_count, last_rows.shape[0])
        rows = last_rows[span]
        pivots[span] += rows.diagonal(start)
        rows = rows[:, :start]
        lower = by_rows(1 / pivots[span], rows)
        rounds.append(_Round(lower, lower.T))
        last_rows = last_rows[: span.start, :start] - lower[:, retained_count:].T.tocsr() @ rows
    return rounds, pivots


def _eliminate_from_low_rank(
    columns: Floats, signs: Floats, rounds: list[_Round], pivots: Floats
) -> _LowRankPart:
    """Return the low-rank part UCUᵀ after the elimination, for C = diag(signs). U is overwritten.

    With y = CUᵀx as further unknowns, the elimination turns C into (C⁻¹ + ŨᵀD⁻¹Ũ)⁻¹, where Ũ has
    the eliminated variables' rows of L⁻¹U.
    """
    size = len(columns) - len(pivots)
    if len(signs) == 0:
        return _LowRankPart(columns[:size], columns[size:], signs, np.empty((0, 0)))
    _forward_substitute(rounds, columns)
    capacitance = np.diag(signs) + matmul(columns[size:].T, columns[size:] / pivots[:, None])
    scales = (1 + np.abs(capacitance.diagonal())) ** -0.5
    eigenvalues, vectors = linalg.eigh(capacitance * np.outer(scales, scales), check_finite=False)
    root = scales[:, None] * vectors / np.sqrt(np.abs(eigenvalues).clip(min=RELATIVE_SHIFT))
    columns = matmul(columns, root)
    new_signs = np.where(eigenvalues < 0, -1.0, 1.0)
    return _LowRankPart(columns[:size], columns[size:], new_signs, matmul(root.T * signs, root))


def _substitute(
    rounds: list[_Round], pivots: Floats, low_rank: _LowRankPart, rhs: Floats
) -> tuple[Floats, Solve]:
    """See :attr:`PartialFactor.substitute`."""
    size = len(low_rank.retained)
    signs = low_rank.signs
    x = np.concatenate([np.zeros(size), rhs])
    _forward_substitute(rounds, x)
    x[size:] /= pivots
    contribution = x[:size].copy()
    if len(signs):
        eliminated_product = x[size:] @ low_rank.eliminated
        contribution -= low_rank.retained @ (signs * eliminated_product)

    def back_substitute(values: Floats) -> Floats:
        x[:size] = values
        if len(signs):
            retained_product = values @ low_rank.retained
            y = signs * (eliminated_product + retained_product)
            x[size:] -= low_rank.eliminated @ y / pivots
            # A row with a large weight magnifies the cancellation here, so y is refined once.
            error = x[size:] @ low_rank.eliminated + retained_product - low_rank.inverse_weights @ y
            x[size:] -= low_rank.eliminated @ (signs * error) / pivots
        for lower, _ in reversed(rounds):
            count, start = lower.shape
            x[start : start + count] -= lower @ x[:start]
        return x[size:]

    return contribution, back_substitute


def _forward_substitute(rounds: list[_Round], vectors: Floats) -> None:
    """Multiply by L⁻¹, in place."""
    for _, transposed in rounds:
        start, count = transposed.shape
        vectors[:start] -= transposed @ vectors[start : start + count]


def _find_term_indices(
    rows: Column, cone_patterns: Sequence[Sparse], is_short: Mask, eliminated: Indices
) -> Indices:
    """Return the index of the term of each short row, and then of each eliminated variable."""
    row_terms = np.zeros(len(rows.offset), np.intp)
    variable_terms = np.zeros(rows.n_own, np.intp)
    for index, (name, span) in enumerate(rows.spans.items()):
        row_terms[span] = index
        variable_terms[rows.own_spans.get(name, slice(0))] = index
    cone_terms = [
        np.full(pattern.shape[0], row_terms[cones.start])
        for cones, pattern in zip(rows.cones, cone_patterns, strict=True)
    ]
    short_row_terms = np.concatenate([row_terms, *cone_terms])[is_short]
    return np.r_[short_row_terms, variable_terms[eliminated - rows.n_shared]]
