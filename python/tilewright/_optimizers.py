"""The optimizers, with PyTorch's argument names.

A number is changeable: `set_optimizer` takes another with no compile. `Const(x)` and
omitted arguments are compiled in. The defaults, which are PyTorch's, and the ranges are
the extension's.
"""

import numbers
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tilewright._errors import Error


@dataclass(frozen=True)
class Const:
    """A value that is compiled in. A constant zero costs neither cycles nor state."""

    value: float


Number = float | Const
Betas = Sequence[Number]

_Setting = tuple[str, float, bool, str]
_ClipGroup = tuple[float, bool, list[str]]


@dataclass(frozen=True)
class ClipNorm:
    """Scales gradients by max_norm / max(max_norm, their joint norm).

    `tensors` has names or globs of weights. By default it is all of them.
    """

    max_norm: Number
    tensors: str | Sequence[str] | None = None


def _number(name: str, value: object) -> tuple[float, bool]:
    """Gives the number, and whether it is constant."""
    plain = value.value if isinstance(value, Const) else value
    if isinstance(plain, numbers.Real | np.bool_):
        try:
            return float(plain), isinstance(value, Const)
        except OverflowError:
            raise Error(f"{name} is too large for a float") from None
    raise Error(f"{name} must be a number or a tw.Const of one, not {value!r}")


def _settings(arguments: Mapping[str, object], tensor: str) -> Iterator[_Setting]:
    for name, value in arguments.items():
        if value is None:
            continue
        if name != "betas":
            yield (name, *_number(name, value), tensor)
        elif isinstance(value, Sequence) and len(value) == 2:
            yield ("beta1", *_number("betas[0]", value[0]), tensor)
            yield ("beta2", *_number("betas[1]", value[1]), tensor)
        else:
            raise Error(f"betas must be a pair, each a number or a tw.Const, not {value!r}")


def _are_names(names: object) -> bool:
    return isinstance(names, Sequence) and all(isinstance(n, str) and n for n in names)


def _clip_group(clip: object) -> _ClipGroup:
    if not isinstance(clip, ClipNorm):
        raise Error(f"a list given as clip_norm must hold tw.ClipNorm, not {clip!r}")
    tensors = [clip.tensors] if isinstance(clip.tensors, str) else clip.tensors
    if tensors is not None and not (_are_names(tensors) and tensors):
        raise Error(f"ClipNorm's tensors must be one or more names or globs, not {tensors!r}")
    return (*_number("max_norm", clip.max_norm), list(tensors or []))


@dataclass(frozen=True, kw_only=True)
class Optimizer:
    """What every optimizer takes.

    `per_tensor` overrides arguments for single weights, as in {"fc.bias": {"lr": 0.2}}.
    `clip_norm` is the greatest joint norm of all the gradients, or a list of ClipNorm.
    """

    maximize: bool | None = None
    per_tensor: Mapping[str, Mapping[str, Any]] | None = None
    clip_norm: Number | ClipNorm | Sequence[ClipNorm] | None = None

    def __post_init__(self) -> None:
        self._spec()  # Refuses a wrong type where it is written.

    def _spec(self) -> tuple[str, list[_Setting], list[_ClipGroup]]:
        """Gives the fields of the C++ OptimizerSpec: (kind, settings, clip_groups).

        A setting is (name, value, is_constant, tensor), where the tensor "" means every
        weight. A clip group is (max_norm, is_constant, tensors), where [] means all.
        """
        arguments = {field.name: getattr(self, field.name) for field in fields(self)}
        overrides, clips = arguments.pop("per_tensor"), arguments.pop("clip_norm")
        settings = list(_settings(arguments, ""))
        if not isinstance(overrides, Mapping | None):
            raise Error(f"per_tensor must be a dict by the weights' names, not {overrides!r}")
        for tensor, own in (overrides or {}).items():
            if not (isinstance(own, Mapping) and _are_names([tensor, *own])):
                raise Error(
                    f'per_tensor is written as in "fc.bias": {{"lr": 0.2}}, not {tensor!r}: {own!r}'
                )
            settings += _settings(own, tensor)
        if clips is None:
            clips = []
        elif not isinstance(clips, list | tuple):
            clips = [clips if isinstance(clips, ClipNorm) else ClipNorm(clips)]
        # A user's subclass is of the kind that it derives from.
        kind = next(base for base in type(self).__mro__ if base.__module__ == __name__)
        return kind.__name__.lower(), settings, [_clip_group(clip) for clip in clips]


@dataclass(frozen=True)
class SGD(Optimizer):
    """As torch.optim.SGD."""

    lr: Number | None = None
    momentum: Number | None = None
    dampening: Number | None = None
    weight_decay: Number | None = None
    nesterov: bool | None = None


@dataclass(frozen=True)
class _WithMoments(Optimizer):
    lr: Number | None = None
    betas: Betas | None = None
    eps: Number | None = None
    weight_decay: Number | None = None


@dataclass(frozen=True)
class Adam(_WithMoments):
    """As torch.optim.Adam."""

    amsgrad: bool | None = None
    decoupled_weight_decay: bool | None = None


@dataclass(frozen=True)
class AdamW(_WithMoments):
    """As torch.optim.AdamW."""

    amsgrad: bool | None = None


@dataclass(frozen=True)
class AdaMax(_WithMoments):
    """As torch.optim.Adamax."""


@dataclass(frozen=True)
class Lamb(_WithMoments):
    """Steps by lr * min(|w|, max_weight_norm) / |x| * x, where x is AdamW's direction.

    The ratio is 1 where either norm is 0. The defaults are AdamW's, with no limit on |w|.
    """

    amsgrad: bool | None = None
    max_weight_norm: Number | None = None


@dataclass(frozen=True)
class AdaGrad(Optimizer):
    """As torch.optim.Adagrad. `initial_accumulator_value` is always constant."""

    lr: Number | None = None
    lr_decay: Number | None = None
    weight_decay: Number | None = None
    initial_accumulator_value: Number | None = None
    eps: Number | None = None


@dataclass(frozen=True)
class RMSProp(Optimizer):
    """As torch.optim.RMSprop."""

    lr: Number | None = None
    alpha: Number | None = None
    eps: Number | None = None
    weight_decay: Number | None = None
    momentum: Number | None = None
    centered: bool | None = None


@dataclass(frozen=True)
class AdaDelta(Optimizer):
    """As torch.optim.Adadelta."""

    lr: Number | None = None
    rho: Number | None = None
    eps: Number | None = None
    weight_decay: Number | None = None
