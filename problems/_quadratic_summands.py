"""The summands of a form's quadratic, before they are multiplied out and added."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._utils import Sparse
from lapmcm.problems._problem import Problem
from lapmcm.problems.compiler import split_squares
from lapmcm.problems.terms import (
    BaseTerm,
    QuadraticRegularizer,
    RegularizerSum,
    has_parts,
    is_plain,
    parts_of,
)


class QuadraticSummand(NamedTuple):
    """½ ‖Af‖² if ``is_root``, and otherwise ½ fᵀAf, in each column."""

    matrix: Sparse
    is_root: bool


def list_quadratic_summands(problem: Problem) -> Iterator[QuadraticSummand]:
    """Yield summands that add up to ½ fᵀMf, for the M of ``problem.form()``."""
    form = problem.form()
    row_count = problem.data.n_rows
    canonical_forms = problem.get_canonical_forms()
    for name, term in problem.active_terms.items():
        if name not in canonical_forms:
            yield from _list_described_summands(term, term.weight)
        elif name not in form.conics and (
            name not in form.blocks or form.blocks[name].kind == "operator"
        ):
            conic = canonical_forms[name][0].presolved.conic
            yield QuadraticSummand(
                np.sqrt(term.weight) * split_squares(problem.data, conic)[1], True
            )
            yield QuadraticSummand(term.weight * conic.quadratic[:row_count, :row_count], False)


def _list_described_summands(term: BaseTerm, weight: float) -> Iterator[QuadraticSummand]:
    assert has_parts(term)
    if type(term) is RegularizerSum:
        for member in term.members:
            yield from _list_described_summands(member, weight * member.weight)
    elif is_plain(term):
        if isinstance(term, QuadraticRegularizer):
            yield QuadraticSummand(np.sqrt(2 * weight) * term.checked_operator(term.graph), True)
    elif (quadratic := parts_of(term).quadratic) is not None:
        yield QuadraticSummand(weight * sparse.csr_array(quadratic), False)
