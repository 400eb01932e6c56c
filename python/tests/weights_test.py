"""Estimates of models whose weights are elsewhere, and sessions of several shapes."""

import json
import os
import subprocess
import sys
import textwrap

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx import TensorProto
from onnx_models import assert_same, by_onnxruntime, floats, ints, parse, with_weights
from sanitizers import measures_memory

import tilewright as tw

NETWORK = """g (float[batch, 16, 12, 12] x, int64[batch] ids) => (float[batch, 48] y) {
    c = Conv(x, kernel)
    n = BatchNormalization(c, gain, shift, mean, variance)
    r = Relu(n)
    f = Flatten(r)
    h = Gemm <transB = 1> (f, dense, bias)
    e = Gather(table, ids)
    s = Add(h, e)
    y = Mul(s, scale) }"""
WEIGHTS = {
    "kernel": floats(32, 16, 3, 3) / 12,
    "gain": floats(32, seed=1),
    "shift": floats(32, seed=2),
    "mean": floats(32, seed=3),
    "variance": np.abs(floats(32, seed=4)) + 0.5,
    "dense": floats(48, 3200) / 56,
    "bias": floats(48),
    "table": floats(500, 48),
    "scale": np.float32(0.3),
}
BATCH = {"dims": {"batch": 2}}
TRAINING = (tw.MeanSquaredError("y"), tw.Adam(lr=0.01))


def network():
    return with_weights(parse(NETWORK), **WEIGHTS)


def saved(model, folder, smallest=0):
    path = folder / "model.onnx"
    onnx.save(model, path, save_as_external_data=True, location="data", size_threshold=smallest)
    return path


def figures(report):
    return report["cycles"], report["memory"], report["plans"]


@pytest.mark.parametrize("precision", [None, "fp16", "fp8"])
@pytest.mark.parametrize("training", [(), TRAINING])
@pytest.mark.parametrize("data", ["whole", "cut", "absent", "bytes"])
def test_external_data_gives_the_same_estimate(tmp_path, data, training, precision):
    options = {"precision": precision, "target": "c600", **BATCH}
    wanted = tw.estimate(network(), *training, **options)
    model = saved(network(), tmp_path)
    if data == "cut":
        (tmp_path / "data").write_bytes((tmp_path / "data").read_bytes()[:20000])
    elif data == "absent":
        (tmp_path / "data").unlink()
    elif data == "bytes":
        model = model.read_bytes()
    report = tw.estimate(model, *training, **options)
    assert figures(report) == figures(wanted)
    assert any("missing" in one for one in report["warnings"]) == (data != "whole")


def test_only_estimates_and_sweeps_do_without_the_data(tmp_path):
    model = saved(network(), tmp_path)
    (tmp_path / "data").unlink()
    assert json.loads(tilewright("estimate", model, "--dim", "batch=2", "--json").stdout)["fits"]
    rows = tw.sweep(model, {"batch": [1, 2]})
    assert all(row["fits"] for row in rows) and "missing weights" in str(rows)
    assert "external data" in tilewright("run", model, "--dim", "batch=2", code=1).stderr
    with pytest.raises(tw.Error, match="external data"):
        tw.compile(model, tmp_path / "out.twx", **BATCH)


def test_a_shape_that_is_missing_is_named(tmp_path):
    graph = "g (float[6] x) => (float[a, b] y) { y = Reshape(x, sizes) }"
    model = saved(with_weights(parse(graph), sizes=ints(2, 3)), tmp_path)
    (tmp_path / "data").unlink()
    with pytest.raises(tw.Error, match='a shape depends on "sizes", which is missing'):
        tw.estimate(model)


def test_an_external_mask_keeps_its_range(tmp_path):
    graph = """g (float[64, 64] x) => (float[64, 64] y) {
        s = MatMul(x, w)  m = Add(s, mask)  p = Softmax(m)  y = MatMul(p, w) }"""
    mask = np.triu(np.full((64, 64), -1e9, np.float32), 1)
    model = with_weights(parse(graph), w=floats(64, 64), mask=mask)
    wanted = tw.estimate(model, precision="fp16")
    assert figures(tw.estimate(saved(model, tmp_path), precision="fp16")) == figures(wanted)


def with_weights_as_inputs():
    model = parse(NETWORK)
    model.graph.input.extend(
        onnx.helper.make_tensor_value_info(name, TensorProto.FLOAT, np.shape(value))
        for name, value in WEIGHTS.items()
    )
    return model


@pytest.mark.parametrize("training", [(), TRAINING])
def test_inputs_can_be_named_as_weights(training):
    names = list(WEIGHTS)
    report = tw.estimate(with_weights_as_inputs(), *training, weight_inputs=names, **BATCH)
    assert figures(report) == figures(tw.estimate(network(), *training, **BATCH))


def test_large_inputs_that_act_as_weights_are_warned_of(tmp_path):
    graph = """g (float[batch, 512] x, float[512, 512] fc_1, float[512, n] fc_2)
        => (float[batch, n] y) { h = MatMul(x, fc_1)  y = MatMul(h, fc_2) }"""
    path = tmp_path / "model.onnx"
    onnx.save(parse(graph), path)
    dims = {"batch": 1024, "n": 256}
    plain = tw.estimate(path, dims=dims)
    (warning,) = plain["warnings"]
    assert '"fc_1"' in warning and '"x"' not in warning and "weight_inputs" in warning
    flags = ["--dim", "batch=1024", "--dim", "n=256", "--weight-input", "fc_*", "--json"]
    named = json.loads(tilewright("estimate", path, *flags).stdout)
    assert not named["warnings"]
    assert named["memory"]["weight_bytes"] == 4 * 512 * (512 + 256)
    assert named["cycles"]["host"] < plain["cycles"]["host"]
    rows = tw.sweep(path, {"batch": [1024]}, dims={"n": 256}, weight_inputs=["fc_*"])
    assert rows[0]["cycles"] == named["cycles"]["total"]
    with pytest.raises(tw.Error, match='"fc1", which matches no input'):
        tw.estimate(path, dims=dims, weight_inputs=["fc1"])
    with pytest.raises(tw.Error, match="is for estimates"):
        tw.InferenceSession(path, dims=dims, weight_inputs=["fc_*"])


def test_weight_inputs_share_open_dimensions_with_the_others():
    model = parse("g (float[b, n] x, float[n, n] w) => (float[b, n] y) { y = MatMul(x, w) }")
    named = {"weight_inputs": ["w"], "target": "tiny"}
    wanted = tw.estimate(model, dims={"b": 4, "n": 32}, **named)["cycles"]
    assert tw.estimate(model, shapes={"x": (4, 32)}, **named)["cycles"] == wanted
    assert tw.estimate(model, shapes={"w": (32, 32)}, dims={"b": 4}, **named)["cycles"] == wanted
    assert tw.sweep(model, {"n": [16, 32], "batch": [4]}, **named)[1]["cycles"] == wanted["total"]


GENERATORS = {
    "filled": "w = ConstantOfShape <value = float[1] {0.5}> (shape)",
    "cast": """h = ConstantOfShape <value = int32[1] {2}> (shape)  w = Cast <to = 1> (h)""",
    "expanded": "w = Expand(row, shape)",
    "tiled": "w = Tile(block, repeats)",
    "tiled and scaled": "t = Tile(block, repeats)  w = Mul(t, one)",
    "computed": "i = Range(zero, count, one)  s = Sin(i)  w = Reshape(s, shape)",
}


@pytest.mark.parametrize("precision", [None, "fp16"])
@pytest.mark.parametrize("generator", GENERATORS)
def test_generated_weights_count_as_weights(generator, precision):
    def model(nodes, **weights):
        graph = f"g (float[2, 1536] x) => (float[2, 1024] y) {{ {nodes}  y = MatMul(x, w) }}"
        return with_weights(parse(graph), **weights)

    generated = model(
        GENERATORS[generator],
        shape=ints(1536, 1024),
        repeats=ints(192, 128),
        row=floats(1024),
        block=floats(8, 8),
        zero=np.float32(0),
        one=np.float32(1),
        count=np.float32(1536 * 1024),
    )
    real = tw.estimate(model("", w=floats(1536, 1024)), precision=precision)
    report = tw.estimate(generated, precision=precision)
    assert report["cycles"] == real["cycles"]
    assert report["memory"]["weight_bytes"] == 1536 * 1024 * (2 if precision else 4)
    if precision is None:
        feeds = {"x": floats(2, 1536) / 40}
        assert_same(
            tw.InferenceSession(generated).run(None, feeds), by_onnxruntime(generated, feeds)
        )


def test_weight_bytes_cover_every_chip():
    graph = "g (float[4, 64] x) => (float[4, 64] y) { h = MatMul(x, a)  y = MatMul(h, b) }"
    model = with_weights(parse(graph), a=floats(64, 64), b=floats(64, 64, seed=1))
    both = 2 * 4 * 64 * 64
    assert tw.estimate(model, chips=2)["memory"]["weight_bytes"] == both
    trained = tw.estimate(model, *TRAINING, replicas=2)["memory"]["weight_bytes"]
    assert 2 * both <= trained < 2.01 * both  # A step has a few constants of its own.


def in_fresh_process(code, *arguments):
    """Gives the numbers that `code` prints. It can call resident(), in MiB."""
    prelude = textwrap.dedent("""
        import re, sys, numpy as np, tilewright as tw
        def resident(key="VmRSS"):
            return int(re.search(key + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10
        """)
    command = [sys.executable, "-c", prelude + textwrap.dedent(code), *arguments]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return [int(word) for word in subprocess.check_output(command, env=environment).split()]


def chain(layers, width):
    nodes = " ".join(f"t{i + 1} = MatMul(t{i}, w{i})" for i in range(layers))
    return parse(f"g (float[n, {width}] t0) => (float[n, {width}] t{layers}) {{ {nodes} }}")


def test_an_estimate_leaves_the_weights_in_their_file(tmp_path):
    model, size = chain(32, 4096), 4 * 4096 * 4096
    for i in range(32):
        weight = model.graph.initializer.add(name=f"w{i}", data_type=1, dims=[4096, 4096])
        weight.data_location = TensorProto.EXTERNAL
        weight.external_data.add(key="location", value="data")
        weight.external_data.add(key="offset", value=str(i * size))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "data").open("wb") as data:
        data.truncate(32 * size)
    code = """
        before = resident("VmHWM")
        report = tw.estimate(sys.argv[1], dims={"n": 1}, precision="fp16")
        print(report["memory"]["weight_bytes"], resident("VmHWM") - before)"""
    weight_bytes, grown = in_fresh_process(code, tmp_path / "model.onnx")
    assert weight_bytes == 16 * size
    assert grown < 512


@measures_memory
def test_shapes_share_one_copy_of_the_weights(tmp_path):
    weights = {f"w{i}": floats(2048, 2048, seed=i) / 45 for i in range(8)}
    onnx.save(with_weights(chain(8, 2048), **weights), tmp_path / "model.onnx")
    code = """
        session = tw.InferenceSession(sys.argv[1])
        def run(n):
            return session.run(None, {"t0": np.ones((n, 2048), np.float32)})[0]
        first = run(1)
        before = resident()
        for n in range(2, 7):
            run(n)
        assert np.array_equal(run(1), first)
        print(resident() - before)"""
    (grown,) = in_fresh_process(code, tmp_path / "model.onnx")
    assert grown < 128  # What one copy takes.
