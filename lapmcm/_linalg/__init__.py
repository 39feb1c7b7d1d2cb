"""Products, factorisations, conjugate gradients and their preconditioner."""

from lapmcm._linalg._conjugate_gradients import conjugate_gradients, dots, ratio
from lapmcm._linalg._factorisations import (
    Solve,
    band_work,
    cholesky_solve,
    lu_solver,
    shifted_cholesky,
    sparse_solver,
    symmetric_inverse,
    updated_solver,
)
from lapmcm._linalg._leave_one_out import LeaveOneOut
from lapmcm._linalg._low_rank_plus_diagonal import LowRankPlusDiagonal
from lapmcm._linalg._multigrid import Multigrid
from lapmcm._linalg._preconditioner import Preconditioner, has_soft_features, on_modes
from lapmcm._linalg._products import (
    by_rows,
    compact,
    dense,
    densified,
    in_single_precision,
    long_rows,
    matmul,
    mirrored,
    multiple_of,
    product,
    scale_columns,
    sparse_product,
    squared,
    symmetric_power,
)
from lapmcm._linalg._threads import THREADED_ORDER, threads_for
