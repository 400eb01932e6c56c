"""Every option against every entry point: it is checked first, and then it counts."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from command import tilewright
from onnx_models import floats, parse, with_weights

import tilewright as tw
from tilewright import _core
from tilewright._options import Options


def network():
    model = parse("""g (float[batch, 64] x) => (float[batch, 64] y) {
        a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w) }""")
    return with_weights(model, **{name: floats(64, 64, seed=i) / 8 for i, name in enumerate("uvw")})


FEEDS = {"x": floats(4, 64)}
LOSS = {"loss": tw.CrossEntropy("y"), "optimizer": tw.SGD(lr=0.1)}
BASE = {"target": "tiny", "dims": {"batch": 4}, "precision": "fp16"}


def run(**options):
    session = tw.InferenceSession(network(), **options)
    return (
        session.report()
        if options.get("shapes")
        else (session.run(None, FEEDS), session.report())[1]
    )


def compare(**options):
    result = tw.compare(network(), **options)
    return {key: result[key] for key in ("target", "precision", "layers", "warnings")}


def layer(plan, sizes):
    return lambda dims=None, **options: plan(
        **sizes, **options, dims=None if dims == BASE["dims"] else dims
    )


ENTRY_POINTS = {
    "session": run,
    "estimate": lambda **options: tw.estimate(network(), **options),
    "compile": lambda **options: tw.compile(network(), "result", **options),
    "compare": compare,
    "sweep": lambda **options: tw.sweep(network(), {"tiles": [16]}, csv="result", **options)[0],
    "train": lambda **options: tw.TrainingSession(network(), **LOSS, **options).report(),
    "estimate training": lambda **options: tw.estimate(network(), **LOSS, **options),
    "plan_matmul": layer(tw.plan_matmul, {"m": 4, "k": 64, "n": 64}),
    "plan_conv": layer(tw.plan_conv, {"in_channels": 64, "out_channels": 64, "field": 2}),
}
EACH_ENTRY_POINT = pytest.mark.parametrize("entry", ENTRY_POINTS)

BAD = {
    "target": "absent",
    "chips": 5000,
    "stages": "b",
    "precision": "fp64",
    "fp8_format": "e3m4",
    "partials": "fp8",
    "inter_tile_partials": 16,
    "inter_chip_partials": "int8",
    "dims": {"batch": -1},
    "shapes": {"x": 4},
    "planning": "best",
    "plans": ["a"],
    "temporary_bytes": -1,
    "threads": 5000,
    "checked": "no",
    "memory": "off_chip",
    "backend": "gpu",
    "dump_ir": 3,
    "cache": 3,
    "cache_bytes": -1,
    "seed": -1,
    "weight_inputs": "x",
    "io_tiles": 3,
    "weights": "int3",
    "group_size": 0,
    "fixed_scales": "yes",
    "calibration": 3,
    "passes": 9,
    "parallel": "data",
    "shards": 0,
    "what_if": "yes",
}


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tables_have_every_option():
    assert BAD.keys() == {"target", "calibration", *(row.name for row in _core.option_table())}
    assert BAD.keys() == Options.__annotations__.keys()
    assert BAD.keys() == CHANGES.keys() | HOW_TO_WORK


@EACH_ENTRY_POINT
@pytest.mark.parametrize("name", BAD)
def test_a_bad_value_is_refused_by_name_before_anything_is_written(entry, name):
    Path("result").write_text("old")
    with pytest.raises(tw.Error, match=name):
        ENTRY_POINTS[entry](**BASE | {"cache": "kept", name: BAD[name]})
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"result": "old"}


# Each option's value, and what else it needs to make a difference.
SMALL = tw.target("tiny", tile_bytes=1024, remote_bytes=2**20)
CHANGES = {
    "target": ("c600", {}),
    "chips": (9, {}),
    "stages": (["absent"], {}),
    "precision": ("bf16", {"partials": "fp16"}),
    "fp8_format": ("e5m2", {"precision": "fp8"}),
    "partials": ("fp16", {"precision": "fp32"}),
    "inter_tile_partials": ("fp16", {"precision": "fp32"}),
    "inter_chip_partials": ("fp16", {"precision": "fp32"}),
    "dims": ({"batch": 8}, {}),
    "shapes": ({"x": (8, 64)}, {}),
    "plans": ({"absent": "matrix"}, {}),
    "backend": ("host", {}),
    "dump_ir": ("dumps", {}),
    "cache": ("kept", {}),
    "weights": ("int4", {}),
    "shards": (2, {}),
}
# These change no result, or only that of some models. Other files test them.
HOW_TO_WORK = {
    "threads",
    "checked",
    "cache_bytes",
    "seed",
    "planning",
    "temporary_bytes",
    "memory",
    "weight_inputs",
    "io_tiles",
    "group_size",
    "fixed_scales",
    "calibration",
    "passes",
    "parallel",
    "what_if",
}
# The pairs that docs/api.md lists as having no effect, or whose effect a row of a sweep can't show.
NO_EFFECT = {
    "cache": "plan_.*",
    "fp8_format": "session|.*estimate.*|compile|sweep|train|plan_.*",
    "precision": "sweep",
    "partials": "sweep",
    "inter_tile_partials": "sweep",
    "inter_chip_partials": "sweep",
    "dims": "session",
}


@EACH_ENTRY_POINT
@pytest.mark.parametrize("name", CHANGES)
@pytest.mark.filterwarnings("ignore")
def test_an_option_changes_the_outcome_or_is_refused(entry, name):
    def outcome(**options):
        try:
            result = ENTRY_POINTS[entry](**BASE | needs | options)
        except tw.Error as error:
            return str(error)
        result.pop("compile_seconds", None)
        return result, sorted(path.name for path in Path().iterdir())

    value, needs = CHANGES[name]
    plain = outcome()
    assert not isinstance(plain, str)
    if not re.fullmatch(NO_EFFECT.get(name, ""), entry):
        assert outcome(**{name: value}) != plain


def test_compare_takes_the_chips_that_a_model_needs():
    options = {"target": tw.target("tiny", tiles=1, tile_bytes=36 << 10), "memory": "on_chip"}
    with pytest.raises(tw.DoesNotFit):
        tw.compare(network(), FEEDS, **options)
    assert 0 < tw.compare(network(), FEEDS, chips=3, **options)["outputs"][0]["error"] < 0.01


def test_a_segment_takes_only_the_chips_that_it_can_use(tmp_path):
    model = network()
    model.graph.node.extend(parse("g () => () { at = NonZero(y) z = Neg(at) }").graph.node)
    model.graph.output[0].CopyFrom(onnx.helper.make_empty_tensor_value_info("z"))
    expected = tw.InferenceSession(model).run(None, FEEDS)
    for options in ({"chips": 2}, {"stages": ["b"]}):
        session = tw.InferenceSession(model, **options)
        np.testing.assert_array_equal(session.run(None, FEEDS), expected)
        assert session.report()["chips"] == 2
        session.write_report("page.html")
        session.write_trace("trace.json")
    with pytest.raises(tw.Error, match=r'start at "bb".* Did you mean "b"'):
        tw.estimate(model, feeds=FEEDS, stages=["bb"])


COMMANDS = {
    "run": ["run"],
    "estimate": ["estimate"],
    "compile": ["compile", "-o", "m.twx"],
    "compare": ["compare"],
    "sweep": ["sweep", "--vary", "tiles=016"],
    "train": ["train", "--data", "data.npz"],
}


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_takes_the_common_flags(command):
    onnx.save(network(), "m.onnx")
    np.savez("data.npz", x=floats(10, 64), labels=np.arange(10))
    words = [*COMMANDS[command], "m.onnx", "--dim", "batch=010", "--target", "tiny"]
    for flags, message in [
        (["--chips", "010"], "10 stages need"),
        (["--stage", "absent"], "can't start at"),
        (["--plan", "absent:matrix"], "no conv or matmul has that name"),
        (["--shape", "z=1"], 'no input "z"'),
        (["--target", "mk2", "--precision", "bf16"], "has no bf16"),
    ]:
        given = words[:-2] if "--target" in flags else words
        assert message in tilewright(*given, *flags, code=1).stderr
    tilewright(
        *words, "--cache", "kept", "--cache-bytes", "09MiB", "--threads", "08", "--report", "r.html"
    )
    assert list(Path("kept").iterdir())
    assert Path("r.html").exists()


def test_a_leading_zero_is_not_octal():
    Path("chip").write_text(str(tw.target("mk2")).replace("tiles: 1472", "tiles: 0736"))
    assert tw.target("chip").tiles == 736
    plan = ["plan", "conv", "--in-channels", "010", "--out-channels", "1", "--field", "010,08"]
    assert json.loads(tilewright(*plan, "--json").stdout)["macs"] == 800
