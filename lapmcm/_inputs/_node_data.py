"""The ``node_data`` of a fit: further arrays about the rows, which terms can read."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._frames import as_frame
from lapmcm._inputs._labels import plain
from lapmcm._utils import Indices

#: Integers below n may be row indices if the greatest reaches this share of n.
_MIN_INDEX_COVERAGE = 0.9


class MissingNodeData(KeyError):
    """A term asked for an entry that the fit was not given."""

    def __str__(self) -> str:
        name, given = self.args
        return f"node_data has no {name!r}, only {given}. Pass node_data={{{name!r}: ...}} to fit."


class NodeData(dict[str, Any]):
    """Arrays by name, each with an entry or a row for every node."""

    def __missing__(self, name: str) -> Any:
        raise MissingNodeData(name, list(self))

    @classmethod
    def read(
        cls, given: Any, n_rows: int, ordered: Callable[[Any, str], Any] | None = None
    ) -> "NodeData":
        """Return checked copies of the entries of a dict, or of the columns of a frame."""
        if not isinstance(given, Mapping | None) and (frame := as_frame(given)) is not None:
            given = {name: frame.get_column(name).to_native() for name in frame.columns}
        if not isinstance(given, Mapping | None):
            raise TypeError(
                "node_data must be a dict from names to arrays, or a frame, as in "
                f"node_data={{'group': groups}}; got {type(given).__name__}."
            )
        is_read, found = isinstance(given, cls), cls()
        for name, values in () if given is None else given.items():
            what = f"node_data[{name!r}]"
            if not is_read:
                values = _copied(values if ordered is None else _align(values, what, ordered))
            if values.shape[:1] != (n_rows,):
                raise ValueError(
                    f"{what} has shape {values.shape}, and there are {n_rows} rows. Give an entry "
                    "for each row, labelled or not, and pairs as an n × n sparse matrix. In a "
                    "search, use LabeledSearchCV, which keeps all rows."
                )
            found[name] = values
        return found


def select_node_data(
    node_data: Mapping[str, Any], rows: Indices, *, omit_indices: bool = False
) -> dict[str, Any]:
    """Return the node data of a subset of the rows. An n × n entry is sliced on both axes.

    An entry that may hold row indices raises an error, or is left out if ``omit_indices``.
    """
    selected = {}
    for name, values in node_data.items():
        row_count = values.shape[0]
        if values.shape[:2] == (row_count, row_count):
            selected[name] = values[rows][:, rows]
        elif np.array_equal(rows, np.arange(row_count)) or not _may_hold_row_indices(values):
            selected[name] = values[rows]
        elif not omit_indices:
            raise ValueError(
                f"node_data[{name!r}] holds integers up to {values.max()}, which may be indices of "
                f"the {row_count} rows. This fit uses {len(rows)} of the rows, so such indices "
                "would refer to other rows. Give pairs of rows as an n × n sparse matrix, or "
                "convert the entry to float if it holds no row indices."
            )
    return selected


def _may_hold_row_indices(values: Any) -> bool:
    """Return True for integers that span the row indices, with −1 for no row."""
    if sparse.issparse(values) or values.dtype.kind not in "iu" or values.size == 0:
        return False
    last_index = len(values) - 1
    is_in_range = (
        values.min() >= -1 and _MIN_INDEX_COVERAGE * last_index <= values.max() <= last_index
    )
    is_counter = values.ndim == 1 and np.array_equal(values, np.arange(len(values)))
    return bool(is_in_range and not is_counter)


def _align(values: Any, description: str, order_rows: Callable[[Any, str], Any]) -> Any:
    """Return an entry in the order of the rows, on both axes if it is a frame of pairs."""
    ordered = order_rows(values, description)
    if not (hasattr(ordered, "iloc") and ordered.shape == (len(ordered),) * 2):
        return ordered
    if ordered.index.is_unique and set(ordered.columns) == set(ordered.index):
        return ordered.loc[:, ordered.index]
    if ordered.index.equals(values.index):
        return ordered
    # Columns without the rows' names are in the order of the frame's own index.
    return ordered.iloc[:, values.index.get_indexer(ordered.index)]


def _copied(values: Any) -> Any:
    values = materialize(values)
    if sparse.issparse(values):
        return sparse.csr_array(values, copy=True)
    array = np.array(values)
    array = plain(array.ravel()).reshape(array.shape)
    array.flags.writeable = False  # Terms share the array, so none may change it.
    return array
