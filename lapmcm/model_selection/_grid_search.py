"""The one search: candidates × folds as a batch, their scores, and the refit of the winner."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import ParameterGrid
from sklearn.utils import get_tags

from lapmcm._utils import Fingerprint, Floats, collecting, fingerprint
from lapmcm.data import Dataset, get_dataset_key
from lapmcm.fitting import (
    Fit,
    FitInputs,
    Fold,
    FoldResult,
    arrange_by_label,
    fit_many,
    fit_out_of_fold,
    is_kernel_label_free,
    with_parameters,
)
from lapmcm.model_selection._candidates import Experiment, SearchCandidate
from lapmcm.model_selection._results import (
    best_candidate,
    ranks,
    results_table,
    search_attributes,
    sort_key,
)
from lapmcm.model_selection._scoring import Scorers, compute_default_scores, mean_loss
from lapmcm.model_selection._shared_rows import (
    SharedRows,
    Staged,
    create_candidate_model,
    earlier_steps,
    has_our_fit,
    last_step,
)
from lapmcm.model_selection._split import adapt_fold_count, folds_of

#: Estimators of one class that agree in these read the same labels from y.
LABEL_PARAMETERS = ("unlabeled", "class_weight", "class_prior")
#: Searches on the same rows run together until they have this many candidates.
MAX_JOINT_CANDIDATES = 500


class SearchParameters(Protocol):
    """The parameters of :class:`LabeledSearchCV`."""

    estimator: Any
    param_grid: Any
    cv: Any
    scoring: Any
    refit: bool | str | Callable[[dict[str, Any]], int]
    n_jobs: int | None
    verbose: int


def run_searches(
    parameters: SearchParameters,
    rows: SharedRows,
    label_sets: Iterable[Any],
    sample_weight: Any = None,
    can_share: Callable[[Any], bool] = has_our_fit,
) -> Iterator[dict[str, Any]]:
    """Yield the fitted attributes of a search for each y in ``label_sets``.

    The searches are one batch, unless the labels change the kernel or the graph. A best estimator
    for which ``can_share`` is false is fitted by its own ``fit``.
    """
    remaining = (_Search(parameters, rows, y, sample_weight) for y in label_sets)
    for first in remaining:
        searches = [first]
        if (second := next(remaining, None)) is not None:
            if not first.can_join_others():
                for search in chain([first, second], remaining):
                    yield from _run_together([search], parameters, can_share)
                return
            searches += [second, *islice(remaining, MAX_JOINT_CANDIDATES // len(first.grid))]
        yield from _run_together(searches, parameters, can_share)


def _run_together(
    searches: list["_Search"], parameters: SearchParameters, can_share: Callable[[Any], bool]
) -> Iterator[dict[str, Any]]:
    candidates = [candidate for search in searches for candidate in search.candidates]
    results = iter(fit_out_of_fold(candidates, parameters.n_jobs))
    tables = [search.select_best(list(islice(results, len(search.grid)))) for search in searches]
    if parameters.refit is False:
        yield from tables
        return
    winners = [search.stage_best() for search in searches if can_share(search.best_model)]
    fits = zip(winners, fit_many(winner.inputs for winner in winners), strict=True)
    for search, table in zip(searches, tables, strict=True):
        if can_share(search.best_model):
            winner, fit = next(fits)
            yield table | {"best_estimator_": winner.model(search.add_held_out_values(fit))}
        else:
            yield table | {"best_estimator_": search.fit_best_alone()}


class _Search:
    """The search on one y."""

    def __init__(
        self, parameters: SearchParameters, rows: SharedRows, y: Any, sample_weight: Any
    ) -> None:
        self._parameters = parameters
        self._sample_weight = sample_weight
        estimator = parameters.estimator
        self.grid = list(ParameterGrid(parameters.param_grid))
        self._models = [create_candidate_model(estimator, point) for point in self.grid]
        with collecting():  # The best candidate's fit warns of its input.
            base_inputs = rows.staged(estimator, y, sample_weight).inputs
            self._inputs = _read_inputs_once(
                self._models, rows, base_inputs.dataset, y, sample_weight
            )
        _check_graph_is_built(estimator, self._models, base_inputs.dataset)
        scorers = None
        if parameters.scoring is not None:
            scorers = Scorers.read(base_inputs.estimator, parameters.scoring, base_inputs.labels)
        self._experiment = Experiment(rows, y, base_inputs, scorers, parameters.verbose)
        cv = adapt_fold_count(
            parameters.cv, base_inputs.dataset, base_inputs.labels, has_scorer=bool(scorers)
        )
        is_pairwise = get_tags(estimator).input_tags.pairwise
        self._folds = folds_of(cv, base_inputs.dataset, base_inputs.labels, is_pairwise)

        # Each fit starts from the one before it, so their order must not follow the grid's.
        self._order = sorted(range(len(self.grid)), key=lambda index: sort_key(self.grid[index]))
        self.candidates = [
            SearchCandidate(self._inputs[index], self._folds, self._models[index], self._experiment)
            for index in self._order
        ]

    @property
    def best_model(self) -> Any:
        """The unfitted winner."""
        return self._models[self._best_index]

    def can_join_others(self) -> bool:
        """Return whether a search on other labels has the same kernels and graphs."""
        return not any(map(earlier_steps, self._models)) and all(
            map(is_kernel_label_free, self._inputs)
        )

    def select_best(self, ordered_results: list[list[FoldResult]]) -> dict[str, Any]:
        """Return the table and the winner, given the results of ``candidates``."""
        parameters = self._parameters
        results = [ordered_results[index] for index in np.argsort(self._order)]
        by_fold = _collect_scores(self._experiment, self._folds, results)
        losses = _compute_losses(self._experiment, self._folds, self._inputs, results)
        means = {name: scores.mean(axis=1) for name, scores in by_fold.items()}
        table = {"mean_test_loss": losses} | results_table(self.grid, means, by_fold)
        refit = parameters.refit
        metric = refit if isinstance(refit, str) and len(means) > 1 else next(iter(means))
        if metric not in means:
            raise ValueError(f"refit={refit!r}, and the scorers are {list(means)}. Name one.")
        criteria = [means[metric], -losses]
        if parameters.scoring is None and is_classifier(parameters.estimator):
            criteria.reverse()
            table["rank_test_score"] = ranks(-losses)
        best_index = refit(table) if callable(refit) else best_candidate(self.grid, *criteria)
        self._best_index = int(best_index)
        self._best_values = [result.values for result in results[self._best_index]]
        return search_attributes(table, self._best_index, metric)

    def stage_best(self) -> Staged:
        """Return the winner up to the fit of its last step."""
        experiment = self._experiment
        return experiment.rows.staged(self.best_model, experiment.y, self._sample_weight)

    def fit_best_alone(self) -> Any:
        """Return the winner after its own ``fit``."""
        experiment = self._experiment
        return experiment.rows.fitted(self.best_model, experiment.y, self._sample_weight)

    def add_held_out_values(self, fit: Fit) -> Fit:
        """Return the winner's fit with its values from the folds, unless it has its own."""
        if fit.held_out is not None:
            return fit
        labels = self._inputs[self._best_index].labels
        return replace(fit, held_out=arrange_by_label(labels, self._folds, self._best_values))


def _check_graph_is_built(estimator: Any, models: list[Any], dataset: Dataset) -> None:
    """Raise if the candidates change the default graph, which a given adjacency replaces."""
    graphs = [last_step(model).graph for model in models]
    if dataset.adjacency is not None and last_step(estimator).graph is None and any(graphs):
        raise ValueError(
            f"param_grid sets graph to {next(filter(None, graphs))!r}, which has no effect because "
            "fit got an adjacency. Remove the graph's parameters from param_grid, or the adjacency."
        )


def _read_inputs_once(
    models: list[Any], rows: SharedRows, dataset: Dataset, y: Any, sample_weight: Any
) -> list[FitInputs]:
    """Return each model's inputs. Those that read X and y alike share them, and so their masks.

    A pipeline gets ``dataset``, which each fold replaces.
    """
    known: dict[Fingerprint, FitInputs] = {}
    inputs = []
    for model in models:
        learner = with_parameters(last_step(model))
        label_key = map(vars(learner).get, LABEL_PARAMETERS)
        key = fingerprint(
            [
                type(learner).__name__,
                not earlier_steps(model),
                *label_key,
                *get_dataset_key(learner),
            ]
        )
        if key not in known:
            model_dataset = dataset if earlier_steps(model) else rows.read(model, y)[1]
            known[key] = rows.inputs(model, model_dataset, y, sample_weight)
        inputs.append(FitInputs(learner, known[key].dataset, known[key].labels))
    return inputs


def _collect_scores(
    experiment: Experiment, folds: list[Fold], results: list[list[FoldResult]]
) -> dict[str, Floats]:
    """Return each metric as candidates × folds."""
    if experiment.scorers is not None:
        return {
            name: np.array([[result.scores[name] for result in row] for row in results], float)
            for name in results[0][0].scores
        }
    scores = [
        compute_default_scores(
            np.array([result.predictions for result in fold_results]),
            experiment.get_labels(fold.tested),
        )
        for fold, *fold_results in zip(folds, *results, strict=True)
    ]
    return {"score": np.column_stack(scores)}


def _compute_losses(
    experiment: Experiment,
    folds: list[Fold],
    inputs: list[FitInputs],
    results: list[list[FoldResult]],
) -> Floats:
    """Return each candidate's squared error over all folds, in which classes are ±1.

    It is NaN for one that lacks a class, to which it gives a weight of 0.
    """
    labels = experiment.get_labels(np.concatenate([fold.tested for fold in folds]))
    values = np.full((len(inputs), *labels.values.shape), np.nan)
    for index, (candidate_inputs, row) in enumerate(zip(inputs, results, strict=True)):
        candidate_classes = candidate_inputs.labels.classes
        if labels.classes is None or np.array_equal(np.asarray(candidate_classes), labels.classes):
            values[index] = np.concatenate([result.values for result in row])
    return mean_loss((values - labels.values) ** 2, labels)
