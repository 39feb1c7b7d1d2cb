"""One forward and backward pass of a layer, in NumPy."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lapmcm._utils import Floats, Indices, preserve_process_state, warn_of
from lapmcm.derivatives._fit import solve_differentiable
from lapmcm.derivatives._gradients import GradientSum
from lapmcm.derivatives._statement import Statement, check_learner, check_weighted_labels
from lapmcm.estimators import Classifier
from lapmcm.fitting import apply_fit_settings, frozen_parameters, read_inputs, with_parameters
from lapmcm.graph import Graph
from lapmcm.solvers import Result

#: With more new edges than this, the interior-point method takes longer from a warm start.
MAX_NEW_EDGE_FRACTION = 0.005


class WarmStart(NamedTuple):
    """The result of a pass, with a number that identifies each edge of its graph."""

    result: Result
    edge_keys: Indices

    def move_to_edges(self, edge_keys: Indices) -> Result | None:
        """Return the result with its edges' multipliers moved to a similar graph's, or else None.

        A new edge gets 0. Multipliers are taken to be the edges' if their number is a multiple.
        """
        old_count = len(self.edge_keys)
        if old_count == 0:
            return self.result
        indices = self.edge_keys.searchsorted(edge_keys).clip(max=old_count - 1)
        is_kept = self.edge_keys[indices] == edge_keys
        if np.count_nonzero(~is_kept) > MAX_NEW_EDGE_FRACTION * len(is_kept):
            return None
        multipliers = dict(self.result.multipliers)
        for name, z in multipliers.items():
            if len(z) and len(z) % old_count == 0:
                by_edge = z.reshape(old_count, -1)[indices] * is_kept[:, None]
                multipliers[name] = by_edge.reshape(-1, z.shape[1])
        return replace(self.result, multipliers=multipliers)


def _compute_edge_keys(graph: Graph) -> Indices:
    lower, higher, _ = graph.edges()
    return lower.astype(np.intp) * graph.n_nodes + higher


class LayerPass:
    """A fit of ``estimator`` with ``parameters`` set, and its gradients by ``names``.

    Attributes
    ----------
    outputs : ndarray of shape (n, n_columns)
        A classifier's decision values with ``balance=False``, or a regressor's predictions.
    """

    def __init__(
        self,
        estimator: Any,
        parameters: Mapping[str, Any],
        X: Any,
        y: Any,
        fit_params: Mapping[str, Any],
        names: Sequence[str],
        warm_start: WarmStart | None,
    ) -> None:
        learner = with_parameters(estimator, **frozen_parameters(estimator))
        learner.set_params(**parameters)
        if isinstance(learner, Classifier):
            learner.set_params(balance=False)
        check_learner(learner)
        inputs = read_inputs(learner, X, y, **fit_params)
        # With a state, the solver leaves its factorisations for the derivatives.
        self._inputs = inputs = replace(inputs, dataset=inputs.dataset.for_many_fits())
        if "sample_weight" in names:
            check_weighted_labels(inputs, y)
        self._names = names
        with apply_fit_settings(inputs) as diagnostics:
            statement = Statement(inputs)
            GradientSum(statement, names)  # This refuses a wrong name before the solve.
            edge_keys = _compute_edge_keys(statement.graph)
            last_results = {}
            if result := warm_start and warm_start.move_to_edges(edge_keys):
                last_results[inputs.labels.rows.tobytes()] = result
            (self._fit,) = solve_differentiable([statement], last_results)
            self._shifted = statement.shift_outputs(self._fit.outputs)
        warn_of(diagnostics)
        self.outputs = self._shifted.values
        self.warm_start = WarmStart(self._fit.result, edge_keys)
        self.classes = inputs.labels.names

    @preserve_process_state
    def compute_vjp(self, cotangent: Floats) -> list[Floats]:
        """Return a loss's gradient by each of ``names``, given that by the outputs."""
        with apply_fit_settings(self._inputs):
            gradients = GradientSum(self._fit.statement, self._names)
            gradients.add_fit(self._fit, self._shifted.compute_vjp(cotangent)[0])
            return list(gradients.compute_totals().values())
