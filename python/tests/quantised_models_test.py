"""Models that are quantised in their files keep their codes packed, and multiply them exactly."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import (
    by_onnxruntime,
    by_reference,
    floats,
    one_node,
    parse,
    relative_error,
    with_weights,
)
from small_chips import small_chip

import tilewright as tw

SMALL = small_chip(12)
F32 = {"input": "f32", "partials": "f32", "block_in": 8, "block_out": 8, "macs_per_cycle": 16}
TARGETS = {
    "integer modes": "tiny",
    "f16 modes": tw.target("mk2", tiles=8, io_tile_group=0),
    "an f32 mode": tw.target("tiny", matrix_modes=[F32]),
    "no modes": tw.target("tiny", matrix_modes=[]),
    "in slices": SMALL,
}


def codes(dtype, *shape):
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def run(model, feeds, **options):
    session = tw.InferenceSession(model, checked=True, **{"target": "tiny"} | options)
    return session.run(None, feeds)[0], session.report()


@pytest.mark.parametrize("target", TARGETS)
def test_integer_sums_past_what_f32_holds_are_exact(target):
    x, w = np.full((3, 9001), 255, np.uint8), np.full((9001, 5), -127, np.int8)
    x[1], w[:, 2] = codes(np.uint8, 9001), codes(np.int8, 9001)
    found, _ = run(*one_node("MatMulInteger", 10, [x, w]), target=TARGETS[target])
    np.testing.assert_array_equal(found, x.astype(np.int64) @ w)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("groups", "channels"), [(1, 20), (2, 10), (20, 1)])
def test_qlinear_conv_is_bit_exact(target, groups, channels):
    x, w = codes(np.uint8, 2, 20, 30, 31), codes(np.int8, 40, channels, 3, 3)
    scales = (np.abs(floats(40)) + 1) / 100
    inputs = [x, np.float32(0.02), np.uint8(117), w, scales, codes(np.int8, 40) // 8]
    inputs += [np.float32(0.3), np.uint8(100), codes(np.int16, 40).astype(np.int32)]
    model, feeds = one_node("QLinearConv", 10, inputs, pads=[1, 2, 1, 0], group=groups)
    found, _ = run(model, feeds, target=TARGETS[target])
    # The sums are whole numbers, so a float conv in f64 has them exactly.
    centred = [x - 117.0, w - inputs[5].reshape(-1, 1, 1, 1).astype(float), inputs[8].astype(float)]
    (sums,) = by_reference(*one_node("Conv", 11, centred, pads=[1, 2, 1, 0], group=groups))
    factor = (inputs[1] * scales / inputs[6]).reshape(-1, 1, 1)
    np.testing.assert_array_equal(
        found, np.clip(np.rint(sums.astype(np.float32) * factor) + 100, 0, 255)
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("product", "x", "w"),
    [
        ("ConvInteger<pads = [1, 1, 1, 1]>", (1, 8, 41, 40), (16, 8, 3, 3)),
        ("MatMulInteger", (7, 2003), (2003, 40)),
    ],
)
def test_zero_points_that_are_found_at_run_time(target, product, x, w):
    text = f"""g (float{list(x)} x) => (int32[{", ".join("abcd"[: len(x)])}] y) {{
        q, scale, zero = DynamicQuantizeLinear(x)  y = {product}(q, w, zero, own) }}"""
    model = with_weights(parse(text), w=codes(np.uint8, *w), own=np.uint8(121))
    feeds = {"x": floats(*x)}
    found, report = run(model, feeds, target=TARGETS[target])
    np.testing.assert_array_equal(found, by_onnxruntime(model, feeds)[0])
    assert target != "integer modes" or report["plans"][0]["plan"].startswith("matrix")


def qdq_matmul(rows, w, scale, attributes="axis = 1", zero=None, quantises=True):
    first = (
        "q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)"
        if quantises
        else "a = Identity(x)"
    )
    text = f"""g (float[{rows}, {len(w)}] x) => (float[{rows}, {w.shape[1]}] y)
        <float s = {{0.03}}, uint8 z = {{120}}> {{ {first}
        b = DequantizeLinear<{attributes}>(w, scale{"" if zero is None else ", zero"})
        y = MatMul(a, b) }}"""
    return with_weights(
        parse(text, 21), w=w, scale=scale, **({} if zero is None else {"zero": zero})
    )


@pytest.mark.parametrize("target", ["tiny", "mk2"])
def test_qdq_int8_is_faster_and_smaller_than_fp32(target):
    w, scale = codes(np.int8, 1024, 1024), np.abs(floats(1024)) / 100
    model, feeds = qdq_matmul(512, w, scale), {"x": floats(512, 1024)}
    found, report = run(model, feeds, target=target)
    assert relative_error(found, by_onnxruntime(model, feeds)[0]) < 1e-5
    plain = tw.estimate(one_node("MatMul", 13, [feeds["x"], w * scale])[0], target=target)
    on_chip = [r["cycles"]["compute"] + r["cycles"]["exchange"] for r in (report, plain)]
    assert on_chip[0] < 0.8 * on_chip[1]
    assert report["memory"]["weight_bytes"] < 0.26 * plain["memory"]["weight_bytes"]


@pytest.mark.parametrize("target", ["integer modes", "in slices"])
@pytest.mark.parametrize("quantises", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("axis", [0, 1])
def test_blocks_with_zero_points_stay_packed(target, quantises, dtype, axis):
    w = codes(dtype, 300, 201)
    blocks = (10, 201) if axis == 0 else (300, 7)
    scale, zero = np.abs(floats(*blocks)), codes(dtype, *blocks)
    model = qdq_matmul(4, w, scale, f"axis = {axis}, block_size = 32", zero, quantises)
    feeds = {"x": floats(4, 300)}
    found, report = run(model, feeds, target=TARGETS[target])
    assert relative_error(found, by_reference(model, feeds)[0]) < 1e-5
    packed = (w.size + zero.size) * ml_dtypes.iinfo(dtype).bits / 8 + scale.nbytes
    assert packed <= report["memory"]["weight_bytes"] < packed + 64
    assert report["memory"]["data_bytes"] < packed + 2 * w.size


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
def test_matmul_nbits_stays_packed(bits, has_zeros):
    k, n = 256, 384
    inputs = [floats(2, k), codes(np.uint8, n, k // 32, 4 * bits), np.abs(floats(n * k // 32))]
    inputs += [codes(np.uint8, n, bits)] * has_zeros
    model, feeds = one_node(
        "com.microsoft.MatMulNBits", 1, inputs, K=k, N=n, bits=bits, block_size=32
    )
    found, report = run(model, feeds)
    assert relative_error(found, by_onnxruntime(model, feeds)[0]) < 1e-5
    stored = sum(x.nbytes for x in inputs[1:])
    assert report["memory"]["weight_bytes"] == stored
    assert report["memory"]["data_bytes"] < stored + 2 * k * n  # Half of a float copy.


@pytest.mark.parametrize("target", ["integer modes", "in slices"])
@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.GatherBlockQuantized<block_size = 16>(table, ids, scales)",
        "all = DequantizeLinear<axis = 1, block_size = 16>(table, scales)  y = Gather(all, ids)",
    ],
)
def test_int4_tables_stay_packed(target, body):
    table, scales = codes(ml_dtypes.int4, 4000, 47), np.abs(floats(4000, 3))
    model = parse(f"g (int64[3] ids) => (float[3, 47] y) {{ {body} }}", 21)
    ids = np.array([3999, 1, 2])
    found, report = run(
        with_weights(model, table=table, scales=scales), {"ids": ids}, target=TARGETS[target]
    )
    np.testing.assert_array_equal(
        found, table[ids].astype(np.float32) * scales[ids].repeat(16, 1)[:, :47]
    )
    assert report["memory"]["weight_bytes"] == table.size / 2 + scales.nbytes
    assert report["memory"]["data_bytes"] < 2 * table.size


def test_lora_trains_through_a_files_int4_weights():
    text = """g (float[8, 64] x) => (float[8, 32] y) {
        low = MatMul(x, a)  change = MatMul(low, b)  h = Add(x, change)
        frozen = DequantizeLinear<axis = 0, block_size = 32>(w, scale)  y = MatMul(h, frozen) }"""
    w, scale = codes(ml_dtypes.int4, 64, 32), np.abs(floats(2, 32)) / 20
    a, b, x, t = floats(64, 4) / 8, floats(4, 64) / 8, floats(8, 64), floats(8, 32)
    model = with_weights(parse(text, 21), w=w, scale=scale, a=a, b=b)
    loss = tw.MeanSquaredError("y", "t")
    session = tw.TrainingSession(
        model, loss, tw.SGD(lr=1), trainable=["a", "b"], target="tiny", checked=True
    )
    session.step({"x": x, "t": t})
    frozen = w.astype(np.float32) * scale.repeat(32, 0)
    gradient = (x @ a).T @ (2 * ((x + x @ a @ b) @ frozen - t) / t.size @ frozen.T)
    assert relative_error(b - session.weights()["b"], gradient) < 1e-4


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float64])
def test_utilisation_is_against_a_matrix_modes_peak(dtype):
    op = "MatMulInteger" if dtype == np.int8 else "MatMul"
    model, _ = one_node(op, 13, [np.ones((256, 256), dtype), np.ones((256, 256), dtype)])
    report = tw.estimate(model, target="tiny")
    peak = 16 * (128 if dtype == np.int8 else 16)
    assert report["utilisation"] == pytest.approx(report["macs"] / report["cycles"]["total"] / peak)


def test_a_matrix_mode_of_integers_needs_i32_sums():
    with pytest.raises(tw.Error, match='i8 needs "i32" partials'):
        tw.target("tiny", matrix_modes=[F32 | {"input": "i8"}])


def test_sub_byte_inputs_and_outputs_cross_the_host_link_packed():
    model = parse("g (int4[5, 7] x) => (int4[7, 5] y) { y = Transpose(x) }", 21)
    onnx.checker.check_model(model)
    x = codes(ml_dtypes.int4, 5, 7)
    np.testing.assert_array_equal(run(model, {"x": x})[0], x.T)
