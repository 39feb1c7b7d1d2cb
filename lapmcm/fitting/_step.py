"""The one step from parameters, data and labels to an immutable fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

from joblib import parallel_config

from lapmcm._inputs import Labels
from lapmcm._utils import Diagnostic, FitClock, Floats, collecting
from lapmcm.data import build_dataset
from lapmcm.exceptions import UnreachedWarning
from lapmcm.fitting._fit import Fit, FitInputs, Learner, with_parameters
from lapmcm.postprocessing import Decoder
from lapmcm.problems import Problem
from lapmcm.solvers import Result, Solver


class DecisionShifter(Protocol):
    """The steps between f + b and a model's decision values. Equal objects do the same."""

    def shift_decisions(self, decisions: Floats, labels: Labels) -> Floats: ...


class PreparedFit(NamedTuple):
    """A fit up to its solve."""

    problem: Problem
    #: The arguments of the learner's statement, with numbers in the place of "auto".
    arguments: dict[str, Any]
    #: Makes the fit from a result of the problem.
    finish: Callable[[Result], Fit]
    #: Adds to a solver any further step that the learner needs.
    adapt: Callable[[Solver], Solver] | None = None
    #: The result, if stating the problem has already found it.
    result: Result | None = None
    #: These two stand in for ``finish`` where only held-out values are needed. The second takes
    #: the labels and η, and returns the decoder and a last shift of the decision values.
    postprocessor: DecisionShifter | None = None
    create_decoder: Callable[[Labels, Floats | None], tuple[Decoder, Floats]] | None = None


def read_inputs(
    estimator: Learner, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any
) -> FitInputs:
    """Check the arguments of ``fit``."""
    dataset = build_dataset(estimator, X, y, **fit_params)
    return FitInputs.on(with_parameters(estimator), dataset, y, sample_weight)


def fit_model(inputs: FitInputs, warm_start: Result | None = None) -> Fit:
    """Return the fit. It changes no estimator, and issues no warning."""
    with apply_fit_settings(inputs) as diagnostics:
        fit = inputs.estimator._learn(inputs.dataset, inputs.labels, warm_start)
    return completed(fit, inputs, diagnostics)


def prepare(inputs: FitInputs, *, keep_cache: bool = False) -> PreparedFit:
    """Return the fit of a learner that solves one problem, for a caller with its own solver."""
    prepared = state_problem(inputs)
    if not keep_cache:
        prepared.problem.data.memory = None  # The problem may outlive this call.

    def finish(result: Result) -> Fit:
        with collecting() as diagnostics:
            fit = prepared.finish(result)
        return completed(fit, inputs, diagnostics)

    return prepared._replace(finish=finish)


def is_one_solve(inputs: FitInputs) -> bool:
    """Return whether the fit only solves one problem, which may wait for others."""
    estimator: Any = inputs.estimator
    return estimator._is_one_solve(inputs.dataset)


def statement_uses_labels(inputs: FitInputs) -> bool:
    """Return whether the kernel, a graph or a weight would change if labels were hidden."""
    estimator: Any = inputs.estimator
    return estimator._statement_uses_labels(inputs.dataset, inputs.labels)


def is_kernel_label_free(inputs: FitInputs) -> bool:
    """Return whether fits on any other labels of these rows have the same kernel and graphs."""
    estimator: Any = inputs.estimator
    if not is_one_solve(inputs) or estimator._has_low_rank(inputs.dataset):
        return False
    return not estimator._graphs_use_labels(inputs.dataset)


def state_problem(inputs: FitInputs) -> PreparedFit:
    """Return the fit up to its solve."""
    estimator: Any = inputs.estimator
    return estimator._prepare(inputs.dataset, inputs.labels)


@contextmanager
def apply_fit_settings(inputs: FitInputs) -> Iterator[list[Diagnostic]]:
    """Apply the estimator's time limit, verbosity, workers and threads, and collect warnings."""
    estimator: Any = inputs.estimator
    time_limit, verbose, n_jobs = map(vars(estimator).get, ("time_limit", "verbose", "n_jobs"))
    workers = nullcontext() if n_jobs is None else parallel_config(n_jobs=n_jobs)
    threads = estimator._limit_threads(inputs.dataset)
    clock = FitClock(time_limit, verbose or 0)
    with clock.running(), workers, threads, collecting() as diagnostics:
        yield diagnostics


def completed(fit: Fit, inputs: FitInputs, diagnostics: list[Diagnostic]) -> Fit:
    """Return the fit with its inputs, and with all its diagnostics."""
    if fit.predictor is not None and (count := fit.attributes["unreached_"].sum()):
        message = (
            f"{count} of the {inputs.dataset.n_rows} rows have no path along the graph to a "
            "labelled row, so the graph says nothing of them; unreached_ marks them. Label "
            "some of them, or link more rows, as with KNNGraph(n_neighbors=15)."
        )
        diagnostics.append(Diagnostic(message, UnreachedWarning))
    return replace(fit, inputs=inputs, diagnostics=tuple(diagnostics))
