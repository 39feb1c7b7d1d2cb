"""Lazy frames and PyTorch tensors, converted to containers that NumPy and scikit-learn read."""

from typing import Any

import narwhals.stable.v2 as nw
from scipy import sparse


def materialize(value: Any) -> Any:
    """Return a lazy frame collected, and a tensor as an array or a sparse matrix.

    Tensors in a list or a tuple are converted too. Any other value is returned as it is.
    """
    if _is_tensor(value):
        return _convert_tensor(value)
    if type(value) in (list, tuple):
        has_tensors = any(map(_is_tensor, value))
        return type(value)(map(materialize, value)) if has_tensors else value
    if hasattr(value, "collect"):
        frame = nw.from_native(value, pass_through=True)
        return frame.collect().to_native() if isinstance(frame, nw.LazyFrame) else value
    return value


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "detach") and hasattr(value, "layout")


def _convert_tensor(tensor: Any) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() < 4:
        tensor = tensor.float()  # NumPy has no bfloat16, and SciPy no sparse float16.
    if "sparse" not in str(tensor.layout) or tensor.ndim != 2 or tensor.dense_dim() > 0:
        return tensor.to_dense().numpy(force=True)[()]
    # Unlike indices() and values(), these keep repeated entries, which may be parallel edges.
    entries = tensor.to_sparse_coo()
    indices = entries._indices().numpy()  # noqa: SLF001
    values = entries._values().numpy()  # noqa: SLF001
    return sparse.coo_array((values, tuple(indices)), shape=tuple(tensor.shape))
