"""Configs of the published Llama 3 models, which need no download."""

import json
import tempfile
from pathlib import Path
from typing import Any

import tilewright as tw

# Hidden size, intermediate size, layers, heads, and whether the embeddings are tied.
SIZES = {
    "1B": (2048, 8192, 16, 32, True),
    "8B": (4096, 14336, 32, 32, False),
    "70B": (8192, 28672, 80, 64, False),
    "405B": (16384, 53248, 126, 128, False),
}


def estimate(
    size: str, prompt_tokens: int = 128, fields: dict[str, Any] | None = None, **options: Any
) -> dict[str, Any]:
    """`fields` replace those of the config."""
    hidden, intermediate, layers, heads, is_tied = SIZES[size]
    config = {
        "model_type": "llama",
        "vocab_size": 128256,
        "hidden_size": hidden,
        "intermediate_size": intermediate,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": 8,
        "max_position_embeddings": 131072,
        "tie_word_embeddings": is_tied,
        **(fields or {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        return tw.LanguageModel(folder, prompt_tokens=prompt_tokens, **options).estimate()
