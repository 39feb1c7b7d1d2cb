"""TFMCM without a kernel norm, as a minimum cut."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lapmcm._linalg import compact
from lapmcm._utils import Floats, Indices, Sparse
from lapmcm.problems import Block, Column, Form, Unsupported, require_blocks
from lapmcm.solvers._run import Iterate, Run
from lapmcm.solvers._solver import FormSolver, Solution, require_kernel

#: SciPy's flows are 32-bit integers, and an arc's residual can reach twice its capacity.
_MAX_UNITS = 2**29
_MAX_ROUNDS = 4


class MinCut(FormSolver):
    """Cut the graph between the positive and the negative labels.

    If the kernel leaves f free, clipping f + b to [−1, 1] costs nothing, and an optimum takes only
    the values ±1. Each label is then an edge to its terminal, and the objective is 1 + 2 · cut.
    The maximum flow gives the multipliers, and λ interpolates the cut.
    """

    name = "mincut"
    _knows_scalar_functions = True

    def require(self, form: Form) -> None:
        require_kernel(form)
        require_blocks(form)
        if form.kernel_weight > 0:
            raise Unsupported("a cut has no kernel norm (it needs gamma_a = 0)")
        if form.epsilon is not None:
            raise Unsupported("a regressor's epsilon-tube is not a cut")
        if form.quadratic.nnz or form.curvatures.any():
            raise Unsupported("a cut has no quadratic terms")
        if "b" in form.scalars and form.scalars["b"].cost:
            raise Unsupported("a cut has no cost on the intercept")
        if form.costs.any() and "floor" not in [block.kind for block in form.blocks.values()]:
            raise Unsupported("a cut needs the floor h >= 1")
        for name, block in form.blocks.items():
            _require_edges(name, block)
        factor = form.factor()
        if factor.twins is None:
            raise Unsupported(
                f"the kernel has numerical rank {factor.rank} on {factor.n_rows} rows, so it "
                "cannot reproduce every cut (it needs a narrower RBF kernel)"
            )

    def solve_form(self, form: Form, prepared: None, run: Run) -> Iterator[Solution]:
        factor = form.factor()
        assert factor.twins is not None
        ones_coef = factor.interpolate(np.ones(factor.rank))[factor.pivots]
        for column in run.columns(len(form.columns)):
            cut, multipliers = _cut(form, form.columns[column], factor.twins, run)
            # Of the ways to split the cut into f and b, take the one with the least λᵀKλ.
            b = ones_coef @ cut / ones_coef.sum() if "b" in form.scalars else 0.0
            yield Solution(factor.interpolate(cut - b), b, multipliers=multipliers)


def _require_edges(name: str, block: Block) -> None:
    lower = -block.upper if block.kind == "operator" else 0.0
    departures = block.ridge, block.offset, block.lower != lower
    if block.kind == "residual" or any(map(np.any, departures)):
        raise Unsupported(f"the term {name!r} is not a hinge loss")
    if block.kind == "operator":
        lengths, entries = np.diff(block.operator.indptr), block.operator.data
        if (lengths != 2).any() or (entries[::2] + entries[1::2]).any():
            raise Unsupported(
                f"the regularizer {name!r} is not a sum of plain differences along edges (it "
                "needs order 0, not normalised)"
            )


def _cut(form: Form, rows: Column, twins: Indices, run: Run) -> tuple[Floats, dict[str, Floats]]:
    """Return ±1 for each distinct row, and the multipliers that prove it optimal."""
    source, sink = int(twins.max()) + 1, int(twins.max()) + 2
    # Each row with a finite multiplier is an edge, whose flow from tail to head is slope · z.
    is_edge = np.isfinite(rows.upper)
    edges = rows.on_values[is_edge]
    first, last = edges.indptr[:-1], edges.indptr[1:] - 1
    slopes, heads = edges.data[first], twins[edges.indices[first]]
    tails = np.where(first < last, twins[edges.indices[last]], np.where(slopes > 0, source, sink))
    capacities = np.abs(slopes) * rows.upper[is_edge] * (heads != tails)

    one_way = sparse.csr_array((capacities, (tails, heads)), shape=(sink + 1, sink + 1))
    network = sparse.csr_array(one_way + one_way.T)
    fixed_cost = form.costs.sum()
    flow, reached = run.follow("flow", _flows(network, source, sink, fixed_cost)).point

    # Merged rows make parallel edges, which share their flow in proportion to their capacities.
    usage = flow[tails, heads] / np.where(capacities > 0, network[tails, heads], np.inf)
    z = np.zeros(len(rows.offset))
    z[is_edge] = np.sign(slopes) * usage * rows.upper[is_edge]
    for name, block in form.blocks.items():
        if block.kind == "floor":
            z[rows.spans[name]] = fixed_cost
    return np.where(reached[:source], 1.0, -1.0), rows.split(z)


def _flows(network: Sparse, source: int, sink: int, fixed_cost: float) -> Iterator[Iterate]:
    """Yield increasing flows for real capacities, each with the nodes on the source's side of a
    cut.

    SciPy's capacities are integers. So each round rounds the residual capacities down to a unit in
    which the remaining flow fits into 32 bits. That gains about five digits a round.
    """
    flow = sparse.csr_array(network.shape)
    flow_gap = network[[source]].sum()
    for _ in range(_MAX_ROUNDS):
        # An edge with twice the remaining flow as capacity never saturates, so clipping is safe.
        ceiling = 2 * flow_gap
        unit = ceiling / _MAX_UNITS or 1.0
        units = compact(network - flow)
        units.data = (units.data.clip(0, ceiling) / unit).astype(np.int32)
        pushed = sparse.csr_array(csgraph.maximum_flow(units, source, sink).flow)
        flow = flow + unit * pushed

        reached = np.zeros(network.shape[0], dtype=bool)
        reached[csgraph.breadth_first_order(units > pushed, source, True, False)] = True
        cut = reached @ network @ ~reached
        flow_gap = max(cut - flow[[source]].sum(), 0.0)
        objective = fixed_cost + 2 * cut
        yield Iterate((flow, reached), objective, 2 * flow_gap / (objective or 1.0))
