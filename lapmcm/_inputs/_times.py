"""Dates and durations, which NumPy converts to counts of their storage unit.

That unit differs between containers that hold the same times, and NaT becomes −2⁶³.
"""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from lapmcm._inputs._frames import as_frame


def holds_times(values: Any) -> bool:
    """Return True if an array, a frame, a Series or nested lists hold dates or durations."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return False
    if hasattr(values, "iloc"):
        if values.ndim == 1:
            return values.dtype.kind in "mM" or holds_times(values.to_numpy())
        indices = [index for index, dtype in enumerate(values.dtypes) if dtype.kind in "mMO"]
        return any(holds_times(values.iloc[:, index]) for index in indices)
    if (frame := as_frame(values)) is not None:
        return any(dtype.is_temporal() for dtype in frame.schema.dtypes())
    if isinstance(
        series := nw.from_native(values, pass_through=True, allow_series=True), nw.Series
    ):
        return series.dtype.is_temporal()
    if isinstance(values, list | tuple):
        return _has_time_scalar(values)
    if isinstance(values, np.ndarray) and values.dtype.names:
        return any(holds_times(values[name]) for name in values.dtype.names)
    kind = getattr(getattr(values, "dtype", None), "kind", None)
    if kind == "O" and isinstance(values, np.ndarray):
        return _has_time_scalar(values.ravel().tolist())
    return kind in ("m", "M")


def check_no_times(values: Any, name: str) -> None:
    """Raise if an argument that must hold numbers holds dates or durations."""
    if holds_times(values):
        raise ValueError(
            f"{name} holds dates or durations, whose numeric values depend on their storage unit. "
            "Convert them to numbers in one unit, as in durations / np.timedelta64(1, 's')."
        )


def _has_time_scalar(items: list[Any] | tuple[Any, ...]) -> bool:
    item_types = set(map(type, items))
    if item_types & {np.datetime64, np.timedelta64}:
        return True
    has_rows = bool(item_types & {list, tuple, np.ndarray})
    return has_rows and any(
        holds_times(item) for item in items if isinstance(item, list | tuple | np.ndarray)
    )
