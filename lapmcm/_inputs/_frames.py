"""Frames of pandas, polars, Arrow and the other libraries that narwhals reads."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

Frame = nw.DataFrame[Any]


def as_frame(given: Any) -> Frame | None:
    """Return a frame behind narwhals' interface, or None for anything else."""
    if isinstance(given, np.ndarray):  # Narwhals would first test it against every library.
        return None
    frame = nw.from_native(given, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    return frame if isinstance(frame, nw.DataFrame) else None
