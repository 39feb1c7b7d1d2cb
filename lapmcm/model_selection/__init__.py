"""Validation and experiments when most rows have no label."""

from lapmcm.model_selection._base_search import BaseSearch
from lapmcm.model_selection._first_labels import suggest_first_labels
from lapmcm.model_selection._gradient_search import GradientSearchCV
from lapmcm.model_selection._hide import hide_labels
from lapmcm.model_selection._hypergradient import compute_hypergradient
from lapmcm.model_selection._path import RegularizationPath, regularization_path
from lapmcm.model_selection._scoring import Transductive
from lapmcm.model_selection._search import LabeledSearchCV, fit_searches
from lapmcm.model_selection._shared_rows import SharedRows, has_our_fit, last_step
from lapmcm.model_selection._split import LabeledKFold
from lapmcm.model_selection.self_tuning import LapMCMCV, LapRLSCV, LapRLSRegressorCV, SelfTuning

__all__ = [
    "GradientSearchCV",
    "LabeledKFold",
    "LabeledSearchCV",
    "RegularizationPath",
    "compute_hypergradient",
    "hide_labels",
    "suggest_first_labels",
]
