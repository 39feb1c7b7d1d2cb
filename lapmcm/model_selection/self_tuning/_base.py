"""What the self-tuning estimators share: the search, and the fit of its winner."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from lapmcm._inputs import Labels
from lapmcm._utils import FitClock, Floats, check_count, check_number, parallel_map, warn, warn_of
from lapmcm.data import Dataset, get_graph_recipe, is_low_rank
from lapmcm.estimators import KernelLearner
from lapmcm.fitting import (
    Fit,
    FitInputs,
    Fold,
    PreparedFit,
    compute_held_out_values,
    fit_model,
    fitted_estimator,
    prepare,
    read_inputs,
    stored_fit,
    with_parameters,
)
from lapmcm.graph import uses_labels
from lapmcm.kernels import EXACT_ROWS, GraphKernel
from lapmcm.model_selection._results import Parameters
from lapmcm.model_selection._scoring import Scorers
from lapmcm.model_selection._split import folds_of
from lapmcm.model_selection.self_tuning._deformed import Setting, settings_by_kernel
from lapmcm.model_selection.self_tuning._grid import (
    FACTORS,
    FEW_FACTORS,
    RIDGES,
    as_list,
    combinations_of,
    first_of,
    scaled_weights,
    squared_candidate,
    term_candidates,
    widths,
)
from lapmcm.model_selection.self_tuning._labeled_rows import compute_ridge_decisions
from lapmcm.model_selection.self_tuning._ranking import Trial, ranked
from lapmcm.problems import Laplacian, Unsupported
from lapmcm.solvers import Result

Outcome = TypeVar("Outcome")
#: On many rows, candidates are refitted on at most this many folds, just well enough to rank them.
_MOST_FOLDS, _ROUGH_TOL = 3, 1e-2
#: On many rows, the candidate without a graph is tuned on at most this many labels.
_MOST_LABELS = 1500
#: The squared Laplacian has far more entries than the Laplacian, so it is tried up to this size.
_MOST_ROWS_SQUARED = 20_000


@dataclass(kw_only=True, repr=False, eq=False)
class SelfTuning(KernelLearner):
    """A mixin that searches for the parameters of the learner that follows it among the bases."""

    gamma_a: Any = None
    gamma_i: Any = None
    regularizer: Any = None
    graph: Any = None
    gamma: Any = None
    n_folds: int = 5
    scoring: Any = None

    _LEARNER: ClassVar[type[KernelLearner]]
    _SEARCHED = ("C", "gamma_a", "gamma_i", "regularizer", "graph", "gamma")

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
        """Search, and fit the best learner. The arguments are those of :meth:`LapMCM.fit`.

        Rows with the same value in ``groups`` are held out together.
        """
        given = {"adjacency": adjacency, "views": views, "node_data": node_data, "groups": groups}
        return self._fit_inputs(read_inputs(self, X, y, sample_weight, **given))

    def compress(
        self, n_points: int | None = None, *, tol: float | None = None, X: Any = None
    ) -> Any:
        """Return the best learner on few expansion points, as :meth:`LapMCM.compress` does."""
        check_is_fitted(self)
        return self.best_estimator_.compress(n_points, tol=tol, X=X)

    def influence(self, X: Any, *, links: Any = None) -> Floats:
        """Return each label's influence in the best learner, as :meth:`LapMCM.influence` does."""
        check_is_fitted(self)
        return self.best_estimator_.influence(X, links=links)

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        found, held_out = self._search(dataset, labels)
        best = FitInputs(self._learner(found["best_params_"]), dataset, labels)
        return _with_search(found, held_out, fit_model(best, warm_start))

    def _is_one_solve(self, dataset: Dataset) -> bool:
        return False

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        found, held_out = self._search(dataset, labels)
        best = prepare(FitInputs(self._learner(found["best_params_"]), dataset, labels))
        return best._replace(finish=lambda each: _with_search(found, held_out, best.finish(each)))

    def _search(self, dataset: Dataset, labels: Labels) -> tuple[dict[str, Any], Floats]:
        """Return the attributes of the search, and the held-out decisions of its winner."""
        self._check_parameters(dataset)
        scorers = None if self.scoring is None else Scorers.read(self, self.scoring, labels)
        is_large = self._is_large(dataset)
        folds: list[Fold] = []
        trials = [Trial(first_of(self._given(dataset)), np.nan * labels.values)]
        if labels.can_hold_out:
            folds = self._folds(dataset, labels, _MOST_FOLDS if is_large else len(labels.rows))
            trials = []
            if not (is_large or self.extra_terms):
                with suppress(Unsupported):  # A term has no closed form.
                    trials = self._trials(dataset, labels, folds)
            trials = trials or self._search_grid(dataset.for_many_fits(), labels, folds)
        found = ranked(trials, FitInputs(self, dataset, labels), folds, self._losses, scorers)
        return found, trials[found["best_index_"]].decisions

    def _trials(self, dataset: Dataset, labels: Labels, folds: list[Fold]) -> list[Trial]:
        """Try every candidate, by LapRLS's closed form unless this is overridden."""
        return self._over_settings(self._least_squares_trials, dataset, labels, folds)

    def _least_squares_trials(self, setting: Setting) -> Iterable[Trial]:
        for each in setting.kernels(self.gamma_a, self.gamma_i, len(setting.gram) ** 2):
            for a, i in each.weights(RIDGES):
                parameters = {"gamma_a": a, "gamma_i": i} | each.parameters
                yield Trial(parameters, compute_ridge_decisions(each, a, self.fit_intercept))

    def _losses(self, decisions: Floats, targets: Floats) -> Floats:
        """Return the loss at each entry of the targets, which the search makes least."""
        return (decisions - targets) ** 2

    def _over_settings(
        self,
        job: Callable[[Setting], Iterable[Outcome]],
        dataset: Dataset,
        labels: Labels,
        folds: list[Fold],
    ) -> list[Outcome]:
        """Return all that the job yields, for each kernel and graph term."""
        clock, found = FitClock.current(), list[Outcome]()
        regularizers = self._given(dataset).get("regularizer")
        for settings in settings_by_kernel(self, dataset, labels, folds, regularizers):
            if found and clock.elapsed > clock.seconds_left:  # The best learner needs time too.
                warn("time_limit ended the search before its last kernel.", ConvergenceWarning)
                break
            found += chain(*parallel_map(partial(_listed, job), settings, self.n_jobs))
            clock.report("tried " + "; ".join(str(each.parameters) for each in settings))
        return found

    def _search_grid(self, dataset: Dataset, labels: Labels, folds: list[Fold]) -> list[Trial]:
        """Try a grid by fits on the folds, which on many rows is small and solved roughly."""
        is_large = self._is_large(dataset)
        if is_large:
            grid = self._create_small_grid(dataset, labels)
        else:
            candidate_values = {"gamma": widths(self, dataset)} | self._given(dataset)
            grid = self._grid(dataset, labels, candidate_values, FACTORS)
        tolerance = {"tol": _ROUGH_TOL} if is_large else {}
        inputs = [FitInputs(self._learner(point | tolerance), dataset, labels) for point in grid]
        pairs = zip(grid, compute_held_out_values(inputs, folds, self.n_jobs), strict=True)
        return [Trial(point, values, is_large and labels.are_signs) for point, values in pairs]

    def _create_small_grid(self, dataset: Dataset, labels: Labels) -> list[Parameters]:
        """Return the few candidates that are tried on many rows."""
        given = self._given(dataset)
        grid = self._grid(dataset, labels, given, FEW_FACTORS)
        is_default_graph = not (
            given.keys() - {"C", "gamma", "extra_terms"} or dataset.adjacency or dataset.views
        )
        if is_default_graph and dataset.X is not None and dataset.n_rows <= _MOST_ROWS_SQUARED:
            grid.append(first_of(given) | squared_candidate(grid[0]))
        if "gamma_i" not in given and dataset.X is not None and self.kernel != "precomputed":
            grid.append(first_of(given) | self._best_without_graph(dataset, labels))
        return grid

    def _grid(
        self,
        dataset: Dataset,
        labels: Labels,
        given: dict[str, list[Any]],
        factors: Sequence[tuple[float, float]],
    ) -> list[Parameters]:
        """Return each combination of the given values, with multiples of its default weights."""
        grid, weights = [], ("gamma_a", "gamma_i")
        for others in combinations_of({k: v for k, v in given.items() if k not in weights}):
            learner, defaults = self._learner(others), dict.fromkeys(weights, np.nan)
            if given.keys() & weights != set(weights):
                defaults = learner._prepare(dataset, labels).arguments  # noqa: SLF001 (our own)
            grid += [each | others for each in scaled_weights(given, defaults, factors)]
        return grid

    def _best_without_graph(self, dataset: Dataset, labels: Labels) -> Parameters:
        """Return the best parameters at γ_I = 0, by the closed form on the labelled rows alone."""
        order = np.random.default_rng(0).permutation(dataset.label_order(labels))
        alone, few = dataset.labeled_only(labels.at(np.sort(order[:_MOST_LABELS])))
        plain = {"gamma_i": 0, "graph": None, "regularizer": Laplacian(), "extra_terms": None}
        gammas, n_folds = widths(self, dataset), min(self.n_folds, _MOST_FOLDS)
        search = with_parameters(self, gamma=gammas, n_folds=n_folds, **plain)
        found = search._search(alone, few)[0]  # noqa: SLF001 (a copy of self)
        best = {k: v for k, v in found["best_params_"].items() if k not in ("graph", "regularizer")}
        if self.gamma_a is None and "gamma_a" in best:
            # The best ridge, l·γ_A, hardly depends on the number l of labels, so it is kept.
            best["gamma_a"] *= alone.n_rows / len(order)
        return best

    def _learner(self, parameters: Parameters) -> KernelLearner:
        """Return the plain learner with these parameters, and with ours that are not searched."""
        names = {field.name for field in fields(self._LEARNER)} - set(self._SEARCHED)
        fixed = {name: getattr(self, name) for name in names}
        return self._LEARNER(**fixed | clone(parameters, safe=False))

    def _given(self, dataset: Dataset) -> dict[str, list[Any]]:
        """Return the candidates for each searched parameter that is not left to the default."""

        def terms(value: Any) -> list[Any]:
            return [k for each in as_list(value) for k in term_candidates(each, dataset.n_rows)]

        values = {name: getattr(self, name, None) for name in self._SEARCHED}
        given = {name: terms(value) for name, value in values.items() if value is not None}
        extra = {name: terms(each) for name, each in self._named_terms("extra_terms").items()}
        return given | ({"extra_terms": combinations_of(extra)} if extra else {})

    def _check_parameters(self, dataset: Dataset) -> None:
        recipe = get_graph_recipe(self, dataset)
        if isinstance(self.kernel, GraphKernel) and uses_labels(self.kernel, self.graph, recipe):
            raise ValueError(
                "This kernel is made from a graph that has seen the labels, so none can be held "
                "out of it. Use LabeledSearchCV, which builds it anew in each fold."
            )
        for name in ("C", "gamma_a", "gamma_i"):
            for value in self._given(dataset).get(name, ()):
                check_number(name, value, positive=name != "gamma_i")

    def _is_large(self, dataset: Dataset) -> bool:
        """Whether there are too many rows for the closed forms, which factorise a dense matrix."""
        is_exact = dataset.X is not None and not is_low_rank(dataset, self.kernel, self.rank)
        return dataset.n_rows > EXACT_ROWS and not is_exact

    def _folds(self, dataset: Dataset, labels: Labels, most: int) -> list[Fold]:
        count = min(check_count("n_folds", self.n_folds, minimum=2), most)
        if dataset.groups is not None:
            count = max(2, min(count, len(np.unique(dataset.groups[labels.rows]))))
        return folds_of(count, dataset, labels, self.kernel == "precomputed", self.random_state)


def _listed(job: Callable[[Setting], Iterable[Outcome]], setting: Setting) -> list[Outcome]:
    return list(job(setting))


def _with_search(found: dict[str, Any], held_out: Floats, fit: Fit) -> Fit:
    """Return the best learner's fit, with its held-out values and the attributes of the search."""
    assert fit.inputs is not None
    best = fit.inputs.estimator
    if getattr(best, "self_training", 0):  # The trials ran without it, on another scale.
        fit.finish_refits()
    elif fit.inputs.labels.are_signs:
        # A classifier calibrates on the winner's held-out values, since a new search in each fold
        # would give values on another scale. A regressor does search in each fold: the winner's
        # errors are the least of many, and would make its intervals too narrow.
        fit = replace(fit, held_out=held_out)
    warn_of(fit.diagnostics)
    own = found | {"best_estimator_": fitted_estimator(best, stored_fit(fit))}
    return replace(fit, attributes={**fit.attributes, **own})
