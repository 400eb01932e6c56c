"""Meshes with DRAM and systolic arrays: the same values as elsewhere, and times that make sense."""

import itertools
import json

import ml_dtypes
import numpy as np
import pytest
import torch
from command import tilewright
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights

import tilewright as tw

PRESETS = ["n150", "n300", "p150", "systolic"]


def network():
    model = parse("""g (float[batch, 16, 12, 12] x) => (float[batch, 10] y) {
        c = Conv<pads = [1, 1, 1, 1]>(x, k, b)  r = Relu(c)  f = Flatten(r)
        h = MatMul(f, u)  t = Tanh(h)  y = MatMul(t, v) }""")
    weights = {"k": floats(32, 16, 3, 3) / 12, "b": floats(32)}
    weights |= {"u": floats(4608, 256) / 68, "v": floats(256, 10) / 16}
    return with_weights(model, **weights), weights, {"x": floats(8, 16, 12, 12)}


def matmul(m, w):
    k, n = w.shape
    return with_weights(
        parse(f"g (float[{m}, {k}] x) => (float[{m}, {n}] y) {{ y = MatMul(x, w) }}"), w=w
    )


@pytest.mark.parametrize("target", PRESETS)
@pytest.mark.parametrize("chips", [1, 2])
def test_an_fp32_model_keeps_its_values_and_the_report_says_what_that_costs(target, chips):
    model, _, feeds = network()
    session = tw.InferenceSession(model, target=target, chips=chips, checked=True)
    assert relative_error(session.run(None, feeds), by_onnxruntime(model, feeds)) < 1e-5
    assert "six in bf16" in " ".join(session.report()["warnings"])


@pytest.mark.parametrize("precision", ["bf16", "bfp8"])
def test_checked_and_fast_modes_give_the_same_bits_in_a_pipelined_plan(precision):
    model, x = matmul(256, floats(1024, 512)), floats(256, 1024)
    plans = {"y": "matrix out=8x2/32 batch=8x2 in=1x4/32"}
    options = {"target": "n150", "precision": precision, "plans": plans}
    fast, checked = (
        tw.InferenceSession(model, checked=mode, **options).run(None, {"x": x})[0]
        for mode in (False, True)
    )
    np.testing.assert_array_equal(fast, checked)
    assert relative_error(fast, x @ floats(1024, 512)) < 0.02


@pytest.mark.parametrize("target", ["n150", "systolic"])
@pytest.mark.parametrize("options", [{}, {"replicas": 2}, {"chips": 2, "accumulation": 2}])
def test_training_follows_pytorch(target, options):
    model, weights, feeds = network()
    labels = floats(8, 10)
    session = tw.TrainingSession(
        model, tw.MeanSquaredError("y", "t"), tw.SGD(lr=0.1), target=target, checked=True, **options
    )
    w = {name: torch.tensor(value, requires_grad=True) for name, value in weights.items()}
    optimizer = torch.optim.SGD(w.values(), lr=0.1)
    for _ in range(2):
        session.step(feeds | {"t": labels})
        c = torch.conv2d(torch.tensor(feeds["x"]), w["k"], w["b"], padding=1)
        y = torch.tanh(c.relu().flatten(1) @ w["u"]) @ w["v"]
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(y, torch.tensor(labels)).backward()
        optimizer.step()
    for name, value in session.weights().items():
        assert (
            relative_error(value - weights[name], w[name].detach().numpy() - weights[name]) < 1e-3
        )


def high_bits(values, bits):
    mantissa, exponent = np.frexp(values)
    return np.ldexp(np.trunc(mantissa * 2**bits), exponent - bits)


@pytest.mark.parametrize("passes", [1, 2, 3, 4, None])
def test_each_pass_adds_the_bits_that_the_hardware_does(passes):
    # With one term in each sum, the result's rounding to bf16 is all that is left.
    def bf16(values):
        return values.astype(ml_dtypes.bfloat16).astype(np.float64)

    x, w = bf16(floats(64, 64)), np.diag(bf16(floats(64)))
    session = tw.InferenceSession(
        matmul(64, w.astype(np.float32)),
        target="n150",
        precision="bf16",
        passes=passes,
        plans={"y": "matrix auto"},
    )
    (found,) = session.run(None, {"x": x.astype(np.float32)})
    xh, wh = high_bits(x, 7), high_bits(w, 5)
    terms = [xh @ wh, xh @ (w - wh), (x - xh) @ wh, (x - xh) @ (w - wh)]
    np.testing.assert_array_equal(found, bf16(sum(terms[:passes])))


def cycles(m=2048, k=2048, n=2048, target="n150", **options):
    return tw.plan_matmul(m, k, n, target=target, **options)["cycles"]["total"]


def test_passes_cost_time_and_the_default_goes_by_the_weights():
    by_passes = [cycles(precision="bfp4", passes=passes) for passes in (1, 2, 3, 4)]
    assert all(b > 1.2 * a for a, b in itertools.pairwise(by_passes))
    for precision, passes in (("bfp4", 1), ("bfp8", 2), ("bf16", 4)):
        assert cycles(precision=precision) == cycles(precision=precision, passes=passes)
    assert cycles(precision="bf16", weights="bfp8") < 0.8 * cycles(precision="bf16")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "mk2", "passes": 2}, 'works in passes. Presets that do: "n150"'),
        ({"target": "n150", "passes": 5}, "passes is 5, but must be from 1 to 4"),
        ({"remote": "input"}, 'remote is "input"'),
        ({"remote": "all", "target": tw.target("mk2", remote_bytes=0)}, "remote_bytes"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.plan_matmul(64, 64, 64, **options)


# From the GEMM report of tenstorrent/tt-metal at 773541af. No figure was fitted to these.
@pytest.mark.parametrize(
    ("shape", "precision", "passes", "remote", "microseconds"),
    [
        ((1024, 2048, 2048), "bf16", 4, "weights", 171.9),
        ((3072, 3072, 4096), "bfp8", 2, "weights", 771.9),
        ((3328, 2560, 2560), "bfp4", 1, "all", 266.1),
        ((8192, 8192, 8192), "bfp8", 2, "all", 10994.5),
    ],
)
def test_matmuls_take_what_wormhole_does(shape, precision, passes, remote, microseconds):
    report = tw.plan_matmul(
        *shape, precision=precision, passes=passes, remote=remote, target="n150"
    )
    assert report["fits"]
    assert report["seconds"] * 1e6 == pytest.approx(microseconds, rel=0.08)


@pytest.mark.parametrize(
    ("target", "peak"), [("n150", 288e9), ("p150", 512e9), ("systolic", 820e9)]
)
def test_one_row_is_bound_by_dram_and_needs_no_room_for_its_weights(target, peak):
    report = tw.plan_matmul(1, 8192, 32768, precision="bf16", remote="weights", target=target)
    assert report["fits"]
    assert 0.7 * peak < report["memory"]["weight_bytes"] / report["seconds"] < peak
    assert report["layers"][0]["bound"] == "remote"


def test_fetches_overlap_with_compute_only_in_the_program(tmp_path):
    options = {"m": 1024, "precision": "bf16", "passes": 2, "remote": "weights"}
    apart = tw.target("n150", **{"control.overlaps_exchange": False})
    assert cycles(**options, dump_ir=tmp_path) < 0.75 * cycles(**options, target=apart)
    assert "in_background=true" in (tmp_path / "chip0-program.txt").read_text()


def test_weights_live_in_dram_and_activations_on_the_tiles():
    model, weights, _ = network()
    options = {"target": "n150", "dims": {"batch": 8}}
    large = sum(w.nbytes for w in weights.values() if w.nbytes >= 4096)
    report = tw.estimate(model, **options)
    assert report["memory"]["remote_bytes"] == large
    assert report["decisions"] == []
    assert tw.estimate(model, memory="on_chip", **options)["memory"]["remote_bytes"] == 0


def test_each_layer_is_launched_once():
    model, _, _ = network()
    slow, free = (
        tw.estimate(
            model,
            dims={"batch": 8},
            precision="bf16",
            io_tiles=0,
            target=tw.target("n150", **{"control.launch_cycles": each}),
        )
        for each in (9000, 0)
    )
    assert slow["launches"] == 3
    assert slow["cycles"]["total"] - free["cycles"]["total"] == 3 * 9000


def test_the_planner_multicasts_along_rows_and_columns():
    options = {"m": 1008, "k": 1024, "n": 2016, "precision": "bfp4", "remote": "weights"}
    pinned = {"forward": "matrix out=9/32 batch=7 in=1x8/32"}
    assert cycles(**options) < 0.8 * cycles(**options, plans=pinned)
    # On a crossbar, where a tile lies doesn't matter.
    crossbar = tw.target("n150", **{"network.kind": "crossbar"})
    assert cycles(**options, plans=pinned, target=crossbar) < 0.7 * cycles(**options, plans=pinned)


def test_channels_in_one_corner_crowd_its_links():
    corner = tw.target("n150", **{"memory.channels": [{"x": 0, "y": y} for y in (0, 11)]})
    spread, crowded = (
        tw.plan_matmul(1, 4096, 4096, precision="bf16", remote="weights", target=target)
        for target in ("n150", corner)
    )
    assert crowded["seconds"] > 2 * spread["seconds"]
    assert crowded["busy"]["network"] > 0.8 > crowded["busy"]["memory"]


def test_a_wide_core_takes_no_plan_that_transposes_what_the_host_holds():
    unit = {"input": "f16", "partials": "f32", "block_in": 128, "block_out": 128}
    wide = dict.fromkeys(("vector_bytes", "load_bytes_per_cycle", "exchange_bytes_per_cycle"), 4096)
    modes = [unit | {"macs_per_cycle": 16384}]
    core = tw.target("mk2", tiles=1, tile_bytes=32 << 20, workers=1, matrix_modes=modes, **wide)
    model = parse("g (float16[256, 512] x) => (float16[256, 1024] y) { y = MatMul(x, w) }")
    with_weights(model, w=floats(512, 1024).astype(np.float16))
    chosen, plain = (
        tw.estimate(model, target=core, plans=plans)["cycles"]["total"]
        for plans in ({}, {"y": "matrix auto"})
    )
    assert chosen <= plain


def test_functions_and_masks_use_the_whole_vector_unit():
    def compute(body):
        model = parse(f"g (float[1048576] x) => (float[1048576] y) {{ {body} }}", 20)
        return tw.estimate(model, target="systolic")["cycles"]["compute"]

    relu = compute("y = Relu(x)")
    for body in (
        "y = Gelu(x)",
        "y = Exp(x)",
        "i = Cast<to = 6>(x) j = Mul(i, i) y = Cast<to = 1>(j)",
    ):
        assert compute(body) < 10 * relu


def test_a_chip_of_over_65536_tiles_computes_right_values():
    model, x = matmul(512, floats(64, 512)), floats(512, 64)
    chip = tw.target("mk2", tiles=100_000, tile_bytes=48 << 10, resident_code_bytes=2048)
    (found,) = tw.InferenceSession(model, target=chip, checked=True).run(None, {"x": x})
    assert relative_error(found, x @ floats(64, 512)) < 1e-5


def test_a_base_is_found_beside_its_file_and_a_cycle_is_refused(tmp_path):
    (tmp_path / "family.txtpb").write_text('base: "n150"\nnetwork { hop_cycles: 3 }\n')
    (tmp_path / "chip.txtpb").write_text('base: "family.txtpb"\ntiles: 16\n')
    assert tw.target(tmp_path / "chip.txtpb") == tw.target(
        "n150", tiles=16, **{"network.hop_cycles": 3}
    )
    (tmp_path / "family.txtpb").write_text('base: "chip.txtpb"\n')
    with pytest.raises(tw.Error, match="base leads through over 16 files") as error:
        tw.target(tmp_path / "chip.txtpb")
    assert str(error.value).count("chip.txtpb") == 1


def test_a_sweep_varies_parts_by_dotted_names():
    model, _, _ = network()
    axes = {"control.launch_cycles": [0, 50000], "passes": [1, 4]}
    rows = tw.sweep(model, axes, target="n150", precision="bf16", dims={"batch": 8})
    assert rows[2]["seconds"] > rows[0]["seconds"] + 100e-6


def test_an_executable_keeps_its_mesh_and_its_passes(tmp_path):
    model, _, feeds = network()
    options = {"target": "n150", "precision": "bf16", "passes": 1, "dims": {"batch": 8}}
    tw.compile(model, tmp_path / "m.twx", **options)
    saved, fresh = tw.InferenceSession(tmp_path / "m.twx"), tw.InferenceSession(model, **options)
    np.testing.assert_array_equal(saved.run(None, feeds), fresh.run(None, feeds))
    assert saved.report()["cycles"] == fresh.report()["cycles"]


def test_the_command_plans_from_dram():
    arguments = ["plan", "matmul", "-m", "512", "-k", "512", "-n", "512", "--target", "n150"]
    arguments += ["--precision", "bfp8", "--passes", "1", "--remote", "all", "--json"]
    assert json.loads(tilewright(*arguments).stdout)["cycles"]["total"] == cycles(
        512, 512, 512, precision="bfp8", passes=1, remote="all"
    )


def test_a_chip_of_a_few_lines_reads_transposed_weights_at_the_rate_of_its_dram(tmp_path):
    (tmp_path / "chip").write_text("""tiles: 64 tile_bytes: 1048576 clock_hz: 1e9
        matrix_modes { input: "bf16" partials: "f32"
            block_in: 32 block_out: 32 macs_per_cycle: 1024 }
        network { kind: "mesh" columns: 8 } memory { channel_count: 8 }
        remote_bytes_per_second: 1e11""")
    model = parse("""g (float[8, 4096] x, float[32768, 4096] w) => (float[8, 32768] y) {
        y = Gemm<transB = 1>(x, w) }""")
    report = tw.estimate(model, target=tmp_path / "chip", precision="bf16", weight_inputs=["w"])
    assert report["seconds"] < 1.3 * 32768 * 4096 * 2 / 1e11
