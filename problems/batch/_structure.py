"""What all problems of a batch share: the kernel, the operators, the cones and the terms' spans."""

from collections.abc import Hashable
from functools import cached_property

import numpy as np
from scipy import sparse

from lapmcm._linalg import multiple_of
from lapmcm._utils import Indices, Sparse
from lapmcm.problems._conic import Column, Conic
from lapmcm.problems._form import Form, convert_block, create_layout, get_column_conics
from lapmcm.problems._parts import Block
from lapmcm.problems._stacking import stack_terms

#: Two quadratic parts are proportional if the ratios of their terms agree to this.
RATIO_TOLERANCE = 1e-12


class ProblemStructure:
    """The part of a form that has no batch axis, taken from the first column that has it.

    The blocks on the labels have only their kinds here. All other rows are the shared rows.

    A batch's x holds f, the scalars and the terms' own variables. In a joint problem, the classes
    of each entry of f are adjacent, so that x reshapes to entries × classes × batch.
    """

    def __init__(self, form: Form, column: int) -> None:
        self.form = form
        self.kernel = form.column_kernel
        self.width = form.width
        self.layout = create_layout(form, column)
        self._column = column

    @property
    def label_kinds(self) -> dict[str, str]:
        """The kind of each block on the labels, by name."""
        blocks = self.form.blocks
        return {name: block.kind for name, block in blocks.items() if block.kind != "operator"}

    @property
    def class_size(self) -> int:
        """The number of entries of x for one class: its f and its scalars."""
        return self.layout.shared_count // self.width

    @cached_property
    def shared_rows(self) -> Column:
        """The first column's shared rows, on the x of a form."""
        form = self.form
        blocks = {
            name: convert_block(form, block, None, self.layout)
            for name, block in form.blocks.items()
            if block.kind == "operator"
        }
        return stack_terms(self.layout, blocks, get_column_conics(form, self._column), 0.0)

    @cached_property
    def variable_order(self) -> Indices:
        """For each entry of a batch's x, its index in a form's x."""
        value_count = self.layout.value_count
        values = np.arange(value_count).reshape(self.width, -1).T.ravel()
        return np.concatenate([values, np.arange(value_count, self.layout.size)])

    @cached_property
    def operator(self) -> Sparse:
        """G, the operator of the shared rows."""
        operator = self.shared_rows.operator
        return operator if self.width == 1 else operator[:, self.variable_order]

    @cached_property
    def quadratic(self) -> Sparse:
        """The Q of ½ xᵀQx, at a quadratic weight of 1."""
        quadratic = self.form.quadratic.copy()
        quadratic.resize(self.layout.size, self.layout.size)
        quadratic = sparse.csr_array(quadratic + self.shared_rows.quadratic)
        quadratic /= compute_quadratic_weight(self.form, self._column) or 1.0
        order = self.variable_order
        return quadratic if self.width == 1 else quadratic[order][:, order]

    def has_operators_of(self, form: Form, column: int) -> bool:
        """Return whether a column with the same signature has these operators and quadratics."""
        reference_terms = get_shared_terms(self.form, self._column).values()
        terms = get_shared_terms(form, column).values()
        for term, reference_term in zip(terms, reference_terms, strict=True):
            is_same_object = term.operator is reference_term.operator
            if not is_same_object and multiple_of(term.operator, reference_term.operator) != 1:
                return False
        reference_quadratics = _get_quadratics(self.form, self._column)
        pairs = zip(_get_quadratics(form, column), reference_quadratics, strict=True)
        ratios = [multiple_of(quadratic, reference) for quadratic, reference in pairs]
        positive_ratios = [ratio for ratio in ratios if ratio]
        if len(positive_ratios) < len(ratios):
            return False
        return not ratios or max(positive_ratios) <= (1 + RATIO_TOLERANCE) * min(positive_ratios)


def compute_signature(form: Form, column: int) -> Hashable:
    """Return what columns of one structure have in common, apart from their sparse matrices."""
    scalars = [(name, bool(cost.cost), bool(cost.curvature)) for name, cost in form.scalars.items()]
    blocks = [(name, block.kind, _is_unbounded(block)) for name, block in form.blocks.items()]
    conics = [
        (name, *_describe_conic(conic)) for name, conic in get_column_conics(form, column).items()
    ]
    return (
        id(form.column_kernel),
        form.width,
        form.epsilon is None,
        form.kernel_weight > 0,
        form.coefficient_l1 > 0,
        bool(form.quadratic.nnz),
        *scalars,
        *blocks,
        *conics,
    )


def get_shared_terms(form: Form, column: int) -> dict[str, Block | Conic]:
    """Return the terms that make a column's shared rows, in the order of those rows."""
    blocks = {name: block for name, block in form.blocks.items() if block.kind == "operator"}
    return {**blocks, **get_column_conics(form, column)}


def compute_quadratic_weight(form: Form, column: int) -> float:
    """Return the largest entry of a column's quadratic parts, or 0 if it has none."""
    maxima = [np.abs(quadratic.data).max() for quadratic in _get_quadratics(form, column)]
    return float(max(maxima, default=0.0))


def _get_quadratics(form: Form, column: int) -> list[Sparse]:
    quadratics = [form.quadratic, *(conics[column].quadratic for conics in form.conics.values())]
    return [quadratic for quadratic in quadratics if quadratic.nnz]


def _is_unbounded(block: Block) -> bool:
    return bool(np.isinf(block.lower).all() and np.isinf(block.upper).all())


def _describe_conic(conic: Conic) -> tuple[Hashable, ...]:
    cones = [
        (cone.kind, cone.start, cone.sizes.tobytes(), np.asarray(cone.exponents, float).tobytes())
        for cone in conic.cones
    ]
    functions = [(rows.start, rows.rows.stop) for rows in conic.functions]
    return conic.n_own, bool(conic.quadratic.nnz), *cones, *functions
