"""Changes of variables in which a column's linear system is cheap and well conditioned."""

from lapmcm.solvers.linear_systems.bases._basis import Basis, DenseBasis
from lapmcm.solvers.linear_systems.bases._joint import JointBasis
from lapmcm.solvers.linear_systems.bases._matrix import (
    build_coefficient_basis,
    build_factor_basis,
    build_feature_basis,
    build_range_basis,
)
from lapmcm.solvers.linear_systems.bases._values import ValueBasis
