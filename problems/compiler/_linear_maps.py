"""The sparse matrices of CVXPY's affine atoms. Importing this module loads CVXPY.

Every expression is flattened by columns.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.broadcast_to import broadcast_to
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.index import index, special_index
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.sum import Sum
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from scipy import sparse

from lapmcm._linalg import dense, sparse_product
from lapmcm._utils import Expression, Floats, Indices, Sparse
from lapmcm.problems.scalar import NotScalar

#: Each entry of these atoms is a copy of one entry of an argument.
COPYING_ATOMS = (index, special_index, cp.reshape, cp.transpose, Hstack, Vstack)
BROADCASTING_ATOMS = (Promote, broadcast_to)


def list_linear_maps(node: Expression) -> list[tuple[Expression, Sparse]] | None:
    """Return the arguments and matrices whose products sum to a node, or None if it has none."""
    if isinstance(node, (AddExpression, *BROADCASTING_ATOMS)):
        return [(argument, create_broadcast(argument, node)) for argument in node.args]
    if isinstance(node, NegExpression):
        return [(node.args[0], create_broadcast(node.args[0], node, -1.0))]
    if isinstance(node, Sum):
        indices = list_reduced_indices(node)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        arrays = np.ones(indices.size), indices.ravel(), starts
        return [(node.args[0], sparse.csr_array(arrays, (node.size, indices.size)))]
    if isinstance(node, COPYING_ATOMS):
        starts = np.cumsum([0, *(argument.size for argument in node.args)])
        numbers = [_number_entries(part) + k for part, k in zip(node.args, starts, strict=False)]
        matrix = create_selection(np.ravel(node.numeric(numbers), "F"), starts[-1])
        if len(node.args) == 1:
            return [(node.args[0], matrix)]
        return [(part, matrix[:, starts[k] : starts[k + 1]]) for k, part in enumerate(node.args)]
    if isinstance(node, MulExpression | DivExpression):
        return _list_product_map(node)
    return None


def list_reduced_indices(node: Expression) -> Indices:
    """Return for each entry of a reduction along an axis the indices of its argument's entries."""
    numbers = _number_entries(node.args[0])
    if node.axis is None or numbers.ndim < 2:
        return numbers.reshape(1, -1, order="F")
    if numbers.ndim > 2 or not isinstance(node.axis, int):
        raise NotScalar
    return np.moveaxis(numbers, node.axis, -1)


def create_selection(indices: Indices, size: int, factors: Floats = 1.0) -> Sparse:
    """Return the matrix whose rows are these rows of the identity, times the factors."""
    arrays = factors * np.ones(len(indices)), indices.astype(np.intp), np.arange(len(indices) + 1)
    return sparse.csr_array(arrays, (len(indices), size))


def create_broadcast(argument: Expression, node: Expression, factors: Floats = 1.0) -> Sparse:
    """Return the matrix that broadcasts an argument to the shape of its node."""
    numbers = np.broadcast_to(_number_entries(argument), node.shape)
    return create_selection(numbers.ravel("F"), argument.size, factors)


def read_constant(node: Expression, shape: tuple[int, ...] | None = None) -> Floats:
    """Return the entries of a constant, broadcast to a shape."""
    values = dense(node.value)
    if np.iscomplexobj(values) or not np.isfinite(values).all():
        raise NotScalar
    return np.broadcast_to(values.reshape(node.shape), shape or node.shape).ravel("F").astype(float)


class AffineMaps:
    """Writes affine expressions as operator @ x + offset, where x joins some variables."""

    def __init__(self, variables: Sequence[cp.Variable]) -> None:
        starts = np.cumsum([0, *(variable.size for variable in variables)])
        self.size = int(starts[-1])
        self._starts = {variable.id: k for variable, k in zip(variables, starts, strict=False)}
        #: By the id of a node. It is stored too, so that the id is not reused.
        self._maps: dict[int, tuple[Expression, Sparse, Floats]] = {}

    def compute_map(self, node: Expression) -> tuple[Sparse, Floats]:
        """Return the operator and the offset.

        Raises
        ------
        NotScalar
            For other variables or atoms, or if the operator would be dense.
        """
        if id(node) not in self._maps:
            self._maps[id(node)] = node, *self._build_map(node)
        return self._maps[id(node)][1:]

    def _build_map(self, node: Expression) -> tuple[Sparse, Floats]:
        if node.is_constant():
            return sparse.csr_array((node.size, self.size)), read_constant(node)
        if isinstance(node, cp.Variable) and node.id in self._starts:
            indices = self._starts[node.id] + np.arange(node.size)
            return create_selection(indices, self.size), np.zeros(node.size)
        # The general compiler gives a broadcast sum, as in f − mean(f), a variable of its own.
        is_broadcast = isinstance(node, Promote) and any(v.size > 1 for v in node.variables())
        if is_broadcast or (linear_maps := list_linear_maps(node)) is None:
            raise NotScalar
        parts = [(matrix, *self.compute_map(argument)) for argument, matrix in linear_maps]
        operator = reduce(add, (sparse_product(matrix, inner) for matrix, inner, _ in parts))
        return operator, sum(matrix @ offset for matrix, _, offset in parts)


def _number_entries(node: Expression) -> Indices:
    return np.arange(node.size).reshape(node.shape, order="F")


def _list_product_map(node: Expression) -> list[tuple[Expression, Sparse]] | None:
    left, right = node.args
    constant, argument = (right, left) if right.is_constant() else (left, right)
    if not constant.is_constant() or constant.is_complex() or max(left.ndim, right.ndim) > 2:
        return None
    if isinstance(node, cp.multiply | DivExpression) or () in (left.shape, right.shape):
        factors = read_constant(constant, node.shape)
        if isinstance(node, DivExpression):
            if constant is left or not factors.all():
                return None
            factors = 1 / factors
        return [(argument, create_broadcast(argument, node, factors))]
    values = constant.value if constant is left else constant.value.T
    matrix = sparse.csr_array(values.reshape(1, -1) if values.ndim == 1 else values, dtype=float)
    if not np.isfinite(matrix.data).all():
        return None
    if (count := argument.size // matrix.shape[1]) > 1:
        identity = sparse.eye_array(count)
        factors = (identity, matrix) if constant is left else (matrix, identity)
        matrix = sparse.csr_array(sparse.kron(*factors, format="csr"))
    return [(argument, matrix)]
