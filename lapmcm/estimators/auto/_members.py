"""The members of the average, and their kernel matrices."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Indices, Mask
from lapmcm.data import Dataset
from lapmcm.kernels import ColumnKernel, Gram, KernelSum, ValuesAndRanks, summed

#: No member weighs the columns of an X with more features.
MAX_FEATURE_COUNT = 512


@dataclass(frozen=True, eq=False)
class Member:
    """A Gaussian process, whose kernel is a mix of the common ones and perhaps one of its own."""

    #: The share of each common kernel. The member's own kernel has the rest.
    shares: Floats
    kernel: ColumnKernel | None = None
    #: Its weight in the average.
    weight: float = 1.0
    #: The variance of the noise in a label of the mean weight.
    ridge: float = np.nan

    @property
    def own_share(self) -> float:
        return 0.0 if self.kernel is None else 1 - float(self.shares.sum())


@dataclass(frozen=True, eq=False)
class Kernels:
    """What the members are made of, on the rows of one data set."""

    common: KernelSum
    #: None if no member weighs the columns.
    reader: ValuesAndRanks | None = None
    #: A number for each feature. Those with the same one get one weight.
    groups: Indices | None = None
    fit_intercept: bool = True
    has_given_graph: bool = False

    @classmethod
    def of(cls, dataset: Dataset, common: KernelSum, weighs_columns: bool) -> "Kernels":
        X, encoder = dataset.X, dataset.format.encoder
        if not weighs_columns or encoder is None or X is None or X.shape[1] > MAX_FEATURE_COUNT:
            return cls(common)
        reader = dataset.cache.lookup("ranks", None, lambda: ValuesAndRanks.of(X))
        return cls(common, reader, encoder.groups) if reader.deviations.any() else cls(common)

    @property
    def on_graph(self) -> Mask:
        """Which of the common kernels are made from a graph."""
        return np.array([each.recipe is not None for each in self.common.summands])

    def on(self, rows: Indices) -> Callable[[Member], tuple[Gram, Gram | None]]:
        """Return what gives a member's kernel matrix on these rows, and its own part of that."""
        grams = [each.gram.on(rows) for each in self.common.summands]
        scales = np.array([each.scale for each in self.common.summands])
        expand = cache(partial(self.expand_columns, rows))

        def matrices(member: Member) -> tuple[Gram, Gram | None]:
            if member.kernel is None:
                return summed(grams, member.shares * scales), None
            expanded = expand(len(member.kernel.linear_factors))
            column_gram = member.kernel.gram(member.kernel.select_features(expanded))
            factors = np.r_[member.shares * scales, member.own_share]
            return summed([*grams, column_gram], factors), column_gram

        return matrices

    def expand_columns(self, rows: Indices, function_count: int) -> Floats:
        """Return the first basis functions of each column, on these rows."""
        assert self.reader is not None and self.common.X is not None
        return self.reader.expand(self.common.X[rows], function_count)

    def can_weigh(self, labels: Labels) -> bool:
        """Whether the labels can judge the members.

        With one label a class they would favour any kernel that sets all rows apart, and a graph
        that has seen them would always win.
        """
        return labels.can_hold_out and not self.common.uses_labels

    def mean_of(self, members: list[Member]) -> KernelSum:
        """Return the common kernels at the members' mean shares, which need not add up to 1."""
        return replace(self.common, shares=sum(each.weight * each.shares for each in members))
