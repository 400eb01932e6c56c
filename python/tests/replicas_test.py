"""Data-parallel replicas in one process, with whole and sharded optimizers."""

import numpy as np
import pytest
from onnx_models import floats, ints, parse, with_weights
from small_training import assert_close_weights, assert_same_state, data, network, session

import tilewright as tw

BACKENDS = ["simulator", "host"]


def lookup():
    """A model that fails on an index past 5."""
    model = parse("g (int64[batch] x) => (float[batch, 4] logits) { logits = Gather(table, x) }")
    return with_weights(model, table=floats(6, 4))


def assert_equal_over_replicas(anchor):
    np.testing.assert_array_equal(anchor, np.broadcast_to(anchor[0], anchor.shape))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("batches", "accumulation", "replicas"), [(1, 1, 2), (2, 1, 3), (2, 2, 4), (1, 1, 17)]
)
def test_replicas_equal_accumulation_dropout_included(backend, batches, accumulation, replicas):
    options = {
        "batches_per_step": batches,
        "anchors": {"kept": tw.All()},
        # Adam would hide a sum in the place of a mean.
        "optimizer": tw.SGD(lr=0.1, momentum=0.9),
    }
    spread = session(
        network(0.5), accumulation=accumulation, replicas=replicas, backend=backend, **options
    )
    plain = session(network(0.5), accumulation=accumulation * replicas, **options)
    for seed in range(3):
        feeds = data(batches * accumulation * replicas * 3, seed)
        found, wanted = spread.step(feeds), plain.step(feeds)
        assert found["loss"] == pytest.approx(wanted["loss"], rel=1e-5)
        np.testing.assert_allclose(found["kept"].ravel(), wanted["kept"].ravel(), atol=1e-5)
    assert_close_weights(spread, plain)
    assert (spread.updates, spread.rng_state) == (plain.updates, plain.rng_state)
    assert spread.compilations == 1


def test_anchors_have_an_axis_of_replicas():
    def anchored(kind):
        trainer = session(anchors={"hidden": kind}, batches_per_step=4, accumulation=2, replicas=3)
        return trainer.step(data(120))["hidden"]

    every = anchored(tw.All())
    assert every.shape == (4, 2, 3, 5, 16)
    np.testing.assert_allclose(anchored(tw.Final()), every[-1, -1], atol=1e-6, strict=True)
    np.testing.assert_allclose(anchored(tw.Sum()), every.sum(axis=(0, 1)), atol=1e-5, strict=True)
    np.testing.assert_allclose(anchored(tw.EveryN(2)), every[1::2], atol=1e-6, strict=True)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "optimizer",
    [
        tw.SGD(lr=0.1),
        tw.SGD(lr=0.1, momentum=0.9, dampening=0.5, weight_decay=0.1),
        tw.SGD(lr=0.1, clip_norm=[tw.ClipNorm(0.05, "w*"), tw.ClipNorm(0.01, "bias")]),
        tw.Adam(lr=0.01, amsgrad=True),
        tw.AdamW(lr=0.01, per_tensor={"bias": {"lr": 0.1}}),
        tw.AdaMax(lr=0.01),
        tw.Lamb(lr=0.05, clip_norm=0.1),
        tw.Lamb(lr=0.05, eps=0),  # The padding of a shard is then NaN.
        tw.AdaGrad(lr=0.05, initial_accumulator_value=0.1),
        tw.RMSProp(lr=0.01, momentum=0.5, centered=True),
        tw.AdaDelta(),
    ],
    ids=lambda optimizer: type(optimizer).__name__,
)
def test_sharded_equals_unsharded(optimizer, backend):
    # Three divides no weight's size, and leaves one replica none of the bias.
    options = {"optimizer": optimizer, "replicas": 3, "batches_per_step": 2}
    sharded, whole = session(shard_optimizer=True, backend=backend, **options), session(**options)
    for seed in range(2):
        assert sharded.step(data(24, seed))["loss"] == pytest.approx(
            whole.step(data(24, seed))["loss"], rel=1e-5
        )
    assert_close_weights(sharded, whole)


@pytest.mark.parametrize("shard", [False, True])
def test_large_tensors_travel_apart_from_small_ones(shard):
    options = {"optimizer": tw.SGD(lr=0.01, momentum=0.9), "target": tw.target("tiny", tiles=8)}
    spread = session(network(width=2001), replicas=2, shard_optimizer=shard, **options)
    plain = session(network(width=2001), accumulation=2, **options)
    for trainer in (spread, plain):
        trainer.step(data(8))
    assert_close_weights(spread, plain)


def test_batch_norm_statistics_are_the_mean_over_replicas():
    model = parse("""g (float[batch, 5] x) => (float[batch, 4] logits) {
        y, new_mean, new_var = BatchNormalization<training_mode = 1>(x, gain, bias, mean, var)
        logits = MatMul(y, w) }""")
    ones, zeros = np.ones(5, np.float32), np.zeros(5, np.float32)
    with_weights(model, gain=ones, bias=zeros, mean=zeros, var=ones, w=floats(5, 4))
    trainer = session(model, replicas=3, anchors={"mean": tw.Final()})
    x = data(12)["x"].reshape(3, 4, 5)
    trainer.step(data(12))
    weights = trainer.weights()
    np.testing.assert_allclose(weights["mean"], 0.1 * x.mean((0, 1)), atol=1e-6)
    np.testing.assert_allclose(weights["var"], 0.9 + 0.1 * x.var(1).mean(0), atol=1e-6)
    np.testing.assert_array_equal(trainer.step(data(12))["mean"], [weights["mean"]] * 3)


@pytest.mark.parametrize("shard", [False, True])
def test_weights_stay_equal_under_stochastic_rounding(shard):
    trainer = session(
        replicas=3,
        shard_optimizer=shard,
        precision="fp16",
        inter_chip_partials="fp16",
        master_weights=False,
        stochastic_rounding=True,
        loss_scale=128,
        anchors={"w1": tw.Final()},
    )
    results = [trainer.step(data(24)) for _ in range(20)]
    assert results[-1]["loss"] < 0.8 * results[0]["loss"]
    assert_equal_over_replicas(results[-1]["w1"])


@pytest.mark.parametrize("shard", [False, True])
def test_an_overflow_on_one_replica_skips_the_update_on_all(shard):
    model = parse("g (float[1, 4] x) => (float y) { p = Mul(x, w) y = ReduceSum<keepdims = 0>(p) }")
    trainer = session(
        with_weights(model, w=floats(4)),
        loss="y",
        replicas=2,
        shard_optimizer=shard,
        loss_scale=tw.AutoLossScale(2.0**100),
        anchors={"w": tw.Final()},
    )
    x = np.ones((2, 4), np.float32)
    x[0, 3] = 2.0**40  # In replica 0's feed, and in replica 1's shard.
    trainer.step({"x": x})
    assert (trainer.updates, trainer.skipped_updates, trainer.loss_scale) == (0, 1, 2.0**99)
    np.testing.assert_array_equal(trainer.step({"x": x * 0 + 1})["w"], [floats(4)] * 2)
    assert trainer.updates == 1


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("shard", [False, True])
def test_a_replica_that_fails_undoes_the_step_on_all(backend, shard):
    options = {"replicas": 3, "batches_per_step": 2, "backend": backend, "shard_optimizer": shard}
    tried, spared = session(lookup(), **options), session(lookup(), **options)
    good = {"x": ints(0, 1, 2, 3, 4, 5), "labels": ints(0, 1, 2, 3, 0, 1)}
    for trainer in (tried, spared):
        trainer.step(good)
    with pytest.raises(tw.Error, match=r"replica 1: .*index 99"):
        tried.step(good | {"x": ints(0, 1, 2, 3, 99, 5)})
    assert tried.step(good) == spared.step(good)
    assert_same_state(tried, spared)


def test_a_loss_that_is_nan_on_one_replica_undoes_the_step_on_all():
    tried, spared = (session(replicas=2, batches_per_step=2) for _ in range(2))
    bad = data(8)
    bad["x"][7] = np.nan
    with pytest.raises(tw.Error, match="NaN at step 1, update 2"):
        tried.step(bad)
    assert tried.step(data(8)) == spared.step(data(8))
    assert_same_state(tried, spared)


@pytest.mark.parametrize(
    "options",
    [{"accumulation": 6}, {"replicas": 2, "accumulation": 3, "shard_optimizer": True}],
    ids=["plain", "sharded"],
)
def test_a_checkpoint_loads_at_another_replica_count(tmp_path, options):
    optimizer = tw.SGD(lr=0.1, momentum=0.9, dampening=0.5)
    first = session(
        network(0.5), optimizer=optimizer, replicas=3, accumulation=2, shard_optimizer=True
    )
    first.step(data(12))
    first.save_checkpoint(tmp_path / "run")
    second = session(network(0.5), optimizer=optimizer, **options)
    second.load_checkpoint(tmp_path / "run")
    for trainer in (first, second):
        trainer.step(data(12, seed=1))
        trainer.step(data(24, seed=2))  # The shards move to a new program.
    assert_close_weights(first, second)


def estimate(**options):
    model = parse("""g (float[4, 256] x) => (float[4, 256] logits) {
        a = MatMul(x, w0) b = MatMul(a, w1) c = MatMul(b, w2) logits = MatMul(c, w3) }""")
    with_weights(model, **{f"w{i}": floats(256, 256, seed=i) for i in range(4)})
    target = tw.target("mk2", tiles=32)
    return tw.estimate(model, tw.CrossEntropy("logits"), tw.Adam(), target=target, **options)


def test_the_report_counts_chips_and_links():
    alone, spread = estimate(), estimate(replicas=64)
    assert (alone["chips"], alone["replicas"], alone["cycles"]["chip_link"]) == (1, 1, 0)
    assert (spread["chips"], spread["replicas"]) == (64, 64)
    assert spread["cycles"]["chip_link"] > estimate(replicas=2)["cycles"]["chip_link"] > 0


def test_narrow_gradients_take_less_time_on_the_links():
    wide, narrow = (
        estimate(replicas=2, precision="fp16", inter_chip_partials=sent)["cycles"]["chip_link"]
        for sent in ("fp32", "fp16")
    )
    assert narrow < wide


def test_sharding_saves_memory():
    whole, sharded = (estimate(replicas=8, shard_optimizer=s)["memory"] for s in (False, True))
    # The weights and two moments, against the weights and two eighths.
    assert sharded["state_bytes"] < 0.5 * whole["state_bytes"]
    assert sharded["peak_tile_bytes"] < 0.75 * whole["peak_tile_bytes"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicas": 0}, "replicas"),
        ({"replicas": 1025}, "replicas is 1025, but must be from 1 to 1024"),
        ({"replicas": 2, "chips": 3}, "chips is 3, which is no multiple of the 2 replicas"),
        ({"replicas": 4, "chips": 2}, "chips is 2, which is no multiple of the 4 replicas"),
        ({"replicas": 2, "chips": 2048}, "chips is 2048, but must be from 1 to 1024"),
        ({"replicas": 2, "chips": 6, "stages": ["a"]}, "chips is 6, but .* 2 x 2 = 4"),
        ({"replicas": 1024, "stages": ["a"]}, "= 2048, but there can be at most 1024 chips"),
    ],
)
def test_an_impossible_mix_says_why(options, message):
    with pytest.raises(tw.Error, match=message):
        session(**options)
    with pytest.raises(tw.Error, match=message):
        estimate(**options)


def test_a_feed_must_divide_among_the_replicas():
    with pytest.raises(tw.Error, match="must hold 6 micro-batches"):
        session(replicas=3, accumulation=2).step(data(8))


def test_master_weights_are_sharded_unless_the_forward_pass_reads_them():
    model = parse("g (float16[batch, 5] x) => (float16[batch, 4] logits) { logits = MatMul(x, w) }")
    with_weights(model, w=floats(5, 4).astype(np.float16))
    sharded, whole = (session(model, replicas=3, shard_optimizer=s) for s in (True, False))
    for trainer in (sharded, whole, sharded, whole):
        trainer.step(data(6) | {"x": data(6)["x"].astype(np.float16)})
    assert_same_state(sharded, whole)
    with pytest.raises(tw.Error, match='cannot be sharded: "w" is f16'):
        session(model, replicas=3, shard_optimizer=True, precision="fp32")
