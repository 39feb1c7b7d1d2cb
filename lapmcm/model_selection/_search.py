"""A grid search that hides labels and keeps every row."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

from sklearn.base import clone, is_classifier
from sklearn.utils.metaestimators import available_if

from lapmcm._inputs import check_wrappers
from lapmcm._utils import preserve_process_state
from lapmcm.fitting import (
    fit_of,
)
from lapmcm.model_selection._base_search import BaseSearch
from lapmcm.model_selection._grid_search import run_searches
from lapmcm.model_selection._shared_rows import (
    SharedRows,
    check_is_ours,
    has_our_fit,
    last_step,
)
from lapmcm.model_selection._split import DEFAULT_FOLD_COUNT


@dataclass(repr=False, eq=False)
class LabeledSearchCV(BaseSearch):
    """Try every candidate of a grid, on folds whose labels are hidden and whose rows stay.

    Unlike ``GridSearchCV``, it works with an adjacency, views and node data, builds each kernel
    and each graph once, and shares a factorisation among the folds and the losses. A graph that
    uses labels is built anew in each fold.

    Parameters
    ----------
    estimator : estimator of this package, or a Pipeline that ends in one
        The earlier steps are fitted in each fold, on all rows and without the fold's labels.
    param_grid : dict or list of dicts
        As in ``GridSearchCV``.
    cv : int, splitter or list of (train, test) row numbers, default=5
        A number gives folds that do not depend on the order of the rows. The default is lowered if
        there are fewer labels or groups, or so that ``scoring`` gets every class in each fold. A
        splitter is given the labelled rows alone.
    scoring : str, callable, or a list or dict of them, optional
        Scorers, as in ``GridSearchCV``. The first decides, and the held-out loss breaks its ties.
        By default the score is the negative squared error; or the accuracy, which ties so often
        that classifiers are ranked by the loss alone.
    refit : bool, str or callable, default=True
        As in ``GridSearchCV``: the name of the scorer that decides, a function from
        ``cv_results_`` to ``best_index_``, or False for no best estimator.
    n_jobs : int, optional
        How many folds and kernels joblib works on at once. The results do not depend on it.
    verbose : int, default=0
        1 reports each fold's score.

    Attributes
    ----------
    best_estimator_ : estimator
        Fitted on all labels.
    best_params_, best_score_, best_index_, cv_results_
        As in ``GridSearchCV``. The table also has "mean_test_loss".
    transduction_, unreached_, classes_, result_
        These, and its other fitted attributes, are those of the best estimator.

    Notes
    -----
    "mean_test_loss" is the mean squared error of the held-out predictions, or in a classifier of
    the decision values against ±1. Without ``scoring``, it ranks a classifier's candidates, while
    "mean_test_score" and ``best_score_`` report the accuracy. Ties in both the score and the loss
    go to the least parameter values, so the order of the grid does not matter.

    A scorer gets ``sample_weight`` if it takes that argument, and never gets ``class_weight``. If
    it needs probabilities, each fit is calibrated on the labels outside its fold.

    With a quadratic regularizer, the folds and the candidates that differ only in the loss share
    one factorisation. With other terms, the fits on one kernel may be solved as a batch.

    The folds of a pipeline share the kernel and the graph if its earlier steps give the same rows
    in each, as a scaler does. Supervised steps of scikit-learn, such as ``SelectKBest``, take −1
    for a class; use :class:`~lapmcm.GraphSelector` in their place.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.model_selection import LabeledSearchCV
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> search = LabeledSearchCV(LapRLS(), {"gamma_i": [0, 100]}, scoring="neg_log_loss")
    >>> search.fit(X, y).best_params_
    {'gamma_i': 100}
    """

    estimator: Any
    param_grid: Any
    _: KW_ONLY
    cv: Any = DEFAULT_FOLD_COUNT
    scoring: Any = None
    refit: bool | str | Callable[[dict[str, Any]], int] = True
    n_jobs: int | None = None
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
        **fit_params: Any,
    ) -> Self:
        """Search, and fit the best candidate. The arguments are those of the estimator's fit.

        Rows with the same value in ``groups`` are held out together.
        """
        check_is_ours(self.estimator, " For any other, use GridSearchCV with cv=LabeledKFold().")
        if not hasattr(self.estimator, "predict"):
            raise TypeError("A selector has no score. Put it in a Pipeline with a learner.")
        if is_classifier(self):
            check_wrappers(last_step(self.estimator).unlabeled)
        named = {"adjacency": adjacency, "views": views, "node_data": node_data, "groups": groups}
        fit_params |= {name: value for name, value in named.items() if value is not None}
        rows = SharedRows(X, **fit_params)
        (attributes,) = run_searches(self, rows, [y], sample_weight)
        rows.close()
        self.__dict__ = {k: v for k, v in vars(self).items() if k[-1] != "_"} | attributes
        return self

    @available_if(lambda self: hasattr(self.estimator, "relabel"))
    @preserve_process_state
    def relabel(self, y: Any, sample_weight: Any = None) -> Self:
        """Return a new search, made on the same rows with other labels. This one stays as it is."""
        best = self._best()
        dataset, weights = fit_of(best).rows_for(best)
        weights = weights if sample_weight is None else sample_weight
        (search,) = fit_searches(self, SharedRows(dataset), [y], weights, lambda _: True)
        dataset.cache.end_call(keep_shared=True)
        return search


def fit_searches(
    search: LabeledSearchCV,
    rows: SharedRows,
    label_sets: Iterable[Any],
    sample_weight: Any = None,
    can_share: Callable[[Any], bool] = has_our_fit,
) -> Iterator[Any]:
    """Yield a fitted clone of a search for each y, on rows that they share with other fits."""
    for attributes in run_searches(search, rows, label_sets, sample_weight, can_share):
        fitted = clone(search)
        vars(fitted).update(attributes)
        yield fitted
