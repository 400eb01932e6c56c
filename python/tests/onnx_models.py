"""Builds small ONNX models, and compares Tilewright's results with an oracle's."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, reference

import tilewright as tw

IR_VERSION = 10
AWKWARD_NAMES = ["</script><img src=x onerror=alert(1)><!--", "=SUM(A1)", "\"a\", 'b' \\ \u00e9"]


def floats(*shape, seed=0):
    """Seeded f32 values, which differ from shape to shape."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def parse(graph, opset=18, functions=""):
    """A model from ONNX's text form. Its functions are in the domain `local`."""
    domains = '"local": 1, "com.microsoft": 1, "ai.onnx.ml": 3'
    header = f'<ir_version: {IR_VERSION}, opset_import: ["": {opset}, {domains}]>'
    return onnx.parser.parse_model(f"{header} {graph} {functions}")


def with_weights(model, **weights):
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def awkward_model():
    """Three matmuls, under names that a page, a trace or a spreadsheet could misread."""
    model = parse("""g (float[batch, 64] x) => (float[batch, 16] y) {
        a = MatMul(x, u)  b = MatMul(a, v)  y = MatMul(b, w) }""")
    for node, name in zip(model.graph.node, AWKWARD_NAMES, strict=True):
        node.name = name
    return with_weights(model, u=floats(64, 96) / 8, v=floats(96, 48) / 8, w=floats(48, 16) / 8)


def relative_error(result, wanted):
    difference = np.asarray(result, np.float64) - np.asarray(wanted, np.float64)
    return np.linalg.norm(difference) / np.linalg.norm(np.asarray(wanted, np.float64))


def one_node(op, opset, /, inputs, outputs=1, **attributes):
    """A model of one node and its feeds.

    The first input is fed, the rest are initializers, and None is an absent one. An op outside
    the default domain is named with its domain, whose version `opset` then is.
    """
    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    first = np.asarray(inputs[0])
    element_type = helper.np_dtype_to_tensor_dtype(first.dtype)
    graph = helper.make_graph(
        [helper.make_node(op, names, results, name="the node", domain=domain, **attributes)],
        op,
        [helper.make_tensor_value_info("x0", element_type, first.shape)],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for name, x in zip(names[1:], inputs[1:], strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid(*pair) for pair in ({"": 21} | {domain: opset}).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION), {"x0": first}


def run(model, feeds):
    return tw.InferenceSession(model, checked=True).run(None, feeds)


def by_onnxruntime(model, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)


def by_reference(model, feeds):
    return reference.ReferenceEvaluator(model).run(None, feeds)


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        if result.dtype.kind == "f":
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)


def check(model, feeds, oracles=(by_onnxruntime,)):
    results = run(model, feeds)
    for oracle in oracles:
        assert_same(results, oracle(model, feeds))


def check_node(op, opset, inputs, outputs=1, oracles=(by_onnxruntime,), **attributes):
    check(*one_node(op, opset, inputs, outputs, **attributes), oracles)
