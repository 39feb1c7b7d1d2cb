"""The data sets of a comparison of learners, and which of their labels each trial shows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from lapmcm._inputs import (
    as_array,
    check_labels,
    materialize,
    parse_target_strings,
    read_labels,
    select_node_data,
)
from lapmcm._utils import Indices, Mask, check_count, check_number
from lapmcm.data import align_fit_arguments
from lapmcm.model_selection import hide_labels

_FIT_PARAMS = "adjacency", "views", "node_data"


class Draw(NamedTuple):
    """The labelled rows of one trial."""

    amount: Any
    number: int
    rows: Indices


@dataclass(frozen=True)
class Benchmark:
    """Rows with their truth, which holds a stand-in wherever ``known`` is false."""

    X: Any
    truth: NDArray[Any]
    known: Mask
    is_classes: bool
    fit_params: dict[str, Any]
    #: All that it came with, such as published draws.
    entries: Mapping[str, Any]

    @classmethod
    def read(cls, given: Any, is_classes: bool, unlabeled: Any, **fit_params: Any) -> "Benchmark":
        entries = dict(zip("Xy", given, strict=False)) if isinstance(given, tuple | list) else given
        if not isinstance(entries, Mapping) or entries.get("y", entries.get("target")) is None:
            raise ValueError("Give X and y, or a dict of data sets, each (X, y) or with X and y.")
        X, y = entries.get("X", entries.get("data")), entries.get("y", entries.get("target"))
        own = {"adjacency": entries.get("edges")} | {
            k: entries[k] for k in _FIT_PARAMS if k in entries
        }
        X = materialize(X)
        y = materialize(y)
        fit_params = own | {name: each for name, each in fit_params.items() if each is not None}
        y, fit_params = align_fit_arguments(X, y, **fit_params)
        check_labels(y := as_array(y), unlabeled, classes=is_classes)
        known, values = read_labels(y, unlabeled, classes=is_classes)
        if not known.any():
            raise ValueError("y holds no label. Give the truth, of which the draws hide the most.")
        if not is_classes:
            values = parse_target_strings(values)
        truth = np.full(known.shape, values[0], values.dtype if is_classes else float)
        truth[known] = values
        is_whole = np.asarray(known.reshape(len(y), -1).all(axis=1))
        return cls(X, truth, is_whole, is_classes, fit_params, entries)

    def drawn(self, among: Mask, seed: Any, **amount: Any) -> Indices:
        """Return some of these rows, in which classes keep their proportions."""
        has_classes = self.is_classes and self.truth.ndim == 1
        if "per_class" in amount and not has_classes:
            raise ValueError("per_class needs one class for each row. Use share=.")
        rows = np.flatnonzero(among & self.known)
        strata = np.unique(self.truth[rows], return_inverse=True)[1] if has_classes else 0 * rows
        return rows[hide_labels(strata, **amount, random_state=seed) >= 0]

    def listed(self, name: str, given: Any) -> list[Indices]:
        """Return the sets of rows that an argument gives, or names among the entries."""
        if isinstance(given, str):
            if given not in self.entries:
                raise ValueError(f"{name}={given!r}, and a data set has {sorted(self.entries)}.")
            given = self.entries[given]
        sets = [np.asarray(each) for each in (given if np.ndim(next(iter(given), 0)) else [given])]
        size = len(self.truth)
        sets = [np.flatnonzero(s) if s.dtype == bool and len(s) == size else s for s in sets]
        for rows in sets:
            is_proper = rows.dtype.kind in "iu" and len(np.unique(rows)) == len(rows) > 0
            if not (is_proper and rows.min() >= 0 and rows.max() < size and self.known[rows].all()):
                raise ValueError(
                    f"{name} must hold masks, or distinct row numbers from 0 to {size - 1}, of "
                    f"rows whose truth is known; got {np.array2string(rows, threshold=6)}."
                )
        return [np.sort(rows) for rows in sets]

    def on(self, rows: Indices, columns: Indices | None = None) -> Any:
        """Return these rows of X; and if it holds pairs, only these columns."""
        X = None if self.X is None else _safe_indexing(self.X, rows)
        return X if X is None or columns is None else _safe_indexing(X, columns, axis=1)

    def fit_params_on(self, rows: Indices) -> dict[str, Any]:
        """Return the further arguments of a fit on some of the rows."""
        cut = {
            "adjacency": lambda g: g.with_adjacency(g.adjacency[rows][:, rows]),
            "views": lambda views: [_safe_indexing(each, rows) for each in views],
            "node_data": lambda node_data: select_node_data(node_data, rows),
        }
        return {name: cut[name](each) for name, each in self.fit_params.items()}


@dataclass(frozen=True)
class Design:
    """The arguments of :func:`compare_learners` that say which rows do what."""

    per_class: Any
    share: Any
    labeled: Any
    n_draws: int | None
    test_size: float | None
    scored: Any
    fresh: bool

    def __post_init__(self) -> None:
        if sum(each is not None for each in (self.per_class, self.share, self.labeled)) != 1:
            raise ValueError("Give exactly one of per_class=, share= and labeled=.")
        if self.fresh and self.scored is None and self.test_size is None:
            raise ValueError("fresh=True needs its rows. Give scored=, or test_size=.")
        if self.n_draws is not None:
            check_count("n_draws", self.n_draws)

    def plan(self, data: Benchmark, seed: int) -> tuple[list[Draw], Indices, Indices]:
        """Return the draws, the rows of each fit, and those that are scored unless labelled."""
        random, is_open = np.random.default_rng(seed), np.ones(len(data.truth), dtype=bool)
        fresh_seed, *seeds = random.integers(2**32, size=1 + (self.n_draws or 10))
        draws = self._published(data)
        for draw in draws:
            is_open[draw.rows] = False
        scored = np.flatnonzero(data.known)
        if self.scored is not None:
            scored = np.unique(np.concatenate(data.listed("scored", self.scored)))
        is_drawn = ~np.isin(np.arange(len(is_open)), () if self.scored is None else scored)
        training = np.arange(len(is_open))
        if self.test_size is not None:
            is_open &= np.isin(training, scored)
            scored = data.drawn(is_open, fresh_seed, share=self._fresh_share(len(scored), is_open))
        if self.fresh or self.test_size is not None:
            if not is_open[scored].all():
                raise ValueError("A published draw holds a fresh row. Leave it out of scored=.")
            training, is_drawn[scored] = np.delete(training, scored), False
        for name in ("per_class", "share"):
            given = getattr(self, name)
            for amount in () if given is None else dict.fromkeys(np.atleast_1d(given).tolist()):
                drawn = (data.drawn(is_drawn, each, **{name: amount}) for each in seeds)
                draws += [Draw(amount, number, np.sort(rows)) for number, rows in enumerate(drawn)]
        if not draws or any(np.isin(scored, draw.rows).all() for draw in draws):
            raise ValueError("No row is left to score. Label some rows, and not all of them.")
        return draws, training, scored

    def _published(self, data: Benchmark) -> list[Draw]:
        if self.labeled is None:
            return []
        are_names = isinstance(self.labeled, list | tuple) and all(
            isinstance(each, str) for each in self.labeled
        )
        draws = []
        for given in self.labeled if are_names else [self.labeled]:
            sets = data.listed("labeled", given)[: self.n_draws]
            amount = round(np.mean(list(map(len, sets))))
            draws += [Draw(amount, number, rows) for number, rows in enumerate(sets)]
        return draws

    def _fresh_share(self, n_known: int, is_open: Mask) -> float:
        size = check_number("test_size", self.test_size, positive=True)
        count = size * n_known if size < 1 else size
        if count >= is_open.sum():
            raise ValueError(
                f"test_size={self.test_size} asks for {count:.0f} rows, and {is_open.sum()} have a "
                "truth and lie in no published draw. Lower it."
            )
        return count / is_open.sum()
