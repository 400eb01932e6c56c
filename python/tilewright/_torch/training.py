"""Reads PyTorch's losses and optimizers, and writes trained weights back to a module."""

import dataclasses
import fnmatch
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from tilewright import _optimizers as ours
from tilewright._errors import Error
from tilewright._torch.export import Exported, unwrapped
from tilewright._torch.tensors import to_tensor
from tilewright._training_options import CrossEntropy, MeanSquaredError

_KINDS: dict[Any, type[ours.Optimizer]] = {
    torch.optim.SGD: ours.SGD,
    torch.optim.Adam: ours.Adam,
    torch.optim.AdamW: ours.AdamW,
    torch.optim.Adamax: ours.AdaMax,
    torch.optim.Adagrad: ours.AdaGrad,
    torch.optim.RMSprop: ours.RMSProp,
    torch.optim.Adadelta: ours.AdaDelta,
}
# A zero that is compiled in saves their state or their cycles.
_FREE_AT_ZERO = ("momentum", "dampening", "weight_decay", "lr_decay")


def loss_of(loss: torch.nn.Module, output: str) -> CrossEntropy | MeanSquaredError:
    if getattr(loss, "reduction", None) == "mean":
        if type(loss) is torch.nn.MSELoss:
            return MeanSquaredError(output)
        if (
            type(loss) is torch.nn.CrossEntropyLoss
            and loss.weight is None
            and not loss.label_smoothing
        ):
            return CrossEntropy(output, ignore_index=loss.ignore_index, axis=1)
    raise Error(
        f"the loss {loss} is neither a plain mean CrossEntropyLoss nor MSELoss. "
        "Compute it in the module's forward, and give the name of that output"
    )


def trained_names(
    exported: Exported, optimizer: object, patterns: Sequence[str] | None
) -> list[str]:
    """The parameters that PyTorch would update, or those of them that match `patterns`."""
    named = dict(exported.module.named_parameters())
    names = [] if patterns is not None else list(named)
    for pattern in patterns or []:
        matches = [pattern] if pattern in named else fnmatch.filter(named, pattern)
        if not matches:
            raise Error(f"no parameter of the module matches {pattern!r}")
        names += matches
    names = [name for name in names if named[name].requires_grad]
    if isinstance(optimizer, torch.optim.Optimizer):
        held = {id(value) for group in optimizer.param_groups for value in group["params"]}
        foreign = len(held - set(map(id, named.values())))
        if foreign == len(held):
            raise Error("the optimizer has none of this module's parameters")
        if foreign:
            warnings.warn(
                f"{foreign} of the optimizer's parameters are not the module's, and don't train",
                stacklevel=4,
            )
        names = [name for name in names if id(named[name]) in held]
    for name in names:
        if named[name]._backward_hooks or named[name]._post_accumulate_grad_hooks:
            raise Error(f"{name!r} has a hook on its gradient, which the exporter can't keep")
    return [name for name in dict.fromkeys(names) if name in exported.weights]


def catch_up(scheduler: Any, steps: int) -> None:
    """Brings a scheduler to where it is after so many steps."""
    done = getattr(scheduler, "last_epoch", None)
    if done is None or done > steps:
        warnings.warn(
            f"the checkpoint is of step {steps}. Put the scheduler there with its load_state_dict",
            stacklevel=3,
        )
        return
    for _ in range(steps - done):
        scheduler.step()


class Groups:
    """A torch.optim optimizer, whose groups are read anew whenever a scheduler may have acted."""

    def __init__(
        self,
        optimizer: Any,
        module: torch.nn.Module,
        trained: Collection[str],
        frozen: Sequence[str],
    ) -> None:
        if type(optimizer) not in _KINDS:
            known = ", ".join(kind.__name__ for kind in _KINDS)
            raise Error(
                f"the optimizer {type(optimizer).__name__} is none of torch.optim's {known}"
            )
        if any(float(state.get("step", 1)) > 0 for state in optimizer.state.values() if state):
            warnings.warn("the optimizer has taken steps, but its state starts anew", stacklevel=4)
        self._optimizer = optimizer
        self._names = {
            id(x): name
            for name, x in module.named_parameters()
            if name in trained and not any(fnmatch.fnmatchcase(name, glob) for glob in frozen)
        }
        self._constant = [
            {key for key in _FREE_AT_ZERO if group.get(key) == 0}
            for group in optimizer.param_groups
        ]

    def read(self, clip_norm: Any) -> ours.Optimizer:
        kind, groups = _KINDS[type(self._optimizer)], self._optimizer.param_groups
        if len(groups) != len(self._constant):
            raise Error("the optimizer has a new parameter group, which needs a new session")

        def plain(value: Any) -> Any:
            if isinstance(value, tuple | list):
                return [plain(one) for one in value]
            return value.item() if isinstance(value, torch.Tensor) else value

        keys = [field.name for field in dataclasses.fields(kind)]
        # Adagrad ignores a group's own value of this.
        if (start := "initial_accumulator_value") in keys:
            groups = [group | {start: self._optimizer.defaults[start]} for group in groups]
        settings: list[dict[str, Any]] = [
            {
                key: ours.Const(plain(group[key])) if key in constant else plain(group[key])
                for key in keys
                if key in group
            }
            for group, constant in zip(groups, self._constant, strict=True)
        ]
        per_tensor = {
            self._names[id(value)]: own
            for group, own in zip(groups[1:], settings[1:], strict=True)
            for value in group["params"]
            if id(value) in self._names
        }
        return kind(**settings[0], per_tensor=per_tensor, clip_norm=clip_norm)

    def check_scheduler(self, scheduler: Any) -> None:
        if getattr(scheduler, "optimizer", None) is not self._optimizer:
            raise Error("the scheduler must be one of this optimizer's")
        if isinstance(scheduler, torch.optim.lr_scheduler.ReduceLROnPlateau):
            raise Error(
                "ReduceLROnPlateau needs a metric. Leave it out, and call its step yourself"
            )

    def note_step(self) -> None:
        """A scheduler warns if its optimizer seems never to have stepped."""
        self._optimizer._opt_called = True


def copy_to(module: object, weights: Mapping[str, NDArray[Any]]) -> None:
    """Changes nothing unless the module has all of them."""
    if not isinstance(module, torch.nn.Module):
        raise Error(f"copy_to takes a torch.nn.Module, not {type(module).__name__}")
    own = state_of(unwrapped(module))
    for name, array in weights.items():
        if name not in own:
            raise Error(f"the module has no parameter or buffer {name!r}")
        if own[name].is_meta:
            raise Error(f"the module's {name!r} is on the meta device")
        if own[name].shape != array.shape:
            raise Error(
                f"the module's {name!r} is {list(own[name].shape)}, not {list(array.shape)}"
            )
    with torch.no_grad():
        for name, array in weights.items():
            own[name].copy_(to_tensor(array))


def state_of(module: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters(remove_duplicate=False)) | dict(
        module.named_buffers(remove_duplicate=False)
    )
