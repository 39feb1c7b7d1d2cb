"""Convex functions of one variable, which a term applies to each row of an operator."""

from lapmcm.problems.scalar._formula import (
    Formula,
    add_formulas,
    compute_exponential,
    compute_huber,
    compute_log_sum_exp,
    compute_maximum,
    compute_power,
)
from lapmcm.problems.scalar._layers import Layers, split_into_layers
from lapmcm.problems.scalar._piecewise import NotScalar, PiecewiseQuadratic, collapse_if_uniform
from lapmcm.problems.scalar._separable import SeparableFunction
from lapmcm.problems.scalar._slope_table import interpolate_prox
