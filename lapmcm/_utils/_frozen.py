"""A read-only dict, and copies that protect a fit from later changes to its arguments."""

import copy
from typing import Any, TypeVar

Value = TypeVar("Value")
UNCHANGING = (
    "A Problem does not change once it is made. Make another, as with "
    "problem.replace(terms=problem.terms | {name: term})."
)


class FixedDict(dict[str, Value]):
    """A read-only dict, for the parts of a problem. Its copies are plain dicts."""

    def _refuse(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError(UNCHANGING)

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def frozen_copy(value: Value) -> Value:
    """Return a deep copy, or the value itself if it holds what cannot be copied, such as a lock."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    try:
        return copy.deepcopy(value)
    except TypeError:
        return value
