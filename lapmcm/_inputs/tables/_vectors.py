"""Columns that hold a vector in each cell, as a sequence or as text."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from lapmcm._inputs.tables._cells import Cells, is_sequence, quote_cell
from lapmcm._inputs.tables._columns import Column
from lapmcm._inputs.tables._formats import Matches, is_missing_marker, scan_values
from lapmcm._inputs.tables._number_notation import scan_number
from lapmcm._inputs.tables._scaling import Scaling
from lapmcm._utils import Floats, Indices

#: What ``repr`` writes around the entries of an array, a tensor or a list of NumPy scalars.
_WRAPPER = re.compile(r"^(?:array|tensor)(?=\()|np\.\w+(?=\()|, *(?:dtype|shape|device)=.*(?=\)$)")
_ENTRIES = re.compile(r"[-+\d.eE,;|\s()\[\]{}…]*")
_NON_FINITE = re.compile(r"\b(?:nan|none|null|inf)\b", re.IGNORECASE)
_TO_SPACES = str.maketrans(",;|()[]{}", " " * 9)
_BRACKETS = ("[]", "()", "{}")
#: Without brackets, fewer integers than this may be a phone number or a list of tags.
_MIN_BARE_INTEGER_COUNT = 8


@dataclass(frozen=True, eq=False)
class VectorColumn(Column):
    """A vector in each cell, whose entries are scaled as the columns of an array are."""

    scaling: Scaling
    factor: float
    #: Whether it is the whole table, so that each entry counts as a column.
    is_alone: bool = False

    @classmethod
    def fit(cls, cells: Cells, length: int) -> "VectorColumn":
        vectors = _stack_vectors(cells, length)
        scaling = Scaling.of(vectors)
        # An embedding gets the variance of √length columns.
        variance = scaling(vectors).var(axis=0).sum() / np.sqrt(length)
        return cls(str(cells.name), scaling, variance**-0.5 if variance > 0 else 0.0)

    def encode(self, cells: Cells) -> Floats:
        return self.factor * self.scaling(_stack_vectors(cells, len(self.scaling.fills)))

    def get_groups(self, feature_count: int) -> Indices:
        if not self.is_alone:
            return super().get_groups(feature_count)
        return np.r_[np.arange(len(self.scaling.fills)), self.scaling.marked]

    def __str__(self) -> str:
        return f"vectors of {len(self.scaling.fills)} numbers"


def infer_vector_length(cells: Cells) -> int | None:
    """Return the most frequent length in a column of vectors, or None for any other column."""
    # "(1,234)" is a negative number, unless every cell is such a pair.
    values = (value for value in cells.distinct.values if not is_missing_marker(value))
    are_tuples = all(
        isinstance(value, str) and value[0] == "(" and "," in value for value in values
    )
    lengths = scan_values(cells, partial(_count_entries, are_tuples=are_tuples), False)
    matches = Matches.find(cells, [length is not None for length in lengths])
    if not any(lengths) or not matches.are_majority():
        return None
    nonzero_lengths = [length for length in lengths if length]
    is_text = all(isinstance(value, str) for value in cells.distinct.values)
    is_irregular = matches.other_mask.any() or len(set(nonzero_lengths)) > 1
    if is_text and is_irregular and matches.are_few():
        return None
    return int(np.bincount(nonzero_lengths).argmax())


def _count_entries(value: Any, are_tuples: bool) -> int | None:
    """Return the length of a value that looks like a vector, or else None."""
    if is_sequence(value):
        is_numeric = len(value) == 0 or (np.ndim(value[0]) == 0 and not isinstance(value[0], str))
        return len(value) if is_numeric else None
    if not isinstance(value, str) or (entries := _split_entries(value)) is None:
        return None
    if not are_tuples and scan_number(value) is not None:
        return None
    has_brackets = value[0] == "[" or value[-1] in ")}"
    has_fractions = sum("." in entry[:-1] for entry in entries[:_MIN_BARE_INTEGER_COUNT]) > 1
    if not (has_brackets or has_fractions or len(entries) >= _MIN_BARE_INTEGER_COUNT):
        return None
    try:
        float(entries[0] if entries else 0)
    except ValueError:
        return None
    return len(entries)


def _split_entries(text: str) -> list[str] | None:
    """Return the entries of a vector as text, or None if it has other characters or brackets."""
    text = _WRAPPER.sub("", text) if text[-1] in ")]" and "(" in text else text
    if text[0] == "[" and text.endswith(("...", "…")):  # As a printed frame truncates a cell.
        text += "]"
    is_enclosed = text[0] in "([{" or text[-1] in ")]}"
    if is_enclosed and text[0] + text[-1] not in _BRACKETS:  # An interval, or a phone number.
        return None
    if _ENTRIES.fullmatch(text) is None:
        if _ENTRIES.fullmatch(_NON_FINITE.sub("", text)) is None:
            return None
        text = text.lower().replace("none", "nan").replace("null", "nan")
    return text.translate(_TO_SPACES).split()


def _stack_vectors(cells: Cells, length: int) -> Floats:
    """Return the vectors as rows, with NaN for an empty cell."""

    def parse_vector(value: Any) -> Floats:
        entries: Any = _split_entries(value) if isinstance(value, str) else value
        if is_missing_marker(value) or (is_sequence(entries) and len(entries) == 0):
            return empty_vector
        if isinstance(value, str) and ("..." in value or "…" in value):
            raise cells.make_error(
                f"holds vectors that were truncated with '...', such as {quote_cell(value)}",
                "Save them again in full, as lists or in Parquet",
                "drop",
            )
        with suppress(TypeError, ValueError):
            vector = np.asarray(entries, float)
            if vector.shape == (length,) and not np.count_nonzero(np.isinf(vector)):
                return vector
        raise cells.make_error(
            f"holds vectors of {length} numbers, but also {quote_cell(value)}",
            f"Give that cell {length} finite numbers or leave it empty",
            "text",
        )

    empty_vector = np.full(length, np.nan)
    if length not in cells.parsed:
        cells.parsed[length] = cells.map_values(parse_vector, empty_vector, float)
    return cells.parsed[length]
