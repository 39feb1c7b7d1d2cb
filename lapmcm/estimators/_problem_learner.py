"""Estimators whose fit is the optimum of a problem."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from numpy.typing import NDArray

from lapmcm._inputs import Labels
from lapmcm._utils import FitClock, check_choice
from lapmcm.data import Dataset
from lapmcm.estimators._base import GraphEstimator
from lapmcm.fitting import Fit, PreparedFit, fit_of, prepare, read_inputs
from lapmcm.problems import Data, Problem, Terms
from lapmcm.solvers import (
    DEFAULT_TOL,
    Explanation,
    NoTime,
    Result,
    Solver,
    explain,
    has_edits,
    list_solvers,
    result_of_edited,
    select_single_solver,
    solve,
)

if TYPE_CHECKING:
    import cvxpy as cp


@dataclass(kw_only=True, repr=False, eq=False)
class ProblemLearner(GraphEstimator):
    """An estimator that states one problem, and solves it."""

    extra_terms: Terms | None = None
    solver: str | Solver = "auto"
    solver_options: dict[str, Any] | None = None
    tol: float = DEFAULT_TOL
    max_iter: int | None = None
    time_limit: float | None = None
    warm_start: bool = False
    random_state: Any = None
    n_jobs: int | None = None
    verbose: int = 0

    #: Takes the data and the primal's arguments, and returns the dual in CVXPY.
    _DUAL: ClassVar[Any] = None
    #: The parameters that are dicts of named terms.
    _TERM_PARAMETERS: ClassVar[tuple[str, ...]] = ("extra_terms",)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters, with a named term's as in ``extra_terms__<name>__weight``."""
        parameters = super().get_params(deep)
        for name in self._TERM_PARAMETERS if deep else ():
            parameters |= _term_parameters(name, parameters.get(name))
        return parameters

    def set_params(self, **parameters: Any) -> Self:
        """Set parameters, whole terms as in ``extra_terms__<name>``, or a term's parameters."""
        nested = {
            name: {key: parameters.pop(key) for key in [*parameters] if key.startswith(f"{name}__")}
            for name in self._TERM_PARAMETERS
        }
        super().set_params(**parameters)
        for name in filter(nested.get, nested):
            setattr(self, name, _changed_terms(self._named_terms(name), nested[name]))
        return self

    def to_problem(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Problem:
        """Return the problem that :meth:`fit` would solve on these arguments."""
        return prepare(read_inputs(self, X, y, sample_weight, **fit_params)).problem

    def to_cvxpy(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        form: str = "primal",
        positive_class: Any = None,
        **fit_params: Any,
    ) -> "cp.Problem":
        """Return the problem that :meth:`fit` solves, as a fresh CVXPY problem.

        Parameters
        ----------
        X, y, sample_weight, **fit_params
            As in :meth:`fit`. The estimator itself does not change.
        form : {"primal", "inverse", "dual"}, default="primal"
            "inverse" is the primal without ``w``, where λᵀKλ is fᵀK⁻¹f. It is usually quicker to
            solve, and needs a K that can be inverted on the distinct rows. LapMCM and LapSVM have
            a dual.
        positive_class : label, optional
            The class to set against the rest. It is needed with more than two classes, unless a
            joint term couples them.

        Returns
        -------
        cvxpy.Problem
            ``var_dict`` has its variables: ``f``, ``b``, ``w`` (f = Φw, where K = ΦΦᵀ) and the
            learner's own, such as ``h`` and ``q``; in a dual, ``alpha`` and ``beta``. Several
            columns have the n × c matrix ``F``, a last axis on ``b`` and ``w``, and ``h_0``, ….
        """
        check_choice("form", form, ("primal", "inverse", "dual"))
        inputs = read_inputs(self, X, y, sample_weight, **fit_params)
        problem, arguments, *_ = prepare(inputs)
        data, classes = problem.data, inputs.labels.names
        if problem.width > 1 and (positive_class is not None or form == "dual"):
            raise ValueError(
                "A joint term makes one primal problem of all columns. Leave out positive_class "
                "and form='dual'."
            )
        is_whole = problem.width > 1 or (data.classes is None and positive_class is None)
        if form == "dual":
            return self._dual(_one_column(data, classes, positive_class), arguments)
        if not is_whole:
            problem = problem.replace(data=_one_column(data, classes, positive_class))
        return problem.to_cvxpy(None, inverse=form == "inverse")

    def from_cvxpy(
        self, solved: Any, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any
    ) -> Self:
        """Become the fitted model of a primal from :meth:`to_cvxpy` that you changed and solved.

        Parameters
        ----------
        solved : cvxpy.Problem, or a list of them
            What ``to_cvxpy`` gives without ``positive_class``. Where it needs that, a list with a
            problem for each class, or one problem that you have made of them all.
        X, y, sample_weight, **fit_params
            The same as were given to :meth:`to_cvxpy`.

        Returns
        -------
        self
            ``result_.objective`` is that of your problem, and ``result_.terms["edits"]`` is what
            your changes added to it.

        Notes
        -----
        The solution of an unchanged problem is certified, at ``tol``. That of a changed one has no
        proved bound, so its status is "unverified". A new fit would lose the changes, so what needs
        one raises ValueError: ``relabel``, ``influence``, and all that uses held-out values.
        Probabilities are then calibrated on the training rows' decision values alone.
        """
        prepared = prepare(read_inputs(self, X, y, sample_weight, **fit_params))
        programs = solved if isinstance(solved, list | tuple) else [solved]
        self._become(prepared.finish(result_of_edited(prepared.problem, programs, self.tol)))
        if has_edits(programs):
            for model in filter(None, [self, vars(self).get("best_estimator_")]):
                model.__dict__.update(_fit=fit_of(model).without_refits())
        return self

    def explain(self, X: Any, y: Any, sample_weight: Any = None, **fit_params: Any) -> Explanation:
        """Tell which solver :meth:`fit` would run on these arguments, and why others decline."""
        problem = self.to_problem(X, y, sample_weight, **fit_params)
        return explain(problem, self.solver, self.solver_options, self.tol)

    def _learn_once(self, dataset: Dataset, labels: Labels, warm_start: Result | None) -> Fit:
        # Refuse a wrong name before any work is done.
        list_solvers(self.solver, self.solver_options)
        prepared = self._prepare(dataset, labels)
        return prepared.finish(prepared.result or self._solve(prepared, dataset, warm_start))

    @abstractmethod
    def _prepare(self, dataset: Dataset, labels: Labels) -> PreparedFit:
        """State the problem."""

    def _solve(self, prepared: PreparedFit, dataset: Dataset, warm_start: Result | None) -> Result:
        """Solve within what is left of the time limit."""
        clock, solver, options = FitClock.current(), self.solver, self.solver_options
        if prepared.adapt or clock.is_cut_short:
            solver, options = select_single_solver(prepared.problem, solver, options), None
            solver = prepared.adapt(solver) if prepared.adapt else solver
        return solve(
            prepared.problem,
            NoTime() if clock.is_cut_short else solver,
            solver_options=options,
            tol=self.tol,
            max_iter=self.max_iter,
            time_limit=clock.limits()[0],
            verbose=self.verbose,
            random_state=self.random_state,
            warm_start=warm_start,
            state=dataset.state,
        )

    def _named_terms(self, parameter: str) -> Terms:
        terms = getattr(self, parameter)
        if not isinstance(terms, Mapping | None):
            raise TypeError(f"{parameter} must be a dict from names to terms; got {terms!r}.")
        return terms or {}

    def _with_extra_terms(self, problem: Problem) -> Problem:
        extra = self._named_terms("extra_terms")
        if taken := [name for name in extra if name in problem.terms]:
            raise ValueError(
                f"extra_terms has the name {taken[0]!r}, and the learner's own terms are "
                f"{list(problem.terms)}. Choose another name."
            )
        return problem.replace(terms={**problem.terms, **extra}) if extra else problem

    def _dual(self, data: Data, arguments: dict[str, Any]) -> "cp.Problem":
        if (statement := self._DUAL) is None:
            raise ValueError(f"{type(self).__name__} has no dual statement. Use form='primal'.")
        if self.extra_terms:
            raise ValueError("The dual statement has no place for extra_terms. Use form='primal'.")
        return statement(data, **arguments)


def _term_parameters(parameter: str, terms: Any) -> dict[str, Any]:
    """Return each term as ``<parameter>__<name>``, and below that its own parameters."""
    found = {}
    for name, term in terms.items() if isinstance(terms, Mapping) else ():
        own = term.get_params() if hasattr(term, "get_params") else {}
        found[f"{parameter}__{name}"] = term
        found |= {f"{parameter}__{name}__{key}": value for key, value in own.items()}
    return found


def _changed_terms(terms: Terms, changes: dict[str, Any]) -> Terms:
    """Return the terms after changes that are named as :func:`_term_parameters` names them."""
    changed: dict[str, Any] = dict(terms)
    # Whole terms come first, so that their parameters can be set in the same call.
    for key in sorted(changes, key=lambda key: key.count("__")):
        name, _, parameter = key.partition("__")[2].partition("__")
        if parameter and name not in changed:
            raise ValueError(f"Invalid parameter {key!r}: the terms are {list(changed)}.")
        if parameter:
            changed[name] = copy.deepcopy(changed[name]).set_params(**{parameter: changes[key]})
        else:
            changed[name] = changes[key]
    return changed


def _one_column(data: Data, classes: NDArray[Any] | None, positive_class: Any) -> Data:
    """Keep the targets of one class against the rest."""
    names = [] if classes is None else classes.tolist()
    if positive_class is None and data.n_columns == 1:
        return data
    if not names:
        raise ValueError("A regressor has no classes. Leave positive_class out.")
    if positive_class not in names:
        raise ValueError(
            f"Each class has its own problem against the rest. Set positive_class to one of "
            f"{names}; got {positive_class!r}."
        )
    if data.n_columns > 1:
        return data.of_columns([names.index(positive_class)])
    if positive_class == names[1]:
        return data
    flipped = data.with_targets(-data.targets)
    flipped.classes = names[::-1]
    return flipped
