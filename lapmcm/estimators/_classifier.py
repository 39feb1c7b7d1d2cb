"""What classification adds to a learner."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from lapmcm._inputs import (
    Labels,
    check_labeled,
    check_no_marker_as_text,
    has_label_sets,
    in_one_spelling,
    is_automatic,
    read_class_targets,
    read_label_sets,
    read_labels,
    read_multilabel_targets,
    read_weights,
    spelling,
)
from lapmcm._utils import Floats, Mask, check_choice, check_count, warn_of
from lapmcm.data import Dataset
from lapmcm.estimators._base import label_attributes
from lapmcm.estimators._predicting import PredictingEstimator
from lapmcm.exceptions import UnreachedWarning
from lapmcm.fitting import Fit, FitInputs, fit_model, fit_of
from lapmcm.graph import Graph
from lapmcm.postprocessing import (
    OffsetTrace,
    check_class_weight_has_effect,
    class_label_quality,
    compute_centring_offsets,
    compute_class_thresholds,
    find_cut_offsets,
    find_share_offsets,
    least_probability,
    prior_shares,
    run_self_training,
    uncertainty,
)
from lapmcm.solvers import Result

#: The weight of a pseudo-label, as a share of the mean label's.
PSEUDO_LABEL_WEIGHT = 0.1


@dataclass(kw_only=True, repr=False, eq=False)
class Classifier(ClassifierMixin, PredictingEstimator):
    """A learner of any number of classes, one against the rest; or of several labels a row."""

    class_weight: dict[Any, float] | str | None = None
    class_prior: Any = None
    balance: bool | str = "auto"
    self_training: int = 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @property
    def overruled_(self) -> Mask:
        """Which training rows have a label, and another class in ``transduction_``."""
        labels = fit_of(self).labels
        overruled, found = labels.mask, self.transduction_[labels.rows]
        if labels.codes is None or labels.classes is None:
            overruled[labels.rows] = _contradicts(found, labels.values)
        else:
            overruled[labels.rows] = found != labels.classes[labels.codes]
        return overruled

    def decision_function(self, X: Any, *, links: Any = None) -> Floats:
        """Return f + b: a column a class, or for two classes one value, positive for the second."""
        return self._decisions(X, links)

    def predict_proba(self, X: Any, *, links: Any = None) -> Floats:
        """Return a probability for each row and class or label, in the order of ``classes_``.

        It is a softmax of the decision values. Unless the fit has held out labels itself, the first
        call sets its temperature, by up to five rough fits without some of them.

        Notes
        -----
        The temperature is the likeliest on held-out labels, under a prior that follows the spread
        of the decision values. The prior alone sets it with fewer than six labels, with a single
        label in most classes, or if the model cannot be refitted because it has views or a
        precomputed X. Fit such a model in ``LabeledSearchCV``, whose grid may be empty.

        Where a row is farther from all labels than any label is from the next, by paths along the
        graph, the probabilities fall toward ``class_prior`` or the labels' class shares. The
        likeliest class of such a row may differ from the one that :meth:`predict` gives.
        """
        return self._on_rows(fit_of(self).probabilities, X, links)

    def predict_set(
        self, X: Any, level: float = 0.9, *, per_class: bool = False, links: Any = None
    ) -> Mask:
        """Return for each row which classes are in a set that holds its own with this probability.

        The sets are conformal, from the held-out probabilities of the labels, which must be a
        random sample. A set may be empty. With too few labels for the level, it has every class.
        With several labels a row, it holds all of them.

        The level holds on average over the rows and the draws of the labels. It takes at least 9
        labels for 0.9, and 19 for 0.95. Rows from :meth:`suggest_labels` are no random sample, and
        nor are equal numbers of labels from unequal classes.

        With ``per_class=True`` the level holds within every class, however rare. Each class has its
        own threshold, from its own labels, which need only be a random sample of that class. A
        class with too few labels for the level is in every set. With several labels a row, the
        level holds for each label among the rows that have it. ``balance="auto"`` may shift the
        held-out fits and the final one differently, which can cost a rare class a few points.

        Returns
        -------
        ndarray of bool, of shape (n_rows, n_classes)
        """
        fit = fit_of(self)
        if per_class not in (True, False):
            raise ValueError(f"per_class must be True or False; got {per_class!r}.")
        if per_class:
            held_out = self._compute_class_set_probabilities(fit)
            thresholds = compute_class_thresholds(held_out, fit.labels, level)
        else:
            thresholds = least_probability(fit.held_out_probabilities(), fit.labels, level)
        return self.predict_proba(X, links=links) >= thresholds

    def _compute_class_set_probabilities(self, fit: Fit) -> Floats:
        """Return the labels' held-out probabilities that calibrate the sets within each class."""
        return fit.held_out_probabilities()

    def predict(self, X: Any, *, links: Any = None) -> NDArray[Any]:
        """Return the class of each row, or a 0/1 matrix of its labels if it may have several.

        X holds any rows, or their kernel with the training rows. None stands for the training rows
        of a model that was fitted without features. After a fit on a given graph, ``links`` holds
        the m × n weights of the edges from m new nodes to the training nodes.

        Notes
        -----
        ``links`` may be an array, a sparse matrix, or a frame whose columns name some of the
        training nodes. It may also list edges from a new node, numbered from 0 or named in the
        index of X, to a training node. Edges among the new nodes are not used.

        A new node gets the weighted mean of its neighbours' decision values and of the kernel's own
        value, which counts as one more edge. A node without edges is left to its features. Learners
        without a kernel, and the kernels of the graph, put the links in the place of a row's
        nearest neighbours.
        """
        return fit_of(self).decoder(self._decisions(X, links))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, links: Any = None) -> float:
        """Return the accuracy on the labelled ones of any rows, given as in :meth:`fit`.

        Of several labels, all that are known must be right.
        """
        predictions, y, sample_weight = self._paired(X, y, sample_weight, links)
        decoder = fit_of(self).decoder
        if is_automatic(marker := decoder.unlabeled):
            # The rows at hand may hold only some classes, so the fit decides what −1 means.
            names = self.classes_ if decoder.answers is None else decoder.answers
            marker = [] if spelling(-1) in map(spelling, names.tolist()) else -1
        if y.ndim == 2:
            labels = read_multilabel_targets(y, len(predictions), sample_weight, marker)
            is_wrong = _contradicts(predictions[labels.rows], labels.values)
            return float(np.average(~is_wrong, weights=labels.weights))
        if decoder.answers is not None:
            return _score_label_sets(predictions == 1, self.classes_, y, sample_weight, marker)
        if has_label_sets(y):
            raise ValueError("y lists several labels a row, and the fit had one class for each.")
        labeled, truth = read_labels(y, marker, classes=True)
        check_labeled(labeled, len(predictions))
        if marker is not None:
            truth = in_one_spelling(truth, self.classes_)
            check_no_marker_as_text(truth[~np.isin(truth, self.classes_)])
        weights = read_weights(sample_weight, len(labeled))[labeled]
        return accuracy_score(truth, predictions[labeled], sample_weight=weights)

    def _label_quality(self, fit: Fit) -> Floats:
        return class_label_quality(fit.held_out_probabilities(), fit.labels)

    def _importance(self, fit: Fit) -> Floats:
        if fit.decoder.answers is not None:  # A row is as unsure as its least sure label.
            return uncertainty(np.abs(fit.decisions).min(axis=1))
        return uncertainty(fit.decisions)

    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels:
        labels = read_class_targets(y, n_rows, sample_weight, self.unlabeled, self.class_weight)
        prior_shares(self.class_prior, labels)  # Refuse a wrong class_prior before the solve.
        return labels

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        round_count = check_count("self_training", self.self_training, minimum=0)
        if round_count == 0:
            return self._learn_once(dataset, labels, warm_start)
        if labels.codes is None:
            raise ValueError("self_training needs one class a row, and y has several labels.")
        # The prior is fixed as numbers, or else "labels" would count the pseudo-labels too.
        shares = prior_shares(self.class_prior, labels)
        inputs = FitInputs(self, dataset.for_many_fits(), labels)
        inputs = inputs.with_parameters(self_training=0, class_prior=shares)

        def refit(round_labels: Labels) -> tuple[Fit, Floats]:
            fit = fit_model(replace(inputs, labels=round_labels), warm_start)
            return fit, fit.decisions

        schedule = [shares] * round_count
        fit, _ = run_self_training(
            refit, refit(labels), dataset, labels, schedule, PSEUDO_LABEL_WEIGHT
        )
        warn_of(fit.diagnostics, ignored=(UnreachedWarning,))
        attributes = {**fit.attributes, **label_attributes(labels, fit.attributes["graph_"])}
        attributes["guessed_"] = fit.attributes["labeled_"] & ~labels.mask
        return replace(fit, labels=labels, attributes=attributes)

    def _compute_offsets(self, decisions: Floats, labels: Labels, graph: Graph) -> Floats:
        offsets = [
            self._compute_class_offsets(decisions[:, :, columns], group_labels, graph, shares)
            for columns, group_labels, shares in self._list_offset_groups(labels)
        ]
        return np.hstack(offsets)

    def _list_offset_groups(self, labels: Labels) -> Iterator[tuple[slice, Labels, Floats | None]]:
        """Yield each group of columns whose classes exclude each other, its labels and shares."""
        shares = prior_shares(self.class_prior, labels)
        if labels.answers is None:
            yield slice(None), labels, shares
            return
        for column in range(labels.values.shape[1]):
            pair = None if shares is None else np.array([1 - shares[column], shares[column]])
            yield slice(column, column + 1), labels.to_binary_labels(column), pair

    def _compute_class_offsets(
        self,
        decisions: Floats,
        labels: Labels,
        graph: Graph,
        shares: Floats | None,
        trace: OffsetTrace | None = None,
    ) -> Floats:
        if shares is not None:
            return find_share_offsets(decisions, shares, trace)
        if self.balance not in (True, False):
            check_choice("balance", self.balance, ("auto",))
            return find_cut_offsets(decisions, labels, graph, trace)
        if self.balance:
            return compute_centring_offsets(decisions, labels, trace)
        return np.zeros_like(decisions[:, 0])

    def _check_decisions(self, decisions: Floats, labels: Labels) -> None:
        if self.class_weight is not None and self.class_prior is None:
            check_class_weight_has_effect(decisions, labels)


def _score_label_sets(
    predictions: Mask, classes: NDArray[Any], y: NDArray[Any], sample_weight: Any, marker: Any
) -> float:
    """Return the share of the labelled rows whose predicted labels are exactly those in y."""
    is_labeled, indicators, names = read_label_sets(y, marker)
    check_labeled(is_labeled, len(predictions))
    names = names if marker is None else in_one_spelling(names, classes)
    matches = names.astype(object)[:, None] == classes.astype(object)
    has_unseen_label = indicators[:, ~matches.any(axis=1)].any(axis=1)
    is_right = (indicators @ matches == predictions).all(axis=1) & ~has_unseen_label
    weights = read_weights(sample_weight, len(y))
    return float(np.average(is_right[is_labeled], weights=weights[is_labeled]))


def _contradicts(predictions: NDArray[Any], signs: Floats) -> Mask:
    """Return which rows are wrong in a label that is known."""
    return (np.where(predictions == 1, 1, -1) == -signs).any(axis=1)
