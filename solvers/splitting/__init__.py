"""The splitting solver, which takes all columns of a batch at once.

It splits the rows y = Gx of the form off the model x, so that each term enters only by its prox.
With a point T for each row and a penalty ρ, an iteration of over-relaxed ADMM is::

    Z = prox(T)    x = argmin (a/2) λᵀKλ + (ρ/2) ‖Gx − (2Z − T)‖²    T ← T + 1.7 (Gx − Z)

The minimisation over x is the linear step, which is one of the linear systems.
"""

from lapmcm.solvers.splitting._penalties import estimate_row_penalties
from lapmcm.solvers.splitting._projections import project_on_duals
from lapmcm.solvers.splitting._splitting import Splitting, has_eigenbasis, solve_by_splitting
