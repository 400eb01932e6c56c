"""Well-known architectures with seeded weights, as PyTorch exports them."""

import copy
import io
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from numpy.typing import NDArray
from torch import nn

Feeds = dict[str, NDArray[Any]]
Example = tuple[nn.Module, dict[str, torch.Tensor]]

TOKENS = 128


class _FirstOutput(nn.Module):  # type: ignore[misc]
    """Calls a module with its inputs by name, and keeps only its first output."""

    def __init__(self, inner: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.inner = inner
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.inner(**dict(zip(self.names, inputs, strict=True)))[0]


class _UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256, 512)) -> None:
        super().__init__()
        pairs = list(zip(widths[1:], widths, strict=False))[::-1]
        self.down = nn.ModuleList(map(self._block, (3, *widths), widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(wide, narrow, 2, 2) for wide, narrow in pairs)
        self.up = nn.ModuleList(self._block(wide, narrow) for wide, narrow in pairs)
        self.head = nn.Conv2d(widths[0], 2, 1)

    @staticmethod
    def _block(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for channels in (inputs, outputs):
            layers += [
                nn.Conv2d(channels, outputs, 3, padding=1),
                nn.BatchNorm2d(outputs),
                nn.ReLU(),
            ]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips = []
        for block in self.down[:-1]:
            skips.append(block(x))
            x = nn.functional.max_pool2d(skips[-1], 2)
        x = self.down[-1](x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skips.pop(), grow(x)], 1))
        return self.head(x)


def _cnn(model: nn.Module, size: int = 224) -> Example:
    # Fresh batch-norm statistics would let the activations vanish or explode.
    torch.optim.swa_utils.update_bn([torch.randn(2, 3, 64, 64)], model)
    return model, {"x": torch.randn(1, 3, size, size)}


def by_name(model: nn.Module, **inputs: torch.Tensor) -> Example:
    return _FirstOutput(model, list(inputs)), inputs


def text(model: nn.Module, batch: int = 1) -> Example:
    mask = torch.ones(batch, TOKENS, dtype=torch.int64)
    mask[:, -TOKENS // 8 :] = 0
    ids = torch.randint(model.config.vocab_size, (batch, TOKENS))
    return by_name(model, input_ids=ids, attention_mask=mask)


MODELS: dict[str, Callable[[], Example]] = {
    "resnet50": lambda: _cnn(torchvision.models.resnet50()),
    "mobilenet_v2": lambda: _cnn(torchvision.models.mobilenet_v2()),
    "unet": lambda: _cnn(_UNet(), 256),
    "vit_b_16": lambda: by_name(
        transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000)),
        pixel_values=torch.randn(1, 3, 224, 224),
    ),
    "bert_base": lambda: text(transformers.BertModel(transformers.BertConfig())),
    "gpt2": lambda: text(transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False))),
    "convnext_tiny": lambda: (
        torchvision.models.convnext_tiny(),
        {"x": torch.randn(2, 3, 224, 224)},
    ),
    "shufflenet_v2": lambda: _cnn(torchvision.models.shufflenet_v2_x1_0()),
    "r2plus1d_18": lambda: (
        torchvision.models.video.r2plus1d_18(),
        {"x": torch.randn(1, 3, 8, 112, 112)},
    ),
    "whisper_encoder": lambda: by_name(
        transformers.WhisperModel(transformers.WhisperConfig()).encoder,
        input_features=torch.randn(1, 80, 3000),
    ),
    "wav2vec2": lambda: by_name(
        transformers.Wav2Vec2Model(transformers.Wav2Vec2Config(num_hidden_layers=2)),
        input_values=torch.randn(1, 32000),
    ),
    "lstm": lambda: by_name(nn.LSTM(256, 512, num_layers=2), input=torch.randn(TOKENS, 4, 256)),
}


def export(name: str, folder: Path, dynamo: bool = False) -> tuple[Path, Feeds]:
    """Writes a model of MODELS, and gives its path and inputs."""
    torch.manual_seed(0)
    model, inputs = MODELS[name]()
    path = folder / f"{name}.onnx"
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(), tuple(inputs.values()), path, input_names=list(inputs), dynamo=dynamo
        )
    return path, {key: np.asarray(value) for key, value in inputs.items()}


def _open_axes(inputs: dict[str, torch.Tensor], open_batch: bool) -> dict[str, dict[int, str]]:
    return {name: {0: "batch"} for name in inputs if open_batch}


def export_bytes(
    model: nn.Module, inputs: dict[str, torch.Tensor], open_batch: bool = False
) -> bytes:
    """The model for inference."""
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model.eval(),
            tuple(inputs.values()),
            exported,
            input_names=list(inputs),
            dynamic_axes=_open_axes(inputs, open_batch),
            dynamo=False,
        )
    return exported.getvalue()


def export_for_training(
    model: nn.Module, inputs: dict[str, torch.Tensor], open_batch: bool = False
) -> bytes:
    """The model in training mode, with the output "y" and each weight under PyTorch's name."""
    exported = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            copy.deepcopy(model),  # Tracing updates batch-norm statistics.
            tuple(inputs.values()),
            exported,
            input_names=list(inputs),
            output_names=["y"],
            dynamic_axes=_open_axes(inputs, open_batch),
            training=torch.onnx.TrainingMode.TRAINING,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            dynamo=False,
        )
    return exported.getvalue()


def _small_bert() -> Example:
    config = transformers.BertConfig(
        num_hidden_layers=4, num_labels=10, hidden_dropout_prob=0, attention_probs_dropout_prob=0
    )
    return text(transformers.BertForSequenceClassification(config), batch=2)


# Classifiers of at least ten classes.
TRAINING_MODELS: dict[str, Callable[[], Example]] = {
    "resnet18": lambda: (torchvision.models.resnet18(), {"x": torch.randn(4, 3, 224, 224)}),
    "bert_4_layers": _small_bert,
}
