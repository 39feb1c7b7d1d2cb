"""One call that runs every learner on the same draws of the labels."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter
from typing import Any

from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import get_scorer
from sklearn.utils import check_random_state

from lapmcm._utils import Clock, Indices, parallel_map, preserve_process_state, worker_batches
from lapmcm.comparison._draws import Benchmark, Design, Draw
from lapmcm.comparison._learner import Learner, Scored, TrainingSet
from lapmcm.comparison._naming import named, summary_of
from lapmcm.comparison._scores import LearnerComparison, Trial


@preserve_process_state
def compare_learners(
    learners: Any,
    X: Any,
    y: Any = None,
    *,
    per_class: int | Sequence[int] | None = None,
    share: float | Sequence[float] | None = None,
    labeled: Any = None,
    n_draws: int | None = None,
    test_size: float | None = None,
    scored: Any = None,
    fresh: bool = False,
    scoring: Any = None,
    semi_supervised: Sequence[str] = (),
    unlabeled: Any = "auto",
    adjacency: Any = None,
    views: Any = None,
    node_data: Any = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: int = 0,
) -> LearnerComparison:
    """Hide most labels, fit each learner on the same draws, and score what was hidden.

    Our learners, and those of ``sklearn.semi_supervised``, get all rows, also at the end of a
    pipeline or in a search. Any other gets the labelled rows alone. Ours share their graphs,
    kernels and factorisations.

    Parameters
    ----------
    learners : dict of str to estimator, or list of estimators
        All classifiers, or all regressors. They do not change. The first is the baseline.
    X, y : array-like
        The rows and their truth. Or X alone is a dict of data sets by name: each is ``(X, y)``, or
        a Bunch such as :func:`lapmcm.datasets.load` returns, whose ``edges`` are the adjacency.
    per_class, share : number or list of numbers, optional
        How many labels to keep, as in :func:`~lapmcm.model_selection.hide_labels`.
    labeled : array-like, str or list of str, optional
        Published draws in their place, each as row numbers or as a mask; or the name under which
        every data set has them, such as "labeled_100".
    n_draws : int, optional
        By default 10, or all that are published.
    test_size : float or int, optional
        Keep this share or number of the rows out of every fit, and score these fresh rows instead
        of the unlabelled ones. On a given graph they come with their ``links``.
    scored : array-like or str, optional
        Score only these rows, such as a published test set. They are never drawn.
    fresh : bool, default=False
        Keep the ``scored`` rows out of every fit too.
    scoring : str, callable, or a list or dict of them, optional
        Scorers of scikit-learn. By default the accuracy, or R².
    semi_supervised : list of str, optional
        The names of further learners that get all rows, with −1 or NaN for the unlabelled. Any
        ``transduction_`` is their answer there.
    unlabeled : object, default="auto"
        What marks a row whose truth is unknown, as in the estimators. It is never drawn or scored.
    adjacency, views, node_data : optional
        As in ``fit``, for our learners. With fresh rows, a fit gets the training rows' part of
        each, and n × n node data is sliced on both axes.
    random_state : int or RandomState, optional
        Seeds the draws, which do not depend on the learners.
    n_jobs : int, optional
        How many workers share the draws. Each builds the graph once.
    verbose : int, default=0
        1 reports each learner on each data set, and 2 each fit.

    Returns
    -------
    LearnerComparison
        A learner that fails on a draw has NaN there, and a note that says why. Its mean is over
        the other draws, and the tables mark it.

    Notes
    -----
    Give exactly one of ``per_class``, ``share`` and ``labeled``. By default all unlabelled rows
    with a known truth are scored. Fresh rows are the same in every draw, so that the graph is too.

    A standard error covers the draws of the labels, and not a new sample of the rows. That of a
    paired difference is smaller wherever two learners find the same draws hard.

    Our learners reuse work from earlier draws, so their times are not those of separate fits. The
    draws of a search share their time equally. They are one batch, except for a pipeline, a
    low-rank kernel or a graph that uses labels, which is still built in each draw.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.svm import SVC
    >>> from lapmcm import LapRLS, compare_learners
    >>> X, truth = make_moons(200, noise=0.05, random_state=0)
    >>> learners = {"svm": SVC(), "ours": LapRLS()}
    >>> table = compare_learners(learners, X, truth, per_class=[1, 3], random_state=0)
    >>> print(table.to_markdown(percent=True))
    | per class | svm | ours |
    | --- | --- | --- |
    | 1 | 78.9 ± 1.9 | 100.0 ± 0.0 |
    | 3 | 82.1 ± 1.8 | 100.0 ± 0.0 |
    """
    learners = named(learners, lambda learner: " ".join(repr(learner).split()))
    is_classes = _are_classifiers(learners)
    semi_supervised = [semi_supervised] if isinstance(semi_supervised, str) else semi_supervised
    if unknown := set(semi_supervised) - learners.keys():
        raise ValueError(f"semi_supervised has {unknown}, and the learners are {list(learners)}.")
    scorers = _scorers(scoring, is_classes)
    design = Design(per_class, share, labeled, n_draws, test_size, scored, fresh)
    given = {"adjacency": adjacency, "views": views, "node_data": node_data}
    is_named = y is None and isinstance(X, Mapping) and not X.keys() & {"y", "target"}
    by_name = X if is_named else {"": X if y is None else (X, y)}
    sets = {
        name: Benchmark.read(each, is_classes, unlabeled, **given) for name, each in by_name.items()
    }
    seed = check_random_state(random_state).randint(2**31 - 1)
    plans = {name: design.plan(data, seed) for name, data in sets.items()}

    clock, trials = Clock(verbose=verbose), list[Trial]()
    total = len(learners) * sum(len(plan[0]) for plan in plans.values())
    for data_name, (draws, *rows) in plans.items():
        training = TrainingSet(sets[data_name], *rows)
        for name, learner in learners.items():
            entry = Learner(learner, training, name in semi_supervised)
            run = partial(_trials, entry, scorers, (data_name, name), verbose - 1)
            batches = [[draws[k] for k in each] for each in worker_batches(len(draws), n_jobs)]
            try:
                trials += chain(*parallel_map(run, batches, n_jobs))
            except Exception as error:  # A worker has died.
                trials += [_trial((data_name, name), each, error=error) for each in draws]
            clock.report(f"{len(trials)} of {total} fits: {data_name} {name}".replace("  ", " "))
    unit = "per class" if per_class is not None else "share" if share is not None else "labels"
    return LearnerComparison(trials, list(scorers), unit)


def _are_classifiers(learners: dict[str, Any]) -> bool:
    """Raise unless they are all classifiers or all regressors."""
    for name, learner in learners.items():
        if isinstance(learner, type) or not hasattr(learner, "__sklearn_tags__"):
            raise TypeError(f"{name} must be an estimator, such as LapRLS(); got {learner!r}.")
    kinds = {is_classifier(each) for each in learners.values() if _predicts(each)}
    if len(kinds) != 1 or not all(map(_predicts, learners.values())):
        raise ValueError(f"Give only classifiers or only regressors; got {list(learners)}.")
    return kinds.pop()


def _predicts(learner: Any) -> bool:
    return is_classifier(learner) or is_regressor(learner)


def _scorers(scoring: Any, is_classes: bool) -> dict[str, Any]:
    if scoring is None:
        return {"accuracy" if is_classes else "r2": _own_score}
    listed = named(scoring, lambda each: each if isinstance(each, str) else "score")
    return {name: get_scorer(each) for name, each in listed.items()}


def _own_score(model: Any, X: Any, y: Any) -> float:
    return model.score(X, y)


def _trials(
    learner: Learner,
    scorers: dict[str, Any],
    names: tuple[str, str],
    verbose: int,
    draws: list[Draw],
) -> list[Trial]:
    clock, trials, in_a_batch = Clock(verbose=verbose > 0), list[Trial](), []
    fits = _fits(learner, [draw.rows for draw in draws], _own_score not in scorers.values())
    for draw in draws:
        started, scores, errors = perf_counter(), {}, []
        fitted: Any = None  # The last one is freed first, since this fit may need its memory.
        if isinstance(fitted := next(fits), Exception):
            errors.append(fitted)
        elif learner.is_search or _get_solver_name(fitted[0]) == "splitting":
            in_a_batch.append(len(trials))
        for metric, scorer in () if errors else scorers.items():
            try:
                scores[metric] = float(scorer(*fitted))
            except Exception as error:
                errors.append(error)
        trials.append(_trial(names, draw, scores, perf_counter() - started, *errors[:1]))
        clock.report(
            f"{names[1]}, draw {draw.number} of {draw.amount}: {trials[-1].note or scores}"
        )
    # The first fit of a batch takes the time of the whole batch, so that time is spread evenly.
    share = sum(trials[number].time for number in in_a_batch) / max(len(in_a_batch), 1)
    return [replace(t, time=share) if k in in_a_batch else t for k, t in enumerate(trials)]


def _get_solver_name(model: Any) -> str | None:
    return getattr(getattr(model, "result_", None), "solver", None)


def _fits(learner: Learner, draws: list[Indices], needs_rows: bool) -> Iterator[Scored | Exception]:
    """Yield each draw's fit or error. After an error the rest are fitted singly, to locate it."""
    n_done = 0
    with suppress(Exception):
        for fitted in learner.fits(draws, needs_rows):
            n_done += 1
            yield fitted
    for rows in draws[n_done:]:
        try:
            yield from learner.fits([rows], needs_rows)
        except Exception as error:
            yield error


def _trial(
    names: tuple[str, str],
    draw: Draw,
    scores: dict[str, float] | None = None,
    time: float = float("nan"),
    error: Exception | None = None,
) -> Trial:
    where = names[0], draw.amount, names[1], draw.number, draw.rows
    return Trial(*where, scores or {}, time, "" if error is None else summary_of(error))
