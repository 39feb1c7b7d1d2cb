"""The gradient of a loss with respect to all numbers of a problem, from its columns' adjoints."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from lapmcm._utils import Floats, Mask, Matrix, Sparse
from lapmcm.exceptions import NotDifferentiable
from lapmcm.problems import Column, Form, Problem, list_quadratic_summands
from lapmcm.solvers.derivatives._adjoint import ColumnAdjoint
from lapmcm.solvers.derivatives._differences import (
    LinearFunction,
    LowRankCotangent,
)
from lapmcm.solvers.derivatives._multiplier_update import MultiplierUpdate
from lapmcm.solvers.derivatives._newton_system import NewtonSystem
from lapmcm.solvers.derivatives._polish import Optimum


class ColumnGradient:
    """One column's optimum (x, z) and adjoint (dx, dz), which ``force`` has caused.

    The gradient with respect to any number of the form is minus the derivative, along (dx, dz), of
    the Lagrangian's gradient with respect to that number.
    """

    def __init__(
        self, system: NewtonSystem, optimum: Optimum, force: Floats, adjoint: ColumnAdjoint
    ) -> None:
        self.system = system
        self.point = optimum.point
        self.step = adjoint.step
        self.z = optimum.z
        self.dz = adjoint.dz
        self._force = force

    def compute_kernel_factors(self) -> tuple[Floats, Floats]:
        """Return U and V, where the gradient with respect to K is the symmetric part of UVᵀ."""
        system = self.system
        form = system.form
        weight = form.kernel_weight
        size = len(form.kernel)
        # Unlike λ, these forces on f are unique where K is singular.
        force = system.transposed @ self.z - system.quadratic @ self.point.x - system.costs
        change = system.transposed @ self.dz - system.quadratic @ self.step.x + self._force
        if form.readers_of_coefficients:
            left = [change[:size] - weight * self.step.coef, force[:size]]
            right = [self.point.coef, self.step.coef]
        elif weight > 0:
            left = [change[:size] / weight]
            right = [force[:size]]
        elif form.factor().is_invertible:  # f is then free, whatever the kernel.
            left = right = [np.zeros(size)]
        else:
            raise NotDifferentiable(
                "without a kernel norm, the optimum depends on the rank at which the kernel is "
                "truncated. Use gamma_a > 0."
            )
        return np.reshape(left, (-1, form.n_rows)).T, np.reshape(right, (-1, form.n_rows)).T

    def list_numbers(self, form: Form, rows: Column) -> list[Floats]:
        """Return the numbers of this column or a nearby one, but for its sparse matrices."""
        if _describe_structure(rows) != _describe_structure(self.system.rows):
            return []
        numbers = [
            rows.offset,
            rows.ridge,
            np.where(np.isinf(rows.lower), 0.0, rows.lower),
            np.where(np.isinf(rows.upper), 0.0, rows.upper),
            rows.linear,
            form.costs,
            form.curvatures,
            np.array([form.kernel_weight, *(function.weight for function in rows.functions)]),
        ]
        if self._has_own_parameters.any():
            # A function's weight is a number of its own, so its prox is taken at the same step.
            factors = np.ones(len(self.z))
            for function, base in zip(rows.functions, self.system.rows.functions, strict=True):
                factors[function.rows] = function.weight / base.weight
            update = MultiplierUpdate(rows, self._penalties, factors, self.system.row_sizes)
            images = update.apply(factors * self.z, self._t) / factors
            numbers.append(images[self._has_own_parameters])
        return numbers

    def list_cotangents(self) -> list[Floats]:
        """Return the gradients with respect to what :meth:`list_numbers` returns."""
        rows = self.system.rows
        x, dx = self.point.x, self.step.x
        row_step = rows.operator @ dx
        scalars = slice(rows.n_values, rows.n_shared)
        is_at_lower, is_at_upper = self.system.update.find_clipped_rows(self.z, self._t)
        by_weight = [
            row_step[function.rows] @ self.z[function.rows] / function.weight
            for function in rows.functions
        ]
        return [
            -self.dz,
            self.z * self.dz,
            row_step * is_at_lower,
            row_step * is_at_upper,
            -dx,
            -dx[scalars],
            -dx[scalars] * x[scalars],
            np.array([-dx[: len(self.point.coef)] @ self.point.coef, *by_weight]),
            (row_step - self.dz / self._penalties)[self._has_own_parameters],
        ]

    @cached_property
    def _t(self) -> Floats:
        return self.system.compute_rows(self.point.x)

    @cached_property
    def _penalties(self) -> Floats:
        """Those at which a prox is differenced. They are moderate, except on smooth functions."""
        penalties = self.system.base_penalties.copy()
        for function in self.system.rows.functions:
            if function.function.is_smooth:
                penalties[function.rows] = self.system.update.penalties[function.rows]
        return penalties

    @cached_property
    def _has_own_parameters(self) -> Mask:
        """The rows whose prox depends on more than their bounds: power cones and functions."""
        rows = self.system.rows
        mask = np.zeros(len(self.z), dtype=bool)
        for cones in rows.cones:
            mask[cones.rows] = cones.kind == "power"
        for function in rows.functions:
            mask[function.rows] = True
        return mask


class PieceGradient(NamedTuple):
    """The gradients of the columns that have one form."""

    problem: Problem
    columns: Sequence[ColumnGradient]

    def list_arrays(self, problem: Problem) -> list[Matrix]:
        """Return the numbers of this piece or a nearby one, as a vector and sparse matrices."""
        form = problem.form()
        if problem is self.problem:
            all_rows = [column.system.rows for column in self.columns]
        else:
            all_rows = list(form.columns)
        pairs = zip(self.columns, all_rows, strict=True)
        numbers = [part for column, rows in pairs for part in column.list_numbers(form, rows)]
        return [
            np.concatenate([np.empty(0), *numbers]),
            _join_diagonally([rows.operator for rows in all_rows]),
            _join_diagonally([rows.quadratic for rows in all_rows]),
            *(summand.matrix for summand in list_quadratic_summands(problem)),
        ]

    def list_cotangents(self) -> list[Floats | LowRankCotangent]:
        """Return the gradients with respect to what :meth:`list_arrays` returns."""
        columns = self.columns
        x = np.concatenate([column.point.x for column in columns])
        dx = np.concatenate([column.step.x for column in columns])
        multipliers = np.concatenate([np.c_[column.z, column.dz] for column in columns])
        cotangents = [
            np.concatenate([part for column in columns for part in column.list_cotangents()]),
            LowRankCotangent(multipliers, np.c_[dx, x]),
            LowRankCotangent(-dx[:, None], x[:, None]),
        ]
        form = self.problem.form()
        size = len(form.kernel)
        f = np.reshape([column.point.x[:size] for column in columns], (-1, form.n_rows)).T
        df = np.reshape([column.step.x[:size] for column in columns], (-1, form.n_rows)).T
        for matrix, is_root in list_quadratic_summands(self.problem):
            factors = (-(matrix @ np.c_[f, df]), np.c_[df, f]) if is_root else (-df, f)
            cotangents.append(LowRankCotangent(*map(np.ascontiguousarray, factors)))
        return cotangents


class ProblemGradient:
    """The gradient of a loss of the optimum, with respect to everything in a problem."""

    def __init__(self, pieces: list[PieceGradient], target_offsets: Floats) -> None:
        self._pieces = pieces
        self._target_offsets = target_offsets

    def compute_kernel_factors(self) -> tuple[Floats, Floats]:
        """Return U and V, where the gradient with respect to K is the symmetric part of UVᵀ."""
        columns = [column for piece in self._pieces for column in piece.columns]
        left, right = zip(*(column.compute_kernel_factors() for column in columns), strict=True)
        return np.hstack(left), np.hstack(right)

    @cached_property
    def function(self) -> LinearFunction:
        """The loss to first order, as a function of :meth:`list_arrays`, with K fixed."""
        return LinearFunction(
            [array for piece in self._pieces for array in piece.list_arrays(piece.problem)],
            [cotangent for piece in self._pieces for cotangent in piece.list_cotangents()],
        )

    def list_arrays(self, problem: Problem) -> list[Matrix]:
        """Return the numbers of a nearby problem."""
        if self._target_offsets.any():
            data = problem.data
            problem = problem.replace(data=data.with_targets(data.targets - self._target_offsets))
        pairs = zip(self._pieces, problem.pieces(), strict=True)
        return [array for base, (_, piece) in pairs for array in base.list_arrays(piece)]


def _describe_structure(rows: Column) -> list[object]:
    cones = [(group.kind, group.rows, len(group.sizes)) for group in rows.cones]
    return [rows.operator.shape, rows.spans, cones, [group.rows for group in rows.functions]]


def _join_diagonally(blocks: list[Sparse]) -> Sparse:
    """Do as ``sparse.block_diag``, in a tenth of its time and without sorting the entries."""
    column_starts = np.cumsum([0, *(block.shape[1] for block in blocks)])
    indices = [block.indices + start for block, start in zip(blocks, column_starts, strict=False)]
    row_starts = np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]).cumsum()
    arrays = np.concatenate([block.data for block in blocks]), np.concatenate(indices), row_starts
    return sparse.csr_array(arrays, (len(row_starts) - 1, column_starts[-1]))
