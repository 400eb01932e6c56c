"""Keeps what PyTorch's exporter would lose, while it traces a module.

The exporter drops `detach` and `no_grad`. So a tensor that goes through either is replaced by a
copy that passes no gradient, and a write to that copy is carried back to the tensor.
"""

import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree

from tilewright._errors import Error
from tilewright._torch.rewrites import REWRITES, stop_gradient


def python_state(module: torch.nn.Module, with_buffers: bool) -> dict[str, Any]:
    """What `forward` may change that an exported model won't, by a description of each."""
    state: dict[str, Any] = {
        f'the attribute "{f"{path}.{name}".lstrip(".")}"': repr(value)  # As NaN != NaN.
        for path, one in module.named_modules()
        for name, value in vars(one).items()
        if isinstance(value, int | float)
    }
    state["Python's random numbers"] = random.getstate()
    state["numpy's random numbers"] = pickle.dumps(np.random.get_state())  # noqa: NPY002
    for name, buffer in module.named_buffers() if with_buffers else ():
        state[f'the buffer "{name}"'] = id(buffer), buffer.is_inference() or buffer._version
    return state


@dataclass
class _Copy:
    value: Tensor
    source: Tensor
    version: int


def _root(x: Tensor) -> Tensor:
    return x if x._base is None else x._base


class Tracing(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Applies the rewrites and, with `gradients`, keeps their paths."""

    def __init__(self, module: torch.nn.Module, gradients: bool) -> None:
        super().__init__()
        self._gradients = gradients
        self._weights = {
            name: (x, x._version) for name, x in module.named_parameters() if gradients
        }
        self._copies: dict[int, _Copy] = {}
        for name, one in module.named_modules() if gradients else ():
            if one._backward_hooks or one._backward_pre_hooks:
                raise Error(f'the module "{name}" has a backward hook, which the exporter drops')

    def _stopped(self, x: Tensor) -> Tensor:
        if not x.requires_grad:
            return x
        value = stop_gradient(x)
        self._copies[id(value)] = _Copy(value, x, value._version)
        return value

    def _overwrite(self, x: Tensor, values: Tensor) -> None:
        """Changes the values of x, and leaves its gradient's path as it is."""
        with torch.no_grad():
            x.copy_(values + (x - stop_gradient(x)) if x.requires_grad else values)

    def _carry_back(self, arguments: Any) -> None:
        for x in _pytree.tree_leaves(arguments):
            copy = self._copies.get(id(_root(x))) if isinstance(x, Tensor) else None
            if copy is not None and copy.value._version != copy.version:
                self._overwrite(copy.source, copy.value)
                copy.version = copy.value._version

    def _refuse_the_untrainable(self, function: Any) -> None:
        if function is Tensor.register_hook:
            raise Error("forward registers a hook on a gradient, which the exporter can't keep")
        # Only a Function's forward turns both kinds of autograd off.
        if not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
            raise Error(
                "forward calls a torch.autograd.Function, whose backward the exporter can't keep. "
                "Write it with detach, as in x + (x.round() - x).detach()"
            )

    def _call(self, function: Any, args: Sequence[Any], kwargs: Any) -> Any:
        result = REWRITES[function](*args, **kwargs) if function in REWRITES else None
        return function(*args, **kwargs) if result is None else result

    def __torch_function__(
        self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function == Tensor.data.__set__:
            return self._overwrite(args[0], self._stopped(args[1]))
        if function == Tensor.data.__get__:
            function = Tensor.detach  # The exporter takes `data` for a constant.
        if not self._gradients:
            return self._call(function, args, kwargs)
        if any(isinstance(x, Tensor) for x in _pytree.tree_leaves((args, kwargs))):
            self._refuse_the_untrainable(function)
        first = args[0] if args and isinstance(args[0], Tensor) else None
        if first is not None:
            if function in (Tensor.detach, torch.detach):
                return self._stopped(first)
            if function is Tensor.detach_:
                return first.copy_(self._stopped(first))
        is_property = getattr(function, "__name__", "") in ("__get__", "__set__")
        if not (torch.is_grad_enabled() or is_property):
            args, kwargs = _pytree.tree_map_only(Tensor, self._stopped, (args, kwargs))
        result = self._call(function, args, kwargs)
        self._carry_back((args, kwargs))
        # An op in place gives its own operand back.
        return first if first is not None and result is args[0] else result

    def refuse_changed_weights(self) -> None:
        for name, (value, version) in self._weights.items():
            if value._version != version:
                raise Error(f'forward changes the parameter "{name}", which only the optimizer may')
