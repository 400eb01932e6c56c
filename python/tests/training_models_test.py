"""Whole networks train on mk2 as they do in PyTorch."""

import copy
import math

import numpy as np
import onnx
import pytest
import torch
import torchvision

import tilewright as tw
from benchmarks import zoo
from examples import train_digits

STEPS = 4


def follow_choices(model, tensors):
    """Makes each ReLU and max pool choose as it did in `tensors`, for one pass.

    A rounding can flip a choice, and one flip moves ResNet's gradients by 0.4%.
    """

    def hook(module, arguments, own):
        if not tensors:
            return own
        x, ours = arguments[0], torch.from_numpy(tensors.pop(0))
        if isinstance(module, torch.nn.ReLU):
            chosen = x * (ours > 0)
        else:
            window = module.kernel_size, module.stride, module.padding
            _, at = torch.nn.functional.max_pool2d(ours, *window, return_indices=True)
            chosen = x.flatten(2).gather(2, at.flatten(2)).view_as(own)
        assert (chosen - own).abs().max() < 1e-4, "only a near tie may flip"
        return chosen

    for module in model.modules():
        if isinstance(module, torch.nn.ReLU | torch.nn.MaxPool2d):
            module.inplace = False
            module.register_forward_hook(hook)


def train_in_pytorch(model, inputs, labels, choices):
    """In f64. Gives the first step's gradients, and each step's loss."""
    model = copy.deepcopy(model).double().train()
    follow_choices(model, choices)
    arguments = [x.double() if x.is_floating_point() else x for x in inputs.values()]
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
    exported = onnx.load_from_string(zoo.export_for_training(model, inputs))
    choosing = [
        node.input[0] for node in exported.graph.node if node.op_type in ("Relu", "MaxPool")
    ]
    wanted = [*choosing, *(tw.grad(weight) for weight, _ in model.named_parameters())]
    session = tw.TrainingSession(
        exported,
        loss=tw.CrossEntropy("y"),
        optimizer=tw.SGD(lr=2e-4, momentum=0.9),
        anchors=dict.fromkeys(wanted, tw.Final()),
    )
    feeds = {key: value.numpy() for key, value in {**inputs, "labels": labels}.items()}
    first = session.step(feeds)
    exact, exact_losses = train_in_pytorch(model, inputs, labels, [first[x] for x in choosing])

    errors = {weight: np.linalg.norm(first[tw.grad(weight)] - exact[weight]) for weight in exact}
    norms = {weight: np.linalg.norm(gradient) for weight, gradient in exact.items()}
    error = math.hypot(*errors.values()) / math.hypot(*norms.values())
    print(f"{name}: gradients off by {error:.1e}")
    assert error <= 1e-4
    for weight, norm in norms.items():
        # Some, such as a key's bias, are exactly zero but for rounding.
        assert errors[weight] <= 1e-3 * norm + 1e-7 * max(norms.values()), weight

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
