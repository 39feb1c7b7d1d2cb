"""The linear kernel of what surrounds a node."""

from dataclasses import KW_ONLY, dataclass

import numpy as np
from sklearn.preprocessing import normalize

from lapmcm._linalg import matmul
from lapmcm._utils import Floats
from lapmcm.graph import Graph, GraphBuilder
from lapmcm.kernels._low_rank import FactoredGram
from lapmcm.kernels._predictor import NeighborMean, NewRows, OutOfSample
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows
from lapmcm.kernels.from_graph._kernel_sum import KernelSum, Summand
from lapmcm.kernels.from_graph._smoothed import main_directions

#: The share of the variance that the degree has beside the features.
_DEGREE_SHARE = 0.2
_ROUNDING = 1e-20


@dataclass(frozen=True)
class NeighborhoodLinear(NeighborMean):
    """A linear function of the neighbours' mean features and of the degree's logarithm.

    ``values`` are those of the training rows, which a row without links takes after.
    """

    _: KW_ONLY
    #: The function of each training row's own features, and the slope in the logarithm.
    as_neighbor: Floats
    slope: Floats

    def __call__(self, new: NewRows) -> Floats:
        found = super().__call__(new)
        if new.links is not None and self.follows_links:
            counts = (new.links > 0).sum(axis=1)
            linked = normalize(new.links, "l1") @ self.as_neighbor
            found[counts > 0] = (linked + np.outer(np.log1p(counts), self.slope))[counts > 0]
        return found


@dataclass(repr=False, eq=False)
class NeighborhoodKernel(GraphKernel):
    """The linear kernel of the mean features of a node's neighbours, and of how many it has.

    It does not ask that neighbours be alike, so it suits a graph whose edges join unlike nodes.
    X is read as in :class:`SmoothedKernel`.

    Parameters
    ----------
    n_components : int, default=256
        The most directions of X that are kept.
    graph : GraphBuilder or Graph, optional
        By default the learner's.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.kernels import NeighborhoodKernel
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapRLS(kernel=NeighborhoodKernel(), gamma_a=0.03, gamma_i=0).fit(X, y).result_.status
    'optimal'
    """

    _: KW_ONLY
    n_components: int = 256
    graph: GraphBuilder | Graph | None = None

    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        """Return the kernel on these rows."""
        own = main_directions(self, rows, self.n_components)[2]
        own, (recipe, graph) = own - own.mean(axis=0), rows.resolve_graph(self.graph)
        logarithms = np.log1p((graph.adjacency > 0).sum(axis=1))
        features = np.c_[normalize(graph.adjacency, "l1") @ own, logarithms]
        features -= (centre := features.mean(axis=0))
        variances = features.var(axis=0)
        factors = np.r_[
            np.full(own.shape[1], _factor(1 - _DEGREE_SHARE, variances[:-1].sum(), own.var())),
            _factor(_DEGREE_SHARE, variances[-1], 1.0),
        ]
        features *= factors

        def out_of_sample(coef: Floats) -> list[OutOfSample]:
            slopes = factors[:, None] * (weights := matmul(features.T, coef))
            part = NeighborhoodLinear(
                matmul(features, weights),
                **NeighborMean.settings(recipe, rows.graph),
                as_neighbor=matmul(own, slopes[:-1]) - centre @ slopes,
                slope=slopes[-1],
            )
            return [part]

        summand = Summand(
            repr(self), FactoredGram(features), out_of_sample, recipe, is_smooth=False
        )
        return KernelSum.of(rows.X, summand)


def _factor(share: float, variance: float, size: float) -> float:
    return float(np.sqrt(share / variance)) if variance > _ROUNDING * size else 0.0
