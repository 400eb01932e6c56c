"""What a language model's report says, through Python, the command and sweeps."""

import csv
import json
from pathlib import Path

import pytest
from command import tilewright
from language_models import greedy, make, prompt

import tilewright as tw

LLAMA_8B = Path("examples/llama-3.1-8b.json").resolve()
PARAMETERS = 8_030_261_248  # As published.
BFP8 = {"target": "n150", "weights": "bfp8", "kv_cache": "bfp8"}


def resized(folder, **fields):
    path = folder / "resized.json"
    path.write_text(json.dumps(json.loads(LLAMA_8B.read_text()) | fields))
    return path


def test_a_config_alone_gives_the_answers():
    model = tw.LanguageModel(LLAMA_8B, batch=4, **BFP8)
    report = model.estimate(prompt_tokens=128, new_tokens=128)
    assert report["fits"]
    assert report["memory"]["weight_bytes"] == pytest.approx(PARAMETERS * 17 / 16, rel=1e-3)
    assert report["kv_cache_bytes"] == 4 * 4096 * 32 * 2 * 1024 * 17 / 16
    assert report["tokens_per_second"] == pytest.approx(4 * report["tokens_per_second_per_user"])
    assert report["tokens_per_second_per_user"] == pytest.approx(1 / report["seconds"])
    assert report["first_token_seconds"] == report["prefill"]["seconds"]
    assert (report["bound"], "details" in report["prefill"]) == ("remote", False)
    for phase in (report, report["prefill"]):
        assert sum(layer["cycles"] for layer in phase["layers"]) == phase["cycles"]["total"]
    # Every matrix but the embeddings crosses the DRAM's 288 GB/s.
    assert 1 < report["seconds"] * 288e9 / (7.5e9 * 17 / 16) < 2

    longer = model.estimate(prompt_tokens=3072, new_tokens=128)
    assert longer["seconds"] > 1.05 * report["seconds"]
    assert 20 < longer["first_token_seconds"] / report["first_token_seconds"] < 40
    assert model.compilations == 2


def test_a_long_prompt_leaves_room_for_the_usual_new_tokens(tmp_path):
    report = tw.LanguageModel(
        resized(tmp_path, num_hidden_layers=1), target="n150", prompt_tokens=5000
    ).estimate()
    assert (report["new_tokens"], report["context"]) == (128, 5128)


def test_the_largest_batch_is_the_last_that_fits():
    largest = tw.LanguageModel(LLAMA_8B, **BFP8).estimate()["largest_batch"]
    reports = [
        tw.LanguageModel(LLAMA_8B, batch=largest + more, **BFP8).estimate() for more in (0, 1)
    ]
    assert [(one["fits"], one["largest_batch"]) for one in reports] == [
        (True, largest),
        (False, largest),
    ]


def test_equal_layers_compile_once(tmp_path):
    few, many = (
        tw.LanguageModel(resized(tmp_path, num_hidden_layers=n), **BFP8).estimate() for n in (4, 32)
    )
    assert [plan["name"] for plan in few["plans"]] == [plan["name"] for plan in many["plans"]]
    assert "model.layers.*.mlp.up_proj" in [layer["name"] for layer in many["layers"]]


def test_auto_chooses_and_says_why():
    auto, pipeline = (
        tw.LanguageModel(
            LLAMA_8B, **BFP8 | {"target": "n300"}, chips=4, parallel=parallel
        ).estimate()
        for parallel in (None, "pipeline")
    )
    assert (auto["shards"], auto["chips"], len(pipeline["stages"])) == (4, 4, 4)
    assert "tensor parallelism over 4 chips, since" in auto["sharing"]
    assert auto["cycles"]["chip_link"] > 0
    assert auto["seconds"] < pipeline["seconds"] / 2
    assert auto["kv_cache_bytes"] == pipeline["kv_cache_bytes"]


@pytest.mark.parametrize(
    "options", [{"target": "tiny"}, {"target": "n150"}, {"target": "n300", "chips": 4, "shards": 2}]
)
def test_an_estimate_has_the_cycles_of_a_run(tmp_path, options):
    make(tmp_path, "gemma2", sliding_window=9, head_dim=16, num_hidden_layers=4)
    model = tw.LanguageModel(tmp_path, prefill_chunk=8, **options)
    model.generate(prompt(37), 2)
    run, estimate = model.report(), model.estimate(37, 2)
    assert run["cycles"] == estimate["cycles"]
    assert run["prefill"]["cycles"] == estimate["prefill"]["cycles"]
    assert run["prefill"]["macs"] > 5 * model.estimate(8, 2)["prefill"]["macs"]


def test_experts_are_read_only_where_they_are_routed_to(tmp_path):
    make(tmp_path, "mixtral", num_local_experts=8)

    def experts(report):
        macs = sum(layer["macs"] for layer in report["layers"] if ".experts." in layer["name"])
        return macs / (report["batch"] * 2 * 3 * 64 * 96)

    model = tw.LanguageModel(tmp_path, target="n150")
    estimate = model.estimate()
    model.generate(prompt(3), 2)
    assert experts(estimate) == experts(model.report()) == 2
    assert "routing is uniform" in estimate["warnings"][-1]
    assert "routing" not in str(model.report()["warnings"])
    assert experts(tw.LanguageModel(tmp_path, target="n150", batch=4).estimate()) == 5.5


def test_the_command_estimates_generates_and_refuses(tmp_path):
    said = tilewright(
        "llm", LLAMA_8B, "--target", "n150", "--weights", "bfp8", "--prompt-tokens", "5000"
    )
    assert "for a prompt of 5,000 tokens" in said.stdout
    assert "for the batch of 1, bound by DRAM" in said.stdout
    said = tilewright("llm", LLAMA_8B, "--target", "n150", code=3)
    assert "of DRAM" in said.stdout
    assert (
        "has no weights"
        in tilewright("llm", LLAMA_8B, "--target", "p150", "--prompt", "1", code=1).stderr
    )
    assert "context must be" in tilewright("llm", LLAMA_8B, "--context", "0", code=2).stderr

    wanted = ",".join(map(str, greedy(make(tmp_path), [5, 6], 4)))
    run = ["llm", tmp_path, "--target", "tiny", "--prompt", "5,6", "--new-tokens", "4"]
    assert f"New tokens   {wanted}\n" in tilewright(*run).stdout
    assert json.loads(tilewright(*run, "--json").stdout)["prompt_tokens"] == 2
    assert "Perplexity" in tilewright(*run, "--perplexity").stdout
    tilewright(*run, "--report", tmp_path / "config.json", code=1)


def test_a_sweep_varies_a_language_models_options(tmp_path):
    make(tmp_path)
    vary = {"batch": [1, 4], "weights": ["none", "int4"], "prompt_tokens": [8, 40]}
    rows = tw.sweep(tmp_path, vary, target="n150", new_tokens=4)
    last = tw.LanguageModel(tmp_path, target="n150", batch=4, weights="int4").estimate(40, 4)
    for key in ("tokens_per_second", "tokens_per_second_per_user", "first_token_seconds"):
        assert rows[-1][key] == last[key]
    assert "First token" in str(rows)
    table = tmp_path / "rows.csv"
    tilewright(
        "sweep",
        tmp_path,
        "--target",
        "n150",
        "--vary",
        "batch=4",
        "--weights",
        "int4",
        "--prompt-tokens",
        "40",
        "--new-tokens",
        "4",
        "--csv",
        table,
    )
    [row] = csv.DictReader(table.read_text().splitlines())
    for key in ("tokens_per_second", "joules_per_token"):
        assert float(row[key]) == pytest.approx(last[key])
    failed, _ = tw.sweep(tmp_path, {"precision": ["fp8", "bf16"]}, target="n150")
    assert failed["error"]
    assert failed["tokens_per_second"] is None
