"""Compares us with GenZ, an analytical model of language models, on Tenstorrent's Llama rows."""

import argparse
import csv
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import tilewright as tw
from benchmarks import mesh_layers

Times = NDArray[np.float64]

# GenZ has one type for all tensors, and int8 is the nearest to the vendor's mix. It doubles
# `flops` for that type, which gives a Wormhole's rate in two passes.
GENZ = """
import json, sys, time
from GenZ import System, decode_moddeling, prefill_moddeling
for model, chips, prompt in json.load(sys.stdin):
    chip = System(flops=65.5, frequency=1000, offchip_mem_bw=288, off_chip_mem_size=12 * 1024,
                  interchip_link_bw=24.2, interchip_link_latency=0.85)
    how = {'system_name': chip, 'bits': 'int8', 'tensor_parallel': chips}
    start = time.perf_counter()
    token = decode_moddeling('meta-llama/' + model, 1, prompt, 64, Bb=1, **how)['Latency']
    first = prefill_moddeling('meta-llama/' + model, 1, prompt, **how)['Latency']
    print(token / 1e3, first / 1e3, time.perf_counter() - start)
"""


def _fitted(times: Times, measured: Times, is_fitted: NDArray[np.bool_]) -> Times:
    """With the factor and the constant that give the fitted rows their least relative error."""
    terms = np.stack([times, np.ones_like(times)], axis=1)
    relative = (terms / measured[:, None])[is_fitted]
    figures = np.linalg.lstsq(relative, np.ones(len(relative)))[0]
    return np.asarray(terms @ figures)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", type=Path, help="of an environment with genz-llm")
    parser.add_argument("table", type=Path, help="the CSV file of Tenstorrent's whole models")
    arguments = parser.parse_args()
    rows = list(csv.DictReader(arguments.table.read_text(encoding="utf-8-sig").splitlines()))
    cases = [
        (row["model"], int(row["chips"]), int(row["context_tokens"]))
        for row, _ in mesh_layers.llama_rows(rows)
    ]
    command = [str(arguments.python.absolute()), "-I", "-c", GENZ]
    done = subprocess.run(
        command, input=json.dumps(cases), capture_output=True, text=True, check=False
    )
    if done.returncode != 0:
        sys.exit(f"GenZ failed:\n{done.stderr[-2000:]}")
    *phases, their_seconds = np.loadtxt(done.stdout.splitlines(), ndmin=2).T
    start = time.perf_counter()
    for title, measurements, theirs in zip(
        ("A token", "The first token"),
        (list(mesh_layers.tokens(rows)), list(mesh_layers.first_tokens(rows))),
        phases,
        strict=True,
    ):
        measured = np.array([one.measured for one in measurements])
        is_fitted = np.array([one.is_fitted for one in measurements])
        ours = np.array([one.seconds(tw.target(one.target)) for one in measurements])
        for tool, times in (
            ("Tilewright", ours),
            ("GenZ", theirs),
            ("GenZ, fitted", _fitted(theirs, measured, is_fitted)),
        ):
            errors = np.abs(times / measured - 1)
            print(
                f"{title:17}{tool:14}median error {np.median(errors[is_fitted]):6.1%} on the rows"
                f" that we fitted, and {np.median(errors[~is_fitted]):6.1%} on the others"
            )
    our_seconds = (time.perf_counter() - start) / (2 * len(cases))
    print(f"Both phases of a row take {our_seconds:.2f} s, and {their_seconds.mean():.2f} in GenZ")


if __name__ == "__main__":
    main()
