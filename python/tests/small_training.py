"""A small classifier, its data, and sessions that train it in checked mode."""

import numpy as np
from onnx import numpy_helper
from onnx_models import floats, parse

import tilewright as tw


def network(dropout=0.0, width=16):
    model = parse(f"""g (float[batch, 5] x) => (float[batch, 4] logits)
        <float ratio = {{{dropout}}}, bool training = {{1}}> {{
        a = MatMul(x, w1)
        hidden = Tanh(a)
        kept = Dropout(hidden, ratio, training)
        logits = Gemm(kept, w2, bias)
    }}""")
    for name, shape in (("w1", (5, width)), ("w2", (width, 4)), ("bias", (4,))):
        model.graph.initializer.append(numpy_helper.from_array(floats(*shape) / 2, name))
    return model


def session(model=None, **options):
    defaults = {"loss": tw.CrossEntropy("logits"), "optimizer": tw.Adam(lr=0.01), "checked": True}
    return tw.TrainingSession(model or network(), **defaults | {"target": "tiny"} | options)


def data(samples, seed=0):
    return {"x": floats(samples, 5, seed=seed), "labels": (np.arange(samples) * 7 + seed) % 4}


def part(feeds, start, stop):
    return {name: value[start:stop] for name, value in feeds.items()}


def assert_same_state(a, b):
    np.testing.assert_equal(a.weights(), b.weights())
    assert (a.updates, a.rng_state) == (b.updates, b.rng_state)


def assert_close_weights(a, b):
    for name, weight in a.weights().items():
        np.testing.assert_allclose(weight, b.weights()[name], rtol=0, atol=1e-5)
