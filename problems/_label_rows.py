"""The rows that a block on the labels stands for: residuals, and bounds on the margins."""

from collections.abc import Sequence

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems._data import class_signs


def count_sides(kind: str, epsilon: float | None) -> int:
    """Return the number of rows for each label. An ε-tube has two margins."""
    return 2 if epsilon is not None and kind in ("shortfall", "excess") else 1


def compute_label_coefficients(
    kind: str, targets: Floats, epsilon: Floats | None, scalar_names: Sequence[str]
) -> tuple[Floats, Floats]:
    """Return the operator and the offset of a block's rows, for ``targets`` of any shape.

    The row of label i is t = offset − c₀ fᵢ − Σₖ cₖ sₖ, where s holds the named scalars.

    Returns
    -------
    coefficients : ndarray of shape (1 + len(scalar_names), side_count, *targets.shape)
    offset : ndarray of shape (side_count, *targets.shape)
    """
    by_name: dict[str, Floats]
    if kind == "residual":
        offset = targets
        by_name = {"f": 1.0, "b": 1.0}
    elif kind == "floor":
        offset = 1.0
        by_name = {"h": 1.0}
    else:
        if epsilon is None:
            signs = class_signs(targets)
            by_name = {"f": signs, "b": signs}
        else:
            signs = np.multiply.outer([1.0, -1.0], np.ones(targets.shape))
            by_name = {"f": signs, "b": signs, "eta": signs * targets + epsilon}
        offset = 1.0
        if kind == "excess":
            offset = 0.0
            by_name = {name: -values for name, values in by_name.items()} | {"h": 1.0}
    shape = count_sides(kind, epsilon), *targets.shape
    coefficients = np.empty((1 + len(scalar_names), *shape))
    for index, name in enumerate(["f", *scalar_names]):
        coefficients[index] = by_name.get(name, 0.0)
    return coefficients, np.full(shape, offset)
