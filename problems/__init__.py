"""Objectives as named terms: each is stated once, for CVXPY and for the fast solvers."""

from lapmcm.problems._constraints import ClassBalance, Constraint
from lapmcm.problems._data import Data
from lapmcm.problems._lapmcm import lapmcm_dual, lapmcm_primal
from lapmcm.problems._laprls import laprls_primal
from lapmcm.problems._lapsvm import lapsvm_dual, lapsvm_primal
from lapmcm.problems._losses import (
    AbsoluteLoss,
    HingeLoss,
    HuberLoss,
    LogisticLoss,
    SquaredHingeLoss,
    SquaredLoss,
)
from lapmcm.problems._model import Model
from lapmcm.problems._penalties import (
    CoefficientL1,
    InterceptPenalty,
    KernelNorm,
    MarginBound,
    SquaredMarginBound,
)
from lapmcm.problems._problem import Problem
from lapmcm.problems._regularizers import (
    HuberEdges,
    L1Regularizer,
    Laplacian,
    PLaplacian,
    QuadraticRegularizer,
    Regularizer,
    TrendFilter,
)
from lapmcm.problems._selector import selector_primal
from lapmcm.problems._term import Term
from lapmcm.problems._tfmcm import mcm_primal, tfmcm_primal, tfmcm_regressor_primal

__all__ = [
    "AbsoluteLoss",
    "ClassBalance",
    "CoefficientL1",
    "Constraint",
    "Data",
    "HingeLoss",
    "HuberEdges",
    "HuberLoss",
    "InterceptPenalty",
    "KernelNorm",
    "L1Regularizer",
    "Laplacian",
    "LogisticLoss",
    "MarginBound",
    "Model",
    "PLaplacian",
    "Problem",
    "QuadraticRegularizer",
    "Regularizer",
    "SquaredHingeLoss",
    "SquaredLoss",
    "SquaredMarginBound",
    "Term",
    "TrendFilter",
    "lapmcm_dual",
    "lapmcm_primal",
    "laprls_primal",
    "lapsvm_dual",
    "lapsvm_primal",
    "mcm_primal",
    "selector_primal",
    "tfmcm_primal",
    "tfmcm_regressor_primal",
]
