"""Single layers' plans, pinned plans, and plans beside their neighbours."""

import random

import numpy as np
import pytest
from deep_models import WIDTH, chain
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights

import tilewright as tw

# MACs a cycle on the whole chip.
PEAKS = {("mk1", "fp32"): 8 * 1216, ("mk1", "fp16"): 32 * 1216}
PEAKS |= {("mk2", "fp32"): 16 * 1472, ("mk2", "fp16"): 32 * 1472}


def random_layer(draw):
    if draw.random() < 0.4:
        m, k, n = (draw.choice([1, 7, 64, 200, 768, 3000]) for _ in range(3))
        return tw.plan_matmul, {"m": m, "k": k, "n": n}, m * k * n
    groups, batch = draw.choice([1, 1, 1, 8]), draw.choice([1, 4])
    ins, outs = (groups * draw.choice([1, 3, 16, 40]) for _ in range(2))
    field, kernel = draw.choice([7, 28, 75]), draw.choice([1, 3, 5])
    layer = {"batch": batch, "in_channels": ins, "out_channels": outs, "groups": groups}
    layer |= {"field": field, "kernel": kernel, "pads": kernel // 2}
    return tw.plan_conv, layer, batch * field**2 * kernel**2 * ins * outs // groups


def test_estimates_are_within_5_percent_of_the_count_and_none_beats_the_roofline():
    draw = random.Random(0)
    for _ in range(80):
        plan, layer, macs = random_layer(draw)
        target, precision = draw.choice(sorted(PEAKS))
        report = plan(**layer, target=target, precision=precision)
        (only,) = report["plans"]
        assert only["estimated_cycles"] == pytest.approx(only["cycles"], rel=0.05), (layer, only)
        assert report["cycles"]["total"] == only["cycles"] > macs / PEAKS[target, precision]
        assert (report["macs"], report["cycles"]["host"]) == (macs, 0)


def test_published_layers_have_a_median_error_under_10_percent_and_none_over_35():
    # Single figures from the tables that docs/timing.md credits.
    conv = {"batch": 4, "in_channels": 128, "out_channels": 128, "field": 28, "kernel": 3}
    half = {"precision": "fp16"}
    errors = [
        abs(report["cycles"]["total"] / published - 1)
        for report, published in [
            (tw.plan_matmul(600, 256, 20000, **half), 118_757),
            (tw.plan_matmul(384, 1024, 4096, training=True, **half), 216_359),
            (tw.plan_matmul(2048, 2048, 1024, target="bow", partials="fp16", **half), 95_731),
            (tw.plan_conv(**conv, pads=1, training=True, target="mk1", **half), 97_881),
        ]
    ]
    assert np.median(errors) <= 0.1
    assert max(errors) <= 0.35


def test_training_is_three_products_and_an_update():
    report = tw.plan_matmul(16, 1000, 1000, training=True)
    names = {plan["name"] for plan in report["plans"]}
    assert names == {"forward", "weight gradient", "input gradient"}
    assert report["macs"] == 3 * 16 * 1000 * 1000


def test_fp8_needs_a_target_that_has_it():
    with pytest.raises(tw.Error, match='Presets that do: "c600"'):
        tw.plan_matmul(64, 64, 64, precision="fp8")
    fp8, fp16 = (
        tw.plan_matmul(4096, 4096, 1024, precision=one, target="c600", training=True)
        for one in ("fp8", "fp16")
    )
    assert fp8["cycles"]["total"] < 0.5 * fp16["cycles"]["total"]


def test_a_budget_for_temporaries_is_kept():
    (roomy,), (tight,) = (
        tw.plan_matmul(2048, 2048, 2048, temporary_bytes=size)["plans"] for size in (None, 40_000)
    )
    assert tight["temporary_bytes"] <= 40_000 < roomy["temporary_bytes"]
    assert tight["cycles"] > roomy["cycles"]


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        ({"groups": 3}, "3 groups must divide"),
        ({"kernel": (3, 3, 3)}, "kernel must have a length of 2"),
        ({"chips": 4}, "one layer runs on one chip"),
        ({"stride": 0}, "stride must be from 1"),
        ({"kernel": 9}, "kernel"),
        ({"batch": 1.5}, "batch must be a whole number"),
        ({"field": 2**30}, "elements"),
    ],
)
def test_a_bad_layer_says_why(layer, words):
    with pytest.raises(tw.Error, match=words):
        tw.plan_conv(**{"in_channels": 4, "out_channels": 4, "field": 8} | layer)


def test_plans_can_be_read_and_pinned():
    feeds = {"x0": floats(6, WIDTH)}
    free = tw.InferenceSession(chain(3), target="tiny")
    wanted = free.run(None, feeds)
    plans = {plan["name"]: plan["plan"] for plan in free.report()["plans"]}
    plans["fc1"] = "dot swap in=2x2 batch=5"
    pinned = tw.InferenceSession(chain(3), target="tiny", plans=plans, checked=True)
    np.testing.assert_allclose(pinned.run(None, feeds), wanted, atol=1e-5)
    assert {plan["name"]: plan["plan"] for plan in pinned.report()["plans"]} == plans
    for pins, words in [({"fc9": "dot"}, 'Did you mean "fc0"'), ({"fc1": "fast"}, "starts with")]:
        with pytest.raises(tw.Error, match=words):
            tw.estimate(chain(3), dims={"batch": 6}, plans=pins)


def test_siblings_share_the_fetch_of_their_input():
    graph = """g (float[128, 768] x) => (float[128, 768] q, float[128, 768] k, float[128, 768] v) {
        h = Softmax(x)  q = MatMul(h, a)  k = MatMul(h, b)  v = MatMul(h, c)
    }"""
    model = with_weights(parse(graph), **{w: floats(768, 768, seed=ord(w)) for w in "abc"})
    alone, together = (
        sum(plan["cycles"] for plan in tw.estimate(model, planning=way)["plans"])
        for way in ("layers", "neighbours")
    )
    assert together < 0.85 * alone


def test_a_matmul_follows_weights_that_were_moved_to_emptier_tiles():
    depth = 40
    nodes = " ".join(f"h{i + 1} = MatMul(h{i}, w{i})" for i in range(depth))
    model = parse(f"g (float[1, 576] h0) => (float[1, 576] h{depth}) {{ {nodes} }}")
    with_weights(model, **{f"w{i}": floats(576, 576, seed=i) / 24 for i in range(depth)})
    feeds = {"h0": floats(1, 576)}
    plans = {f"h{i + 1}": "dot out=96" for i in range(depth)}
    session = tw.InferenceSession(model, precision="fp16", plans=plans, checked=True)
    assert relative_error(session.run(None, feeds)[0], by_onnxruntime(model, feeds)[0]) < 0.01
    cycles = [(plan["cycles"], plan["estimated_cycles"]) for plan in session.report()["plans"]]
    assert all(real < 1.25 * estimate for real, estimate in cycles)
    assert max(cycles)[0] < 1.25 * cycles[0][0]


def test_a_plan_that_no_measurement_confirms_is_marked():
    streamed, square = (tw.plan_matmul(4096, 4096, n, target="bow") for n in (8, 1024))
    assert streamed["plans"][0]["note"].startswith("unconfirmed: ")
    assert "unconfirmed plans" in streamed["warnings"][0]
    assert not square["plans"][0]["note"] and not square["warnings"]
