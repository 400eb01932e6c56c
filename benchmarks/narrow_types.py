"""Bytes, cycles, error and simulation time of pretrained models in each narrow type."""

import argparse
import functools
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import transformers
from sklearn.datasets import load_sample_images

import tilewright as tw
from benchmarks import measure, zoo
from benchmarks import onnxruntime_tools as tools

Row = tuple[str, Path, dict[str, Any]]
Subject = tuple[Path, tools.Feeds, list[tools.Feeds]]

FORMATS = ("int8", "int4", "fp8", "bfp8", "bfp4", "mxfp8", "mxfp4")
SENTENCES = [
    "A cat sleeps on the windowsill.",
    "Interest rates rose again in the third quarter.",
    "The bridge was closed for a week after the storm.",
    "Whisk the eggs, and fold in the flour a little at a time.",
]


def resnet50(folder: Path) -> Subject:
    """The model, one photo, and other pictures to calibrate on."""
    name = "microsoft/resnet-50"
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    temple, flower = load_sample_images().images
    photo, *others = (
        processor(image.copy(), return_tensors="pt").pixel_values
        for image in (temple, flower, temple[:200, 300:], flower[100:300, 200:])
    )
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    path = folder / "resnet50.onnx"
    path.write_bytes(zoo.export_bytes(zoo.by_name(model, pixel_values=photo)[0], {"x": photo}))
    return path, {"x": photo.numpy()}, [{"x": one.numpy()} for one in others]


def minilm(folder: Path) -> Subject:
    """The model, four texts of 128 tokens, and others to calibrate on."""
    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def feeds(texts: list[str]) -> tools.Feeds:
        return dict(tokenizer(texts, truncation=True, max_length=128, return_tensors="np"))

    path = folder / "minilm.onnx"
    path.write_bytes(Path(huggingface_hub.hf_hub_download(name, "onnx/model.onnx")).read_bytes())
    return path, feeds([f"{one} " * 20 for one in SENTENCES]), [feeds([" ".join(SENTENCES) * 4])]


def rows_of(path: Path, samples: list[tools.Feeds], folder: Path) -> Iterator[Row]:
    for precision in ("fp32", "fp16", "fp8"):
        yield precision, path, {"precision": precision}
    yield "fp8, calibrated", path, {"precision": "fp8", "calibration": samples}
    for precision in ("bfp8", "bfp4"):
        yield precision, path, {"precision": precision}
    for name in FORMATS:
        yield f"weights in {name}", path, {"weights": name}
    yield "weights in int4, fp16", path, {"weights": "int4", "precision": "fp16"}
    # A transformer's masks and norms don't survive 8 bits.
    ops = ["MatMul", "Gather"] if "attention_mask" in samples[0] else None
    for form in ("QDQ", "QOperator"):
        yield f"{form} file", tools.static(path, folder, samples, form, ops), {}
    yield "dynamic int8 file", tools.dynamic(path, folder), {}
    if "MatMulNBits" in tools.own_ops(four_bit := tools.four_bit(path, folder)):
        yield "MatMulNBits file", four_bit, {}


def with_every_mode(name: str) -> tw.Target:
    """The preset, with the matrix modes of `tiny`."""
    lines = str(tw.target("tiny")).split("matrix_modes {")[1:]
    pairs = ([line.split(": ") for line in one.split("}")[0].strip().splitlines()] for one in lines)
    modes = [{key.strip(): json.loads(value) for key, value in mode} for mode in pairs]
    return tw.target(name, matrix_modes=modes)


def report(name: str, subject: Subject, folder: Path) -> None:
    path, feeds, samples = subject
    shapes = {key: value.shape for key, value in feeds.items()}
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = measure.THREADS
    settings.add_session_config_entry("session.intra_op.allow_spinning", "0")
    exact = onnxruntime.InferenceSession(path, settings).run(None, feeds)[0]
    plain = tw.InferenceSession(path, target="c600", threads=measure.THREADS)
    richer = with_every_mode("c600")
    print(
        f"{name:<24}{'MiB':>7}{'c600':>11}{'All modes':>11}"
        f"{'Error':>9}{'ORT':>7}{'/fp32':>7}{'/ORT':>7}"
    )
    for label, file, options in rows_of(path, samples, folder):
        runs_on_c600 = not options.get("precision", "").startswith("bfp")
        session = tw.InferenceSession(
            file, target="c600" if runs_on_c600 else richer, threads=measure.THREADS, **options
        )
        error = np.linalg.norm(session.run(None, feeds)[0] - exact) / np.linalg.norm(exact)
        own, peer_session = session.report(), onnxruntime.InferenceSession(file, settings)
        theirs = np.linalg.norm(peer_session.run(None, feeds)[0] - exact) / np.linalg.norm(exact)
        cycles = f"{own['cycles']['total']:,}" if runs_on_c600 else "-"
        with_modes = tw.estimate(file, target=richer, shapes=shapes, **options)["cycles"]["total"]
        runners = (session, plain, peer_session)
        ours, fp32, peer = measure.alternate(
            9, *(functools.partial(one.run, None, feeds) for one in runners)
        )
        print(
            f"{label:<24}{own['memory']['weight_bytes'] / 2**20:>7.1f}{cycles:>11}"
            f"{with_modes:>11,}{error:>9.2g}{theirs:>7.2g}{ours / fp32:>7.2f}{ours / peer:>7.1f}",
            flush=True,
        )


MODELS = {f.__name__: f for f in (resnet50, minilm)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            report(name, MODELS[name](Path(folder)), Path(folder))


if __name__ == "__main__":
    main()
