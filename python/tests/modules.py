"""PyTorch modules for tests, and the same training in PyTorch and in a session."""

import copy

import numpy as np
import torch
from torch import nn

import tilewright as tw


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.features = nn.Sequential(nn.Conv2d(2, 4, 3, bias=False), nn.BatchNorm2d(4), nn.Tanh())
        self.head = nn.Linear(4, 3)

    def forward(self, images):
        return self.head(self.features(images).mean((2, 3)))


def images(count, seed=0):
    return torch.randn(count, 2, 6, 6, generator=torch.Generator().manual_seed(seed))


def assert_close(found, expected, tolerance=1e-5):
    torch.testing.assert_close(found, expected, rtol=tolerance, atol=tolerance)


def train_both(module, batches, make_optimizer, make_scheduler=None, clip_norm=None, **options):
    """Each batch has forward's arguments and "labels". Gives the session and PyTorch's result."""
    twin = copy.deepcopy(module)
    optimizer, own = make_optimizer(twin), make_optimizer(module)
    scheduler = make_scheduler and make_scheduler(optimizer)
    session = tw.TrainingSession(
        module,
        example={name: x for name, x in batches[0].items() if name != "labels"},
        loss=nn.CrossEntropyLoss(),
        optimizer=own,
        scheduler=make_scheduler and make_scheduler(own),
        clip_norm=clip_norm,
        **{"target": "tiny", "checked": True} | options,
    )
    for batch in batches:
        inputs = {name: x for name, x in batch.items() if name != "labels"}
        loss = nn.functional.cross_entropy(twin(**inputs), batch["labels"])
        optimizer.zero_grad()
        loss.backward()
        if clip_norm:
            nn.utils.clip_grad_norm_(twin.parameters(), clip_norm)
        optimizer.step()
        if scheduler:
            scheduler.step()
        np.testing.assert_allclose(session.step(batch)["loss"], loss.item(), rtol=1e-4)
    session.copy_to(module)
    assert_close(module.state_dict(), twin.state_dict(), 1e-4)
    return session, twin
