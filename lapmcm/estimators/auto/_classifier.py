"""AutoClassifier."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._linalg import threads_for
from lapmcm._utils import Floats, Matrix, Sparse, check_count
from lapmcm.data import Dataset
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._docs import documented
from lapmcm.estimators.auto._average import Average
from lapmcm.estimators.auto._base import SHARED_DOCS, AutoEstimator
from lapmcm.estimators.auto._evidence import follow_the_graph
from lapmcm.estimators.auto._sampling import sample_class_members
from lapmcm.estimators.auto._self_training import (
    Rounds,
    is_self_training_useful,
    train_on_pseudo_labels,
)
from lapmcm.fitting import Fit
from lapmcm.graph import Graph
from lapmcm.postprocessing import (
    MAX_POOL_SIZE,
    as_batch,
    class_scores,
    find_cut_offsets,
    fit_inverse_temperature,
    matching_inverse_temperature,
    prior_inverse_temperature,
    prior_shares,
    probabilities,
)
from lapmcm.solvers import Result


@documented
class AutoClassifier(AutoEstimator, Classifier):
    __doc__ = f"""The classifier to start with: it takes a table, a given graph, or both.

    It draws many kernels from their posterior given the labels, fits :class:`LapRLS` in them, and
    averages the predictions. Where the labels follow the clusters more than any few columns, rounds
    of self-training follow. Each step is a certified solve.

    The rounds run if the common kernels have over two thirds of the weight, or if it is spread over
    more than ten columns and more than a class has labels, unless the evidence clearly favours the
    kernels without the graph. There are none from 2000 labels on, or with several labels a row.
    They leave the mean confidence of the probabilities as it was. If a few columns have the weight,
    the offset of ``balance="auto"`` replaces the rounds, provided that every held-out label is then
    classified correctly. ``self_training=0`` turns off both.

    Attributes
    ----------
    held_out_accuracy_ : float
        The leave-one-out accuracy before the rounds, or NaN.
    graph_helps_ : bool
        False if the evidence favours the kernels without the graph. There are then no rounds.
    class_shares_ : ndarray of shape (n_classes,)
        The share of the training rows that each class or label got.
    level_ : str
        What set the classes' sizes: "class_prior" if it is given, and otherwise "scores"; or
        "labels", if those are too few to hold any out and their proportions cut the graph more
        cleanly.{SHARED_DOCS}"""

    self_training: int = 3
    balance: ClassVar[bool] = False  # type: ignore[misc]

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        """Sample the kernels once. A round refits only their mean, on the rows with a label."""
        step_count = check_count("n_kernels", self.n_kernels)
        round_count = check_count("self_training", self.self_training, minimum=0)
        with threads_for(dataset.n_rows):
            kernels = self._create_kernels(dataset, labels)
            members = sample_class_members(kernels, labels, dataset.label_order(labels), step_count)
            average = Average.fit(kernels, members, labels, self.tol)
            graph = self._graph(dataset, labels, dataset.graph_source(labels))
            predictor = first = average.predictor()
            held_out = average.held_out()
            graph_helps = follow_the_graph(average.kernels, labels, dataset.label_order(labels))
            prior = prior_shares(self.class_prior, labels)
            rounds = Rounds(average, "scores" if prior is None else "class_prior", [])
            can_self_train = labels.codes is not None and len(labels.rows) < min(
                labels.n_rows, MAX_POOL_SIZE
            )
            uses_clusters = round_count > 0 and can_self_train and graph_helps
            cut_offset = 0.0
            if uses_clusters and is_self_training_useful(average, dataset):
                rounds = train_on_pseudo_labels(
                    (average, first.decisions), dataset, graph, round_count, prior, self.tol
                )
                predictor = rounds.average.predictor()
            elif uses_clusters and prior is None:
                cut_offset = _find_separating_offset(first.decisions, held_out, labels, graph)
                predictor = first.shifted(cut_offset)

        attributes = self._attributes(dataset, rounds.average) | {
            "members_": average.members,
            "ridge_": average.ridge,
            "held_out_": held_out,
            "held_out_accuracy_": _accuracy(held_out, labels),
            "graph_helps_": graph_helps,
            "level_": rounds.level,
            "results_": average.results + rounds.results,
            "guessed_": rounds.average.labels.mask & ~labels.mask,
        }
        fit = self._make_fit(dataset, labels, graph, attributes, predictor)

        is_multilabel = labels.codes is None
        shares = (fit.decisions > 0).mean(axis=0) if is_multilabel else _shares_in(fit.decisions)
        usual = prior_inverse_temperature(first.decisions, labels.mask, is_multilabel)
        held_out = held_out + cut_offset
        scale = fit_inverse_temperature(held_out, labels, usual)
        final_scale = scale
        if rounds.results:  # Pseudo-labels are no evidence, so they must not add confidence.
            before = probabilities(first.decisions, scale)
            final_scale = matching_inverse_temperature(fit.decisions, labels.mask, before)
        offset = fit.attributes["offset_"] + cut_offset
        attributes = {**fit.attributes, "class_shares_": shares, "offset_": offset}
        held_out = held_out * (scale / final_scale)
        return replace(
            fit, attributes=attributes, held_out=held_out, inverse_temperature=final_scale
        )

    def _compute_class_set_probabilities(self, fit: Fit) -> Floats:
        """Refit the sampler too, since its kernels adapt to the few labels of a rare class."""
        if fit.inputs is not None and fit.predictor is not None:
            held_out = fit.predictor.cache.lookup("refits", None, fit.inputs.held_out_decisions)
            fit = replace(fit, held_out=held_out)
        return fit.held_out_probabilities()

    def _influence(
        self, fit: Fit, rows: Matrix | None, links: Sparse | None, found: Floats
    ) -> None:
        influence = self._compute_influence(fit, fit.labels, rows, links, len(found))
        found[:] = influence.reshape(found.shape)

    def _held_out_text(self) -> str | None:
        accuracy = self.held_out_accuracy_
        return None if np.isnan(accuracy) else f"{accuracy:.1%} right when held out"

    def _further_lines(self) -> list[str]:
        reason = f", with the classes' sizes from the {self.level_}" * bool(self.guessed_.any())
        reason = reason if self.graph_helps_ else ", since the labels do not follow the graph"
        shares = ", ".join(map("{}: {:.0%}".format, self.classes_, self.class_shares_))
        return [f"Pseudo-labels: {self.guessed_.sum()}{reason}", f"Classes: {shares}"]


def _find_separating_offset(
    decisions: Floats, held_out: Floats, labels: Labels, graph: Graph
) -> Floats:
    """Return the offset of ``balance="auto"`` if it classifies all held-out labels correctly.

    Separable labels leave the threshold undetermined within their margin, so the graph chooses it.
    Classes that overlap are no clusters of the graph, and their offset is 0.
    """
    offset = squeeze_columns(find_cut_offsets(as_batch(decisions), labels, graph)[0])
    return offset if _accuracy(held_out + offset, labels) == 1 else 0.0


def _accuracy(held_out: Floats, labels: Labels) -> float:
    if np.isnan(held_out).all():
        return np.nan
    if labels.codes is None:
        return float(np.mean((np.sign(held_out) == labels.values)[~np.isnan(labels.values)]))
    return float(np.mean(class_scores(held_out).argmax(axis=1) == labels.codes))


def _shares_in(decisions: Floats) -> Floats:
    scores = class_scores(decisions)
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)
