"""Times compiling, inference and training beside their peers, on two threads each."""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from benchmarks.measure import THREADS, alternate, in_new_process

Feeds = dict[str, NDArray[Any]]
DEFAULTS = ["resnet50", "bert_base", "vit_b_16", "lstm", "resnet18", "resnet50_training", "machine"]


def _peer_session(path: Path) -> Any:
    import onnxruntime  # Here, to keep it out of the process whose memory is measured.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Its idle threads would otherwise spin on the cores during our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def _row(model: str, work: str, peer: str, ours: float, theirs: float, unit: str = "ms") -> None:
    scale = 1e3 if unit == "ms" else 2**-20
    print(
        f"{model:19}{work:22}{ours * scale:7.0f} {unit:5}{peer:30}{theirs * scale:7.0f} {unit:3}"
        f"{ours / theirs:7.2f}x",
        flush=True,
    )


def _run_once(path: Path, feeds: Feeds) -> None:
    tw.InferenceSession(path, threads=THREADS).run(None, feeds)


def _other_chips(name: str, path: Path, feeds: Feeds, peer: Any, rounds: int) -> None:
    mesh = tw.InferenceSession(path, threads=THREADS, target="n150")
    half = tw.InferenceSession(path, threads=THREADS, target="c600", precision="fp16")
    quarter = tw.InferenceSession(path, threads=THREADS, target="c600", precision="fp8")
    mesh_run, peer_run, half_run, quarter_run = alternate(
        2 * rounds, *(partial(one.run, None, feeds) for one in (mesh, peer, half, quarter))
    )
    _row(name, "run on n150", "onnxruntime's run", mesh_run, peer_run)
    _row(name, "run in fp8 on c600", "our fp16", quarter_run, half_run)


def _inference(name: str, path: Path, feeds: Feeds, rounds: int) -> None:
    estimate, load, peer_load = alternate(
        rounds,
        lambda: tw.estimate(path, threads=THREADS),
        lambda: tw.InferenceSession(path, threads=THREADS),
        lambda: _peer_session(path),
    )
    _row(name, "compile and estimate", "onnxruntime's load", estimate, peer_load)
    _row(name, "compile and load", "onnxruntime's load", load, peer_load)
    ours, peer = tw.InferenceSession(path, threads=THREADS), _peer_session(path)
    half = tw.InferenceSession(path, threads=THREADS, precision="fp16")
    alone = tw.InferenceSession(path, threads=1)
    run, peer_run, half_run, alone_run = alternate(
        2 * rounds, *(partial(one.run, None, feeds) for one in (ours, peer, half, alone))
    )
    _row(name, "run", "onnxruntime's run", run, peer_run)
    _row(name, "run in fp16", "our fp32", half_run, run)
    _row(name, "run", "our one thread", run, alone_run)
    _other_chips(name, path, feeds, peer, rounds)
    report = ours.report()
    needed = path.stat().st_size + report["memory"]["data_bytes"]
    peak = in_new_process(_run_once, path, feeds)[1]
    _row(name, "peak memory", "the model and the tiles' data", peak, needed, "MiB")
    result, expected = ours.run(None, feeds)[0], peer.run(None, feeds)[0]
    error = np.abs(result - expected).max() / np.abs(expected).max()
    exchanged = sum(layer["exchanged_bytes"] for layer in report["layers"])
    print(
        f"{'':19}{report['macs'] / 1e9:.1f} GMAC and {exchanged / 1e9:.1f} GB delivered,"
        f" off by {error:.0e} of onnxruntime's largest output"
    )


def _training_step(name: str, rounds: int) -> None:
    import torch

    from benchmarks import zoo

    model, inputs = zoo.TRAINING_MODELS[name]()
    labels = torch.arange(len(next(iter(inputs.values()))))
    feeds = {key: value.numpy() for key, value in {**inputs, "labels": labels}.items()}
    ours = tw.TrainingSession(
        zoo.export_for_training(model, inputs),
        loss=tw.CrossEntropy("y"),
        optimizer=tw.SGD(lr=1e-3, momentum=0.9),
        threads=THREADS,
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)

    def peer_step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(*inputs.values()), labels).backward()
        optimizer.step()

    times = alternate(2 * rounds, lambda: ours.step(feeds), peer_step)
    _row(name, "training step", "PyTorch eager", times[0], times[1])


def _training_compile(name: str, folder: Path, rounds: int) -> None:
    from benchmarks import zoo

    inference, training = zoo.export(name, folder)[0], folder / "training.onnx"
    training.write_bytes(zoo.export_for_training(*zoo.MODELS[name]()))
    loss, optimizer = tw.CrossEntropy("y"), tw.SGD(lr=1e-3, momentum=0.9)
    times = alternate(
        rounds,
        lambda: tw.estimate(training, loss, optimizer, threads=THREADS),
        lambda: tw.estimate(inference, threads=THREADS),
    )
    _row(name, "training compile", "our inference compile", times[0], times[1])


def _machine(rounds: int) -> None:
    import torch

    square, source = torch.randn(2048, 2048), torch.randn(1 << 26)
    target = torch.empty_like(source)
    product, copy = alternate(rounds, lambda: square @ square, lambda: target.copy_(source))
    print(
        f"{'this machine':19}{2048**3 / product / 1e9:.0f} GMAC/s in PyTorch's GEMM,"
        f" and {source.nbytes / copy / 1e9:.0f} GB/s in a copy of {source.nbytes >> 20} MiB"
    )


def main() -> None:
    import torch

    from benchmarks import zoo  # Here, for the same reason as onnxruntime.

    parser = argparse.ArgumentParser(description=__doc__)
    known = {*zoo.MODELS, *zoo.TRAINING_MODELS, *DEFAULTS}
    parser.add_argument("cases", nargs="*", default=DEFAULTS, help=", ".join(sorted(known)))
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - known:
        parser.error(f"there is no case {', '.join(sorted(unknown))}")
    torch.set_num_threads(THREADS)
    print(f"{'Model':19}{'Work':22}{'Ours':>7}{'':6}{'Peer':41}{'Ratio':>8}")
    for name in arguments.cases:
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as folder:
            if name in zoo.MODELS:
                _inference(name, *zoo.export(name, Path(folder)), arguments.rounds)
            elif name in zoo.TRAINING_MODELS:
                _training_step(name, arguments.rounds)
            elif name == "machine":
                _machine(arguments.rounds)
            else:
                _training_compile(name.removesuffix("_training"), Path(folder), arguments.rounds)


if __name__ == "__main__":
    main()
