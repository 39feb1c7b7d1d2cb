"""The convex models of the learned graphs, in CVXPY."""

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Indices, Sparse

if TYPE_CHECKING:
    import cvxpy as cp


def log_degree_problem(edges: Any, costs: Any) -> "cp.Problem":
    """Return the problem of :class:`~lapmcm.graph.LogDegreeGraph`, in ``w``::

        minimise  cᵀw − Σ log dᵢ + ‖w‖²  over w ≥ 0

    Parameters
    ----------
    edges : array-like of shape (m, 2)
        The candidate pairs, each listed once, as in the result of ``learn``.
    costs : array-like of shape (m,)
        c.
    """
    import cvxpy as cp

    edges, costs = _checked(edges, costs)
    w = cp.Variable(len(costs), nonneg=True, name="w")
    degrees = _incidence(edges) @ w
    return cp.Problem(cp.Minimize(costs @ w - cp.sum(cp.log(degrees)) + cp.sum_squares(w)))


def adaptive_neighbors_problem(edges: Any, costs: Any) -> "cp.Problem":
    """Return the problem of :class:`~lapmcm.graph.AdaptiveNeighborsGraph`, in ``w``::

        minimise  cᵀw + ‖w‖²  over w ≥ 0, where the weights from each row add up to 1

    Parameters
    ----------
    edges : array-like of shape (m, 2)
        The candidate links, each from a row to a neighbour, as in the result of ``learn``.
    costs : array-like of shape (m,)
        c.
    """
    import cvxpy as cp

    edges, costs = _checked(edges, costs)
    w = cp.Variable(len(costs), nonneg=True, name="w")
    return cp.Problem(
        cp.Minimize(costs @ w + cp.sum_squares(w)), [_incidence(edges[:, :1]) @ w == 1]
    )


def _checked(edges: Any, costs: Any) -> tuple[Indices, Floats]:
    edges, costs = np.asarray(edges), np.asarray(costs, dtype=float)
    if costs.ndim != 1 or edges.shape != (len(costs), 2):
        raise ValueError(f"Give m × 2 edges and m costs; got {edges.shape} and {costs.shape}.")
    return edges, costs


def _incidence(ends: Indices) -> Sparse:
    """Return a row for each node that occurs, with a 1 at each of its edges."""
    nodes = np.unique(ends.ravel(), return_inverse=True)[1]
    return sparse.csr_array((np.ones(ends.size), (nodes, np.indices(ends.shape)[0].ravel())))
