"""The forms in which a model can be given."""

import os
from typing import Protocol, runtime_checkable

from tilewright import _core
from tilewright._errors import Error


@runtime_checkable
class _Proto(Protocol):
    def SerializeToString(self) -> bytes: ...


ModelLike = str | os.PathLike[str] | bytes | bytearray | memoryview | _Proto


def load(model: ModelLike) -> _core.Model:
    if isinstance(model, str | os.PathLike):
        return _core.load_model(model)
    if isinstance(model, bytes | bytearray | memoryview):
        return _core.parse_model(bytes(model))
    if isinstance(model, _Proto):
        return _core.parse_model(model.SerializeToString())
    raise Error(
        f"the model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
    )
