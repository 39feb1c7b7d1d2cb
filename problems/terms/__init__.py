"""The terms of an objective, and the model that they are written against."""

from lapmcm.problems.terms._by_function import (
    FunctionRegularizer,
    ProxRegularizer,
    SmoothRegularizer,
    with_own_expressions,
)
from lapmcm.problems.terms._constraints import ClassBalance, Constraint
from lapmcm.problems.terms._hessian import HessianEnergy
from lapmcm.problems.terms._hypergraph import HypergraphTV
from lapmcm.problems.terms._joint import ClassSizes, GroupTrendFilter, NuclearNorm, SoftmaxLoss
from lapmcm.problems.terms._losses import (
    AbsoluteLoss,
    HingeLoss,
    HuberLoss,
    LogisticLoss,
    SquaredHingeLoss,
    SquaredLoss,
)
from lapmcm.problems.terms._majorizer import majorizer
from lapmcm.problems.terms._model import JointModel, Model, NumericModel, Point
from lapmcm.problems.terms._penalties import (
    CoefficientL1,
    InterceptPenalty,
    KernelNorm,
    MarginBound,
    SquaredMarginBound,
)
from lapmcm.problems.terms._regularizers import (
    HuberEdges,
    JointRegularizer,
    L1Regularizer,
    Laplacian,
    PLaplacian,
    QuadraticRegularizer,
    Regularizer,
    RegularizerDifference,
    RegularizerSum,
    TrendFilter,
    is_joint,
    members_of,
)
from lapmcm.problems.terms._reweighted import (
    Reweighted,
    is_nonconvex,
    least_tol,
    unweighted,
)
from lapmcm.problems.terms._term import (
    BaseTerm,
    JointTerm,
    Route,
    Term,
    TermDifference,
    cost_and_constraints,
)
from lapmcm.problems.terms._use import (
    as_conic,
    as_literal,
    cost_of,
    has_parts,
    in_problem,
    is_plain,
    own_graphs,
    parts_of,
    route_of,
)
