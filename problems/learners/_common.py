"""What the learners' statements have in common."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from lapmcm._utils import Expression, check_number
from lapmcm.kernels import DeformedKernel, DenseGram
from lapmcm.problems._form import require_reduction
from lapmcm.problems._problem import Problem
from lapmcm.problems.terms import Regularizer

if TYPE_CHECKING:
    import cvxpy as cp

Function = TypeVar("Function", bound=Callable[..., Any])

_ARGUMENTS = {
    "data": "Data",
    "C": "float\n    The weight of the loss.",
    "alpha": "float\n    α, the weight of ‖w‖₁.",
    "gamma_a": "float\n    γ_A, the weight of the kernel norm.",
    "gamma_i": "float\n    γ_I, the weight of the graph term.",
    "epsilon": "float\n    ε, in the units of the targets.",
    "unlabeled_weight": "float, default=1.0\n    C* is this times Cl/u.",
    "s": "float, default=0.0\n    In (−1, 0]. The ramp is flat where g is within −s of 0.",
    "balance_weights": "ndarray of shape (l,), optional\n    The weights, of sum 1, in Σ yᵢ / l.",
    "intercept_penalty": "float, default=0.0\n    p, the weight of b²/2.",
    "fit_intercept": "bool, default=True\n    If False, b is 0.",
    "regularizer": "Regularizer, optional\n    Replaces the graph term, and keeps its weight.",
    "column": "int, default=0\n    The column of the targets.",
}


def statement(function: Function) -> Function:
    """Add the arguments to a statement's docstring, as a numpydoc section."""
    entries = [f"{name} : {_ARGUMENTS[name]}" for name in inspect.signature(function).parameters]
    function.__doc__ = "\n".join(
        [f"{inspect.getdoc(function)}\n\nParameters\n----------", *entries]
    )
    return function


def check_weights(**weights: float) -> None:
    """Check the weights under the names that the user knows them by. C must be positive."""
    for name, value in weights.items():
        check_number(name, value, positive=name == "C")


def graph_term(regularizer: Regularizer | None, default: Regularizer) -> Regularizer:
    """Return the user's regularizer, or else the learner's own."""
    if regularizer is not None and not isinstance(regularizer, Regularizer):
        raise TypeError(
            f"regularizer must be an instance of Regularizer, such as {default!r}; "
            f"got {regularizer!r}."
        )
    return default if regularizer is None else regularizer


def dual_program(
    primal: Problem, v: Expression, own: Expression, bounds: list[Expression], p: float
) -> "cp.Problem":
    """Return the dual that maximises own − ½ vᵀJK̃Jᵀv − (Σv)²/2p, or at p = 0 asks for Σv = 0."""
    import cvxpy as cp

    require_reduction(form := primal.form())
    deformed = DeformedKernel(form.kernel, form.kernel_weight, form.quadratic).on(form.labeled)
    objective = own - cp.sum_squares(DenseGram(deformed.matrix).factor().features.T @ v) / 2
    if not primal.fit_intercept:
        return cp.Problem(cp.Maximize(objective), bounds)
    if check_number("intercept_penalty", p) == 0:
        return cp.Problem(cp.Maximize(objective), [*bounds, cp.sum(v) == 0])
    return cp.Problem(cp.Maximize(objective - cp.square(cp.sum(v)) / (2 * p)), bounds)
