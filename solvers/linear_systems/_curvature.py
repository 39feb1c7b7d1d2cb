"""A system's matrix without the kernel norm, stored as a weighted sum of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from lapmcm._linalg import by_rows
from lapmcm._utils import Floats, Indices, Mask, Sparse


@dataclass(frozen=True)
class Curvature:
    """S = Q + Gᵀ diag(row_weights) G + U diag(signs) Uᵀ."""

    quadratic: Sparse
    operator: Sparse
    transposed: Sparse
    row_weights: Floats
    #: U, with a few dense columns. An elimination passes it to the system that it wraps.
    low_rank: Floats = None
    signs: Floats = ()
    #: The index of the term that each row of G comes from.
    term_indices: Indices | None = None

    @classmethod
    def from_matrix(cls, matrix: Sparse, low_rank: Floats = None, signs: Floats = ()) -> Self:
        """Return the curvature whose sparse part is ``matrix``."""
        no_rows = sparse.csr_array((0, matrix.shape[0]))
        return cls(sparse.csr_array(matrix), no_rows, no_rows.T, np.empty(0), low_rank, signs)

    @property
    def size(self) -> int:
        return self.quadratic.shape[0]

    @cached_property
    def sparse_part(self) -> Sparse:
        """Q + Gᵀ diag(row_weights) G."""
        if len(self.row_weights) == 0:
            return self.quadratic
        return self.quadratic + self._transposed_csr @ by_rows(self.row_weights, self.operator)

    def compute_submatrix(self, indices: Indices) -> Sparse:
        """Return the principal submatrix of the sparse part at ``indices``."""
        selected = self._transposed_csr[indices]
        entries = selected.data * self.row_weights[selected.indices]
        weighted = sparse.csr_array((entries, selected.indices, selected.indptr), selected.shape)
        return self.quadratic[indices][:, indices] + weighted @ selected.T

    def split_rows(self, row_mask: Mask) -> tuple["Curvature", "Curvature"]:
        """Return two parts: the rows of G in ``row_mask`` alone, and Q with the other rows."""
        selected_rows = self.operator[row_mask]
        other_rows = self.operator[~row_mask]
        zero = sparse.csr_array(self.quadratic.shape)
        return (
            Curvature(zero, selected_rows, selected_rows.T, self.row_weights[row_mask]),
            Curvature(self.quadratic, other_rows, other_rows.T, self.row_weights[~row_mask]),
        )

    def multiply(self, values: Floats) -> Floats:
        """Return S values without forming S, which has far more entries than G at a high order."""
        product = self.quadratic @ values
        if len(self.row_weights):
            product += self.transposed @ (self.row_weights * (self.operator @ values))
        if len(self.signs):
            product += self.low_rank @ (self.signs * (values @ self.low_rank))
        return product

    @cached_property
    def _transposed_csr(self) -> Sparse:
        return self.transposed.tocsr()
