"""Splitting a frame, an array or a list of strings into the ``Cells`` of its columns."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lapmcm._inputs._frames import as_frame
from lapmcm._inputs._times import holds_times
from lapmcm._inputs.tables._cells import Cells, is_sequence, quote_cell
from lapmcm._utils import Floats

_MAX_EXACT_INTEGER = 2**53


def get_column_names(X: Any) -> list[Hashable] | None:
    """Return the column names of a frame or a structured array, or None for any other X."""
    if hasattr(X, "iloc"):  # Narwhals refuses a name that repeats.
        return list(X.columns) if X.ndim == 2 else None
    if isinstance(X, np.ndarray):
        return list(X.dtype.names) if X.ndim == 1 and X.dtype.names else None
    frame = nw.from_native(X, pass_through=True)
    is_frame = isinstance(frame, nw.DataFrame | nw.LazyFrame)
    return list(frame.collect_schema().names()) if is_frame else None


def split_columns(X: Any) -> list[Cells] | None:
    """Return the columns of X, or None if it is neither a table nor a sequence of strings."""
    if hasattr(X, "iloc") and X.ndim == 2:
        return [_read_pandas_column(name, column) for name, column in X.items()]
    if (frame := as_frame(X)) is not None:
        return [_read_narwhals_column(column.name, column) for column in frame.iter_columns()]
    if sparse.issparse(X):
        return None
    if isinstance(X, list | tuple):  # A cast of whole rows would turn nanoseconds into integers.
        X = [list(row) if isinstance(row, np.ndarray) and row.ndim else row for row in X]
    array = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if array.ndim == 2 and array.dtype.kind != "c":
        return [read_array_column(index, column) for index, column in enumerate(array.T)]
    if array.ndim != 1:
        return None
    if array.dtype.names:
        return [read_array_column(name, array[name]) for name in array.dtype.names]
    cells = _read_series(X, array)
    is_text = not cells.is_numeric and all(isinstance(cell, str) for cell in cells.distinct.values)
    return [cells] if is_text else None


def read_array_column(name: Hashable, column: NDArray[Any]) -> Cells:
    """Return the cells of a NumPy array, in which a masked entry is empty."""
    if column.dtype.kind in "biuf":
        numbers = np.ma.filled(column.astype(float, copy=False), np.nan)
        if column.ndim == 2 and not isinstance(column, np.matrix):  # A field of vectors.
            return Cells(name, np.fromiter(numbers, object))
        if column.dtype.kind == "f" or _are_exact_integers(numbers):
            return Cells(name, np.asarray(numbers).ravel())
    if column.dtype.kind in "mM":  # Nanoseconds would become integers.
        column = column.astype(f"{column.dtype.kind}8[us]")
    return Cells(name, np.fromiter(column.tolist(), object))


def would_be_misread(X: Any) -> bool:
    """Return True if X has masked cells, dates or durations, which NumPy takes for numbers."""
    return np.ma.is_masked(X) or holds_times(X)


def explain_table(X: Any) -> str | None:
    """Return a message that names the first column of X that is not all numbers, or None."""
    columns = None
    with suppress(TypeError, ValueError):
        columns = split_columns(X)
    for cells in columns or ():
        if (content := _describe_non_numbers(cells)) is not None:
            return (
                f"The column {cells.name!r} of X holds {content}, and this learner takes only "
                "numbers. AutoClassifier and AutoRegressor read such a table as it comes."
            )
    return None


def _describe_non_numbers(cells: Cells) -> str | None:
    for cell in () if cells.is_numeric else cells.distinct.values:
        if isinstance(cell, np.datetime64 | np.timedelta64):
            return f"dates or durations, such as {quote_cell(cell)}"
        if is_sequence(cell):
            return "vectors"
        try:
            float(cell)
        except (TypeError, ValueError):
            kinds = {str: "text", date: "dates", timedelta: "durations"}
            kind = next((word for cls, word in kinds.items() if isinstance(cell, cls)), "objects")
            return f"{kind}, such as {quote_cell(cell)}"
    numbers = cells.array if cells.is_numeric else cells.map_values(float, np.nan, float)
    return "empty or masked cells (NaN)" if np.isnan(numbers).any() else None


def _read_series(X: Any, array: NDArray[Any]) -> Cells:
    """Return a one-dimensional X, whose values are ``array``, as the column of its name or 0."""
    name = getattr(X, "name", None) or 0
    if hasattr(X, "iloc"):
        return _read_pandas_column(name, X)
    series = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(series, nw.Series):
        return _read_narwhals_column(name, series)
    return read_array_column(name, array)


def _read_pandas_column(name: Hashable, column: Any) -> Cells:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind != "c":
        return read_array_column(name, column.to_numpy())
    if dtype.kind in "biuf":
        numbers = column.to_numpy(float, na_value=np.nan)
        if dtype.kind == "f" or _are_exact_integers(numbers):
            return Cells(name, numbers)
    cells = Cells(name, np.fromiter(column.tolist(), object))
    if dtype.name == "category":
        levels = dtype.categories.tolist() if dtype.ordered else None
        return replace(cells, is_categorical=True, levels=levels)
    if hasattr(getattr(dtype, "pyarrow_dtype", None), "ordered"):
        levels = _get_arrow_levels(column.array.__arrow_array__())
        return replace(cells, is_categorical=True, levels=levels)
    return cells


def _read_narwhals_column(name: Hashable, column: Any) -> Cells:
    dtype = column.dtype
    if dtype.is_integer():  # Arrow refuses a cast that would round.
        numbers = column.to_numpy().astype(float)
        if _are_exact_integers(numbers):
            return Cells(name, numbers)
    elif dtype.is_numeric():
        return Cells(name, column.cast(nw.Float64).to_numpy())
    cells = Cells(name, np.fromiter(column.to_list(), object))
    if isinstance(dtype, nw.Enum):
        return replace(cells, is_categorical=True, levels=list(dtype.categories))
    if dtype == nw.Categorical:
        is_arrow = column.implementation.is_pyarrow()
        levels = _get_arrow_levels(column.to_native()) if is_arrow else None
        return replace(cells, is_categorical=True, levels=levels)
    return cells


def _get_arrow_levels(chunks: Any) -> list[Any] | None:
    """Return the dictionary of a chunked array, if its type is ordered."""
    return chunks.combine_chunks().dictionary.to_pylist() if chunks.type.ordered else None


def _are_exact_integers(numbers: Floats) -> bool:
    """Return False if the conversion to float may have merged different integers."""
    return not (abs(numbers) >= _MAX_EXACT_INTEGER).any()
