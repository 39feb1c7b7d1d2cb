"""Name a user's term and its parameters in any exception that its code raises."""

from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any

#: The methods of a term that the package calls.
_TERM_METHODS = ("expression", "form_parts", "operator", "value", "prox", "gradient")
#: The number of characters at which a parameter's value is truncated.
_MAX_VALUE_LENGTH = 80


def add_error_notes(term_class: type) -> None:
    """Wrap the methods that a user's class defines, or takes from a mixin that is not a term."""
    for name in _TERM_METHODS:
        owner = next((base for base in term_class.__mro__ if name in vars(base)), object)
        # A copy of a mixin's expression or form_parts would change the route of a subclass.
        is_mixin = not hasattr(owner, "SOLVER_ROUTE") and name not in ("expression", "form_parts")
        method = vars(owner).get(name)
        if (owner is term_class or is_mixin) and isinstance(method, FunctionType):
            setattr(term_class, name, with_error_note(method))


def with_error_note(method: Callable[..., Any]) -> Callable[..., Any]:
    """Return a term's method that adds a note to its exceptions, whose type is unchanged."""

    @wraps(method)
    def call_with_note(term: Any, *arguments: Any, **keywords: Any) -> Any:
        try:
            return method(term, *arguments, **keywords)
        except Exception as error:
            note = f"Raised by the term {describe_term(term)}."
            if note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise

    return call_with_note


def describe_term(term: Any) -> str:
    """Return the term's class with its parameters, other than its weight and its graph."""
    parameters = {
        name: " ".join(repr(value).split())
        for name, value in vars(term).items()
        if name in getattr(term, "__dataclass_fields__", ()) or _is_plain_attribute(name, value)
        if name not in ("weight", "graph")
    }
    listed = ", ".join(f"{name}={text[:_MAX_VALUE_LENGTH]}" for name, text in parameters.items())
    return f"{type(term).__name__}({listed})" if listed else type(term).__name__


def _is_plain_attribute(name: str, value: Any) -> bool:
    """Return whether it may be a parameter that the term's own constructor has stored."""
    return not (name.startswith("_") or name.isupper() or callable(value))
