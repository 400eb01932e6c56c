"""Loads a model for training. A module brings what trains, and may bring PyTorch's optimizer."""

import dataclasses
import math
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from tilewright import _core
from tilewright._errors import Error
from tilewright._model import Loaded, ModelLike, is_module, load
from tilewright._optimizers import Optimizer
from tilewright._options import Options
from tilewright._training_options import (
    CrossEntropy,
    Loss,
    MeanSquaredError,
    OptionsWithTraining,
    patterns,
    split,
)

if TYPE_CHECKING:
    from tilewright._torch.training import Groups

# PyTorch's own, too.
LossLike = Loss | Any
OptimizerLike = Optimizer | Any


def _prediction_of(loss: LossLike) -> str | None:
    match loss:
        case CrossEntropy(str(name)) | MeanSquaredError(str(name)) | str(name):
            return name
    return None


@dataclass
class TrainingSetup:
    loaded: Loaded
    loss: Loss | None
    groups: "Groups | None"
    training: _core.TrainingOptions
    common: Options
    micro_batches: int  # In one step.


def set_up(
    model: ModelLike,
    loss: LossLike,
    optimizer: OptimizerLike,
    options: OptionsWithTraining,
    *,
    to_estimate: bool = False,
) -> TrainingSetup:
    options = options.copy()
    clip_norm = options.pop("clip_norm", None)
    # A module's mode is settled by its export.
    mode = options.get("training_mode")
    if is_module(model) and isinstance(mode, bool):
        del options["training_mode"]
    loaded = load(
        model,
        options,
        to_estimate=to_estimate,
        mode=mode if isinstance(mode, bool) else None,
        gradients=True,
        lone_output=_prediction_of(loss),
    )
    is_torchs = "torch" in sys.modules and isinstance(
        optimizer, sys.modules["torch"].optim.Optimizer
    )
    groups = None
    if loaded.exported is not None or is_module(loss):
        from tilewright._torch import training

        if is_module(loss):
            loss = training.loss_of(loss, loaded.model.outputs()[0].name)
        if loaded.exported is not None:
            names = training.trained_names(
                loaded.exported, optimizer, patterns(options.get("trainable"))
            )
            options["trainable"] = names
            if is_torchs:
                frozen = patterns(options.get("frozen")) or []
                groups = training.Groups(optimizer, loaded.exported.module, names, frozen)
                optimizer = groups.read(clip_norm)
    if is_torchs and groups is None:
        raise Error("an optimizer of torch.optim needs the module whose parameters it has")
    if groups is None and clip_norm is not None:
        if not isinstance(optimizer, Optimizer) or optimizer.clip_norm is not None:
            raise Error("clip_norm needs an optimizer that has none of its own")
        optimizer = dataclasses.replace(optimizer, clip_norm=clip_norm)
    core, common = split(loaded.model, loss, optimizer, options)
    counts = (options.get(name, 1) for name in ("batches_per_step", "accumulation", "replicas"))
    return TrainingSetup(loaded, loss, groups, core, common, math.prod(cast(Iterable[int], counts)))
