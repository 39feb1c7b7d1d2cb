"""Reading y, and deciding which rows are unlabelled.

- NaN, NaT, None, ``pd.NA``, a null of polars or Arrow and a masked entry always mark a row as
  unlabelled. So does any value that ``unlabeled`` names or lists.
- With ``unlabeled="auto"``, −1 marks it too among classes, unless the labels are exactly {−1, +1}.
  So {−1, 0, +1} are the two classes 0 and +1. In a regression, −1 is a value.
- Class names that differ only in their spaces, or in the letter case of a word, such as "cat" and
  "Cat ", are one class, in its commonest spelling. ``unlabeled=None`` keeps them apart.
- Integers with nulls stay integers. A single column is read as a vector, with a warning.
- Rows that are sets, or lists of text or of unequal lengths, name the labels of each row. They are
  read as a 0/1 matrix with a column for each name. Lists of numbers of one length are a matrix.
"""

from datetime import date
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import column_or_1d

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._frames import as_frame
from lapmcm._inputs._spellings import in_one_spelling, spelling, strict_spelling
from lapmcm._utils import Indices, Mask


def read_labels(y: Any, unlabeled: Any = "auto", *, classes: bool) -> tuple[Mask, NDArray[Any]]:
    """Return the mask of the known entries, in y's shape, and their labels in a plain dtype.

    ``classes`` says whether y holds classes rather than the targets of a regression.
    """
    y = as_array(y)
    if has_label_sets(y):
        is_labeled, indicators, _ = read_label_sets(y, unlabeled)
        known = np.repeat(is_labeled[:, None], indicators.shape[1], axis=1)
        return known, indicators[known].astype(int)
    labeled = ~missing(y)
    values = y[labeled]
    if is_automatic(unlabeled):
        if classes and set(values.tolist()) != {-1, 1}:
            labeled[labeled] = values.astype(object) != -1
    elif markers := markers_in(unlabeled):
        labeled[labeled] = ~_are_markers(values.tolist(), markers)
    values = plain(y[labeled])
    is_boxed = values.dtype.kind == "O"
    if is_boxed and not any(all(isinstance(v, kind) for v in values) for kind in (str, date)):
        kinds = sorted({type(value).__name__ for value in values})
        raise ValueError(
            f"Unknown label type: y holds {' and '.join(kinds)}. Use only strings or only numbers, "
            "and name the marker of unlabelled rows with unlabeled=."
        )
    return labeled, in_one_spelling(values) if classes and unlabeled is not None else values


def has_label_sets(y: NDArray[Any]) -> bool:
    """Return True if an array from :func:`as_array` has a set of label names for each row."""
    return y.dtype.kind == "O" and y.ndim == 1 and any(isinstance(row, frozenset) for row in y)


def flatten_label_sets(y: NDArray[Any]) -> tuple[Indices, NDArray[Any]]:
    """Return the row index and the name of each label. A row that is no set counts as one name."""
    rows = [row if isinstance(row, frozenset) else [row] for row in y]
    row_indices = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    return row_indices, np.fromiter(chain.from_iterable(rows), object)


def read_label_sets(y: NDArray[Any], unlabeled: Any) -> tuple[Mask, Mask, NDArray[Any]]:
    """Return which rows are labelled, which labels each row has, and the labels' sorted names.

    A row is unlabelled if it holds only markers. An empty set says that no label applies.
    """
    row_indices, entries = flatten_label_sets(y)
    is_known, known_entries = read_labels(entries, unlabeled, classes=True)
    if not are_classes(known_entries):
        raise ValueError(
            "The rows of y differ in length, so they must list the names of labels, but they hold "
            "fractions. For several targets, give every row the same length, with NaN for unknown."
        )
    names, codes = np.unique(known_entries, return_inverse=True)
    indicators = np.zeros((len(y), len(names)), dtype=bool)
    indicators[row_indices[is_known], codes] = True
    is_empty = np.bincount(row_indices, minlength=len(y)) == 0
    return indicators.any(axis=1) | is_empty, indicators, names


def markers_in(unlabeled: Any) -> list[Any]:
    """Return the markers that a parameter other than "auto" names, beside the missing values."""
    is_many = isinstance(unlabeled, list | tuple | set | np.ndarray)
    return [each for each in (unlabeled if is_many else [unlabeled]) if not is_missing(each)]


def _are_markers(values: list[Any], markers: list[Any]) -> Mask:
    """Return which values are markers, allowing for another spelling and for numbers as text."""

    def is_alike(value: Any, marker: Any) -> bool:
        if isinstance(value, str) and isinstance(marker, str):
            return strict_spelling(value) == strict_spelling(marker)
        is_text = isinstance(value, str) or isinstance(marker, str)
        return spelling(value) == spelling(marker) if is_text else bool(value == marker)

    found = {name for name in set(values) if any(is_alike(name, each) for each in markers)}
    return np.array([value in found for value in values], dtype=bool)


def is_automatic(setting: Any) -> bool:
    """Whether a parameter that may also hold an array or ``pd.NA`` is "auto"."""
    return isinstance(setting, str) and setting == "auto"


def as_array(y: Any) -> NDArray[Any]:
    """Return y as a vector or as several columns, without turning numbers into text.

    Lists of label names become a vector of frozensets.
    """
    if y is None:
        raise ValueError(
            "This estimator requires y to be passed, but the target y is None. Give some labels, "
            "and NaN for the other rows."
        )
    y = materialize(y)
    if isinstance(y, list | tuple) and any(map(_is_collection, y)):
        return _read_nested_rows(list(y))
    array = _convert_to_array(y)
    is_nested = array.dtype.kind == "O" and array.ndim == 1 and any(map(_is_collection, array))
    return _read_nested_rows(array.tolist()) if is_nested else array


def _is_collection(row: Any) -> bool:
    return isinstance(row, list | tuple | set | frozenset) or getattr(row, "ndim", 0) > 0


def _read_nested_rows(rows: list[Any]) -> NDArray[Any]:
    """Return rows of which some are collections as a matrix, or as a vector of label sets."""
    collections = [row for row in rows if _is_collection(row)]
    scalars = [row for row in rows if not _is_collection(row)]
    width = len(collections[0])
    is_rectangular = all(
        len(row) == width > 0 and not isinstance(row, set | frozenset) for row in collections
    )
    if is_rectangular and all(is_missing(row) or row == -1 for row in scalars):
        entries = (entry for entry in chain.from_iterable(collections) if not is_missing(entry))
        is_single_column = width == 1 and not scalars
        if is_single_column or not all(isinstance(entry, str) for entry in entries):
            matrix = [row if _is_collection(row) else [row] * width for row in rows]
            return _convert_to_array(matrix)
    return np.fromiter((frozenset(row) if _is_collection(row) else row for row in rows), object)


def _convert_to_array(y: Any) -> NDArray[Any]:
    if isinstance(y, np.ma.MaskedArray) and np.ma.is_masked(y):
        y = np.where(y.mask, np.array(None), y.data)
    if (frame := as_frame(y)) is not None and len(frame.columns) == 1:
        y = _convert_to_array(frame.get_column(frame.columns[0]).to_native())[:, None]
    array = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if array.ndim == 1 and array.dtype.kind == "f" and _is_nullable_but_not_float(y):
        array = np.array(y.to_pylist() if hasattr(y, "to_pylist") else list(y), dtype=object)
    if array.dtype.kind in "US" and not isinstance(y, np.ndarray):
        array = np.asarray(y, dtype=object)
    is_plain_vector = array.ndim == 1 and array.dtype.kind in "biuf"
    has_columns = array.ndim == 2 and array.shape[1] > 1
    return array if is_plain_vector or has_columns else column_or_1d(array, warn=True)


def _is_nullable_but_not_float(column: Any) -> bool:
    """NumPy makes floats of a column of integers with nulls, and so rounds large ones."""
    kind = str(getattr(column, "dtype", getattr(column, "type", "float"))).casefold()
    return "float" not in kind and "double" not in kind


def missing(y: NDArray[Any]) -> Mask:
    """Return which entries are NaN, NaT, None or ``pd.NA``."""
    if y.dtype.kind in "fmM":
        return np.isnan(y)
    if y.dtype.kind != "O":
        return np.zeros(y.shape, dtype=bool)
    return np.array([is_missing(value) for value in y.flat], dtype=bool).reshape(y.shape)


def is_missing(value: Any) -> bool:
    """Whether a value is NaN, None or ``pd.NA``."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pd.NA has no truth value.
        return True
    except ValueError:  # Nor has an array.
        return False


def plain(values: NDArray[Any]) -> NDArray[Any]:
    """Undo the object dtype that a marker, or matching by name, forced on numbers."""
    is_boxed = values.dtype.kind == "O" and all(isinstance(v, Real | np.bool_) for v in values)
    return np.array(values.tolist()) if is_boxed else values


def are_classes(values: NDArray[Any]) -> bool:
    """Whether labels could be classes, which is to say that none is a fraction."""
    return values.dtype.kind != "f" or bool((values == values.round()).all())


def read_any_labels(y: Any, unlabeled: Any = "auto") -> tuple[Mask, NDArray[Any]]:
    """Return the labelled rows and their labels, where no estimator says whether y holds classes.

    If y has several columns, a row has no single label, and 0 is returned for each.
    """
    is_classes = are_classes(read_labels(y, None, classes=False)[1])
    known, values = read_labels(y, unlabeled, classes=is_classes)
    if known.ndim == 1:
        return known, values
    labeled = known.sum(axis=1) > 0
    return labeled, np.zeros(labeled.sum())


def read_groups(groups: Any, n_rows: int) -> Indices | None:
    """Return a number for each row's group, counted in the order in which the groups are sorted."""
    if groups is None:
        return None
    if (groups := _convert_to_array(materialize(groups))).shape != (n_rows,):
        raise ValueError(f"groups has shape {groups.shape}. Give one for each of {n_rows} rows.")
    # A row without a group is alone in one.
    is_known, numbers = ~missing(groups), n_rows + np.arange(n_rows)
    numbers[is_known] = np.unique(plain(groups[is_known]), return_inverse=True)[1]
    return numbers
