"""Whole-model cycles: planned layer by layer, and with neighbours."""

import tempfile
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

import tilewright as tw
from benchmarks import zoo

TRAINING: dict[str, Any] = {"loss": tw.CrossEntropy("y"), "optimizer": tw.SGD(lr=0.1, momentum=0.9)}


def resnet50(batch: int) -> bytes:
    inputs = {"x": torch.randn(batch, 3, 224, 224)}
    return zoo.export_for_training(torchvision.models.resnet50(), inputs)


def compare_planning(title: str, model: Path | bytes, **options: Any) -> None:
    alone, together = (
        tw.estimate(model, planning=planning, **options) for planning in ("layers", "neighbours")
    )
    before, after = alone["cycles"]["total"], together["cycles"]["total"]
    errors = [abs(plan["estimated_cycles"] / plan["cycles"] - 1) for plan in together["plans"]]
    close = sum(error <= 0.05 for error in errors)
    print(
        f"{title:<32}{before:>12,}{after:>12,}{1 - after / before:>8.1%}"
        f"{close:>6} of {len(errors):<4}{together['memory']['fragmentation']:>8.1%}"
    )


def main() -> None:
    print(f"{'Cycles on mk2':<32}{'Alone':>12}{'Together':>12}{'Saved':>8}", end="")
    print(f"{'Within 5%':>14}{'Gaps':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name in ("resnet50", "bert_base"):
            path, _ = zoo.export(name, Path(folder))
            for precision in ("fp32", "fp16"):
                compare_planning(f"{name}, {precision}", path, precision=precision)
    compare_planning("resnet50 step, batch 2, fp16", resnet50(2), precision="fp16", **TRAINING)
    config = transformers.BertConfig(num_hidden_layers=4, num_labels=10)
    bert = zoo.export_for_training(*zoo.text(transformers.BertForSequenceClassification(config)))
    compare_planning("4-layer BERT step, fp16", bert, precision="fp16", **TRAINING)


if __name__ == "__main__":
    main()
