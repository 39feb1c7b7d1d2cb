"""Nested parameters, such as ``graph__n_neighbors``, of a parameter that is None."""

from collections.abc import Mapping
from typing import Any

from sklearn.base import BaseEstimator, clone


def fill_nested_defaults(
    estimator: BaseEstimator, parameters: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the arguments of ``set_params``, with a default for each None that has nested ones.

    ``defaults`` holds, by parameter name, the object that None stands for.
    """
    filled = dict(parameters)
    for key in parameters:
        name, separator, nested_key = key.partition("__")
        if not separator or name not in estimator.get_params(deep=False):
            continue
        owner = filled.get(name, getattr(estimator, name))
        if owner is None and name in defaults:
            owner = filled[name] = clone(defaults[name])
        if name not in parameters and name in filled and "__" not in nested_key:
            # On the copy, an unknown name raises before the estimator has changed.
            owner.set_params(**{nested_key: parameters[key]})
        _check_owner_is_settable(key, name, owner, parameters)
    return filled


def _check_owner_is_settable(
    key: str, name: str, owner: Any, parameters: Mapping[str, Any]
) -> None:
    """Raise unless each object on the path of ``key`` has parameters. ``owner`` is the first."""
    path = name
    for part in key.split("__")[1:]:
        if not hasattr(owner, "set_params"):
            raise ValueError(
                f"Cannot set {key!r}: {path} is {owner!r}, which has no parameters. Set {path} to "
                f"an object with the parameter {part!r} first."
            )
        path = f"{path}__{part}"
        owner_parameters = owner.get_params(deep=False)
        if part not in owner_parameters:
            return  # The owner's set_params reports an unknown name.
        owner = parameters.get(path, owner_parameters[part])
