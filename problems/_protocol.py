"""What the modules that :class:`Problem` imports read of it."""

from collections.abc import Mapping
from typing import Protocol

from lapmcm.kernels import Factor
from lapmcm.problems._data import ProblemSpec
from lapmcm.problems.compiler import CanonicalForms
from lapmcm.problems.terms import BaseTerm


class ProblemLike(ProblemSpec, Protocol):
    """A problem with its terms. The members are documented on :class:`Problem`."""

    @property
    def terms(self) -> Mapping[str, BaseTerm]: ...

    @property
    def active_terms(self) -> Mapping[str, BaseTerm]: ...

    @property
    def has_kernel_norm(self) -> bool: ...

    def factor(self) -> Factor: ...

    def get_canonical_forms(self) -> CanonicalForms: ...
