"""scikit-learn's selector interface, for structured arrays and calls from several threads."""

from typing import Any

from sklearn.feature_selection import SelectorMixin

from lapmcm._inputs import (
    check_column_order,
    get_column_names,
    get_field_names,
    materialize,
    read_new_rows,
)
from lapmcm._utils import ProcessStateMixin
from lapmcm.fitting import fit_of


class FeatureSelectorMixin(ProcessStateMixin, SelectorMixin):
    """A ``SelectorMixin`` whose methods preserve the state of the process."""

    def transform(self: Any, X: Any) -> Any:
        """Return the selected columns of X."""
        X = materialize(X)
        if get_field_names(X) is not None:
            rows: Any = read_new_rows(self, fit_of(self).format, X)
            return rows[:, self.get_support()]
        selected = super().transform(X)
        check_column_order(fit_of(self).format.column_names, get_column_names(X))
        return selected

    def inverse_transform(self, X: Any) -> Any:
        """Return X with a column of zeros for each feature that was not selected."""
        return super().inverse_transform(X)
