"""Loops, anchors, random state, checkpoints and errors of a training session."""

import numpy as np
import onnx
import pytest
import small_training
import torch
from onnx_models import floats, ints, parse
from small_training import assert_close_weights, assert_same_state, data, network, part, session

import tilewright as tw


def test_a_loop_on_the_device_equals_single_steps_dropout_included():
    looped, single = session(network(0.5), batches_per_step=5), session(network(0.5))
    feeds = data(30)
    losses = [single.step(part(feeds, i, i + 6))["loss"] for i in range(0, 30, 6)]
    assert looped.step(feeds)["loss"] == pytest.approx(np.mean(losses), rel=1e-6)
    assert (looped.updates, looped.rng_state) == (5, (0, 5))
    assert_close_weights(looped, single)


def test_accumulation_equals_a_larger_batch():
    accumulated, whole = session(batches_per_step=2, accumulation=3), session(batches_per_step=2)
    assert accumulated.step(data(24))["loss"] == pytest.approx(
        whole.step(data(24))["loss"], rel=1e-6
    )
    assert_close_weights(accumulated, whole)


def test_tile_memory_does_not_grow_with_the_batches_of_a_step():
    def peak(batches):
        options = {"batches_per_step": batches, "dims": {"batch": 64}, "target": "tiny"}
        return tw.estimate(network(), tw.CrossEntropy("logits"), **options)["memory"][
            "peak_tile_bytes"
        ]

    assert peak(10000) == peak(2)


@pytest.mark.parametrize("options", [{"backend": "host"}, {"target": "mk2"}, {"threads": 1}])
def test_random_numbers_and_results_do_not_depend_on_where_it_runs(options):
    anchors = {"kept": tw.All()}
    a, b = (session(network(0.5), anchors=anchors, accumulation=2, **o) for o in ({}, options))
    for seed in range(3):
        np.testing.assert_array_equal(*(s.step(data(80, seed))["kept"] == 0 for s in (a, b)))
    assert_close_weights(a, b)


@pytest.mark.parametrize("name", ["hidden", tw.grad("hidden"), tw.grad("w2"), "bias", "loss"])
def test_each_anchor_kind_is_part_of_all(name):
    def anchored(kind):
        return session(anchors={name: kind}, batches_per_step=4, accumulation=2).step(data(24))[
            name
        ]

    every = anchored(tw.All())
    assert every.shape[:2] == (4, 2)
    assert not np.array_equal(every[0], every[3])
    np.testing.assert_allclose(anchored(tw.Final()), every[-1, -1], atol=1e-6, strict=True)
    np.testing.assert_allclose(anchored(tw.Sum()), every.sum(axis=(0, 1)), atol=1e-5, strict=True)
    np.testing.assert_allclose(anchored(tw.EveryN(2)), every[1::2], atol=1e-6, strict=True)
    np.testing.assert_allclose(anchored(tw.EveryN(4)), every[3], atol=1e-6, strict=True)


def test_cross_entropy_and_its_gradient_skip_ignored_labels():
    feeds = data(4) | {"labels": np.int32([2, -100, 0, -100])}
    result = session(anchors={"logits": tw.All(), tw.grad("logits"): tw.All()}).step(feeds)
    p = np.exp(result["logits"]) / np.exp(result["logits"]).sum(1, keepdims=True)
    assert result["loss"] == pytest.approx(-np.log(p[0, 2] * p[2, 0]) / 2, rel=1e-6)
    expected = (p - np.eye(4)[[2, 0, 0, 0]]) * [[0.5], [0], [0.5], [0]]
    np.testing.assert_allclose(result[tw.grad("logits")], expected, atol=1e-6)


def test_any_scalar_of_the_model_is_a_loss():
    model = parse("""g (float[2] x) => (float[2] y) <float[2] w = {3, -1}> {
        y = Mul(x, w) total = ReduceSumSquare<keepdims = 0>(y) }""")
    trainer = session(model, loss="total", optimizer=tw.SGD(lr=0.125))
    assert trainer.step({"x": np.float32([1, 2])}) == {"loss": 13}
    assert trainer.weights()["w"].tolist() == [2.25, 0]


def test_the_state_follows_a_change_of_batch_size():
    ours, reference = session(), session(backend="host")
    for samples in (8, 3, 8, 5, 6, 8):
        for trainer in (ours, reference):
            trainer.step(data(samples))
    assert_close_weights(ours, reference)


def test_the_seed_and_the_random_state_decide_the_masks():
    trainer = session(network(0.25, width=400), anchors={"kept": tw.Final()}, seed=2**64 - 1)

    def mask():
        return trainer.step(data(10))["kept"] == 0

    first, state, second = mask(), trainer.rng_state, mask()
    assert state == (2**64 - 1, 1)
    assert abs(first.mean() - 0.25) < 4 * np.sqrt(0.25 * 0.75 / first.size)
    assert not np.array_equal(first, second)
    trainer.rng_state = state
    np.testing.assert_array_equal(mask(), second)
    trainer.seed = 7
    assert not np.array_equal(mask(), first)


def test_the_training_mode_can_be_turned_off():
    trainer = session(network(0.5), anchors={"kept": tw.All()}, training_mode=False)
    assert np.all(trainer.step(data(9))["kept"] != 0)


def test_a_resumed_run_is_bit_identical(tmp_path):
    whole, stopped = (session(network(0.5), seed=3, batches_per_step=2) for _ in range(2))
    for trainer in (whole, stopped):
        trainer.set_optimizer(tw.Adam(lr=0.05))
        trainer.step(data(12))
    stopped.save_checkpoint(tmp_path / "run.ckpt")
    resumed = session(network(0.5), batches_per_step=2)
    resumed.load_checkpoint(tmp_path / "run.ckpt")
    for seed in (1, 2):
        assert resumed.step(data(12, seed)) == whole.step(data(12, seed))
    assert_same_state(resumed, whole)

    elsewhere = session(network(0.5), target="mk1")
    elsewhere.load_checkpoint(tmp_path / "run.ckpt")
    assert_same_state(elsewhere, stopped)


def test_an_export_holds_the_trained_weights(tmp_path):
    trainer = session(network(0.5))
    trainer.step(data(8))
    trainer.export_onnx(tmp_path / "trained.onnx")
    onnx.checker.check_model(tmp_path / "trained.onnx", full_check=True)
    w, x = trainer.weights(), floats(3, 5)
    (logits,) = tw.InferenceSession(tmp_path / "trained.onnx").run(None, {"x": x})
    np.testing.assert_allclose(logits, np.tanh(x @ w["w1"]) @ w["w2"] + w["bias"], atol=1e-5)


def test_what_is_refused_changes_no_state(tmp_path):
    trainer, twin = session(batches_per_step=2), session(batches_per_step=2)
    for one in (trainer, twin):
        one.step(data(8))
    session(network(width=3)).save_checkpoint(tmp_path / "foreign")
    session(optimizer=tw.SGD(lr=0.1)).save_checkpoint(tmp_path / "sgd")
    session(optimizer=tw.Adam(lr=0.1, eps=tw.Const(0.1))).save_checkpoint(tmp_path / "eps")
    damaged = bytearray((tmp_path / "eps").read_bytes())
    damaged[len(damaged) // 2] ^= 1
    (tmp_path / "damaged").write_bytes(damaged)
    for call, argument, message in [
        (trainer.step, data(8) | {"labels": ints(0, 1, 2, 3, 0, 1, 2, 4)}, "element 7 .* is 4"),
        (trainer.step, data(8) | {"labels": floats(8)}, "not integers"),
        (trainer.step, data(8) | {"labels": ints(0, 1)}, r"shape \[1\] in a micro-batch"),
        (trainer.step, data(7), "must hold 2 micro-batches"),
        (trainer.step, {"x": floats(8, 5)}, '"labels" is not fed'),
        (trainer.step, data(8) | {"label": ints(0)}, 'no feed "label"'),
        (trainer.set_optimizer, tw.SGD(lr=0.1), "(?i)sgd"),
        (trainer.set_optimizer, tw.Adam(lr=0.1, eps=0.1), "eps"),
        (trainer.set_optimizer, tw.Adam(lr=-1), "lr"),
        (trainer.load_checkpoint, tmp_path / "foreign", r'"w1" is f32\[5,3\]'),
        (trainer.load_checkpoint, tmp_path / "sgd", "another model or optimizer"),
        (trainer.load_checkpoint, tmp_path / "eps", "eps"),
        (trainer.load_checkpoint, tmp_path / "damaged", "damaged"),
    ]:  # fmt: skip
        with pytest.raises(tw.Error, match=message):
            call(argument)
    assert trainer.step(data(8, 1)) == twin.step(data(8, 1))
    assert_same_state(trainer, twin)


def test_a_bad_index_in_a_later_batch_undoes_the_earlier_ones():
    model = parse("""g (int64[2] ids) => (float[2, 2] logits)
        <float[3, 2] table = {1, 2, 3, 4, 5, 6}> {
        [embed] logits = Gather(table, ids) }""")
    trainer = session(model, batches_per_step=2)
    with pytest.raises(tw.Error, match=r'"embed" \(Gather\): index 3 is out of range'):
        trainer.step({"ids": ints(0, 1, 2, 3), "labels": ints(0, 0, 0, 0)})
    assert_same_state(trainer, session(model))


def test_a_nan_loss_is_reported_with_its_step():
    trainer = session(batches_per_step=3)
    trainer.step(data(6))
    feeds = data(6)
    feeds["x"][3] = np.nan
    with pytest.raises(tw.Error, match="the loss is NaN at step 2, update 5"):
        trainer.step(feeds)
    twin = session(batches_per_step=3)
    twin.step(data(6))
    assert_same_state(trainer, twin)


def test_a_step_that_ruins_weights_does_not_reach_a_checkpoint(tmp_path):
    trainer = session()
    trainer.save_checkpoint(tmp_path / "run")
    saved = (tmp_path / "run").read_bytes()
    feeds = data(2)
    feeds["x"][0, 0] = np.inf  # Tanh hides it from the loss.
    with pytest.raises(tw.Error, match='"w1" NaN or infinite'):
        trainer.step(feeds)
    trainer.save_checkpoint(tmp_path / "run")
    assert (tmp_path / "run").read_bytes() == saved


def test_a_weight_that_the_loss_does_not_reach_stays_as_it_is():
    model = parse("""g (float[1] x) => (float[1] y, float[1] aux)
        <float[1] w = {3}, float[1] v = {1}> { y = Mul(x, w) aux = Mul(x, v) }""")
    trainer = session(model, loss="y", optimizer=tw.SGD(lr=0.5, weight_decay=1))
    trainer.step({"x": np.float32([1])})
    assert {name: value.item() for name, value in trainer.weights().items()} == {"w": 1, "v": 1}


def test_a_weight_behind_integers_is_named_until_it_is_frozen():
    model = parse("""g (float[1] x) => (float[1] y)
        <float[1] w = {3}, float[1] b = {1}> {
        a = Mul(x, w)
        [quantise] q = Cast<to = 6>(a)
        d = Cast<to = 1>(q)
        y = Add(d, b) }""")
    with pytest.raises(tw.Error, match=r'"quantise" .* no gradient.* the weight "w"'):
        session(model, loss="y")
    assert session(model, loss="y", frozen="w").step({"x": np.float32([1])})["loss"] == 4


def test_a_frozen_statistic_is_not_updated():
    model = parse("""g (float[2, 1] x) => (float[2, 1] y)
        <float[1] s = {1}, float[1] b = {0}, float[1] mean = {0}, float[1] var = {1}> {
        y, m, v = BatchNormalization<training_mode = 1, momentum = 0.5>(x, s, b, mean, var) }""")
    trainer = session(model, loss=tw.MeanSquaredError("y"), frozen="mean")
    trainer.step({"x": np.float32([[1], [7]]), "targets": floats(2, 1)})
    assert (trainer.weights()["mean"], trainer.weights()["var"]) == (0, (1 + 9) / 2)


def test_weights_that_the_exporter_folded_are_a_warning():
    model = network()
    model.graph.initializer[-3].name = model.graph.node[0].input[1] = "onnx::MatMul_1"
    with pytest.warns(UserWarning, match="do_constant_folding=False"):
        session(model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": tw.CrossEntropy("logit")}, 'Did you mean "logits"'),
        ({"anchors": {"hiden": tw.All()}}, 'Did you mean "hidden"'),
        ({"anchors": {tw.grad("biass"): tw.All()}}, 'Did you mean "bias"'),
        ({"anchors": {"hidden": tw.EveryN(2)}, "batches_per_step": 3}, "does not divide"),
        ({"anchors": {"hidden": "all"}}, "an anchor is written"),
        ({"frozen": ["biss"]}, 'Did you mean "bias"'),
        ({"frozen": "*"}, "no weight to train"),
        ({"optimizer": tw.SGD(lr=0.1, per_tensor={"bais": {"lr": 1}})}, 'Did you mean "bias"'),
        ({"optimizer": tw.Adam(betas=(0.9, 1))}, "beta2"),
        ({"loss": "hidden", "dims": {"batch": 2}}, "needs one float"),
        ({"training_mode": "off"}, "must be True, False or None"),
        ({"acumulation": 2}, "There are: .*accumulation"),
        ({"trainable": ["w1", "r*"]}, "matches only scalars"),
        ({"accumulation": 0}, "accumulation must be"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(tw.Error, match=message):
        session(**options)


def test_an_op_with_no_gradient_is_named():
    model = parse("""g (float x, int64 n) => (float y) <float[1] w = {2}> {
        v = Mul(x, w)
        [again] y = Loop(n, "", v) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] e) {
            e = Add(a, a) d = Identity(c) }> }""")
    with pytest.raises(tw.Error, match=r'"again" \(Loop\)'):
        session(model, loss="y")


def test_evaluate_runs_the_present_weights_without_dropout():
    t = small_training.session(small_training.network(dropout=0.5), replicas=2)
    feeds = small_training.data(7, seed=1)
    for _ in range(2):
        t.step(small_training.data(4))
        state, result = (t.updates, t.rng_state), t.evaluate(feeds)
        w = {name: torch.from_numpy(value) for name, value in t.weights().items()}
        logits = (torch.from_numpy(feeds["x"]) @ w["w1"]).tanh() @ w["w2"] + w["bias"]
        np.testing.assert_allclose(result["logits"], logits, atol=1e-5)
        loss = torch.nn.functional.cross_entropy(logits, torch.from_numpy(feeds["labels"]))
        assert result["loss"] == pytest.approx(loss.item(), 1e-5)
        assert (t.updates, t.rng_state) == state
    assert t.evaluate({"x": feeds["x"]}).keys() == {"logits"}
