"""A fit as a differentiable function of its parameters, rows, edge weights and labels."""

from lapmcm.derivatives._fit import DifferentiableFit, solve_differentiable
from lapmcm.derivatives._gradients import INPUT_NAMES, GradientSum
from lapmcm.derivatives._graph_probe import scale_edges
from lapmcm.derivatives._layer_pass import LayerPass, WarmStart
from lapmcm.derivatives._parameters import is_weight
from lapmcm.derivatives._statement import Statement, check_learner, check_weighted_labels
