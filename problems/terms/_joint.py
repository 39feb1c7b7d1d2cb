"""The built-in terms that couple the columns."""

from typing import Any

import numpy as np

from lapmcm._inputs import index_of
from lapmcm._utils import Expression, Floats, check_number
from lapmcm.graph import Graph
from lapmcm.problems.terms._losses import LogisticLoss
from lapmcm.problems.terms._model import JointModel
from lapmcm.problems.terms._regularizers import JointRegularizer
from lapmcm.problems.terms._term import JointTerm

_ROUNDING = 1e-9


class GroupTrendFilter(JointRegularizer, built_in=True):
    """The ℓ2 norm of each edge's differences, summed, so that all columns jump at the same edges.

    Parameters
    ----------
    order, normalized
        As in :class:`TrendFilter`, which it equals on one column.
    """

    order: int = 0
    normalized: bool = False

    def expression(self, F: Expression, graph: Graph) -> Expression:
        import cvxpy as cp

        operator = graph.difference(self.order, normalized=self.normalized)
        if operator.nnz == 0:
            return 0.0
        jumps = operator @ F
        return cp.norm1(jumps) if F.shape[1] == 1 else cp.sum(cp.norm(jumps, 2, axis=1))


class NuclearNorm(JointRegularizer, built_in=True):
    """The sum of the singular values of F, so that the columns share a few directions.

    The solver "splitting" takes it by its prox, without a semidefinite cone.
    """

    def expression(self, F: Expression, graph: Graph) -> Expression:
        import cvxpy as cp

        return cp.normNuc(F)


class SoftmaxLoss(JointTerm, built_in=True):
    """The multinomial loss: the mean of −log softmax(fᵢ + b) at each label's class.

    Each labelled row must have one class. With two classes it equals :class:`LogisticLoss`. With
    more it leaves a constant in all intercepts open. Unless another term fixes that, the decision
    values of all rows and classes get the mean 0.
    """

    def expression(self, model: JointModel) -> Expression:
        import cvxpy as cp

        if len(model.columns) == 1:
            return LogisticLoss().expression(model.columns[0])
        is_own = model.y == 1
        if (np.abs(model.y) != 1).any() or (is_own.sum(axis=1) != 1).any():
            raise ValueError(
                "a softmax needs one class for each labelled row. For several labels, use "
                "LogisticLoss."
            )
        decision = model.decision
        own = cp.sum(cp.multiply(is_own, decision), axis=1)
        return model.weights @ (cp.log_sum_exp(decision, axis=1) - own)


class ClassSizes(JointTerm, built_in=True):
    """Hold each class's share of all rows, which is the mean of (1 + f + b)/2.

    This constrains the scores. To set how many rows are predicted in each class, use a classifier's
    ``class_prior`` instead.

    Each of ``shares``, ``lower`` and ``upper`` is a list in the order of ``classes_``, or a dict by
    class.

    Parameters
    ----------
    shares : optional
        The share or the count of each class. The default is the shares among the labelled rows,
        unless ``lower`` or ``upper`` is given.
    lower, upper : optional
        Bounds on the shares. A number holds for all classes, and a dict may leave some out.
    slack : float, default=0.0
        How far a class may be from its entry in ``shares``.
    weight : float, default=1.0
        0 switches it off.
    """

    shares: Any = None
    lower: Any = None
    upper: Any = None
    slack: float = 0.0

    def expression(self, model: JointModel) -> Expression:
        least, most = self._bounds(model)
        if len(least) > len(model.columns):  # Two classes have one column, for the second class.
            least, most = np.maximum(least, 1 - most[::-1]), np.minimum(most, 1 - least[::-1])
            least, most = least[1:], most[1:]
        if (least > most + _ROUNDING).any():
            raise ValueError("no shares lie within lower and upper. Widen them.")
        constraints = []
        for each, low, high in zip(model.columns, least, most, strict=True):
            share = (1 + each.f.sum() / each.f.size + each.b) / 2
            if high - low <= _ROUNDING:
                constraints.append(share == high)
            else:
                constraints += [share >= low] if low > -np.inf else []
                constraints += [share <= high] if high < np.inf else []
        return 0.0, constraints

    def _bounds(self, model: JointModel) -> tuple[Floats, Floats]:
        names = list(range(len(model.columns))) if model.classes is None else list(model.classes)
        least = _by_class("lower", self.lower, names, -np.inf)
        most = _by_class("upper", self.upper, names, np.inf)
        are_exclusive = model.classes is not None
        if are_exclusive and (
            least.clip(min=0).sum() > 1 + _ROUNDING or most.sum() < 1 - _ROUNDING
        ):
            raise ValueError("no shares within lower and upper sum to 1. Widen them.")
        if self.shares is not None:
            shares = _by_class("shares", self.shares, names, None)
            shares /= check_number("Their sum", shares.sum(), positive=True) if are_exclusive else 1
        elif self.lower is None and self.upper is None:
            shares = np.array([each.weights @ (each.y > 0) for each in model.columns])
            shares = np.r_[1 - shares, shares] if len(shares) < len(names) else shares
        else:
            return least, most
        slack = check_number("slack", self.slack)
        return np.maximum(least, shares - slack), np.minimum(most, shares + slack)


def _by_class(what: str, given: Any, names: list[Any], default: float | None) -> Floats:
    if given is None:
        return np.full(len(names), default)
    if (keys := index_of(given)) is not None:
        by_name = dict(given.items())
        absent = [name for name in names if name not in by_name]
        # A fold may lack a class, so an unknown key is an error only if some class has no key.
        if absent and (default is None or by_name.keys() - set(names)):
            raise ValueError(f"{what} has the keys {keys.tolist()}, and the classes are {names}.")
        known = {name: check_number(f"{what}[{name!r}]", by_name[name]) for name in by_name}
        return np.array([known.get(name, default) for name in names])
    if np.shape(given) not in ((), (len(names),)):
        raise ValueError(
            f"{what} must have a number for each of the classes {names}; got {given!r}. Give "
            "bounds as lower= and upper=."
        )
    return np.array([check_number(what, each) for each in np.broadcast_to(given, len(names))])
