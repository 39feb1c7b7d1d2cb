"""LapRLS and LapMCM, with their parameters chosen from the labels."""

from collections.abc import Iterable, Iterator
from heapq import nsmallest
from operator import itemgetter
from typing import Any

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats
from lapmcm.data import Dataset
from lapmcm.estimators import LapMCM, LapRLS, LapRLSRegressor, documented
from lapmcm.fitting import Fold
from lapmcm.model_selection._results import sort_key
from lapmcm.model_selection.self_tuning._base import SelfTuning
from lapmcm.model_selection.self_tuning._deformed import LabeledKernel, Setting
from lapmcm.model_selection.self_tuning._grid import RIDGES, as_list
from lapmcm.model_selection.self_tuning._labeled_rows import (
    compute_lapmcm_decisions,
    compute_ridge_decisions,
)
from lapmcm.model_selection.self_tuning._ranking import Trial

#: LapMCM's own search runs on this many kernels, those that LapRLS finds best.
_SHORTLIST = 3
_DEFAULT_CS = (10.0, 100.0)


@documented
class LapRLSCV(SelfTuning, LapRLS):
    """:class:`LapRLS`, with the parameters of least leave-one-out squared error.

    ``gamma_a``, ``gamma_i``, ``gamma``, ``graph`` and ``regularizer`` each take a value, a list of
    candidates, or None for the default search. Every other parameter, such as ``self_training``,
    and every method applies to the best candidate.

    Notes
    -----
    With a quadratic regularizer, one Cholesky factorisation for each kernel, graph and ratio
    γ_I/γ_A reduces the candidates to small problems on the labelled rows. The defaults are:

    - ``gamma``: the widths "spread" and "neighbors", or the first alone if they are within a
      factor of two. On a given graph the name "spread" is tried beside those numbers, since it
      adds a kernel on the nodes.
    - ``graph`` and ``regularizer``: 5, 10 and 50 neighbours, with the powers 1, 2 and 5 of the
      normalised Laplacian in turn. A given graph gets all three powers and the plain Laplacian.
      A given regularizer gets all three graphs.
    - ``gamma_i``: 0, and six ratios to ``gamma_a`` that grow by factors of ten.
    - ``gamma_a``: six ridges, from 0.001 to 3 times the variance of the deformed kernel on the
      labelled rows.

    Candidates are ranked by a loss, because the accuracy on a few labels often ties. With
    ``scoring``, the loss only breaks ties, and ``cv_results_`` has no column for each split. Once
    half of a ``time_limit`` is spent, this search tries no further kernel width.

    Folds replace leave-one-out if ``fit`` gets ``groups``, or if the graph uses labels, in which
    case it is built anew in each fold. The folds do not depend on the order of the rows.

    **Other terms.** A regularizer that is not quadratic, and any ``extra_terms``, are tuned by fits
    on the folds, on the plain learner's graph. The defaults are then both widths; 0.01, 1, 100 and
    10,000 times the plain learner's ``gamma_a``; and 0, 0.01, 0.1, 1, 10 and 100 times its
    ``gamma_i``.

    **Lists inside a term.** A list in the place of a term's hyperparameter is searched too, if the
    default or the annotation of that hyperparameter is a single number or string. So a list of
    class shares is left alone. So is an array with at least half as many entries as there are rows,
    which is taken to hold a value for each node or edge.

    **Few labels.** With fewer than six labels, or a single one in most classes, nothing is
    searched, and ``best_score_`` is NaN. Each parameter takes the first value that you gave, or
    else the plain learner's default.

    **Many rows.** Above 5000 rows, with a low-rank kernel or without features, the candidates are
    fitted on at most three folds, to a gap of 0.01. A classifier's held-out decision values are
    rescaled before the loss is taken, since few labels make them tiny. Lists that you give are
    searched in full, but the defaults shrink to:

    - the plain learner's weights; 100 times both; and 1000 times its ``gamma_a``;
    - the best model without a graph, tuned on at most 1500 labelled rows, if there are features
      and you gave no ``gamma_i``;
    - up to 20,000 rows, the squared normalised Laplacian on ten neighbours, if you gave no graph,
      views, regularizer, ``gamma_a`` or ``gamma_i``.
    """

    _LEARNER = LapRLS


@documented
class LapRLSRegressorCV(SelfTuning, LapRLSRegressor):
    """:class:`LapRLSRegressor`, with the parameters of least leave-one-out squared error.

    ``gamma_a``, ``gamma_i``, ``gamma``, ``graph`` and ``regularizer`` each take a value, a list of
    candidates, or None for the default search, which :class:`LapRLSCV` describes.
    """

    _LEARNER = LapRLSRegressor

    def predict(self, X: Any, return_std: bool = False, *, links: Any = None) -> Any:
        """Return the prediction for each row, as :meth:`LapRLSRegressor.predict` does."""
        means = super().predict(X, links=links)
        return self.best_estimator_.predict(X, True, links=links) if return_std else means


@documented
class LapMCMCV(SelfTuning, LapMCM):
    """:class:`LapMCM`, with the parameters of least squared hinge loss on hidden folds of labels.

    ``C``, ``gamma_a``, ``gamma_i``, ``gamma``, ``graph`` and ``regularizer`` each take a value, a
    list of candidates, or None for the default search.

    Notes
    -----
    The search is that of :class:`LapRLSCV`, but always on folds. With a quadratic regularizer, the
    default candidates for ``C`` are 10 and 100, and the ridges are multiplied by C. If both
    ``gamma_a`` and ``gamma_i`` are None, only the three combinations of width, graph term and ratio
    γ_I/γ_A that are best for LapRLS are tried. With other terms, or in the reduced search on many
    rows, ``C`` is LapMCM's default unless you give it.
    """

    C: Any = None

    _LEARNER = LapMCM

    def _losses(self, decisions: Floats, targets: Floats) -> Floats:
        return np.maximum(1 - targets * decisions, 0) ** 2

    def _trials(self, dataset: Dataset, labels: Labels, folds: list[Fold]) -> list[Trial]:
        if self.gamma_a is not None or self.gamma_i is not None:
            return self._over_settings(self._try_all, dataset, labels, folds)
        listed = self._over_settings(self._shortlist, dataset, labels, folds)
        listed.sort(key=lambda each: (each[0], sort_key(each[1].parameters)))
        return list(self._try([kernel for _, kernel in listed[:_SHORTLIST]]))

    def _shortlist(self, setting: Setting) -> list[tuple[float, LabeledKernel]]:
        """Return the kernels on which LapRLS has the least held-out error, with that error."""
        labels = setting.validation.labels

        def error(kernel: LabeledKernel) -> float:
            fits = [
                compute_ridge_decisions(kernel, a, self.fit_intercept)
                for a, _ in kernel.weights(RIDGES)
            ]
            squares = (np.array(fits) - labels.values) ** 2
            errors = squares.sum(axis=2, where=~np.isnan(labels.values)) @ labels.weights
            return float(np.nan_to_num(errors, nan=np.inf).min())

        kernels = setting.kernels(None, None, len(setting.gram) / 2)
        return nsmallest(_SHORTLIST, ((error(each), each) for each in kernels), key=itemgetter(0))

    def _try_all(self, setting: Setting) -> Iterator[Trial]:
        return self._try(setting.kernels(self.gamma_a, self.gamma_i, len(setting.gram) / 2))

    def _try(self, kernels: Iterable[LabeledKernel]) -> Iterator[Trial]:
        fixed = {"intercept_penalty": self.intercept_penalty, "fit_intercept": self.fit_intercept}
        for kernel in kernels:
            # The loss's ridge is l/C on a kernel divided by γ_A, so γ_A follows C.
            grid = [
                {"C": C, "gamma_a": gamma_a, "gamma_i": gamma_i}
                for C in (_DEFAULT_CS if self.C is None else as_list(self.C))
                for gamma_a, gamma_i in kernel.weights([C * ridge for ridge in RIDGES])
            ]
            arguments = [fixed | {"C": point["C"], "gamma_a": point["gamma_a"]} for point in grid]
            decisions = compute_lapmcm_decisions(kernel, arguments, self.tol)
            for weights, values in zip(grid, decisions, strict=True):
                yield Trial(weights | kernel.parameters, values)
