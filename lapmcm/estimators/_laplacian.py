"""The learners whose graph term is the Laplacian."""

from typing import Any

from lapmcm._inputs import Labels, is_automatic, read_new_rows
from lapmcm._utils import Floats, collecting
from lapmcm.data import Dataset
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._default_weights import (
    MIN_REGRESSOR_RIDGE,
    REGRESSOR_GAMMA_I,
    DefaultWeights,
    compute_regressor_ridge,
)
from lapmcm.estimators._docs import documented
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.estimators._ridge_regressor import RidgeRegressor
from lapmcm.estimators._term_scale import compute_target_scale
from lapmcm.fitting import fit_of, prepare
from lapmcm.kernels import GraphKernel, NodeKernel
from lapmcm.postprocessing import posterior_deviations
from lapmcm.problems import (
    Data,
    Laplacian,
    Regularizer,
    graph_term,
    lapmcm_dual,
    lapmcm_primal,
    laprls_primal,
    lapsvm_dual,
    lapsvm_primal,
)


@documented
class LapMCM(Classifier, KernelLearner):
    """The Laplacian minimal complexity machine.

    With f = Kλ on n rows, l of them labelled, and the margins mᵢ = yᵢ (fᵢ + b)::

        minimise    h²/2 + (C/2l) Σ qᵢ² + (γ_A/2) λᵀKλ + (γ_I/n) fᵀLf + (p/2) b²
        subject to  mᵢ ≤ h,  mᵢ + qᵢ ≥ 1

    With s = max(1, n / 2000), "auto" stands for γ_A = 1e-4 / s² and γ_I = 10 s, so that each edge
    keeps its weight as n grows. That γ_I is for the Laplacian on edge weights of about 1, and is
    rescaled for other weights or another regularizer. With a kernel of the graph, start from
    ``gamma_i=0``.
    """

    C: float = 100.0
    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    intercept_penalty: float = 0.0
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _COLLAPSE_REMEDY = "Raise C, or lower gamma_i or gamma_a."
    _PRIMAL, _DUAL = staticmethod(lapmcm_primal), staticmethod(lapmcm_dual)
    _DEFAULT_WEIGHTS = DefaultWeights(1e-4, 10.0, power=1)


@documented
class LapSVM(Classifier, KernelLearner):
    """The Laplacian support vector machine.

    With f = Kλ on n rows, l of them labelled, and the margins mᵢ = yᵢ (fᵢ + b)::

        minimise  (1/l) Σ (1 − mᵢ)₊ + γ_A λᵀKλ + (γ_I/n²) fᵀLf + (p/2) b²

    With s = max(1, n / 2000), "auto" stands for γ_A = 1e-6 / s² and γ_I = 100 s², so that each edge
    keeps its weight as n grows. That γ_I is for the Laplacian on edge weights of about 1, and is
    rescaled for other weights or another regularizer. With a kernel of the graph, start from
    ``gamma_i=0``.
    """

    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    intercept_penalty: float = 0.0
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _PRIMAL, _DUAL = staticmethod(lapsvm_primal), staticmethod(lapsvm_dual)
    _DEFAULT_WEIGHTS = DefaultWeights()


@documented
class LapRLS(Classifier, KernelLearner):
    """Laplacian regularised least squares, on classes coded as ±1.

    With f = Kλ on n rows, l of them labelled::

        minimise  (1/l) Σ (yᵢ − fᵢ − b)² + γ_A λᵀKλ + (γ_I/n²) fᵀLf

    With s = max(1, n / 2000), "auto" stands for γ_A = 1e-6 / s² and γ_I = 100 s², so that each edge
    keeps its weight as n grows. That γ_I is for the Laplacian on edge weights of about 1, and is
    rescaled for other weights or another regularizer. With a kernel of the graph, start from
    ``gamma_i=0`` and γ_A = 0.3 / l.
    """

    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _PRIMAL = staticmethod(laprls_primal)
    _DEFAULT_WEIGHTS = DefaultWeights()


@documented
class LapRLSRegressor(RidgeRegressor):
    """Laplacian regularised least squares, on a real target that is NaN where it is unknown.

    With f = Kλ on n rows, l of them labelled::

        minimise  (1/l) Σ (yᵢ − fᵢ − b)² + γ_A λᵀKλ + (γ_I/n²) fᵀLf

    ``gamma_i="auto"`` is 1 for the Laplacian on unit edges. Another regularizer is scaled to cost
    as much at differences of 0.3 standard deviations of y. ``gamma_a="auto"`` is the larger of 3e-4
    and r / l. Here r is the ridge of least leave-one-out error in the kernel alone, on at most 300
    labels, rounded to half a decade. It counts as 0 if it is below 0.05 times the kernel's mean
    diagonal, and with fewer than six labels.
    """

    gamma_a: float | str = "auto"
    gamma_i: float | str = "auto"
    gamma: float | str | Floats = "spread"
    fit_intercept: bool = True
    regularizer: Regularizer | None = None

    _PRIMAL = staticmethod(laprls_primal)

    def predict(self, X: Any, return_std: bool = False, *, links: Any = None) -> Any:
        """Return the prediction for each row, as the other regressors do.

        With ``return_std``, also return the deviation of f + b there, in the Gaussian process whose
        mean this model is. It leaves out the noise of a new label, which :meth:`predict_interval`
        includes. Each call factorises the exact kernel, whatever the rank. It needs quadratic
        regularizers, and a kernel function or no features.
        """
        means = super().predict(X, links=links)
        if not return_std:
            return means
        fit = fit_of(self)
        kernel = fit.inputs and vars(fit.inputs.estimator)["kernel"]
        is_function = not isinstance(kernel, GraphKernel) and links is None
        if fit.inputs is None or fit.kernel is None or not is_function:
            raise ValueError(
                "return_std needs a model that has kept its input, with a kernel function or "
                "without features. It takes no links, views, compression, precomputed kernel or "
                "edits from from_cvxpy."
            )
        inputs = fit.inputs.for_later_work()
        with collecting():  # The fit has given these warnings already.
            # Without features the parameters stay, since gamma_a="auto" selects the kernel there.
            if inputs.dataset.X is not None:
                gamma_a = prepare(inputs).arguments["gamma_a"]
                inputs = inputs.with_parameters(rank="exact", gamma_a=gamma_a)
            problem = prepare(inputs).problem
        rows = read_new_rows(self, fit.format, X)
        found = posterior_deviations(problem, fit.decisions, fit.kernel, rows, inputs.dataset.X)
        return means, found.reshape(means.shape)

    def _arguments(
        self, data: Data, labels: Labels, node_kernel: NodeKernel | None
    ) -> dict[str, Any]:
        arguments = super()._arguments(data, labels, node_kernel)
        if is_automatic(self.gamma_i):
            term = graph_term(self.regularizer, Laplacian())
            arguments["gamma_i"] = REGRESSOR_GAMMA_I * compute_target_scale(term, data)
        if is_automatic(self.gamma_a):
            arguments["gamma_a"] = compute_regressor_ridge(data)
        return arguments

    def _arguments_use_labels(self, dataset: Dataset, labels: Labels) -> bool:
        return is_automatic(self.gamma_a) or is_automatic(self.gamma_i)

    def _graph_dominates(self, n_rows: int) -> bool:
        gamma_a = MIN_REGRESSOR_RIDGE if is_automatic(self.gamma_a) else self.gamma_a
        gamma_i = REGRESSOR_GAMMA_I if is_automatic(self.gamma_i) else self.gamma_i
        return DefaultWeights().graph_dominates(gamma_a, gamma_i, n_rows)
