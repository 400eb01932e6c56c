"""Ordinary ops at sizes where a plain lowering would not fit, or would crawl."""

import numpy as np
import pytest
from onnx_models import by_onnxruntime, floats, ints, one_node, parse

import tilewright as tw

LARGE = {
    "top_k_of_a_vocabulary": ("TopK", (256, 50257), [ints(5)], 2, {}),
    "running_sum_of_long_lines": ("CumSum", (740, 60000), [np.int64(1)], 1, {}),
    "pool_larger_than_a_tile": (
        "MaxPool", (1, 1, 800, 800), [], 1, {"kernel_shape": [400, 400], "strides": [400, 400]},
    ),
    "long_audio_pool": (
        "MaxPool", (1, 2, 480000), [], 1, {"kernel_shape": [160000], "strides": [160000]},
    ),
    "pool_with_a_wide_dilation": (
        "MaxPool", (1, 1, 460, 460), [], 1, {"kernel_shape": [2, 2], "dilations": [450, 450]},
    ),
    "conv_that_skips_most_of_its_input": (
        "Conv", (1, 4, 1000, 1000), [floats(8, 4, 1, 1)], 1, {"strides": [999, 999]},
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", LARGE)
def test_it_fits_and_matches_onnxruntime(name):
    op, shape, constants, outputs, attributes = LARGE[name]
    # Whole numbers sum exactly, but would tie in TopK.
    x = floats(*shape) if op == "TopK" else np.rint(4 * floats(*shape))
    model, feeds = one_node(op, 18, [x, *constants], outputs, **attributes)
    results = tw.InferenceSession(model).run(None, feeds)
    for result, expected in zip(results, by_onnxruntime(model, feeds), strict=True):
        np.testing.assert_allclose(result, expected, rtol=0, atol=1e-5 if op == "Conv" else 0)


def test_a_scan_costs_the_same_for_each_step_however_many():
    def cycles_per_step(steps):
        model = parse(f"""g (float[256] s, float[{steps}, 256] x)
            => (float[256] t, float[{steps}, 256] y) {{
            n = Neg(x)
            t, y = Scan(s, n) <num_scan_inputs = 1, body = b (float[256] a, float[256] b) =>
                (float[256] c, float[256] d) {{ c = Add(a, b) d = Abs(c) }}> }}""")
        report = tw.estimate(model)
        assert report["warnings"] == []
        return (report["cycles"]["total"] - report["cycles"]["host"]) / steps

    assert cycles_per_step(3200) < 1.2 * cycles_per_step(100)


def test_one_tile_does_not_send_every_repeat():
    model = parse(
        """g (float[3] x) => (float[3000000] y) <int64[1] n = {1000000}> {
        t = Tile(x, n) y = Relu(t) }"""
    )
    assert tw.estimate(model)["cycles"]["exchange"] < 3_000_000 / 100


def test_an_estimate_says_what_it_assumes():
    model = parse("""g (float x, int64 n) => (float y) {
        [again] y = Loop(n, "", x) <body = b (int64 i, bool c, float v) => (bool more, float w) {
            w = Add(v, v) more = Identity(c) }> }""")
    session = tw.InferenceSession(model)
    assert session.report()["warnings"] == [
        'the estimate counts one trip of node "again" (Loop). A run on one chip counts what happens'
    ]
    assert session.run(None, {"x": np.float32(1), "n": np.int64(5)})[0] == 32
    assert session.report()["warnings"] == []


def test_padding_past_the_limit_names_the_node():
    model, _ = one_node(
        "Conv",
        18,
        [floats(1, 1, 4, 4, 4), floats(1, 1, 3, 3, 3)],
        pads=[8192] * 6,
        dilations=[8192] * 3,
    )
    with pytest.raises(tw.Error, match=r'"the node" \(Conv\): the padded input: .* over the limit'):
        tw.estimate(model)
