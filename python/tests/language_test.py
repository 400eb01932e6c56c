"""Language models from Hugging Face folders, against transformers."""

import numpy as np
import pytest
import torch
from language_models import greedy, logits, make, prompt
from onnx_models import relative_error

import tilewright as tw

PAIRS = 8
SHORT, LONG = np.linspace(1, 2, PAIRS).tolist(), np.linspace(2, 9, PAIRS).tolist()
LONGROPE = {
    "rope_parameters": {"rope_type": "longrope", "short_factor": SHORT, "long_factor": LONG},
    "original_max_position_embeddings": 32,
}
GEMMA = {"head_dim": 16, "query_pre_attn_scalar": 8, "sliding_window": 6, "num_hidden_layers": 4}


def rope(kind, **fields):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 100.0, "factor": 4.0} | fields}


MODELS = {
    "llama": ("llama", {}),
    "biases, tied": (
        "llama",
        {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True},
    ),
    "one key head": ("llama", {"num_key_value_heads": 1, "head_dim": 24, "hidden_act": "gelu"}),
    "linear": ("llama", rope("linear")),
    "dynamic": ("llama", rope("dynamic")),
    "yarn": ("qwen2", rope("yarn", original_max_position_embeddings=16, beta_fast=2.0)),
    "llama3": (
        "llama",
        rope(
            "llama3", low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32
        ),
    ),
    "mistral": ("mistral", {"sliding_window": 7}),
    "qwen2": ("qwen2", {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}),
    "qwen3": ("qwen3", {"head_dim": 32}),
    "phi3": ("phi3", {"partial_rotary_factor": 0.5, "sliding_window": 33}),
    "longrope": ("phi3", LONGROPE),
    "gemma2": ("gemma2", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0}),
    "mixtral": ("mixtral", {"num_local_experts": 4}),
    "stacked experts": (
        "mixtral",
        {"num_local_experts": 3, "save": {"save_original_format": False}},
    ),
}
PLACES = {
    "tiles": {"target": "tiny"},
    "dram": {"target": "n150"},
    "shards": {"target": "n150", "chips": 2, "parallel": "tensor"},
}


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("llama")
    return folder, make(folder, num_hidden_layers=4)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("name", MODELS)
def test_each_type_gives_the_logits_and_tokens_of_transformers(tmp_path, name, place):
    model_type, fields = MODELS[name]
    theirs = make(tmp_path, model_type, **fields)
    ours = tw.LanguageModel(tmp_path, checked=True, prefill_chunk=16, **PLACES[place])
    ids = prompt(43)
    np.testing.assert_allclose(ours.logits(ids), logits(theirs, ids), atol=1e-4)
    assert ours.generate(ids[:27], 10) == greedy(theirs, ids[:27], 10)
    assert ours.compilations == 2


@pytest.mark.parametrize(
    "options",
    [
        {"target": "mk2"},
        {"target": "systolic"},
        {"target": "tiny", "chips": 2, "parallel": "pipeline"},
        {"target": "n300", "chips": 4, "shards": 2},
        {"target": "p150", "chips": 4, "parallel": "tensor"},
    ],
    ids=str,
)
def test_a_batch_holds_sequences_of_different_lengths(llama, options):
    folder, theirs = llama
    prompts = [prompt(length, seed=length) for length in (1, 40, 15, 32, 5)]
    ours = tw.LanguageModel(folder, batch=3, checked=True, **options)
    assert ours.generate(prompts, 6) == [greedy(theirs, ids, 6) for ids in prompts]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sharded_files_of_16_bits_give_their_exact_values(tmp_path, dtype):
    theirs = make(tmp_path, dtype=dtype, save={"max_shard_size": "40KB"})
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    ours = tw.LanguageModel(tmp_path / "config.json", target="tiny", precision="fp32")
    np.testing.assert_allclose(ours.logits(prompt(9)), logits(theirs, prompt(9)), atol=1e-4)


def test_more_chips_than_key_heads_each_keep_the_cache_of_one(tmp_path):
    theirs = make(tmp_path, num_attention_heads=4, num_key_value_heads=2)
    how = {"target": "tiny", "context": 64, "checked": True}
    four = tw.LanguageModel(tmp_path, shards=4, **how)
    np.testing.assert_allclose(four.logits(prompt(40)), logits(theirs, prompt(40)), atol=1e-4)
    assert four.generate(prompt(9), 4) == greedy(theirs, prompt(9), 4)
    whole = tw.LanguageModel(tmp_path, **how).estimate()["kv_cache_bytes"]
    assert four.estimate()["kv_cache_bytes"] == 2 * whole
    odd = tw.LanguageModel(tmp_path, shards=5, **how).estimate()["sharing"]
    assert "all of the key/value cache, since channels or heads don't divide among 5" in odd


def test_a_long_prompt_keeps_its_positions_in_bf16(tmp_path):
    theirs = make(tmp_path, dtype=torch.bfloat16, max_position_embeddings=1024)
    ids = prompt(700)
    found, wanted = tw.LanguageModel(tmp_path, target="n150").logits(ids), logits(theirs, ids)
    early, late = (np.abs(found - wanted)[part].mean() for part in np.s_[100:200, 600:])
    assert 0 < late < 1.5 * early < 0.05


@pytest.mark.parametrize("target", ["tiny", "n150"])
@pytest.mark.parametrize(
    ("cache", "bits", "error"),
    [
        ("fp32", 32, 2**-18), ("fp16", 16, 2**-8), ("bf16", 16, 2**-5), ("int8", 10, 2**-4),
        ("bfp8", 8.5, 2**-3), ("fp8", 8.5, 0.4), ("mxfp8", 8.5, 0.5), ("int4", 6, 0.8),
        ("bfp4", 4.5, 1), ("mxfp4", 4.5, 1),
    ],
)  # fmt: skip
def test_the_cache_takes_the_bytes_of_its_type(tmp_path, target, cache, bits, error):
    theirs = make(tmp_path, num_hidden_layers=1)
    ours = tw.LanguageModel(
        tmp_path, target=target, kv_cache=cache, batch=2, context=48, checked=True
    )
    assert ours.estimate()["kv_cache_bytes"] == 2 * 2 * 48 * 2 * 16 * bits / 8
    ids = prompt(40)
    found = ours.logits(ids)
    assert error / 64 < relative_error(found, logits(theirs, ids)) < error
    # Decode reads and writes what prefill does.
    answer = ours.generate(ids[:30], 5)
    assert answer == ours.logits(ids[:30] + answer[:-1])[29:].argmax(axis=1).tolist()


def test_perplexity_is_that_of_the_loss_and_rises_with_narrow_weights(llama):
    folder, theirs = llama
    ids = [3, *greedy(theirs, [3], 40)]
    loss = theirs(torch.tensor([ids]), labels=torch.tensor([ids])).loss.item()
    exact, narrow = (
        tw.LanguageModel(folder, target="tiny", weights=weights).perplexity(ids)
        for weights in (None, "int4")
    )
    assert exact == pytest.approx(np.exp(loss), rel=1e-4)
    assert narrow > 1.01 * exact


def test_sampling_follows_its_seed_in_any_batch(llama):
    alone, together = (tw.LanguageModel(llama[0], target="n150", batch=n) for n in (1, 2))
    prompts = [prompt(5), prompt(5)]
    first = alone.generate(prompts, 12, temperature=0.8, seed=1)
    assert first == together.generate(prompts, 12, temperature=0.8, seed=1)
    assert first[0] != first[1]
    assert first != alone.generate(prompts, 12, temperature=0.8, seed=2)
    assert alone.generate(np.array(prompts), 12, top_k=1) == alone.generate(prompts, 12)


def test_a_sequence_stops_after_its_end_token(tmp_path):
    theirs = make(tmp_path)
    prompts = [prompt(4, seed) for seed in (1, 2)]
    whole = [greedy(theirs, ids, 12) for ids in prompts]
    end = next(token for token in whole[0] if token not in whole[1])
    (tmp_path / "generation_config.json").write_text(f'{{"eos_token_id": [{end}]}}')
    ours = tw.LanguageModel(tmp_path, target="tiny", batch=2)
    assert ours.generate(prompts, 12) == [whole[0][: whole[0].index(end) + 1], whole[1]]
    assert ours.generate(prompts, 12, end_tokens=[]) == whole


def test_bad_calls_say_why_and_leave_the_model_usable(llama):
    folder, theirs = llama
    ours = tw.LanguageModel(folder, target="tiny", context=20)
    for call, message in [
        (lambda: ours.generate(prompt(15), 6), "context is full: 15 tokens and 6 new ones .* 20"),
        (lambda: ours.logits(prompt(21)), "context is full"),
        (lambda: ours.estimate(15, 6), "context is full"),
        (lambda: ours.generate([96]), "token 96 is outside the vocabulary"),
        (lambda: ours.generate([]), "at least one token"),
        (lambda: ours.generate("Hello"), "list of token ids, not str"),
        (lambda: ours.logits([1.5]), "whole number"),
        (lambda: ours.perplexity([1]), "two tokens"),
        (lambda: ours.generate([1], temperature=-1), "temperature"),
        (lambda: ours.generate([1], top_p=2), "top_p"),
        (lambda: tw.LanguageModel(folder, batch=0), "batch must be"),
        (lambda: tw.LanguageModel(folder, kv_cache="int3"), "kv_cache"),
        (lambda: tw.LanguageModel(folder, prefill_chunk=24), "power of two"),
        (lambda: tw.LanguageModel(folder, backend="host"), "host backend"),
        (lambda: tw.LanguageModel(folder, weights={"*gate_prj*": "int4"}), "matches no weight"),
    ]:
        with pytest.raises(tw.Error, match=message):
            call()
    assert ours.generate(prompt(15), 5) == greedy(theirs, prompt(15), 5)
