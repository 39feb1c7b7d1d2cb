"""What an average is made of: its kernels' and its columns' shares, and those as text."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from lapmcm._inputs import offset, shifted, variances
from lapmcm._utils import Floats
from lapmcm.data import Dataset
from lapmcm.estimators.auto._average import Average

#: A wider table has a line for each of its heaviest columns, and then one for each reading.
_MOST_LINES, _HEAVIEST, _MOST_NAMES = 40, 10, 8


def kernel_shares(average: Average) -> dict[str, float]:
    """Return each kernel's mean share in the members, the largest first."""
    shares = Counter(average.kernels.mean_of(average.members).by_name())
    for member in average.members:
        for name, share in member.kernel.by_name().items() if member.kernel else ():
            shares[name] += member.weight * member.own_share * share  # type: ignore[assignment]
    return {name: float(share) for name, share in shares.most_common() if share > 0}


def column_shares(average: Average, dataset: Dataset) -> Floats:
    """Return each column's mean share in the variance of what the members compare."""
    X, encoder, reader = dataset.X, dataset.format.encoder, average.kernels.reader
    if X is None or encoder is None:
        return np.full(dataset.format.n_features, np.nan)
    own = variances(shifted(X, offset(X))) if reader is None else reader.deviations**2
    shares = np.zeros(X.shape[1])
    for member in average.members:
        shares += member.weight * (1 - member.own_share) * own / (own.sum() or 1.0)
        if member.kernel is not None:
            kernel_part = member.kernel.compute_variance_shares(np.sqrt(own))
            shares += member.weight * member.own_share * kernel_part
    return np.bincount(encoder.sources, shares, dataset.format.n_features)


def describe_columns(readings: list[tuple[Any, str]], shares: Floats) -> list[str]:
    """Return lines that say how each column was read, and what share it has."""
    if not readings:
        return []
    order = np.argsort(-shares, kind="stable")
    n_listed = len(order) if len(order) <= _MOST_LINES else _HEAVIEST
    lines, rest = ["Columns:"], defaultdict[str, list[int]](list)
    for k in order[:n_listed]:
        lines.append(f"  {_percent(shares[k])}  {readings[k][0]}: {readings[k][1]}")
    for k in np.sort(order[n_listed:]):
        rest[readings[k][1]].append(k)
    for reading, group in rest.items():
        names = ", ".join(str(readings[k][0]) for k in group[:_MOST_NAMES])
        more = f" and {len(group) - _MOST_NAMES} more" * (len(group) > _MOST_NAMES)
        lines.append(f"  {_percent(shares[group].sum())}  {names}{more}: {reading}")
    return lines


def describe_kernels(shares: Mapping[str, float], n_labels: int, held_out: str | None) -> list[str]:
    """Return lines that say which kernels carry the weight."""
    heading = f"Kernels, averaged on {n_labels} labels" + (f", {held_out}" if held_out else "")
    return [f"{heading}:", *(f"  {_percent(share)}  {name}" for name, share in shares.items())]


def _percent(share: float) -> str:
    return f"{share:4.0%}" if np.isfinite(share) else "    "
