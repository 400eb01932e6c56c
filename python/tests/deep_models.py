"""Networks that are deep enough to outgrow a small tile, or to be cut into stages."""

import numpy as np
from onnx_models import floats, parse, with_weights

import tilewright as tw

WIDTH = 64


def mlp(layers=6, tied=False):
    """Residual blocks with dropout. With `tied`, the last block has the first one's weight."""
    lines, weights = [], {"head": floats(WIDTH, 4) / 8}
    for i in range(layers):
        w = "w0" if tied and i == layers - 1 else f"w{i}"
        weights[w] = floats(WIDTH, WIDTH, seed=i) / 8
        lines += [
            f"[fc{i}] a{i} = MatMul(x{i}, {w})",
            f"[tanh{i}] t{i} = Tanh(a{i})",
            f"[drop{i}] d{i} = Dropout(t{i}, ratio, training)",
            f"[add{i}] x{i + 1} = Add(x{i}, d{i})",
        ]
    graph = f"""g (float[batch, {WIDTH}] x0) => (float[batch, 4] logits)
        <float ratio = {{0.25}}, bool training = {{1}}> {{
        {" ".join(lines)}
        [head] logits = MatMul(x{layers}, head)
    }}"""
    return with_weights(parse(graph), **weights)


def cnn(layers=4):
    """Convs with batch norm in training mode."""
    lines, weights = [], {"head": floats(16, 4)}
    for i in range(layers):
        weights |= {f"w{i}": floats(16, 16, 3, 3, seed=i) / 12}
        weights |= {f"{name}{i}": np.ones(16, np.float32) for name in "gv"}
        weights |= {f"{name}{i}": np.zeros(16, np.float32) for name in "bm"}
        lines += [
            f"c{i} = Conv<pads=[1,1,1,1]>(x{i}, w{i})",
            f"n{i}, mm{i}, vv{i} = BatchNormalization<training_mode=1>"
            f"(c{i}, g{i}, b{i}, m{i}, v{i})",
            f"x{i + 1} = Tanh(n{i})",
        ]
    graph = f"""g (float[batch, 16, 8, 8] x0) => (float[batch, 4] logits) {{
        {" ".join(lines)}
        pooled = GlobalAveragePool(x{layers})
        flat = Flatten(pooled)
        logits = MatMul(flat, head)
    }}"""
    return with_weights(parse(graph), **weights)


def chain(layers=8):
    """For inference, with a second output from halfway."""
    lines = [f"[fc{i}] a{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(a{i})" for i in range(layers)]
    graph = f"""g (float[batch, {WIDTH}] x0)
        => (float[batch, {WIDTH}] y, float[batch, {WIDTH}] x2) {{
        {" ".join(lines)}
        y = Add(x{layers}, x1)
    }}"""
    weights = {f"w{i}": floats(WIDTH, WIDTH, seed=i) / 8 for i in range(layers)}
    return with_weights(parse(graph), **weights)


def trained(model, batch, steps=2, **options):
    """The session after a few checked steps, and their results."""
    options = {"target": "tiny", "optimizer": tw.SGD(lr=0.05, momentum=0.9)} | options
    session = tw.TrainingSession(model, tw.CrossEntropy("logits"), checked=True, **options)
    for count in ("accumulation", "batches_per_step", "replicas"):
        batch *= options.get(count, 1)
    sample = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim[1:]]
    results = [
        session.step({"x0": floats(batch, *sample, seed=step), "labels": np.arange(batch) % 4})
        for step in range(steps)
    ]
    return session, results


def assert_same_training(actual, wanted, tolerance=1e-5):
    for name, weight in wanted[0].weights().items():
        np.testing.assert_allclose(actual[0].weights()[name], weight, rtol=0, atol=tolerance)
    for ours, theirs in zip(actual[1], wanted[1], strict=True):
        for name, value in theirs.items():
            np.testing.assert_allclose(ours[name], value, rtol=0, atol=10 * tolerance)
