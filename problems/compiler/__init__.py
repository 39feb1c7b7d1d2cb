"""The term compiler: from a CVXPY expression to the numbers that the fast solvers read.

The kernel is the only dense part of a problem, and no term holds it. So CVXPY compiles each term
alone, as a sparse function of f and of the term's own variables u::

    minimise over u   cᵀ(f, u) + ½ (f, u)ᵀP(f, u)   subject to   G(f, u) − e in a product of cones

:func:`compile_term` is the entry, and CVXPY is loaded only when it is called.
"""

from lapmcm.problems.compiler._compile import CanonicalForm, CanonicalForms, compile_term
from lapmcm.problems.compiler._recognition import split_squares
from lapmcm.problems.compiler._units import working_size
