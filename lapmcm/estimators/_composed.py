"""Estimators whose whole objective the user composes from named terms."""

from dataclasses import dataclass
from typing import Any

from lapmcm._inputs import Labels
from lapmcm._utils import Floats
from lapmcm.data import Dataset
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._default_weights import REGRESSOR_GAMMA_I, compute_regressor_ridge
from lapmcm.estimators._docs import documented
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.estimators._regressor import Regressor
from lapmcm.graph import weight_scale
from lapmcm.kernels import NodeKernel
from lapmcm.problems import Data, KernelNorm, Laplacian, Problem, SquaredLoss, Terms


@dataclass(kw_only=True, repr=False, eq=False)
class _Composed(KernelLearner):
    terms: Terms | None = None
    fit_intercept: bool = True

    _PRIMAL = Problem
    _COLLAPSE_REMEDY = "Raise the weight of the loss, or lower those of the other terms."
    _TERM_PARAMETERS = ("terms", "extra_terms")

    def _named_terms(self, parameter: str) -> Terms:
        if parameter != "terms" or self.terms is not None:
            return super()._named_terms(parameter)
        return {"loss": SquaredLoss(), "kernel": 1e-5 * KernelNorm(), "graph": 1e-4 * Laplacian()}

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        if not (terms := self._named_terms("terms")):
            raise TypeError(f"terms must be a dict from names to terms; got {self.terms!r}.")
        if self.terms is None:
            terms = {**terms, "graph": (1 / weight_scale(data.graph)) * terms["graph"]}
        return {"terms": terms, "fit_intercept": self.fit_intercept}


@documented
class GraphClassifier(Classifier, _Composed):
    """A classifier that minimises any sum of named losses, regularizers and constraints.

    Each term counts with its own weight and no other, as in ``0.01 * Laplacian()``. Classes are
    coded as ±1, one against the rest.
    """


@documented
class GraphRegressor(Regressor, _Composed):
    """A regressor that minimises any sum of named losses, regularizers and constraints.

    Each term counts with its own weight and no other, as in ``0.01 * Laplacian()``. It predicts
    f + b. With ``terms=None`` it is ``LapRLSRegressor()``.
    """

    gamma: float | str | Floats = "spread"

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        arguments = super()._arguments(data, labels, node_kernel)
        if self.terms is None:
            graph_weight = REGRESSOR_GAMMA_I / data.n_rows**2 / weight_scale(data.graph)
            arguments["terms"] |= {
                "kernel": KernelNorm(weight=compute_regressor_ridge(data)),
                "graph": Laplacian(weight=graph_weight),
            }
        return arguments

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        return self.terms is None

    def _has_default_ridge(self) -> bool:
        return self.terms is None

    def _get_node_kernel_kind(self) -> NodeKernel:
        return NodeKernel.SPECTRAL if self.terms is None else NodeKernel.IDENTITY
