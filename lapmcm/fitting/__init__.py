"""A fit as a function of parameters, data and labels; and many fits, each without a fold."""

from lapmcm.fitting._calibration import compute_refit_decisions
from lapmcm.fitting._fit import Fit, FitInputs, frozen_parameters, with_parameters
from lapmcm.fitting._fitted_estimator import fit_of, fitted_estimator, public_model, stored_fit
from lapmcm.fitting._folds import Fold, FoldFit, create_mask
from lapmcm.fitting._many import fit_many
from lapmcm.fitting._out_of_fold import (
    IGNORED_WARNINGS,
    Candidate,
    FoldResult,
    arrange_by_label,
    compute_held_out_values,
    fit_out_of_fold,
)
from lapmcm.fitting._queue import create_run
from lapmcm.fitting._step import (
    PreparedFit,
    apply_fit_settings,
    fit_model,
    is_kernel_label_free,
    prepare,
    read_inputs,
)
