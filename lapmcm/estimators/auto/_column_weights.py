"""The weights of the columns' basis functions, as a function of Gaussian variables."""

import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from lapmcm._inputs import Labels
from lapmcm._linalg import dense
from lapmcm._utils import Floats, Indices
from lapmcm.estimators.auto._gaussian import Gaussian, compute_softmax
from lapmcm.estimators.auto._members import Kernels

#: Each column has up to this many basis functions: its value, its rank and cosines of the rank.
MAX_FUNCTION_COUNT = 5
#: A wide table gets fewer of them, to keep within this total. That bounds the cost of a step.
FUNCTION_BUDGET = 320
#: A categorical column counts once, also if it comes as about this many binary columns.
FLAGS_PER_CATEGORY = 3
#: The spread between the groups' log weights, as the logit of its share of a maximum. At a small
#: spread all columns count alike, and at a large one a few dominate.
MAX_SPREAD = 6.0
SPREAD_LOGIT = Gaussian(-2.4, 1.4, -0.5, start=1.0)
#: The log weights of the ranks and of the cosines, relative to the values'. They vary widely, so
#: that most draws use nearly one kind of function.
RANK_LOGIT = Gaussian(-2.5, 4.0, -3.5)
COSINE_LOGIT = Gaussian(-6.5, 3.0, -3.0)
#: The mean weight of a cosine falls as this power of its frequency.
COSINE_DECAY = 1.5


class ColumnWeights:
    """Gives each basis function a share in the linear part of a kernel, and in the radial part.

    The share is proportional to the product of the column's variance, the weight of the column's
    group, and the weight of the kind of function in that part. The variables are the logit of
    the spread, the kinds' logits in each part, and a standard normal variable for each group.
    """

    def __init__(self, kernels: Kernels, labels: Labels) -> None:
        assert kernels.reader is not None and kernels.groups is not None
        self._kernels = kernels
        varies = kernels.reader.deviations > 0
        is_binary = kernels.reader.is_binary
        is_graded = varies & ~is_binary
        count = int(np.clip(FUNCTION_BUDGET // max(is_graded.sum(), 1), 1, MAX_FUNCTION_COUNT))
        #: Which basis functions of which columns are features. A binary column needs only one.
        self._is_feature = np.vstack([varies] + [is_graded] * (count - 1))
        functions, columns = np.nonzero(self._is_feature)
        # The further kind stands for a binary column, and has all of its group's weight.
        self._kinds = np.where(is_binary[columns], count, functions)
        self._deviations = kernels.reader.deviations[columns]
        self._log_variances = 2 * np.log(self._deviations)

        # A constant column gets no variable, so that adding one changes nothing.
        groups = np.zeros(len(varies), np.intp)
        groups[varies] = np.unique(kernels.groups[varies], return_inverse=True)[1]
        keys = np.bincount(groups[varies], compute_column_keys(kernels, labels)[varies])
        self._groups = np.argsort(np.argsort(keys, kind="stable"))[groups[columns]]
        sizes = np.bincount(groups, varies * np.where(is_binary, 1 / FLAGS_PER_CATEGORY, 1))
        #: How many columns the table has in effect.
        self.column_count = float(sizes.clip(max=1).sum())

        # The values' logit is 0. Its variable moves all cosines together instead.
        self._logit_map = np.eye(count)
        self._logit_map[0] = np.arange(count) >= 2
        cosines = [Gaussian(-COSINE_DECAY * math.log(order)) for order in range(2, count)]
        logits = [COSINE_LOGIT, RANK_LOGIT, *cosines][:count]
        self.variables = [SPREAD_LOGIT, *logits, *logits, *[Gaussian()] * len(keys)]

    def compute_features(self, rows: Indices) -> Floats:
        """Return the basis functions that have weights on these rows, each of variance 1."""
        expanded = self._kernels.expand_columns(rows, len(self._is_feature))
        return expanded[:, self._is_feature] / self._deviations

    def compute_weights(self, variables: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return the shares, in a row for each part, and their vector-Jacobian product."""
        count = len(self._is_feature)
        spread = MAX_SPREAD * float(expit(variables[0]))
        kind_weights = compute_softmax(
            variables[1 : 1 + 2 * count].reshape(2, -1) @ self._logit_map
        )
        group_variables = variables[1 + 2 * count :]
        kind_logits = np.zeros((2, count + 1))
        kind_logits[:, :count] = np.log(kind_weights)
        logits = self._log_variances + spread * group_variables[self._groups]
        weights = compute_softmax(logits + kind_logits[:, self._kinds])

        def pull_back(gradient: Floats) -> Floats:
            by_logit = weights * (gradient - (weights * gradient).sum(axis=1, keepdims=True))
            by_group = spread * np.bincount(self._groups, by_logit.sum(axis=0))
            by_kind = np.array([np.bincount(self._kinds, row, count)[:count] for row in by_logit])
            by_kind -= kind_weights * by_kind.sum(axis=1, keepdims=True)
            by_spread = (1 - spread / MAX_SPREAD) * (by_group @ group_variables)
            return np.concatenate([[by_spread], (by_kind @ self._logit_map.T).ravel(), by_group])

        return weights, pull_back

    def compute_factors(self, weights: Floats) -> Floats:
        """Return one part's shares as the factors of a ``ColumnKernel``."""
        factors = np.zeros(self._is_feature.shape)
        factors[self._is_feature] = np.sqrt(weights) / self._deviations
        return factors


def compute_column_keys(kernels: Kernels, labels: Labels) -> Floats:
    """Return a number for each column that follows from its contents, and not from its index.

    The chain's random numbers go to the columns in the order of these keys. A key does not depend
    on the order of the rows or of the classes, nor on the targets' unit or sign.
    """
    reader = kernels.reader
    assert reader is not None and kernels.common.X is not None
    deviations = np.where(reader.deviations > 0, reader.deviations, np.inf)
    values = np.tanh((dense(kernels.common.X[labels.rows]) - reader.centres) / deviations)
    quantiles = np.tanh((reader.quantiles - reader.centres) / deviations)
    # Columns with one distribution, as in a designed experiment, differ in the other two terms.
    keys = np.sin(1 + quantiles).mean(axis=0)
    keys += np.sin(1 + values + values.sum(axis=1, keepdims=True)).mean(axis=0)
    for _, positions, known in labels.group_columns():
        targets = (known.values - known.values.mean(axis=0))[:, known.ranges > 0]
        keys += np.square(values[positions].T @ (targets / np.ptp(targets, axis=0))).sum(axis=1)
    return keys
