"""A search that follows the gradient of the held-out loss."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import is_classifier

from lapmcm._inputs import check_wrappers, is_automatic, squeeze_columns
from lapmcm._utils import Clock, Floats, check_count, check_number, preserve_process_state
from lapmcm.derivatives import INPUT_NAMES, check_learner
from lapmcm.fitting import (
    FitInputs,
    Fold,
    compute_held_out_values,
    fit_model,
    public_model,
    read_inputs,
)
from lapmcm.model_selection._base_search import BaseSearch
from lapmcm.model_selection._descent import Descent, Trial, convert_scalars
from lapmcm.model_selection._hypergradient import HeldOutLoss, create_folds, read_names
from lapmcm.model_selection._log_space import LogSpace
from lapmcm.model_selection._scoring import compute_default_scores
from lapmcm.model_selection._split import DEFAULT_FOLD_COUNT
from lapmcm.postprocessing import Decoder

#: What prior_scale="auto" chooses between.
NARROW_SCALE = 0.3
WIDE_SCALE = 1.0
#: The least decrease of the objective for which the wide prior is kept. With only a few features,
#: stepwise selection gains up to 15 by chance.
MIN_WIDE_GAIN = 20.0


@dataclass(repr=False, eq=False)
class GradientSearchCV(BaseSearch):
    """Tune any number of positive parameters, by L-BFGS on the logarithm of the held-out loss.

    With l held-out labels, it minimises (l/2) log(loss) plus a Gaussian prior on the parameters'
    logarithms, which is centred on the estimator's values. The loss and its gradient are those of
    :func:`compute_hypergradient`. With a width for each feature, every step rebuilds the graph.

    Parameters
    ----------
    estimator : estimator
        LapRLS, LapSVM, LapMCM, TFMCM, either regressor, GraphClassifier or GraphRegressor, with
        convex terms. Its values are the start.
    names : str or list of str
        The parameters to tune, as ``set_params`` names them. Each keeps its shape, except that a
        rule for the RBF kernel's ``gamma``, such as the default, becomes a width for each feature.
        "edge_weight" tunes the weight of each edge of the estimator's graph.
    cv : int, splitter or list of (train, test) row numbers, default=5
        As in :class:`LabeledSearchCV`.
    prior_scale : float or "auto", default="auto"
        The prior deviation of the logarithm of each entry of an array, around their common factor.
        A larger one fits the held-out labels more closely, and may overfit them: with a weight
        for each edge and few labels, 3 can be far worse than no search. "auto" searches
        with 0.3 and then with 1. It keeps the second result only if that lowers the objective by
        more than 20 and more than the number of variables, as in Akaike's criterion.
    max_iter : int, default=50
        The most iterations for each prior scale.
    tol : float, default=0.02
        Stop once two iterations lower the objective by less than this each. The objective is a log
        probability, so a difference far below 1 means little.
    verbose : int, default=0
        1 reports each evaluation.

    Attributes
    ----------
    best_estimator_ : estimator
        Fitted on all labels.
    best_params_ : dict
        The tuned values. "edge_weight" is in the order of ``graph_.edges()``.
    best_loss_, best_score_ : float
        Its held-out loss, and its accuracy or negative squared error. Both are optimistic, since
        the search has fitted those labels.
    history_ : list of dict
        The "params", "loss", "objective", "prior_scale" and "time" of each evaluation.
    n_iter_ : int
    prior_scale_ : float
        The one that was kept.
    transduction_, unreached_, classes_, result_
        These, and its other fitted attributes, are those of the best estimator.

    Notes
    -----
    Before the descent, each weight and the width move to their best decade, and the prior with
    them. The offsets of ``balance="auto"`` make the loss jump, so the descent and ``history_``
    leave them out. A last scan of the decades has them, and so has ``best_loss_``.

    After a search on an array, the labels' held-out errors are too small to calibrate on. So the
    first call that needs them repeats the search without each of up to five folds, and takes as
    many times longer. Those calls include ``predict_proba``, ``predict_set``, ``predict_interval``
    and :func:`lapmcm.save`, but not ``predict`` or ``decision_function``.

    If the estimator's own values have a lower loss than the search finds, they are kept. On a given
    graph, a rule for ``gamma`` or ``gamma_a="auto"`` may add a kernel on the nodes, which numbers
    do not. If that model is kept, ``best_params_`` is empty.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_friedman1
    >>> from lapmcm import LapRLSRegressor
    >>> from lapmcm.model_selection import GradientSearchCV
    >>> X, y = make_friedman1(80, 8, random_state=0)
    >>> search = GradientSearchCV(LapRLSRegressor(), ["gamma", "gamma_a"], cv=3, max_iter=10)
    >>> widths = search.fit(X, y).best_params_["gamma"]
    >>> bool(widths[:3].min() > widths[5:].max())  # The last three features are noise.
    True
    """

    estimator: Any
    names: Any
    cv: Any = DEFAULT_FOLD_COUNT
    _: KW_ONLY
    prior_scale: float | str = "auto"
    max_iter: int = 50
    tol: float = 0.02
    verbose: int = 0

    @preserve_process_state
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        adjacency: Any = None,
        views: Any = None,
        node_data: Any = None,
        groups: Any = None,
    ) -> Self:
        """Search, and fit the best parameters. The arguments are those of the estimator's fit.

        Rows with the same value in ``groups`` are held out together.
        """
        names = read_names(self.names)
        if inputs_named := [name for name in names if name in INPUT_NAMES[:-1]]:
            raise ValueError(
                f"names holds {inputs_named[0]!r}, which is data and no parameter. Remove it, or "
                "use compute_hypergradient for its gradient."
            )
        check_learner(self.estimator)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol)
        if not is_automatic(self.prior_scale):
            check_number("prior_scale, unless it is 'auto',", self.prior_scale, positive=True)
        if is_classifier(self.estimator):
            check_wrappers(self.estimator.unlabeled)
        fit_params = {"adjacency": adjacency, "views": views, "node_data": node_data}
        inputs = read_inputs(self.estimator, X, y, sample_weight, groups=groups, **fit_params)
        inputs = replace(inputs, dataset=inputs.dataset.for_many_fits())
        folds = create_folds(inputs, self.cv)

        settings = _Settings(names, self.prior_scale, self.max_iter, self.tol, self.verbose)
        descent, parameters, held_out, prior_scale = _search(settings, inputs, folds)
        best_inputs = descent.create_inputs(parameters)
        fit = fit_model(best_inputs)
        inputs.dataset.cache.end_call()
        if any(map(np.ndim, parameters.values())):
            fold_count = self.cv if isinstance(self.cv, Integral) else DEFAULT_FOLD_COUNT
            compute_values = partial(
                _compute_nested_values,
                settings,
                inputs.for_later_work(),
                min(int(fold_count), DEFAULT_FOLD_COUNT),
            )
            fit = replace(fit, held_out=None, compute_held_out=compute_values)
        attributes = {
            "best_estimator_": public_model(best_inputs.estimator, fit),
            "best_params_": parameters,
            "best_loss_": held_out.loss,
            "best_score_": _compute_score(inputs, folds, held_out),
            "history_": descent.history,
            "n_iter_": descent.iteration_count,
            "prior_scale_": prior_scale,
        }
        self.__dict__ = {**vars(self), **attributes}
        return self


class _Settings(NamedTuple):
    """The parameters of a search, as they were at its fit."""

    names: list[str]
    prior_scale: float | str
    max_iter: int
    tol: float
    verbose: int


def _search(
    settings: _Settings, inputs: FitInputs, folds: list[Fold]
) -> tuple[Descent, dict[str, Any], HeldOutLoss, float]:
    """Return the descent, the best parameters, their loss and the prior scale that was kept."""
    descent = Descent(inputs, folds, settings.names, Clock(verbose=settings.verbose))
    best, prior_scale = _find_best(settings, descent)
    unchanged = {} if descent.statement.has_node_kernel else descent.list_initial_values()[0]
    tuned = descent.correct_for_offsets(best.parameters)
    parameters, held_out = min(
        ((point, descent.compute_loss(point, [])) for point in (tuned, unchanged)),
        key=lambda pair: pair[1].loss,
    )
    return descent, convert_scalars(parameters), held_out, prior_scale


def _find_best(settings: _Settings, descent: Descent) -> tuple[Trial, float]:
    """Return the best point, and the prior scale that it was found with."""
    start = descent.find_start()
    is_auto = is_automatic(settings.prior_scale)
    space = LogSpace(start, NARROW_SCALE if is_auto else float(settings.prior_scale))
    best = descent.minimize(space, np.zeros(space.size), settings.max_iter, settings.tol)
    if not is_auto or space.size == len(start):
        return best, space.entry_scale
    wide_space = LogSpace(start, WIDE_SCALE)
    variables = best.variables * space.scales / wide_space.scales
    initial = descent.find_sparse_start(wide_space, variables)
    wide_best = descent.minimize(wide_space, initial, settings.max_iter, settings.tol)
    if best.objective - wide_best.objective > max(space.size, MIN_WIDE_GAIN):
        return wide_best, WIDE_SCALE
    return best, NARROW_SCALE


def _compute_nested_values(settings: _Settings, inputs: FitInputs, fold_count: int) -> Floats:
    """Return each label's values after a search and a fit without it, or else NaN.

    At the best parameters the search's own folds have too small errors, since it minimised them.
    """
    inputs = inputs.for_later_work()
    values = np.full(inputs.labels.values.shape, np.nan)
    for fold in create_folds(inputs, fold_count):
        inner = replace(inputs, labels=inputs.labels.hide(fold.hidden))
        try:
            inner_folds = create_folds(inner, fold_count)
        except ValueError:  # Too few labels remain for a search, so nothing is tuned.
            tuned = inputs
        else:
            descent, parameters, _, _ = _search(settings, inner, inner_folds)
            tuned = replace(descent.create_inputs(parameters), labels=inputs.labels)
        (fold_values,) = compute_held_out_values([tuned], [Fold(0, fold.hidden, fold.tested)])
        values = np.where(np.isnan(values), fold_values, values)
    return values


def _compute_score(inputs: FitInputs, folds: list[Fold], held_out: HeldOutLoss) -> float:
    """Return the mean over the folds of the default score of :class:`LabeledSearchCV`."""
    labels = inputs.labels.drop_class_weights()
    decode = Decoder(classes=labels.classes, answers=labels.answers)
    scores = [
        compute_default_scores(
            decode(squeeze_columns(values))[None], labels.at(labels.positions(fold.tested))
        )
        for fold, values in zip(folds, held_out.values, strict=True)
    ]
    return float(np.mean(scores))
