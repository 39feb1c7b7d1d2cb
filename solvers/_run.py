"""The driver of every iteration: limits, history, progress and stopping."""

import copy
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils import check_random_state

from lapmcm._utils import Clock, Floats, check_count, check_number
from lapmcm.problems import Column
from lapmcm.solvers._result import Result, Step
from lapmcm.solvers._state import Made, State


class Iterate(NamedTuple):
    """What a method has reached, for :meth:`Run.follow`.

    Parameters
    ----------
    point : object
    objective, gap : float
        The method's own estimates. The gap is NaN where it was not measured.
    iterations : int, default=1
        Those taken since the last iterate.
    is_held_back : bool, default=False
        Whether the method should have converged by now, so that no progress counts as a stall.
    penalty : float, optional
        For the history.
    is_estimate : bool, default=False
        Whether the gap is only an estimate, so that any iterate with a proved gap is better.
    """

    point: Any
    objective: float
    gap: float
    iterations: int = 1
    is_held_back: bool = False
    penalty: float | None = None
    is_estimate: bool = False

    def beats(self, other: "Iterate") -> bool:
        """Whether this iterate has the smaller gap, or on a tie the smaller objective."""
        first_rank, second_rank = (
            (
                np.isnan(iterate.gap),
                iterate.is_estimate,
                np.fmin(iterate.gap, np.inf),
                iterate.objective,
            )
            for iterate in (self, other)
        )
        return first_rank < second_rank


class Run(Clock):
    """What a solver is asked for, and where it reports its steps.

    Parameters
    ----------
    tol, max_iter, time_limit, verbose, random_state, warm_start, state
        As in :func:`solve`. ``tol``, ``max_iter``, ``warm_start`` and ``state`` are attributes too.

    Attributes
    ----------
    column : int
        The column that is being solved.
    is_joint : bool
        Set this if each iteration serves all columns. The history lists them under column 0.
    """

    def __init__(
        self,
        tol: float,
        max_iter: int | None = None,
        time_limit: float | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        warm_start: Result | None = None,
        state: State | None = None,
    ) -> None:
        self.tol = check_number("tol", tol, positive=True)
        self.max_iter = None if max_iter is None else check_count("max_iter", max_iter)
        super().__init__(time_limit, verbose)
        self._random_state = random_state
        self.warm_start, self.state = warm_start, state
        self.history: list[Step] = []
        self.column, self.is_joint, self.setup_time = 0, False, 0.0
        #: Whether the time limit had passed before this run's first column.
        self.is_late = False

    @cached_property
    def random(self) -> np.random.RandomState:
        """The random generator. It only orders updates, so it is seeded with 0 by default."""
        return check_random_state(0 if self._random_state is None else self._random_state)

    @property
    def target(self) -> float:
        """The gap to stop at, which leaves room for rounding when the gap is recomputed."""
        return self.tol / 4

    @property
    def iterations_left(self) -> float:
        """Iterations that this column may still take, or infinity."""
        return (self.max_iter or np.inf) - self._iteration

    @property
    def limit_reached(self) -> str | None:
        """The name of the limit that the solver must stop for, if any."""
        if self.iterations_left <= 0:
            return "max_iter"
        return "time_limit" if self.seconds_left <= 0 else None

    def columns(self, count: int) -> Iterator[int]:
        """Yield the numbers of the columns. Once the time is up, no further one is begun."""
        return (column for column in range(count) if column == 0 or self.seconds_left > 0)

    def shared(self, make: Callable[..., Made], *parts: Any) -> Made:
        """Return ``make(*parts)``, from the :class:`State` if there is one."""
        return make(*parts) if self.state is None else self.state.get(make, *parts)

    def follow(
        self,
        stage: str,
        iterates: Iterable[Iterate],
        best: Iterate | None = None,
        *,
        target: float | None = None,
        patience: int | None = None,
    ) -> Iterate:
        """Record a method's iterates until one is good enough, and return the best.

        It also stops at a limit, or after ``patience`` iterates with ``is_held_back`` that have not
        halved the gap.
        """
        n_stalled, reference_gap = 0, np.inf
        for each in iterates:
            self.record(
                stage, each.objective, each.gap, iterations=each.iterations, penalty=each.penalty
            )
            best = each if best is None or each.beats(best) else best
            n_stalled += each.is_held_back
            if each.gap < reference_gap / 2:
                n_stalled, reference_gap = 0, each.gap
            if best.gap <= (target or self.target) or n_stalled == patience or self.limit_reached:
                break
        assert best is not None
        return best

    def record(
        self,
        stage: str,
        objective: float,
        gap: float,
        *,
        iterations: int = 1,
        penalty: float | None = None,
    ) -> None:
        """Count the iterations, and add a step to the history."""
        where = (self.column, self._iteration + iterations, self.elapsed)
        self.history.append(Step(*where, stage, float(objective), float(gap), penalty))
        self.report_progress(
            f"column {self.column}, iteration {where[1]} ({stage}): "
            f"objective {objective:.9g}, gap {gap:.1e}"
        )

    @contextmanager
    def setting_up(self) -> Iterator[None]:
        """Count the time inside as set-up: work that comes before the first iteration."""
        before = self.elapsed
        yield
        self.setup_time += self.elapsed - before

    def earlier_multipliers(self, rows: Column) -> Floats | None:
        """Return the warm start's multipliers for this column, if they fit the rows."""
        earlier = self.warm_start.multipliers if self.warm_start else {}
        sizes = [span.stop - span.start for span in rows.spans.values()]
        if [len(earlier.get(name, ())) for name in rows.spans] != sizes:
            return None
        if any(name not in earlier or earlier[name].shape[1] <= self.column for name in rows.spans):
            return None
        z = np.concatenate([earlier[name][:, self.column] for name in rows.spans])
        return z if np.isfinite(z).all() else None

    @contextmanager
    def on_columns(self, columns: list[int]) -> Iterator[Self]:
        """Yield a run that numbers these columns from 0, and merge its history back afterwards."""
        own: Self = copy.copy(self)
        own.history, own.is_late = [], columns[0] > 0 and self.seconds_left <= 0
        if (earlier := self.warm_start) and len(columns) < earlier.coef.shape[1]:
            own.warm_start = earlier.of_columns(columns)
        yield own
        self.history += [replace(step, column=columns[step.column]) for step in own.history]
        self.setup_time = own.setup_time

    def elsewhere(self) -> Callable[[], "Run"]:
        """Return a picklable factory of a run with the remaining limits, for another process."""
        limits = self.tol, self.max_iter, *self.limits()
        return partial(Run, *limits, self._random_state, self.warm_start)

    def following(self, seconds_spent: float = 0.0) -> Self:
        """Return a run for the next problem, with the time left and ``seconds_spent`` elapsed."""
        own: Self = copy.copy(self)
        limit, verbose = self.limits()
        Clock.__init__(own, limit and limit + seconds_spent, verbose)
        own.history, own.setup_time, own._started = [], 0.0, own._started - seconds_spent
        return own

    def inner(self) -> Self:
        """Return a silent run for a subproblem, which shares only tol and the time limit."""
        inner: Self = copy.copy(self)
        inner.history, inner.max_iter, inner._verbose = [], None, 0
        inner.column, inner.state = 0, None
        return inner

    @property
    def _iteration(self) -> int:
        own = (s for s in reversed(self.history) if self.is_joint or s.column == self.column)
        return next((step.iteration for step in own), 0)
