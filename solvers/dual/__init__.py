"""Solvers that reduce a problem to its labelled rows."""

from lapmcm.solvers.dual._coordinate_descent import CoordinateDescent
from lapmcm.solvers.dual._direct import Direct
from lapmcm.solvers.dual._newton import Newton
from lapmcm.solvers.dual._reduced import DualSolver, require_plain_dual
from lapmcm.solvers.dual._sumt import SUMT
