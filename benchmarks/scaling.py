"""How time and memory grow with ten times the layers, tiles, batch, context or points."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper, parser

import tilewright as tw
from benchmarks import llamas
from benchmarks.measure import THREADS, in_new_process

Work = Callable[[], Any]


def _stack(shape: str, block: str, weights: dict[str, list[int]], blocks: int) -> onnx.ModelProto:
    """Repeats `block`, which takes x# and gives x+, with new weights each time."""
    body = " ".join(block.replace("#", str(i)).replace("+", str(i + 1)) for i in range(blocks))
    model = parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 20]> g (float[{shape}] x0) => (float[{shape}] y)'
        f" {{ {body} y = Neg(x{blocks}) }}"
    )
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        numpy_helper.from_array(random.standard_normal(size, np.float32), f"{name}{i}")
        for i in range(blocks)
        for name, size in weights.items()
    )
    return model


def _cnn(blocks: int, batch: int) -> onnx.ModelProto:
    block = """a# = Conv<pads=[1,1,1,1]>(x#, u#, b#) r# = Relu(a#) c# = Conv(r#, v#)
        s# = Add(c#, x#) x+ = Relu(s#)"""
    weights = {"u": [32, 32, 3, 3], "b": [32], "v": [32, 32, 1, 1]}
    return _stack(f"{batch}, 32, 28, 28", block, weights, blocks)


def _transformer(blocks: int, batch: int) -> onnx.ModelProto:
    block = """n# = LayerNormalization(x#, g#) q# = MatMul(n#, u#) k# = Transpose<perm=[0,2,1]>(n#)
        s# = MatMul(q#, k#) p# = Softmax(s#) a# = MatMul(p#, n#) h# = MatMul(a#, v#)
        e# = Gelu(h#) o# = MatMul(e#, w#) x+ = Add(x#, o#)"""
    weights = {"g": [128], "u": [128, 128], "v": [128, 256], "w": [256, 128]}
    return _stack(f"{batch}, 64, 128", block, weights, blocks)


def _estimate(model: onnx.ModelProto, trains: bool = False, **options: Any) -> Work:
    training = (tw.MeanSquaredError("y"), tw.SGD(lr=0.1, momentum=0.9)) if trains else ()
    return partial(tw.estimate, model.SerializeToString(), *training, threads=THREADS, **options)


def _llama(size: str = "8B", **options: Any) -> Work:
    return partial(llamas.estimate, size, target="p150", weights="bfp8", threads=THREADS, **options)


def _sweep(points: int) -> Work:
    vary = {"sync_cycles": list(range(100, 100 + points))}
    return partial(tw.sweep, _cnn(20, 1).SerializeToString(), vary, threads=THREADS)


def _ipu(times: int) -> Any:
    return tw.target("mk2", tiles=1472 * times)


def _mesh(times: int) -> Any:
    return tw.target(Path(__file__).parents[1] / "examples/my_chip.txtpb", tiles=256 * times)


# The work at 1 and at 10 times the size.
CASES: dict[str, Callable[[int], Work]] = {
    "cnn_layers": lambda n: _estimate(_cnn(40 * n, 1)),
    "cnn_training_layers": lambda n: _estimate(_cnn(40 * n, 1), True),
    "transformer_layers": lambda n: _estimate(_transformer(20 * n, 1)),
    "transformer_training_layers": lambda n: _estimate(_transformer(20 * n, 1), True),
    "20000_nodes": lambda n: _estimate(_cnn(400 * n, 1)),
    "cnn_tiles": lambda n: _estimate(_cnn(20, 8), target=_ipu(n)),
    "transformer_training_tiles": lambda n: _estimate(_transformer(10, 8), True, target=_ipu(n)),
    "cnn_batch": lambda n: _estimate(_cnn(20, 8 * n)),
    "transformer_training_batch": lambda n: _estimate(_transformer(10, 8 * n), True),
    "mesh_layers": lambda n: _estimate(_transformer(20 * n, 1), target="n150"),
    "mesh_tiles": lambda n: _estimate(_transformer(10, 8), target=_mesh(n)),
    "int4_layers": lambda n: _estimate(_transformer(20 * n, 1), weights="int4"),
    "block_float_layers": lambda n: _estimate(_cnn(40 * n, 1), target="n150", precision="bfp8"),
    "tensor_parallel_layers": lambda n: _estimate(
        _transformer(20 * n, 1), target="n300", chips=2, parallel="tensor"
    ),
    "what_if_layers": lambda n: _estimate(_cnn(20 * n, 1), target="n150", what_if=True),
    "llama_layers": lambda n: _llama(fields={"num_hidden_layers": 12 * n}),
    "llama_context": lambda n: _llama(context=8192 * n, prompt_tokens=4096 * n),
    "llama_batch": lambda n: _llama(batch=4 * n, context=1024),
    "mixtral_experts": lambda n: _llama(
        "1B", fields={"model_type": "mixtral", "num_local_experts": 3 * n}
    ),
    "sweep_points": lambda n: _sweep(4 * n),
}


def _seconds_and_fit(work: Work) -> tuple[float, bool]:
    start = time.perf_counter()
    result = work()
    seconds = time.perf_counter() - start
    return seconds, all(one["fits"] for one in (result if isinstance(result, list) else [result]))


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    for name in arguments.parse_args().cases:
        ((small, _), small_peak), ((large, fits), large_peak) = (
            min(in_new_process(_seconds_and_fit, work) for _ in range(2))
            for work in map(CASES[name], (1, 10))
        )
        print(
            f"{name:28}{small:6.2f} s to{large:6.2f} s{large / small:6.1f}x"
            f"{small_peak >> 20:6} MiB to{large_peak >> 20:5} MiB{large_peak / small_peak:6.1f}x"
            f"{'' if fits else '  (the larger does not fit)'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
