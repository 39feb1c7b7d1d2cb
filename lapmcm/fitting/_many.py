"""Many models at once, whose problems reach the solvers together."""

from collections.abc import Iterable, Iterator

from lapmcm.fitting._fit import Fit, FitInputs
from lapmcm.fitting._queue import Statement, create_scheduler, create_statement, split_into_queues
from lapmcm.fitting._step import apply_fit_settings, completed, fit_model, is_one_solve
from lapmcm.solvers import Result


def fit_many(all_inputs: Iterable[FitInputs]) -> Iterator[Fit]:
    """Yield what ``fit_model`` gives for each, to within its tol.

    A fit that is in no batch starts from the last fit with the same labelled rows.
    """
    last_results: dict[bytes, Result] = {}
    for queue in split_into_queues(map(_state_if_one_solve, all_inputs)):
        statements = [statement for statement, _ in queue if statement]
        if not statements:
            yield fit_from_last_result(queue[0][1], last_results)
            continue
        scheduler = create_scheduler(statements[0].inputs, last_results)
        results = scheduler.solve([statement.tasks[0] for statement in statements])
        for statement in statements:
            with apply_fit_settings(statement.inputs) as diagnostics:
                fit = statement.prepared.finish(next(results))
            yield completed(fit, statement.inputs, statement.diagnostics + diagnostics)
        del queue, statements, statement, results


def _state_if_one_solve(inputs: FitInputs) -> tuple[Statement | None, FitInputs]:
    if not is_one_solve(inputs):
        return None, inputs
    with apply_fit_settings(inputs):
        return create_statement(inputs), inputs


def fit_from_last_result(inputs: FitInputs, last_results: dict[bytes, Result]) -> Fit:
    """Return a fit that starts from the last result on its labelled rows, and replaces that."""
    key = inputs.labels.rows.tobytes()
    fit = fit_model(inputs, last_results.get(key))
    if "result_" in fit.attributes:
        last_results[key] = fit.attributes["result_"]
    return fit
