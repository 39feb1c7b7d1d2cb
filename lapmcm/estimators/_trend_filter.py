"""Graph trend filtering of noisy signals."""

from typing import Any

import numpy as np

from lapmcm._inputs import RowOrder, read_regression_targets, squeeze_columns
from lapmcm._utils import Expression, Floats, check_number, preserve_process_state
from lapmcm.data import build_given_graph
from lapmcm.graph import check_not_distances, matched
from lapmcm.kernels import IdentityGram
from lapmcm.problems import (
    Data,
    GroupTrendFilter,
    JointModel,
    JointTerm,
    Problem,
    SquaredLoss,
    Terms,
    TrendFilter,
)
from lapmcm.solvers import solve


@preserve_process_state
def trend_filter(
    signal: Any,
    adjacency: Any,
    alpha: float,
    *,
    order: int = 0,
    weights: Any = None,
    joint: bool = False,
    **solve_options: Any,
) -> Floats:
    """Denoise a signal y on the nodes of a graph: minimise ½ Σ wᵢ (yᵢ − fᵢ)² + α ‖Δf‖₁.

    Parameters
    ----------
    signal : array-like of shape (n,) or (n, n_signals)
        The value at each node. NaN marks one to be filled in from its neighbours.
    adjacency : matrix of shape (n, n), edge list, NetworkX graph or Graph
        Named nodes are matched to a Series or a dict, as in ``fit``.
    alpha : float
        α, in the units of the signal.
    order : int, default=0
        Orders 0, 1, 2, … use Δ, L, ΔL, …, and give a piecewise constant, linear, quadratic, … f.
    weights : array-like of shape (n,), optional
        w, such as the inverse variance of each node's noise. A node of weight 0 is filled in.
    joint : bool, default=False
        Take the ℓ2 norm of each row of Δf, so that all signals jump at the same edges.
    **solve_options
        For :func:`lapmcm.solvers.solve`, such as ``solver`` and ``tol``.

    Returns
    -------
    ndarray of the signal's shape
    """
    graph = build_given_graph(adjacency, None, None, signal)
    rows = RowOrder.of(None, None, signal, graph)
    graph = matched(graph, rows.names)
    check_not_distances(graph, None)
    signal, weights = rows.ordered(signal, "signal"), rows.ordered(weights, "weights", 1.0)
    labels = read_regression_targets(signal, graph.n_nodes, weights, None).checked()
    # Differences do not see the mean, and the solver is at its best on values near 1.
    means = np.nanmean(labels.values, axis=0)
    scale = np.nanstd(labels.values - means) or 1.0
    values, is_known = (labels.values - means) / scale, ~np.isnan(labels.values)
    data = Data(IdentityGram(graph.n_nodes), graph, labels.rows, values, labels.weights)
    weight, kind = check_number("alpha", alpha) / scale, GroupTrendFilter if joint else TrendFilter
    filtered, totals = np.empty((graph.n_nodes, len(means))), labels.weights @ is_known
    # SquaredLoss is a mean, so signals of another total weight need another factor.
    for columns in (
        [np.arange(len(means))] if joint else [each for each, *_ in labels.group_columns()]
    ):
        total = totals[columns].max()
        loss = SquaredLoss() if np.ptp(totals[columns]) == 0 else _Losses(totals / total)
        terms: Terms = {"loss": loss, "graph": kind(order, weight=2 * weight / total)}
        problem = Problem(data.of_columns(columns), terms, fit_intercept=False)
        filtered[:, columns] = solve(problem, **solve_options).coef
    return squeeze_columns(means + scale * filtered)


class _Losses(JointTerm):
    """The sum of the columns' squared losses, each times its factor."""

    factors: Floats

    def expression(self, model: JointModel) -> Expression:
        pairs = zip(self.factors, model.columns, strict=True)
        return sum(factor * SquaredLoss().expression(each) for factor, each in pairs)
