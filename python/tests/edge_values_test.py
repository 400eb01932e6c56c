"""Infinities, narrow types and empty shapes, where a wrong value could pass unnoticed."""

import warnings

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import (
    by_onnxruntime,
    by_reference,
    check,
    check_node,
    floats,
    ints,
    one_node,
    parse,
    run,
    with_weights,
)

import tilewright as tw

F16, F32, I32 = np.float16, np.float32, np.int32


def with_infinity(x):
    x = x.copy()
    x.flat[-1] = np.inf
    return x


HOT = with_infinity(floats(1, 1, 4, 4))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        *(
            ("GridSample", [HOT, F32([[[[5, 5], [-0.7, -0.7], [1, -9]]]])], {"mode": mode})
            for mode in ("linear", "nearest")
        ),
        ("GridSample", [HOT, F32([[[[5, 5]]]])], {"mode": "cubic"}),
        ("RoiAlign", [HOT, F32([[9, 9, 12, 12]]), ints(0)], {"sampling_ratio": 2}),
        ("DeformConv", [HOT, floats(1, 1, 4, 4), np.full((1, 32, 1, 1), 9, F32)], {}),
        ("Col2Im", [with_infinity(floats(1, 4, 9)), ints(4, 4), ints(2, 2)], {}),
        ("ConvTranspose", [HOT, np.abs(floats(1, 2, 3, 3))], {"strides": [2, 2]}),
        ("ConvTranspose", [HOT, np.abs(floats(1, 2, 2, 1))], {"strides": [3, 2]}),
        ("Conv", [HOT, np.abs(floats(2, 1, 2, 2))], {"dilations": [2, 2]}),
        ("Resize", [HOT, None, F32([1, 1, 0.5, 0.5])], {"mode": "linear", "antialias": 1}),
        ("AveragePool", [HOT], {"kernel_shape": [2, 2], "pads": [1, 1, 1, 1]}),
        ("Trilu", [HOT, np.int64(1)], {}),
    ],
)
def test_an_infinity_reaches_only_what_reads_it(op, inputs, attributes):
    model, feeds = one_node(op, 20, inputs, **attributes)
    assert not np.isnan(run(model, feeds)[0]).any()
    finite = np.nan_to_num(feeds["x0"], posinf=1e30)
    expected = by_onnxruntime(model, {"x0": finite})[0]
    expected[np.abs(expected) > 1e20] = np.inf
    np.testing.assert_allclose(run(model, feeds)[0], expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("precision", [None, "fp16"])
@pytest.mark.parametrize("is_bool", [True, False])
def test_a_query_that_sees_no_key_gives_zeros(precision, is_bool):
    x, visible = floats(1, 2, 3, 4), np.bool_([[0, 0, 0], [0, 1, 0], [0, 1, 1]])
    mask = visible if is_bool else np.where(visible, 0, -np.inf).astype(F32)
    model, feeds = one_node("Attention", 23, [x, x, x, mask], is_causal=1)
    (y,) = tw.InferenceSession(model, precision=precision).run(None, feeds)
    np.testing.assert_array_equal(y[:, :, 0], 0)
    np.testing.assert_allclose(y[:, :, 1], x[:, :, 1], rtol=1e-3)


@pytest.mark.parametrize("queries", [1, 2])
def test_causal_queries_on_a_partly_filled_cache(queries):
    inputs = [floats(2, 2, queries, 4), floats(2, 1, 5, 4), floats(2, 1, 5, 4, seed=1)]
    check_node("Attention", 24, [*inputs, None, None, None, ints(3, 5)], is_causal=1)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "expected"),
    [
        (
            "BatchNormalization",
            [F16([[999], [1001]]), *F16([[1], [0.25], [1000], [0.1]])],
            {},
            [[-2.912], [3.412]],
        ),
        ("Gemm", [F16([[300] * 4]), F16([[300]] * 4)], {"alpha": 0.01}, [[3600]]),
        (
            "Attention",
            [F16([[[[200] * 4]]]), F16([[[[200] * 4, [0] * 4]]]), F16([[[[1], [2]]]])],
            {"scale": 0.1},
            [[[[1]]]],
        ),
        ("NegativeLogLikelihoodLoss", [np.full((9000, 1), -9, F16), np.zeros(9000, int)], {}, 9),
        (
            "SoftmaxCrossEntropyLoss",
            [np.tile(F16([0, 20]), (5000, 1)), np.zeros(5000, int)],
            {},
            20,
        ),
        ("ReduceMean", [I32([2**30] * 4)], {}, [2**30]),
        ("Pow", [F32([-1, -1, -0.5]), ints(2**24 + 1, 2**24, 3)], {}, [-1, 1, -0.125]),
        ("Pow", [I32([0, -1]), ints(2**32, 2**32 + 1)], {}, [0, -1]),
        ("Pow", [F32([-1]), np.float64([2**24 + 1])], {}, [-1]),
        ("Range", [I32(-2e9), I32(2e9), I32(1e9)], {}, [-2e9, -1e9, 0, 1e9]),
        ("Range", [np.int16(30000), np.int16(-30000), np.int16(-25000)], {}, [30000, 5000, -20000]),
        ("Range", [np.int64(2**60), np.int64(2**60 + 2), np.int64(1)], {}, ints(2**60, 2**60 + 1)),
        ("Resize", [I32([2**24 + 1] * 2), None, F32([2])], {"mode": "linear"}, [2**24 + 1] * 4),
    ],
)
def test_what_comes_between_does_not_overflow_a_narrow_type(op, inputs, attributes, expected):
    (y,) = run(*one_node(op, 23, inputs, **attributes))
    if y.dtype.kind == "i":
        np.testing.assert_array_equal(y, expected)
    else:
        np.testing.assert_allclose(y, expected, rtol=1e-3)


@pytest.mark.parametrize("product", ["Conv", "MatMul"])
@pytest.mark.parametrize(
    ("after", "size", "factor"),
    [("Mul(h, k)", 1e-2, 32767), ("Div(h, k)", 1e4, 1e7), ("Mul(h, k)", 1e4, 1e-7)],
)
def test_a_fold_keeps_the_weights_within_the_precision(product, after, size, factor):
    model = parse(f"""g (float[1, 2, 2] x) => (float[1, 2, 2] y) <float k = {{{factor:f}}}> {{
        h = {product}(x, w) y = {after} }}""")
    model.graph.initializer[0].float_data[0] = factor
    w = F32([[2.5, 0.7], [1.3, 2.1]])
    with_weights(model, w=w[..., None] if product == "Conv" else w)
    feeds = {"x": F32([[[1, 1.5], [0.5, 1.25]]]) * F32(size)}
    (y,) = tw.InferenceSession(model, precision="fp16").run(None, feeds)
    np.testing.assert_allclose(y, by_onnxruntime(model, feeds)[0], rtol=4e-3)


def test_a_batch_norm_in_fp16_still_folds_into_its_conv(tmp_path):
    model = parse("""g (float16[1, 2, 4] x) => (float16[1, 3, 4] y) {
        h = Conv(x, w) y = BatchNormalization(h, s, b, b, s) }""")
    with_weights(model, w=F16(floats(3, 2, 1)), s=F16([1, 2, 3]), b=F16(floats(3)))
    feeds = {"x": F16(floats(1, 2, 4))}
    (y,) = tw.InferenceSession(model, dump_ir=tmp_path).run(None, feeds)
    np.testing.assert_allclose(y, by_onnxruntime(model, feeds)[0], atol=0.01)
    assert "mul" not in max(tmp_path.glob("*.ir")).read_text()


ON_IMAGES = [
    ("Conv", [floats(3, 2, 2, 2)], {}),
    ("ConvTranspose", [floats(2, 3, 2, 2)], {"strides": [2, 2]}),
    ("MaxPool", [], {"kernel_shape": [2, 2]}),
    ("AveragePool", [], {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1]}),
    ("LpPool", [], {"kernel_shape": [2, 2]}),
    ("GlobalAveragePool", [], {}),
    ("GlobalMaxPool", [], {}),
    ("LRN", [], {"size": 3}),
    ("BatchNormalization", [np.abs(floats(2))] * 4, {}),
    ("InstanceNormalization", [floats(2)] * 2, {}),
    ("GroupNormalization", [floats(2)] * 2, {"num_groups": 2}),
    ("LayerNormalization", [floats(4)], {}),
    ("Softmax", [], {}),
    ("Hardmax", [], {}),
    ("ArgMax", [], {"axis": 1}),
    ("TopK", [ints(2)], {}),
    ("CumSum", [np.int64(0)], {}),
    ("Resize", [None, F32([1, 1, 2, 2])], {"mode": "linear"}),
    ("Pad", [ints(0, 0, 1, 1, 0, 0, 1, 1)], {"mode": "reflect"}),
    ("SpaceToDepth", [], {"blocksize": 2}),
    ("MatMul", [floats(4, 3)], {}),
    ("Gather", [ints(1, 0, 0)], {"axis": 1}),
    ("Flatten", [], {}),
    ("Det", [], {}),
    ("Einsum", [], {"equation": "abcd->adb"}),
    ("Attention", None, {"is_causal": 1}),
]


@pytest.mark.parametrize(("op", "more", "attributes"), ON_IMAGES, ids=[row[0] for row in ON_IMAGES])
@pytest.mark.parametrize("batch", [0, 1])
def test_a_batch_of_none_or_one_is_part_of_a_batch_of_two(op, more, attributes, batch):
    def model(x):
        inputs = [x, x, x] if more is None else [x, *more]
        return one_node(op, 23, inputs, 2 if op == "TopK" else 1, **attributes)

    x = floats(2, 2, 4, 4)
    for y, whole in zip(run(*model(x[:batch])), by_onnxruntime(*model(x)), strict=True):
        np.testing.assert_allclose(y, whole[:batch], rtol=1e-4, atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "shape"),
    [
        ("LSTM", [floats(2, 0, 3), floats(1, 8, 3), floats(1, 8, 2)], {}, (2, 1, 0, 2)),
        ("GRU", [floats(0, 2, 3), floats(1, 6, 3), floats(1, 6, 2)], {}, (0, 1, 2, 2)),
        ("GridSample", [floats(0, 1, 3, 3), floats(0, 2, 2, 2)], {}, (0, 1, 2, 2)),
        ("NonMaxSuppression", [floats(0, 3, 4), floats(0, 1, 3), ints(2)], {}, (0, 3)),
        ("NonMaxSuppression", [floats(1, 0, 4), floats(1, 1, 0), ints(2)], {}, (0, 3)),
        ("RMSNormalization", [floats(0, 3), floats(3)], {}, (0, 3)),
        ("MeanVarianceNormalization", [floats(0, 2, 3, 3)], {}, (0, 2, 3, 3)),
        ("RotaryEmbedding", [floats(0, 1, 2, 4), *[floats(0, 2, 2)] * 2], {}, (0, 1, 2, 4)),
        ("CenterCropPad", [floats(0, 3), ints(2)], {"axes": [1]}, (0, 2)),
        ("DFT", [floats(0, 4, 1)], {}, (0, 4, 2)),
        ("NegativeLogLikelihoodLoss", [floats(0, 3), ints()], {"reduction": "none"}, (0,)),
        ("SoftmaxCrossEntropyLoss", [floats(0, 3), ints()], {"reduction": "none"}, (0,)),
    ],
)
def test_nothing_in_gives_nothing_out(op, inputs, attributes, shape):
    if op in ("LSTM", "GRU"):
        attributes = {"hidden_size": 2}
    assert run(*one_node(op, 23, inputs, 1, **attributes))[0].shape == shape


def test_the_slice_that_early_exporters_wrote():
    model = parse(
        """g (float[2, 4] x, int64[1] from, int64[1] to) => (float[2, N] y) <int64[1] axes = {1}> {
        y = DynamicSlice(x, from, to, axes) }""",
        opset=9,
    )
    x = floats(2, 4)
    np.testing.assert_equal(run(model, {"x": x, "from": ints(1), "to": ints(3)})[0], x[:, 1:3])


def test_edges_of_shape():
    check_node("Pad", 18, [floats(2), ints(), None, ints()])
    check_node("AffineGrid", 20, [floats(1, 2, 3), ints(1, 1, 2, 3)])
    check_node("AffineGrid", 20, [floats(1, 3, 4), ints(1, 1, 2, 1, 3)])
    check_node("Col2Im", 18, [floats(1, 4, 1), ints(2, 2), ints(2, 2)])
    check_node("RoiAlign", 16, [floats(1, 1, 4, 4), floats(0, 4), ints()], sampling_ratio=0)
    check_node("MaxPool", 22, [floats(0, 1, 4)], 2, kernel_shape=[2])


@pytest.mark.parametrize("op", ["ScatterElements", "ScatterND"])
@pytest.mark.parametrize("reduction", ["add", "mul"])
def test_bools_add_by_or_and_multiply_by_and(op, reduction):
    at = ints(0, 1, 1, 2).reshape((4,) if op == "ScatterElements" else (4, 1))
    check_node(op, 18, [np.bool_([1, 0, 1, 0]), at, np.bool_([0, 1, 0, 1])], reduction=reduction)


@pytest.mark.parametrize("producer", ["", "pytorch"])
def test_only_a_model_whose_scales_are_an_input_keeps_onnxs_fraction(producer):
    model = parse(
        """g (float[1, 5] x, float[2] scales) => (float[1, 7] y) {
        y = Resize<mode = "linear", coordinate_transformation_mode = "align_corners">(x, , scales)
    }""",
        opset=19,
    )
    model.producer_name = producer
    oracle = by_onnxruntime if producer else by_reference
    check(model, {"x": floats(1, 5), "scales": F32([1, 1.5])}, [oracle])


def test_an_unpool_puts_each_maximum_back_in_an_image_of_odd_size():
    model = parse("""g (float[2, 2, 5, 5] x) => (float[2, 2, 5, 5] y) {
        pooled, at = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        shape = Shape(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(pooled, at, shape)
    }""")
    check(model, {"x": floats(2, 2, 5, 5)})


def test_an_old_batch_norm_may_name_outputs_that_nothing_reads():
    model = parse(
        """g (float[2, 1] x) => (float[2, 1] y)
        <float[1] scale = {2}, float[1] bias = {1}, float[1] mean = {0}, float[1] var = {4}> {
        y, a, b, c, d = BatchNormalization(x, scale, bias, mean, var) }""",
        opset=13,
    )
    np.testing.assert_allclose(run(model, {"x": F32([[1], [5]])})[0], [[-1], [3]], rtol=1e-4)


def test_generated_weights_take_the_chips_memory_however_large():
    model = parse("""g (float[1, 24576] x) => (float[1, 24576] y) <int64[2] n = {24576, 24576}> {
        u = ConstantOfShape<value = float[1] {1}>(n) v = ConstantOfShape<value = float[1] {1}>(n)
        h = MatMul(x, u) y = MatMul(h, v) }""")
    chip = tw.target("tiny", tile_bytes=2**30)
    for precision, width in (("fp32", 4), ("fp16", 2)):
        memory = tw.estimate(model, target=chip, precision=precision)["memory"]
        assert memory["constant_bytes"] * 16 >= 2 * 24576**2 * width


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ("512, 512", "w = Expand(one, n) y = MatMul(x, w)"),
        ("512, 512", "w = ConstantOfShape(n) y = Gemm<transB = 1>(x, w)"),
        ("512, 512", "w = Expand(one, n) at = Cast<to = 7>(x) y = Gather(w, at)"),
        ("512, 512, 1", "w = Expand(one, n) i = Unsqueeze(x, last) y = Conv(i, w)"),
    ],
)
def test_a_generated_weight_is_stored_whatever_makes_or_takes_it(shape, nodes):
    model = parse(f"""g (float[1, 512] x) => (y) <int64[{shape.count(",") + 1}] n = {{{shape}}},
        float one = {{1}}, int64[1] last = {{2}}> {{ {nodes} }}""")
    assert tw.estimate(model, target="tiny")["memory"]["constant_bytes"] * 16 >= 512 * 512 * 4


def named(nodes, weights=""):
    model = parse(
        f"g (float[2, 2] x) => (float[N, M] y) <float zero = {{0}}{weights}> {{ {nodes} }}"
    )
    for node in model.graph.node:
        node.name = f"makes {node.output[0]}"
    return model


@pytest.mark.parametrize(
    "nodes",
    [
        "bad = Div(x, x) a = Atan(bad) y = MatMul(a, x)",
        # The first NaN is masked away.
        "a = Log(x) b = Sub(a, a) c = IsNaN(b) d = Where(c, zero, b) bad = Div(d, x) y = Neg(bad)",
        "bad = Div(x, x) at = NonZero(x) g = Gather(bad, at) y = Flatten(g)",
        """n = Constant<value_int = 2>()
           y = Loop(n, "", x) <body = b (int64 i, bool c, float[2, 2] h) => (bool d, k) {
               d = Identity(c) [ "makes bad" ] bad = Div(h, h) k = Neg(bad) }>""",
    ],
)
def test_a_run_that_makes_nan_names_the_node(nodes):
    session = tw.InferenceSession(named(nodes))
    with pytest.warns(UserWarning, match=r'"y" holds NaN.* node "makes bad" \(Div\)'):
        session.run(None, {"x": F32([[0, 1], [2, 3]])})
    assert "makes bad" in session.report()["warnings"][-1]
    with warnings.catch_warnings(action="error"):
        session.run(None, {"x": F32([[4, 1], [2, 3]])})
        session.run(None, {"x": F32([[np.nan, 1], [2, 3]])})
    assert not any("NaN" in warning for warning in session.report()["warnings"])


def test_a_nan_that_the_precision_makes_is_named_too(tmp_path):
    model = named("a = MatMul(x, x) b = MatMul(a, w) y = Neg(b)", ", float[2, 2] w = {1, 1, -1, 1}")
    x = np.full((2, 2), 300, F32)
    with pytest.warns(UserWarning, match='"makes b"'):
        tw.InferenceSession(model, precision="fp16").run(None, {"x": x})
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    flags = ["--input", "x.npy"]
    assert (
        "makes b" in tilewright("run", "m.onnx", "--precision", "fp16", *flags, cwd=tmp_path).stderr
    )
    tilewright("compile", "m.onnx", "--precision", "fp16", "-o", "m.twx", cwd=tmp_path)
    assert "Run the ONNX model" in tilewright("run", "m.twx", *flags, cwd=tmp_path).stderr
