"""Edge weights for the links that a neighbour search found."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from lapmcm._inputs import are_ordinary
from lapmcm._utils import Floats, Matrix
from lapmcm.graph._neighbors import Links

_LINKS_PER_BLOCK = 4096


class Scales(NamedTuple):
    """The mean length of the links, and the longest link of each row."""

    mean: float
    reach: Floats

    @classmethod
    def of(cls, links: Links, n_rows: int) -> "Scales":
        lengths = links.distances[links.distances > 0]
        mean = float(lengths[are_ordinary(lengths, power=1)].mean()) if lengths.size else 1.0
        reach = np.zeros(n_rows)
        np.maximum.at(reach, links.sources, links.distances)
        # A row whose neighbours are all duplicates of it has no scale of its own.
        return cls(mean, np.where(reach > 0, reach, mean))


def cosines(links: Links, sources: Matrix, targets: Matrix) -> Floats:
    """Return the cosine of the angle between linked rows, clipped at 0."""
    first, second = (
        normalize(sparse.csr_array(X) if sparse.issparse(X) else X) for X in (sources, targets)
    )
    values = np.empty(len(links.sources))
    for start in range(0, len(values), _LINKS_PER_BLOCK):
        block = slice(start, start + _LINKS_PER_BLOCK)
        values[block] = (first[links.sources[block]] * second[links.targets[block]]).sum(axis=1)
    return values.clip(0.0, 1.0)
