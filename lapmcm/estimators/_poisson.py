"""Poisson learning."""

from functools import partial
from typing import Any

from lapmcm._inputs import Labels, squeeze_columns
from lapmcm._utils import FitClock
from lapmcm.data import Dataset, get_graph_recipe
from lapmcm.estimators._classifier import Classifier
from lapmcm.estimators._docs import documented
from lapmcm.estimators._problem_learner import ProblemLearner
from lapmcm.fitting import Fit, PreparedFit
from lapmcm.graph import Graph
from lapmcm.kernels import IdentityGram, NeighborMean, Predictor
from lapmcm.postprocessing import level_poisson_components, shift_unreached_components
from lapmcm.problems import Regularizer, poisson_primal
from lapmcm.solvers import Explanation, Result, Run, solve_poisson


@documented
class PoissonClassifier(Classifier, ProblemLearner):
    """Poisson learning, in which the labels are sources and sinks instead of boundary values.

    For each class, with y = 1 in it and 0 outside, the labels' mean ȳ, and the degrees d::

        minimise  ½ fᵀLf − Σ (yᵢ − ȳ) fᵢ    subject to  dᵀf = 0

    It is from Calder, Cook, Thorpe and Slepčev, "Poisson learning", ICML 2020, and has no weight
    to tune. Each component of the graph is solved alone, and one whose labels agree takes their
    class. A new row gets a weighted mean of f over its neighbours.

    Attributes
    ----------
    result_ : Result
        The objective, gap, status and history of the solve. Its ``coef`` is f.
    offset_ : float or ndarray of shape (n_classes,)
        What ``balance`` or ``class_prior`` adds to f in the decision values, and otherwise 0.
    X_fit_ : ndarray, sparse matrix or None
    n_iter_ : int

    Notes
    -----
    The published model is for a connected graph, where the decision values are f. On any other,
    each component is then shifted, so that a class with most of its labels elsewhere gets a small
    part of it. A component without a label, which ``unreached_`` marks, takes the decision values
    of the nearest other rows in X, or without features the commonest class.

    With a ``regularizer`` or ``extra_terms``, the slower general solvers are used. The regularizer
    must grow faster than linearly, as ``PLaplacian`` does and ``TrendFilter`` does not.
    """

    regularizer: Regularizer | None = None
    balance: bool | str = False

    def explain(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Explanation:
        """Tell which solver :meth:`fit` would run on these arguments, and why others decline."""
        found = super().explain(X, y, sample_weight, **fit_params)
        if not self._is_published:
            return found
        declined = {name: why for name, why in found.declined.items() if name != "cg"}
        solver = "cg" if self.solver in ("auto", "cg") else found.solver
        return Explanation(solver, ["cg", *found.accepted], declined)

    @property
    def _is_published(self) -> bool:
        return self.regularizer is None and not self._named_terms("extra_terms")

    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        source = dataset.graph_source(labels)
        graph = self._graph(dataset, labels, source)
        FitClock.current().report(repr(graph))
        data = dataset.problem_data(labels, IdentityGram(dataset.n_rows), graph, source)
        problem = self._with_extra_terms(poisson_primal(data, regularizer=self.regularizer))
        finish = partial(self._finish, dataset, labels, graph)
        return PreparedFit(problem, {"regularizer": self.regularizer}, finish)

    def _solve(self, prepared: PreparedFit, dataset: Dataset, warm_start: Result | None) -> Result:
        if not (self._is_published and self.solver in ("auto", "cg")) or self.solver_options:
            return super()._solve(prepared, dataset, warm_start)
        limits = self.tol, self.max_iter, FitClock.current().limits()[0], self.verbose
        return solve_poisson(prepared.problem, Run(*limits, state=dataset.state))

    def _finish(self, dataset: Dataset, labels: Labels, graph: Graph, result: Result) -> Fit:
        f = level_poisson_components(squeeze_columns(result.coef), graph, labels)
        recipe = get_graph_recipe(self, dataset)
        mean = NeighborMean(f, **NeighborMean.settings(recipe, recipe))
        predictor = Predictor([mean], f, dataset.X, matches_copies=True).adopt_metric([recipe])
        predictor = shift_unreached_components(predictor, graph, labels)
        attributes = {"result_": result, "n_iter_": result.n_iter, "X_fit_": dataset.X}
        return self._make_fit(dataset, labels, graph, attributes, predictor)
