"""Problems of one structure, whose data have a batch axis."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lapmcm._utils import Indices
from lapmcm.problems.batch._column import BatchColumn
from lapmcm.problems.batch._data import ProblemData, create_problem_data
from lapmcm.problems.batch._labels import LabelData, create_label_data
from lapmcm.problems.batch._structure import ProblemStructure, compute_signature


@dataclass(frozen=True, eq=False)
class ProblemBatch:
    """Columns that share a structure. Their arrays are built when a solver first reads them."""

    structure: ProblemStructure
    columns: Sequence[BatchColumn]

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def data(self) -> ProblemData:
        """The weights, and the costs of the shared rows."""
        return create_problem_data(self.structure, self.columns)

    @cached_property
    def labels(self) -> LabelData:
        """The rows on the labels, with each column's mask applied."""
        return create_label_data(self.structure, self.columns)

    def select_columns(self, indices: Sequence[int] | Indices) -> "ProblemBatch":
        """Return the batch of some columns, whose arrays hold no others."""
        return ProblemBatch(self.structure, [self.columns[index] for index in indices])


def create_batches(columns: Sequence[BatchColumn]) -> list[tuple[ProblemBatch, Indices]]:
    """Group columns by structure. Return each batch, and the indices of its columns."""
    by_signature: dict[Hashable, list[ProblemStructure]] = {}
    by_variant: dict[Hashable, ProblemStructure] = {}
    members: dict[ProblemStructure, list[int]] = {}
    for index, (form, column, _) in enumerate(columns):
        variant = form, *[conics[column] for conics in form.conics.values()]
        if variant not in by_variant:
            known = by_signature.setdefault(compute_signature(form, column), [])
            matches = (match for match in known[::-1] if match.has_operators_of(form, column))
            if (structure := next(matches, None)) is None:
                known.append(structure := ProblemStructure(form, column))
            by_variant[variant] = structure
        members.setdefault(by_variant[variant], []).append(index)
    return [
        (ProblemBatch(structure, [columns[index] for index in indices]), np.array(indices))
        for structure, indices in members.items()
    ]
