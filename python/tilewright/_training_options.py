"""Losses, anchors and the other options of training."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tilewright import _core
from tilewright._errors import Error
from tilewright._model import ModelOptions
from tilewright._optimizers import SGD, ClipNorm, Number, Optimizer
from tilewright._options import FloatType, check_options, count, number


@dataclass(frozen=True)
class CrossEntropy:
    """The mean of -log softmax(logits)[label] over the labels that aren't ignored.

    `axis` holds the classes. By default it is the one that the labels lack: 1 or the last.
    """

    logits: str
    labels: str = "labels"
    ignore_index: int = -100
    axis: int | None = None


@dataclass(frozen=True)
class MeanSquaredError:
    output: str
    targets: str = "targets"


# A string names a tensor of the model that has one element.
Loss = CrossEntropy | MeanSquaredError | str


@dataclass(frozen=True)
class All:
    """Anchors every micro-batch."""


@dataclass(frozen=True)
class Final:
    """Anchors the last micro-batch."""


@dataclass(frozen=True)
class Sum:
    """Anchors the sum over the step's micro-batches, in fp32."""


@dataclass(frozen=True)
class EveryN:
    """Anchors the last batch of each n, where n divides batches_per_step."""

    n: int


Anchor = All | Final | Sum | EveryN
# In the order of the extension's kinds.
_ANCHOR_KINDS = (All, Final, Sum, EveryN)


@dataclass(frozen=True)
class AutoLossScale:
    """Halves on overflow, which skips that update, and doubles after a run of clean updates."""

    initial: float = 65536
    growth_interval: int = 2000


LossScale = AutoLossScale | Literal["auto"] | float


def grad(tensor: str) -> str:
    """The name by which an anchor asks for the loss's gradient of a tensor."""
    return _core.gradient_name(tensor)


class OptionsWithTraining(ModelOptions, total=False):
    """docs/training.md says what each means."""

    anchors: Mapping[str, Anchor] | None
    batches_per_step: int
    accumulation: int
    replicas: int
    shard_optimizer: bool
    trainable: str | Sequence[str] | None
    frozen: str | Sequence[str] | None
    training_mode: bool | None
    loss_scale: LossScale | None
    optimizer_state: FloatType | None
    master_weights: bool
    stochastic_rounding: bool
    clip_norm: Number | ClipNorm | Sequence[ClipNorm] | None


def optimizer_to_core(optimizer: Optimizer) -> _core.OptimizerSpec:
    if not isinstance(optimizer, Optimizer):
        raise Error(f"the optimizer must be one such as tw.SGD(lr=0.1), not {optimizer!r}")
    return _core.make_optimizer(*optimizer._spec())


def _loss_to_core(model: _core.Model, loss: Loss | None) -> _core.Loss:
    match loss:
        case None:
            return _core.default_loss(model)
        case str():
            return _core.model_loss(loss)
        case MeanSquaredError(str(output), str(targets)):
            return _core.mean_squared_error(output, targets)
        case CrossEntropy(str(logits), str(labels), ignored, axis):
            least = -(2**63)
            return _core.cross_entropy(
                logits,
                labels,
                count("ignore_index", ignored, least),
                None if axis is None else count("axis", axis, least),
            )
    raise Error(
        f"the loss must be a tw.CrossEntropy, a tw.MeanSquaredError or a name, not {loss!r}"
    )


def _anchor_to_core(name: str, anchor: Anchor) -> tuple[int, int]:
    if not isinstance(name, str) or type(anchor) not in _ANCHOR_KINDS:
        raise Error(f'an anchor is written as in "logits": tw.All(), not {name!r}: {anchor!r}')
    every = count("EveryN's n", anchor.n, least=1) if isinstance(anchor, EveryN) else 1
    return _ANCHOR_KINDS.index(type(anchor)), every


def _loss_scale_to_core(scale: LossScale | None) -> _core.LossScaling | None:
    match scale:
        case None:
            return None
        case "auto":
            return _loss_scale_to_core(AutoLossScale())
        case AutoLossScale(initial, interval):
            return _core.automatic_loss_scale(
                number("the initial loss scale", initial), count("growth_interval", interval, 1)
            )
    return _core.fixed_loss_scale(number('a loss_scale other than "auto"', scale))


def patterns(value: str | Sequence[str] | None) -> list[str] | None:
    if value is None:
        return None
    if not isinstance(value, Iterable):
        raise Error(f"trainable and frozen take names or globs, not {value!r}")
    return [value] if isinstance(value, str) else [str(pattern) for pattern in value]


def split(
    model: _core.Model, loss: Loss | None, optimizer: Optimizer | None, options: OptionsWithTraining
) -> tuple[_core.TrainingOptions, Any]:
    """Gives the training options for the extension, and the options that are left."""
    check_options(options, OptionsWithTraining.__annotations__)
    rest: dict[str, Any] = dict(options)
    mode, anchors = rest.pop("training_mode", None), rest.pop("anchors", None) or {}
    if not isinstance(mode, bool | None):
        raise Error(f"training_mode must be True, False or None, not {mode!r}")
    if not isinstance(anchors, Mapping):
        raise Error(f'anchors is written as in {{"logits": tw.All()}}, not {anchors!r}')
    training = _core.make_training_options(
        _loss_to_core(model, loss),
        optimizer_to_core(SGD(lr=0.01) if optimizer is None else optimizer),
        {name: _anchor_to_core(name, kind) for name, kind in anchors.items()},
        count("batches_per_step", rest.pop("batches_per_step", 1), least=1),
        count("accumulation", rest.pop("accumulation", 1), least=1),
        count("seed", rest.pop("seed", 0), bits=64),
        patterns(rest.pop("trainable", None)),
        patterns(rest.pop("frozen", None)) or [],
        mode,
        _loss_scale_to_core(rest.pop("loss_scale", None)),
        rest.pop("optimizer_state", None) or "",
        bool(rest.pop("master_weights", True)),
        bool(rest.pop("stochastic_rounding", False)),
        count("replicas", rest.pop("replicas", 1), least=1),
        bool(rest.pop("shard_optimizer", False)),
    )
    return training, rest
