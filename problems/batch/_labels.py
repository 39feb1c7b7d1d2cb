"""The rows of the losses and of the bound h, for all columns of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lapmcm._utils import Floats, Indices, Mask
from lapmcm.problems._form import Form
from lapmcm.problems._label_rows import compute_label_coefficients, count_sides
from lapmcm.problems._rows import COST_FIELDS, Rows, select_costs
from lapmcm.problems.batch._column import BatchColumn
from lapmcm.problems.batch._structure import ProblemStructure


@dataclass(frozen=True, eq=False)
class LabelData:
    """Each column has its own labels, so the operator of these rows has a batch axis too.

    Every class of a column has the same number of slots, of which its visible labels take the
    first. A slot has a row for each side of each block. The rows of an unused slot have
    ``lower = upper = 0``, and no coefficients.

    The rows act on a subvector of x: the values of f at the slots, and then the scalars.
    """

    #: The index of each slot's label among the n rows, as slots × classes × batch.
    nodes: Indices
    #: Its arrays are sides × slots × classes × batch. The operator has a further first axis, with
    #: the coefficient of the slot's value and then that of each scalar.
    rows: Rows
    #: The index of each side's block.
    side_blocks: Indices

    @cached_property
    def is_active(self) -> Mask:
        """Which rows have a cost."""
        return self.rows.lower < self.rows.upper

    def select_columns(self, indices: Indices | Mask) -> "LabelData":
        """Return the data of some columns."""
        rows = select_costs(self.rows, indices)
        rows = replace(rows, operator=rows.operator[..., indices])
        return replace(self, nodes=self.nodes[..., indices], rows=rows)

    def multiply(self, subvectors: Floats) -> Floats:
        """Return the operator times subvectors of shape (slots + scalars) × classes × batch."""
        coefficients = self.rows.operator
        slot_count = len(self.nodes)
        scalar_part = np.einsum("kslcb,kcb->slcb", coefficients[1:], subvectors[slot_count:])
        return coefficients[0] * subvectors[:slot_count] + scalar_part

    def multiply_transposed(self, row_values: Floats) -> Floats:
        """Return the operator's transpose times a value for each row, as subvectors."""
        coefficients = self.rows.operator
        slot_part = np.einsum("slcb,slcb->lcb", coefficients[0], row_values)
        scalar_part = np.einsum("kslcb,slcb->kcb", coefficients[1:], row_values)
        return np.concatenate([slot_part, scalar_part])

    def get_subvector_indices(self, row_count: int) -> Indices:
        """Return the index of each subvector entry among a class's f and scalars."""
        scalar_indices = row_count + np.arange(len(self.rows.operator) - 1)
        shape = len(scalar_indices), *self.nodes.shape[1:]
        return np.concatenate([self.nodes, np.broadcast_to(scalar_indices[:, None, None], shape)])

    def split_by_block(self, row_values: Floats, index: int) -> list[Floats]:
        """Return one column's values on the active rows of each block, in the order of its form."""
        values = np.moveaxis(row_values[..., index], -1, 0)
        is_active = np.moveaxis(self.is_active[..., index], -1, 0)
        sides = [self.side_blocks == block for block in np.unique(self.side_blocks)]
        return [values[:, is_block_side][is_active[:, is_block_side]] for is_block_side in sides]


def create_label_data(structure: ProblemStructure, columns: Sequence[BatchColumn]) -> LabelData:
    """Return the columns' rows on the labels. Each form is read once, whatever its masks."""
    kinds = structure.label_kinds
    side_counts = [count_sides(kind, structure.form.epsilon) for kind in kinds.values()]
    side_blocks = np.arange(len(kinds)).repeat(side_counts)
    form_columns: dict[Form, list[int]] = {}
    for index, column in enumerate(columns):
        form_columns.setdefault(column.form, []).append(index)
    class_counts = {form: np.bincount(form.labeled // form.n_rows) for form in form_columns}
    slot_count = max(counts.max() for counts in class_counts.values()) if kinds else 0

    # The batch axis comes first while the arrays are filled.
    shape = len(columns), structure.width, slot_count
    nodes = np.zeros(shape, np.intp)
    targets = np.ones(shape)
    factors = np.zeros(shape)
    epsilons = np.zeros((len(columns), 1, 1))
    costs = np.zeros((len(COST_FIELDS), len(side_blocks), *shape))
    for form, indices in form_columns.items() if kinds else ():
        is_labeled = np.arange(slot_count) < class_counts[form][:, None]
        classes, slots = is_labeled.nonzero()
        entries = np.array(indices)[:, None], classes, slots
        nodes[entries] = form.labeled % form.n_rows
        targets[entries] = form.targets[:, [columns[index].column for index in indices]].T
        masks = [columns[index].mask for index in indices]
        factors[entries] = [np.ones(len(slots)) if mask is None else mask.factors for mask in masks]
        epsilons[indices] = form.epsilon or 0.0
        costs[:, :, indices] = _arrange_costs(form, is_labeled)[:, :, None]

    # Hidden labels move to the last slots, and slots that no column uses are dropped.
    order = np.argsort(factors == 0, axis=-1, kind="stable")
    order = order[..., : np.count_nonzero(factors, axis=-1).max()]
    nodes, targets, factors = (np.take_along_axis(a, order, -1) for a in (nodes, targets, factors))
    offset, lower, upper, ridge = np.take_along_axis(costs, order[None, None], -1)
    nodes = np.where(factors > 0, nodes, nodes[..., :1])

    scalar_names = structure.layout.scalar_names
    operator = np.zeros((1 + len(scalar_names), *offset.shape))
    is_active = np.repeat([factors > 0], len(side_blocks), axis=0)
    epsilon = None if structure.form.epsilon is None else epsilons
    for block_index, kind in enumerate(kinds.values()):
        is_block_side = side_blocks == block_index
        coefficients, label_offset = compute_label_coefficients(
            kind, targets, epsilon, scalar_names
        )
        operator[:, is_block_side] = coefficients
        offset[is_block_side] += label_offset
        if kind == "floor":
            is_active[is_block_side, ..., 1:] = False
    factors = np.where(is_active, factors, 1.0)
    arrays = operator, offset, lower * factors, upper * factors, ridge / factors
    rows = Rows(*(_move_batch_axis(np.where(is_active, array, 0.0)) for array in arrays))
    return LabelData(_move_batch_axis(nodes), rows, side_blocks)


def _arrange_costs(form: Form, is_labeled: Mask) -> Floats:
    """Return the cost fields of a form's blocks on the labels: 4 × sides × classes × slots."""
    arranged = []
    for block in form.blocks.values():
        if block.kind == "operator":
            continue
        # A block's arrays list its rows by class, then by side, and then by label.
        is_row = np.repeat(is_labeled[:, None], count_sides(block.kind, form.epsilon), axis=1)
        costs = np.zeros((len(COST_FIELDS), *is_row.shape))
        for field_costs, field in zip(costs, COST_FIELDS, strict=True):
            if block.kind == "floor":  # It has one row for each class, which any slot may hold.
                field_costs[:] = np.reshape(getattr(block, field), (-1, 1, 1))
            else:
                field_costs[is_row] = getattr(block, field)
        arranged.append(costs.swapaxes(1, 2))
    return np.concatenate(arranged, axis=1)


def _move_batch_axis(array: Floats) -> Floats:
    """Turn … × batch × classes × slots into … × slots × classes × batch."""
    return np.ascontiguousarray(array.swapaxes(-1, -3))
