"""Turns a module into an ONNX model, with PyTorch's own exporter."""

import contextlib
import copy
import inspect
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.fx.experimental import _config
from torch.nn import Module

from tilewright import _core
from tilewright._errors import Error
from tilewright._nesting import Rebuild, add_leaves, flatten
from tilewright._torch import onnx_edits
from tilewright._torch.open_axes import DynamicAxes, OpenAxes
from tilewright._torch.rewrites import stop_gradient, traceable_momenta
from tilewright._torch.tensors import to_tensor
from tilewright._torch.tracing import Tracing, python_state

# Later ones have an Attention op, which has no dropout.
_OPSET = 20


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor | np.ndarray)


def _holds_tensors(value: object, depth: int = 3) -> bool:
    fields = getattr(value, "__dict__", None)
    if depth == 0 or not isinstance(fields, dict) or isinstance(value, type):
        return False
    others: list[Any] = []
    tensors, _ = flatten(fields, "", _is_tensor, lambda _, one: others.append(one))
    return bool(tensors) or any(_holds_tensors(one, depth - 1) for one in others)


def _plain(_name: str, result: object) -> object:
    """Any other result, such as a cache or an open size, would hold the tracer's stand-ins."""
    return result if isinstance(result, int | float | str) else None


def unwrapped(module: Module) -> Module:
    """The module that torch.compile was given."""
    return getattr(module, "_orig_mod", module)


class Call:
    """The arguments of one call of `forward`, with the tensors among them by name."""

    def __init__(self, module: Module, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if isinstance(module, torch.jit.ScriptModule):
            raise Error("the exporter takes no TorchScript. Give the module that it was made from")
        signature = inspect.signature(module.forward)
        try:
            self._bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"the arguments don't suit {type(module).__name__}: {error}") from error
        self.tensors: dict[str, Any] = {}
        self._parts: dict[str, Rebuild] = {}
        self.constants: dict[str, Any] = {}
        for name, value in self._bound.arguments.items():
            is_keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            prefix = "" if is_keywords else name
            found, self._parts[name] = flatten(value, prefix, _is_tensor, self._keep)
            add_leaves(self.tensors, found)

    def _keep(self, name: str, value: object) -> object:
        if _holds_tensors(value):
            raise Error(
                f"the argument {name!r} holds tensors in a {type(value).__name__}. "
                "Only those in dicts, lists, tuples and dataclasses can be inputs"
            )
        if value is not None:
            self.constants[name] = value
        return value

    def without(self, names: Collection[str]) -> "Call":
        """Leaves those tensors out, where they are whole arguments that have defaults."""
        call, parameters = copy.copy(self), self._bound.signature.parameters
        absent = {
            x
            for x in names
            if x in self._parts and parameters[x].default is not inspect.Parameter.empty
        }
        call.tensors = {name: x for name, x in self.tensors.items() if name not in absent}
        call._parts = {name: x for name, x in self._parts.items() if name not in absent}
        return call

    def on(self, module: Module, tensors: Mapping[str, Any]) -> Any:
        """Makes the same call with other tensors."""
        values = {name: part(tensors) for name, part in self._parts.items()}
        bound = inspect.BoundArguments(self._bound.signature, values)
        return module(*bound.args, **bound.kwargs)


def _example_call(module: Module, example: object) -> Call:
    if isinstance(example, Call):
        return example
    if example is None:
        raise Error("a module needs the arguments of one call, as in example=(x,)")
    if isinstance(example, Mapping):
        return Call(module, (), example)
    return Call(module, example if isinstance(example, tuple | list) else (example,), {})


class _Flat(Module):  # type: ignore[misc]
    """Takes and gives only tensors. If it `tracks`, the buffers' new values follow the outputs."""

    def __init__(self, module: Module, call: Call, tracks: bool, gradients: bool) -> None:
        super().__init__()
        self.module = module
        # The exporter restores attributes after tracing, so what it finds goes in a closure.
        found: dict[str, Any] = {}
        self.found: Callable[[], dict[str, Any]] = lambda: found
        self._how: Callable[[], tuple[Call, bool, bool]] = lambda: (call, tracks, gradients)

    def forward(self, tensors: list[torch.Tensor]) -> list[torch.Tensor]:
        call, tracks, gradients = self._how()
        before, tracing = python_state(self.module, not tracks), Tracing(self.module, gradients)
        with tracing:
            result = call.on(self.module, dict(zip(call.tensors, tensors, strict=True)))
        tracing.refuse_changed_weights()
        after = python_state(self.module, not tracks)
        self.found()["stuck"] = [what for what in before if before[what] != after.get(what)]
        # Only named fields can do without a prefix.
        is_named = not isinstance(result, torch.Tensor | list | tuple) or hasattr(result, "_fields")
        outputs, rebuild = flatten(result, "" if is_named else "output", _is_tensor, _plain)
        buffers = dict(self.module.named_buffers()) if tracks else {}
        self.found().update(outputs=list(outputs), rebuild=rebuild, buffers=list(buffers))
        return [*outputs.values(), *map(stop_gradient, buffers.values())]


@contextlib.contextmanager
def _in_mode(module: Module, training: bool | None) -> Iterator[None]:
    """None leaves each submodule in its own mode."""
    modes = {one: one.training for one in module.modules()}
    try:
        if training is not None:
            try:
                module.train(training)
            except NotImplementedError as error:
                raise Error(
                    "the module is exported already. Give the one that it was made from"
                ) from error
        yield
    finally:
        for one, mode in modes.items():
            one.training = mode


def _first_cause(error: BaseException) -> BaseException:
    while not isinstance(error, Error) and error.__cause__ is not None:
        error = error.__cause__
    return error


class Exported:
    """A module as a model, with what it takes to call it as the module is called.

    `mode` is for `module.train`. With `tracks`, the model updates the module's buffers, and with
    `gradients` also keeps their paths. `lone_output` names the output, if there is only one.
    """

    def __init__(
        self,
        module: Module,
        example: object,
        dynamic_axes: DynamicAxes | None = None,
        *,
        mode: bool | None = False,
        tracks: bool = False,
        gradients: bool = False,
        lone_output: str | None = None,
        to_estimate: bool = False,
    ) -> None:
        self.module = module = unwrapped(module)
        self._dynamic_axes, self._lone_output = dynamic_axes, lone_output
        self._call = _example_call(module, example)
        state = [*module.parameters(), *module.buffers()]
        if not to_estimate and any(one.is_meta for one in state):
            raise Error("the module is on the meta device, so it can only be estimated")
        flat = _Flat(module, self._call, tracks or gradients, gradients)
        with (
            _in_mode(module, mode),
            traceable_momenta(module),
            torch.set_grad_enabled(gradients),
            warnings.catch_warnings(action="ignore", category=FutureWarning),
        ):
            # PyTorch's own recurrent layers cause this one.
            warnings.filterwarnings("ignore", "The tensor attributes? [^ ]*_flat_weights")
            program = self._export(flat, state[0].device if state else torch.device("cpu"))
        found = self._found
        for what in found["stuck"]:
            warnings.warn(
                f"forward changes {what}, but every run starts from the same", stacklevel=5
            )
        if not found["outputs"] and not tracks:
            raise Error(f"{type(module).__name__} gives no tensor")
        self._rebuild: Rebuild = found["rebuild"]
        self._outputs = {name: name for name in found["outputs"]}
        if lone_output and len(self._outputs) == 1:
            self._outputs = dict.fromkeys(self._outputs, lone_output)
        for name, own in self._outputs.items():
            if own in self._call.tensors:
                self._outputs[name] = f"output.{own}"

        edits = onnx_edits.Edits(program, module)
        updates = edits.take_updates({name: module.get_buffer(name) for name in found["buffers"]})
        kept = {*updates, *dict(module.named_parameters())}
        edits.name_ports(self.axes.declared(), list(self._outputs.values()), kept)
        edits.name_nodes()
        self.weights = edits.weights(updates)
        # An estimate reads weights only when it needs them, so the folder lasts as this does.
        self._folder = tempfile.TemporaryDirectory()
        path = Path(self._folder.name, f"{type(module).__name__}.onnx")
        edits.save(path, updates)
        how = _core.ExternalWeights.LEAVE if to_estimate else _core.ExternalWeights.READ
        self.model = _core.load_model(path, how)
        if not to_estimate:
            self._folder.cleanup()

    def _export(self, flat: _Flat, device: torch.device) -> Any:
        # Copies, since the exporter takes one tensor that is given twice for one input.
        tensors = {
            name: (to_tensor(x.copy()) if isinstance(x, np.ndarray) else x.detach().clone()).to(
                device
            )
            for name, x in self._call.tensors.items()
        }

        def trace(example: Mapping[str, Any], dynamic_axes: DynamicAxes | None) -> Any:
            axes = OpenAxes(tensors, dynamic_axes)
            # Otherwise an example's batch of one would always stay one.
            with _config.patch(backed_size_oblivious=True):
                traced = torch.export.export(
                    flat, (list(example.values()),), dynamic_shapes=(axes.wanted,), strict=False
                )
            program = torch.onnx.export(traced, opset_version=_OPSET, optimize=False, verbose=False)
            axes.settle(traced)
            axes.check({}, {})
            self.axes, self._found = axes, dict(flat.found())
            return program

        def attempt(dynamic_axes: DynamicAxes | None) -> Any:
            program = trace(tensors, dynamic_axes)
            # Some of PyTorch's layers still fix a size of one.
            if larger := self.axes.doubled(tensors):
                with contextlib.suppress(Exception):
                    program = trace(larger, dynamic_axes)
            self.axes.require_asked()
            return program

        try:
            if self._dynamic_axes is None:
                # Some modules export only with a fixed batch.
                with contextlib.suppress(Exception):
                    return attempt(None)
            return attempt(self._dynamic_axes or {})
        except Exception as error:
            cause = _first_cause(error)
            if isinstance(cause, Error):
                raise cause from None
            first_line = str(cause).strip().partition("\n")[0]
            name = type(self.module).__name__
            raise Error(f"PyTorch can't export {name}: {first_line}") from error

    def for_inference(self, absent: Collection[str]) -> "Exported":
        """`absent` are inputs to leave out if `forward` allows it, such as its labels."""
        call = self._call.without(absent)
        axes = self._dynamic_axes and {
            x: own for x, own in self._dynamic_axes.items() if x in call.tensors
        }
        is_whole = len(call.tensors) == len(self._call.tensors)
        return Exported(
            self.module, call, axes, lone_output=self._lone_output if is_whole else None
        )

    def feeds_of(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        call = Call(self.module, args, kwargs)
        if call.constants != self._call.constants:
            raise Error(
                f"the module was exported with the arguments {self._call.constants}, "
                f"which can't change to {call.constants}"
            )
        return call.tensors

    def result_of(self, arrays: Mapping[str, Any]) -> Any:
        """What the module would return, given the model's outputs."""
        return self._rebuild({name: to_tensor(arrays[own]) for name, own in self._outputs.items()})
