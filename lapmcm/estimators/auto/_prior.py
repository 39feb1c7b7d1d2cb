"""The prior over a member's hyperparameters, as a function of a standard normal vector.

Each hyperparameter is the exponential, the logistic function or the softmax of Gaussian variables.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from lapmcm._inputs import Labels
from lapmcm._utils import Floats
from lapmcm.estimators.auto._column_weights import ColumnWeights
from lapmcm.estimators.auto._gaussian import Gaussian, compute_softmax
from lapmcm.estimators.auto._members import Kernels, Member
from lapmcm.kernels import ColumnKernel

#: The deviation of a common kernel's log share around its given one.
LOG_SHARE_DEVIATION = 1.8
#: The logit of the linear part's share in the column kernel.
LINEAR_LOGIT = Gaussian(1.5, 2.5, 4.0, start=-1.5)
#: The logarithm of what γ has above its minimum. A smaller γ would cost the kernel matrix digits.
MIN_GAMMA = 0.003
LOG_GAMMA = Gaussian(math.log(0.15), 1.7, start=0.6)
#: The logit of the radial part's exponent, on the way from 1 (RBF) to ½ (exponential).
ROUGHNESS_LOGIT = Gaussian(0.0, 3.0, start=-1.0)


class TargetPrior(NamedTuple):
    """The part of the prior that differs between classes and real targets."""

    min_ridge: float
    #: The logarithm of what the ridge has above its minimum.
    log_ridge: Gaussian
    #: The logit of the column kernel's share, if the number of columns lies in ``column_range``.
    #: Outside it the odds fall with the square of the ratio. The rows fill fewer columns densely
    #: enough for the graph to follow any shape, and among more, few labels cannot find the useful.
    column_logit: Gaussian
    column_range: tuple[int, int]


#: A binary column that equals the signs of a few labels by chance would else fit them without
#: noise, and get unbounded evidence. So classes have a considerable ``min_ridge``.
CLASS_PRIOR = TargetPrior(0.06, Gaussian(math.log(0.2), 1.7), Gaussian(2.4, 3.5), (5, 12))
REGRESSION_PRIOR = TargetPrior(
    1e-6, Gaussian(math.log(0.05), 2.0, -1.0), Gaussian(4.4, 2.5, 2.5), (1, 36)
)


class Hyperparameters(NamedTuple):
    """A member's hyperparameters, or a function's derivatives with respect to them."""

    #: The shares of the common kernels, and then any of the linear and of the radial part.
    shares: Floats
    ridge: float
    #: The share of each basis function, in a row for the linear part and one for the radial.
    feature_weights: Floats | None = None
    gamma: float = 0.0
    exponent: float = 0.0


#: Takes the derivatives by the hyperparameters, and returns those by the inputs of the map.
PullBack = Callable[[Hyperparameters], Floats]


class Prior:
    """Maps a position, which is standard normal in the prior, to hyperparameters.

    The variables are the common kernels' logits and the log ridge. With a column kernel, its share,
    linear share, γ and roughness follow, and then the variables of ``ColumnWeights``.
    """

    def __init__(self, kernels: Kernels, labels: Labels) -> None:
        self.kernels = kernels
        self.columns = None if kernels.reader is None else ColumnWeights(kernels, labels)
        target_prior = CLASS_PRIOR if labels.are_signs else REGRESSION_PRIOR
        self._min_ridge = target_prior.min_ridge
        logits = np.log(kernels.common.shares.clip(min=np.finfo(float).tiny))
        variables = [Gaussian(logit, LOG_SHARE_DEVIATION) for logit in logits]
        variables.append(target_prior.log_ridge)
        if self.columns is not None:
            logit = target_prior.column_logit
            count = max(self.columns.column_count, 1)
            penalty = 2 * abs(math.log(count / np.clip(count, *target_prior.column_range)))
            # A given graph holds information that the columns lack, so it has even odds at least.
            mean = min(logit.mean - penalty, 0.0 if kernels.has_given_graph else np.inf)
            variables.append(logit._replace(mean=mean))
            variables += [LINEAR_LOGIT, LOG_GAMMA, ROUGHNESS_LOGIT, *self.columns.variables]
        self._means, self._deviations, self._linearities, starts = np.transpose(variables)
        #: The chain's first position. A position holds z₀, and then the z of each ``Gaussian``.
        self.start = np.append(0.0, starts)

    def transform(self, position: Floats) -> tuple[Hyperparameters, PullBack]:
        """Return the hyperparameters at a position, and their vector-Jacobian product."""
        variables = self._means + self._deviations * position[1:] + self._linearities * position[0]
        parameters, pull_back_variables = self._transform_variables(variables)

        def pull_back(derivatives: Hyperparameters) -> Floats:
            gradient = pull_back_variables(derivatives)
            return np.append(self._linearities @ gradient, self._deviations * gradient)

        return parameters, pull_back

    def _transform_variables(self, variables: Floats) -> tuple[Hyperparameters, PullBack]:
        count = len(self.kernels.common.shares)
        common_shares = compute_softmax(variables[:count])
        excess_ridge = math.exp(variables[count])
        ridge = self._min_ridge + excess_ridge

        def pull_back_common(by_shares: Floats, by_ridge: float) -> Floats:
            by_logits = common_shares * (by_shares - common_shares @ by_shares)
            return np.append(by_logits, by_ridge * excess_ridge)

        if self.columns is None:
            return (
                Hyperparameters(common_shares, ridge),
                lambda derivatives: pull_back_common(derivatives.shares, derivatives.ridge),
            )

        column_share, linear_share, _, roughness = expit(variables[count + 1 : count + 5]).tolist()
        gamma = MIN_GAMMA + math.exp(variables[count + 3])
        part_shares = np.array([linear_share, 1 - linear_share])
        shares = np.append((1 - column_share) * common_shares, column_share * part_shares)
        weights, pull_back_weights = self.columns.compute_weights(variables[count + 5 :])

        def pull_back(derivatives: Hyperparameters) -> Floats:
            by_common = derivatives.shares[:count]
            by_parts = derivatives.shares[count:]
            by_column_share = part_shares @ by_parts - common_shares @ by_common
            gradients = [
                pull_back_common((1 - column_share) * by_common, derivatives.ridge),
                [column_share * (1 - column_share) * by_column_share],
                [column_share * linear_share * (1 - linear_share) * (by_parts[0] - by_parts[1])],
                [(gamma - MIN_GAMMA) * derivatives.gamma],
                [-roughness * (1 - roughness) / 2 * derivatives.exponent],
                pull_back_weights(derivatives.feature_weights),
            ]
            return np.concatenate(gradients)

        return Hyperparameters(shares, ridge, weights, gamma, 1 - roughness / 2), pull_back

    def create_member(self, position: Floats, weight: float) -> Member:
        """Return the member at a position."""
        shares, ridge, weights, gamma, exponent = self.transform(position)[0]
        if self.columns is None or weights is None:
            return Member(shares, None, weight, ridge)
        linear_factors, radial_factors = map(self.columns.compute_factors, weights)
        linear_share = float(shares[-2] / shares[-2:].sum())
        kernel = ColumnKernel(linear_factors, radial_factors, linear_share, gamma, exponent)
        return Member(shares[:-2], kernel, weight, ridge)
