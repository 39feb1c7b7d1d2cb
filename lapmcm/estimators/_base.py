"""What all estimators share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from lapmcm._inputs import (
    Labels,
    RowOrder,
    as_array,
    check_no_class_is_the_marker,
    check_wrappers,
    has_node_names,
    index_of,
    is_automatic,
)
from lapmcm._utils import Floats, ParameterMixin, ProcessStateMixin, preserve_process_state
from lapmcm.data import Dataset, get_graph_recipe, has_given_graph, reads_distances
from lapmcm.estimators._nested_parameters import fill_nested_defaults
from lapmcm.fitting import (
    Fit,
    FitInputs,
    compute_refit_decisions,
    fit_model,
    fit_of,
    frozen_parameters,
    public_model,
    read_inputs,
    with_parameters,
)
from lapmcm.graph import (
    Graph,
    GraphBuilder,
    GraphSource,
    KNNGraph,
    MultiViewGraph,
    check_not_distances,
    check_size,
)
from lapmcm.kernels import Predictor
from lapmcm.postprocessing import Decoder, as_batch
from lapmcm.problems import Laplacian, Regularizer
from lapmcm.solvers import Result


@dataclass(kw_only=True, repr=False, eq=False)
class GraphEstimator(ProcessStateMixin, ParameterMixin, BaseEstimator, ABC):
    """An estimator that learns from labelled and unlabelled rows, linked by a graph."""

    graph: GraphBuilder | Graph | None = None
    view_sizes: Sequence[int] | None = None
    unlabeled: Any = "auto"

    _DEFAULT_GRAPH: ClassVar[GraphBuilder] = KNNGraph()
    #: What ``regularizer=None`` stands for, in the learners that have that parameter.
    _DEFAULT_REGULARIZER: ClassVar[Regularizer] = Laplacian()

    if TYPE_CHECKING:

        def __getattr__(self, fitted_attribute: str) -> Any: ...

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        adjacency: Any = None,
        views: Any = None,
        node_data: Any = None,
    ) -> Self:
        """Learn from the labelled and the unlabelled rows together.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n, n_features), or None
            All rows; or their kernel matrix if ``kernel="precomputed"``; or their distances if the
            graph has ``metric="precomputed"``. With None and an adjacency, f is free on the nodes:
            K is the identity. But with ``gamma_a="auto"``, K is ``SpectralKernel()`` in
            ``LapRLSRegressor``, ``TFMCMRegressor``, and ``TFMCM`` with its own ℓ1 term.
        y : array-like of shape (n,) or (n, c), or dict
            The labels, with a marker for the unlabelled rows (see ``unlabeled``). A dict or a
            Series is matched by name to a graph's named nodes, and may leave the unlabelled out.
            Columns are several targets, or several labels as 0 and 1; any entry may be unknown.
            A classifier also takes a list or a set of label names for each row, with None for the
            unlabelled. It then predicts a 0/1 matrix, whose columns are the names in ``classes_``.
        sample_weight : array-like of shape (n,), optional
            The weight of each label in the loss. A row of weight zero is unlabelled.
        adjacency : matrix of shape (n, n), edge list, Graph, or NetworkX or igraph graph, optional
            Your own graph, in place of the one that ``graph`` would build.
        views : list of array-like or sparse matrices with n rows, optional
            Further views of the rows, which shape the graph and are not needed for prediction.
            A row of NaN is missing from its view.
        node_data : dict of str to array-like with n rows, or frame, optional
            Anything else that is known of the rows. Terms read it as ``graph.node_data``. An
            n × n entry holds pairs of rows.

        Returns
        -------
        self

        Notes
        -----
        X is copied and never changed. Only the automatic learners scale it, or take text, dates and
        empty cells. Its largest value must lie between 1e-100 and 1e100. A frame's column names are
        checked at prediction; for polars 2, that needs scikit-learn 1.9.

        A row is unlabelled if y holds NaN, NaT, None, a null, a masked entry or the marker there. A
        Series or a frame is matched to the rows of X by its index. Class names that differ only in
        their spaces or in the case of a word, such as "cat" and "Cat ", are one class. Labels that
        could mean two things are refused, unless ``unlabeled`` settles it: a likely marker such as
        "?" or −999, names such as "a" and "A", a 0/1 matrix whose rows of zeros may be unlabelled,
        or a class such as 0 that is interspersed with the others as unlabelled rows would be.

        The weights make the loss a weighted mean. They do not repeat a row, since the graph stays
        the same. Each column of y is fitted as if alone, unless a joint term couples them; but
        parameters that are chosen from the labels are chosen once for all columns.

        Wrappers of scikit-learn that take the marker for a class, as voting, bagging, stacking and
        calibration do, are refused. Give them a fitted learner's ``transduction_`` as y.

        If the fit raises or is interrupted, the estimator stays as it was.
        """
        return self._fit_inputs(
            read_inputs(
                self, X, y, sample_weight, adjacency=adjacency, views=views, node_data=node_data
            )
        )

    @available_if(lambda self: hasattr(self, "predict"))
    @preserve_process_state
    def relabel(self, y: Any, sample_weight: Any = None) -> Self:
        """Return a new model, fitted on the same rows with other labels. This one stays as it is.

        The first call builds the kernel, the graph and the factorisation once more. They are then
        held in memory for further calls on either model, until both are gone, and are never saved.
        The rows, the adjacency and the node data stay; the parameters are taken as they are now. A
        self-tuning learner searches again.

        It needs the input of the fit, which a model lacks if it is compressed, or has views or a
        precomputed X.

        Parameters
        ----------
        y : array-like or dict
            All labels, as in :meth:`fit`.
        sample_weight : array-like of shape (n,), optional
            By default that of the fit.

        Returns
        -------
        estimator
            What :meth:`fit` would give, to within ``tol``.
        """
        dataset, weights = fit_of(self).rows_for(self)
        model = with_parameters(self, **frozen_parameters(self))
        inputs = FitInputs.on(
            model, dataset, y, weights if sample_weight is None else sample_weight
        )
        fit = fit_model(inputs)
        dataset.cache.end_call(keep_shared=True)
        return public_model(model, fit)

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, and nested ones such as ``graph__n_neighbors``.

        If ``graph`` or ``regularizer`` is None, a nested parameter first sets it to the default.
        """
        has_views = parameters.get("view_sizes", self.view_sizes) is not None
        defaults = {
            "graph": MultiViewGraph(random_state=0) if has_views else self._DEFAULT_GRAPH,
            "regularizer": self._DEFAULT_REGULARIZER,
        }
        return super().set_params(**fill_nested_defaults(self, parameters, defaults))

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        is_kernel = getattr(self, "kernel", None) == "precomputed"
        tags.input_tags.pairwise = is_kernel or reads_distances(self)
        return tags

    def _fit_inputs(self, inputs: FitInputs) -> Self:
        """Become the model of these inputs. If anything raises, the estimator stays as it was."""
        if inputs.labels.are_signs:
            check_wrappers(self.unlabeled)
        if "graph" not in vars(self) and inputs.dataset.X is not None:  # MCM builds no graph.
            self._check_marker(inputs.labels, partial(KNNGraph().build, inputs.dataset.X))
        earlier = getattr(self, "result_", None) if getattr(self, "warm_start", False) else None
        return self._become(fit_model(inputs, earlier))

    def _become(self, fit: Fit) -> Self:
        assert fit.inputs is not None
        fit.inputs.dataset.cache.end_call()
        self.__dict__ = public_model(self, fit).__dict__
        return self

    @abstractmethod
    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels:
        """Return the labels in y, which is in the order of the rows."""

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        """Return the fit, with any rounds or search, and change nothing. ``fit_model`` calls it."""
        return self._learn_once(dataset, labels, warm_start)

    def _learn_once(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        """Return the fit on these very labels, with these very parameters."""
        raise NotImplementedError

    def _limit_threads(self, dataset: Dataset) -> AbstractContextManager[None]:
        """Return the context of BLAS threads in which the fit runs."""
        return nullcontext()

    def _is_one_solve(self, dataset: Dataset) -> bool:
        """Whether the fit only solves the problem of ``_prepare``, and so can join a batch."""
        return False

    def _held_out_decisions(self, inputs: FitInputs) -> Floats:
        """Return each label's decision values in a fit without it, or else NaN."""
        return compute_refit_decisions(inputs)

    def _compute_offsets(self, decisions: Floats, labels: Labels, graph: Graph) -> Floats:
        """Return what is added after the solve to fits that share ``labels`` and ``graph``.

        ``decisions`` has the shape (fit_count, n_rows, column_count), and the result has the shape
        (fit_count, column_count).
        """
        return np.zeros_like(decisions[:, 0])

    def _check_decisions(self, decisions: Floats, labels: Labels) -> None:
        """Warn of a parameter that has no effect on a returned model's decision values."""

    def _graph(self, dataset: Dataset, labels: Labels, source: GraphSource) -> Graph:
        graph = dataset.adjacency or source.build(
            get_graph_recipe(self, dataset) or self._DEFAULT_GRAPH
        )
        check_size(graph, dataset.n_rows)
        if has_given_graph(self, dataset):
            check_not_distances(graph, dataset.X)
        self._check_marker(labels, lambda: graph)
        return graph

    def _check_marker(self, labels: Labels, get_graph: Callable[[], Graph]) -> None:
        """If y gives every row a class, check that none of them marks the unlabelled rows."""
        # Labels with landmarks are those of a fold or a round of self-training, and not y.
        is_complete = len(labels.rows) == labels.n_rows and labels.landmarks is None
        if is_complete and labels.codes is not None and is_automatic(self.unlabeled):
            assert labels.classes is not None
            check_no_class_is_the_marker(get_graph().adjacency, labels.codes, labels.classes)

    def _create_decoder(self, labels: Labels, eta: Floats | None) -> tuple[Decoder, Floats]:
        """Return the map from decision values to predictions, and what f + b is shifted by."""
        return Decoder(self.unlabeled, labels.classes, labels.answers), 0.0

    def _make_fit(
        self,
        dataset: Dataset,
        labels: Labels,
        graph: Graph,
        attributes: dict[str, Any],
        predictor: Predictor | None = None,
        decoder: Decoder | None = None,
    ) -> Fit:
        """Return a fit with these attributes, and with those that all estimators have."""
        decoder = decoder or self._create_decoder(labels, None)[0]
        attributes = attributes | label_attributes(labels, graph) | {"graph_": graph}
        attributes["n_features_in_"] = dataset.format.n_features
        if dataset.format.feature_names is not None:
            attributes["feature_names_in_"] = dataset.format.feature_names
        if labels.are_signs:
            attributes["classes_"] = labels.names
        if predictor is not None:
            offsets = self._compute_offsets(as_batch(predictor.decisions), labels, graph)
            attributes["offset_"] = offsets.reshape(predictor.decisions.shape[1:])[()]
            predictor = predictor.shifted(attributes["offset_"])
            self._check_decisions(predictor.decisions, labels)
            predictor.adopt_search(dataset.neighbor_search)
            attributes["transduction_"] = decoder(predictor.decisions)
            if labels.are_signs:
                attributes.setdefault("guessed_", np.zeros(labels.n_rows, dtype=bool))
        is_given = has_given_graph(self, dataset)
        return Fit(
            attributes,
            labels,
            dataset.format,
            decoder,
            predictor,
            has_given_graph=is_given,
            graph=graph_of_all_rows(graph, labels.n_rows),
        )

    def _paired(self, X: Any, y: Any, sample_weight: Any, links: Any) -> tuple[Any, Any, Any]:
        """Return the predictions, with y and the weights as ``fit`` would pair them."""
        found = self.predict(X) if links is None else self.predict(X, links=links)
        graph = self.graph_ if X is None and links is None and hasattr(self, "graph_") else None
        nodes = graph.nodes if graph and has_node_names(graph) else None
        rows = RowOrder(len(found), index_of(links if X is None else X), nodes)
        y = as_array(rows.ordered(y, "y"))
        takes_names = found.ndim == 2 and fit_of(self).decoder.classes is not None
        if y.shape[1:] != found.shape[1:] and not (takes_names and y.ndim == 1):
            raise ValueError(
                f"y has shape {y.shape}, and the predictions have {found.shape}. Give y the "
                "columns that it had in the fit."
            )
        return found, y, rows.ordered(sample_weight, "sample_weight", 1.0)


def graph_of_all_rows(graph: Graph, n_rows: int) -> Graph:
    """Return the graph, or one without edges for MCM, whose own lacks the unlabelled rows."""
    return graph if graph.n_nodes == n_rows else Graph(sparse.csr_array((n_rows, n_rows)))


def label_attributes(labels: Labels, graph: Graph) -> dict[str, Any]:
    """Return the fitted attributes that say which rows the labels are on, and which they miss."""
    is_whole = graph.n_nodes == labels.n_rows  # MCM has no graph over the unlabelled rows.
    unreached = graph.unreached(labels.rows) if is_whole else np.zeros(labels.n_rows, dtype=bool)
    return {"labeled_": labels.mask, "unreached_": unreached}
