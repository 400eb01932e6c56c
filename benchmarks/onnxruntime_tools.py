"""Writes a model as onnxruntime's optimisers and quantisers do, and compares with onnxruntime."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

Feeds = dict[str, NDArray[Any]]
LEVELS = onnxruntime.GraphOptimizationLevel
# Without VNNI, onnxruntime's own sums saturate with all eight bits of a signed weight.
SEVEN_BITS = True

logging.disable(logging.WARNING)  # The tools log every node.


def _session(path: Path, level: Any, saved: Path | None = None) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.log_severity_level = 3
    options.optimized_model_filepath = str(saved or "")
    # This fusion fails on a file that it has been over before, since it makes the same names again.
    skipped = [] if saved else ["MatMulAddFusion"]
    return onnxruntime.InferenceSession(path, options, disabled_optimizers=skipped)


def _beside(path: Path, folder: Path, change: str) -> Path:
    return folder / f"{path.stem}.{change}.onnx"


def extended(path: Path, folder: Path) -> Path:
    """As the level ORT_ENABLE_EXTENDED saves it."""
    saved = _beside(path, folder, "extended")
    _session(path, LEVELS.ORT_ENABLE_EXTENDED, saved)
    return saved


def fused(path: Path, folder: Path, kind: str = "bert") -> Path:
    """After the transformer optimiser."""
    saved = _beside(path, folder, "fused")
    optimizer.optimize_model(str(path), kind).save_model_to_file(str(saved))
    return saved


def four_bit(path: Path, folder: Path) -> Path:
    """With matmuls' weights in 4 bits and, from opset 20, tables too."""
    saved, model = _beside(path, folder, "4bit"), onnx.load(path)
    # For tables the quantiser raises the opset to 21 without converting, which breaks older files.
    is_recent = any(not opset.domain and opset.version >= 20 for opset in model.opset_import)
    ops = ("MatMul", "Gather") if is_recent else ("MatMul",)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, op_types_to_quantize=ops)
    quantizer.process()
    quantizer.model.save_model_to_file(str(saved))
    return saved


def dynamic(path: Path, folder: Path) -> Path:
    """With activations quantised as they come."""
    saved = _beside(path, folder, "dynamic")
    quantization.quantize_dynamic(
        path,
        saved,
        reduce_range=SEVEN_BITS,
        extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
    )
    return saved


def static(
    path: Path,
    folder: Path,
    samples: list[Feeds],
    form: str = "QOperator",
    ops: list[str] | None = None,
) -> Path:
    """In 8 bits throughout, or for `ops`, calibrated on `samples`. The other form is "QDQ"."""

    class Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
        remaining = iter(samples)

        def get_next(self) -> Feeds | None:
            return next(self.remaining, None)

    saved = _beside(path, folder, form)
    quantization.quantize_static(
        path,
        saved,
        Reader(),
        quant_format=quantization.QuantFormat[form],
        op_types_to_quantize=ops,
        activation_type=quantization.QuantType.QUInt8,
        reduce_range=SEVEN_BITS,
    )
    return saved


def own_ops(path: Path) -> set[str]:
    """The ops of onnxruntime's own that a file has."""
    return {node.op_type for node in onnx.load(path).graph.node if node.domain == "com.microsoft"}


def differences(path: Path, feeds: Feeds, ours: NDArray[Any]) -> tuple[float, float]:
    """How far the first output is from onnxruntime's, as a share of its largest value.

    Gives ours, and onnxruntime's own with its optimisations on rather than off.
    """
    plain, optimised = (
        _session(path, level).run(None, feeds)[0]
        for level in (LEVELS.ORT_DISABLE_ALL, LEVELS.ORT_ENABLE_ALL)
    )

    def distance(other: NDArray[Any]) -> float:
        if other.shape != plain.shape:
            return np.inf
        return float(np.abs(other - plain).max() / np.abs(plain).max())

    return distance(ours), distance(optimised)
