"""The basis of a joint problem, from that of one of its columns."""

from functools import cached_property

import numpy as np
from scipy import sparse

from lapmcm._linalg import densified, matmul
from lapmcm._utils import Floats, Matrix, Sparse
from lapmcm.problems import Form
from lapmcm.solvers.linear_systems.bases._basis import Basis, DenseBasis


class JointBasis(DenseBasis):
    """x is a row-major matrix with coordinates in ``column_basis`` for each class, then a border.

    The scalars belong to the columns, so the border has only the terms' auxiliary variables.
    """

    def __init__(self, form: Form, column_basis: Basis, auxiliary_count: int) -> None:
        super().__init__(form.width * column_basis.size, auxiliary_count)
        self.width = form.width
        self._column_basis = column_basis
        vector_count = 2 if form.readers_of_coefficients else 1
        block_sizes = [form.n_rows] * vector_count + [1] * len(form.scalars)
        block_starts = form.width * np.cumsum([0, *block_sizes[:-1]])
        #: value_indices[i, k] is the index of column k's value i among the values of all columns.
        self.value_indices = np.vstack(
            [
                start + np.arange(size * form.width).reshape(-1, size).T
                for start, size in zip(block_starts, block_sizes, strict=True)
            ]
        )

    def get_columns(self, x: Floats) -> Floats:
        """Return x without its border, as a matrix with a column for each class."""
        return x[: self.rank].reshape(-1, self.width)

    def compute_values(self, x: Floats) -> Floats:
        values = np.r_[np.empty(self.value_indices.size), x[self.rank :]]
        values[self.value_indices] = self._column_basis.compute_values(self.get_columns(x))
        return values

    def apply_adjoint(self, gradient: Floats) -> Floats:
        columns = gradient[self.value_indices].reshape(len(self.value_indices), -1)
        mapped = self._column_basis.apply_adjoint(columns).reshape(-1, *gradient.shape[1:])
        return np.concatenate([mapped, gradient[self.value_indices.size :]])

    def multiply_norm(self, x: Floats, kernel_weight: float) -> Floats:
        product = self._column_basis.multiply_norm(self.get_columns(x), kernel_weight)
        return np.r_[product.ravel(), 0 * x[self.rank :]]

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        models = map(self._column_basis.compute_model, self.get_columns(x).T)
        coefs, scalars = zip(*models, strict=True)
        return np.concatenate(coefs), np.r_[np.transpose(scalars).ravel(), x[self.rank :]]

    def assemble_matrix(self, curvature: Sparse, kernel_weight: float, out: Floats) -> None:
        out[:] = matmul(self._matrix.T, curvature @ self._matrix)
        if kernel_weight:
            for column in range(self.width):
                indices = slice(column, self.rank, self.width)
                out[indices, indices] += kernel_weight * self._column_norm_matrix

    def expand_matrix(self, column_matrix: Matrix) -> Sparse:
        """Return B, given that of one column."""
        columns = sparse.kron(sparse.csr_array(column_matrix), sparse.eye_array(self.width), "csr")
        border = sparse.eye_array(self.size - self.rank)
        return sparse.block_diag([columns[np.argsort(self.value_indices.ravel())], border], "csr")

    @cached_property
    def _matrix(self) -> Matrix:
        column_matrix = self._column_basis.compute_values(np.eye(self._column_basis.size))
        return densified(self.expand_matrix(column_matrix))

    @cached_property
    def _column_norm_matrix(self) -> Floats:
        return self._column_basis.multiply_norm(np.eye(self._column_basis.size), 1.0)
