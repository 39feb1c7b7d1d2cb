"""CVXPY's atoms, which also take arrays, so that a fast fit is scored without loading CVXPY."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from lapmcm._utils import Expression


def _is_numeric(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_numeric, value))
    return isinstance(value, np.ndarray | np.number | float | int)


def _atom(name: str, on_arrays: Callable[..., Any]) -> Callable[..., Expression]:
    def atom(*arguments: Any) -> Expression:
        if _is_numeric(arguments):
            return on_arrays(*arguments)
        import cvxpy

        return getattr(cvxpy, name)(*arguments)

    return atom


hstack = _atom("hstack", np.hstack)
huber = _atom("huber", lambda x, delta: 2 * special.huber(delta, x))
multiply = _atom("multiply", np.multiply)
norm1 = _atom("norm1", lambda x: np.abs(x).sum())
square = _atom("square", np.square)
sum_squares = _atom("sum_squares", lambda x: np.square(x).sum())
vstack = _atom("vstack", np.vstack)
