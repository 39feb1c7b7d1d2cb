"""An object as a file describes it, without its Python class."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Record:
    """An object of a private class. The name and the fields are those of ``_schema.py``."""

    name: str
    fields: dict[str, Any]


@dataclass(frozen=True, eq=False)
class ClassRecord:
    """An object of a public class, or of a class from outside this package.

    Formats 1 and 2 stored every object in this way, with all its state in ``attributes``.
    """

    name: str
    #: The attributes whose Python names are part of the format.
    attributes: dict[str, Any]
    #: The private state, by the field names of ``_schema.py``.
    fields: dict[str, Any] = field(default_factory=dict)
