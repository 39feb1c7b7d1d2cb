"""The base of the regressors whose defaults are close to kernel ridge regression."""

from dataclasses import dataclass

from lapmcm._inputs import is_automatic
from lapmcm.estimators._kernel_learner import KernelLearner
from lapmcm.estimators._regressor import Regressor
from lapmcm.kernels import NodeKernel


@dataclass(kw_only=True, repr=False, eq=False)
class RidgeRegressor(Regressor, KernelLearner):
    """A regressor whose default graph term is weak, since a strong one flattens a real target.

    A given graph therefore enters through the kernel.
    """

    def _is_supervised(self) -> bool:
        return (is_automatic(self.gamma_i) and not self.extra_terms) or super()._is_supervised()

    def _get_node_kernel_kind(self) -> NodeKernel:
        return NodeKernel.SPECTRAL
