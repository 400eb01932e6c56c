"""Estimates an Adam step on more and more replicas, with a whole and a sharded optimizer."""

import argparse

import torch

import tilewright as tw
from benchmarks import zoo


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=zoo.TRAINING_MODELS)
    parser.add_argument("--replicas", type=int, nargs="+", default=[1, 4, 64])
    arguments = parser.parse_args()
    torch.manual_seed(0)
    model = zoo.export_for_training(*zoo.TRAINING_MODELS[arguments.model]())
    print("| Replicas | Sharded | Cycles | On links | State, KiB | Peak, KiB |")
    print("|---|---|---|---|---|---|")
    for replicas in arguments.replicas:
        for shard in (False, True) if replicas > 1 else (False,):
            # With I/O tiles the fullest tile would be one of them, which holds no state.
            report = tw.estimate(
                model,
                tw.CrossEntropy("y"),
                tw.Adam(),
                replicas=replicas,
                shard_optimizer=shard,
                io_tiles=0,
            )
            cycles, memory = report["cycles"], report["memory"]
            print(
                f"| {replicas} | {'yes' if shard else 'no'} | {cycles['total']:,} "
                f"| {cycles['chip_link']:,} | {memory['state_bytes'] // 1024} "
                f"| {memory['peak_tile_bytes'] // 1024} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
