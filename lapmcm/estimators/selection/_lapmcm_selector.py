"""Feature selection by linear LapMCM with sparse weights."""

from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._inputs import Labels, extremes, read_class_targets, shifted, squeeze_columns, variances
from lapmcm._linalg import matmul, ratio
from lapmcm._utils import Floats, Indices, Mask, Matrix, check_count, check_number, warn
from lapmcm.data import Dataset
from lapmcm.estimators._default_weights import with_default_gamma_i
from lapmcm.estimators._docs import documented
from lapmcm.estimators._problem_learner import ProblemLearner
from lapmcm.estimators.selection._mixin import FeatureSelectorMixin
from lapmcm.exceptions import SaturationWarning
from lapmcm.fitting import Fit, PreparedFit, fit_of
from lapmcm.graph import Graph
from lapmcm.kernels import FeatureMap
from lapmcm.problems import Data, Laplacian, Problem, Regularizer, selector_primal
from lapmcm.solvers import Result, Solution, WorkingSet, pulls

#: α as a share of the value that zeroes every weight: by default, and at the end of the path.
_DEFAULT_SHARE = 0.1
_LEAST_SHARE = 1e-3
_GAMMA_I = 0.1
#: A feature is far from the origin at this many times its own range.
_FAR = 1e3
#: No Gaussian feature has a value this many deviations from its mean.
_HEAVY_TAIL = 5.5


class _Scaling(NamedTuple):
    """The solve sees the features (X − origin) / factors."""

    origin: Floats
    factors: Floats


@documented
class LapMCMSelector(FeatureSelectorMixin, ProblemLearner):
    """Select the features that a sparse, linear LapMCM uses; made for few rows and many features.

    With f = Xw on n rows, l of them labelled, and the margins mᵢ = yᵢ (fᵢ + b)::

        minimise    h²/2 + (C/2l) Σ qᵢ² + α ‖w‖₁ + (γ_I/n) fᵀLf
        subject to  mᵢ ≤ h,  mᵢ + qᵢ ≥ 1

    ``gamma_i="auto"`` is 0.1 for edge weights of about 1.

    Standardise X first, since ℓ1 favours features on a large scale. A class's problem uses at most
    about n features. If ``n_features`` asks for more, the rest are those nearest to entering the
    model, and a warning says so.

    Attributes
    ----------
    coef_ : ndarray of shape (X.shape[1],), with a column for each of more than two classes
        w, with exact zeros.
    intercept_ : float or ndarray
        b. A feature that is offset by over 1000 times its range is moved to the origin for the
        solve, and ``result_`` and ``to_cvxpy`` have the b that goes with that.
    alpha_, gamma_i_ : float
        The α and the γ_I that were used.
    penalty_factors_ : ndarray of shape (X.shape[1],)
        A factor on each weight, which is 1 if ``alpha`` or ``extra_terms`` is given. Otherwise a
        heavy-tailed feature that varies more on the labelled rows than on all, as a rare word does,
        has that ratio. ``result_`` and ``to_cvxpy`` have w times these.
    ranking_ : ndarray of shape (X.shape[1],)
        1 for the best feature. Non-zero weights come first, by their effect on f; the others
        follow by their gradient.
    result_ : Result
    classes_ : ndarray
    """

    n_features: int | None = None
    alpha: float | None = None
    C: float = 10.0
    gamma_i: float | str = "auto"
    fit_intercept: bool = True
    regularizer: Regularizer | None = None
    class_weight: dict[Any, float] | str | None = None
    view_sizes: ClassVar[None] = None  # type: ignore[misc]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels:
        return read_class_targets(y, n_rows, sample_weight, self.unlabeled, self.class_weight)

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        if dataset.X is None:
            raise ValueError("X is None, so there are no features to select.")
        if self.n_features is not None and self.alpha is not None:
            raise ValueError("Give n_features or alpha, not both.")
        size = dataset.X.shape[1]
        if self.n_features is not None and check_count("n_features", self.n_features) > size:
            raise ValueError(f"n_features={self.n_features}, but X has {size} feature(s).")
        source = dataset.graph_source(labels)
        graph, (X, scaling) = self._graph(dataset, labels, source), self._scaled(dataset.X, labels)
        data = dataset.problem_data(labels, FeatureMap(X), graph, source)
        given = {k: getattr(self, k) for k in ("C", "gamma_i", "fit_intercept", "regularizer")}
        arguments = with_default_gamma_i(given, data, Laplacian(), _GAMMA_I)

        def at(alpha: float) -> PreparedFit:
            problem = self._with_extra_terms(selector_primal(data, alpha=alpha, **arguments))
            gamma_i = float(arguments["gamma_i"])
            finish = partial(self._finish, dataset, labels, graph, scaling, problem, gamma_i)
            return PreparedFit(problem, arguments | {"alpha": alpha}, finish)

        if self.alpha is not None:
            return at(check_number("alpha", self.alpha, positive=True))
        alpha = greatest = self._emptying_alpha(data)
        if self.n_features is None:
            return at(_DEFAULT_SHARE * greatest)
        result = None
        while alpha > _LEAST_SHARE * greatest:  # Halve α until enough weights are non-zero.
            alpha /= 2
            result = self._solve(prepared := at(alpha), dataset, result)
            has_enough = np.count_nonzero(_effects(data, result)) >= self.n_features
            if has_enough or result.status == "time_limit":
                break
        return prepared._replace(result=result)

    def _scaled(self, X: Matrix, labels: Labels) -> tuple[Matrix, _Scaling]:
        # The Laplacian and b make the origin immaterial, and a far one would drown f in rounding.
        least, greatest = extremes(X)
        origin = np.clip(0.0, least, greatest)
        is_far = self.fit_intercept & (np.abs(origin) > _FAR * (greatest - least))
        origin = origin * (is_far & (self.regularizer is None and not self.extra_terms))
        X, factors = shifted(X, origin), np.ones(X.shape[1])
        if self.alpha is None and not self.extra_terms:
            factors = _excess_on_labels(X, labels.rows)
        if (factors > 1).any():
            X = X @ sparse.diags_array(1 / factors)
        return X, _Scaling(origin, factors)

    def _emptying_alpha(self, data: Data) -> float:
        """Return the loss's steepest slope at w = 0, about where the first feature enters."""
        slopes = np.zeros((data.n_rows, data.n_columns))
        for column in range(data.n_columns):
            own = data.of_columns([column])
            b = self.fit_intercept * (own.weights @ own.targets)
            slopes[own.labeled, column] = own.weights * (own.targets - b).T
        steepest = np.abs(data.gram.transposed_times(slopes)).max()
        return check_number("C", self.C, positive=True) * steepest or 1.0

    def _finish(
        self,
        dataset: Dataset,
        labels: Labels,
        graph: Graph,
        scaling: _Scaling,
        problem: Problem,
        gamma_i: float,
        result: Result,
    ) -> Fit:
        coef, effects = result.coef / scaling.factors[:, None], _effects(problem.data, result)
        ranking = np.argsort(np.lexsort((-_gradient_sizes(problem, result), -effects))) + 1
        is_used = effects > 0
        support = is_used if self.n_features is None else ranking <= self.n_features
        if (missing := support.sum() - is_used.sum()) > 0:
            warn(
                f"The L1 penalty saturates at {is_used.sum()} features. The other {missing} have "
                "zero weight, and are those nearest to entering the model.",
                SaturationWarning,
            )
        attributes = {
            "coef_": squeeze_columns(coef),
            "intercept_": squeeze_columns(result.intercept - matmul(coef.T, scaling.origin)),
            "alpha_": problem.terms["sparsity"].weight,
            "gamma_i_": gamma_i,
            "penalty_factors_": scaling.factors,
            "ranking_": ranking,
            "result_": result,
            "n_iter_": result.n_iter,
        }
        return replace(self._make_fit(dataset, labels, graph, attributes), support=support)

    def _get_support_mask(self) -> Mask | None:
        return fit_of(self).support


def _gradient_sizes(problem: Problem, result: Result) -> Floats:
    """Return each feature's greatest gradient over the classes; or without multipliers, weight."""
    weights = np.abs(result.coef).max(axis=1)
    if np.isnan(result.gap) or problem.width > 1:
        return weights
    gradient_sizes = []
    for columns, piece in problem.pieces():
        form = piece.get_conic_version().form()
        if form.columns[0].spans.keys() - result.multipliers:
            return weights
        own = result.of_columns(columns)
        for column, coef in enumerate(own.coef.T):
            z = {name: each[..., column] for name, each in own.multipliers.items()}
            gradient_sizes.append(pulls(form, column, Solution(coef, multipliers=z)))
    return np.max(gradient_sizes, axis=0)


def _excess_on_labels(X: Matrix, labeled: Indices) -> Floats:
    """Return how many times more each heavy-tailed feature varies on the labels than on all rows.

    Without this factor, ℓ1 would fit each label by a word that only its own row has.
    """
    deviations, means = np.sqrt(variances(X)), np.ravel(X.mean(axis=0))
    is_heavy = np.abs(extremes(X) - means).max(axis=0) > _HEAVY_TAIL * deviations
    excess = ratio(np.sqrt(variances(X[labeled])), deviations)
    return np.where(is_heavy, excess.clip(min=1), 1.0)


def _effects(data: Data, result: Result) -> Floats:
    """Return how far each feature moves f. CVXPY's back ends leave noise in place of zeros."""
    effects = np.abs(result.coef).max(axis=1) * np.sqrt(variances(data.gram.whole()))
    return effects if result.solver == WorkingSet.name else np.where(effects > 1e-7, effects, 0.0)
