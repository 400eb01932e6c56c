"""Whole networks train on mk2 as they do in PyTorch."""

import copy

import numpy as np
import pytest
import torch
import torchvision

import tilewright as tw
from benchmarks import zoo
from examples import train_digits

STEPS = 4


def train_in_pytorch(model, inputs, labels, dtype):
    """The first step's gradients, and each step's loss."""
    model = copy.deepcopy(model).to(dtype).train()
    arguments = [x.to(dtype) if x.is_floating_point() else x for x in inputs.values()]
    optimizer = torch.optim.SGD(model.parameters(), lr=2e-4, momentum=0.9)
    gradients, losses = None, []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(*arguments), labels)
        loss.backward()
        gradients = gradients or {
            name: p.grad.numpy().copy() for name, p in model.named_parameters()
        }
        optimizer.step()
        losses.append(loss.item())
    return gradients, losses


@pytest.mark.parametrize("name", zoo.TRAINING_MODELS)
def test_gradients_and_losses_are_pytorchs(name):
    torch.manual_seed(0)
    model, inputs = zoo.TRAINING_MODELS[name]()
    labels = torch.tensor([3, 1, 4, 9])[: len(next(iter(inputs.values())))]
    exact, exact_losses = train_in_pytorch(model, inputs, labels, torch.float64)
    rounded, _ = train_in_pytorch(model, inputs, labels, torch.float32)
    session = tw.TrainingSession(
        zoo.export_for_training(model, inputs),
        loss=tw.CrossEntropy("y"),
        optimizer=tw.SGD(lr=2e-4, momentum=0.9),
        anchors={tw.grad(weight): tw.Final() for weight in exact},
    )
    feeds = {key: value.numpy() for key, value in {**inputs, "labels": labels}.items()}
    first = session.step(feeds)

    def error(gradients):
        squares = sum(np.sum((gradients(weight) - exact[weight]) ** 2) for weight in exact)
        return np.sqrt(squares / sum(np.sum(gradient**2) for gradient in exact.values()))

    # A rounding can flip a ReLU or a pool, so PyTorch's own f32 error sets the scale.
    ours, theirs = error(lambda weight: first[tw.grad(weight)]), error(rounded.get)
    print(f"{name}: gradients off by {ours:.1e}, and PyTorch's in f32 by {theirs:.1e}")
    assert ours <= max(1e-4, 3 * theirs)
    largest = max(np.linalg.norm(gradient) for gradient in exact.values())
    for weight, gradient in exact.items():
        # Some, such as a key's bias, are exactly zero but for rounding.
        allowed = max(1e-3, 10 * theirs) * np.linalg.norm(gradient) + 1e-7 * largest
        assert np.linalg.norm(first[tw.grad(weight)] - gradient) <= allowed, weight

    losses = [first["loss"], *(session.step(feeds)["loss"] for _ in range(STEPS - 1))]
    assert exact_losses[-1] < 0.98 * exact_losses[0]
    np.testing.assert_allclose(losses, exact_losses, rtol=1e-3)
    assert session.report()["host_ops"] == []


def test_a_resnet50_step_is_estimated_with_no_data():
    model = zoo.export_for_training(
        torchvision.models.resnet50(), {"x": torch.randn(1, 3, 224, 224)}
    )
    report = tw.estimate(model, loss=tw.CrossEntropy("y"), optimizer=tw.SGD(lr=0.1, momentum=0.9))
    assert report["fits"]
    # Forward and both gradients, less the gradient of the image.
    assert 2.9 < report["macs"] / 4_089_184_256 < 3.2


def test_the_digits_example_learns_and_exports(tmp_path):
    accuracy = train_digits.train(tmp_path / "digits.onnx")
    assert accuracy["mk2"] >= 0.97
    assert accuracy["mk2"] == accuracy["onnxruntime"]
    in_fp16 = train_digits.train(tmp_path / "digits.onnx", precision="fp16")
    assert abs(in_fp16["mk2"] - accuracy["mk2"]) <= 0.01
