"""The transductive support vector machine."""

from dataclasses import replace
from typing import Any

import numpy as np

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._linalg import LeaveOneOut
from lapmcm._utils import Floats
from lapmcm.data import Dataset
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._docs import documented
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.fitting import Fit, PreparedFit
from lapmcm.kernels import NodeKernel
from lapmcm.postprocessing import estimate_class_shares, prior_shares
from lapmcm.problems import Data, tsvm_primal

#: The ridge of the supervised fit that estimates the classes' shares, over the kernel's diagonal.
PILOT_RIDGE = 0.1


@documented
class TSVM(Classifier, KernelLearner):
    """The transductive support vector machine, which keeps its boundary away from unlabelled rows.

    With g = Kλ + b, where i runs over the l labelled rows and j over the u others::

        minimise    ½ λᵀKλ + C Σ (1 − yᵢgᵢ)₊ + C* Σ min(1 + s, (1 − |gⱼ|)₊)
        subject to  (1/u) Σ gⱼ = (1/l) Σ yᵢ

    It is not convex. As in Collobert, Sinz, Weston and Bottou, "Large scale transductive SVMs",
    JMLR 2006, it is solved as a difference of convex terms, so its status is "stationary". The
    objective has no graph, which serves only ``extra_terms``, the class sizes and ``novelty``.

    Notes
    -----
    The constraint sets the classes' proportions. They are ``class_prior`` if that is given, and
    otherwise those of the weighted labels. But where the labels have equal weights, and a
    supervised fit finds other proportions that halve the graph's normalised cut, those are
    taken.

    ``C`` is as in SVC. On text, use ``kernel="linear"`` with a ``C`` of 10 or more.
    """

    C: float = 1.0
    unlabeled_weight: float = 1.0
    s: float = 0.0
    fit_intercept: bool = True
    gamma: float | str | Floats = "spread"
    balance: bool | str = False

    _COLLAPSE_REMEDY = "Raise C."
    _PRIMAL = staticmethod(tsvm_primal)

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        # A model on distances keeps the graph that it built from them.
        has_adjacency = dataset.adjacency and dataset.format.embedding is None
        is_graph_given = has_adjacency or dataset.views or dataset.X is None
        if is_graph_given and isinstance(self.kernel, str) and not self.extra_terms:
            raise ValueError("TSVM has no graph term. Give it X and y alone, or use LapSVM.")
        return super()._prepare(dataset, labels)

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        arguments = super()._arguments(data, labels, node_kernel)
        if labels.codes is None:
            return arguments
        shares = prior_shares(self.class_prior, labels)
        if shares is None and np.ptp(labels.weights) == 0 and len(labels.rows) < labels.n_rows:
            shares = estimate_class_shares(_predict_by_ridge(data), labels, data.graph)
        if shares is not None:
            weights = shares[labels.codes] / np.bincount(labels.codes)[labels.codes]
            arguments["balance_weights"] = weights / weights.sum()
        return arguments

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        return True

    def _make_fit(self, *arguments: Any, **options: Any) -> Fit:
        fit = super()._make_fit(*arguments, **options)
        # The labels do not travel along the graph, so no row is out of their reach.
        unreached = np.zeros_like(fit.attributes["unreached_"])
        return replace(fit, attributes={**fit.attributes, "unreached_": unreached})


def _predict_by_ridge(data: Data) -> Floats:
    """Return the decision values of kernel ridge regression on the labels alone."""
    labeled_gram = data.gram.on(data.labeled)
    ridge = PILOT_RIDGE * (labeled_gram.mean_diagonal() or 1.0)
    fit = LeaveOneOut(labeled_gram.whole() + ridge * np.eye(len(data.labeled)), data.targets)
    coef = np.zeros((data.n_rows, data.n_columns))
    coef[data.labeled] = fit.coef
    return squeeze_columns(data.gram @ coef + fit.intercept)
