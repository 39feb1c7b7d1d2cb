"""The systems of a batch, solved by two products with the eigenbasis."""

from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.solvers.linear_systems._batch_system import (
    BatchRhs,
    BatchSystem,
    LabelWeights,
    SharedMatrix,
)
from lapmcm.solvers.linear_systems._eigenbasis import Eigenbasis
from lapmcm.solvers.linear_systems._label_basis import LabelBasis

#: Capacitance matrices are inverted in chunks of this many floats, which stay in the cache.
MAX_CHUNK_FLOATS = 2**17


class _IncrementalProduct:
    """A product with a fixed matrix, in single precision.

    The first operand in double precision is multiplied exactly. For later ones only the change
    since then is multiplied in single precision, so the error vanishes as they converge.
    """

    def __init__(self, matrix: Floats, single_matrix: Floats) -> None:
        self._matrix = matrix
        self._single_matrix = single_matrix
        self._first: tuple[Floats, Floats] | None = None

    def __call__(self, operand: Floats) -> Floats:
        if operand.dtype == np.float32:
            return matmul(self._single_matrix, operand)
        if self._first is None:
            self._first = operand.copy(order="K"), matmul(self._matrix, operand)
            return self._first[1]
        first_operand, first_product = self._first
        change = (operand - first_operand).astype(np.float32)
        return first_product + matmul(self._single_matrix, change)


class EigenbasisSystem(BatchSystem):
    """Without the labels, x = V diag(1 / (kernel_weight + spectrum)) Vᵀ rhs.

    Each column corrects this by Woodbury's identity, for its own labels and for the true cost of
    its scalars. The correction cancels large numbers, so it is in double precision.

    The arrays of coordinates have a row for each class and column, in that order.
    """

    def __init__(self, matrix: SharedMatrix, subvector_indices: Indices, basis: Eigenbasis) -> None:
        super().__init__(matrix, subvector_indices)
        size, width, column_count = subvector_indices.shape
        count = width * column_count
        self._basis = basis
        self._label_basis = LabelBasis(basis, subvector_indices.reshape(size, count).T)
        #: What the correction adds to the right-hand side, on the subvectors.
        self._correction = np.zeros((count, size))
        self._inverses = np.empty((count, size, size))
        #: All that each inverse depends on.
        self._inverse_keys = np.full((count, 1), np.nan)
        used_rows = np.unique(subvector_indices[: size - self._scalar_count])
        vectors = basis.vectors[used_rows]
        spreads = (vectors**2).sum(axis=0) - vectors.sum(axis=0) ** 2 / (len(vectors) + 1)
        #: The variance of each basis vector over the labelled rows.
        self._label_spreads = spreads / max(len(vectors), 1)
        self.reset_rounding()

    def estimate_label_variances(self, kernel_weight: Floats) -> Floats:
        variances = (1 / (kernel_weight[:, None] + self._basis.spectrum)) @ self._label_spreads
        return np.where(variances > 0, variances, 1.0)

    def factorize(self, row_weights: LabelWeights, kernel_weight: Floats) -> Self:
        # The basis already gives each scalar the kernel norm's weight.
        identity = np.eye(self._scalar_count)[..., None, None]
        corner = row_weights.corner - identity * kernel_weight
        kernel_weights = np.tile(kernel_weight, self._indices.shape[1])
        blocks = row_weights.diagonal, row_weights.border, corner
        self._weights = LabelWeights(
            *(block.reshape(*block.shape[:-2], len(kernel_weights)) for block in blocks)
        )
        self._scales = 1 / (kernel_weights[:, None] + self._basis.spectrum)
        self._basis_correction = self._label_basis.project(self._correction)
        self._update_inverses(kernel_weights)
        return self

    def solve(self, rhs: BatchRhs, /) -> Floats:
        basis = self._basis
        class_size = len(basis.vectors)
        shared_count = class_size * self._indices.shape[1]
        shared = rhs.shared[:shared_count]
        auxiliary = rhs.shared[shared_count:]
        if basis.coupling.nnz:
            coupling = basis.coupling.astype(shared.dtype, copy=False)
            shared -= coupling.T @ basis.solve_auxiliary(auxiliary)
        coordinates = self._basis_correction.copy()
        if shared.any():  # The first iteration of ADMM has only the labels' part.
            coordinates += self._to_basis(shared.reshape(class_size, -1)).T
        coordinates *= self._scales

        # Only the change of the correction is solved for, so its rounding vanishes in the end.
        subvectors = self._label_basis.evaluate(coordinates).T
        residual = rhs.labels.reshape(subvectors.shape) - self._weights.multiply(subvectors)
        change = (self._inverses @ (residual.T - self._correction)[..., None])[..., 0]
        self._correction += change
        basis_change = self._label_basis.project(change)
        self._basis_correction += basis_change
        basis_change *= self._scales
        coordinates += basis_change

        self._coordinates = coordinates
        values = self._from_basis(coordinates.astype(shared.dtype, copy=False).T)
        shared[:] = values.reshape(shared.shape)
        if basis.coupling.nnz:
            auxiliary -= coupling @ shared
        if len(auxiliary):
            auxiliary[:] = basis.solve_auxiliary(auxiliary)
        return rhs.shared

    def get_coordinates(self, columns: Indices) -> Floats:
        by_class = self._coordinates.reshape(*self._indices.shape[1:], -1)
        return np.moveaxis(by_class[:, columns], -1, 0)

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        coef, scalars = self._basis.compute_model(x.reshape(len(x), -1))
        return coef.reshape(len(coef), *x.shape[1:]), scalars.reshape(len(scalars), *x.shape[1:])

    def reset_rounding(self) -> None:
        vectors = self._basis.vectors
        single_vectors = self._basis.single_vectors
        self._to_basis = _IncrementalProduct(vectors.T, single_vectors.T)
        self._from_basis = _IncrementalProduct(vectors, single_vectors)

    def select_columns(self, keep_mask: Mask) -> None:
        flat_mask = np.tile(keep_mask, self._indices.shape[1])
        super().select_columns(keep_mask)
        self._label_basis.select_subvectors(flat_mask)
        self._correction = self._correction[flat_mask]
        self._inverses = self._inverses[flat_mask]
        self._inverse_keys = self._inverse_keys[flat_mask]

    def _update_inverses(self, kernel_weights: Floats) -> None:
        """Invert the capacitance matrices that have changed, and equal ones only once.

        The classes of a fit with a squared loss have equal ones, and so do many candidates.
        """
        count, size = self._correction.shape
        parts = kernel_weights, self._indices, *self._weights
        keys = np.concatenate([part.reshape(-1, count) for part in parts]).T
        changed = np.flatnonzero((keys != self._inverse_keys).any(axis=1))
        self._inverse_keys = keys
        if not (size and len(changed)):
            return
        key_bytes = np.ascontiguousarray(keys[changed]).view((np.void, keys[0].nbytes))
        _, firsts, groups = np.unique(key_bytes.ravel(), return_index=True, return_inverse=True)
        chunk_size = max(1, MAX_CHUNK_FLOATS // size**2)
        for chunk in gen_batches(len(firsts), chunk_size):
            inverses = self._invert_capacitances(changed[firsts[chunk]], kernel_weights)
            is_in_chunk = (chunk.start <= groups) & (groups < chunk.stop)
            self._inverses[changed[is_in_chunk]] = inverses[groups[is_in_chunk] - chunk.start]

    def _invert_capacitances(self, selected: Indices, kernel_weights: Floats) -> Floats:
        """Return (I + CΣ)⁻¹ for some subvectors, with their label weights C and covariances Σ."""
        compute_covariance = self._label_basis.compute_covariance
        covariances = np.array(list(map(compute_covariance, selected, kernel_weights[selected])))
        weights = LabelWeights(*(block[..., selected, None] for block in self._weights))
        capacitances = weights.multiply(covariances.swapaxes(0, 1))
        diagonal = np.arange(len(capacitances))
        capacitances[diagonal, :, diagonal] += 1.0
        return np.linalg.inv(capacitances.swapaxes(0, 1))
