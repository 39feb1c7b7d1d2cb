"""Least squares on the smoothest eigenvectors of the graph."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._linalg import by_rows, ratio
from lapmcm._utils import Floats, Mask, Sparse, check_count, frozen_copy, require_memory
from lapmcm.data import Dataset, get_graph_recipe
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._docs import documented
from lapmcm.fitting import Fit
from lapmcm.graph import (
    Embedding,
    Graph,
    GraphBuilder,
    KNNGraph,
    MultiViewGraph,
    RadiusGraph,
    link_scales,
    links_from,
    smoothest_eigenvectors,
    takes_distances,
)
from lapmcm.kernels import NewRows, OutOfSample, Predictor
from lapmcm.postprocessing import compute_unreached_shifts
from lapmcm.solvers import Result

#: The Nyström denominator d − μ is kept above this share of d.
_LEAST_DENOMINATOR = 0.25
#: Directions that the labelled rows see less than this, relative to the best seen, are not fitted.
#: With about as many labels as eigenvectors, such directions would amplify the noise tenfold.
_LEAST_SINGULAR_VALUE = 0.1


@documented
class LaplacianEigenmapClassifier(Classifier):
    """Least squares on the eigenvectors v of the Laplacian with the least eigenvalues μ.

    An intercept stands in for the constant eigenvector. With more eigenvectors than labels, the
    smoothest fit is taken. A new row x is linked to the training rows, and gets the Nyström
    value v(x) = Σⱼ w(x, j) vⱼ / (d(x) − μ), where d(x) is the sum of its weights. With a
    learned graph, or a given one and no ``links``, it is linked as ``KNNGraph()`` would.

    A component of the graph without a label is left out, and takes the decision values of the
    nearest other rows in X. One that is too small for its share of an eigenvector gets the mean of
    its labels, through a further column that marks its rows.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components,)
    embedding_ : ndarray of shape (n, n_components)
        The eigenvectors. A small graph may have fewer, and small components add theirs.
    coef_, intercept_ : ndarray
        The fit, with a column for each class if there are more than two.
    offset_ : float or ndarray of shape (n_classes,)
        What ``balance`` or ``class_prior`` adds to the decision values, and otherwise 0.
    """

    n_components: int = 40
    fit_intercept: bool = True

    def _learn_once(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        count = check_count("n_components", self.n_components)
        graph = self._graph(dataset, labels, dataset.graph_source(labels))
        large, small = _labeled_components(graph, labels, count)
        values, vectors = _eigenvectors(graph, large, count)
        fitted = np.empty((small.shape[1] + len(values) + 1, labels.values.shape[1]))
        for columns, _, own in labels.group_columns():
            fitted[:, columns] = _coefficients(values, vectors, small, own, self.fit_intercept)
        coef, intercept = squeeze_columns(fitted[:-1]), squeeze_columns(fitted[-1])
        values, vectors = np.r_[np.zeros(small.shape[1]), values], np.c_[small.toarray(), vectors]

        # A given graph says nothing of new rows, so they get the default links on its scale.
        builder, weight = _built_in(get_graph_recipe(self, dataset) or self._DEFAULT_GRAPH), 1.0
        if builder is None:
            builder, weight = KNNGraph(), graph.degrees.sum() / max(1, 2 * graph.n_edges)
        scales = None if dataset.X is None else link_scales(builder, dataset.X)
        extension = EigenvectorExtension(values, vectors, coef, builder, weight, scales)
        predictor = Predictor([extension], vectors @ coef, dataset.X).shifted(intercept)
        if dataset.X is not None and graph.unreached(labels.rows).any():
            X = Embedding.of(dataset.X)[1] if takes_distances(builder) else dataset.X
            shifts = compute_unreached_shifts(X, predictor.decisions, graph, labels)
            # The shifts are constant on each component, so they are eigenvectors of eigenvalue 0.
            columns = shifts.reshape(len(shifts), -1)
            identity = np.eye(columns.shape[1])
            part = EigenvectorExtension(0 * identity[0], columns, identity, builder, weight, scales)
            decisions = predictor.decisions + shifts
            predictor = replace(predictor, parts=[extension, part], decisions=decisions)
        attributes = {"eigenvalues_": values, "embedding_": vectors, "X_fit_": dataset.X}
        attributes |= {"coef_": coef, "intercept_": intercept}
        return self._make_fit(dataset, labels, graph, attributes, predictor)


def _labeled_components(graph: Graph, labels: Labels, count: int) -> tuple[Mask, Sparse]:
    """Of the components with a label, return the large ones' rows, and a column for each other."""
    components = graph.components()
    sizes = np.bincount(components) * (np.bincount(components, labels.mask) > 0)
    is_large = (count + 1) * sizes >= min(sizes.sum(), (count + 1) * sizes.max())
    columns = sparse.csc_array((np.ones(graph.n_nodes), (np.arange(graph.n_nodes), components)))
    small = np.flatnonzero(~is_large & (sizes > 0))
    what = f"Marking {len(small)} components on {graph.n_nodes} nodes"
    require_memory(3 * graph.n_nodes * len(small), what, "Link more rows, or use LapRLS.")
    return is_large[components], sparse.csr_array(columns[:, small] * sizes[small] ** -0.5)


def _eigenvectors(graph: Graph, rows: Mask, count: int) -> tuple[Floats, Floats]:
    """Return the smoothest eigenvectors on these rows, with zeros on the others."""
    part = graph if rows.all() else Graph(graph.adjacency[rows][:, rows])
    values, on_part = smoothest_eigenvectors(part, count)
    vectors = np.zeros((graph.n_nodes, len(values)))
    vectors[rows] = on_part
    return values, vectors


def _coefficients(
    values: Floats, vectors: Floats, small: Sparse, labels: Labels, fit_intercept: bool
) -> Floats:
    """Return the coefficients of the small components and the eigenvectors, and the intercepts."""
    seen = small[labels.rows]
    others = np.flatnonzero(seen.sum(axis=1) == 0)
    fitted = _least_squares(
        values, vectors, labels.at(others) if len(others) else labels, fit_intercept
    )
    sums = seen.T @ (labels.weights[:, None] * (labels.values - fitted[-1]))
    return np.vstack([ratio(sums, (seen.power(2).T @ labels.weights)[:, None]), fitted])


def _least_squares(values: Floats, vectors: Floats, labels: Labels, fit_intercept: bool) -> Floats:
    """Return the coefficients of the eigenvectors, with the intercepts in a last row."""
    weights, seen = labels.weights / labels.weights.sum(), vectors[labels.rows]
    centre, mean = (fit_intercept * weights @ each for each in (seen, labels.values))
    roots = np.sqrt(weights)[:, None]
    design = roots * (seen - centre)
    coef = linalg.lstsq(design, roots * (labels.values - mean), cond=_LEAST_SINGULAR_VALUE)[0]
    # Along the directions that the labels leave open, take the least fᵀLf.
    free = linalg.null_space(np.linalg.qr(design, mode="r"), rcond=_LEAST_SINGULAR_VALUE)
    roughness = np.sqrt(values + 1e-9 * values.max(initial=0.0))[:, None]
    coef -= free @ np.linalg.lstsq(roughness * free, roughness * coef)[0]
    return np.vstack([coef, mean - centre @ coef])


@dataclass(frozen=True)
class EigenvectorExtension(OutOfSample):
    """A combination of the Laplacian's eigenvectors, at their Nyström values on new rows."""

    eigenvalues: Floats
    eigenvectors: Floats
    coef: Floats
    #: What links a new row to the training rows, the factor on its weights, and its widths.
    builder: GraphBuilder
    link_weight: float
    scales: Any

    def __call__(self, new: NewRows) -> Floats:
        links = self._by_features(new) if new.links is None else new.links
        if (
            new.X is not None
            and new.links is not None
            and (is_loose := links.sum(axis=1) == 0).any()
        ):
            links = links + by_rows(is_loose, self._by_features(new))
        degrees = links.sum(axis=1)[:, None]
        denominators = np.maximum(degrees - self.eigenvalues, _LEAST_DENOMINATOR * degrees)
        denominators = np.where(denominators > 0, denominators, np.inf)
        return (links @ self.eigenvectors / denominators) @ self.coef

    def _by_features(self, new: NewRows) -> Sparse:
        return self.link_weight * links_from(self.builder, new.X_fit, self.scales, new.X)


def _built_in(recipe: object) -> GraphBuilder | None:
    """Return a copy of the builder as its built-in class, which can link new rows; or None."""
    for cls in (KNNGraph, RadiusGraph, MultiViewGraph):
        if isinstance(recipe, cls):
            return cls(**{f.name: frozen_copy(getattr(recipe, f.name)) for f in fields(cls)})
    return None
