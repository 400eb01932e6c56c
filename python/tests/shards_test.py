"""Tensor parallelism on graphs that are no language models."""

import numpy as np
import onnx
import pytest
import torch
from onnx_models import by_onnxruntime, floats, parse, relative_error, with_weights

import tilewright as tw
from benchmarks import zoo


def mlp(width=64, inner=128):
    model = parse(f"""g (float[8, {width}] x) => (float[8, {width}] y) {{
        a = MatMul(x, u) b = Relu(a) c = MatMul(b, v) y = Add(c, bias) }}""")
    weights = {"u": floats(width, inner), "v": floats(inner, width, seed=1), "bias": floats(width)}
    return with_weights(model, **weights), {"x": floats(8, width)}


def exported(module, x):
    torch.manual_seed(0)
    return zoo.export_bytes(module(), {"x": x}), {"x": x.numpy()}


def cnn():
    nn = torch.nn
    return nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 32, 3, groups=32),
        nn.Conv2d(32, 48, 1),
        nn.Flatten(),
        nn.Linear(192, 10),
    )


def encoder():
    return torch.nn.Sequential(torch.nn.TransformerEncoderLayer(64, 4, 96, batch_first=True))


CASES = {
    "mlp": mlp,
    "sizes that nothing divides": lambda: mlp(61, 127),
    "cnn": lambda: exported(cnn, torch.from_numpy(floats(2, 3, 10, 10))),
    "encoder": lambda: exported(encoder, torch.from_numpy(floats(2, 5, 64))),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    "options",
    [
        {"shards": 2},
        {"chips": 4, "parallel": "tensor"},
        {"chips": 4, "shards": 2, "target": "n300"},
        {"chips": 2, "parallel": "auto"},
    ],
    ids=str,
)
def test_shards_give_the_results_of_onnxruntime(case, options):
    model, feeds = CASES[case]()
    model = model if isinstance(model, bytes) else model.SerializeToString()
    session = tw.InferenceSession(model, checked=True, **{"target": "tiny"} | options)
    wanted = by_onnxruntime(onnx.load_from_string(model), feeds)[0]
    assert relative_error(session.run(None, feeds)[0], wanted) < 1e-5
    assert session.report()["chips"] == options.get("chips", 2)


def test_an_mlp_needs_one_all_reduce_and_shares_its_weights():
    one, four = (tw.estimate(mlp()[0], target="tiny", shards=n) for n in (1, 4))
    assert [layer["op"] for layer in four["layers"] if layer["op"].startswith("All")] == [
        "AllReduce"
    ]
    assert four["cycles"]["chip_link"] > 0
    assert four["macs"] == one["macs"]
    # Each chip has the whole bias.
    assert four["memory"]["weight_bytes"] == one["memory"]["weight_bytes"] + 3 * 64 * 4


@pytest.mark.parametrize("weights", ["int4", "bfp8", "mxfp4"])
def test_packed_weights_round_as_on_one_chip(weights):
    model, feeds = mlp()
    one, two = (
        tw.InferenceSession(model, target="tiny", weights=weights, shards=n).run(None, feeds)[0]
        for n in (1, 2)
    )
    np.testing.assert_allclose(one, two, atol=1e-5 * abs(one).max())


def test_counts_that_disagree_are_refused():
    for options, message in [
        ({"chips": 3, "shards": 2}, "no multiple of the 2 shards"),
        ({"shards": 2, "parallel": "pipeline"}, "which has none"),
        ({"shards": 2, "loss": tw.CrossEntropy("y"), "optimizer": tw.SGD(lr=1)}, "for inference"),
    ]:
        with pytest.raises(tw.Error, match=message):
            tw.estimate(mlp()[0], **options)
