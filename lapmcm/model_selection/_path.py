"""Fits along the values of one parameter."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring

from lapmcm._utils import Floats, collecting, preserve_process_state, warn_of
from lapmcm.model_selection._shared_rows import (
    SharedRows,
    check_is_ours,
    create_candidate_model,
    last_step,
)


@dataclass(frozen=True, repr=False, eq=False)
class RegularizationPath:
    """What :func:`lapmcm.regularization_path` returns.

    Attributes
    ----------
    parameter : str
    values : list
    models : list of estimators
        A fitted model for each value.
    """

    parameter: str
    values: list[Any]
    models: list[Any]

    def __repr__(self) -> str:
        return f"RegularizationPath({self.parameter!r}, {len(self.values)} values)"

    @property
    def terms(self) -> dict[str, Floats]:
        """Each weighted term of the objective along the path, with NaN where a model lacks it."""
        results = (getattr(last_step(model), "result_", None) for model in self.models)
        terms: list[Any] = [{} if result is None else result.terms for result in results]
        names = dict.fromkeys(name for each in terms for name in each)
        return {name: np.array([each.get(name, np.nan) for each in terms]) for name in names}

    def score(self, X: Any, y: Any, scoring: Any = None) -> Floats:
        """Return each model's own ``score``, or a scorer's, on rows whose labels it did not see."""
        return np.array([check_scoring(model, scoring)(model, X, y) for model in self.models])


@preserve_process_state
def regularization_path(
    estimator: Any,
    X: Any,
    y: Any,
    parameter: str,
    values: Iterable[Any],
    sample_weight: Any = None,
    **fit_params: Any,
) -> RegularizationPath:
    """Fit a model for each value of a parameter: as a batch, or each from the one before it.

    The fits share the kernel, the graph and the factorisation, as far as the parameter leaves them
    alone. Numbers are tried from the least upward, and the models come in the order given.

    Parameters
    ----------
    estimator : estimator of this package, or a Pipeline that ends in one
        It does not change.
    X, y, sample_weight, **fit_params
        As in ``fit``.
    parameter : str
        Any name that ``set_params`` takes, such as "gamma_i" or "regularizer__delta".
    values : iterable

    Returns
    -------
    RegularizationPath

    Notes
    -----
    Each model is that of a separate fit, to within ``tol``, and has its own certificate. With a
    quadratic regularizer and the exact kernel, ten or more values of ``gamma_i`` or ``gamma_a``
    share one matrix decomposition, which takes the memory of about five n × n matrices.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from lapmcm import LapRLS, regularization_path
    >>> from lapmcm.model_selection import hide_labels
    >>> X, truth = make_moons(200, noise=0.05, random_state=0)
    >>> y = hide_labels(truth, per_class=1, random_state=0)
    >>> path = regularization_path(LapRLS(), X, y, "gamma_i", [0, 100])
    >>> without_graph, with_graph = path.score(X[y == -1], truth[y == -1])
    >>> bool(without_graph < with_graph == 1)
    True
    """
    check_is_ours(estimator)
    if isinstance(values, str) or not isinstance(values, Iterable) or not (values := list(values)):
        raise ValueError(f"values must list what {parameter!r} is set to; got {values!r}.")
    models = [create_candidate_model(estimator, {parameter: value}) for value in values]
    # The interior-point method starts better from a smaller weight's solution than a larger one's.
    are_numbers = all(isinstance(each, Real) for each in values)
    order = np.argsort(values) if are_numbers else range(len(values))
    rows = SharedRows(X, len(values), **fit_params)
    with collecting() as diagnostics:
        jobs = [(models[place], y) for place in order]
        for place, (model, _) in zip(order, rows.fitted_each(jobs, sample_weight), strict=True):
            models[place] = model
    rows.close()
    warn_of(diagnostics)
    return RegularizationPath(parameter, values, models)
