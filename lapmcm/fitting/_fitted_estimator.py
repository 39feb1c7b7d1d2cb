"""From a fit to the estimator that holds it."""

from dataclasses import replace

from sklearn.utils.validation import check_is_fitted

from lapmcm._utils import warn_of
from lapmcm.data import get_graph_recipe
from lapmcm.fitting._fit import (
    AnyLearner,
    Fit,
    FitInputs,
    Learner,
    frozen_parameters,
    with_parameters,
)
from lapmcm.graph import uses_labels


def public_model(estimator: AnyLearner, fit: Fit) -> AnyLearner:
    """Issue the fit's warnings, and return the model as a user gets it."""
    warn_of(fit.diagnostics)
    return fitted_estimator(estimator, stored_fit(fit))


def fit_of(estimator: Learner) -> Fit:
    """Return the fit that an estimator holds, or raise ``NotFittedError``."""
    if "_fit" not in vars(estimator):
        check_is_fitted(estimator)
    return vars(estimator)["_fit"]


def fitted_estimator(estimator: AnyLearner, fit: Fit) -> AnyLearner:
    """Return a copy of the estimator that holds the fit, and shows its attributes."""
    fitted = with_parameters(estimator)
    vars(fitted).update(fit.attributes, _fit=replace(fit, attributes={}, diagnostics=()))
    return fitted


def stored_fit(fit: Fit) -> Fit:
    """Return a fit as a user gets it: with frozen parameters, and without bulky input."""
    assert fit.inputs is not None
    estimator, dataset = fit.inputs.estimator, fit.inputs.dataset
    is_kernel = getattr(estimator, "kernel", None) == "precomputed" and dataset.X is not None
    has_distances = dataset.distances is not None
    needs_distances = has_distances and uses_labels(get_graph_recipe(estimator, dataset))
    if fit.predictor is None or is_kernel or dataset.views or needs_distances:
        return replace(fit, inputs=None, compute_held_out=None)
    if has_distances:  # Their graph and their embedding are all that calibration needs.
        dataset = replace(dataset, adjacency=fit.attributes["graph_"], distances=None)
    frozen = with_parameters(estimator, **frozen_parameters(estimator))
    return replace(fit, inputs=FitInputs(frozen, replace(dataset, n_fits=1), fit.inputs.labels))
