"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

#: An array of float64. NumPy's stubs would type the dot product of two such vectors as an array.
Floats: TypeAlias = Any
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Sparse: TypeAlias = sparse.csr_array
#: A dense or sparse matrix of floats.
Matrix: TypeAlias = Any
#: A CVXPY expression, or its value as a number or an array.
Expression: TypeAlias = Any
