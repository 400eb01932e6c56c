"""Trains a CNN on scikit-learn's digits, on the simulator, and scores its export."""

import argparse
import io
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

import tilewright as tw

BATCH = 32
EPOCHS = 8


def untrained_model() -> bytes:
    """PyTorch only draws the first weights and writes the ONNX."""
    torch.manual_seed(0)
    network = nn.Sequential(
        *(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.2), nn.Linear(512, 10)),
    )
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(2, 1, 8, 8),),
            exported,
            input_names=["images"],
            output_names=["logits"],
            dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}},
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,  # Or equal initial weights become one.
            dynamo=False,
        )
    return exported.getvalue()


def digits() -> list[NDArray[Any]]:
    """Training images, held-out images, and the labels of each."""
    data = load_digits()
    images = (data.images[:, None] / 16).astype(np.float32)
    return list(train_test_split(images, data.target, random_state=0, stratify=data.target))


def train(path: Path, **options: Any) -> dict[str, float]:
    """Writes the trained model, and gives its accuracy on held-out digits in each runtime."""
    images, held_out, labels, answers = digits()
    batches = len(images) // BATCH
    session = tw.TrainingSession(
        untrained_model(),
        loss=tw.CrossEntropy("logits", labels="labels"),
        optimizer=tw.AdamW(lr=3e-3),
        batches_per_step=batches,  # A whole epoch is one loop on the device.
        **options,
    )
    random = np.random.default_rng(0)
    for epoch in range(EPOCHS):
        session.set_optimizer(tw.AdamW(lr=3e-3 * (1 - epoch / EPOCHS)))
        order = random.permutation(len(images))[: batches * BATCH]
        loss = session.step({"images": images[order], "labels": labels[order]})["loss"]
        print(f"epoch {epoch + 1}: loss {loss:.4f}", flush=True)
    report = session.report()
    print(f"An epoch takes an estimated {report['seconds'] * 1e3:.1f} ms on {report['target']}.")
    if session.loss_scale != 1:
        print(
            f"The loss scale is {session.loss_scale:g}; {session.skipped_updates} skipped updates."
        )

    session.export_onnx(path)
    quiet = onnxruntime.SessionOptions()
    quiet.log_severity_level = 3
    runtimes = {
        "mk2": tw.InferenceSession(path),
        "onnxruntime": onnxruntime.InferenceSession(path, quiet),
    }
    return {
        name: float(np.mean(runtime.run(["logits"], {"images": held_out})[0].argmax(1) == answers))
        for name, runtime in runtimes.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="where to keep the trained model")
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16", "fp8"], help="to train in")
    parser.add_argument("--target", default="mk2", help="to train on")
    options = vars(parser.parse_args())
    output = options.pop("output")
    with tempfile.TemporaryDirectory() as folder:
        for runtime, accuracy in train(output or Path(folder, "digits.onnx"), **options).items():
            print(f"Held-out accuracy on {runtime}: {accuracy:.1%}")


if __name__ == "__main__":
    main()
