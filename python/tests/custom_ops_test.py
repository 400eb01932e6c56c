"""Ops that are registered from Python."""

import numpy as np
import onnx
import onnxscript
import pytest
import torch
from onnx_models import floats
from onnxscript import opset20

import tilewright as tw

X = floats(4, 3)


def model(call, outputs="float[4, 3] y", dtype="float"):
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18, "test": 1]>
        g ({dtype}[4, 3] x) => ({outputs}) <{dtype}[3] w = {{1, 2, 3}}> {{
            h = Mul(x, w)
            [own] {call}
        }}""")


def run(graph):
    return tw.InferenceSession(graph, target="tiny", checked=True).run(None, {"x": X})


def test_a_formula_runs_trains_and_is_reported():
    tw.register_op("test", "Swish", lambda x, beta=1.0: x / (1 + np.exp(-beta * x)))
    w = torch.tensor([1.0, 2, 3], requires_grad=True)
    for attributes, beta in (("", 1), ("<beta = 1.5>", 1.5)):
        graph = model(f"y = test.Swish{attributes}(h)")
        h = torch.from_numpy(X) * w
        expected = h * torch.sigmoid(beta * h)
        np.testing.assert_allclose(run(graph)[0], expected.detach(), atol=1e-6)
    assert ("own", "Swish") in {(one["name"], one["op"]) for one in tw.estimate(graph)["layers"]}
    session = tw.TrainingSession(graph, tw.MeanSquaredError("y"), tw.SGD(lr=1.0), target="tiny")
    session.step({"x": X, "targets": np.zeros_like(X)})
    [gradient] = torch.autograd.grad(expected.square().mean(), w)
    np.testing.assert_allclose(session.weights()["w"], (w - gradient).detach(), atol=1e-5)


def test_a_formula_has_onnxs_ops_several_outputs_and_its_inputs_types():
    def both(x, axis=-1, count=2):
        clipped = np.where(x > 0, (x > 0) * x * (1 / count), -1e-3)
        return tw.op.Softmax(x, axis=axis), tw.op.ReduceSum(clipped, [1], keepdims=0)

    tw.register_op("test", "Both", both)
    graph = model("y, z = test.Both<axis = 0>(h)", "double[4, 3] y, double[4] z", "double")
    y, z = tw.InferenceSession(graph, target="tiny").run(None, {"x": X.astype(float)})
    h = X.astype(float) * [1, 2, 3]
    np.testing.assert_allclose(y, np.exp(h) / np.exp(h).sum(0))
    np.testing.assert_allclose(z, np.where(h > 0, h / 2, -1e-3).sum(1), atol=1e-9)


@onnxscript.script()
def cube(x):
    return opset20.Mul(x, x) * x


TEXT = '<domain: "any", opset_import: ["": 18]> f (x) => (y) { s = Mul(x, x) y = Mul(s, x) }'


@pytest.mark.parametrize("function", [TEXT, onnx.parser.parse_function(TEXT), cube])
def test_an_onnx_function_replaces_an_earlier_definition(function):
    tw.register_op("test", "Cube", lambda x: -x)
    tw.register_op("test", "Cube", function)
    np.testing.assert_allclose(run(model("y = test.Cube(h)"))[0], (X * [1, 2, 3]) ** 3, rtol=1e-6)


def test_mistakes_name_their_cause():
    for domain, op_type, definition, cause in [
        ("", "Relu", lambda x: x, "already"),
        ("test", "Bad", "f (x) => {", "the definition of"),
        ("test", "Bad", 3, "not by int"),
        ("test", "Bad", lambda x: x.sum(), "have only operators"),
        ("test", "Bad", lambda x: 3, "must return tensors"),
        ("test", "Bad", lambda x: x if x > 0 else -x, "tw.op.Where"),
        ("test", "Bad", lambda x: np.cbrt(x), "numpy's cbrt"),  # noqa: PLW0108
    ]:
        with pytest.raises(tw.Error, match=cause):
            tw.register_op(domain, op_type, definition)
    tw.register_op("test", "Plain", lambda x: x + 1)
    with pytest.raises(tw.Error, match=r'"own".*no attribute "alpha"'):
        run(model("y = test.Plain<alpha = 1.0>(h)"))
    tw.register_op(
        "test", "Loops", '<opset_import: ["test": 1]> f (x) => (y) { y = test.Loops(x) }'
    )
    with pytest.raises(tw.Error, match="calls itself"):
        run(model("y = test.Loops(h)"))
