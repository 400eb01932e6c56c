"""Keeps what PyTorch's exporter would lose of training, while it traces a module.

The exporter drops `detach`, `no_grad` and an embedding's `padding_idx`, and gives batch norm the
biased running variance of ONNX. So those calls are rewritten with two ops that it does keep.
"""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.nn import functional
from torch.utils import _pytree

from tilewright._errors import Error

Tensor = torch.Tensor
STOP_GRADIENT = "StopGradient"


def stop_gradient(x: Tensor) -> Tensor:
    result = torch.onnx.ops.symbolic(
        f"tilewright::{STOP_GRADIENT}", [x], dtype=x.dtype, shape=x.shape, version=1
    )
    return result.detach().to(x.device)


def _normalise(x: Tensor, gain: Tensor, bias: Tensor, eps: float) -> Sequence[Tensor]:
    """Also gives the batch's mean and biased variance: the new statistics, at no momentum."""
    zeros = torch.zeros_like(gain)
    results = torch.onnx.ops.symbolic_multi_out(
        "BatchNormalization",
        [x, gain, bias, zeros, zeros],
        {"epsilon": float(eps), "momentum": 0.0, "training_mode": 1},
        dtypes=[x.dtype, gain.dtype, gain.dtype],
        shapes=[x.shape, gain.shape, gain.shape],
    )
    return [result.to(x.device) for result in results]


class _Cumulative(float):
    """Stands for a batch norm's `momentum=None`, which would read its count as a Python number."""

    norm: torch.nn.Module


@contextlib.contextmanager
def traceable_momenta(module: torch.nn.Module) -> Iterator[None]:
    norms = [
        one
        for one in module.modules()
        if isinstance(one, torch.nn.modules.batchnorm._BatchNorm) and one.momentum is None
    ]
    for norm in norms:
        norm.momentum = _Cumulative()
        norm.momentum.norm = norm
    try:
        yield
    finally:
        for norm in norms:
            norm.momentum = None


def _track(given: Mapping[str, Any], mean: Tensor, variance: Tensor) -> None:
    momentum = given["momentum"]
    if isinstance(momentum, _Cumulative):
        momentum = 1 / momentum.norm.num_batches_tracked.to(mean.dtype)
    for running, now in ((given["running_mean"], mean), (given["running_var"], variance)):
        running.copy_(running * (1 - momentum) + stop_gradient(now) * momentum)


def _batch_norm(given: Mapping[str, Any]) -> Tensor | None:
    if not given["training"]:
        return None
    x, gain, bias = given["input"], given["weight"], given["bias"]
    gain = x.new_ones(x.shape[1]) if gain is None else gain
    y, mean, variance = _normalise(
        x, gain, torch.zeros_like(gain) if bias is None else bias, given["eps"]
    )
    if given["running_mean"] is not None:
        count = torch.full((), x.numel() // x.shape[1], dtype=torch.float32, device=x.device)
        _track(given, mean, variance * (count / (count - 1)))
    return y


def _instance_norm(given: Mapping[str, Any]) -> Tensor | None:
    if not given["use_input_stats"] or given["running_mean"] is None:
        return None
    x = given["input"]
    variance, mean = torch.var_mean(x, list(range(2, x.dim())))
    _track(given, mean.mean(0), variance.mean(0))
    return functional.instance_norm(x, weight=given["weight"], bias=given["bias"], eps=given["eps"])


def _embedding(given: Mapping[str, Any]) -> Tensor | None:
    if given["max_norm"] is not None or given["scale_grad_by_freq"]:
        raise Error("an embedding with max_norm or scale_grad_by_freq can't be trained")
    ids, table, padding = given["input"], given["weight"], given["padding_idx"]
    if padding is None or not table.requires_grad:
        return None
    rows = functional.embedding(ids, table)
    return torch.where((ids == padding % len(table)).unsqueeze(-1), stop_gradient(rows), rows)


# Each gives None where the plain call will do.
_REWRITES: dict[Any, Callable[[Mapping[str, Any]], Tensor | None]] = {
    functional.batch_norm: _batch_norm,
    functional.instance_norm: _instance_norm,
    functional.embedding: _embedding,
}


_DETACHES = (Tensor.detach, torch.detach, Tensor.data.__get__)


def _is_in_place(function: Any) -> bool:
    name = getattr(function, "__name__", "")
    operators = ("setitem", "iadd", "isub", "imul", "itruediv", "idiv", "ipow", "set")
    return name.strip("_") in operators or (name.endswith("_") and not name.startswith("_"))


class KeepTraining(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Without `gradients`, it keeps only the updates of running statistics."""

    def __init__(self, module: torch.nn.Module, gradients: bool) -> None:
        super().__init__()
        self._gradients = gradients
        self._buffers = {id(buffer) for buffer in module.buffers()}
        # By id: the parameters, and what stands for them without a gradient.
        self._weights = {id(value): (name, value) for name, value in module.named_parameters()}

    def _weight_of(self, x: Tensor) -> tuple[str, Tensor] | None:
        return self._weights.get(id(x)) or self._weights.get(id(x._base))

    def _stopped(self, x: Tensor) -> Tensor:
        # A buffer stays itself, so that writing to a view of it updates it.
        if not x.is_floating_point() or {id(x), id(x._base)} & self._buffers:
            return x
        stopped = stop_gradient(x)
        if weight := self._weight_of(x):
            self._weights[id(stopped)] = weight[0], stopped
        return stopped

    def _refuse_the_untrainable(self, function: Any, args: Sequence[Any]) -> None:
        if not args or not isinstance(args[0], Tensor):
            return
        if _is_in_place(function) and (weight := self._weight_of(args[0])):
            raise Error(
                f'forward changes the parameter "{weight[0]}", which only the optimizer may'
            )
        if function is Tensor.register_hook:
            raise Error("forward registers a hook on a gradient, which the exporter can't keep")
        # Only a Function's forward turns both kinds of autograd off.
        if not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
            raise Error(
                "forward calls a torch.autograd.Function, whose backward the exporter can't keep. "
                "Write it with detach, as in x + (x.round() - x).detach()"
            )

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if self._gradients:
            self._refuse_the_untrainable(function, args)
            if function in _DETACHES:
                return self._stopped(args[0])
            if function is Tensor.detach_:
                return args[0].copy_(self._stopped(args[0]))
            if not torch.is_grad_enabled() and getattr(function, "__name__", "") != "__get__":
                kept = 1 if _is_in_place(function) else 0
                rest, kwargs = _pytree.tree_map_only(Tensor, self._stopped, (args[kept:], kwargs))
                args = (*args[:kept], *rest)
        rewrite = _REWRITES.get(function)
        if rewrite and (self._gradients or rewrite is not _embedding):
            given = inspect.signature(function).bind(*args, **kwargs)
            given.apply_defaults()
            if (result := rewrite(given.arguments)) is not None:
                return result
        return function(*args, **kwargs)
