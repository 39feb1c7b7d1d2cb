"""AutoRegressor."""

from dataclasses import replace

import numpy as np

from lapmcm._inputs import Labels, preview, squeeze_columns
from lapmcm._linalg import threads_for
from lapmcm._utils import Floats, Matrix, Sparse, check_count
from lapmcm.data import Dataset
from lapmcm.estimators._docs import documented
from lapmcm.estimators._regressor import Regressor, mean_r2
from lapmcm.estimators.auto._average import Average
from lapmcm.estimators.auto._base import SHARED_DOCS, AutoEstimator
from lapmcm.estimators.auto._sampling import sample_regression_members
from lapmcm.estimators.auto._targets import create_decoder, create_transform, transform_labels
from lapmcm.fitting import Fit
from lapmcm.solvers import Result


@documented
class AutoRegressor(AutoEstimator, Regressor):
    __doc__ = f"""The regressor to start with: it takes a table, a given graph, or both.

    It draws many kernels from their posterior given the labels, fits :class:`LapRLSRegressor` in
    them, and averages the predictions. Each step is a certified solve.

    A skewed target is fitted on a shifted logarithmic scale, if that lowers the held-out errors.
    Predictions and intervals stay positive if the labels are positive and skewed to the right. A
    label that lies far from what the others predict is left out of the fit.

    Attributes
    ----------
    held_out_score_ : float
        The leave-one-out R² on all labels, or NaN.
    curvature_ : ndarray of shape (n_targets,)
        The logarithm of the ratio of the transform's slopes at the least and the greatest label.
        It is 0 without a transform. ``dual_coef_`` and ``intercept_`` are on the transformed scale.
    outliers_ : ndarray of shape (n_samples,) or (n_samples, n_targets)
        Whether a training row's label was left out as wrong.{SHARED_DOCS}"""

    n_kernels: int = 384  # Real values tell kernels apart more sharply than classes do.

    def _learn(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        step_count = check_count("n_kernels", self.n_kernels)
        with threads_for(dataset.n_rows):
            kernels = self._create_kernels(dataset, labels)
            order = dataset.label_order(labels)
            members, curvature, is_outlier = sample_regression_members(
                kernels, labels, order, step_count
            )
            transform = create_transform(np.where(is_outlier, np.nan, labels.values), curvature)
            transformed, keep_mask = transform_labels(labels, transform.apply, is_outlier)
            average = Average.fit(kernels, members, transformed, self.tol)
            graph = self._graph(dataset, labels, dataset.graph_source(labels))
            predictor = average.predictor()
            held_out = np.full(labels.values.shape, np.nan)
            held_out[keep_mask] = average.held_out()

        decoder = create_decoder(self.unlabeled, transform, transformed, held_out[keep_mask])
        # The fit has not seen the outliers, so its own values are their held-out ones.
        decisions = predictor.decisions[labels.rows].reshape(held_out.shape)
        held_out = decoder(np.where(is_outlier, decisions, held_out))
        outliers = np.zeros((labels.n_rows, len(curvature)), dtype=bool)
        outliers[labels.rows] = is_outlier
        attributes = self._attributes(dataset, average) | {
            "members_": average.members,
            "ridge_": average.ridge,
            "held_out_": held_out,
            "held_out_score_": np.nan if np.isnan(held_out).all() else mean_r2(held_out, labels),
            "results_": average.results,
            "curvature_": curvature,
            "outliers_": squeeze_columns(outliers),
        }
        fit = self._make_fit(dataset, labels, graph, attributes, predictor, decoder)
        return replace(fit, held_out=held_out)

    def _influence(
        self, fit: Fit, rows: Matrix | None, links: Sparse | None, found: Floats
    ) -> None:
        assert fit.predictor is not None
        labels = fit.labels
        is_outlier = self.outliers_[labels.rows].reshape(labels.values.shape)
        transformed, keep_mask = transform_labels(labels, fit.decoder.transform_targets, is_outlier)
        changes = np.zeros((len(found), *labels.values.shape))
        changes[:, keep_mask] = self._compute_influence(fit, transformed, rows, links, len(found))
        decisions = fit.predictor(rows, links).reshape(len(found), 1, -1)
        found[:] = (fit.decoder(decisions) - fit.decoder(decisions - changes)).reshape(found.shape)

    def _further_lines(self) -> list[str]:
        lines = []
        if self.curvature_.any():
            curvatures = ", ".join(f"{curvature:.2g}" for curvature in self.curvature_)
            lines.append(f"Target: on a shifted logarithmic scale, of curvature {curvatures}")
        if len(rows := np.unique(np.nonzero(self.outliers_)[0])):
            lines.append(f"Outliers, left out of the fit: rows {preview(rows)}")
        return lines

    def _held_out_text(self) -> str | None:
        score = self.held_out_score_
        return None if np.isnan(score) else f"R² {score:.2f} when held out"
