"""The deformed kernels of one graph term, at any weights."""

from lapmcm._linalg import multiple_of
from lapmcm._utils import Indices, Sparse, has_room
from lapmcm.kernels._gram import Gram
from lapmcm.kernels._pencil import Pencil, Reduction

#: A pencil needs memory for this many n × n matrices.
PENCIL_MATRIX_COUNT = 5


class DeformedFamily:
    """K̃ = ΦQ (aI + ρT)⁻¹ QᵀΦᵀ for any a and ρ, where K = ΦΦᵀ, and ΦᵀMΦ = QTQᵀ is tridiagonal.

    That costs about eight LU factorisations, so it waits for a second pair of weights on one M.
    """

    def __init__(self, gram: Gram) -> None:
        self._gram = gram
        self._first: tuple[float, Sparse] | None = None
        self._pencil: Pencil | None = None

    def on(self, rows: Indices, weight: float, quadratic: Sparse) -> Reduction | None:
        """Return K̃ on these rows, or None if a separate factorisation is better."""
        if self._gram.split is not None or not quadratic.data.any():
            return None
        if self._first is None or (ratio := multiple_of(quadratic, self._first[1])) is None:
            self._first, self._pencil = (weight, quadratic), None
            return None
        if self._pencil is None:
            if (weight, ratio) == (self._first[0], 1) or not has_room(
                PENCIL_MATRIX_COUNT * len(self._gram) ** 2
            ):
                return None
            self._pencil = Pencil(self._gram.factor(), self._first[1])
        return self._pencil.reduce_to_rows(rows, weight, ratio)
