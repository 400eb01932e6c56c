"""The tilewright command, as a user meets it."""

import functools
import json
import os

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx import numpy_helper
from onnx_models import floats, one_node, parse, with_weights

import tilewright as tw


@pytest.fixture
def cli(tmp_path):
    """Runs the command as `bazel run` does, for a user whose folder holds model.onnx."""
    model = parse("g (float[batch, 3] x) => (float[batch, 3] y) { [relu] y = Relu(x) }")
    onnx.save(model, tmp_path / "model.onnx")

    return functools.partial(
        tilewright, env={**os.environ, "BUILD_WORKING_DIRECTORY": str(tmp_path)}
    )


def test_run_prints_one_screen_and_says_that_inputs_are_random(cli):
    result = cli("run", "--dim", "batch=4", "model.onnx", "--check", "--checked")
    assert 'random values, from seed 0, for "x"' in result.stderr
    for part in (
        "Fits         yes",
        "Worst tile",
        "Latency",
        "exchange",
        "Utilisation",
        '"relu" (Relu)',
    ):
        assert part in result.stdout
    assert "Matches the host backend" in result.stdout
    assert len(result.stdout.splitlines()) <= 24


def test_the_command_and_the_package_have_one_version(cli):
    assert cli("--version").stdout.split() == [tw.__version__]


def test_json_is_the_python_report(cli, tmp_path):
    expected = tw.estimate(tmp_path / "model.onnx", shapes={"x": (7, 3)}, target="mk1")
    for command in (["estimate"], ["run", "--check"]):
        report = json.loads(
            cli(*command, "model.onnx", "--shape", "x=7,3", "--target", "mk1", "--json").stdout
        )
        assert report | {"compile_seconds": 0} == expected | {"compile_seconds": 0}


@pytest.mark.parametrize("argument", ["x=a=1.npy", "a=1.npy", "x=b.npz", "b.npz", "x=c.pb"])
def test_inputs_and_outputs_are_files(cli, tmp_path, argument):
    x = floats(2, 3)
    np.save(tmp_path / "a=1.npy", np.asfortranarray(x).astype(">f4"))
    np.savez_compressed(tmp_path / "b.npz", x=x)
    onnx.save_tensor(numpy_helper.from_array(x), tmp_path / "c.pb")
    cli("run", "model.onnx", "--input", argument, "--output", "new folder")
    np.testing.assert_array_equal(np.load(tmp_path / "new folder/y.npy"), np.maximum(x, 0))


def test_an_input_binds_a_shared_dimension_and_comes_before_the_flags(cli, tmp_path):
    model = parse("g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    onnx.save(model, tmp_path / "two.onnx")
    np.savez(tmp_path / "b.npz", b=floats(5))
    run = ["run", "two.onnx", "--target", "tiny", "--input"]
    assert "f32[5]" in cli(*run, "b.npz", "--output", "out").stderr
    assert 'no array "a"' in cli(*run, "a=b.npz", code=1).stderr
    assert "f32[5] as in its file, not f32[2]" in cli(*run, "b.npz", "--shape", "b=2").stderr


def test_an_outputs_name_cannot_leave_the_folder(cli, tmp_path):
    model, _ = one_node("Neg", 18, [floats(2)])
    model.graph.node[0].output[0] = model.graph.output[0].name = "../é:0"
    onnx.save(model, tmp_path / "odd.onnx")
    cli("run", "odd.onnx", "--output", "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["%2E.%2F%C3%A9%3A0.npy"]


def test_a_printed_preset_can_be_edited_and_used(cli, tmp_path):
    assert [line.split()[0] for line in cli("targets").stdout.splitlines()[1:]] == [
        "mk1", "mk2", "bow", "c600", "tiny", "n150", "n300", "p150", "systolic",
    ]  # fmt: skip
    (tmp_path / "chip.txtpb").write_text(cli("targets", "mk2").stdout.replace("1472", "7"))
    report = cli("estimate", "model.onnx", "--dim", "batch=1", "--target", "chip.txtpb", "--json")
    assert json.loads(report.stdout)["tiles"] == 7


@pytest.mark.parametrize("command", [["estimate"], ["run", "--output", "out"]])
def test_a_model_that_does_not_fit_exits_3_without_running(cli, tmp_path, command):
    result = cli(
        *command,
        "model.onnx",
        "--dim",
        "batch=1000000",
        "--target",
        "tiny",
        "--memory",
        "on_chip",
        code=3,
    )
    assert "NO, by" in result.stdout
    assert 'activation  "relu"' in result.stdout
    assert "error: the model does not fit: tile 0 needs 1.4 MiB of 624 KiB" in result.stderr
    assert not (tmp_path / "out").exists()


def test_plan_prints_each_product_and_takes_a_pin(cli):
    layer = ["conv", "--in-channels", "16", "--out-channels", "8", "--field", "9,9"]
    text = cli("plan", *layer, "--kernel", "3,3", "--training", "--precision", "fp16").stdout
    assert all(f'"{name}": ' in text for name in ("forward", "input gradient", "weight gradient"))
    layer = ["matmul", "-m", "8", "-k", "8", "-n", "8"]
    report = json.loads(cli("plan", *layer, "--plan", "forward:dot batch=4", "--json").stdout)
    assert (report["macs"], report["plans"][0]["plan"]) == (512, "dot batch=4")
    assert "NAME:PLAN" in cli("plan", *layer, "--plan", "dot", code=2).stderr


def test_the_ir_is_dumped_after_each_pass(cli, tmp_path):
    cli("estimate", "model.onnx", "--dim", "batch=1", "--dump-ir", "ir")
    dumps = sorted((tmp_path / "ir").iterdir())
    assert dumps[0].name == "00-input.ir"
    assert 'expr={max($0:f32, 0:f32)} : f32[1,3] from "relu" "Relu"' in dumps[-1].read_text()
    assert "= exchange(" in (tmp_path / "ir/chip0-program.txt").read_text()


def test_the_dump_says_who_chose_each_layout(cli, tmp_path):
    model = parse("""g (int64[4] ids) => (float[4, 64] y) {
        [embed] h = Gather(w, ids) t = Transpose(w) [head] y = MatMul(h, t) }""")
    onnx.save(with_weights(model, w=floats(64, 32)), tmp_path / "tied.onnx")
    cli("estimate", "tied.onnx", "--dump-ir", "ir")
    log = (tmp_path / "ir/chip0-lowering.txt").read_text()
    assert 'as the weights of node "head" (MatMul), rather than the table of node "embed"' in log
    assert log.index('gather of node "embed"') < log.index('matmul of node "head"')


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["run", "absent.onnx"], 1, '"absent.onnx": No such file'),
        (["run", "cut.onnx"], 1, "cut"),
        (["run", "text.onnx"], 1, "not an ONNX model"),
        (["run", "unknown.onnx"], 1, "1 x Frobnicate"),
        (["run", "model.onnx"], 1, '"batch" is open'),
        (["run", "model.onnx", "--input", "z=wide.npy"], 1, 'no input "z"'),
        (
            ["run", "model.onnx", "--input", "x=wide.npy"],
            1,
            "is given f32[1,4], but the model takes",
        ),
        (["run", "model.onnx", "--input", "x=absent.npy"], 1, "No such file"),
        (["run", "model.onnx", "--target", "text.onnx"], 1, 'target "text.onnx": line 1'),
        (["targets", "mk9"], 1, 'no preset "mk9"'),
        (["run", "model.onnx", "--dim", "batch"], 2, "expected NAME=4"),
        (["run", "model.onnx", "--threads", "0"], 2, "--threads"),
        (["run"], 2, "MODEL is required"),
        (["run", "model.onnx", "--dim", "batch=1", "--dim", "batch=2"], 2, "given twice"),
        (["frob", "model.onnx"], 2, 'no command "frob"'),
        ([], 2, "subcommand"),
    ],
)
def test_an_error_names_its_cause(cli, tmp_path, arguments, code, message):
    (tmp_path / "cut.onnx").write_bytes((tmp_path / "model.onnx").read_bytes()[:30])
    (tmp_path / "text.onnx").write_text("Dear reader,\n")
    onnx.save(one_node("Frobnicate", 18, [floats(2)])[0], tmp_path / "unknown.onnx")
    np.save(tmp_path / "wide.npy", floats(1, 4))
    result = cli(*arguments, code=code)
    assert message in result.stderr
    assert result.stdout == ""


def test_precision_runs_checks_and_compares(cli, tmp_path):
    model, feeds = one_node("MatMul", 18, [floats(4, 64) * 100, floats(64, 8) * 100])
    onnx.save(model, tmp_path / "big.onnx")
    np.save(tmp_path / "x.npy", feeds["x0"])
    for precision in ("fp16", "fp8"):
        flags = ["--precision", precision, "--target", "c600", "--inter-tile-partials", "fp16"]
        assert "Matches the host backend" in cli("run", "big.onnx", "--check", *flags).stdout
    table = cli("compare", "big.onnx", "--precision", "fp16", "--input", "x.npy").stdout
    assert 'The first layer to go wrong is "the node" (MatMul)' in table
    found = json.loads(cli("compare", "big.onnx", "--input", "x.npy", "--json").stdout)
    assert found == tw.compare(model, feeds)
    assert '"c600"' in cli("compare", "big.onnx", "--precision", "fp8", code=1).stderr
    cli("run", "big.onnx", "--precision", "fp4", code=2)
