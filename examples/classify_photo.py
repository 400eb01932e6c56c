"""Classifies a photo with pretrained ResNet-50, on the simulator and in onnxruntime."""

import argparse
import io
import sys
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
import transformers
from PIL import Image
from sklearn.datasets import load_sample_image

import tilewright as tw


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photo", nargs="?", help="an image file; one of scikit-learn's by default")
    parser.add_argument("--model", default="microsoft/resnet-50", help="a hub name or a folder")
    parser.add_argument("--precision", choices=["fp32", "fp16", "bf16", "fp8"])
    parser.add_argument("--target", default="mk2", help="a preset or a target file")
    parser.add_argument("--save", type=Path, help="a folder for model.onnx and pixels.npy")
    arguments = parser.parse_args()

    photo = (
        Image.open(arguments.photo).convert("RGB")
        if arguments.photo
        else load_sample_image("china.jpg").copy()
    )
    processor = transformers.AutoImageProcessor.from_pretrained(arguments.model)
    pixels = processor(photo, return_tensors="pt").pixel_values
    model = transformers.AutoModelForImageClassification.from_pretrained(arguments.model).eval()
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(model, (pixels,), exported, input_names=["pixels"], dynamo=False)

    feeds = {"pixels": pixels.numpy()}
    if arguments.save:
        arguments.save.mkdir(parents=True, exist_ok=True)
        (arguments.save / "model.onnx").write_bytes(exported.getvalue())
        np.save(arguments.save / "pixels.npy", feeds["pixels"])
    session = tw.InferenceSession(
        exported.getvalue(), precision=arguments.precision, target=arguments.target
    )
    ours = session.run(None, feeds)[0][0]
    theirs = onnxruntime.InferenceSession(exported.getvalue()).run(None, feeds)[0][0]

    print(f"{'Tilewright':>10}  {'onnxruntime':>11}  Class")
    top_five = np.argsort(-ours)[:5]
    for index in top_five:
        print(f"{ours[index]:10.4f}  {theirs[index]:11.4f}  {model.config.id2label[index]}")
    print(f"Estimated latency on {arguments.target}: {session.report()['seconds'] * 1e3:.2f} ms")
    # Rounding may swap runners-up that are close.
    ranks = 5 if arguments.precision in (None, "fp32") else 1
    if not np.array_equal(top_five[:ranks], np.argsort(-theirs)[:ranks]):
        sys.exit(f"error: onnxruntime's top {ranks} differs")


if __name__ == "__main__":
    main()
