"""Seeded small networks of the usual kinds, for properties of the compiler."""

import numpy as np
from onnx_models import parse, with_weights


class _Network:
    def __init__(self, rng):
        self.rng, self.lines, self.weights = rng, [], {}

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def add(self, op, *inputs):
        self.lines.append(f"t{len(self.lines)} = {op}({', '.join(inputs)})")
        return f"t{len(self.lines) - 1}"

    def weight(self, *shape):
        self.weights[f"w{len(self.weights)}"] = np.full(shape, 0.01, np.float32)
        return f"w{len(self.weights) - 1}"

    def mlp(self):
        shape = [self.pick(8, 32, 100, 256), self.pick(64, 128, 200)]
        x, width = "x", shape[1]
        for _ in range(self.pick(2, 4, 6)):
            wider = self.pick(64, 128, 256, 384)
            x = self.add("Gemm", x, self.weight(width, wider), self.weight(wider))
            x, width = self.add(self.pick("Relu", "Tanh"), x), wider
        return shape, x, width

    def cnn(self):
        shape = [self.pick(1, 2, 4), 3, *[self.pick(16, 24, 32)] * 2]
        x, width = "x", 3
        for _ in range(self.pick(2, 3, 6)):
            wider, stride = self.pick(16, 32, 64), self.pick(1, 1, 2)
            conv = f"Conv<pads=[1,1,1,1], strides=[{stride},{stride}]>"
            y = self.add(
                "Relu", self.add(conv, x, self.weight(wider, width, 3, 3), self.weight(wider))
            )
            x, width = self.add("Add", x, y) if (wider, stride) == (width, 1) else y, wider
        return shape, self.add("Flatten", self.add("GlobalAveragePool", x)), width

    def transformer(self):
        shape = [self.pick(1, 2, 4), self.pick(32, 64, 128), self.pick(32, 64)]
        x, width = "x", shape[2]
        for _ in range(self.pick(1, 2)):
            q, k, v = (self.add("MatMul", x, self.weight(width, width)) for _ in range(3))
            scores = self.add("MatMul", q, self.add("Transpose<perm=[0,2,1]>", k))
            x = self.add("Add", x, self.add("MatMul", self.add("Softmax", scores), v))
            x = self.add("LayerNormalization", x, self.weight(width))
            inner = self.add("Relu", self.add("MatMul", x, self.weight(width, 4 * width)))
            x = self.add("Add", x, self.add("MatMul", inner, self.weight(4 * width, width)))
        return shape, self.add("ReduceMean<axes=[1], keepdims=0>", x), width


def classifier(rng):
    """An MLP, a CNN or a transformer, from "x" to ten "logits"."""
    network = _Network(rng)
    shape, x, width = network.pick(network.mlp, network.cnn, network.transformer)()
    body = f"{' '.join(network.lines)} logits = MatMul({x}, {network.weight(width, 10)})"
    model = parse(f"g (float{shape} x) => (float[{shape[0]}, 10] logits) {{ {body} }}", opset=17)
    return with_weights(model, **network.weights)
