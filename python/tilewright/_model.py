"""The forms in which a model can be given."""

import os
from typing import Protocol, runtime_checkable

from tilewright import _core
from tilewright._errors import Error


@runtime_checkable
class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto


def load(model: ModelLike, *, to_estimate: bool = False) -> _core.Model:
    external = _core.ExternalWeights.LEAVE if to_estimate else _core.ExternalWeights.READ
    if isinstance(model, str | os.PathLike):
        return _core.load_model(model, external)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.parse_model(bytes(model), external)
    if isinstance(model, _Proto):
        return _core.parse_model(model.SerializeToString(), external)
    raise Error(
        f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
    )
