"""The smoothest eigenvectors of the unnormalised Laplacian, by Lanczos iterations.

``_filtering`` is quicker where many rough eigenvectors of the normalised Laplacian will do.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

from lapmcm._linalg import band_work, matmul, sparse_solver
from lapmcm._utils import Floats, Sparse, require_memory
from lapmcm.graph._graph import Graph

#: A sparse factorisation is cheap up to the work that the fullest one on 5000 nodes takes.
_CHEAP_WORK = 5000**3 / 3
_SAME_VALUE = 1e-6
_ROUNDING = 1e-13

#: Takes the vectors to leave out, a count and a start, and returns the least eigenpairs.
_Search = Callable[[Floats, int, Floats], tuple[Floats, Floats]]


def smoothest_eigenvectors(graph: Graph, count: int) -> tuple[Floats, Floats]:
    """Return the least eigenvalues of L and their vectors, leaving out the constant one.

    Each component is solved alone. The zero eigenvalues come first, with the indicators of all
    components but the largest.
    """
    what = f"Finding {count} eigenvectors on {graph.n_nodes} nodes"
    # The Lanczos basis has 2 * count vectors and is held twice, beside three copies of the result.
    require_memory(7 * graph.n_nodes * min(count, graph.n_nodes), what, "Lower n_components.")
    components, laplacian = graph.components(), graph.laplacian()
    groups = np.split(np.argsort(components, kind="stable"), np.bincount(components).cumsum()[:-1])
    groups.sort(key=len, reverse=True)
    found = [(0.0, nodes, len(nodes) ** -0.5) for nodes in groups[1 : count + 1]]
    wanted = count - len(found)
    for nodes in groups if wanted else []:
        values, vectors = _lowest(laplacian[nodes][:, nodes], min(wanted + 1, len(nodes)))
        found += zip(values[1:], [nodes] * len(nodes), vectors.T[1:], strict=False)
    found = sorted(found, key=lambda pair: pair[0])[:count]

    eigenvectors = np.zeros((graph.n_nodes, len(found)))
    for column, (_, nodes, vector) in enumerate(found):
        eigenvectors[nodes, column] = vector
    return np.array([max(value, 0.0) for value, *_ in found]), eigenvectors


def _lowest(laplacian: Sparse, count: int) -> tuple[Floats, Floats]:
    """Return the least eigenpairs of a connected graph's Laplacian.

    Lanczos iterations may find only one copy of a repeated eigenvalue. So those that were found
    are deflated, and the search goes on until nothing lower is left.
    """
    size = laplacian.shape[0]
    if size <= 3 * count:
        return linalg.eigh(laplacian.toarray(), subset_by_index=(0, count - 1))
    search = _search_by_products if band_work(laplacian) > _CHEAP_WORK else _search_by_inverse
    lowest_beside, random = search(laplacian), np.random.default_rng(0)
    values, vectors = lowest_beside(np.empty((size, 0)), count, random.standard_normal(size))
    wanted = 1
    while True:
        order = np.argsort(values)[:count]
        values, vectors = values[order], vectors[:, order]
        more, their_vectors = lowest_beside(vectors, wanted, random.standard_normal(size))
        is_missed = more < values[-1] * (1 - _SAME_VALUE) - _ROUNDING * laplacian.diagonal().max()
        if not is_missed.any():
            return values, vectors
        values = np.r_[values, more[is_missed]]
        vectors = np.c_[vectors, their_vectors[:, is_missed]]
        wanted = min(4 * int(is_missed.sum()), count)


def _search_by_products(laplacian: Sparse) -> _Search:
    beyond = 2 * laplacian.diagonal().max()

    def search(found: Floats, count: int, start: Floats) -> tuple[Floats, Floats]:
        def times(x: Floats) -> Floats:
            return laplacian @ x + beyond * matmul(found, matmul(found.T, x))

        operator = LinearOperator(laplacian.shape, times, dtype=float)
        return _run_lanczos(operator, count, which="SA", v0=start, tol=1e-6)

    return search


def _search_by_inverse(laplacian: Sparse) -> _Search:
    shift = 1e-4 * laplacian.diagonal().mean()
    solve = sparse_solver(laplacian + shift * sparse.eye_array(laplacian.shape[0]))

    def search(found: Floats, count: int, start: Floats) -> tuple[Floats, Floats]:
        def beside(x: Floats) -> Floats:
            return x - matmul(found, matmul(found.T, x))

        inverse = LinearOperator(laplacian.shape, lambda x: beside(solve(beside(x))), dtype=float)
        return _run_lanczos(laplacian, count, sigma=-shift, OPinv=inverse, v0=beside(start))

    return search


def _run_lanczos(operator: Any, count: int, **options: Any) -> tuple[Floats, Floats]:
    """Call ``eigsh``, and double its basis while many equal eigenvalues make its restarts fail."""
    size = operator.shape[0]
    basis_size = max(2 * count + 1, 40)
    while basis_size < size:
        with suppress(ArpackError):
            return eigsh(operator, count, ncv=basis_size, **options)
        basis_size *= 2
    return eigsh(operator, count, ncv=size, **options)
