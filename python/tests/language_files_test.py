"""Configs and safetensors as people save them, and as they break."""

import json
import shutil
import struct

import numpy as np
import pytest
import safetensors.numpy
import transformers
from language_models import edit_config, logits, make, prompt

import tilewright as tw

YARN = {
    "rope_type": "yarn",
    "rope_theta": 100.0,
    "factor": 4.0,
    "original_max_position_embeddings": 16,
}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    return folder, logits(make(folder), prompt(6))


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "a mödel")


def load(path):
    return tw.LanguageModel(path, target="tiny")


def edit_tensors(folder, edit):
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    edit(tensors)
    safetensors.numpy.save_file(tensors, folder / "model.safetensors")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model_type": "mamba"}, '"model_type" is "mamba". Supported: gemma2, llama'),
        ({"hidden_act": "mish"}, '"hidden_act" is "mish"'),
        ({"rope_scaling": {"rope_type": "spiral"}}, '"rope_scaling.rope_type" is "spiral"'),
        ({"rope_scaling": {"type": "linear"}}, '"rope_scaling.factor" is missing'),
        ({"rope_scaling": {"type": "linear", "factor": 2, "warp": 1}}, '"rope_scaling.warp"'),
        ({"quantization_config": {"bits": 4}}, '"quantization_config" is not understood'),
        ({"residual_multiplier": 0.2}, '"residual_multiplier" is not understood'),
        ({"partial_rotary_factor": 0.5}, '"partial_rotary_factor" is 0.5'),
        ({"is_causal": False}, '"is_causal"'),
        ({"num_key_value_heads": 3}, '"num_key_value_heads" is 3'),
        ({"hidden_size": "64"}, '"hidden_size" has "64", but needs a whole number'),
        ({"num_hidden_layers": 10**9}, '"num_hidden_layers" .* from 1 to 1024'),
        (
            {"num_hidden_layers": 3},
            '"model.layers.2.input_layernorm.weight", which the safetensors',
        ),
        ({"num_hidden_layers": 1}, '"model.layers.1.*", for which the config has no place'),
        ({"intermediate_size": 80}, r'gate_proj.weight" as f32\[96,64\], but .* \[80,64\]'),
    ],
)
def test_a_field_that_is_wrong_or_unknown_is_named(folder, fields, message):
    edit_config(folder, **fields)
    with pytest.raises(tw.Error, match=message):
        load(folder)


def test_a_config_as_people_save_it_gives_the_same(folder, original):
    config = json.loads((folder / "config.json").read_text())
    del config["rope_parameters"], config["dtype"]
    config |= {"rope_theta": 10000, "rope_scaling": None, "hidden_size": 64.0, "note": "mine"}
    config |= {"_name_or_path": "x", "top_k": 5, "new_switch": False, "pad_token_id": -1}
    (folder / "config.json").write_text(json.dumps(config, indent=1), "utf-8-sig", newline="\r\n")
    edit_tensors(
        folder, lambda all: all.update({"model.layers.0.self_attn.rotary_emb.inv_freq": np.ones(8)})
    )
    model = load(folder)
    np.testing.assert_allclose(model.logits(prompt(6)), original[1], atol=1e-4)
    assert ['"note"' in warning for warning in model.report()["warnings"]] == [True]


def test_a_tied_matrix_that_is_stored_twice_counts_once_unless_the_two_differ(folder, original):
    edit_config(folder, tie_word_embeddings=True)
    apart = load(folder)
    np.testing.assert_allclose(apart.logits(prompt(6)), original[1], atol=1e-4)
    edit_tensors(
        folder, lambda all: all.update({"lm_head.weight": all["model.embed_tokens.weight"]})
    )
    sizes = [model.estimate()["memory"]["weight_bytes"] for model in (apart, load(folder))]
    assert sizes[0] - sizes[1] == 96 * 64 * 4


def test_a_tied_matrix_may_be_stored_as_the_head(tmp_path):
    theirs = make(tmp_path, tie_word_embeddings=True)
    edit_tensors(
        tmp_path, lambda all: all.update({"lm_head.weight": all.pop("model.embed_tokens.weight")})
    )
    np.testing.assert_allclose(
        load(tmp_path).logits(prompt(6)), logits(theirs, prompt(6)), atol=1e-4
    )


@pytest.mark.parametrize(
    ("model_type", "fields"),
    [
        ("mistral", {"sliding_window": 3, "layer_types": ["full_attention", "sliding_attention"]}),
        ("qwen3", {"rope_parameters": YARN | {"attn_factor": 0.88}}),
        ("qwen3", {"rope_parameters": YARN | {"mscale": 0.7, "mscale_all_dim": 0}}),
    ],
)
def test_an_edited_config_means_what_it_does_to_transformers(tmp_path, model_type, fields):
    make(tmp_path, model_type)
    edit_config(tmp_path, **fields)
    expected = logits(transformers.AutoModelForCausalLM.from_pretrained(tmp_path), prompt(9))
    np.testing.assert_allclose(load(tmp_path).logits(prompt(9)), expected, atol=1e-4)


@pytest.mark.parametrize(("context", "warns"), [(64, False), (65, True)])
def test_yarn_lengthens_the_context_that_a_model_was_made_for(folder, context, warns):
    edit_config(folder, max_position_embeddings=16, rope_parameters=YARN)
    report = tw.LanguageModel(folder, target="tiny", context=context).estimate(4, 2)
    assert any("64 tokens that the model" in one for one in report["warnings"]) == warns
    assert any("made for" in one for one in report["warnings"]) == warns


def test_one_safetensors_file_does_not_stand_for_its_folder(folder):
    other = shutil.copy(folder / "model.safetensors", folder / "tuned.safetensors")
    with pytest.raises(tw.Error, match="holds only weights"):
        load(other)


def test_a_broken_config_says_so(folder):
    text = (folder / "config.json").read_text()
    for content, message in [
        (text[:100].encode(), "cut short"),
        (b"", "it is empty"),
        (b"[1]", "not a JSON object"),
        (text.encode("utf-16"), "not UTF-8"),
        (b'{"a":' * 100_000, "not valid JSON"),
    ]:
        (folder / "config.json").write_bytes(content)
        with pytest.raises(tw.Error, match=f"config.json.*{message}"):
            load(folder)


def test_a_broken_safetensors_file_says_so(folder):
    good = (folder / "model.safetensors").read_bytes()
    end = 8 + struct.unpack("<Q", good[:8])[0]

    def with_head(**fields):
        header = json.loads(good[8:end])
        header["lm_head.weight"] |= fields
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + good[end:]

    for content, message in [
        (good[:-1], "Was the download cut off"),
        (good[:50], "Was the download cut off"),
        (good[:3], "has 3 bytes"),
        (good + b"x", "its header describes"),
        (b"<!DOCTYPE html>", "not a safetensors file"),
        (with_head(shape=[96, 63]), '"lm_head.weight": it has 24576 bytes'),
        (with_head(shape=[2**40, 2**40]), "lm_head.weight"),
        (with_head(dtype="Q4"), 'dtype "Q4"'),
        (with_head(dtype="I32"), "needs floats"),
        (with_head(data_offsets=[4, 24580]), "gap"),
    ]:
        (folder / "model.safetensors").write_bytes(content)
        with pytest.raises(tw.Error, match=f"model.safetensors.*{message}"):
            load(folder)


def test_weights_that_were_not_downloaded_leave_the_estimate(tmp_path):
    make(tmp_path, save={"max_shard_size": "100KB"})
    wanted = load(tmp_path).estimate()["seconds"]
    shard = sorted(tmp_path.glob("*.safetensors"))[1]
    shard.write_text("version https://git-lfs.example/spec/v1\n")
    for message in ("is a Git LFS pointer", "can't be read"):
        model = load(tmp_path)
        assert model.estimate()["seconds"] == wanted
        with pytest.raises(tw.Error, match=f"has no weights.*{shard.name}.*{message}"):
            model.generate([1])
        shard.unlink(missing_ok=True)


def test_an_index_must_agree_with_its_shards(folder):
    (folder / "model.safetensors").rename(folder / "part.safetensors")
    for names, message in [
        ({"absent": "part.safetensors"}, 'lacks the tensor "absent"'),
        ({"lm_head.weight": "../part.safetensors"}, "outside the model's folder"),
        ({}, "lists no tensors"),
    ]:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": names}))
        with pytest.raises(tw.Error, match=message):
            load(folder)


def test_weights_that_are_not_finite_give_an_error_and_no_tokens(folder):
    edit_tensors(folder, lambda all: all["model.embed_tokens.weight"][7].fill(np.nan))
    model = load(folder)
    before = model.generate([1, 2], 3)
    with pytest.raises(tw.Error, match="not finite"):
        model.generate([1, 2, 3, 4, 5, 6, 7], 3)
    assert model.generate([1, 2], 3) == before
