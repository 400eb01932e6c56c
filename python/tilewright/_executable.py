"""Saved executables."""

import os
from typing import Unpack

from tilewright import _core
from tilewright._errors import Error, Report, parse_report
from tilewright._files import PathLike, Sources
from tilewright._model import ModelLike, ModelOptions, load
from tilewright._options import Options, to_core

_OPEN_OPTIONS = {"target", "threads", "checked", "chips", "cache", "cache_bytes", "seed"}
# These ask for nothing.
_DEFAULTS: dict[str, object] = {
    "memory": "auto",
    "backend": "simulator",
    "planning": "neighbours",
    "fp8_format": "hybrid",
    "dims": {},
    "shapes": {},
    "plans": {},
    "stages": [],
    "fixed_scales": False,
    "group_size": 32,
}


def compile(model: ModelLike, path: PathLike, **options: Unpack[ModelOptions]) -> Report:
    """Saves an executable, which InferenceSession and estimate take in place of the model."""
    loaded = load(model, options).model
    path = Sources(loaded, options.get("target")).result("the executable", path)
    return parse_report(_core.compile(loaded, to_core(options, loaded), path).json())


def open_executable(model: ModelLike, options: Options) -> _core.Session | None:
    """None unless `model` is the path of an executable."""
    if not isinstance(model, str | os.PathLike) or not _core.is_executable(model):
        return None
    core = to_core(options)
    for name, value in options.items():
        if name not in _OPEN_OPTIONS and value not in (None, _DEFAULTS.get(name)):
            raise Error(f"{name} needs the ONNX model, but {str(model)!r} is compiled already")
    return _core.load_session(model, core, "target" in options)
