"""The Python API, as a user meets it."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx_models import floats, ints, one_node, parse

import tilewright as tw

TWO_OUTPUTS = parse(
    "g (float[batch, 3] x) => (float[batch, 3] y, float[batch, 3] z) { y = Relu(x) z = Neg(x) }"
)


def matmul(m=64, k=256, n=128, dtype=np.float32):
    return one_node("MatMul", 18, [floats(m, k).astype(dtype), floats(k, n).astype(dtype)])


def test_a_model_may_be_a_path_bytes_or_a_proto(tmp_path):
    path = tmp_path / "my módel.onnx"
    onnx.save(TWO_OUTPUTS, path)
    x = floats(2, 3)
    for model in (path, str(path), path.read_bytes(), TWO_OUTPUTS):
        session = tw.InferenceSession(model)
        assert session.get_inputs() == [tw.NodeArg("x", "tensor(float)", ["batch", 3])]
        assert [output.name for output in session.get_outputs()] == ["y", "z"]
        np.testing.assert_array_equal(session.run(["z", "y"], {"x": x}), [-x, np.maximum(x, 0)])


def test_each_shape_compiles_once():
    session = tw.InferenceSession(TWO_OUTPUTS)
    reports = []
    for batch in (2, 5000, 2, 0):
        assert session.run(None, {"x": floats(batch, 3)})[0].shape == (batch, 3)
        reports.append(session.report())
    assert reports[0] == reports[2]  # compile_seconds too.
    assert reports[1]["cycles"]["total"] > reports[0]["cycles"]["total"]


def test_an_input_that_decides_a_shape_is_specialised_on_and_reported():
    model = parse("g (float[6] x, int64[2] shape) => (float[a, b] y) { y = Reshape(x, shape) }")
    session = tw.InferenceSession(model)
    for shape in ((2, 3), (3, 2), (2, 3)):
        assert session.run(None, {"x": floats(6), "shape": ints(*shape)})[0].shape == shape
    assert session.report()["specialised_on"] == ["shape"]
    with pytest.raises(tw.Error, match='value of the input "shape"'):
        tw.estimate(model)
    assert tw.estimate(model, feeds={"shape": ints(1, 6)})["fits"]


def test_the_report_has_its_keys_and_equals_the_estimate():
    model, feeds = matmul()
    session = tw.InferenceSession(model)
    session.run(None, feeds)
    report, estimate = session.report(), tw.estimate(model)
    assert report.pop("compile_seconds") > 0 < estimate.pop("compile_seconds")
    assert report == estimate
    cycles = report["cycles"]
    assert cycles["total"] == sum(
        cycles[key] for key in ("compute", "exchange", "sync", "chip_link", "host")
    )
    assert report["seconds"] == pytest.approx(cycles["total"] / 1.325e9)
    assert report["fits"] is True
    assert 0 < report["memory"]["peak_tile_bytes"] < report["memory"]["tile_bytes"] == 638976
    assert 0 <= report["memory"]["worst_tile"] < 1472
    assert report["host_ops"] == report["decisions"] == []
    (layer,) = (layer for layer in report["layers"] if layer["op"] == "MatMul")
    assert (layer["name"], layer["macs"]) == ("the node", 64 * 256 * 128)
    assert layer["utilisation"] == pytest.approx(layer["macs"] / (layer["cycles"] * 1472 * 16))


def test_a_model_that_does_not_fit_raises_with_the_report():
    model, _ = matmul(k=1024, n=512)
    small = tw.target("mk2", tiles=4, tile_bytes=262144)
    assert (small.name, small.tiles, small.tile_bytes) == ("mk2", 4, 262144)
    with pytest.raises(tw.DoesNotFit, match=r"tile \d needs .* of 256 KiB, .* too much") as caught:
        tw.InferenceSession(model, target=small, memory="on_chip")
    report = pickle.loads(pickle.dumps(caught.value)).report
    assert not report["fits"]
    assert report["memory"]["largest"][0] == {
        "name": "the node",
        "kind": "constant",
        "bytes": 524288,
    }
    assert tw.estimate(model, target=small, memory="on_chip")["memory"] == report["memory"]


def test_a_target_survives_a_trip_through_a_file(tmp_path):
    target = tw.target("tiny", name="mine", clock_hz=2e9, matrix_modes=[])
    (tmp_path / "chip.txtpb").write_text(str(target))
    assert str(tw.target(tmp_path / "chip.txtpb")) == str(target)
    model, feeds = matmul()
    (result,) = tw.InferenceSession(model, target=tmp_path / "chip.txtpb").run(None, feeds)
    np.testing.assert_allclose(result, feeds["x0"] @ floats(256, 128), atol=256 * 2**-20)


def test_partials_change_the_cycles_or_warn():
    half, _ = matmul(512, 512, 512, np.float16)
    assert (
        tw.estimate(half, partials="fp16")["cycles"]["compute"]
        < tw.estimate(half)["cycles"]["compute"]
    )
    assert tw.estimate(matmul()[0], partials="fp16")["warnings"] == [
        "partials is f16, but products of f32 sum in f32 instead"
    ]
    with pytest.raises(
        tw.Error, match=r'"the node" .* no bf16 arithmetic. Presets that do: "tiny"'
    ):
        tw.estimate(matmul(dtype=ml_dtypes.bfloat16)[0])


def test_ops_of_data_dependent_size_run_on_the_host_between_segments():
    model = parse(
        "g (float[5] x) => (int64[1, n] y) { r = Relu(x) [find] at = NonZero(r) y = Add(at, at) }"
    )
    session = tw.InferenceSession(model)
    assert session.run(None, {"x": np.float32([1, -1, 2, 0, 3])})[0].tolist() == [[0, 4, 8]]
    assert session.run(None, {"x": -np.ones(5, np.float32)})[0].shape == (1, 0)
    for report in (session.report(), tw.estimate(model)):
        assert report["host_ops"] == ["find"]
        assert report["host_op_reasons"] == ["the size of its result depends on the data"]


def test_a_loop_is_timed_by_the_trips_that_it_took():
    model = parse("""g (float x) => (float y) <bool go = {1}, float limit = {100}> {
        y = Loop("", go, x) <body = b (int64 i, bool c, float v) => (bool more, float w) {
            w = Add(v, v) more = Less(w, limit) }> }""")
    session = tw.InferenceSession(model)
    cycles = []
    for x in (64, 32, 16):
        assert session.run(None, {"x": np.float32(x)})[0] == 128
        cycles.append(session.report()["cycles"]["total"])
    assert cycles[2] - cycles[1] == cycles[1] - cycles[0] > 0
    assert session.report()["specialised_on"] == []


def test_an_index_out_of_range_names_the_node_and_the_session_goes_on():
    model = parse(
        "g (float[900, 4] t, int64[2] i) => (float[2, 4] y) { [lookup] y = Gather(t, i) }"
    )
    session = tw.InferenceSession(model)
    table = floats(900, 4)
    with pytest.raises(tw.Error, match=r'"lookup" \(Gather\): index 900 is out of range'):
        session.run(None, {"t": table, "i": ints(0, 900)})
    np.testing.assert_array_equal(
        session.run(None, {"t": table, "i": ints(-900, 899)})[0], table[[0, -1]]
    )


def test_threads_share_a_session():
    session = tw.InferenceSession(TWO_OUTPUTS)
    inputs = [floats(1 + i % 3, 3, seed=i) for i in range(24)]
    with ThreadPoolExecutor(4) as pool:
        for x, (z,) in zip(
            inputs, pool.map(lambda x: session.run(["z"], {"x": x}), inputs), strict=True
        ):
            np.testing.assert_array_equal(z, -x)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, r'"x", f32\[batch,3\], is not fed'),
        ({"X": floats(1, 3)}, r'no input "X". It takes "x"'),
        ({"x": np.zeros((1, 3))}, r"is given f64\[1,3\], but the model takes f32\[batch,3\]"),
        ({"x": floats(3)}, r"is given f32\[3\], but"),
        ({"x": np.array(["a"])}, "an array of <U1"),
        ({"x": [[1], [1, 2]]}, "is not an array"),
        ([floats(1, 3)], "must be a dict"),
    ],
)
def test_a_wrong_feed_is_named(feeds, message):
    with pytest.raises(tw.Error, match=message):
        tw.InferenceSession(TWO_OUTPUTS).run(None, feeds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r'"batch" is open. Give its size'),
        ({"dims": {"bach": 1}}, r'no open dimension "bach". It has "batch"'),
        ({"dims": {"batch": -1}}, "whole number"),
        ({"dims": {"batch": 2**50}}, "over the limit"),
        ({"shapes": {"x": (1, 4)}}, r"is given f32\[1,4\]"),
        ({"target": "mk9"}, "neither a file nor one of the presets"),
        ({"threads": 0}, "threads must be"),
        ({"backend": "gpu"}, "Supported: 'simulator', 'host'"),
        ({"tiles": 4}, "no option 'tiles'"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(tw.Error, match=message):
        tw.estimate(TWO_OUTPUTS, **options)


def test_output_names_may_come_from_any_iterable():
    model = parse("g (float[2] x) => (float[2] a, float[2] b) { a = Neg(x)  b = Abs(x) }")
    session, feeds = tw.InferenceSession(model, target="tiny"), {"x": floats(2)}
    for names in (iter("ba"), np.array(["b", "a"])):
        np.testing.assert_equal(session.run(names, feeds), [abs(feeds["x"]), -feeds["x"]])
    for mistake, message in [
        (lambda: session.run("a", feeds), "a list of names"),
        (lambda: tw.compare(model, feeds["x"]), "must be a dict"),
        (lambda: tw.estimate(model, feeds=feeds["x"]), "must be a dict"),
        (lambda: tw.estimate(model, dump_ir=True), "a folder's path"),
        (lambda: tw.sweep(model, {"target": [tw.target()]}), "a preset or a file"),
    ]:
        with pytest.raises(tw.Error, match=message):
            mistake()


def test_a_target_is_a_value():
    target = tw.target("tiny", tiles=7)
    assert {pickle.loads(pickle.dumps(target)), copy.deepcopy(target)} == {target}
    assert target not in (tw.target("tiny"), "tiny")
