"""Language models against their peers: SmolLM2's tokens, and the cost of large estimates."""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import numpy as np
import onnxruntime
import torch
import transformers

import tilewright as tw
from benchmarks import llamas, measure, whole_models

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three laws of motion are"
TOKENS = 32
PLACES: list[dict[str, Any]] = [
    {"target": "mk2"},
    {"target": "n150"},
    {"target": "n300", "chips": 2, "parallel": "tensor"},
    {"target": "mk2", "chips": 2, "parallel": "pipeline"},
]


def onnxruntime_step(path: Path, length: int) -> partial[Any]:
    """One token, after a past of so many."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = measure.THREADS
    session = onnxruntime.InferenceSession(path, options)
    plain = {"input_ids": [[1]], "position_ids": [[length]], "attention_mask": [[1] * (length + 1)]}
    feeds = {
        one.name: np.array(plain[one.name])
        if one.name in plain
        else np.zeros((1, one.shape[1], length, one.shape[3]), np.float32)
        for one in session.get_inputs()
    }
    return partial(session.run, None, feeds)


def tokens(onnx: Path | None) -> None:
    ids = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT).input_ids
    theirs = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    folder = Path(huggingface_hub.hf_hub_download(MODEL, "model.safetensors")).parent
    wanted = theirs.generate(
        torch.tensor([ids]), max_new_tokens=TOKENS, eos_token_id=[], do_sample=False
    )[0, len(ids) :].tolist()
    peers = [onnxruntime_step(onnx, len(ids) + TOKENS // 2)] if onnx else []
    for options in PLACES:
        model = tw.LanguageModel(folder, precision="fp32", threads=measure.THREADS, **options)
        generate = partial(model.generate, ids, end_tokens=[])
        print(f"{options}: the tokens of transformers: {generate(TOKENS) == wanted}")
        first, whole, *peer = measure.alternate(
            3, partial(generate, 1), partial(generate, TOKENS), *peers
        )
        each = (whole - first) / (TOKENS - 1)
        print(
            f"  {each * 1e3:.0f} ms a token",
            *(f"{each / one:.1f} times onnxruntime's" for one in peer),
            sep=", ",
            flush=True,
        )


def timed_estimate(size: str, target: str, chips: int) -> tuple[float, bool]:
    start = time.perf_counter()
    report = llamas.estimate(
        size, target=target, chips=chips, weights="bfp8", threads=measure.THREADS
    )
    return time.perf_counter() - start, report["fits"]


def estimates() -> None:
    resnet = partial(
        tw.estimate,
        whole_models.resnet50(training=False),
        dims={"batch": 1},
        threads=measure.THREADS,
    )
    [peer] = measure.alternate(5, resnet)
    for case in (("8B", "n150", 1), ("70B", "n300", 8), ("405B", "p150", 32)):
        (seconds, fits), peak = measure.in_new_process(timed_estimate, *case)
        print(
            f"{case}: fits: {fits}, {seconds:.1f} s, "
            f"{seconds / peer:.1f} times ResNet-50's on mk2, {peak / 2**20:.0f} MiB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("tokens", "estimates"))
    parser.add_argument("--onnx", type=Path, help="SmolLM2 as optimum exports it, for onnxruntime")
    arguments = parser.parse_args()
    if arguments.what == "tokens":
        tokens(arguments.onnx)
    else:
        estimates()


if __name__ == "__main__":
    main()
