"""The basis whose coordinates are the values of f, for kernels with an accurate inverse."""

from functools import cache

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Sparse
from lapmcm.kernels import Factor, Gram
from lapmcm.problems import Form
from lapmcm.solvers._run import Run
from lapmcm.solvers.linear_systems.bases._basis import DenseBasis

#: Single precision needs a kernel weight below this, and pivots of K within this many decades of 1.
MAX_SINGLE_PRECISION_WEIGHT = 1e30
MAX_SINGLE_PRECISION_DECADES = 15


class ValueBasis(DenseBasis):
    """x has the values on the distinct rows, so B is sparse and N is K⁻¹.

    With ``includes_intercept`` they are the values of f + b. The direction that raises b and lowers
    f by the same constant is then a coordinate, so its small curvature is not lost to rounding.
    """

    def __init__(
        self, form: Form, run: Run, border_size: int, *, includes_intercept: bool = False
    ) -> None:
        factor: Factor = form.factor()
        super().__init__(factor.rank, border_size)
        kernel = form.column_kernel
        self._factor = factor
        self._includes_intercept = includes_intercept

        @cache
        def get_inverse(dtype: type) -> Floats:
            if run.state is None:
                return factor.inverse(dtype)
            # Among several solves some will need double precision, so there is only one inversion.
            return run.shared(_invert, kernel).astype(dtype, copy=False)

        self._get_inverse = get_inverse
        #: The coordinate of each value.
        self._indices = np.r_[factor.twins, self.rank : self.size]
        self._cached_f = np.empty(0)
        self._cached_coef = np.empty(0)

        matrix = sparse.eye_array(self.size, format="csr")[self._indices]
        if includes_intercept:
            is_f = sparse.csr_array(np.arange(matrix.shape[0])[:, None] < factor.n_rows)
            matrix = matrix - is_f @ sparse.eye_array(1, self.size, k=self.rank)
        self.matrix: Sparse = matrix
        self._transposed = matrix.T.tocsr()
        if includes_intercept:
            unit_vector = np.eye(1, self.size, self.rank)[0]
            #: The intercept's columns of B and of N.
            self._intercept_values = self.compute_values(unit_vector)
            self._intercept_norm = self.multiply_norm(unit_vector, 1.0)

    def compute_values(self, x: Floats) -> Floats:
        return self.matrix @ x

    def apply_adjoint(self, gradient: Floats) -> Floats:
        return self._transposed @ gradient

    def multiply_norm(self, x: Floats, kernel_weight: float) -> Floats:
        coef, border = self.compute_model(x)
        return kernel_weight * self.apply_adjoint(np.concatenate([coef, 0 * border]))

    def compute_model(self, x: Floats) -> tuple[Floats, Floats]:
        values = self.compute_values(x)
        f = values[: self._factor.n_rows]
        # Each point is requested twice, and a product with K⁻¹ is expensive.
        if not np.array_equal(f, self._cached_f):
            self._cached_coef = self._factor.interpolate(f[self._factor.pivots])
            self._cached_f = f
        return self._cached_coef, values[self._factor.n_rows :]

    def find_coordinates(self, values: Floats, coef: Floats) -> Floats:
        f, border = np.split(values, [len(coef)])
        intercept = border[0] if self._includes_intercept else 0.0
        return np.r_[f[self._factor.pivots] + intercept, border]

    def supports_single_precision(self, kernel_weight: float) -> bool:
        extreme_pivots = np.square(self._factor.scales[[0, -1]])
        is_well_scaled = np.abs(np.log10(extreme_pivots)).max() < MAX_SINGLE_PRECISION_DECADES
        return bool(0 < kernel_weight < MAX_SINGLE_PRECISION_WEIGHT and is_well_scaled)

    def assemble_matrix(self, curvature: Sparse, kernel_weight: float, out: Floats) -> None:
        rank = self.rank
        if kernel_weight:
            inverse = self._get_inverse(out.dtype.type)
            np.multiply(inverse, float(kernel_weight), out=out[:rank, :rank])
            out[:, rank:] = 0.0
            out[rank:] = 0.0
        else:
            out[:] = 0.0
        row_starts = (self._indices * self.size).repeat(np.diff(curvature.indptr))
        flat_indices = row_starts + self._indices[curvature.indices]
        np.add.at(out.reshape(-1), flat_indices, curvature.data.astype(out.dtype))
        if self._includes_intercept:
            column = self.apply_adjoint(curvature @ self._intercept_values)
            column += kernel_weight * self._intercept_norm
            out[rank] = column
            out[:, rank] = column

    def compute_norm_diagonal(self, kernel_weight: float) -> Floats:
        """Return the diagonal of kernel_weight · N, from the dense K⁻¹."""
        diagonal = np.zeros(self.size)
        if kernel_weight:
            diagonal[: self.rank] = kernel_weight * self._get_inverse(np.float64).diagonal()
        if self._includes_intercept:
            diagonal[self.rank] = kernel_weight * self._intercept_norm[self.rank]
        return diagonal


def _invert(kernel: Gram) -> Floats:
    return kernel.factor().inverse()
