"""The rows of the labels in all columns of a form."""

import numpy as np

from lapmcm._utils import Floats
from lapmcm.problems import Form


class LabelOperator:
    """G for all columns at once, where each row has one labelled value of f and some scalars.

    The columns' rows differ only in their signs and on the scalars. Vectors have f and then the
    scalars, with a column for each of the form's. Any further rows are ignored.
    """

    def __init__(self, form: Form) -> None:
        columns = list(form.columns)
        self._labeled = form.labeled
        self._row_count = len(form.kernel)
        self._scalars = slice(self._row_count, self._row_count + len(form.scalars))
        self._scalar_entries = np.stack([rows.on_scalars for rows in columns], axis=-1)
        self._selection = abs(columns[0].on_values)
        #: The entry of each row on f, in each column.
        self.signs = np.column_stack([rows.on_values.data for rows in columns])
        #: Sums over the rows of each label.
        self.label_sums = self._selection[:, form.labeled].T

    def multiply(self, x: Floats) -> Floats:
        """Return Gx."""
        scalar_part = (self._scalar_entries * x[self._scalars]).sum(axis=1)
        return self.signs * (self._selection @ x[: self._row_count]) + scalar_part

    def subtract_adjoint(self, gradient: Floats, multipliers: Floats) -> Floats:
        """Subtract Gᵀ multipliers from ``gradient`` in place, and return it."""
        gradient[self._labeled] -= self.label_sums @ (self.signs * multipliers)
        gradient[self._scalars] -= (self._scalar_entries * multipliers[:, None]).sum(axis=0)
        return gradient
