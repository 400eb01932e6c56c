"""How compile time and memory grow with ten times the layers, the tiles or the batch."""

import argparse
import time

import numpy as np
import onnx
from onnx import numpy_helper, parser

import tilewright as tw
from benchmarks.measure import THREADS, in_new_process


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


# The model, its blocks and batch, whether it trains, and what grows.
CASES = {
    "cnn_layers": (_cnn, 40, 1, False, "layers"),
    "cnn_training_layers": (_cnn, 40, 1, True, "layers"),
    "transformer_layers": (_transformer, 20, 1, False, "layers"),
    "transformer_training_layers": (_transformer, 20, 1, True, "layers"),
    "20000_nodes": (_cnn, 400, 1, False, "layers"),
    "cnn_tiles": (_cnn, 20, 8, False, "tiles"),
    "transformer_training_tiles": (_transformer, 10, 8, True, "tiles"),
    "cnn_batch": (_cnn, 20, 8, False, "batch"),
    "transformer_training_batch": (_transformer, 10, 8, True, "batch"),
}


def _compile(model: bytes, trains: bool, tiles: int) -> tuple[float, bool]:
    loss = tw.MeanSquaredError("y") if trains else None
    optimizer = tw.SGD(lr=0.1, momentum=0.9) if trains else None
    target = tw.target("mk2", tiles=tiles)
    start = time.perf_counter()
    report = tw.estimate(model, loss, optimizer, target=target, threads=THREADS)
    return time.perf_counter() - start, report["fits"]


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    for name in arguments.parse_args().cases:
        build, blocks, batch, trains, grows = CASES[name]
        results = []
        for times in (1, 10):
            factor = {"layers": 1, "tiles": 1, "batch": 1, grows: times}
            model = build(blocks * factor["layers"], batch * factor["batch"])
            work = (model.SerializeToString(), trains, 1472 * factor["tiles"])
            tries = [in_new_process(_compile, *work) for _ in range(2)]
            (seconds, fits), peak = min(tries)
            results.append((seconds, peak))
        (small, small_peak), (large, large_peak) = results
        print(
            f"{name:28}{small:6.2f} s to{large:6.2f} s{large / small:6.1f}x"
            f"{small_peak >> 20:6} MiB to{large_peak >> 20:5} MiB{large_peak / small_peak:6.1f}x"
            f"{len(model.graph.node):8,} nodes, {'fits' if fits else 'does not fit'}",
            flush=True,
        )


if __name__ == "__main__":
    main()
