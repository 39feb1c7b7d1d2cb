"""The equality constraints of the dual problem, and their residuals at a dual point.

The Lagrangian is linear in a variable without curvature, so it has a finite minimum only if that
variable's dual residual is zero. Such a variable is called free here.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from lapmcm._linalg import dense, matmul
from lapmcm._utils import Floats, Mask, Matrix, require_memory
from lapmcm.problems import Column, Form

EPSILON = float(np.finfo(float).eps)
#: A residual counts as zero within this many rounding errors, plus the root of its summand count.
_BASE_ROUNDING_COUNT = 8
#: A residual below this counts as zero, since cones keep their entries away from underflow.
_UNDERFLOW = 1e-100
#: In the rounding errors of auxiliary variables, a multiplier counts as at least this fraction of
#: the mean one. Otherwise a constraint that forces it to zero would be met only by an exact zero.
_MIN_RELATIVE_MULTIPLIER = 1e-4
#: A feature is in the projection once its residual reaches this fraction of the ℓ1 weight α.
_ACTIVE_FRACTION = 0.9


class DualPoint(NamedTuple):
    """Multipliers z, and the x at which the quadratic terms are replaced by their tangents."""

    multipliers: Floats
    tangent_point: Floats
    #: The sum of the conjugates of the terms that are given by a prox or a gradient.
    conjugate_cost: float = 0.0


def compute_residuals(form: Form, rows: Column, point: DualPoint) -> Floats:
    """Return Gᵀz less the gradient of the linear and quadratic terms, for each entry of x."""
    value_count = len(form.kernel)
    residuals = rows.transposed @ point.multipliers - rows.linear
    residuals -= rows.quadratic @ point.tangent_point
    residuals[:value_count] -= form.quadratic @ point.tangent_point[:value_count]
    residuals[rows.n_values : rows.n_shared] -= form.costs
    return residuals


def get_free_scalar_mask(form: Form) -> Mask:
    """Return which scalars are free. The bound on λᵀKλ is not: it acts on the kernel's weight."""
    is_kernel_norm = np.repeat([name == "kernel_norm" for name in form.scalars], form.width)
    return (form.curvatures == 0) & ~is_kernel_norm.astype(bool)


def compute_kernel_weight(form: Form, rows: Column, residuals: Floats) -> float:
    """Return the weight a of λᵀKλ/2, with the residual of the bound on λᵀKλ added to it."""
    if "kernel_norm" not in form.scalars:
        return form.kernel_weight
    index = rows.n_values + list(form.scalars).index("kernel_norm")
    return float(form.kernel_weight - 2 * residuals[index])


class DualEqualities:
    """The constraints Bᵀr = 0 on the residuals r, where x = Bv for the free variables v.

    v holds the model's coordinates, the free scalars and the terms' auxiliary variables. The
    model's coordinates are λ if a term reads it or there is no kernel, and a basis of the values
    of f if there is no kernel norm. Otherwise there are none, since the kernel norm bounds f.
    """

    def __init__(self, form: Form, rows: Column, has_kernel_norm: bool) -> None:
        self.form = form
        self.rows = rows
        is_free = np.r_[get_free_scalar_mask(form), np.ones(rows.n_own, dtype=bool)]
        #: The indices in x of the free scalars and the auxiliary variables.
        self.free_indices = rows.n_values + np.flatnonzero(is_free)
        #: The map from the model's coordinates to f, followed by λ if a term reads it.
        self.model_basis = _build_model_basis(form, rows, has_kernel_norm)
        self.model_size = self.model_basis.shape[1]
        self.size = self.model_size + len(self.free_indices)
        self._has_norm_tangent = has_kernel_norm and bool(form.readers_of_coefficients)

    def expand(self, free_values: Floats) -> Floats:
        """Return x = Bv, for a vector v or for each column of a matrix."""
        x = np.zeros((len(self.rows.linear), *free_values.shape[1:]))
        x[self.free_indices] = free_values[self.model_size :]
        if self.model_size:
            x[: self.rows.n_values] = matmul(self.model_basis, free_values[: self.model_size])
        return x

    def restrict(self, gradient: Floats, basis: Matrix | None = None) -> Floats:
        """Return Bᵀ gradient, with ``basis`` substituted for ``model_basis`` if it is given."""
        if not self.model_size:
            return gradient[self.free_indices]
        basis = self.model_basis if basis is None else basis
        on_model = matmul(basis.T, gradient[: self.rows.n_values])
        return np.concatenate([on_model, gradient[self.free_indices]])

    def add_norm_gradient(self, gradient: Floats, x: Floats, kernel_weight: float) -> None:
        """Add aλ to the entries of f, if λ is free. ``restrict`` maps that to aKλ."""
        if self._has_norm_tangent:
            value_count = len(self.form.kernel)
            gradient[:value_count] += kernel_weight * x[value_count : self.rows.n_values]

    def compute_violations(self, point: DualPoint) -> tuple[Floats, Floats, float]:
        """Return each constraint's violation, its slack under α‖λ‖₁, and the kernel's weight.

        The slack is infinite for a feature that is far from its bound, and 0 without ``α``.
        """
        residuals = compute_residuals(self.form, self.rows, point)
        kernel_weight = compute_kernel_weight(self.form, self.rows, residuals)
        self.add_norm_gradient(residuals, point.tangent_point, -kernel_weight)
        violations = self.restrict(residuals)
        slacks = np.zeros(self.size)
        if l1_weight := self.form.coefficient_l1:
            on_model = violations[: self.model_size]
            is_active = np.abs(on_model) >= _ACTIVE_FRACTION * l1_weight
            distances = (l1_weight - np.abs(on_model)).clip(min=0)
            slacks[: self.model_size] = np.where(is_active, distances, np.inf)
            on_model -= on_model.clip(-l1_weight, l1_weight)
        return violations, slacks, kernel_weight

    def compute_rounding_errors(
        self, point: DualPoint, mean_multipliers: Floats, kernel_weight: float
    ) -> Floats:
        """Return the rounding error of each violation, which scales with its variable's unit.

        ``mean_multipliers`` is the multipliers' mean size, in the unit of each row.
        """
        form = self.form
        rows = self.rows
        value_count = len(form.kernel)
        x_sizes = np.abs(point.tangent_point)
        floors = mean_multipliers @ rows.magnitudes
        floors[rows.n_shared :] *= _MIN_RELATIVE_MULTIPLIER
        sums = rows.largest_in_cone(np.abs(point.multipliers)) @ rows.magnitudes
        sums = np.maximum(sums, floors) + np.abs(rows.linear)
        sums[rows.n_values : rows.n_shared] += np.abs(form.costs)
        counts = np.bincount(rows.operator.indices, minlength=len(sums))
        if rows.quadratic.nnz:
            sums += abs(rows.quadratic) @ x_sizes
        if self.model_size:
            sums[:value_count] += abs(form.quadratic) @ x_sizes[:value_count]
            self.add_norm_gradient(sums, x_sizes, abs(kernel_weight))
        errors = EPSILON * sums * (_BASE_ROUNDING_COUNT + np.sqrt(counts))
        return _UNDERFLOW + self.restrict(errors, abs(self.model_basis))


def _build_model_basis(form: Form, rows: Column, has_kernel_norm: bool) -> Matrix:
    """Return the map from the model's free coordinates to the first ``n_values`` entries of x."""
    kernel = form.column_kernel
    if form.readers_of_coefficients or not kernel.is_kernel:
        basis = _repeat_on_diagonal(form, kernel.whole())
        if not form.readers_of_coefficients:
            return basis
        if sparse.issparse(basis) or not kernel.is_kernel:
            return sparse.vstack([sparse.csr_array(basis), sparse.eye_array(basis.shape[1])], "csr")
        return np.vstack([basis, np.eye(basis.shape[1])])
    if has_kernel_norm:
        return np.empty((rows.n_values, 0))
    factor = form.factor()
    if factor.twins is None:
        return _repeat_on_diagonal(form, dense(factor.orthonormal[0]))
    row_count = len(factor.twins)
    indicators = sparse.csr_array((np.ones(row_count), factor.twins, np.arange(row_count + 1)))
    return _repeat_on_diagonal(form, indicators)


def _repeat_on_diagonal(form: Form, matrix: Matrix) -> Matrix:
    """Return a block-diagonal matrix with one copy for each column of a joint form."""
    if form.width == 1:
        return matrix
    if sparse.issparse(matrix):
        return sparse.csr_array(sparse.block_diag([matrix] * form.width))
    require_memory(3 * form.width**2 * matrix.size, "The dual projection", form.kernel.remedy)
    return linalg.block_diag(*[matrix] * form.width)
