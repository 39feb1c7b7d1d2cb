"""The choice of a column's type, from all its training cells and any entry of ``column_types``.

The types are tried in this order: vectors, dates, durations, numbers, and then text, identifiers
or categories. A column in which most cells look like one of the first four has that type, or is
refused. The exception is a few repeated values that fit no one format, which are categories.
"""

import re
from collections import defaultdict
from contextlib import suppress

import numpy as np

from lapmcm._inputs.tables._categories import (
    MAX_CATEGORY_COUNT,
    CategoryColumn,
    RankFormat,
    normalize_cells,
)
from lapmcm._inputs.tables._cells import Cells, is_sequence, quote_cell
from lapmcm._inputs.tables._column_types import ColumnType
from lapmcm._inputs.tables._columns import Column, DroppedColumn
from lapmcm._inputs.tables._date_inference import infer_date_format
from lapmcm._inputs.tables._dates import DateColumn
from lapmcm._inputs.tables._durations import CLOCK_PATTERNS, infer_duration_format
from lapmcm._inputs.tables._formats import MIN_DISTINCT_COUNT, CellFormat
from lapmcm._inputs.tables._numbers import EmptyFormat, NumberFormat, infer_number_format
from lapmcm._inputs.tables._text import UNSPACED_LETTER, TextColumn
from lapmcm._inputs.tables._vectors import VectorColumn, infer_vector_length

#: Identifiers differ in at least this share of the rows.
_MIN_DISTINCT_SHARE = 0.9
_ID_NAME = re.compile(r"\b(id|uid|uuid|key|index|idx|row|no|nr|number|serial|unnamed)\b(?! of)")
#: A list of tags, or a sentence of at least four words.
_TAGS_OR_SENTENCE = re.compile(r"\w[|;]\s?\w|\w,\w|, \w+, |['\"], ?['\"]|[^\W\d]\S*(?: \S+){3}")
#: A letter beside a space, or a run of letters that is too long for one word.
_PHRASE = re.compile(r"[^\W\d_]\S* | \S*[^\W\d_]|^[^\W\d]{12,}$")
_WORD = re.compile(r"(?<![^\W_])[^\W\d_]{3,}(?![^\W_])")
#: A decimal fraction with any exponent, or an integer that starts a rate such as "60 km/h".
_QUANTITY = re.compile(
    r"[-+]?(?<![\w.,])\d+[.,]\d+(?![.,]?\d)(?:[de][-+]\d+)?|^\d+(?= ?[^\W\d]*/\D)"
)
#: Two numbers that are no code: feet and inches, a mixed fraction, or a blood pressure.
_COMPOUND_QUANTITY = re.compile(
    r"\d ?(?:['’′]|ft) ?\d\d? ?(?:[\"”″]|''|in)?"
    r"|\d+ \d\d?/\d\d?(?: ?[^\d\s]+)?"
    r"|1\d\d/1?\d\d(?: ?mmhg)?"
)
_MAX_SAMPLE_SIZE = 1000
_MAX_SAMPLE_LENGTH = 200


def infer_column(cells: Cells, column_type: ColumnType | None) -> Column | CellFormat:
    """Return a column's own encoding, or its format if it gives one number for each row."""
    if column_type is not None:
        return _fit_declared_column(cells, column_type)
    if cells.levels is not None:
        return RankFormat.from_levels(cells.levels)
    if cells.is_categorical:
        return _infer_categorical_column(cells)
    if not cells.is_numeric:
        if (length := infer_vector_length(cells)) is not None:
            return VectorColumn.fit(cells, length)
        if (date_format := infer_date_format(cells)) is not None:
            return DateColumn.fit(cells, date_format)
        if (duration_format := infer_duration_format(cells)) is not None:
            return duration_format
    if (number_format := infer_number_format(cells)) is None:
        return _infer_string_column(cells)
    if number_format.is_boolean and np.isnan(number_format.parse(cells)).all():
        return EmptyFormat()
    if _are_integer_identifiers(cells, number_format):
        return DroppedColumn(str(cells.name), "it holds identifiers")
    return number_format


def _fit_declared_column(cells: Cells, column_type: ColumnType) -> Column | CellFormat:
    name = str(cells.name)
    type_name, pattern = column_type
    if type_name == "drop":
        return DroppedColumn(name, "column_types drops it", is_optional=True)
    if type_name == "category":
        return CategoryColumn.fit(name, normalize_cells(cells))
    if type_name == "text":
        return TextColumn.fit(cells)
    reading: Column | CellFormat | None
    if type_name == "number":
        reading = _fit_declared_numbers(cells, pattern)
    elif (date_format := infer_date_format(cells, is_declared=True, pattern=pattern)) is not None:
        reading = DateColumn.fit(cells, date_format)
    elif len(cells.distinct.values) == 0:
        reading = DroppedColumn(name, "it does not vary")
    else:
        reading = infer_duration_format(cells, is_declared=True)
    if reading is None:
        raise cells.make_error(
            f"has the type {type_name!r} in column_types, but holds no such value; its first cell "
            f"is {quote_cell(next(iter(cells.distinct.values), ''))}",
            "Convert the column, or give it another type or an explicit format",
        )
    return reading


def _fit_declared_numbers(cells: Cells, pattern: str) -> Column | CellFormat | None:
    if pattern in CLOCK_PATTERNS:
        return infer_duration_format(cells, is_declared=True, clock_pattern=pattern)
    if not (pattern or cells.is_numeric):
        if (length := infer_vector_length(cells)) is not None:
            return VectorColumn.fit(cells, length)
        if (duration_format := infer_duration_format(cells, is_declared=True)) is not None:
            return duration_format
    number_format = infer_number_format(cells, is_declared=True, decimal_mark=pattern)
    if number_format is None and cells.levels is not None:
        return RankFormat.from_levels(cells.levels)
    return number_format


def _infer_categorical_column(cells: Cells) -> Column | CellFormat:
    """Return a column with an unordered categorical dtype, which is never refused.

    It is parsed if it holds dates, or too many numbers for categories. Integers remain codes.
    """
    values = cells.distinct.values
    has_many_values = len(values) > min(MAX_CATEGORY_COUNT, len(cells.array) / 2)
    are_codes = all(str(value).removesuffix(".0").isdigit() for value in values)
    with suppress(ValueError):
        if (date_format := infer_date_format(cells)) is not None:
            return DateColumn.fit(cells, date_format)
        if has_many_values and not are_codes:
            cell_format = infer_duration_format(cells) or infer_number_format(cells)
            return cell_format or _infer_string_column(cells)
    return _infer_string_column(cells)


def _infer_string_column(cells: Cells) -> Column:
    """Return the column as text, identifiers or categories."""
    name = str(cells.name)
    spellings = normalize_cells(cells)
    distinct_spellings = set(spellings)
    if len(distinct_spellings) == 1:
        return DroppedColumn(name, "it does not vary")
    texts = sorted(distinct_spellings - {""})
    sample = [text[:_MAX_SAMPLE_LENGTH] for text in texts[:: 1 + len(texts) // _MAX_SAMPLE_SIZE]]
    is_unique = len(texts) >= _MIN_DISTINCT_SHARE * np.count_nonzero(spellings != "")
    has_many_values = len(texts) >= MIN_DISTINCT_COUNT
    are_categories = len(texts) <= MAX_CATEGORY_COUNT and not (is_unique and has_many_values)
    if has_many_values and not cells.is_categorical:
        quantities = [text for text in sample if _COMPOUND_QUANTITY.fullmatch(text)]
        if not (quantities or are_categories):
            quantities = _find_embedded_quantities(sample)
        if 2 * len(quantities) > len(sample):
            cell = cells.array[np.argmax(spellings == quantities[0])]
            raise cells.make_error(
                f"holds numbers in an unknown notation, such as {quote_cell(cell)}",
                "Convert it to one or more columns of numbers",
                "category" if are_categories else "text",
                "drop",
            )
    has_lists = any(map(is_sequence, cells.distinct.values))
    has_sentences = np.mean([bool(_TAGS_OR_SENTENCE.search(text)) for text in sample]) > 0.5
    if (has_lists or has_sentences) and (has_many_values or is_unique):
        return TextColumn.fit(cells)
    if not are_categories and _are_phrases(sample):
        return TextColumn.fit(cells)
    if is_unique and has_many_values:
        return DroppedColumn(name, "it holds identifiers")
    return CategoryColumn.fit(name, spellings)


def _find_embedded_quantities(texts: list[str]) -> list[str]:
    """Return the largest set of texts that differ only in a quantity, as "pH 7.2" and "pH 6.9"."""
    texts_by_template = defaultdict(list)
    for text in texts:
        template, quantity_count = _QUANTITY.subn("#", text)
        # Bare numbers reach this point only as codes.
        if quantity_count and text.strip("+-.,0123456789"):
            texts_by_template[template].append(text)
    return max(texts_by_template.values(), key=len, default=[])


def _are_phrases(texts: list[str]) -> bool:
    """Return True if most texts have several words, with or without spaces between them."""
    words = [tuple(_WORD.findall(text)) for text in texts]
    # Words that every cell has, as in "customer-key-17", are only the template of an identifier.
    do_words_vary = len(set(words)) > 1
    is_phrase = [
        bool(_PHRASE.search(text) or UNSPACED_LETTER.search(text))
        or (do_words_vary and len(text_words) > 1)
        for text, text_words in zip(texts, words, strict=True)
    ]
    return bool(np.mean(is_phrase) > 0.5)


def _are_integer_identifiers(cells: Cells, number_format: NumberFormat) -> bool:
    """Return True if the column's name suggests identifiers, and its integers nearly all differ."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(cells.name)).lower()
    if not _ID_NAME.search(words) or number_format.units != NumberFormat.units:
        return False
    numbers = number_format.parse(cells)
    is_known = ~np.isnan(numbers)
    if (numbers != numbers.round())[is_known].any():
        return False
    # The cells are counted, since 64-bit integers that differ can be equal as floats.
    distinct_count = len(set(cells.array[is_known].tolist()))
    return bool(distinct_count >= max(_MIN_DISTINCT_SHARE * is_known.sum(), MIN_DISTINCT_COUNT))
