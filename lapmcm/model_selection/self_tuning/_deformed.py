"""The deformed kernel of each candidate, on the labelled rows alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Sparse
from lapmcm.data import Dataset, KernelParameters, get_graph_recipe, kernel_matrix
from lapmcm.estimators import KernelLearner
from lapmcm.fitting import Fold, with_parameters
from lapmcm.graph import uses_labels
from lapmcm.kernels import Gram, compute_metric_weights, deformed_path, has_feature_widths
from lapmcm.model_selection._results import Parameters
from lapmcm.model_selection.self_tuning._grid import graph_terms, weights_by_ratio, widths
from lapmcm.problems import Problem, Regularizer, SquaredLoss, Unsupported, own_graphs


class Validation(NamedTuple):
    """The labels, and how they are held out."""

    labels: Labels
    folds: list[Fold]
    #: Groups, and graphs that use labels, need folds in the place of leave-one-out.
    is_leave_one_out: bool


@dataclass(frozen=True)
class LabeledKernel:
    """A deformed kernel on the labelled rows."""

    parameters: Parameters
    validation: Validation
    #: One for each fold, or a single one for all.
    matrices: list[Floats]
    gamma_i_over_a: float
    #: The pairs (γ_A, γ_I) of this ratio that the user has given, if any.
    pairs: list[tuple[float, float]]

    def matrix_for(self, fold: Fold) -> Floats:
        return self.matrices[fold.number % len(self.matrices)]

    def weights(self, ridges: Sequence[float]) -> list[tuple[float, float]]:
        """Return the given pairs (γ_A, γ_I), or else one for each ridge, in units of variance."""
        size = self.matrices[0].diagonal().mean()
        variance = size - self.matrices[0].mean()
        # Where all rows are alike, the variance is rounding noise.
        unit = float(variance if variance > 1e-12 * size else 1.0) / len(self.matrices[0])
        return self.pairs or [(r * unit, r * unit * float(self.gamma_i_over_a)) for r in ridges]


@dataclass(frozen=True)
class Setting:
    """A kernel K and a graph term fᵀQf, which give J K (I + ρQK)⁻¹ Jᵀ for any ratio ρ."""

    parameters: Parameters
    validation: Validation
    gram: Gram
    #: A graph that uses labels has one Q for each fold, built without that fold's labels.
    quadratics: list[Sparse]

    def kernels(self, gamma_a: Any, gamma_i: Any, per_ratio: float) -> Iterator[LabeledKernel]:
        """Yield a kernel for each ratio among the weights, where γ_I = per_ratio · ρ · γ_A."""
        # At the unit ratio, the graph term weighs about as much as the kernel norm.
        size = self.quadratics[0].diagonal().mean() * self.gram.mean_diagonal()
        groups = weights_by_ratio(gamma_a, gamma_i, 1 / size if size > 0 else 1.0, per_ratio)
        rows = self.validation.labels.rows
        paths = [deformed_path(self.gram, each, rows, groups) for each in self.quadratics]
        for (ratio, pairs), *found in zip(groups.items(), *paths, strict=True):
            yield LabeledKernel(self.parameters, self.validation, found, per_ratio * ratio, pairs)


def settings_by_kernel(
    search: KernelLearner, dataset: Dataset, labels: Labels, folds: list[Fold], regularizers: Any
) -> Iterator[list[Setting]]:
    """Yield the settings of each kernel width. A graph term is built once for all widths."""
    graph = (
        get_graph_recipe(search, dataset)
        if search.graph is None and dataset.views
        else search.graph
    )
    terms = graph_terms(graph, regularizers, dataset.adjacency is not None)
    plain_quadratics: dict[int, list[Sparse]] = {}
    for gamma in widths(search, dataset):
        settings = []
        gamma = with_parameters(search, gamma=gamma)._read_gamma(dataset)  # noqa: SLF001 (our copy)
        # With a width for each feature, the graphs are built in the metric of the widths.
        quadratics = {} if has_feature_widths(gamma) else plain_quadratics
        for number, (recipe, regularizer) in enumerate(terms):
            shape = gamma, search.degree, search.coef0, dataset.adjacency or recipe
            learner = with_parameters(search, gamma=gamma, graph=recipe)
            node_kernel = learner._select_node_kernel(dataset, labels)  # noqa: SLF001 (our copy)
            kernel = KernelParameters(search.kernel, search.rank, *shape, node_kernel=node_kernel)
            gram = kernel_matrix(dataset, labels, kernel)[1]
            sees_labels = uses_labels(recipe, *own_graphs(regularizer))
            if number not in quadratics:
                seen = [labels.hide(fold.hidden) for fold in folds] if sees_labels else [labels]
                quadratics[number] = [
                    _quadratic(dataset, each, kernel, gram, regularizer) for each in seen
                ]
            validation = Validation(labels, folds, not sees_labels and dataset.groups is None)
            parameters = {"gamma": gamma, "graph": recipe, "regularizer": regularizer}
            settings.append(Setting(parameters, validation, gram, quadratics[number]))
        yield settings


def _quadratic(
    dataset: Dataset, labels: Labels, kernel: KernelParameters, gram: Gram, regularizer: Regularizer
) -> Sparse:
    """Return the Q for which the regularizer is fᵀQf, or raise :class:`Unsupported`."""
    precomputed = gram if kernel.kernel == "precomputed" else None
    source = dataset.graph_source(labels, precomputed, compute_metric_weights(kernel.gamma))
    data = dataset.problem_data(
        labels, gram, dataset.adjacency or source.build(kernel.graph), source
    )
    data = data.with_targets(np.nan_to_num(data.targets))
    form = Problem(data, {"loss": SquaredLoss(), "graph": regularizer}).form()
    if len(form.blocks) > 1 or form.conics or form.width > 1:
        raise Unsupported("the regularizer is not a plain sum of squares")
    return form.quadratic / 2
