"""Columns of categories, ordered or not, and the spellings of booleans."""

from dataclasses import dataclass
from math import nan
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs._spellings import spelling, strict_spelling
from lapmcm._inputs.tables._cells import Cells, is_sequence, quote_cell
from lapmcm._inputs.tables._columns import Column
from lapmcm._inputs.tables._formats import CellFormat, has_digit, is_missing_marker
from lapmcm._utils import Floats

#: Only this many of the most frequent categories get a feature.
MAX_CATEGORY_COUNT = 64
_BOOLEAN_WORDS = {"true": True, "yes": True, "1.0": True, "false": False, "no": False, "0.0": False}
_BOOLEAN_LETTERS = {"t": True, "y": True, "f": False, "n": False}
#: A boolean column may have a third category, such as "maybe".
_MAX_BOOLEAN_CATEGORY_COUNT = 3


def normalize_value(value: Any) -> str:
    """Return one spelling for 1, 1.0 and "1", and one for "red" and "RED"."""
    if is_sequence(value):
        return " ".join(map(str, value))
    # float() also reads "1_000" and "Infinity", which in a table are names.
    if isinstance(value, str) and value.strip("0123456789+-.eE"):
        return strict_spelling(value)
    return spelling(value)


def normalize_cells(cells: Cells) -> NDArray[np.object_]:
    """Return each cell's normal spelling, which for an empty cell is the empty string."""
    return normalize_distinct_values(cells)[cells.distinct.codes]


def normalize_distinct_values(cells: Cells) -> NDArray[np.object_]:
    """Return the normal spelling of each distinct value, and last that of the empty cell."""
    if str not in cells.parsed:
        cells.parsed[str] = np.array([*map(normalize_value, cells.distinct.values), ""], object)
    return cells.parsed[str]


def parse_boolean(value: object) -> bool | None:
    """Return the truth value of True, 1, "TRUE", "yes", "y" and the like, or else None."""
    key = spelling(value)
    return _BOOLEAN_WORDS.get(key, _BOOLEAN_LETTERS.get(key))


@dataclass(frozen=True, eq=False)
class CategoryColumn(Column):
    """A centred one-hot feature for each frequent value, of which the empty cell is one."""

    categories: NDArray[np.object_]
    shares: Floats

    @classmethod
    def fit(cls, name: str, spellings: NDArray[np.object_]) -> "CategoryColumn":
        """Return the column for the normal spellings of its cells."""
        categories, counts = np.unique(_merge_booleans(spellings), return_counts=True)
        indices = np.sort(np.argsort(-counts, kind="stable")[:MAX_CATEGORY_COUNT])
        return cls(name, categories[indices], counts[indices] / counts.sum())

    def encode(self, cells: Cells) -> Floats:
        index_by_category = {category: index for index, category in enumerate(self.categories)}
        names = [name for name in self.categories if name and not is_missing_marker(name)]
        may_be_boolean = len(names) <= _MAX_BOOLEAN_CATEGORY_COUNT
        name_by_boolean = {parse_boolean(name): name for name in names}
        # In a column of "yes" and empty cells, only one truth value has a category.
        is_boolean = name_by_boolean.keys() >= {True, False} or None not in name_by_boolean

        def find_index(value: object) -> int:
            index = index_by_category.get(normalize_value(value), -1)
            if index >= 0 or not may_be_boolean or (boolean := parse_boolean(value)) is None:
                return index
            if is_boolean:
                return index_by_category.get(name_by_boolean.get(boolean), -1)
            # A typed boolean stands for one of two words such as "WAHR", but for which is unknown.
            if not isinstance(value, str) and not any(map(has_digit, names)):
                raise cells.make_error(
                    f"has the categories {names}, but holds {quote_cell(value)}",
                    "Spell its values as in the fit",
                )
            return index

        indices = cells.map_values(find_index, index_by_category.get("", -1), np.intp)[:, None]
        # An unseen value gets the mean, which is zero after centring.
        one_hot = indices == np.arange(len(self.categories))
        return np.sqrt(2) * (indices >= 0) * (one_hot - self.shares)

    def __str__(self) -> str:
        count = np.sum(self.categories != "")
        kind = "a flag" if count <= 2 else f"{count} categories"
        return kind + ", with empty cells" * ("" in self.categories)


@dataclass(frozen=True, eq=False, kw_only=True)
class RankFormat(CellFormat):
    """An ordered categorical, as the rank of each cell's category. An unseen one is missing."""

    ranks: dict[str, int]

    TYPE_NAME: ClassVar[str] = "ordered categories"

    @classmethod
    def from_levels(cls, levels: list[Any]) -> "RankFormat":
        return cls(ranks={normalize_value(level): rank for rank, level in enumerate(levels)})

    def parse_value(self, value: Any) -> float:
        return self.ranks.get(normalize_value(value), nan)

    def describe_options(self) -> list[str]:
        return [f"the ranks of {len(self.ranks)} ordered categories"]


def _merge_booleans(spellings: NDArray[np.object_]) -> NDArray[np.object_]:
    """Return a boolean column that mixes "true", "yes" and 1 with one spelling of each value."""
    names = {name for name in set(spellings) if name and not is_missing_marker(name)}
    if len(names) <= 2 or not names <= _BOOLEAN_WORDS.keys():
        return spellings
    return np.array([str(_BOOLEAN_WORDS.get(name, name)).lower() for name in spellings], object)
