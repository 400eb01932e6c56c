"""One conv or matmul by itself: its plans, cycles and memory."""

from collections.abc import Iterable, Sequence
from typing import Literal, Unpack

from tilewright import _core
from tilewright._errors import Report, parse_report
from tilewright._options import Options, count, to_core

Sizes = int | Sequence[int]
Remote = Literal["none", "weights", "all"]


def _sizes(name: str, sizes: Sizes, length: int) -> list[int]:
    listed = list(sizes) if isinstance(sizes, Iterable) else [sizes] * length
    return [count(f"each size in {name}", size) for size in listed]


def plan_conv(
    *,
    batch: int = 1,
    in_channels: int,
    out_channels: int,
    field: Sizes,
    kernel: Sizes = 1,
    stride: Sizes = 1,
    pads: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    training: bool = False,
    remote: Remote = "none",
    **options: Unpack[Options],
) -> Report:
    """The report of one conv whose operands are already where it wants them.

    Channels are totals, and `pads` are in ONNX's order. One number stands for every axis, of
    which there are two unless `field` says otherwise. `training` adds both gradients and an SGD
    update. `remote` says what starts in remote memory instead, and with "all" the result ends
    there.
    """
    shape = _sizes("field", field, 2)
    counts = {
        "batch": batch,
        "in_channels": in_channels,
        "out_channels": out_channels,
        "groups": groups,
    }
    sizes = [
        [count(name, value) for name, value in counts.items()],
        shape,
        _sizes("kernel", kernel, len(shape)),
        _sizes("stride", stride, len(shape)),
        _sizes("dilation", dilation, len(shape)),
        _sizes("pads", pads, 2 * len(shape)),
    ]
    return parse_report(_core.plan_conv(sizes, str(remote), bool(training), to_core(options)))


def plan_matmul(
    m: int,
    k: int,
    n: int,
    *,
    groups: int = 1,
    training: bool = False,
    remote: Remote = "none",
    **options: Unpack[Options],
) -> Report:
    """The same for an input [groups, m, k] times weights [groups, k, n]."""
    sizes = count("m", m), count("k", k), count("n", n), count("groups", groups)
    return parse_report(_core.plan_matmul(*sizes, str(remote), bool(training), to_core(options)))
