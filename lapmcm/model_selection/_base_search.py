"""What all searches share: they answer as their best estimator does."""

from collections.abc import Callable
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from lapmcm._utils import preserve_process_state
from lapmcm.model_selection._shared_rows import earlier_steps, last_step


def _delegated(name: str, step: Callable[[Any], Any] = lambda estimator: estimator) -> Any:
    @preserve_process_state
    def method(self: "BaseSearch", *arguments: Any, **options: Any) -> Any:
        return getattr(step(self._best()), name)(*arguments, **options)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` of the best estimator."
    return available_if(lambda self: hasattr(step(self.estimator), name))(method)


def _on_rows_of_last_step(name: str) -> Any:
    """Delegate a method that takes rows, and that a Pipeline does not pass on."""

    @preserve_process_state
    def method(self: "BaseSearch", X: Any, *arguments: Any, **options: Any) -> Any:
        best = self._best()
        rows = best[:-1].transform(X) if earlier_steps(best) else X
        return getattr(last_step(best), name)(rows, *arguments, **options)

    method.__name__, method.__doc__ = name, f"Call ``{name}`` of the best estimator."
    return available_if(lambda self: hasattr(last_step(self.estimator), name))(method)


class BaseSearch(BaseEstimator):
    """A search over the parameters of ``estimator``, whose fit sets ``best_estimator_``."""

    estimator: Any

    predict = _delegated("predict")
    decision_function = _delegated("decision_function")
    predict_proba = _delegated("predict_proba")
    predict_set = _on_rows_of_last_step("predict_set")
    predict_interval = _on_rows_of_last_step("predict_interval")
    novelty = _on_rows_of_last_step("novelty")
    influence = _on_rows_of_last_step("influence")
    label_quality = _delegated("label_quality", last_step)
    compress = _delegated("compress")
    summary = _delegated("summary", last_step)
    suggest_labels = _delegated("suggest_labels", last_step)

    def __getattr__(self, name: str) -> Any:
        """The best estimator's fitted attributes are ours too."""
        if name[0] != "_" and name[-1] == "_" and "best_estimator_" in vars(self):
            best = self.best_estimator_
            return getattr(best if name.endswith("_in_") else last_step(best), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    @available_if(lambda self: hasattr(self.estimator, "score"))
    @preserve_process_state
    def score(self, X: Any, y: Any, sample_weight: Any = None, **options: Any) -> float:
        """Call ``score`` of the best estimator."""
        return self._best().score(X, y, sample_weight, **options)

    def get_metadata_routing(self) -> Any:
        """Return the metadata that the search requests: the estimator's, unless it has its own."""
        has_own = "_metadata_request" in vars(self)
        return super().get_metadata_routing() if has_own else self.estimator.get_metadata_routing()

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def _best(self) -> Any:
        check_is_fitted(self)
        if "best_estimator_" not in vars(self):
            raise AttributeError("This search has no best estimator. Fit it with refit=True.")
        return self.best_estimator_
