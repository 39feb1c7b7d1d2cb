"""A weighted sum of kernel matrices, which stay apart until a learner needs them whole."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lapmcm._utils import Floats, Indices, Matrix
from lapmcm.graph import Graph, GraphBuilder, uses_labels
from lapmcm.kernels._gram import DenseGram, Gram
from lapmcm.kernels._low_rank import FactoredGram
from lapmcm.kernels._predictor import OutOfSample, Predictor


class Summand(NamedTuple):
    """One kernel on the training rows."""

    name: str
    gram: Gram
    #: Takes coefficients, and returns the parts that evaluate their expansion on new rows.
    out_of_sample: Callable[[Floats], list[OutOfSample]]
    #: The graph, or the builder of the graph, that it was made from.
    recipe: Graph | GraphBuilder | None = None
    #: The factor that gives it a variance of 1.
    scale: float = 1.0
    #: Whether its functions are alike on neighbours in that graph.
    is_smooth: bool = True


@dataclass(frozen=True)
class KernelSum:
    """Kernels on the rows X, each with its share of the variance."""

    X: Matrix | None
    summands: list[Summand]
    shares: Floats

    @classmethod
    def of(cls, X: Matrix | None, summand: Summand) -> "KernelSum":
        return cls(X, [summand], np.ones(1))

    @property
    def uses_labels(self) -> bool:
        """Whether a graph in it has seen the labels, so that none can be held out."""
        return uses_labels(*(each.recipe for each in self.summands))

    def on(self, rows: Indices) -> Gram:
        """Return the sum on some of the rows."""
        return summed([each.gram.on(rows) for each in self.summands], self._factors)

    def gram(self) -> Gram:
        """Return the sum on all rows, which can also predict."""
        gram = summed([each.gram for each in self.summands], self._factors)
        gram.predictor = self.predictor
        return gram

    def by_name(self) -> dict[str, float]:
        """Return the share of each kernel."""
        names = np.array([" ".join(each.name.split()) for each in self.summands])
        return {name: float(self.shares[names == name].sum()) for name in names.tolist()}

    def __matmul__(self, coef: Floats) -> Floats:
        products = [each.gram @ coef for each in self.summands]
        return np.tensordot(self._factors, products, axes=1)

    def predictor(self, coef: Floats) -> Predictor:
        """Return the predictor of Kλ."""
        columns, pairs = coef.reshape(len(coef), -1), zip(self._factors, self.summands, strict=True)
        parts = [part for factor, each in pairs for part in each.out_of_sample(factor * columns)]
        return self.predictor_of(parts, self @ coef)

    def predictor_of(self, parts: list[OutOfSample], decisions: Floats) -> Predictor:
        """Return the predictor that has these parts, and these values on the training rows."""
        predictor = Predictor(parts, decisions, self.X, matches_copies=True)
        return predictor.adopt_metric([summand.recipe for summand in self.summands])

    @property
    def _factors(self) -> Floats:
        return self.shares * [each.scale for each in self.summands]


def summed(grams: list[Gram], factors: Floats) -> Gram:
    """Return a weighted sum of kernel matrices, which is of low rank if they all are."""
    pairs = [(factor, gram) for factor, gram in zip(factors, grams, strict=True) if factor > 0]
    splits = [(factor, gram.split) for factor, gram in pairs if gram.split]
    total: Gram
    if len(splits) == len(pairs):
        features = np.hstack([np.sqrt(factor) * split.features for factor, split in splits])
        total = FactoredGram(features, sum(factor * split.diagonal for factor, split in splits))
    else:
        matrix = np.zeros((len(grams[0]),) * 2)
        for factor, gram in pairs:
            matrix += factor * gram.whole()
        total = DenseGram(matrix)
    total.summands = pairs
    return total
