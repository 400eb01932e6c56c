"""Compiles models for a tile-based accelerator, and runs them on a simulator of it."""

import importlib
from types import ModuleType

from tilewright import _core
from tilewright._compare import compare
from tilewright._core import Target
from tilewright._custom_ops import op, register_op
from tilewright._errors import DoesNotFit, Error
from tilewright._estimate import estimate
from tilewright._executable import compile
from tilewright._language import LanguageModel
from tilewright._optimizers import (
    SGD,
    AdaDelta,
    AdaGrad,
    Adam,
    AdaMax,
    AdamW,
    ClipNorm,
    Const,
    Lamb,
    Optimizer,
    RMSProp,
)
from tilewright._options import target
from tilewright._planning import plan_conv, plan_matmul
from tilewright._ports import NodeArg
from tilewright._recording import Recording, record
from tilewright._session import InferenceSession
from tilewright._sweep import SweepInterrupted, SweepRows, sweep
from tilewright._training import TrainingSession, rank
from tilewright._training_options import (
    All,
    AutoLossScale,
    CrossEntropy,
    EveryN,
    Final,
    MeanSquaredError,
    Sum,
    grad,
)

__version__ = _core.version
__all__ = [
    "SGD",
    "AdaDelta",
    "AdaGrad",
    "AdaMax",
    "Adam",
    "AdamW",
    "All",
    "AutoLossScale",
    "ClipNorm",
    "Const",
    "CrossEntropy",
    "DoesNotFit",
    "Error",
    "EveryN",
    "Final",
    "InferenceSession",
    "Lamb",
    "LanguageModel",
    "MeanSquaredError",
    "NodeArg",
    "Optimizer",
    "RMSProp",
    "Recording",
    "Sum",
    "SweepInterrupted",
    "SweepRows",
    "Target",
    "TrainingSession",
    "compare",
    "compile",
    "estimate",
    "grad",
    "op",
    "plan_conv",
    "plan_matmul",
    "rank",
    "record",
    "register_op",
    "sweep",
    "target",
]


def __getattr__(name: str) -> ModuleType:
    # Loaded on first use, since nothing else needs the onnx package.
    if name == "onnx_backend":
        return importlib.import_module("tilewright.onnx_backend")
    raise AttributeError(f"module 'tilewright' has no attribute {name!r}")
