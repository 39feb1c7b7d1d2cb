"""The cells of the matrix of defaults: data sources × classes × rows × labels, in two halves."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import cycle, product
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd
from real_data import read
from scipy import sparse
from scipy.sparse import csgraph
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.preprocessing import normalize, scale

from lapmcm.graph import Graph
from lapmcm.model_selection import hide_labels

SMALL_ROW_COUNT = 300
MEDIUM_ROW_COUNT = 1000
LARGE_ROW_COUNTS = (6000, 20_000)
MAX_CLASS_COUNT = 6
#: The size of the largest class over that of the smallest, where the classes are unequal.
IMBALANCE = 7
FEATURE_KINDS = ("useful", "useless", "no")


class Sample(NamedTuple):
    X: Any
    truth: np.ndarray
    adjacency: sparse.csr_array | None = None


class Cell(NamedTuple):
    """One experiment. ``class_count`` is 0 in a regression, where ``label_count`` is the total."""

    family: str
    source: str
    class_count: int
    is_balanced: bool
    row_count: int
    #: Labels for each class.
    label_count: int
    features: str = "useful"

    def __str__(self) -> str:
        name = self.source
        if "graphs" in self.family:
            name += f" with {self.features} features"
        if not self.class_count:
            return f"{name}, ≤{self.row_count} rows, {self.label_count} labels"
        classes = "2" if self.class_count == 2 else "many"
        sizes = "equal" if self.is_balanced else "unequal"
        return f"{name}, {classes} {sizes}, ≤{self.row_count} rows, {self.label_count} a class"


def make_arcs(class_count: int, size: int, random: np.random.Generator, kind: str) -> Sample:
    """Return ``size`` rows of each class, on a chain of moons, on rings or on spiral arms."""
    truth = np.repeat(np.arange(class_count), size)
    position = random.random(len(truth))
    if kind == "moons":
        sign = 1 - 2 * (truth % 2)
        angle = np.pi * position
        X = np.c_[np.cos(angle) + 1.1 * truth, sign * np.sin(angle) + 0.5 * (truth % 2)]
        return Sample(X + random.normal(0, 0.08, X.shape), truth)
    if kind == "rings":
        radius = 1.0 + truth
        angle = 2 * np.pi * position
    else:
        radius = 1 + 0.6 * class_count * position
        angle = np.pi * position + 2 * np.pi * truth / class_count
    X = radius[:, None] * np.c_[np.cos(angle), np.sin(angle)]
    return Sample(X + random.normal(0, 0.12, X.shape), truth)


def make_gaussians(
    class_count: int,
    size: int,
    random: np.random.Generator,
    dimension: int,
    distance: float,
    clusters_per_class: int = 1,
) -> Sample:
    """Return unit Gaussians whose classes lie ``distance`` apart, each in one or more clusters."""
    truth = np.repeat(np.arange(class_count), size)
    centers = distance / np.sqrt(2) * np.eye(class_count, dimension)
    offsets = random.normal(size=(class_count, clusters_per_class, dimension))
    offsets *= (clusters_per_class > 1) * distance / 4 / np.sqrt(dimension)
    clusters = random.integers(clusters_per_class, size=len(truth))
    noise = random.normal(size=(len(truth), dimension))
    return Sample(centers[truth] + offsets[truth, clusters] + noise, truth)


def make_communities(
    truth: np.ndarray, random: np.random.Generator, degree: float, mixing: float, tail: float
) -> Sample:
    """Return a block model with Pareto degrees, in which a share ``mixing`` of edges is random."""
    popularity = 1 + random.pareto(tail, len(truth))
    edge_count = int(degree * len(truth) / 2)
    edges = random.choice(len(truth), (edge_count, 2), p=popularity / popularity.sum())
    is_within = random.random(edge_count) >= mixing
    for code in np.unique(truth):
        members = np.flatnonzero(truth == code)
        is_selected = is_within & (truth[edges[:, 0]] == code)
        probabilities = popularity[members] / popularity[members].sum()
        edges[is_selected, 1] = random.choice(members, is_selected.sum(), p=probabilities)
    X = 1.5 * np.eye(8)[truth] + random.normal(size=(len(truth), 8))
    return Sample(X, truth, Graph.from_edges(edges, n_nodes=len(truth)).adjacency)


def make_surface(row_count: int, random: np.random.Generator, kind: str) -> Sample:
    """Return a regression problem from one of scikit-learn's generators."""
    seed = int(random.integers(2**31))
    options = {"n_features": 15, "noise": 20} if kind == "regression" else {"noise": 0.05}
    return Sample(*getattr(datasets, f"make_{kind}")(row_count, random_state=seed, **options))


@cache
def load_source(name: str, family: str) -> Sample:
    """Return a stored data set. Tables are standardised, and documents have unit length."""
    if name == "digits":
        return Sample(*datasets.load_digits(return_X_y=True))
    data = read(name)
    X = data["X"]
    if isinstance(X, pd.DataFrame):
        X = pd.get_dummies(X).astype(float)
        X = X.fillna(X.mean()).to_numpy()
    if name == "mnist":
        X = PCA(50, random_state=0).fit_transform(X[:30_000])
    elif family == "tables":
        X = scale(X)
    elif sparse.issparse(X):
        X = normalize(X)
    truth = data["y"][: X.shape[0]]
    if truth.dtype == object:
        truth = np.unique(truth, return_inverse=True)[1]
    if "graphs" not in family:
        return Sample(X, truth)
    return Sample(X, truth, Graph.from_edges(data["edges"], n_nodes=len(truth)).adjacency)


GENERATORS: dict[str, Callable[..., Sample]] = {
    "moons": partial(make_arcs, kind="moons"),
    "rings": partial(make_arcs, kind="rings"),
    "spirals": partial(make_arcs, kind="spirals"),
    "gaussians_8d": partial(make_gaussians, dimension=8, distance=5),
    "gaussians_20d": partial(make_gaussians, dimension=20, distance=4),
    "islands_6d": partial(make_gaussians, dimension=6, distance=50, clusters_per_class=3),
    "islands_12d": partial(make_gaussians, dimension=12, distance=40, clusters_per_class=5),
}
BLOCK_MODELS = {
    "blocks": partial(make_communities, degree=14, mixing=0.15, tail=10),
    "blocks_with_hubs": partial(make_communities, degree=9, mixing=0.15, tail=2.5),
}
SURFACES = ("friedman1", "swiss_roll", "regression", "s_curve")
#: By half and by family. A * marks the sources that also have cells on many rows.
CLASSIFICATION_SOURCES = {
    "development": {
        "shapes": "moons* gaussians_8d g50c",
        "images": "digits mnist* sslbook_usps",
        "text": "pcmac cora emb_banking77",
        "tables": "australian cancer shuttle* adult",
        "graphs": "cora amazon_photo* blocks*",
        "disconnected": "islands_6d",
        "disconnected graphs": "cora",
    },
    "held-out": {
        "shapes": "rings* spirals gaussians_20d*",
        "images": "uspst sslbook_coil sslbook_digit1",
        "text": "sslbook_text cora_ml emb_clinc150",
        "tables": "german ionosphere letter* mushroom",
        "graphs": "cora_ml pubmed* blocks_with_hubs*",
        "disconnected": "islands_12d",
        "disconnected graphs": "cora_ml",
    },
}
REGRESSION_SOURCES = {
    "development": {
        "shapes": "friedman1* swiss_roll",
        "images": "digits",
        "text": "pcmac",
        "tables": "concrete abalone diabetes",
        "graphs": "cora blocks*",
        "disconnected graphs": "cora",
    },
    "held-out": {
        "shapes": "regression s_curve*",
        "images": "uspst",
        "text": "sslbook_text",
        "tables": "airfoil power_plant wine_white",
        "graphs": "cora_ml blocks_with_hubs*",
        "disconnected graphs": "cora_ml",
    },
}


def list_sources(sources: dict[str, str]) -> Iterator[tuple[str, str, bool, str]]:
    """Yield the family, the name, whether it has cells on many rows, and the kind of features."""
    for family, names in sources.items():
        kinds = FEATURE_KINDS if "graphs" in family else FEATURE_KINDS[:1]
        for name, features in product(names.split(), kinds):
            yield family, name.removesuffix("*"), name.endswith("*"), features


def list_classification_cells(half: str) -> Iterator[Cell]:
    """Yield each source and class layout at two sizes, with the label counts in rotation."""
    layouts = list(product((2, MAX_CLASS_COUNT), (True, False)))
    small_label_counts = cycle((1, 5, 2, 10, 3))
    medium_label_counts = cycle((5, 50, 1, 20, 3))
    large_designs = zip(cycle(layouts), cycle(LARGE_ROW_COUNTS + LARGE_ROW_COUNTS[:1]))
    large_label_counts = cycle((5, 10, 1, 50, 20))
    for family, name, is_large, features in list_sources(CLASSIFICATION_SOURCES[half]):
        is_generated = name in GENERATORS or name in BLOCK_MODELS
        is_binary = not is_generated and len(np.unique(load_source(name, family).truth)) == 2
        make_cell = partial(Cell, family, name, features=features)
        for layout in layouts[: 2 if is_binary else None]:
            yield make_cell(*layout, SMALL_ROW_COUNT, next(small_label_counts))
            yield make_cell(*layout, MEDIUM_ROW_COUNT, next(medium_label_counts))
        for _ in range(is_large * (1 if "graphs" in family else 2)):
            layout, row_count = next(large_designs)
            yield make_cell(*layout, row_count, next(large_label_counts))


def list_regression_cells(half: str) -> Iterator[Cell]:
    large_row_counts = cycle(LARGE_ROW_COUNTS)
    for family, name, is_large, features in list_sources(REGRESSION_SOURCES[half]):
        designs = [(SMALL_ROW_COUNT, 10), (SMALL_ROW_COUNT, 50), (MEDIUM_ROW_COUNT, 100)]
        designs += [(next(large_row_counts), 50)] if is_large else []
        for row_count, label_count in designs:
            yield Cell(family, name, 0, True, row_count, label_count, features)


def sample_cell(cell: Cell, draw: int) -> tuple[Sample, np.ndarray]:
    """Return the rows of one draw of a cell, and y with the unlabelled rows marked."""
    seed = crc32(repr((tuple(cell), draw)).encode())
    random = np.random.default_rng(seed)
    sample = _sample_rows(cell, random)
    if cell.features == "no":
        sample = sample._replace(X=None)
    elif cell.features == "useless":
        noise = random.normal(size=(len(sample.truth), random.choice([1, 2, 5, 30])))
        sample = sample._replace(X=noise.round() if random.random() < 0.25 else noise)
    if not cell.class_count:
        y = np.full(len(sample.truth), np.nan)
        labeled = random.permutation(len(y))[: cell.label_count]
        y[labeled] = sample.truth[labeled]
        return sample._replace(truth=sample.truth.astype(float)), y
    truth = np.unique(sample.truth, return_inverse=True)[1]
    per_class = min(cell.label_count, np.bincount(truth).min() // 2)
    return sample._replace(truth=truth), hide_labels(truth, per_class=per_class, random_state=seed)


def _sample_rows(cell: Cell, random: np.random.Generator) -> Sample:
    if cell.source in SURFACES:
        return make_surface(cell.row_count, random, cell.source)
    if cell.source in BLOCK_MODELS:
        sizes = _compute_class_sizes(cell, cell.class_count or MAX_CLASS_COUNT)
        return BLOCK_MODELS[cell.source](np.repeat(np.arange(len(sizes)), sizes), random)
    if cell.source in GENERATORS:
        source = GENERATORS[cell.source](cell.class_count, cell.row_count, random)
    else:
        source = load_source(cell.source, cell.family)
    if source.adjacency is not None:
        return _sample_graph(source, cell, random)
    if not cell.class_count:
        return _select_rows(source, random.permutation(len(source.truth))[: cell.row_count])
    classes, counts = np.unique(source.truth, return_counts=True)
    if len(classes) > 2 * MAX_CLASS_COUNT + 20:  # Small classes of intents are merged by tens.
        return _sample_stratified(source._replace(truth=source.truth % 10), cell, random)
    is_sizable = counts >= min(np.sort(counts)[-2], 100)
    is_kept = np.isin(source.truth, classes[is_sizable])
    return _sample_stratified(_select_rows(source, np.flatnonzero(is_kept)), cell, random)


def _compute_class_sizes(cell: Cell, class_count: int) -> np.ndarray:
    shares = np.geomspace(1 if cell.is_balanced else IMBALANCE, 1, class_count)
    return np.round(cell.row_count * shares / shares.sum()).astype(int)


def _sample_stratified(source: Sample, cell: Cell, random: np.random.Generator) -> Sample:
    """Draw classes in the cell's proportions. Two classes on many rows are unions of classes."""
    classes = random.permutation(np.unique(source.truth))
    members = [np.flatnonzero(source.truth == code) for code in classes]
    if cell.class_count == 2 and cell.row_count > SMALL_ROW_COUNT:
        members = [np.concatenate(members[start::2]) for start in range(2)]
    members = sorted(members[: cell.class_count], key=len, reverse=True)
    sizes = _compute_class_sizes(cell, len(members))
    sizes = (sizes * min(1, *(np.array([len(rows) for rows in members]) / sizes))).astype(int)
    selected = [random.permutation(rows)[:size] for rows, size in zip(members, sizes, strict=True)]
    order = random.permutation(sizes.sum())
    sample = _select_rows(source, np.concatenate(selected)[order])
    return sample._replace(truth=np.repeat(random.permutation(len(sizes)), sizes)[order])


def _sample_graph(source: Sample, cell: Cell, random: np.random.Generator) -> Sample:
    """Grow each class from its own seed nodes, since a random sample would have hardly any edge."""
    classes, counts = np.unique(source.truth, return_counts=True)
    order = random.permutation(len(classes))[: cell.class_count or MAX_CLASS_COUNT]
    classes = classes[order[np.argsort(-counts[order])]]
    is_connected = cell.family == "graphs"
    selected = []
    for code, size in zip(classes, _compute_class_sizes(cell, len(classes)), strict=True):
        members = random.permutation(np.flatnonzero(source.truth == code))
        within = source.adjacency[members][:, members]
        seeds = _find_largest_component(within)[:3] if is_connected else np.arange(size // 20 + 1)
        hops = csgraph.dijkstra(within, unweighted=True, indices=seeds, min_only=True)
        selected.append(members[np.argsort(hops, kind="stable")[:size]])
    sample = _select_rows(source, random.permutation(np.concatenate(selected)))
    if is_connected:
        sample = _select_rows(sample, np.flatnonzero(sample.adjacency.sum(axis=1) > 0))
    return sample


def _find_largest_component(adjacency: sparse.csr_array) -> np.ndarray:
    components = csgraph.connected_components(adjacency)[1]
    return np.flatnonzero(components == np.bincount(components).argmax())


def _select_rows(sample: Sample, rows: np.ndarray) -> Sample:
    adjacency = None if sample.adjacency is None else sample.adjacency[rows][:, rows]
    return Sample(sample.X[rows], sample.truth[rows], adjacency)
