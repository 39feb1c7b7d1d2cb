"""The numbers in which the problems of a batch differ, as arrays with a batch axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems._form import Form, get_column_conics
from lapmcm.problems._functions import FunctionRows
from lapmcm.problems._rows import Rows, select_costs
from lapmcm.problems._stacking import stack_functions, stack_linear_costs, stack_row_costs
from lapmcm.problems.batch._column import BatchColumn
from lapmcm.problems.batch._structure import (
    ProblemStructure,
    compute_quadratic_weight,
    get_shared_terms,
)

ARRAY_FIELDS = (
    "kernel_weights",
    "quadratic_weights",
    "scalar_costs",
    "scalar_curvatures",
    "linear_costs",
    "constants",
    "value_sizes",
    "functions",
)


@dataclass(frozen=True, eq=False)
class ProblemData:
    """The weights and the shared rows' costs. The last axis of every array is the batch axis.

    With the structure's Q, each column minimises::

        (a/2) λᵀKλ + (q/2) xᵀQx + cᵀx + Σ (cost s + curvature s²/2) + the costs of all rows
    """

    #: a and q.
    kernel_weights: Floats
    quadratic_weights: Floats
    #: Each has a row for each named scalar.
    scalar_costs: Floats
    scalar_curvatures: Floats
    #: c, with a row for each entry of x.
    linear_costs: Floats
    constants: Floats
    #: About how large f will be.
    value_sizes: Floats
    #: The ``FunctionRows`` of each span that is given by a prox or a gradient, as an object array.
    functions: Floats
    #: Most rows of a term have equal costs, so these arrays have one row for each group of those.
    shared_rows: Rows
    #: The index of each shared row's group. A group lies within one term.
    row_groups: Indices

    def select_columns(self, indices: Indices | Mask) -> "ProblemData":
        """Return the data of some columns."""
        arrays = {name: getattr(self, name)[..., indices] for name in ARRAY_FIELDS}
        return replace(self, shared_rows=select_costs(self.shared_rows, indices), **arrays)


def create_problem_data(structure: ProblemStructure, columns: Sequence[BatchColumn]) -> ProblemData:
    """Return the columns' data. Those of one form with the same conic terms are read once."""
    variants: dict[tuple[object, ...], int] = {}
    first_columns: list[BatchColumn] = []
    variant_indices = np.empty(len(columns), np.intp)
    for index, column in enumerate(columns):
        key = column.form, *[conics[column.column] for conics in column.form.conics.values()]
        variant_indices[index] = variants.setdefault(key, len(variants))
        if len(variants) > len(first_columns):
            first_columns.append(column)

    spans = structure.shared_rows.spans
    costs = [
        stack_row_costs(get_shared_terms(form, column).values(), spans)
        for form, column, _ in first_columns
    ]
    term_indices = np.arange(len(spans)).repeat([span.stop - span.start for span in spans.values()])
    row_groups, first_rows = _group_rows(term_indices, costs)
    group_costs = np.stack([variant_costs[:, first_rows] for variant_costs in costs], axis=-1)
    fields = [_read_weights(structure, form, column) for form, column, _ in first_columns]
    arrays = {name: np.stack([field[name] for field in fields], axis=-1) for name in ARRAY_FIELDS}
    shared_rows = Rows(structure.operator, *group_costs)
    data = ProblemData(**arrays, shared_rows=shared_rows, row_groups=row_groups)
    return data.select_columns(variant_indices)


def _read_weights(structure: ProblemStructure, form: Form, column: int) -> dict[str, Floats]:
    """Return one column's entry of each array in ``ARRAY_FIELDS``."""
    conics = get_column_conics(form, column)
    functions: tuple[FunctionRows, ...] = stack_functions(conics, structure.shared_rows.spans)
    return {
        "kernel_weights": form.kernel_weight,
        "quadratic_weights": compute_quadratic_weight(form, column),
        "scalar_costs": np.array([scalar.cost for scalar in form.scalars.values()]),
        "scalar_curvatures": np.array([scalar.curvature for scalar in form.scalars.values()]),
        "linear_costs": stack_linear_costs(structure.layout, conics)[structure.variable_order],
        "constants": form.constant + sum(conic.constant for conic in conics.values()),
        "value_sizes": form.value_size,
        "functions": np.array(functions, dtype=object),
    }


def _group_rows(term_indices: Indices, costs: list[Floats]) -> tuple[Indices, Indices]:
    """Return each row's group, and a row of each group. A group has equal costs in all columns."""
    _, first_rows, groups = np.unique(term_indices, return_index=True, return_inverse=True)
    for variant_costs in costs:
        is_split = (variant_costs != variant_costs[:, first_rows[groups]]).any(axis=1)
        for values in variant_costs[is_split]:
            pairs = groups * len(groups) + np.unique(values, return_inverse=True)[1]
            _, first_rows, groups = np.unique(pairs, return_index=True, return_inverse=True)
    return groups, first_rows
