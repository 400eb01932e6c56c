"""A model cut into pipeline stages gives the results of one chip."""

import numpy as np
import onnxruntime
import pytest
from deep_models import WIDTH, assert_same_training, chain, cnn, mlp, trained
from onnx_models import floats, ints, parse, with_weights

import tilewright as tw

ANCHORS = {
    "x0": tw.All(),
    "logits": tw.All(),
    "t1": tw.Final(),
    tw.grad("w2"): tw.Sum(),
    tw.grad("a3"): tw.All(),
}


@pytest.mark.parametrize("chips", [2, 3, 8])
def test_inference_matches_onnxruntime(chips):
    feeds = {"x0": floats(5, WIDTH)}
    session = tw.InferenceSession(chain(), target="tiny", chips=chips, checked=True)
    wanted = onnxruntime.InferenceSession(chain().SerializeToString()).run(None, feeds)
    np.testing.assert_allclose(session.run(None, feeds), wanted, atol=1e-5)
    report = session.report()
    assert report["chips"] == len(report["stages"]) == chips
    assert report["cycles"]["chip_link"] > 0
    # Both ends of a message count its time, though it passes only once.
    stages = [stage["cycles"] for stage in report["stages"]]
    assert max(stages) < report["cycles"]["total"] < sum(stages) + report["cycles"]["chip_link"]


@pytest.mark.parametrize("chips", [2, 4])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"accumulation": 2, "anchors": ANCHORS},
        {"accumulation": 9, "batches_per_step": 2, "anchors": ANCHORS},
        {"accumulation": 7, "optimizer": tw.SGD(lr=0.05, clip_norm=0.1)},
        {"accumulation": 3, "frozen": ["w0", "w3"], "optimizer": tw.Lamb(lr=1e-3, eps=1e-3)},
    ],
)
def test_training_equals_one_chip_dropout_included(chips, options):
    staged = trained(mlp(), 4, chips=chips, **options)
    assert_same_training(staged, trained(mlp(), 4, **options))
    assert "take turns" not in " ".join(staged[0].report()["warnings"])


@pytest.mark.parametrize("model", [lambda: mlp(tied=True), cnn])
def test_tied_weights_and_batch_norm(model):
    assert_same_training(
        trained(model(), 4, chips=3, accumulation=6), trained(model(), 4, accumulation=6)
    )


def test_fp16_with_its_loss_scale():
    options = {"precision": "fp16", "accumulation": 5}
    assert_same_training(trained(mlp(), 4, chips=3, **options), trained(mlp(), 4, **options), 2e-3)


def test_a_stage_that_is_short_of_memory_runs_its_forward_pass_again():
    target = tw.target("tiny", tile_bytes=90_000)
    staged = trained(mlp(), 128, stages=["fc4", "fc5"], accumulation=6, target=target)
    assert_same_training(staged, trained(mlp(), 128, accumulation=6))
    assert "On stage 0: Stashed only the inputs" in " ".join(staged[0].report()["decisions"])


def test_replicas_of_a_pipeline():
    staged = trained(mlp(), 4, chips=6, replicas=2, accumulation=3)
    assert_same_training(staged, trained(mlp(), 4, accumulation=6))
    assert [staged[0].report()[key] for key in ("chips", "replicas")] == [6, 2]


def test_stages_overlap():
    def cycles(**options):
        options |= {"loss": tw.CrossEntropy("logits"), "dims": {"batch": 64}, "target": "tiny"}
        return tw.estimate(mlp(16), accumulation=64, **options)["cycles"]["total"]

    assert 2.5 < cycles() / cycles(chips=4) < 4


def test_cuts_by_hand():
    options = {"target": "tiny", "dims": {"batch": 2}}
    stages = tw.estimate(chain(), stages=["fc1", "fc6"], **options)["stages"]
    assert [stage["first_layer"] for stage in stages] == ["fc0", "fc1", "fc6"]
    for bad, words in [
        ({"stages": ["fc66"]}, 'Did you mean "fc6"'),
        ({"stages": ["fc3", "fc2"]}, 'must come after "fc3"'),
        ({"stages": ["fc3"], "chips": 3}, "2 stages, but there are chips for 3"),
        ({"chips": 9}, "the model has 8"),
        ({"chips": 5000}, "from 1 to 1024"),
    ]:
        with pytest.raises(tw.Error, match=words):
            tw.estimate(chain(), **options | bad)


def test_a_stage_that_fails_releases_the_others():
    graph = """g (int64[2] i) => (float[2, 8] y) {
        rows = Gather(table, i)  a = MatMul(rows, w)  y = MatMul(a, w)
    }"""
    model = with_weights(parse(graph), table=floats(4, 8), w=floats(8, 8))
    session = tw.InferenceSession(model, target="tiny", chips=3)
    with pytest.raises(tw.Error, match="out of range"):
        session.run(None, {"i": ints(1, 9)})
    assert session.run(None, {"i": ints(1, 3)})[0].shape == (2, 8)


def test_a_models_own_loop_stays_whole_whatever_its_name():
    graph = """g (float[2, 8] x) => (float[2, 8] y) <int64 trips = {5}, bool go = {1}> {
        a = MatMul(x, w)
        [batches] b = Loop(trips, go, a) <body = each (int64 i, bool on, float[2, 8] h) => (
            bool more, float[2, 8] next) <int64 one = {1}> {
            more = Less(i, one)  p = MatMul(h, w)  next = Tanh(p)
        }>
        y = MatMul(b, w)
    }"""
    model, feeds = with_weights(parse(graph), w=floats(8, 8)), {"x": floats(2, 8)}
    wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)
    actual = tw.InferenceSession(model, target="tiny", chips=2).run(None, feeds)
    np.testing.assert_allclose(actual, wanted, atol=1e-4)


def test_a_stage_that_fails_in_one_replica_undoes_the_step_on_every_chip():
    graph = """g (int64[batch] i) => (float[batch, 4] logits) {
        rows = Gather(table, i)  a = MatMul(rows, w)  logits = MatMul(a, head)
    }"""
    model = with_weights(parse(graph), table=floats(6, 8), w=floats(8, 8), head=floats(8, 4))
    options = {"target": "tiny", "chips": 4, "replicas": 2, "accumulation": 2}
    tried, spared = (
        tw.TrainingSession(model, tw.CrossEntropy("logits"), tw.SGD(lr=0.1), **options)
        for _ in range(2)
    )
    good = {"i": ints(0, 1, 2, 3), "labels": ints(0, 1, 2, 3)}
    with pytest.raises(tw.Error, match="index 99"):
        tried.step(good | {"i": ints(0, 1, 2, 99)})
    assert_same_training((tried, [tried.step(good)]), (spared, [spared.step(good)]), 0)
