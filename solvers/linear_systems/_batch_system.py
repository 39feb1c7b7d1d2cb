"""Linear systems with a column for each fit, which differ only in a weight and in their labels."""

from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np

from lapmcm._utils import Floats, Indices, Mask, Sparse
from lapmcm.kernels import Gram
from lapmcm.solvers.linear_systems._system import LinearSystem


class SharedMatrix(NamedTuple):
    """The part of the matrix that is the same in all columns."""

    kernel: Gram
    #: GᵀWG, on the x of a batch. In a joint problem it has one block for each class, all equal.
    normal: Sparse
    #: The rows of √W G that each link many own variables, if Woodbury's identity suits them.
    dense_rows: Sparse
    #: The number of entries of x for one class, and the number of classes.
    class_size: int
    width: int


class LabelWeights(NamedTuple):
    """Gᵀ diag(weights) G for the label rows, on each subvector of labelled values and scalars.

    A row reads one value, so this is an arrowhead matrix. Every array ends in classes × batch.
    """

    #: Its blocks are values × values (the diagonal), scalars × values, and scalars × scalars.
    diagonal: Floats
    border: Floats
    corner: Floats

    def multiply(self, subvectors: Floats) -> Floats:
        """Return the matrix times subvectors of shape (values + scalars) × classes × batch."""
        values = subvectors[: len(self.diagonal)]
        scalars = subvectors[len(self.diagonal) :]
        value_part = self.diagonal * values + np.einsum("kl...,k...->l...", self.border, scalars)
        scalar_part = np.einsum("kl...,l...->k...", self.border, values)
        scalar_part += np.einsum("kj...,j...->k...", self.corner, scalars)
        return np.concatenate([value_part, scalar_part])

    def multiply_matrix(self, class_index: int, column: int, matrix: Floats) -> Floats:
        """Return the matrix of one class and column times a dense one."""
        column_weights = LabelWeights(*(block[..., class_index, column, None] for block in self))
        return column_weights.multiply(matrix)


class BatchRhs(NamedTuple):
    """A right-hand side, as the sum of two parts."""

    #: On all of x, in the precision of the solve, which overwrites it.
    shared: Floats
    #: On the subvectors, in double precision.
    labels: Floats


class BatchSystem(LinearSystem[LabelWeights]):
    """(kernel_weight · N + GᵀWG + the label rows) x = rhs, for all columns at once.

    ``kernel_weight`` has an entry for each column. The system is its own factorisation, since each
    one reuses most of the last, and each solve starts from the last solution.

    Parameters
    ----------
    subvector_indices : ndarray of shape (subvector_size, width, column_count)
        The index of each subvector entry among a class's f and scalars.
    """

    def __init__(self, matrix: SharedMatrix, subvector_indices: Indices) -> None:
        self._indices = subvector_indices
        self._row_count = len(matrix.kernel)
        self._scalar_count = matrix.class_size - self._row_count

    @abstractmethod
    def factorize(self, row_weights: LabelWeights, kernel_weight: Floats) -> Self:
        """Take new weights."""

    @abstractmethod
    def solve(self, rhs: BatchRhs, /) -> Floats:
        """Return x."""

    @abstractmethod
    def get_coordinates(self, columns: Indices) -> Floats:
        """Return the last solution of some columns, in the form that ``compute_model`` takes."""

    @abstractmethod
    def estimate_label_variances(self, kernel_weight: Floats) -> Floats:
        """Return for each column about 1 / the curvature of the shared part in a labelled value."""

    @abstractmethod
    def reset_rounding(self) -> None:
        """Clear the rounding errors that have built up over the solves."""

    def select_columns(self, keep_mask: Mask) -> None:
        """Drop the other columns. ``factorize`` has to follow."""
        self._indices = self._indices[..., keep_mask]


def flatten_indices(indices: Indices) -> Indices:
    """Turn indices along the first axis of an array into those of its flattened entries."""
    stride = indices.shape[1] * indices.shape[2]
    return indices * stride + np.arange(stride).reshape(indices.shape[1:])
