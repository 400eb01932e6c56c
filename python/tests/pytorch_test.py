"""What both of PyTorch's exporters write gives PyTorch's values and PyTorch's gradients."""

import copy
import io
import warnings

import numpy as np
import onnx
import pytest
import torch
import transformers
from torch import nn
from torch.nn import functional

import tilewright as tw

EXPORTERS = pytest.mark.parametrize("dynamo", [False, True], ids=["script", "dynamo"])


def export(module, inputs, dynamo, **more):
    """As docs/training.md advises, for a module in training mode."""
    how = {"dynamo": dynamo, "input_names": list(inputs), "verbose": False} | more
    arguments = copy.deepcopy(module), tuple(inputs.values())
    with warnings.catch_warnings(action="ignore"):
        if dynamo:
            return torch.onnx.export(*arguments, optimize=not module.training, **how).model_proto
        if module.training:
            how |= {"training": torch.onnx.TrainingMode.TRAINING, "do_constant_folding": False}
        file = io.BytesIO()
        torch.onnx.export(*arguments, file, keep_initializers_as_inputs=module.training, **how)
        return onnx.load_from_string(file.getvalue())


def arrays(inputs):
    return {name: x.numpy() for name, x in inputs.items()}


class Each(nn.Module):
    """Several formulas in one export, which takes a second or more."""

    def __init__(self, formulas):
        super().__init__()
        self.formulas = formulas

    def forward(self, x):
        return tuple(formula(x) for formula in self.formulas.values())


def unpooled(x):
    pooled, at = functional.max_pool2d(x, 2, return_indices=True)
    return functional.max_unpool2d(pooled, at, 2, output_size=x.shape[2:])


def resized(mode, factor, align):
    return lambda x: functional.interpolate(x, scale_factor=factor, mode=mode, align_corners=align)


VALUES = {
    **{
        f"{mode} {factor} {align}": resized(mode, factor, align)
        for mode in ("bilinear", "bicubic")
        for factor in (0.6, 1.5)
        for align in (False, True)
    },
    "nearest": resized("nearest", 1.7, None),
    "affine grid": lambda x: functional.affine_grid(x[0, :1, :2, :3], (1, 1, 4, 3), False),
    "aligned grid": lambda x: functional.affine_grid(x[0, :1, :2, :3], (1, 1, 2, 3), True),
    "ceil pool": lambda x: functional.avg_pool2d(x, 2, 2, 1, ceil_mode=True),
    "unbind": lambda x: torch.stack([part.exp() for part in x.unbind(2)[::2]]),
    "chunk": lambda x: torch.cat(x.chunk(3, 3)[::-1], 3),
    "fold": lambda x: functional.fold(functional.unfold(x, 2, padding=1), (5, 7), 2, padding=1),
}


@EXPORTERS
def test_values(dynamo):
    formulas = VALUES | ({"unpool": unpooled} if dynamo else {})  # The old exporter has none.
    inputs = {"x": torch.randn(1, 2, 5, 7, generator=torch.manual_seed(0))}
    model = export(Each(formulas).eval(), inputs, dynamo)
    results = tw.InferenceSession(model, checked=True).run(None, arrays(inputs))
    for (name, formula), result in zip(formulas.items(), results, strict=True):
        np.testing.assert_allclose(result, formula(inputs["x"]), 1e-4, 1e-5, err_msg=name)


class Losses(nn.Module):
    """Gives each formula a weight of its own, and sums them all."""

    def __init__(self, formulas, start):
        super().__init__()
        self.formulas = formulas
        self.weights = nn.ParameterDict({name: nn.Parameter(start.clone()) for name in formulas})

    def forward(self, *inputs):
        return sum(f(self.weights[name], *inputs) for name, f in self.formulas.items())


def assert_trains_alike(module, batches, dynamo, rate=1.0, **options):
    model = export(module.train(), batches[0], dynamo, output_names=["loss"])
    session = tw.TrainingSession(model, "loss", tw.SGD(lr=rate), checked=True, **options)
    optimizer = torch.optim.SGD(module.parameters(), lr=rate)
    for inputs in batches:
        optimizer.zero_grad()
        loss = module(*inputs.values())
        loss.backward()
        optimizer.step()
        assert session.step(arrays(inputs))["loss"] == pytest.approx(loss.item(), rel=1e-4)
        weights = session.weights()
        tied = dict(module.named_parameters(remove_duplicate=False))
        assert len(weights) >= len(list(module.parameters()))
        for name in weights.keys() & tied.keys():
            np.testing.assert_allclose(weights[name], tied[name].detach(), 1e-4, 1e-5, err_msg=name)
    assert session.compilations == 1


# Zeros, ties, the corners of the hard activations, and a constant row.
CORNERS = torch.tensor([[0.0, 0, 0, 0], [2, 2, -3, 3], [1, -1, 0, 0.5], [5, 5, 5, 5]])
AT_CORNERS = {
    "sign": torch.sign,
    "abs": torch.abs,
    "relu": torch.relu,
    "leaky": functional.leaky_relu,
    "elu": lambda w: functional.elu(w, 0.5),
    "selu": functional.selu,
    "celu": lambda w: functional.celu(w, 2.0),
    "gelu": functional.gelu,
    "softplus": functional.softplus,
    "mish": functional.mish,
    "hardsigmoid": functional.hardsigmoid,
    "hardswish": functional.hardswish,
    "clamp": lambda w: w.clamp(0, 2),
    "maximum": lambda w: torch.maximum(w, w.T),
    "amax": lambda w: w.amax(1, keepdim=True),
    "prod": lambda w: w.prod(1, keepdim=True),
    "square": lambda w: w**2 + w**3 + w**0,
    "norm": lambda w: torch.linalg.vector_norm(w, dim=1, keepdim=True),
    "norm1": lambda w: torch.linalg.vector_norm(w, 1, dim=1, keepdim=True),
    "norm3": lambda w: torch.linalg.vector_norm(w, 3, dim=1, keepdim=True),
    "normalize": lambda w: functional.normalize(w, eps=0.1),
    "std": lambda w: w.std(1, keepdim=True),
    "layer_norm": lambda w: functional.layer_norm(w, (4,), eps=0.01),
    "logsumexp": lambda w: w.logsumexp(1, keepdim=True),
    "max_pool": lambda w: functional.max_pool2d(w[None, None], 3, 1, 1)[0, 0],
    "lp_pool": lambda w: functional.lp_pool1d(w[None], 2, 4)[0],
}


@EXPORTERS
def test_gradients_at_zeros_ties_and_constant_rows(dynamo):
    formulas = {f"of_{name}": lambda w, x, f=f: (f(w) * x).sum() for name, f in AT_CORNERS.items()}
    inputs = {"x": torch.arange(1.0, 17).reshape(4, 4) / 8}
    assert_trains_alike(Losses(formulas, CORNERS), [inputs], dynamo)


def put(w, x, mask, labels):
    y = x * w[0]
    y[mask] = y[mask] * 3
    return y.square().mean()


OVER_MASKS = {
    "of_mean": lambda w, x, mask, labels: (x @ w)[mask].square().mean(),
    "of_sum": lambda w, x, mask, labels: (x @ w)[mask].tanh().sum(),
    "of_mse": lambda w, x, mask, labels: functional.mse_loss((x @ w)[mask], x[mask]),
    "of_classes": lambda w, x, mask, labels: functional.cross_entropy((x @ w)[mask], labels[mask]),
    "of_head": lambda w, x, mask, labels: functional.gelu(x[mask] @ w).amax(0).sum(),
    "of_count": lambda w, x, mask, labels: (x @ w)[mask].sum() / x[mask].shape[0],
    "of_elements": lambda w, x, mask, labels: (x @ w)[x > 0].exp().mean(),
    "of_own_mask": lambda w, x, mask, labels: (x @ w)[x @ w > 0].mean(),
    "of_put": put,
    "of_flat": lambda w, x, mask, labels: (x @ w)[mask].reshape(-1, 2).amax(1).square().mean(),
}


AROUND_ONE_ROW = {
    "of_all": lambda w, x, mask, labels: (x @ w - (x @ w)[labels == 3]).square().mean(),
    "of_rest": lambda w, x, mask, labels: ((x @ w)[labels == 3] - x[mask]).square().mean(),
    "of_cosines": lambda w, x, mask, labels: functional.cosine_similarity(
        (x @ w)[labels == 3], (x @ w)[mask]
    ).mean(),
    "of_noise": lambda w, x, mask, labels: (torch.rand_like(x[mask]).floor() + w.sum()).sum(),
}


def test_one_picked_row_is_broadcast():
    torch.manual_seed(0)
    labels, mask = torch.tensor([0, 1, 3, 2, 1]), torch.tensor([1, 0, 0, 1, 1]).bool()
    batches = [{"x": torch.randn(5, 4), "mask": mask, "labels": labels}]
    assert_trains_alike(Losses(AROUND_ONE_ROW, torch.randn(4, 4) / 2), batches, False, rate=0.1)


@EXPORTERS
def test_a_loss_over_what_a_mask_picks(dynamo):
    torch.manual_seed(0)
    masks = torch.tensor([[1, 0, 1, 1, 0], [0, 0, 0, 0, 1], [1, 1, 1, 1, 1]]).bool()
    batches = [
        {"x": torch.randn(5, 4), "mask": mask, "labels": torch.randint(4, (5,))} for mask in masks
    ]
    assert_trains_alike(Losses(OVER_MASKS, torch.randn(4, 4) / 2), batches, dynamo, rate=0.1)


def test_fake_quantisation_passes_the_gradient_where_it_does_not_clip():
    scales, zeros = torch.tensor([0.01, 0.1, 0.02, 0.3]), torch.zeros(4, dtype=torch.int32)
    quantizers = {
        "signed": lambda w: torch.fake_quantize_per_tensor_affine(w, 0.02, 3, -128, 127),
        "narrow": lambda w: torch.fake_quantize_per_tensor_affine(w, 0.02, 10, 0, 127),
        "rows": lambda w: torch.fake_quantize_per_channel_affine(w, scales, zeros, 0, -128, 127),
    }
    formulas = {name: lambda w, x, f=f: (f(w) * x).square().sum() for name, f in quantizers.items()}
    inputs = {"x": torch.arange(1.0, 17).reshape(4, 4) / 8}
    assert_trains_alike(Losses(formulas, CORNERS + 0.013), [inputs], dynamo=False, rate=0.1)


class NextToken(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, ids, mask):
        logits = self.model(input_ids=ids, attention_mask=mask, use_cache=False).logits
        if not self.training:
            return logits
        labels = ids.masked_fill(mask.roll(1, 1) * mask == 0, -100)[:, 1:]
        return functional.cross_entropy(logits[:, :-1].flatten(0, 1), labels.flatten())


def decoder(kind):
    torch.manual_seed(0)
    sizes = {"vocab_size": 40, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
    if kind == "gpt2":
        config = transformers.GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0)
    else:
        config = transformers.LlamaConfig(**sizes, num_key_value_heads=2, intermediate_size=24)
    return NextToken(transformers.AutoModelForCausalLM.from_config(config))


LEFT_PADDED = {
    "ids": torch.arange(12).reshape(2, 6) * 3,
    "mask": torch.tensor([[0, 0, 1, 1, 1, 1], [1] * 6]),
}


@pytest.mark.parametrize(("dynamo", "opset"), [(False, 18), (True, 18), (True, 23)])
def test_a_left_padded_llama(dynamo, opset):
    module = decoder("llama").eval()
    model = export(module, LEFT_PADDED, dynamo, opset_version=opset)
    (logits,) = tw.InferenceSession(model).run(None, arrays(LEFT_PADDED))
    kept = LEFT_PADDED["mask"].bool()
    assert np.isfinite(logits).all()
    np.testing.assert_allclose(logits[kept], module(**LEFT_PADDED)[kept].detach(), atol=1e-5)


@EXPORTERS
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_a_left_padded_decoder_trains(kind, dynamo):
    assert_trains_alike(decoder(kind), [LEFT_PADDED] * 2, dynamo, rate=0.1, frozen=[])
