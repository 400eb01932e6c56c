"""Inference in each precision, and comparisons."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import (
    by_onnxruntime,
    floats,
    one_node,
    parse,
    relative_error,
    with_weights,
)

import tilewright as tw

# Half of the gap between 1 and the next value.
ROUNDING = {"fp32": 2.0**-24, "fp16": 2.0**-11, "bf16": 2.0**-8, "fp8": 2.0**-4}


def run(model, feeds, precision, **options):
    options = {"target": "tiny", "checked": True} | options
    return tw.InferenceSession(model, precision=precision, **options).run(None, feeds)


def assert_near_onnxruntime(model, feeds, roundings, precision="fp16"):
    """Allows the full error of as many roundings as lie on the way to an output."""
    for backend in ("simulator", "host"):
        results = run(model, feeds, precision, backend=backend)
        for result, wanted in zip(results, by_onnxruntime(model, feeds), strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            assert relative_error(result, wanted) <= roundings * ROUNDING[precision]


def layers(gain=1.0):
    model = parse("""g (float[8, 32] x) => (float[8, 32] y) {
        [first] a = MatMul(x, w1)
        [relu] b = Relu(a)
        [second] c = MatMul(b, w2)
        [third] y = MatMul(c, w3)
    }""")
    w1, w2, w3 = (floats(32, 32, seed=i) for i in range(3))
    return with_weights(model, w1=w1, w2=w2 * np.float32(gain), w3=w3), {"x": floats(8, 32)}


@pytest.mark.parametrize("precision", ["fp16", "bf16", "fp8"])
def test_a_precision_rounds_but_keeps_the_model_types(precision):
    model, feeds = layers()
    assert_near_onnxruntime(model, feeds, 7, precision)
    error = relative_error(run(model, feeds, precision)[0], by_onnxruntime(model, feeds)[0])
    assert error > ROUNDING[precision] / 4


@pytest.mark.parametrize(
    ("options", "dtype"),
    [
        ({"precision": "fp16"}, np.float16),
        ({"precision": "bf16"}, ml_dtypes.bfloat16),
        ({"precision": "fp8"}, ml_dtypes.float8_e4m3fnuz),
        ({"precision": "fp8", "fp8_format": "e5m2"}, ml_dtypes.float8_e5m2fnuz),
    ],
)
def test_a_product_takes_factors_rounded_as_ml_dtypes_does(options, dtype):
    # One term, so that no sum rounds. In fp8 the scales are powers of two.
    x, w = (np.random.default_rng(i).uniform(1, 8, (16, 1)).astype(np.float16) for i in range(2))
    model, feeds = one_node("MatMul", 18, [x.astype(np.float32), w.T.astype(np.float32)])
    wanted = x.astype(dtype).astype(np.float32) @ w.T.astype(dtype).astype(np.float32)
    product = ml_dtypes.bfloat16 if dtype == ml_dtypes.bfloat16 else np.float16
    np.testing.assert_array_equal(run(model, feeds, **options)[0], wanted.astype(product))


def test_fp8_partials_survive_a_long_sum_of_the_largest_values():
    x, w = np.full((2, 8192), 2.0**10, np.float32), np.full((8192, 2), 2.0**-12, np.float32)
    np.testing.assert_array_equal(run(*one_node("MatMul", 18, [x, w]), "fp8")[0], 2048)


def test_fp32_widens_an_fp16_model():
    model = parse("""g (float16[1, 2] x) => (float16[1, 2] y) {
        big = MatMul(x, w)
        y = Div(big, by)
    }""")
    with_weights(model, w=np.full((2, 2), 256, np.float16), by=np.float16([1024, 1024]))
    feeds = {"x": np.float16([[256, 256]])}
    for backend in ("simulator", "host"):
        (y,) = run(model, feeds, "fp32", backend=backend)
        np.testing.assert_array_equal(y, np.float16([[128, 128]]), strict=True)
    assert np.isinf(run(model, feeds, None, backend="host")[0]).all()


@pytest.mark.parametrize(("precision", "preset"), [("fp8", "c600"), ("bf16", "tiny")])
def test_a_missing_type_names_a_preset_even_with_no_product(precision, preset):
    model, _ = one_node("Relu", 18, [floats(4)])
    with pytest.raises(tw.Error, match=f'precision {precision}: .*"mk2" has no .*"{preset}"'):
        tw.estimate(model, precision=precision)


def test_weights_are_stored_narrow_and_each_partial_type_counts():
    model, _ = one_node("MatMul", 18, [floats(2, 2048), floats(2048, 16)])

    def report(**options):
        return tw.estimate(model, target=tw.target("tiny", tiles=1), **options)

    sizes = [report(precision=p)["memory"]["constant_bytes"] for p in ("fp32", "fp16", "fp8")]
    assert [size // (2048 * 16) for size in sizes] == [4, 2, 1]
    for name in ("partials", "inter_tile_partials", "inter_chip_partials"):
        (warning,) = report(precision="fp8", **{name: "fp32"})["warnings"]
        assert warning.startswith(f"{name} is f32")


@pytest.mark.parametrize("low", [-3.4e38, -np.inf, -1e9])
def test_an_attention_mask_hides_what_it_should(low):
    model = parse("""g (float[8, 8] x, float[8, 8] mask) => (float[8, 8] y) {
        scores = MatMul(x, x)
        masked = Add(scores, mask)
        shares = Softmax(masked)
        y = MatMul(shares, x)
    }""")
    mask = np.triu(np.full((8, 8), low, np.float32), 1)
    if low == -3.4e38:
        mask[3] = low  # In fp32 such a row attends evenly.
    assert_near_onnxruntime(model, {"x": floats(8, 8) / 2, "mask": mask}, 4)


@pytest.mark.parametrize(
    "middle",
    [
        "n = LayerNormalization(a, gain)",
        """mean = ReduceMean(a, last)  c = Sub(a, mean)  s = Pow(c, two)
           variance = ReduceMean(s, last)  root = Sqrt(variance)  n = Div(c, root)""",
        "s = Div(a, hundred)  e = Exp(s)  total = ReduceSum(e, last)  n = Div(e, total)",
    ],
)
def test_squares_powers_and_sums_may_pass_the_range_of_fp16(middle):
    model = parse(f"""g (float[4, 512] x) => (float[4, 512] y)
        <int64[1] last = {{-1}}, float two = {{2}}, float hundred = {{128}}> {{
        a = MatMul(x, eye)  {middle}  y = MatMul(n, eye)
    }}""")
    with_weights(model, eye=np.eye(512, dtype=np.float32), gain=np.ones(512, np.float32))
    assert_near_onnxruntime(model, {"x": np.round(floats(4, 512) * 64) * 8 + 512}, 3)


def test_coordinates_and_fourier_tables_stay_in_fp32():
    model = parse(
        """g (float[64, 1] positions, float[1, 64, 1] signal) => (float[64, 8] y, float[] z) {
        angles = MatMul(positions, rates)
        y = Sin(angles)
        z = DFT(signal)
    }""",
        opset=17,
    )
    with_weights(model, rates=floats(1, 8))
    feeds = {"positions": floats(64, 1) * 5000, "signal": floats(1, 64, 1)}
    np.testing.assert_equal(run(model, feeds, "fp16"), run(model, feeds, "fp32"))


def test_resize_finds_positions_that_fp16_cannot_count_to():
    model = parse("""g (float[1, 1, 5000] x) => (float[1, 1, 6500] y)
        <float[1, 1, 1] w = {1}, float[3] scales = {1, 1, 1.3}> {
        a = Conv(x, w)
        b = Resize <mode = "linear"> (a, , scales)
        y = Conv(b, w)
    }""")
    assert_near_onnxruntime(model, {"x": floats(1, 1, 5000)}, 4)


@pytest.mark.parametrize("precision", ["fp16", "fp8"])
def test_it_goes_into_loops_and_branches(precision):
    model = parse("""g (float[8, 8] x, bool flag) => (float[8, 8] y, float[3, 8, 8] z)
        <int64 trips = {3}, bool go = {1}> {
        last, all = Loop(trips, go, x) <body = b (int64 i, bool c, float[8, 8] h)
            => (bool c2, float[8, 8] h2, float[8, 8] out) {
            c2 = Identity(c)
            h2 = If(flag) <
                then_branch = t () => (float[8, 8] r) { p = MatMul(h, w)  r = Tanh(p) },
                else_branch = e () => (float[8, 8] n) { n = Neg(h) }>
            out = Identity(h2)
        }>
        y = Identity(last)
        z = MatMul(all, w)
    }""")
    with_weights(model, w=floats(8, 8) / 3)
    feeds = {"x": floats(8, 8), "flag": np.array(True)}
    assert_near_onnxruntime(model, feeds, 10, precision)
    error = relative_error(run(model, feeds, precision)[0], by_onnxruntime(model, feeds)[0])
    assert error > ROUNDING[precision] / 4


@pytest.mark.parametrize("direction", ["forward", "bidirectional"])
@pytest.mark.parametrize(("cell", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_loops_weight_is_stored_in_fp8(cell, gates, direction):
    rows = (1 if direction == "forward" else 2, gates * 128)
    inputs = [floats(5, 2, 8), floats(*rows, 8), floats(*rows, 128)]
    model, feeds = one_node(cell, 18, inputs, hidden_size=128, direction=direction)
    names = [one.name for one in model.graph.input][1:]
    del model.graph.input[1:]
    with_weights(model, **{name: feeds.pop(name) / 20 for name in names})
    assert_near_onnxruntime(model, feeds, 10, "fp8")
    half, quarter = (
        tw.estimate(model, target="tiny", precision=one)["memory"]["weight_bytes"]
        for one in ("fp16", "fp8")
    )
    assert quarter < 0.55 * half


def test_a_comparison_is_of_the_program_that_runs():
    model, feeds = layers()
    found = tw.compare(model, feeds, target="tiny")
    assert [(row["name"], row["fused"]) for row in found["layers"]] == [
        ("first", ["relu"]),
        ("second", []),
        ("third", []),
    ]
    error = relative_error(run(model, feeds, "fp16")[0], by_onnxruntime(model, feeds)[0])
    assert found["outputs"][0]["error"] == pytest.approx(error, rel=1e-3)
    assert (found["precision"], found["first_wrong_layer"]) == ("fp16", "")


@pytest.mark.parametrize(("gain", "count"), [(2e3, "overflows"), (2.0**-32, "underflows")])
def test_a_comparison_finds_the_first_layer_to_go_wrong(gain, count):
    model, feeds = layers(gain)
    found = tw.compare(model, feeds, target="tiny")
    assert found["first_wrong_layer"] == "second"
    model.graph.output[0].name = "c"
    size = np.abs(by_onnxruntime(model, feeds)[0])
    wanted = np.sum(size >= 65520 if count == "overflows" else size < 2.0**-24)
    assert [row[count] for row in found["layers"][:2]] == [0, wanted]
    assert tw.compare(model, feeds, target="tiny", precision="bf16")["first_wrong_layer"] == ""


def test_a_comparison_crosses_host_ops_and_refuses_bad_options():
    model = parse("""g (float[8, 8] x, bool[8] keep) => (float[n, 8] y) {
        [before] a = MatMul(x, x)
        b = Compress <axis = 0> (a, keep)
        [after] y = MatMul(b, x)
    }""")
    with pytest.warns(UserWarning, match="random values"):
        found = tw.compare(model, {"keep": np.arange(8) < 3}, target="tiny")
    assert [(row["name"], row["elements"]) for row in found["layers"]] == [
        ("before", 64),
        ("after", 24),
    ]
    for options, message in (
        ({"precision": None}, "needs a precision"),
        ({"precision": "fp4"}, "not supported"),
        ({"backend": "host"}, "on the simulator"),
        ({"tolerance": -1}, "the tolerance is -1"),
    ):
        with pytest.raises(tw.Error, match=message):
            tw.compare(model, **options)
