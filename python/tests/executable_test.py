"""Saved executables."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import awkward_model, floats, parse, with_weights
from packed_formats import rounded

import tilewright as tw

# Of awkward_model, with `--target tiny --dim batch=2 --chips 2`.
VERSION_1 = Path("runtime/store/testdata/version1.twx").resolve()
# The same with `--io-tiles 2`, so that it has transfers in the background.
VERSION_2 = Path("runtime/store/testdata/version2.twx").resolve()
# The same as the first with `--weights bfp4 --weights w=int4`, so that it has packed weights.
VERSION_3 = Path("runtime/store/testdata/version3.twx").resolve()
# With `--target n150 --precision bf16 --passes 3 --shards 2`, so that it has a grid and shards.
VERSION_4 = Path("runtime/store/testdata/version4.twx").resolve()
FIXED = {"target": "tiny", "dims": {"batch": 2}}
X = {"x": floats(2, 64)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(awkward_model(), "model.onnx")


def untimed(report):
    return report | {"compile_seconds": 0}


@pytest.mark.parametrize(
    "more", [{}, {"precision": "fp16"}, {"chips": 3}, {"target": "mk2"}, {"target": "n150"}]
)
def test_it_gives_the_models_bits_and_report(more):
    options = FIXED | more
    report = tw.compile("model.onnx", "a földer/m.twx", **options)
    original = tw.InferenceSession("model.onnx", **options)
    Path("model.onnx").unlink()
    saved = tw.InferenceSession("a földer/m.twx", checked=True, target=options["target"])
    assert untimed(report) == untimed(tw.estimate("a földer/m.twx")) == untimed(original.report())
    np.testing.assert_equal(saved.run(None, X), original.run(None, X))
    assert saved.get_inputs() == [tw.NodeArg("x", "tensor(float)", [2, 64])]
    with pytest.raises(tw.Error, match=r"takes f32\[2,64\]"):
        saved.run(None, {"x": floats(3, 64)})


def test_it_keeps_loops_and_odd_outputs():
    model = parse("""g (float[1, 300] x, int64 n, float[2] unused)
        => (float[1, 300] y, float[1, 300] x, float[1] k) <float[1] k = {7}> {
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[1, 300] a) => (bool d, float[?, ?] z) {
            d = Identity(c)  p = MatMul(a, u)  q = MatMul(p, v)  z = Tanh(q) }> }""")
    with_weights(model, u=floats(300, 300) / 17, v=floats(300, 300, seed=1) / 17)
    feeds = {"x": floats(1, 300), "n": np.array(3), "unused": floats(2)}
    tw.compile(model, "m.twx", target="tiny")
    original = tw.InferenceSession(model, target="tiny")
    saved = tw.InferenceSession("m.twx")
    np.testing.assert_equal(saved.run(None, feeds), original.run(None, feeds))
    assert untimed(saved.report()) == untimed(original.report())


def test_an_optional_input_is_fixed_at_its_default():
    model = parse("""g (float[2] x, float[2] b) => (float[2] y) <float[2] b = {1, 2}> {
        y = Add(x, b) }""")
    tw.compile(model, "m.twx", target="tiny")
    saved = tw.InferenceSession("m.twx")
    x = floats(2)
    np.testing.assert_equal(saved.run(None, {"x": x}), [x + np.float32([1, 2])])
    with pytest.raises(tw.Error, match=r'no input "b".*fixed at their defaults'):
        saved.run(None, {"x": x, "b": x})


def test_the_commands_take_one():
    flags = ["--target", "tiny", "--dim", "batch=2"]
    tilewright("compile", "model.onnx", "-o", "m.twx", *flags)
    tilewright("compile", "model.onnx", "-o", "again.twx", "--threads", "1", *flags)
    assert Path("m.twx").read_bytes() == Path("again.twx").read_bytes()
    tilewright("run", "model.onnx", "--output", "a", *flags)
    tilewright("run", "m.twx", "--output", "b", "--target", "tiny", "--report", "r.html")
    assert Path("a/y.npy").read_bytes() == Path("b/y.npy").read_bytes()
    report = json.loads(tilewright("estimate", "m.twx", "--json").stdout)
    assert untimed(report) == untimed(tw.estimate("model.onnx", **FIXED))
    for arguments, message in [
        (["run", "m.twx", "--precision", "fp16"], "--precision needs the ONNX model"),
        (["run", "m.twx", "--check"], "--check needs the ONNX model"),
        (["estimate", "m.twx", "--train"], "--train needs the ONNX model"),
        (["run", "m.twx", "--target", "mk2"], 'another target, "tiny"'),
        (["run", "m.twx", "--chips", "2"], "compiled with chips=1"),
        (["run", "m.twx", "--report", "m.twx"], "a file of its own"),
        (["compare", "m.twx"], "it is an executable"),
        (["compile", "model.onnx", "-o", "./model.onnx"], "a file of its own"),
        (["compile", "model.onnx", "-o", "open.twx"], '"batch" is open'),
    ]:
        assert message in tilewright(*arguments, code=1).stderr


def test_it_takes_the_options_that_ask_for_nothing_and_keeps_no_warning_of_the_cache():
    Path("cache").write_text("a file")
    assert "not cached" in tw.compile("model.onnx", "m.twx", cache="cache", **FIXED)["warnings"][0]
    defaults = {"chips": 1, "precision": None, "dims": {}, "memory": "auto", "backend": "simulator"}
    assert tw.estimate("m.twx", **defaults)["warnings"] == []


def test_what_cannot_be_saved_leaves_the_old_file():
    Path("m.twx").write_text("old")
    reshape = parse("g (float[6] x, int64[2] s) => (float[?, ?] y) { y = Reshape(x, s) }")
    nonzero = parse("g (float[6] x) => (int64[1, ?] y) { y = NonZero(x) }")
    for model in (reshape, nonzero):
        with pytest.raises(tw.Error, match="one program with fixed shapes"):
            tw.compile(model, "m.twx")
    with pytest.raises(tw.DoesNotFit):
        tw.compile("model.onnx", "m.twx", target="tiny", dims={"batch": 100000}, memory="on_chip")
    with pytest.raises(tw.Error, match="a file of its own"):
        tw.compile("model.onnx", "model.onnx", **FIXED)
    assert Path("m.twx").read_text() == "old"


def test_a_bad_file_says_what_is_wrong():
    good = VERSION_1.read_bytes()
    for content, message in [
        (good[:-1], "is cut short"),
        (good[:200] + bytes([good[200] ^ 1]) + good[201:], "checksum does not match"),
        (good[:8] + b"\x63" + good[9:], "of version 99"),
    ]:
        Path("bad.twx").write_bytes(content)
        with pytest.raises(tw.Error, match=f'"bad.twx" .*{message}'):
            tw.InferenceSession("bad.twx")
    with pytest.raises(tw.Error, match="was compiled with chips=2"):
        tw.InferenceSession(VERSION_1, chips=3)
    with pytest.raises(tw.Error, match="precision needs the ONNX model"):
        tw.InferenceSession(VERSION_1, precision="fp16")


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2])
def test_a_file_of_each_version_still_runs(path):
    session = tw.InferenceSession(path, checked=True, target="tiny")
    u, v, w = (onnx.numpy_helper.to_array(one) for one in awkward_model().graph.initializer)
    np.testing.assert_allclose(session.run(None, X)[0], X["x"] @ u @ v @ w, atol=1e-5)
    assert session.report()["chips"] == 2


def test_a_file_with_packed_weights_still_runs():
    session = tw.InferenceSession(VERSION_3, checked=True, target="tiny")
    u, v, w = (onnx.numpy_helper.to_array(one) for one in awkward_model().graph.initializer)
    wanted = X["x"] @ rounded(u, "bfp4") @ rounded(v, "bfp4") @ rounded(w, "int4")
    np.testing.assert_allclose(session.run(None, X)[0], wanted, atol=1e-5)


def test_a_file_with_a_grid_and_shards_still_runs():
    session = tw.InferenceSession(VERSION_4, checked=True)
    u, v, w = (onnx.numpy_helper.to_array(one) for one in awkward_model().graph.initializer)
    wanted = X["x"] @ u @ v @ w
    # Each of seven roundings to bf16 is off by up to 2**-9.
    np.testing.assert_allclose(session.run(None, X)[0], wanted, atol=7 * 2**-9 * abs(wanted).max())
    assert (session.report()["target"], session.report()["shards"]) == ("n150", 2)
