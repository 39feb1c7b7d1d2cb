"""The duality gap of Poisson learning, recomputed from f and the edges.

With the weighted differences Δ, the problem and its dual are::

    minimise  ½‖Δf‖² − sᵀf        maximise  −½‖z‖²  subject to  Δᵀz = s

The dual point is z = Δf + g, where the flow g carries the residual r = s − ΔᵀΔf along a spanning
tree. Its gap is ½‖g‖² = ½ rᵀT⁺r, for the tree's Laplacian T.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from lapmcm._linalg import compact, dots, sparse_solver
from lapmcm._utils import Floats
from lapmcm.graph import Graph
from lapmcm.problems import Evaluation, PoissonData
from lapmcm.solvers._certificate import Measurement
from lapmcm.solvers._dual_bound import Certificate
from lapmcm.solvers._solver import Solution

#: Raising the diagonal by this share keeps an edge that is lost in rounding from making a pivot 0.
DIAGONAL_SHIFT = 1e-14
#: The flows of a batch of columns hold at most about this many floats.
MAX_FLOW_ENTRY_COUNT = 2**22


class ColumnGaps(NamedTuple):
    """For each column: ½‖Δf‖², sᵀf and the duality gap."""

    energies: Floats
    source_terms: Floats
    gaps: Floats

    @property
    def dual_objectives(self) -> Floats:
        return self.energies - self.source_terms - self.gaps

    @property
    def max_relative_gap(self) -> float:
        """The gaps are relative to the dual objectives, since the primal one is 0 at f = 0."""
        has_gap = self.gaps != 0  # A column without sources has a dual objective of 0 too.
        return float(np.max(self.gaps[has_gap] / np.abs(self.dual_objectives[has_gap]), initial=0))


class TreeFlowBound:
    """Computes the duality gaps on one graph, whatever solver produced f."""

    def __init__(self, graph: Graph, ground_weights: Floats) -> None:
        self._difference = graph.difference()
        self._divergence = self._difference.T
        tree = -csgraph.minimum_spanning_tree(compact(-sparse.triu(graph.adjacency)))
        tree = sparse.csr_array(tree + tree.T)
        diagonal = tree.sum(axis=1) + ground_weights
        self._solve_on_tree = sparse_solver(sparse.diags_array(diagonal) - tree, DIAGONAL_SHIFT)

    def compute_gaps(self, f: Floats, sources: Floats) -> ColumnGaps:
        """Return the terms of the objective and the gap of each column of f."""
        energies = np.empty(f.shape[1])
        residuals = sources.copy()
        batch_size = max(MAX_FLOW_ENTRY_COUNT // (self._difference.shape[0] + 1), 1)
        for start in range(0, f.shape[1], batch_size):
            columns = slice(start, start + batch_size)
            flows = self._difference @ f[:, columns]
            energies[columns] = dots(flows, flows) / 2
            residuals[:, columns] -= self._divergence @ flows
        gaps = np.abs(dots(residuals, self._solve_on_tree(residuals))) / 2
        return ColumnGaps(energies, dots(sources, f), gaps)


def measure_poisson(data: PoissonData, bound: TreeFlowBound, solution: Solution) -> Measurement:
    """Return the objective, violation and certificate of all columns of ``solution.coef``."""
    f = solution.coef
    column_gaps = bound.compute_gaps(f, data.sources)
    terms = {
        "graph": float(column_gaps.energies.sum()),
        "sources": -float(column_gaps.source_terms.sum()),
        "mean": 0.0,
    }
    objective = sum(terms.values())
    # The size of f follows the unit of the edge weights, and so do the means' rounding errors.
    violation = np.abs(data.mean_operator @ f - data.means).max() / max(np.abs(f).max(), 1.0)
    dual_objective = float(column_gaps.dual_objectives.sum())
    return Measurement(
        solution,
        Evaluation(terms, float(violation), {}, [], objective),
        Certificate(dual_objective, 0.0),
        error=column_gaps.max_relative_gap,
        varying=objective,
        scale=abs(dual_objective),
    )
