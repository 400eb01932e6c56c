"""Runs models as they are published, or as onnxruntime's tools write them, against onnxruntime."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors.torch
import torch
import torchvision
import transformers

import tilewright as tw
from benchmarks import onnxruntime_tools as tools
from benchmarks import zoo

Files = Iterator[tuple[str, Path, tools.Feeds]]


def download(repository: str, file: str) -> Path:
    return Path(huggingface_hub.hf_hub_download(repository, file))


def piper(folder: Path) -> Files:
    path = download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.array([[1, 0, 20, 0, 59, 0, 24, 0, 120, 0, 27, 0, 100, 0, 2]])
    lengths, without_noise = np.array([phonemes.size]), np.array([0, 1, 0], np.float32)
    yield (
        "as published",
        path,
        {"input": phonemes, "input_lengths": lengths, "scales": without_noise},
    )


def minilm(folder: Path) -> Files:
    name = "Xenova/all-MiniLM-L6-v2"
    sentences = [
        "A cat sleeps on the windowsill.",
        "Interest rates rose again in the third quarter.",
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    feeds = dict(tokenizer(sentences, padding=True, return_tensors="np"))
    path = download(name, "onnx/model.onnx")
    fused = tools.fused(path, folder)
    yield "transformer optimiser", fused, feeds
    yield "4 bits", tools.four_bit(path, folder), feeds
    yield "both", tools.four_bit(fused, folder), feeds
    yield "optimiser, then dynamic int8", tools.dynamic(fused, folder), feeds
    quantised = download(name, "onnx/model_quantized.onnx")
    yield "published int8, extended", tools.extended(quantised, folder), feeds


def resnet18(folder: Path) -> Files:
    model = torchvision.models.resnet18()
    weights = download("timm/resnet18.a1_in1k", "model.safetensors")
    model.load_state_dict(safetensors.torch.load_file(weights))
    images = torch.randn(5, 1, 3, 224, 224, generator=torch.manual_seed(0))
    path = folder / "resnet18.onnx"
    path.write_bytes(zoo.export_bytes(model, {"x": images[0]}))
    feeds, *samples = ({"x": image.numpy()} for image in images)
    yield "QOperator", tools.static(path, folder, samples), feeds
    yield "extended", tools.extended(path, folder), feeds


def kokoro(folder: Path) -> Files:
    feeds = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        # A stand-in for a voice.
        "style": np.random.default_rng(0).standard_normal((1, 256), np.float32) / 10,
        "speed": np.ones(1, np.float32),
    }
    for label, file in (("int8", "model_quantized"), ("fp32", "model")):
        yield label, download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}.onnx"), feeds


MODELS: dict[str, Callable[[Path], Files]] = {
    f.__name__: f for f in (piper, minilm, resnet18, kokoro)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    print(f"{'Model':<40}{'Ours':>9}{'Its own':>9}{'Seconds':>9}  onnxruntime's ops")
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            for label, path, feeds in MODELS[name](Path(folder)):
                start = time.perf_counter()
                result = tw.InferenceSession(path).run(None, feeds)[0]
                seconds = time.perf_counter() - start
                ours, its_own = tools.differences(path, feeds, result)
                ops = " ".join(sorted(tools.own_ops(path)))
                row = f"{name}, {label}"
                print(f"{row:<40}{ours:>9.1e}{its_own:>9.1e}{seconds:>9.1f}  {ops}", flush=True)


if __name__ == "__main__":
    main()
