"""Answers a prompt with a language model, and shows what narrow weights gain and cost."""

import argparse
from pathlib import Path
from typing import Literal

import huggingface_hub
import tokenizers

import tilewright as tw

# The chat form of SmolLM2 and Qwen.
FILES = ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors")
CHAT = "<|im_start|>user\n{}<|im_end|>\n<|im_start|>assistant\n"
TEXT = (
    "A river begins where rain and melted snow gather in the hills. Small streams join one "
    "another, and the water cuts a valley as it runs towards the sea. Near the coast the land is "
    "flat, so the river slows down and drops the sand that it has carried. Over thousands of years "
    "this builds a delta, where the soil is rich and many of the first cities were founded."
)
FORMATS: list[Literal["bfp8", "int4"] | None] = [None, "bfp8", "int4"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="What is the capital of France?")
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or a folder"
    )
    parser.add_argument("--target", default="n150")
    parser.add_argument("--tokens", type=int, default=24, help="the most in an answer")
    arguments = parser.parse_args()

    folder = Path(arguments.model)
    if not folder.is_dir():
        for name in FILES:
            folder = Path(huggingface_hub.hf_hub_download(arguments.model, name)).parent
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    prompt = tokenizer.encode(CHAT.format(arguments.prompt)).ids

    print("Weights      MiB  Tokens/s  Perplexity  Answer")
    for weights in FORMATS:
        model = tw.LanguageModel(folder, target=arguments.target, precision="bf16", weights=weights)
        answer = tokenizer.decode(model.generate(prompt, arguments.tokens))
        report = model.report()
        print(
            f"{weights or 'bf16':<8}{report['memory']['weight_bytes'] / 2**20:8.0f}"
            f"{report['tokens_per_second_per_user']:10.1f}"
            f"{model.perplexity(tokenizer.encode(TEXT).ids):12.2f}  {answer!r}",
            flush=True,
        )


if __name__ == "__main__":
    main()
