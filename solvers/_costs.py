"""Operation counts of the methods that can solve a batch.

The unit is one floating-point operation of a dense product in double precision. Only the ratios
matter, and ``benchmarks/speed_choice.py`` sets the choice beside the measured times.
"""

from enum import Enum, auto
from functools import cached_property

from lapmcm._linalg import long_rows
from lapmcm.kernels import EXACT_ROWS, Gram
from lapmcm.problems import Form, ProblemBatch, SeparableFunction
from lapmcm.solvers.linear_systems import find_dense_rows

# The machine: what other work costs in that unit.
MEMORY_ACCESS = 16
PYTHON_CALL = 1.25e5
NUMBA_LOADING = 2.5e10

#: Memory accesses for each entry of the operators, in one iteration of each method.
BATCHED_ROW_PASSES = 8
FACTORISED_ROW_PASSES = 40
INTERIOR_POINT_ROW_PASSES = 800
#: A row of a cone whose projection is iterative counts as this many entries.
ITERATIVE_CONE_ENTRIES = 20
#: Memory accesses for each row, in a solve with a sparse factor or a few conjugate gradients.
SPARSE_SOLVE_PASSES = 1300
#: A sparse factorisation in such solves, and the eigenbasis in dense factorisations.
SPARSE_FACTORISATION_SOLVES = 16
EIGENBASIS_FACTORISATIONS = 33

#: The typical number of ADMM iterations, by the kind of term: for a rough and a certified fit.
ADMM_ITERATIONS = {
    "smooth": (40, 50),
    "kinks": (80, 150),
    "cones": (120, 400),
    "dense rows": (100, 3000),
}
ADMM_FACTORISATIONS = 4
NEWTON_STEPS = 12
#: On many rows, "interior-cg" costs as much as this many batched iterations.
INTERIOR_CG_ITERATIONS = 150
#: There it gains the last digits more quickly, so a certified batch needs this tol and size.
MIN_ITERATIVE_TOL = 1e-4
MIN_ITERATIVE_COLUMNS = 3
#: The interior-point method is the more reliable, so its cost is lowered by this share and amount.
INTERIOR_POINT_DISCOUNT = 0.2, 3e4 * PYTHON_CALL

#: Above this many rows, conjugate gradients come first if the graph is costly to factorise, or if
#: there are over ROWS_PER_RANK rows for each unit of the kernel's rank.
MAX_FACTORED_NODES = 2000
ROWS_PER_RANK = 5


class Method(Enum):
    """How the columns of a batch are solved."""

    #: ADMM on all columns at once.
    BATCHED = auto()
    #: ADMM on each column, with its own factorisations.
    FACTORISED = auto()
    #: A dual solver on each column, after one reduction to the labels for all masks of a form.
    REDUCED = auto()
    #: Each problem on its own, by the first solver that takes it.
    SEPARATE = auto()


class CostModel:
    """The costs of a batch. ``is_rough`` says that only held-out values are needed."""

    def __init__(self, batch: ProblemBatch, is_rough: bool, tol: float) -> None:
        self._form = batch.structure.form
        self._column_count = len(batch)
        self._is_rough = is_rough
        self._tol = tol
        self._conics = [conics[0] for conics in self._form.conics.values()]

    def select_method(self, has_interior_point: bool, has_eigenbasis: bool = False) -> Method:
        """Return the cheapest of the two kinds of ADMM, and of separate interior-point solves."""
        form = self._form
        count = self._column_count
        can_batch = form.kernel_weight > 0 and not form.readers_of_coefficients
        can_batch = can_batch and not self._has_long_auxiliary_rows
        if is_large(form):
            if can_batch and self._is_iterative_batch_cheaper:
                return Method.BATCHED
            # On a single column, ADMM is cheaper than "interior-cg" only with dense rows.
            is_separate = has_interior_point and not self._has_dense_rows
            return Method.SEPARATE if is_separate else Method.FACTORISED

        loading = NUMBA_LOADING * any(conic.cones or conic.functions for conic in self._conics)
        setup = ADMM_FACTORISATIONS * self._factorisation + 2500 * PYTHON_CALL
        costs = {Method.FACTORISED: loading + count * setup}
        if can_batch:
            eigenbasis = EIGENBASIS_FACTORISATIONS * _count_dense_factorisation(form.n_rows)
            costs[Method.BATCHED] = 5000 * PYTHON_CALL
            costs[Method.BATCHED] += 0 if has_eigenbasis else NUMBA_LOADING + eigenbasis
        iteration_count = ADMM_ITERATIONS[self._term_kind][not self._is_rough]
        for method in costs:
            costs[method] += iteration_count * self.count_iteration(method, count)
        if has_interior_point:
            share, amount = INTERIOR_POINT_DISCOUNT
            costs[Method.SEPARATE] = (1 - share) * self.count_interior_point(count) - amount
        return min(costs, key=costs.__getitem__)

    def count_iteration(self, method: Method, column_count: int) -> float:
        """Return the cost of one ADMM iteration on this many columns."""
        form = self._form
        size = form.n_rows * (2 if self._has_dense_rows else 1)
        sparse_solve = SPARSE_SOLVE_PASSES * MEMORY_ACCESS * size
        if method is Method.FACTORISED:
            is_sparse = form.column_kernel.is_sparse or is_large(form)
            solve = sparse_solve if is_sparse else MEMORY_ACCESS * size**2
            rows = FACTORISED_ROW_PASSES * self._row_pass
            # A joint system is itself solved by conjugate gradients.
            return column_count * (50 * PYTHON_CALL + rows + solve) * (1 + 10 * (form.width - 1))
        rows = BATCHED_ROW_PASSES * self._row_pass
        if is_large(form):
            return column_count * (2 * form.width * sparse_solve + rows)
        # Two products in single precision, which read the basis once for all columns.
        products = size**2 * (MEMORY_ACCESS + 2 * column_count * form.width)
        # Each correction for the labels is applied every time, and inverted about every tenth.
        label_count = len(form.labeled) / form.width
        labels = label_count**2 * (4 * MEMORY_ACCESS + label_count / 5) + 4 * label_count * size
        products *= 1 if self._is_rough else 2
        return 75 * PYTHON_CALL + products + column_count * (form.width * labels + rows)

    def count_interior_point(self, column_count: int) -> float:
        """Return the cost of solving this many columns by the interior-point method."""
        form = self._form
        if is_large(form) and not self._has_dense_rows:
            return INTERIOR_CG_ITERATIONS * self.count_iteration(Method.BATCHED, column_count)
        # Cones take twice the steps, but those of a joint term cost only half as much a column.
        step_count = NEWTON_STEPS * (2 if form.conics and form.width == 1 else 1)
        # It takes a scalar function as cones, each of three rows.
        cone_rows = 3 * MEMORY_ACCESS * ITERATIVE_CONE_ENTRIES * self._function_row_count
        step = self._factorisation + INTERIOR_POINT_ROW_PASSES * (self._row_pass + cone_rows)
        return column_count * step_count * step

    @property
    def _is_iterative_batch_cheaper(self) -> bool:
        if self._is_rough:
            return not self._has_dense_rows
        return (
            self._column_count * self._form.width >= MIN_ITERATIVE_COLUMNS
            and self._tol >= MIN_ITERATIVE_TOL
            and self._term_kind in ("smooth", "kinks")
        )

    @property
    def _factorisation(self) -> float:
        form = self._form
        cost = _count_dense_factorisation(form.n_rows)
        if form.column_kernel.is_sparse:
            cost = SPARSE_FACTORISATION_SOLVES * SPARSE_SOLVE_PASSES * MEMORY_ACCESS * form.n_rows
        return 500 * PYTHON_CALL + form.width * cost * (4 if self._has_dense_rows else 1)

    @cached_property
    def _row_pass(self) -> float:
        """The cost of one pass over the entries of the operators."""
        cones = [cone for conic in self._conics for cone in conic.cones]
        row_count = sum(cone.sizes.sum() for cone in cones if cone.kind != "second-order")
        return MEMORY_ACCESS * (self._form.n_entries + ITERATIVE_CONE_ENTRIES * row_count)

    @property
    def _function_row_count(self) -> int:
        functions = [
            rows
            for conic in self._conics
            for rows in conic.functions
            if isinstance(rows.function, SeparableFunction)
        ]
        return sum(rows.rows.stop - rows.start for rows in functions)

    @cached_property
    def _has_dense_rows(self) -> bool:
        return any(find_dense_rows(conic) is not None for conic in self._conics)

    @property
    def _has_long_auxiliary_rows(self) -> bool:
        """Whether a row links very many own variables, as in a log-sum-exp over all edges."""
        return any(len(long_rows(conic.operator[:, conic.n_shared :])) for conic in self._conics)

    @property
    def _term_kind(self) -> str:
        if self._has_dense_rows:
            return "dense rows"
        if any(conic.cones or conic.n_own or not conic.functions for conic in self._conics):
            return "cones"
        return "smooth" if self._form.is_smooth_on_graph else "kinks"


def is_large(form: Form) -> bool:
    """Return whether an n × n matrix costs too much, and the kernel has a form that avoids one."""
    kernel = form.column_kernel
    return has_low_rank(kernel) or (form.n_rows > EXACT_ROWS and kernel.split is not None)


def has_low_rank(kernel: Gram) -> bool:
    """Return whether a kernel on features has so many rows for its rank that iterating pays."""
    if kernel.split is None or kernel.is_sparse:
        return False
    return len(kernel) > max(MAX_FACTORED_NODES, ROWS_PER_RANK * kernel.split.features.shape[1])


def _count_dense_factorisation(size: int) -> float:
    """Return the cost of Cholesky in single precision, and of the passes that form its matrix."""
    return size**3 / 6 + 16 * MEMORY_ACCESS * size**2
