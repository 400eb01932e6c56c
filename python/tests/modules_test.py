"""A torch.nn.Module goes wherever a model does."""

import collections
import dataclasses
import subprocess
import sys
import types

import numpy as np
import pytest
import torch
import transformers
from modules import Small, assert_close, images
from torch import nn

import tilewright as tw


def test_a_session_has_forwards_names_and_an_open_batch():
    module = Small()
    session = tw.InferenceSession(module, example=(images(1),), target="tiny")
    assert [(one.name, one.shape) for one in (*session.get_inputs(), *session.get_outputs())] == [
        ("images", ["batch", 2, 6, 6]),
        ("output", ["batch", 3]),
    ]
    assert module.training
    with torch.no_grad():
        for x in (images(1), images(5), images(2).transpose(2, 3)):
            assert_close(session(x), module.eval()(x))
            assert_close(torch.from_numpy(session.run(None, {"images": x})[0]), module(x))
    layers = {layer["name"]: layer["module"] for layer in session.report()["layers"]}
    assert layers["features.0/Conv"] == "features.0"
    assert layers["head/Gemm"] == "head"


Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Result:
    pair: Pair
    more: dict
    nothing: None = None


class Nested(nn.Module):
    def forward(self, batch, *rest, scale=1.0, **named):
        a, (b, c) = batch["a"], batch["others"]
        total = (a + b * c + rest[0]) * scale
        return Result(Pair(total.amin(1), total.amax(1)), {"same": a, "list": [total, total]})


def test_inputs_and_outputs_nest():
    def arguments(rows):
        a, b, c, d = torch.randn(4, rows, 3)
        return {"a": a, "others": (b, c)}, d

    session = tw.InferenceSession(Nested(), example=arguments(2), target="tiny")
    assert [one.name for one in session.get_inputs()] == [
        *("batch.a", "batch.others.0", "batch.others.1", "rest.0")
    ]
    assert [one.name for one in session.get_outputs()] == [
        *("pair.low", "pair.high", "more.same", "more.list.0", "more.list.1")
    ]
    batch, extra = arguments(5)
    found, expected = session(batch, extra), Nested()(batch, extra)
    assert (type(found), type(found.pair), found.nothing) == (Result, Pair, None)
    assert_close((found.pair, found.more), (expected.pair, expected.more))
    [low] = session.run(["pair.low"], {"batch": batch, "rest": [extra]})
    assert_close(torch.from_numpy(low), expected.pair.low)
    with pytest.raises(tw.Error, match=r"can't change to \{'scale': 2\}"):
        session(batch, extra, scale=2)


def test_a_transformer_takes_keywords_and_open_lengths():
    torch.manual_seed(0)
    config = transformers.DistilBertConfig(
        vocab_size=50, dim=16, n_layers=2, n_heads=2, hidden_dim=8
    )
    module = transformers.DistilBertForMaskedLM(config).eval()

    def feeds(rows, tokens):
        mask = torch.arange(tokens) < torch.arange(rows)[:, None] + 2
        return {"input_ids": torch.randint(50, (rows, tokens)), "attention_mask": mask.long()}

    axes = {name: {0: "batch", 1: "tokens"} for name in feeds(1, 1)}
    session = tw.InferenceSession(module, example=feeds(2, 4), dynamic_axes=axes)
    for given in (feeds(3, 7), feeds(1, 3)):
        assert_close(session(**given).logits, module(**given).logits)


@pytest.mark.parametrize("rows", [1, 2])
def test_a_batch_stays_open_whatever_the_examples_is(rows):
    torch.manual_seed(0)
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    module = nn.Sequential(encoder, nn.LSTM(4, 5, batch_first=True)).eval()
    session = tw.InferenceSession(module, example=torch.randn(rows, 3, 4))
    for x in (torch.randn(1, 3, 4), torch.randn(3, 3, 4)):
        assert_close(session(x), module(x))


def test_a_size_that_takes_another_path_is_refused():
    class Branches(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] > 4 else x - 1

    session = tw.InferenceSession(Branches(), example=(torch.ones(2, 3),), target="tiny")
    assert_close(session(torch.ones(4, 3)), torch.zeros(4, 3))
    with pytest.raises(tw.Error, match="batch <= 4"):
        session(torch.ones(5, 3))
    with pytest.raises(tw.Error, match="batch <= 4"):
        tw.estimate(Branches(), example=(torch.ones(2, 3),), dims={"batch": 5})

    class Alone(nn.Module):
        def forward(self, x):
            return x + 1 if x.shape[0] == 1 else x - 1

    with pytest.raises(tw.Error, match=r"Ne\(batch, 1\)"):
        tw.InferenceSession(Alone(), example=torch.ones(2), target="tiny")(torch.ones(1))
    assert tw.InferenceSession(Alone(), example=torch.ones(1), target="tiny")(torch.ones(1)) == 2


def test_every_entry_point_takes_a_module(tmp_path):
    module, how = Small().eval(), {"example": (images(2),), "target": "tiny"}
    report = tw.estimate(module, **how)
    assert tw.estimate(module, dims={"batch": 6}, **how)["macs"] == 3 * report["macs"]
    assert tw.compile(module, tmp_path / "small.twx", **how)["cycles"] == report["cycles"]
    [output] = tw.InferenceSession(tmp_path / "small.twx").run(None, {"images": images(2)})
    assert_close(torch.from_numpy(output), module(images(2)))
    rows = tw.sweep(module, {"batch": [2, 64]}, **how)
    assert rows[0]["cycles"] == report["cycles"]["total"] < rows[1]["cycles"]
    assert tw.compare(module, {"images": images(2)}, **how)["layers"]


def test_the_meta_device_is_enough_to_estimate():
    def wide():
        return nn.Sequential(nn.Linear(64, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, 8))

    with torch.device("meta"):
        absent = wide()
    x = torch.zeros(4, 64)
    for training in ({}, {"loss": nn.CrossEntropyLoss(), "optimizer": tw.Adam(lr=0.1)}):
        cycles = [tw.estimate(one, example=x, **training)["cycles"] for one in (absent, wide())]
        assert cycles[0] == cycles[1]
    with pytest.raises(tw.Error, match="meta device"):
        tw.InferenceSession(absent, example=x)


def test_bfloat16_goes_in_and_comes_out():
    module, x = nn.Linear(4, 4).bfloat16(), torch.randn(3, 4).bfloat16()
    torch.testing.assert_close(tw.InferenceSession(module, example=x, target="tiny")(x), module(x))


def test_mistakes_name_their_cause():
    class Counts(nn.Module):
        def forward(self, x):
            return x if x.sum() > 0 else -x

    for module, options, cause in [
        (Small(), {}, "example="),
        (Small(), {"example": (images(1), 2)}, "don't suit Small"),
        (Small(), {"example": images(1), "dynamic_axes": {"x": {0: "n"}}}, "the inputs are"),
        (Small(), {"example": images(1), "dynamic_axes": {"images": {1: "n"}}}, "fixes axis 1"),
        (Counts(), {"example": images(1)}, "can't export Counts: .*data-dependent"),
        (b"", {"example": images(1)}, "example is for a torch.nn.Module"),
    ]:
        with pytest.raises(tw.Error, match=cause):
            tw.estimate(module, **options)


def test_what_is_compiled_in_is_refused_or_warned_of():
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.calls = 0
            self.register_buffer("x", torch.ones(2))

        def forward(self, x, state=None):
            self.calls += 1
            return self.x.add_(x) * 2, types.SimpleNamespace(x=x)

    x = torch.ones(2)
    with pytest.warns(UserWarning, match="forward changes") as caught:
        session = tw.InferenceSession(Stateful(), example=x, target="tiny")
    said = " ".join(str(one.message) for one in caught)
    assert 'attribute "calls"' in said
    assert 'buffer "x"' in said
    assert_close(session(x), (4 * x, None))
    with pytest.raises(tw.Error, match="'state' holds tensors in a SimpleNamespace"):
        tw.estimate(Stateful(), example=(x, types.SimpleNamespace(cache=[x])))


def test_pytorch_stays_optional():
    code = "import sys, tilewright; tilewright.plan_matmul(m=2, k=2, n=2); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "onnx"} & set(loaded)


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.small = Small()
        self.last = nn.Linear(3, 2)

    def forward(self, x):
        hidden = self.small(x)
        torch._dynamo.graph_break()
        return self.last(hidden.relu_()), hidden


def test_torch_compile_reports_all_graphs_and_follows_the_weights(tmp_path):
    module = Broken().eval()
    compiled = torch.compile(module, backend="tilewright", options={"target": "n150"})
    with tw.record() as recording:
        found = compiled(images(2))
    assert_close(found, module(images(2)), 2e-2)  # The chip multiplies in 16 bits.
    report = recording.report()
    assert (report["target"], len(report["graphs"])) == ("n150", 2)
    assert report["cycles"]["total"] == sum(one["cycles"]["total"] for one in report["graphs"])
    assert {"small.features.0/Conv", "last/Gemm"} <= {layer["name"] for layer in report["layers"]}
    assert report["rollups"]["by_module"]
    recording.write_report(tmp_path / "page.html")
    with pytest.raises(tw.Error, match="for inference"):
        found[0].sum().backward()

    exact = torch.compile(module, backend="tilewright", options={"target": "tiny"})
    with torch.no_grad():
        for rows in (2, 2, 3, 5):
            module.last.weight.data.mul_(2)
            assert_close(exact(images(rows)), module(images(rows)))


def test_torch_compile_updates_running_statistics():
    module, twin = Small(), Small()
    with torch.no_grad():
        found = torch.compile(module, backend="tilewright")(images(3))
        assert_close(found, twin(images(3)))
    assert_close(module.state_dict(), twin.state_dict())
    assert np.all(module.features[1].num_batches_tracked.numpy() == 1)


def test_torch_compile_keeps_views_and_strides_across_a_break():
    def function(x, w):
        y, turned, part = x * 2, (x * w).t(), x[1:]
        view, fixed = y[:, :2], (x * w).detach()
        torch._dynamo.graph_break()
        view.zero_()
        part.add_(1)
        torch._dynamo.graph_break()
        return y + x, turned.t().view(-1), fixed

    def overlapping(x, part):
        part.zero_()
        return x + 1

    w, x = torch.ones(4, requires_grad=True), torch.randn(3, 4)
    found = torch.compile(function, backend="tilewright")(x.clone(), w)
    assert_close(found, function(x.clone(), w))
    assert [one.requires_grad for one in found] == [False, True, False]
    with pytest.raises(tw.Error, match="another view of it"):
        torch.compile(overlapping, backend="tilewright")(x, x[1:])


@dataclasses.dataclass(frozen=True)
class Tagged:
    x: torch.Tensor
    twice: torch.Tensor = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "twice", self.x * 2)


class Tags(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = float("nan")

    def forward(self, batch):
        return Tagged(batch["a.b"] + 1)


def test_a_derived_field_and_a_nan_attribute_need_no_warning():
    batch = {"a.b": torch.randn(2, 3)}
    session = tw.InferenceSession(Tags(), example=(batch,), target="tiny")
    assert_close(session(batch).twice, Tags()(batch).twice)
    assert not session.report()["warnings"]
    with pytest.raises(tw.Error, match=r"two tensors have the name 'batch\.a\.b'"):
        tw.estimate(Tags(), example=(batch | {"a": {"b": torch.ones(2, 3)}},))
