"""The compiler's steps, and what they return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._linalg import by_rows
from lapmcm._utils import Floats, Sparse
from lapmcm.problems._conic import Conic
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems._parts import Parts
from lapmcm.problems.compiler._presolve import Presolved, presolve
from lapmcm.problems.compiler._recognition import recognise
from lapmcm.problems.compiler._units import (
    centred,
    equilibrated,
    with_moderate_offsets,
    working_size,
)
from lapmcm.problems.terms import BaseTerm


@dataclass(frozen=True, eq=False)
class CanonicalForm:
    """A term of weight 1 in one column, as a conic function before and after the presolve."""

    original: Conic
    presolved: Presolved
    #: Maps the original x to the entries of the CVXPY variables that the term itself made.
    variable_map: Sparse
    #: Those entries at x = 0.
    variable_origin: Floats
    #: Whether some summands have bypassed CVXPY, so that their rows are not constraints.
    is_direct: bool = False


#: By the name of a compiled term, its canonical form in each column.
CanonicalForms = Mapping[str, Sequence[CanonicalForm]]


class CompiledTerm(NamedTuple):
    """A term's canonical form in each column, and the same cost as parts if it has any."""

    columns: list[CanonicalForm]
    parts: Parts | None


def compile_term(problem: ProblemSpec, name: str, term: BaseTerm) -> CompiledTerm:
    """Compile a term's expression, without its weight.

    1. Sums of a scalar function, and summands with a prox or a gradient, become rows directly.
    2. CVXPY canonicalizes the rest of the expression into a conic function.
    3. The presolve eliminates the auxiliary variables of that function, where it can.
    4. If only blocks and a quadratic are left, they are returned as parts.
    5. Otherwise the function of step 2 is restated in units that suit a solver, if it is far off.

    Raises
    ------
    Unsupported
        If the expression is no conic programme, as with integer variables.
    ValueError
        If the expression fails, is not convex, or holds NaN.
    """
    from lapmcm.problems.compiler._canonicalization import canonicalize

    stated = canonicalize(problem, name, term)
    columns = [
        CanonicalForm(conic, presolve(conic), variable_map, np.zeros(variable_map.shape[0]))
        for conic, variable_map, *_ in stated
    ]
    n_copies = problem.data.n_columns // problem.width // len(columns)
    complete_forms = [
        _add_rows(form, part.direct_rows) for form, part in zip(columns, stated, strict=True)
    ]
    match = recognise(problem, [form.presolved.conic for form in complete_forms] * n_copies)
    if match is None:
        size = working_size(problem)
        columns = [
            _add_rows(_restated(form, each.has_constraints, size), each.direct_rows)
            for form, each in zip(columns, stated, strict=True)
        ]
        return CompiledTerm(columns * n_copies, None)
    columns = complete_forms * n_copies
    return CompiledTerm(list(map(_with_block_duals, columns, match.dual_maps)), match.parts)


def _restated(form: CanonicalForm, has_constraints: bool, size: float) -> CanonicalForm:
    """Return the form with large offsets cancelled, and its variables in the units of f."""
    if not form.original.is_used.any():
        return form
    conic, origin = centred(form.original, size)
    conic, units = equilibrated(conic, size, np.unique(form.variable_map.indices))
    if has_constraints:
        conic, _ = with_moderate_offsets(conic, size)
    if conic is form.original:
        return form
    presolved = presolve(conic)
    if has_constraints:  # The presolve scales the rows that it merges.
        moderate, factors = with_moderate_offsets(presolved.conic, size)
        dual_map = by_rows(1 / factors, presolved.dual_map)
        presolved = replace(presolved, conic=moderate, dual_map=dual_map)
    variable_map = form.variable_map @ sparse.diags_array(units)
    return CanonicalForm(conic, presolved, variable_map, form.variable_map @ origin)


def _add_rows(form: CanonicalForm, rows: Conic | None) -> CanonicalForm:
    """Append the rows of step 1, which no other step may rescale."""
    if rows is None:
        return form
    conic = form.presolved.conic.plus(rows)
    presolved = replace(form.presolved, conic=conic)
    return replace(form, original=form.original.plus(rows), presolved=presolved, is_direct=True)


def _with_block_duals(form: CanonicalForm, to_block: Sparse) -> CanonicalForm:
    """The solvers see the recognised block, so a back end's multipliers must map to its rows."""
    if form.is_direct:
        return form
    presolved = replace(form.presolved, dual_map=to_block @ form.presolved.dual_map)
    return replace(form, presolved=presolved)
