"""The host memory that weights take: in an estimate, and for each shape of a session."""

import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

import tilewright as tw
from benchmarks import measure


def write_model(folder: Path, layers: int, width: int, hidden: int) -> tuple[Path, int]:
    """Gated MLPs with normalised inputs. Their data is a sparse file of zeros."""
    nodes, weights = [], []
    size = 0

    def weight(name: str, *shape: int) -> str:
        nonlocal size
        tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        length = 4 * int(np.prod(shape))
        for key, value in {"location": "data", "offset": size, "length": length}.items():
            tensor.external_data.add(key=key, value=str(value))
        weights.append(tensor)
        size += length
        return name

    for i in range(layers):
        nodes += [
            helper.make_node("LayerNormalization", [f"x{i}", weight(f"gain{i}", width)], [f"n{i}"]),
            helper.make_node("MatMul", [f"n{i}", weight(f"gate{i}", width, hidden)], [f"g{i}"]),
            helper.make_node("MatMul", [f"n{i}", weight(f"up{i}", width, hidden)], [f"u{i}"]),
            helper.make_node("Mul", [f"g{i}", f"u{i}"], [f"h{i}"]),
            helper.make_node("MatMul", [f"h{i}", weight(f"down{i}", hidden, width)], [f"d{i}"]),
            helper.make_node("Add", [f"x{i}", f"d{i}"], [f"x{i + 1}"]),
        ]
    x, y = (
        helper.make_tensor_value_info(f"x{i}", TensorProto.FLOAT, ["tokens", width])
        for i in (0, layers)
    )
    graph = helper.make_graph(nodes, "mlps", [x], [y], weights)
    path = folder / "model.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)]), path)
    with (folder / "data").open("wb") as file:
        file.truncate(size)
    return path, size


def estimate(path: Path, precision: Any) -> float:
    start = time.perf_counter()
    assert tw.estimate(path, dims={"tokens": 16}, precision=precision)["fits"]
    return time.perf_counter() - start


def run_shapes(path: Path, width: int, shapes: int) -> None:
    session = tw.InferenceSession(path)
    for tokens in range(1, shapes + 1):
        session.run(None, {"x0": np.ones((tokens, width), np.float32)})


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, size = write_model(Path(folder), layers=23, width=4096, hidden=14336)
        for precision in ("fp32", "fp16"):
            seconds, peak = measure.in_new_process(estimate, path, precision)
            print(
                f"Estimating {size / 1e9:.1f} GB in {precision}: {peak >> 20} MiB, {seconds:.1f} s"
            )
        path, size = write_model(Path(folder), layers=50, width=576, hidden=1536)
        for shapes in (1, 5):
            _, peak = measure.in_new_process(run_shapes, path, 576, shapes)
            print(f"Running {size >> 20} MiB at {shapes} shapes: {peak >> 20} MiB")


if __name__ == "__main__":
    main()
