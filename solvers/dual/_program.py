"""The bound-constrained dual that Newton, coordinate descent and SUMT solve."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas

from lapmcm._linalg import matmul
from lapmcm._utils import Floats, Indices
from lapmcm.problems import Form, Rows, compute_row_costs
from lapmcm.solvers._dual_projection import restore_equalities
from lapmcm.solvers._run import Iterate


@dataclass(frozen=True)
class DualProgram:
    """Maximise eᵀz − ½ zᵀ(H + diag(ridge)) z − (aᵀz)²/2p over lower ≤ z ≤ upper.

    Here Hᵢⱼ = signᵢ signⱼ kernel[labelᵢ, labelⱼ] + on_hᵢ on_hⱼ, e is ``linear``, a is ``on_b``
    and p is ``penalty``. At p = 0 the last term is the constraint aᵀz = 0, whose multiplier is b.
    H is never formed, so all classes share the one kernel.
    """

    kernel: Floats
    labels: Indices
    signs: Floats
    on_h: Floats
    on_b: Floats
    penalty: float
    linear: Floats
    ridge: Floats
    lower: Floats
    upper: Floats
    floor: float

    @classmethod
    def from_rows(cls, form: Form, kernel: Floats, labels: Indices, rows: Rows) -> "DualProgram":
        """Return the dual of some rows on the labels, given the deformed kernel on those.

        ``labels`` indexes the kernel for each row. The operator holds the rows' coefficients of f,
        and then those of each of the form's scalars.
        """
        signs, *scalar_coefficients = rows.operator
        by_name = dict(zip(form.scalars, scalar_coefficients, strict=True))
        zeros = np.zeros(len(signs))
        h = form.scalars.get("h")
        b = form.scalars.get("b")
        return cls(
            kernel=kernel,
            labels=labels,
            signs=signs,
            on_h=by_name["h"] / np.sqrt(h.curvature) if h else zeros,
            on_b=by_name["b"] if b else zeros,
            penalty=b.curvature if b else 1.0,
            linear=rows.offset,
            ridge=rows.ridge,
            lower=rows.lower,
            upper=rows.upper,
            floor=form.objective_floor,
        )

    @classmethod
    def from_column(cls, form: Form, column: int, kernel: Floats) -> "DualProgram":
        """Return the dual of one of a form's columns."""
        rows = form.columns[column]
        signs = rows.operator.data[rows.operator.indices < rows.n_values]
        coefficients = np.vstack([signs, rows.on_scalars.T]).copy(order="C")
        label_rows = Rows(coefficients, rows.offset, rows.lower, rows.upper, rows.ridge)
        return cls.from_rows(form, kernel, np.arange(len(signs)) % len(kernel), label_rows)

    @cached_property
    def scale(self) -> float:
        """The typical curvature of the kernel."""
        return float(self.kernel.diagonal().mean()) or 1.0

    def signed_sums(self, z: Floats) -> Floats:
        """Return the net multiplier of each labelled row, such as y (α − β)."""
        return np.bincount(self.labels, self.signs * z, minlength=len(self.kernel))

    def product(self, z: Floats) -> Floats:
        """Return Hz."""
        f = matmul(self.kernel, self.signed_sums(z))
        return self.signs * f[self.labels] + self.on_h * (self.on_h @ z)

    def gradient(self, z: Floats, b: float) -> Floats:
        """Return e − (H + diag(ridge)) z − ab, the gradient in z at the intercept b."""
        return self.linear - self.product(z) - self.on_b * b - self.ridge * z

    def block(self, chosen: Indices, damping: float) -> Floats:
        """Return the rows and columns ``chosen`` of H + diag(ridge + damping)."""
        labels, signs, on_h = self.labels[chosen], self.signs[chosen], self.on_h[chosen]
        block = self.kernel.take(labels, axis=0).take(labels, axis=1)
        block *= np.multiply.outer(signs, signs)
        if on_h.any():
            blas.dger(1.0, on_h, on_h, a=block.T, overwrite_a=True)
        block[np.diag_indices_from(block)] += self.ridge[chosen] + damping
        return block

    def start(self) -> Iterate:
        """Return the zero model."""
        return self.assess(np.zeros(len(self.linear)), 0.0)

    def assess(self, z: Floats, b: float) -> Iterate:
        """Return the iterate whose point is z, clipped to its bounds, and b."""
        z = z.clip(self.lower, self.upper)
        product = self.product(z)
        primal = self._primal(z, b, product)
        return Iterate((z, b), primal, (primal - self._dual(z, product)) / max(primal, self.floor))

    def _primal(self, z: Floats, b: float, product: Floats) -> float:
        t = self.linear - product - self.on_b * b
        cost = (z @ product + self.penalty * b**2) / 2
        is_bound = self.on_h > 0
        if is_bound.any():
            # Replace the h that z implies by the least one that bounds the margins.
            implied_h = self.on_h @ z
            min_h = max(implied_h + (t[is_bound] / self.on_h[is_bound]).max(), 0.0)
            cost += (min_h**2 - implied_h**2) / 2
            t[is_bound] = 0.0
        return float(cost + compute_row_costs(t, self.lower, self.upper, self.ridge))

    def feasible(self, z: Floats) -> Floats | None:
        """Return a nearby z that meets the equality, if there is one to meet."""
        if self.penalty > 0:
            return z
        return restore_equalities(z, self.lower, self.upper, self.on_b[:, None])

    def _dual(self, z: Floats, product: Floats) -> float:
        feasible = self.feasible(z)
        if feasible is None:
            return 0.0
        if (feasible != z).any():
            z, product = feasible, self.product(feasible)
        intercept_term = (self.on_b @ z) ** 2 / self.penalty if self.penalty > 0 else 0.0
        return max(
            float(self.linear @ z - (z @ product + self.ridge @ z**2 + intercept_term) / 2), 0.0
        )
