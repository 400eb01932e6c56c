"""Energy, area, what to change, roll-ups, and sweeps under a budget."""

import json
import os
from pathlib import Path

import onnx
import pytest
import torch
from command import tilewright
from onnx_models import awkward_model, floats, parse, with_weights

import tilewright as tw

LLAMA_8B = Path("examples/llama-3.1-8b.json").resolve()
BATCH = {"batch": 8}
PARTS = ("compute", "tile_memory", "network", "remote_memory", "links", "idle")


def matmul(**options):
    return tw.plan_matmul(256, 512, 1024, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"target": "mk2"},
        {"target": "n150"},
        {"target": "n300", "chips": 4, "shards": 2},
        {
            "target": "tiny",
            "replicas": 2,
            "chips": 4,
            "loss": tw.CrossEntropy("y"),
            "accumulation": 3,
        },
    ],
    ids=lambda options: options["target"],
)
def test_the_parts_and_the_layers_sum_to_the_total(options):
    report = tw.estimate(awkward_model(), dims=BATCH, **options)
    energy = report["energy"]
    assert sum(energy[part] for part in PARTS) == pytest.approx(energy["total"])
    assert sum(layer["energy"] for layer in report["layers"]) == pytest.approx(
        energy["total"] - energy["idle"]
    )
    assert report["watts"] == pytest.approx(energy["total"] * report["runs_per_second"])
    assert report["area_mm2"] == pytest.approx(report["chips"] * report["area"]["total"])
    assert report["samples"] == (48 if "loss" in options else 8)
    assert report["joules_per_sample"] == pytest.approx(energy["total"] / report["samples"])


@pytest.mark.parametrize(
    ("precision", "picojoules"), [("fp32", 1.69), ("fp16", 0.72), ("bf16", 0.59), ("bfp8", 0.1)]
)
def test_a_mac_costs_the_figure_of_its_type(precision, picojoules):
    target = tw.target("tiny", energy={"vector_pj": 0})
    found = matmul(precision=precision, target=target)["energy"]["compute"]
    assert found == pytest.approx(256 * 512 * 1024 * picojoules * 1e-12)


def test_passes_and_dram_bytes_are_counted():
    target = tw.target("n150", **{"energy.vector_pj": 0})
    one, four = (
        matmul(precision="bf16", passes=n, remote="weights", target=target)["energy"]
        for n in (1, 4)
    )
    assert four["compute"] == pytest.approx(4 * one["compute"])
    assert one["remote_memory"] == pytest.approx(512 * 1024 * 2 * 52e-12)
    assert one["network"] > 0 == one["links"]


@pytest.mark.parametrize(
    ("preset", "mm2", "watts"), [("mk2", 823, 300), ("n150", 670, 160), ("p150", 600, 300)]
)
def test_presets_are_near_their_published_dies_and_under_their_power_limits(preset, mm2, watts):
    report = tw.plan_matmul(2048, 2048, 2048, precision="fp16", target=preset)
    assert report["area_mm2"] == pytest.approx(mm2, rel=0.25)
    assert watts / 3 < report["watts"] < watts


def test_a_figure_that_makes_no_sense_is_refused():
    with pytest.raises(tw.Error, match=r"energy\.hop_byte_pj is -1"):
        tw.target("mk2", **{"energy.hop_byte_pj": -1})


def test_what_to_change_is_what_the_changed_chip_gives():
    model = parse("g (float[1, 2048] x) => (float[1, 16384] y) { y = MatMul(x, w) }")
    model = with_weights(model, w=floats(2048, 16384))
    options = {"target": "systolic", "precision": "bf16"}
    report = tw.estimate(model, what_if=True, **options)
    changes = {one["field"]: one for one in report["what_if"]}
    # The least step in tiles doubles this chip's one.
    tenths = [one for one in changes.values() if one["field"] != "tiles"]
    assert max(tenths, key=lambda one: one["gain"])["field"] == "remote_bytes_per_second"
    worth = [one["gain"] / one["area_mm2"] for one in report["what_if"] if one["area_mm2"]]
    assert worth == sorted(worth, reverse=True)
    for field in ("remote_bytes_per_second", "tiles"):
        change = changes[field]
        after = round(change["after"]) if field == "tiles" else change["after"]
        other = tw.estimate(model, **options | {"target": tw.target("systolic", **{field: after})})
        assert other["runs_per_second"] / report["runs_per_second"] - 1 == pytest.approx(
            change["gain"], abs=0.005
        )
        assert other["area_mm2"] - report["area_mm2"] == pytest.approx(change["area_mm2"])
    assert tw.estimate(model, **options)["what_if"] == []


def test_a_language_model_has_them_for_a_token():
    report = tw.LanguageModel(
        LLAMA_8B, target="n150", weights="bfp8", batch=2, what_if=True
    ).estimate()
    assert report["what_if"][0]["field"] in ("remote_bytes_per_second", "exchange_bytes_per_cycle")
    assert report["joules_per_token"] == pytest.approx(
        report["watts"] / report["tokens_per_second"]
    )
    assert report["prefill"]["joules_per_sample"] < report["joules_per_token"] / 10
    assert report["rollups"]["by_block"][0]["name"] == "model.layers.*"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_modules_come_from_either_exporter(tmp_path, dynamo):
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            nn = torch.nn
            self.blocks = nn.ModuleList(
                nn.Sequential(nn.Linear(32, 32), nn.Softmax(-1)) for _ in range(3)
            )
            self.head = nn.Linear(32, 8)

        def forward(self, x):
            for block in self.blocks:
                x = block(x)
            return self.head(x)

    torch.onnx.export(
        Net().eval(), (torch.zeros(4, 32),), tmp_path / "m.onnx", dynamo=dynamo, verbose=False
    )
    report = tw.estimate(tmp_path / "m.onnx", target="tiny")
    rollups = report["rollups"]
    assert {group["name"] for group in rollups["by_module"]} == {"blocks", "head", "(no module)"}
    assert [(group["name"], group["count"]) for group in rollups["by_block"]] == [("blocks.*", 3)]
    assert {group["name"]: group["count"] for group in rollups["by_op"]}["Softmax"] == 3
    for key in ("by_op", "by_module", "by_layer"):
        assert sum(group["cycles"] for group in rollups[key]) == report["cycles"]["total"]
    assert '"blocks.*" x 3' in tilewright("estimate", tmp_path / "m.onnx").stdout
    (tmp_path / "a.json").write_text(json.dumps(report))
    (tmp_path / "b.json").write_text(json.dumps(tw.estimate(tmp_path / "m.onnx")))
    assert '"blocks.*"' in tilewright("diff", tmp_path / "a.json", tmp_path / "b.json").stdout


def test_a_report_says_how_far_it_has_been_validated():
    assert matmul(target="n300")["validation"].startswith("for single matmuls on this chip")
    assert matmul(target=tw.target("n150", name="mine"))["preset"] == "n150"
    assert (
        "differs from every preset" in matmul(target=tw.target("n150", sync_cycles=9))["validation"]
    )
    assert "no measurement" in matmul(target="systolic")["validation"]
    assert "not validated for single matmuls" in matmul(target="c600")["validation"]


def test_the_front_keeps_to_the_limits_and_to_its_columns():
    vary = {"tiles": [4, 16, 64], "clock_hz": [1e9, 2e9]}
    free = tw.sweep(awkward_model(), vary, dims=BATCH, pareto=["area_mm2", "seconds"])
    assert [row["pareto"] for row in free][:4] == [False, True, False, True]
    limits = {"area_mm2": free[2]["area_mm2"], "samples_per_second": free[1]["samples_per_second"]}
    rows = tw.sweep(
        awkward_model(), vary, dims=BATCH, pareto=["area_mm2", "seconds"], limits=limits
    )
    assert (rows[0]["over_limits"], rows[-1]["over_limits"]) == (
        ["samples_per_second"],
        ["area_mm2"],
    )
    assert [row["pareto"] for row in rows] == [False, True, False, True, False, False]
    with pytest.raises(tw.Error, match='Did you mean "watts"'):
        tw.sweep(awkward_model(), vary, limits={"wats": 1})


def test_only_a_language_model_has_goals_in_tokens():
    with pytest.raises(tw.Error, match='only a language model has the column "joules_per_token"'):
        tw.sweep(awkward_model(), {"tiles": [4]}, dims=BATCH, limits={"joules_per_token": 1})


def test_no_result_replaces_the_base_of_a_target(tmp_path):
    base, chip, model = tmp_path / "base.txt", tmp_path / "chip.txt", tmp_path / "m.onnx"
    base.write_text('base: "tiny"')
    chip.write_text('base: "base.txt"')
    onnx.save(awkward_model(), model)
    with pytest.raises(tw.Error, match=r"base\.txt"):
        tw.estimate(model, dims=BATCH, target=chip, report=base)
    tilewright("estimate", model, "--dim", "batch=2", "--target", chip, "--trace", base, code=1)
    assert base.read_text() == 'base: "tiny"'


def test_several_models_each_have_a_front(tmp_path):
    (tmp_path / "lm.json").write_text(
        '{"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 256}'
    )
    onnx.save(awkward_model(), tmp_path / "mlp.onnx")
    models = {"mlp": tmp_path / "mlp.onnx", "lm": tmp_path / "lm.json"}
    rows = tw.sweep(models, {"batch": [2], "clock_hz": [1e9, 2e9]}, target="n150", context=64)
    assert [(row["model"], row["pareto"]) for row in rows] == [
        ("mlp", False),
        ("mlp", True),
        ("lm", False),
        ("lm", True),
    ]
    assert rows[3]["tokens_per_second"] == pytest.approx(rows[3]["samples_per_second"])
    said = tilewright(
        "sweep", *models.values(), "--vary", "batch=2", "--target", "n150", "--limit", "watts=1"
    )
    assert said.stdout.count("misses the limit on watts") == 2


def test_a_sweep_resumes_with_only_the_rows_that_still_hold(tmp_path):
    model, saved = tmp_path / "m.onnx", tmp_path / "rows"
    onnx.save(awkward_model(), model)

    def sweep(tiles, **options):
        """The rows, and how many compiles they took."""
        cache = tmp_path / f"cache{len(list(tmp_path.iterdir()))}"
        cache.mkdir()
        rows = tw.sweep(model, {"tiles": tiles}, dims=BATCH, resume=saved, cache=cache, **options)
        return rows, len(list(cache.iterdir()))

    assert sweep([4, 8])[1] == 2
    assert sweep([4, 8, 16]) == (tw.sweep(model, {"tiles": [4, 8, 16]}, dims=BATCH), 1)
    assert sweep([4], precision="fp16")[1] == 1
    assert [
        sweep([4], loss=tw.CrossEntropy("y"), optimizer=one)[1]
        for one in (tw.Adam(), tw.SGD(lr=1), tw.Adam())
    ] == [1, 1, 0]
    os.utime(model, (0, 0))
    assert sweep([4])[1] == 1
    saved.write_text("my notes")
    with pytest.raises(tw.Error, match="saved sweep"):
        sweep([4])
    assert saved.read_text() == "my notes"
