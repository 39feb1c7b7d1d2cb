"""The linear kernel of features that were smoothed along a graph."""

from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd, row_norms

from lapmcm._inputs import offset, shifted
from lapmcm._linalg import compact, conjugate_gradients, dense, matmul, ratio
from lapmcm._utils import Floats, Matrix, check_count, check_number, require_memory
from lapmcm.graph import Graph, GraphBuilder
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._low_rank import FactoredGram
from lapmcm.kernels._predictor import NeighborMean, NewRows, OutOfSample
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows
from lapmcm.kernels.from_graph._kernel_sum import KernelSum, Summand

#: Non-negative features are counts if at most this share of them is not zero.
_DENSEST_COUNTS = 0.5
#: The smoothing aims at this error. The steps that it takes depend on the restart alone.
_SMOOTHING_ERROR = 1e-3
_COPIES = 6


def are_counts(X: Matrix) -> bool:
    """Whether X looks like documents: non-negative, and mostly zero in the columns that it uses."""
    present = _rows_with(X)
    return X.min() >= 0 and present.sum() <= _DENSEST_COUNTS * X.shape[0] * np.sum(present > 0)


def _rows_with(X: Matrix) -> Floats:
    """Return in how many rows each column is not zero."""
    return np.asarray((X != 0).sum(axis=0)).ravel()


@dataclass(frozen=True)
class Preprocessor:
    """What is done to a row before it is projected: tf-idf if it holds counts, else a shift."""

    origin: Floats
    idf: Floats | None

    @classmethod
    def of(cls, X: Matrix) -> "Preprocessor":
        if not are_counts(X):
            return cls(offset(X), None)
        return cls(np.zeros(X.shape[1]), 1 + np.log((1 + X.shape[0]) / (1 + _rows_with(X))))

    def __call__(self, X: Matrix) -> Matrix:
        if self.idf is None:
            return shifted(X, self.origin)
        return normalize(compact(sparse.csr_array(X) @ sparse.diags_array(self.idf)))


@dataclass(frozen=True)
class SmoothedLinear(NeighborMean):
    """A linear function of smoothed features, which a new row extends by one step.

    ``values`` are those before the rows are scaled to unit length, and last come those scales.
    """

    _: KW_ONLY
    preprocessor: Preprocessor
    #: The function of the features before they are smoothed, and what centring takes from it after.
    coef: Floats
    intercept: Floats
    centre: Floats
    restart: float
    #: The weight of a self-loop, and the mean degree, which a row without links is given.
    loop: float
    degree: float

    def __call__(self, new: NewRows) -> Floats:
        assert new.X is not None
        around, degrees = super().__call__(new), np.full((new.X.shape[0], 1), self.degree)
        if new.links is not None and self.follows_links:
            degrees = np.where((given := new.links.sum(axis=1)[:, None]) > 0, given, degrees)
        own = (matmul(self.preprocessor(new.X), self.coef) + self.intercept) / np.sqrt(
            degrees + self.loop
        )
        kept = self.restart * (degrees + self.loop) / (degrees + self.restart * self.loop)
        return (kept * (own - self.centre) + (1 - kept) * around[:, :-1]) * around[:, -1:]


@dataclass(repr=False, eq=False)
class SmoothedKernel(GraphKernel):
    """The cosine between the rows of Z = r (I − (1 − r) S)⁻¹ X, once they are centred.

    S is the normalised adjacency with self-loops. X is first weighted by tf-idf if it holds counts,
    which means non-negative and mostly zero, and reduced to its main directions. A new row gets its
    own features, smoothed by one step.

    Parameters
    ----------
    restart : float, default=0.15
        r, the share of a row's own features. At 1 nothing is smoothed.
    n_components : int, default=256
        The most directions of X that are kept.
    graph : GraphBuilder or Graph, optional
        By default the learner's.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.kernels import SmoothedKernel
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapRLS(kernel=SmoothedKernel(), gamma_a=0.03, gamma_i=0).fit(X, y).result_.status
    'optimal'
    """

    restart: float = 0.15
    _: KW_ONLY
    n_components: int = 256
    graph: GraphBuilder | Graph | None = None

    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        """Return the kernel on these rows."""
        if (restart := check_number("restart", self.restart, positive=True)) > 1:
            raise ValueError(f"restart is a share, so it must be at most 1; got {restart}.")
        preprocessor, directions, features = main_directions(self, rows, self.n_components)
        no_edges = Graph(sparse.csr_array((rows.n_rows, rows.n_rows)))
        recipe, graph = rows.resolve_graph(self.graph) if restart < 1 else (None, no_edges)
        loop, mean = graph.adjacency.data.mean() if graph.n_edges else 1.0, features.mean(axis=0)
        features = _smoothed(features - mean, graph, loop, restart)
        features -= (centre := features.mean(axis=0))
        lengths = row_norms(features)[:, None]
        features *= (scales := ratio(np.ones_like(lengths), lengths))
        step = {"restart": restart, "loop": loop, "degree": graph.degrees.mean()}

        def out_of_sample(coef: Floats) -> list[OutOfSample]:
            weights = matmul(features.T, coef)
            values = np.c_[lengths * matmul(features, weights), scales]
            linear = {"coef": matmul(directions, weights), "intercept": -mean @ weights}
            linear |= {"centre": centre @ weights, "preprocessor": preprocessor}
            return [
                SmoothedLinear(
                    values, **NeighborMean.settings(recipe, rows.graph), **linear, **step
                )
            ]

        is_exact = rows.n_modes is None
        gram: Gram = DenseGram(matmul(features, features.T)) if is_exact else FactoredGram(features)
        return KernelSum.of(rows.X, Summand(repr(self), gram, out_of_sample, recipe))


def main_directions(
    kernel: GraphKernel, rows: TrainingRows, count: int
) -> tuple[Preprocessor, Floats, Floats]:
    """Return how rows are read, their main directions, and their coordinates in those."""
    if rows.X is None:
        name = type(kernel).__name__
        raise ValueError(f"{name} needs features, and X is None. Use SpectralKernel.")
    count = check_count("n_components", count)
    return rows.source.cache.lookup("directions", count, partial(_reduced, rows.X, count))


def _reduced(X: Matrix, count: int) -> tuple[Preprocessor, Floats, Floats]:
    what, size = f"Smoothing {count} directions of X", min(count, X.shape[1]) * sum(X.shape)
    require_memory(_COPIES * size, what, "Lower n_components, or drop unused columns.")
    rows = (preprocessor := Preprocessor.of(X))(X)
    if X.shape[1] <= count:
        return preprocessor, np.eye(X.shape[1]), dense(rows)
    # Untransposed, the random start belongs to the columns, so the rows' order does not matter.
    options = {"n_iter": 3, "transpose": False, "flip_sign": False, "random_state": 0}
    directions = randomized_svd(rows, min(count, X.shape[0]), **options)[2].T
    return preprocessor, directions, matmul(rows, directions)


def _smoothed(features: Floats, graph: Graph, loop: float, restart: float) -> Floats:
    """Return D^-½ Z, whose rows point the same way as Z's."""
    degrees = (graph.degrees + loop)[:, None]
    if graph.n_edges == 0:
        return features / np.sqrt(degrees)
    system = sparse.diags_array(graph.degrees + restart * loop) - (1 - restart) * graph.adjacency
    smoothed, residual = np.zeros(features.shape), restart * np.sqrt(degrees) * features
    times = compact(system).__matmul__
    steps = conjugate_gradients(times, lambda each: each / degrees, smoothed, residual)
    for _ in islice(steps, 2 + int(np.log(1 / _SMOOTHING_ERROR) / np.sqrt(2 * restart))):
        pass
    return smoothed
