"""Placeholders for what a file cannot supply. Each raises an error when it is used."""

from dataclasses import dataclass
from typing import Any, NoReturn

from lapmcm._utils import Mask
from lapmcm.saving._record import ClassRecord


@dataclass(repr=False, eq=False)
class Absent:
    """Stands in for a function, or for an instance of a class that was not defined at loading."""

    name: str
    #: The instance's record, which the next ``save`` writes unchanged. None for a function.
    record: ClassRecord | None = None

    def __repr__(self) -> str:
        remedy = "set this parameter anew"
        if self.record is not None:
            remedy = f"import its class before load(), or {remedy}"
        return f"<{self.name}, which was not loaded: {remedy}>"

    def __call__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(f"The model needs {self!r}.")


class MissingLabelsError(ValueError, AttributeError):
    """Like ``NotFittedError``, it is an ``AttributeError`` too, so that ``hasattr`` is False."""


@dataclass(frozen=True, eq=False)
class MissingLabels:
    """Stands in for the ``Labels`` of a file that says only which rows were labelled."""

    mask: Mask
    are_signs: bool

    def __getattr__(self, name: str) -> NoReturn:
        raise MissingLabelsError("This model comes from a file that lacks the labels. Fit it anew.")
