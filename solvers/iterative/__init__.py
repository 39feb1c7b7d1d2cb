"""Solvers that touch the kernel and the graph only through products."""

from lapmcm.solvers.iterative._interior_cg import InteriorCG
from lapmcm.solvers.iterative._newton_cg import ConjugateGradients
