"""Searches for the best chip of a p150's area with Optuna, in a space too large to list.

It needs `pip install optuna`.
"""

import argparse
from pathlib import Path
from typing import Any

import optuna

import tilewright as tw

PRESETS = ("mk1", "mk2", "bow", "c600", "n150", "p150", "systolic")
KIB = 1024
KEPT = ("fits", "tokens_per_second", "area_mm2", "watts")


def measure(model: Path, target: tw.Target) -> dict[str, Any]:
    """The workload: 32 users, whose weights and caches are in 8 bits."""
    language = tw.LanguageModel(
        model, target=target, weights="bfp8", kv_cache="bfp8", batch=32, context=1024
    )
    return language.estimate(prompt_tokens=512, new_tokens=512)


def design(trial: optuna.Trial) -> tw.Target:
    """One of over a million chips, on the p150's process and with its software's costs."""
    columns, rows = trial.suggest_int("columns", 4, 12), trial.suggest_int("rows", 4, 12)
    width = trial.suggest_int("link bytes", 32, 256, step=32)
    fields = {
        "network": {"kind": "torus", "hop_cycles": 9, "issue_cycles": 33, "columns": columns},
        "tiles": columns * rows,
        "tile_bytes": KIB * trial.suggest_int("KiB", 256, 2048, step=128),
        "matrix_modes.macs_per_cycle": trial.suggest_int("MACs", 512, 4096, step=512),
        "exchange_bytes_per_cycle": width,
        "paired_exchange_bytes_per_cycle": width,
        "remote_bytes_per_second": 64e9 * trial.suggest_int("DRAM banks", 4, 24),
    }
    return tw.target(tw.target("p150", memory={"efficiency": 0.95}), **fields)


def describe(name: str, report: dict[str, Any]) -> None:
    speed = f"{report['tokens_per_second']:.0f} tokens/s" if report["fits"] else "does not fit"
    print(f"{name:<10}{report['area_mm2']:6.0f} mm2{report['watts']:6.0f} W  {speed}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="such as examples/llama-3.1-8b.json")
    parser.add_argument("--trials", type=int, default=60)
    arguments = parser.parse_args()

    budget = tw.plan_matmul(1, 1, 1, target="p150")["area_mm2"]
    for preset in PRESETS:
        if tw.plan_matmul(1, 1, 1, target=preset)["area_mm2"] <= budget:
            describe(preset, measure(arguments.model, tw.target(preset)))

    def score(trial: optuna.Trial) -> float:
        target = design(trial)
        # An area takes no time to find, and a negative score steers the search back under it.
        excess = tw.plan_matmul(1, 1, 1, target=target)["area_mm2"] - budget
        if excess > 0:
            return float(-excess)
        report = measure(arguments.model, target)
        trial.set_user_attr("report", {key: report[key] for key in KEPT})
        return float(report["tokens_per_second"]) if report["fits"] else 0

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(score, n_trials=arguments.trials)
    if study.best_value <= 0:
        raise SystemExit("No trial was within the area. Give more --trials")
    describe("found", study.best_trial.user_attrs["report"])
    print(study.best_params)


if __name__ == "__main__":
    main()
