"""The kernel whose functions are smooth on a graph."""

from dataclasses import KW_ONLY, dataclass
from functools import partial

import numpy as np
from scipy.linalg import blas
from sklearn.preprocessing import normalize

from lapmcm._linalg import matmul, ratio, symmetric_inverse, symmetric_power
from lapmcm._utils import Floats, Indices, check_count
from lapmcm.graph import (
    Graph,
    GraphBuilder,
    build_difference_pattern,
    differentiate_difference,
    low_modes,
    null_vectors,
)
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._low_rank import FactoredGram
from lapmcm.kernels._predictor import NeighborMean
from lapmcm.kernels.from_graph._graph_kernel import GraphKernel, TrainingRows
from lapmcm.kernels.from_graph._kernel_sum import KernelSum, Summand

#: ε is this share of the eigenvalue of this number, which so many vectors find well enough. A
#: larger one would hide a gap among the first modes of a long, thin cluster.
_SHIFT_SHARE, _SHIFT_NUMBER, _SHIFT_MODES = 0.025, 10, 24
_LEAST_SHIFT = 1e-7
#: More components than this share as many random directions, in the low-rank form.
_MOST_COMPONENTS = 32


@dataclass(repr=False, eq=False)
class SpectralKernel(GraphKernel):
    """(L + εI)^−p of the normalised Laplacian, centred and with a unit diagonal.

    ε is about a fortieth of the tenth eigenvalue above zero. A new row gets a weighted mean of its
    neighbours' values.

    Up to 5000 rows it is exact, which takes several n × n matrices. Above that, only the 48 to 256
    smoothest eigenvectors are kept, but at least three a class; or as many as the learner's
    ``rank``. A graph with more small clusters than that needs a higher rank.

    Parameters
    ----------
    power : int, default=2
        p. At 1 a label acts on its surroundings, and at 5 on whole clusters.
    graph : GraphBuilder or Graph, optional
        By default the learner's.

    Examples
    --------
    >>> from lapmcm import LapRLS
    >>> from lapmcm.kernels import SpectralKernel
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(100, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=5, random_state=0)
    >>> LapRLS(kernel=SpectralKernel(), gamma_a=0.03, gamma_i=0).fit(X, y).result_.status
    'optimal'
    """

    power: int = 2
    _: KW_ONLY
    graph: GraphBuilder | Graph | None = None

    def _build_sum(self, rows: TrainingRows) -> KernelSum:
        """Return the kernel on these rows."""
        power, (recipe, graph) = check_count("power", self.power), rows.resolve_graph(self.graph)
        count = rows.n_modes or _SHIFT_MODES
        find = partial(low_modes, graph, count, rows.order)
        values, vectors = rows.source.cache.lookup("modes", (graph, count), find, capacity=3)
        if rows.n_modes is None:
            gram: Gram = SpectralGram(graph, _shift(values), power)
        else:
            weights = (_shift(values) / (values + _shift(values))) ** (power / 2)
            gram = _truncated(graph, weights * vectors, rows.order)
        settings = NeighborMean.settings(recipe, rows.graph)
        summand = Summand(
            repr(self), gram, lambda coef: [NeighborMean(gram @ coef, **settings)], recipe
        )
        return KernelSum.of(rows.X, summand)


def _shift(values: Floats) -> float:
    """Round to half an octave, which hides the eigenvalue's error."""
    if len(values) == 0:
        return 1.0
    shift = max(_SHIFT_SHARE * values[:_SHIFT_NUMBER][-1], _LEAST_SHIFT)
    return 2 ** (round(2 * np.log2(shift)) / 2)


def _constant_mode(graph: Graph) -> Floats:
    """Return the null vector that spans all components, and so tells no rows apart."""
    degrees = np.where(graph.degrees > 0, graph.degrees, 1.0)
    return np.sqrt(degrees / degrees.sum())


class SpectralGram(DenseGram):
    """The exact spectral kernel of a graph."""

    def __init__(self, graph: Graph, shift: float, power: int) -> None:
        self.graph = graph
        self._shift = shift
        self._power = power
        matrix = _centre(symmetric_power(self._invert_operator(), power))
        self._scales = np.sqrt(ratio(np.ones(len(matrix)), matrix.diagonal()))
        matrix *= self._scales
        matrix *= self._scales[:, None]
        super().__init__(matrix)

    def differentiate_edges(self, left: Floats, right: Floats) -> Floats:
        """Return the gradient of tr(leftᵀ K right) by each edge's log weight."""
        graph = self.graph
        cotangent = matmul(np.c_[left, right], np.c_[right, left].T / 2)
        cotangent[np.diag_indices_from(cotangent)] -= (cotangent * self.matrix).sum(axis=1)
        cotangent = _centre(cotangent * self._scales * self._scales[:, None])
        # For S = A⁻¹, the gradient by A is −Σ Sᵏ cotangent Sᵖ⁺¹⁻ᵏ over k = 1, …, p.
        inverse = self._invert_operator()
        by_operator = cotangent = matmul(inverse, matmul(cotangent, inverse))
        for _ in range(self._power - 1):
            cotangent = matmul(inverse, cotangent)
            by_operator = cotangent + matmul(by_operator, inverse)
        by_operator /= -self._shift

        by_laplacian = build_difference_pattern(graph, 1)
        by_laplacian.data = by_operator[by_laplacian.nonzero()]
        constant = _constant_mode(graph)
        by_log_square = 2 * constant * matmul(by_operator, constant)
        by_degree = ratio(by_log_square - constant**2 * by_log_square.sum(), graph.degrees)
        lower, higher, weights = graph.edges()
        by_constant = weights * (by_degree[lower] + by_degree[higher])
        return differentiate_difference(graph, 1, True, by_laplacian) + by_constant

    def _invert_operator(self) -> Floats:
        """Return the inverse of I + L / shift, with the constant mode's eigenvalue raised."""

        def build_operator() -> Floats:
            matrix = (self.graph.laplacian(normalized=True) / self._shift).toarray()
            matrix[np.diag_indices_from(matrix)] += 1.0
            return blas.dger(2 / self._shift, constant, constant, a=matrix.T, overwrite_a=True).T

        constant = _constant_mode(self.graph)
        return symmetric_inverse(build_operator)


def _centre(matrix: Floats) -> Floats:
    """Subtract the means of the columns and of the rows, in place."""
    matrix -= matrix.mean(axis=0)
    matrix -= matrix.mean(axis=1, keepdims=True)
    return matrix


def _truncated(graph: Graph, modes: Floats, order: Indices) -> Gram:
    null, constant = null_vectors(graph), _constant_mode(graph)
    if (n_components := null.shape[1]) <= _MOST_COMPONENTS:
        flat = null.toarray()
    else:
        draws = np.random.default_rng(0).standard_normal((n_components, _MOST_COMPONENTS))
        firsts = np.unique(null.indices[order], return_index=True)[1]
        flat = null @ draws[np.argsort(np.argsort(firsts))] / np.sqrt(_MOST_COMPONENTS)
    if n_components > 1:
        modes = np.c_[flat - np.outer(constant, constant @ flat), modes]
    return FactoredGram(normalize(modes - modes.mean(axis=0), copy=False))
