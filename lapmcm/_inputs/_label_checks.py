"""Checks that refuse ambiguous labels. ``unlabeled=None`` turns them off.

These are refused:

- a likely marker of unlabelled rows that ``unlabeled`` does not name, such as "?", "NA", "unknown",
  −999, 255 (which is −1 in an unsigned type), or −1 on many rows of a regression;
- an ``unlabeled`` other than −1 that matches nothing, if all rows are labelled;
- names that may be one class or two, such as "a" and "A", or "1.1" and "1.10";
- a 0/1 matrix without unknown entries that has rows of zeros, if it is otherwise one-hot or most of
  its rows are zero, since those rows may be unlabelled.
"""

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from lapmcm._inputs._labels import (
    as_array,
    flatten_label_sets,
    has_label_sets,
    is_automatic,
    markers_in,
    missing,
    read_label_sets,
    read_labels,
)
from lapmcm._inputs._spellings import spelling
from lapmcm._utils import Indices, Mask

_WRAPPED = {2**bits - 1 for bits in (8, 16, 32, 64)}
_NEGATIVE_MARKERS, _POSITIVE_MARKERS = {-1, -99, -100, -999, -9999, -99999}, {99, 999, 9999, 99999}
_NUMBER_MARKERS = _NEGATIVE_MARKERS | _POSITIVE_MARKERS | _WRAPPED
#: Floats beyond this are the fill values of file formats.
_FILL_VALUE = 1e18
#: Words that usually mark an unlabelled row, in the form that :func:`spelling` returns.
_TEXT_MARKERS = {
    *("", "?", "??", "???", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "missing"),
    *("unk", "unknown", "unlabeled", "unlabelled", "unassigned", "unannotated", "unclassified"),
    *("no label", "not labeled", "not labelled", "tbd", "todo", *map(spelling, _NEGATIVE_MARKERS)),
}
#: These are often classes too, and are taken for such if other rows are marked as unlabelled.
_POSSIBLE_CLASSES = {"none", "-", "--", ".", *map(spelling, _POSITIVE_MARKERS)}
#: A usual marker that lies close to the other targets is suspect only on this share of the rows.
_MARKED_SHARE = 0.2


def check_labels(y: Any, unlabeled: Any, *, classes: bool, counted: Mask | None = None) -> None:
    """Refuse a marker that may have been missed, and a class that may have two spellings.

    ``counted`` says which rows have a weight. With ``unlabeled=None``, y is taken at its word.
    """
    if unlabeled is None:
        return
    y = as_array(y)
    if has_label_sets(y):
        row_indices, entries = flatten_label_sets(y)
        entry_mask = None if counted is None else counted[row_indices]
        check_labels(entries, unlabeled, classes=True, counted=entry_mask)
        is_labeled, indicators, _ = read_label_sets(y, unlabeled)
        if is_labeled.all():
            _check_empty_sets(indicators)
        return
    known, values = read_labels(y, unlabeled, classes=classes)
    is_matched = (known != ~missing(y)).any()
    if counted is not None:
        kept = (known.T & counted).T
        known, values = kept, values[kept[known]]
    names, counts = np.unique(values, return_counts=True)
    if is_automatic(unlabeled) or not is_matched:
        has_unlabeled = not known.all()
        if classes:
            suspects = _markers_among_classes(names, has_unlabeled)
        else:
            suspects = _markers_among_targets(names, counts, has_unlabeled)
        _check_marker(suspects, unlabeled, has_unlabeled)
    if classes:
        _check_spellings(names)
    if classes and y.ndim == 2 and known.all():
        _check_rows_of_zeros(y == 1)


def check_no_marker_as_text(names: NDArray[Any]) -> None:
    """Refuse class names that say that a label is unknown."""
    if names.dtype.kind in "USO":
        suspects = [name for name in names.tolist() if spelling(name) in _TEXT_MARKERS]
        _check_marker(suspects, "auto", has_unlabeled=True)


def _check_spellings(names: NDArray[Any]) -> None:
    first: dict[str, Any] = {}
    for name in names.tolist() if names.dtype.kind in "USO" else ():
        if (other := first.setdefault(spelling(name), name)) != name:
            raise ValueError(
                f"The labels {other!r} and {name!r} may be one class or two. Give one class one "
                "spelling, or pass unlabeled=None to take each label just as it is written."
            )


def _check_marker(suspects: list[Any], unlabeled: Any, has_unlabeled: bool) -> None:
    markers = [] if is_automatic(unlabeled) else markers_in(unlabeled)
    start = f"unlabeled={unlabeled!r} matches nothing, and " if markers else ""
    if suspects:
        origin = ", which is -1 in an unsigned type" if suspects[0] in _WRAPPED else ""
        marker = suspects if len(suspects) > 1 else suspects[0]
        raise ValueError(
            f"{start}y holds {suspects[0]!r}{origin}. Pass unlabeled={marker!r} if that marks "
            "unlabelled rows, or unlabeled=None if it is a label."
        )
    # Scikit-learn's own marker is often named for data that turn out to be labelled throughout.
    if not has_unlabeled and markers and markers != [-1]:
        raise ValueError(
            f"{start}every row counts as labelled. Give the marker just as y holds it, or "
            "unlabeled=None if there is none."
        )


def _markers_among_classes(names: NDArray[Any], has_unlabeled: bool) -> list[Any]:
    listed, spellings = names.tolist(), {spelling(name) for name in names.tolist()}
    if len(listed) < 3:  # Without one of two names, a single class would be left.
        return [name for name in listed if spelling(name) in ("unlabeled", "unlabelled", "?", "")]
    if names.dtype.kind in "fiu":
        suspects = [listed[end] for end, gap in _ends(listed) if gap > 1 or listed[end] == -1]
    else:
        doubtful = _POSSIBLE_CLASSES - ({"-", "--"} if "+" in spellings else set())
        suspects = [name for name in listed if spelling(name) in _TEXT_MARKERS | doubtful]
    return [
        each for each in suspects if not (has_unlabeled and spelling(each) in _POSSIBLE_CLASSES)
    ]


def _markers_among_targets(names: NDArray[Any], counts: Indices, has_unlabeled: bool) -> list[Any]:
    """Return the usual markers that lie far from the other targets, or are on many rows."""
    if names.dtype.kind not in "fiu" or len(listed := names.tolist()) < 4:
        return []
    suspects = []
    for end, gap in _ends(listed):
        others = np.delete(names, end).astype(float)
        is_far = gap > np.ptp(others) and listed[end] != -1
        is_apart = gap > np.diff(others).max() or not has_unlabeled
        if is_far or (is_apart and counts[end] >= _MARKED_SHARE * counts.sum()):
            suspects.append(listed[end])
    return suspects


def _ends(numbers: list[Any]) -> list[tuple[int, float]]:
    """Return which ends of sorted numbers are usual markers, with the gap to the next number."""
    return [
        (end, abs(numbers[end] - numbers[inner]))
        for end, inner in ((0, 1), (-1, -2))
        if numbers[end] in _NUMBER_MARKERS
        or (isinstance(numbers[end], float) and abs(numbers[end]) > _FILL_VALUE)
    ]


def _count_ambiguous_rows(has_label: Mask) -> int:
    """Return the number of rows without a label, if they may be unlabelled, and otherwise 0."""
    counts = has_label.sum(axis=1)
    empty_count = int(np.sum(counts == 0))
    return empty_count if counts.max() <= 1 or 2 * empty_count > len(counts) else 0


def _check_empty_sets(has_label: Mask) -> None:
    if empty_count := _count_ambiguous_rows(has_label):
        raise ValueError(
            f"{empty_count} rows of y are empty. If they are unlabelled, replace them by None. If "
            "none of the labels applies to them, pass unlabeled=None."
        )


def _check_rows_of_zeros(has_label: Mask) -> None:
    """An encoder gives the unlabelled rows zeros, which would say that no label applies to them."""
    if n_empty := _count_ambiguous_rows(has_label):
        raise ValueError(
            f"{n_empty} rows of y have no 1 in any column. If they are unlabelled, fill them with "
            "NaN; or for one-hot classes, pass np.where(y.any(axis=1), y.argmax(axis=1), -1). If "
            "none of the labels applies to them, pass unlabeled=None."
        )


def check_wrappers(unlabeled: Any) -> None:
    """Refuse a call of ``fit`` by a wrapper that takes the marker for a class.

    A wrapper passes on recoded labels, in which the marker is class 0, and no argument that names
    it. So only the wrapper's ``classes_``, up the call stack, show the marker. The graph shows it
    too, but only if it is on many rows; see ``check_no_class_is_the_marker``.
    """
    markers = [-1] if is_automatic(unlabeled) else markers_in(unlabeled)
    frame = inspect.currentframe()
    while frame := frame.f_back if frame else None:
        is_foreign = not frame.f_globals.get("__name__", "").startswith("lapmcm.")
        owner = frame.f_locals.get("self") if is_foreign and frame.f_code.co_name == "fit" else None
        if not isinstance(owner, ClassifierMixin) or hasattr(owner, "unlabeled"):
            continue
        names = np.asarray(vars(owner).get("classes_", ()), dtype=object).tolist()
        found = [name for name in names if name in markers]
        if found and not (is_automatic(unlabeled) and names == [-1, 1]):
            raise ValueError(
                f"{type(owner).__name__} takes {found[0]!r} for a class, and not for the marker of "
                "unlabelled rows. Fit this learner alone, and then wrap it in FrozenEstimator or "
                "give the wrapper its transduction_. Pass unlabeled=None if it is a class."
            )
