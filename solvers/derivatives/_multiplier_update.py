"""The update z ← P(z + ρt) of the method of multipliers, and its Jacobian.

P is the prox of the conjugate of the rows' cost, so z is optimal for t exactly if it is fixed.
"""

from dataclasses import dataclass

import numpy as np

from lapmcm._linalg import Solve
from lapmcm._utils import Floats, Mask, Sparse
from lapmcm.problems import Column
from lapmcm.solvers.derivatives._cone_jacobians import (
    build_mixing_pattern,
    differentiate_projection,
    differentiate_semidefinite_projection,
)
from lapmcm.solvers.derivatives._function_jacobians import (
    ApproximatedBlock,
    differentiate_function_update,
    update_function,
)
from lapmcm.solvers.splitting import project_on_duals

#: A row is at its kink if t is within this fraction of its typical size.
KINK_TOLERANCE = 2e-13


@dataclass(frozen=True)
class Jacobian:
    """The symmetric J = ∂P, whose eigenvalues lie in [0, 1].

    It is diag(diagonal) + Σ mixingᵀ diag(weights) mixing, except on the rows of ``dense_blocks``.
    There only its products are known, and ``diagonal`` is an approximation.
    """

    diagonal: Floats
    #: The rows, the matrix and the weights of each group of cones.
    mixings: list[tuple[slice, Sparse, Floats]]
    dense_blocks: list[tuple[slice, Solve]]

    def multiply(self, direction: Floats) -> Floats:
        """Return J times a vector with an entry for each row."""
        product = self.diagonal * direction
        for span, mixing, weights in self.mixings:
            product[span] += (weights * (mixing @ direction[span])) @ mixing
        for span, multiply_block in self.dense_blocks:
            product[span] = multiply_block(direction[span])
        return product


class MultiplierUpdate:
    """P for the rows of one column, with a penalty ρ that is constant in each cone and function.

    ``row_sizes`` holds the typical size of each row's t, and ``base_penalties`` the ρ at which z
    and ρt are about as large. The penalties are ``factors`` times those.
    """

    def __init__(
        self, rows: Column, base_penalties: Floats, factors: Floats, row_sizes: Floats
    ) -> None:
        self.penalties = factors * base_penalties
        self._base_penalties = base_penalties
        self._rows = rows
        self._row_sizes = row_sizes
        self._roots = [np.zeros((len(cones.sizes), 1)) for cones in rows.cones]

    def apply(self, z: Floats, t: Floats) -> Floats:
        """Return P(z + ρt)."""
        rows = self._rows
        updated = self._compute_unclipped(z, t).clip(rows.lower, rows.upper)
        for cones, roots in zip(rows.cones, self._roots, strict=True):
            project_on_duals(cones, updated[cones.rows, None], roots)
        for function in rows.functions:
            span = function.rows
            updated[span] = update_function(function, z[span], t[span], self.penalties[span.start])[
                1
            ]
        return updated

    def find_clipped_rows(self, z: Floats, t: Floats) -> tuple[Mask, Mask]:
        """Return which multipliers are held at their lower bound, and which at their upper.

        Where the multipliers are not unique, one may be at its bound while t is at the kink. That
        row counts as an equality, which it is for the multipliers inside the bounds.
        """
        rows = self._rows
        unclipped = self._compute_unclipped(z, t)
        margins = KINK_TOLERANCE * self._row_sizes * self.penalties * (rows.ridge == 0)
        is_fixed = rows.lower == rows.upper
        return is_fixed | (unclipped < rows.lower - margins), unclipped > rows.upper + margins

    def differentiate(self, z: Floats, t: Floats) -> Jacobian:
        """Return the Jacobian of P at z + ρt."""
        rows = self._rows
        is_clipped = np.logical_or(*self.find_clipped_rows(z, t))
        diagonal = ~is_clipped / (1 + self.penalties * rows.ridge)
        jacobian = Jacobian(diagonal, [], [])
        if rows.cones:
            point = z + self.penalties * t
            projection = self.apply(z, t)
            min_lengths = KINK_TOLERANCE * self._row_sizes * self.penalties
        for cones in rows.cones:
            span = cones.rows
            if cones.kind == "semidefinite":
                jacobian.mixings.append((span, build_mixing_pattern(cones), np.empty(0)))
                _add_block(
                    jacobian, span, differentiate_semidefinite_projection(cones, point[span])
                )
            else:
                diagonal[span], mixing, weights = differentiate_projection(
                    cones, projection[span], (projection - point)[span], min_lengths[span]
                )
                jacobian.mixings.append((span, mixing, weights))
        for function in rows.functions:
            span = function.rows
            block = differentiate_function_update(
                function,
                z[span],
                t[span],
                self.penalties[span.start],
                self._base_penalties[span.start],
                self._row_sizes[span.start],
            )
            _add_block(jacobian, span, block)
        return jacobian

    def _compute_unclipped(self, z: Floats, t: Floats) -> Floats:
        return (z + self.penalties * t) / (1 + self.penalties * self._rows.ridge)


def _add_block(jacobian: Jacobian, span: slice, block: Floats | Solve | ApproximatedBlock) -> None:
    """Enter a diagonal, or a block that is known by its products."""
    if isinstance(block, ApproximatedBlock):
        jacobian.diagonal[span] = block.diagonal
        jacobian.dense_blocks.append((span, block.multiply))
    elif callable(block):
        signs = np.random.default_rng(0).choice([-1.0, 1.0], span.stop - span.start)
        jacobian.diagonal[span] = max(signs @ block(signs) / len(signs), 0.0)
        jacobian.dense_blocks.append((span, block))
    else:
        jacobian.diagonal[span] = block
