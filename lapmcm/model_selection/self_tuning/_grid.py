"""The candidates of a self-tuning learner."""

import copy
import inspect
from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from numbers import Number
from types import NoneType
from typing import Any, get_args

import numpy as np

from lapmcm.data import Dataset, has_given_graph
from lapmcm.estimators import KernelLearner
from lapmcm.graph import KNNGraph
from lapmcm.kernels import GraphKernel, Kernel
from lapmcm.problems import BaseTerm, Laplacian, Regularizer

#: Neighbours and Laplacian powers: from thin manifolds to broad clusters.
GRAPHS = ((5, 1), (10, 2), (50, 5))
#: The weight of the graph term against the kernel norm, where both have a mean diagonal of 1.
RATIOS = (0.0, 1.0, 1e1, 1e2, 1e3, 1e4, 1e5)
#: Ridges, as shares of the deformed kernel's variance on the labelled rows.
RIDGES = (1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0)
#: For a term without a closed form, factors on the learner's own γ_A and γ_I.
FACTORS = tuple(product((0.01, 1, 100, 1e4), (0, 0.01, 0.1, 1, 10, 100)))
#: On many rows, the factors give the default model, a smoother one, and one with less graph.
FEW_FACTORS = ((1, 1), (100, 100), (1e3, 1))
#: The factors on γ_A and γ_I for the squared Laplacian on many rows.
_SQUARED_FACTORS = 0.1, 3


def as_list(value: Any) -> list[Any]:
    """Return the candidates that a parameter holds: a list of them, or a single one."""
    is_many = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    if is_many and len(value) == 0:
        raise ValueError("A list of candidates is empty. Give a value, or None for the default.")
    return list(value) if is_many else [value]


def first_of(given: dict[str, list[Any]]) -> dict[str, Any]:
    return {name: candidates[0] for name, candidates in given.items()}


def term_candidates(term: Any, n_rows: int) -> list[Any]:
    """Return a term for each combination of the lists that stand in the place of its numbers."""
    if not isinstance(term, BaseTerm):
        return [term]
    declared, listed = inspect.signature(type(term)).parameters, dict[str, list[Any]]()
    for name, value in term.get_params(deep=False).items():
        # A longer array has an entry for each node or edge.
        is_short = isinstance(value, np.ndarray) and value.ndim == 1 and 2 * len(value) < n_rows
        if isinstance(value, BaseTerm):
            listed |= {} if (own := term_candidates(value, n_rows)) == [value] else {name: own}
        elif (is_short or isinstance(value, list | tuple | range)) and _is_single(declared[name]):
            listed[name] = as_list(value)
    candidates = []
    for values in combinations_of(listed):
        candidates.append(candidate := copy.copy(term))
        vars(candidate).update(values)
    return candidates if listed else [term]


def _is_single(parameter: inspect.Parameter) -> bool:
    """Whether a hyperparameter takes one number, word or graph, by its default or its type."""
    kinds = get_args(parameter.annotation) or (parameter.annotation,)
    is_typed = set(kinds) <= {float, int, bool, str, NoneType, "float", "int"}
    return parameter.name == "graph" or is_typed or isinstance(parameter.default, Number | str)


def combinations_of(listed: Mapping[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(listed, values, strict=True)) for values in product(*listed.values())]


def scaled_weights(
    given: dict[str, list[Any]], defaults: dict[str, Any], factors: Iterable[tuple[float, float]]
) -> list[dict[str, Any]]:
    """Return the weights that the user listed, or else multiples of the defaults."""
    pairs = (
        pair
        for on_a, on_i in factors
        for pair in product(
            given.get("gamma_a", [on_a * defaults["gamma_a"]]),
            given.get("gamma_i", [on_i * defaults["gamma_i"]]),
        )
    )
    return [{"gamma_a": a, "gamma_i": i} for a, i in dict.fromkeys(pairs)]


def squared_candidate(defaults: dict[str, Any]) -> dict[str, Any]:
    """Return the candidate with the squared Laplacian, which spreads few labels further."""
    (n_neighbors, power), (on_a, on_i) = GRAPHS[1], _SQUARED_FACTORS
    weights = {"gamma_a": on_a * defaults["gamma_a"], "gamma_i": on_i * defaults["gamma_i"]}
    term = Laplacian(power, normalized=True)
    return weights | {"graph": KNNGraph(n_neighbors), "regularizer": term}


def graph_terms(graph: Any, regularizer: Any, is_fixed: bool) -> list[tuple[Any, Regularizer]]:
    """Return the pairs of a graph and a regularizer to try."""
    powers = [Laplacian(power, normalized=True) for _, power in GRAPHS]
    graphs = as_list(graph) if graph is not None or is_fixed else [KNNGraph(k) for k, _ in GRAPHS]
    if regularizer is None and graph is None and not is_fixed:
        return list(zip(graphs, powers, strict=True))
    regularizers = [Laplacian(), *powers] if regularizer is None else as_list(regularizer)
    return [(each, term) for each in graphs for term in regularizers]


def widths(search: KernelLearner, dataset: Dataset) -> list[Any]:
    """Return the kernel widths to try: by default, the neighbours' scale and the data's.

    On a given graph the name "spread" is tried too, since a named width adds the node kernel.
    """
    if search.gamma is not None:
        return as_list(search.gamma)
    if dataset.X is None or isinstance(search.kernel, GraphKernel):
        return ["spread"]
    found: list[float] = []
    for rule in ("spread", "neighbors"):
        shape = rule, search.degree, search.coef0
        width = Kernel.for_rows(dataset.X, search.kernel, *shape, dataset.neighbor_search).gamma
        if width is None:
            return ["spread"]
        if all(abs(np.log(width / other)) > np.log(2) for other in found):
            found.append(width)
    return [*found, "spread"] if has_given_graph(search, dataset) else found


def weights_by_ratio(
    gamma_a: Any, gamma_i: Any, unit_ratio: float, per_ratio: float
) -> dict[float, list[tuple[float, float]]]:
    """Group the pairs (γ_A, γ_I) by their ratio ρ, where γ_I = per_ratio · ρ · γ_A.

    A ratio has no pairs if both weights are still to be chosen, on the scale of its kernel.
    """
    groups: dict[float, list[tuple[float, float]]] = {}
    ratios = [unit_ratio * each for each in RATIOS]
    if gamma_a is None and gamma_i is None:
        return {ratio: [] for ratio in ratios}
    if gamma_i is None:
        pairs = [(a, per_ratio * ratio * a) for a in as_list(gamma_a) for ratio in ratios]
    elif gamma_a is None:
        pairs = [(i / (per_ratio * r), i) for i in as_list(gamma_i) for r in ratios if i and r]
        groups = {0.0: []} if 0 in as_list(gamma_i) else {}
    else:
        pairs = [(a, i) for a in as_list(gamma_a) for i in as_list(gamma_i)]
    for a, i in pairs:
        groups.setdefault(float(f"{i / (per_ratio * a):.12g}"), []).append((float(a), float(i)))
    return dict(sorted(groups.items()))
