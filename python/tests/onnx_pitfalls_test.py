"""Ordinary kinds of model that other compilers have got wrong."""

import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx_models import (
    assert_same,
    by_onnxruntime,
    by_reference,
    check,
    check_node,
    floats,
    ints,
    one_node,
    parse,
    run,
)

import tilewright as tw

X = floats(2, 3, 7, 6)
BOTH = (by_onnxruntime, by_reference)
HUGE = np.iinfo(np.int64).max


def refuse(model, message, feeds=None):
    with pytest.raises(tw.Error, match=message):
        run(model, feeds or {})


def test_open_dimensions_follow_the_feed():
    model = parse("""g (float[batch, ?] x) => (float[?, batch] y) {
        shape = Shape(x)
        order = Constant<value_ints = [1, 0]>()
        swapped = Gather(shape, order)
        y = Reshape(x, swapped)
    }""")
    session = tw.InferenceSession(model, checked=True)
    for x in (floats(2, 3), floats(5, 1)):
        assert_same(session.run(None, {"x": x}), [x.reshape(x.shape[::-1])])


def test_a_fed_shape_is_compiled_for_each_value():
    model = parse("g (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    session = tw.InferenceSession(model, checked=True)
    for shape in ((2, 3), (3, 2), (2, 3)):
        assert session.run(None, {"x": floats(6), "shape": ints(*shape)})[0].shape == shape


def after_a_convolution(nodes):
    """A model that gives `nodes` the features v, [1, 8], and its best class, [1]."""
    model = parse(f"""g (float[1, 2, 5, 5] x) => (float[A, B] y)
            <int64[1] start = {{0}}, int64[1] one = {{1}}, float zero = {{0}}, float limit = {{99}},
             int64 trips = {{50}}, int64 few = {{3}}, bool yes = {{1}}> {{
        [conv] c = Conv(x, w) v = Flatten(c) best = ArgMax<axis = 1, keepdims = 0>(v)
        total = ReduceSum<keepdims = 0>(v) positive = Greater(total, zero) {nodes} }}""")
    model.graph.initializer.append(numpy_helper.from_array(floats(8, 2, 5, 5), "w"))
    return model


def branches(then, other):
    return f"""y = If(positive) <then_branch = a () => (float[A, B] r) {{ {then} }},
                                 else_branch = b () => (float[A, B] r) {{ {other} }}>"""


COUNT = "at = NonZero(v) places = Cast<to = 1>(at) sum = ReduceSum(places)"
# The nodes, the tensors that the model is compiled for, and the nodes on the host.
COMPUTED_SHAPES = {
    "slice": ("y = Slice(v, start, best, one)", ["best"], []),
    "two slices": (
        """end = Add(best, one) s = Slice(v, start, end, one) e = Exp(s)
        worst = ArgMin<axis = 1, keepdims = 0>(e) y = Slice(v, start, worst, one)""",
        ["end", "worst"],
        [],
    ),
    "branches alike": (branches("r = Abs(v)", "r = Neg(v)"), [], []),
    "branches unlike": (branches("r = Concat<axis = 0>(v, v)", "r = Neg(v)"), ["positive"], []),
    "nonzero in a branch": (branches(f"{COUNT} r = Add(v, sum)", "r = Neg(v)"), ["v"], ["at"]),
    "nonzero in a loop": (
        f"""y = Loop(few, yes, v) <body = b (int64 i, bool go, float[1, 8] u)
            => (bool go, float[1, 8] r) {{ {COUNT.replace("(v)", "(u)")} r = Add(u, sum) }}>""",
        ["v"],
        ["at", "r"],
    ),
    "while with scan outputs": (
        """last, y = Loop(trips, yes, total) <body = b (int64 i, bool go, float u)
            => (bool more, float twice, float[1] out) {
            twice = Add(u, u) size = Abs(twice) more = Less(size, limit)
            out = Reshape(u, one) }>""",
        ["total"],
        ["last"],
    ),
}


@pytest.mark.parametrize("kind", COMPUTED_SHAPES)
def test_the_device_computes_what_decides_a_shape(kind):
    nodes, specialised_on, host_ops = COMPUTED_SHAPES[kind]
    model = after_a_convolution(nodes)
    session = tw.InferenceSession(model, checked=True)
    for x in (floats(1, 2, 5, 5), -floats(1, 2, 5, 5)):
        assert_same(session.run(None, {"x": x}), by_onnxruntime(model, {"x": x}))
        for report in (session.report(), tw.estimate(model, feeds={"x": x})):
            assert report["specialised_on"] == specialised_on
            assert report["host_ops"] == host_ops
            assert len(report["host_op_reasons"]) == len(host_ops)
            assert report["macs"] == 8 * 2 * 5 * 5
    if specialised_on:
        with pytest.raises(tw.Error, match='value of the input "x"'):
            tw.estimate(model)


def test_arithmetic_on_a_fed_position_is_no_host_work():
    model = parse("""g (float[9] x, int64[1] at) => (float[N] y) <int64[1] two = {2}> {
        r = Relu(x) end = Add(at, two) y = Slice(r, at, end) }""")
    report = tw.estimate(model, feeds={"at": ints(3)})
    assert (report["specialised_on"], report["host_ops"]) == (["at"], [])


def test_a_count_over_the_limit_is_refused_unless_the_loop_can_stop():
    def doubling(trips, go, more):
        return parse(f"""g (float x) => (float y)
                <int64 n = {{{trips}}}, bool yes = {{1}}, float limit = {{100}}> {{
            y = Loop(n, {go}, x) <body = b (int64 i, bool go, float v) => (bool more, float w) {{
                w = Add(v, v) more = {more} }}> }}""")

    for go, more in [('""', "Less(w, limit)"), ("yes", "Identity(go)")]:
        assert tw.estimate(doubling(2**20, go, more))["fits"]
        with pytest.raises(tw.Error, match="runs 1048577 times, but the limit is 1048576"):
            tw.estimate(doubling(2**20 + 1, go, more))
    assert run(doubling(HUGE, "yes", "Less(w, limit)"), {"x": np.float32(1)}) == [128]


def save_with_external_weight(folder, location, offset=8):
    """A model that adds floats(6), which it expects at `offset` of `location`."""
    model, feeds = one_node("Add", 18, [floats(2, 6), floats(6)])
    weight = model.graph.initializer[0]
    onnx.external_data_helper.set_external_data(weight, location, offset, 24)
    weight.ClearField("raw_data")
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "weights.bin").write_bytes(bytes(8) + floats(6).tobytes())
    return folder / "model.onnx", feeds


def test_external_data(tmp_path):
    path, feeds = save_with_external_weight(tmp_path / "blobs", "weights.bin")
    expected = [feeds["x0"] + floats(6)]
    assert_same(run(path, feeds), expected)
    refuse(path.read_bytes(), '"weights.bin".* not as bytes')
    # As a download cache lays them out.
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / name).symlink_to(path.parent / name)
    assert_same(run(tmp_path / "model.onnx", feeds), expected)


def test_bad_external_data(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    (tmp_path / "other.bin").write_bytes(bytes(32))
    (folder / "link.bin").symlink_to(tmp_path / "other.bin")
    for location in ("../other.bin", str(tmp_path / "other.bin"), "link.bin"):
        refuse(save_with_external_weight(folder, location)[0], "outside the model's folder")
    refuse(save_with_external_weight(folder, "gone.bin")[0], "gone.bin.*No such file")
    refuse(save_with_external_weight(folder, "weights.bin", 16)[0], "has only 32")


def test_initializers_listed_as_inputs_are_defaults():
    model = parse(
        "g (float[2] x, float[2] w) => (float[2] y) <float[2] w = {1, 2}> {y = Add(x, w)}"
    )
    check(model, {"x": floats(2)}, BOTH)
    check(model, {"x": floats(2), "w": floats(2, seed=1)}, BOTH)


def test_empty_names_are_absent():
    model = parse("""g (float[4, 3] x) => (float[4, 3] y, float[4, 1] inverse)
            <float top = {0.5}, float[3] scale = {1, 2, 3}> {
        clipped = Clip(x, , top)
        y, , inverse = LayerNormalization(clipped, scale)
    }""")
    check(model, {"x": floats(4, 3)})


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("strides", [[1, 1], [2, 3]])
def test_auto_pad(mode, strides):
    window = {"auto_pad": mode, "strides": strides}
    check_node("Conv", 11, [X, floats(4, 3, 2, 3)], **window)
    check_node("ConvTranspose", 11, [X, floats(3, 2, 2, 4)], group=3, **window)
    check_node("AveragePool", 11, [X], kernel_shape=[2, 4], **window)
    # Neither oracle has auto_pad with dilation right, so theirs is in the kernel.
    kernel = floats(3, 3, 2, 3)
    spread = np.zeros((3, 3, 3, 5), np.float32)
    spread[..., ::2, ::2] = kernel
    for op in ("Conv", "ConvTranspose"):
        results = run(*one_node(op, 11, [X, kernel], dilations=[2, 2], **window))
        assert_same(results, by_onnxruntime(*one_node(op, 11, [X, spread], **window)))


@pytest.mark.parametrize("pads", [[0, 0, 0, 0], [1, 1, 1, 1], [0, 1, 1, 0]])
@pytest.mark.parametrize(("kernel", "stride"), [(2, 2), (3, 2), (2, 3), (3, 3)])
def test_pooling_with_ceil_mode(pads, kernel, stride):
    window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": pads, "ceil_mode": 1}
    check_node("MaxPool", 22, [X], **window)
    for include in (0, 1):
        check_node("AveragePool", 22, [X], count_include_pad=include, **window)


def test_negative_axes():
    check_node("Unsqueeze", 13, [X, ints(-1, 0, -3)])
    check_node("Unsqueeze", 11, [X], axes=[-2])
    check_node("Flatten", 13, [X], axis=-1, oracles=BOTH)
    check_node("Concat", 13, [X, X], axis=-3, oracles=BOTH)


@pytest.mark.parametrize("index", [np.array(-1), np.array(2), ints(-3, 2, -1)])
def test_gather_indices(index):
    model = parse("g (float[2, 3] x, int64[] i) => (float[] y) { y = Gather<axis = 1>(x, i) }")
    check(model, {"x": floats(2, 3), "i": index}, BOTH)
    check_node("Gather", 13, [X, index], axis=1, oracles=BOTH)
    message = r"\(Gather\): index .* is out of range"
    refuse(model, message, {"x": floats(2, 3), "i": np.array(index + 4)})
    constant, feeds = one_node("Gather", 13, [X, index - 6], axis=1)
    refuse(constant, message, feeds)


def test_scalars_and_empty_tensors():
    check_node("Mul", 14, [floats(), floats()], oracles=BOTH)
    check_node("ReduceMax", 18, [floats()], oracles=BOTH)
    check_node("Concat", 13, [floats(0, 3), floats(2, 3)], axis=0, oracles=BOTH)
    check_node("MatMul", 13, [floats(2, 0), floats(0, 3)], oracles=BOTH)
    check_node("ReduceSum", 13, [floats(2, 0), ints(1)], oracles=BOTH)
    check_node("Softmax", 13, [floats(0, 3)])
    check_node("Conv", 11, [floats(0, 3, 4, 4), floats(2, 3, 3, 3)])


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [9, 11, 13])
def test_softmax_by_opset(op, opset):
    check_node(op, opset, [X])
    check_node(op, opset, [X], axis=2)


def test_axes_as_attribute_or_as_input():
    check_node("ReduceMean", 17, [X], axes=[1, 3], oracles=BOTH)
    check_node("ReduceMean", 18, [X, ints(1, 3)], oracles=BOTH)
    check_node("Squeeze", 11, [floats(1, 3, 1)], axes=[2], oracles=BOTH)
    check_node("Squeeze", 13, [floats(1, 3, 1), ints(2)], oracles=BOTH)
    refuse(one_node("ReduceMean", 18, [X], axes=[1])[0], 'has no attribute "axes"')
    refuse(one_node("ReduceMean", 17, [X, ints(1)])[0], "2 inputs, but must have at most 1")
    unread = parse("g () => (int64 y) { y = Constant<value_int = 1, value_float = 2.0>() }")
    refuse(unread, 'the attribute "value_float" is not supported')


@pytest.mark.parametrize(
    "transform",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
@pytest.mark.parametrize(
    "mode", ["linear", "cubic", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
)
def test_resize(transform, mode):
    attributes = {"mode" if mode in ("linear", "cubic") else "nearest_mode": mode}
    attributes["coordinate_transformation_mode"] = transform
    opset = 19 if transform == "half_pixel_symmetric" else 13
    for scales in ([1, 1, 2, 3], [1, 1, 0.6, 1.7]):
        check_node("Resize", opset, [X, None, np.float32(scales)], **attributes)
    check_node("Resize", opset, [X, None, None, ints(2, 3, 5, 12)], **attributes)


def test_resize_to_a_size_has_exact_ties():
    # Output 2 lies at 3.5, which onnxruntime computes as a little less.
    attributes = {
        "coordinate_transformation_mode": "asymmetric",
        "nearest_mode": "round_prefer_ceil",
    }
    model, feeds = one_node("Resize", 13, [floats(7), None, None, ints(4)], **attributes)
    assert_same(run(model, feeds), [floats(7)[[0, 2, 4, 5]]])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_of_opset_10_is_asymmetric(mode):
    check_node("Resize", 10, [X, np.float32([1, 1, 0.6, 2.5])], mode=mode)


@pytest.mark.parametrize("step", [1, 2, -1, -3, HUGE, -HUGE - 1])
def test_slice_bounds_are_clamped(step):
    model = parse("""g (float[7] x, int64[1] start, int64[1] end, int64[1] step) => (float[N] y) {
        y = Slice(x, start, end, , step) }""")
    session = tw.InferenceSession(model, checked=True)
    x = floats(7)
    for start in (0, 3, -2, 7, HUGE):
        for end in (0, 5, -1, -8, HUGE, -HUGE - 1):
            feeds = {"x": x, "start": ints(start), "end": ints(end), "step": ints(step)}
            assert_same(session.run(None, feeds), [x[start:end:step]])


def test_a_weight_shared_by_folded_layers():
    model = parse("""g (float[1, 2, 3, 3] x) => (float[1, 2, 3, 3] y, float[1, 2, 3, 3] z)
            <float[2, 2, 1, 1] w = {1, 2, 3, 4}, float[2] p = {2, 3}, float[2] q = {5, 7}> {
        a = Conv(x, w)
        y = BatchNormalization(a, p, q, p, q)
        b = Conv(x, w)
        z = BatchNormalization(b, q, p, q, p)
    }""")
    check(model, {"x": floats(1, 2, 3, 3)})


def test_odd_names():
    model, feeds = one_node("Neg", 18, [X])
    name = 'a:0/b "c" <é>'
    model.graph.input[0].name = model.graph.node[0].input[0] = name
    check(model, {name: feeds["x0"]})
    refuse(model.SerializeToString().replace("é".encode(), b"\xe9\xe9"), "is not UTF-8")


def test_nodes_out_of_order():
    graph = "g (float[3] x) => (float[3] y) {{ y = Add(b, a) b = Neg(a) a = Exp({}) }}"
    check(parse(graph.format("x")), {"x": floats(3)})
    refuse(parse(graph.format("b")), 'cycle.*"b", "a"')
    refuse(parse(graph.format("nowhere")), 'nothing defines its input "nowhere"')


def test_outputs_count_as_uses():
    model = parse("""g (float[2] x) => (float[2] x, float[2] w, float[2] a, float[2] y)
        <float[2] w = {1, 2}> { a = Add(x, w) y = Relu(a) }""")
    check(model, {"x": floats(2)}, BOTH)


@pytest.mark.parametrize(
    "type_name",
    ["BOOL", "INT4", "INT8", "UINT16", "UINT32", "INT64", "FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"],
)
def test_weights_raw_or_typed(type_name):
    code = getattr(onnx.TensorProto, type_name)
    values = np.array([1, 0, -3]).astype(helper.tensor_dtype_to_np_dtype(code))
    model = parse("g () => (double[3] y) { y = Cast<to = 11>(w) }", opset=21)
    weight = model.graph.initializer.add()
    for tensor in (
        helper.make_tensor("w", code, [3], values),
        numpy_helper.from_array(values, "w"),
    ):
        weight.CopyFrom(tensor)
        assert_same(run(model, {}), [values.astype(np.float64)])
        weight.dims[0] = 5
        refuse(model, 'the initializer "w": it has .* but')


def test_sparse_weights():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(floats(2), "w")
    indices = numpy_helper.from_array(ints(0, 1, 1, 2).reshape(2, 2))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    check(model, {"x": floats(2, 3)})


def test_stale_value_info_is_ignored():
    model = parse("g (float[3] x) => (float[9] y) <int64[5, 5] a> { a = Neg(x) y = Abs(a) }")
    assert_same(run(model, {"x": floats(3)}), [np.abs(floats(3))])


def test_a_slice_of_a_concat():
    model = parse("""g (float[3] a, float[4] b) => (float[4] y)
            <int64[1] start = {1}, int64[1] end = {9}, int64[1] step = {2}> {
        all = Concat<axis = 0>(a, b, a)
        y = Slice(all, start, end, , step)
    }""")
    check(model, {"a": floats(3), "b": floats(4)})


@pytest.mark.parametrize(
    ("contents", "kind"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(64), "PyTorch"),
        (pickle.dumps({"weight": 1}), "pickle"),
        (b'\x80\0\0\0\0\0\0\0{"weight": {"dtype": "F32"}}', "safetensors"),
        (b"\n<!DOCTYPE html><html></html>", "HTML"),
        (one_node("Add", 18, [X, X])[0].SerializeToString()[:300], "cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_files_that_are_not_models(tmp_path, contents, kind):
    path = tmp_path / "model.onnx"
    refuse(path, "model.onnx.*No such file")
    path.write_bytes(contents)
    refuse(path, f"is not an ONNX model: .*{kind}")


def test_all_that_is_unsupported_is_listed_at_once():
    graph = """g (float[2] x, string[1] text, map(int64, float) table, bool c) => (float[2] y) {
        a = Frobnicate(x)
        b = local.Noise(a)
        y = If(c) <then_branch = t () => (float[2] r) { r = Frobnicate(b) },
                   else_branch = e () => (float[2] r) { r = com.example.Fused(b) }>
    }"""
    function = (
        '<domain: "local", opset_import: ["": 18]> Noise (x) => (y) { y = TfIdfVectorizer(x) }'
    )
    with pytest.raises(tw.Error) as error:
        run(parse(graph, functions=function), {})
    for entry in ("2 x Frobnicate", "1 x TfIdfVectorizer", "com.example.Fused", "string", "map"):
        assert entry in str(error.value)


def test_opsets_out_of_range():
    refuse(one_node("Add", 6, [X, X])[0], "convert the model to opset 7")
    refuse(one_node("Add", 99, [X, X])[0], "opset 99")
    refuse(one_node("Gelu", 18, [X])[0], "does not exist in opset 18")


def test_a_function_that_calls_itself():
    function = '<domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F(x) }'
    graph = "g (float[2] x) => (float[2] y) { y = local.F(x) }"
    refuse(parse(graph, functions=function), "calls itself")
