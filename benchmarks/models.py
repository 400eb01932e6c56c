"""Times inference beside onnxruntime and training beside PyTorch, on two threads each."""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import tilewright as tw

THREADS = 2
Feeds = dict[str, NDArray[Any]]


def _peer_session(path: Path) -> Any:
    import onnxruntime  # Here, to keep it out of the process whose memory is measured.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    # Its idle threads would otherwise spin on the cores during our turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(path, options)


def alternate(ours: Callable[[], object], peer: Callable[[], object], rounds: int) -> list[float]:
    """The median seconds of each, after one round to warm up."""
    seconds: list[list[float]] = [[], []]
    for _ in range(rounds + 1):
        for times, work in zip(seconds, (ours, peer), strict=True):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return [statistics.median(times[1:]) for times in seconds]


def print_row(model: str, work: str, ours: float, peer: float) -> None:
    print(
        f"{model:16}{work:22}{ours * 1e3:9.0f} ms{peer * 1e3:9.0f} ms{ours / peer:8.1f}x",
        flush=True,
    )


def _peak_mib(path: Path, feeds: Feeds) -> float:
    tw.InferenceSession(path, threads=THREADS).run(None, feeds)
    # Unlike getrusage, this doesn't count the parent's memory.
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


def _describe(report: dict[str, Any]) -> str:
    return (
        f"compiled in {report['compile_seconds']:.2f} s; on mk2 {report['seconds'] * 1e3:.2f} ms, "
        f"{report['utilisation']:.0%} of peak, "
        f"{report['memory']['peak_tile_bytes'] // 1024} KiB a tile"
    )


def _measure(name: str, path: Path, feeds: Feeds, rounds: int) -> None:
    loads = alternate(
        lambda: tw.InferenceSession(path, threads=THREADS), lambda: _peer_session(path), rounds
    )
    print_row(name, "compile and load", *loads)
    ours, peer = tw.InferenceSession(path, threads=THREADS), _peer_session(path)
    runs = alternate(lambda: ours.run(None, feeds), lambda: peer.run(None, feeds), 3 * rounds)
    print_row(name, "run", *runs)
    result, expected = ours.run(None, feeds)[0], peer.run(None, feeds)[0]
    error = np.abs(result - expected).max() / np.abs(expected).max()
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        peak = pool.apply(_peak_mib, (path, feeds))
    print(f"{'':16}peak host memory {peak:.0f} MiB, error {error:.1e} of the largest output")
    print(f"{'':16}{_describe(ours.report())}")


def _measure_training(name: str, rounds: int) -> None:
    import torch

    from benchmarks import zoo

    torch.manual_seed(0)
    torch.set_num_threads(THREADS)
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

    print_row(name, "training step", *alternate(lambda: ours.step(feeds), peer_step, 2 * rounds))
    print(f"{'':16}{_describe(ours.report())}")


def main() -> None:
    from benchmarks import zoo  # Here, for the same reason as onnxruntime.

    parser = argparse.ArgumentParser(description=__doc__)
    known = [*zoo.MODELS, *zoo.TRAINING_MODELS]
    parser.add_argument(
        "models", nargs="*", default=["resnet50", "resnet18"], help=", ".join(known)
    )
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(known):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    print(f"{'Model':16}{'Work':22}{'Tilewright':>12}{'Peer':>12}{'Ratio':>9}")
    for name in arguments.models:
        if name in zoo.TRAINING_MODELS:
            _measure_training(name, arguments.rounds)
            continue
        with tempfile.TemporaryDirectory() as folder:
            _measure(name, *zoo.export(name, Path(folder)), arguments.rounds)


if __name__ == "__main__":
    main()
