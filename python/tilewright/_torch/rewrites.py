"""Other forms of the calls that PyTorch's exporter translates wrongly, or only for inference.

Each takes the arguments of the call that it replaces, and gives None where that call will do.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tilewright._errors import Error


def stop_gradient(x: Tensor) -> Tensor:
    result = torch.onnx.ops.symbolic(
        "tilewright::StopGradient", [x], dtype=x.dtype, shape=x.shape, version=1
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


def _track(running: Sequence[Tensor], now: Sequence[Tensor], momentum: Any) -> None:
    if isinstance(momentum, _Cumulative):
        momentum = 1 / momentum.norm.num_batches_tracked.to(now[0].dtype)
    for old, new in zip(running, now, strict=True):
        old.copy_(old * (1 - momentum) + stop_gradient(new) * momentum)


def _batch_norm(x: Tensor, mean: Any, variance: Any, **given: Any) -> Tensor | None:
    """ONNX's running variance is biased, and PyTorch's is not."""
    if not given["training"]:
        return None
    gain = x.new_ones(x.shape[1]) if given["weight"] is None else given["weight"]
    bias = torch.zeros_like(gain) if given["bias"] is None else given["bias"]
    y, own_mean, biased = _normalise(x, gain, bias, given["eps"])
    if mean is not None:
        count = torch.full((), x.numel() // x.shape[1], dtype=torch.float32, device=x.device)
        _track([mean, variance], [own_mean, biased * (count / (count - 1))], given["momentum"])
    return y


def _instance_norm(x: Tensor, **given: Any) -> Tensor | None:
    if not given["use_input_stats"] or given["running_mean"] is None:
        return None
    variance, mean = torch.var_mean(x, list(range(2, x.dim())))
    running = [given["running_mean"], given["running_var"]]
    _track(running, [mean.mean(0), variance.mean(0)], given["momentum"])
    return functional.instance_norm(x, weight=given["weight"], bias=given["bias"], eps=given["eps"])


def _trains(table: Tensor) -> bool:
    return bool(table.requires_grad and torch.is_grad_enabled())


def _check_embedding(_ids: Tensor, table: Tensor, **given: Any) -> None:
    if given["max_norm"] is not None or (_trains(table) and given["scale_grad_by_freq"]):
        raise Error("the exporter can't keep an embedding's max_norm or scale_grad_by_freq")


def _embedding(ids: Tensor, table: Tensor, **given: Any) -> Tensor | None:
    _check_embedding(ids, table, **given)
    if given["padding_idx"] is None or not _trains(table):
        return None
    rows = functional.embedding(ids, table)
    is_padding = (ids == given["padding_idx"] % len(table)).unsqueeze(-1)
    return torch.where(is_padding, stop_gradient(rows), rows)


def _reduced(losses: Tensor, given: dict[str, Any], count: Tensor | None = None) -> Tensor:
    reduction = given["reduction"]
    if given["size_average"] is not None or given["reduce"] is not None:
        reduction = torch.nn._reduction.legacy_get_string(given["size_average"], given["reduce"])
    if reduction == "mean":
        return losses.mean() if count is None else losses.sum() / count
    return losses.sum() if reduction == "sum" else losses


def _cross_entropy(logits: Tensor, target: Tensor, **given: Any) -> Tensor | None:
    """The exporter drops the smoothing, and takes only class indices."""
    smoothing, weight = given["label_smoothing"], given["weight"]
    if not smoothing and not target.is_floating_point():
        return None
    axis = min(1, logits.dim() - 1)
    terms = -logits.log_softmax(axis).movedim(axis, -1)
    terms = terms if weight is None else terms * weight
    evenly = smoothing * terms.mean(-1)
    if target.is_floating_point():
        return _reduced(
            (1 - smoothing) * (terms * target.movedim(axis, -1)).sum(-1) + evenly, given
        )
    counts = target != given["ignore_index"]
    labels = torch.where(counts, target, 0)
    losses = (1 - smoothing) * terms.gather(-1, labels.unsqueeze(-1)).squeeze(-1) + evenly
    shares = counts.to(terms.dtype) * (1 if weight is None else weight[labels])
    return _reduced(torch.where(counts, losses, 0), given, shares.sum())


def _log_sigmoid(input: Tensor) -> Tensor:
    """The exporter's logarithm of a sigmoid overflows."""
    return -functional.softplus(-input)


def _binary_cross_entropy(logits: Tensor, target: Tensor, **given: Any) -> Tensor:
    positive = target if given["pos_weight"] is None else target * given["pos_weight"]
    losses = -positive * _log_sigmoid(logits) - (1 - target) * _log_sigmoid(-logits)
    return _reduced(losses if given["weight"] is None else losses * given["weight"], given)


def _average_pool(pool: Callable[..., Tensor], axes: int) -> Callable[..., Tensor | None]:
    def rewrite(
        input: Tensor,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor | None:
        if divisor_override is None:
            return None
        if ceil_mode:
            raise Error("the exporter can't keep a pool's divisor_override with ceil_mode")
        # One number stands for all axes, also in a tuple, which the exporter misreads.
        kernel, steps, pads = (
            np.broadcast_to(one, axes).tolist()
            for one in (kernel_size, stride or kernel_size, padding)
        )
        return pool(input, kernel, steps, pads) * (int(np.prod(kernel)) / divisor_override)

    return rewrite


def _tensor(data: Any, dtype: Any = None, **_: Any) -> Tensor | None:
    """The exporter can't trace a copy of a tensor by this name."""
    return stop_gradient(data).to(dtype or data.dtype) if isinstance(data, Tensor) else None


# PyTorch's functions in Python hand a mode all of their arguments, the optional ones by name.
REWRITES: dict[Any, Callable[..., Tensor | None]] = {
    functional.avg_pool2d: _average_pool(functional.avg_pool2d, 2),
    functional.avg_pool3d: _average_pool(functional.avg_pool3d, 3),
    functional.batch_norm: _batch_norm,
    functional.binary_cross_entropy_with_logits: _binary_cross_entropy,
    functional.cross_entropy: _cross_entropy,
    functional.embedding: _embedding,
    functional.embedding_bag: _check_embedding,
    functional.instance_norm: _instance_norm,
    functional.logsigmoid: _log_sigmoid,
    torch.tensor: _tensor,
}
