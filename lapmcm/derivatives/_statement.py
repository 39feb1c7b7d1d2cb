"""A learner's problem, which can be stated again at nearby parameters and data."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, collecting, frozen_copy
from lapmcm.data import get_graph_recipe
from lapmcm.estimators import MCM, TSVM, Classifier, KernelLearner
from lapmcm.exceptions import NotDifferentiable
from lapmcm.fitting import FitInputs, prepare, with_parameters
from lapmcm.graph import Graph, GraphBuilder, GraphSource
from lapmcm.kernels import Kernel, compute_metric_weights
from lapmcm.postprocessing import OffsetTrace, as_batch, build_unreached_shifts
from lapmcm.problems import Data, Problem
from lapmcm.solvers import require_differentiable

#: The parameters that the kernel matrix and the graph are built from.
DATA_PARAMETERS = ("kernel", "gamma", "degree", "coef0", "graph")


def check_learner(estimator: object) -> None:
    """Raise unless the estimator's fit is the unique optimum of one convex problem."""
    is_plain = isinstance(estimator, KernelLearner) and not isinstance(estimator, MCM | TSVM)
    if not is_plain or hasattr(estimator, "n_folds"):
        raise NotDifferentiable(
            f"{type(estimator).__name__} has no derivatives. Use LapRLS, LapSVM, LapMCM, TFMCM, "
            "LapRLSRegressor, TFMCMRegressor, GraphClassifier or GraphRegressor; and in place of a "
            "Pipeline, transform X first."
        )
    if rounds := getattr(estimator, "self_training", 0):
        raise NotDifferentiable(
            f"self_training={rounds!r} chooses labels, which has no derivative. Set it to 0."
        )


def check_weighted_labels(inputs: FitInputs, y: Any) -> None:
    """Raise if a label has the weight 0, since the fit then has no row for its derivative."""
    weights = inputs.labels.sample_weight
    if weights is None or weights.all():
        return
    with collecting():
        rows = FitInputs.on(inputs.estimator, inputs.dataset, y).labels.rows
    if len(indices := rows[weights[rows] == 0]):
        raise NotDifferentiable(
            f"sample_weight is 0 on the labelled row {indices[0]}, which removes its label and "
            "its derivative. Use a small positive weight, or mark the row as unlabelled in y."
        )


class Statement:
    """A learner's problem on some labels, with all that it was built from."""

    def __init__(self, inputs: FitInputs) -> None:
        self.inputs = inputs
        self.labels = inputs.labels
        assert isinstance(inputs.estimator, KernelLearner)
        self.learner = learner = inputs.estimator
        dataset = inputs.dataset
        is_built = isinstance(self.get_graph_recipe(), GraphBuilder)
        if is_built and dataset.X is not None and learner.kernel != "precomputed":
            metric_weights = compute_metric_weights(learner._read_gamma(dataset))
            dataset.neighbor_search(metric_weights).keep_results()
        prepared = prepare(inputs, keep_cache=True)
        self.problem = prepared.problem
        self.arguments = prepared.arguments
        self._node_kernel = learner._select_node_kernel(inputs.dataset, self.labels)
        self.kernel: Kernel
        self.graph: Graph
        # A learner may standardise the targets, so these are not the problem's data.
        self.kernel, self.graph, self.data = learner._data(
            inputs.dataset, self.labels, self._node_kernel
        )
        try:
            require_differentiable(self.problem)
        except NotDifferentiable as error:
            raise NotDifferentiable(
                f"{type(learner).__name__} has no derivatives: {error}"
            ) from None

    @property
    def has_ridge_from_kernel(self) -> bool:
        """Whether "auto" has made the weight of the kernel norm a multiple of K's diagonal."""
        learner = self.learner
        return learner._has_default_ridge() and not isinstance(learner, Classifier)

    @property
    def has_node_kernel(self) -> bool:
        """Whether the defaults have added a kernel on a given graph's nodes."""
        return self._node_kernel is not None

    def get_graph_recipe(self) -> Graph | GraphBuilder:
        """Return the learner's graph, or its builder."""
        return get_graph_recipe(self.learner, self.inputs.dataset) or self.learner._DEFAULT_GRAPH

    def get_kernel_graph(self) -> Graph:
        """Return the graph that a kernel of the graph, or on the nodes, is made from."""
        recipe = getattr(self.learner.kernel, "graph", None)
        return self.graph if recipe is None else self.data.build_graph(recipe)

    def create_graph_source(self) -> GraphSource:
        """Return what the graphs were built from, unless the kernel is precomputed."""
        metric_weights = compute_metric_weights(self.kernel.gamma)
        return self.inputs.dataset.graph_source(self.labels, metric_weights=metric_weights)

    def get_parameter(self, name: str) -> Any:
        """Return a parameter's value in this fit, with a number in place of "auto" or a rule."""
        if name == "gamma":
            return self.kernel.gamma
        parameters = self._resolve_learner(name).get_params()
        tunable_names = [*DATA_PARAMETERS, *self.arguments, "extra_terms"]
        if name not in parameters or name.partition("__")[0] not in tunable_names:
            numbers = [
                key
                for key, value in parameters.items()
                if key.partition("__")[0] in tunable_names and isinstance(value, float | np.ndarray)
            ]
            raise NotDifferentiable(
                f"it is no parameter of the objective. Those with numbers as values are {numbers}."
            )
        return parameters[name]

    def state_with_parameter(self, name: str, value: Any) -> Problem:
        """Return the problem with another value of one parameter."""
        owner = name.partition("__")[0]
        learner = self._resolve_learner(name)
        setattr(learner, owner, frozen_copy(getattr(learner, owner)))
        learner.set_params(**{name: value})
        if owner not in DATA_PARAMETERS:
            arguments = {key: getattr(learner, key) for key in self.arguments}
            return learner._create_problem(self.data, arguments)
        # "auto" stays as it is, since it also selects the form of the kernel.
        learner = with_parameters(self.learner, **{owner: getattr(learner, owner)})
        dataset = replace(self.inputs.dataset, cache=self.inputs.dataset.cache.copy())
        data = learner._data(dataset, self.labels, self._node_kernel)[2]
        return learner._create_problem(
            data, learner._arguments(data, self.labels, self._node_kernel)
        )

    def compute_arguments(self, data: Data) -> dict[str, Any]:
        """Return the arguments for nearby data, whose units "auto" may follow in the graph term."""
        # An automatic γ_A is rounded, so it stays the same.
        fixed = {name: value for name, value in self.arguments.items() if name == "gamma_a"}
        learner = with_parameters(self.learner, **fixed)
        return learner._arguments(data, self.labels, self._node_kernel)

    def state_on_data(self, data: Data, arguments: dict[str, Any]) -> Problem:
        """Return the learner's problem on other data."""
        return self.learner._create_problem(data, arguments)

    def compute_decoding(self, labels: Labels, eta: Floats | None) -> Floats:
        """Return each column's scale and shift, which take f + b to the fit's outputs."""
        decoder, shift = self.learner._create_decoder(labels, eta)
        decoding = np.empty((2, labels.values.shape[1]))
        decoding[0] = decoder.scale
        decoding[1] = decoder.scale * shift + decoder.shift
        return decoding

    def shift_outputs(self, outputs: Floats) -> "ShiftedOutputs":
        """Return the outputs after the steps that a classifier's ``balance`` adds."""
        return ShiftedOutputs(self, outputs)

    def _resolve_learner(self, name: str) -> KernelLearner:
        """Return a copy with the fit's arguments, and the default that ``name`` may refer to."""
        learner = with_parameters(self.learner, **self.arguments)
        defaults = {"graph": learner._DEFAULT_GRAPH, "regularizer": learner._DEFAULT_REGULARIZER}
        owner = name.partition("__")[0]
        if owner in defaults and getattr(learner, owner, False) is None:
            setattr(learner, owner, clone(defaults[owner]))
        return learner


class ShiftedOutputs:
    """A model's decision values, as a function of f + b."""

    def __init__(self, statement: Statement, outputs: Floats) -> None:
        learner = statement.learner
        X = statement.inputs.dataset.X
        self._matrices = None
        if learner._shifts_unreached_rows() and X is not None and statement.graph.n_edges:
            self._matrices = distribute, average = build_unreached_shifts(
                X, statement.graph, statement.labels, statement.kernel
            )
            outputs = outputs + distribute @ (average @ outputs)
        self._unshifted = outputs
        self._traces: list[tuple[slice, OffsetTrace]] = []
        self.values = outputs.copy()
        if not isinstance(learner, Classifier):
            return
        for columns, labels, shares in learner._list_offset_groups(statement.labels):
            trace = OffsetTrace()
            batch = as_batch(outputs[:, columns])
            offsets = learner._compute_class_offsets(batch, labels, statement.graph, shares, trace)
            self.values[:, columns] += offsets
            if offsets.any():
                self._traces.append((columns, trace))

    def compute_vjp(self, cotangent: Floats) -> tuple[Floats, Floats]:
        """Return the gradients by the outputs, and by the log weight of each row's label."""
        by_output = cotangent.copy()
        by_log_weight = np.zeros(len(cotangent))
        for columns, trace in self._traces:
            by_offset = cotangent[:, columns].sum(axis=0)
            by_decision, by_weight = trace.compute_vjp(self._unshifted[:, columns], by_offset)
            by_output[:, columns] += by_decision
            by_log_weight += by_weight
        if self._matrices is not None:
            distribute, average = self._matrices
            by_output += average.T @ (distribute.T @ by_output)
        return by_output, by_log_weight
