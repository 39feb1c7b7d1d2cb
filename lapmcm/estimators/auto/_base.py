"""What AutoClassifier and AutoRegressor share."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

from lapmcm._inputs import Labels
from lapmcm._utils import Floats, Matrix, Sparse, collecting
from lapmcm.data import Dataset, KernelParameters, get_graph_recipe, has_given_graph, kernel_sum
from lapmcm.estimators._predicting import PredictingEstimator
from lapmcm.estimators.auto._average import Average, compute_influence
from lapmcm.estimators.auto._members import Kernels, Member
from lapmcm.estimators.auto._summary import (
    column_shares,
    describe_columns,
    describe_kernels,
    kernel_shares,
)
from lapmcm.fitting import Fit, fit_of
from lapmcm.kernels import CLOSE_GRAPH, GraphKernel, PriorKernel
from lapmcm.solvers import DEFAULT_TOL


@dataclass(kw_only=True, repr=False, eq=False)
class AutoEstimator(PredictingEstimator):
    """A learner that averages the predictions of kernels that are drawn from their posterior."""

    kernel: GraphKernel | None = None
    n_kernels: int = 128
    column_types: Mapping[Any, str] | None = None
    fit_intercept: bool = True
    rank: int | str | None = "auto"
    tol: float = DEFAULT_TOL
    n_jobs: int | None = None
    verbose: int = 0

    _DEFAULT_GRAPH = CLOSE_GRAPH

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # The string tag is what makes ``build_dataset`` encode a table.
        tags.input_tags.allow_nan = self.view_sizes is None and not tags.input_tags.pairwise
        tags.input_tags.string = not tags.input_tags.pairwise
        return tags

    def summary(self) -> str:
        """Return, as text, how each column was read, and which columns and kernels have weight."""
        encoder = fit_of(self).format.encoder
        statuses = {result.status for result in self.results_}
        lines = [
            *describe_columns(encoder.readings() if encoder else [], self.column_shares_),
            *describe_kernels(self.kernel_shares_, self.labeled_.sum(), self._held_out_text()),
            f"Ridge: {self.ridge_:.2g}",
            *self._further_lines(),
            f"Solves: {len(self.results_)}, {' or '.join(sorted(statuses))}",
        ]
        return "\n".join(lines)

    def _held_out_text(self) -> str | None:
        raise NotImplementedError

    def _further_lines(self) -> list[str]:
        return []

    def _compute_influence(
        self, fit: Fit, labels: Labels, rows: Matrix | None, links: Sparse | None, row_count: int
    ) -> Floats:
        """Return the influence of these labels on the decision values, with the members fixed."""
        assert fit.inputs is not None
        inputs = fit.inputs.for_later_work()
        fitted = cast(AutoEstimator, inputs.estimator)
        with collecting():  # The fit has given these warnings already.
            kernels = fitted._create_kernels(inputs.dataset, inputs.labels)  # noqa: SLF001 (a copy)
        members = self.members_
        # A file of format 1 holds the shares of other kernels, if its graph was given.
        if len(members[0].shares) != len(kernels.common.shares):
            members = [Member(kernels.common.shares, ridge=self.ridge_)]
        return compute_influence(
            kernels, members, labels, lambda predictor: predictor(rows, links), row_count
        )

    def _create_kernels(self, dataset: Dataset, labels: Labels) -> Kernels:
        if not isinstance(kernel := self.kernel, GraphKernel | None):
            raise ValueError(
                f"kernel must be None, or from lapmcm.kernels; got {self.kernel!r}. List a kernel "
                "function as in AveragedKernel(['linear', SpectralKernel()])."
            )
        is_given = has_given_graph(self, dataset)
        if kernel is None:
            kernel = PriorKernel()
        parameters = KernelParameters(kernel, self.rank, graph=get_graph_recipe(self, dataset))
        kernels = Kernels.of(dataset, kernel_sum(dataset, labels, parameters), self.kernel is None)
        return replace(kernels, fit_intercept=self.fit_intercept, has_given_graph=is_given)

    def _attributes(self, dataset: Dataset, average: Average) -> dict[str, Any]:
        return {
            "kernel_shares_": kernel_shares(average),
            "column_shares_": column_shares(average, dataset),
            "result_": average.results[0],
            "X_fit_": dataset.X,
            "dual_coef_": average.coef,
            "intercept_": average.intercept,
        }


SHARED_DOCS = """
    kernel_shares_ : dict of str to float
        The mean share of each kernel in the members.
    column_shares_ : ndarray of shape (n_features,)
        The mean share of each column in what the kernels compare; 0 if it was left out. With few
        labels the shares stay nearly even, so they are no test of whether a column matters.
    members_ : list
        The members of the average, each with its ``weight``, ``ridge`` and kernels.
    ridge_ : float
        Their mean ridge, on the sum of the labels' losses.
    held_out_ : ndarray of shape (n_labels, n_columns)
        The average's leave-one-out values at the labelled rows, or NaN.
    results_ : list of Result
        Every solve, each on the rows that had a label or a pseudo-label.
    result_ : Result
        That of the model's first member.
    X_fit_ : ndarray, sparse matrix or None
        The training rows, encoded and scaled.
    dual_coef_, intercept_, offset_ : ndarray
        The members' mean λ and b, and what ``class_prior`` or the graph's cut adds to f + b.

    Notes
    -----
    **Kernels.** Each member mixes the common kernels with a kernel on weighted columns. The common
    ones are those of ``AveragedKernel()``, and ``NeighborhoodKernel()`` on a given graph with
    features. The other is an additive model of the columns plus a radial kernel. It is absent above
    512 features, or if you give ``kernel``.

    **Sampling.** The shares, the columns' weights, the width and the noise are drawn from their
    posterior, given at most 1024 labels. The seed is fixed, and the draws do not depend on the
    order of the rows or of the columns. They come from the prior with fewer than six labels, with
    a single label in most classes, or on a graph that has seen the labels. A classifier then uses
    only the common kernels, at their given shares, as it does with more than 32 classes.

    **Tables.** X may be a frame, or a list of strings. Its encoding sees all training rows and no
    label, and :meth:`summary` reports it. Each column has one type and one format, which new rows
    reuse, and is matched by its name. A column that mostly holds numbers, dates, durations or
    vectors, typed or as text, is parsed, or refused with the remedy. ``column_types`` sets any
    column's type or format.

    - Numbers, booleans, durations and ordered categoricals give one feature.
    - Categories give a feature for each of the 64 most frequent values.
    - Dates give the time, and its phase in the day, the week and the year if they span those.
    - Text gives 32 components of the tf-idf of its words and character n-grams, and vectors give
      their entries.
    - Constants are left out, and so are identifiers: single words that differ in nine rows of ten,
      or such integers under a name like "id", "key" or "index".

    An empty number gets its column's mean, and in a standardised column a feature that marks it. An
    empty category is one more category, and a new one gets the mean of the known ones. A new cell
    that does not fit its column's format is an error, unless it is a marker such as "n/a" or a word
    that the column had in the fit.

    **Units.** Up to 16 columns of numbers are standardised. More are taken to share a unit, as
    pixels do, and only a column far from the others' scale is rescaled; but if their deviations
    differ tenfold between the first decile and the last, they are standardised too. All numbers
    keep their units if you give a ``kernel``, or a ``graph`` with its own metric, radius or
    bandwidth.
    """
