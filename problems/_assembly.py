"""From the terms' parts to a form."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeVar

import numpy as np
from scipy import sparse

from lapmcm._utils import FixedDict, Floats, Sparse, unused_name
from lapmcm.kernels import StackedGram
from lapmcm.problems._conic import Conic
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems._form import Form
from lapmcm.problems._label_rows import count_sides
from lapmcm.problems._parts import Block, Parts, Scalar, Unsupported
from lapmcm.problems._reuse import reused
from lapmcm.problems.compiler import CanonicalForm, CanonicalForms, compile_term, working_size
from lapmcm.problems.terms import BaseTerm, Regularizer, has_parts, parts_of, route_of

Made = TypeVar("Made")


def assemble(problem: ProblemSpec, terms: Mapping[str, BaseTerm]) -> tuple[Form, CanonicalForms]:
    """Return the form of the terms, and the canonical forms of those that were compiled."""
    data, epsilon, width = problem.data, problem.epsilon, problem.width
    described, compiled = _parts_and_compiled(problem, terms)
    conics = {
        name: _weighted_conics(each, terms[name].weight)
        for name, each in compiled.items()
        if name not in described
    }
    blocks: dict[str, Block] = {}
    for name, parts in described.items():
        for number, block in enumerate(parts.blocks):
            key = unused_name(f"{name}_{block.kind}", {**blocks, **terms}) if number else name
            blocks[key] = _weighted_block(problem, block, terms[name].weight)
    if not (blocks or conics):
        raise Unsupported("the objective has no loss")

    total = Parts.sum([(terms[name].weight, parts) for name, parts in described.items()])
    occurs = {
        "b": problem.fit_intercept,
        "eta": epsilon is not None,
        "kernel_norm": any(_uses_kernel_norm(each, width) for each in chain(*conics.values())),
        "h": any(map(_has_bound, described.values())),
    }
    if width > 1 and occurs["kernel_norm"]:
        raise Unsupported("beside a joint term, only KernelNorm may use the kernel norm")
    scalars = {name: total.scalars.get(name, Scalar()) for name in occurs if occurs[name]}
    quadratic = sparse.csr_array((data.n_rows,) * 2) if total.quadratic is None else total.quadratic
    kernel, labeled, targets = data.gram, data.labeled, data.targets
    if width > 1:
        kernel, quadratic = StackedGram(kernel, width), _block_diagonal(quadratic, width)
        columns, rows = np.nonzero(~np.isnan(targets.T))
        labeled, targets = labeled[rows] + data.n_rows * columns, targets[rows, columns, None]
    shared = kernel, total.kernel_weight, total.coefficient_l1, quadratic
    named = FixedDict(scalars), FixedDict(blocks), width * total.constant, FixedDict(conics)
    labels = _read_only(labeled), _read_only(targets)
    return Form(*shared, *named, *labels, data.graph, epsilon, width), compiled


def _weighted_block(problem: ProblemSpec, block: Block, weight: float) -> Block:
    """Return a term's block with all its weights, repeated for each column of a joint problem."""
    data, width = problem.data, problem.width
    n_sides = count_sides(block.kind, problem.epsilon)
    if width > 1:
        is_known = np.tile(~np.isnan(data.targets[:, :width].T), n_sides)
        if block.kind in ("operator", "floor"):
            is_known = np.ones(
                (width, block.operator.shape[0] if block.kind != "floor" else 1), bool
            )
        names = ("lower", "upper", "ridge", "offset")
        rows = {
            key: np.broadcast_to(getattr(block, key), is_known.shape)[is_known] for key in names
        }
        operator = None if block.operator is None else _block_diagonal(block.operator, width)
        block = replace(block, operator=operator, **rows)
    if block.kind not in ("residual", "shortfall"):
        return block.times(weight)
    by_class = [data.of_columns([k]).weights for k in range(width)] if width > 1 else [data.weights]
    shares = [weights for weights in by_class for _ in range(n_sides)]
    return block.times(weight * np.concatenate(shares))


def _block_diagonal(matrix: Sparse, width: int) -> Sparse:
    return sparse.csr_array(sparse.block_diag([matrix] * width, "csr"))


def _uses_kernel_norm(conic: Conic, width: int) -> bool:
    return bool(conic.is_used[conic.n_shared - width : conic.n_shared].any())


def _parts_and_compiled(
    problem: ProblemSpec, terms: Mapping[str, BaseTerm]
) -> tuple[dict[str, Parts], CanonicalForms]:
    """Return the parts of each term that has any, and the canonical forms of the compiled ones."""
    described: dict[str, Parts] = {}
    compiled = {}
    for name, term in terms.items():
        parts = None
        if has_parts(term):
            parts = _remembered(problem, "parts", term, partial(parts_of, term))
        if parts is None or not _fits_the_form(problem, parts, described.values()):
            make = partial(compile_term, problem, name, term)
            purpose = route_of(term).name, working_size(problem)
            compiled[name], parts = _remembered(problem, purpose, term, make)
        if parts is not None:
            described[name] = parts
    return described, compiled


def _fits_the_form(problem: ProblemSpec, parts: Parts, earlier: Iterable[Parts]) -> bool:
    """Whether a form can hold the parts. It has one bound h at most, and ‖λ‖₁ only if f = Xλ."""
    is_second_bound = _has_bound(parts) and any(map(_has_bound, earlier))
    return not (is_second_bound or (parts.coefficient_l1 and problem.data.gram.is_kernel))


def _remembered(
    problem: ProblemSpec, purpose: Hashable, term: BaseTerm, make: Callable[[], Made]
) -> Made:
    """Return ``make()``, which is cached for a regularizer, since that sees no labels."""
    if not isinstance(term, Regularizer):
        return make()
    data = problem.data
    shape = data.n_columns, problem.width, data.gram.n_coefficients, data.gram.split is None
    return reused(data, (purpose, *shape), term, make)


def _has_bound(parts: Parts) -> bool:
    return any(block.kind == "excess" for block in parts.blocks)


def _weighted_conics(columns: Sequence[CanonicalForm], weight: float) -> list[Conic]:
    """Columns that share a function also share its multiple, which saves memory."""
    weighted = {each: each.presolved.conic.times(weight) for each in set(columns)}
    return [weighted[each] for each in columns]


def _read_only(values: Floats) -> Floats:
    values = values.copy()
    values.flags.writeable = False
    return values
