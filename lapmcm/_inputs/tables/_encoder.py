"""From a table to one matrix of features, in the fit and for new rows."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lapmcm._inputs._features import check_magnitude, made_dense, tidied
from lapmcm._inputs.tables._cells import Cells
from lapmcm._inputs.tables._column_names import match_columns
from lapmcm._inputs.tables._column_types import read_column_types
from lapmcm._inputs.tables._columns import Column, DroppedColumn
from lapmcm._inputs.tables._containers import get_column_names, split_columns
from lapmcm._inputs.tables._formats import CellFormat
from lapmcm._inputs.tables._inference import infer_column
from lapmcm._inputs.tables._numbers import NumberFormat
from lapmcm._inputs.tables._scaling import Scaling
from lapmcm._inputs.tables._vectors import VectorColumn
from lapmcm._utils import Floats, Indices, Matrix

_DEFAULT_FORMAT = NumberFormat()


@dataclass(frozen=True, eq=False)
class TableEncoder:
    """Scales the columns of numbers together, and encodes each of the others. It sees no label."""

    #: The columns' names as strings, or None if X was a matrix of numbers.
    names: list[str] | None
    #: The indices of the columns of numbers, and their scaling.
    numeric: Indices
    scaling: Scaling
    #: The formats of those columns by index. One without an entry holds plain numbers.
    formats: dict[int, CellFormat]
    #: The encodings of the other columns by index.
    others: dict[int, Column]
    #: For each feature, the index of its column.
    sources: Indices
    #: For each feature, the index of its group. The features of a group share one weight.
    groups: Indices

    @classmethod
    def fit(
        cls, X: Any, *, keep_units: bool = False, column_types: Mapping[Any, str] | None = None
    ) -> tuple["TableEncoder", Matrix]:
        """Return the encoder of a table, and its features."""
        names = None
        formats: dict[int, CellFormat] = {}
        others: dict[int, Column] = {}
        columns = _split_table(X, by_column=bool(column_types))
        if not columns:
            numbers = _check_matrix(X, copy=True)
            numeric = np.arange(numbers.shape[1])
        else:
            names = [str(cells.name) for cells in columns]
            declared_types = read_column_types(column_types, [cells.name for cells in columns])
            for index, cells in enumerate(columns):
                reading = infer_column(cells, declared_types.get(names[index]))
                if isinstance(reading, Column):
                    others[index] = reading
                else:
                    formats[index] = reading
            numeric = np.array(list(formats), np.intp)
            numbers = _parse_numbers(columns, numeric, formats)
        check_magnitude(numbers)
        scaling = (Scaling.none if keep_units else Scaling.of)(numbers)
        encoded_count = sum(not isinstance(column, DroppedColumn) for column in others.values())
        if encoded_count == 0 and len(numeric) == 0:
            readings = "; ".join(f"{column.name!r} is {column}" for column in others.values())
            raise ValueError(
                f"X has no column to learn from: {readings}. Add other columns, or set the type of "
                "one in column_types."
            )
        if encoded_count and scaling.centres is None and scaling.varies.any() and not keep_units:
            scaling = scaling.at_unit_variance(numbers)
        elif encoded_count == 1 and not scaling.varies.any():
            others = {index: _mark_as_alone(column) for index, column in others.items()}

        blocks = [column.encode(columns[index]) for index, column in others.items()]
        sources = groups = np.r_[numeric, numeric[scaling.marked]]
        for (index, column), block in zip(others.items(), blocks, strict=True):
            sources = np.r_[sources, np.full(block.shape[1], index)]
            groups = np.r_[groups, groups.max(initial=0) + 1 + column.get_groups(block.shape[1])]
        encoder = cls(names, numeric, scaling, formats, others, sources, groups)
        return encoder, _join_blocks(scaling(numbers), blocks)

    def __call__(self, X: Any, check_columns: Callable[[], None] = lambda: None) -> Matrix:
        """Return the features of new rows.

        ``check_columns`` runs if X is valid and its columns are matched by position.
        """
        columns = _split_table(X, by_column=self._needs_cells())
        if not columns:
            numbers = _check_matrix(X)
            check_columns()
            return self.scaling(numbers)
        columns = self._align_columns(X, columns, check_columns)
        numbers = _parse_numbers(columns, self.numeric, self.formats)
        blocks = [column.encode(columns[index]) for index, column in self.others.items()]
        return _join_blocks(self.scaling(numbers), blocks)

    @property
    def column_count(self) -> int:
        return len(self.numeric) + len(self.others)

    def readings(self) -> list[tuple[Hashable, str]]:
        """Return each column's name or index, and a description of how it is read."""
        descriptions = {index: str(column) for index, column in self.others.items()}
        for index, scaled in zip(self.numeric.tolist(), self.scaling.readings(), strict=True):
            options = self.formats.get(index, _DEFAULT_FORMAT).describe_options()
            descriptions[index] = "; ".join([scaled, *options])
        names = self.names or range(self.column_count)
        return [(name, descriptions[index]) for index, name in enumerate(names)]

    def _needs_cells(self) -> bool:
        """Return True if even a matrix of numbers has to be read column by column."""
        are_numbers = all(isinstance(entry, NumberFormat) for entry in self.formats.values())
        return bool(self.others) or not are_numbers

    def _align_columns(
        self, X: Any, columns: list[Cells], check_columns: Callable[[], None]
    ) -> list[Cells]:
        """Return the columns in the order of the fit."""
        if self.names is not None and (names := get_column_names(X)) is not None:
            optional_names = [
                column.name
                for column in self.others.values()
                if isinstance(column, DroppedColumn) and column.is_optional
            ]
            if (indices := match_columns(self.names, names, optional_names)) is not None:
                # A dropped column that is absent needs only the number of rows.
                return [columns[index or 0] for index in indices]
        if len(columns) != 1 or self.column_count != 1:  # Scikit-learn refuses a list of strings.
            check_columns()
        if len(columns) != self.column_count:
            raise ValueError(f"X has {len(columns)} columns, but the fit had {self.column_count}.")
        if self.names is None:
            return columns
        return [replace(cells, name=name) for cells, name in zip(columns, self.names, strict=True)]


def _split_table(X: Any, by_column: bool) -> list[Cells]:
    """Return the columns of X, or none if it is a matrix of numbers and ``by_column`` is false."""
    if by_column and sparse.issparse(X):
        X = made_dense(X, "Reading X by column")
    elif not by_column and _is_matrix(X):
        return []
    columns = split_columns(X)
    if not columns or len(columns[0].array) == 0:
        _check_matrix(X)  # Scikit-learn explains what is wrong with the shape.
    return columns or []


def _is_matrix(X: Any) -> bool:
    if hasattr(X, "collect_schema") or hasattr(X, "columns") or np.ma.is_masked(X):
        return False
    if isinstance(X, list | tuple) and any(isinstance(row, str) for row in X):
        return False  # NumPy would pad every string to the length of the longest.
    try:
        return sparse.issparse(X) or np.asarray(X).dtype.kind in "biufc"
    except ValueError:  # Its rows differ in length, or a cell holds a vector.
        return False


def _check_matrix(X: Any, copy: bool = False) -> Matrix:
    options = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}
    return tidied(check_array(X, order="C", copy=copy, input_name="X", **options))


def _parse_numbers(
    columns: list[Cells], numeric: Indices, formats: dict[int, CellFormat]
) -> Floats:
    numbers = np.empty((len(columns[0].array), len(numeric)))
    for output_index, index in enumerate(numeric.tolist()):
        numbers[:, output_index] = formats.get(index, _DEFAULT_FORMAT).parse(columns[index])
    return numbers


def _mark_as_alone(column: Column) -> Column:
    """Return a column of vectors that is the whole table with the scale of their array."""
    if isinstance(column, VectorColumn):
        return replace(column, factor=1.0, is_alone=True)
    return column


def _join_blocks(numbers: Matrix, blocks: list[Floats]) -> Matrix:
    return np.hstack([numbers, *blocks]) if blocks else numbers
