"""Small problems that try a solver on each feature that it accepts, in many combinations.

A solver may take any subset of the forms, so no fixed list would do. It is offered every
combination of the choices below, and given enough of them to meet each pair that it accepts.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np

from lapmcm._utils import Expression
from lapmcm.estimators import LapRLSRegressor
from lapmcm.graph import Graph, KNNGraph
from lapmcm.problems import (
    AbsoluteLoss,
    Block,
    ClassBalance,
    CoefficientL1,
    Data,
    GroupTrendFilter,
    HingeLoss,
    HuberEdges,
    HuberLoss,
    InterceptPenalty,
    KernelNorm,
    Laplacian,
    MarginBound,
    Model,
    Parts,
    PLaplacian,
    Problem,
    Regularizer,
    Scalar,
    SquaredHingeLoss,
    SquaredLoss,
    SquaredMarginBound,
    Term,
    TrendFilter,
)

_N_ROWS, _N_LABELS = 20, 12


class _ChangedLoss(Term):
    """A loss whose block has an offset, or other bounds."""

    loss: Any = None
    offset: float = 0.0
    skew: float = 1.0

    def form_parts(self) -> Parts:
        (block,) = self.loss.form_parts().blocks
        return Parts([replace(block, lower=self.skew * block.lower, offset=self.offset)])

    def expression(self, model: Model) -> Expression:
        (block,) = self.form_parts().blocks
        if block.kind == "residual":
            return model.weights @ _costs(block, model.y - model.decision)
        return model.margin_weights @ _costs(block, 1 - model.margins)


class _ChangedEdges(Regularizer):
    """A regularizer on the edges whose block has an offset, or other bounds."""

    regularizer: Any = None
    offset: float = 0.0
    skew: float = 1.0

    def form_parts(self, graph: Graph) -> Parts:
        (block,) = self.regularizer.form_parts(graph).blocks
        return Parts([replace(block, lower=self.skew * block.lower, offset=self.offset)])

    def expression(self, f: Expression, graph: Graph) -> Expression:
        (block,) = self.form_parts(graph).blocks
        return _costs(block, -block.operator @ f).sum()


def _costs(block: Block, t: Expression) -> Expression:
    """Return what each row of a block costs, as the sum of its two sides."""
    import cvxpy as cp

    def side(excess: Expression, bound: Any) -> Expression:
        if not (bound and block.ridge):
            return bound * excess
        square = cp.square(excess) if np.isinf(bound) else cp.huber(excess, bound * block.ridge)
        return square / (2 * block.ridge)

    t = t + block.offset
    if np.isinf([block.lower, block.upper]).all():  # Two sides would make a degenerate problem.
        return cp.square(t) / (2 * block.ridge)
    return side(cp.pos(t), block.upper) + side(cp.neg(t), -block.lower)


class _InterceptCost(Term):
    def form_parts(self) -> Parts:
        return Parts(scalars={"b": Scalar(cost=1.0)})

    def expression(self, model: Model) -> Expression:
        return model.b


class _DistanceToConstant(Term):
    def expression(self, model: Model) -> Expression:
        import cvxpy as cp

        return cp.norm(model.f + model.b - 2) / model.f.size


class _QuadraticWithLinearPart(Term):
    def expression(self, model: Model) -> Expression:
        import cvxpy as cp

        return cp.sum_squares(model.f + model.b) + cp.sum(model.f[::2])


class _Softplus(Term):
    def expression(self, model: Model) -> Expression:
        import cvxpy as cp

        return model.weights @ cp.logistic(model.decision)


_TUBE, _NO_NORM, _FEATURES = "a hinge in an epsilon-tube", "no kernel norm", "L1 on features"
_KERNELS = ["a dense kernel", "a kernel of low rank", "no features", _NO_NORM, _FEATURES]
_LOSSES = {
    "squares": SquaredLoss(),
    "absolute errors": AbsoluteLoss(),
    "Huber's loss": HuberLoss(0.2),
    "a hinge": HingeLoss(),
    "a squared hinge": SquaredHingeLoss(),
    _TUBE: HingeLoss(),
}
_GRAPHS = {
    "no graph": None,
    "a Laplacian": Laplacian(weight=0.02),
    "a trend filter": TrendFilter(weight=0.02),
    "Huber's function on the edges": HuberEdges(0.1, weight=0.1),
}
_INTERCEPTS = ["no intercept", "an intercept", "a penalised intercept"]
_BOUNDS = {
    "no h": None,
    "h": 0.2 * MarginBound(),
    "h at its floor": 3.0 * MarginBound(),
    "h squared": 0.2 * SquaredMarginBound(),
}
#: These may send a solver down another path, so each comes alone.
_FURTHER_TERMS = {
    "an unknown term": _DistanceToConstant(),
    "a second loss": 0.3 * AbsoluteLoss(),
    "a second square": 0.3 * SquaredLoss(),
    "a second regularizer": 0.01 * TrendFilter(order=1),
    "a linear part": 0.02 * _QuadraticWithLinearPart(),
    "an equality": ClassBalance(mean=0.9),
    "inequalities": ClassBalance(slack=0.1, mean=-0.9),
    "exponential cones": _Softplus(),
    "powers": 0.03 * PLaplacian(),
    "a joint term": 0.02 * GroupTrendFilter(),
}


class Trial(NamedTuple):
    """The choices that make a problem."""

    kernel: str
    loss: str
    graph: str
    intercept: str
    bound: str
    additions: tuple[str, ...] = ()

    def __str__(self) -> str:
        return ", ".join([*self[:5], *self.additions])

    def plus(self, addition: str) -> "Trial":
        return self._replace(additions=(*self.additions, addition))

    def details(self) -> tuple[str, ...]:
        """Return the additions that suit this problem, which a solver easily overlooks."""
        has_lower_bounds = self.loss in ("absolute errors", "Huber's loss")
        can_have = {
            "weights": True,
            "columns": True,
            "own graph": self.graph != "no graph",
            "offsets": True,
            "unequal bounds": has_lower_bounds or self.graph not in ("no graph", "a Laplacian"),
            # Without a norm, f would cancel any b, and the cost fall without limit.
            "a cost on b": self.intercept != "no intercept" and self.kernel != _NO_NORM,
        }
        return tuple(name for name in can_have if can_have[name])

    def problem(self) -> Problem:
        has = self.additions.__contains__
        changes = {"offset": 0.3 * has("offsets"), "skew": 0.4 if has("unequal bounds") else 1.0}
        is_changed = has("offsets") or has("unequal bounds")
        loss: Term = _LOSSES[self.loss]
        graph: Regularizer | None = _GRAPHS[self.graph]
        if graph is not None:
            own: Any = {"weight": graph.weight, "graph": _own_graph() if has("own graph") else None}
            if is_changed and not isinstance(graph, Laplacian):
                graph = _ChangedEdges(graph, **changes)
            graph = replace(graph, **own)
        terms = {
            "bound": _BOUNDS[self.bound],
            "loss": 2.0 * (_ChangedLoss(loss, **changes) if is_changed else loss),
            "kernel": None if self.kernel in (_NO_NORM, _FEATURES) else 0.05 * KernelNorm(),
            "sparsity": 0.05 * CoefficientL1() if self.kernel == _FEATURES else None,
            "graph": graph,
            "intercept": 0.3 * InterceptPenalty()
            if self.intercept == "a penalised intercept"
            else None,
            "intercept_cost": 0.05 * _InterceptCost() if has("a cost on b") else None,
            "new": next((_FURTHER_TERMS[k] for k in self.additions if k in _FURTHER_TERMS), None),
        }
        has_margins = "hinge" in self.loss or terms["bound"] is not None
        are_signs = has_margins and self.loss != _TUBE
        return Problem(
            _data(self.kernel, are_signs, has("columns"), has("weights")),
            {name: term for name, term in terms.items() if term is not None},
            fit_intercept=self.intercept != "no intercept",
            epsilon=0.2 if self.loss == _TUBE else None,
        )


def trials(accepts: Callable[[Problem], bool]) -> Iterator[Trial]:
    """Yield trials that are accepted, until every accepted pair of choices has been in one."""
    met: set[tuple[Any, ...]] = set()
    chosen = []
    # Those with the most new pairs come first, which keeps the trials few.
    left = dict(_combinations())
    for least in (10, 7, 4, 2, 1):
        for trial in list(left):
            if len(left[trial] - met) < least:
                continue
            pairs = left.pop(trial)
            if accepts(_offered(trial)):
                met |= pairs
                chosen.append(_with_details(trial, accepts))
                yield chosen[-1]
    for number, name in enumerate(_FURTHER_TERMS if chosen else ()):
        if accepts(_offered(trial := chosen[number % len(chosen)].plus(name))):
            yield trial


def _with_details(trial: Trial, accepts: Callable[[Problem], bool]) -> Trial:
    if accepts(_offered(whole := trial._replace(additions=trial.details()))):
        return whole
    for detail in trial.details():
        trial = more if accepts(_offered(more := trial.plus(detail))) else trial
    return trial


@cache
def _combinations() -> dict[Trial, set[tuple[Any, ...]]]:
    """Return each combination of the choices, with the pairs of choices in it.

    Those with neither a kernel norm nor a graph are left out, since f would fit every label.
    """
    every = (Trial(*each) for each in product(_KERNELS, _LOSSES, _GRAPHS, _INTERCEPTS, _BOUNDS))
    kept = (each for each in every if (each.kernel, each.graph) != (_NO_NORM, "no graph"))
    return {each: set(combinations(each[:5], 2)) for each in kept}


@cache
def _offered(trial: Trial) -> Problem:
    """Return the problem that solvers are asked about. It is cached, so it must not be solved."""
    return trial.problem()


@cache
def _rows() -> Any:
    return np.random.default_rng(0).normal(size=(_N_ROWS, 4))


@cache
def _own_graph() -> Graph:
    return KNNGraph(2, weights="heat").build(_rows()[:, :2])


@cache
def _kernel_and_graph(kernel: str) -> tuple[Any, Graph]:
    X, graph = _rows(), KNNGraph(3, weights="heat").build(_rows())
    if kernel == _FEATURES:
        return Data.from_features(X, graph, [0], [1]).gram, graph
    model = LapRLSRegressor(
        gamma=0.5, gamma_a=1.0, rank=6 if "low rank" in kernel else None, graph=graph
    )
    return model.to_problem(None if kernel == "no features" else X, X[:, 0]).data.gram, graph


def _data(kernel: str, are_signs: bool, has_columns: bool, has_weights: bool) -> Data:
    """Return data with noisy, off-centre targets, so that the bounds and the intercept matter."""
    random = np.random.default_rng(1)
    labeled = np.sort(random.permutation(_N_ROWS)[:_N_LABELS])
    targets = _rows()[labeled, :2] + random.normal(size=(_N_LABELS, 2))
    targets -= np.quantile(targets, 0.3, axis=0)
    targets = (np.sign(targets) if are_signs else targets)[:, : 2 if has_columns else 1]
    gram, graph = _kernel_and_graph(kernel)
    weights = 1 + np.arange(_N_LABELS) % 4 if has_weights else None
    return Data(gram, graph, labeled, targets, weights)
