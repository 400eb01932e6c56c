"""Models with one tensor that is larger than a chip, at any scale."""

import torch
from torch import nn

from benchmarks import zoo


class Attention(nn.Module):  # type: ignore[misc]
    """One layer of self-attention with a classifier, which looks back over `window` tokens."""

    def __init__(self, width: int, heads: int, window: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)
        self.head = nn.Linear(width, 10)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(2, 3) * q.shape[-1] ** -0.5
        if self.window is not None:
            positions = torch.arange(x.shape[1])
            back = positions[:, None] - positions
            scores = scores.masked_fill((back < 0) | (back >= self.window), -torch.inf)
        mixed = (scores.softmax(-1) @ v).transpose(1, 2).flatten(2)
        return self.head(self.out(mixed).tanh().mean(1))


def attention(
    tokens: int, width: int = 512, heads: int = 8, window: int | None = None
) -> zoo.Example:
    return Attention(width, heads, window), {"x": torch.randn(1, tokens, width)}


def cnn(size: int, channels: int = 64, batch_norm: bool = False) -> zoo.Example:
    layers: list[nn.Module] = []
    for inputs, stride in ((3, 1), (channels, 1), (channels, 2)):
        layers.append(nn.Conv2d(inputs, channels, 3, stride, padding=1))
        layers += [nn.BatchNorm2d(channels), nn.ReLU()] if batch_norm else [nn.ReLU()]
    layers += [
        nn.MaxPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(channels, 10),
    ]
    return nn.Sequential(*layers), {"x": torch.randn(1, 3, size, size)}


def embedding(rows: int, width: int = 512, batch: int = 64) -> zoo.Example:
    ids = torch.randint(rows, (batch,))
    ids[::4] = ids[0]  # A row's updates must add up.
    return nn.Sequential(nn.Embedding(rows, width), nn.Linear(width, 10)), {"x": ids}
