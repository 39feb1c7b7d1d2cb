"""A graph and a learner, each improved by the other."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from sklearn.utils.extmath import row_norms

from lapmcm._inputs import canonical_order, checked_rows, read_labels
from lapmcm._linalg import LeaveOneOut, LowRankPlusDiagonal, matmul, threads_for
from lapmcm._utils import FitClock, Floats, Indices, Matrix, check_count, check_number
from lapmcm.graph._filtering import low_modes, null_vectors
from lapmcm.graph._graph import Graph, with_decimal_unit
from lapmcm.graph.learned._adaptive_neighbors import costs_for, shares
from lapmcm.graph.learned._candidates import Candidates
from lapmcm.graph.learned._model import CandidateBuilder

#: The degrees that are tried suit anything from thin manifolds to broad, noisy clusters.
_DEGREES, _CANDIDATES = (5, 10, 25), 30
#: The learner works on this many modes, with ε and a ridge for a kernel whose diagonal is 1.
_MODES, _SHIFT, _RIDGE = 64, 0.005, 1.0
#: The penalty at no leave-one-out error, and the share of it used with only one label a class.
_FULL_PENALTY, _UNTESTED = 3.0, 0.3
#: At the typical distance a weight is multiplied by exp(−_HEAT).
_HEAT, _FAINTEST = 0.35, 1e-6
#: A label's edges are this many times as strong, which keeps f from spiking at it.
_AT_LABELS = 3.0
#: The median degree, which is about that of six neighbours, so that γ_I means the same.
_DEGREE = 6.0
#: Where the labels are all noise, the odds of a graph grow with this power of its neighbours.
_LEANING = 4.0


class _Scores(NamedTuple):
    scores: Floats
    #: The leave-one-out error, as a share of the labels' variance.
    error: float


@dataclass(repr=False, eq=False)
class AdaptiveGraph(CandidateBuilder):
    """Adaptive neighbours that alternate with a learner, so that edges across classes fade.

    The learner is LapRLS with (L + εI)², on the graph's smoothest modes. The distances of its
    scores are added to those of the rows, which then choose their neighbours again. So the graph
    splits where the classes do, into as many components as that takes. Without classes, as in a
    regression, there are no rounds.

    Parameters
    ----------
    n_neighbors : int, optional
        By default from 5 to 25, by the learner's leave-one-out error.
    n_rounds : int, default=2
        How often the rows choose their neighbours again.
    penalty : float, optional
        The weight of the scores' squared distance, in units of a row's own squared distance to its
        neighbours. By default from 0 to 3, by how much of the held-out labels the learner explains.
    n_candidates : int, optional
        How many of its nearest a row may link to. By default 30, or three times ``n_neighbors``.
    metric, metric_params, approximate
        As in :class:`KNNGraph`.

    Notes
    -----
    The learner uses the 64 smoothest eigenvectors. The greater its leave-one-out error, the more
    neighbours each row gets and the lower the penalty, so a poor learner weakens no edge.

    Weights also fall with the distance, so that gaps in the density count. A labelled row's edges
    are three times as strong, so that the scores do not spike at it. Since the graph depends on the
    labels, a search builds it anew in each fold.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.graph import AdaptiveGraph
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapRLS(graph=AdaptiveGraph()).fit(X, y).score(X, truth) > 0.9
    True
    """

    uses_labels: ClassVar[bool] = True
    needs_classes: ClassVar[bool] = False

    n_neighbors: int | None = None
    _: KW_ONLY
    n_rounds: int = 2
    penalty: float | None = None

    def build(self, X: Matrix, y: Any = None) -> Graph:
        """Return the graph, given classes for some of the rows."""
        n_rounds, X = check_count("n_rounds", self.n_rounds, minimum=0), checked_rows(X)
        penalty = None if self.penalty is None else check_number("penalty", self.penalty)
        given = None if self.n_neighbors is None else check_count("n_neighbors", self.n_neighbors)
        rows, classes = _labels(y, X.shape[0])
        near = self._candidates(X, max(_CANDIDATES, 3 * (given or 0)), least=(given or 0) + 1)
        if classes.shape[1] < 2:
            return _rescaled(near.graph(_weights(near, given or _DEGREES[1])))

        def learn(weights: Floats) -> _Scores:
            with threads_for(len(order)):
                return _least_squares(_features(near.graph(weights), order), rows, classes)

        order, degrees = canonical_order(X), [given] if given else _DEGREES
        fits = [learn(_weights(near, degree)) for degree in degrees]
        chances, trust = _evidence(np.array([each.error for each in fits]), degrees, classes)
        scores = np.tensordot(chances, [each.scores for each in fits], axes=1)
        degree = round(np.exp(chances @ np.log(degrees)))
        penalty = _FULL_PENALTY * trust if penalty is None else penalty
        FitClock.current().report(f"graph: {degree} neighbours, penalty {penalty:.2g}")
        weights = _weights(near, degree)
        for number in range(n_rounds if penalty else 0):
            scores = learn(weights).scores if number else scores
            weights = _weights(near, degree, penalty * near.differences(scores))
        strengths = np.where(np.isin(np.arange(len(order)), rows), _AT_LABELS, 1.0)
        weights *= np.maximum(strengths[:, None], strengths[near.targets])
        return _rescaled(near.graph(weights))


def _labels(y: Any, n_rows: int) -> tuple[Indices, Floats]:
    """Return the labelled rows, and a column of indicators for each class."""
    if y is None:
        return np.empty(0, np.intp), np.empty((0, 0))
    is_labeled, labels = read_labels(y, classes=True)
    if is_labeled.shape != (n_rows,):
        raise ValueError(
            f"y has shape {is_labeled.shape}. Give an entry for each of {n_rows} rows."
        )
    return np.flatnonzero(is_labeled), (labels[:, None] == np.unique(labels)).astype(float)


def _weights(near: Candidates, degree: int, apart: Floats | float = 0.0) -> Floats:
    squares = np.nan_to_num(near.squares, posinf=0.0)
    reach = squares[:, : degree + 1].max(axis=1, keepdims=True)
    lengths = np.sqrt(squares[:, :6][squares[:, :6] > 0])
    typical = lengths.mean() ** 2 if lengths.size else 1.0
    heat = np.exp(-_HEAT * squares / typical).clip(min=_FAINTEST)
    return heat * shares(costs_for(near, degree, reach * apart))


def _rescaled(graph: Graph) -> Graph:
    factor = _DEGREE / (np.median(graph.degrees) or _DEGREE)
    return with_decimal_unit(Graph(graph.adjacency * factor))


def _features(graph: Graph, order: Indices) -> Floats:
    """Return Φ, with ΦΦᵀ near (L + εI)⁻² without the constant, and with rows of about length 1."""
    values, modes = low_modes(graph, _MODES, order)
    flat, roots = null_vectors(graph)[:, :_MODES].toarray(), np.sqrt(graph.degrees)
    roots[roots == 0] = 1.0
    flat -= np.outer(roots, roots @ flat / (roots @ roots))
    features = np.c_[flat, modes * (_SHIFT / (values + _SHIFT))] / roots[:, None]
    return features / (np.median(row_norms(features)) or 1.0)


def _least_squares(features: Floats, rows: Indices, classes: Floats) -> _Scores:
    design, targets = features[rows], classes - classes.mean(axis=0)
    system = LowRankPlusDiagonal(design, np.full(len(rows), _RIDGE))
    fit = LeaveOneOut(system, targets, fit_intercept=False)
    scores = matmul(features, matmul(design.T, fit.coef))
    return _Scores(scores, np.sum(fit.residuals**2) / np.sum(targets**2))


def _evidence(errors: Floats, degrees: Any, classes: Floats) -> tuple[Floats, float]:
    """Return each learner's chance of being the best, and how far to trust their mean."""
    if len(classes) == classes.shape[1]:
        return np.full(len(errors), 1 / len(errors)), _UNTESTED
    odds = (errors.min() / errors) ** (len(classes) * np.sqrt(classes.shape[1] - 1) / 2)
    odds *= np.power(degrees, _LEANING * min(errors.min(), 1.0) ** 2)
    chances = odds / odds.sum()
    return chances, max(1 - chances @ errors, 0.0)
