"""An objective made of named terms."""

import copy
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from lapmcm._utils import UNCHANGING, FixedDict, check_number
from lapmcm.kernels import EXACT_TOLERANCE, TRUNCATED_TOLERANCE, Factor
from lapmcm.problems._assembly import assemble
from lapmcm.problems._data import Data
from lapmcm.problems._evaluation import Evaluation, evaluate, has_own_variables
from lapmcm.problems._form import Form
from lapmcm.problems._parts import Unsupported
from lapmcm.problems._standard_form import StandardForm
from lapmcm.problems.compiler import CanonicalForms
from lapmcm.problems.terms import (
    BaseTerm,
    KernelNorm,
    NumericModel,
    Point,
    Term,
    as_conic,
    has_parts,
    in_problem,
    is_joint,
    is_nonconvex,
    majorizer,
    parts_of,
)

if TYPE_CHECKING:
    import cvxpy as cp

Terms = Mapping[str, BaseTerm]
_ARGUMENTS = ("data", "terms", "fit_intercept", "epsilon")


class Problem:
    """Minimise a sum of named terms over f = Kλ and b, for each column of the targets.

    A problem keeps copies of its terms, and does not change: see :meth:`replace`.

    Parameters
    ----------
    data : Data
    terms : mapping of str to Term or Regularizer
    fit_intercept : bool, default=True
        If False, b is 0.
    epsilon : float, optional
        Make the margins those of an ε-tube round real targets, with the further variable η.

    Attributes
    ----------
    active_terms : mapping of str to Term or Regularizer
        The terms of positive weight, in which each regularizer has its ``graph`` built.
    width : int
        How many columns are solved as one: all if a term is joint, and else 1.

    Examples
    --------
    >>> import numpy as np
    >>> from lapmcm.graph import Graph
    >>> from lapmcm.problems import Data, KernelNorm, Laplacian, Problem, SquaredLoss
    >>> from lapmcm.solvers import solve
    >>> data = Data(np.eye(3), Graph.from_edges([(0, 1), (1, 2)]), [0, 2], [-1, 1])
    >>> terms = {"loss": SquaredLoss(), "kernel": 0.1 * KernelNorm(), "graph": Laplacian()}
    >>> solve(Problem(data, terms)).status
    'optimal'
    """

    def __init__(
        self, data: Data, terms: Terms, *, fit_intercept: bool = True, epsilon: float | None = None
    ) -> None:
        for name, term in terms.items():
            if not isinstance(term, BaseTerm):
                raise TypeError(
                    f"The term {name!r} must be an instance of Term or Regularizer; got {term!r}."
                )
            check_number(f"The weight of the term {name!r}", term.weight)
        self.data = data
        self.terms = FixedDict({name: copy.copy(term) for name, term in terms.items()})
        self.fit_intercept = fit_intercept
        self.epsilon = None if epsilon is None else check_number("epsilon", epsilon)
        active = {name: in_problem(term, data) for name, term in terms.items() if term.weight > 0}
        self.active_terms = FixedDict(active)
        self.width = data.n_columns if any(map(is_joint, active.values())) else 1
        self._is_convex = not any(map(is_nonconvex, active.values()))
        self._form: tuple[tuple[Any, ...], Form | str, CanonicalForms] | None = None
        self._conic_version: Problem | None = None
        self._original_parameters = {name: dict(vars(term)) for name, term in self.terms.items()}

    def __setattr__(self, name: str, value: Any) -> None:
        if name in (*_ARGUMENTS, "active_terms") and name in vars(self):
            raise AttributeError(UNCHANGING)
        super().__setattr__(name, value)

    def replace(self, **changes: Any) -> "Problem":
        """Return a problem with other ``data``, ``terms``, ``fit_intercept`` or ``epsilon``."""
        return Problem(**{name: getattr(self, name) for name in _ARGUMENTS} | changes)

    def __repr__(self) -> str:
        return f"Problem({self.terms!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles start afresh, without the factorisations that were kept."""
        data = copy.copy(self.data)
        data.gram = data.gram.fresh()
        options: dict[str, Any] = {"fit_intercept": self.fit_intercept, "epsilon": self.epsilon}
        return partial(Problem, **options), (data, self.terms)

    def form(self) -> Form:
        """Return the problem as the fast solvers read it.

        Raises
        ------
        Unsupported
            If a term has no place in a :class:`Form`, as with integer variables.
        """
        if isinstance(form := self._assembled()[0], str):
            raise Unsupported(form)
        return form

    def get_canonical_forms(self) -> CanonicalForms:
        """Return the canonical forms of the compiled terms, or none if the problem has no form."""
        return self._assembled()[1]

    def get_conic_version(self) -> "Problem":
        """Return the same problem, with cones in its form for the functions that have any.

        It is this problem if there are none. A term given by a prox or a gradient stays as it is.
        """
        terms = {
            name: as_conic(self.terms[name])
            for name, forms in self.get_canonical_forms().items()
            for rows in forms[0].original.functions
            if rows.function.has_cones
        }
        if terms and self._conic_version is None:
            self._conic_version = self.replace(terms=self.terms | terms)
        return self._conic_version or self

    def pieces(self) -> list[tuple[list[int], "Problem"]]:
        """Split it into independent problems, and return each with its columns.

        Columns stay together if they have labels on the same rows and the problem is convex. A
        joint problem is one piece.
        """
        groups: dict[Any, list[int]] = {}
        for column, is_unknown in enumerate(np.isnan(self.data.targets.T)):
            key = is_unknown.tobytes() if self.is_convex else column
            groups.setdefault(key, []).append(column)
        if self.width > 1 or (len(groups) == 1 and not np.isnan(self.data.targets).any()):
            return [(list(range(self.data.n_columns)), self)]
        return [(each, self.replace(data=self.data.of_columns(each))) for each in groups.values()]

    def convex_at(self, f: Any = None) -> "Problem":
        """Return the problem with the concave part of each term replaced by its tangent at f.

        A :class:`~lapmcm.solvers.Result` may stand for f, and a :class:`TermDifference` needs one.
        Without f, it is the problem that a fit begins with. With f, the problem must have one
        column or be joint; :meth:`pieces` splits any other.
        """
        if self.is_convex:
            return self
        own = {name: term for name, term in self.active_terms.items() if is_nonconvex(term)}
        models = []
        if hasattr(f, "coef"):
            point = Point(f.coef.ravel("F"), f.intercept, 0.0 if f.eta is None else f.eta)
            models = [NumericModel(self, *each) for each in enumerate(point.by_column(self.width))]
            f = np.concatenate([each.f for each in models])
        f = f if f is None or self.width == 1 else f.reshape(self.width, -1).T
        return self.replace(terms=self.terms | {k: majorizer(own[k], self, f, models) for k in own})

    @property
    def n_solutions(self) -> int:
        """How many solutions a solver yields: one for each column, or one if it is joint."""
        return self.data.n_columns // self.width

    @property
    def is_convex(self) -> bool:
        """Whether it has no :class:`Reweighted` term, and no difference of terms."""
        return self._is_convex

    def to_cvxpy(self, column: int | None = 0, *, inverse: bool = False) -> "cp.Problem":
        """Return a fresh CVXPY problem for one column, with its variables named in ``var_dict``.

        The variables are ``f``, ``w`` with f = Φw for a factor K ≈ ΦΦᵀ, and those of ``coef``,
        ``b``, ``eta``, ``q`` and ``h`` that occur. With ``inverse`` there is no ``w``, and λᵀKλ is
        fᵀK⁻¹f, which needs a kernel with an accurate inverse. With a joint term, or with
        ``column=None``, it holds all columns, and several of them make the matrix ``F``. The
        constraints of a term are in the units in which they were written.
        """
        from lapmcm.problems.reference import Statement

        self._check_unchanged()
        program = Statement(self, column, inverse=inverse).program
        # A CVXPY problem is immutable, so an edit makes a new one without this attribute.
        program.lapmcm_is_unedited = True
        return program

    def to_standard_form(self, column: int | None = None, *, inverse: bool = False) -> StandardForm:
        """Return :meth:`to_cvxpy`'s problem as QP or cone data, for one column or for all."""
        from lapmcm.problems.reference import standard_form

        return standard_form(self, self.to_cvxpy(column, inverse=inverse))

    def evaluate(self, column: int, point: Point, *, quick: bool = False) -> Evaluation:
        """Return the weighted terms at a point, from the expressions that CVXPY is given.

        With ``quick``, a compiled term has the value of its rows, and is not checked.
        """
        self._check_unchanged()
        return evaluate(self, column, point, quick)

    @property
    def has_own_variables(self) -> bool:
        """Whether a term makes CVXPY variables, so that evaluating it may take a solve."""
        return has_own_variables(self)

    @property
    def has_kernel_norm(self) -> bool:
        """Whether λᵀKλ is penalised, which makes f unique and the kernel's rank harmless."""
        terms = [term for term in self.active_terms.values() if isinstance(term, Term)]
        if any(has_parts(term) and parts_of(term).kernel_weight > 0 for term in terms):
            return True
        if not all(map(has_parts, terms)) and self.get_canonical_forms():
            return self.form().has_kernel_norm
        return any(isinstance(term, KernelNorm) for term in terms)

    def factor(self) -> Factor:
        """Return the factor K ≈ ΦΦᵀ that all solvers of this problem share."""
        tolerance = EXACT_TOLERANCE if self.has_kernel_norm else TRUNCATED_TOLERANCE
        return self.data.gram.factor(tolerance)

    def _check_unchanged(self) -> None:
        for name, parameters in self._original_parameters.items():
            now = vars(self.terms[name])
            if any(now.get(key) is not value for key, value in parameters.items()):
                raise ValueError(f"The term {name!r} was changed in place. {UNCHANGING}")

    def _assembled(self) -> tuple[Form | str, CanonicalForms]:
        """Return the form, or why there is none, and the compiled terms' canonical forms."""
        self._check_unchanged()
        data, known = self.data, self._form
        labels = [np.asarray(each).tobytes() for each in (data.labeled, data.targets, data.weights)]
        if known is None or known[0] != (data.gram, *labels):  # Data may be edited in place.
            try:
                if not self.is_convex:
                    raise Unsupported("a term is not convex; see Problem.convex_at")
                if self.width == 1 and np.isnan(data.targets).any():
                    raise Unsupported("its columns know different labels; see Problem.pieces")
                known = (data.gram, *labels), *assemble(self, self.active_terms)
            except Unsupported as reason:
                known = (data.gram, *labels), str(reason), {}
            self._form = known
        return known[1:]
