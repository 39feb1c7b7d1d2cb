"""The linear systems of all iterative solvers.

A :class:`LinearSystem` is a method of solution. ``bases/`` holds the changes of variables that it
works in, and :class:`SystemFactory` chooses both for a column of a form.
"""

from lapmcm.solvers.linear_systems._batch_conjugate_gradients import (
    BatchConjugateGradientSystem,
    SharedPreconditioner,
)
from lapmcm.solvers.linear_systems._batch_system import (
    BatchRhs,
    BatchSystem,
    LabelWeights,
    SharedMatrix,
    flatten_indices,
)
from lapmcm.solvers.linear_systems._column_system import ColumnFactorization, ColumnSystem
from lapmcm.solvers.linear_systems._curvature import Curvature
from lapmcm.solvers.linear_systems._eigenbasis import Eigenbasis
from lapmcm.solvers.linear_systems._eigenbasis_system import EigenbasisSystem
from lapmcm.solvers.linear_systems._factory import SystemFactory
from lapmcm.solvers.linear_systems._label_operator import LabelOperator
from lapmcm.solvers.linear_systems._low_rank import LowRankSystem
from lapmcm.solvers.linear_systems._multi_column import MultiColumnSystem
from lapmcm.solvers.linear_systems._system import Factorization, LinearSystem
from lapmcm.solvers.linear_systems.bases import Basis
from lapmcm.solvers.linear_systems.elimination import find_dense_rows
