"""The candidates of a grid search, each fitted and scored without each fold."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import groupby
from typing import Any

from numpy.typing import NDArray

from lapmcm._inputs import Labels, as_array, read_labels
from lapmcm._utils import Indices
from lapmcm.data import Dataset
from lapmcm.fitting import Candidate, FitInputs, Fold, FoldFit, fitted_estimator
from lapmcm.model_selection._scoring import LazyModel, Scorers, compute_default_scores
from lapmcm.model_selection._shared_rows import SharedRows, Steps, assembled, earlier_steps


@dataclass(frozen=True)
class Experiment:
    """What is the same for all candidates."""

    rows: SharedRows
    y: Any
    #: The inputs of the estimator as it was given, whose labels all candidates are scored on.
    inputs: FitInputs
    #: None for the default score, which is computed later for all candidates at once.
    scorers: Scorers | None
    verbose: int

    def hide_in_y(self, hidden: Indices) -> NDArray[Any]:
        """Return y with these rows marked as unlabelled, for the earlier steps of a pipeline."""
        y = as_array(self.inputs.dataset.order.ordered(self.y, "y")).copy()
        are_classes = self.inputs.labels.are_signs
        marker = vars(self.inputs.estimator)["unlabeled"]
        is_known = read_labels(y, marker, classes=are_classes)[0]
        if is_known.ndim == 1 and not is_known.all():
            y[hidden] = y[~is_known][0]
        elif y.ndim == 1 and y.dtype.kind == "i" and are_classes and y.min() >= 0:
            y[hidden] = -1
        else:
            y = y.astype(float if y.dtype.kind in "biuf" else object)
            y[hidden] = None
        return y

    def get_labels(self, rows: Indices) -> Labels:
        """Return the labels of these rows. A candidate's class weights do not affect its score."""
        labels = self.inputs.labels
        return labels.at(labels.positions(rows)).drop_class_weights()


@dataclass(frozen=True)
class SearchCandidate(Candidate):
    """An estimator or a pipeline, none of whose steps sees the labels that it is scored on."""

    estimator: Any
    experiment: Experiment
    #: A pipeline's earlier steps, by fold number, kept until that fold is scored.
    steps: dict[int, Steps] = field(default_factory=dict)

    def generate_jobs(self, folds: Sequence[Fold]) -> Iterator[tuple[FitInputs, Sequence[Fold]]]:
        experiment = self.experiment
        if not earlier_steps(self.estimator):
            yield self.inputs, folds
            return

        def read_fold(fold: Fold) -> Dataset:
            y = experiment.hide_in_y(fold.hidden)
            self.steps[fold.number], dataset = experiment.rows.read(self.estimator, experiment.y, y)
            return dataset

        # Steps that ignore the labels give every fold the same data set.
        for dataset, dataset_folds in groupby(folds, read_fold):
            yield replace(self.inputs, dataset=dataset), list(dataset_folds)

    def score(self, fold: Fold, fold_fit: FoldFit) -> Mapping[str, float]:
        experiment = self.experiment
        steps = self.steps.pop(fold.number, [])
        if experiment.scorers is None and not experiment.verbose:
            return {}
        labels = experiment.get_labels(fold.tested)
        if experiment.scorers is None:
            scores = {"score": compute_default_scores(fold_fit.predictions[None], labels)[0]}
        else:
            get_fit = cache(fold_fit.create_fit)

            def create_model() -> Any:
                last_step = fitted_estimator(self.inputs.estimator, get_fit())
                return assembled(self.estimator, steps, last_step)

            scores = experiment.scorers(
                LazyModel(self.estimator, self.inputs.labels.names, cache(create_model)),
                experiment.rows.at(fold.tested),
                labels,
                fold_fit.decisions,
                fold_fit.predictions,
                lambda: get_fit().training_probabilities(fold.tested),
            )
        if experiment.verbose:
            text = ", ".join(f"{name} {score:.4g}" for name, score in scores.items())
            print(f"[lapmcm] {self.inputs.estimator!r}: {text}", flush=True)
        return scores

    def get_kernel_key(self) -> list[Any]:
        return [earlier_steps(self.estimator), super().get_kernel_key()]
