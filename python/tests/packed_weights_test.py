"""The `weights` option and block floats: their values, their bytes and their cycles."""

import itertools

import ml_dtypes
import numpy as np
import pytest
import torch
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights
from packed_formats import FORMATS, rounded
from small_chips import small_chip

import tilewright as tw
from benchmarks import zoo

BITS = {"int8": 9, "int4": 5, "bfp8": 8.5, "bfp4": 4.5, "mxfp8": 8.25, "mxfp4": 4.25}


def matmul(rows, w):
    text = (
        f"g (float[{rows}, {len(w)}] x) => (float[{rows}, {w.shape[1]}] y) {{ y = MatMul(x, w) }}"
    )
    return with_weights(parse(text), w=w)


def run(model, feeds, **options):
    return tw.InferenceSession(model, checked=True, **{"target": "tiny"} | options).run(None, feeds)


def read_back(w, **options):
    """The weights as the chip has them."""
    return run(matmul(len(w), w), {"x": np.eye(len(w), dtype=np.float32)}, **options)[0]


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", [(96, 64), (45, 19), (3, 1)])
@pytest.mark.parametrize("target", ["tiny", "mk2"])
def test_each_format_rounds_as_it_is_defined(name, shape, target):
    w = floats(*shape) * np.exp2(floats(shape[0], 1) * 3).astype(np.float32)
    np.testing.assert_array_equal(read_back(w, weights=name, target=target), rounded(w, name))


@pytest.mark.parametrize("size", [1, 7, 16, 1000])
def test_any_group_size_works_and_the_last_group_may_be_short(size):
    w = floats(50, 24)
    found = read_back(w, weights="int4", group_size=size)
    np.testing.assert_array_equal(found, rounded(w, "int4", group_size=size))


WORKED = {
    # With 1.5 the largest, a step is 2^-6. Ties go to even, and the last bit of the third value is
    # shifted out, which makes it a tie.
    "bfp8": (
        [1.5, 2**-7, 2**-7 + 2**-30, 3 * 2**-7, -0.3, 2**-130, 1.999],
        [1.5, 0, 0, 2**-5, -19 / 64, 0, 127 / 64],
    ),
    # With 5 the largest, a step is 1. 7.9 is clamped, and doesn't raise the exponent.
    "bfp4": ([5, 0.5, 1.5, -2.5, 7.9, -0.4], [5, 0, 2, -2, 7, 0]),
}


@pytest.mark.parametrize("name", WORKED)
def test_block_floats_give_the_values_worked_from_their_bits(name):
    given, wanted = (np.float32([row]) for row in WORKED[name])
    np.testing.assert_array_equal(read_back(given, weights=name), wanted)
    # The same values as activations, which the tiles pack.
    identity = np.eye(given.size, dtype=np.float32)
    (found,) = run(matmul(1, identity), {"x": given}, precision=name)
    np.testing.assert_array_equal(found, wanted)


@pytest.mark.parametrize("name", FORMATS)
def test_zeros_stay_zeros_and_a_nan_is_not_lost(name):
    assert not read_back(np.zeros((32, 16), np.float32), weights=name).any()
    w = floats(32, 16)
    w[3, 5] = np.nan
    with pytest.warns(match="NaN"):
        assert np.isnan(read_back(w, weights=name)[3, 5])


@pytest.mark.parametrize("name", BITS)
@pytest.mark.parametrize("kib", [624, 12])
def test_weights_take_their_formats_bits_on_the_tiles_and_in_remote_memory(name, kib):
    w, x = floats(512, 256), floats(2, 512)
    session = tw.InferenceSession(matmul(2, w), weights=name, target=small_chip(kib), checked=True)
    assert relative_error(session.run(None, {"x": x})[0], x @ rounded(w, name)) < 1e-5
    memory = session.report()["memory"]
    assert memory["weight_bytes"] == pytest.approx(w.size * BITS[name] / 8, abs=16)
    if kib == 12:
        assert 0.75 < memory["remote_bytes"] / memory["weight_bytes"] < 1.1
    else:
        assert memory["data_bytes"] < memory["weight_bytes"] + w.nbytes / 8


def test_streamed_weights_take_time_by_their_bits():
    model = matmul(1, floats(1024, 1024))
    chip = small_chip(64, remote_latency_cycles=0)
    remote = {
        name: tw.estimate(model, weights=name, target=chip, io_tiles=0)["cycles"]["remote"]
        for name in ("none", "int8", "int4")
    }
    for name in ("int8", "int4"):
        assert remote[name] / remote["none"] == pytest.approx(BITS[name] / 32, rel=0.1)


def test_unpacking_takes_cycles_unless_a_mode_reads_the_format():
    modes = [
        {"input": "f32", "partials": "f32", "block_in": 8, "block_out": 8, "macs_per_cycle": 16}
    ]
    plain = tw.target("tiny", matrix_modes=modes)

    def compute(target, name):
        report = tw.plan_matmul(
            8, 256, 256, weights=name, target=target, plans={"forward": "matrix"}
        )
        return report["cycles"]["compute"]

    assert compute(plain, "bfp8") > compute(plain, "none") + 256 * 256
    assert compute("tiny", "bfp8") <= compute("tiny", "none")
    assert compute("tiny", "int8") > compute("tiny", "none") + 256 * 256


@pytest.mark.parametrize("name", ["int4", "mxfp4"])
@pytest.mark.parametrize("terms", [4096, 3000])
@pytest.mark.parametrize("op", ["MatMul", "Conv"])
def test_a_sum_that_is_cut_into_slices_has_all_its_groups(name, terms, op):
    is_conv = op == "Conv"
    w = floats(16, terms, 1) if is_conv else floats(terms, 16)
    x = floats(1, terms, 16) if is_conv else floats(1, 16, terms)
    text = f"g (float{list(x.shape)} x) => (float[1, 16, 16] y) {{ y = {op}(x, w) }}"
    model = with_weights(parse(text), w=w)
    peer = with_weights(parse(text), w=rounded(w, name, int(is_conv), int(not is_conv)))
    session = tw.InferenceSession(model, checked=True, weights=name, target=small_chip(12))
    (found,) = session.run(None, {"x": x})
    assert any(" or more " in words for words in session.report()["decisions"])
    assert relative_error(found, by_onnxruntime(peer, {"x": x})[0]) < 1e-5


CONVS = {
    "padded": ("pads = [1, 1, 1, 1]", (40, 64, 3, 3), 64),
    "strided": ("strides = [2, 2], dilations = [1, 2]", (17, 40, 2, 3), 40),
    "grouped": ("group = 2", (36, 32, 1, 1), 64),
}


@pytest.mark.parametrize("name", ["int4", "bfp8", "mxfp4"])
@pytest.mark.parametrize("conv", CONVS)
@pytest.mark.parametrize("kib", [624, 10])
def test_convs_match_onnxruntime_on_rounded_weights(name, conv, kib):
    attributes, shape, channels = CONVS[conv]
    text = f"""g (float[2, {channels}, 12, 13] x) => (float[a, b, c, d] y) {{
        h = Conv<{attributes}>(x, w, bias)  y = Relu(h) }}"""
    w, bias, feeds = floats(*shape), floats(shape[0]), {"x": floats(2, channels, 12, 13)}
    model = with_weights(parse(text), w=w, bias=bias)
    peer = with_weights(parse(text), w=rounded(w, name, 1, 0), bias=bias)
    (found,) = run(model, feeds, weights=name, target=small_chip(kib))
    assert relative_error(found, by_onnxruntime(peer, feeds)[0]) < 1e-5


@pytest.mark.parametrize("kib", [624, 8])
def test_a_table_is_packed_once_for_its_gather_and_a_tied_matmul(kib):
    text = """g (int64[5] ids) => (float[5, 999] y) {
        rows = Gather(table, ids)  t = Transpose(table)  y = MatMul(rows, t) }"""
    table, feeds = floats(999, 63), {"ids": np.array([3, 998, -1, 0, 500])}
    model = with_weights(parse(text), table=table)
    session = tw.InferenceSession(model, weights="int4", target=small_chip(kib), checked=True)
    stored = rounded(table, "int4", 1)
    assert relative_error(session.run(None, feeds)[0], stored[feeds["ids"]] @ stored.T) < 1e-5
    assert session.report()["memory"]["weight_bytes"] < table.nbytes / 6


def two_layers():
    text = """g (float[8, 64] x) => (float[8, 32] y) {
        [first] a = MatMul(x, up)  b = Relu(a)  [second] y = MatMul(b, down) }"""
    weights = {"up": floats(64, 96) / 8, "down": floats(96, 32) / 8}
    return with_weights(parse(text), **weights), weights, floats(8, 64)


@pytest.mark.parametrize("options", [{}, {"chips": 2}, {"backend": "host"}])
@pytest.mark.parametrize(
    ("weights", "up", "down"),
    [
        ({"*": "bfp8", "d*": "int4"}, "bfp8", "int4"),
        ({"d*": "int4", "*": "bfp8"}, "bfp8", "bfp8"),
        ({"*": "int4", "up": None}, None, "int4"),
        ({"up": "fp8"}, "fp8", None),
    ],
)
def test_the_last_glob_that_matches_a_weight_wins(weights, up, down, options):
    model, w, x = two_layers()
    first, second = (rounded(w[k], f) if f else w[k] for k, f in (("up", up), ("down", down)))
    (found,) = run(model, {"x": x}, weights=weights, **options)
    assert relative_error(found, np.maximum(x @ first, 0) @ second) < 1e-5


@pytest.mark.parametrize("name", ["bfp8", "bfp4"])
def test_block_float_precisions_pack_weights_and_activations(name):
    model, w, x = two_layers()

    def layer(x, w):
        sums = rounded(x, name).astype(np.float64) @ rounded(w, name)
        return sums.astype(ml_dtypes.bfloat16).astype(np.float32)

    (found,) = run(model, {"x": x}, precision=name)
    np.testing.assert_array_equal(found, layer(np.maximum(layer(x, w["up"]), 0), w["down"]))


def test_block_floats_are_faster_and_smaller_where_a_mode_reads_them():
    reports = [
        tw.plan_matmul(512, 512, 512, precision=p, target="tiny") for p in ("bf16", "bfp8", "bfp4")
    ]
    for wide, narrow in itertools.pairwise(reports):
        assert narrow["cycles"]["total"] < 0.85 * wide["cycles"]["total"]
        assert narrow["memory"]["weight_bytes"] < 0.55 * wide["memory"]["weight_bytes"]


@pytest.mark.parametrize("precision", ["fp16", "bf16", "fp8", "bfp8"])
def test_packed_weights_go_with_any_precision(precision):
    model, w, x = two_layers()
    session = tw.InferenceSession(model, weights="int4", precision=precision, target="tiny")
    wanted = np.maximum(x @ rounded(w["up"], "int4"), 0) @ rounded(w["down"], "int4")
    assert relative_error(session.run(None, {"x": x})[0], wanted) < 0.06
    assert session.report()["memory"]["weight_bytes"] == (64 * 96 + 96 * 32) * 4.5 / 8


def test_weights_that_a_loop_reads_stay_packed():
    lstm, x = torch.nn.LSTM(64, 64), torch.randn(5, 2, 64)

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm = lstm

        def forward(self, x):
            return self.lstm(x)[0]

    model = zoo.export_bytes(Model(), {"x": x})
    session = tw.InferenceSession(model, weights="int8", target="tiny", checked=True)
    assert 1e-4 < relative_error(session.run(None, {"x": x.numpy()})[0], lstm(x)[0].detach()) < 0.02
    plain = tw.estimate(model, target="tiny")["memory"]
    assert session.report()["memory"]["weight_bytes"] < 0.3 * plain["weight_bytes"]
    assert session.report()["memory"]["data_bytes"] < 0.8 * plain["data_bytes"]


def test_an_estimate_needs_no_weights():
    text = "g (float[1, 4096] x, float[4096, 16384] w) => (float[1, 16384] y) { y = MatMul(x, w) }"
    report = tw.estimate(parse(text), weight_inputs=["w"], weights={"w": "int4"})
    assert report["memory"]["weight_bytes"] == 4096 * 16384 * 5 / 8
    generated = """g (float[1, 256] x) => (float[1, 512] y) <int64[2] shape = {256, 512}> {
        w = ConstantOfShape<value = float[1] {0.5}>(shape)  y = MatMul(x, w) }"""
    assert (
        tw.estimate(parse(generated), weights="bfp4")["memory"]["weight_bytes"]
        == 256 * 512 * 4.5 / 8
    )


def test_a_sweep_varies_the_format():
    rows = tw.sweep(
        two_layers()[0], {"weights": ["none", "int4"], "group_size": [16, 64]}, target="tiny"
    )
    assert len({row["peak_tile_bytes"] for row in rows[2:]} | {rows[0]["peak_tile_bytes"]}) == 3


def test_executables_and_the_cache_keep_packed_weights(tmp_path):
    model, _, x = two_layers()
    options = {"weights": {"up": "int4"}, "precision": "bfp4", "target": "tiny"}
    (wanted,) = run(model, {"x": x}, **options)
    tw.compile(model, tmp_path / "model.twx", **options)
    (loaded,) = tw.InferenceSession(tmp_path / "model.twx", checked=True).run(None, {"x": x})
    np.testing.assert_array_equal(loaded, wanted)
    for _ in range(2):
        np.testing.assert_array_equal(
            run(model, {"x": x}, cache=tmp_path / "c", **options)[0], wanted
        )
    (other,) = run(model, {"x": x}, cache=tmp_path / "c", group_size=8, **options)
    assert not np.array_equal(other, wanted)


LORA = """g (float[8, 64] x) => (float[8, 32] y) {
    base = MatMul(x, up)  low = MatMul(x, a)  change = MatMul(low, b)  sum = Add(base, change)
    h = Tanh(sum)  y = MatMul(h, down) }"""


@pytest.mark.parametrize("name", ["int4", "bfp8"])
@pytest.mark.parametrize("options", [{}, {"accumulation": 2}, {"accumulation": 2, "chips": 2}])
def test_lora_trains_through_frozen_packed_weights_as_pytorch_does(name, options):
    w = {"up": floats(64, 96), "down": floats(96, 32), "a": floats(64, 4), "b": floats(4, 96)}
    w = {key: value / 8 for key, value in w.items()}
    session = tw.TrainingSession(
        with_weights(parse(LORA), **w),
        tw.MeanSquaredError("y", "t"),
        tw.SGD(lr=0.5),
        trainable=["a", "b"],
        weights=name,
        target="tiny",
        checked=True,
        **options,
    )
    rows = 8 * options.get("accumulation", 1)
    feeds = {"x": floats(rows, 64), "t": floats(rows, 32)}
    x, t = (torch.tensor(feeds[key]) for key in "xt")
    up, down = (torch.tensor(rounded(w[key], name)) for key in ("up", "down"))
    a, b = (torch.tensor(w[key], requires_grad=True) for key in "ab")
    peer = torch.optim.SGD([a, b], lr=0.5)
    for _ in range(3):
        session.step(feeds)
        peer.zero_grad()
        torch.nn.functional.mse_loss(torch.tanh(x @ up + x @ a @ b) @ down, t).backward()
        peer.step()
    found = session.weights()
    assert relative_error(found["a"] - w["a"], a.detach().numpy() - w["a"]) < 1e-4
    np.testing.assert_array_equal(found["up"], w["up"])
    frozen = session.report()["memory"]["weight_bytes"] - w["a"].nbytes - w["b"].nbytes
    assert frozen < 0.3 * (w["up"].nbytes + w["down"].nbytes) * options.get("chips", 1)


def test_checkpoints_pass_between_packed_and_float_sessions_of_one_model(tmp_path):
    model, _, x = two_layers()

    def session(**options):
        loss = tw.MeanSquaredError("y", "t")
        return tw.TrainingSession(model, loss, tw.SGD(lr=0.1), target="tiny", **options)

    packed = session(trainable=["down"], weights="int8")
    packed.step({"x": x, "t": floats(8, 32)})
    packed.save_checkpoint(tmp_path / "packed")
    plain = session()
    plain.load_checkpoint(tmp_path / "packed")
    np.testing.assert_equal(plain.weights(), packed.weights())
    plain.step({"x": x, "t": floats(8, 32)})
    plain.save_checkpoint(tmp_path / "plain")
    with pytest.raises(tw.Error, match='"up" is not this model\'s'):
        packed.load_checkpoint(tmp_path / "plain")


def test_a_weight_that_the_file_holds_in_fp16_and_casts_is_packed():
    text = """g (float[64, 64] x) => (float[64, 96] y) {
        wide = Cast<to = 1>(w)  y = MatMul(x, wide) }"""
    w = floats(64, 96).astype(np.float16)
    (found,) = run(
        with_weights(parse(text), w=w), {"x": np.eye(64, dtype=np.float32)}, weights="int4"
    )
    np.testing.assert_array_equal(found, rounded(w, "int4"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": "int4", "precision": "fp8"}, "multiply in fp16"),
        ({"weights": "int8", "fixed_scales": True}, "for the precision fp8"),
        ({"weights": "int8", "loss": tw.MeanSquaredError("y", "t")}, "packs nothing"),
    ],
)
def test_an_option_without_its_full_effect_gives_a_warning(options, words):
    (warning,) = tw.estimate(two_layers()[0], target="tiny", **options)["warnings"]
    assert words in warning


def test_a_model_trains_in_block_floats():
    model, w, x = two_layers()
    feeds = {"x": x, "t": floats(8, 32)}
    changes = []
    for precision in ("fp32", "bfp8"):
        loss, sgd = tw.MeanSquaredError("y", "t"), tw.SGD(lr=0.1)
        session = tw.TrainingSession(
            model, loss, sgd, precision=precision, target="tiny", checked=True
        )
        session.step(feeds)
        changes.append(session.weights()["down"] - w["down"])
    assert 1e-3 < relative_error(changes[1], changes[0]) < 0.05


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": "int3"}, "weights='int3' is not supported"),
        ({"weights": {"up": "fp4"}}, "weights='fp4' is not supported"),
        ({"weights": {"dwon": "int4"}}, 'matches no weight.*"down"'),
        ({"weights": "int4", "group_size": 0}, "group_size must be a whole number from 1"),
        ({"precision": "bfp8", "target": "mk2"}, 'has no bfp8 arithmetic.*"tiny"'),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with pytest.raises(tw.Error, match=words):
        tw.estimate(two_layers()[0], **options)
