"""The held-out decision values on which a fitted model is calibrated."""

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices
from lapmcm.fitting._fit import FitInputs
from lapmcm.fitting._folds import Fold
from lapmcm.fitting._out_of_fold import compute_held_out_values
from lapmcm.kernels import EXACT_ROWS

FOLD_COUNT = 5
LARGE_DATA_FOLD_COUNT = 3
#: The folds are solved to this gap, unless the learner's own tol is larger.
CALIBRATION_TOL = 1e-4


def compute_refit_decisions(inputs: FitInputs) -> Floats:
    """Return each label's decision values in a rough fit without it, or else NaN."""
    parameters = vars(inputs.estimator)
    inputs = inputs.for_later_work()
    if "tol" in parameters:
        inputs = inputs.with_parameters(tol=max(parameters["tol"], CALIBRATION_TOL), verbose=0)
    dataset = inputs.dataset
    order = dataset.label_order(inputs.labels, parameters.get("kernel") == "precomputed")
    fold_count = FOLD_COUNT if dataset.n_rows <= EXACT_ROWS else LARGE_DATA_FOLD_COUNT
    return compute_held_out_values([inputs], _create_folds(inputs.labels, order, fold_count))[0]


def _create_folds(labels: Labels, order: Indices, fold_count: int) -> list[Fold]:
    """Assign the labels, in this order, to folds that each leave every class or column some."""
    if not labels.can_hold_out:
        return []
    if labels.codes is not None:
        order = order[labels.can_be_left_out[order]]
        order = order[np.argsort(labels.codes[order], kind="stable")]
    folds = [order[start::fold_count] for start in range(min(fold_count, len(order)))]
    is_known = ~np.isnan(labels.values)
    valid_folds = [fold for fold in folds if np.delete(is_known, fold, axis=0).any(axis=0).all()]
    return Fold.from_tested_rows([labels.rows[fold] for fold in valid_folds])
