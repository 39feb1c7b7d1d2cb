"""Derivatives of an optimum, from the optimality conditions of its form.

A solution is polished until the set of rows at their kinks is exact. One linear system with the
same matrix, the adjoint, then gives the gradient of a loss with respect to every number in the
problem. It does not matter which solver found the solution.
"""

from lapmcm.solvers.derivatives._differences import LinearFunction
from lapmcm.solvers.derivatives._gradient import ProblemGradient
from lapmcm.solvers.derivatives._solution import DifferentiableSolution, require_differentiable
