"""Labels that were typed in more than one way."""

import unicodedata
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: In shorter names the letter case often tells classes apart, as in "a" and "A", or "Co" and "CO".
_SHORTEST_WORD = 3


def spelling(name: Any) -> str:
    """Return a normal form that ignores letter case, extra spaces and how a number is written."""
    text = _tidied(name).casefold()
    with suppress(ValueError):
        return str(float(text))
    return text


def strict_spelling(name: Any) -> str:
    """Return a stricter normal form, which two names share only if they surely mean the same."""
    text = _tidied(name)
    is_usual_case = text.islower() or text in (text.upper(), text.capitalize(), text.title())
    return text.casefold() if is_usual_case and len(text) >= _SHORTEST_WORD else text


def in_one_spelling(labels: NDArray[Any], classes: NDArray[Any] | None = None) -> NDArray[Any]:
    """Return text labels with each class spelt as in ``classes``, or in its commonest way."""
    if labels.dtype.kind not in "USO" or not all(isinstance(v, str | bytes) for v in labels[:1]):
        return labels
    names, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    known = [] if classes is None else classes.tolist()
    ranked = sorted(zip(-counts, map(len, names.tolist()), names.tolist(), strict=True))
    usual: dict[str, Any] = {}
    for name in [*known, *(name for *_, name in ranked)]:
        usual.setdefault(strict_spelling(name), name)
    found = [name if name in known else usual[strict_spelling(name)] for name in names.tolist()]
    return labels if found == names.tolist() else np.array(found, labels.dtype.kind)[codes]


def _tidied(name: Any) -> str:
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    return " ".join(unicodedata.normalize("NFC", text).split())
