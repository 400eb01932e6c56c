"""A user's program for the Python package and the command of the first release. Never edit it."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import tilewright as tw

COMMAND = Path("cli/tilewright").absolute()
MODEL = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
    g (float[batch, 2] x) => (float[batch, 1] y)
    <float[2, 2] u = {1, 2, 3, 4}, float[2, 1] v = {1, -1}> {
    [first] h = MatMul(x, u) [second] y = MatMul(h, v) }""")
FEEDS = {"x": np.float32([[1, 2]])}
DATA = FEEDS | {"targets": np.float32([[0]])}
TINY = {"target": "tiny", "dims": {"batch": 1}}


def test_a_session_with_every_option(tmp_path):
    session = tw.InferenceSession(
        MODEL.SerializeToString(),
        target=tw.target("tiny", tiles=8),
        shapes={"x": [1, 2]},
        precision="fp16",
        fp8_format="hybrid",
        partials="fp32",
        inter_tile_partials="fp32",
        inter_chip_partials="fp32",
        threads=2,
        checked=True,
        backend="simulator",
        cache=tmp_path / "cache",
        cache_bytes=2**20,
        dump_ir=tmp_path / "ir",
        memory="on_chip",
        chips=2,
        stages=["second"],
        planning="neighbours",
        plans={},
        temporary_bytes=4096,
    )
    assert session.get_inputs() == [tw.NodeArg("x", "tensor(float)", ["batch", 2])]
    assert session.run(["y"], FEEDS)[0].tolist() == [[-3]]
    assert [stage["first_layer"] for stage in session.report()["stages"]] == ["first", "second"]
    session.write_report(tmp_path / "page.html")
    session.write_trace(tmp_path / "trace.json")
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_the_keys_of_the_report():
    report = tw.estimate(MODEL, **TINY)
    for part, keys in (
        (report, "fits seconds compile_seconds from_cache target tiles macs utilisation host_ops"),
        (report, "host_op_reasons specialised_on stages micro_batches decisions remedies warnings"),
        (report["cycles"], "total compute exchange sync chip_link host remote"),
        (report["memory"], "tile_bytes peak_tile_bytes worst_tile peak_layer constant_bytes"),
        (report["memory"], "state_bytes activation_bytes temporary_bytes code_bytes gap_bytes"),
        (report["memory"], "fragmentation largest data_bytes remote_bytes"),
        (report["layers"][0], "name op cycles macs utilisation bound exchanged_bytes"),
        (report["plans"][0], "name plan cycles estimated_cycles temporary_bytes"),
    ):
        assert set(keys.split()) <= set(part)
    assert report["macs"] == 6


def test_an_executable_and_the_onnx_backend(tmp_path):
    assert tw.compile(MODEL, tmp_path / "m.twx", **TINY)["fits"]
    assert tw.InferenceSession(tmp_path / "m.twx").run(None, FEEDS)[0].tolist() == [[-3]]
    assert tw.onnx_backend.run_model(MODEL, [FEEDS["x"]])[0].tolist() == [[-3]]


def test_training(tmp_path):
    loss, optimizer = tw.MeanSquaredError("y"), tw.SGD(lr=0.125, momentum=tw.Const(0))
    assert tw.estimate(MODEL, loss, optimizer, **TINY)["fits"]
    anchors = {tw.grad("v"): tw.Final(), "y": tw.All(), "h": tw.Sum()}
    trainer = tw.TrainingSession(
        MODEL, loss=loss, optimizer=optimizer, anchors=anchors, frozen=["u"], seed=7, **TINY
    )
    trainer.save_checkpoint(tmp_path / "run.ckpt")
    result = trainer.step(DATA)
    assert (result["loss"], result[tw.grad("v")].ravel().tolist()) == (9, [-42, -60])
    assert trainer.weights()["v"].tolist() == [[6.25], [6.5]]
    assert (trainer.updates, trainer.skipped_updates, trainer.seed, tw.rank()) == (1, 0, 7, 0)
    trainer.set_optimizer(tw.SGD(lr=0.5, momentum=tw.Const(0)))
    trainer.load_checkpoint(tmp_path / "run.ckpt")
    trainer.export_onnx(tmp_path / "trained.onnx")
    assert tw.InferenceSession(tmp_path / "trained.onnx").run(None, FEEDS)[0].tolist() == [[-3]]


@pytest.mark.parametrize(
    "kind", [tw.Adam, tw.AdamW, tw.AdaMax, tw.AdaGrad, tw.RMSProp, tw.AdaDelta, tw.Lamb]
)
def test_each_optimizer_lowers_the_loss(kind):
    trainer = tw.TrainingSession(MODEL, tw.MeanSquaredError("y"), kind(lr=1e-3), **TINY)
    assert trainer.step(DATA)["loss"] > trainer.step(DATA)["loss"]


def test_errors():
    chip = tw.target("tiny", tile_bytes=32768)
    with pytest.raises(tw.DoesNotFit) as error:
        tw.InferenceSession(MODEL, target=chip, dims={"batch": 2**20}, memory="on_chip")
    assert not error.value.report["fits"]
    assert isinstance(error.value, tw.Error)


def test_plans_comparisons_and_sweeps():
    assert tw.plan_matmul(8, 8, 8, target="tiny")["macs"] == 512
    assert tw.compare(MODEL, FEEDS, precision="fp16", target="tiny")["layers"]
    assert len(tw.sweep(MODEL, {"tiles": [8, 16]}, **TINY)) == 2


def test_the_command(tmp_path):
    def tilewright(words):
        done = subprocess.run(
            [COMMAND, *words.split()], cwd=tmp_path, capture_output=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    onnx.save(MODEL, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", FEEDS["x"])
    np.savez(tmp_path / "data.npz", **DATA)
    (tmp_path / "chip.txtpb").write_bytes(tilewright("targets tiny"))
    common = "m.onnx --target chip.txtpb --dim batch=1"
    (tmp_path / "a.json").write_bytes(tilewright(f"estimate {common} --precision fp16 --json"))
    assert json.loads((tmp_path / "a.json").read_text())["macs"] == 6
    tilewright("diff a.json a.json")
    tilewright(f"compile {common} -o m.twx")
    tilewright("run m.twx --input x=x.npy --output out --report page.html")
    assert np.load(tmp_path / "out/y.npy").tolist() == [[-3]]
    tilewright(f"compare {common} --input x=x.npy")
    tilewright(f"sweep {common} --vary tiles=8,16 --csv rows.csv")
    tilewright(f"train {common} --data data.npz --loss mse --labels targets --lr 0.001 --epochs 1")
