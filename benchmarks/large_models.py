"""Runs models that outgrow one chip, with no hints and in checked mode, against their peers."""

import argparse
import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
import torch
import torchvision
import transformers
from torch import nn

import tilewright as tw
from benchmarks import large_tensors, zoo


def describe(report: dict[str, Any]) -> None:
    memory = report["memory"]
    print(
        f"  {report['cycles']['total']:,} cycles, {memory['peak_tile_bytes'] // 1024} KiB on the"
        f" worst tile, {memory['fragmentation']:.1%} gaps,"
        f" compiled in {report['compile_seconds']:.0f} s"
    )
    for decision in report["decisions"]:
        print(f"  {decision}")


def train(
    model: nn.Module,
    inputs: dict[str, torch.Tensor],
    ours: tw.Optimizer,
    theirs: Callable[..., torch.optim.Optimizer],
    **options: Any,
) -> None:
    labels = torch.arange(len(next(iter(inputs.values())))) % 10
    session = tw.TrainingSession(
        zoo.export_for_training(model, inputs), tw.CrossEntropy("y"), ours, checked=True, **options
    )
    describe(session.report())
    feeds = {name: value.numpy() for name, value in {**inputs, "labels": labels}.items()}
    start = {name: weight.detach().numpy() for name, weight in model.named_parameters()}
    peer = copy.deepcopy(model).train()
    optimizer = theirs(peer.parameters())
    while session.updates < 2:
        before = session.updates
        our_loss = session.step(feeds)["loss"]
        if session.updates == before:
            continue  # The loss scale was too high.
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(peer(*inputs.values()), labels)
        loss.backward()
        optimizer.step()
        weights = session.weights()
        wanted = {name: weight.detach().numpy() for name, weight in peer.named_parameters()}
        error, change = (
            np.sqrt(sum(np.sum((one[name] - wanted[name]) ** 2) for name in wanted))
            for one in (weights, start)
        )
        print(
            f"  loss {our_loss:.5f}, PyTorch's {loss.item():.5f};"
            f" the weights' change is off by {error / change:.1e}",
            flush=True,
        )


def resnet50() -> None:
    # With its residual branches at full strength, a fresh ResNet is chaotic: any rounding changes
    # its gradients wholly.
    model = torchvision.models.resnet50()
    for block in model.modules():
        if isinstance(block, torchvision.models.resnet.Bottleneck):
            nn.init.constant_(block.bn3.weight, 0.1)
    train(
        model,
        {"x": torch.randn(16, 3, 224, 224)},
        tw.SGD(lr=0.01, momentum=0.9),
        lambda weights: torch.optim.SGD(weights, lr=0.01, momentum=0.9),
        precision="fp16",
    )


def bert(batch: int, **sizes: int) -> zoo.Example:
    config = transformers.BertConfig(
        num_labels=10, hidden_dropout_prob=0, attention_probs_dropout_prob=0, **sizes
    )
    return zoo.text(transformers.BertForSequenceClassification(config), batch)


def bert_base() -> None:
    train(*bert(4), tw.AdamW(lr=1e-5), lambda weights: torch.optim.AdamW(weights, lr=1e-5))


def infer(model: nn.Module, inputs: dict[str, torch.Tensor]) -> None:
    exported = zoo.export_bytes(model, inputs)
    del model
    feeds = {name: value.numpy() for name, value in inputs.items()}
    wanted = onnxruntime.InferenceSession(exported).run(None, feeds)[0]
    session = tw.InferenceSession(exported, checked=True)
    error = np.abs(session.run(None, feeds)[0] - wanted).max() / np.abs(wanted).max()
    describe(session.report())
    print(f"  off by {error:.1e} of onnxruntime's largest output", flush=True)


def train_by_sgd(model: nn.Module, inputs: dict[str, torch.Tensor]) -> None:
    train(model, inputs, tw.SGD(lr=0.1), lambda weights: torch.optim.SGD(weights, lr=0.1))


def gpt2_medium() -> None:
    config = transformers.GPT2Config(n_embd=1024, n_layer=24, n_head=16, use_cache=False)
    infer(*zoo.text(transformers.GPT2LMHeadModel(config)))


def attention() -> None:
    example = large_tensors.attention(8192)
    infer(*example)
    train_by_sgd(*example)


def large_image() -> None:
    example = large_tensors.cnn(2048)
    infer(*example)
    train_by_sgd(*example)


def embedding() -> None:
    train_by_sgd(*large_tensors.embedding(501 * 512))


def bert_large() -> None:
    """Only estimates."""
    sizes = {"hidden_size": 1024, "num_attention_heads": 16, "intermediate_size": 4096}
    model = zoo.export_for_training(*bert(1, num_hidden_layers=24, **sizes))
    for chips, replicas in ((4, 1), (64, 16), (64, 1)):
        report = tw.estimate(
            model,
            tw.CrossEntropy("y"),
            tw.AdamW(),
            precision="fp16",
            accumulation=16,
            chips=chips,
            replicas=replicas,
        )
        cycles = [stage["cycles"] for stage in report["stages"]]
        print(
            f"  {replicas} x {len(cycles)} chips: fits {report['fits']},"
            f" {report['cycles']['total']:,} cycles, stages from {min(cycles):,} to"
            f" {max(cycles):,}, compiled in {report['compile_seconds']:.1f} s",
            flush=True,
        )


CASES = {
    case.__name__: case
    for case in (resnet50, bert_base, gpt2_medium, attention, large_image, embedding, bert_large)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", nargs="+", choices=CASES)
    for case in parser.parse_args().case:
        print(case, flush=True)
        torch.manual_seed(0)
        CASES[case]()
