"""Further views of the rows, any of which may be missing from a view."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from lapmcm._inputs._containers import materialize
from lapmcm._inputs._features import tidied
from lapmcm._inputs._times import check_no_times
from lapmcm._utils import Mask, Matrix


def read_views(views: Any, n_rows: int) -> tuple[Matrix, ...]:
    """Return each view as a matrix of floats, in which a missing row is NaN throughout."""
    if views is None:
        return ()
    if not isinstance(views, Sequence):
        raise TypeError("views must be a list with one matrix for each view, such as [Z].")
    return tuple(_read_view(f"views[{number}]", view, n_rows) for number, view in enumerate(views))


def _read_view(name: str, view: Any, n_rows: int) -> Matrix:
    view = materialize(view)
    check_no_times(view, name)
    options = {"accept_sparse": "csr", "ensure_2d": False, "ensure_all_finite": "allow-nan"}
    try:
        view = tidied(check_array(view, dtype=np.float64, **options))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not a matrix of numbers: {error}") from error
    if view.shape[0] != n_rows:
        raise ValueError(
            f"{name} has {view.shape[0]} rows, but X has {n_rows}. Fill the rows that it lacks "
            "with NaN. Under cross-validation, put the views in X and set view_sizes."
        )
    view = view.reshape(n_rows, -1)
    counts = _nan_counts(view)
    partly = np.flatnonzero((counts > 0) & (counts < view.shape[1]))
    if len(partly):
        raise ValueError(
            f"{name} is partly NaN in {len(partly)} rows, first in row {partly[0]}. Impute those "
            "values, or make the whole row NaN to mark it as missing."
        )
    return view


def present_rows(view: Matrix) -> Mask:
    """Return which rows have this view."""
    return _nan_counts(view) == 0


def _nan_counts(view: Matrix) -> Any:
    if sparse.issparse(view):
        flags = (np.isnan(view.data), view.indices, view.indptr)
        return sparse.csr_array(flags, shape=view.shape).sum(axis=1)
    return np.isnan(view).sum(axis=1)
