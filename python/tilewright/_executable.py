"""Saved executables."""

import os
from typing import Unpack

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._model import ModelLike, load
from tilewright._options import Options, to_core
from tilewright._reports import PathLike, checked_path

_OPEN_OPTIONS = {"target", "threads", "checked", "cache", "cache_bytes"}


def compile(model: ModelLike, path: PathLike, **options: Unpack[Options]) -> Report:
    """Saves an executable, which InferenceSession and estimate take in place of the model."""
    checked_path("the executable", path)
    loaded = load(model)
    if isinstance(model, str | os.PathLike) and os.path.realpath(model) == os.path.realpath(path):
        raise Error(f"the executable would replace the model, {os.fspath(model)!r}")
    return parse_report(_core.compile(loaded, to_core(options), path).json())


def open_executable(
    model: ModelLike, options: Options, core: _core.Options
) -> _core.Session | None:
    """None unless `model` is the path of an executable. `core` is to_core(options)."""
    if not isinstance(model, str | os.PathLike) or not _core.is_executable(model):
        return None
    for name, value in options.items():
        if name not in _OPEN_OPTIONS and value is not None:
            raise Error(f"{name} needs the ONNX model, but {str(model)!r} is compiled already")
    return _core.load_session(model, core, "target" in options)
