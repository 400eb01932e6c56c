"""Turns the vendor's table of whole models into estimates that we can compare with it.

The table names a model and a set-up, and this file says what we take those to mean.
"""

import functools
import re
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

import tilewright as tw
from benchmarks import zoo

Row = dict[str, str]

# Chosen before any figure of the target was fitted to a whole model.
FITTED_BATCHES = (2, 16)
BERT_SIZES = {
    "base": {},
    "large": {
        "num_hidden_layers": 24,
        "hidden_size": 1024,
        "num_attention_heads": 16,
        "intermediate_size": 4096,
    },
}
# The vendor's own for 16 chips, from a row that has no measurement.
RESNET_RECIPE = (18, 57, 16)
# The vendor's words for ResNet-50's layers that it leaves out of fp8, and their nodes.
KEPT_IN_FP16 = {
    "first conv": "/conv1/Conv",
    "Conv_13": "/layer1/layer1.1/conv2/Conv",
    "final Gemm": "/fc/Gemm",
}
# Pretraining predicts only the tokens that it has masked.
MASKED_SHARE = 0.15

_FOLDER = tempfile.TemporaryDirectory()


@dataclass
class Run:
    """One row of the table."""

    family: str
    name: str
    target: str
    items: int  # In one run.
    items_per_second: float | None  # None if the hardware ran out of memory.
    is_fitted: bool
    estimate: Callable[..., dict[str, Any]]  # It takes `target`.
    counts_host: bool = True

    def rate(self, report: dict[str, Any]) -> float:
        """Our items a second."""
        cycles = report["cycles"]
        if self.counts_host:
            return float(self.items * report["runs_per_second"])
        on_chip = cycles["total"] - cycles["host"] + cycles["remote"]
        return float(self.items / report["seconds"] * cycles["total"] / on_chip)


class _MaskedLanguageModel(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, config: transformers.BertConfig) -> None:
        super().__init__()
        self.model = transformers.BertForMaskedLM(config)

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        hidden = self.model.bert(input_ids, attention_mask)[0]
        return self.model.cls(hidden[:, : round(MASKED_SHARE * int(hidden.shape[1]))])


def _keep(data: bytes) -> Path:
    with tempfile.NamedTemporaryFile(dir=_FOLDER.name, suffix=".onnx", delete=False) as file:
        file.write(data)
    return Path(file.name)


@functools.cache
def resnet50(training: bool) -> Path:
    export = zoo.export_for_training if training else zoo.export_bytes
    inputs = {"x": torch.randn(2, 3, 224, 224)}
    return _keep(export(torchvision.models.resnet50(), inputs, open_batch=True))


@functools.cache
def bert(size: str, task: str, tokens: int) -> Path:
    config = transformers.BertConfig(**BERT_SIZES[size], attn_implementation="eager")
    ones = torch.ones(2, tokens, dtype=torch.int64)
    inputs = {"input_ids": ones, "attention_mask": ones}
    if task == "pretraining":
        return _keep(zoo.export_for_training(_MaskedLanguageModel(config), inputs, open_batch=True))
    model, _ = zoo.by_name(transformers.BertForQuestionAnswering(config), **inputs)
    export = zoo.export_bytes if task == "inference" else zoo.export_for_training
    return _keep(export(model, inputs, open_batch=True))


def _model_of(row: Row) -> Callable[[], Path] | None:
    if row["model"].startswith("ResNet-50"):
        return functools.partial(resnet50, row["phase"] == "training")
    if match := re.match(r"BERT-(base|large)( pretraining)?", row["model"]):
        task = "pretraining" if match[2] else row["phase"]
        return functools.partial(bert, match[1], task, int(row["sequence_length"]))
    return None


def _inference(row: Row, model: Callable[[], Path]) -> Run:
    batch = int(row["batch"])
    options: dict[str, Any] = {"precision": row["precision"], "partials": row["partials"]}
    if row["host_io"] != "overlapped":
        options["io_tiles"] = 0
    kind = f"{row['precision']}, host {row['host_io']}"
    if row["precision"] == "fp8":
        kept = [name for name in KEPT_IN_FP16 if name in row["note"]]
        options["precision"] = {"*": "fp8"} | {KEPT_IN_FP16[name]: "fp16" for name in kept}
        options["fixed_scales"] = True
        kind += f", {len(kept)} in fp16"

    def estimate(target: tw.Target) -> dict[str, Any]:
        if row["status"] == "ok":
            return tw.estimate(model(), dims={"batch": batch}, target=target, **options)
        # A sweep doesn't go on to look for remedies.
        return tw.sweep(model(), {"batch": [batch]}, target=target, memory="on_chip", **options)[0]

    name = row["model"].split(" ")[0]
    return Run(
        family=f"{name}, {kind}",
        name=f"{name}, {kind}, batch {batch}",
        target=row["system"],
        items=batch,
        items_per_second=float(row["items_per_s"]) if row["status"] == "ok" else None,
        is_fitted=name != "ResNet-50" or (row["host_io"] == "none" and batch in FITTED_BATCHES),
        estimate=estimate,
        counts_host=row["host_io"] != "none",
    )


def _training(row: Row, model: Callable[[], Path]) -> Run:
    columns = ("micro_batch", "accumulations", "replicas")
    micro_batch, accumulation, replicas = (
        [int(row[column]) for column in columns] if row["micro_batch"] else RESNET_RECIPE
    )
    is_resnet = row["model"].startswith("ResNet-50")
    options: dict[str, Any] = {
        "loss": tw.CrossEntropy("y", axis=-1),
        "optimizer": tw.SGD(lr=0.1, momentum=0.9) if is_resnet else tw.AdamW(lr=1e-4),
        "dims": {"batch": micro_batch},
        "accumulation": accumulation,
        "replicas": replicas,
        "chips": int(row["chips"]),
        "precision": "fp16",
        "partials": "fp16",
    }
    tokens = f", {row['sequence_length']} tokens" if row["sequence_length"] else ""
    return Run(
        family=row["model"],
        name=f"{row['model']}{tokens}, {row['system']}",
        target=row["system"].split("_")[0],
        items=micro_batch * accumulation * replicas,
        items_per_second=float(row["items_per_s"]),
        is_fitted=False,
        estimate=lambda target: tw.estimate(model(), target=target, **options),
    )


def run_of(row: Row) -> Run | None:
    """None for a row that can't be compared with an estimate."""
    model = _model_of(row)
    if model is None or row["packed"] == "1":
        return None
    if row["phase"] == "inference":
        # Our models take floats, so they send four times the bytes of those rows.
        return None if "8-bit input" in row["note"] else _inference(row, model)
    # Throughput depends on the micro-batch and the accumulation, so we need a recipe.
    is_wanted = bool(row["micro_batch"]) or row["model"].startswith("ResNet-50")
    return (
        _training(row, model)
        if is_wanted and row["status"] == "ok" and row["chips"] == "16"
        else None
    )
