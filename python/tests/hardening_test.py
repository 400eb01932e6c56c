"""Absurd models, failing disks, Ctrl-C and awkward paths."""

import multiprocessing
import os
import re
import resource
import signal
import threading
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx import helper, numpy_helper
from onnx_models import floats, ints, parse
from sanitizers import measures_memory
from small_training import assert_same_state, data, network, session

import tilewright as tw

HUGE = 2**35  # Under the limit of elements, but far over any memory.


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


def adding(constant):
    model = parse("g (float[1] x) => (float[?] y) { y = Add(x, w) }")
    sparse = isinstance(constant, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if sparse else model.graph.initializer).append(constant)
    return model


def of_size(nodes, size):
    return parse(f"""g (float[1] x) => (float[?] y) <int64[1] s = {{{size}}}, int64 n = {{{size}}},
        int64 zero = {{0}}, int64 one = {{1}}, int64[2] p = {{0, {size}}}> {{ {nodes} }}""")


def absurd_models():
    for size in (2**31, HUGE, 2**62):
        yield parse(f"g (float[{size}] x) => (float[?] y) {{ y = Relu(x) }}")
        yield parse(f"g (float[{size}, {size}] x) => (float[?, ?] y) {{ y = MatMul(x, x) }}")
        yield adding(onnx.TensorProto(name="w", data_type=1, dims=[size], raw_data=b"1234"))
        for nodes in (
            "y = Expand(x, s)",
            "y = Tile(x, s)",
            "y = Pad(x, p)",
            'y = Resize(x, "", "", s)',
            "r = Range(one, n, one)  m = ReduceMin(r)  y = Reshape(x, m)",
            "e = Expand(x, s)  y = CumSum(e, zero)",
            "e = Expand(x, s)  y, i = TopK(e, s)",
            "w = ConstantOfShape(s)  y = Add(x, w)",
            "r = Range(one, n, one)  w = Cast<to = 1>(r)  y = Add(x, w)",
        ):
            yield of_size(nodes, size)
        values = numpy_helper.from_array(floats(1), "w")
        yield adding(helper.make_sparse_tensor(values, numpy_helper.from_array(ints(0)), [size]))
    yield parse(
        "g (float[32768, 131072] x) => (float[?, ?] y) { t = Transpose(x) y = MatMul(x, t) }"
    )
    yield parse(
        "g (float[1, 8, 65536, 65536] x, float[8, 8, 3, 3] w) => (float y) { y = Conv(x, w) }"
    )
    yield parse(f"""g (float[3, 3, 3, 3] x) => (float y)
        <int64[8] p = {{{", ".join([str(2**24)] * 8)}}}> {{ y = Pad<mode = "reflect">(x, p) }}""")
    yield parse(f"g (float[{', '.join('1' * 1000)}] x) => (float y) {{ y = Relu(x) }}")


@measures_memory
@pytest.mark.parametrize("model", list(absurd_models()))
def test_absurd_sizes_are_refused_within_a_gibibyte(model):
    onnx.save(model, "model.onnx")
    cap = limited(resource.RLIMIT_AS, 1 << 30)
    result = tilewright("run", "model.onnx", "--threads", "2", code=(1, 3), **cap)
    assert "error: " in result.stderr
    assert "out of memory" not in result.stderr


@measures_memory
def test_running_out_of_the_hosts_memory_is_a_clear_error():
    onnx.save(of_size("e = Expand(x, s)  y = Relu(e)", 2**29), "model.onnx")
    cap = limited(resource.RLIMIT_AS, 1 << 30)
    result = tilewright("run", "model.onnx", "--threads", "2", "--target", "n150", code=1, **cap)
    assert re.search("error: .*(out of memory|Cannot allocate memory)", result.stderr)


def test_an_error_deep_in_nested_loops_comes_at_once():
    """Trying each loop twice would import the innermost body 65,536 times."""
    nodes = "v0 = Neg(x) " + " ".join(f"v{i + 1} = Neg(v{i})" for i in range(5000))
    nodes += " y0 = Reshape(v5000, s)"
    for i in range(16):
        nodes = f"""y{i + 1} = Loop(n, "", x) <body = b (int64 i{i}, bool c{i}, float[1] a{i})
            => (bool c{i}, float[?] y{i}) {{ {nodes} }}>"""
    with pytest.raises(tw.Error, match="cannot reshape"):
        tw.estimate(of_size(nodes + " y = Neg(y16)", 3))


def test_no_write_that_fails_loses_a_file():
    onnx.save(network(), "model.onnx")
    np.savez("data.npz", **data(8))
    model = ["model.onnx", "--target", "tiny"]
    train = ["train", *model, "--data", "data.npz", "--batch", "4"]
    model += ["--dim", "batch=4"]
    for command in (
        ["compile", *model, "-o", "out/file"],
        ["estimate", *model, "--report", "out/file"],
        ["estimate", *model, "--trace", "out/file"],
        ["estimate", *model, "--dump-ir", "out"],
        ["run", *model, "--output", "out"],
        ["sweep", *model, "--vary", "tiles=4,8", "--csv", "out/file"],
        [*train, "--checkpoint", "out/checkpoint", "--resume", "--epochs", "1"],
        [*train, "--export", "out/file"],
    ):
        tilewright(*command)
        before = {path: path.read_bytes() for path in Path("out").iterdir()}
        if "--resume" in command:
            command[-1] = "2"
        result = tilewright(*command, code=1, **limited(resource.RLIMIT_FSIZE, 64))
        assert "cannot write" in result.stderr
        assert {path: path.read_bytes() for path in Path("out").iterdir()} == before
        for path in before:
            path.unlink()


def test_no_result_replaces_what_was_read():
    onnx.save(network(), "m.onnx", save_as_external_data=True, location="w", size_threshold=200)
    Path("chip").write_text(str(tw.target("tiny")))
    np.save("x.npy", data(4)["x"])
    Path("link").symlink_to("m.onnx")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    options = {"target": "chip", "dims": {"batch": 4}}
    running = tw.InferenceSession("m.onnx", **options)
    training = tw.TrainingSession("m.onnx", tw.CrossEntropy("logits"), tw.SGD(lr=1), **options)
    for path in before:
        flags = ["--target", "chip", "--input", "x.npy", "--report", path]
        assert "a file of its own" in tilewright("run", "m.onnx", *flags, code=1).stderr
    for write in (
        lambda path: tw.compile("m.onnx", path, **options),
        lambda path: tw.estimate("m.onnx", trace=path, **options),
        lambda path: tw.compare("m.onnx", report=path, **options),
        lambda path: tw.sweep("m.onnx", {"tiles": [4]}, csv=path, **options),
        running.write_report,
        running.write_trace,
        training.write_report,
        training.save_checkpoint,
    ):
        for path in ("m.onnx", "w", "chip", "link"):
            with pytest.raises(tw.Error, match="a file of its own"):
                write(path)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_session_works_and_ends_in_the_child_of_a_fork():
    model = parse("g (float[64, 512] x) => (float[64, 512] y) { y = Tanh(x) }")
    sessions = [tw.InferenceSession(model, threads=2)]
    feeds = {"x": floats(64, 512)}
    expected = sessions[0].run(None, feeds)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_equal(sessions.pop().run(None, feeds), expected)
    )
    child.start()
    child.join()
    assert child.exitcode == 0


def interrupted(call, after=0.3):
    """The thread that presses Ctrl-C can run only if `call` releases the interpreter's lock."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        call()
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize("options", [{}, {"backend": "host"}, {"chips": 2}])
def test_ctrl_c_ends_a_run_of_days_and_the_session_goes_on(options):
    model = parse("""g (float[4] x, int64 n) => (float[4] y) {
        m = MatMul(x, x)  s = Add(m, x)  e = Softmax(s)
        y = Loop(n, "", e) <body = outer (int64 i, bool c, float[4] a) => (bool c2, float[4] b) {
            c2 = Identity(c)
            b = Loop(n, "", a) <body = in (int64 j, bool d, float[4] p) => (bool d2, float[4] q) {
                d2 = Identity(d)  q = Neg(p) }> }> }""")
    one = tw.InferenceSession(model, target="tiny", **options)
    x = np.zeros(4, np.float32)
    interrupted(lambda: one.run(None, {"x": x, "n": np.array(10**6)}))
    np.testing.assert_array_equal(one.run(None, {"x": x, "n": np.array(3)})[0], x - 0.25)


@pytest.mark.parametrize(
    "node",
    [
        "MatMul(image, image)",
        "Conv(image, kernel)",
        "MaxPool<kernel_shape = [4000, 4000]>(image)",
    ],
)
def test_ctrl_c_ends_one_op_of_minutes_on_the_host(node):
    model = parse(f"""g (float[1] x) => (float[?, ?, ?, ?] y)
        <int64[4] a = {{1, 1, 8000, 8000}}, int64[4] b = {{1, 1, 2000, 2000}}> {{
        image = Expand(x, a)  kernel = Expand(x, b)  y = {node} }}""")
    one = tw.InferenceSession(model, backend="host")
    interrupted(lambda: one.run(None, {"x": floats(1)}), after=1.5)


@pytest.mark.parametrize("replicas", [1, 2])
def test_ctrl_c_undoes_a_training_step(replicas):
    steps = 10**6
    options = {"batches_per_step": steps, "replicas": replicas, "dims": {"batch": 1}}
    one, untouched = session(**options), session(**options)
    feeds = data(steps * replicas)
    interrupted(lambda: one.step(feeds))
    assert_same_state(one, untouched)


def test_paths_may_hold_spaces_and_any_letters():
    root = Path("mes modèles 模型")
    root.mkdir()
    model, target, saved = root / "ré seau.onnx", root / "ma puce é.txtpb", root / "tout prêt"
    onnx.save(network(), model, save_as_external_data=True, location="poids é", size_threshold=200)
    text = "\ufeff# puce préférée\n" + tilewright("targets", "tiny").stdout
    target.write_bytes(text.replace("\n", "  # é\r\n").encode())
    np.savez(root / "don nées.npz", **data(8))
    common = [model, "--target", target, "--cache", root / "ça che"]
    written = [root / name for name in ("état", "fini é.onnx", "r é.html")]
    tilewright(
        *("train", *common, "--data", root / "don nées.npz", "--batch", "4"),
        *("--checkpoint", written[0], "--export", written[1], "--report", written[2]),
    )
    assert all(path.exists() for path in written)
    trained = tw.estimate(written[1], target=target, dims={"batch": 4})
    assert trained["cycles"] == tw.estimate(written[1], target="tiny", dims={"batch": 4})["cycles"]
    tilewright("compile", written[1], "--target", target, "--dim", "batch=4", "-o", saved)
    tilewright("run", saved, "--output", root / "sor tie")
    assert np.load(root / "sor tie/logits.npy").shape == (4, 4)
