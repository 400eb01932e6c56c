"""Compiles ONNX models for a tile-based accelerator, and runs them on a simulator of it."""

import importlib
from types import ModuleType

from tilewright._core import Target
from tilewright._errors import DoesNotFit, Error
from tilewright._options import target
from tilewright._session import InferenceSession, NodeArg, estimate

__all__ = ["DoesNotFit", "Error", "InferenceSession", "NodeArg", "Target", "estimate", "target"]


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, since nothing else needs the onnx package.
    if name == "onnx_backend":
        return importlib.import_module("tilewright.onnx_backend")
    raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
