"""Elimination of the terms' auxiliary variables, as a wrapper of any system."""

from lapmcm.solvers.linear_systems.elimination._dense_rows import (
    DenseRowEliminator,
    find_dense_rows,
)
from lapmcm.solvers.linear_systems.elimination._rounds import SparseEliminator
from lapmcm.solvers.linear_systems.elimination._system import EliminationSystem
