"""Types for single layers, fixed fp8 scales, and the tools that choose and check them."""

import shlex

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights

import tilewright as tw

TEXT = """g (float[batch, 64] x) => (float[batch, 32] y) {
    [first] a = MatMul(x, u)  b = Relu(a)  [second] c = MatMul(b, v)  d = Relu(c)
    [third] y = MatMul(d, w) }"""
WEIGHTS = {"u": floats(64, 128) / 8, "v": floats(128, 128) / 8, "w": floats(128, 32) / 8}
FEEDS = {"x": floats(16, 64)}


def model(**weights):
    return with_weights(parse(TEXT), **WEIGHTS | weights)


def run(feeds=FEEDS, **options):
    return tw.InferenceSession(model(), target="tiny", checked=True, **options).run(None, feeds)[0]


def error(feeds=FEEDS, **options):
    return relative_error(run(feeds, **options), by_onnxruntime(model(), feeds)[0])


def weight_bytes(**options):
    return tw.estimate(model(), feeds=FEEDS, target="tiny", **options)["memory"]["weight_bytes"]


@pytest.mark.parametrize(
    ("precision", "widths", "least", "most"),
    [
        ({"second": "fp16"}, (4, 2, 4), 1e-5, 1e-3),
        ({"*": "fp16", "second": "fp32"}, (2, 4, 2), 1e-5, 1e-3),
        ({"*": "fp16", "*d": "bf16"}, (2, 2, 2), 1e-3, 1e-2),
        ({"*": "fp8", "first": "fp16", "third": "fp32"}, (2, 1, 4), 1e-2, 0.1),
        ({"*": "bfp8", "third": "bf16"}, (17 / 16, 17 / 16, 2), 3e-3, 0.05),
        ({"first": "bfp4", "*": "fp32"}, (4, 4, 4), 0, 1e-6),
    ],
)
def test_each_layer_takes_the_last_precision_that_matches(precision, widths, least, most):
    sizes = [w.size for w in WEIGHTS.values()]
    assert weight_bytes(precision=precision) == np.dot(sizes, widths)
    assert least <= error(precision=precision) < most


def test_a_layer_in_fp32_holds_what_overflows_fp16():
    big = model(w=WEIGHTS["w"] * 1e6)
    session = tw.InferenceSession(big, precision={"*": "fp16", "third": "fp32"})
    assert relative_error(session.run(None, FEEDS)[0], by_onnxruntime(big, FEEDS)[0]) < 2e-3


@pytest.mark.parametrize("option", ["partials", "inter_tile_partials"])
def test_partials_can_be_set_for_one_layer(option):
    plans = dict.fromkeys(("first", "second", "third"), "matrix in=2")

    def cycles(value):
        report = tw.estimate(
            model(), feeds=FEEDS, target="tiny", precision="fp16", plans=plans, **{option: value}
        )
        return np.array([plan["cycles"] for plan in report["plans"]])

    wide, narrow = cycles("fp32"), cycles("fp16")
    assert (wide != narrow).all()
    assert list(cycles({"second": "fp16"})) == [wide[0], narrow[1], wide[2]]
    assert list(cycles({"*": "fp16", "second": "fp32"})) == [narrow[0], wide[1], narrow[2]]


def test_one_layers_gradients_cross_chips_in_fp16():
    def changes(value):
        session = tw.TrainingSession(
            model(),
            tw.MeanSquaredError("y", "t"),
            tw.SGD(lr=1),
            target="tiny",
            replicas=2,
            precision="fp16",
            inter_chip_partials=value,
        )
        session.step(FEEDS | {"t": floats(16, 32)})
        return session.weights()

    wide, narrow, mixed = changes("fp32"), changes("fp16"), changes({"second": "fp16"})
    assert not np.array_equal(wide["v"], narrow["v"])
    for name, twin in (("u", wide), ("v", narrow), ("w", wide)):
        np.testing.assert_array_equal(mixed[name], twin[name])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"precision": {"secnod": "fp16"}}, 'matches no node.*"second"'),
        ({"precision": {"second": "fp8"}}, '"second": precision fp8: .*has no'),
        ({"precision": {"second": "int8"}}, "precision='int8' is not supported"),
        ({"precision": "fp16", "partials": {"first": "bf16"}}, '"first": partials: .*no bf16'),
        ({"calibration": FEEDS}, "must be a list of feeds"),
        ({"calibration": []}, "has no samples"),
        ({"calibration": [FEEDS, {"x": floats(2, 3)}]}, "calibration sample 1"),
        ({"precision": "fp8", "target": "c600", "fixed_scales": True}, "give sample feeds"),
    ],
)
def test_bad_options_are_refused_by_name(options, words):
    with pytest.raises(tw.Error, match=words):
        tw.InferenceSession(model(), **options)


SAMPLES = [{"x": floats(4, 64, seed=seed)} for seed in range(8)]


def test_calibrated_scales_are_as_accurate_and_make_rows_independent():
    assert error(precision="fp8", calibration=SAMPLES) < 1.2 * error(precision="fp8")
    louder = {"x": FEEDS["x"] * np.float32([[1]] * 15 + [[1000]])}
    found = run(louder, precision="fp8", calibration=SAMPLES)
    np.testing.assert_array_equal(found[:15], run(precision="fp8", calibration=SAMPLES)[:15])


def test_each_matmul_of_a_node_gets_scales_of_its_own():
    shape = "float[1, 2, 64, 16]"
    attention = parse(
        f"g ({shape} q, {shape} k, {shape} v) => ({shape} y) {{ y = Attention(q, k, v) }}", 23
    )
    q, k, v = (floats(1, 2, 64, 16, seed=seed) for seed in range(3))
    feeds = {"q": q * 100, "k": k / 100, "v": v}
    comparison = tw.compare(attention, feeds, precision="fp8", calibration=[feeds], target="tiny")
    assert comparison["outputs"][0]["error"] < 0.08


def test_values_past_the_calibrated_range_saturate():
    quiet = [{"x": sample["x"] / 1000} for sample in SAMPLES]
    found = run({"x": FEEDS["x"] / 20}, precision="fp8", calibration=quiet)
    assert np.isfinite(found).all()


def test_fixed_scales_save_the_cycles_of_finding_them(tmp_path):
    options = {"target": "c600", "precision": "fp8", "dims": {"batch": 16}}
    fixed = tw.estimate(model(), fixed_scales=True, **options)["cycles"]["total"]
    assert fixed < 0.8 * tw.estimate(model(), **options)["cycles"]["total"]
    assert tw.estimate(model(), calibration=SAMPLES, **options)["cycles"]["total"] == fixed
    compiled = tw.compile(model(), tmp_path / "m.twx", calibration=SAMPLES, **options)
    assert compiled["cycles"]["total"] == pytest.approx(fixed, rel=0.02)


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"weights": "int4"}, "f32"),
        ({"precision": "bfp8"}, "bfp8"),
        ({"precision": "fp8", "calibration": SAMPLES}, "f16"),
    ],
)
def test_compare_measures_what_a_run_gives(options, stored):
    comparison = tw.compare(model(), FEEDS, target="tiny", **options)
    assert comparison["layers"][0]["type"] == stored
    assert comparison["outputs"][0]["error"] == pytest.approx(error(**options), rel=0.02)


def touchy():
    """A few huge weights, which meet only zeros, leave the rest of their groups no precision."""
    u, v = WEIGHTS["u"].copy(), WEIGHTS["v"].copy()
    u[:, ::32], v[::32] = 0, 100
    return model(u=u, v=v)


def test_compare_finds_the_one_layer_to_keep_wide():
    suggestion = tw.compare(touchy(), FEEDS, weights="int8", target="tiny", max_error=0.03)[
        "suggestion"
    ]
    assert suggestion["reached"]
    assert [layer["weights"] for layer in suggestion["layers"]] == [["v"]]
    (found,) = tw.InferenceSession(touchy(), target="tiny", **suggestion["options"]).run(
        None, FEEDS
    )
    measured = relative_error(found, by_onnxruntime(touchy(), FEEDS)[0])
    assert measured == pytest.approx(suggestion["error"], rel=1e-3)
    assert measured < 0.03 < suggestion["error_before"]


@pytest.mark.parametrize(
    ("bound", "reached", "count"), [(0.9, True, 0), (1e-3, True, 3), (1e-7, False, 3)]
)
def test_a_suggestion_says_whether_the_bound_can_be_met(bound, reached, count):
    suggestion = tw.compare(model(), FEEDS, precision="fp8", target="tiny", max_error=bound)[
        "suggestion"
    ]
    assert (suggestion["reached"], len(suggestion["layers"])) == (reached, count)


@pytest.fixture
def files(tmp_path):
    onnx.save(touchy(), tmp_path / "touchy.onnx")
    onnx.save(model(), tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", FEEDS["x"])
    return tmp_path


def test_the_command_takes_the_flags_that_it_suggests(files):
    common = [
        files / "touchy.onnx",
        "--input",
        files / "x.npy",
        "--target",
        "tiny",
        "--weights",
        "int8",
    ]
    advice = tilewright("compare", *common, "--max-error", "0.03").stdout.split("Add:\n")[1]
    assert shlex.split(advice) == ["--weights", "v=none"]
    assert (
        "already"
        in tilewright("compare", *common, *shlex.split(advice), "--max-error", "0.03").stdout
    )


@pytest.mark.parametrize(
    "flags",
    [
        "--precision fp8",
        "--precision bfp4",
        "--precision fp8 --precision th*=fp32 --calibration x.npy",
        "--weights int4",
    ],
)
def test_check_passes_in_narrow_types(files, flags):
    result = tilewright(
        "run",
        "model.onnx",
        "--input",
        "x.npy",
        "--target",
        "tiny",
        "--check",
        *flags.split(),
        cwd=files,
    )
    assert "Matches the host backend" in result.stdout


def test_check_fails_in_fp8_where_f16_partials_lose_a_tenth(tmp_path):
    # Once a sum is 2,048 times a block's share of it, f16 stops adding.
    text = "g (float[1, 72000] x) => (float[1, 1] y) { [long] y = MatMul(x, w) }"
    onnx.save(
        with_weights(parse(text), w=np.full((72000, 1), 1 / 64, np.float32)), tmp_path / "m.onnx"
    )
    np.save(tmp_path / "x.npy", np.ones((1, 72000), np.float32))
    flags = ["--target", "tiny", "--precision", "fp8", "--plan", "long:matrix swap", "--check"]
    result = tilewright("run", "m.onnx", "--input", "x.npy", *flags, cwd=tmp_path, code=1)
    assert '"long" (MatMul) differs from the host backend\'s by 0.09' in result.stderr
