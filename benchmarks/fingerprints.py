"""Prints the cycles, memory and a digest of the results of varied small models and options.

A change that only restructures the compiler must leave every line as it was. Run this before and
after it on one machine, and compare the two with diff.
"""

import hashlib
import json
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from numpy.typing import NDArray
from torch import nn

import tilewright as tw
from benchmarks import zoo

SMALL_CHIP = tw.target("tiny", tile_bytes=112 * 1024)


def cnn() -> zoo.Example:
    layers = [nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(32, 32, 3, groups=32), nn.GELU(), nn.ConvTranspose2d(32, 16, 2, 2)]
    layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(16, 10)]
    return nn.Sequential(*layers), {"x": torch.randn(4, 3, 32, 32)}


def mlp() -> zoo.Example:
    layers = [part for _ in range(8) for part in (nn.Linear(256, 256), nn.Tanh())]
    return nn.Sequential(*layers), {"x": torch.randn(16, 256)}


def resnet18() -> zoo.Example:
    return torchvision.models.resnet18(), {"x": torch.randn(1, 3, 96, 96)}


def lstm() -> zoo.Example:
    return nn.LSTM(16, 32, bidirectional=True), {"x": torch.randn(6, 2, 16)}


def bert() -> zoo.Example:
    sizes = {"hidden_size": 64, "num_attention_heads": 4, "intermediate_size": 128}
    config = transformers.BertConfig.from_dict({"vocab_size": 500, "num_hidden_layers": 2} | sizes)
    return zoo.text(transformers.BertModel(config))


# A model, the optimizer if it trains, and the session's options.
CASES: dict[str, tuple[Callable[[], zoo.Example], tw.Optimizer | None, dict[str, Any]]] = {
    "resnet18": (resnet18, None, {}),
    "resnet18 fp16 mk1": (resnet18, None, {"target": "mk1", "precision": "fp16"}),
    "cnn fp8 c600": (cnn, None, {"target": "c600", "precision": "fp8"}),
    "cnn fp16 partials": (cnn, None, {"precision": "fp16", "partials": "fp16"}),
    "bert": (bert, None, {}),
    "bert bf16 tiny": (bert, None, {"target": "tiny", "precision": "bf16"}),
    "lstm tiny": (lstm, None, {"target": "tiny"}),
    "mlp streamed": (mlp, None, {"target": SMALL_CHIP}),
    "mlp 3 chips": (mlp, None, {"target": "tiny", "chips": 3}),
    "cnn sgd": (cnn, tw.SGD(lr=0.1, momentum=0.9), {"target": "tiny", "accumulation": 2}),
    "cnn adam small chip": (cnn, tw.Adam(lr=0.01), {"target": SMALL_CHIP}),
    "bert adamw fp16": (bert, tw.AdamW(lr=0.01), {"precision": "fp16"}),
    "mlp sgd 2 stages": (mlp, tw.SGD(lr=0.1), {"target": "tiny", "chips": 2, "accumulation": 4}),
    "mlp lamb 2 replicas": (mlp, tw.Lamb(lr=0.1), {"replicas": 2, "shard_optimizer": True}),
}


def digest(arrays: Iterable[NDArray[Any]]) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]


def measure(
    make: Callable[[], zoo.Example], optimizer: tw.Optimizer | None, options: dict[str, Any]
) -> tuple[dict[str, Any], str]:
    """Gives the report, and a digest of the outputs or of the weights after two steps."""
    torch.manual_seed(0)
    model, inputs = make()
    feeds = {name: x.numpy() for name, x in inputs.items()}
    if optimizer is None:
        session = tw.InferenceSession(zoo.export_bytes(model, inputs), **options)
        values = digest(session.run(None, feeds))
        return session.report(), values
    exported = zoo.export_for_training(model, inputs)
    feeds["targets"] = torch.ones_like(model(*inputs.values())).numpy()
    copies = options.get("accumulation", 1) * options.get("replicas", 1)
    feeds = {name: np.concatenate([x] * copies) for name, x in feeds.items()}
    trainer = tw.TrainingSession(exported, tw.MeanSquaredError("y"), optimizer, **options)
    for _ in range(2):
        trainer.step(feeds)
    return trainer.report(), digest(trainer.weights().values())


def main() -> None:
    warnings.simplefilter("ignore")
    print(f"{'Case':<22}{'Cycles':>12}{'Peak bytes':>12}  {'Report':<14}Values")
    for name, case in CASES.items():
        report, values = measure(*case)
        del report["compile_seconds"]
        whole = hashlib.sha256(json.dumps(report, sort_keys=True).encode()).hexdigest()[:12]
        cycles, peak = report["cycles"]["total"], report["memory"]["peak_tile_bytes"]
        print(f"{name:<22}{cycles:>12}{peak:>12}  {whole:<14}{values}", flush=True)


if __name__ == "__main__":
    main()
