"""Embeds sentences with an ONNX model as it is published, and compares with onnxruntime."""

import argparse
from pathlib import Path

import huggingface_hub
import numpy as np
import onnxruntime
import transformers

import tilewright as tw

SENTENCES = [
    "A cat sleeps on the windowsill.",
    "The kitten is napping by the window.",
    "Interest rates rose again in the third quarter of the year.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="a hub name or a folder")
    parser.add_argument("--file", default="onnx/model.onnx", help="or onnx/model_quantized.onnx")
    arguments = parser.parse_args()

    path = Path(arguments.model, arguments.file)
    if not Path(arguments.model).is_dir():
        path = Path(huggingface_hub.hf_hub_download(arguments.model, arguments.file))
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    feeds = dict(tokenizer(arguments.sentences, padding=True, return_tensors="np"))

    # The model's batch and length are open, so the first run compiles for these.
    session = tw.InferenceSession(path)
    ours = session.run(None, feeds)[0]
    theirs = onnxruntime.InferenceSession(path).run(None, feeds)[0]

    sums = (ours * feeds["attention_mask"][..., None]).sum(axis=1)
    embeddings = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    for similarity, sentence in zip(embeddings @ embeddings[0], arguments.sentences, strict=True):
        print(f"{similarity:6.3f}  {sentence}")
    error = np.abs(ours - theirs).max() / np.abs(theirs).max()
    print(f"Differs from onnxruntime by {error:.1e} of the largest output.")
    print(f"Estimated latency on mk2: {session.report()['seconds'] * 1e3:.2f} ms")


if __name__ == "__main__":
    main()
