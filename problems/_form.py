"""The one form on which the fast solvers work."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import overload

import numpy as np
from scipy import sparse

from lapmcm._linalg import compact
from lapmcm._utils import Floats, Indices, Sparse
from lapmcm.graph import Graph
from lapmcm.kernels import EXACT_TOLERANCE, TRUNCATED_TOLERANCE, Factor, Gram, StackedGram
from lapmcm.problems._conic import Column, Conic, value_size
from lapmcm.problems._data import class_signs
from lapmcm.problems._label_rows import compute_label_coefficients
from lapmcm.problems._parts import Block, Scalar, Unsupported
from lapmcm.problems._rows import Rows
from lapmcm.problems._stacking import VariableLayout, stack_terms
from lapmcm.problems.terms import Point

_EPSILON = float(np.finfo(float).eps)
#: An objective below this fraction of that of the zero model counts as zero.
_NEGLIGIBLE_OBJECTIVE = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class Form:
    """A problem as numbers. For each column of the targets, with f = Kλ and t = e − Af − Bs::

        minimise  (a/2) λᵀKλ + α ‖λ‖₁ + ½ fᵀMf + Σ (cost s + curvature s²/2)
                  + Σⱼ max { zⱼtⱼ − ridgeⱼ zⱼ²/2 : lowerⱼ ≤ zⱼ ≤ upperⱼ } + constant + conics

    Attributes
    ----------
    kernel : Gram
        K, as an operator: ``kernel @ coef`` is f, and ``kernel.whole()`` is the matrix. In a linear
        model it is X, and only then may α be positive.
    kernel_weight, coefficient_l1 : float
        a and α.
    quadratic : sparse array of shape (n, n)
        M.
    scalars : dict of str to Scalar
        s: those of "b", "eta", "kernel_norm" and "h" that occur, in that order. The third is a
        bound on λᵀKλ that a conic term uses.
    blocks : dict of str to Block
        By the name of their term, and with all weights in them.
    constant : float
    conics : dict of str to list of Conic
        The terms that are no blocks, in each column: functions of f, λ, b, η, λᵀKλ and their own
        variables. The columns hold them too.
    columns : sequence of Column
        The rows of all blocks and conic terms, for each column of the targets. A :class:`Column`
        has e as ``offset``, A as ``on_values``, B as ``on_scalars``, and ``lower``, ``upper`` and
        ``ridge``. Each is built when it is asked for.
    labeled, targets, graph, epsilon
        As in the problem and its data.
    width : int
        1, unless a joint term couples c classes or targets. The form then has a single column, in
        which theirs stand end to end: f has cn entries, and each scalar has c. Such a form is
        offered only to a solver whose ``takes_joint`` is True.
    """

    kernel: Gram
    kernel_weight: float
    coefficient_l1: float
    quadratic: Sparse
    scalars: Mapping[str, Scalar]
    blocks: Mapping[str, Block]
    constant: float
    conics: Mapping[str, Sequence[Conic]]
    labeled: Indices
    targets: Floats
    graph: Graph
    epsilon: float | None
    width: int = 1

    @cached_property
    def columns(self) -> Sequence[Column]:
        """The rows of each column's problem."""
        # Columns gets a copy, since a reference cycle would keep the kernel in memory for longer.
        return Columns(replace(self))

    @property
    def column_kernel(self) -> Gram:
        """K on the n rows, which is ``kernel`` itself unless the form is joint."""
        return self.kernel.each if isinstance(self.kernel, StackedGram) else self.kernel

    @property
    def n_rows(self) -> int:
        """n, the number of rows, labelled or not."""
        return len(self.column_kernel)

    @property
    def costs(self) -> Floats:
        """The cost of each scalar."""
        return np.repeat([scalar.cost for scalar in self.scalars.values()], self.width)

    @property
    def curvatures(self) -> Floats:
        """The curvature of each scalar."""
        return np.repeat([scalar.curvature for scalar in self.scalars.values()], self.width)

    @property
    def is_smooth_on_graph(self) -> bool:
        """Whether it has no conic terms, and only the rows of the labels can have kinks."""
        on_graph = (each for each in self.blocks.values() if each.kind == "operator")
        return not self.conics and all(np.all(each.ridge > 0) for each in on_graph)

    @property
    def n_entries(self) -> int:
        """The number of entries in the quadratic, and in the operators of one column."""
        blocks = [each.operator for each in self.blocks.values() if each.operator is not None]
        conics = [each[0].operator for each in self.conics.values()]
        return sum(each.nnz for each in (self.quadratic, *blocks, *conics))

    @property
    def value_size(self) -> float:
        """About how large f will be."""
        return value_size(self.targets, self.epsilon)

    @cached_property
    def objective_floor(self) -> float:
        """The size below which an objective counts as zero, and the gap stops being relative."""
        zero_model_cost = 0.0
        for block in self.blocks.values():
            if block.kind in ("residual", "shortfall"):
                centred_targets = (self.targets - self.targets.mean(axis=0)).T
                t = centred_targets if block.kind == "residual" else np.ones(np.size(block.upper))
                z = (t / np.maximum(block.ridge, 1e-200)).clip(block.lower, block.upper)
                zero_model_cost += (z * (t - block.ridge * z / 2)).sum(axis=-1).mean()
        if not zero_model_cost:  # The loss is a conic term, whose coefficients hold its weight.
            zero_model_cost = sum(
                conics[0].estimate_cost(self.value_size) for conics in self.conics.values()
            )
        return compute_objective_floor(self.targets, zero_model_cost or np.inf)

    @property
    def has_kernel_norm(self) -> bool:
        """Whether any term depends on λᵀKλ."""
        return self.kernel_weight > 0 or "kernel_norm" in self.scalars

    def factor(self) -> Factor:
        """Return the factor K ≈ ΦΦᵀ that all solvers share, truncated if there is no kernel norm.

        Its ``features`` is Φ, and its ``coefficients(w)`` is the λ for which f = Φw.
        """
        tolerance = EXACT_TOLERANCE if self.has_kernel_norm else TRUNCATED_TOLERANCE
        return self.column_kernel.factor(tolerance)

    @cached_property
    def readers_of_coefficients(self) -> list[str]:
        """The conic terms that depend on λ itself."""
        places = slice(len(self.kernel), len(self.kernel) + self.kernel.n_coefficients)
        return [
            name for name, own in self.conics.items() if any(c.is_used[places].any() for c in own)
        ]

    def variables(self, column: int, point: Point, f: Floats) -> Floats:
        """Return the column's x at a point and its f = Kλ, with the least h that is feasible."""
        rows = self.columns[column]
        known = {"b": point.intercept, "eta": point.eta, "kernel_norm": 0.0, "h": 0.0}
        if "kernel_norm" in self.scalars:
            known["kernel_norm"] = max(point.coef @ f, 0.0)
        coef = point.coef if self.readers_of_coefficients else []
        # A solver may have had cones for a scalar function, whose variables are not in this form.
        own = (
            point.own[name] if len(point.own.get(name, ())) == size > 0 else np.zeros(size)
            for name, size in create_layout(self, column).auxiliary_counts.items()
        )
        scalars = (np.broadcast_to(known[name], self.width) for name in self.scalars)
        x = np.concatenate([f, coef, *scalars, *own])
        if "h" in self.scalars:
            t = (rows.offset - rows.operator @ x)[rows.with_scalars, None]
            is_bounded = rows.on_held_scalars[:, -self.width :] > 0
            x[rows.n_shared - self.width : rows.n_shared] = (t * is_bounded).max(axis=0, initial=0)
        return x

    def smooth_part(self, rows: Column) -> tuple[Sparse, Floats]:
        """Return Q and c, where ½ xᵀQx + cᵀx is x's cost without the rows and the kernel norm."""
        curvatures, costs = np.zeros(len(rows.linear)), rows.linear.copy()
        curvatures[rows.n_values : rows.n_shared] = self.curvatures
        costs[rows.n_values : rows.n_shared] += self.costs
        quadratic = self.quadratic.copy()
        quadratic.resize(rows.quadratic.shape)
        return compact(quadratic + rows.quadratic + sparse.diags_array(curvatures)), costs

    def decisions(self, f: Floats, intercept: Floats) -> Floats:
        """Return f + b on all rows."""
        return (f.reshape(self.width, -1).T + intercept).T.ravel()

    def objective(self, column: int, coef: Floats, x: Floats) -> tuple[float, Floats]:
        """Return the objective at λ and its x, and by how much each row violates a constraint."""
        cost, violations = self.varying_objective(column, coef, x)
        return self.columns[column].constant + cost, violations

    def varying_objective(self, column: int, coef: Floats, x: Floats) -> tuple[float, Floats]:
        """Like :meth:`objective`, without the terms' constants."""
        rows = self.columns[column]
        f, scalars = x[: len(self.kernel)], x[rows.n_values : rows.n_shared]
        cost, violations = rows.varying_cost(x)
        norm = self.kernel_weight * max(coef @ f, 0.0) if self.kernel_weight else 0.0
        squares = norm + max(f @ (self.quadratic @ f), 0.0) + self.curvatures @ scalars**2
        linear = self.coefficient_l1 * np.abs(coef).sum() + self.costs @ scalars
        return float(squares / 2 + linear + cost), violations


def compute_objective_floor(targets: Floats, zero_model_cost: float = np.inf) -> float:
    """Return a negligible fraction of the targets' variance, or of the loss of the zero model."""
    targets = targets[~np.isnan(targets)]
    shifted = targets - targets[0]
    variance = np.square(shifted - shifted.sum() / len(shifted)).sum() / len(shifted)
    floor = _NEGLIGIBLE_OBJECTIVE * min(variance, zero_model_cost)
    return float(floor or _EPSILON * np.mean(targets**2) or _EPSILON)


def list_function_terms(form: Form) -> list[str]:
    """Return the terms that are given by a prox or a gradient, and so have no cones."""
    return [
        name
        for name, (conic, *_) in form.conics.items()
        if not all(rows.function.has_cones for rows in conic.functions)
    ]


def require_no_functions(form: Form) -> None:
    """Raise :class:`Unsupported` if a term is given by its prox or its gradient."""
    for name in list_function_terms(form):
        raise Unsupported(f"the term {name!r} is given by its prox or its gradient")


def require_blocks(form: Form) -> None:
    """Raise :class:`Unsupported` if a term is more than blocks of rows and a quadratic."""
    require_no_functions(form)
    for name in form.conics:
        raise Unsupported(f"the term {name!r} needs cones, constraints or variables of its own")


def require_reduction(form: Form) -> None:
    """Raise :class:`Unsupported` unless the deformed kernel absorbs all unlabelled rows."""
    require_blocks(form)
    for name, block in form.blocks.items():
        if block.kind == "operator":
            raise Unsupported(f"the regularizer {name!r} is not quadratic")
    if form.kernel_weight == 0:
        raise Unsupported("the deformed kernel does not exist without a kernel norm (gamma_a = 0)")


class Columns(Sequence[Column]):
    """A form's columns, built on demand. Of large ones, only the latest is cached."""

    def __init__(self, form: Form) -> None:
        self._form = form
        self._cache: dict[int, Column] = {}
        kinds = {block.kind for block in form.blocks.values()}
        self._are_large = bool(form.conics) or "operator" in kinds
        is_simple = not self._are_large and form.width == 1 and form.epsilon is None
        self._differ_in_offset = is_simple and kinds == {"residual"}
        self._differ_in_signs = is_simple and kinds <= {"shortfall", "excess"}

    def __len__(self) -> int:
        return self._form.targets.shape[1]

    @overload
    def __getitem__(self, column: int) -> Column: ...

    @overload
    def __getitem__(self, column: slice) -> list[Column]: ...

    def __getitem__(self, column: int | slice) -> Column | list[Column]:
        if isinstance(column, slice):
            return [self[each] for each in range(len(self))[column]]
        if (rows := self._cache.get(column)) is None:
            rows = self._build(range(len(self))[column])
            self._cache = {column: rows} if self._are_large else self._cache | {column: rows}
        return rows

    def _build(self, column: int) -> Column:
        """A column that differs from the first only in its offset or signs is derived from it."""
        form = self._form
        if column == 0 or not (self._differ_in_offset or self._differ_in_signs):
            return _stack_column(form, column)
        first, y = self[0], form.targets[:, column]
        if self._differ_in_offset:
            offset = np.concatenate([y + block.offset for block in form.blocks.values()])
            vars(rows := copy.copy(first)).update(offset=offset, transposed=first.transposed)
            return rows
        flips = np.resize(class_signs(y) * form.targets[:, 0], len(first.offset))
        operator, n_signed = copy.copy(first.operator), first.n_values + ("b" in form.scalars)
        flips = np.where(operator.indices < n_signed, flips.repeat(np.diff(operator.indptr)), 1.0)
        operator.data = flips * operator.data
        return replace(first, operator=operator)


def _stack_column(form: Form, column: int) -> Column:
    """Return the rows of all blocks and conic terms in one column."""
    layout = create_layout(form, column)
    targets = form.targets[:, column]
    blocks = {
        name: convert_block(form, block, targets, layout) for name, block in form.blocks.items()
    }
    return stack_terms(layout, blocks, get_column_conics(form, column), form.constant)


def get_column_conics(form: Form, column: int) -> dict[str, Conic]:
    """Return the conic terms of one column, by name."""
    return {name: conics[column] for name, conics in form.conics.items()}


def create_layout(form: Form, column: int) -> VariableLayout:
    """Return the layout of one column's x."""
    coefficient_count = form.kernel.n_coefficients if form.readers_of_coefficients else 0
    auxiliary_counts = {name: conics[column].n_own for name, conics in form.conics.items()}
    value_count = len(form.kernel) + coefficient_count
    return VariableLayout(value_count, tuple(form.scalars), form.width, auxiliary_counts)


def convert_block(form: Form, block: Block, targets: Floats, layout: VariableLayout) -> Rows:
    """Return a block's rows, with an operator that acts on a column's x."""
    if block.kind == "operator":
        operator = block.operator.copy()
        operator.resize(operator.shape[0], layout.size)
        offset = np.zeros(operator.shape[0])
    else:
        classes = [
            _create_label_operator(form, block.kind, targets, index, layout)
            for index in range(form.width)
        ]
        operators, offsets = zip(*classes, strict=True)
        operator = sparse.vstack(operators, format="csr") if form.width > 1 else operators[0]
        offset = np.concatenate(offsets)
    return Rows(operator, offset + block.offset, block.lower, block.upper, block.ridge)


def _create_label_operator(
    form: Form, kind: str, targets: Floats, class_index: int, layout: VariableLayout
) -> tuple[Sparse, Floats]:
    """Return a block's operator and offset on the labels of one of a joint problem's columns."""
    label_indices = np.flatnonzero(form.labeled // form.n_rows == class_index)
    if kind == "floor":
        label_indices = label_indices[:1]
    coefficients, offset = compute_label_coefficients(
        kind, targets[label_indices], form.epsilon, layout.scalar_names
    )
    variables = np.empty(coefficients.shape, np.intp)
    variables[0] = form.labeled[label_indices]
    scalar_indices = layout.value_count + form.width * np.arange(len(form.scalars)) + class_index
    variables[1:] = scalar_indices[:, None, None]
    entries, indices = (np.moveaxis(array, 0, -1).ravel() for array in (coefficients, variables))
    starts = np.arange(0, entries.size + 1, len(coefficients))
    operator = sparse.csr_array((entries, indices, starts), (offset.size, layout.size))
    operator.eliminate_zeros()
    return operator, offset.ravel()
