"""Models that fit only by recomputing or streaming give the results of those that just fit."""

import re

import numpy as np
import onnxruntime
import pytest
from deep_models import WIDTH, assert_same_training, chain, cnn, mlp, trained
from onnx_models import by_onnxruntime, floats, parse, with_weights

import tilewright as tw


def small(tile_bytes, **fields):
    code = {"resident_code_bytes": 0, "vertex_code_bytes": 4, "copy_code_bytes": 1}
    return tw.target("tiny", tile_bytes=tile_bytes, **code | fields)


def shrinking(run, start):
    """Gives the words of every decision, until the tile is too small."""
    decisions, size = [], start
    while True:
        try:
            report = run(small(size))
        except tw.DoesNotFit as error:
            assert not error.report["fits"]
            return " ".join(decisions), size
        assert report["memory"]["peak_tile_bytes"] <= size
        assert all(re.search(r"cost of -?\d+ cycles", words) for words in report["decisions"])
        decisions += report["decisions"]
        size = size * 3 // 4


@pytest.mark.parametrize(
    ("model", "batch", "options"),
    [
        (mlp, 128, {}),
        (
            mlp,
            32,
            {"accumulation": 2, "batches_per_step": 2, "optimizer": tw.RMSProp(lr=1e-4, eps=1e-3)},
        ),
        (lambda: mlp(tied=True), 64, {"optimizer": tw.SGD(lr=0.05, momentum=0.9, clip_norm=0.1)}),
        (cnn, 8, {"anchors": {tw.grad("w1"): tw.Final()}}),
    ],
)
def test_training_on_ever_smaller_tiles_is_right_or_refused(model, batch, options):
    plain = trained(model(), batch, **options)
    assert plain[0].report()["decisions"] == []

    def run(target):
        result = trained(model(), batch, target=target, **options)
        assert_same_training(result, plain)
        return result[0].report()

    start = plain[0].report()["memory"]["peak_tile_bytes"] - 16384
    decisions, refused_at = shrinking(run, start)
    assert "Streamed" in decisions
    assert refused_at < start / 2


def test_on_chip_recomputes_and_never_streams():
    plain = trained(mlp(12), 256)
    tight = trained(mlp(12), 256, target=small(80_000), memory="on_chip")
    assert_same_training(tight, plain)
    report = tight[0].report()
    assert report["decisions"][0].startswith("Computed")
    assert (report["memory"]["remote_bytes"], report["cycles"]["remote"]) == (0, 0)


def test_inference_on_ever_smaller_tiles_is_right_or_refused():
    model, feeds = chain(24), {"x0": floats(16, WIDTH)}
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)

    def run(target):
        session = tw.InferenceSession(model, target=target, checked=True)
        for _ in range(2):
            np.testing.assert_allclose(session.run(None, feeds), wanted, atol=1e-4)
        return session.report()

    decisions, refused_at = shrinking(run, 40_000)
    assert "Streamed" in decisions
    assert refused_at < 6_000


def test_fp16_fits_where_fp32_does():
    options = {"loss": tw.CrossEntropy("logits"), "dims": {"batch": 4}, "accumulation": 4}
    for precision in ("fp32", "fp16"):
        assert tw.estimate(mlp(), precision=precision, target=small(9000), **options)["fits"]


def test_streaming_costs_what_the_target_says():
    def report(**fields):
        return tw.estimate(chain(24), dims={"batch": 4}, target=small(16_000, **fields))

    slow = report(remote_bytes_per_second=1e9, remote_latency_cycles=0)
    # At 1 GHz, that is a byte a cycle.
    assert slow["cycles"]["remote"] == slow["memory"]["remote_bytes"] > 0
    assert not report(remote_bytes=20_000)["fits"]


def test_each_remedy_that_is_named_fits():
    options = {"target": small(16_000), "memory": "on_chip", "dims": {"batch": 4}}
    with pytest.raises(tw.DoesNotFit, match="It fits with memory auto, or with") as caught:
        tw.InferenceSession(chain(16), **options)
    assert caught.value.report["remedies"] == ["memory auto", "precision fp16", "2 chips"]
    for remedy in ({"memory": "auto"}, {"precision": "fp16"}, {"chips": 2}):
        assert tw.estimate(chain(16), **options | remedy)["fits"]

    options = {"target": small(40_000), "memory": "on_chip", "loss": tw.CrossEntropy("logits")}
    assert "a batch of 256" in tw.estimate(mlp(2), dims={"batch": 1024}, **options)["remedies"]


def lookup(rows):
    graph = """g (int64[batch] x0) => (float[batch, 4] logits) {
        [lookup] e = Gather(table, x0)  logits = MatMul(e, head) }"""
    return with_weights(parse(graph), table=floats(rows, WIDTH), head=floats(WIDTH, 4) / 8)


@pytest.mark.parametrize("count", [3, 900])
def test_a_table_larger_than_the_chip_streams_only_its_rows(count):
    model, feeds = lookup(20_000), {"x0": np.arange(count) * 7919 % 40_000 - 20_000}
    session = tw.InferenceSession(model, target=small(40_000), checked=True)
    np.testing.assert_allclose(session.run(None, feeds), by_onnxruntime(model, feeds), atol=1e-5)
    streamed = next(one for one in session.report()["layers"] if one["name"] == "lookup")
    assert streamed["exchanged_bytes"] < 2 * count * WIDTH * 4
    feeds["x0"][-1] = 20_000
    with pytest.raises(tw.Error, match="index 20000 is out of range for an axis of size 20000"):
        session.run(None, feeds)


def test_a_streamed_table_trains_as_it_does_on_the_tiles():
    def train(target):
        session = tw.TrainingSession(
            lookup(600),
            tw.CrossEntropy("logits"),
            tw.Adam(lr=0.01),
            accumulation=4,
            target=target,
            checked=True,
        )
        feeds = {"x0": np.array([5, 5, 599, 0, 5, -1, 7, 8]), "labels": np.arange(8) % 4}
        return session, [session.step(feeds) for _ in range(2)]

    tight = train(small(36_000))
    assert_same_training(tight, train(small(200_000)))
    assert "Streamed" in " ".join(tight[0].report()["decisions"])


def test_fp16_reads_streamed_master_weights_once_a_batch():
    def streamed(accumulation):
        options = {"dims": {"batch": 4}, "precision": "fp16", "target": small(42_000)}
        report = tw.estimate(
            mlp(16), tw.CrossEntropy("logits"), tw.Adam(), accumulation=accumulation, **options
        )
        return report["cycles"]["remote"]

    assert 0 < streamed(64) < 2 * streamed(8)
