"""The gradient of the held-out loss."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lapmcm._inputs import squeeze_columns
from lapmcm._utils import Floats, collecting, preserve_process_state, warn_of
from lapmcm.derivatives import (
    GradientSum,
    Statement,
    check_learner,
    check_weighted_labels,
    solve_differentiable,
)
from lapmcm.fitting import IGNORED_WARNINGS, FitInputs, Fold, read_inputs
from lapmcm.model_selection._split import DEFAULT_FOLD_COUNT, adapt_fold_count, folds_of
from lapmcm.solvers import Result


class HeldOutLoss(NamedTuple):
    """The loss of a learner on its folds, with its gradients."""

    loss: float
    gradients: dict[str, Floats]
    #: The decision values or predictions on each fold's tested rows.
    values: list[Floats]


@preserve_process_state
def compute_hypergradient(
    estimator: Any,
    X: Any,
    y: Any,
    names: str | Iterable[str],
    cv: Any = DEFAULT_FOLD_COUNT,
    **fit_params: Any,
) -> tuple[float, dict[str, Any]]:
    """Return the held-out loss of a convex learner, and its gradient by any of its parameters.

    Parameters
    ----------
    estimator : estimator
        LapRLS, LapSVM, LapMCM, TFMCM, either regressor, GraphClassifier or GraphRegressor, with
        convex terms. It is not changed.
    X, y
        As in its ``fit``.
    names : str or list of str
        Parameters whose values are numbers or arrays, as ``set_params`` names them: "gamma",
        "gamma_a", "C", "regularizer__width", "terms__graph__weight", and so on. Four more names
        stand for inputs: "X", "y" (of a regressor), "sample_weight", and "edge_weight", which is
        in the order of the fitted ``graph_.edges()``.
    cv : int, splitter or list of (train, test) row numbers, default=5
        As in :class:`LabeledSearchCV`.
    **fit_params
        ``sample_weight``, ``adjacency``, ``views``, ``node_data`` and ``groups``.

    Returns
    -------
    loss : float
        The "mean_test_loss" of :class:`LabeledSearchCV`: the mean squared error on the held-out
        labels, in which classes are ±1.
    gradients : dict of str to float or ndarray
        The derivative by each parameter itself, not by its logarithm, in its shape. For "auto" or
        a rule for ``gamma``, it is taken at the number that this stands for in each fold.

    Raises
    ------
    NotDifferentiable
        If a derivative does not exist, or cannot be computed accurately. This ``ValueError`` names
        the parameter, the term and a remedy.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_friedman1
    >>> from lapmcm import LapRLSRegressor
    >>> from lapmcm.model_selection import compute_hypergradient
    >>> X, y = make_friedman1(100, 8, random_state=0)
    >>> model = LapRLSRegressor(gamma=np.full(8, 0.5))
    >>> loss, gradients = compute_hypergradient(model, X, y, ["gamma", "gamma_a"])
    >>> (gradients["gamma"][5:] > 0).tolist()  # The last three features are noise.
    [True, True, True]
    """
    names = read_names(names)
    check_learner(estimator)
    inputs = read_inputs(estimator, X, y, **fit_params)
    inputs = replace(inputs, dataset=inputs.dataset.for_many_fits())
    if "sample_weight" in names:
        check_weighted_labels(inputs, y)
    loss, gradients, _ = compute_held_out_loss(inputs, create_folds(inputs, cv), names, {})
    if "y" in gradients:
        gradients["y"] = squeeze_columns(gradients["y"])
    return loss, {name: value if value.ndim else float(value) for name, value in gradients.items()}


def read_names(names: str | Iterable[str]) -> list[str]:
    """Return the distinct names of the parameters."""
    is_collection = isinstance(names, Iterable) and not isinstance(names, str)
    listed = list(names) if is_collection else [names]
    if not listed or not all(isinstance(name, str) for name in listed):
        raise ValueError(
            f"names must list parameters, such as ['gamma', 'gamma_a']; got {names!r}."
        )
    return list(dict.fromkeys(map(str, listed)))


def create_folds(inputs: FitInputs, cv: Any) -> list[Fold]:
    """Return the folds that :class:`LabeledSearchCV` uses without a scorer."""
    estimator: Any = inputs.estimator
    cv = adapt_fold_count(cv, inputs.dataset, inputs.labels, has_scorer=False)
    return folds_of(
        cv, inputs.dataset, inputs.labels, estimator.__sklearn_tags__().input_tags.pairwise
    )


def compute_held_out_loss(
    inputs: FitInputs, folds: Sequence[Fold], names: list[str], last_results: dict[bytes, Result]
) -> HeldOutLoss:
    """Return the loss and its gradients. ``last_results`` holds warm starts, and is updated."""
    labels = inputs.labels
    # The loss weighs the labels as a scorer does, without the class weights.
    weights = labels.drop_class_weights().weights
    positions = [labels.positions(fold.tested) for fold in folds]
    shares = weights / weights[np.concatenate(positions)].sum()
    row_losses = np.zeros(len(weights))
    all_values = []
    with collecting() as diagnostics:
        statements = [Statement(replace(inputs, labels=labels.hide(fold.hidden))) for fold in folds]
        gradients = GradientSum(statements[0], names)
        fits = solve_differentiable(statements, last_results)
        for fold, fold_positions, fit in zip(folds, positions, fits, strict=True):
            shifted = fit.statement.shift_outputs(fit.outputs)
            all_values.append(shifted.values[fold.tested])
            errors = all_values[-1] - labels.values[fold_positions]
            is_known = ~np.isnan(errors)
            errors[~is_known] = 0.0
            factors = shares[fold_positions] / is_known.sum(axis=1)
            row_losses[fold_positions] += factors * (errors**2).sum(axis=1)
            if not names:
                continue
            cotangent = np.zeros(fit.outputs.shape)
            cotangent[fold.tested] = 2 * factors[:, None] * errors
            by_output, by_log_weight = shifted.compute_vjp(cotangent)
            gradients.add_fit(fit, by_output)
            gradients.add_label_weights(
                fit.statement.labels, by_log_weight[fit.statement.labels.rows]
            )
            gradients.add_targets(fold.tested, -cotangent[fold.tested])
        loss = float(row_losses.sum())
        test_counts = np.bincount(np.concatenate(positions), minlength=len(weights))
        gradients.add_label_weights(
            labels.drop_class_weights(), row_losses - loss * shares * test_counts
        )
        totals = gradients.compute_totals()
    warn_of(diagnostics, ignored=IGNORED_WARNINGS)
    return HeldOutLoss(loss, totals, all_values)
