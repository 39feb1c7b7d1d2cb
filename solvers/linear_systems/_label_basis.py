"""The rows of the eigenbasis at the labels of a batch."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg import blas

from lapmcm._linalg import matmul, mirrored
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.solvers.linear_systems._eigenbasis import Eigenbasis

#: Subvectors share a product while together they have at most this many times the entries of one.
MAX_GROUP_GROWTH = 1.7


class LabelBasis:
    """Products with the rows of V that each subvector selects.

    The folds of one set of labels overlap, so they share one product with the rows of all. Other
    draws of the labels make other groups, since most of a product with all rows would be unused.

    Parameters
    ----------
    basis : Eigenbasis
    indices : ndarray of shape (subvector_count, subvector_size)
        The rows of each subvector. Those that overlap should be adjacent.
    """

    def __init__(self, basis: Eigenbasis, indices: Indices) -> None:
        self._spectrum = basis.spectrum
        #: The index of each subvector's group, and of its entries among that group's rows.
        self._groups = np.empty(len(indices), np.intp)
        self._indices = np.empty_like(indices)
        self._vectors: list[Floats] = []
        for group, (start, stop) in enumerate(pairwise(_find_group_starts(indices))):
            rows, positions = np.unique(indices[start:stop], return_inverse=True)
            self._groups[start:stop] = group
            self._indices[start:stop] = positions.reshape(indices[start:stop].shape)
            self._vectors.append(basis.vectors[rows])
        self._covariances: dict[tuple[int, float], Floats] = {}
        self._index_groups()

    def evaluate(self, coordinates: Floats) -> Floats:
        """Return the subvectors of V times each row of coordinates."""
        subvectors = np.empty(self._indices.shape)
        for span, vectors, entries in self._spans:
            subvectors[span] = matmul(coordinates[span], vectors.T).take(entries)
        return subvectors

    def project(self, subvectors: Floats) -> Floats:
        """Return as rows Vᵀ times the vectors that are zero outside the subvectors."""
        products = []
        for span, vectors, entries in self._spans:
            shape = len(entries), len(vectors)
            totals = np.bincount(entries.ravel(), subvectors[span].ravel(), shape[0] * shape[1])
            products.append(matmul(totals.astype(float, copy=False).reshape(shape), vectors))
        return products[0] if len(products) == 1 else np.concatenate(products)

    def compute_covariance(self, subvector: int, kernel_weight: float) -> Floats:
        """Return V diag(1 / (kernel_weight + spectrum)) Vᵀ on one subvector."""
        key = group, _ = self._groups[subvector], kernel_weight
        if key not in self._covariances:
            roots = self._vectors[group] * (kernel_weight + self._spectrum) ** -0.5
            self._covariances[key] = mirrored(blas.dsyrk(1.0, roots.T, trans=True, lower=True))
        indices = self._indices[subvector]
        return self._covariances[key].take(indices, axis=0).take(indices, axis=1)

    def select_subvectors(self, keep_mask: Mask) -> None:
        """Drop the other subvectors."""
        self._groups = self._groups[keep_mask]
        self._indices = self._indices[keep_mask]
        self._index_groups()

    def _index_groups(self) -> None:
        """List each group's subvectors, its rows of V, and their flat indices in its product."""
        self._spans = []
        groups, starts = np.unique(self._groups, return_index=True)
        for group, (start, stop) in zip(
            groups, pairwise([*starts, len(self._groups)]), strict=True
        ):
            vectors = self._vectors[group]
            entries = self._indices[start:stop] + len(vectors) * np.arange(stop - start)[:, None]
            self._spans.append((slice(start, stop), vectors, entries))


def _find_group_starts(indices: Indices) -> Iterator[int]:
    """Yield the first subvector of each group, and last their number."""
    rows: set[int] = set()
    yield 0
    for index, subvector_rows in enumerate(map(set, indices.tolist())):
        if len(rows | subvector_rows) > MAX_GROUP_GROWTH * indices.shape[1]:
            yield index
            rows = set()
        rows |= subvector_rows
    yield len(indices)
