"""What the learned graphs share."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from lapmcm._inputs import checked_rows
from lapmcm._utils import Floats, Indices, Matrix, check_count, warn
from lapmcm.graph._builders import SearchingBuilder
from lapmcm.graph._graph import Graph, with_decimal_unit
from lapmcm.graph.learned._candidates import Candidates


@dataclass(frozen=True, repr=False, eq=False)
class GraphResult:
    """A learned graph, with the problem that it solves, as a builder's ``learn`` returns it.

    Parameters
    ----------
    graph : Graph
    edges : ndarray of shape (m, 2)
        The candidates.
    costs, weights : ndarray of shape (m,)
        c and w of the builder's formula, for each candidate.
    history : ndarray
        The objective after each step.
    gap : float
        The objective less a dual bound, or NaN if the problem is not convex.
    status : {"optimal", "converged", "max_iter", "time_limit"}
        "converged" stands for a local minimum.

    Notes
    -----
    The costs come from distances in units of the candidates' median distance, so the scale of X
    does not matter. Beyond 30 units a distance grows only as its logarithm, so that a far outlier
    keeps its edges.
    """

    graph: Graph
    edges: Indices
    costs: Floats
    weights: Floats
    history: Floats
    gap: float
    status: str

    @property
    def objective(self) -> float:
        """The objective at ``weights``."""
        return float(self.history[-1])

    def __repr__(self) -> str:
        return f"GraphResult({self.graph!r}, {self.status}, objective={self.objective:.9g})"


@dataclass(kw_only=True, repr=False, eq=False)
class CandidateBuilder(SearchingBuilder):
    """A builder that weighs each row's nearest."""

    n_candidates: int | None = None
    metric: str = "euclidean"
    metric_params: dict[str, Any] | None = None
    approximate: bool | str = "auto"

    def _candidates(self, X: Matrix, default: int, least: int = 1) -> Candidates:
        count = default if self.n_candidates is None else self.n_candidates
        count = check_count("n_candidates", count, minimum=least)
        return Candidates.of(self._search(X).nearest(count), X.shape[0])


class GraphModel(CandidateBuilder):
    """A builder whose weights minimise an objective."""

    def build(self, X: Matrix) -> Graph:
        if (result := self.learn(X)).status == "max_iter":
            warn(f"{self!r} stopped short of its optimum.", ConvergenceWarning)
        return result.graph

    def learn(self, X: Any) -> GraphResult:
        """Return the graph of the rows of X, with its problem and the course of the solve."""
        result = self._learn(checked_rows(X))
        return replace(result, graph=with_decimal_unit(result.graph))

    @abstractmethod
    def _learn(self, X: Matrix) -> GraphResult: ...


def checked_components(count: Any, n_rows: int) -> int:
    if check_count("n_components", count) > n_rows:
        raise ValueError(f"n_components={count}, but X has {n_rows} row(s). Ask for fewer.")
    return int(count)
