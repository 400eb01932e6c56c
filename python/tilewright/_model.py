"""The forms in which a model can be given."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, cast, runtime_checkable

from tilewright import _core
from tilewright._arrays import Packed
from tilewright._errors import Error
from tilewright._options import Options

if TYPE_CHECKING:
    from tilewright._torch.export import Exported


@runtime_checkable
class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


class _Module(Protocol):
    def named_parameters(self) -> Any: ...


ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto | _Module


class ModelOptions(Options, total=False):
    """These two are for a torch.nn.Module. docs/pytorch.md says what they mean."""

    example: Any
    dynamic_axes: Mapping[str, Mapping[int, str]] | None


def is_module(value: object) -> bool:
    # Whoever has a module has imported PyTorch.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].nn.Module)


@dataclass(frozen=True)
class Loaded:
    model: _core.Model
    exported: "Exported | None" = None

    def check_sizes(self, feeds: Mapping[str, Packed], micro_batches: int = 1) -> None:
        """Raises if a module's export doesn't hold for these feeds."""
        if self.exported is not None:
            shapes = {
                name: [shape[0] // micro_batches, *shape[1:]]
                for name, (_, shape, _) in feeds.items()
                if shape
            }
            self.exported.axes.check(shapes, {})


def _load_module(module: Any, options: dict[str, Any], how: Mapping[str, Any]) -> Loaded:
    try:
        from tilewright._torch.export import Exported
    except ModuleNotFoundError as error:
        raise Error(
            f"PyTorch's exporter needs {error.name}. Install tilewright[torch] for it"
        ) from error
    exported = Exported(
        module, options.pop("example", None), options.pop("dynamic_axes", None), **how
    )
    dims, shapes = options.get("dims") or {}, options.get("shapes") or {}
    if isinstance(dims, Mapping) and isinstance(shapes, Mapping):
        sizes = exported.axes.example_sizes()
        for (name, axis), size in exported.axes.names.items():
            if isinstance(shape := shapes.get(name), Sequence) and axis < len(shape):
                sizes[size] = shape[axis]
        options["dims"] = dims = sizes | dict(dims)
        if all(isinstance(size, int) for size in dims.values()):
            exported.axes.check({}, dims)
    return Loaded(exported.model, exported)


def load(
    model: ModelLike, options: ModelOptions, *, to_estimate: bool = False, **how: Any
) -> Loaded:
    """Takes a module's own options out of `options`, and puts in its example's sizes.

    `how` is for the module's export.
    """
    given = cast(dict[str, Any], options)
    if is_module(model):
        return _load_module(model, given, how | {"to_estimate": to_estimate})
    for name in ("example", "dynamic_axes"):
        if given.pop(name, None) is not None:
            raise Error(f"{name} is for a torch.nn.Module, not for {type(model).__name__}")
    external = _core.ExternalWeights.LEAVE if to_estimate else _core.ExternalWeights.READ
    if isinstance(model, str | os.PathLike):
        return Loaded(_core.load_model(model, external))
    if isinstance(model, bytes | bytearray | memoryview):
        return Loaded(_core.parse_model(bytes(model), external))
    if isinstance(model, _Proto):
        return Loaded(_core.parse_model(model.SerializeToString(), external))
    raise Error(
        "the model must be a path, bytes, an onnx.ModelProto or a torch.nn.Module, "
        f"not {type(model).__name__}"
    )
