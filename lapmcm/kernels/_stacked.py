"""One kernel for several columns that are solved together."""

from collections.abc import Callable

import numpy as np

from lapmcm._utils import Floats
from lapmcm.kernels._gram import Gram


class StackedGram(Gram):
    """``width`` copies of the kernel ``each`` on a diagonal, for columns that stand end to end."""

    def __init__(self, each: Gram, width: int) -> None:
        self.each, self.width = each, width
        self.is_kernel, self.remedy = each.is_kernel, each.remedy

    def __len__(self) -> int:
        return self.width * len(self.each)

    def __matmul__(self, coef: Floats) -> Floats:
        return self._by_column(self.each.__matmul__, coef)

    @property
    def n_coefficients(self) -> int:
        return self.width * self.each.n_coefficients

    def transposed_times(self, values: Floats) -> Floats:
        return self._by_column(self.each.transposed_times, values)

    def mean_diagonal(self) -> float:
        return self.each.mean_diagonal()

    def square(self, vector: Floats, accuracy: float) -> float:
        parts = np.split(vector, self.width)
        return sum(self.each.square(part, accuracy / self.width) for part in parts)

    def _by_column(self, product: Callable[[Floats], Floats], vector: Floats) -> Floats:
        return np.concatenate([product(part) for part in np.split(vector, self.width)])
