"""Transfers overlap with compute in the tile program, and the report shows what that gains."""

import json

import numpy as np
import pytest
from command import tilewright
from deep_models import assert_same_training, mlp, trained
from onnx_models import by_onnxruntime, floats, parse, with_weights

import tilewright as tw

# 128 tiles that can overlap transfers only on some that are set aside.
IPU = tw.target("mk2", tiles=128, io_tile_group=8)


def chain(layers, rows, width):
    lines = " ".join(f"a{i} = MatMul(x{i}, w{i}) x{i + 1} = Tanh(a{i})" for i in range(layers))
    shape = f"float[{rows}, {width}]"
    model = parse(f"g ({shape} x0) => ({shape} x{layers}) {{ {lines} }}")
    weights = {f"w{i}": floats(width, width, seed=i) / width**0.5 for i in range(layers)}
    return with_weights(model, **weights), {"x0": floats(rows, width)}


def run_twice(model, feeds, **options):
    session = tw.InferenceSession(model, checked=True, **options)
    for scale in (1, -2):
        scaled = {name: scale * value for name, value in feeds.items()}
        np.testing.assert_allclose(
            session.run(None, scaled), by_onnxruntime(model, scaled), atol=2e-5
        )
    return session.report()


@pytest.mark.parametrize("chip", ["tiny", IPU])
def test_the_next_input_arrives_while_a_run_computes(chip):
    target = tw.target(chip, host_bytes_per_second=2e9)
    model, feeds = chain(4, 256, 128)
    serial = tw.estimate(model, target=target, io_tiles=0)
    report = run_twice(model, feeds, target=target)
    assert serial["runs_per_second"] == pytest.approx(1 / serial["seconds"])
    assert report["runs_per_second"] > 1.15 * serial["runs_per_second"]
    assert report["seconds"] >= serial["seconds"]
    assert (report["io_tiles"] > 0) == (chip == IPU)
    assert max(report["busy"].values()) == pytest.approx(1, abs=0.02)
    link_seconds = 2 * feeds["x0"].nbytes / 2e9
    assert report["busy"]["host"] == pytest.approx(link_seconds * report["runs_per_second"], 1e-3)


def test_second_buffers_count_as_memory():
    target = tw.target("tiny", host_bytes_per_second=2e9)
    model, feeds = chain(4, 256, 128)
    serial, overlapped = (tw.estimate(model, target=target, io_tiles=n) for n in (0, None))
    added = overlapped["memory"]["data_bytes"] - serial["memory"]["data_bytes"]
    assert added == 2 * feeds["x0"].nbytes


def test_short_transfers_get_no_tiles():
    assert tw.estimate(chain(16, 4, 512)[0], target="mk2")["io_tiles"] == 0


def test_a_pinned_plan_keeps_the_tiles_that_it_needs():
    target = tw.target(IPU, host_bytes_per_second=2e9)
    model, _ = chain(4, 256, 128)
    name = tw.estimate(model, target=target)["plans"][0]["name"]
    report = tw.estimate(model, target=target, plans={name: "matrix batch=128"})
    assert report["fits"] and report["io_tiles"] == 0
    with pytest.raises(tw.Error, match="at most half of the target's 128 tiles"):
        tw.estimate(model, target=target, io_tiles=72)


@pytest.mark.parametrize("chip", ["tiny", IPU])
def test_weights_are_fetched_while_earlier_layers_compute(chip):
    tiles = tw.target(chip).tiles
    target = tw.target(
        chip,
        tile_bytes=(4 << 20) // tiles + (16 << 10),
        remote_bytes_per_second=4e9,
        host_bytes_per_second=1e12,
    )
    model, feeds = chain(96, 4 * tiles, 128)
    serial = tw.estimate(model, target=target, io_tiles=0)
    report = run_twice(model, feeds, target=target)
    assert serial["busy"]["tiles"] + serial["busy"]["memory"] <= 1
    assert report["busy"]["tiles"] + report["busy"]["memory"] > 1.2
    assert report["cycles"]["total"] < 0.9 * serial["cycles"]["total"]
    assert sum(layer["cycles"] for layer in report["layers"]) == report["cycles"]["total"]


def test_streamed_state_is_written_back_in_the_background():
    target = tw.target("tiny", tile_bytes=26 << 10, resident_code_bytes=0)
    options = {"optimizer": tw.Adam(lr=1e-3), "accumulation": 2}
    streamed = trained(mlp(), 4, target=target, io_tiles=2, **options)
    assert streamed[0].report()["busy"]["memory"] > 0
    assert_same_training(streamed, trained(mlp(), 4, **options))


@pytest.mark.parametrize(
    "batching", [{"accumulation": 6}, {"batches_per_step": 2, "accumulation": 3}]
)
def test_the_next_micro_batch_arrives_while_one_computes(batching):
    target = tw.target("tiny", host_bytes_per_second=2e7)
    overlapped, serial = (
        trained(mlp(), 4, target=target, io_tiles=n, **batching) for n in (None, 0)
    )
    assert_same_training(overlapped, serial)
    cycles = [session.report()["cycles"]["total"] for session, _ in (overlapped, serial)]
    assert 6 * 4 * 64 * 4 / 2e7 * 1e9 < cycles[0] < 0.9 * cycles[1]


def test_a_pipeline_starts_a_run_when_its_slowest_stage_is_free():
    model, _ = chain(16, 64, 256)
    one, four = tw.sweep(model, {"chips": [1, 4]}, target="tiny")
    assert four["seconds"] > one["seconds"]
    assert 3 < four["samples_per_second"] / one["samples_per_second"] <= 4
    assert four["samples_per_second"] == pytest.approx(64 * four["runs_per_second"])


def test_a_slow_link_bounds_a_pipeline():
    model, feeds = chain(4, 64, 64)
    report = run_twice(model, feeds, target=tw.target("tiny", link_bytes_per_second=1e8), chips=2)
    assert report["runs_per_second"] == pytest.approx(1e8 / feeds["x0"].nbytes, 0.02)
    assert report["busy"]["chip_link"] > 0.98


def training(target, **options):
    model, _ = chain(8, 128, 128)
    return tw.estimate(model, tw.MeanSquaredError("x8"), tw.SGD(lr=0.1), target=target, **options)


@pytest.mark.parametrize("chip", ["tiny", IPU])
def test_gradients_are_reduced_during_the_backward_pass(chip):
    target = tw.target(chip, link_bytes_per_second=3e9)
    serial, report = (training(target, replicas=4, io_tiles=n) for n in (0, None))
    assert report["busy"]["tiles"] + report["busy"]["chip_link"] > 1.15
    assert report["cycles"]["total"] < 0.92 * serial["cycles"]["total"]
    assert report["runs_per_second"] == pytest.approx(1 / report["seconds"])


@pytest.mark.parametrize(("replicas", "chips"), [(2, 2), (12, 12), (2, 4)])
@pytest.mark.parametrize("shard", [False, True])
def test_overlapped_collectives_give_the_same_training(replicas, chips, shard):
    spread = trained(mlp(), 2, replicas=replicas, chips=chips, shard_optimizer=shard, io_tiles=2)
    assert_same_training(spread, trained(mlp(), 2, accumulation=replicas))


def test_a_collective_is_timed_on_the_topology():
    def links(topology):
        target = tw.target("tiny", link_topology=topology, link_bytes_per_second=1e9)
        return training(target, replicas=16, io_tiles=0)["cycles"]["chip_link"]

    # Through a switch, each chip sends 15/16 of the gradients twice.
    assert links("switch") == pytest.approx(2 * 15 / 16 * 8 * 128 * 128 * 4, 0.1)
    assert links("ring") > links("switch")


def test_a_long_batch_takes_no_longer_to_time():
    cycles = {
        count: training("tiny", chips=4, accumulation=count)["cycles"]["total"]
        for count in (40, 80, 40_000)
    }
    each = (cycles[80] - cycles[40]) / 40
    assert cycles[40_000] == pytest.approx(cycles[40] + 39_960 * each, 1e-3)


def test_what_is_not_timed_stands_beside_the_latency(tmp_path):
    model = parse("""g (float[8] x) => (float[1, n] y) {
        r = Relu(x)  i = NonZero(r)  c = Cast <to = 1> (i)  y = Neg(c) }""")
    report = tw.estimate(model)
    assert report["not_timed"] == ["1 op on the host", "loading each of 2 programs in turn"]
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert (
        "cycles, not counting 1 op on the host"
        in tilewright("estimate", tmp_path / "m.onnx").stdout
    )


@pytest.mark.parametrize("chips", [1, 2])
def test_the_trace_has_the_whole_critical_path(tmp_path, chips):
    target = tw.target("tiny", host_bytes_per_second=2e9, link_latency_seconds=0)
    report = tw.estimate(
        chain(4, 256, 128)[0], target=target, chips=chips, trace=tmp_path / "t.json"
    )
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    rows = {one["tid"]: one["args"]["name"] for one in events if one["name"] == "thread_name"}
    assert "Host link" in rows.values()
    path = [one for one in events if one["ph"] == "X" and rows[one["tid"]] == "Critical path"]
    assert sum(one["args"]["cycles"] for one in path) == report["cycles"]["total"]
