"""The transductive support vector machine."""

from numbers import Real

import numpy as np

from lapmcm._utils import Expression, Floats, Indices
from lapmcm.problems._data import Data
from lapmcm.problems._problem import Problem, Terms
from lapmcm.problems.learners._common import check_weights, statement
from lapmcm.problems.terms import Constraint, HingeLoss, KernelNorm, Model, Term


@statement
def tsvm_primal(
    data: Data,
    *,
    C: float,
    unlabeled_weight: float = 1.0,
    s: float = 0.0,
    fit_intercept: bool = True,
    balance_weights: Floats | None = None,
) -> Problem:
    """Return TSVM, where g = f + b, i runs over the l labelled rows, and j over the u others::

        minimise    ½ λᵀKλ + C Σ (1 − yᵢgᵢ)₊ + C* Σ min(1 + s, (1 − |gⱼ|)₊)
        subject to  (1/u) Σ gⱼ = (1/l) Σ yᵢ

    The ramp is stated as the difference ``(|g| − 1)₊ − ((|g| + s)₊ − 1 − s)``. Its terms are
    "kernel", "loss", "ramp" and "balance".

    Each round of a fit replaces the subtracted part by its tangent. Collobert, Sinz, Weston and
    Bottou (2006) begin with the plain SVM. Here the first round only leaves out the subtracted
    part, so it is the SVM with the constraint and with a cost on ``|g|`` beyond 1.
    """
    check_weights(C=C, unlabeled_weight=unlabeled_weight)
    if not (isinstance(s, Real) and -1 < s <= 0):
        raise ValueError(f"s must be above -1 and at most 0; got {s!r}.")
    total = C * len(data.labeled)
    terms: Terms = {
        "kernel": 1 / 2 * KernelNorm(),
        "loss": total * HingeLoss(),
        "ramp": unlabeled_weight * total * (_Beyond(1.0) - _Beyond(-s, less=1 + s)),
        "balance": _Balance(balance_weights),
    }
    return Problem(data, terms, fit_intercept=fit_intercept)


class _Beyond(Term, built_in=True):
    """The mean of (|f + b| − threshold)₊ over the unlabelled rows, less a constant."""

    threshold: float
    less: float = 0.0

    def expression(self, model: Model) -> Expression:
        import cvxpy as cp

        if not len(rows := _unlabeled(model)):
            return 0.0
        beyond = cp.pos(cp.abs(model.f[rows] + model.b) - self.threshold)
        return cp.sum(beyond) / len(rows) - self.less


class _Balance(Constraint, built_in=True):
    """The mean of f + b over the unlabelled rows equals the mean of the labels."""

    #: The labels' weights in that mean. By default they are those of the loss.
    label_weights: Floats | None = None

    def constraints(self, model: Model) -> list[Expression]:
        if not len(rows := _unlabeled(model)):
            return []
        weights = model.weights if self.label_weights is None else self.label_weights
        return [model.f[rows].sum() / len(rows) + model.b == weights @ model.y]


def _unlabeled(model: Model) -> Indices:
    return np.delete(np.arange(model.f.size), model.labeled)
