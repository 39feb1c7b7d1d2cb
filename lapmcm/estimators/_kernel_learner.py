"""Learners whose model is a kernel expansion over the training rows."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array

from lapmcm._inputs import Labels, is_automatic, squeeze_columns
from lapmcm._linalg import threads_for
from lapmcm._utils import (
    FitClock,
    Floats,
    Mask,
    check_number,
    fingerprint,
    get_parameter_names,
    warn,
)
from lapmcm.data import (
    Dataset,
    KernelParameters,
    get_graph_recipe,
    has_given_graph,
    is_low_rank,
    kernel_matrix,
)
from lapmcm.estimators._default_weights import DefaultWeights
from lapmcm.estimators._postprocessor import Postprocessor
from lapmcm.estimators._problem_learner import ProblemLearner
from lapmcm.estimators._ties import resolve_ties
from lapmcm.exceptions import CollapseWarning
from lapmcm.fitting import (
    Fit,
    PreparedFit,
    fit_of,
    fitted_estimator,
    frozen_parameters,
    with_parameters,
)
from lapmcm.graph import Graph, uses_labels
from lapmcm.kernels import (
    EXACT_ROWS,
    SMALL_ROWS,
    GraphKernel,
    Kernel,
    KernelExpansion,
    KernelFunction,
    NodeKernel,
    Predictor,
    compute_metric_weights,
    has_feature_widths,
    is_neighbor_graph,
    read_feature_widths,
)
from lapmcm.postprocessing import (
    Compression,
    PathsToLabels,
    check_graph_has_effect,
    describe_collapse,
    expansion_points,
    shift_unreached_components,
)
from lapmcm.problems import Data, KernelNorm, Problem, Regularizer
from lapmcm.solvers import Result, Run

#: A margin this close to 1 or to h is at it.
_AT_MARGIN = 1e-4


@dataclass(kw_only=True, repr=False, eq=False)
class KernelLearner(ProblemLearner):
    """A learner of f = Kλ and b. A subclass names its statement."""

    kernel: str | KernelFunction | GraphKernel = "rbf"
    gamma: float | str | Floats = "neighbors"
    degree: float = 3
    coef0: float = 1.0
    rank: int | str | None = "auto"

    #: Takes the data and the learner's parameters of the same names, and returns the Problem.
    _PRIMAL: ClassVar[Any]
    #: What "auto" stands for in γ_A and γ_I, if that follows the usual rule.
    _DEFAULT_WEIGHTS: ClassVar[DefaultWeights | None] = None
    _COLLAPSE_REMEDY = "Lower gamma_i or gamma_a."

    def compress(
        self, n_points: int | None = None, *, tol: float | None = None, X: Any = None
    ) -> Self:
        """Return a predictor on few expansion points that imitates this one on its training rows.

        The points are training rows, picked by orthogonal least squares on the decision values. Any
        refits that the probabilities need are run now, since the copy drops the other rows.

        Parameters
        ----------
        n_points : int, optional
            The most points to keep.
        tol : float, optional
            Stop once no decision value, or no prediction of a regressor, differs by more.
        X : array-like of shape (n, n), optional
            The training kernel matrix, if it was precomputed.

        Returns
        -------
        estimator
            A copy without ``result_`` and ``graph_``, whose ``compression_`` has the ``rows`` that
            it kept, its ``max_error`` and ``rms_error``, and its ``agreement`` in class.
        """
        fit = fit_of(self)
        assert fit.kernel is not None and fit.predictor is not None
        if n_points is None and tol is None:
            raise ValueError("Give n_points, tol, or both.")
        n_rows, is_precomputed = len(fit.decisions), fit.kernel.function == "precomputed"
        X = check_array(X) if is_precomputed and X is not None else self.X_fit_
        if X is None or X.shape[0] != n_rows or (is_precomputed and X.shape[1] != n_rows):
            raise ValueError(
                "Compress the original model, which must have features or be given its "
                "precomputed training kernel as X."
            )
        # tol is in the units of a regressor's predictions.
        unit = np.where(fit.decoder.scale == 0, 1.0, np.abs(fit.decoder.scale))
        tolerances = 0.0 if tol is None else check_number("tol", tol, positive=True) / unit
        rows, coef, intercept = expansion_points(fit.kernel, X, fit.decisions, n_points, tolerances)

        X_fit, dual_coef = None if is_precomputed else X[rows], squeeze_columns(coef)
        if is_precomputed:  # New rows still come with their kernel on all training rows.
            dual_coef = np.zeros(fit.decisions.shape)
            dual_coef[rows] = squeeze_columns(coef)
        predictor = Predictor(
            [KernelExpansion(fit.kernel, None, dual_coef)],
            fit.kernel.expand(X, X_fit, dual_coef),
            X_fit,
            own_weight=fit.predictor.own_weight,
        ).shifted(squeeze_columns(intercept))

        found, errors = (
            fit.decoder(predictor.decisions),
            unit * (predictor.decisions - fit.decisions),
        )
        is_classifier, worst = hasattr(self, "classes_"), float(np.abs(errors).max())
        same = float(np.mean(found == self.transduction_)) if is_classifier else np.nan
        if tol is not None and n_points is None and worst > tol:
            message = f"No further point helps, and {len(rows)} differ by {worst:.2g} > tol."
            warn(message, ConvergenceWarning)
        fit.finish_refits()

        attributes = {k: v for k, v in vars(self).items() if k[-1] == "_"}
        del attributes["result_"], attributes["graph_"]
        attributes |= {
            "compression_": Compression(rows, worst, float(np.sqrt(np.mean(errors**2))), same),
            "X_fit_": X_fit,
            "dual_coef_": dual_coef,
            "intercept_": squeeze_columns(intercept),
            "offset_": 0 * self.offset_,
            "rank_": None,
            "transduction_": found,
        }
        small = replace(fit, attributes=attributes, predictor=predictor, inputs=None)
        small = replace(small, graph=None, paths=PathsToLabels.through(X_fit, X))
        return fitted_estimator(with_parameters(self, **frozen_parameters(self)), small)

    def _limit_threads(self, dataset: Dataset) -> AbstractContextManager[None]:
        return threads_for(dataset.n_rows) if self._has_low_rank(dataset) else nullcontext()

    def _has_low_rank(self, dataset: Dataset) -> bool:
        return dataset.X is not None and is_low_rank(
            dataset, self.kernel, self.rank, self._exact_rows()
        )

    def _exact_rows(self) -> int:
        """Return up to how many rows rank="auto" is the exact kernel.

        Beside a strong graph term, the exact kernel lets f spike at each label. The low-rank one
        does not, since the labels are its landmarks, and it is better on new rows. So the
        classifiers' default width switches to it at fewer rows.
        """
        is_default = isinstance(self.gamma, str) and type(self).gamma == "neighbors" == self.gamma
        return SMALL_ROWS if is_default and self.kernel == "rbf" else EXACT_ROWS

    def _read_gamma(self, dataset: Dataset) -> float | str | Floats:
        """Return ``gamma``, with any widths of single features as an array in their order."""
        if not has_feature_widths(self.gamma):
            return self.gamma
        X = dataset.X if dataset.distances is None else None
        feature_count = None if X is None else X.shape[1]
        names = dataset.format.feature_names
        names = None if names is None else names[:feature_count]
        return read_feature_widths(self.gamma, self.kernel, feature_count, names)

    def _is_supervised(self) -> bool:
        """Return True if f is in effect an expansion on the labels, which any rank holds."""
        return getattr(self, "gamma_i", None) == 0 and not self.extra_terms

    def _has_default_ridge(self) -> bool:
        """Return True if the weight of the kernel norm is left to the learner."""
        return is_automatic(getattr(self, "gamma_a", None))

    def _get_node_kernel_kind(self) -> NodeKernel:
        """Return the kernel on a given graph's nodes that suits this learner's graph term."""
        return NodeKernel.IDENTITY

    def _select_node_kernel(self, dataset: Dataset, labels: Labels) -> NodeKernel | None:
        """Return the kernel that the defaults add on a given graph, or None.

        A kernel on X alone keeps f from following a graph that X does not explain.
        """
        graph = get_graph_recipe(self, dataset)
        if self.kernel != "rbf" or not isinstance(graph, Graph) or graph.n_edges == 0:
            return None
        kind = self._get_node_kernel_kind()
        if dataset.X is None:
            return kind if kind is NodeKernel.SPECTRAL and self._has_default_ridge() else None
        is_default_rule = isinstance(self.gamma, str) and self.gamma in ("neighbors", "spread")
        if not is_default_rule or dataset.format.embedding is not None:
            return None

        def is_explained() -> bool:
            given_graph = self._graph(dataset, labels, dataset.graph_source(labels))
            return is_neighbor_graph(given_graph, dataset.neighbor_search())

        return None if dataset.cache.lookup("is neighbor graph", graph, is_explained) else kind

    def _is_one_solve(self, dataset: Dataset) -> bool:
        # A batch of solves has no separate time limit or progress report for each fit.
        has_own = self.time_limit or self.verbose or FitClock.current().limits()[0]
        return not (has_own or getattr(self, "self_training", 0))

    def _statement_uses_labels(self, dataset: Dataset, labels: Labels) -> bool:
        """Return whether hiding labels would change more than their rows in the problem."""
        return self._graphs_use_labels(dataset) or self._arguments_use_labels(dataset, labels)

    def _graphs_use_labels(self, dataset: Dataset) -> bool:
        """Return whether the graph of the learner, its kernel or a term is built from labels."""
        terms = [getattr(self, "regularizer", None)]
        for name in self._TERM_PARAMETERS:
            terms += self._named_terms(name).values()
        return uses_labels(self.kernel, get_graph_recipe(self, dataset), *terms)

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        """Return whether ``_arguments`` or ``_PRIMAL`` computes a number from the labels."""
        return False

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        node_kernel = self._select_node_kernel(dataset, labels)
        kernel, graph, data = self._data(dataset, labels, node_kernel)
        arguments = self._arguments(data, labels, node_kernel)
        problem = self._create_problem(data, arguments)
        finish = partial(self._finish, dataset, labels, kernel, graph, problem, arguments)
        offset_parameters = [getattr(self, name, None) for name in ("balance", "class_prior")]
        postprocessor = Postprocessor(
            (id(graph), id(kernel), fingerprint(offset_parameters)),
            graph,
            kernel,
            dataset.X if self._shifts_unreached_rows() else None,
            self._compute_offsets,
        )
        return PreparedFit(
            problem,
            arguments,
            finish,
            postprocessor=postprocessor,
            create_decoder=self._create_decoder,
        )

    def _create_problem(self, data: Data, arguments: dict[str, Any]) -> Problem:
        return self._with_extra_terms(self._PRIMAL(data, **arguments))

    def _shifts_unreached_rows(self) -> bool:
        """Return whether a component of the graph without a label gets the level of near rows."""
        return bool(getattr(self, "balance", False)) and self.kernel in ("rbf", "laplacian")

    def _data(
        self, dataset: Dataset, labels: Labels, node_kernel: NodeKernel | None = None
    ) -> tuple[Kernel, Graph, Data]:
        """Build the kernel and the graph."""
        clock = FitClock.current()
        parameters = KernelParameters(
            self.kernel,
            self.rank,
            self._read_gamma(dataset),
            self.degree,
            self.coef0,
            graph=get_graph_recipe(self, dataset),
            graph_dominates=self._graph_dominates(dataset.n_rows),
            exact_rows=self._exact_rows(),
            is_supervised=self._is_supervised(),
            node_kernel=node_kernel,
        )
        kernel, gram = kernel_matrix(dataset, labels, parameters)
        clock.report(f"kernel of {dataset.n_rows} rows")
        precomputed = gram if self.kernel == "precomputed" else None
        source = dataset.graph_source(labels, precomputed, compute_metric_weights(kernel.gamma))
        graph = self._graph(dataset, labels, source)
        clock.report(repr(graph))
        return kernel, graph, dataset.problem_data(labels, gram, graph, source)

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        """Return the arguments of the statement, with numbers in the place of "auto"."""
        _, *names = get_parameter_names(self._PRIMAL)
        arguments = {name: getattr(self, name) for name in names if hasattr(self, name)}
        return self._DEFAULT_WEIGHTS.filled(arguments, data) if self._DEFAULT_WEIGHTS else arguments

    def _graph_dominates(self, n_rows: int) -> bool:
        """Whether the graph term so outweighs the kernel norm that a lower rank will do."""
        defaults = self._DEFAULT_WEIGHTS
        return defaults is not None and defaults.graph_dominates(self.gamma_a, self.gamma_i, n_rows)

    def _finish(
        self,
        dataset: Dataset,
        labels: Labels,
        kernel: Kernel,
        graph: Graph,
        problem: Problem,
        arguments: dict[str, Any],
        result: Result,
    ) -> Fit:
        """Return the fit that a result of the problem stands for."""
        is_chosen_admm = self.solver == "auto" and result.solver == "splitting"
        if labels.are_signs and is_chosen_admm and result.status == "optimal":
            limits = self.tol, self.max_iter, FitClock.current().limits()[0], self.verbose
            result = resolve_ties(problem, result, Run(*limits, state=dataset.state))
        predictor, attributes = self._model(dataset, labels, kernel, problem, result)
        if (metric_weights := compute_metric_weights(kernel.gamma)) is not None:
            predictor = replace(predictor, metric="minkowski", metric_params={"w": metric_weights})
        decoder, shift = self._create_decoder(labels, result.eta)
        if np.any(shift):
            predictor = predictor.shifted(shift)
            attributes["intercept_"] = attributes["intercept_"] + shift
        if has_given_graph(self, dataset):
            weight = _own_weight(problem, result, predictor.decisions)
            predictor = replace(predictor, own_weight=weight)
        if self._shifts_unreached_rows():
            predictor = shift_unreached_components(predictor, graph, labels, kernel)
        attributes |= {
            "result_": result,
            "n_iter_": result.n_iter,
            "gamma_": kernel.gamma,
            "X_fit_": predictor.X_fit,
            "support_": labels.rows[_is_support(problem, result)],
        }
        for name in ("gamma_a", "gamma_i"):
            if name in arguments:
                attributes[f"{name}_"] = float(arguments[name])
        if "h" in result.slacks:
            attributes["h_"] = squeeze_columns(result.slacks["h"])
        fit = self._make_fit(dataset, labels, graph, attributes, predictor, decoder)

        check_graph_has_effect(problem, result)
        if result.status in ("optimal", "unverified") and (
            symptom := describe_collapse(
                fit.decisions,
                fit.decoder,
                labels,
                graph,
                self._COLLAPSE_REMEDY,
                is_minimum_cut=result.solver == "mincut",
                is_unshifted=getattr(self, "class_prior", None) is None
                and not getattr(self, "balance", True),
            )
        ):
            warn(symptom, CollapseWarning)
        return replace(fit, kernel=kernel)

    def _model(
        self, dataset: Dataset, labels: Labels, kernel: Kernel, problem: Problem, result: Result
    ) -> tuple[Predictor, dict[str, Any]]:
        """Return the predictor of f + b, and its attributes."""
        gram = problem.data.gram
        coef = squeeze_columns(result.coef)
        intercept = squeeze_columns(result.intercept)
        attributes = {"dual_coef_": coef, "intercept_": intercept, "rank_": None}
        if (predictor := gram.expansion(coef)) is None:
            parts = [] if dataset.X is None else [KernelExpansion(kernel, None, coef)]
            X_fit = None if self.kernel == "precomputed" else dataset.X
            predictor = Predictor(parts, gram @ coef, X_fit)
        elif gram.split is not None:
            attributes["rank_"] = gram.split.features.shape[1]
        return predictor.shifted(intercept), attributes


def _is_support(problem: Problem, result: Result) -> Mask:
    """Return which labelled rows have, for some class, a margin of at most 1 or at the bound h."""
    n_labeled = len(problem.data.labeled)
    if result.margins is None:
        return np.ones(n_labeled, dtype=bool)
    h = result.slacks.get("h", np.inf)
    is_active = (result.margins <= 1 + _AT_MARGIN) | (result.margins >= h - _AT_MARGIN)
    return is_active.any(axis=1).reshape(-1, n_labeled).any(axis=0)


def _own_weight(problem: Problem, result: Result, decisions: Floats) -> float:
    """Return the weight of an edge that holds a new node as firmly as the kernel does.

    With all else fixed, moving a node by t from the kernel's value costs γ_A t²/σ², where σ² is
    its variance given the other rows. The graph terms count as the Laplacian of the same cost.
    """
    terms, graph = problem.active_terms, problem.data.graph
    gamma_a = sum(term.weight for term in terms.values() if isinstance(term, KernelNorm))
    cost = sum(
        result.terms[name]
        for name, term in terms.items()
        if isinstance(term, Regularizer) and term.graph.adjacency is graph.adjacency
    )
    scaled_cost = cost * problem.data.gram.own_variance() if cost > 0 else 0.0
    roughness = np.vdot(decisions, graph.laplacian() @ decisions)
    return float(gamma_a * roughness / scaled_cost) if min(scaled_cost, roughness) > 0 else np.inf
