"""What regression adds to a learner."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from lapmcm._inputs import Labels, check_labels, read_regression_targets
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.estimators._predicting import PredictingEstimator
from lapmcm.fitting import Fit, fit_of
from lapmcm.postprocessing import half_widths, target_quality


@dataclass(kw_only=True, repr=False, eq=False)
class Regressor(RegressorMixin, PredictingEstimator):
    """A learner of one real target, or of several."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def predict(self, X: Any, *, links: Any = None) -> Floats:
        """Return the prediction for each row.

        X holds any rows, or their kernel with the training rows. None stands for the training rows
        of a model that was fitted without features. After a fit on a given graph, ``links`` holds
        the m × n weights of the edges from m new nodes to the training nodes, in any form
        that :meth:`lapmcm.LapRLS.predict` takes.
        """
        return fit_of(self).decoder(self._decisions(X, links))

    def predict_interval(self, X: Any, level: float = 0.9, *, links: Any = None) -> Floats:
        """Return for each row an interval that holds its target with this probability.

        The intervals are conformal, from the held-out errors of the labels, which must be a random
        sample. With too few labels for the level (under 9 for 0.9) they are infinite. They widen
        where a row is farther from all labels than any label is from the next. Those of
        :class:`AutoRegressor` follow its transform of a skewed target, and keep a positive one so.

        Returns
        -------
        ndarray of shape (n_rows, 2) or (n_rows, n_targets, 2)
            The lower and the upper ends.
        """
        fit = fit_of(self)
        widths = half_widths(*transform_held_out(fit), level)

        def intervals(rows: Matrix | None, links: Sparse | None) -> Floats:
            centres = fit.decoder.transform_targets(fit.values(rows, links))
            factors = fit.remoteness(rows, links).clip(1, 1e100)
            reach = np.outer(factors, widths).reshape(centres.shape)
            ends = map(fit.decoder.restore_targets, (centres - reach, centres + reach))
            return np.stack(list(ends), axis=-1)

        return self._on_rows(intervals, X, links)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, links: Any = None) -> float:
        """Return R² on the labelled ones of any rows, given as in :meth:`fit`.

        With several targets it is their mean R², each on its known entries.
        """
        predictions, y, sample_weight = self._paired(X, y, sample_weight, links)
        labels = read_regression_targets(
            y, len(predictions), sample_weight, fit_of(self).decoder.unlabeled
        )
        return mean_r2(predictions.reshape(len(predictions), -1)[labels.rows], labels)

    def _label_quality(self, fit: Fit) -> Floats:
        return target_quality(*transform_held_out(fit))

    def _read_labels(self, y: Any, n_rows: int, sample_weight: Any) -> Labels:
        labels = read_regression_targets(y, n_rows, sample_weight, self.unlabeled).checked()
        check_labels(y, self.unlabeled, classes=False, counted=labels.mask)
        return labels


def transform_held_out(fit: Fit) -> tuple[Floats, Labels]:
    """Return the held-out predictions and the labels, on the scale where errors are measured."""
    transform = fit.decoder.transform_targets
    labels = fit.labels
    return transform(fit.held_out_values()), replace(labels, values=transform(labels.values))


def mean_r2(predictions: Floats, labels: Labels) -> float:
    """Return the mean R² of the targets, given the predictions at the labelled rows."""
    scores = [
        r2_score(truth, predictions[positions, column], sample_weight=known.weights)
        for columns, positions, known in labels.group_columns()
        for column, truth in zip(columns, known.values.T, strict=True)
        if len(positions)
    ]
    return float(np.mean(scores))
