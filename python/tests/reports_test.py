"""Traces, diffs and sweeps, and the files that reports go to. report/browser tests the pages."""

import csv
import itertools
import json
import os
import pty
import signal
import subprocess
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import onnx
import pytest
from command import COMMAND, tilewright
from onnx_models import AWKWARD_NAMES, awkward_model, floats

import tilewright as tw

BATCH = {"batch": 32}
MODEL = ("model.onnx", "--dim", "batch=32")
# Far more than can finish before an interrupt lands.
MANY = range(1000, 9000)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("BUILD_WORKING_DIRECTORY", raising=False)
    onnx.save(awkward_model(), "model.onnx")
    return tilewright


def read_csv(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def threads_of(path):
    """Each thread's slices, by the names of the process and the thread."""
    events = json.loads(Path(path).read_text())["traceEvents"]
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["ph"] == "M"}
    threads = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            threads[names[event["pid"], 0], names[event["pid"], event["tid"]]].append(event)
    return threads


def cycles_by_name(slices):
    cycles = Counter()
    for event in slices:
        cycles[event["name"]] += event["args"]["cycles"]
    return cycles


def test_the_trace_adds_up_to_the_report(tmp_path):
    session = tw.InferenceSession(awkward_model())
    session.run(None, {"x": floats(32, 64)})
    session.write_trace(tmp_path / "t.json")
    report, threads = session.report(), threads_of(tmp_path / "t.json")
    assert "details" not in report
    phases = {key: n for key, n in report["cycles"].items() if n and key not in ("total", "remote")}
    assert cycles_by_name(threads["Chip 0", "Phases"]) == phases
    layers = {layer["name"]: layer["cycles"] for layer in report["layers"] if layer["cycles"]}
    assert cycles_by_name(threads["Chip 0", "Layers"]) == layers
    assert set(AWKWARD_NAMES) <= set(layers)
    last = threads["Chip 0", "Layers"][-1]
    assert last["ts"] + last["dur"] == pytest.approx(report["seconds"] * 1e6, abs=1e-3)
    busy = {name: cycles_by_name(s).total() for (_, name), s in threads.items() if "Tile" in name}
    assert "slowest" in max(busy, key=busy.get)
    for slices in threads.values():
        for one, later in itertools.pairwise(event["args"] for event in slices):
            assert one["start_cycle"] + one["cycles"] <= later["start_cycle"]


def test_the_only_tile_never_waits_to_compute(tmp_path):
    target = tw.target("mk2", tiles=1)
    report = tw.estimate(awkward_model(), dims=BATCH, target=target, trace=tmp_path / "t.json")
    slices = threads_of(tmp_path / "t.json")[
        "Chip 0", "Tile 0 (slowest, median, least busy, fullest)"
    ]
    assert cycles_by_name(slices)["compute"] == report["cycles"]["compute"]


@pytest.mark.parametrize("training", [{}, {"loss": tw.CrossEntropy("y"), "accumulation": 4}])
def test_a_pipelines_chips_are_processes(tmp_path, training):
    trace = tmp_path / "t.json"
    report = tw.estimate(awkward_model(), dims=BATCH, chips=2, trace=trace, **training)
    threads = threads_of(tmp_path / "t.json")
    assert {chip for chip, name in threads if name == "Phases"} == {"Chip 0", "Chip 1"}
    slices = [e["args"] for chip in ("Chip 0", "Chip 1") for e in threads[chip, "Pipeline"]]
    assert max(one["start_cycle"] + one["cycles"] for one in slices) == report["cycles"]["total"]


@pytest.mark.parametrize("command", ["run", "estimate", "compare"])
def test_a_model_that_does_not_fit_gets_its_files(cli, command):
    Path("small.txtpb").write_text(str(tw.target("mk2", tiles=4, tile_bytes=16384)))
    cli(command, *MODEL, "--target", "small.txtpb", "--report", "r.html", "--trace", "t", code=3)
    assert '"fits":false' in Path("r.html").read_text()
    assert threads_of("t")["Chip 0", "Phases"]


def test_a_report_never_replaces_the_model(cli):
    assert "a file of its own" in cli("estimate", *MODEL, "--report", "./model.onnx", code=1).stderr
    assert "model.onnx/r" in cli("estimate", *MODEL, "--report", "model.onnx/r", code=1).stderr
    onnx.load("model.onnx")


def test_phases_show_only_on_a_terminal(cli):
    assert cli("estimate", *MODEL).stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([COMMAND, "estimate", *MODEL], stderr=theirs, check=True)
    os.write(theirs, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 4096)
    assert b"Planning layers" in shown
    assert shown.endswith(b"\r\033[Kend")


def test_every_command_has_an_example(cli):
    for command in [
        "run",
        "estimate",
        "compile",
        "train",
        "compare",
        "plan",
        "sweep",
        "diff",
        "targets",
    ]:
        assert f"Example: tilewright {command}" in cli(command, "--help").stdout


def test_diff_lists_the_greatest_change_first(cli):
    a = json.loads(cli("estimate", *MODEL, "--json").stdout)
    b = json.loads(json.dumps(a))
    b["layers"][0]["cycles"] += 1234567
    gone = b["layers"].pop()
    Path("a.json").write_text(json.dumps(a), encoding="utf-8-sig")
    Path("b.json").write_text(json.dumps(b | {"of_a_later_release": 1}))
    first, second, count = cli("diff", "a.json", "b.json").stdout.splitlines()[-3:]
    assert "+1,234,567" in first
    assert f"-{gone['cycles']:,}" in second
    assert second.endswith("only in A")
    assert count == f"Layers that differ: 2 of {len(a['layers'])}"
    assert "Layers that differ: 0" in cli("diff", "a.json", "a.json").stdout


@pytest.mark.parametrize("text", ["", "{}", "[1]", '{"cycles": 3}', "Fits yes"])
def test_diff_refuses_what_is_no_report(cli, text):
    Path("a.json").write_text(text)
    assert '"a.json": this is not a report' in cli("diff", "a.json", "a.json", code=1).stderr


def test_each_row_of_a_sweep_is_that_points_estimate():
    vary = {"tiles": [8, 64], "precision": ["fp32", "fp16"], "batch": [4, 256]}
    rows = tw.sweep(awkward_model(), vary)
    assert [tuple(map(row.get, vary)) for row in rows] == list(itertools.product(*vary.values()))
    for row in rows:
        report = tw.estimate(
            awkward_model(),
            target=tw.target("mk2", tiles=row["tiles"]),
            precision=row["precision"],
            dims={"batch": row["batch"]},
        )
        assert row["cycles"] == report["cycles"]["total"]
        assert row["samples_per_second"] == row["batch"] / report["seconds"]
    assert rows == tw.sweep(awkward_model(), vary, threads=1)
    assert len(str(rows).splitlines()) == 9


def test_a_sweep_can_be_of_training():
    loss, optimizer = tw.CrossEntropy("y"), tw.Adam()
    (row,) = tw.sweep(awkward_model(), {"batch": [8]}, loss, optimizer)
    report = tw.estimate(awkward_model(), loss, optimizer, dims={"batch": 8})
    assert row["cycles"] == report["cycles"]["total"]


def test_the_front_has_what_nothing_beats():
    vary = {"tile_bytes": ["256KiB", "512KiB"], "clock_hz": [1e9, 2e9]}
    rows = tw.sweep(awkward_model(), vary, dims=BATCH)
    assert [row["pareto"] for row in rows] == [False, True, False, False]


def test_a_point_that_does_not_fit_or_compile_is_a_row(cli):
    vary = ("--vary", "tile_bytes=16KiB,624KiB", "--vary", "precision=fp16,fp8")
    table = cli("sweep", *MODEL, *vary, "--csv", "s.csv").stdout.splitlines()
    assert [line.split()[2] for line in table[1:]] == ["no", "error", "yes", "error"]
    rows = read_csv("s.csv")
    assert [row["fits"] for row in rows] == ["false", "false", "true", "false"]
    assert [bool(row["seconds"]) for row in rows] == [False, False, True, False]
    assert '"mk2" has no' in rows[1]["error"]


def test_names_stay_text_in_the_csv(tmp_path):
    name = '=1+1,"x"\n'
    model = awkward_model()
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = name
    tw.sweep(model, {name: [2]}, csv=tmp_path / "s.csv")
    assert read_csv(tmp_path / "s.csv")[0]["'" + name] == "2"


@pytest.mark.parametrize(
    ("vary", "message"),
    [
        ({"tile_byts": [1]}, 'Did you mean "tile_bytes"'),
        ({"tiles": [4, 0]}, "tiles=0: tiles is 0"),
        ({"tiles": []}, "no values"),
        ({"tiles": 4}, "is written as in"),
        ({"precision": ["half"]}, "precision=half: expected fp32"),
        ({"chips": [1.5]}, "chips=1.5: expected a whole number"),
        ({"tiles": MANY, "chips": MANY}, "at most 10000 points"),
        ({"tiles": [4, 8]}, '"batch" is open'),
        ({}, "something to vary"),
    ],
)
def test_a_bad_sweep_names_the_cause(vary, message):
    with pytest.raises(tw.Error, match=message):
        tw.sweep(awkward_model(), vary)


def interrupt_once_written(path, process):
    while not path.exists():
        time.sleep(0.01)
    os.kill(process, signal.SIGINT)


def test_an_interrupted_command_keeps_its_rows(cli):
    vary = "tiles=" + ",".join(map(str, MANY))
    command = [COMMAND, "sweep", *MODEL, "--vary", vary, "--csv", "s.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        interrupt_once_written(Path("s.csv"), process.pid)
        table = process.communicate()[0]
    assert process.returncode == 1
    assert 0 < len(read_csv("s.csv")) == len(table.splitlines()) - 1 < len(MANY)


def test_an_interrupted_call_keeps_its_rows(tmp_path):
    path = tmp_path / "s.csv"
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_written, args=(path, os.getpid()), daemon=True).start()
    with pytest.raises(tw.SweepInterrupted) as interrupt:
        tw.sweep(awkward_model(), {"tiles": MANY}, dims=BATCH, csv=path)
    assert 0 < len(read_csv(path)) == len(interrupt.value.rows) < len(MANY)
