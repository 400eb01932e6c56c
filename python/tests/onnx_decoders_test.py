"""ONNX decoders with past keys and values, against onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
import transformers
from language_models import SIZES, greedy, logits, make, prompt
from onnx_models import floats, parse, with_weights

import tilewright as tw

PASTS = ("past_key_values.0.key", "past_key_values.0.value")


class WithPast(torch.nn.Module):
    def __init__(self, model, takes_positions, sees):
        super().__init__()
        self.model, self.takes_positions, self.sees = model, takes_positions, sees

    def forward(self, ids, mask, positions, *pasts):
        cache = transformers.DynamicCache()
        for i in range(len(pasts) // 2):
            cache.update(pasts[2 * i], pasts[2 * i + 1], i)
        # A mask that is built here, since tracing would fix the lengths in the library's own.
        keys = torch.arange(mask.shape[1])
        is_seen = self.sees(keys, keys[-ids.shape[1] :, None]) & mask[:, None, None].bool()
        positions = positions if self.takes_positions else keys[None, -ids.shape[1] :]
        bias = torch.where(is_seen, 0, -1e9)
        return self.model(
            ids, attention_mask=bias, position_ids=positions, past_key_values=cache
        ).logits


def export(model, path, heads, takes_positions=True, sees=torch.le):
    """With optimum's names."""
    pasts = [f"past_key_values.{i}.{kind}" for i in range(2) for kind in ("key", "value")]
    axes = {"input_ids": {1: "tokens"}, "attention_mask": {1: "all"}, "position_ids": {1: "tokens"}}
    axes |= {name: {2: "past"} for name in pasts}
    ids, mask = torch.ones((2, 3), dtype=torch.int64), torch.ones((2, 8), dtype=torch.int64)
    torch.onnx.export(
        WithPast(model, takes_positions, sees).eval(),
        (ids, mask, ids + 1, *(torch.zeros(2, heads, 5, 16) for _ in pasts)),
        path,
        input_names=list(axes),
        output_names=["logits"],
        dynamic_axes={name: {0: "batch"} | own for name, own in axes.items()},
        dynamo=False,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("options", [{"target": "tiny"}, {"target": "n150", "shards": 2}], ids=str)
def test_an_exported_llama_gives_the_same_as_its_folder(tmp_path, attention, options):
    theirs = make(tmp_path)
    theirs.set_attn_implementation(attention)
    export(theirs, tmp_path / "model.onnx", heads=2)
    (tmp_path / "model.safetensors").unlink()
    ours = tw.LanguageModel(tmp_path, batch=2, context=128, checked=True, **options)
    np.testing.assert_allclose(ours.logits(prompt(70)), logits(theirs, prompt(70)), atol=1e-4)
    prompts = [prompt(62), prompt(3)]
    assert ours.generate(prompts, 5) == [greedy(theirs, ids, 5) for ids in prompts]


@pytest.mark.filterwarnings("ignore")
def test_another_architecture_works_if_it_takes_its_positions(tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=96, n_positions=40, n_embd=64, n_layer=2, n_head=4, initializer_range=0.2
    )
    theirs = transformers.GPT2LMHeadModel(config).eval()
    export(theirs, tmp_path / "gpt2.onnx", heads=4)
    ours = tw.LanguageModel(tmp_path / "gpt2.onnx", target="n150", context=40)
    assert ours.generate(prompt(35), 5) == greedy(theirs, prompt(35), 5)
    # A chunk of the prefill is now longer than the table of positions.
    ours = tw.LanguageModel(tmp_path / "gpt2.onnx", target="n150", context=256)
    assert ours.generate(prompt(3), 2) == greedy(theirs, prompt(3), 2)
    export(theirs, tmp_path / "gpt2.onnx", heads=4, takes_positions=False)
    with pytest.raises(tw.Error, match="Export it with the input position_ids"):
        tw.LanguageModel(tmp_path / "gpt2.onnx")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "near",
    [lambda key, query: key // 16 == query // 16, lambda key, query: (key < 2) | (query - key < 8)],
    ids=["chunks", "sinks"],
)
def test_a_mask_that_is_no_window_is_refused(tmp_path, near):
    path = tmp_path / "odd.onnx"
    export(make(tmp_path), path, heads=2, sees=lambda key, query: (key <= query) & near(key, query))
    with pytest.raises(tw.Error, match="neither causal nor a sliding window"):
        tw.LanguageModel(path, context=64)


def grouped_query_model(path, **attributes):
    """One layer, as onnxruntime's builder writes it."""
    model = parse("""g (int64[b, t] input_ids, int64[b, a] attention_mask,
                        float[b, 2, p, 16] k, float[b, 2, p, 16] v) => (float[b, t, 96] logits)
        <int64 one = {1}, int64[1] last = {1}> {
        x = Gather(table, input_ids)  qkv = MatMul(x, w)
        sums = ReduceSum(attention_mask, last)  ends = Sub(sums, one)  ends32 = Cast<to = 6>(ends)
        shape = Shape(attention_mask)  total = Gather(shape, one)  total32 = Cast<to = 6>(total)
        y, k2, v2 = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1>(
            qkv, , , k, v, ends32, total32, cosines, sines)
        z = MatMul(y, head)  logits = Add(z, bias) }""")
    [node] = [node for node in model.graph.node if node.domain]
    node.attribute.extend(onnx.helper.make_attribute(*one) for one in attributes.items())
    node.input[3:5] = PASTS
    model.graph.input[2].name, model.graph.input[3].name = PASTS
    angles = np.outer(np.arange(128), 0.5 ** np.arange(8)).astype(np.float32)
    weights = {
        "table": floats(96, 64),
        "w": floats(64, 128, seed=1) / 4,
        "head": floats(64, 96, seed=2),
        "bias": floats(96),
    }
    onnx.save(with_weights(model, cosines=np.cos(angles), sines=np.sin(angles), **weights), path)


@pytest.mark.parametrize(
    "attributes",
    [{}, {"scale": 0.4, "softcap": 1.5}, {"local_window_size": 11}, {"local_window_size": 3}],
    ids=str,
)
def test_onnxruntimes_attention_keeps_its_scale_cap_and_window(tmp_path, attributes):
    path = tmp_path / "model.onnx"
    grouped_query_model(path, **attributes)
    (tmp_path / "genai_config.json").write_text('{"model": {"context_length": 128}}')
    ours, ids = tw.LanguageModel(tmp_path, target="tiny", checked=True), prompt(70)
    ids += ours.generate(ids, 6)
    feeds = {"input_ids": np.array([ids]), "attention_mask": np.ones((1, len(ids)), np.int64)}
    feeds |= dict.fromkeys(PASTS, np.zeros((1, 2, 0, 16), np.float32))
    [wanted] = onnxruntime.InferenceSession(path).run(None, feeds)[0]
    np.testing.assert_allclose(ours.logits(ids), wanted, atol=1e-4)
    assert ids[70:] == wanted[69:-1].argmax(axis=1).tolist()
    assert (ours.context, wanted.shape[1]) == (128, SIZES["vocab_size"])


def test_what_is_no_plain_decoder_is_refused(tmp_path):
    grouped_query_model(tmp_path / "sink.onnx", smooth_softmax=1)
    with pytest.raises(tw.Error, match=r"GroupQueryAttention.*softmax is over more than the keys"):
        tw.LanguageModel(tmp_path / "sink.onnx")
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Neg(x) }"), tmp_path / "plain.onnx")
    with pytest.raises(tw.Error, match="no inputs for past keys and values"):
        tw.LanguageModel(tmp_path / "plain.onnx")
