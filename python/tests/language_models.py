"""Small random language models, as transformers makes and saves them."""

import json

import numpy as np
import torch
import transformers

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": None,
    "eos_token_id": None,
    "pad_token_id": None,
}


def make(folder, model_type="llama", dtype=torch.float32, save=None, **fields):
    """Saves a model whose every weight matters, and gives it in fp32."""
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | fields)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    with torch.no_grad():
        for weight in model.parameters():
            mean, spread = (0, 1.5 / weight.shape[-1] ** 0.5) if weight.ndim > 1 else (0.7, 0.3)
            weight.normal_(mean, spread)
            weight.copy_(weight.to(dtype))
    saved = transformers.AutoModelForCausalLM.from_config(config)
    saved.load_state_dict(model.state_dict())
    saved.to(dtype).save_pretrained(folder, **save or {})
    return model.eval()


def prompt(length, seed=0):
    return np.random.default_rng(seed).integers(0, SIZES["vocab_size"], length).tolist()


def logits(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids]), use_cache=False).logits[0].numpy()


def greedy(model, ids, count):
    """With no cache, so that it shares nothing with what it checks."""
    ids = list(ids)
    for _ in range(count):
        ids.append(int(logits(model, ids)[-1].argmax()))
    return ids[-count:]


def edit_config(folder, **fields):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
