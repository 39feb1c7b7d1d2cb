"""Which attribute of the edges holds their weights. One rule serves every container."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from lapmcm._inputs._labels import missing
from lapmcm._utils import Floats

Attributes = Mapping[str, NDArray[Any]]

#: Patterns of a weight's name, in lower case with spaces between words, from the most specific.
_WEIGHT_NAMES = (
    re.compile(r"^weights?$"),
    re.compile(r"weight|similar|affinity|strength|score|\b(w|wt|sim)\b"),
    re.compile(r"correlation|cosine|jaccard|confidence|proximity|\bcounts?\b|^values?$"),
)
_DISTANCE_NAME = re.compile(r"dist|dissimilar|length|cost")
#: The attributes that pandas, NetworkX and graph file formats add to identify an edge.
_IDENTIFIER_NAME = re.compile(r"unnamed.*|(edge |networkx )?(id|key|index)|nx multiedge key")
#: A number as text in any locale, with a sign, a currency symbol or a percent sign.
_NUMERIC_TEXT = re.compile(r"\W*[0-9][0-9.,' ]*(e[-+]?[0-9]+)?\W*", re.IGNORECASE)
_REMEDY = "Store the similarities as 'weight', or set 'weight' to 1 for an unweighted graph."


def collect_attributes(records: Sequence[Mapping[Any, Any]]) -> dict[str, NDArray[Any]]:
    """Return a column for each key of the edges' dicts, with None where an edge lacks the key."""
    keys = dict.fromkeys(key for record in records for key in record)
    return {str(key): np.fromiter((record.get(key) for record in records), object) for key in keys}


def select_weights(attributes: Attributes) -> Floats | None:
    """Return the weights, or None if no attribute could hold any. Raise if that is ambiguous."""
    names = {
        name: _normalize_name(name)
        for name, column in attributes.items()
        if len(column) and not _IDENTIFIER_NAME.fullmatch(_normalize_name(name))
    }
    numeric_names = [name for name in names if _is_numeric(attributes[name])]
    for pattern in _WEIGHT_NAMES:
        matches = [
            name for name in names if pattern.search(names[name]) and not is_distance_name(name)
        ]
        # Text such as "weight_unit" yields to a numeric attribute, unless it is called "weight".
        if pattern is not _WEIGHT_NAMES[0] and numeric_names:
            matches = [name for name in matches if name in numeric_names]
        if len(matches) > 1 and "weight" not in matches:
            _refuse_attributes(matches)
        if matches:
            name = "weight" if "weight" in matches else matches[0]
            return _parse_weights(name, attributes[name])
    if numeric_names:
        _refuse_attributes(numeric_names)
    return None


def is_distance_name(name: str) -> bool:
    """Return True if an attribute of this name holds distances and not similarities."""
    return bool(_DISTANCE_NAME.search(name.casefold()))


def parse_floats(column: NDArray[Any]) -> Floats | None:
    """Return numbers, or their text, as floats with NaN where one is missing; otherwise None."""
    if column.dtype.kind in "mM":
        return None
    if column.dtype.kind == "O":
        column = np.where(missing(column), np.nan, column)
    try:
        return column.astype(float)
    except (TypeError, ValueError):
        return None


def _normalize_name(name: str) -> str:
    return " ".join(re.split(r"[\W_]+", name.casefold())).strip()


def _is_numeric(column: NDArray[Any]) -> bool:
    """Return True if most of the values that are present are numbers, or look like numbers."""
    if column.dtype.kind not in "OUS":
        return column.dtype.kind in "biuf"
    values = column[~missing(column)]
    if parse_floats(values) is not None:
        return len(values) > 0
    return 2 * sum(bool(_NUMERIC_TEXT.fullmatch(str(value))) for value in values) > len(values)


def _parse_weights(name: str, column: NDArray[Any]) -> Floats:
    if (weights := parse_floats(column)) is None:
        sample = next(row for row in column[:, None] if parse_floats(row) is None).tolist()[0]
        raise ValueError(
            f"The edge attribute {name!r} holds {sample!r}, which is not a number. Convert it. "
            f"{_REMEDY}"
        )
    if missing_count := np.isnan(weights).sum():
        raise ValueError(
            f"The edge attribute {name!r} is missing or NaN on {missing_count} of {len(weights)} "
            "edges. Give each of them a weight, with 0 for no edge."
        )
    return weights


def _refuse_attributes(names: list[str]) -> NoReturn:
    if len(names) > 1:
        raise ValueError(f"The edge attributes {names} may each hold the weights. {_REMEDY}")
    if is_distance_name(names[0]):
        raise ValueError(
            f"The edge attribute {names[0]!r} seems to hold distances d, and weights are "
            f"similarities, such as exp(-(d / d.mean()) ** 2 / 2). {_REMEDY}"
        )
    raise ValueError(
        f"The edge attribute {names[0]!r} may hold weights, or something else, such as kinds or "
        f"dates. {_REMEDY}"
    )
