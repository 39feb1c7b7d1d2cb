"""The interior-point method, and the solvers that factorise its steps."""

from lapmcm.solvers.interior._central_path import CentralPath
from lapmcm.solvers.interior._interior_point import (
    InteriorPoint,
    apply_warm_start,
    path_iterates,
    require_cones,
)
from lapmcm.solvers.interior._least_l1 import LeastL1
from lapmcm.solvers.interior._working_set import WorkingSet, pulls
