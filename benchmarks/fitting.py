"""How long an estimate takes when a model does not fit, and when its tensors grow."""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper, parser

import tilewright as tw
from benchmarks import zoo
from benchmarks.measure import THREADS, in_new_process

TRAINING = {"loss": tw.CrossEntropy("y"), "optimizer": tw.SGD(lr=0.1)}


def _parse(graph: str, **weights: tuple[int, ...]) -> bytes:
    model: onnx.ModelProto = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> {graph}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.full(shape, i + 1, np.float32), name)
        for i, (name, shape) in enumerate(weights.items())
    )
    return bytes(model.SerializeToString())


def _estimate(model: bytes, options: dict[str, Any]) -> tuple[float, bool, list[str]]:
    start = time.perf_counter()
    report = tw.estimate(model, threads=THREADS, **options)
    return time.perf_counter() - start, report["fits"], report["remedies"]


def _compare(name: str, *cases: tuple[bytes, dict[str, Any]]) -> None:
    """Prints each case, with its ratios to the first."""
    results = [in_new_process(_estimate, *case) for case in cases]
    (first_seconds, _, _), first_peak = results[0]
    print(name)
    for (seconds, fits, remedies), peak in results:
        print(
            f"  {seconds:6.2f} s{seconds / first_seconds:6.1f}x{peak >> 20:6} MiB"
            f"{peak / first_peak:5.1f}x  {'fits' if fits else f'does not fit: {remedies}'}",
            flush=True,
        )


def resnet50() -> None:
    model = zoo.export_bytes(*zoo.MODELS["resnet50"](), open_batch=True)
    cases = [(model, {"memory": "on_chip", "dims": {"batch": n}}) for n in (48, 8, 96, 256)]
    _compare("ResNet-50 on chip, at batches 48, 8, 96 and 256", *cases)


def deep_training() -> None:
    layers = 10_000
    body = " ".join(f"a{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(a{i})" for i in range(layers))
    model = _parse(
        f"g (float[256,128] x0) => (y) {{ {body} y = Neg(x{layers}) }}",
        **{f"w{i}": (128, 128) for i in range(layers)},
    )
    cases = [(model, TRAINING | {"memory": memory}) for memory in ("auto", "on_chip")]
    _compare("A training step of 20,000 nodes, with remote memory and on chip", *cases)


def limits() -> None:
    for name, graph in {
        "Det": "g (float[1024,1024] x) => (y) { y = Det(x) }",
        "MaxPool": "g (float[1,1,131072] x) => (y, i) { y, i = MaxPool<kernel_shape=[65536]>(x) }",
    }.items():
        cases = [(_parse(graph), {"memory": memory}) for memory in ("auto", "on_chip")]
        _compare(f"{name} at its limit, with remote memory and on chip", *cases)


def tokens() -> None:
    def attention(count: int) -> bytes:
        return _parse(
            f"""g (float[1,{count},512] x) => (y) {{
                q = MatMul(x, u) k = MatMul(x, v)
                a = Attention<is_causal=1, q_num_heads=8, kv_num_heads=8>(q, k, x)
                one = Constant<value_ints=[1]>() y = ReduceMean<keepdims=0>(a, one) }}""",
            u=(512, 512),
            v=(512, 512),
        )

    for name, options in {"Attention": {}, "Its training step": TRAINING}.items():
        _compare(
            f"{name} at 8,192 and 81,920 tokens", *((attention(n), options) for n in (8192, 81920))
        )


CASES: dict[str, Callable[[], None]] = {
    case.__name__: case for case in (resnet50, deep_training, limits, tokens)
}

if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    for case in arguments.parse_args().cases:
        CASES[case]()
