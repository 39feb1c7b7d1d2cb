"""The rows of several terms, one below another, on one vector x = (f, s, u)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from lapmcm._linalg import compact
from lapmcm._utils import FixedDict, Floats, Indices
from lapmcm.problems._conic import SHARED_SCALARS, Column, Conic
from lapmcm.problems._functions import FunctionRows
from lapmcm.problems._parts import Block
from lapmcm.problems._rows import COST_FIELDS, Rows


@dataclass(frozen=True)
class VariableLayout:
    """The parts of x: the values f and any λ, the scalars s, and the terms' own variables u."""

    value_count: int
    scalar_names: tuple[str, ...]
    width: int
    #: The number of own variables, by the name of each conic term.
    auxiliary_counts: Mapping[str, int]

    @property
    def shared_count(self) -> int:
        """The number of entries before the own variables."""
        return self.value_count + self.width * len(self.scalar_names)

    @property
    def size(self) -> int:
        """The length of x."""
        return self.shared_count + sum(self.auxiliary_counts.values())

    @cached_property
    def own_spans(self) -> Mapping[str, slice]:
        """Each conic term's part of u."""
        return create_spans(self.auxiliary_counts)

    def map_variables(self, name: str, conic: Conic) -> tuple[Indices, Indices]:
        """Return the indices of the same variables in a conic term's own x, and in this one."""
        first_scalar = conic.n_shared - self.width * len(SHARED_SCALARS)
        classes = np.arange(self.width)
        term_indices = [np.arange(self.value_count)]
        indices = [np.arange(self.value_count)]
        for index, scalar_name in enumerate(self.scalar_names):
            if scalar_name in SHARED_SCALARS:
                term_start = first_scalar + self.width * SHARED_SCALARS.index(scalar_name)
                term_indices.append(term_start + classes)
                indices.append(self.value_count + self.width * index + classes)
        auxiliary_indices = np.arange(conic.n_own)
        term_indices.append(conic.n_shared + auxiliary_indices)
        indices.append(self.shared_count + self.own_spans[name].start + auxiliary_indices)
        return np.concatenate(term_indices), np.concatenate(indices)


def stack_terms(
    layout: VariableLayout, blocks: Mapping[str, Rows], conics: Mapping[str, Conic], constant: float
) -> Column:
    """Return the rows of the blocks, whose operators act on x, and then of the conic terms."""
    size = layout.size
    operators = [rows.operator for rows in blocks.values()]
    quadratic = sparse.csr_array((size, size))
    for name, conic in conics.items():
        ends = layout.map_variables(name, conic)
        embedding = sparse.csr_array((np.ones(len(ends[0])), ends), (len(conic.linear), size))
        operators.append((conic.operator @ embedding).tocsr())
        quadratic = quadratic + (embedding.T @ conic.quadratic @ embedding).tocsr()
    if len(operators) != 1:
        operators = [sparse.vstack(operators or [sparse.csr_array((0, size))], format="csr")]
    terms = {**blocks, **conics}
    spans = create_spans({name: rows.operator.shape[0] for name, rows in terms.items()})
    cones = [cone.moved(spans[name].start) for name in conics for cone in conics[name].cones]
    offset, lower, upper, ridge = stack_row_costs(terms.values(), spans)
    return Column(
        compact(operators[0]),
        offset,
        lower,
        upper,
        ridge,
        tuple(cones),
        stack_linear_costs(layout, conics),
        quadratic,
        constant + sum(conic.constant for conic in conics.values()),
        size - layout.shared_count,
        layout.shared_count - layout.value_count,
        spans,
        layout.own_spans,
        functions=stack_functions(conics, spans),
    )


def stack_row_costs(terms: Iterable[Rows | Block], spans: Mapping[str, slice]) -> Floats:
    """Return the terms' offset, lower, upper and ridge, as an array of shape (4, row_count)."""
    costs = np.empty((len(COST_FIELDS), max((span.stop for span in spans.values()), default=0)))
    for term, span in zip(terms, spans.values(), strict=True):
        for index, field in enumerate(COST_FIELDS):
            costs[index, span] = getattr(term, field)
    return costs


def stack_linear_costs(layout: VariableLayout, conics: Mapping[str, Conic]) -> Floats:
    """Return the sum of the conic terms' linear costs, as a vector like x."""
    linear = np.zeros(layout.size)
    for name, conic in conics.items():
        term_indices, indices = layout.map_variables(name, conic)
        linear[indices] += conic.linear[term_indices]
    return linear


def stack_functions(
    conics: Mapping[str, Conic], spans: Mapping[str, slice]
) -> tuple[FunctionRows, ...]:
    """Return the rows that are given by a prox or a gradient, at their stacked indices."""
    return tuple(
        rows.moved(spans[name].start) for name, conic in conics.items() for rows in conic.functions
    )


def create_spans(sizes: Mapping[str, int]) -> Mapping[str, slice]:
    """Return consecutive slices of these sizes."""
    ends = list(accumulate(sizes.values(), initial=0))
    return FixedDict(zip(sizes, map(slice, ends[:-1], ends[1:]), strict=True))
