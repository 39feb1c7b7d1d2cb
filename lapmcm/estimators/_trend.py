"""The minimal complexity machines that are linear in h and q."""

from functools import partial
from typing import Any, ClassVar

import numpy as np

from lapmcm._inputs import Labels, is_automatic, squeeze_columns
from lapmcm._utils import Floats, check_number
from lapmcm.data import Dataset
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._default_weights import (
    is_smooth,
    noise_ridge,
    trend_arguments,
    trend_follows_rows,
    with_default_gamma_i,
)
from lapmcm.estimators._docs import documented
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.estimators._ridge_regressor import RidgeRegressor
from lapmcm.fitting import PreparedFit
from lapmcm.kernels import GraphKernel, Kernel, KernelExpansion, NodeKernel, Predictor
from lapmcm.postprocessing import Decoder
from lapmcm.problems import (
    Data,
    Problem,
    Regularizer,
    TrendFilter,
    mcm_primal,
    tfmcm_primal,
    tfmcm_regressor_primal,
)
from lapmcm.solvers import LeastL1, Result

#: Below this η, on standardised targets, −(f + b)/η is the solver's rounding error.
_LEAST_ETA = 1e-4
#: The default ε, in standard deviations of the targets.
_EPSILON = 0.4
_REGRESSOR_GAMMA_I = 0.02
#: The regressor's γ_A on clean targets, and on noisy ones its ratio to C times that of LapRLS.
_LEAST_GAMMA_A, _PER_RIDGE = 2e-3, 2.0


@documented
class TFMCM(Classifier, KernelLearner):
    """The trend-filtered minimal complexity machine, whose f may jump across a few edges.

    With f = Kλ on n rows, l of them labelled, and the margins mᵢ = yᵢ (fᵢ + b)::

        minimise    h + (C/l) Σ qᵢ + (γ_A/2) λᵀKλ + (γ_I/n) ‖Δf‖₁
        subject to  mᵢ ≤ h,  mᵢ + qᵢ ≥ 1,  q ≥ 0,  h ≥ 1

    "auto" stands for γ_A = 1e-4 and γ_I = 0.1, for edge weights of about 1. Above 2000 rows, if
    both are "auto", they follow n and l: with s = n / 2000, γ_I = 0.1 n / max(2000, l) and
    γ_A = 2 γ_I / (8^(1 − 1/s) n). With ``HuberEdges`` or a trend filter of a higher order, γ_A is
    then 1e-4 / (200^(1 − 1/s) s²).

    ℓ1 would rather cut each label loose than cut between two large classes, and only the kernel
    norm prevents that. So a smaller γ_A can collapse the model to a constant. A given graph seldom
    has a narrow cut, so there the default kernel includes the graph's spectral kernel, and "auto"
    stands for γ_A = 0.4 / l and γ_I = 0.1 at every size.
    """

    C: float = 10.0
    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _COLLAPSE_REMEDY = "Lower gamma_i, or raise C."
    _PRIMAL = staticmethod(tfmcm_primal)
    _DEFAULT_REGULARIZER = TrendFilter()

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        return trend_arguments(super()._arguments(data, labels, node_kernel), data, node_kernel)

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        # Both rules of ``trend_arguments`` count the labels.
        if not is_automatic(self.gamma_a):
            return False
        is_spectral = self._select_node_kernel(dataset, labels) is NodeKernel.SPECTRAL
        return is_spectral or trend_follows_rows(self.get_params(deep=False), dataset.n_rows)

    def _get_node_kernel_kind(self) -> NodeKernel:
        # ℓ1 would isolate each label where the graph has no narrow cut, as social graphs have not.
        is_l1 = self.regularizer is None or (
            type(self.regularizer) is TrendFilter and self.regularizer.order == 0
        )
        return NodeKernel.SPECTRAL if is_l1 else NodeKernel.IDENTITY

    def _graph_dominates(self, n_rows: int) -> bool:
        # Beside ℓ1 it is the kernel that holds the labels, so all of them must be landmarks.
        follows_rows = trend_follows_rows(self.get_params(deep=False), n_rows)
        return follows_rows and is_smooth(self.regularizer)


def _standardised_primal(
    data: Data,
    *,
    C: float,
    gamma_a: float,
    gamma_i: float,
    epsilon: float | None,
    fit_intercept: bool,
    regularizer: Regularizer | None,
) -> Problem:
    """Return the regressor's problem on standardised targets, given ε in the units of y."""
    mean, _, unit = _standardisation(data.targets, data.weights, epsilon, fit_intercept)
    return tfmcm_regressor_primal(
        data.with_targets((data.targets - mean) / unit),
        C=C,
        gamma_a=gamma_a,
        gamma_i=gamma_i,
        epsilon=_EPSILON if epsilon is None else check_number("epsilon", epsilon) / unit,
        fit_intercept=fit_intercept,
        regularizer=regularizer,
    )


def _standardisation(
    targets: Floats, weights: Floats, epsilon: float | None, fit_intercept: bool
) -> tuple[Floats, Floats, Floats]:
    """Return each column's origin and deviation from that, and the unit that it is divided by."""
    moments = []
    for column in targets.T:
        y, own = column[~np.isnan(column)], weights[~np.isnan(column)]
        mean = np.average(y, weights=own) if np.ptp(y) > 0 else y[0]
        mean = mean if fit_intercept else 0.0  # Only b could undo a shift.
        moments.append((mean, np.sqrt(np.average((y - mean) ** 2, weights=own)) or 1.0))
    means, deviations = map(squeeze_columns, np.transpose(moments))
    # A problem has one ε, so a given one needs the same unit for all columns.
    return means, deviations, deviations if epsilon is None else np.max(deviations)


@documented
class TFMCMRegressor(RidgeRegressor):
    """TFMCM for real targets, which are NaN where they are unknown.

    It minimises TFMCM's objective on the 2l margins fᵢ + b + η (yᵢ + ε) and
    −(fᵢ + b + η (yᵢ − ε)), and predicts −(f + b)/η, with η in ``eta_``. The problem is stated on
    standardised y, which changes neither f nor the objective; so b and η are in those units in
    ``to_cvxpy`` and ``result_``.

    ``gamma_a="auto"`` is the larger of 2e-3 and 2C r / l, with the ridge r that
    :class:`LapRLSRegressor` finds. ``gamma_i="auto"`` is 0.02 for edge weights of about 1.
    """

    C: float = 10.0
    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    epsilon: float | None = None
    gamma: float | str | Floats = "spread"
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _COLLAPSE_REMEDY = "Raise epsilon or C, or lower gamma_i."
    _PRIMAL = staticmethod(_standardised_primal)
    _DEFAULT_REGULARIZER = TrendFilter()

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        arguments = with_default_gamma_i(
            super()._arguments(data, labels, node_kernel), data, TrendFilter(), _REGRESSOR_GAMMA_I
        )
        if is_automatic(self.gamma_a):
            per_ridge = _PER_RIDGE * check_number("C", self.C, positive=True)
            arguments["gamma_a"] = max(_LEAST_GAMMA_A, per_ridge * noise_ridge(data))
        return arguments

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        return True  # The targets are standardised.

    def _model(
        self, dataset: Dataset, labels: Labels, kernel: Kernel, problem: Problem, result: Result
    ) -> tuple[Predictor, dict[str, Any]]:
        predictor, attributes = super()._model(dataset, labels, kernel, problem, result)
        unit = _standardisation(labels.values, labels.weights, self.epsilon, self.fit_intercept)[2]
        return predictor, attributes | {"eta_": squeeze_columns(result.eta) / unit}

    def _create_decoder(self, labels: Labels, eta: Floats | None) -> tuple[Decoder, Floats]:
        mean, deviation, unit = _standardisation(
            labels.values, labels.weights, self.epsilon, self.fit_intercept
        )
        eta = squeeze_columns(eta) / unit
        # Without a usable η, it predicts the mean.
        varies = (squeeze_columns(labels.ranges) > 0) | (not self.fit_intercept)
        is_usable = (abs(eta * deviation) >= _LEAST_ETA) & varies
        scale = np.where(is_usable, -1 / np.where(is_usable, eta, 1.0), 0.0)
        decoder = Decoder(self.unlabeled, scale=scale, shift=np.where(is_usable, 0.0, mean))
        return decoder, -eta * mean


@documented
class MCM(Classifier, KernelLearner):
    """The minimal complexity machine, which learns from the labelled rows alone.

    With the margins mᵢ = yᵢ (fᵢ + b)::

        minimise    h + (C/l) Σ qᵢ
        subject to  mᵢ ≤ h,  mᵢ + qᵢ ≥ 1,  q ≥ 0,  h ≥ 1

    Many λ are optimal whenever the kernel separates the labels. Unless there are ``extra_terms``,
    b is then that of least kernel norm, where Σλ = 0, and λ has the least ℓ1 norm for that b. It is
    zero on the unlabelled rows.
    """

    C: float = 10.0
    gamma: float | str | Floats = "spread"
    fit_intercept: bool = True
    balance: ClassVar[bool] = False  # type: ignore[misc]
    rank: ClassVar[None] = None  # type: ignore[misc]
    graph: ClassVar[None] = None  # type: ignore[misc]
    view_sizes: ClassVar[None] = None  # type: ignore[misc]

    _COLLAPSE_REMEDY = "Raise C."

    def _is_one_solve(self, dataset: Dataset) -> bool:
        return False

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        if dataset.adjacency or dataset.views or dataset.X is None:
            raise ValueError("MCM has no graph term. Give it X and y alone, or use TFMCM.")
        if isinstance(self.kernel, GraphKernel):
            raise ValueError("MCM ignores the unlabelled rows, which this kernel needs. Use TFMCM.")
        if any(isinstance(each, Regularizer) for each in self._named_terms("extra_terms").values()):
            raise ValueError("MCM has no graph for a regularizer in extra_terms. Use TFMCM.")
        kernel, graph, data = self._data(
            *dataset.labeled_only(labels, self.kernel == "precomputed")
        )
        arguments: dict[str, Any] = {"C": self.C, "fit_intercept": self.fit_intercept}
        problem = self._with_extra_terms(mcm_primal(data, **arguments))
        finish = partial(self._finish, dataset, labels, kernel, graph, problem, arguments)
        prepared = PreparedFit(problem, arguments, finish)
        return prepared if self.extra_terms else prepared._replace(adapt=LeastL1)

    def _model(
        self, dataset: Dataset, labels: Labels, kernel: Kernel, problem: Problem, result: Result
    ) -> tuple[Predictor, dict[str, Any]]:
        X, coef = dataset.X, np.zeros((labels.n_rows, result.coef.shape[1]))
        coef[labels.rows] = result.coef
        coef, intercept = squeeze_columns(coef), squeeze_columns(result.intercept)
        X_fit = None if self.kernel == "precomputed" else X
        predictor = Predictor(
            [KernelExpansion(kernel, None, coef)], kernel.expand(X, X, coef), X_fit
        )
        attributes = {"dual_coef_": coef, "intercept_": intercept, "rank_": None}
        return predictor.shifted(intercept), attributes
