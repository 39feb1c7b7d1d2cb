"""A convex learner as a PyTorch layer. It needs the "torch" extra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from lapmcm._inputs import materialize, squeeze_columns
from lapmcm._utils import Indices, preserve_process_state
from lapmcm.derivatives import INPUT_NAMES, LayerPass, WarmStart, check_learner
from lapmcm.exceptions import NotDifferentiable
from lapmcm.graph import Graph
from lapmcm.solvers import Result

try:
    import torch
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "lapmcm.torch needs PyTorch. Install it, or install lapmcm with the extra 'torch'.",
        name="torch",
    ) from error

__all__ = ["GraphLayer"]


class GraphLayer(torch.nn.Module):
    """Fit a convex learner in the forward pass, and differentiate its optimum in the backward pass.

    Parameters
    ----------
    estimator : estimator
        LapRLS, LapSVM, LapMCM, TFMCM, either regressor, GraphClassifier or GraphRegressor, with
        convex terms. It is not changed. Its ``balance`` is not used.

    Attributes
    ----------
    result_ : Result
        The latest solve, with its status and its certified gap. It is the next solve's warm start.
    classes_ : ndarray or None
        The classes in the latest y, in the order of the output's columns.

    Notes
    -----
    The solve runs on the CPU in double precision, whatever the inputs' device and dtype. There are
    no second derivatives.

    Examples
    --------
    >>> import torch
    >>> from lapmcm import TFMCM
    >>> from lapmcm.torch import GraphLayer
    >>> X = torch.randn(40, 3, generator=torch.Generator().manual_seed(0), requires_grad=True)
    >>> y = torch.tensor([0, 1, 0, 1] + [-1] * 36)
    >>> layer = GraphLayer(TFMCM())
    >>> layer(X, y)[4:].square().mean().backward()
    >>> X.grad.shape, layer.result_.status
    (torch.Size([40, 3]), 'optimal')
    """

    def __init__(self, estimator: Any) -> None:
        super().__init__()
        check_learner(estimator)
        self.estimator = estimator
        self.result_: Result | None = None
        self.classes_: Any = None
        self._warm_start: WarmStart | None = None

    def extra_repr(self) -> str:
        """Return the estimator, for the module's ``repr``."""
        return repr(self.estimator)

    @preserve_process_state
    def forward(
        self,
        X: Any,
        y: Any,
        edge_index: Any = None,
        edge_weight: Any = None,
        params: Mapping[str, Any] | None = None,
        *,
        sample_weight: Any = None,
        node_data: Any = None,
    ) -> torch.Tensor:
        """Return the fit's values on all rows.

        Parameters
        ----------
        X : tensor of shape (n, n_features), or None
            As in the estimator's ``fit``. Without ``edge_index`` the graph is built from it, and
            the gradient also goes through the edges' weights.
        y : tensor of shape (n,) or (n, c)
            The labels, with −1 for an unlabelled row; or a regressor's targets, with NaN.
        edge_index : integer tensor of shape (2, m), optional
            Each undirected edge once, or in both directions. Self-loops are dropped. The graph is
            used as it is given, and is never thinned.
        edge_weight : tensor of shape (m,), optional
            By default 1. Of an edge's repeats the largest weight counts, and equal ones share the
            gradient. Weights that need a gradient must be positive.
        params : mapping of str to tensor, optional
            Values for the estimator's parameters, named as in ``set_params``.
        sample_weight : tensor of shape (n,), optional
        node_data : dict, optional
            As in the estimator's ``fit``. It gets no gradient.

        Returns
        -------
        tensor of shape (n,) or (n, n_columns)
            A classifier's decision values with ``balance=False``, or a regressor's predictions. It
            has the dtype and the device of the first floating-point tensor among X,
            ``edge_weight``, ``params``, ``sample_weight`` and y.

        Raises
        ------
        NotDifferentiable
            Here or in the backward pass, if a gradient that is needed does not exist.
        """
        params = dict(params or {})
        if reserved := [name for name in params if name in INPUT_NAMES]:
            raise ValueError(f"params has the key {reserved[0]!r}. Pass it as an argument instead.")
        fit_params = {"sample_weight": sample_weight, "node_data": node_data}
        if edge_index is not None:
            row_count = len(y) if X is None else np.shape(X)[0]
            edges, edge_weight = _merge_edges(edge_index, edge_weight, row_count)
            weights = np.ones(edges.shape[1]) if edge_weight is None else _convert(edge_weight)
            adjacency = sparse.coo_array((weights, edges), (row_count, row_count))
            fit_params["adjacency"] = Graph(adjacency, as_given=True)
        elif edge_weight is not None:
            raise ValueError("edge_weight needs edge_index, which lists the edges that it is for.")

        inputs = {
            "X": X,
            "edge_weight": edge_weight,
            **params,
            "sample_weight": sample_weight,
            "y": y,
        }
        tensors = {name: value for name, value in inputs.items() if torch.is_tensor(value)}
        needs_gradient = {
            name: tensor
            for name, tensor in tensors.items()
            if tensor.requires_grad and torch.is_grad_enabled()
        }
        _check_no_detached_tensor(self.estimator, params, node_data)
        values = {name: _convert(value) for name, value in params.items()}
        layer_pass = LayerPass(
            self.estimator, values, X, y, fit_params, list(needs_gradient), self._warm_start
        )
        self._warm_start = layer_pass.warm_start
        self.result_ = layer_pass.warm_start.result
        self.classes_ = layer_pass.classes

        floating = [tensor for tensor in tensors.values() if tensor.is_floating_point()]
        template = floating[0] if floating else torch.empty(0, device=_find_device(tensors))
        return _Solve.apply(layer_pass, template.detach(), *needs_gradient.values())


class _Solve(torch.autograd.Function):
    """Connects a finished forward pass to the tensors that need its gradients."""

    @staticmethod
    def forward(
        context: Any, layer_pass: LayerPass, template: torch.Tensor, *tensors: torch.Tensor
    ) -> torch.Tensor:
        context.layer_pass = layer_pass
        context.formats = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
        outputs = np.array(squeeze_columns(layer_pass.outputs), order="C")
        return torch.as_tensor(outputs).to(template.device, template.dtype)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, cotangent: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients = context.layer_pass.compute_vjp(_convert(cotangent).reshape(len(cotangent), -1))
        tensors = (
            torch.as_tensor(gradient).reshape(shape).to(device, dtype)
            for gradient, (shape, dtype, device) in zip(gradients, context.formats, strict=True)
        )
        return None, None, *tensors


def _convert(value: Any) -> Any:
    """Return a tensor as a number or a NumPy array, with floats in double precision."""
    if not torch.is_tensor(value):
        return value
    if value.ndim == 0:
        return value.item()
    return materialize(value.detach().cpu().double() if value.is_floating_point() else value)


def _find_device(tensors: Mapping[str, torch.Tensor]) -> torch.device | None:
    return next((tensor.device for tensor in tensors.values()), None)


def _merge_edges(edge_index: Any, edge_weight: Any, node_count: int) -> tuple[Indices, Any]:
    """Return the distinct edges in the order of ``Graph.edges``, and their weights."""
    pairs = np.asarray(materialize(edge_index))
    is_matrix = pairs.ndim == 2 and len(pairs) == 2 and pairs.dtype.kind in "iu"
    if not is_matrix or ((pairs < 0) | (pairs >= node_count)).any():
        raise ValueError(
            f"edge_index must have the shape (2, m), and hold integers from 0 to {node_count - 1}; "
            f"got the shape {pairs.shape}, the dtype {pairs.dtype} and {pairs.ravel()[:6]}…. "
            "Transpose a list of pairs."
        )
    lower, higher = np.sort(pairs, axis=0).astype(np.int64)
    indices = np.flatnonzero(lower != higher)
    keys, groups = np.unique((lower * node_count + higher)[indices], return_inverse=True)
    edges = np.array(np.divmod(keys, node_count))
    if edge_weight is None:
        return edges, None
    is_tensor = torch.is_tensor(edge_weight)
    weights = edge_weight if is_tensor else torch.as_tensor(np.asarray(edge_weight, float))
    if weights.shape != (pairs.shape[1],):
        raise ValueError(
            f"edge_weight has the shape {tuple(weights.shape)}. Give one weight for each of the "
            f"{pairs.shape[1]} columns of edge_index."
        )
    values = _convert(weights)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(
            f"edge_weight must be finite and non-negative; its least is {values.min()}."
        )
    merged = weights.new_zeros(len(keys)).scatter_reduce(
        0,
        torch.as_tensor(groups, device=weights.device),
        weights[torch.as_tensor(indices, device=weights.device)],
        "amax",
        include_self=False,
    )
    if merged.requires_grad and not merged.all():
        raise NotDifferentiable(
            f"edge_weight is 0 on the edge {edges[:, _convert(merged) == 0][:, 0].tolist()}, which "
            "removes the edge and its derivative. Make the weights positive, as softplus does, or "
            "leave that edge out."
        )
    return edges, merged if is_tensor else merged.numpy()


def _check_no_detached_tensor(estimator: Any, params: Mapping[str, Any], node_data: Any) -> None:
    """Raise if a tensor that needs a gradient is where it would silently get none."""
    values = {name: value for name, value in estimator.get_params().items() if name not in params}
    if isinstance(node_data, Mapping):
        values |= {f"node_data[{name!r}]": value for name, value in node_data.items()}
    for name, value in values.items():
        if torch.is_tensor(value) and value.requires_grad and torch.is_grad_enabled():
            raise NotDifferentiable(
                f"{name} is a tensor that needs a gradient, which it would not get there. Pass it "
                "as a parameter in params=, or detach it."
            )
